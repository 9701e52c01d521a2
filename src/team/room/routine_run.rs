//! A routine's run as a room sees it: a turn in a Bot Chat, whose end is reported to the routine.

use serde::{Deserialize, Serialize};

use crate::agent::{History, Interruption, PASS, Reply};
use crate::jobs::{Outcome, Pause};
use crate::model::Message;
use crate::store::Commit;

/// What a routine asks of its bot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoutineRun {
    pub title: String,
    pub prompt: String,
    /// Where the run's [`RoutineReport`] goes.
    pub queue: String,
}

/// The job that tells a routine how one of its runs has ended.
#[derive(Serialize, Deserialize)]
pub struct RoutineReport {
    #[serde(rename = "cause")]
    pub run_id: String,
    #[serde(rename = "end")]
    pub outcome: RoutineOutcome,
}

/// How a routine's run has ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoutineOutcome {
    Spoke,
    Passed,
    /// The run goes on when the day's budget allows, and is then reported again.
    Postponed,
    Failed,
    Stopped,
    /// What the run had to say could not be delivered. This follows another report.
    Undelivered,
}

impl RoutineRun {
    pub(super) fn report(&self, commit: &mut Commit, run_id: &str, outcome: &Outcome<Reply>) {
        let routine_outcome = match outcome {
            Ok(Reply::Spoke(_)) => RoutineOutcome::Spoke,
            Ok(Reply::Passed | Reply::Submitted) | Err(Interruption::Parked(_)) => {
                RoutineOutcome::Passed
            }
            Err(Interruption::Paused(limit)) if Pause::from(limit) == Pause::DailyBudget => {
                RoutineOutcome::Postponed
            }
            // Any other pause counts as a failure. Every further run would meet the same spent
            // quota, and tell the chat again.
            Err(Interruption::Paused(_) | Interruption::Failed(_)) => RoutineOutcome::Failed,
            Err(Interruption::Stopped) => RoutineOutcome::Stopped,
        };
        let report = RoutineReport {
            run_id: run_id.into(),
            outcome: routine_outcome,
        };
        commit.enqueue(&self.queue, &report);
    }

    /// The queue and the payload of the job that reports that the run's card was not delivered.
    pub(super) fn undelivered_report(&self, run_id: &str) -> (String, serde_json::Value) {
        let report = RoutineReport {
            run_id: run_id.into(),
            outcome: RoutineOutcome::Undelivered,
        };
        (self.queue.clone(), serde_json::json!(report))
    }
}

/// Turns a reply into a pass if the bot's last message was one. Nobody is waiting for a routine, so
/// a closing pass also withdraws what the bot said beside its tool calls.
pub(super) fn apply_closing_pass(reply: Reply, history: &History) -> Reply {
    if let Reply::Spoke(_) = reply
        && let Some(Message::Assistant(last)) = history.messages().last()
        && last.text == PASS
    {
        return Reply::Passed;
    }
    reply
}
