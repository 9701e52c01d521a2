//! Seeded chance and a clock that follows tokio's paused one, for the thread that runs a
//! simulation.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

use super::time::Timestamp;

const BEGINNING: Timestamp = Timestamp(1_800_000_000_000);

thread_local! {
    static STATE: Cell<Option<u64>> = const { Cell::new(None) };
    static BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn seed(seed: u64) {
    STATE.set(Some(seed));
}

pub fn start_the_clock() {
    BEGAN.set(Some(Instant::now()));
}

pub fn now() -> Option<Timestamp> {
    BEGAN.get().map(|began| BEGINNING + began.elapsed())
}

/// SplitMix64.
pub fn number() -> Option<u64> {
    let state = STATE.get()?.wrapping_add(0x9e37_79b9_7f4a_7c15);
    STATE.set(Some(state));
    let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    Some(mixed ^ mixed >> 31)
}

pub fn below(limit: usize) -> usize {
    (number().expect("the thread is seeded") % limit.max(1) as u64) as usize
}

pub fn percent(chance: usize) -> bool {
    below(100) < chance
}

pub fn one_of<T>(items: &[T]) -> &T {
    &items[below(items.len())]
}

pub async fn pause_up_to(milliseconds: usize) {
    tokio::time::sleep(Duration::from_millis(below(milliseconds + 1) as u64)).await;
}

/// A number from the environment, by which a quick test becomes a long one.
pub fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} is not a number"))
    })
}
