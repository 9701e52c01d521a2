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
pub use self::load::{check_file, load_scaffold};
pub use self::outcome::{StageOutcome, SubmissionKind};
use super::debate::DebateMode;

/// A home's workflows, by their names in lower case.
pub type Workflows = BTreeMap<String, Workflow>;

/// What the gateway itself knows of a task, for a stage's `when` and `unless`.
pub const FACTS: [&str; 4] = ["trivial", "one_file", "high_risk", "subtasks"];
/// The name of the document that the gateway writes, if a workflow declares it.
pub const LOG_DOCUMENT: &str = "log";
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
    pub kind: StageKind,
    /// Where each outcome leads.
    pub on: BTreeMap<StageOutcome, Route>,
    pub gate: Option<Gate>,
    /// The label for each outcome. The gateway signs it for each of `signers`; nobody else can.
    pub labels: BTreeMap<StageOutcome, String>,
    /// The stage's roles.
    pub signers: Vec<String>,
    /// The name of the document that it writes.
    pub document: Option<String>,
}

/// The labels and documents that must exist before a stage begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub name: String,
    pub needs: Vec<GateRequirement>,
    pub unless: Option<String>,
}

/// One thing that a gate requires.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GateRequirement {
    /// A label that the role `by` has signed.
    Label { name: String, by: String },
    /// A document. A final one is not marked as a draft.
    Document { name: String, is_final: bool },
}

/// What happens in a stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StageKind {
    /// A bot works, and submits what it has made.
    #[serde(rename = "turn")]
    Bot(BotStage),
    /// The project's `verify` commands run.
    Verify,
    /// A lead answers this question.
    Ask(String),
    /// Child tasks run side by side. The string is the workflow for those that name none.
    Parallel(ParallelTasks, Option<String>),
    Debate(DebateStage),
    /// The gateway records this text in the stage's document.
    Record(String),
    Merge,
    /// Runs the project's `after_merge`, which the merges of the child tasks have left out.
    Publish,
    /// Posts the review of a person's work. No file can name it.
    PostReview,
}

/// The settings of a stage that is a debate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DebateStage {
    pub mode: DebateMode,
    pub teams: Vec<String>,
    /// Without one, the task's title is the question.
    pub question: Option<String>,
}

/// Where the child tasks of a parallel stage come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ParallelTasks {
    /// The workflow lists them.
    Listed(Vec<ChildTaskSpec>),
    /// The subtasks of the work order.
    Subtasks,
    /// One for each open finding of P0 to P2.
    Fixes,
}

/// The settings of a stage that a bot does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BotStage {
    pub role: String,
    /// The role that stands in while nobody has `role`.
    #[serde(rename = "otherwise")]
    pub fallback_role: Option<String>,
    #[serde(rename = "form")]
    pub submission_kind: SubmissionKind,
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
pub struct ChildTaskSpec {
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
    Sequence(Vec<Target>),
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
            Self::Sequence(targets) => targets,
        }
    }
}

impl StageKind {
    /// The outcomes that such a stage can have. The one that means success comes first.
    pub fn outcomes(&self) -> &'static [StageOutcome] {
        match self {
            Self::Bot(bot_stage) => bot_stage.submission_kind.outcomes(),
            Self::Verify => &[StageOutcome::Green, StageOutcome::Red],
            Self::Ask(_) => &[StageOutcome::Allow, StageOutcome::Deny],
            Self::Parallel(..)
            | Self::Debate(_)
            | Self::Record(_)
            | Self::Publish
            | Self::PostReview => &[StageOutcome::Done],
            Self::Merge => &[
                StageOutcome::Done,
                StageOutcome::Conflict,
                StageOutcome::Red,
            ],
        }
    }
}

impl Stage {
    /// A stage with no conditions, routes, gate or labels.
    pub fn new(name: &str, kind: StageKind) -> Self {
        Self {
            name: name.into(),
            title: None,
            when: None,
            unless: None,
            kind,
            on: BTreeMap::new(),
            gate: None,
            labels: BTreeMap::new(),
            signers: Vec::new(),
            document: None,
        }
    }

    /// Whether this stage can produce what a gate requires.
    pub fn provides(&self, requirement: &GateRequirement) -> bool {
        match requirement {
            GateRequirement::Label { name, by } => {
                self.signers.contains(by) && self.has_label(name)
            }
            GateRequirement::Document { name, .. } => {
                let adds_to_log = name == LOG_DOCUMENT && self.bot_stage().is_some();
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
    pub fn child_workflows(&self) -> Vec<&String> {
        let StageKind::Parallel(tasks, default_workflow) = &self.kind else {
            return Vec::new();
        };
        let mut names = Vec::new();
        if let ParallelTasks::Listed(tasks) = tasks {
            names.extend(tasks.iter().filter_map(|task| task.workflow.as_ref()));
        }
        if let Some(name) = default_workflow {
            names.push(name);
        }
        names
    }

    pub fn bot_stage(&self) -> Option<&BotStage> {
        match &self.kind {
            StageKind::Bot(bot_stage) => Some(bot_stage),
            _ => None,
        }
    }

    pub fn submission_kind(&self) -> Option<SubmissionKind> {
        self.bot_stage().map(|bot_stage| bot_stage.submission_kind)
    }

    /// Whether this stage judges the work of `other`, which is the stage at `other_index`.
    fn is_judge_of(&self, other: &Stage, other_index: usize) -> bool {
        match (self.submission_kind(), other.submission_kind()) {
            (Some(SubmissionKind::Review), Some(SubmissionKind::Work)) => {
                // A review that is skipped after the reviewer's own fix does not judge that fix.
                let is_skipped = self
                    .unless
                    .as_ref()
                    .is_some_and(|label| other.has_label(label));
                !is_skipped
            }
            (Some(SubmissionKind::Decision), Some(SubmissionKind::Result)) => {
                match self.on.get(&StageOutcome::Rework) {
                    Some(route) => route.targets().contains(&Target::Stage(other_index)),
                    None => true,
                }
            }
            _ => false,
        }
    }
}

impl Workflow {
    pub fn uses_git(&self) -> bool {
        self.stages
            .iter()
            .any(|stage| matches!(stage.kind, StageKind::Merge | StageKind::PostReview))
    }

    pub fn bot_stages(&self) -> impl Iterator<Item = &BotStage> {
        self.stages.iter().filter_map(Stage::bot_stage)
    }

    /// The stage that does the task's main work. A task's owner takes its role.
    pub fn main_work_stage(&self) -> Option<&BotStage> {
        let first_of = |kind| {
            self.bot_stages()
                .find(|bot_stage| bot_stage.submission_kind == kind)
        };
        first_of(SubmissionKind::Work).or_else(|| first_of(SubmissionKind::Result))
    }

    /// The stages whose work `judge` reviews or decides on.
    pub fn judged_by<'a>(&'a self, judge: &'a Stage) -> impl Iterator<Item = &'a BotStage> {
        self.stages
            .iter()
            .enumerate()
            .filter(|(index, stage)| judge.is_judge_of(stage, *index))
            .filter_map(|(_, stage)| stage.bot_stage())
    }

    pub fn has_order_stage(&self) -> bool {
        let mut stages = self.bot_stages();
        stages.any(|stage| stage.submission_kind == SubmissionKind::Order)
    }

    pub fn has_publish_stage(&self) -> bool {
        self.stages
            .iter()
            .any(|stage| stage.kind == StageKind::Publish)
    }

    /// Where a stage leads when it is skipped.
    pub fn target_after(&self, stage: usize) -> Target {
        if stage + 1 < self.stages.len() {
            Target::Stage(stage + 1)
        } else {
            Target::Done
        }
    }
}

impl ChildTaskSpec {
    /// Each task may wait only for earlier ones, so that they cannot form a cycle.
    pub fn is_valid_list(tasks: &[Self]) -> bool {
        if !(1..=MAX_LIST_ITEMS).contains(&tasks.len()) {
            return false;
        }
        tasks.iter().enumerate().all(|(index, task)| {
            let waits_for_earlier = task.after.iter().all(|number| (1..=index).contains(number));
            waits_for_earlier && !task.request.trim().is_empty()
        })
    }
}

impl fmt::Display for GateRequirement {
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
