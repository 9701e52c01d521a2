//! All that the auditor can reach: the logs in sight, and the files that it may propose to change.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::docket::{self, Audit};
use super::revision::plain;
use super::submission::SubmitAudit;
use super::target::Target;
use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Arguments, Plan, Planned, Tool, ToolEffect, derive};
use crate::base::secret::redact;
use crate::config::{Config, TaskId};
use crate::store::Store;
use crate::team::board::view::TaskScope;
use crate::team::board::{Task, report};

pub fn all() -> Vec<Arc<dyn Tool>> {
    vec![
        derive::<ReadLog>(),
        derive::<ReadGuidance>(),
        derive::<SubmitAudit>(),
    ]
}

pub struct Scope<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub audit: Audit,
    pub task: Task,
    sight: TaskScope,
}

impl<'a> Scope<'a> {
    pub async fn of(agent: &'a Agent<'a>) -> Result<Self, String> {
        let (store, config, turn) = (
            &agent.services.store,
            &*agent.context.config,
            &agent.context.turn,
        );
        let audit = docket::find(&mut store.begin(), |audit| audit.turn() == *turn).await;
        let audit = audit
            .map_err(|error| error.to_string())?
            .ok_or("This audit has ended.")?;
        let sight = TaskScope::from(store, config, &audit.place)
            .await
            .map_err(|error| error.to_string())?;
        let task = sight
            .task(store, audit.task)
            .await
            .map_err(|error| error.to_string())?;
        Ok(Self {
            store,
            config,
            audit,
            task,
            sight,
        })
    }

    pub fn target(&self, name: &str) -> Result<Target, String> {
        Target::find(self.config, self.task.project.as_deref(), name.trim()).ok_or_else(|| {
            "it is not in the list of files, and no other can be read or changed".into()
        })
    }

    pub async fn log(&self, id: TaskId) -> Result<String, String> {
        let task = self
            .sight
            .task(self.store, id)
            .await
            .map_err(|error| error.to_string())?;
        let log = report::write(self.store, self.config, &task)
            .await
            .map_err(|error| error.to_string())?;
        Ok(redact(&log).into_owned())
    }
}

/// Secrets go first, since a cut could leave half of one.
fn page(text: &str, from: Option<usize>, most: usize) -> String {
    let (text, from) = (redact(text), from.unwrap_or(0));
    let (shown, next) = (
        text.chars().skip(from).take(most).collect::<String>(),
        from.saturating_add(most),
    );
    match text.chars().nth(next) {
        Some(_) => format!("{shown}\n[More with from = {next}]"),
        None if shown.is_empty() => "[Empty]".into(),
        None => shown,
    }
}

/// Read a task's log, such as a part that was left out.
#[derive(Deserialize, JsonSchema)]
struct ReadLog {
    task: TaskId,
    /// The first character to show.
    from: Option<usize>,
}

impl Arguments for ReadLog {
    const NAME: &str = "read_log";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        Ok(Plan::outside(
            ToolAction::Read,
            format!("#{}", self.task),
            async move {
                Ok(page(
                    &Scope::of(agent).await?.log(self.task).await?,
                    self.from,
                    agent.max_result_chars(),
                ))
            },
        ))
    }
}

/// Read one of the files that you may propose to change.
#[derive(Deserialize, JsonSchema)]
struct ReadGuidance {
    file: String,
    /// The first character to show.
    from: Option<usize>,
}

impl Arguments for ReadGuidance {
    const NAME: &str = "read_guidance";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let (target, config) = (
            Scope::of(agent).await?.target(&self.file)?,
            &*agent.context.config,
        );
        Ok(Plan::outside(ToolAction::Read, target.name(), async move {
            let file = target
                .read(config)
                .await
                .map_err(|problem| problem.to_string())?;
            Ok(page(
                &plain(file.as_deref().unwrap_or(target.built_in(config))),
                self.from,
                agent.max_result_chars(),
            ))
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
        let line = |tool: &Arc<dyn Tool>| {
            format!(
                "{}: {}\n{}\n",
                tool.spec().name,
                tool.spec().description,
                tool.spec().parameters.text()
            )
        };
        insta::assert_snapshot!(all().iter().map(line).collect::<String>());
    }
}
