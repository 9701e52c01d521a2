//! The definitions of workflows: the stages that a task goes through, and where each outcome leads.
//! They are read from `playbooks/workflows/`.
//!
//! A task stores the definition that it started with, so the serialized names of these types must
//! not change.

mod file;
mod load;
mod outcome;
mod soundness;
mod stage_table;
#[cfg(test)]
pub mod tests;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::file::parse;
pub(super) use self::load::{Context, load, load_instructions};
pub use self::load::{check_file, scaffold};
pub use self::outcome::{Form, Outcome};
use super::debate::Mode;

/// A home's workflows, by their names in lower case.
pub type Workflows = BTreeMap<String, Workflow>;

/// What the gateway itself knows of a task, for a stage's `when` and `unless`.
pub const FACTS: [&str; 4] = ["trivial", "one_file", "high_risk", "subtasks"];
/// The name of the document that the gateway writes, if a workflow declares it.
// RENAME LOG LOG_DOCUMENT
pub const LOG: &str = "log";
/// The limit for the targets of one route, and for the child tasks of one stage.
const MAX_LIST_ITEMS: usize = 10;

/// The stages that a task goes through, beginning with the first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workflow {
    pub name: String,
    pub description: String,
    /// Words that a person may give with a task, and that then count as facts.
    pub options: Vec<String>,
    /// The path of each document in the project, by its name. A path holds `{task}`, and may hold
    /// `{date}`.
    pub documents: BTreeMap<String, String>,
    /// Never empty.
    pub stages: Vec<Stage>,
}

/// One step of a workflow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub name: String,
    /// Its name in the fleet's language, if the file has a translation.
    pub title: Option<String>,
    /// The stage is skipped unless this fact, option or label holds.
    pub when: Option<String>,
    /// The stage is skipped if this fact, option or label holds.
    pub unless: Option<String>,
    #[serde(rename = "act")]
    // RENAME act kind
    pub act: Act,
    /// Where each outcome leads.
    pub on: BTreeMap<Outcome, Route>,
    pub gate: Option<Gate>,
    /// The label for each outcome. The gateway signs it for each of `signers`; nobody else can.
    pub labels: BTreeMap<Outcome, String>,
    /// The stage's roles.
    pub signers: Vec<String>,
    /// The name of the document that it writes.
    pub document: Option<String>,
}

/// The labels and documents that must exist before a stage begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub name: String,
    pub needs: Vec<Need>,
    pub unless: Option<String>,
}

/// One thing that a gate requires.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
// RENAME Need GateRequirement
pub enum Need {
    /// A label that the role `by` has signed.
    Label { name: String, by: String },
    /// A document. A final one is not marked as a draft.
    Document { name: String, is_final: bool },
}

/// What happens in a stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
// RENAME Act StageKind
pub enum Act {
    /// A bot works, and submits what it has made.
    #[serde(rename = "turn")]
    // RENAME Turn Bot
    Turn(Turn),
    /// The project's `verify` commands run.
    Verify,
    /// A lead answers this question.
    Ask(String),
    /// Child tasks run side by side. The string is the workflow for those that name none.
    Parallel(Parts, Option<String>),
    Debate(Motion),
    /// The gateway records this text in the stage's document.
    Record(String),
    Merge,
    /// Runs the project's `after_merge`, which the merges of the child tasks have left out.
    Publish,
}

/// The settings of a stage that is a debate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
// RENAME Motion DebateStage
pub struct Motion {
    pub mode: Mode,
    pub teams: Vec<String>,
    /// Without one, the task's title is the question.
    pub question: Option<String>,
}

/// Where the child tasks of a parallel stage come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
// RENAME Parts ParallelTasks
pub enum Parts {
    /// The workflow lists them.
    Listed(Vec<Branch>),
    /// The subtasks of the work order.
    Subtasks,
    /// One for each open finding of P0 to P2.
    Fixes,
}

/// The settings of a stage that a bot does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
// RENAME Turn BotStage
pub struct Turn {
    pub role: String,
    /// The role that stands in while nobody has `role`.
    #[serde(rename = "otherwise")]
    // RENAME otherwise fallback_role
    pub otherwise: Option<String>,
    #[serde(rename = "form")]
    // RENAME form submission_kind
    pub form: Form,
    /// Added to the instructions for its kind of submission.
    pub prompt: Option<String>,
    pub model: Option<String>,
    /// If any are listed, the only paths that its work may change.
    pub writes: Vec<String>,
    pub max_lines: Option<usize>,
    /// Whether the bot must name who is next.
    pub hand_off: bool,
    /// A file that its result must include.
    pub artifact: Option<String>,
    /// Whether it works in a copy of the project's newest commit, although the workflow has no
    /// merge.
    pub checkout: bool,
    /// Whether its rework is done by child tasks, one for each fix that it lists.
    pub lists_fixes: bool,
}

/// One child task of a parallel stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
// RENAME Branch ChildTaskSpec
pub struct Branch {
    pub request: String,
    pub workflow: Option<String>,
    pub lane: Option<String>,
    /// The earlier tasks of the list that it waits for, counted from 1.
    #[serde(default)]
    pub after: Vec<usize>,
    #[serde(default)]
    pub priority: i32,
}

/// Where an outcome leads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Always(Target),
    /// The first target the first time, and so on. After the last, the task blocks.
    #[serde(rename = "in_turn")]
    // RENAME InTurn Sequence
    InTurn(Vec<Target>),
}

/// A stage, by its index, or the end of the task.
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
    /// The outcomes that such a stage can have. The one that means success comes first.
    pub fn outcomes(&self) -> &'static [Outcome] {
        match self {
            Self::Turn(bot_stage) => bot_stage.form.outcomes(),
            Self::Verify => &[Outcome::Green, Outcome::Red],
            Self::Ask(_) => &[Outcome::Allow, Outcome::Deny],
            Self::Parallel(..) | Self::Debate(_) | Self::Record(_) | Self::Publish => {
                &[Outcome::Done]
            }
            Self::Merge => &[Outcome::Done, Outcome::Conflict, Outcome::Red],
        }
    }
}

impl Stage {
    /// A stage with no conditions, routes, gate or labels.
    // RENAME plain new
    pub fn plain(name: &str, kind: Act) -> Self {
        Self {
            name: name.into(),
            title: None,
            when: None,
            unless: None,
            act: kind,
            on: BTreeMap::new(),
            gate: None,
            labels: BTreeMap::new(),
            signers: Vec::new(),
            document: None,
        }
    }

    /// Whether this stage can produce what a gate requires.
    pub fn provides(&self, requirement: &Need) -> bool {
        match requirement {
            Need::Label { name, by } => self.signers.contains(by) && self.has_label(name),
            Need::Document { name, .. } => {
                let adds_to_log = name == LOG && self.turn().is_some();
                self.document.as_ref() == Some(name) || adds_to_log
            }
        }
    }

    fn has_label(&self, name: &str) -> bool {
        self.labels.values().any(|label| label == name)
    }

    fn can_be_skipped(&self) -> bool {
        self.when.is_some() || self.unless.is_some()
    }

    /// The workflows that it names for its child tasks.
    // RENAME workflows child_workflows
    pub fn workflows(&self) -> Vec<&String> {
        let Act::Parallel(tasks, default_workflow) = &self.act else {
            return Vec::new();
        };
        let mut names = Vec::new();
        if let Parts::Listed(tasks) = tasks {
            names.extend(tasks.iter().filter_map(|task| task.workflow.as_ref()));
        }
        if let Some(name) = default_workflow {
            names.push(name);
        }
        names
    }

    // RENAME turn bot_stage
    pub fn turn(&self) -> Option<&Turn> {
        match &self.act {
            Act::Turn(bot_stage) => Some(bot_stage),
            _ => None,
        }
    }

    // RENAME form submission_kind
    pub fn form(&self) -> Option<Form> {
        self.turn().map(|bot_stage| bot_stage.form)
    }

    /// Whether this stage judges the work of `other`, which is the stage at `other_index`.
    fn is_judge_of(&self, other: &Stage, other_index: usize) -> bool {
        match (self.form(), other.form()) {
            (Some(Form::Review), Some(Form::Work)) => {
                // A review that is skipped after the reviewer's own fix does not judge that fix.
                let is_skipped = self
                    .unless
                    .as_ref()
                    .is_some_and(|label| other.has_label(label));
                !is_skipped
            }
            (Some(Form::Decision), Some(Form::Result)) => match self.on.get(&Outcome::Rework) {
                Some(route) => route.targets().contains(&Target::Stage(other_index)),
                None => true,
            },
            _ => false,
        }
    }
}

impl Workflow {
    pub fn uses_git(&self) -> bool {
        self.stages.iter().any(|stage| stage.act == Act::Merge)
    }

    // RENAME turns bot_stages
    pub fn turns(&self) -> impl Iterator<Item = &Turn> {
        self.stages.iter().filter_map(Stage::turn)
    }

    /// The stage that does the task's main work. A task's owner takes its role.
    // RENAME maker main_work_stage
    pub fn maker(&self) -> Option<&Turn> {
        let first_of = |kind| self.turns().find(|bot_stage| bot_stage.form == kind);
        first_of(Form::Work).or_else(|| first_of(Form::Result))
    }

    /// The stages whose work `judge` reviews or decides on.
    pub fn judged_by<'a>(&'a self, judge: &'a Stage) -> impl Iterator<Item = &'a Turn> {
        self.stages
            .iter()
            .enumerate()
            .filter(|(index, stage)| judge.is_judge_of(stage, *index))
            .filter_map(|(_, stage)| stage.turn())
    }

    // RENAME publishes has_publish_stage
    pub fn publishes(&self) -> bool {
        self.stages.iter().any(|stage| stage.act == Act::Publish)
    }

    /// Where a stage leads when it is skipped.
    // RENAME after target_after
    pub fn after(&self, stage: usize) -> Target {
        if stage + 1 < self.stages.len() {
            Target::Stage(stage + 1)
        } else {
            Target::Done
        }
    }
}

impl Branch {
    /// Each task may wait only for earlier ones, so that they cannot form a cycle.
    // RENAME are_sound is_valid_list
    pub fn are_sound(tasks: &[Self]) -> bool {
        if !(1..=MAX_LIST_ITEMS).contains(&tasks.len()) {
            return false;
        }
        tasks.iter().enumerate().all(|(index, task)| {
            let waits_for_earlier = task.after.iter().all(|number| (1..=index).contains(number));
            waits_for_earlier && !task.request.trim().is_empty()
        })
    }
}

impl fmt::Display for Need {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label { name, by } => write!(formatter, "{name} by {by}"),
            Self::Document { name, is_final } => {
                let prefix = if *is_final { "final " } else { "" };
                write!(formatter, "{prefix}{name}")
            }
        }
    }
}
