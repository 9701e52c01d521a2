//! One task, as it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::desk::HandedIn;
use crate::base::time::Timestamp;
use crate::chat::{EpochSnapshot, Person, Place};
use crate::config::{Actor, BotId, Config, Spend, TaskId};
use crate::host::workspace::Workspace;
use crate::jobs::attachments::Attached;
use crate::jobs::{Pause, affinity};
use crate::store::{Placement, Result, Store};
use crate::team::workflow::{Ending, Event, Run};

pub(super) const TASKS: &str = "task:";

/// A task on the board. The groups of fields are flattened, so it is stored as a single JSON object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    /// Names its branch and folders. It is more than the number, so that a new store never takes
    /// over an old task's.
    pub slug: String,
    pub place: Place,
    pub project: Option<String>,
    pub run: Run,
    pub status: Status,
    pub pause: Option<Pause>,
    #[serde(flatten)]
    pub details: Details,
    #[serde(flatten)]
    pub schedule: Schedule,
    #[serde(flatten)]
    pub relations: Relations,
    #[serde(flatten)]
    pub lifecycle: Lifecycle,
    #[serde(flatten)]
    pub current_stage: StageState,
    #[serde(flatten)]
    pub reporting: Reporting,
}

/// What was asked for and by whom, and what has been added since.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Details {
    pub board: String,
    pub title: String,
    pub request: String,
    pub attached: Vec<Attached>,
    #[serde(rename = "by")]
    pub requester: Option<Person>,
    pub comments: Vec<Comment>,
    pub metadata: BTreeMap<String, String>,
}

/// What decides when a task starts, and which bot takes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schedule {
    pub lane: Option<String>,
    pub owner: Option<BotId>,
    /// The higher starts first.
    pub priority: i32,
    /// The tasks that it builds on.
    #[serde(rename = "after")]
    pub depends_on: Vec<TaskId>,
    /// Those of `depends_on` that have not ended.
    pub waits_for: Vec<TaskId>,
    /// Those of `depends_on` that ended with nothing to build on, of which people have been told.
    #[serde(rename = "excused")]
    pub acknowledged_dependencies: Vec<TaskId>,
}

/// A task's ties to the tasks that led to it, and to those that it led to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Relations {
    /// The task that waits for it.
    pub parent: Option<TaskId>,
    /// The tasks that its present stage has made.
    pub children: Vec<TaskId>,
    /// The first of the tasks that led to it, or else the task itself. The root task holds the
    /// budget and counts the tasks made, for all of them.
    #[serde(rename = "family")]
    pub root_task: TaskId,
    /// In a root task, how many tasks it has led to.
    pub tasks_made: usize,
    /// In a root task, what had been spent when it was last given a fresh budget.
    #[serde(rename = "forgiven")]
    pub budget_baseline: Spend,
    /// It is part of a task that publishes once a lead agrees, so its merge runs no `after_merge`.
    #[serde(rename = "holds_publication")]
    pub defers_publication: bool,
    pub reverted_by: Option<TaskId>,
}

/// When a task was created, started and ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lifecycle {
    pub created: Timestamp,
    #[serde(default)]
    pub left_backlog: Option<Timestamp>,
    pub has_started: bool,
    pub ended: Option<Timestamp>,
}

/// What the board keeps about the stage that a task is in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StageState {
    #[serde(rename = "step")]
    pub last_tool_call: Option<String>,
    /// How often the stage has been given a fresh context.
    pub refreshes: u8,
    /// What its worker is told when it goes on after a block.
    #[serde(rename = "was_blocked")]
    pub unblock_note: Option<String>,
    pub handed_in: Option<Box<HandedIn>>,
}

/// What has been written to a task's card and to its log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reporting {
    /// A fingerprint of what its card shows. Clearing it has the card brought up to date.
    #[serde(rename = "shown")]
    pub card_hash: String,
    pub log_length: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Backlog,
    Waiting,
    Ready,
    Running(Dispatch),
    /// Parked on an approval.
    Asking {
        approval: String,
        moves: u32,
    },
    /// Parked until the person who holds the stage submits.
    Awaiting {
        holder: Actor,
        moves: u32,
    },
    /// Its run is blocked, or has ended.
    Resting,
    Cancelled,
}

/// One step, handed to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dispatch {
    pub id: String,
    pub moves: u32,
    pub stamp: EpochSnapshot,
    /// A bot or the gateway. A person's stage is not dispatched.
    #[serde(rename = "bot")]
    pub actor: Actor,

    /// Its gateway is down, so it leaves its place among `max_parallel` to others.
    #[serde(default)]
    pub is_stranded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    Backlog,
    Waiting,
    Ready,
    Running,
    Blocked,
    Done,
    Unverified,
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comment {
    pub by: String,
    pub text: String,
    /// It is a person's, and so part of the work order. A worker's is only a note.
    pub amends: bool,
    pub attached: Option<Attached>,
}

/// One entry of a task's log.
#[derive(Serialize, Deserialize)]
pub struct LogEntry {
    pub at: Timestamp,
    pub stage: String,
    pub what: LogEvent,
    /// Those that it brought, each with its signer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogEvent {
    Event(Event),
    Comment(Comment),
    Note(String),
}

impl TaskState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Unverified | Self::Cancelled)
    }
}

impl Task {
    pub(super) fn key(id: TaskId) -> String {
        format!("{TASKS}{id:012}")
    }

    /// The document that says which dispatch may act for the task. Its name is also signalled when
    /// that changes.
    pub(super) fn warrant(id: TaskId) -> String {
        format!("warrant:{id}")
    }

    pub(super) fn log_key(&self) -> String {
        format!("task-log:{}", self.id)
    }

    pub async fn load(store: &Store, id: TaskId) -> Result<Option<Self>> {
        store.get(&Self::key(id)).await
    }

    pub async fn log(&self, store: &Store) -> Result<Vec<LogEntry>> {
        Ok(store
            .entries(&self.log_key(), 0, self.reporting.log_length)
            .await?
            .into_iter()
            .map(|(_, entry)| entry)
            .collect())
    }

    pub fn state(&self) -> TaskState {
        match (&self.status, self.run.ending()) {
            (Status::Cancelled, _) => TaskState::Cancelled,
            (Status::Backlog, _) => TaskState::Backlog,
            (_, Some(Ending::Unverified | Ending::Incomplete(_))) => TaskState::Unverified,
            (_, Some(_)) => TaskState::Done,
            _ if self.run.block.is_some() => TaskState::Blocked,
            (Status::Waiting, _) => TaskState::Waiting,
            (Status::Ready | Status::Resting, _) => TaskState::Ready,
            (Status::Running(_) | Status::Asking { .. } | Status::Awaiting { .. }, _) => {
                TaskState::Running
            }
        }
    }

    /// One that only waits for tasks of its own has never had a worker.
    pub fn has_begun(&self) -> bool {
        self.lifecycle.has_started
            || self.run.step_version > 0
            || !self.relations.children.is_empty()
    }

    pub fn can_be_built_on(&self) -> bool {
        matches!(
            self.run.ending(),
            Some(Ending::Merged { .. } | Ending::Delivered)
        )
    }

    pub fn dispatch(&self) -> Option<&Dispatch> {
        if let Status::Running(dispatch) = &self.status {
            Some(dispatch)
        } else {
            None
        }
    }

    /// How many things people have added to the work order.
    pub fn amendments(&self) -> u64 {
        self.details
            .comments
            .iter()
            .filter(|comment| comment.amends)
            .count() as u64
    }

    /// Names the gateway that has its files.
    pub(super) fn seat(&self) -> String {
        self.project.as_deref().map_or_else(
            || affinity::of_tasks(&self.place.chat),
            affinity::of_project,
        )
    }

    pub fn placement(&self) -> Placement {
        Placement::Pinned(self.seat())
    }

    pub fn branch(&self) -> String {
        format!("botfleet/task-{}", self.slug)
    }

    /// The worktree in which the work is done.
    pub(super) fn tree(&self, config: &Config) -> Workspace {
        self.folder(config, "tree", Vec::new())
    }

    pub(super) fn folder(&self, config: &Config, name: &str, readable: Vec<PathBuf>) -> Workspace {
        Workspace::new(
            &config.home,
            &format!("task/{}/{name}", self.slug),
            readable,
        )
    }

    /// Where its report and artifacts are kept, out of every bot's reach.
    pub fn records(&self, config: &Config) -> PathBuf {
        config.home.join("data/tasks").join(&self.slug)
    }

    /// By name, and of two with one name the later stage's last.
    pub fn artifacts(&self, config: &Config) -> Vec<PathBuf> {
        let mut seen = BTreeSet::new();
        let paths = self
            .run
            .outputs
            .results
            .iter()
            .flat_map(|(_, result)| result.kept_paths())
            .filter(|path| seen.insert(*path));
        let mut files: Vec<_> = paths
            .map(|path| self.artifact_folder(config).join(path))
            .collect();
        files.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
        files
    }

    pub(super) fn artifact_folder(&self, config: &Config) -> PathBuf {
        self.records(config).join("artifacts")
    }
}
