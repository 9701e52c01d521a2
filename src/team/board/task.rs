//! One task, as it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::desk::HandedIn;
use crate::base::time::Timestamp;
use crate::chat::{Person, Place, Stamp};
use crate::config::{BotId, Config, Spend};
use crate::host::workspace::Workspace;
use crate::jobs::attachments::Attached;
use crate::jobs::{Pause, affinity};
use crate::store::{Placement, Result, Store};
use crate::team::workflow::{Ending, Event, Run};

pub(super) const TASKS: &str = "task:";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: u64,
    /// Names its branch and folders. It is more than the number, so that a new store never takes
    /// over an old task's.
    pub slug: String,
    pub board: String,
    pub title: String,
    pub request: String,
    pub attached: Vec<Attached>,
    pub place: Place,
    /// Who asked for it.
    pub by: Option<Person>,
    pub project: Option<String>,
    pub lane: Option<String>,
    pub owner: Option<BotId>,
    /// The higher starts first.
    pub priority: i32,
    /// The tasks that it builds on, and those of them that it is still waiting for.
    pub after: Vec<u64>,
    pub waits_for: Vec<u64>,
    /// The task that waits for it.
    pub parent: Option<u64>,
    /// The first task of those that led to it, which holds the budget and counts the tasks made for
    /// all.
    pub family: u64,

    pub tasks_made: usize,
    pub forgiven: Spend,
    pub comments: Vec<Comment>,
    pub metadata: BTreeMap<String, String>,
    pub created: Timestamp,
    #[serde(default)]
    pub left_backlog: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub reverted_by: Option<u64>,
    pub run: Run,
    pub status: Status,
    pub pause: Option<Pause>,
    /// The worker's latest tool call.
    pub step: Option<String>,
    /// How often the present stage has been given a fresh context.
    pub refreshes: u8,
    /// The tasks that its present stage has made.
    pub children: Vec<u64>,
    /// Those of `after` that ended with nothing to build on, of which people have been told.
    pub excused: Vec<u64>,
    /// What its worker is told when it goes on after a block.
    pub was_blocked: Option<String>,
    pub handed_in: Option<Box<HandedIn>>,
    /// It is part of a task that publishes once a lead agrees, so its merge runs no `after_merge`.
    pub holds_publication: bool,
    pub has_started: bool,
    /// A fingerprint of what its card shows. Clearing it has the card brought up to date.
    pub shown: String,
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
        holder: BotId,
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
    pub stamp: Stamp,
    /// `None` for a step of the gateway's own.
    pub bot: Option<BotId>,

    /// Its gateway is down, so it leaves its place among `max_parallel` to others.
    #[serde(default)]
    pub is_stranded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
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
pub struct Entry {
    pub at: Timestamp,
    pub stage: String,
    pub what: What,
    /// Those that it brought, each with its signer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum What {
    Event(Event),
    Comment(Comment),
    Note(String),
}

impl State {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Unverified | Self::Cancelled)
    }
}

impl Task {
    pub(super) fn key(id: u64) -> String {
        format!("{TASKS}{id:012}")
    }

    /// The document that says which dispatch may act for the task. Its name is also signalled when
    /// that changes.
    pub(super) fn warrant(id: u64) -> String {
        format!("warrant:{id}")
    }

    pub(super) fn log_key(&self) -> String {
        format!("task-log:{}", self.id)
    }

    pub async fn load(store: &Store, id: u64) -> Result<Option<Self>> {
        store.get(&Self::key(id)).await
    }

    pub async fn log(&self, store: &Store) -> Result<Vec<Entry>> {
        Ok(store
            .entries(&self.log_key(), 0, self.log_length)
            .await?
            .into_iter()
            .map(|(_, entry)| entry)
            .collect())
    }

    pub fn state(&self) -> State {
        match (&self.status, self.run.ending()) {
            (Status::Cancelled, _) => State::Cancelled,
            (Status::Backlog, _) => State::Backlog,
            (_, Some(Ending::Unverified | Ending::Incomplete(_))) => State::Unverified,
            (_, Some(_)) => State::Done,
            _ if self.run.block.is_some() => State::Blocked,
            (Status::Waiting, _) => State::Waiting,
            (Status::Ready | Status::Resting, _) => State::Ready,
            (Status::Running(_) | Status::Asking { .. } | Status::Awaiting { .. }, _) => {
                State::Running
            }
        }
    }

    /// One that only waits for tasks of its own has never had a worker.
    pub fn has_begun(&self) -> bool {
        self.has_started || self.run.moves > 0 || !self.children.is_empty()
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
        self.comments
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
        Placement::At(self.seat())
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
            .flat_map(|(_, result)| result.kept())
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
