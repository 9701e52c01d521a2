//! Counts the crashes during a job, so that one that kills the gateway is not run at every start.
//!
//! A running job leaves a marker with the id of its process, and removes it when it ends. A process
//! that finds another's marker knows that the other died.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::time::{DAY, Timestamp};
use crate::store::{Collection, Commit, Lease, Result, Transaction};

/// By queue, since a queue runs one job at a time.
const MARKERS: Collection<CrashMarker> = Collection::new("running:");
const MARKER_LIFETIME: Duration = DAY.saturating_mul(30);

/// Says which process is running a job, and how often one has died during it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CrashMarker {
    /// Tells this job from the others of its queue.
    run: String,
    /// `None` after a clean shutdown.
    process: Option<String>,
    crashes: u8,
    #[serde(skip)]
    follows_crash: bool,
}

impl CrashMarker {
    /// Marks the job as running in this process, and counts a crash if it was running in another.
    pub async fn set(transaction: &mut Transaction<'_>, lease: &Lease, run: &str) -> Result<Self> {
        let process = transaction.store().process_id();
        let mut marker = Self {
            run: run.into(),
            process: Some(process.into()),
            crashes: 0,
            follows_crash: false,
        };
        if let Some(previous) = transaction.read(&MARKERS.key(lease.queue())).await?
            && previous.run == run
        {
            marker.follows_crash = previous.process.is_some_and(|other| other != process);
            marker.crashes = previous.crashes.saturating_add(marker.follows_crash.into());
        }
        marker.save(transaction, lease);
        Ok(marker)
    }

    /// For a job that ends without running. If its last run died, that still counts against the job
    /// that takes the same work up later.
    pub async fn carry_over(transaction: &mut Transaction<'_>, lease: &Lease) -> Result<()> {
        let Some(previous) = transaction.read(&MARKERS.key(lease.queue())).await? else {
            return Ok(());
        };
        let marker = Self::set(transaction, lease, &previous.run).await?;
        marker.note_clean_exit(transaction, lease);
        Ok(())
    }

    pub fn remove(commit: &mut Commit, lease: &Lease) {
        commit.delete(&MARKERS.key(lease.queue()));
    }

    /// Keeps the count, but lets the next start find no crash.
    pub fn note_clean_exit(&self, commit: &mut Commit, lease: &Lease) {
        let marker = Self {
            process: None,
            ..self.clone()
        };
        marker.save(commit, lease);
    }

    pub fn crashes(&self) -> u8 {
        self.crashes
    }

    pub fn follows_crash(&self) -> bool {
        self.follows_crash
    }

    fn save(&self, commit: &mut Commit, lease: &Lease) {
        let expiry = Timestamp::now() + MARKER_LIFETIME;
        commit.put_until(&MARKERS.key(lease.queue()), self, expiry);
    }
}
