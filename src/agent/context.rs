//! What an agent and its sub-agents share in one run: their right to act, their meter, and the
//! progress that people see.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::policy::approval::{self, ApprovalState, ApprovalSubject};
use super::reply_text;
use crate::base::lock;
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::base::time::{DAY, Timestamp};
use crate::chat::{EpochSnapshot, Epochs, Person, Place};
use crate::config::{BotId, Config, TaskId};
use crate::model::ledger::{Meter, PendingCharges};
use crate::model::markup;
use crate::store::{Collection, Commit, Key, Lease, Result, Store, Transaction};

/// Marks the runs that may not act any more, by their ids.
const REVOKED_RUNS: Collection<()> = Collection::new("revoked:");

const MAX_TOOL_CALL_CHARS: usize = 80;
/// A model that has sent nothing for this long is said to be silent.
const SILENT_AFTER: Duration = Duration::from_secs(20);

/// One run of a job: a turn, a compression, a step of a task, a debate or an audit.
pub struct RunContext {
    /// Names the run, and stays the same across restarts.
    pub run_id: String,
    /// Names the request that led to this run. An approval that a lead withholds is withheld for
    /// all runs with the same origin.
    pub origin: String,
    /// The origins of all the messages that a turn answers. Other runs have none.
    pub requests: Vec<String>,
    /// The person whose message in the chat led to this run. A routine and a stage have none.
    pub asker: Option<Person>,
    /// Whose account speaks for the run. The gateway's own work borrows the room's coordinator.
    pub bot: BotId,
    pub place: Place,
    /// The epochs under which the run began. A stop or a halt makes them out of date.
    pub epoch_snapshot: EpochSnapshot,
    pub lease: Lease,
    pub config: Arc<Config>,
    pub meter: Meter,
    /// Set if the run is a step of a task.
    pub assignment: Option<Assignment>,
    /// The process that last worked on this run died.
    pub follows_crash: bool,
    pub progress: Mutex<Progress>,
    /// The ids of the approvals that the run is waiting for.
    pub(super) awaited_approvals: Mutex<Vec<String>>,
    /// The hosts that a failed command was refused, and that a lead is yet to be asked about.
    pub(super) hosts_to_ask: Mutex<Vec<String>>,
}

/// The task that a run works on, and the proof that the board still wants it to.
pub struct Assignment {
    pub task: TaskId,
    /// The run may act only while the document with this key holds `dispatch_token`.
    pub dispatch_token_key: String,
    pub dispatch_token: String,
    /// The queue and the payload of the job that resumes the task when a lead has answered.
    pub resume_job: (String, Value),
}

/// What a run has done so far. The live card shows a part of it.
#[derive(Default)]
pub struct Progress {
    /// What the model has written since its last tool call.
    pub(super) output: String,
    /// This model's reasoning comes with no opening tag, so nothing can be shown before the closing
    /// one.
    pub(super) starts_in_reasoning: bool,
    /// Set while a model is being called.
    pub(super) silence: Option<Silence>,
    /// The run waits for the gateway to have room for it.
    pub is_queued: bool,
    /// Described in a few words.
    pub last_tool_call: Option<String>,
    pub call_count: usize,
    /// The first few calls that only read.
    pub reads: Vec<NotedRead>,
    /// A call has changed the workspace.
    pub has_changed_files: bool,
    /// The projects' remotes have been fetched for this run.
    pub has_fetched: bool,
    /// How many amendments to the work order the model had read when it made its latest calls.
    pub amendments_read: u64,
}

/// How long a call to a model has brought nothing.
#[derive(Clone, Copy)]
pub struct Silence {
    pub since: Instant,
    /// Counts the retries and the fallback too. The first is 1.
    pub attempt: u32,
}

/// A tool call that only read.
#[derive(PartialEq)]
pub struct NotedRead {
    pub tool: String,
    /// What it read, such as a path.
    pub detail: String,
}

impl Progress {
    /// The part of the unfinished reply that people may see.
    pub fn text(&self) -> Option<String> {
        if self.starts_in_reasoning && !markup::read(&self.output).has_bare_closing_tag {
            return None;
        }
        reply_text::from_partial(&redact(&self.output))
    }

    pub(super) fn set_last_tool_call(&mut self, call: Option<&str>) {
        self.last_tool_call = call.map(|call| truncate_end(call, MAX_TOOL_CALL_CHARS));
    }
}

impl RunContext {
    pub fn new(
        run_id: String,
        bot: BotId,
        place: Place,
        epoch_snapshot: EpochSnapshot,
        lease: Lease,
        config: Arc<Config>,
    ) -> Self {
        let meter = Meter::new(bot.clone(), run_id.clone());

        Self {
            origin: run_id.clone(),
            requests: Vec::new(),
            asker: None,
            run_id,
            bot,
            place,
            epoch_snapshot,
            lease,
            config,
            meter,
            assignment: None,
            follows_crash: false,
            progress: Mutex::default(),
            awaited_approvals: Mutex::default(),
            hosts_to_ask: Mutex::default(),
        }
    }

    /// Whether the run may still act. The transaction commits only while that stays so.
    pub async fn may_act(&self, transaction: &mut Transaction<'_>) -> Result<bool> {
        transaction.require_lease(&self.lease);
        if self.is_revoked(transaction).await? {
            return Ok(false);
        }
        let epochs = Epochs::read(transaction, &self.place.chat).await?;
        Ok(epochs.is_current(&self.epoch_snapshot))
    }

    /// A task's run is revoked by removing its dispatch token, and any other by [`Self::revoke`].
    async fn is_revoked(&self, transaction: &mut Transaction<'_>) -> Result<bool> {
        let Some(assignment) = &self.assignment else {
            let marker = transaction.read(&REVOKED_RUNS.key(&self.run_id)).await?;
            return Ok(marker.is_some());
        };
        let token_key: Key<String> = Key::new(&assignment.dispatch_token_key);
        let token = transaction.read(&token_key).await?;
        Ok(token.as_ref() != Some(&assignment.dispatch_token))
    }

    /// Ends one run in a chat, and leaves the rest of its bot's work alone.
    pub fn revoke(commit: &mut Commit, run_id: &str) {
        commit.put_until(&REVOKED_RUNS.key(run_id), &(), Timestamp::now() + DAY);
    }

    /// The subject and the timeout of an approval that this run asks for. In a task, `grant_key`
    /// lets the lead allow the call for the rest of the task.
    pub fn approval_subject_and_timeout(
        &self,
        grant_key: Option<String>,
    ) -> (ApprovalSubject, Duration) {
        let Some(assignment) = &self.assignment else {
            let subject = ApprovalSubject::Call(self.epoch_snapshot.clone());
            return (subject, self.config.harness.approval_timeout);
        };
        let (queue, job) = assignment.resume_job.clone();
        let subject = ApprovalSubject::Task {
            task: Some(assignment.task),
            queue,
            job,
            grant: grant_key,
        };
        (subject, approval::LONG_TIMEOUT)
    }

    pub fn long_silence(&self) -> Option<Silence> {
        let silence = lock(&self.progress).silence;
        silence.filter(|silence| silence.since.elapsed() >= SILENT_AFTER)
    }

    pub fn is_waiting_for_a_lead(&self) -> bool {
        !lock(&self.awaited_approvals).is_empty()
    }

    /// Stores the charges that are not stored yet, in a commit of their own.
    pub async fn flush_usage(&self, store: &Store) -> Result<()> {
        let mut commit = Commit::default();
        let charges = self.meter.write_charges(&mut commit, &self.config);
        store.commit(commit).await?;
        charges.mark_stored();
        Ok(())
    }

    /// Adds to the run's last commit what is due however it ended: its open approvals are
    /// cancelled, and its charges written.
    pub async fn finish(&self, transaction: &mut Transaction<'_>) -> Result<PendingCharges<'_>> {
        let awaited_approvals = lock(&self.awaited_approvals).clone();
        for id in awaited_approvals {
            approval::close(transaction, &id, ApprovalState::Cancelled).await?;
        }
        Ok(self.meter.write_charges(transaction, &self.config))
    }
}
