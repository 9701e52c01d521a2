//! Lists, stops and continues jobs of every kind alike. `/status`, `/stop`, `/halt`, `/continue`,
//! `/resume` and the console all work through one list of [`JobKinds`].

use async_trait::async_trait;

use super::crashes::CrashMarker;
use crate::chat::{Epochs, Place};
use crate::config::{BotId, ChatId, Config, Room, TaskId};
use crate::store::{
    Commit, Error, Job, Result, Store, Transaction, retry_on_conflict, skip_unreadable,
};

/// What people can do to all jobs of one kind.
#[async_trait]
pub trait JobKind: Sync {
    /// Adds those that are under way, in one chat or in all.
    async fn list(
        &self,
        store: &Store,
        epochs: &Epochs,
        chat: Option<&ChatId>,
        activity: &mut Activity,
    ) -> Result<()>;

    /// Stops those of `bots` in a chat, or with no bots all, and adds them to `stopped`. The caller
    /// has raised the epochs, which voids the running work.
    async fn stop(
        &self,
        chat: &mut ChatScope<'_, '_>,
        bots: &[BotId],
        stopped: &mut Stopped,
    ) -> Result<()>;

    /// Ends a job that has failed again and again, and tells its chat. It does nothing with a job
    /// of another kind. It reads as little as it can, since some document is likely damaged.
    async fn give_up(
        &self,
        transaction: &mut Transaction<'_>,
        config: &Config,
        job: &Job,
    ) -> Result<()>;

    /// Lets those of a chat go on that are paused, for `/continue`.
    async fn continue_in(
        &self,
        _chat: &mut ChatScope<'_, '_>,
        _selection: Selection,
        _continued: &mut Continued,
    ) -> Result<()> {
        Ok(())
    }

    /// Lets those go on that wait for the day's budget.
    async fn renew_daily_budget(&self, _store: &Store, _config: &Config) -> Result<()> {
        Ok(())
    }

    /// Lets those go on that a halt has paused.
    fn end_halt(&self, _commit: &mut Commit) {}
}

/// One command's transaction, and the chat in which the command was given.
pub struct ChatScope<'a, 's> {
    pub transaction: &'a mut Transaction<'s>,
    pub config: &'a Config,
    pub room: &'a Room,
    pub epochs: &'a Epochs,
    pub place: &'a Place,
}

/// Jobs that are under way.
#[derive(Default)]
pub struct Activity {
    /// A bot once for each of its running turns and compressions.
    pub running: Vec<BotId>,
    /// A bot once for each of its turns that waits for the floor.
    pub queued: Vec<BotId>,
    pub tasks: Vec<TaskId>,
    pub debates: Vec<u64>,
    pub audits: usize,
    /// Documents that cannot be decoded, whose jobs are missing above. They must not spoil a stop.
    pub unreadable: Vec<Error>,
}

/// What a stop did.
#[derive(Default)]
pub struct Stopped {
    pub jobs: Activity,
    /// It was for some bots only, and other work goes on in the chat.
    pub others_go_on: bool,
}

/// What `/continue` is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Selection {
    Everything,
    AllButTasks,
}

/// What `/continue` did.
#[derive(Default)]
pub struct Continued {
    pub anything: bool,
    pub tasks: Vec<TaskId>,
}

/// All kinds of jobs.
pub struct JobKinds(pub &'static [&'static dyn JobKind]);

impl JobKinds {
    pub async fn list(
        &self,
        store: &Store,
        epochs: &Epochs,
        chat: Option<&ChatId>,
    ) -> Result<Activity> {
        let mut activity = Activity::default();
        for kind in self.0 {
            let result = kind.list(store, epochs, chat, &mut activity).await;
            activity.note_unreadable(result)?;
        }
        Ok(activity)
    }

    pub async fn stop(&self, chat: &mut ChatScope<'_, '_>, bots: &[BotId]) -> Result<Stopped> {
        let mut stopped = Stopped::default();
        for kind in self.0 {
            let result = kind.stop(chat, bots, &mut stopped).await;
            stopped.jobs.note_unreadable(result)?;
        }
        Ok(stopped)
    }

    pub async fn continue_in(
        &self,
        chat: &mut ChatScope<'_, '_>,
        selection: Selection,
    ) -> Result<Continued> {
        let mut continued = Continued::default();
        for kind in self.0 {
            kind.continue_in(chat, selection, &mut continued).await?;
        }
        Ok(continued)
    }

    pub fn end_halt(&self, commit: &mut Commit) {
        for kind in self.0 {
            kind.end_halt(commit);
        }
    }

    /// The job that runs at midnight, and when a lead raises the budget.
    pub async fn renew_daily_budget(
        &self,
        store: &Store,
        config: &Config,
        job: &Job,
    ) -> Result<()> {
        for kind in self.0 {
            // One kind's damaged document must not keep the others waiting.
            skip_unreadable(kind.renew_daily_budget(store, config).await)?;
        }
        let mut commit = Commit::default();
        commit.finish(&job.lease);
        store.commit(commit).await
    }

    /// Ends a job that keeps failing, so that nothing is left waiting for it.
    pub async fn give_up(&self, store: &Store, config: &Config, job: &Job) -> Result<()> {
        let attempt = || async {
            let mut transaction = store.begin();
            transaction.finish(&job.lease);
            CrashMarker::remove(&mut transaction, &job.lease);
            for kind in self.0 {
                kind.give_up(&mut transaction, config, job).await?;
            }
            transaction.commit().await
        };
        retry_on_conflict(attempt).await
    }
}

impl Activity {
    /// What lists show for an audit, among the names of the bots that are speaking.
    pub const AUDITOR: &str = "auditor";

    /// A name for each running turn, compression and audit.
    pub fn running_names(&self) -> Vec<String> {
        let bots = self.running.iter().map(BotId::to_string);
        let audits = std::iter::repeat_n(Self::AUDITOR.to_owned(), self.audits);
        bots.chain(audits).collect()
    }

    fn note_unreadable(&mut self, result: Result<()>) -> Result<()> {
        match result {
            Err(error @ Error::Unreadable { .. }) => {
                tracing::error!(%error, "passing over a damaged document");
                self.unreadable.push(error);
                Ok(())
            }
            other => other,
        }
    }
}
