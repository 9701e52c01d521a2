//! One routine: when it is next due, and how its runs went. Pure: the time is always given.

use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::base::time::{HOUR, MINUTE, Timestamp};
use crate::chat::Place;
use crate::config::{Agenda, ChatId};
use crate::team::room::End;

/// A run that is later than this is missed.
pub const GRACE: Duration = HOUR.saturating_mul(2);
/// In a row.
pub const MAX_FAILURES: u32 = 3;
pub const MAX_RECORDS: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Routine {
    pub agenda: Agenda,
    /// The chat in which it was added or switched on. The agenda's audience comes before it.
    pub place: Option<Place>,
    pub pause: Option<Pause>,
    /// `None` while it is paused, and once its last time is past.
    pub next: Option<Timestamp>,
    /// The name of the zone in which `next` was worked out.
    zone: Option<String>,
    failures: u32,
    /// The chat and the cause of the run that began last.
    pub latest: Option<(ChatId, String)>,
    /// Oldest first.
    pub records: Vec<Record>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pause {
    /// By its agenda.
    Off,
    Asked,
    Failing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub at: Timestamp,
    pub outcome: Outcome,
    /// Like skips in a row share a record, so that they do not push the runs out.
    pub times: u32,
    cause: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Running,
    Spoke,
    Passed,
    Postponed,
    Failed,
    Stopped,
    /// No gateway was running.
    Missed,
    Halted,
    /// Its last run had not ended, or its chat had too much waiting.
    Busy,
}

#[derive(Debug, PartialEq)]
pub enum Wake {
    NotYet,
    Run,
    /// With the first time that was missed.
    Missed(Timestamp),
}

impl Routine {
    pub fn new(agenda: Agenda, place: Option<Place>, now: Timestamp, zone: &TimeZone) -> Self {
        let pause = agenda.paused.then_some(Pause::Off);
        let mut routine = Self {
            agenda,
            place,
            pause,
            next: None,
            zone: None,
            failures: 0,
            latest: None,
            records: Vec::new(),
        };
        routine.plan_afresh(now, zone);
        routine
    }

    /// Takes up an edit. What a person did in a chat stands until the agenda's own `paused`
    /// changes.
    pub fn revise(&mut self, agenda: Agenda, now: Timestamp, zone: &TimeZone) {
        let old = std::mem::replace(&mut self.agenda, agenda);
        let has_moved =
            self.zone.as_deref() != zone.iana_name() && !self.agenda.schedule.is_interval();
        match (old.paused, self.agenda.paused) {
            (false, true) => self.pause(Pause::Off),
            (true, false) => self.resume(now, zone),
            _ => {}
        }
        // Planned by a clock that has been set back since, it would skip every run in between.
        let soonest = self.agenda.schedule.next(now, now, zone);
        let is_too_far_ahead = self
            .next
            .zip(soonest)
            .is_some_and(|(next, soonest)| next > soonest + MINUTE);
        if has_moved || is_too_far_ahead || old.schedule != self.agenda.schedule {
            self.plan_afresh(now, zone);
        }
    }

    pub fn pause(&mut self, why: Pause) {
        (self.pause, self.next) = (Some(why), None);
    }

    /// What fell due meanwhile is not made up for.
    pub fn resume(&mut self, now: Timestamp, zone: &TimeZone) {
        if self.pause.take().is_some() {
            self.failures = 0;
            self.plan_afresh(now, zone);
        }
    }

    pub fn is_over(&self) -> bool {
        self.pause.is_none() && self.next.is_none()
    }

    /// Moves past every time that has come. However many they are, they give one run at most.
    pub fn wake(&mut self, now: Timestamp, zone: &TimeZone) -> Wake {
        let Some(due) = self.next.filter(|due| *due <= now) else {
            return Wake::NotYet;
        };
        let comes_after = |time| self.agenda.schedule.next(due, time, zone);
        let has_come = |time: Option<Timestamp>| time.is_some_and(|time| time <= now);
        let too_old = Timestamp(now.0 - GRACE.as_millis() as i64 - 1);
        let (runs, were_several) = (
            due > too_old || has_come(comes_after(too_old)),
            has_come(comes_after(due)),
        );
        self.next = comes_after(now);
        if were_several || !runs {
            self.skip(due, Outcome::Missed);
        }
        if runs { Wake::Run } else { Wake::Missed(due) }
    }

    pub fn skip(&mut self, at: Timestamp, outcome: Outcome) {
        match self
            .records
            .last_mut()
            .filter(|last| last.outcome == outcome && last.cause.is_none())
        {
            Some(last) => (last.at, last.times) = (at, last.times.saturating_add(1)),
            None => self.record(Record {
                at,
                outcome,
                times: 1,
                cause: None,
            }),
        }
    }

    pub fn begin(&mut self, now: Timestamp, chat: ChatId, cause: String) {
        self.write_off();
        self.record(Record {
            at: now,
            outcome: Outcome::Running,
            times: 1,
            cause: Some(cause.clone()),
        });
        self.latest = Some((chat, cause));
    }

    /// For when no run is under way. One that was stopped before its turn came never reports.
    pub fn write_off(&mut self) {
        let open = self
            .records
            .iter_mut()
            .filter(|it| matches!(it.outcome, Outcome::Running | Outcome::Postponed));
        open.for_each(|record| record.outcome = Outcome::Stopped);
    }

    /// Returns whether this end has paused the routine.
    pub fn end(&mut self, cause: &str, end: End) -> bool {
        if let Some(record) = self
            .records
            .iter_mut()
            .find(|record| record.cause.as_deref() == Some(cause))
        {
            record.outcome = match end {
                End::Spoke => Outcome::Spoke,
                End::Passed => Outcome::Passed,
                End::Postponed => Outcome::Postponed,
                End::Failed | End::Undelivered => Outcome::Failed,
                End::Stopped => Outcome::Stopped,
            };
        }
        if matches!(end, End::Spoke | End::Passed) {
            self.failures = 0;
        }
        // Every further run would be paid for, and read by nobody.
        if end == End::Undelivered && self.next.is_some() {
            self.pause(Pause::Failing);
            return true;
        }
        end == End::Failed && self.count_failure()
    }

    /// For a run that could not begin. Returns whether that has paused the routine.
    pub fn fail(&mut self, now: Timestamp) -> bool {
        self.skip(now, Outcome::Failed);
        self.count_failure()
    }

    fn count_failure(&mut self) -> bool {
        self.failures = self.failures.saturating_add(1);
        let gives_up = self.failures >= MAX_FAILURES && self.next.is_some();
        if gives_up {
            self.pause(Pause::Failing);
        }
        gives_up
    }

    fn plan_afresh(&mut self, now: Timestamp, zone: &TimeZone) {
        self.zone = zone.iana_name().map(String::from);
        self.next = self
            .agenda
            .schedule
            .next(now, now, zone)
            .filter(|_| self.pause.is_none());
    }

    fn record(&mut self, record: Record) {
        self.records.push(record);
        self.records
            .drain(..self.records.len().saturating_sub(MAX_RECORDS));
    }
}
