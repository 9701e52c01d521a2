//! The queue that each routine has, and the jobs in it.

use serde::{Deserialize, Serialize};

use crate::team::room::RoutineReport;

/// Each routine has a queue, named by this prefix and its number.
pub const QUEUE_PREFIX: &str = "routine:";

/// The payload of a job. It is untagged, because a room sends its report without knowing this type.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum RoutineJob {
    Timer,
    RunEnded(RoutineReport),
}

/// The name of a routine's queue, which is also that of its timer.
pub(super) fn queue_name(number: u64) -> String {
    format!("{QUEUE_PREFIX}{number}")
}
