//! `playbooks/workflows/`: what a task goes through. A task stores the one that it started with.

mod file;
mod load;
mod soundness;
#[cfg(test)]
pub mod tests;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::file::read as parse;
pub use self::load::{check_file, scaffold};
pub(super) use self::load::{instructions, load};

use super::debate::Mode;

pub type Workflows = BTreeMap<String, Workflow>;

/// What the gateway knows of a task, for `when` and `unless`.
pub const FACTS: [&str; 4] = ["trivial", "one_file", "high_risk", "subtasks"];
/// The document that the gateway writes, if a workflow has one of this name.
pub const LOG: &str = "log";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    pub name: String,
    pub description: String,
    /// Words that a person may give with a task, and that then count as facts.
    pub options: Vec<String>,
    /// Each one's path in the project, which may hold `{task}` and `{date}`.
    pub documents: BTreeMap<String, String>,
    /// Never empty.
    pub stages: Vec<Stage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub name: String,
    /// In the fleet's language, if the file has it.
    pub title: Option<String>,
    pub when: Option<String>,
    pub unless: Option<String>,
    pub act: Act,
    pub on: BTreeMap<Outcome, Route>,
    pub gate: Option<Gate>,
    /// The gateway signs the outcome's label for each of `signers`, and nobody else can.
    pub labels: BTreeMap<Outcome, String>,
    pub signers: Vec<String>,
    /// The one that it writes.
    pub document: Option<String>,
}

/// What must be there before a stage begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub name: String,
    pub needs: Vec<Need>,
    pub unless: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    Label {
        name: String,
        by: String,
    },
    /// A final one is not marked as a draft.
    Document {
        name: String,
        is_final: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    Turn(Turn),
    Verify,
    /// A question for a lead.
    Ask(String),
    /// Tasks of its own, which run side by side, on this workflow unless they name one.
    Parallel(Parts, Option<String>),
    Debate(Motion),
    /// Bookkeeping, with the text of its document.
    Record(String),
    Merge,
    /// The project's `after_merge`, which the merges of its own tasks have left out.
    Publish,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Motion {
    pub mode: Mode,
    pub teams: Vec<String>,
    /// Without one, the task's title is the question.
    pub question: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parts {
    Listed(Vec<Branch>),
    /// Those of the work order.
    Subtasks,
    /// One for each open finding of P0 to P2.
    Fixes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub role: String,
    /// The role that stands in while nobody has that one.
    pub otherwise: Option<String>,
    pub form: Form,
    /// Added to the form's own instructions.
    pub prompt: Option<String>,
    pub model: Option<String>,
    /// If any are listed, the only paths that its work may change.
    pub writes: Vec<String>,
    pub max_lines: Option<usize>,
    /// It must name who is next.
    pub hand_off: bool,
    /// A file that its result must hold.
    pub artifact: Option<String>,
    /// It works in a copy of the project's newest commit, although the workflow makes none.
    pub checkout: bool,
    /// Its rework is done by tasks, one for each fix that it lists.
    pub lists_fixes: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Branch {
    pub request: String,
    pub workflow: Option<String>,
    pub lane: Option<String>,
    /// Earlier branches that it waits for, counted from 1.
    #[serde(default)]
    pub after: Vec<usize>,
    #[serde(default)]
    pub priority: i32,
}

/// What a bot's stage ends in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    Order,
    Design,
    Work,
    Review,
    /// On a commit and its findings.
    Ruling,
    /// On anything else.
    Decision,
    Result,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    Objected,
    /// A task that was called trivial turned out not to be.
    Outgrown,
    Green,
    Red,
    Pass,
    Fail,
    /// The reviewer did not accept a rebuttal.
    Disputed,
    Accept,
    Rework,
    /// Rework, by whoever judged.
    Fix,
    Allow,
    Deny,
    Conflict,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Always(Target),
    /// The first target the first time, and so on. After the last, the task blocks.
    InTurn(Vec<Target>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Stage(usize),
    Done,
}

impl Route {
    pub fn targets(&self) -> &[Target] {
        match self {
            Self::Always(target) => std::slice::from_ref(target),
            Self::InTurn(targets) => targets,
        }
    }
}

impl Act {
    /// The one that means success comes first.
    pub fn outcomes(&self) -> &'static [Outcome] {
        use Outcome::*;
        match self {
            Self::Turn(turn) => match turn.form {
                Form::Order | Form::Design | Form::Result => &[Done],
                Form::Work => &[Done, Objected, Outgrown],
                Form::Review => &[Pass, Fail, Disputed, Fix],
                Form::Ruling => &[Accept, Rework, Fix],
                Form::Decision => &[Accept, Rework],
            },
            Self::Verify => &[Green, Red],
            Self::Ask(_) => &[Allow, Deny],
            Self::Parallel(..) | Self::Debate(_) | Self::Record(_) | Self::Publish => &[Done],
            Self::Merge => &[Done, Conflict, Red],
        }
    }
}

impl Stage {
    pub fn plain(name: &str, act: Act) -> Self {
        let (title, when, unless, on, gate, labels, signers, document) = Default::default();
        Self {
            name: name.into(),
            title,
            when,
            unless,
            act,
            on,
            gate,
            labels,
            signers,
            document,
        }
    }

    pub fn provides(&self, need: &Need) -> bool {
        match need {
            Need::Label { name, by } => {
                self.signers.contains(by) && self.labels.values().any(|label| label == name)
            }
            Need::Document { name, .. } => {
                self.document.as_ref() == Some(name) || name == LOG && self.turn().is_some()
            }
        }
    }

    /// The workflows that its own tasks name.
    pub fn workflows(&self) -> Vec<&String> {
        match &self.act {
            Act::Parallel(Parts::Listed(all), usual) => all
                .iter()
                .flat_map(|it| &it.workflow)
                .chain(usual)
                .collect(),
            Act::Parallel(_, usual) => usual.iter().collect(),
            _ => Vec::new(),
        }
    }

    pub fn turn(&self) -> Option<&Turn> {
        if let Act::Turn(turn) = &self.act {
            Some(turn)
        } else {
            None
        }
    }

    pub fn form(&self) -> Option<Form> {
        self.turn().map(|turn| turn.form)
    }
}

impl Workflow {
    pub fn uses_git(&self) -> bool {
        self.stages.iter().any(|stage| stage.act == Act::Merge)
    }

    pub fn turns(&self) -> impl Iterator<Item = &Turn> {
        self.stages.iter().filter_map(Stage::turn)
    }

    /// The role whose work it is, which a task's owner takes.
    pub fn maker(&self) -> Option<&Turn> {
        [Form::Work, Form::Result]
            .into_iter()
            .find_map(|form| self.turns().find(|turn| turn.form == form))
    }

    /// The stages whose work a stage passes judgement on.
    pub fn judged_by<'a>(&'a self, judge: &'a Stage) -> impl Iterator<Item = &'a Turn> {
        let returns_to = judge.on.get(&Outcome::Rework).map(Route::targets);
        let is_judged = move |(index, made): &(usize, &Stage)| match (judge.form(), made.form()) {
            // A reviewer that has made a fix is passed over.
            (Some(Form::Review), Some(Form::Work)) => !made
                .labels
                .values()
                .any(|it| judge.unless.as_ref() == Some(it)),
            (Some(Form::Decision), Some(Form::Result)) => {
                returns_to.is_none_or(|it| it.contains(&Target::Stage(*index)))
            }
            _ => false,
        };
        self.stages
            .iter()
            .enumerate()
            .filter(is_judged)
            .filter_map(|(_, made)| made.turn())
    }

    pub fn publishes(&self) -> bool {
        self.stages.iter().any(|stage| stage.act == Act::Publish)
    }

    /// Where a stage leads when it is skipped.
    pub fn after(&self, stage: usize) -> Target {
        if stage + 1 < self.stages.len() {
            Target::Stage(stage + 1)
        } else {
            Target::Done
        }
    }
}

impl Form {
    pub const ALL: [Self; 7] = [
        Self::Order,
        Self::Design,
        Self::Work,
        Self::Review,
        Self::Ruling,
        Self::Decision,
        Self::Result,
    ];
}

impl fmt::Display for Form {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Need {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label { name, by } => write!(formatter, "{name} by {by}"),
            Self::Document { name, is_final } => {
                write!(formatter, "{}{name}", if *is_final { "final " } else { "" })
            }
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}
