//! What an agent and its sub-agents share in one run: their right to act, their meter, and the
//! progress that people see.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use super::speech;
use crate::agent::policy::approval::{self, ApprovalState, ApprovalSubject};
use crate::base::lock;
use crate::base::secret::redact;
use crate::base::time::{DAY, Timestamp};
use crate::chat::{EpochSnapshot, Epochs, Person, Place};
use crate::config::{BotId, Config, TaskId};
use crate::model::ledger::{Meter, PendingCharges};
use crate::store::{Commit, Lease, Result, Store, Transaction};

/// One run of a job: a turn, a compression, a step of a task, a debate or an audit.
pub struct RunContext {
    /// Names the run, across restarts.
    pub turn: String,
    /// The request that all this work goes back to. Consent that a lead withholds is withheld for
    /// the whole of it.
    pub origin: String,
    /// The person whose message in the chat it goes back to. A routine and a stage have none.
    pub asker: Option<Person>,
    /// Whose account speaks for the run. The gateway's own work borrows the room's lead bot.
    pub bot: BotId,
    pub place: Place,
    pub stamp: EpochSnapshot,
    pub lease: Lease,
    pub config: Arc<Config>,
    pub meter: Meter,
    /// Set if the turn is a stage of a task.
    pub assignment: Option<Assignment>,
    /// The process that last worked on it died.
    pub follows_crash: bool,
    pub progress: Mutex<Progress>,
    /// The approvals that it is waiting for.
    pub(super) waiting_for: Mutex<Vec<String>>,
    /// The hosts that a failed command was refused, and that a lead is yet to be asked about.
    pub(super) hosts_to_ask: Mutex<Vec<String>>,
}

pub struct Assignment {
    pub task: TaskId,
    /// The turn may act only while the document `warrant` holds `dispatch`.
    pub warrant: String,
    pub dispatch: String,
    /// The job that takes the task up again when a lead has answered, with its queue.
    pub wake: (String, Value),
}

#[derive(Default)]
pub struct Progress {
    pub(super) output: String,
    /// This model's reasoning comes with no opening tag, so nothing is known to be speech before
    /// the closing one.
    pub(super) starts_in_reasoning: bool,
    /// It waits for the gateway to have room for it.
    pub is_queued: bool,
    /// The last tool call in a few words, and how many there have been.
    pub step: Option<String>,
    pub calls: usize,
    /// The first few that only read, each with its tool.
    pub reads: Vec<(String, String)>,
    /// One of them has changed the workspace.
    pub has_changed_files: bool,
    /// How far the model had read in the task's comments when it made its latest calls.
    pub heard: u64,
}

impl Progress {
    pub fn text(&self) -> Option<String> {
        let is_reasoning = self.starts_in_reasoning && !speech::has_bare_closing_tag(&self.output);
        speech::so_far(&redact(&self.output)).filter(|_| !is_reasoning)
    }
}

fn revoked_key(turn: &str) -> String {
    format!("revoked:{turn}")
}

impl RunContext {
    pub fn new(
        turn: String,
        bot: BotId,
        place: Place,
        stamp: EpochSnapshot,
        lease: Lease,
        config: Arc<Config>,
    ) -> Self {
        let meter = Meter::new(bot.clone(), turn.clone());

        Self {
            origin: turn.clone(),
            asker: None,
            turn,
            bot,
            place,
            stamp,
            lease,
            config,
            meter,
            assignment: None,
            follows_crash: false,
            progress: Mutex::default(),
            waiting_for: Mutex::default(),
            hosts_to_ask: Mutex::default(),
        }
    }

    /// Whether the turn may still act. The transaction commits only while that stays so.
    pub async fn may_act(&self, transaction: &mut Transaction<'_>) -> Result<bool> {
        transaction.require_lease(&self.lease);
        let is_assigned = match &self.assignment {
            Some(Assignment {
                warrant, dispatch, ..
            }) => transaction.read::<String>(warrant).await?.as_ref() == Some(dispatch),
            None => transaction
                .read::<()>(&revoked_key(&self.turn))
                .await?
                .is_none(),
        };
        Ok(is_assigned
            && Epochs::read(transaction, &self.place.chat)
                .await?
                .allow(&self.stamp))
    }

    /// Ends one turn in a chat, and nothing else of its bot's.
    pub fn revoke(commit: &mut Commit, turn: &str) {
        commit.put_until(&revoked_key(turn), &(), Timestamp::now() + DAY);
    }

    /// What waits for a lead's answer, and for how long. A task may be offered the document
    /// `grant`.
    pub fn waiter(&self, grant: Option<String>) -> (ApprovalSubject, Duration) {
        match &self.assignment {
            Some(Assignment {
                wake: (queue, job), ..
            }) => (
                ApprovalSubject::Task {
                    queue: queue.clone(),
                    job: job.clone(),
                    grant,
                },
                approval::LONG_TIMEOUT,
            ),
            None => (
                ApprovalSubject::Call(self.stamp.clone()),
                self.config.harness.approval_timeout,
            ),
        }
    }

    pub fn is_waiting_for_a_lead(&self) -> bool {
        !lock(&self.waiting_for).is_empty()
    }

    /// Stores the charges that are not stored yet, in a commit of their own.
    pub async fn flush_usage(&self, store: &Store) -> Result<()> {
        let mut commit = Commit::default();
        let charges = self.meter.write_charges(&mut commit, &self.config);
        store.commit(commit).await?;
        charges.mark_stored();
        Ok(())
    }

    /// Adds to the turn's last commit what outlives it, however it ended: its charges and its open
    /// questions.
    pub async fn finish(&self, transaction: &mut Transaction<'_>) -> Result<PendingCharges<'_>> {
        let waiting_for = lock(&self.waiting_for).clone();
        for id in waiting_for {
            approval::close(transaction, &id, ApprovalState::Cancelled).await?;
        }
        Ok(self.meter.write_charges(transaction, &self.config))
    }
}
