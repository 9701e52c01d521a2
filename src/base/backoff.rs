//! The retry schedule that the whole program shares.

use std::time::Duration;

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);

/// How long to wait after `failures` failures in a row: half a second, doubling up to a minute.
pub fn after(failures: u32) -> Duration {
    let factor = 2u32.saturating_pow(failures.saturating_sub(1));
    FIRST_RETRY_DELAY
        .saturating_mul(factor)
        .min(MAX_RETRY_DELAY)
}

#[cfg(test)]
mod tests {
    #[test]
    fn doubles_up_to_a_minute_and_never_gives_up() {
        let delays = [1, 2, 3, 7, 8, u32::MAX].map(|failures| super::after(failures).as_millis());
        assert_eq!(delays, [500, 1000, 2000, 32_000, 60_000, 60_000]);
    }
}
