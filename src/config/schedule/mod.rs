//! When a routine is due: a cron expression, an interval or one time. Pure.

#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};

use crate::base::time::{DAY, Timestamp};

const LONGEST_TEXT: usize = 100;
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_INTERVAL: Duration = DAY.saturating_mul(366);
/// Longer words first, since they hold the shorter.
const CHINESE_UNITS: [(&str, &str); 7] = [
    ("秒钟", "s"),
    ("秒", "s"),
    ("分钟", "m"),
    ("分", "m"),
    ("小时", "h"),
    ("天", "d"),
    ("周", "w"),
];

/// It is stored as its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Schedule {
    text: String,
    rule: Rule,
}

#[derive(Clone, Debug, PartialEq)]
enum Rule {
    Cron(Box<Cron>),
    Every(Duration),
    /// On the fleet's clock.
    Local(DateTime),
    Instant(jiff::Timestamp),
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "not a schedule. Write it like \"0 9 * * 1\" (Mondays at nine), \"every 30m\", \"every day \
     09:00\" or \"2030-01-31 09:00\""
)]
pub struct BadSchedule;

impl Schedule {
    pub fn parse(typed: &str) -> Result<Self, BadSchedule> {
        let text = tidy(typed)?;
        let lower = text.to_lowercase();
        let daily = || time_of_day(after_any(&lower, &["every day", "daily", "每天", "每日"])?);
        let rule = daily()
            .and_then(|time| cron(&format!("{} {} * * *", time.minute(), time.hour())))
            .or_else(|| interval(after_any(&lower, &["every", "每隔", "每"])?).map(Rule::Every))
            .or_else(|| moment(&text))
            .or_else(|| cron(&text));
        Ok(Self {
            rule: rule.ok_or(BadSchedule)?,
            text,
        })
    }

    /// Also reads `in 30m` and `tomorrow 09:00`, which mean something only when they are said.
    pub fn parse_at(typed: &str, now: Timestamp, zone: &TimeZone) -> Result<Self, BadSchedule> {
        let lower = tidy(typed)?.to_lowercase();
        if let Some(wait) = lower
            .strip_prefix("in ")
            .or(lower.strip_suffix('后'))
            .and_then(interval)
        {
            // Rounded up, so that it is not over before it is stored.
            return Self::parse(
                &(now + wait + Duration::from_millis(999)).format(zone, "%F %T%:z"),
            );
        }
        for (words, day) in [
            (["today", "今天"], now),
            (["tomorrow", "明天"], now.next_midnight(zone)),
        ] {
            if let Some(time) = after_any(&lower, &words).and_then(time_of_day) {
                return Self::parse(&format!(
                    "{} {}",
                    day.format(zone, "%F"),
                    time.strftime("%R")
                ));
            }
        }
        Self::parse(typed)
    }

    pub fn is_interval(&self) -> bool {
        matches!(self.rule, Rule::Every(_))
    }

    /// The first due time after `after`. An interval counts its steps from `anchor`, so that it
    /// does not drift.
    pub fn next(&self, anchor: Timestamp, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let due = match &self.rule {
            Rule::Every(step) => {
                let into_step = after.since(anchor).as_millis() % step.as_millis();
                return Some(after + (*step - Duration::from_millis(into_step.try_into().ok()?)));
            }
            Rule::Cron(cron) => {
                let from = jiff::Timestamp::from_second(after.0.div_euclid(1000)).ok()?;
                cron.find_next_occurrence(&from.to_zoned_datetime(zone.clone()), false)
                    .ok()?
                    .timestamp()
            }
            Rule::Local(time) => zone.to_timestamp(*time).ok()?,
            Rule::Instant(instant) => *instant,
        };
        Some(Timestamp(due.as_millisecond())).filter(|due| *due > after)
    }
}

/// Without the quotes, code marks and full-width signs that a chat or an input method adds.
fn tidy(typed: &str) -> Result<String, BadSchedule> {
    let bare = typed.trim_matches(|c: char| c.is_whitespace() || "`\"'“”".contains(c));
    if bare.chars().nth(LONGEST_TEXT).is_some() {
        return Err(BadSchedule);
    }
    let narrow = |c: char| match c {
        '！'..='～' => {
            char::from_u32(u32::from(c) - u32::from('！') + u32::from('!')).unwrap_or(c)
        }
        _ => c,
    };
    Ok(bare
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .map(narrow)
        .collect())
}

fn after_any<'a>(text: &'a str, words: &[&str]) -> Option<&'a str> {
    words
        .iter()
        .find_map(|word| text.strip_prefix(word))
        .map(str::trim)
}

fn time_of_day(text: &str) -> Option<Time> {
    Time::strptime("%H:%M", text.trim_start_matches("at ")).ok()
}

fn interval(text: &str) -> Option<Duration> {
    let text = CHINESE_UNITS
        .iter()
        .fold(text.trim().to_owned(), |text, (unit, letter)| {
            text.replace(unit, letter)
        });
    // As in "every hour".
    let text = if text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        format!("1{text}")
    } else {
        text
    };
    // "every 09:00:00" would be nine hours, which nobody means.
    let span: Span = text.parse().ok().filter(|_| !text.contains(':'))?;
    let length =
        Duration::try_from(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?).ok()?;
    (length.subsec_nanos() == 0 && (SHORTEST_INTERVAL..=LONGEST_INTERVAL).contains(&length))
        .then_some(length)
}

fn moment(text: &str) -> Option<Rule> {
    let local = || {
        text.parse()
            .or_else(|_| DateTime::strptime("%Y-%m-%d %H:%M", text))
            .ok()
    };
    text.parse()
        .ok()
        .map(Rule::Instant)
        .or_else(|| local().map(Rule::Local))
        .filter(|_| text.contains(':'))
}

fn cron(text: &str) -> Option<Rule> {
    // As in Vixie cron, a list of hours is as fixed as one hour when the clocks change.
    let parser = CronParser::builder()
        .sloppy_ranges(true)
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build();
    let cron = parser.parse(text).ok()?;
    // "0 0 30 2 *" parses, and never comes.
    cron.find_next_occurrence(&DateTime::constant(2000, 1, 1, 0, 0, 0, 0), true)
        .ok()?;
    Some(Rule::Cron(Box::new(cron)))
}

impl fmt::Display for Schedule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl TryFrom<String> for Schedule {
    type Error = BadSchedule;

    fn try_from(text: String) -> Result<Self, BadSchedule> {
        Self::parse(&text)
    }
}

impl From<Schedule> for String {
    fn from(schedule: Schedule) -> Self {
        schedule.text
    }
}
