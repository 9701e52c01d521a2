//! `routine`.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Arguments, Change, Perform, Plan, Planned, ToolEffect, ToolResult};
use crate::store::{Result, Transaction};
use crate::team::routine::{RoutineAction, RoutineCommand, RoutineTransaction};

/// Schedule work, with results in this chat. A lead approves each change.
#[derive(Deserialize, JsonSchema)]
pub struct Routine {
    action: Choice,
    /// From `list`.
    id: Option<u64>,
    /// You, if left out.
    bot: Option<String>,
    title: Option<String>,
    /// Local time: cron `0 9 * * 1`, `every 30m`, or once: `in 2h`, `2030-01-31 09:00`, `tomorrow
    /// 09:00`.
    schedule: Option<String>,
    /// The bot sees only this.
    prompt: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Choice {
    List,
    Add,
    Pause,
    Resume,
    Run,
    Remove,
}

impl Arguments for Routine {
    const NAME: &str = "routine";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let Some(order) = self.order(agent)? else {
            let listing = async { list(agent).await.map_err(|error| error.to_string()) };
            return Ok(Plan::outside(ToolAction::Read, "list".into(), listing));
        };
        let detail = rehearse(&order, agent)
            .await
            .map_err(|error| error.to_string())??;
        Ok(Plan {
            action: ToolAction::Schedule,
            detail,
            perform: Perform::InStore(Box::new(order)),
        })
    }
}

impl Routine {
    /// `None` for a listing.
    fn order(self, agent: &Agent) -> Result<Option<RoutineCommand>, String> {
        let verb = match self.action {
            Choice::List => return Ok(None),
            Choice::Add => return self.addition(agent).map(Some),
            Choice::Pause => RoutineAction::Pause,
            Choice::Resume => RoutineAction::Resume,
            Choice::Run => RoutineAction::Run,
            Choice::Remove => RoutineAction::Remove,
        };
        Ok(Some(RoutineCommand::Change(
            verb,
            self.id
                .ok_or("Give the routine's `id`, which `list` shows.")?,
        )))
    }

    fn addition(self, agent: &Agent) -> Result<RoutineCommand, String> {
        let bot = match self.bot.filter(|name| !name.trim().is_empty()) {
            Some(name) => agent
                .context
                .config
                .profiles
                .find(&name)
                .ok_or("There is no such teammate.")?
                .id
                .clone(),
            None => agent.context.bot.clone(),
        };
        let (schedule, prompt) = self
            .schedule
            .zip(self.prompt)
            .ok_or("Give a `schedule` and a `prompt`.")?;
        Ok(RoutineCommand::Add {
            bot,
            title: self.title.unwrap_or_default(),
            schedule,
            prompt,
        })
    }
}

async fn list(agent: &Agent<'_>) -> Result<String> {
    let mut reading = agent.services.store.begin();
    let mut desk = RoutineTransaction::new(&mut reading, &agent.context.config);
    let lines: String = desk
        .list(&agent.context.place)
        .await?
        .iter()
        .map(|line| format!("\n{line}"))
        .collect();
    Ok(format!(
        "It is now {}. The routines here:{}",
        desk.format_now(),
        if lines.is_empty() { " none." } else { &lines }
    ))
}

/// Tries the order without committing it, so that no lead is asked about what would be refused.
/// Returns what they read, which holds no clock: after a restart the same words must find the same
/// approval.
async fn rehearse(order: &RoutineCommand, agent: &Agent<'_>) -> Result<ToolResult> {
    if agent.was_refused().await? {
        return Ok(Err("A lead has not agreed to this request, so do not ask \
                       again. Say so, and end your turn."
            .into()));
    }
    let mut discarded = agent.services.store.begin();
    let mut desk = RoutineTransaction::new(&mut discarded, &agent.context.config);
    let line = match desk.execute(order, &agent.context.place).await? {
        Ok(line) => line,
        Err(refusal) => return Ok(Err(refusal.to_string())),
    };
    Ok(Ok(match order {
        RoutineCommand::Add { schedule, .. } => {
            format!(
                "add {}\n{} ({})\n\n{}",
                line.name,
                schedule.trim(),
                desk.zone_name(),
                line.prompt
            )
        }
        RoutineCommand::Change(verb, id) => {
            format!(
                "{} {id}. {}\n{}",
                format!("{verb:?}").to_lowercase(),
                line.name,
                line.schedule
            )
        }
    }))
}

impl Change for RoutineCommand {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let mut desk = RoutineTransaction::new(transaction, &agent.context.config);
            Ok(match desk.execute(self, &agent.context.place).await? {
                Ok(_) if matches!(self, Self::Change(RoutineAction::Remove, _)) => {
                    Ok("Removed.".into())
                }
                Ok(line) => Ok(format!("Done. {line}. Times are in {}.", desk.zone_name())),
                Err(refusal) => Err(refusal.to_string()),
            })
        })
    }
}
