//! The end of a run: the merge gate, the merge itself and the deployment after it.
//!
//! The merge gate is the same for every workflow. Whatever route a file takes to its merge stage,
//! work merges only if it is verified and reviewed, and a lead has allowed any concerns.

use serde::{Deserialize, Serialize};

use super::{
    BlockReason, Check, Concern, Ending, Finding, FindingResolution, Phase, Proof, Question,
    ReworkReason, Verification, WorkflowRun, first_red,
};
use crate::config::MergeMode;
use crate::config::workflow::{StageOutcome, Target};

/// A move of the base branch from one commit to another. It is stored before it is made, so that
/// after a crash git can say whether it was.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PendingMerge {
    pub old: String,
    pub new: String,
    /// The checks that ran on `new`.
    pub checks: Vec<Check>,
    /// The branch's upstream, if each of the two has commits that the other lacks.
    pub diverged_from: Option<String>,
}

/// What a person still has to see to, although the task is done.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", content = "detail", rename_all = "snake_case")]
pub enum Trouble {
    /// `after_merge` has failed, or was cut short.
    NotDeployed,
    /// The base branch cannot be pushed to this upstream.
    Diverged(String),
}

/// How the project's `after_merge` went.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeployResult {
    Ran(Check),
    /// It was started and interrupted. It is never run twice.
    Unknown,
    /// The project has no such command.
    Nothing,
}

impl WorkflowRun {
    /// Leaves the run as it is only if the commit may be merged at once. Otherwise it sends the run
    /// back, blocks it, ends it or asks a lead.
    pub(super) fn enforce_merge_gate(&mut self) {
        if let Some(stage) = self.stage_to_read_amendment() {
            self.return_to_stage(stage);
            return;
        }

        let is_reviewed = self.work.proof.passed_reviews > 0
            && !self.work.findings.iter().any(Finding::is_blocking);
        let verification = match self.green_verification() {
            Some(verification) if is_reviewed && !verification.are_probes_pending => verification,
            _ => return self.block_as_unproven(),
        };

        let concerns = self.concerns();
        if self.needs_second_review()
            && let Some(stage) = self.progress.last_review_stage
        {
            self.return_to_stage(stage);
        } else if verification.checks.is_empty() && !self.goes_by_pull_request() {
            self.end(Ending::Unverified);
        } else if verification.merge == MergeMode::Branch {
            self.end(Ending::OnBranch);
        } else if !concerns.is_empty() && !self.work.proof.is_approved {
            self.progress.phase = Phase::AwaitingApproval(Question::Merge(concerns));
        }
    }

    /// The verification of the current commit, if there is one and none of its checks failed.
    pub(super) fn green_verification(&self) -> Option<&Verification> {
        let verification = self.work.proof.verification.as_ref();
        verification.filter(|verification| first_red(&verification.checks).is_none())
    }

    pub(super) fn block_as_unproven(&mut self) {
        let resume_at = self.progress.last_work_stage.map(Target::Stage);
        self.set_block(BlockReason::Unproven, "", resume_at);
    }

    /// Empty until the run has ended.
    pub fn troubles(&self) -> Vec<Trouble> {
        let mut troubles = Vec::new();
        let diverged_from = match self.ending() {
            Some(Ending::Merged { merge, deploy }) => {
                match deploy {
                    Some(DeployResult::Ran(check)) if check.is_green() => {}
                    Some(_) => troubles.push(Trouble::NotDeployed),
                    None => {}
                }
                &merge.diverged_from
            }
            Some(Ending::OnBranch) if let Some(base) = &self.work.base => &base.diverged_from,
            _ => &None,
        };
        troubles.extend(diverged_from.clone().map(Trouble::Diverged));
        troubles
    }

    /// The reasons why the commit needs a lead's approval to merge.
    pub fn concerns(&self) -> Vec<Concern> {
        let proof = &self.work.proof;
        let mut concerns = match &self.work.change {
            Some(change) => change.concerns.clone(),
            None => Vec::new(),
        };

        if let Some(verification) = &proof.verification {
            concerns.extend(verification.losses());
        }
        if self.is_high_risk() {
            concerns.push(Concern::HighRisk);
        }
        if let Some(bot) = &proof.accepted_by
            && self.work.authors.contains(bot)
        {
            concerns.push(Concern::OwnWork(bot.clone()));
        }
        for finding in &self.work.findings {
            if finding.case.is_some()
                && matches!(finding.closed, Some(FindingResolution::Dismissed(_)))
            {
                concerns.push(Concern::Overruled(finding.id.clone()));
            }
        }
        if let Some(verification) = &proof.verification
            && verification.merge == MergeMode::Ask
        {
            concerns.push(Concern::Confirm);
        }
        concerns
    }

    /// Whether the checks passed on exactly the commit that the base is to move to. Only a revert
    /// may merge without any check.
    pub(super) fn is_verified(&self, merge: &PendingMerge) -> bool {
        if merge.checks.is_empty() {
            return self.reverts.is_some();
        }
        let mut checks = merge.checks.iter();
        checks.all(|check| check.is_green() && check.commit == merge.new)
    }

    /// Sends the work back on its newer base.
    pub(super) fn on_returned(&mut self, base: String, commit: String, reason: ReworkReason) {
        let outcome = match reason {
            ReworkReason::Conflict(_) => StageOutcome::Conflict,
            _ => StageOutcome::Red,
        };
        self.move_to_base(base, commit, reason);
        self.leave_stage(outcome);
    }

    /// The old commit's proof does not count for the new one.
    pub(super) fn move_to_base(
        &mut self,
        new_base: String,
        new_commit: String,
        reason: ReworkReason,
    ) {
        if let Some(base) = &mut self.work.base {
            base.commit = new_base;
            base.red = None;
        }
        if let Some(change) = &mut self.work.change {
            change.commit = new_commit;
        }
        self.work.rework_reason = Some(reason);
        self.work.reviewed_commit = None;
        self.work.proof = Proof::default();
        self.remove_verdict_labels();
    }

    pub(super) fn on_merged(&mut self, merge: PendingMerge, deploys: bool) {
        self.add_outcome_labels(StageOutcome::Done);
        self.deploy_or_end(merge, deploys);
    }

    pub(super) fn deploy_or_end(&mut self, merge: PendingMerge, deploys: bool) {
        if deploys {
            self.progress.phase = Phase::Deploy {
                merge,
                has_begun: false,
            };
        } else {
            self.end(Ending::Merged {
                merge,
                deploy: None,
            });
        }
    }

    /// `after_merge` starts, either after the run's own merge or in a publish stage.
    pub(super) fn on_deploying(&mut self) {
        match &mut self.progress.phase {
            Phase::Deploy { has_begun, .. } => *has_begun = true,
            _ => self.progress.phase = Phase::Publishing,
        }
    }

    pub(super) fn on_deployed(&mut self, deploy: DeployResult) {
        match &self.progress.phase {
            Phase::Deploy { merge, .. } => self.end(Ending::Merged {
                merge: merge.clone(),
                deploy: Some(deploy),
            }),
            _ => self.on_publish_stage_ended(deploy),
        }
    }

    fn on_publish_stage_ended(&mut self, deploy: DeployResult) {
        self.progress.phase = Phase::Stage;
        self.outputs.published = Some(deploy.clone());

        // The stage before a publish stage asks a lead, so a second attempt is confirmed too.
        let ask_stage = Some(Target::Stage(self.progress.stage.saturating_sub(1)));
        match deploy {
            DeployResult::Ran(check) if !check.is_green() => {
                self.set_block(BlockReason::NotPublished, &check.output, ask_stage);
            }
            DeployResult::Unknown => self.set_block(BlockReason::NotPublished, "", ask_stage),
            DeployResult::Ran(_) | DeployResult::Nothing => self.leave_stage(StageOutcome::Done),
        }
    }
}
