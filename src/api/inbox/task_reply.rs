//! Handles a reply to one of a task's cards: it answers a block, adds to an open task, or starts a
//! follow-up of one that is done.

use super::decision::Disposition;
use super::handler::MessageHandler;
use super::reply_wording::{asks_for_work, holds_back, is_question};
use crate::api::commands::{self, Command};
use crate::config::{Room, TaskId};
use crate::store::Result;
use crate::team::board::{TaskOptions, TaskState};

/// What a reply to a task's card does.
#[derive(Debug, PartialEq)]
enum Effect {
    Unblock,
    Comment,
    FollowUp,
}

/// Returns `None` if the message is no such reply, or is one for the bots to read.
pub async fn handle(handler: &mut MessageHandler<'_>, room: &Room) -> Result<Option<Disposition>> {
    if !handler.message.can_be_task_comment() {
        return Ok(None);
    }
    let Some((id, card)) = handler.context.task_replied_to().await? else {
        return Ok(None);
    };
    let Ok(task) = handler.context.visible_task(id).await? else {
        return Ok(None);
    };
    let Some(effect) = effect_of(&card, task.state(), &handler.message.remark) else {
        return Ok(None);
    };

    if handler.is_stale() {
        return Ok(Some(handler.skip_as_stale().await?));
    }
    if effect != Effect::Comment && handler.was_overtaken() {
        return Ok(Some(handler.skip_as_overtaken().await?));
    }
    apply(handler, room, id, effect).await?;
    handler.finish();
    Ok(Some(Disposition::Handled))
}

async fn apply(
    handler: &mut MessageHandler<'_>,
    room: &Room,
    id: TaskId,
    effect: Effect,
) -> Result<()> {
    let context = &mut handler.context;
    let text = handler.message.words();
    let reply = match effect {
        // During a halt the answer is kept, and the task stays blocked.
        Effect::Unblock if context.halt_notice().is_none() => {
            commands::act_on_task(context, Command::Unblock, id, text).await?
        }
        Effect::Unblock | Effect::Comment => {
            commands::act_on_task(context, Command::Comment, id, text).await?
        }
        Effect::FollowUp => {
            let options = TaskOptions {
                after: vec![id],
                ..TaskOptions::default()
            };
            commands::start_task(context, room, options, text).await?
        }
    };
    if let Some(reply) = reply {
        handler.reply(reply);
    }
    Ok(())
}

/// `card` is the key of the card's text. The status card always shows how the task stands now.
fn effect_of(card: &str, state: TaskState, text: &str) -> Option<Effect> {
    match (state, card) {
        _ if is_question(text) => None,
        // Only its buttons and commands answer an approval, and a comment would withdraw it.
        (_, "task_question" | "approval_asked" | "hosts_asked") => None,
        // A file or a forward alone does not say that the task may go on.
        (TaskState::Blocked, _) if text.is_empty() => Some(Effect::Comment),
        (TaskState::Blocked, "task_blocked" | "task_card") if holds_back(text) => None,
        (TaskState::Blocked, "task_blocked" | "task_card") => Some(Effect::Unblock),
        (TaskState::Done | TaskState::Unverified, "task_done" | "task_card") => {
            asks_for_work(text).then_some(Effect::FollowUp)
        }
        // Praise must not start a revision.
        (TaskState::InReview, _) => asks_for_work(text).then_some(Effect::Comment),
        _ if state.has_ended() => None,
        _ => Some(Effect::Comment),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_card_and_the_state_decide_what_a_reply_does() {
        use TaskState::{Blocked, Cancelled, Done, InReview, Running};
        let cases = [
            ("task_blocked", Blocked, "go on", Some(Effect::Unblock)),
            ("task_blocked", Blocked, "wait for me", None),
            ("task_step", Blocked, "use v2", Some(Effect::Comment)),
            ("task_blocked", Running, "use v2", Some(Effect::Comment)),
            ("task_card", Running, "how long will it take?", None),
            ("task_question", Running, "yes, go ahead", None),
            ("task_done", Done, "log it too", Some(Effect::FollowUp)),
            ("task_done", Done, "thanks", None),
            ("task_card", InReview, "log it too", Some(Effect::Comment)),
            ("task_pull_request", InReview, "looks good", None),
            ("task_step", Done, "log it too", None),
            ("task_card", Cancelled, "log it too", None),
        ];
        for (card, state, text, expected) in cases {
            assert_eq!(effect_of(card, state, text), expected, "{card} {text}");
        }
    }
}
