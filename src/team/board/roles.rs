//! Who takes a stage. Pure.

use super::Task;
use crate::config::workflow::{BotStage, Stage, Workflow};
use crate::config::{Actor, BotId, Config, Room};
use crate::team::workflow::Step;

/// The bot or person that has a role in a room, apart from any task.
pub fn holder(role: &str, config: &Config, room: &Room) -> Option<Actor> {
    if let Some(holder) = room.roles.get(role) {
        return Some(holder.clone());
    }
    let by_profile = |bot: &&BotId| {
        config
            .profiles
            .get(bot)
            .is_some_and(|it| it.roles.iter().any(|own| own.eq_ignore_ascii_case(role)))
    };
    config
        .board
        .lanes
        .get(role)
        .and_then(|bots| bots.first())
        .or_else(|| room.bots.iter().find(by_profile))
        .or_else(|| ["lead", "owner"].contains(&role).then(|| room.lead()))
        .cloned()
        .map(Actor::Bot)
}

pub fn usual_holder(turn: &BotStage, config: &Config, room: &Room) -> Option<Actor> {
    [&turn.role]
        .into_iter()
        .chain(&turn.fallback_role)
        .find_map(|role| holder(role, config, room))
}

pub fn can_staff(workflow: &Workflow, config: &Config, room: &Room) -> bool {
    workflow
        .bot_stages()
        .all(|turn| usual_holder(turn, config, room).is_some())
}

/// Who takes the task's next step. The error says what the workflow lacks.
///
/// Every stage is cast each time, so that a task stops before its work and not after it.
pub fn cast(task: &Task, config: &Config, room: &Room) -> Result<Actor, String> {
    let (run, workflow) = (&task.run, &task.run.workflow);
    let taker = |turn: &BotStage| {
        let is_the_owners = turn.role == "owner"
            || workflow
                .main_work_stage()
                .is_some_and(|maker| maker.role == turn.role);
        let taker = task
            .schedule
            .owner
            .clone()
            .filter(|_| is_the_owners)
            .map(Actor::Bot)
            .or_else(|| usual_holder(turn, config, room));
        taker.ok_or_else(|| format!("no bot here has the role `{}`", turn.role))
    };
    let checked = |stage: &Stage, turn: &BotStage| {
        let (bot, is_now) = (taker(turn)?, stage == run.stage());
        // A stage that may never be reached is held against its author only once it has been.
        let first = workflow.judged_by(stage).next().map(taker).transpose()?;
        match first.as_ref() == Some(&bot)
            || run.is_barred(&bot, turn.submission_kind) && (is_now || stage.unless.is_none())
        {
            true => Err(format!("{bot} would review its own work")),
            false => Ok(bot),
        }
    };
    for stage in workflow.stages.iter().filter(|stage| {
        stage
            .when
            .as_ref()
            .is_none_or(|it| run.options.contains(it))
    }) {
        stage
            .bot_stage()
            .map(|turn| checked(stage, turn))
            .transpose()?;
    }
    match run.step() {
        Step::Turn(turn) => checked(run.stage(), turn),
        Step::Debate(_) => Ok(Actor::Bot(room.lead().clone())),
        _ => Ok(Actor::Gateway),
    }
}
