//! Checks a workflow as a whole, so that every task on it ends and no work slips past its checks.
//! Most checks ask what can be reached if only some exits of the stages may be taken.

use super::{
    GateRequirement, Route, Stage, StageKind, StageOutcome, SubmissionKind, Target, Workflow,
};

/// A way to leave a stage.
#[derive(Clone, Copy, PartialEq)]
enum Exit<'a> {
    /// The stage ran, and ended in this outcome.
    Ran(StageOutcome, &'a Route),
    /// Its `when` or `unless` kept it from running.
    Skipped,
}

/// The error is a stage's index with its problem.
pub fn check(workflow: &Workflow) -> Result<(), (usize, String)> {
    for index in 0..workflow.stages.len() {
        check_stage(workflow, index).map_err(|problem| (index, problem))?;
    }
    Ok(())
}

fn check_stage(workflow: &Workflow, index: usize) -> Result<(), String> {
    let stage = &workflow.stages[index];
    check_reachable(workflow, index)?;
    check_loops_are_bounded(workflow, index)?;
    check_no_self_review(workflow, stage)?;
    check_gate_can_open(workflow, stage)?;
    check_work_comes_first(workflow, index)?;
    check_way_to_merge(workflow, index)?;
    check_publishing(workflow, index)?;
    if stage.document.is_some() && !workflow.uses_git() {
        return Err("documents go in with the merge, and there is none; use `artifact`".into());
    }
    Ok(())
}

fn check_reachable(workflow: &Workflow, index: usize) -> Result<(), &'static str> {
    let reachable = reachable_from(workflow, vec![Target::Stage(0)], |_, _| true);
    if !reachable.contains(&Target::Stage(index)) {
        return Err("nothing leads to this stage; name it in another's `on`, or remove it");
    }
    Ok(())
}

/// A route that is a list can be taken only so many times, so every loop needs one.
fn check_loops_are_bounded(workflow: &Workflow, index: usize) -> Result<(), &'static str> {
    let reachable = reachable_after(workflow, index, |_, exit| {
        matches!(exit, Exit::Skipped | Exit::Ran(_, Route::Always(_)))
    });
    if reachable.contains(&Target::Stage(index)) {
        return Err(
            "it is in a loop with no bound; write one way back as a list, like \
                    on.fail = [\"build\", \"build\"]",
        );
    }
    Ok(())
}

fn check_no_self_review(workflow: &Workflow, stage: &Stage) -> Result<(), String> {
    let Some(judge) = stage.bot_stage() else {
        return Ok(());
    };
    let role = &judge.role;
    if workflow.judged_by(stage).any(|judged| judged.role == *role) {
        return Err(format!(
            "the role `{role}` would review its own work; give this stage to another"
        ));
    }
    Ok(())
}

fn check_gate_can_open(workflow: &Workflow, stage: &Stage) -> Result<(), String> {
    let Some(gate) = &stage.gate else {
        return Ok(());
    };
    for requirement in &gate.needs {
        let is_declared = match requirement {
            GateRequirement::Document { name, .. } => workflow.documents.contains_key(name),
            GateRequirement::Label { .. } => true,
        };
        let is_provided = workflow
            .stages
            .iter()
            .any(|other| other.provides(requirement));
        if !is_declared || !is_provided {
            return Err(format!(
                "no stage gives `{requirement}`; write \"<label> by <role>\", \"<document>\" or \
                 \"final <document>\""
            ));
        }
    }
    Ok(())
}

/// A stage that checks, judges or merges work must not be reachable before there is any.
fn check_work_comes_first(workflow: &Workflow, index: usize) -> Result<(), &'static str> {
    let stage = &workflow.stages[index];
    let needs_work = matches!(stage.kind, StageKind::Verify | StageKind::Merge)
        || matches!(
            stage.submission_kind(),
            Some(SubmissionKind::Review | SubmissionKind::Ruling)
        );
    if !needs_work {
        return Ok(());
    }

    let without_work = reachable_from(workflow, vec![Target::Stage(0)], |stage, exit| {
        stage.submission_kind() != Some(SubmissionKind::Work)
            || matches!(exit, Exit::Skipped | Exit::Ran(StageOutcome::Objected, _))
    });
    if without_work.contains(&Target::Stage(index)) {
        return Err("it can come before any work; put a stage with submit = \"work\" before it");
    }
    Ok(())
}

/// Every way on from a stage that submits work must verify it, review it and merge it.
fn check_way_to_merge(workflow: &Workflow, index: usize) -> Result<(), &'static str> {
    if workflow.stages[index].submission_kind() != Some(SubmissionKind::Work) {
        return Ok(());
    }
    let reachable_without = |is_avoided: fn(&Stage) -> bool| {
        reachable_after(workflow, index, |stage, exit| {
            exit == Exit::Skipped || !is_avoided(stage)
        })
    };
    let is_merge = |target: &Target| match target {
        Target::Stage(index) => workflow.stages[*index].kind == StageKind::Merge,
        Target::Done => false,
    };

    let unmerged = reachable_without(|stage| stage.kind == StageKind::Merge);
    if unmerged.contains(&Target::Done) || !workflow.uses_git() {
        return Err(
            "its work can reach the end unmerged; lead every way to a stage with \
                    merge = true",
        );
    }
    let unverified = reachable_without(|stage| stage.kind == StageKind::Verify);
    if unverified.iter().any(is_merge) {
        return Err("its work can reach the merge unverified; put a stage with \
                    check = \"verify\" between them");
    }
    let unreviewed =
        reachable_without(|stage| stage.submission_kind() == Some(SubmissionKind::Review));
    if unreviewed.iter().any(is_merge) {
        return Err("its work can reach the merge unreviewed; put a stage with \
                    submit = \"review\" between them");
    }
    Ok(())
}

fn check_publishing(workflow: &Workflow, index: usize) -> Result<(), &'static str> {
    if workflow.stages[index].kind != StageKind::Publish {
        return Ok(());
    }
    if workflow.uses_git() {
        return Err("a workflow with a merge runs `after_merge` there; remove this stage");
    }
    if !is_behind_approval(workflow, index) {
        return Err(
            "only a lead can publish; put a stage with `ask` right before it, and no \
                    other way to it",
        );
    }
    Ok(())
}

/// Whether the only way to a stage is a lead's approval in the stage right before it.
fn is_behind_approval(workflow: &Workflow, index: usize) -> bool {
    let Some(previous) = workflow.stages[..index].last() else {
        return false;
    };
    let target = Target::Stage(index);
    let routes_to_it = workflow
        .stages
        .iter()
        .flat_map(|stage| stage.on.values())
        .filter(|route| route.targets().contains(&target))
        .count();

    routes_to_it == 1
        && !previous.can_be_skipped()
        && previous.on.get(&StageOutcome::Allow) == Some(&Route::Always(target))
}

/// The targets to which one stage leads through the exits that `may_take` allows.
fn successors(
    workflow: &Workflow,
    index: usize,
    may_take: &impl Fn(&Stage, Exit) -> bool,
) -> Vec<Target> {
    let stage = &workflow.stages[index];
    let mut targets = Vec::new();
    for (outcome, route) in &stage.on {
        if may_take(stage, Exit::Ran(*outcome, route)) {
            targets.extend_from_slice(route.targets());
        }
    }
    if stage.can_be_skipped() && may_take(stage, Exit::Skipped) {
        targets.push(workflow.target_after(index));
    }
    targets
}

/// What can be reached after leaving a stage. That includes the stage only if it is in a loop.
fn reachable_after(
    workflow: &Workflow,
    index: usize,
    may_take: impl Fn(&Stage, Exit) -> bool,
) -> Vec<Target> {
    reachable_from(workflow, successors(workflow, index, &may_take), may_take)
}

/// The targets in `pending`, and all that they lead to through the exits that `may_take` allows.
fn reachable_from(
    workflow: &Workflow,
    mut pending: Vec<Target>,
    may_take: impl Fn(&Stage, Exit) -> bool,
) -> Vec<Target> {
    let mut reached = Vec::new();
    while let Some(target) = pending.pop() {
        if reached.contains(&target) {
            continue;
        }
        reached.push(target);
        if let Target::Stage(index) = target {
            pending.extend(successors(workflow, index, &may_take));
        }
    }
    reached
}
