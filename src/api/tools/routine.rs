//! The `routine` tool, with which a bot lists and changes the scheduled work of a chat.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{
    Perform, Plan, PlanResult, StoreChange, ToolArguments, ToolEffect, ToolResult,
};
use crate::store::{Result, Transaction};
use crate::team::routine::{RoutineAction, RoutineCommand, RoutineTransaction};

const APPROVAL_WITHHELD: &str =
    "A lead has not agreed to this request, so do not ask again. Say so, and end your turn.";

/// Schedule work, with results in this chat. A lead approves each change.
#[derive(Deserialize, JsonSchema)]
pub struct Routine {
    action: Action,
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
enum Action {
    List,
    Add,
    Pause,
    Resume,
    Run,
    Remove,
}

impl ToolArguments for Routine {
    const NAME: &str = "routine";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let Some(command) = self.into_command(agent)? else {
            let run = async { list(agent).await.map_err(|error| error.to_string()) };
            return Ok(Plan::outside(ToolAction::Read, "list".into(), run));
        };
        let detail = dry_run(&command, agent)
            .await
            .map_err(|error| error.to_string())??;
        Ok(Plan {
            action: ToolAction::Schedule,
            detail,
            perform: Perform::InStore(Box::new(command)),
        })
    }
}

impl Routine {
    /// `None` for a listing, which changes nothing.
    fn into_command(self, agent: &Agent) -> Result<Option<RoutineCommand>, String> {
        let action = match self.action {
            Action::List => return Ok(None),
            Action::Add => return self.into_add_command(agent).map(Some),
            Action::Pause => RoutineAction::Pause,
            Action::Resume => RoutineAction::Resume,
            Action::Run => RoutineAction::Run,
            Action::Remove => RoutineAction::Remove,
        };
        let id = self
            .id
            .ok_or("Give the routine's `id`, which `list` shows.")?;
        Ok(Some(RoutineCommand::Change(action, id)))
    }

    fn into_add_command(self, agent: &Agent) -> Result<RoutineCommand, String> {
        let bot = match &self.bot {
            Some(name) if !name.trim().is_empty() => {
                let profile = agent.context.config.profiles.find(name);
                profile.ok_or("There is no such teammate.")?.id.clone()
            }
            _ => agent.context.bot.clone(),
        };
        let (Some(schedule), Some(prompt)) = (self.schedule, self.prompt) else {
            return Err("Give a `schedule` and a `prompt`.".into());
        };
        Ok(RoutineCommand::Add {
            bot,
            title: self.title.unwrap_or_default(),
            schedule,
            prompt,
        })
    }
}

async fn list(agent: &Agent<'_>) -> Result<String> {
    let mut transaction = agent.services.store.begin();
    let mut routines = RoutineTransaction::new(&mut transaction, &agent.context.config);

    let mut lines = String::new();
    for routine in routines.list(&agent.context.place).await? {
        lines += &format!("\n{routine}");
    }
    if lines.is_empty() {
        lines.push_str(" none.");
    }
    let now = routines.format_now();
    Ok(format!("It is now {now}. The routines here:{lines}"))
}

/// Tries the command without committing it, so that no lead is asked about what would be refused.
/// Returns what the lead is shown. That must not depend on the clock, because after a restart the
/// same words have to find the same approval.
async fn dry_run(command: &RoutineCommand, agent: &Agent<'_>) -> Result<ToolResult> {
    if agent.is_approval_withheld().await? {
        return Ok(Err(APPROVAL_WITHHELD.into()));
    }
    let mut uncommitted = agent.services.store.begin();
    let mut routines = RoutineTransaction::new(&mut uncommitted, &agent.context.config);
    let routine = match routines.execute(command, &agent.context.place).await? {
        Ok(routine) => routine,
        Err(refusal) => return Ok(Err(refusal.to_string())),
    };

    let name = &routine.name;
    let detail = match command {
        RoutineCommand::Add { schedule, .. } => {
            let schedule = schedule.trim();
            let zone = routines.zone_name();
            format!("add {name}\n{schedule} ({zone})\n\n{}", routine.prompt)
        }
        RoutineCommand::Change(action, id) => {
            format!("{} {id}. {name}\n{}", action.as_str(), routine.schedule)
        }
    };
    Ok(Ok(detail))
}

impl StoreChange for RoutineCommand {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let mut routines = RoutineTransaction::new(transaction, &agent.context.config);
            let routine = match routines.execute(self, &agent.context.place).await? {
                Ok(routine) => routine,
                Err(refusal) => return Ok(Err(refusal.to_string())),
            };
            if matches!(self, Self::Change(RoutineAction::Remove, _)) {
                return Ok(Ok("Removed.".into()));
            }
            let zone = routines.zone_name();
            Ok(Ok(format!("Done. {routine}. Times are in {zone}.")))
        })
    }
}
