//! `delegate_task`: sub-agents. They share the turn's `RunContext`, and so its rights, its budget and
//! its halt.

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Arguments, Plan, Planned, ToolEffect, ToolResult};
use crate::agent::{
    Agent, Engine, Failure, History, Instructions, Interruption, Reply, RequiredEnding, RunError,
    prompt,
};
use crate::base::random;
use crate::base::text::truncate_middle;
use crate::model::Message;

const MAX_AT_ONCE: usize = 5;
/// Children and grandchildren.
const DEEPEST: u8 = 2;
const NO_REPORT: &str = "It ended without a report.";

/// Run up to 5 sub-agents in parallel and get their reports. Each starts with no context and an
/// empty folder, has your tools, and can read your files.
#[derive(Deserialize, JsonSchema)]
pub struct DelegateTask {
    /// A complete brief each.
    tasks: Vec<String>,
    /// Use the cheap model.
    cheap: Option<bool>,
}

impl Arguments for DelegateTask {
    const NAME: &str = "delegate_task";
    const EFFECT: ToolEffect = ToolEffect::Acts;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        if !(1..=MAX_AT_ONCE).contains(&self.tasks.len())
            || self.tasks.iter().any(|task| task.trim().is_empty())
        {
            return Err(format!(
                "Give 1 to {MAX_AT_ONCE} tasks, none of them empty."
            ));
        }
        Ok(Plan::outside(
            ToolAction::Team,
            self.tasks.join("\n"),
            self.run(agent),
        ))
    }
}

impl DelegateTask {
    async fn run(self, parent: &Agent<'_>) -> ToolResult {
        let share = parent.max_result_chars() / self.tasks.len();
        let children = self.tasks.iter().zip(1..).map(async |(task, number)| {
            let name: String = random::id().chars().take(6).collect();
            let report = work(&child(parent, &name, self.cheap == Some(true)), task).await;
            (
                report.is_ok(),
                format!(
                    "## Task {number} (its files are in delegated/{name})\n{}",
                    truncate_middle(&report.unwrap_or_else(|why| why), share)
                ),
            )
        });
        let (succeeded, reports): (Vec<_>, Vec<_>) = join_all(children).await.into_iter().unzip();
        if succeeded.contains(&true) {
            Ok(reports.join("\n\n"))
        } else {
            Err(reports.join("\n\n"))
        }
    }
}

fn child<'a>(parent: &Agent<'a>, name: &str, cheap: bool) -> Agent<'a> {
    let config = &parent.context.config;
    let mut child = parent.clone();
    child.identity = parent.identity.child(name);
    child.environment.workspace = parent.environment.workspace.child(name);
    if cheap && let Some(model) = config.models.get("cheap") {
        child.engine = Engine::Model(model.clone());
    }

    let may_delegate = child.identity.depth < DEEPEST;
    let mut tools = parent.instructions.tools.clone();
    tools.retain(|tool| {
        matches!(tool.effect(), ToolEffect::Reads | ToolEffect::Acts)
            && (may_delegate || tool.spec().name != DelegateTask::NAME)
    });
    let mode = parent.instructions.mode;
    child.instructions = Instructions {
        system_prompt: prompt::for_delegate(config, &parent.identity.profile, &parent.room, mode),
        tools,
        mode,
        required_ending: RequiredEnding::Anything,
    };
    child
}

async fn work(child: &Agent<'_>, task: &str) -> ToolResult {
    let mut history = History::default();
    let parents = child
        .environment
        .workspace
        .root()
        .ancestors()
        .nth(2)
        .map(|folder| folder.display().to_string())
        .unwrap_or_default();
    history.begin(
        &child.identity.name,
        Message::user(format!(
            "{task}\n\n[The folder of the agent that sent you is {parents}.]"
        )),
        0,
    );
    match child.run(&mut history).await {
        Ok(Reply::Spoke(speech)) => Ok(match speech.fallback {
            Some(model) => format!("[by the fallback model \"{model}\"] {}", speech.text),
            None => speech.text,
        }),
        Ok(Reply::Passed | Reply::Submitted) => Err(NO_REPORT.into()),
        Err(RunError::Interrupted(interruption)) => Err(explain(interruption)),
        Err(RunError::Store(error)) => Err(format!("Unfinished: {error}.")),
    }
}

fn explain(interruption: Interruption) -> String {
    match interruption {
        Interruption::Stopped => "Stopped.".into(),
        Interruption::Parked(_) => NO_REPORT.into(),
        Interruption::Paused(_) => "Unfinished: the budget or the provider's quota ran out.".into(),
        Interruption::Failed(Failure::Model(error)) => {
            format!(
                "Failed: the model \"{}\" said {}",
                error.model, error.detail
            )
        }
        Interruption::Failed(Failure::Stuck(tool)) => {
            format!("Failed: it kept making the same failing call to {tool}.")
        }
        Interruption::Failed(_) => "Unfinished: it ran out of steps.".into(),
    }
}
