//! Routines as people, bots and the console see them.

use std::fmt;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::desk::Desk;
use super::destination::{Astray, Destination};
use super::state::{Outcome, Pause, Routine};
use crate::base::time::Timestamp;
use crate::chat::Place;
use crate::config::{BotId, Origin, Platform};
use crate::store::Result;
use crate::team::room::access;

#[derive(Clone, Default, Serialize)]
pub struct Line {
    pub id: u64,
    /// `None` if the routine cannot be read.
    pub bot: Option<BotId>,
    pub name: String,
    pub title: String,
    pub schedule: String,
    pub prompt: String,
    pub origin: &'static str,
    pub pause: Option<Pause>,
    pub next: Option<String>,
    /// The room's name, or `None` for a direct chat.
    pub room: Option<String>,
    pub astray: Option<Astray>,
    /// Newest first.
    pub runs: Vec<Run>,
}

#[derive(Clone, Serialize)]
pub struct Run {
    at: String,
    outcome: Outcome,
    times: u32,
}

/// On the fleet's clock, with seconds only where there are any.
pub(super) fn moment(time: Timestamp, zone: &TimeZone) -> String {
    time.format(
        zone,
        if time.0.div_euclid(1000) % 60 == 0 {
            "%F %R"
        } else {
            "%F %T"
        },
    )
}

impl Line {
    pub(super) fn unreadable(id: u64) -> Self {
        Self {
            id,
            origin: "chat",
            ..Self::default()
        }
    }
}

/// For a model.
impl fmt::Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            id, name, schedule, ..
        } = self;
        let state = match (&self.bot, &self.next, self.pause) {
            (None, ..) => "unreadable".into(),
            (_, Some(next), _) => format!("next run {next}"),
            (_, None, Some(Pause::Failing)) => "paused after failures".into(),
            (_, None, Some(_)) => "paused".into(),
            (_, None, None) => "over".into(),
        };
        write!(formatter, "{id}. {name} ({schedule}): {state}")?;
        self.runs.first().map_or(Ok(()), |last| {
            write!(formatter, "; last {}: {:?}", last.at, last.outcome)
        })
    }
}

impl Desk<'_, '_> {
    pub fn zone(&self) -> String {
        let zone = &self.config.timezone;
        zone.iana_name()
            .map_or_else(|| self.now.format(zone, "UTC%:z"), String::from)
    }

    /// The time now, with the weekday and the zone.
    pub fn clock(&self) -> String {
        format!(
            "{} ({})",
            self.now.format(&self.config.timezone, "%a %F %R"),
            self.zone()
        )
    }

    /// The routines that can be seen from `here`, by number.
    pub async fn list(&mut self, here: &Place) -> Result<Vec<Line>> {
        let mut lines = Vec::new();
        for (number, origin) in self.index().await?.entries {
            let routine = self.peek(number).await?;
            if !self.shows(routine.as_ref(), here).await? {
                continue;
            }
            lines.push(match routine {
                Some(mut routine) => {
                    if !self.is_under_way(&routine).await? {
                        routine.write_off();
                    }
                    self.line(number, &origin, routine).await?
                }
                None => Line::unreadable(number),
            });
        }
        Ok(lines)
    }

    /// A group sees its own routines and those that have no chat yet. The console and a lead's
    /// direct chat see all.
    pub(super) async fn shows(&mut self, routine: Option<&Routine>, here: &Place) -> Result<bool> {
        if let Some(peer) = &here.peer {
            return access::is_lead(&mut self.transaction.store().begin(), self.config, peer).await;
        }
        let Some(routine) = routine.filter(|_| here.chat.0 != Platform::Web) else {
            return Ok(true);
        };
        Ok(match (&routine.agenda.audience, &routine.place) {
            (None, Some(place)) => place.chat == here.chat,
            (None, None) if routine.pause == Some(Pause::Off) => true,
            _ => self
                .destination(routine)
                .await?
                .is_ok_and(|found| found.place.chat == here.chat),
        })
    }

    pub(super) async fn line(
        &mut self,
        id: u64,
        origin: &Origin,
        routine: Routine,
    ) -> Result<Line> {
        let (found, zone) = (self.destination(&routine).await?, &self.config.timezone);
        let Routine {
            agenda,
            pause,
            next,
            records,
            ..
        } = routine;
        let runs = records.iter().rev().map(|it| Run {
            at: moment(it.at, zone),
            outcome: it.outcome,
            times: it.times,
        });
        Ok(Line {
            id,
            name: agenda.name(),
            bot: Some(agenda.bot),
            title: agenda.title,
            schedule: agenda.schedule.to_string(),
            prompt: agenda.prompt,
            origin: match origin {
                Origin::Shipped(_) => "shipped",
                Origin::File(_) => "file",
                Origin::Chat => "chat",
            },
            pause,
            next: next.map(|next| moment(next, zone)),
            astray: found.as_ref().err().copied(),
            room: found
                .ok()
                .filter(|found| !found.place.direct)
                .map(|Destination { room, .. }| room.name),
            runs: runs.collect(),
        })
    }
}
