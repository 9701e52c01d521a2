//! The tools `submit_ballot` and `submit_verdict`, as they are described to a model. The schemas
//! are built by hand, because a ballot's fields depend on the round.

use serde_json::{Value, json};

use super::ballot::BallotKind;
use crate::model::ToolSpec;

/// Every other property is required.
const OPTIONAL_PROPERTY: &str = "call_in";

pub fn submit_ballot(kind: BallotKind) -> ToolSpec {
    let mut properties = json!({
        "position": field("string", "What should be done, in one sentence that stands alone."),
        "argument": field(
            "string",
            "Why, in under 150 words: your evidence, with paths, and what is still missing.",
        ),
        "confidence": field("number", "From 0 to 1."),
    });
    match kind {
        BallotKind::Opinion | BallotKind::Case | BallotKind::Rebuttal => {}
        BallotKind::Vote => {
            let number = json!({"type": "integer"});
            properties["supports"] = array(number, "Every proposal that you could accept.");
        }
        BallotKind::Referral => {
            properties["call_in"] = field("string", "A team from the bench that must be heard.");
        }
        BallotKind::Audit => {
            properties["score"] = field("integer", "From 1 (unfounded) to 5 (sound and complete).");
        }
        BallotKind::Risks => {
            let risk = object(json!({
                "title": {"type": "string"},
                "severity": field("integer", "From 1 (a nuisance) to 5 (ruinous)."),
                "likelihood": field("integer", "From 1 (rare) to 5 (almost certain)."),
                "reversible": field("boolean", "Whether the harm can be undone."),
                "mitigation": {"type": "string"},
            }));
            properties["risks"] = array(risk, "Up to 5.");
        }
        BallotKind::Comparison => {
            let conflict = object(json!({
                "with": field("string", "The side's name."),
                "point": {"type": "string"},
            }));
            properties["conflicts"] =
                array(conflict, "Up to 5. Empty if you can live with them all.");
        }
    }
    ToolSpec {
        name: "submit_ballot".into(),
        description: "Give your statement. This ends your turn.".into(),
        parameters: object(properties).into(),
    }
}

pub fn submit_verdict() -> ToolSpec {
    let properties = json!({
        "decision": field(
            "string",
            "One course of action, in a sentence that could be a task's title.",
        ),
        "reasons": array(
            json!({"type": "string"}),
            "Up to 5 sentences, each with the evidence that decided.",
        ),
        "dissent": array(
            json!({"type": "string"}),
            "Up to 5 objections that still stand, each with its side.",
        ),
        "confidence": field("number", "From 0 to 1."),
    });
    ToolSpec {
        name: "submit_verdict".into(),
        description: "Give the verdict. This ends your turn.".into(),
        parameters: object(properties).into(),
    }
}

fn object(properties: Value) -> Value {
    let required: Vec<_> = properties
        .as_object()
        .into_iter()
        .flat_map(|properties| properties.keys())
        .filter(|name| *name != OPTIONAL_PROPERTY)
        .collect();
    json!({"type": "object", "properties": properties, "required": required})
}

fn field(json_type: &str, description: &str) -> Value {
    json!({"type": json_type, "description": description})
}

fn array(items: Value, description: &str) -> Value {
    json!({"type": "array", "items": items, "description": description})
}
