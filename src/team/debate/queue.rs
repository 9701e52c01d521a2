//! The jobs of debates, in the form in which they are queued.

use serde::{Deserialize, Serialize};

use super::record::DebateRecord;
use crate::store::Commit;

/// The name of every debate's queue starts with this.
pub const QUEUE_PREFIX: &str = "debate:";

#[derive(Serialize, Deserialize)]
pub(super) enum DebateJob {
    /// Runs the debate with this number, from wherever it had got to.
    #[serde(rename = "sit")]
    Run(u64),
    /// Continues the debates that a halt has paused.
    #[serde(rename = "resume")]
    EndHalt,
}

impl DebateJob {
    pub fn enqueue_run(commit: &mut Commit, record: &DebateRecord) {
        let queue = format!("{QUEUE_PREFIX}{}", record.number);
        commit.enqueue_placed(&record.placement, &queue, &Self::Run(record.number));
    }
}
