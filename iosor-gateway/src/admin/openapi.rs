//! Completes the OpenAPI document with what is true of every call, so that no handler repeats it.

use serde_json::{Map, Value, json};
use utoipa::OpenApi;

use super::auth::is_guarded;
use super::export::Format;
use super::paging::Limit;
use crate::ledger::MAX_MICROS;
use crate::message::{Key, Time};
use crate::problem::ProblemBody;

/// The schemas are those that only parameters or errors use.
#[derive(OpenApi)]
#[openapi(
    info(title = "iosor admin API", description = "Amounts are in millionths of a dollar."),
    components(schemas(Format, Key, Limit, ProblemBody, Time))
)]
pub struct Base;

const ERRORS: [(&str, &str); 7] = [
    ("400", "The request is malformed, or a value is not allowed"),
    ("401", "No valid token was sent"),
    ("403", "The token's scope does not cover this call"),
    ("404", "Something that the request names does not exist"),
    ("409", "The present state forbids this"),
    ("413", "The body is too large"),
    ("503", "A store is out of reach, and a retry can help"),
];

pub fn complete(generated: &utoipa::openapi::OpenApi) -> Value {
    let mut document = json!(generated);
    let parts = document["components"]["schemas"].take();
    let mut schemas = parts.clone();
    for (name, schema) in entries(&mut schemas) {
        merge_parts(schema, &parts);
        complete_fields(name, schema);
    }
    for (path, item) in entries(&mut document["paths"]) {
        for (method, operation) in entries(item) {
            complete_operation(path, method, operation);
            // No body is an empty object.
            if let Some(body) = operation.get_mut("requestBody")
                && let Some(schema) = body.pointer("/content/application~1json/schema")
            {
                body["required"] = resolve(schema, &schemas)["required"][0].is_string().into();
            }
        }
    }
    let token = json!({"type": "http", "scheme": "bearer"});
    document["components"] = json!({"schemas": schemas, "securitySchemes": {"token": token}});
    document
}

fn complete_fields(schema_name: &str, schema: &mut Value) {
    let is_input = schema["additionalProperties"] == false;
    for (name, field) in schema.get_mut("properties").into_iter().flat_map(entries) {
        // In a change, a field that is left out keeps its value, whatever Rust's default is.
        field.as_object_mut().map(|field| field.remove("default"));
        if is_input && name.ends_with("_micros") {
            field["maximum"] = MAX_MICROS.into();
        }
        // utoipa loses an `Option` around a generic parameter.
        if schema_name.starts_with("Page_") && name == "next" {
            field["type"] = json!([field["type"], "null"]);
        }
        widen_unsigned(field);
    }
}

/// utoipa describes an unsigned integer as a signed one with a minimum, which halves its range.
fn widen_unsigned(schema: &mut Value) {
    let (format, maximum) = match schema["format"].as_str() {
        Some("int32") => ("int64", u32::MAX.into()),
        Some("int64") => ("uint64", u64::MAX),
        _ => return,
    };
    if schema["minimum"].is_number() && schema["maximum"].is_null() {
        (schema["format"], schema["maximum"]) = (format.into(), maximum.into());
    }
}

fn entries(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

/// The names between braces, in order.
pub fn path_parameters(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'))
}

/// The schema that `schema` refers to, or itself.
pub fn resolve<'a>(schema: &'a Value, schemas: &'a Value) -> &'a Value {
    let name = schema["$ref"].as_str().and_then(|reference| reference.rsplit('/').next());
    name.map_or(schema, |name| &schemas[name])
}

fn complete_operation(path: &str, method: &str, operation: &mut Value) {
    let words = path.split(['/', '{', '}', '-']).filter(|word| !["", "v1"].contains(word));
    let words: Vec<_> = words.collect();
    operation["operationId"] = format!("{method}_{}", words.join("_")).into();
    let group = path.strip_prefix("/v1/").and_then(|rest| rest.split('/').next());
    operation["tags"] = json!([group.unwrap_or("monitoring")]);

    let declared = operation["parameters"].as_array().into_iter().flatten();
    let in_query = declared.filter(|parameter| parameter["in"] != "path").cloned();
    let in_query = in_query.map(|mut parameter| {
        widen_unsigned(&mut parameter["schema"]);
        parameter
    });
    operation["parameters"] = path_parameters(path).map(path_parameter).chain(in_query).collect();

    for (_, success) in entries(&mut operation["responses"]) {
        if success["description"].as_str().is_none_or(str::is_empty) {
            success["description"] = "Success".into();
        }
    }
    let problem = json!({"schema": {"$ref": "#/components/schemas/Problem"}});
    for (status, meaning) in
        ERRORS.iter().filter(|(status, _)| is_guarded(path) || *status == "503")
    {
        operation["responses"][status] =
            json!({"description": meaning, "content": {"application/problem+json": problem}});
    }
    if is_guarded(path) {
        operation["security"] = json!([{"token": []}]);
    }
}

/// A name means the same in every path.
fn path_parameter(name: &str) -> Value {
    let text = json!({"type": "string", "minLength": 1});
    let matching = |pattern| json!({"type": "string", "pattern": pattern});
    let (description, schema) = match name {
        "id" => ("The tenant's id", matching("^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")),
        "key" => ("The message's lock key", json!({"$ref": "#/components/schemas/Key"})),
        "key_id" => ("The inbox key's id", json!({"type": "integer", "format": "int64"})),
        "keyword" => ("One of the tenant's keywords", text),
        "month" => ("Such as 2027-01", matching("^[0-9]{4}-(0[1-9]|1[0-2])$")),
        "number" => ("In E.164, or a short code or a name", text),
        "source" => ("The source's name", text),
        "token" => ("The session's token", text),
        _ => ("Its name", text),
    };
    json!({"name": name, "in": "path", "required": true, "description": description, "schema": schema})
}

/// A flattened struct comes as `allOf`, which nothing satisfies if each part forbids other fields.
fn merge_parts(schema: &mut Value, schemas: &Value) {
    let parts = schema.as_object_mut().and_then(|schema| schema.remove("allOf"));
    let Some(Value::Array(parts)) = parts else { return };
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for part in parts.iter().map(|part| resolve(part, schemas)) {
        properties.extend(part["properties"].as_object().cloned().unwrap_or_default());
        required.extend(part["required"].as_array().cloned().unwrap_or_default());
        if part["additionalProperties"] == false {
            schema["additionalProperties"] = false.into();
        }
    }
    schema["type"] = "object".into();
    schema["properties"] = properties.into();
    schema["required"] = required.into();
}
