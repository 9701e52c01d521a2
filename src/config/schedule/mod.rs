//! When a routine is due: a cron expression, an interval or one time. This module reads no clock.

mod everyday;
#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};

use super::source::collapse_whitespace;
use crate::base::time::{DAY, Timestamp};

const MAX_TEXT_CHARS: usize = 100;
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const MAX_INTERVAL: Duration = DAY.saturating_mul(366);
/// The longer words come first, since they contain the shorter ones.
const CHINESE_UNITS: [(&str, &str); 7] = [
    ("秒钟", "s"),
    ("秒", "s"),
    ("分钟", "m"),
    ("分", "m"),
    ("小时", "h"),
    ("天", "d"),
    ("周", "w"),
];

/// The times at which a routine is due. It is stored as its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Schedule {
    text: String,
    timing: Timing,
}

#[derive(Clone, Debug, PartialEq)]
enum Timing {
    Cron(Box<Cron>),
    Every(Duration),
    /// One time, in the fleet's time zone.
    Local(DateTime),
    /// One time, written with its offset.
    Instant(jiff::Timestamp),
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "not a schedule. Write it like \"weekdays at 9am\", \"每周一 09:00\", \"every 30m\", \
     \"0 9 * * 1\" or \"2030-01-31 09:00\""
)]
/// The error for a text that is no schedule.
pub struct InvalidSchedule;

impl Schedule {
    pub fn parse(typed: &str) -> Result<Self, InvalidSchedule> {
        let text = normalize(typed)?;
        let lower = text.to_lowercase();
        let timing = everyday::to_cron(&lower)
            .and_then(|cron| parse_cron(&cron))
            .or_else(|| parse_every(&lower).filter(|_| !may_name_a_moment(&lower)))
            .or_else(|| parse_one_time(&text))
            .or_else(|| parse_cron(&text))
            .ok_or(InvalidSchedule)?;
        Ok(Self { text, timing })
    }

    /// Also reads `in 30m` and `tomorrow at 9am`, and turns them into a fixed time.
    pub fn parse_at(typed: &str, now: Timestamp, zone: &TimeZone) -> Result<Self, InvalidSchedule> {
        let lower = normalize(typed)?.to_lowercase();
        let delay = lower.strip_prefix("in ").or(lower.strip_suffix('后'));
        if let Some(delay) = delay.and_then(parse_duration) {
            // Rounded up to a second, so that it is not over before it is stored.
            let due = now + delay + Duration::from_millis(999);
            return Self::parse(&due.format(zone, "%F %T%:z"));
        }

        let instant = jiff::Timestamp::from_millisecond(now.0).map_err(|_| InvalidSchedule)?;
        let clock = zone.to_datetime(instant);
        if let Some((date, time)) = everyday::to_date_and_time(&lower, clock.date(), clock.time()) {
            return Self::parse(&format!("{date} {}", time.strftime("%R")));
        }
        Self::parse(typed)
    }

    pub fn is_interval(&self) -> bool {
        matches!(self.timing, Timing::Every(_))
    }

    /// The first due time after `after`. An interval counts its steps from `anchor`, so that it
    /// does not drift.
    pub fn next(&self, anchor: Timestamp, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let due = match &self.timing {
            Timing::Every(step) => {
                let millis_into_step = after.since(anchor).as_millis() % step.as_millis();
                let into_step = Duration::from_millis(millis_into_step.try_into().ok()?);
                return Some(after + (*step - into_step));
            }
            Timing::Cron(cron) => {
                let from = jiff::Timestamp::from_second(after.0.div_euclid(1000)).ok()?;
                let from = from.to_zoned_datetime(zone.clone());
                cron.find_next_occurrence(&from, false).ok()?.timestamp()
            }
            Timing::Local(time) => zone.to_timestamp(*time).ok()?,
            Timing::Instant(instant) => *instant,
        };
        let due = Timestamp(due.as_millisecond());
        (due > after).then_some(due)
    }
}

/// Removes the quotes, code marks and full-width signs that a chat or an input method adds.
fn normalize(typed: &str) -> Result<String, InvalidSchedule> {
    let unquoted = typed.trim_matches(|c: char| c.is_whitespace() || "`\"'“”".contains(c));
    if unquoted.chars().count() > MAX_TEXT_CHARS {
        return Err(InvalidSchedule);
    }
    Ok(collapse_whitespace(unquoted)
        .chars()
        .map(to_half_width)
        .collect())
}

fn to_half_width(c: char) -> char {
    if !('！'..='～').contains(&c) {
        return c;
    }
    let offset = u32::from('！') - u32::from('!');
    char::from_u32(u32::from(c) - offset).unwrap_or(c)
}

fn strip_any_prefix<'a>(text: &'a str, prefixes: &[&str]) -> Option<&'a str> {
    let rest = prefixes.iter().find_map(|word| text.strip_prefix(word))?;
    Some(rest.trim())
}

/// In `每天30分` and `every hour 15m`, what follows the bare unit may be a moment within it, and
/// not a part of the interval.
fn may_name_a_moment(text: &str) -> bool {
    let rest = strip_any_prefix(text, &["every", "每隔", "每"]).unwrap_or_default();
    let is_digit = |c: char| c.is_ascii_digit();
    !rest.starts_with(is_digit) && rest.contains(is_digit)
}

/// Reads `every 30m`.
fn parse_every(text: &str) -> Option<Timing> {
    let rest = strip_any_prefix(text, &["every", "每隔", "每"])?;
    parse_duration(rest).map(Timing::Every)
}

fn parse_duration(text: &str) -> Option<Duration> {
    // "every 09:00:00" would be nine hours, which nobody means.
    if text.contains(':') {
        return None;
    }
    let mut text = text.trim().to_owned();
    for (unit, letter) in CHINESE_UNITS {
        text = text.replace(unit, letter);
    }
    // A bare unit counts once, as in "every hour".
    if text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        text.insert(0, '1');
    }

    let span: Span = text.parse().ok()?;
    let signed = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    let duration = Duration::try_from(signed).ok()?;
    if duration.subsec_nanos() != 0 || !(MIN_INTERVAL..=MAX_INTERVAL).contains(&duration) {
        return None;
    }
    Some(duration)
}

/// Reads a date with a time. A date alone is refused.
fn parse_one_time(text: &str) -> Option<Timing> {
    if !text.contains(':') {
        return None;
    }
    if let Ok(instant) = text.parse() {
        return Some(Timing::Instant(instant));
    }
    let local = text
        .parse()
        .or_else(|_| DateTime::strptime("%Y-%m-%d %H:%M", text));
    local.ok().map(Timing::Local)
}

fn parse_cron(text: &str) -> Option<Timing> {
    // As in Vixie cron, a list of hours is as fixed as one hour when the clocks change.
    let parser = CronParser::builder()
        .sloppy_ranges(true)
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build();
    let cron = parser.parse(text).ok()?;
    // "0 0 30 2 *" parses, and never comes.
    cron.find_next_occurrence(&DateTime::constant(2000, 1, 1, 0, 0, 0, 0), true)
        .ok()?;
    Some(Timing::Cron(Box::new(cron)))
}

impl fmt::Display for Schedule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl TryFrom<String> for Schedule {
    type Error = InvalidSchedule;

    fn try_from(text: String) -> Result<Self, InvalidSchedule> {
        // A stored routine keeps an interval whose words are now refused as unclear.
        Self::parse(&text).or_else(|error| {
            let timing = parse_every(&text.to_lowercase()).ok_or(error)?;
            Ok(Self { text, timing })
        })
    }
}

impl From<Schedule> for String {
    fn from(schedule: Schedule) -> Self {
        schedule.text
    }
}
