//! The auditor's tools. It can read logs, read the files that guide the bots, and submit its audit.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::revision::normalize;
use super::scope::AuditScope;
use super::submission::SubmitAudit;
use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Plan, PlanResult, Tool, ToolArguments, ToolEffect, derive_tool};
use crate::base::secret::redact;
use crate::config::TaskId;

pub fn all() -> Vec<Arc<dyn Tool>> {
    vec![
        derive_tool::<ReadLog>(),
        derive_tool::<ReadGuidance>(),
        derive_tool::<SubmitAudit>(),
    ]
}

/// Up to `max_chars` of `text`, starting at the character `from`.
fn page(text: &str, from: Option<usize>, max_chars: usize) -> String {
    // Secrets are hidden before the text is cut, since a cut could leave half of one.
    let text = redact(text);
    let from = from.unwrap_or(0);
    let shown: String = text.chars().skip(from).take(max_chars).collect();

    let next = from.saturating_add(max_chars);
    if text.chars().nth(next).is_some() {
        format!("{shown}\n[More with from = {next}]")
    } else if shown.is_empty() {
        "[Empty]".into()
    } else {
        shown
    }
}

/// Read a task's log, such as a part that was left out.
#[derive(Deserialize, JsonSchema)]
struct ReadLog {
    task: TaskId,
    /// The first character to show.
    from: Option<usize>,
}

impl ToolArguments for ReadLog {
    const NAME: &str = "read_log";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let detail = format!("#{}", self.task);
        Ok(Plan::outside(ToolAction::Read, detail, async move {
            let scope = AuditScope::load(agent).await?;
            let log = scope.read_log(self.task).await?;
            Ok(page(&log, self.from, agent.max_result_chars()))
        }))
    }
}

/// Read one of the files that you may propose to change.
#[derive(Deserialize, JsonSchema)]
struct ReadGuidance {
    file: String,
    /// The first character to show.
    from: Option<usize>,
}

impl ToolArguments for ReadGuidance {
    const NAME: &str = "read_guidance";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let target = AuditScope::load(agent).await?.find_target(&self.file)?;
        let config = &*agent.context.config;
        Ok(Plan::outside(ToolAction::Read, target.name(), async move {
            let file_text = target.read(config).await;
            let file_text = file_text.map_err(|problem| problem.to_string())?;
            let text = file_text.as_deref().unwrap_or(target.built_in_text(config));
            Ok(page(&normalize(text), self.from, agent.max_result_chars()))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_counted_in_characters() {
        let pages = [None, Some(2), Some(usize::MAX)].map(|from| page("一二三", from, 2));
        assert_eq!(pages, ["一二\n[More with from = 2]", "三", "[Empty]"]);
    }

    #[test]
    fn the_schemas_that_the_auditor_gets() {
        let mut schemas = String::new();
        for tool in all() {
            let spec = tool.spec();
            let parameters = spec.parameters.text();
            schemas += &format!("{}: {}\n{parameters}\n", spec.name, spec.description);
        }
        insta::assert_snapshot!(schemas);
    }
}
