//! A deterministic simulation. The real inbox, floor, turns, board and outbox run over the real
//! store, on a fake clock, with messages and faults that a seed chooses.
//!
//! Only the edges are scripted: the platform, the model, one tool, and what a task's stages and git
//! would do. `world` runs a seed, `scripts` plays the edges, `trace` is what they saw, and `checks`
//! looks in it for a broken guarantee.
//!
//! All choices come from one sequence of random numbers. Drawing one more, or two in another order,
//! changes what every seed does.

mod checks;
mod scripts;
mod trace;
mod world;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use self::checks::{Violation, ViolationKind, find_violation};
use self::trace::Trace;
use self::world::{PlantedBug, Simulator};
use crate::base::fake::env_number;
use crate::base::lock;

/// A thread gives up once more seeds than this have failed.
const MAX_FAILURES: u64 = 10;
const DEFAULT_SEED_COUNT: u64 = 150;

/// How much happened under all seeds together.
#[derive(Default)]
struct Totals {
    messages: usize,
    replies: usize,
    commands: usize,
    merges: usize,
    crashes: usize,
}

impl Totals {
    fn add(&mut self, trace: &Trace) {
        self.messages += trace.user_messages.len();
        self.replies += trace.replies.len();
        self.commands += trace.commands.len();
        self.merges += trace.merges.len();
        self.crashes += trace.crashes;
    }
}

#[test]
fn every_guarantee_holds_under_every_seed() {
    let seeds = match env_number("BOTFLEET_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..env_number("BOTFLEET_SEEDS").unwrap_or(DEFAULT_SEED_COUNT),
    };
    let next_seed = AtomicU64::new(seeds.start);
    let failures = AtomicU64::new(0);
    let totals = Mutex::new(Totals::default());

    let run_seeds = || {
        let simulator = Simulator::new();
        loop {
            let seed = next_seed.fetch_add(1, Ordering::Relaxed);
            if !seeds.contains(&seed) {
                break;
            }
            let trace = simulator.run(seed, None);
            if let Some(Violation { kind, detail }) = find_violation(&trace) {
                println!("{kind:?}: {detail}. BOTFLEET_SEED={seed} plays it again.\n{trace:?}");
                let earlier_failures = failures.fetch_add(1, Ordering::Relaxed);
                assert!(earlier_failures < MAX_FAILURES);
            }
            lock(&totals).add(&trace);
        }
    };
    let thread_count = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        for _ in 0..thread_count {
            scope.spawn(run_seeds);
        }
    });

    let count = seeds.end - seeds.start;
    let Totals {
        messages,
        replies,
        commands,
        merges,
        crashes,
    } = totals.into_inner().unwrap();
    println!(
        "{count} seeds: {messages} messages, {replies} replies, {commands} commands, {merges} \
         merges, {crashes} crashes"
    );
    assert_eq!(failures.into_inner(), 0);
    if count != 1 {
        let has_tried_everything = commands > 0 && merges > 0 && crashes > 0;
        assert!(has_tried_everything, "the seeds tried too little");
    }
}

#[test]
fn each_check_catches_a_bug_that_is_planted_for_it() {
    let simulator = Simulator::new();
    let cases = [
        (PlantedBug::FloorNotStored, ViolationKind::Lost),
        (PlantedBug::CommandNotMarked, ViolationKind::RanTwice),
        (PlantedBug::MessagesNotCounted, ViolationKind::CapExceeded),
        (PlantedBug::HaltNotStored, ViolationKind::StartedDuringHalt),
        (
            PlantedBug::CommitSwappedAfterReview,
            ViolationKind::MergedUnverified,
        ),
    ];
    for (bug, expected) in cases {
        let is_caught = |seed| {
            let trace = simulator.run(seed, Some(bug));
            find_violation(&trace).is_some_and(|violation| violation.kind == expected)
        };
        assert!((0..1000).any(is_caught), "{bug:?} went unnoticed");
    }
}

#[test]
fn a_seed_always_gives_the_same_trace() {
    let simulator = Simulator::new();
    for seed in 0..10 {
        let first = simulator.run(seed, None);
        let second = simulator.run(seed, None);
        assert_eq!(format!("{first:?}"), format!("{second:?}"), "seed {seed}");
    }
}
