//! The engine that takes a task through its workflow. Pure: it says what is next, and is told what
//! happened.
//!
//! A workflow's file decides the order of things. What a merge needs is decided here, whatever the
//! file says.

mod admission;
mod block;
mod events;
mod evidence;
pub mod flags;
#[cfg(test)]
mod fuzz;
mod papers;
mod policy;
mod route;
mod submission;
#[cfg(test)]
pub mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::block::{Block, Why};
pub use self::evidence::*;
pub use self::papers::{Enclosure, GATEWAY, Label, Papers, marks_a_draft};
pub use self::policy::Policy;
pub use self::submission::*;
use crate::config::workflow::{
    Act, Branch, Form, Motion, Outcome, Parts, Stage, Target, Turn, Workflow,
};
use crate::config::{BotId, Merge};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub workflow: Workflow,
    pub options: Vec<String>,
    /// Set if all that it does is take back this commit, on a lead's word.
    pub undoes: Option<String>,
    pub block: Option<Block>,
    /// Rises whenever what was being done is over.
    pub moves: u32,
    /// Rises whenever a bot is to start with a fresh context.
    pub context: u32,
    #[serde(flatten)]
    progress: Progress,
    #[serde(flatten)]
    pub plan: Plan,
    #[serde(flatten)]
    pub work: WorkState,
    #[serde(flatten)]
    pub outputs: Outputs,
}

/// Where a run stands in its workflow, and how it got there.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Progress {
    stage: usize,
    phase: Phase,
    /// Where it goes when it is unblocked, if not to the same stage.
    way_out: Option<Target>,
    /// How often each bounded route has been taken.
    taken: BTreeMap<String, usize>,
    /// The last stage that accepted a submission: of any form, of work, and of a review.
    last_turn: Option<usize>,
    last_work: Option<usize>,
    last_review: Option<usize>,
    /// A person has added to the work order since the last submission.
    has_unread: bool,
}

/// What is to be built, and what a lead has agreed to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub order: Option<Order>,
    /// What rulings have added to it.
    pub amendments: Vec<String>,
    pub design: Option<Design>,
    pub objection: Option<Objection>,
    /// The stage that wrote the order, and whether a lead has approved that.
    ordered_by: Option<usize>,
    is_order_approved: bool,
    /// A lead has agreed beforehand that the contract's tests may change.
    tests_may_change: bool,
}

/// The task's commit, and how it has been judged.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkState {
    pub base: Option<Base>,
    pub change: Option<Change>,
    pub authors: BTreeSet<BotId>,
    pub findings: Vec<Finding>,
    pub proof: Proof,
    pub ruling: Option<Ruling>,
    pub setback: Option<Setback>,
}

/// What the stages have produced, other than the commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outputs {
    /// The latest result of each stage that has one.
    pub results: Vec<(String, Completion)>,
    pub papers: Papers,
    pub published: Option<Deploy>,
    unmerged: Vec<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    #[default]
    Prepare,
    Stage,
    /// A review waits for its cases to be run.
    Cases(BotId, Review),
    Consent(Question),
    Landing(Landing),
    Deploy {
        landing: Landing,
        has_begun: bool,
    },
    /// `after_merge` has been started.
    Publishing,
    Ended(Ending),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", content = "detail", rename_all = "snake_case")]
pub enum Question {
    Stage(String),
    ChangeTests,
    Merge(Vec<Concern>),
}

/// A move of the base. It is stored before it is made, so that after a crash git can say whether it
/// was.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Landing {
    pub old: String,
    pub new: String,
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Merged {
        landing: Landing,
        deploy: Option<Deploy>,
    },
    /// Proven, and left for a pull request.
    OnBranch,
    /// On its branch, because the project has no `verify`.
    Unverified,
    /// The work of these tasks of its own is not merged.
    Incomplete(Vec<u64>),
    /// It had no commit of its own to make.
    Delivered,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deploy {
    Ran(Check),
    /// It was begun and cut short, and is not run twice.
    Unknown,
    /// The project has no such command.
    Nothing,
}

/// What is to be done now.
#[derive(Debug)]
pub enum Step<'a> {
    Prepare,
    Turn(&'a Turn),
    Verify,
    Cases(Vec<Case>),
    Ask(&'a Question),
    Spawn(Vec<Branch>),
    Debate(&'a Motion),
    Record(&'a str),
    /// With a move that may already have been made.
    Merge(Option<&'a Landing>),
    Deploy {
        commit: &'a str,
        has_begun: bool,
    },
    /// It is blocked, or has ended.
    Rest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Prepared(Base),
    Submitted(BotId, Box<Submission>, Box<Enclosure>),
    /// With its number and its verdict.
    Debated(u64, String),
    /// With the text of its document.
    Recorded(String),
    Verified(Verification),
    CasesRan(Vec<Check>),
    Answered {
        allowed: bool,
        by: String,
    },
    /// With those of them whose work is not on the base.
    ChildrenDone {
        unmerged: Vec<u64>,
    },
    /// The work now stands on a newer base, where it does not hold.
    Returned {
        base: String,
        commit: String,
        setback: Setback,
    },
    /// The project's settings have changed, and do not let it merge as it is.
    Held(Policy),
    /// The base has gained the same change from elsewhere.
    NothingToMerge,
    /// It was merged after the backup from which the store was restored.
    FoundMerged {
        landing: Landing,
        deploys: bool,
    },
    Landing(Landing),
    NotLanded,
    Landed {
        deploys: bool,
    },
    Deploying,
    Deployed(Deploy),
    /// The stage used up its steps while making progress.
    Refreshed,
    Amended,
    Blocked(Block),
    Unblocked {
        afresh: bool,
    },
}

impl Run {
    pub fn new(workflow: Workflow, options: Vec<String>) -> Self {
        let mut run = Self {
            workflow,
            options,
            undoes: None,
            block: None,
            moves: 0,
            context: 0,
            progress: Progress::default(),
            plan: Plan::default(),
            work: WorkState::default(),
            outputs: Outputs::default(),
        };
        if !run.workflow.uses_git() {
            run.go(Target::Stage(0));
        }
        run
    }

    /// A revert is verified like any merge, and needs no bot.
    pub fn undoing(commit: String) -> Self {
        let ((description, options, documents), stages) =
            (Default::default(), vec![Stage::plain("merge", Act::Merge)]);
        let workflow = Workflow {
            name: "revert".into(),
            description,
            options,
            documents,
            stages,
        };
        Self {
            undoes: Some(commit),
            ..Self::new(workflow, Vec::new())
        }
    }

    pub fn stage(&self) -> &Stage {
        &self.workflow.stages[self.progress.stage]
    }

    pub fn ending(&self) -> Option<&Ending> {
        if let Phase::Ended(ending) = &self.progress.phase {
            Some(ending)
        } else {
            None
        }
    }

    /// The base is moving or has moved, so it is too late to change or cancel anything.
    pub fn is_past_recall(&self) -> bool {
        matches!(
            self.progress.phase,
            Phase::Landing(_) | Phase::Deploy { .. } | Phase::Publishing | Phase::Ended(_)
        )
    }

    pub fn step(&self) -> Step<'_> {
        match (&self.progress.phase, &self.stage().act) {
            _ if self.block.is_some() => Step::Rest,
            (Phase::Ended(_), _) => Step::Rest,
            (Phase::Prepare, _) => Step::Prepare,
            (Phase::Cases(_, review), _) => Step::Cases(self.cases_of(review)),
            (Phase::Consent(question), _) => Step::Ask(question),
            (Phase::Landing(landing), _) => Step::Merge(Some(landing)),
            (Phase::Deploy { landing, has_begun }, _) => Step::Deploy {
                commit: &landing.new,
                has_begun: *has_begun,
            },
            (Phase::Stage, Act::Turn(turn)) => Step::Turn(turn),
            (Phase::Stage, Act::Verify) => Step::Verify,
            (Phase::Stage, Act::Merge) => Step::Merge(None),
            (Phase::Stage, Act::Debate(motion)) => Step::Debate(motion),
            (Phase::Stage, Act::Record(text)) => Step::Record(text),
            (Phase::Stage, Act::Publish) => Step::Deploy {
                commit: "",
                has_begun: false,
            },
            (Phase::Publishing, _) => Step::Deploy {
                commit: "",
                has_begun: true,
            },
            (Phase::Stage, Act::Parallel(parts, usual)) => {
                let on_its_workflow = |it: Branch| Branch {
                    workflow: it.workflow.or(usual.clone()),
                    ..it
                };
                Step::Spawn(
                    self.branches(parts)
                        .into_iter()
                        .map(on_its_workflow)
                        .collect(),
                )
            }
            // Its gate was shut.
            (Phase::Stage, Act::Ask(_)) => Step::Rest,
        }
    }

    fn branches(&self, parts: &Parts) -> Vec<Branch> {
        match (parts, &self.plan.order) {
            (Parts::Listed(listed), _) => listed.clone(),
            (Parts::Subtasks, Some(order)) if order.subtasks.is_empty() => {
                vec![Branch {
                    request: format!("{}\n\n{}", order.title, order.goal),
                    ..Branch::default()
                }]
            }
            (Parts::Subtasks, order) => order.iter().flat_map(Order::branches).collect(),
            (Parts::Fixes, _) => {
                let fix = |Finding { flaw, .. }: &Finding| Branch {
                    request: format!(
                        "[{:?}] {:.200}\n\n{:.4000}",
                        flaw.severity, flaw.title, flaw.evidence
                    ),
                    priority: Severity::P2 as i32 - flaw.severity as i32,
                    ..Branch::default()
                };
                self.work
                    .findings
                    .iter()
                    .filter(|it| it.needs_a_fix())
                    .map(fix)
                    .collect()
            }
        }
    }

    /// The review's own, and those of the findings that it calls fixed.
    fn cases_of(&self, review: &Review) -> Vec<Case> {
        let fixed = self
            .work
            .findings
            .iter()
            .filter(|it| review.resolved.iter().any(|id| it.is(id)));
        let mut cases = review.falsification.clone();
        for case in fixed.filter_map(|finding| finding.case.as_ref()) {
            cases.extend((!cases.contains(case)).then(|| case.clone()));
        }
        cases
    }

    /// For a task that is taken up again after it was cancelled.
    pub fn begin_step_afresh(&mut self) {
        (self.moves, self.context) = (self.moves + 1, self.context + 1);
    }

    pub fn may_object(&self) -> bool {
        self.stage().on.contains_key(&Outcome::Objected)
            && self.plan.design.is_some()
            && self.plan.objection.is_none()
            && self.work.change.is_none()
    }

    pub fn is_high_risk(&self) -> bool {
        self.plan
            .design
            .as_ref()
            .is_some_and(|design| design.high_risk)
            || self
                .work
                .change
                .as_ref()
                .is_some_and(|change| change.is_risky)
    }

    fn holds(&self, fact: &str) -> bool {
        match fact {
            "trivial" => self.plan.order.as_ref().is_some_and(|order| order.trivial),
            "one_file" => {
                self.holds("trivial")
                    && self
                        .work
                        .change
                        .as_ref()
                        .is_some_and(|change| change.files == 1)
            }
            "subtasks" => self
                .plan
                .order
                .as_ref()
                .is_some_and(|order| !order.subtasks.is_empty()),
            "high_risk" => self.is_high_risk(),
            word => self
                .options
                .iter()
                .chain(self.outputs.papers.labels.iter().map(|label| &label.name))
                .any(|it| it == word),
        }
    }

    /// Why the commit may not merge on the bots' word alone.
    pub fn concerns(&self) -> Vec<Concern> {
        let verification = self.work.proof.verification.as_ref();
        let is_weakened = |tests: &&OldTests| {
            tests.red.is_some() && !(self.plan.tests_may_change && tests.are_declared)
        };
        let tests = verification
            .and_then(|it| it.old_tests.as_ref())
            .filter(is_weakened)
            .map(|it| Concern::Tests(it.files.clone()));
        let own_work = self
            .work
            .proof
            .accepted_by
            .clone()
            .filter(|bot| self.work.authors.contains(bot))
            .map(Concern::OwnWork);
        let overruled = self
            .work
            .findings
            .iter()
            .filter(|it| it.case.is_some() && matches!(it.closed, Some(Closure::Dismissed(_))));
        (self
            .work
            .change
            .iter()
            .flat_map(|change| change.concerns.clone()))
        .chain(tests)
        .chain(self.is_high_risk().then_some(Concern::HighRisk))
        .chain(own_work)
        .chain(overruled.map(|finding| Concern::Overruled(finding.id.clone())))
        .chain(
            verification
                .filter(|it| it.merge == Merge::Ask)
                .map(|_| Concern::Confirm),
        )
        .collect()
    }

    /// Whether a bot that has submitted to this task may hold a stage of this form.
    pub fn bars(&self, bot: &BotId, form: Form) -> bool {
        form == Form::Review && self.work.authors.contains(bot)
    }
}

impl Order {
    fn branches(&self) -> Vec<Branch> {
        let branch = |it: &Subtask| Branch {
            request: it.request.clone(),
            after: it.after.clone(),
            ..Branch::default()
        };
        self.subtasks.iter().map(branch).collect()
    }
}
