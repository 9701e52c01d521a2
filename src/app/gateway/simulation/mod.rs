//! The real inbox, floor, turns, board and outbox over the real store, on a pretend clock and with
//! seeded faults.
//!
//! Only the edges are scripts: the platform, the model, one command, and what a task's stages and
//! git would do.

mod actors;
mod checks;
mod world;

use std::sync::atomic::{AtomicU64, Ordering};

use self::checks::Broken;
use self::world::{Planted, Stage};
use crate::base::fake::env_number;

const MAX_FAILURES: u64 = 10;
const QUICK_SEEDS: u64 = 150;

#[test]
fn every_promise_holds_under_every_seed() {
    let (first, count) = match env_number("BOTFLEET_SEED") {
        Some(only) => (only, 1),
        None => (0, env_number("BOTFLEET_SEEDS").unwrap_or(QUICK_SEEDS)),
    };
    let (next, totals) = (AtomicU64::new(first), [(); 5].map(|()| AtomicU64::new(0)));
    let failures = AtomicU64::new(0);
    let play = || {
        let stage = Stage::new();
        while let Some(seed) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| *seed < first + count)
        {
            let record = stage.play(seed, Planted::Nothing);
            if let Err((broken, detail)) = checks::all(&record) {
                println!("{broken:?}: {detail}. BOTFLEET_SEED={seed} plays it again.\n{record:?}");
                assert!(failures.fetch_add(1, Ordering::Relaxed) < MAX_FAILURES);
            }
            let counts = [
                record.said.len(),
                record.words.len(),
                record.commands.len(),
                record.merges.len(),
                record.crashes,
            ];
            for (total, count) in totals.iter().zip(counts) {
                total.fetch_add(count as u64, Ordering::Relaxed);
            }
        }
    };
    std::thread::scope(|threads| {
        (0..std::thread::available_parallelism().map_or(1, usize::from))
            .for_each(|_| drop(threads.spawn(play)))
    });
    let [messages, words, commands, merges, crashes] = totals.map(AtomicU64::into_inner);
    println!(
        "{count} seeds: {messages} messages, {words} replies, {commands} commands, {merges} \
         merges, {crashes} crashes"
    );
    assert_eq!(failures.into_inner(), 0);
    assert!(
        count == 1 || commands.min(merges).min(crashes) > 0,
        "the seeds tried too little"
    );
}

#[test]
fn each_check_catches_a_fault_that_is_planted_for_it() {
    let stage = Stage::new();
    let cases = [
        (Planted::FloorNotStored, Broken::Lost),
        (Planted::CommandNotMarked, Broken::RanTwice),
        (Planted::MessagesNotCounted, Broken::CapPassed),
        (Planted::HaltNotStored, Broken::StartedInAHalt),
        (Planted::CommitSwappedAfterReview, Broken::MergedUnverified),
    ];
    for (planted, expected) in cases {
        let is_caught = |seed| {
            checks::all(&stage.play(seed, planted)).is_err_and(|(broken, _)| broken == expected)
        };
        assert!((0..1000).any(is_caught), "{planted:?} went unnoticed");
    }
}

#[test]
fn a_seed_always_plays_the_same() {
    let stage = Stage::new();
    for seed in 0..10 {
        let [once, again] = [(); 2].map(|()| format!("{:?}", stage.play(seed, Planted::Nothing)));
        assert_eq!(once, again, "seed {seed}");
    }
}
