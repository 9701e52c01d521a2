//! Handles the recall of a message: what it asked for is not carried out.

use super::Inbox;
use super::seen::SeenMessage;
use crate::chat::outbox::{self, Delivery};
use crate::chat::settings::room_at;
use crate::chat::{Card, Epochs, Incoming, Text};
use crate::config::{ChatId, Config};
use crate::store::{Result, Transaction};
use crate::team::board::{BoardError, BoardTransaction, started_tasks};
use crate::team::room::RoomTransaction;

/// Who a task's log says has cancelled it.
const CANCELLED_BY: &str = "a recall";

impl Inbox {
    /// A recall may overtake its message, so the message counts as finished even if it is unknown.
    pub(super) async fn handle_recall(&self, chat: &ChatId, key: &str) -> Result<()> {
        let config = self.config.get();
        let mut transaction = self.services.store.begin();
        let (key, mut seen) = SeenMessage::read_latest(&mut transaction, chat, key).await?;
        let trigger_id = Incoming::trigger_id(&key);

        if let Some((place, number)) = seen.entry.take()
            && let Some(room) = room_at(&mut transaction, &config, &place).await?
        {
            let epochs = Epochs::read(&mut transaction, chat).await?;
            let mut room_transaction =
                RoomTransaction::open(&mut transaction, &config, &room, &epochs, &place).await?;
            room_transaction.withdraw(&trigger_id, number).await?;
        }
        cancel_tasks(&mut transaction, &config, chat, &trigger_id).await?;

        seen.is_finished = true;
        seen.save_under(&mut transaction, chat, &key);
        transaction.commit().await
    }
}

async fn cancel_tasks(
    transaction: &mut Transaction<'_>,
    config: &Config,
    chat: &ChatId,
    trigger_id: &str,
) -> Result<()> {
    let origin = format!("{chat}:{trigger_id}");
    let ids = started_tasks::take(transaction, &origin).await?;
    if ids.is_empty() {
        return Ok(());
    }
    let mut board = BoardTransaction::open(transaction, config).await?;
    for id in ids {
        // A task that has ended refuses, and stays as it is.
        if BoardError::split(board.cancel(id, CANCELLED_BY).await)?.is_ok() {
            let place = board.task(id).await?.place;
            let card = Card::info(Text::new("task_recalled").with("id", id));
            outbox::post(board.transaction, &Delivery::new(&place, card));
        }
    }
    board.close().await
}
