//! The `delegate_task` tool, which runs sub-agents. They share their parent's `RunContext`, so they
//! spend its budget and stop when it is stopped.

use std::path::Path;

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Plan, PlanResult, ToolArguments, ToolEffect, ToolResult};
use crate::agent::{
    Agent, Engine, Failure, History, Instructions, Interruption, Reply, RequiredEnding, RunError,
    prompt,
};
use crate::base::random;
use crate::base::text::truncate_middle;
use crate::model::Message;

const MAX_TASKS: usize = 5;
/// A bot may have children and grandchildren.
const MAX_DEPTH: u8 = 2;
const NAME_CHARS: usize = 6;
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

impl ToolArguments for DelegateTask {
    const NAME: &str = "delegate_task";
    const EFFECT: ToolEffect = ToolEffect::Acts;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let has_empty_task = self.tasks.iter().any(|task| task.trim().is_empty());
        if !(1..=MAX_TASKS).contains(&self.tasks.len()) || has_empty_task {
            return Err(format!("Give 1 to {MAX_TASKS} tasks, none of them empty."));
        }
        let detail = self.tasks.join("\n");
        Ok(Plan::outside(ToolAction::Team, detail, self.run(agent)))
    }
}

impl DelegateTask {
    /// Fails only if every sub-agent does.
    async fn run(self, parent: &Agent<'_>) -> ToolResult {
        let max_report_chars = parent.max_result_chars() / self.tasks.len();
        let is_cheap = self.cheap == Some(true);
        let runs = self.tasks.iter().map(async |task| {
            let name: String = random::id().chars().take(NAME_CHARS).collect();
            let report = run_child(&make_child(parent, &name, is_cheap), task).await;
            (name, report)
        });
        let reports = join_all(runs).await;

        let mut sections = Vec::new();
        for (number, (name, report)) in (1..).zip(&reports) {
            let (Ok(text) | Err(text)) = report;
            let text = truncate_middle(text, max_report_chars);
            sections.push(format!(
                "## Task {number} (its files are in delegated/{name})\n{text}"
            ));
        }
        let text = sections.join("\n\n");
        if reports.iter().any(|(_, report)| report.is_ok()) {
            Ok(text)
        } else {
            Err(text)
        }
    }
}

fn make_child<'a>(parent: &Agent<'a>, name: &str, is_cheap: bool) -> Agent<'a> {
    let config = &parent.context.config;
    let mut child = parent.clone();
    child.identity = parent.identity.child(name);
    child.environment.workspace = parent.environment.workspace.child(name);
    if is_cheap && let Some(model) = config.models.get("cheap") {
        child.engine = Engine::Model(model.clone());
    }

    let may_delegate = child.identity.depth < MAX_DEPTH;
    let mut tools = parent.instructions.tools.clone();
    tools.retain(|tool| {
        matches!(tool.effect(), ToolEffect::Reads | ToolEffect::Acts)
            && (may_delegate || tool.spec().name != DelegateTask::NAME)
    });
    let mode = parent.instructions.mode;
    child.instructions = Instructions {
        system_prompt: prompt::for_sub_agent(config, &parent.identity.profile, &parent.room, mode),
        tools,
        mode,
        required_ending: RequiredEnding::Anything,
    };
    child
}

/// Returns the child's report, or why there is none.
async fn run_child(child: &Agent<'_>, task: &str) -> ToolResult {
    // A child's folder is `delegated/<name>` in its parent's.
    let parent_folder = child.environment.workspace.root().ancestors().nth(2);
    let parent_folder = parent_folder.unwrap_or(Path::new("")).display();
    let brief = format!("{task}\n\n[The folder of the agent that sent you is {parent_folder}.]");

    let mut history = History::default();
    let brief = prompt::with_clock(Message::user(brief), &child.context.config);
    history.begin_turn(&child.identity.name, brief, 0);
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
