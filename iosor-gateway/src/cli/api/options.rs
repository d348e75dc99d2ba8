//! A call's parameters and body as arguments, and back.

use clap::builder::{PossibleValuesParser, TypedValueParser, ValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Number, Value};

use super::commands::Call;
use super::dollars;
use crate::admin::openapi::{path_parameters, resolve};

pub const ALL: &str = "all";
const UNSET: &str = "unset";

pub struct Operation<'a> {
    pub call: &'static Call,
    described: &'a Value,
    schemas: &'a Value,
}

struct Field<'a> {
    name: &'a str,
    place: &'a str,
    help: Option<&'a str>,
    is_required: bool,
    schema: &'a Value,
}

pub struct Request {
    pub path: String,
    pub query: Map<String, Value>,
    pub body: Option<Value>,
}

impl<'a> Operation<'a> {
    pub fn new(call: &'static Call, document: &'a Value) -> Self {
        let described = &document["paths"][call.path][call.method.to_lowercase()];
        Self { call, described, schemas: &document["components"]["schemas"] }
    }

    /// Whether `after` and `limit` walk through a list.
    pub fn is_paged(&self) -> bool {
        ["after", "limit"].iter().all(|name| self.fields().any(|field| field.name == *name))
    }

    fn body(&self) -> &'a Value {
        resolve(
            &self.described["requestBody"]["content"]["application/json"]["schema"],
            self.schemas,
        )
    }

    /// What can be given in either the query or the body goes in the body.
    fn fields(&self) -> impl Iterator<Item = Field<'a>> {
        let (properties, required) = (&self.body()["properties"], &self.body()["required"]);
        let parameters = list(&self.described["parameters"]).map(|parameter| Field {
            name: parameter["name"].as_str().unwrap_or_default(),
            place: parameter["in"].as_str().unwrap_or_default(),
            help: parameter["description"].as_str(),
            is_required: parameter["required"] == true,
            schema: &parameter["schema"],
        });
        let in_body = properties.as_object().into_iter().flatten().map(|(name, schema)| Field {
            name,
            place: "body",
            help: schema["description"].as_str(),
            is_required: list(required).any(|required| required == name),
            schema,
        });
        parameters.filter(|field| properties.get(field.name).is_none()).chain(in_body)
    }

    pub fn describe(&self, command: Command) -> Command {
        let summary = self.described["summary"].as_str().unwrap_or_default();
        let mut command = command.about(summary.trim_end_matches('.').to_owned());
        command = command.args(self.fields().map(|field| self.argument(&field)));
        if self.is_paged() {
            let all = Arg::new(ALL).long(ALL).action(ArgAction::SetTrue).conflicts_with("limit");
            command = command.arg(all.help("Show every page"));
        }
        let nullable: Vec<_> = self.nullable().map(|field| flag(field.name)).collect();
        if !nullable.is_empty() && ["PUT", "PATCH"].contains(&self.call.method) {
            let unset = Arg::new(UNSET).long(UNSET).value_name("OPTION").action(ArgAction::Append);
            command = command.arg(unset.value_parser(nullable).help("Remove an option's value"));
        }
        command
    }

    fn nullable(&self) -> impl Iterator<Item = Field<'a>> {
        let is_nullable =
            |field: &Field<'_>| list(&field.schema["type"]).any(|kind| kind == "null");
        self.fields()
            .filter(move |field| field.place == "body" && is_nullable(field))
            // A secret can only be replaced.
            .filter(|field| !field.name.ends_with("_secret"))
    }

    fn argument(&self, field: &Field<'a>) -> Arg {
        let alternatives = list(&field.schema["oneOf"]);
        let schema = alternatives.chain([field.schema]).find(|schema| schema["type"] != "null");
        let schema = resolve(schema.unwrap_or(field.schema), self.schemas);
        let help = field.help.map(|help| help.trim_end_matches('.').to_owned());
        let argument = Arg::new(lasting(field.name))
            .required(field.is_required)
            .help(help.unwrap_or_default());
        if field.place == "path" {
            return argument.value_name(lasting(&field.name.to_uppercase())).value_parser(segment);
        }
        let (value_name, parser) = parser(field.name, schema);
        argument.long(flag(field.name)).value_name(value_name).value_parser(parser)
    }

    pub fn request(&self, given: &ArgMatches) -> Request {
        let (mut query, mut body) = (Map::new(), Map::new());
        for field in self.fields().filter(|field| field.place != "path") {
            let value =
                given.get_one::<Value>(field.name).map(|value| (field.name.into(), value.clone()));
            if field.place == "body" { &mut body } else { &mut query }.extend(value);
        }
        let unset: Vec<&String> =
            given.try_get_many(UNSET).into_iter().flatten().flatten().collect();
        for field in
            self.nullable().filter(|field| unset.iter().any(|name| *name == flag(field.name)))
        {
            body.entry(field.name).or_insert(Value::Null);
        }
        let path = path_parameters(self.call.path).fold(self.call.path.to_owned(), |path, name| {
            path.replace(
                &format!("{{{name}}}"),
                given.get_one::<String>(name).map_or("", String::as_str),
            )
        });
        Request { path, query, body: self.body().is_object().then_some(body.into()) }
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// clap's names are static, and a process builds them once.
fn lasting(name: &str) -> &'static str {
    name.to_owned().leak()
}

fn flag(name: &str) -> &'static str {
    lasting(&name.trim_end_matches(dollars::SUFFIX).replace('_', "-"))
}

/// A URL would lose these, and so name another call.
fn segment(text: &str) -> Result<String, &'static str> {
    if ["", ".", ".."].contains(&text) {
        return Err("this cannot be a name");
    }
    Ok(utf8_percent_encode(text, NON_ALPHANUMERIC).to_string())
}

/// What help calls the value, and how it becomes JSON.
fn parser(name: &str, schema: &Value) -> (&'static str, ValueParser) {
    let kind = list(&schema["type"]).next().unwrap_or(&schema["type"]).as_str();
    let choices: Vec<_> = list(&schema["enum"]).filter_map(Value::as_str).map(lasting).collect();
    let text = || clap::builder::StringValueParser::new();
    match kind.unwrap_or_default() {
        _ if name.ends_with(dollars::SUFFIX) => {
            ("DOLLARS", dollars::parse_micros.map(Value::from).into())
        }
        _ if !choices.is_empty() => {
            ("CHOICE", PossibleValuesParser::new(choices).map(Value::from).into())
        }
        "integer" | "number" => {
            let number = |text: &str| text.parse::<Number>().map_err(|_| "expected a number");
            ("NUMBER", number.map(Value::from).into())
        }
        "boolean" => ("BOOL", clap::builder::BoolValueParser::new().map(Value::from).into()),
        "array" => {
            let split = |items: String| items.split_terminator(',').collect::<Value>();
            ("A,B", text().map(split).into())
        }
        _ if schema["format"] == "date-time" => ("TIME", text().map(Value::from).into()),
        _ => ("TEXT", text().map(Value::from).into()),
    }
}
