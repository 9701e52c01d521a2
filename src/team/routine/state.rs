//! The stored state of one routine: when it is next due, and how its runs went. Nothing here does
//! I/O or reads the clock.

use std::fmt;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::base::time::{HOUR, MINUTE, Timestamp};
use crate::chat::Place;
use crate::config::{ChatId, RoutineSpec};
use crate::team::room::RoutineOutcome;

/// A run that would start later than this after its time is missed instead.
pub const MAX_LATENESS: Duration = HOUR.saturating_mul(2);
/// This many failures in a row pause a routine.
pub const MAX_FAILURES: u32 = 3;
pub const MAX_RECORDS: usize = 10;

/// A routine as it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Routine {
    #[serde(rename = "agenda")]
    pub spec: RoutineSpec,
    /// The chat in which it was added or switched on. An audience in the spec overrides it.
    pub place: Option<Place>,
    pub pause: Option<PauseReason>,
    /// When it is next due. `None` while it is paused, and once its last time has passed.
    pub next: Option<Timestamp>,
    /// The name of the time zone in which `next` was worked out.
    zone: Option<String>,
    /// How many runs in a row have failed.
    failures: u32,
    /// The chat and the id of the run that started last.
    #[serde(rename = "latest")]
    pub last_run: Option<(ChatId, String)>,
    /// Oldest first.
    pub records: Vec<RunRecord>,
}

/// Why a routine does not run on its schedule.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseReason {
    /// Its spec says `paused`, or it is built in and was removed.
    Off,
    /// A person or a bot paused it.
    #[serde(rename = "asked")]
    Requested,
    /// It failed too often, or its answer could not be delivered.
    Failing,
}

/// A run, or a time at which there should have been one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRecord {
    pub at: Timestamp,
    pub outcome: RunOutcome,
    /// Skips in a row for one reason share a record, so that they do not push out the real runs.
    pub times: u32,
    /// `None` for a skip.
    #[serde(rename = "cause")]
    run_id: Option<String>,
}

/// How a run went, or why it was skipped.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunOutcome {
    Running,
    /// The bot answered.
    Spoke,
    /// The bot had nothing to say.
    Passed,
    /// The run waits until the budget allows it.
    Postponed,
    Failed,
    Stopped,
    /// No gateway was running.
    Missed,
    Halted,
    /// The last run had not ended, or the chat had too much waiting.
    Busy,
}

/// The spelling that a model is shown.
impl fmt::Display for RunOutcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Running => "Running",
            Self::Spoke => "Spoke",
            Self::Passed => "Passed",
            Self::Postponed => "Postponed",
            Self::Failed => "Failed",
            Self::Stopped => "Stopped",
            Self::Missed => "Missed",
            Self::Halted => "Halted",
            Self::Busy => "Busy",
        })
    }
}

/// Whether a routine whose timer has fired is to run.
#[derive(Debug, PartialEq)]
pub enum Due {
    NotYet,
    Now,
    /// It is too late to run. This is the first time that was missed.
    Missed(Timestamp),
}

impl Routine {
    pub fn new(spec: RoutineSpec, place: Option<Place>, now: Timestamp, zone: &TimeZone) -> Self {
        let pause = spec.paused.then_some(PauseReason::Off);
        let mut routine = Self {
            spec,
            place,
            pause,
            next: None,
            zone: None,
            failures: 0,
            last_run: None,
            records: Vec::new(),
        };
        routine.schedule_from(now, zone);
        routine
    }

    /// Replaces the spec, and reschedules if the schedule, the time zone or the clock has changed.
    /// A pause or a resume from a chat stands until the spec's own `paused` changes.
    pub fn update(&mut self, spec: RoutineSpec, now: Timestamp, zone: &TimeZone) {
        let old_spec = std::mem::replace(&mut self.spec, spec);
        let has_new_schedule = old_spec.schedule != self.spec.schedule;
        // An interval is the same in every time zone.
        let has_new_zone =
            self.zone.as_deref() != zone.iana_name() && !self.spec.schedule.is_interval();

        if self.spec.paused && !old_spec.paused {
            self.pause(PauseReason::Off);
        } else if old_spec.paused && !self.spec.paused {
            self.resume(now, zone);
        }
        if has_new_schedule || has_new_zone || self.is_scheduled_too_late(now, zone) {
            self.schedule_from(now, zone);
        }
    }

    /// True after the clock was set back. The routine would skip every run until the old time.
    fn is_scheduled_too_late(&self, now: Timestamp, zone: &TimeZone) -> bool {
        match (self.next, self.spec.schedule.next(now, now, zone)) {
            (Some(next), Some(soonest)) => next > soonest + MINUTE,
            _ => false,
        }
    }

    fn schedule_from(&mut self, now: Timestamp, zone: &TimeZone) {
        self.zone = zone.iana_name().map(String::from);
        self.next = match self.pause {
            Some(_) => None,
            None => self.spec.schedule.next(now, now, zone),
        };
    }

    pub fn pause(&mut self, reason: PauseReason) {
        self.pause = Some(reason);
        self.next = None;
    }

    /// The runs that fell due during the pause are not made up for.
    pub fn resume(&mut self, now: Timestamp, zone: &TimeZone) {
        if self.pause.is_some() {
            self.pause = None;
            self.failures = 0;
            self.schedule_from(now, zone);
        }
    }

    /// Whether its schedule has no further time.
    pub fn is_over(&self) -> bool {
        self.pause.is_none() && self.next.is_none()
    }

    /// Moves past every time that has come. However many those are, they give one run at most, and
    /// the rest are recorded as missed.
    pub fn advance_to(&mut self, now: Timestamp, zone: &TimeZone) -> Due {
        let Some(due) = self.next.filter(|due| *due <= now) else {
            return Due::NotYet;
        };
        let next_after = |time| self.spec.schedule.next(due, time, zone);
        let has_come_after = |time| next_after(time).is_some_and(|next| next <= now);

        let latest_missed = Timestamp(now.0 - MAX_LATENESS.as_millis() as i64 - 1);
        let should_run = due > latest_missed || has_come_after(latest_missed);
        let were_several_due = has_come_after(due);
        self.next = next_after(now);

        if were_several_due || !should_run {
            self.record_skip(due, RunOutcome::Missed);
        }
        if should_run {
            Due::Now
        } else {
            Due::Missed(due)
        }
    }

    pub fn record_skip(&mut self, at: Timestamp, outcome: RunOutcome) {
        if let Some(last) = self.records.last_mut()
            && last.outcome == outcome
            && last.run_id.is_none()
        {
            last.at = at;
            last.times = last.times.saturating_add(1);
            return;
        }
        self.push_record(RunRecord {
            at,
            outcome,
            times: 1,
            run_id: None,
        });
    }

    pub fn record_start(&mut self, now: Timestamp, chat: ChatId, run_id: String) {
        self.mark_unfinished_as_stopped();
        self.push_record(RunRecord {
            at: now,
            outcome: RunOutcome::Running,
            times: 1,
            run_id: Some(run_id.clone()),
        });
        self.last_run = Some((chat, run_id));
    }

    /// Call this only when no run is in progress. It is needed because a run that was stopped
    /// before its turn came never reports its end.
    pub fn mark_unfinished_as_stopped(&mut self) {
        for record in &mut self.records {
            if matches!(record.outcome, RunOutcome::Running | RunOutcome::Postponed) {
                record.outcome = RunOutcome::Stopped;
            }
        }
    }

    /// Returns whether this end has paused the routine.
    pub fn record_end(&mut self, run_id: &str, outcome: RoutineOutcome) -> bool {
        let mut records = self.records.iter_mut();
        if let Some(record) = records.find(|record| record.run_id.as_deref() == Some(run_id)) {
            record.outcome = match outcome {
                RoutineOutcome::Spoke => RunOutcome::Spoke,
                RoutineOutcome::Passed => RunOutcome::Passed,
                RoutineOutcome::Postponed => RunOutcome::Postponed,
                RoutineOutcome::Failed | RoutineOutcome::Undelivered => RunOutcome::Failed,
                RoutineOutcome::Stopped => RunOutcome::Stopped,
            };
        }

        match outcome {
            RoutineOutcome::Spoke | RoutineOutcome::Passed => {
                self.failures = 0;
                false
            }
            RoutineOutcome::Postponed | RoutineOutcome::Stopped => false,
            RoutineOutcome::Failed => self.count_failure(),
            // Every further run would be paid for, and read by nobody.
            RoutineOutcome::Undelivered => self.pause_as_failing(),
        }
    }

    /// Returns whether this failure has paused the routine.
    pub fn record_failed_start(&mut self, now: Timestamp) -> bool {
        self.record_skip(now, RunOutcome::Failed);
        self.count_failure()
    }

    /// Returns whether this failure has paused the routine.
    fn count_failure(&mut self) -> bool {
        self.failures = self.failures.saturating_add(1);
        if self.failures < MAX_FAILURES {
            return false;
        }
        self.pause_as_failing()
    }

    /// Returns false, and does nothing, if the routine is paused already or is over.
    fn pause_as_failing(&mut self) -> bool {
        if self.next.is_none() {
            return false;
        }
        self.pause(PauseReason::Failing);
        true
    }

    fn push_record(&mut self, record: RunRecord) {
        self.records.push(record);
        let excess = self.records.len().saturating_sub(MAX_RECORDS);
        self.records.drain(..excess);
    }
}
