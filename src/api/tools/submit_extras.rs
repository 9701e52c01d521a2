//! Adds to the schema of a submission tool the arguments that only some stages ask for, so that no
//! model pays for, or is misled by, an argument that its stage does not take.

use std::sync::Arc;

use serde_json::{Value, json};

use super::respecified::Respecified;
use super::submit::Submit;
use crate::agent::tool::{StageExtras, Tool, ToolArguments, schema_of};
use crate::model::ToolSpec;
use crate::team::workflow::{Answer, Flaw, NextTask, StageResult};

/// Returns `tool` with the arguments for `extras`, if it submits a stage. Any other tool is
/// returned as it is.
pub fn extend(tool: Arc<dyn Tool>, extras: StageExtras) -> Arc<dyn Tool> {
    let spec = tool.spec();
    let takes_extras = spec.name.starts_with("submit_") || spec.name == Submit::<StageResult>::NAME;
    if !takes_extras || extras == StageExtras::default() {
        return tool;
    }

    let mut parameters = spec.parameters.to_value();
    if extras.document {
        let schema = json!({
            "type": "string",
            "description": "The whole text of this stage's document, in Markdown.",
        });
        add_required(&mut parameters, "document", schema);
    }
    if extras.hand_off {
        add_required(&mut parameters, "next", schema_of::<NextTask>().to_value());
    }
    if extras.fixes {
        let description =
            "Each of P0 to P2 becomes a task now, and needs `rework`. P3 and P4 go to the backlog.";
        let mut schema = schema_of::<Vec<Flaw>>().to_value();
        schema["description"] = description.into();
        parameters["properties"]["fixes"] = schema;
    }
    if extras.own_fix {
        parameters["properties"]["fix_myself"] = json!({
            "type": "boolean",
            "description": "With fail: the fix is a few lines, and you make it.",
        });
    }
    if extras.answers {
        let mut schema = schema_of::<Vec<Answer>>().to_value();
        schema["description"] =
            "Replies to the feedback. An item without one gets `summary`.".into();
        parameters["properties"]["answers"] = schema;
    }
    if extras.locations {
        let finding = &mut parameters["properties"]["findings"]["items"]["properties"];
        finding["path"] = json!({"type": "string"});
        finding["line"] = json!({"type": "integer", "description": "In the new file."});
    }

    let spec = ToolSpec {
        name: spec.name.clone(),
        description: spec.description.clone(),
        parameters: parameters.into(),
    };
    Arc::new(Respecified { tool, spec })
}

fn add_required(parameters: &mut Value, name: &str, schema: Value) {
    parameters["properties"][name] = schema;
    if let Some(required) = parameters["required"].as_array_mut() {
        required.push(name.into());
    }
}
