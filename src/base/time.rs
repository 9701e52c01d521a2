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
        if let Some(pretended) = super::fake::now() {
            return pretended;
        }
        Self(0)
            + SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default()
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    /// The start of the next day.
    pub fn next_midnight(self, zone: &TimeZone) -> Self {
        let today = jiff::Timestamp::from_millisecond(self.0)
            .unwrap_or_default()
            .to_zoned_datetime(zone.clone());
        let midnight = today
            .tomorrow()
            .and_then(|tomorrow| tomorrow.start_of_day());
        midnight.map_or(self + DAY, |midnight| {
            Self(midnight.timestamp().as_millisecond())
        })
    }

    /// Formats with a `strftime` pattern.
    pub fn format(self, zone: &TimeZone, pattern: &str) -> String {
        let instant = jiff::Timestamp::from_millisecond(self.0).unwrap_or_default();
        instant
            .to_zoned_datetime(zone.clone())
            .strftime(pattern)
            .to_string()
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        Self(
            self.0
                .saturating_add(later.as_millis().try_into().unwrap_or(i64::MAX)),
        )
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, earlier: Duration) -> Self {
        Self(
            self.0
                .saturating_sub(earlier.as_millis().try_into().unwrap_or(i64::MAX)),
        )
    }
}
