//! Seeded random numbers, and a wall clock that follows tokio's paused clock. Both apply only to
//! the thread that sets them up, which is the one that runs a simulation or a fuzz test.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

use super::time::Timestamp;

const START_TIME: Timestamp = Timestamp(1_800_000_000_000);

thread_local! {
    static RANDOM_STATE: Cell<Option<u64>> = const { Cell::new(None) };
    static CLOCK_STARTED_AT: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Makes this thread's random numbers repeatable, including those of [`super::random`].
pub fn seed(seed: u64) {
    RANDOM_STATE.set(Some(seed));
}

/// Makes [`Timestamp::now`] on this thread start at a fixed date and follow tokio's clock.
pub fn start_clock() {
    CLOCK_STARTED_AT.set(Some(Instant::now()));
}

/// The fake time, or `None` if this thread has not started the clock.
pub fn now() -> Option<Timestamp> {
    let started_at = CLOCK_STARTED_AT.get()?;
    Some(START_TIME + started_at.elapsed())
}

/// The next number of a SplitMix64 generator, or `None` if this thread is not seeded.
pub fn number() -> Option<u64> {
    let state = RANDOM_STATE.get()?.wrapping_add(0x9e37_79b9_7f4a_7c15);
    RANDOM_STATE.set(Some(state));
    let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    Some(mixed ^ mixed >> 31)
}

/// A random number in `0..limit`, or 0 if that range is empty.
pub fn random_below(limit: usize) -> usize {
    (number().expect("the thread is seeded") % limit.max(1) as u64) as usize
}

/// True in `chance` out of 100 calls.
pub fn percent_chance(chance: usize) -> bool {
    random_below(100) < chance
}

pub fn one_of<T>(items: &[T]) -> &T {
    &items[random_below(items.len())]
}

pub async fn sleep_up_to_ms(milliseconds: usize) {
    tokio::time::sleep(Duration::from_millis(random_below(milliseconds + 1) as u64)).await;
}

/// Reads a number from the environment, such as one that turns a quick test into a long one.
pub fn env_number(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    let Ok(number) = text.parse() else {
        panic!("{name} is not a number");
    };
    Some(number)
}
