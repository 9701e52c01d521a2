//! Lists, stops and continues the turns in chats.

use async_trait::async_trait;

use super::driver::{self, RoomTransaction};
use super::floor::Ending;
use super::turn::{Payload, QUEUE, TurnJob};
use crate::agent::Failure;
use crate::chat::outbox::{self, Delivery};
use crate::chat::settings::{ChatSettings, room_of_work};
use crate::chat::{Epochs, Place};
use crate::config::{BotId, ChatId, Config};
use crate::jobs::control::{Activity, ChatScope, Continued, JobKind, Selection, Stopped};
use crate::jobs::notices;
use crate::store::{Job, Result, Store, Transaction, retry_on_conflict, skip_unreadable};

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
        driver::list_turns(store, epochs, chat, activity).await
    }

    async fn stop(
        &self,
        chat: &mut ChatScope<'_, '_>,
        bots: &[BotId],
        stopped: &mut Stopped,
    ) -> Result<()> {
        let savepoint = chat.transaction.savepoint();
        let result = stop_on_the_floor(chat, bots, stopped).await;
        if result.is_err() {
            chat.transaction.roll_back_to(savepoint);
            RoomTransaction::discard_floor(chat.transaction, &chat.place.chat);
        }
        result
    }

    async fn give_up(
        &self,
        transaction: &mut Transaction<'_>,
        config: &Config,
        job: &Job,
    ) -> Result<()> {
        if !job.queue().starts_with(QUEUE) {
            return Ok(());
        }
        let Payload::Turn(job) = job.payload()? else {
            return Ok(());
        };
        let savepoint = transaction.savepoint();
        if skip_unreadable(end_as_failed(transaction, config, &job).await)?.is_none() {
            // Otherwise the turn would hold the floor for ever.
            transaction.roll_back_to(savepoint);
            RoomTransaction::discard_floor(transaction, &job.place.chat);
        }
        let bot = &job.turn.due.bot;
        let card = notices::failed(&Failure::Internal, bot.as_str()).with_author(bot);
        outbox::post(transaction, &Delivery::new(&job.place, card));
        Ok(())
    }

    async fn continue_in(
        &self,
        chat: &mut ChatScope<'_, '_>,
        _selection: Selection,
        continued: &mut Continued,
    ) -> Result<()> {
        continued.anything |= open(chat).await?.resume().await?;
        Ok(())
    }

    async fn renew_daily_budget(&self, store: &Store, config: &Config) -> Result<()> {
        for place in driver::paused_places(store).await? {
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

async fn stop_on_the_floor(
    chat: &mut ChatScope<'_, '_>,
    bots: &[BotId],
    stopped: &mut Stopped,
) -> Result<()> {
    let mut driver = open(chat).await?;
    let turns = driver.stop(bots).await?;
    stopped.jobs.running.extend(turns.running);
    stopped.jobs.queued.extend(turns.queued);
    stopped.others_go_on |= driver.is_at_work();
    Ok(())
}

async fn end_as_failed(
    transaction: &mut Transaction<'_>,
    config: &Config,
    job: &TurnJob,
) -> Result<()> {
    let room = room_of_work(transaction, config, &job.place, &job.turn.due.bot).await?;
    let epochs = Epochs::read(transaction, &job.place.chat).await?;
    let mut driver = RoomTransaction::open(transaction, config, &room, &epochs, &job.place).await?;
    driver.end(&job.turn.id, Ending::Failed).await
}

async fn renew_daily_budget_in(store: &Store, config: &Config, place: &Place) -> Result<()> {
    let mut transaction = store.begin();
    let settings = ChatSettings::read(&mut transaction, &mut place.clone()).await?;
    let Some(room) = settings.room(config, place) else {
        return Ok(());
    };
    // A halt has voided the floor, so nothing starts by this way either.
    let epochs = Epochs::read(&mut transaction, &place.chat).await?;
    let mut driver = RoomTransaction::open(&mut transaction, config, &room, &epochs, place).await?;
    driver.unpause().await?;
    transaction.commit().await
}
