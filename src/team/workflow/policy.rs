//! Applies a project's merge settings to a run. They can change at any time, so the merge gate is
//! checked again under the latest ones just before the merge.

use serde::{Deserialize, Serialize};

use super::{Change, Concern, Step, WorkflowRun};
use crate::config::MergeMode;

/// What the project's current settings say about one task's change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MergePolicy {
    pub merge: MergeMode,
    pub is_risky: bool,
    /// The changed files that a lead must see.
    pub protected: Vec<String>,
}

impl WorkflowRun {
    /// Whether a run that has come to its merge may make it under `policy`.
    pub fn can_merge_under(&self, policy: &MergePolicy) -> bool {
        let mut run = self.clone();
        run.apply_policy(policy.clone());
        matches!(run.step(), Step::Merge(_))
    }

    /// Takes effect the next time that the merge gate is checked.
    pub fn set_merge(&mut self, merge: MergeMode) {
        if let Some(verification) = &mut self.work.proof.verification {
            verification.merge = merge;
        }
    }

    pub(super) fn apply_policy(&mut self, policy: MergePolicy) {
        let becomes_high_risk = policy.is_risky && !self.is_high_risk();
        self.set_merge(policy.merge);

        if let Some(change) = &mut self.work.change {
            let mut protected = policy.protected.iter();
            let has_new_files = protected.any(|file| !change.is_listed_as_protected(file));
            if has_new_files {
                change.set_protected(policy.protected);
            }
            change.is_risky |= policy.is_risky;

            // A lead's approval covers only what they were shown.
            if has_new_files || becomes_high_risk {
                self.work.proof.is_approved = false;
            }
        }
        self.reenter_stage();
    }
}

impl Change {
    fn is_listed_as_protected(&self, file: &String) -> bool {
        self.concerns
            .iter()
            .any(|concern| matches!(concern, Concern::Protected(files) if files.contains(file)))
    }

    fn set_protected(&mut self, files: Vec<String>) {
        let concerns = &mut self.concerns;
        concerns.retain(|concern| !matches!(concern, Concern::Protected(_)));
        concerns.insert(0, Concern::Protected(files));
    }
}
