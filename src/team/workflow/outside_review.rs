//! A run that reviews a person's pull request or branch. It has no author, and changes nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Base, Change, RepositoryName, WorkflowRun};
use crate::config::workflow::{
    BotStage, Route, Stage, StageKind, SubmissionKind, Target, Workflow,
};

const PROMPT: &str = "This is a person's work, and your review is posted for them to read. There is \
                      no order or contract: hold the diff against what it says that it does. Give \
                      each finding the `path` and the `line` in the new file that it is about.";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutsideReview {
    /// A link, a number or a branch, as it was typed.
    pub asked: String,
    /// A member has typed that, and no model has chosen it. Only then may it be a stranger's work.
    pub is_named_by_member: bool,
    /// `None` until the gateway has looked that up.
    pub target: Option<ReviewTarget>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewTarget {
    pub title: String,
    pub branch: String,
    /// Or else by somebody without write access.
    pub is_from_fork: bool,
    pub pull_request: Option<ReviewedPullRequest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewedPullRequest {
    pub repository: RepositoryName,
    pub number: u64,
    pub url: String,
}

impl WorkflowRun {
    pub fn reviewing(asked: String, is_named_by_member: bool) -> Self {
        let reviewer = BotStage {
            role: "reviewer".into(),
            fallback_role: None,
            submission_kind: SubmissionKind::Review,
            prompt: Some(PROMPT.into()),
            model: None,
            writes: Vec::new(),
            max_lines: None,
            hand_off: false,
            artifact: None,
            checkout: false,
            lists_fixes: false,
        };
        let mut stages = vec![
            Stage::new("verify", StageKind::Verify),
            Stage::new("review", StageKind::Bot(reviewer)),
        ];
        // Whatever a stage finds is reported, so every outcome leads on.
        for (index, stage) in stages.iter_mut().enumerate() {
            for outcome in stage.kind.outcomes() {
                let route = Route::Always(Target::Stage(index + 1));
                stage.on.insert(*outcome, route);
            }
        }
        stages.push(Stage::new("post", StageKind::PostReview));

        let workflow = Workflow {
            name: "review".into(),
            description: String::new(),
            options: Vec::new(),
            documents: BTreeMap::new(),
            stages,
        };
        Self {
            reviews: Some(OutsideReview {
                asked,
                is_named_by_member,
                target: None,
            }),
            ..Self::new(workflow, Vec::new())
        }
    }

    pub fn review_target(&self) -> Option<&ReviewTarget> {
        self.reviews.as_ref()?.target.as_ref()
    }

    pub(super) fn on_review_target_found(
        &mut self,
        target: ReviewTarget,
        base: Base,
        change: Change,
    ) {
        if let Some(review) = &mut self.reviews {
            review.target = Some(target);
        }
        self.work.base = Some(base);
        self.work.change = Some(change);
    }
}
