//! Wall-clock time as it is stored.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(60 * 60);
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub fn now() -> Self {
        #[cfg(test)]
        if let Some(fake_now) = super::fake::now() {
            return fake_now;
        }
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
        Self(0) + since_epoch.unwrap_or_default()
    }

    /// The time from `earlier` to this one, or zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    /// The start of the next day.
    pub fn next_midnight(self, zone: &TimeZone) -> Self {
        let tomorrow = self.in_zone(zone).tomorrow();
        match tomorrow.and_then(|tomorrow| tomorrow.start_of_day()) {
            Ok(midnight) => Self(midnight.timestamp().as_millisecond()),
            Err(_) => self + DAY,
        }
    }

    /// Formats with a `strftime` pattern.
    pub fn format(self, zone: &TimeZone, pattern: &str) -> String {
        self.in_zone(zone).strftime(pattern).to_string()
    }

    fn in_zone(self, zone: &TimeZone) -> jiff::ZonedDateTime {
        let instant = jiff::Timestamp::from_millisecond(self.0).unwrap_or_default();
        instant.to_zoned_datetime(zone.clone())
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(saturating_millis(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(saturating_millis(duration)))
    }
}

fn saturating_millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
