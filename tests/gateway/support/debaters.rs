//! Model scripts for the sides and the judge of a debate. Teams use the model `cheap`, and their
//! judge uses `strong`.

use serde_json::{Value, json};

use super::home::MODEL_KEY;
use super::{Fleet, Platform, Reply, Request, Script};

pub async fn prepare(platform: Platform, script: impl Script) -> Fleet {
    let fleet = Fleet::prepare(platform, script).await;
    for name in ["cheap", "strong"] {
        let url = &fleet.model.url;
        fleet.home.append(&format!(
            "[models.{name}]\nbase_url = {url:?}\nmodel = {name:?}\napi_key = {MODEL_KEY:?}"
        ));
    }
    fleet
}

/// Who made the request: a team's name, a bot's name or `judge`.
pub fn speaker(request: &Request) -> &str {
    let system = request.messages()[0]["content"].as_str().unwrap();
    let team = system
        .lines()
        .find_map(|line| line.strip_prefix("# Your team: "));
    if request.tools().contains(&"submit_verdict") {
        "judge"
    } else {
        team.unwrap_or(&request.bot)
    }
}

/// Whether the speaker was shown what others have said.
pub fn has_heard(request: &Request) -> bool {
    request.prompt().contains("# Said so far")
}

/// The tool and the arguments of a valid submission, overridden by `changes`. A side's position is
/// `view-of-<name>`, or `reply-of-<name>` once it has heard others.
pub fn submission(request: &Request, changes: Value) -> (&'static str, Value) {
    let kind = if has_heard(request) { "reply" } else { "view" };
    let position = format!("{kind}-of-{}", speaker(request));
    let (tool, mut arguments) = match speaker(request) {
        "judge" => (
            "submit_verdict",
            json!({
                "decision": "the-decision",
                "reasons": ["the-reason"],
                "dissent": ["the-dissent"],
                "confidence": 0.8,
            }),
        ),
        _ => (
            "submit_ballot",
            json!({"position": position, "argument": "the-argument", "confidence": 1}),
        ),
    };
    arguments
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    (tool, arguments)
}

pub fn submit(request: &Request, changes: Value) -> Reply {
    let (tool, arguments) = submission(request, changes);
    Reply::call(tool, arguments)
}

pub fn agreeable(request: &Request) -> Reply {
    submit(request, json!({}))
}
