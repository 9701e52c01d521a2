//! Lists, stops and continues the turns in chats.

use async_trait::async_trait;

use super::floor::{HandOffMessage, Reason, TurnEnding};
use super::job::{ConversationJob, QUEUE_PREFIX, TurnJob};
use super::transaction::RoomTransaction;
use super::transcript::TranscriptEntry;
use super::{stored_floor, turn_input};
use crate::agent::{Failure, Interruption};
use crate::chat::outbox::{self, Delivery};
use crate::chat::settings::{ChatSettings, room_of_work};
use crate::chat::{Epochs, LiveCard, Place};
use crate::config::{BotId, ChatId, Config};
use crate::jobs::control::{Activity, ChatScope, Continued, JobKind, Selection, Stopped};
use crate::jobs::notices;
use crate::store::{Job, Result, Store, Transaction, retry_on_conflict, skip_unreadable};

/// Turns, as a kind of job.
pub struct Turns;

#[async_trait]
impl JobKind for Turns {
    async fn list(
        &self,
        store: &Store,
        epochs: &Epochs,
        chat: Option<&ChatId>,
        activity: &mut Activity,
    ) -> Result<()> {
        stored_floor::list_turns(store, epochs, chat, activity).await
    }

    async fn stop(
        &self,
        chat: &mut ChatScope<'_, '_>,
        bots: &[BotId],
        stopped: &mut Stopped,
    ) -> Result<()> {
        let savepoint = chat.transaction.savepoint();
        let result = stop_turns(chat, bots, stopped).await;
        if result.is_err() {
            // The floor may be damaged. Without it, no turn in the chat can go on.
            chat.transaction.roll_back_to(savepoint);
            stored_floor::delete(chat.transaction, &chat.place.chat);
        }
        result
    }

    async fn give_up(
        &self,
        transaction: &mut Transaction<'_>,
        config: &Config,
        job: &Job,
    ) -> Result<()> {
        if !job.queue().starts_with(QUEUE_PREFIX) {
            return Ok(());
        }
        let lease = &job.lease;
        let ConversationJob::Turn(job) = job.payload()? else {
            return Ok(());
        };
        let savepoint = transaction.savepoint();
        let result = end_as_failed(transaction, config, &job).await;
        if skip_unreadable(result)?.is_none() {
            // Otherwise the turn would hold the floor for ever.
            transaction.roll_back_to(savepoint);
            stored_floor::delete(transaction, &job.place.chat);
        }

        let pending = &job.turn.pending;
        if let Some(run) = pending.routine_run() {
            let outcome = Err(Interruption::Failed(Failure::Internal));
            run.report(transaction, pending.origin(), &outcome);
        }

        let live_card = LiveCard {
            turn: &job.turn.id,
            lease,
            place: &job.place,
            reply_to: None,
        };
        let bot = job.turn.bot();
        let card = notices::failed(&Failure::Internal, bot.as_str()).with_author(bot);
        let mut delivery = Delivery::new(&job.place, card);
        delivery.replaces = skip_unreadable(live_card.stored(transaction.store()).await)?.flatten();
        live_card.close(transaction);
        outbox::post(transaction, &delivery);
        Ok(())
    }

    async fn continue_in(
        &self,
        chat: &mut ChatScope<'_, '_>,
        _selection: Selection,
        continued: &mut Continued,
    ) -> Result<()> {
        let mut room_transaction = open(chat).await?;
        continued.anything |= room_transaction.continue_parked().await?;
        Ok(())
    }

    async fn renew_daily_budget(&self, store: &Store, config: &Config) -> Result<()> {
        for place in stored_floor::places_with_paused_turns(store).await? {
            retry_on_conflict(|| renew_daily_budget_in(store, config, &place)).await?;
        }
        Ok(())
    }
}

async fn open<'a, 's>(chat: &'a mut ChatScope<'_, 's>) -> Result<RoomTransaction<'a, 's>> {
    RoomTransaction::open(
        chat.transaction,
        chat.config,
        chat.room,
        chat.epochs,
        chat.place,
    )
    .await
}

async fn stop_turns(
    chat: &mut ChatScope<'_, '_>,
    bots: &[BotId],
    stopped: &mut Stopped,
) -> Result<()> {
    let mut room_transaction = open(chat).await?;
    let turns = room_transaction.stop(bots).await?;
    stopped.jobs.running.extend(turns.running);
    stopped.jobs.queued.extend(turns.queued);
    stopped.others_go_on |= room_transaction.has_running_turn();
    Ok(())
}

async fn end_as_failed(
    transaction: &mut Transaction<'_>,
    config: &Config,
    job: &TurnJob,
) -> Result<()> {
    let room = room_of_work(transaction, config, &job.place, job.turn.bot()).await?;
    let epochs = Epochs::read(transaction, &job.place.chat).await?;
    let mut room_transaction =
        RoomTransaction::open(transaction, config, &room, &epochs, &job.place).await?;
    if job.turn.pending.reason == Reason::HandedOff {
        // This is how the sender learns of it.
        let note = turn_input::describe_missing_answer(job.turn.bot(), &HandOffMessage::Failure);
        room_transaction
            .record(&TranscriptEntry::Note(note))
            .await?;
    }
    room_transaction
        .end_turn(&job.turn.id, TurnEnding::Failed)
        .await
}

async fn renew_daily_budget_in(store: &Store, config: &Config, place: &Place) -> Result<()> {
    let mut transaction = store.begin();
    let settings = ChatSettings::read(&mut transaction, &mut place.clone()).await?;
    let Some(room) = settings.room(config, place) else {
        return Ok(());
    };
    // This needs no check for a halt, since opening a floor that a halt has voided clears it.
    let epochs = Epochs::read(&mut transaction, &place.chat).await?;
    let mut room_transaction =
        RoomTransaction::open(&mut transaction, config, &room, &epochs, place).await?;
    room_transaction.renew_daily_budget().await?;
    transaction.commit().await
}
