//! The state machine that takes a task through its workflow.
//!
//! It does no I/O. The board asks [`WorkflowRun::step`] what to do next, does it, and reports the
//! result as an [`Event`] to [`WorkflowRun::apply`].
//!
//! A workflow's file decides the order of the stages. What a merge needs is decided in `merge.rs`,
//! whatever the file says.
//!
//! A [`WorkflowRun`] is stored inside its task, and events are stored in the task's log, so the
//! serialized names of the fields and variants in this module must not change.

mod block;
mod cases;
mod documents;
mod error;
mod events;
mod evidence;
#[cfg(test)]
mod fake;
pub mod flags;
mod forge;
#[cfg(test)]
mod fuzz;
mod merge;
mod outside_review;
mod policy;
#[cfg(test)]
mod property_tests;
mod pull_request;
#[cfg(test)]
mod pull_request_tests;
mod review;
mod revision;
mod route;
mod step;
mod submission;
mod submit;
#[cfg(test)]
pub mod tests;
mod validation;
mod verification;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::block::{Block, BlockReason};
pub use self::cases::{CaseRun, ReviewReturn};
pub use self::documents::{Label, SubmissionExtras, TaskDocuments, is_draft_marker};
pub use self::error::{ApplyError, SubmissionError};
pub use self::events::Event;
pub use self::evidence::*;
pub use self::forge::*;
pub use self::merge::{DeployResult, PendingMerge, Trouble};
pub use self::outside_review::{OutsideReview, ReviewTarget, ReviewedPullRequest};
pub use self::policy::MergePolicy;
pub use self::step::Step;
pub use self::submission::*;
pub use self::verification::*;
use crate::config::workflow::{Stage, StageKind, StageOutcome, SubmissionKind, Target, Workflow};
use crate::config::{Actor, TaskId};

/// One task's passage through a workflow.
///
/// The groups of fields are flattened, so it is stored as a single JSON object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkflowRun {
    /// A copy, so that editing the workflow's file does not affect a task that has begun.
    pub workflow: Workflow,
    /// Those of the workflow's options that were given with the task.
    pub options: Vec<String>,
    /// The commit to revert, if a lead asked for that. Such a run does nothing else.
    #[serde(rename = "undoes")]
    pub reverts: Option<String>,
    /// The commit whose change is undone, if that is not `reverts` itself. A forge may have merged
    /// a pull request as several commits.
    pub reverted_change: Option<String>,
    /// Set if the run reviews a person's work, and does nothing else.
    #[serde(rename = "outside_review")]
    pub reviews: Option<OutsideReview>,
    #[serde(default)]
    pub forge: Box<ForgeState>,
    /// Set while the task cannot go on without a person.
    pub block: Option<Block>,
    /// Rises whenever a step ends, so that a worker can tell that its step is out of date.
    #[serde(rename = "moves")]
    pub step_version: u32,
    /// Rises whenever a bot is to start with a fresh context.
    #[serde(rename = "context")]
    pub context_version: u32,
    #[serde(flatten)]
    progress: Progress,
    #[serde(flatten)]
    pub plan: Plan,
    #[serde(flatten)]
    pub work: WorkState,
    #[serde(flatten)]
    pub outputs: Outputs,
}

/// Where a run stands in its workflow, and how it got there. Stages are given by their index.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Progress {
    stage: usize,
    phase: Phase,
    /// Where the run goes when it is unblocked, if not to the same stage.
    #[serde(rename = "way_out")]
    resume_at: Option<Target>,
    /// How often each bounded route has been taken, by its stage's name and its outcome.
    #[serde(rename = "taken")]
    route_counts: BTreeMap<String, usize>,
    /// The last stage that accepted a submission of any kind.
    #[serde(rename = "last_turn")]
    last_submission_stage: Option<usize>,
    #[serde(rename = "last_work")]
    last_work_stage: Option<usize>,
    #[serde(rename = "last_review")]
    last_review_stage: Option<usize>,
    /// A person has added to the work order since the last submission.
    #[serde(rename = "has_unread")]
    has_unread_amendment: bool,
    /// Set while the work order is being revised.
    stage_after_revision: Option<usize>,
}

/// What is to be built, and what a lead has agreed to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub order: Option<Order>,
    /// What rulings have added to the work order.
    pub amendments: Vec<String>,
    pub design: Option<Design>,
    pub objection: Option<Objection>,
    /// The stage that wrote the work order.
    #[serde(rename = "ordered_by")]
    order_stage: Option<usize>,
    pub is_order_approved: bool,
    #[serde(default)]
    is_order_by_person: bool,
    /// A person has added to the work order since it was written.
    #[serde(default)]
    is_order_outdated: bool,
    /// A lead has agreed beforehand that the tests among the design's files may change.
    tests_may_change: bool,
}

/// The task's commit, and how it has been judged.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkState {
    pub base: Option<Base>,
    pub change: Option<Change>,
    /// What the author wants the commit to say.
    pub commit_message: Option<String>,
    /// A person has added to the work order since that was written.
    #[serde(default)]
    is_message_outdated: bool,
    /// Everyone who has submitted work.
    pub authors: BTreeSet<Actor>,
    pub findings: Vec<Finding>,
    pub proof: Proof,
    /// The latest ruling.
    pub ruling: Option<Ruling>,
    #[serde(rename = "setback")]
    pub rework_reason: Option<ReworkReason>,
    /// The losses for which the work has gone back to its author.
    #[serde(default)]
    reported_losses: Vec<Concern>,
    /// The last commit before the current one that was reviewed, if it has the same base.
    pub reviewed_commit: Option<String>,
}

/// What the stages have produced, other than the commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outputs {
    /// The latest result of each stage that has one, with the stage's name.
    pub results: Vec<(String, StageResult)>,
    #[serde(rename = "papers")]
    pub documents: TaskDocuments,
    /// How the publish stage went.
    pub published: Option<DeployResult>,
    /// The subtasks that ended without their work being merged.
    #[serde(rename = "unmerged")]
    unmerged_subtasks: Vec<TaskId>,
}

/// How far the run has come within its current stage.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Phase {
    /// The first stage waits for the base to be chosen and checked.
    #[default]
    Prepare,
    /// The stage's own work is to be done.
    Stage,
    /// A review waits for its cases to be run.
    #[serde(rename = "cases")]
    AwaitingCases(Actor, Review),
    #[serde(rename = "consent")]
    AwaitingApproval(Question),
    #[serde(rename = "landing")]
    Merging(PendingMerge),
    /// The work is in a pull request, and waits for what happens there.
    Following,
    /// The pull request needs its author, who is to get the branch as it is now.
    CatchingUp,
    /// The forge has merged the pull request, as this commit.
    #[serde(rename = "merged_on_forge")]
    Landing(String),
    /// The work is merged, and the project's `after_merge` is to run.
    Deploy {
        #[serde(rename = "landing")]
        merge: PendingMerge,
        has_begun: bool,
    },
    /// A publish stage has started the project's `after_merge`.
    Publishing,
    Ended(Ending),
}

/// What a lead is asked to allow.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", content = "detail", rename_all = "snake_case")]
pub enum Question {
    /// The text of an `ask` stage.
    Stage(String),
    /// The design wants to change existing tests.
    ChangeTests,
    Merge(Vec<Concern>),
}

/// How a run ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Merged {
        #[serde(rename = "landing")]
        merge: PendingMerge,
        deploy: Option<DeployResult>,
    },
    /// The work is verified and reviewed, and left on its local branch.
    OnBranch,
    /// The work is left on its branch, because the project has no `verify`.
    Unverified,
    /// The work of these subtasks is not merged.
    Incomplete(Vec<TaskId>),
    /// The task had no commit of its own to make.
    Delivered,
    /// A person's work was reviewed.
    Reviewed,
}

impl WorkflowRun {
    pub fn new(workflow: Workflow, options: Vec<String>) -> Self {
        let mut run = Self {
            workflow,
            options,
            reverts: None,
            reverted_change: None,
            reviews: None,
            forge: Box::default(),
            block: None,
            step_version: 0,
            context_version: 0,
            progress: Progress::default(),
            plan: Plan::default(),
            work: WorkState::default(),
            outputs: Outputs::default(),
        };
        // Without git there is no base to prepare.
        if !run.workflow.uses_git() {
            run.go_to(Target::Stage(0));
        }
        run
    }

    /// A run that reverts `commit`. It is verified like any merge, and needs no bot.
    pub fn reverting(commit: String, change: Option<String>) -> Self {
        let workflow = Workflow {
            name: "revert".into(),
            description: String::new(),
            options: Vec::new(),
            documents: BTreeMap::new(),
            stages: vec![Stage::new("merge", StageKind::Merge)],
        };
        Self {
            reverts: Some(commit),
            reverted_change: change,
            ..Self::new(workflow, Vec::new())
        }
    }

    pub fn stage(&self) -> &Stage {
        &self.workflow.stages[self.progress.stage]
    }

    pub fn ending(&self) -> Option<&Ending> {
        match &self.progress.phase {
            Phase::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    /// Whether it is too late to change or cancel anything, because the merge or the publication
    /// has begun or the run has ended.
    pub fn is_irreversible(&self) -> bool {
        matches!(
            self.progress.phase,
            Phase::Merging(_)
                | Phase::Landing(_)
                | Phase::Deploy { .. }
                | Phase::Publishing
                | Phase::Ended(_)
        )
    }

    /// Starts the current step over, for a task that is taken up again after it was cancelled.
    pub fn restart_step(&mut self) {
        self.step_version += 1;
        self.context_version += 1;
        // Its pull request has been closed, so it needs one again.
        if self.is_following() {
            self.progress.phase = Phase::Stage;
        }
    }

    /// A bot may object to the design once, before any work is submitted.
    pub fn can_object(&self) -> bool {
        self.stage().on.contains_key(&StageOutcome::Objected)
            && self.plan.design.is_some()
            && self.plan.objection.is_none()
            && self.work.change.is_none()
    }

    pub fn is_high_risk(&self) -> bool {
        let design = self.plan.design.as_ref();
        let change = self.work.change.as_ref();
        design.is_some_and(|design| design.high_risk)
            || change.is_some_and(|change| change.is_risky)
    }

    /// The paths and globs of the tests that a lead has allowed to change.
    pub fn tests_that_may_change(&self) -> &[String] {
        match &self.plan.design {
            Some(design) if self.plan.tests_may_change => &design.files,
            _ => &[],
        }
    }

    /// Takes the message of a submission of work. One that it leaves out stays as it was, unless a
    /// person has changed the order since.
    pub fn set_commit_message(&mut self, work: &Work) {
        let given = work.commit_message.clone();
        let given = given.filter(|message| !message.trim().is_empty());
        if given.is_some() || self.work.is_message_outdated {
            self.work.commit_message = given;
        }
        self.work.is_message_outdated = false;
    }

    /// Whether `actor` must not hold a stage of this kind. Nobody reviews their own work.
    pub fn is_barred(&self, actor: &Actor, kind: SubmissionKind) -> bool {
        kind == SubmissionKind::Review && self.work.authors.contains(actor)
    }

    fn is_trivial(&self) -> bool {
        self.plan.order.as_ref().is_some_and(|order| order.trivial)
    }

    /// Evaluates a `when` or an `unless` of the workflow's file. A word that is not built in is
    /// true if the task has an option or a label of that name.
    fn has_fact(&self, fact: &str) -> bool {
        let order = self.plan.order.as_ref();
        let change = self.work.change.as_ref();
        match fact {
            "trivial" => self.is_trivial(),
            "one_file" => self.is_trivial() && change.is_some_and(|change| change.files == 1),
            "subtasks" => order.is_some_and(|order| !order.subtasks.is_empty()),
            "high_risk" => self.is_high_risk(),
            word => {
                let labels = &self.outputs.documents.labels;
                self.options.iter().any(|option| option == word)
                    || labels.iter().any(|label| label.name == word)
            }
        }
    }
}
