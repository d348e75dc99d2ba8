//! Names each call of the admin API. Its help and options come from the OpenAPI document.

pub struct Call {
    /// One word, or a group and a word.
    pub command: &'static str,
    pub method: &'static str,
    pub path: &'static str,
    /// What a table shows of each row, where the answer is a list.
    pub columns: &'static str,
}

pub const GROUPS: &[(&str, &str)] = &[
    ("audit-log", "Which token made each change"),
    ("inbox", "A tenant's pull inbox and its keys"),
    ("ledger", "The wallets' entries, and work that was set aside"),
    ("message", "Find, export and erase messages"),
    ("node", "One node's health and metrics"),
    ("number", "Which tenant holds each number"),
    ("session", "Give a conversation priority"),
    ("source", "The providers' webhooks, and their forwarding"),
    ("tenant", "Tenants and their wallets"),
    ("token", "Named and limited admin tokens"),
    ("webhook", "Deliveries to a tenant"),
];

const ALLOCATIONS: &str = "number tenant class source since until";
const ATTEMPTS: &str = "at endpoint key number status error duration_ms";
const CHANGES: &str = "at token method path fields status calls";
const DEAD_LETTERS: &str = "dead_at endpoint key attempts reason";
const ENDPOINTS: &str = "name state url pending dead_letters failing_since";
const MESSAGES: &str = "received_at key tenant state from to text";
const REQUESTS: &str = "seen_at source reason method query body";

macro_rules! calls {
    ($($command:literal: $method:ident $path:literal $($columns:expr)?;)*) => {
        &[$(Call {
            command: $command,
            method: stringify!($method),
            path: $path,
            columns: [$($columns,)? ""][0],
        }),*]
    };
}

pub const CALLS: &[Call] = calls! {
    "audit-log list": GET "/v1/audit-log" CHANGES;
    "audit-log export": GET "/v1/audit-log/export" CHANGES;
    "inbox read": GET "/v1/tenants/{id}/inbox" "timestamp type data/key data/from data/to data/text";
    "inbox keys": GET "/v1/tenants/{id}/inbox-keys" "id created_at";
    "inbox create-key": POST "/v1/tenants/{id}/inbox-keys";
    "inbox revoke-key": DELETE "/v1/tenants/{id}/inbox-keys/{key_id}";
    "ledger export": GET "/v1/ledger/export"
        "seq at tenant kind amount_micros balance_micros key reference";
    "ledger audit": GET "/v1/ledger/audit";
    "ledger set-aside": GET "/v1/set-aside/export" "seq at reason";
    "ledger retry": POST "/v1/set-aside/retry";
    "limits": GET "/v1/limits";
    "limits saved": GET "/v1/limits/saved";
    "limits set": PATCH "/v1/limits";
    "limits reset": DELETE "/v1/limits/{name}";
    "limits reset-all": DELETE "/v1/limits";
    "message search": GET "/v1/messages" MESSAGES;
    "message show": GET "/v1/messages/{key}";
    "message export": GET "/v1/messages/export" MESSAGES;
    "message erase-sender": DELETE "/v1/senders/{number}";
    "node activity": GET "/v1/activity";
    "node health": GET "/healthz";
    "node ready": GET "/readyz";
    "node metrics": GET "/metrics";
    "node draining": GET "/v1/drain";
    "number list": GET "/v1/numbers" ALLOCATIONS;
    "number history": GET "/v1/numbers/{number}" ALLOCATIONS;
    "number set": PUT "/v1/numbers/{number}";
    "number release": DELETE "/v1/numbers/{number}";
    "replay": POST "/v1/tenants/{id}/webhook/dead-letters/replay";
    "session open": POST "/v1/sessions";
    "session extend": PATCH "/v1/sessions/{token}";
    "session end": DELETE "/v1/sessions/{token}";
    "source list": GET "/v1/sources" "name provider under_load last_accepted_at rejected";
    "source events": GET "/v1/events/export" REQUESTS;
    "source unparsed": GET "/v1/unparsed/export" REQUESTS;
    "source forwarding": GET "/v1/sources/{source}/forwarding" ENDPOINTS;
    "source test": POST "/v1/sources/{source}/forwarding/test";
    "source pause": POST "/v1/sources/{source}/forwarding/pause" ENDPOINTS;
    "source resume": POST "/v1/sources/{source}/forwarding/resume" ENDPOINTS;
    "source attempts": GET "/v1/sources/{source}/forwarding/attempts" ATTEMPTS;
    "source dead-letters": GET "/v1/sources/{source}/forwarding/dead-letters" DEAD_LETTERS;
    "source replay": POST "/v1/sources/{source}/forwarding/dead-letters/replay";
    "source replay-one": POST "/v1/sources/{source}/forwarding/dead-letters/{key}/replay";
    "source discard": DELETE "/v1/sources/{source}/forwarding/dead-letters/{key}";
    "status": GET "/v1/status";
    "tenant list": GET "/v1/tenants"
        "id active balance_micros spent_this_month_micros monthly_limit_micros held hold_reason";
    "tenant show": GET "/v1/tenants/{id}";
    "tenant set": PUT "/v1/tenants/{id}";
    "tenant credit": POST "/v1/tenants/{id}/credits";
    "tenant charge": POST "/v1/tenants/{id}/charges";
    "tenant correct": POST "/v1/tenants/{id}/corrections";
    "tenant statement": GET "/v1/tenants/{id}/statements/{month}";
    "token list": GET "/v1/tokens" "name scope created_at";
    "token create": POST "/v1/tokens";
    "token revoke": DELETE "/v1/tokens/{name}";
    "twins": GET "/v1/twins/export" "seen_at key source id from to text";
    "webhook show": GET "/v1/tenants/{id}/webhook" ENDPOINTS;
    "webhook test": POST "/v1/tenants/{id}/webhook/test";
    "webhook pause": POST "/v1/tenants/{id}/webhook/pause" ENDPOINTS;
    "webhook resume": POST "/v1/tenants/{id}/webhook/resume" ENDPOINTS;
    "webhook attempts": GET "/v1/tenants/{id}/webhook/attempts" ATTEMPTS;
    "webhook dead-letters": GET "/v1/tenants/{id}/webhook/dead-letters" DEAD_LETTERS;
    "webhook replay-one": POST "/v1/tenants/{id}/webhook/dead-letters/{key}/replay";
    "webhook discard": DELETE "/v1/tenants/{id}/webhook/dead-letters/{key}";
    "webhook rotate-secret": POST "/v1/tenants/{id}/webhook/rotate-secret";
    "webhook set-keyword": PUT "/v1/tenants/{id}/webhook/keywords/{keyword}";
    "webhook unset-keyword": DELETE "/v1/tenants/{id}/webhook/keywords/{keyword}";
    "xdp": GET "/v1/xdp";
    "xdp sources": GET "/v1/xdp/sources" "source dropped";
};

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Made by commands that are written out, or the same as another call.
    const COVERED_ELSEWHERE: &[&str] = &[
        "POST /v1/drain",
        "DELETE /v1/drain",
        "PUT /v1/sessions/{token}",
        "POST /v1/number-imports",
        "GET /v1/number-imports",
        "POST /v1/sources/{source}/drill",
    ];

    #[test]
    fn every_documented_call_has_a_command_and_the_reverse() {
        let document = crate::admin::document();
        let mut documented = BTreeSet::new();
        for (path, item) in document["paths"].as_object().unwrap() {
            let methods = item.as_object().unwrap().keys();
            documented.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
        }
        let named = CALLS.iter().map(|call| format!("{} {}", call.method, call.path));
        let named = named.chain(COVERED_ELSEWHERE.iter().map(ToString::to_string)).collect();
        assert_eq!(documented.symmetric_difference(&named).collect::<Vec<_>>(), [""; 0]);
        crate::cli::command(&document).debug_assert();
    }
}
