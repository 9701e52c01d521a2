//! Plays scripts of events through the built-in workflows, and checks where each run ends up.
//! `fake.rs` says what the words of a script stand for.

pub use super::fake::event;

use super::*;
use crate::config::workflow::tests::{PIPELINE, built_in, workflow};
use crate::config::workflow::{Gate, GateRequirement, Route};

/// Applies each word's event, and expects an error for a word that starts with `!`. Returns the
/// run's block, its ending, its question or else its stage.
fn play(workflow: Workflow, script: &str) -> String {
    let mut run = WorkflowRun::new(workflow, Vec::new());
    for word in script.split_whitespace() {
        let applied = run.apply(event(&run, word.trim_start_matches('!')));
        assert_eq!(
            applied.is_err(),
            word.starts_with('!'),
            "{word} in {script}: {applied:?}"
        );
    }
    match (&run.block, run.ending(), run.step()) {
        (Some(block), ..) => block.reason.to_string(),
        (_, Some(Ending::Merged { .. }), _) => "Merged".into(),
        (_, Some(ending), _) => format!("{ending:?}"),
        (.., Step::Ask(question)) => format!("{question:?}"),
        _ => run.stage().name.clone(),
    }
}

#[test]
fn a_run_is_stored_as_one_flat_object_with_stable_keys() {
    let keys = "workflow options undoes stage phase block way_out moves context taken last_turn \
                last_work last_review has_unread order amendments design objection results ruling \
                setback base change authors findings proof papers published ordered_by \
                is_order_approved tests_may_change unmerged reported_losses reviewed_commit \
                commit_message is_message_outdated is_order_by_person is_order_outdated \
                stage_after_revision reverted_change outside_review forge";
    let json = serde_json::to_value(WorkflowRun::new(built_in("trio"), Vec::new())).unwrap();
    let stored = json.as_object().unwrap().keys().map(String::as_str);
    assert_eq!(
        BTreeSet::from_iter(stored),
        BTreeSet::from_iter(keys.split(' '))
    );
}

#[test]
fn a_new_policy_is_applied_before_the_merge_and_an_approval_covers_only_what_was_shown() {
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
fn the_trio_workflow_follows_its_routes() {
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
            "order design work weak work weak pass hold accept",
            "Merge([Tests([])])",
        ),
        (
            "order design work weak work weak pass hold accept deny unblock",
            "Merge([Tests([])])",
        ),
        ("order retest allow work green pass hold accept", "merge"),
        ("order retest deny unblock", "design"),
        (
            "order design ci green pass hold accept allow conflict ci green pass hold accept !land",
            "Merge([Protected([\"ci.yml\"])])",
        ),
        (
            "order design work green pass hold fix work green pass hold accept",
            "Merge([OwnWork(Bot(BotId(\"lead\")))])",
        ),
        (
            "order design work green pass hold accept amend !land order",
            "ruling",
        ),
        ("amend order", "design"),
        ("order design amend work", "order"),
        ("order design amend work amend order", "verify"),
        (
            "order design amend work block unblock order green",
            "review",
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
fn a_loss_goes_back_to_the_coder_once_and_then_to_a_lead() {
    let lost = "Merge([LostTests(TestNames { count: 1, names: [\"t\"] })])";
    let cases = [
        ("lose", "build"),
        ("lose work green pass hold accept", "merge"),
        ("lose work lose pass hold accept", lost),
        (
            "lose work lose pass hold accept allow land landed",
            "Merged",
        ),
        ("lose work weak", "build"),
        // It costs none of the three tries.
        ("red work red work lose", "build"),
        // The probes end during the review, or after it.
        ("pending probed pass hold accept", "merge"),
        ("pending pass !hold probed hold accept", "merge"),
        ("pending blind", "build"),
        ("pending pass blind", "build"),
        ("pending fail blind work green !forget", "review"),
        (
            "pending blind work pending blind pass hold accept",
            "Merge([CannotFail(\"t\")])",
        ),
        ("green !probed", "review"),
    ];
    for (script, expected) in cases {
        let script = format!("prepared order design work {script}");
        assert_eq!(play(built_in("trio"), &script), expected, "{script}");
    }
}

#[test]
fn a_review_whose_cases_are_useless_goes_back_to_its_reviewer() {
    let cases = [
        ("green pass idle", "review"),
        ("green pass typo", "review"),
        ("green proven typo", "review"),
        ("green pass typo pass idle pass hold", "ruling"),
        ("green pass typo pass idle pass idle", "Refused"),
        (
            "green pass idle pass idle pass idle unblock pass idle",
            "review",
        ),
        // The reviewer decides again, knowing that no test pins the change.
        ("pending unpinned pass hold", "review"),
        ("pending pass unpinned hold pass hold", "ruling"),
        ("pending unpinned fail hold", "build"),
    ];
    for (script, expected) in cases {
        let script = format!("prepared order design work {script}");
        assert_eq!(play(built_in("trio"), &script), expected, "{script}");
    }
}

#[test]
fn a_finding_and_the_case_that_proves_it_are_one_blocking_finding() {
    let mut run = WorkflowRun::new(built_in("trio"), Vec::new());
    for word in "prepared order design work green proven break".split(' ') {
        run.apply(event(&run, word)).unwrap();
    }
    let [finding] = &run.work.findings[..] else {
        panic!("{:?}", run.work.findings);
    };
    assert!(finding.is_blocking());
    assert_eq!(finding.case.as_ref().unwrap().command, "one");
}

#[test]
fn a_mended_base_costs_no_try() {
    let cases = [
        ("shaky order mended !mended design work !rebased", "verify"),
        ("shaky order design work red work red work rebased", "build"),
        ("shaky order design work rebased work !rebased", "verify"),
    ];
    for (script, expected) in cases {
        assert_eq!(play(built_in("trio"), script), expected, "{script}");
    }
}

#[test]
fn other_workflows_need_no_code_of_their_own() {
    assert_eq!(play(built_in("solo"), "half"), "Delivered");
    let script =
        "prepared !half result deny result allow children work green pass hold land landed";
    assert_eq!(play(workflow(PIPELINE), script), "Merged");
}

#[test]
fn red_or_failed_work_does_not_merge_even_if_a_workflow_leads_it_there() {
    let careless = PIPELINE
        .replace("on.red = [\"notes\"]", "on.red = 'review'")
        .replace("on.fail = [\"notes\"]", "on.fail = 'merge'");
    for script in ["red pass hold", "green fail hold"] {
        let script = format!("prepared result allow children work {script}");
        assert_eq!(play(workflow(&careless), &script), "Unproven", "{script}");
    }
}

const TO_THE_BUILD: &str = "prepared order record result design accept record";
const TO_THE_MERGE: &str = "work green pass hold pass hold accept record record";

#[test]
fn the_five_roles_workflow_follows_its_routes() {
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

/// A copy of `complete` whose stages all still run but do not provide `requirement`, and whose
/// only gate is `gate`.
fn workflow_without(requirement: &GateRequirement, gate: &Gate, complete: &Workflow) -> Workflow {
    let mut workflow = complete.clone();
    for stage in &mut workflow.stages {
        if stage.gate.as_ref() != Some(gate) {
            stage.gate = None;
        }
        if !stage.provides(requirement) {
            continue;
        }
        match requirement {
            GateRequirement::Label { by, .. } => {
                for signer in stage.signers.iter_mut().filter(|signer| *signer == by) {
                    *signer = "somebody".into();
                }
            }
            GateRequirement::Document { .. } => stage.document = None,
        }
    }
    workflow
}

#[test]
fn no_gate_opens_while_anything_that_it_needs_is_missing() {
    let complete = built_in("five-roles");
    let script = format!("{TO_THE_BUILD} {TO_THE_MERGE}");
    let mut tested_gates = BTreeSet::new();

    for gate in complete.stages.iter().flat_map(|stage| &stage.gate) {
        for requirement in gate
            .needs
            .iter()
            .filter(|requirement| requirement.to_string() != "log")
        {
            let mut run =
                WorkflowRun::new(workflow_without(requirement, gate, &complete), Vec::new());
            for word in script.split(' ') {
                if run.apply(event(&run, word)).is_err() {
                    break;
                }
            }

            let Some(block) = run.block else {
                panic!("{} opened without {requirement}", gate.name);
            };
            assert_eq!(block.reason, BlockReason::Gate);
            assert_eq!(
                block.detail,
                format!("The gate {} needs: {requirement}", gate.name)
            );
            tested_gates.insert(&gate.name);
        }
    }
    assert_eq!(Vec::from_iter(tested_gates), ["G0", "G1", "G2", "G3", "G4"]);
}

#[test]
fn a_gates_own_label_does_not_count_for_a_role_called_gateway() {
    let requirement = GateRequirement::Label {
        name: "OK".into(),
        by: "gateway".into(),
    };
    let gate = |name: &str, needs| Gate {
        name: name.into(),
        needs,
        unless: None,
    };
    let mut workflow = built_in("solo");
    workflow.stages = vec![
        Stage::new("first", StageKind::Record(String::new())),
        Stage::new("second", StageKind::Record(String::new())),
    ];
    workflow.stages[0]
        .on
        .insert(StageOutcome::Done, Route::Always(Target::Stage(1)));
    workflow.stages[0].gate = Some(gate("OK", Vec::new()));
    workflow.stages[1].gate = Some(gate("G", vec![requirement]));

    let is_blocked = |workflow: &Workflow| {
        // The labels must mean the same after they were stored.
        let stored = serde_json::to_value(WorkflowRun::new(workflow.clone(), Vec::new())).unwrap();
        assert_eq!(stored["papers"]["labels"][0]["by"], "gateway");
        let mut run: WorkflowRun = serde_json::from_value(stored).unwrap();
        run.apply(Event::Recorded(String::new())).unwrap();
        run.block.is_some()
    };
    assert!(is_blocked(&workflow));

    workflow.stages[0].signers = vec!["gateway".into()];
    workflow.stages[0]
        .labels
        .insert(StageOutcome::Done, "OK".into());
    assert!(!is_blocked(&workflow));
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
