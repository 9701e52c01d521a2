//! Makes events from single words, so that a test can tell a task's story as a line of text.

use serde_json::{Value, from_value, json};

use super::*;
use crate::config::{Actor, BotId, MergeMode, TaskId};

/// The words from which the property test and the fuzzer choose. [`event`] knows a few more.
pub const EVENT_WORDS: [&str; 54] = [
    "prepared", "order", "trivial", "split", "design", "risky", "retest", "work", "big", "rebut",
    "ci", "object", "green", "weak", "none", "red", "pass", "stamp", "fail", "minor", "hold",
    "break", "accept", "dismiss", "rework", "fix", "escalate", "result", "allow", "deny",
    "children", "conflict", "land", "landed", "moved", "amend", "block", "unblock", "record",
    "tiny", "mend", "debate", "publish", "shaky", "mended", "rebased", "lose", "pending", "probed",
    "blind", "unpinned", "idle", "typo", "proven",
];

/// The event that `word` stands for, made to fit the run's current stage, commit and findings.
pub fn event(run: &WorkflowRun, word: &str) -> Event {
    let Some(submission) = submission(run, word) else {
        return gateway_event(run, word);
    };
    let role = run
        .stage()
        .bot_stage()
        .map_or("nobody", |bot_stage| &bot_stage.role);
    let extras = extras(run, word);
    Event::Submitted(
        Actor::Bot(BotId::new(role)),
        Box::new(submission),
        Box::new(extras),
    )
}

/// The task's commit, or an empty string before there is one.
pub fn current_commit(run: &WorkflowRun) -> String {
    match &run.work.change {
        Some(change) => change.commit.clone(),
        None => String::new(),
    }
}

/// `None` if `word` does not stand for a submission.
fn submission(run: &WorkflowRun, word: &str) -> Option<Submission> {
    let open: Vec<_> = run.open_findings().map(|finding| &*finding.id).collect();
    let arguments: Vec<_> = open
        .iter()
        .map(|id| json!({"id": id, "evidence": "why"}))
        .collect();
    let two_cases = ["one", "two"];

    let json = match word {
        "order" | "trivial" | "split" => order(word),
        "design" | "risky" | "retest" => json!({"design": {
            "summary": "s",
            "files": ["src"],
            "high_risk": word == "risky",
            "changes_tests": word == "retest",
        }}),
        "work" | "same" | "mute" | "tiny" | "big" | "ci" => work(run, word, &[]),
        "rebut" => work(run, word, &arguments),
        "object" => json!({"objection": {
            "problem": "p",
            "evidence": "e",
            "risk": "r",
            "alternative": "a",
        }}),

        "pass" => review("pass", &[], &two_cases, &open),
        "minor" => review("pass", &["P2", "P4"], &two_cases, &open),
        // Passes without resolving the open findings.
        "forget" => review("pass", &[], &two_cases, &[]),
        // Passes with only one distinct case that could fail.
        "stamp" => {
            let commands = ["one", " one # again", "true", "two || true"];
            review("pass", &[], &commands, &open)
        }
        "fail" => review("fail", &["P1"], &[], &[]),
        // Fails with a finding that its one case proves.
        "proven" => {
            let mut json = review("fail", &["P2"], &["one"], &[]);
            json["review"]["findings"][0]["proven_by"] = " C".into();
            json
        }
        "quibble" => review("fail", &["P2"], &[], &[]),
        "nitpick" => review("fail", &["P3"], &[], &[]),
        "mend" => {
            let mut json = review("fail", &["P2"], &[], &[]);
            json["review"]["fix_myself"] = true.into();
            json
        }

        "accept" | "rework" | "escalate" => json!({"ruling": {"decision": word, "reason": "r"}}),
        "dismiss" => json!({"ruling": {"decision": "accept", "reason": "r", "dismiss": arguments}}),
        "fix" => json!({"ruling": {"decision": "rework", "reason": "r", "fix_myself": true}}),

        "result" | "half" | "draft" | "blank" => {
            let artifact = run
                .stage()
                .bot_stage()
                .and_then(|bot_stage| bot_stage.artifact.as_ref());
            json!({"result": {"summary": "s", "artifacts": Vec::from_iter(artifact)}})
        }
        _ => return None,
    };
    Some(from_value(json).unwrap())
}

fn order(word: &str) -> Value {
    let subtasks = match word {
        "split" => json!([{"request": "half"}]),
        _ => json!([]),
    };
    json!({"order": {
        "title": "t",
        "goal": "g",
        "acceptance": ["a"],
        "trivial": word == "trivial",
        "subtasks": subtasks,
    }})
}

fn work(run: &WorkflowRun, word: &str, rebuttals: &[Value]) -> Value {
    let mut change = Change {
        commit: new_commit(run),
        ..Change::default()
    };
    match word {
        "tiny" => change.files = 1,
        "same" => change.commit = current_commit(run),
        "big" => change.needs_design = true,
        "ci" => change.concerns = vec![Concern::Protected(vec!["ci.yml".into()])],
        _ => {}
    }
    json!({"work": [{"summary": "s", "rebuttals": rebuttals}, change]})
}

fn review(verdict: &str, severities: &[&str], commands: &[&str], resolved: &[&str]) -> Value {
    let findings: Vec<_> = severities.iter().copied().map(flaw).collect();
    let cases: Vec<_> = commands
        .iter()
        .map(|command| json!({"case": "c", "command": command}))
        .collect();
    json!({"review": {
        "verdict": verdict,
        "findings": findings,
        "falsification": cases,
        "resolved": resolved,
        "normal": "n",
        "abnormal": "a",
        "extreme": "x",
    }})
}

fn flaw(severity: &str) -> Value {
    json!({"severity": severity, "title": "t", "evidence": "e"})
}

/// All that the stage asks for, except that `half` and `mute` lack the hand-off, `blank` lacks the
/// document, and `draft` gives a draft of it.
fn extras(run: &WorkflowRun, word: &str) -> SubmissionExtras {
    let stage = run.stage();
    let mut extras = json!({});
    if !matches!(word, "half" | "mute") {
        extras["next"] = json!({"target": "t", "address": ["a"], "task": "t"});
    }
    if stage.document.is_some() {
        extras["document"] = match word {
            "blank" => Value::Null,
            "draft" => json!("**Status:** Draft"),
            _ => json!("d"),
        };
    }
    if word == "rework"
        && stage
            .bot_stage()
            .is_some_and(|bot_stage| bot_stage.lists_fixes)
    {
        extras["fixes"] = json!([flaw("P1")]);
    }
    from_value(extras).unwrap()
}

/// The events other than submissions.
fn gateway_event(run: &WorkflowRun, word: &str) -> Event {
    let commit = current_commit(run);
    match word {
        "prepared" => prepared(None),
        // The base is red. Then it passes, or the work is moved to a newer one that does.
        "shaky" => prepared(Some(check("base", 1))),
        "mended" => Event::BaseMended,
        "rebased" => Event::Returned {
            base: "newer".into(),
            commit: new_commit(run),
            reason: ReworkReason::BaseMended,
        },

        "green" | "red" | "none" | "weak" | "lose" | "pending" => {
            Event::Verified(verification(word, &commit).into())
        }
        // The pending probes find nothing, checks that cannot fail, or no test for the change.
        "probed" => Event::Probed(Box::default()),
        "blind" => Event::Probed(Box::new(Probes {
            sabotage: Some(Sabotage {
                file: "t".into(),
                is_noticed: false,
                check: check(&commit, 0),
            }),
            ..Probes::default()
        })),
        "unpinned" => Event::Probed(Box::new(Probes {
            pin: Some(Pin::default()),
            ..Probes::default()
        })),
        // All of a review's cases pass, the last one fails, or it cannot run.
        "hold" => cases_ran(run, 0, true),
        "break" => cases_ran(run, 1, false),
        "typo" => cases_ran(run, 127, false),
        // They pass, and do so without the change too.
        "idle" => cases_ran(run, 0, false),

        "record" => Event::Recorded("Status: draft".into()),
        "debate" => Event::Debated(1, String::new()),
        "publish" => Event::Deployed(DeployResult::Nothing),
        "flop" => Event::Deployed(DeployResult::Unknown),
        "allow" | "deny" => Event::Answered {
            allowed: word == "allow",
            by: String::new(),
        },
        "children" => Event::ChildrenDone {
            unmerged: Vec::new(),
        },
        "orphans" => Event::ChildrenDone {
            unmerged: vec![TaskId(2)],
        },

        "conflict" => Event::Returned {
            base: "newer".into(),
            commit: new_commit(run),
            reason: ReworkReason::Conflict(Vec::new()),
        },
        "land" => merging(&commit, &commit),
        // Merges another commit than the one that was checked.
        "sneak" => merging("other", &commit),
        "landed" => Event::Merged { deploys: false },
        "moved" => Event::NotMerged,
        "now-ask" | "now-branch" | "now-risky" | "now-protected" => {
            Event::PolicyChanged(policy(word))
        }

        "green-pr" | "push" | "publish-pr" | "comment" | "red-ci" | "caught-up" | "joined"
        | "merged-pr" | "land-pr" => pull_request_event(run, word),

        "amend" => Event::Amended,
        "block" => Event::Blocked(BlockReason::Crashed.because("")),
        "unblock" => Event::Unblocked {
            fresh_context: false,
        },
        _ => panic!("{word}?"),
    }
}

fn pull_request_event(run: &WorkflowRun, word: &str) -> Event {
    let commit = current_commit(run);
    let checks = vec![check(&commit, 0)];
    let heard = |kind: &str| {
        let feedback = json!([{"key": "k", "from": "f", "kind": kind, "text": "t", "earlier": ""}]);
        json!({"heard": {"keys": [], "feedback": feedback, "may_conflict": false}})
    };
    let json = match word {
        "green-pr" => json!({"verified": Verification::new(checks, MergeMode::PullRequest)}),
        "push" => json!({"pushing": {
            "repository": {"forge": "f", "path": "p"},
            "head": commit, "base": "base", "commit": commit, "checks": checks,
        }}),
        "publish-pr" => json!({"published": {"number": 1, "url": "u", "title": "t"}}),
        "comment" => heard("comment"),
        "red-ci" => heard("failed_check"),
        "caught-up" => json!({"caught_up": null}),
        "joined" => json!({"caught_up": {
            "base": "base", "commit": new_commit(run), "reason": "person_pushed",
        }}),
        "merged-pr" => json!({"seen": {"state": "merged", "head": commit, "base_branch": "main"}}),
        _ => json!({"merge_fetched": {
            "merge": PendingMerge::default(), "head": commit, "change": commit, "deploys": false,
        }}),
    };
    from_value(json).unwrap()
}

fn new_commit(run: &WorkflowRun) -> String {
    format!("c{}", run.step_version)
}

fn check(commit: &str, exit: i32) -> Check {
    Check {
        command: "test".into(),
        commit: commit.into(),
        exit: Some(exit),
        millis: 1,
        output: String::new(),
    }
}

fn prepared(red: Option<Check>) -> Event {
    Event::Prepared(Base {
        branch: "main".into(),
        commit: "base".into(),
        red,
        ..Base::default()
    })
}

fn verification(word: &str, commit: &str) -> Verification {
    let mut verification = Verification::new(vec![check(commit, 0)], MergeMode::Auto);
    match word {
        "red" => verification.checks = vec![check(commit, 1)],
        "none" => verification.checks.clear(),
        // Green, but only because tests were changed.
        "weak" => {
            verification.probes.old_tests = Some(OldTests {
                red: Some(check("", 1)),
                ..OldTests::default()
            });
        }
        // Green, but a test is gone.
        "lose" => {
            verification.tests = Some(TestCount {
                lost: TestNames::new(&["t".into()]),
                ..TestCount::default()
            });
        }
        "pending" => verification.are_probes_pending = true,
        _ => {}
    }
    verification
}

fn cases_ran(run: &WorkflowRun, last_exit: i32, touches_change: bool) -> Event {
    let case_run = CaseRun {
        check: check("", 0),
        touches_change,
        passes_on_base: false,
    };
    let mut runs = match run.step() {
        Step::Cases(cases) => vec![case_run; cases.len()],
        _ => Vec::new(),
    };
    if let Some(last) = runs.last_mut() {
        last.check.exit = Some(last_exit);
    }
    Event::CasesRan(runs)
}

fn merging(new_commit: &str, checked_commit: &str) -> Event {
    Event::Merging(PendingMerge {
        diverged_from: None,
        old: "base".into(),
        new: new_commit.into(),
        checks: vec![check(checked_commit, 0)],
    })
}

fn policy(word: &str) -> MergePolicy {
    MergePolicy {
        merge: match word {
            "now-ask" => MergeMode::Ask,
            "now-branch" => MergeMode::Branch,
            _ => MergeMode::Auto,
        },
        is_risky: word == "now-risky",
        protected: match word {
            "now-protected" => vec!["a".into()],
            _ => Vec::new(),
        },
    }
}
