//! What a task has on file: documents, labels and hand-offs, and the gates that ask for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Flaw, HandOff, Run, Why};
use crate::config::workflow::{Form, LOG, Need, Outcome, Target};

/// Stands for a bot in what the gateway does itself.
pub const GATEWAY: &str = "gateway";

/// What comes with a submission, where its stage asks for it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Enclosure {
    pub document: Option<String>,
    pub next: Option<HandOff>,
    pub fixes: Vec<Flaw>,
    /// As the gateway saw it.
    pub read: Vec<String>,
    pub skills: Vec<String>,
    /// The name of the person who holds the role.
    pub person: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Papers {
    pub documents: BTreeMap<String, String>,
    pub labels: Vec<Label>,
    /// That of the last submission.
    pub hand_off: Option<HandOff>,
    /// The last thing that each stage submitted, in a few words, with its role.
    pub notes: Vec<(usize, String, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub name: String,
    pub by: String,
    stage: usize,
    /// Tells one signing from the next.
    moves: u32,
}

pub fn marks_a_draft(line: &str) -> bool {
    let words = line
        .to_lowercase()
        .replace(|c: char| c.is_whitespace() || "*_->#`".contains(c), "")
        .replace('：', ":");
    ["status:draft", "status:exploring", "状态:草稿"]
        .iter()
        .any(|mark| words.starts_with(mark))
}

impl Run {
    /// Returns whether the stage has a label for this outcome.
    pub(super) fn sign(&mut self, outcome: Outcome) -> bool {
        let (index, moves, stage) = (
            self.progress.stage,
            self.moves,
            &self.workflow.stages[self.progress.stage],
        );
        let Some(name) = stage.labels.get(&outcome) else {
            return false;
        };
        let label = |by: &String| Label {
            name: name.clone(),
            by: by.clone(),
            stage: index,
            moves,
        };
        self.outputs
            .papers
            .labels
            .extend(stage.signers.iter().map(label));
        true
    }

    /// What was said of one commit does not hold for the next.
    pub(super) fn void_verdicts(&mut self) {
        let stages = &self.workflow.stages;
        self.outputs.papers.labels.retain(|label| {
            !matches!(
                stages[label.stage].form(),
                Some(Form::Review | Form::Ruling)
            )
        });
    }

    fn has(&self, need: &Need) -> bool {
        match need {
            Need::Label { name, by } => self
                .outputs
                .papers
                .labels
                .iter()
                .any(|label| label.name == *name && label.by == *by),
            Need::Document { name, .. } if name == LOG => self.progress.last_turn.is_some(),
            Need::Document { name, is_final } => self
                .outputs
                .papers
                .documents
                .get(name)
                .is_some_and(|text| !is_final || !text.lines().any(marks_a_draft)),
        }
    }

    /// Called on entering a stage, which also takes back what it signed before. Blocks the task if
    /// its gate is shut.
    pub(super) fn pass_gate(&mut self) -> bool {
        let (index, moves) = (self.progress.stage, self.moves);
        self.outputs
            .papers
            .labels
            .retain(|label| label.stage != index);
        let gate = self
            .stage()
            .gate
            .clone()
            .filter(|gate| !gate.unless.as_ref().is_some_and(|fact| self.holds(fact)));
        let Some(gate) = gate else { return true };
        let lacking: Vec<_> = gate.needs.iter().filter(|need| !self.has(need)).collect();
        let Some(first) = lacking.first() else {
            self.outputs.papers.labels.push(Label {
                name: gate.name,
                by: GATEWAY.into(),
                stage: index,
                moves,
            });
            return true;
        };
        let givers = || {
            self.workflow
                .stages
                .iter()
                .enumerate()
                .filter(|(_, stage)| stage.provides(first))
                .map(|(nth, _)| nth)
        };
        let giver = givers()
            .rfind(|nth| *nth < index)
            .or_else(|| givers().next());
        let names: Vec<_> = lacking.iter().map(ToString::to_string).collect();
        self.stop(
            Why::Gate,
            &format!("{} needs: {}", gate.name, names.join(", ")),
            giver.map(Target::Stage),
        );
        false
    }
}
