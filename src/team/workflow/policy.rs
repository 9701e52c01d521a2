//! What a project's settings say of a merge. They can change at any time, so the gate is passed
//! again under the latest.

use serde::{Deserialize, Serialize};

use super::{Concern, Run, Step};
use crate::config::Merge;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    pub merge: Merge,
    pub is_risky: bool,
    /// The changed files that a lead must see.
    pub protected: Vec<String>,
}

impl Run {
    /// Whether a run that has come to its merge may make it under `policy`.
    pub fn may_merge_under(&self, policy: &Policy) -> bool {
        let mut run = self.clone();
        run.take_policy(policy.clone());
        matches!(run.step(), Step::Merge(_))
    }

    /// For the next time that the gate is reached.
    pub fn set_merge(&mut self, merge: Merge) {
        if let Some(verification) = &mut self.work.proof.verification {
            verification.merge = merge;
        }
    }

    pub(super) fn take_policy(&mut self, policy: Policy) {
        let was_high_risk = self.is_high_risk();
        self.set_merge(policy.merge);
        if let Some(change) = &mut self.work.change {
            let is_known = |file: &String| {
                change
                    .concerns
                    .iter()
                    .any(|it| matches!(it, Concern::Protected(known) if known.contains(file)))
            };
            let has_new_files = !policy.protected.iter().all(is_known);
            if has_new_files {
                change
                    .concerns
                    .retain(|concern| !matches!(concern, Concern::Protected(_)));
                change
                    .concerns
                    .insert(0, Concern::Protected(policy.protected));
            }
            change.is_risky |= policy.is_risky;
            // A lead's approval covers only what they were shown.
            if has_new_files || policy.is_risky && !was_high_risk {
                self.work.proof.is_approved = false;
            }
        }
        self.enter(self.progress.stage);
    }
}
