//! The debates' jobs, as they are queued.

use serde::{Deserialize, Serialize};

use super::record::DebateRecord;
use crate::store::Commit;

/// The start of the names of its queues.
pub const QUEUE: &str = "debate:";

#[derive(Serialize, Deserialize)]
pub(super) enum DebateJob {
    /// Holds the debate with this number, or takes it up where it was.
    #[serde(rename = "sit")]
    Hold(u64),
    /// Lets the debates go on that a halt has paused.
    #[serde(rename = "resume")]
    EndHalt,
}

impl DebateJob {
    pub fn enqueue_hold(commit: &mut Commit, record: &DebateRecord) {
        let queue = format!("{QUEUE}{}", record.number);
        commit.enqueue_placed(&record.placement, &queue, &Self::Hold(record.number));
    }
}
