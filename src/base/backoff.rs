//! The one retry schedule.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(60);

/// How long to wait after `failures` failures in a row: half a second, doubling up to a minute.
pub fn after(failures: u32) -> Duration {
    FIRST
        .saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)))
        .min(LONGEST)
}

#[cfg(test)]
mod tests {
    #[test]
    fn doubles_up_to_a_minute_and_never_gives_up() {
        let waits = [1, 2, 3, 7, 8, u32::MAX].map(|failures| super::after(failures).as_millis());
        assert_eq!(waits, [500, 1000, 2000, 32_000, 60_000, 60_000]);
    }
}
