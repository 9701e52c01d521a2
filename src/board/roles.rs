//! Which bot takes a stage. Pure.

use super::Task;
use crate::config::workflow::{Form, Turn};
use crate::config::{BotId, Config, Room};
use crate::workflow::Step;

/// The bot for the task's next step, or `None` if that is the gateway's. The error says what the workflow lacks.
///
/// Every stage is cast each time, so that a task stops before its work and not after it.
pub fn cast(task: &Task, config: &Config, room: &Room) -> Result<Option<BotId>, String> {
    let workflow = &task.run.workflow;
    let maker = workflow.turns().find(|turn| matches!(turn.form, Form::Work | Form::Result));
    let holder = |turn: &Turn| {
        let role = &turn.role;
        let is_the_owners = role == "owner" || maker.is_some_and(|maker| maker.role == *role);
        let by_profile = |bot: &&BotId| {
            config.profiles.get(bot).is_some_and(|it| it.roles.iter().any(|own| own.eq_ignore_ascii_case(role)))
        };
        let bot = (task.owner.as_ref().filter(|_| is_the_owners))
            .or_else(|| room.roles.get(role))
            .or_else(|| config.board.lanes.get(role)?.first())
            .or_else(|| room.bots.iter().find(by_profile))
            .or_else(|| ["lead", "owner"].contains(&role.as_str()).then(|| room.lead()));
        let bot = bot.ok_or_else(|| format!("no bot here has the role `{role}`"))?;
        let is_judged = |made: &&Turn| turn.form.judges(made.form);
        Ok::<_, String>((bot.clone(), maker.filter(is_judged)))
    };
    let checked = |turn: &Turn| {
        let (bot, judged) = holder(turn)?;
        match judged.map(&holder).transpose()? {
            Some((author, _)) if author == bot => Err(format!("{bot} would review its own work")),
            _ if task.run.bars(&bot, turn.form) => Err(format!("{bot} would review its own work")),
            _ => Ok(bot),
        }
    };
    let certain =
        workflow.stages.iter().filter(|stage| stage.when.as_ref().is_none_or(|it| task.run.options.contains(it)));
    for turn in certain.filter_map(|stage| stage.turn()) {
        checked(turn)?;
    }
    if let Step::Turn(turn) = task.run.step() { checked(turn).map(Some) } else { Ok(None) }
}
