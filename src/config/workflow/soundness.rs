//! What must hold of a workflow as a whole, so that every task on it ends and no work slips past
//! its checks.

use super::{Act, Form, Need, Outcome, Route, Stage, Target, Workflow};

/// The error is a stage's index with its problem.
pub fn check(workflow: &Workflow) -> Result<(), (usize, String)> {
    let reached = reach(workflow, vec![Target::Stage(0)], |_, _| true);
    for (index, stage) in workflow.stages.iter().enumerate() {
        let problem = if !reached.contains(&Target::Stage(index)) {
            Some("nothing leads to this stage; name it in another's `on`, or remove it".into())
        } else if onward(workflow, index, is_unbounded).contains(&Target::Stage(index)) {
            Some(
                "it is in a loop with no bound; write one way back as a list, like on.fail = \
                 [\"build\", \"build\"]"
                    .into(),
            )
        } else {
            (own_judge(workflow, stage).or_else(|| shut_gate(workflow, stage))).or_else(|| {
                shortcut(workflow, index)
                    .or(misfit(workflow, index))
                    .map(String::from)
            })
        };
        problem.map_or(Ok(()), |problem| Err((index, problem)))?;
    }
    Ok(())
}

fn is_unbounded(_: &Stage, way: Option<(Outcome, &Route)>) -> bool {
    way.is_none_or(|(_, route)| matches!(route, Route::Always(_)))
}

fn own_judge(workflow: &Workflow, stage: &Stage) -> Option<String> {
    let judge = stage.turn()?;
    let is_author = workflow
        .judged_by(stage)
        .any(|made| made.role == judge.role);
    is_author.then(|| {
        format!(
            "the role `{}` would review its own work; give this stage to another",
            judge.role
        )
    })
}

fn shut_gate(workflow: &Workflow, stage: &Stage) -> Option<String> {
    let is_provided = |need: &&Need| {
        let is_declared =
            !matches!(need, Need::Document { name, .. } if !workflow.documents.contains_key(name));
        is_declared && workflow.stages.iter().any(|other| other.provides(need))
    };
    let lacking = stage
        .gate
        .as_ref()?
        .needs
        .iter()
        .find(|need| !is_provided(need))?;
    Some(format!(
        "no stage gives `{lacking}`; write \"<label> by <role>\", \"<document>\" or \"final \
         <document>\""
    ))
}

fn misfit(workflow: &Workflow, index: usize) -> Option<&'static str> {
    let (stage, here) = (&workflow.stages[index], Target::Stage(index));
    let leads_here = |other: &Stage| {
        other
            .on
            .values()
            .filter(|route| route.targets().contains(&here))
            .count()
    };
    let is_confirmed = index
        .checked_sub(1)
        .map(|before| &workflow.stages[before])
        .is_some_and(|before| {
            let is_certain = before.when.is_none() && before.unless.is_none();
            let is_the_only_way = workflow.stages.iter().map(leads_here).sum::<usize>() == 1;
            is_certain
                && is_the_only_way
                && before.on.get(&Outcome::Allow) == Some(&Route::Always(here))
        });
    match &stage.act {
        Act::Publish if workflow.uses_git() => {
            Some("a workflow with a merge runs `after_merge` there; remove this stage")
        }
        Act::Publish if !is_confirmed => Some(
            "only a lead can publish; put a stage with `ask` right before it, and no other way to \
             it",
        ),
        _ if stage.document.is_some() && !workflow.uses_git() => {
            Some("documents go in with the merge, and there is none; use `artifact`")
        }
        _ => None,
    }
}

fn shortcut(workflow: &Workflow, index: usize) -> Option<&'static str> {
    let stage = &workflow.stages[index];
    let is_merge = |target: &Target| matches!(target, Target::Stage(stage) if workflow.stages[*stage].act == Act::Merge);
    let merges_without = |gate: fn(&Stage) -> bool| {
        onward(workflow, index, |stage, way| way.is_none() || !gate(stage))
            .iter()
            .any(is_merge)
    };
    let needs_work = matches!(stage.act, Act::Verify | Act::Merge)
        || matches!(stage.form(), Some(Form::Review | Form::Ruling));
    let before_any_work = || {
        let has_not_built = |stage: &Stage, way: Option<(Outcome, &Route)>| {
            stage.form() != Some(Form::Work)
                || way.is_none_or(|(outcome, _)| outcome == Outcome::Objected)
        };
        reach(workflow, vec![Target::Stage(0)], has_not_built).contains(&Target::Stage(index))
    };
    match stage.form() {
        _ if needs_work && before_any_work() => {
            Some("it can come before any work; put a stage with submit = \"work\" before it")
        }
        Some(Form::Work) => {
            let ends_unmerged = onward(workflow, index, |stage, way| {
                stage.act != Act::Merge || way.is_none()
            });
            if ends_unmerged.contains(&Target::Done) || !workflow.uses_git() {
                Some(
                    "its work can reach the end unmerged; lead every way to a stage with merge = \
                     true",
                )
            } else if merges_without(|stage| stage.act == Act::Verify) {
                Some(
                    "its work can reach the merge unverified; put a stage with check = \"verify\" \
                     between them",
                )
            } else if merges_without(|stage| stage.form() == Some(Form::Review)) {
                Some(
                    "its work can reach the merge unreviewed; put a stage with submit = \
                     \"review\" between them",
                )
            } else {
                None
            }
        }
        _ => None,
    }
}

/// A way is an outcome with its route, or `None` for being skipped.
fn successors(
    workflow: &Workflow,
    index: usize,
    open: &impl Fn(&Stage, Option<(Outcome, &Route)>) -> bool,
) -> Vec<Target> {
    let stage = &workflow.stages[index];
    let routes = stage
        .on
        .iter()
        .filter(|(outcome, route)| open(stage, Some((**outcome, route))));
    let may_be_skipped = (stage.when.is_some() || stage.unless.is_some()) && open(stage, None);
    routes
        .flat_map(|(_, route)| route.targets())
        .copied()
        .chain(may_be_skipped.then(|| workflow.after(index)))
        .collect()
}

fn onward(
    workflow: &Workflow,
    index: usize,
    open: impl Fn(&Stage, Option<(Outcome, &Route)>) -> bool,
) -> Vec<Target> {
    reach(workflow, successors(workflow, index, &open), open)
}

fn reach(
    workflow: &Workflow,
    mut pending: Vec<Target>,
    open: impl Fn(&Stage, Option<(Outcome, &Route)>) -> bool,
) -> Vec<Target> {
    let mut reached = Vec::new();
    while let Some(target) = pending.pop() {
        if !reached.contains(&target) {
            reached.push(target);
            if let Target::Stage(index) = target {
                pending.extend(successors(workflow, index, &open));
            }
        }
    }
    reached
}
