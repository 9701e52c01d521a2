//! A routine's run as a room sees it: a turn in a Bot Chat, whose end is reported back.

use serde::{Deserialize, Serialize};

use crate::agent::{History, Interruption, PASS, Reply};
use crate::jobs::{Outcome, Pause};
use crate::model::Message;
use crate::store::Commit;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoutineRun {
    pub title: String,
    pub prompt: String,
    /// Where its [`Report`] goes.
    pub queue: String,
}

#[derive(Serialize, Deserialize)]
pub struct RoutineReport {
    pub cause: String,
    pub end: RoutineOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoutineOutcome {
    Spoke,
    Passed,
    /// It goes on when the day's budget allows, and is then reported again.
    Postponed,
    Failed,
    Stopped,
    /// Follows another end, if what the run had to say could not be delivered.
    Undelivered,
}

impl RoutineRun {
    pub(super) fn report(&self, commit: &mut Commit, cause: &str, outcome: &Outcome<Reply>) {
        let end = match outcome {
            Ok(Reply::Spoke(_)) => RoutineOutcome::Spoke,
            Ok(Reply::Passed | Reply::Submitted) | Err(Interruption::Parked(_)) => {
                RoutineOutcome::Passed
            }
            Err(Interruption::Paused(limit)) if Pause::from(limit) == Pause::DailyBudget => {
                RoutineOutcome::Postponed
            }
            // Every further run would meet the same spent quota, and tell the chat again.
            Err(Interruption::Paused(_) | Interruption::Failed(_)) => RoutineOutcome::Failed,
            Err(Interruption::Stopped) => RoutineOutcome::Stopped,
        };
        commit.enqueue(
            &self.queue,
            &RoutineReport {
                cause: cause.into(),
                end,
            },
        );
    }

    /// The job that tells the routine that nobody could read this run, with its queue.
    pub(super) fn undelivered(&self, cause: &str) -> (String, serde_json::Value) {
        (
            self.queue.clone(),
            serde_json::json!(RoutineReport {
                cause: cause.into(),
                end: RoutineOutcome::Undelivered
            }),
        )
    }
}

/// Nobody is waiting for a routine, so a closing pass also withdraws what it said beside its tool
/// calls.
pub(super) fn silenced_by_a_pass(reply: Reply, history: &History) -> Reply {
    match (&reply, history.messages().last()) {
        (Reply::Spoke(_), Some(Message::Assistant(said))) if said.text == PASS => Reply::Passed,
        _ => reply,
    }
}
