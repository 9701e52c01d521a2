//! A task's documents, labels and hand-offs, and the stage gates that require them.
//!
//! A stage can write a document, and can earn labels for its outcome. A later stage's gate lists
//! the documents and labels that must be there before that stage begins.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{BlockReason, Flaw, NextTask, WorkflowRun};
use crate::config::Actor;
use crate::config::workflow::{
    GateRequirement, LOG_DOCUMENT, StageOutcome, SubmissionKind, Target,
};

/// A document is a draft if a line starts with one of these, ignoring case, spaces and Markdown.
const DRAFT_MARKERS: [&str; 3] = ["status:draft", "status:exploring", "状态:草稿"];

/// What comes with a submission, where its stage asks for it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SubmissionExtras {
    /// The text of the document that the stage writes.
    pub document: Option<String>,
    pub next: Option<NextTask>,
    /// The flaws that subtasks are to fix.
    pub fixes: Vec<Flaw>,
    /// What the gateway saw the bot read.
    pub read: Vec<String>,
    pub skills: Vec<String>,
    /// The name of the person who holds the role, if it is not a bot.
    pub person: Option<String>,
}

/// The documents of a task, with the labels and notes that its stages have left.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskDocuments {
    /// The text of each document, by its name.
    #[serde(rename = "documents")]
    pub texts: BTreeMap<String, String>,
    pub labels: Vec<Label>,
    /// The hand-off of the last submission.
    pub hand_off: Option<NextTask>,
    /// Each stage's last submission in a few words, as the stage's index, a role and the text.
    pub notes: Vec<(usize, String, String)>,
}

/// A mark that the gateway adds in a role's name when a stage ends, or in its own at a gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub name: String,
    /// The role in whose name it was added, or `gateway` for a gate's label. A role may have that
    /// name too, so this alone does not tell the two apart.
    pub by: String,
    stage: usize,
    /// Tells this label from an equal one that the stage earned on an earlier visit.
    #[serde(rename = "moves")]
    step_version: u32,
}

pub fn is_draft_marker(line: &str) -> bool {
    let plain = line
        .to_lowercase()
        .replace(|c: char| c.is_whitespace() || "*_->#`".contains(c), "")
        .replace('：', ":");
    DRAFT_MARKERS.iter().any(|marker| plain.starts_with(marker))
}

impl WorkflowRun {
    /// Does nothing if the current stage writes no document.
    pub(super) fn save_stage_document(&mut self, text: String) {
        if let Some(name) = self.stage().document.clone() {
            self.outputs.documents.texts.insert(name, text);
        }
    }

    /// Adds the stage's label for `outcome`, if it has one, once for each of its signers.
    pub(super) fn add_outcome_labels(&mut self, outcome: StageOutcome) {
        let Some(name) = self.stage().labels.get(&outcome).cloned() else {
            return;
        };
        for signer in self.stage().signers.clone() {
            self.add_label(name.clone(), signer);
        }
    }

    fn add_label(&mut self, name: String, by: String) {
        self.outputs.documents.labels.push(Label {
            name,
            by,
            stage: self.progress.stage,
            step_version: self.step_version,
        });
    }

    /// Takes back the labels that the current stage earned on an earlier visit.
    pub(super) fn remove_stage_labels(&mut self) {
        let labels = &mut self.outputs.documents.labels;
        labels.retain(|label| label.stage != self.progress.stage);
    }

    /// Takes back the labels of reviews and rulings, which hold only for the commit they judged.
    pub(super) fn remove_verdict_labels(&mut self) {
        self.outputs.documents.labels.retain(|label| {
            let kind = self.workflow.stages[label.stage].submission_kind();
            !matches!(kind, Some(SubmissionKind::Review | SubmissionKind::Ruling))
        });
    }

    /// Returns whether the current stage may begin. A gate that is passed leaves a label, and one
    /// that lacks something blocks the run.
    pub(super) fn pass_stage_gate(&mut self) -> bool {
        let Some(gate) = self.stage().gate.clone() else {
            return true;
        };
        if gate.unless.as_ref().is_some_and(|fact| self.has_fact(fact)) {
            return true;
        }

        let mut missing = gate.needs;
        missing.retain(|requirement| !self.is_met(requirement));
        let Some(first_missing) = missing.first() else {
            self.add_label(gate.name, Actor::Gateway.to_string());
            return true;
        };

        let names: Vec<_> = missing.iter().map(ToString::to_string).collect();
        let detail = format!("The gate {} needs: {}", gate.name, names.join(", "));
        let resume_at = self.stage_providing(first_missing).map(Target::Stage);
        self.set_block(BlockReason::Gate, &detail, resume_at);
        false
    }

    fn is_met(&self, requirement: &GateRequirement) -> bool {
        let documents = &self.outputs.documents;
        match requirement {
            GateRequirement::Label { name, by } => documents.labels.iter().any(|label| {
                // A gate's own label does not count for a role that is called `gateway`.
                let is_from_role = self.workflow.stages[label.stage].provides(requirement);
                is_from_role && label.name == *name && label.by == *by
            }),
            // The gateway writes the log, which has an entry from the first submission on.
            GateRequirement::Document { name, .. } if name == LOG_DOCUMENT => {
                self.progress.last_submission_stage.is_some()
            }
            GateRequirement::Document { name, is_final } => documents
                .texts
                .get(name)
                .is_some_and(|text| !is_final || !text.lines().any(is_draft_marker)),
        }
    }

    /// The nearest earlier stage that provides `requirement`, or else the first one that does.
    fn stage_providing(&self, requirement: &GateRequirement) -> Option<usize> {
        let stages = &self.workflow.stages;
        let earlier_stages = &stages[..self.progress.stage];
        earlier_stages
            .iter()
            .rposition(|stage| stage.provides(requirement))
            .or_else(|| stages.iter().position(|stage| stage.provides(requirement)))
    }
}
