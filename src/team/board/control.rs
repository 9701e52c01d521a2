//! Lists, stops and continues tasks.

use async_trait::async_trait;

use super::task::Status;
use super::{BoardJob, BoardTransaction, QUEUE, view};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Epochs, Text};
use crate::config::{BotId, ChatId, Config};
use crate::jobs::control::{Activity, ChatScope, Continued, JobKind, Selection, Stopped};
use crate::store::{Commit, Job, Result, Store, Transaction, retry_on_conflict, skip_unreadable};
use crate::team::workflow::{BlockReason, Event};

pub struct Tasks;

#[async_trait]
impl JobKind for Tasks {
    async fn list(
        &self,
        store: &Store,
        _epochs: &Epochs,
        chat: Option<&ChatId>,
        activity: &mut Activity,
    ) -> Result<()> {
        activity.tasks = view::under_way(store, chat).await?;
        Ok(())
    }

    async fn stop(
        &self,
        chat: &mut ChatScope<'_, '_>,
        bots: &[BotId],
        stopped: &mut Stopped,
    ) -> Result<()> {
        let savepoint = chat.transaction.savepoint();
        let mut desk = BoardTransaction::open(chat.transaction, chat.config).await?;
        let tasks = desk.stop(&chat.place.chat, bots).await?;
        if skip_unreadable(desk.close().await)?.is_none() {
            // Closing also looks at other tasks, and at whom to tell. Without their pause, these
            // would just start again.
            chat.transaction.roll_back_to(savepoint);
            let mut desk = BoardTransaction::open(chat.transaction, chat.config).await?;
            desk.stop(&chat.place.chat, bots).await?;
            desk.close_without_scheduling();
        }
        stopped.jobs.tasks = tasks;
        Ok(())
    }

    /// Blocks the task that was waiting for the job.
    async fn give_up(
        &self,
        transaction: &mut Transaction<'_>,
        config: &Config,
        job: &Job,
    ) -> Result<()> {
        if !job.queue().starts_with(QUEUE) {
            return Ok(());
        }
        let errand: BoardJob = job.payload()?;
        let (BoardJob::Work { task: id, .. } | BoardJob::Answered(id)) = errand else {
            return Ok(());
        };
        let mut desk = BoardTransaction::open(transaction, config).await?;
        let task = desk.task(id).await?;
        let was_waiting_for_it = match (&errand, &task.status) {
            (BoardJob::Work { dispatch, .. }, Status::Running(current)) => current.id == *dispatch,
            (BoardJob::Answered(_), Status::Asking { .. }) => true,
            _ => false,
        };
        if !was_waiting_for_it {
            return Ok(());
        }

        // Scheduling may be just what keeps failing, so it is left to a job of its own.
        desk.apply(id, Event::Blocked(BlockReason::Internal.because("")))
            .await?;
        desk.close_without_scheduling();
        BoardJob::Reschedule(id).enqueue(transaction);
        let card = Card::error(Text::new("task_given_up").with("id", id));
        outbox::post(transaction, &Delivery::new(&task.place, card));
        Ok(())
    }

    async fn continue_in(
        &self,
        chat: &mut ChatScope<'_, '_>,
        selection: Selection,
        continued: &mut Continued,
    ) -> Result<()> {
        if selection == Selection::AllButTasks {
            return Ok(());
        }
        let mut desk = BoardTransaction::open(chat.transaction, chat.config).await?;
        continued.tasks = desk.go_on(&chat.place.chat).await?;
        continued.anything |= !continued.tasks.is_empty();
        desk.close().await
    }

    async fn renew_daily_budget(&self, store: &Store, config: &Config) -> Result<()> {
        let attempt = || async {
            let mut transaction = store.begin();
            let mut desk = BoardTransaction::open(&mut transaction, config).await?;
            desk.budget_renewed().await?;
            desk.close().await?;
            transaction.commit().await
        };
        retry_on_conflict(attempt).await
    }

    fn end_halt(&self, commit: &mut Commit) {
        BoardJob::Schedule.enqueue(commit);
    }
}
