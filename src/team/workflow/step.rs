//! Works out what the board has to do next for a run.

use super::{Case, Finding, Order, PendingMerge, Phase, Question, Review, Severity, WorkflowRun};
use crate::config::workflow::{BotStage, ChildTaskSpec, DebateStage, ParallelTasks, StageKind};

/// How much of a finding goes into the request of the subtask that fixes it.
const MAX_FIX_TITLE_CHARS: usize = 200;
const MAX_FIX_EVIDENCE_CHARS: usize = 4000;

/// What is to be done next.
#[derive(Debug)]
pub enum Step<'a> {
    /// Choose the base and check it.
    Prepare,
    /// Let the holder of a role work until they submit.
    BotStage(&'a BotStage),
    /// Run the project's checks on the task's commit.
    Verify,
    /// Run a review's falsification cases.
    Cases(Vec<Case>),
    /// Ask a lead.
    Ask(&'a Question),
    /// Create these subtasks and wait for them.
    Spawn(Vec<ChildTaskSpec>),
    Debate(&'a DebateStage),
    /// Write the stage's document from this template.
    Record(&'a str),
    /// Merge the work, or push it. It holds a merge if one was begun, which may already have been made.
    Merge(Option<&'a PendingMerge>),
    /// Wait for what happens on the pull request. That takes no worker.
    Follow,
    /// Join the work with what people have pushed to its branch, and look for conflicts.
    CatchUp,
    /// Fetch this commit, which the forge has merged.
    Land(&'a str),
    PostReview,
    /// Run the project's `after_merge`. `commit` is `None` in a publish stage.
    Deploy {
        commit: Option<&'a str>,
        has_begun: bool,
    },
    /// Nothing: the run is blocked or has ended.
    Idle,
}

impl WorkflowRun {
    pub fn step(&self) -> Step<'_> {
        if self.block.is_some() {
            return Step::Idle;
        }
        match &self.progress.phase {
            Phase::Prepare => Step::Prepare,
            Phase::Stage => self.step_of_stage(),
            Phase::AwaitingCases(_, review) => Step::Cases(self.cases_to_run(review)),
            Phase::AwaitingApproval(question) => Step::Ask(question),
            Phase::Merging(merge) => Step::Merge(Some(merge)),
            Phase::Following => Step::Follow,
            Phase::CatchingUp => Step::CatchUp,
            Phase::Landing(commit) => Step::Land(commit),
            Phase::Deploy { merge, has_begun } => Step::Deploy {
                commit: Some(&merge.new),
                has_begun: *has_begun,
            },
            Phase::Publishing => Step::Deploy {
                commit: None,
                has_begun: true,
            },
            Phase::Ended(_) => Step::Idle,
        }
    }

    fn step_of_stage(&self) -> Step<'_> {
        match &self.stage().kind {
            StageKind::Bot(bot_stage) => Step::BotStage(bot_stage),
            StageKind::Verify => Step::Verify,
            StageKind::Merge => Step::Merge(None),
            StageKind::PostReview => Step::PostReview,
            StageKind::Debate(debate) => Step::Debate(debate),
            StageKind::Record(template) => Step::Record(template),
            StageKind::Publish => Step::Deploy {
                commit: None,
                has_begun: false,
            },
            StageKind::Parallel(parallel_tasks, default_workflow) => {
                let mut branches = self.branches(parallel_tasks);
                for branch in &mut branches {
                    if branch.workflow.is_none() {
                        branch.workflow = default_workflow.clone();
                    }
                }
                Step::Spawn(branches)
            }
            // Entering such a stage leads straight to its question, unless its gate is closed.
            StageKind::Ask(_) => Step::Idle,
        }
    }

    /// The subtasks that a parallel stage creates.
    fn branches(&self, parallel_tasks: &ParallelTasks) -> Vec<ChildTaskSpec> {
        match parallel_tasks {
            ParallelTasks::Listed(listed) => listed.clone(),
            ParallelTasks::Subtasks => match &self.plan.order {
                // An order that was not split is a single subtask.
                Some(order) if order.subtasks.is_empty() => vec![ChildTaskSpec {
                    request: format!("{}\n\n{}", order.title, order.goal),
                    ..ChildTaskSpec::default()
                }],
                Some(order) => order.branches(),
                None => Vec::new(),
            },
            ParallelTasks::Fixes => {
                let findings = self.work.findings.iter();
                let unfixed = findings.filter(|finding| finding.needs_fix());
                unfixed.map(branch_to_fix).collect()
            }
        }
    }

    /// The review's own cases, and those of the findings that it calls fixed.
    fn cases_to_run(&self, review: &Review) -> Vec<Case> {
        let mut cases = review.falsification.clone();
        for finding in &self.work.findings {
            if review.resolves(finding)
                && let Some(case) = &finding.case
                && !cases.contains(case)
            {
                cases.push(case.clone());
            }
        }
        cases
    }
}

/// The subtask that fixes `finding`. The worse the finding, the higher its priority.
fn branch_to_fix(finding: &Finding) -> ChildTaskSpec {
    let flaw = &finding.flaw;
    ChildTaskSpec {
        request: format!(
            "[{}] {:.MAX_FIX_TITLE_CHARS$}\n\n{:.MAX_FIX_EVIDENCE_CHARS$}",
            flaw.severity, flaw.title, flaw.evidence
        ),
        priority: Severity::P2 as i32 - flaw.severity as i32,
        ..ChildTaskSpec::default()
    }
}

impl Order {
    pub(super) fn branches(&self) -> Vec<ChildTaskSpec> {
        self.subtasks
            .iter()
            .map(|subtask| ChildTaskSpec {
                request: subtask.request.clone(),
                after: subtask.after.clone(),
                ..ChildTaskSpec::default()
            })
            .collect()
    }
}
