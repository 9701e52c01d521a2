//! Decides which bot or person takes each stage of a workflow.

use super::task::Task;
use crate::config::workflow::{BotStage, Stage, Workflow};
use crate::config::{Actor, BotId, Config, Room};
use crate::team::workflow::Step;

/// Who has a role in a room, whatever the task. The room's `roles` decide first, then a lane of
/// that name, and then the bots' profiles.
pub fn holder(role: &str, config: &Config, room: &Room) -> Option<Actor> {
    if let Some(holder) = room.roles.get(role) {
        return Some(holder.clone());
    }
    if let Some(bot) = config.board.lanes.get(role).and_then(|bots| bots.first()) {
        return Some(Actor::Bot(bot.clone()));
    }
    if let Some(bot) = room.bots.iter().find(|bot| has_role(config, bot, role)) {
        return Some(Actor::Bot(bot.clone()));
    }
    if matches!(role, "lead" | "owner") {
        return Some(Actor::Bot(room.coordinator().clone()));
    }
    None
}

fn has_role(config: &Config, bot: &BotId, role: &str) -> bool {
    let Some(profile) = config.profiles.get(bot) else {
        return false;
    };
    let mut roles = profile.roles.iter();
    roles.any(|own| own.eq_ignore_ascii_case(role))
}

/// Who takes a stage in a task that has no owner.
pub fn usual_holder(stage: &BotStage, config: &Config, room: &Room) -> Option<Actor> {
    std::iter::once(&stage.role)
        .chain(&stage.fallback_role)
        .find_map(|role| holder(role, config, room))
}

/// Whether the room has somebody for every stage of `workflow`.
pub fn can_staff(workflow: &Workflow, config: &Config, room: &Room) -> bool {
    workflow
        .bot_stages()
        .all(|stage| usual_holder(stage, config, room).is_some())
}

/// Who takes the task's next step. The error says why a stage cannot be staffed.
///
/// All stages are checked each time, so that a task that lacks a reviewer stops before its work is
/// done and not after.
pub fn next_actor(task: &Task, config: &Config, room: &Room) -> Result<Actor, String> {
    let run = &task.run;
    for stage in &run.workflow.stages {
        let option = stage.when.as_ref();
        let is_enabled = option.is_none_or(|option| run.options.contains(option));
        if is_enabled && let Some(bot_stage) = stage.bot_stage() {
            impartial_holder(task, stage, bot_stage, config, room)?;
        }
    }

    match run.step() {
        Step::BotStage(bot_stage) => impartial_holder(task, run.stage(), bot_stage, config, room),
        Step::Debate(_) => Ok(Actor::Bot(room.coordinator().clone())),
        _ => Ok(Actor::Gateway),
    }
}

/// Like [`task_holder`], but fails if the holder would review their own work.
fn impartial_holder(
    task: &Task,
    stage: &Stage,
    bot_stage: &BotStage,
    config: &Config,
    room: &Room,
) -> Result<Actor, String> {
    let run = &task.run;
    let actor = task_holder(task, bot_stage, config, room)?;

    let will_be_author = match run.workflow.judged_by(stage).next() {
        Some(judged_stage) => task_holder(task, judged_stage, config, room)? == actor,
        None => false,
    };
    let is_author = run.is_barred(&actor, bot_stage.submission_kind);
    // A stage with an `unless` may be skipped, so it stops the task only once it is reached.
    let is_certain = stage.unless.is_none() || stage == run.stage();
    if will_be_author || (is_author && is_certain) {
        return Err(format!("{actor} would review its own work"));
    }
    Ok(actor)
}

/// Who takes a stage in this task. Its owner takes the role that does the main work.
fn task_holder(
    task: &Task,
    stage: &BotStage,
    config: &Config,
    room: &Room,
) -> Result<Actor, String> {
    let main_stage = task.run.workflow.main_work_stage();
    let is_for_owner =
        stage.role == "owner" || main_stage.is_some_and(|main| main.role == stage.role);
    if is_for_owner && let Some(owner) = &task.schedule.owner {
        return Ok(Actor::Bot(owner.clone()));
    }
    usual_holder(stage, config, room)
        .ok_or_else(|| format!("no bot here has the role `{}`", stage.role))
}
