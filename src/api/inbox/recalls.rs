//! Handles the recall of a message: what it asked for is not carried out.

use super::Inbox;
use super::seen::SeenMessage;
use crate::chat::outbox::{self, Delivery};
use crate::chat::settings::room_at;
use crate::chat::{Card, Epochs, Incoming, Text};
use crate::config::{ChatId, Config, TaskId};
use crate::store::{Result, Transaction};
use crate::team::board::message_tasks::{self, TaskEffect};
use crate::team::board::{BoardError, BoardTransaction, Comment};
use crate::team::room::{RequestState, RoomTransaction};

/// Who a task's log says has changed it.
const CHANGED_BY: &str = "a recall";
const RECALLED: &str =
    "The addition was recalled. Do not act on it, and undo what was done for it.";

impl Inbox {
    /// A recall may overtake its message, so the message counts as finished even if it is unknown.
    pub(super) async fn handle_recall(&self, chat: &ChatId, key: &str) -> Result<()> {
        let config = self.config.get();
        let mut transaction = self.services.store.begin();
        let (whole_key, mut seen) = SeenMessage::read_latest(&mut transaction, chat, key).await?;
        // The words of the message may still stand in the chat, without their file.
        let is_a_part = seen.parts.is_some_and(|parts| parts > 1) && whole_key != key;
        let trigger_id = Incoming::trigger_id(&whole_key);

        if let Some((place, number)) = seen.entry.take()
            && let Some(room) = room_at(&mut transaction, &config, &place).await?
        {
            let epochs = Epochs::read(&mut transaction, chat).await?;
            let mut room_transaction =
                RoomTransaction::open(&mut transaction, &config, &room, &epochs, &place).await?;
            let state = room_transaction.state_of(&trigger_id).await?;
            room_transaction.withdraw(&trigger_id, number).await?;
            if is_a_part && state != RequestState::Over {
                let card = Card::info(Text::new("part_recalled"));
                outbox::post(&mut transaction, &Delivery::new(&place, card));
            }
        }
        let origin = format!("{chat}:{trigger_id}");
        undo_in_tasks(&mut transaction, &config, &origin, is_a_part).await?;

        seen.is_finished = true;
        seen.save_under(&mut transaction, chat, &whole_key);
        transaction.commit().await
    }
}

async fn undo_in_tasks(
    transaction: &mut Transaction<'_>,
    config: &Config,
    origin: &str,
    is_a_part: bool,
) -> Result<()> {
    let effects = message_tasks::read(transaction, origin).await?;
    if effects.is_empty() {
        return Ok(());
    }
    // Each account is told of the recall.
    message_tasks::save(transaction, origin, Vec::new());

    let mut board = BoardTransaction::open(transaction, config).await?;
    for (id, mut effect) in effects {
        if is_a_part && effect == TaskEffect::Started {
            effect = TaskEffect::MayHaveStarted;
        }
        // A task that has ended refuses, and stays as it is.
        if let Ok(card) = BoardError::split(undo(&mut board, id, effect).await)? {
            let mut delivery = Delivery::new(&board.task(id).await?.place, card);
            delivery.task = Some(id);
            outbox::post(board.transaction, &delivery);
        }
    }
    board.close().await
}

/// Returns the card that says what has happened.
async fn undo(
    board: &mut BoardTransaction<'_, '_>,
    id: TaskId,
    effect: TaskEffect,
) -> Result<Card, BoardError> {
    let text = |key| Text::new(key).with("id", id);
    match effect {
        TaskEffect::Started => {
            board.cancel(id, CHANGED_BY).await?;
            Ok(Card::info(text("task_recalled")))
        }
        TaskEffect::MayHaveStarted => {
            board.changeable_task(id).await?;
            let card = Card::warning(text("task_may_be_recalled"));
            Ok(card.with_button("cancel", &format!("/cancel {id}")))
        }
        TaskEffect::Commented(fingerprint) => {
            let correction = Comment::amendment(CHANGED_BY, RECALLED);
            board.retract_comment(id, &fingerprint, correction).await?;
            Ok(Card::info(text("comment_recalled")))
        }
    }
}
