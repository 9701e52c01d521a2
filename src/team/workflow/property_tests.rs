//! Plays random events through the workflows. Every run must end, and merge only what is proven.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::fake::{EVENT_WORDS, current_commit, event};
use super::*;
use crate::config::workflow::tests::{PIPELINE, built_in, workflow};

/// What happened to each commit, recorded independently of the run under test.
#[derive(Default)]
struct Observed {
    green: BTreeSet<String>,
    review_counts: BTreeMap<String, usize>,
    unprobed: BTreeSet<String>,
    /// The word of the last review that was submitted.
    last_review: &'static str,
    needs_approval: BTreeSet<String>,
    approved: BTreeSet<String>,
    has_unread_amendment: bool,
}

impl Observed {
    /// Notes that the event of `word` was applied. `run` is the result.
    fn record(&mut self, word: &'static str, run: &WorkflowRun) {
        let commit = current_commit(run);
        match word {
            "green" => {
                self.green.insert(commit);
            }
            "weak" | "lose" => {
                self.green.insert(commit.clone());
                self.needs_approval.insert(commit);
            }
            "pending" => {
                self.green.insert(commit.clone());
                self.unprobed.insert(commit);
            }
            "probed" | "unpinned" => {
                self.unprobed.remove(&commit);
            }
            "blind" => {
                self.unprobed.remove(&commit);
                self.needs_approval.insert(commit);
            }
            "pass" | "minor" | "fail" | "mend" | "proven" => self.last_review = word,
            // Cases that do not touch the change, or cannot run, are no basis for a pass.
            "idle" | "typo" if matches!(self.last_review, "pass" | "minor") => {}
            "hold" | "break" | "idle" | "typo" => {
                *self.review_counts.entry(commit).or_default() += 1;
            }
            "ci" => {
                self.needs_approval.insert(commit);
            }
            "allow" => {
                self.approved.insert(commit);
            }
            "amend" => self.has_unread_amendment = true,
            _ => {}
        }
        if matches!(
            event(run, word),
            Event::Submitted(..) | Event::ChildrenDone { .. }
        ) {
            self.has_unread_amendment = false;
        }
    }

    fn assert_may_merge(&self, run: &WorkflowRun) {
        let commit = current_commit(run);
        assert!(self.green.contains(&commit));
        assert!(!self.unprobed.contains(&commit));
        assert!(!self.has_unread_amendment);
        assert!(!run.work.findings.iter().any(Finding::is_blocking));

        let min_reviews = if run.is_high_risk() { 2 } else { 1 };
        assert!(self.review_counts.get(&commit) >= Some(&min_reviews));
        if run.is_high_risk() || self.needs_approval.contains(&commit) {
            assert!(self.approved.contains(&commit));
        }
    }
}

/// Only people and the outside world could keep a run going for ever, so their events are limited.
const EXTERNAL_WORDS: [&str; 4] = ["amend", "block", "unblock", "moved"];
const MAX_EXTERNAL_EVENTS: usize = 6;
/// These are chosen more often than the rest, so that many runs get as far as a merge.
const FORWARD_WORDS: [&str; 7] = ["order", "green", "pass", "hold", "accept", "allow", "land"];

/// The words to try next, in an order that depends on `start`.
fn candidate_words(start: usize, dice: u8, external_events: usize) -> Vec<&'static str> {
    let allows_external = external_events < MAX_EXTERNAL_EVENTS;
    let mut words = EVENT_WORDS.to_vec();
    words.retain(|word| {
        !EXTERNAL_WORDS.contains(word) || (allows_external && (dice < 40 || *word == "unblock"))
    });
    words.extend(FORWARD_WORDS.repeat(2));

    // A prime above the number of words, so that each word comes exactly once.
    const STRIDE: usize = 71;
    (0..words.len())
        .map(|nth| words[(start + nth * STRIDE) % words.len()])
        .collect()
}

/// Applies the first of `words` whose event the run accepts.
fn apply_first(run: &mut WorkflowRun, words: Vec<&'static str>) -> Option<&'static str> {
    for word in words {
        let applied = run.apply(event(run, word));
        if applied.is_ok() {
            return Some(word);
        }
    }
    None
}

fn check_random_run(workflow_index: usize, choices: Vec<(usize, u8)>) {
    let workflow = match ["trio", "trio", "five-roles", "site", "six-stage"].get(workflow_index) {
        Some(name) => built_in(name),
        None => workflow(PIPELINE),
    };
    let mut run = WorkflowRun::new(workflow, Vec::new());
    let mut observed = Observed::default();
    let mut external_events = 0;

    for (start, dice) in choices {
        // After a crash or a halt, the run is read back from its stored form.
        if dice % 16 == 0 {
            run = serde_json::from_str(&serde_json::to_string(&run).unwrap()).unwrap();
        }
        let words = candidate_words(start, dice, external_events);
        let Some(word) = apply_first(&mut run, words) else {
            break;
        };
        if EXTERNAL_WORDS.contains(&word) {
            external_events += 1;
        }

        observed.record(word, &run);
        if word == "land" {
            observed.assert_may_merge(&run);
        }
        let is_merged = matches!(run.ending(), Some(Ending::Merged { .. }));
        assert_eq!(is_merged, word == "landed");
    }

    let step = run.step();
    let steps = run.step_version;
    assert!(matches!(step, Step::Idle), "{step:?} after {steps} steps");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_run_always_ends_and_merges_only_what_is_proven(
        workflow_index in 0..6usize,
        choices in prop::collection::vec((0..1000usize, any::<u8>()), 600),
    ) {
        check_random_run(workflow_index, choices);
    }
}
