//! Lists routines for people, bots and the console, and decides which of them a chat may see.

use std::fmt;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::destination::DestinationError;
use super::state::{PauseReason, Routine, RunOutcome};
use super::transaction::RoutineTransaction;
use crate::base::time::Timestamp;
use crate::chat::Place;
use crate::chat::access;
use crate::config::{BotId, Platform, RoutineOrigin};
use crate::store::Result;

/// A routine as it is shown. Card templates and the console read its serialized form.
#[derive(Clone, Default, Serialize)]
pub struct RoutineSummary {
    pub id: u64,
    /// `None` if the routine cannot be read.
    pub bot: Option<BotId>,
    pub name: String,
    pub title: String,
    pub schedule: String,
    pub prompt: String,
    pub origin: &'static str,
    pub pause: Option<PauseReason>,
    pub next: Option<String>,
    /// The room's name, or `None` for a direct chat.
    pub room: Option<String>,
    #[serde(rename = "astray")]
    pub destination_error: Option<DestinationError>,
    /// Newest first.
    pub runs: Vec<RunSummary>,
}

/// A run's record as it is shown.
#[derive(Clone, Serialize)]
pub struct RunSummary {
    at: String,
    outcome: RunOutcome,
    times: u32,
}

/// Formats the date and the time, with seconds only if they are not zero.
pub(super) fn format_time(time: Timestamp, zone: &TimeZone) -> String {
    let has_seconds = time.0.div_euclid(1000) % 60 != 0;
    time.format(zone, if has_seconds { "%F %T" } else { "%F %R" })
}

impl RoutineSummary {
    pub(super) fn unreadable(id: u64) -> Self {
        Self {
            id,
            origin: "chat",
            ..Self::default()
        }
    }
}

/// The line that a model is shown.
impl fmt::Display for RoutineSummary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = match (&self.bot, &self.next, self.pause) {
            (None, ..) => "unreadable".into(),
            (_, Some(next), _) => format!("next run {next}"),
            (_, None, Some(PauseReason::Failing)) => "paused after failures".into(),
            (_, None, Some(_)) => "paused".into(),
            (_, None, None) => "over".into(),
        };
        write!(
            formatter,
            "{}. {} ({}): {status}",
            self.id, self.name, self.schedule
        )?;
        if let Some(last) = self.runs.first() {
            write!(formatter, "; last {}: {}", last.at, last.outcome)?;
        }
        Ok(())
    }
}

impl RoutineTransaction<'_, '_> {
    /// The name of the fleet's time zone, or its offset if it has none.
    pub fn zone_name(&self) -> String {
        let zone = &self.config.timezone;
        match zone.iana_name() {
            Some(name) => name.into(),
            None => self.now.format(zone, "UTC%:z"),
        }
    }

    /// The current time, with the weekday and the time zone.
    pub fn format_now(&self) -> String {
        let now = self.now.format(&self.config.timezone, "%a %F %R");
        format!("{now} ({})", self.zone_name())
    }

    /// The routines that can be seen from `here`, in the order of their numbers.
    pub async fn list(&mut self, here: &Place) -> Result<Vec<RoutineSummary>> {
        let mut summaries = Vec::new();
        for (number, origin) in self.load_index().await?.entries {
            let routine = self.load_unguarded(number).await?;
            if !self.is_visible(routine.as_ref(), here).await? {
                continue;
            }
            let Some(mut routine) = routine else {
                summaries.push(RoutineSummary::unreadable(number));
                continue;
            };

            if !self.is_running(&routine).await? {
                routine.mark_unfinished_as_stopped();
            }
            summaries.push(self.summarize(number, &origin, routine).await?);
        }
        Ok(summaries)
    }

    /// The console and a lead's direct chat see all routines. A group sees its own, those that have
    /// no chat yet, and those that cannot be read, for which `routine` is `None`.
    pub(super) async fn is_visible(
        &mut self,
        routine: Option<&Routine>,
        here: &Place,
    ) -> Result<bool> {
        if let Some(peer) = &here.peer {
            let mut read_only = self.transaction.store().begin();
            return access::is_lead(&mut read_only, self.config, peer).await;
        }
        if here.chat.platform() == Platform::Console {
            return Ok(true);
        }
        let Some(routine) = routine else {
            return Ok(true);
        };

        match (&routine.spec.audience, &routine.place) {
            (None, Some(place)) => Ok(place.chat == here.chat),
            (None, None) if routine.pause == Some(PauseReason::Off) => Ok(true),
            _ => {
                let destination = self.destination(routine).await?;
                Ok(destination.is_ok_and(|destination| destination.place.chat == here.chat))
            }
        }
    }

    pub(super) async fn summarize(
        &mut self,
        number: u64,
        origin: &RoutineOrigin,
        routine: Routine,
    ) -> Result<RoutineSummary> {
        let destination = self.destination(&routine).await?;
        let room = match &destination {
            Ok(destination) if !destination.place.direct => Some(destination.room.name.clone()),
            _ => None,
        };

        let zone = &self.config.timezone;
        let runs = routine.records.iter().rev().map(|record| RunSummary {
            at: format_time(record.at, zone),
            outcome: record.outcome,
            times: record.times,
        });
        let spec = routine.spec;
        Ok(RoutineSummary {
            id: number,
            name: spec.name(),
            bot: Some(spec.bot),
            title: spec.title,
            schedule: spec.schedule.to_string(),
            prompt: spec.prompt,
            origin: match origin {
                RoutineOrigin::BuiltIn(_) => "shipped",
                RoutineOrigin::File(_) => "file",
                RoutineOrigin::Chat => "chat",
            },
            pause: routine.pause,
            next: routine.next.map(|next| format_time(next, zone)),
            room,
            destination_error: destination.err(),
            runs: runs.collect(),
        })
    }
}
