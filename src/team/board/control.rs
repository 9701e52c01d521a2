//! What `/status`, `/stop`, `/halt`, `/continue` and `/resume` do to tasks.

use async_trait::async_trait;

use super::job::{BoardJob, QUEUE_PREFIX};
use super::task::BoardStatus;
use super::transaction::BoardTransaction;
use super::view;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Epochs, Text};
use crate::config::{BotId, ChatId, Config};
use crate::jobs::control::{Activity, ChatScope, Continued, JobKind, Selection, Stopped};
use crate::jobs::notices;
use crate::store::{
    self, Commit, Job, Result, Store, Transaction, retry_on_conflict, skip_unreadable,
};
use crate::team::workflow::{BlockReason, Event};

/// Tasks, as one of the kinds of long job.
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
        activity.tasks = view::dispatched_tasks(store, chat).await?;
        Ok(())
    }

    async fn stop(
        &self,
        chat: &mut ChatScope<'_, '_>,
        bots: &[BotId],
        stopped: &mut Stopped,
    ) -> Result<()> {
        let savepoint = chat.transaction.savepoint();
        let mut board = BoardTransaction::open(chat.transaction, chat.config).await?;
        let tasks = board.stop(&chat.place.chat, bots).await?;
        if skip_unreadable(board.close().await)?.is_none() {
            // Closing also reads other tasks and whom to tell, and one of those is damaged. The
            // pauses must be stored all the same, or the tasks would just start again.
            chat.transaction.roll_back_to(savepoint);
            let mut board = BoardTransaction::open(chat.transaction, chat.config).await?;
            board.stop(&chat.place.chat, bots).await?;
            board.close_without_scheduling();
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
        if !job.queue().starts_with(QUEUE_PREFIX) {
            return Ok(());
        }
        let board_job: BoardJob = job.payload()?;
        let (BoardJob::Work { task: id, .. } | BoardJob::Answered(id)) = board_job else {
            return Ok(());
        };
        let mut board = BoardTransaction::open(transaction, config).await?;
        let card = Card::error(Text::new("task_given_up").with("id", id));
        let Some(task) = skip_unreadable(board.task(id).await.map_err(store::Error::from))? else {
            if let Some(chat) = board.close_without_task(id) {
                BoardJob::Schedule.enqueue(transaction);
                notices::post_to_chat(transaction, config, &chat, card);
            }
            return Ok(());
        };
        let was_waiting_for_it = match (&board_job, &task.status) {
            (BoardJob::Work { dispatch, .. }, BoardStatus::Running(current)) => {
                current.id == *dispatch
            }
            (BoardJob::Answered(_), BoardStatus::AwaitingApproval { .. }) => true,
            _ => false,
        };
        if !was_waiting_for_it {
            return Ok(());
        }

        // Scheduling may be just what keeps failing, so it is left to a job of its own.
        board
            .apply(id, Event::Blocked(BlockReason::Internal.because("")))
            .await?;
        board.close_without_scheduling();
        BoardJob::Reschedule(id).enqueue(transaction);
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
        let mut board = BoardTransaction::open(chat.transaction, chat.config).await?;
        continued.tasks = board.continue_in_chat(&chat.place.chat).await?;
        continued.anything |= !continued.tasks.is_empty();
        board.close().await
    }

    async fn renew_daily_budget(&self, store: &Store, config: &Config) -> Result<()> {
        let attempt = || async {
            let mut transaction = store.begin();
            let mut board = BoardTransaction::open(&mut transaction, config).await?;
            board.continue_after_budget_renewal().await?;
            board.close().await?;
            transaction.commit().await
        };
        retry_on_conflict(attempt).await
    }

    fn end_halt(&self, commit: &mut Commit) {
        BoardJob::Schedule.enqueue(commit);
    }
}
