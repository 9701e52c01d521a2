//! Stories of a run that follows its pull request, and random ones that must push only what is
//! proven.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::fake::{current_commit, event};
use super::*;
use crate::config::workflow::tests::built_in;

const TO_PUSH: &str = "green-pr pass hold accept";
const OPENED: &str = "prepared order design work green-pr pass hold accept push publish-pr";
const WORDS: [&str; 21] = [
    "order",
    "work",
    "same",
    "ci",
    "green-pr",
    "red",
    "pass",
    "fail",
    "hold",
    "accept",
    "rework",
    "allow",
    "push",
    "publish-pr",
    "comment",
    "red-ci",
    "caught-up",
    "joined",
    "amend",
    "block",
    "unblock",
];

/// A run whose pull request is open, after `story`.
fn after(story: &str) -> WorkflowRun {
    let mut run = WorkflowRun::new(built_in("trio"), Vec::new());
    for word in format!("{OPENED} {story}").split_whitespace() {
        run.apply(event(&run, word)).expect(word);
    }
    run
}

fn position(run: &WorkflowRun) -> String {
    match (&run.block, run.step()) {
        (Some(block), _) => block.reason.to_string(),
        (_, Step::Follow) => "follow".into(),
        (_, Step::Ask(_)) => "ask".into(),
        (_, Step::Idle) => "ended".into(),
        _ => run.stage().name.clone(),
    }
}

#[test]
fn each_story_ends_where_it_should() {
    let red_round = format!("red-ci caught-up work {TO_PUSH} push publish-pr ");
    let answered = "comment caught-up same publish-pr ";
    for (story, expected) in [
        ("comment caught-up".into(), "build"),
        ("comment caught-up work".into(), "verify"),
        (answered.into(), "follow"),
        ("comment joined same".into(), "verify"),
        ("amend caught-up order same".into(), "verify"),
        (format!("comment caught-up ci {TO_PUSH}"), "ask"),
        (format!("comment caught-up work {TO_PUSH} joined"), "build"),
        (red_round.repeat(3) + "red-ci caught-up", "Exhausted"),
        (red_round.repeat(3) + "red-ci caught-up unblock", "build"),
        (red_round.repeat(3) + answered + "red-ci caught-up", "build"),
        (answered.repeat(10) + "comment caught-up", "Exhausted"),
        ("comment caught-up block merged-pr land-pr".into(), "ended"),
    ] {
        assert_eq!(position(&after(&story)), expected, "{story}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(17),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn only_a_verified_reviewed_and_allowed_commit_is_pushed(
        words in prop::collection::vec(prop::sample::select(&WORDS[..]), 1000),
    ) {
        let mut run = after("");
        let first = current_commit(&run);
        // Each commit with each word that was applied to it.
        let mut history: BTreeSet<_> = ["green-pr", "hold", "push"].map(|word| (first.clone(), word)).into();
        for word in words {
            if run.apply(event(&run, word)).is_err() {
                continue;
            }
            let commit = current_commit(&run);
            history.insert((commit.clone(), word));
            let has_had = |word| history.contains(&(commit.clone(), word));
            if word == "push" {
                assert!(has_had("green-pr") && has_had("hold"));
                assert!(run.concerns().is_empty() || has_had("allow"));
                assert!(!run.work.findings.iter().any(Finding::is_blocking));
            }
            assert!(word != "publish-pr" || has_had("push"));
            assert!(run.ending().is_none());
        }
    }
}
