//! `delegate_task`: sub-agents. They share the turn's mandate, and so its rights, its budget and
//! its halt.

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::policy::rules::Action;
use crate::agent::tool::{Answer, Arguments, Nature, Plan, Planned};
use crate::agent::{Agent, Duty, Failure, History, Outcome, prompt};
use crate::base::random;
use crate::base::text::ends;
use crate::model::Message;

const MAX_AT_ONCE: usize = 5;
/// Children and grandchildren.
const DEEPEST: u8 = 2;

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
    const NATURE: Nature = Nature::Acts;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        if !(1..=MAX_AT_ONCE).contains(&self.tasks.len())
            || self.tasks.iter().any(|task| task.trim().is_empty())
        {
            return Err(format!(
                "Give 1 to {MAX_AT_ONCE} tasks, none of them empty."
            ));
        }
        Ok(Plan::outside(
            Action::Team,
            self.tasks.join("\n"),
            self.run(agent),
        ))
    }
}

impl DelegateTask {
    async fn run(self, parent: &Agent<'_>) -> Answer {
        let share = parent.longest_result() / self.tasks.len();
        let children = self.tasks.iter().zip(1..).map(async |(task, number)| {
            let name: String = random::id().chars().take(6).collect();
            let report = work(&child(parent, &name, self.cheap == Some(true)), task).await;
            (
                report.is_ok(),
                format!(
                    "## Task {number} (its files are in delegated/{name})\n{}",
                    ends(&report.unwrap_or_else(|why| why), share)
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
    let (config, depth) = (&parent.mandate.config, parent.depth + 1);
    let mut tools = parent.tools.clone();
    tools.retain(|tool| {
        matches!(tool.nature(), Nature::Reads | Nature::Acts)
            && (depth < DEEPEST || tool.spec().name != DelegateTask::NAME)
    });
    Agent {
        model: config
            .models
            .get("cheap")
            .filter(|_| cheap)
            .unwrap_or(&parent.model)
            .clone(),
        name: format!("{}/{name}", parent.name),
        depth,
        system: prompt::for_delegate(config, &parent.profile, &parent.room, parent.post),
        tools,
        workspace: parent.workspace.child(name),
        duty: Duty::None,
        ..parent.clone()
    }
}

async fn work(child: &Agent<'_>, task: &str) -> Answer {
    let mut history = History::default();
    let parents = child
        .workspace
        .root()
        .ancestors()
        .nth(2)
        .map(|folder| folder.display().to_string())
        .unwrap_or_default();
    history.begin(
        &child.name,
        Message::user(format!(
            "{task}\n\n[The folder of the agent that sent you is {parents}.]"
        )),
        0,
    );
    Err(match child.run(&mut history).await {
        Ok(Outcome::Spoke(speech)) => {
            return Ok(speech
                .fallback
                .map(|model| format!("[by the fallback model \"{model}\"] "))
                .unwrap_or_default()
                + &speech.text);
        }
        Ok(Outcome::Passed | Outcome::Concluded | Outcome::Parked(_)) => {
            "It ended without a report.".into()
        }
        Ok(Outcome::Paused(_)) => "Unfinished: the budget or the provider's quota ran out.".into(),
        Ok(Outcome::Failed(Failure::Model(error))) => {
            format!(
                "Failed: the model \"{}\" said {}",
                error.model, error.detail
            )
        }
        Ok(Outcome::Failed(Failure::Stuck(tool))) => {
            format!("Failed: it kept making the same failing call to {tool}.")
        }
        Ok(Outcome::Failed(_)) => "Unfinished: it ran out of steps.".into(),
        Ok(Outcome::Stopped) => "Stopped.".into(),
        Err(error) => format!("Unfinished: {error}."),
    })
}
