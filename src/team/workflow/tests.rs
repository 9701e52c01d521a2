use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, from_value, json};

use super::*;
use crate::config::workflow::Need;
use crate::config::workflow::tests::{PIPELINE, built_in, workflow};

pub const WORDS: [&str; 43] = [
    "prepared", "order", "trivial", "split", "design", "risky", "retest", "work", "big", "rebut",
    "ci", "object", "green", "weak", "none", "red", "pass", "stamp", "fail", "minor", "hold",
    "break", "accept", "dismiss", "rework", "fix", "escalate", "result", "allow", "deny",
    "children", "conflict", "land", "landed", "moved", "amend", "block", "unblock", "record",
    "tiny", "mend", "debate", "publish",
];

fn check(commit: &str, exit: i32) -> Check {
    Check {
        command: "test".into(),
        commit: commit.into(),
        exit: Some(exit),
        millis: 1,
        output: String::new(),
    }
}

fn head(run: &Run) -> String {
    run.work
        .change
        .as_ref()
        .map(|change| change.commit.clone())
        .unwrap_or_default()
}

/// The event that a word stands for.
pub fn event(run: &Run, word: &str) -> Event {
    let open: Vec<_> = run
        .work
        .findings
        .iter()
        .filter(|it| it.is_open())
        .map(|it| it.id.clone())
        .collect();
    let arguments: Vec<_> = open
        .iter()
        .map(|id| json!({"id": id, "evidence": "why"}))
        .collect();
    let by = BotId::new(run.stage().turn().map_or("nobody", |turn| &turn.role));
    let (turn, flaw) = (
        run.stage().turn(),
        json!([{"severity": "P1", "title": "t", "evidence": "e"}]),
    );
    let enclosure = json!({
        "next": (!["half", "mute"].contains(&word)).then(|| json!({"target": "t", "address": ["a"], "task": "t"})),
        "document": run.stage().document.as_ref().filter(|_| word != "blank").map(|_| if word == "draft" { "**Status:** Draft" } else { "d" }),
        "fixes": if word == "rework" && turn.is_some_and(|turn| turn.lists_fixes) { flaw } else { json!([]) },
    });
    let submit = |submission| {
        Event::Submitted(
            by.clone(),
            Box::new(submission),
            from_value(enclosure.clone()).unwrap(),
        )
    };
    let form = |name: &str, fields: Value| submit(from_value(json!({name: fields})).unwrap());
    let work = |change: Change, rebuttals: &[Value]| {
        let change = Change {
            commit: format!("c{}", run.moves),
            ..change
        };
        submit(Submission::Work(
            from_value(json!({"summary": "s", "rebuttals": rebuttals})).unwrap(),
            change,
        ))
    };
    let review = |verdict, severities: &[&str], commands: &[&str], resolved: &[String]| {
        let findings: Vec<_> = severities
            .iter()
            .map(|it| json!({"severity": it, "title": "t", "evidence": "e"}))
            .collect();
        let cases: Vec<_> = commands
            .iter()
            .map(|command| json!({"case": "c", "command": command}))
            .collect();
        form(
            "review",
            json!({"verdict": verdict, "findings": findings, "falsification": cases, "resolved": resolved, "normal": "n", "abnormal": "a", "extreme": "x"}),
        )
    };
    let verified = |checks, old_tests| {
        Event::Verified(Verification {
            checks,
            old_tests,
            merge: Merge::Auto,
        })
    };
    let cases = if let Step::Cases(cases) = run.step() {
        cases.len()
    } else {
        0
    };
    let subtasks = if word == "split" {
        json!([{"request": "half"}])
    } else {
        json!([])
    };
    match word {
        "prepared" => Event::Prepared(Base {
            branch: "main".into(),
            commit: "base".into(),
            red: None,
        }),
        "order" | "trivial" | "split" => form(
            "order",
            json!({"title": "t", "goal": "g", "acceptance": ["a"], "trivial": word == "trivial", "subtasks": subtasks}),
        ),
        "design" | "risky" | "retest" => form(
            "design",
            json!({"summary": "s", "files": ["src"], "high_risk": word == "risky", "changes_tests": word == "retest"}),
        ),
        "work" | "mute" => work(Change::default(), &[]),
        "tiny" => work(
            Change {
                files: 1,
                ..Change::default()
            },
            &[],
        ),
        "big" => work(
            Change {
                needs_design: true,
                ..Change::default()
            },
            &[],
        ),
        "rebut" => work(Change::default(), &arguments),
        "ci" => work(
            Change {
                concerns: vec![Concern::Protected(vec!["ci.yml".into()])],
                ..Change::default()
            },
            &[],
        ),
        "object" => form(
            "objection",
            json!({"problem": "p", "evidence": "e", "risk": "r", "alternative": "a"}),
        ),
        "green" => verified(vec![check(&head(run), 0)], None),
        "weak" => verified(
            vec![check(&head(run), 0)],
            Some(OldTests {
                files: Vec::new(),
                are_declared: true,
                red: Some(check("", 1)),
            }),
        ),
        "none" => verified(Vec::new(), None),
        "red" => verified(vec![check(&head(run), 1)], None),
        "pass" => review("pass", &[], &["one", "two"], &open),
        "stamp" => review(
            "pass",
            &[],
            &["one", " one # again", "true", "two || true"],
            &open,
        ),
        "forget" => review("pass", &[], &["one", "two"], &[]),
        "fail" => review("fail", &["P1"], &[], &[]),
        "mend" => form(
            "review",
            json!({"verdict": "fail", "findings": [{"severity": "P2", "title": "t", "evidence": "e"}], "fix_myself": true, "normal": "n", "abnormal": "a", "extreme": "x"}),
        ),
        "quibble" => review("fail", &["P2"], &[], &[]),
        "nitpick" => review("fail", &["P3"], &[], &[]),
        "minor" => review("pass", &["P2", "P4"], &["one", "two"], &open),
        "hold" | "break" => Event::CasesRan(
            (1..=cases)
                .map(|nth| check("", i32::from(word == "break" && nth == cases)))
                .collect(),
        ),
        "accept" | "rework" | "escalate" => {
            form("ruling", json!({"decision": word, "reason": "r"}))
        }
        "dismiss" => form(
            "ruling",
            json!({"decision": "accept", "reason": "r", "dismiss": arguments}),
        ),
        "fix" => form(
            "ruling",
            json!({"decision": "rework", "reason": "r", "fix_myself": true}),
        ),
        "result" | "half" | "draft" | "blank" => form(
            "result",
            json!({"summary": "s", "artifacts": Vec::from_iter(turn.and_then(|it| it.artifact.as_ref()))}),
        ),
        "record" => Event::Recorded("Status: draft".into()),
        "debate" => Event::Debated(1, String::new()),
        "publish" => Event::Deployed(Deploy::Nothing),
        "flop" => Event::Deployed(Deploy::Unknown),
        "allow" | "deny" => Event::Answered {
            allowed: word == "allow",
            by: String::new(),
        },
        "children" => Event::ChildrenDone {
            unmerged: Vec::new(),
        },
        "orphans" => Event::ChildrenDone { unmerged: vec![2] },
        "conflict" => Event::Returned {
            base: "newer".into(),
            commit: format!("c{}", run.moves),
            setback: Setback::Conflict(Vec::new()),
        },
        "land" => Event::Landing(Landing {
            old: "base".into(),
            new: head(run),
            checks: vec![check(&head(run), 0)],
        }),
        "sneak" => Event::Landing(Landing {
            old: "base".into(),
            new: "other".into(),
            checks: vec![check(&head(run), 0)],
        }),
        "landed" => Event::Landed { deploys: false },
        "moved" => Event::NotLanded,
        "now-ask" => Event::Held(Policy {
            merge: Merge::Ask,
            is_risky: false,
            protected: Vec::new(),
        }),
        "now-branch" => Event::Held(Policy {
            merge: Merge::Branch,
            is_risky: false,
            protected: Vec::new(),
        }),
        "now-risky" => Event::Held(Policy {
            merge: Merge::Auto,
            is_risky: true,
            protected: Vec::new(),
        }),
        "now-protected" => Event::Held(Policy {
            merge: Merge::Auto,
            is_risky: false,
            protected: vec!["a".into()],
        }),
        "amend" => Event::Amended,
        "block" => Event::Blocked(Why::Crashed.because("")),
        "unblock" => Event::Unblocked { afresh: false },
        _ => panic!("{word}?"),
    }
}

/// Plays the words, of which those after `!` must be refused, and says where that leads.
fn play(workflow: Workflow, script: &str) -> String {
    let mut run = Run::new(workflow, Vec::new());
    for word in script.split_whitespace() {
        let applied = run.apply(event(&run, word.trim_start_matches('!')));
        assert_eq!(
            applied.is_err(),
            word.starts_with('!'),
            "{word} in {script}: {applied:?}"
        );
    }
    match (&run.block, run.ending(), run.step()) {
        (Some(block), ..) => format!("{:?}", block.why),
        (_, Some(ending), _) => format!("{ending:?}").split(' ').next().unwrap().into(),
        (.., Step::Ask(question)) => format!("{question:?}"),
        _ => run.stage().name.clone(),
    }
}

#[test]
fn a_change_of_policy_shuts_the_gate_and_an_approval_covers_only_what_was_shown() {
    let cases = [
        ("now-ask", "Merge([Confirm])"),
        ("now-ask allow now-ask land landed", "Merged"),
        ("now-branch", "OnBranch"),
        ("now-risky", "review"),
        (
            "now-ask allow now-risky pass hold accept",
            "Merge([HighRisk])",
        ),
        ("now-ask allow now-protected", "Merge([Protected([\"a\"])])"),
        ("now-protected allow now-protected land landed", "Merged"),
        ("land !now-ask landed", "Merged"),
    ];
    for (script, expected) in cases {
        let script = format!("prepared order design work green pass hold accept {script}");
        assert_eq!(play(built_in("trio"), &script), expected, "{script}");
    }
}

#[test]
fn where_the_trio_goes() {
    let failing = "work green fail hold ".repeat(3);
    let cases = [
        (
            "order design work green pass hold accept !sneak land !amend landed",
            "Merged",
        ),
        (
            "order !work !accept !land design work !pass green !accept pass hold !land",
            "ruling",
        ),
        ("trivial work green", "review"),
        ("trivial big", "design"),
        ("trivial big design big", "verify"),
        ("split children", "Delivered"),
        ("split orphans", "Incomplete([2])"),
        (
            "order design work green pass break rebut green pass break accept",
            "Merge([Overruled(\"F1\")])",
        ),
        (
            "order design work green fail hold rebut green fail hold rework work green fail hold \
             rework work green fail hold",
            "Exhausted",
        ),
        ("order design work red work red work red", "Exhausted"),
        (
            "order design work red work red work green fail hold work red work red",
            "build",
        ),
        (
            "order design work red work red work red unblock work red",
            "build",
        ),
        ("order design work none pass hold accept", "Unverified"),
        (
            "order design work green !stamp !nitpick pass break",
            "build",
        ),
        (
            "order design work green pass break work green !forget pass break",
            "build",
        ),
        (
            "order design work green pass break work green pass hold",
            "ruling",
        ),
        ("order design work green minor hold accept", "merge"),
        (&format!("order design {failing} !accept"), "arbitration"),
        (&format!("order design {failing} dismiss"), "merge"),
        (&format!("order design {failing} escalate"), "Escalated"),
        (
            &format!("order design {failing} rework work green fail hold"),
            "Exhausted",
        ),
        (
            "order design work green fail hold rebut green fail hold",
            "arbitration",
        ),
        (
            "order design work green quibble hold rebut green quibble hold",
            "arbitration",
        ),
        (
            "order design work green fail hold rebut green fail hold rework !rebut work",
            "verify",
        ),
        (
            "order design work green pass break rebut green fail hold dismiss",
            "Merge([Overruled(\"F1\")])",
        ),
        ("order design object design accept !object work", "verify"),
        ("order design work red !object", "build"),
        ("order risky work green pass hold", "review"),
        (
            "order risky work green pass hold pass hold accept",
            "Merge([HighRisk])",
        ),
        (&format!("order risky {failing} dismiss"), "review"),
        (
            "order design work weak pass hold accept",
            "Merge([Tests([])])",
        ),
        (
            "order design work weak pass hold accept deny unblock",
            "Merge([Tests([])])",
        ),
        ("order retest allow work weak pass hold accept", "merge"),
        ("order retest deny unblock", "design"),
        (
            "order design ci green pass hold accept allow conflict ci green pass hold accept !land",
            "Merge([Protected([\"ci.yml\"])])",
        ),
        (
            "order design work green pass hold fix work green pass hold accept",
            "Merge([OwnWork(BotId(\"lead\"))])",
        ),
        (
            "order design work green pass hold accept amend !land",
            "ruling",
        ),
        (
            "order design work green pass hold accept block amend unblock",
            "ruling",
        ),
        (
            "order design work green pass hold accept conflict work !land green !accept",
            "review",
        ),
    ];
    for (script, expected) in cases {
        assert_eq!(
            play(built_in("trio"), &format!("prepared {script}")),
            expected,
            "{script}"
        );
    }
}

#[test]
fn other_workflows_need_no_code_of_their_own() {
    assert_eq!(play(built_in("solo"), "half"), "Delivered");
    let script =
        "prepared !half result deny result allow children work green pass hold land landed";
    assert_eq!(play(workflow(PIPELINE), script), "Merged");
    // The file may lead red or failed work to the merge, and still it does not merge.
    let careless = || {
        workflow(
            &PIPELINE
                .replace("on.red = [\"notes\"]", "on.red = 'review'")
                .replace("on.fail = [\"notes\"]", "on.fail = 'merge'"),
        )
    };
    assert_eq!(
        play(
            careless(),
            "prepared result allow children work red pass hold"
        ),
        "Unproven"
    );
    assert_eq!(
        play(
            careless(),
            "prepared result allow children work green fail hold"
        ),
        "Unproven"
    );
}

const TO_THE_BUILD: &str = "prepared order record result design accept record";
const TO_THE_MERGE: &str = "work green pass hold pass hold accept record record";

#[test]
fn where_the_five_roles_go() {
    let cases = [
        (
            format!("{TO_THE_BUILD} !mute {TO_THE_MERGE} land landed"),
            "Merged",
        ),
        (
            "prepared order record !blank !draft !half result".into(),
            "plan",
        ),
        ("prepared order record result design rework".into(), "plan"),
        (
            format!("{TO_THE_BUILD} work green pass hold fail hold work green"),
            "review",
        ),
        (
            format!("{TO_THE_BUILD} work green mend hold work green"),
            "validate",
        ),
        (
            format!("{TO_THE_BUILD} work green fail hold rebut green fail hold dismiss"),
            "review",
        ),
        (format!("{TO_THE_BUILD} object"), "plan"),
        (format!("{TO_THE_BUILD} tiny green"), "review"),
        ("prepared trivial record record work green".into(), "review"),
        (
            "prepared trivial record record tiny green pass hold record record land landed".into(),
            "Merged",
        ),
        (
            "prepared trivial record record tiny green fail hold work green".into(),
            "review",
        ),
        ("prepared trivial record record big".into(), "freeze"),
    ];
    for (script, expected) in cases {
        assert_eq!(play(built_in("five-roles"), &script), expected, "{script}");
    }
}

#[test]
fn no_gate_opens_while_anything_that_it_needs_is_lacking() {
    let (whole, mut tried) = (built_in("five-roles"), BTreeSet::new());
    for gate in whole.stages.iter().flat_map(|stage| &stage.gate) {
        for need in gate.needs.iter().filter(|need| need.to_string() != "log") {
            let mut run = Run::new(whole.clone(), Vec::new());
            // The stages still run, and leave out this one thing.
            for stage in run
                .workflow
                .stages
                .iter_mut()
                .filter(|stage| stage.provides(need))
            {
                match need {
                    Need::Label { by, .. } => stage
                        .signers
                        .iter_mut()
                        .filter(|it| *it == by)
                        .for_each(|it| *it = "somebody".into()),
                    Need::Document { .. } => stage.document = None,
                }
            }
            run.workflow
                .stages
                .iter_mut()
                .for_each(|stage| drop(stage.gate.take_if(|other| other != gate)));
            let script = format!("{TO_THE_BUILD} {TO_THE_MERGE}");
            let _ = script
                .split(' ')
                .try_for_each(|word| run.apply(event(&run, word)));
            let block = run
                .block
                .unwrap_or_else(|| panic!("{} opened without {need}", gate.name));
            assert_eq!(
                (block.why, block.detail),
                (Why::Gate, format!("{} needs: {need}", gate.name))
            );
            tried.insert(&gate.name);
        }
    }
    assert_eq!(Vec::from_iter(tried), ["G0", "G1", "G2", "G3", "G4"]);
}

#[test]
fn a_site_is_published_only_when_it_is_whole_and_confirmed() {
    let built = "order result result result result result allow result result accept";
    let cases = [
        (
            "children rework children accept result !publish allow publish",
            "Delivered",
        ),
        ("children accept result deny", "launch"),
        ("children accept result amend allow", "launch"),
        ("children accept result allow flop", "NotPublished"),
        (
            "children accept result allow flop unblock !publish allow publish",
            "Delivered",
        ),
        ("orphans", "Dependency"),
        (
            "orphans unblock accept result !allow !publish",
            "Incomplete([2])",
        ),
        (
            "children rework children rework children rework children rework",
            "Exhausted",
        ),
    ];
    for (script, expected) in cases {
        assert_eq!(
            play(built_in("site"), &format!("{built} {script}")),
            expected,
            "{script}"
        );
    }
}

/// What really happened, kept apart from the engine's own account of it.
#[derive(Default)]
struct Witness {
    green: BTreeSet<String>,
    reviewed: BTreeMap<String, usize>,
    needs_a_lead: BTreeSet<String>,
    allowed: BTreeSet<String>,
    has_unread: bool,
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    /// A crash or a halt is the run read back from its stored form, with its step begun again.
    #[test]
    fn it_always_ends_and_merges_only_what_is_proven(nth in 0..6usize, picks in prop::collection::vec((0..1000usize, any::<u8>()), 600)) {
        let mut run = Run::new(["trio", "trio", "five-roles", "site", "six-stage"].get(nth).map_or_else(|| workflow(PIPELINE), |name| built_in(name)), Vec::new());
        let (mut seen, mut from_outside) = (Witness::default(), 6);
        for (pick, luck) in picks {
            if luck % 16 == 0 {
                run = serde_json::from_str(&serde_json::to_string(&run).unwrap()).unwrap();
            }
            // Only people and the outside world could go on for ever, so only they are rationed.
            let is_outside = |word: &str| ["amend", "block", "unblock", "moved"].contains(&word);
            let mut words: Vec<_> = WORDS.into_iter().filter(|word| !is_outside(word) || from_outside > 0 && (luck < 40 || *word == "unblock")).collect();
            words.extend(["order", "green", "pass", "hold", "accept", "allow", "land"].repeat(2));
            let count = words.len();
            let mut shuffled = (0..count).map(|nth| words[(pick + nth * 59) % count]);
            let (commit, before) = (head(&run), run.moves);
            let Some(word) = shuffled.find(|word| run.apply(event(&run, word)).is_ok()) else { break };
            from_outside -= i32::from(is_outside(word));
            match word {
                "green" | "weak" => _ = seen.green.insert(commit.clone()),
                "hold" | "break" => *seen.reviewed.entry(commit.clone()).or_default() += 1,
                "ci" => _ = seen.needs_a_lead.insert(head(&run)),
                "allow" => _ = seen.allowed.insert(commit.clone()),
                "land" => {
                    prop_assert!(seen.green.contains(&commit) && !seen.has_unread);
                    prop_assert!(seen.reviewed.get(&commit).is_some_and(|reviews| *reviews > usize::from(run.is_high_risk())));
                    prop_assert!(seen.allowed.contains(&commit) || !seen.needs_a_lead.contains(&commit) && !run.is_high_risk());
                    prop_assert!(!run.work.findings.iter().any(Finding::blocks));
                }
                _ => {}
            }
            let is_read = run.moves > before && matches!(event(&run, word), Event::Submitted(..) | Event::ChildrenDone { .. });
            seen.has_unread = word == "amend" || seen.has_unread && !is_read;
            let is_merged = matches!(run.ending(), Some(Ending::Merged { .. }));
            prop_assert_eq!(is_merged, word == "landed");
        }
        prop_assert!(matches!(run.step(), Step::Rest), "{:?} after {} moves", run.step(), run.moves);
    }
}
