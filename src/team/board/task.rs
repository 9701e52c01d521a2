//! A task, as it is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::task_log::{Comment, LogEntry};
use crate::base::time::Timestamp;
use crate::chat::{EpochSnapshot, Person, Place};
use crate::config::{Actor, BotId, Config, Project, Spend, TaskId};
use crate::jobs::attachments::Attachments;
use crate::jobs::{Pause, affinity};
use crate::store::{Collection, Key, Placement, Result, Store};
use crate::team::workflow::{Block, Ending, SubmissionExtras, WorkflowRun};

pub(super) const TASKS: Collection<Task> = Collection::new("task:");
pub(super) const BRANCH_PREFIX: &str = "botfleet/task-";
const TASK_LOGS: Collection<LogEntry> = Collection::new("task-log:");
const DISPATCH_TOKENS: Collection<String> = Collection::new("warrant:");

/// A task on the board. The groups of fields are flattened, so it is stored as one JSON object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    /// The number with a random suffix, which names the task's branch and folders. The suffix keeps
    /// a task of a new store from taking over those of an old task with the same number.
    pub slug: String,
    pub place: Place,
    pub project: Option<String>,
    pub run: WorkflowRun,
    pub status: BoardStatus,
    /// Set by `/stop` or a spending limit. A paused task gets no worker. Neither [`BoardStatus`]
    /// nor [`TaskState`] has a variant for this.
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
    /// The name under which the task is listed. At first it is that of the task's project.
    pub board: String,
    pub title: String,
    pub request: String,
    pub attached: Vec<Attachments>,
    /// The chat's latest messages before it, which only an order stage gets.
    #[serde(default)]
    pub discussion: String,
    /// The links to a forge that members have typed for it. Only these let a stranger's words in.
    #[serde(default)]
    pub member_links: Vec<String>,
    #[serde(rename = "by")]
    pub requester: Option<Person>,
    pub comments: Vec<Comment>,
    pub metadata: BTreeMap<String, String>,
}

/// What decides when a task starts, and which bot takes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schedule {
    /// A configured group of bots, of which the least busy becomes the owner.
    pub lane: Option<String>,
    /// The bot that does the task's main work, in place of the role's usual holder.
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
    /// The branch to build on and merge into, as it was typed, if not the project's.
    pub branch: Option<String>,
    /// Its place in the merge queue, once it has come to its merge.
    pub merge_turn: Option<u64>,
}

/// A task's ties to the tasks that led to it, and to those that it led to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Relations {
    /// The task of which it is a subtask.
    pub parent: Option<TaskId>,
    /// The subtasks that its current stage has created.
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
    /// The task that mends what this one's review has found.
    pub mended_by: Option<TaskId>,
}

/// When a task was created, started and ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lifecycle {
    pub created: Timestamp,
    pub left_backlog: Option<Timestamp>,
    /// A step has been given to a worker or a person.
    pub has_started: bool,
    pub ended: Option<Timestamp>,
}

/// What the board keeps about the stage that a task is in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StageState {
    #[serde(rename = "step")]
    pub last_tool_call: Option<String>,
    /// Set while the model sends nothing: which try that is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub silent_try: Option<u32>,
    /// How often the stage has been given a fresh context.
    pub refreshes: u8,
    /// What its bot is told when it goes on after a block.
    #[serde(rename = "was_blocked")]
    pub unblock_note: Option<String>,
    pub handed_in: Option<Box<HandedIn>>,
}

/// Work that a person has committed to the task's branch, and that the gateway has yet to fetch.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "StoredHandedIn", into = "StoredHandedIn")]
pub struct HandedIn {
    pub person: Actor,
    pub summary: String,
    pub extras: SubmissionExtras,
}

type StoredHandedIn = (Actor, String, SubmissionExtras);

impl From<StoredHandedIn> for HandedIn {
    fn from((person, summary, extras): StoredHandedIn) -> Self {
        Self {
            person,
            summary,
            extras,
        }
    }
}

impl From<HandedIn> for StoredHandedIn {
    fn from(handed_in: HandedIn) -> Self {
        (handed_in.person, handed_in.summary, handed_in.extras)
    }
}

/// What has been written to a task's card and to its log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reporting {
    /// A fingerprint of what its card shows. Clearing it has the card brought up to date.
    #[serde(rename = "shown")]
    pub card_hash: String,
    pub log_length: u64,
    /// The slot of its BLOCKED card while that has buttons, with the block that it shows.
    pub blocked_card: Option<(String, Block)>,
}

/// Where the scheduler has put a task, and who has its current step. People see its [`TaskState`]
/// instead.
///
/// A pause is not a status. A task whose worker was stopped is `Ready`, and [`Task::pause`] keeps
/// it from being dispatched.
///
/// A status that holds a `step_version` is out of date once the task's run has a higher one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BoardStatus {
    Backlog,
    /// It waits for other tasks to end.
    Waiting,
    /// It gets a worker once one is free, unless it is paused.
    Ready,
    Running(Dispatch),
    /// It waits for a lead to answer the approval with this id.
    #[serde(rename = "asking")]
    AwaitingApproval {
        approval: String,
        #[serde(rename = "moves")]
        step_version: u32,
    },
    /// It waits for the person who holds the stage to submit.
    #[serde(rename = "awaiting")]
    AwaitingPerson {
        holder: Actor,
        #[serde(rename = "moves")]
        step_version: u32,
    },
    /// It waits for what happens on its pull request.
    Following,
    /// Its run is blocked, or has ended.
    #[serde(rename = "resting")]
    Idle,
    Cancelled,
}

/// One step, handed to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dispatch {
    pub id: String,
    #[serde(rename = "moves")]
    pub step_version: u32,
    /// Tells whether a `/stop` or a `/halt` has come since the step was dispatched.
    #[serde(rename = "stamp")]
    pub epoch_snapshot: EpochSnapshot,
    /// A bot or the gateway. A person's stage is not dispatched.
    #[serde(rename = "bot")]
    pub actor: Actor,
    /// The gateway that must do the step is down, so it does not count against `max_parallel`.
    pub is_stranded: bool,
}

/// How a task stands, as people see it. [`Task::state`] derives it from the task's [`BoardStatus`]
/// and its run.
///
/// `Running` means that the step is in somebody's hands, so it includes a task that awaits a person
/// or an approval. A task whose worker was stopped is `Ready`, and only [`Task::pause`] tells it
/// from one that waits for a free worker.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    Backlog,
    Waiting,
    Ready,
    Running,
    /// Its pull request is open.
    InReview,
    Blocked,
    Done,
    Unverified,
    Cancelled,
}

impl TaskState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Unverified | Self::Cancelled)
    }

    /// The spelling in briefs. The store and the templates use lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Backlog => "Backlog",
            Self::Waiting => "Waiting",
            Self::Ready => "Ready",
            Self::Running => "Running",
            Self::InReview => "In review",
            Self::Blocked => "Blocked",
            Self::Done => "Done",
            Self::Unverified => "Unverified",
            Self::Cancelled => "Cancelled",
        }
    }
}

impl Task {
    /// The id is padded, so that the keys sort by number.
    pub(super) fn key(id: TaskId) -> Key<Self> {
        TASKS.key(format_args!("{id:012}"))
    }

    /// The document that holds the id of the only dispatch that may act for the task. Its name is
    /// also the topic that is signalled to stop that dispatch's worker.
    pub(super) fn dispatch_token_key(id: TaskId) -> Key<String> {
        DISPATCH_TOKENS.key(id)
    }

    pub(super) fn log_key(&self) -> Key<LogEntry> {
        TASK_LOGS.key(self.id)
    }

    pub async fn load(store: &Store, id: TaskId) -> Result<Option<Self>> {
        store.get(&Self::key(id)).await
    }

    pub async fn log(&self, store: &Store) -> Result<Vec<LogEntry>> {
        let length = self.reporting.log_length;
        let entries = store.entries(&self.log_key(), 0, length).await?;
        Ok(entries.into_iter().map(|(_, entry)| entry).collect())
    }

    pub fn state(&self) -> TaskState {
        match (&self.status, self.run.ending()) {
            (BoardStatus::Cancelled, _) => TaskState::Cancelled,
            (BoardStatus::Backlog, _) => TaskState::Backlog,
            (_, Some(Ending::Unverified | Ending::Incomplete(_))) => TaskState::Unverified,
            (_, Some(_)) => TaskState::Done,
            (_, None) if self.run.block.is_some() => TaskState::Blocked,
            (BoardStatus::Waiting, None) => TaskState::Waiting,
            (BoardStatus::Following, None) => TaskState::InReview,
            (BoardStatus::Ready | BoardStatus::Idle, None) => TaskState::Ready,
            (
                BoardStatus::Running(_)
                | BoardStatus::AwaitingApproval { .. }
                | BoardStatus::AwaitingPerson { .. },
                None,
            ) => TaskState::Running,
        }
    }

    /// Whether anything has been done for it. Unlike `has_started`, this includes a task that has
    /// only created subtasks.
    pub fn has_begun(&self) -> bool {
        self.lifecycle.has_started
            || self.run.step_version > 0
            || !self.relations.children.is_empty()
    }

    /// Whether the task that takes its merge back is done.
    pub async fn is_reverted(&self, store: &Store) -> Result<bool> {
        let Some(id) = self.relations.reverted_by else {
            return Ok(false);
        };
        let revert = Self::load(store, id).await?;
        Ok(revert.is_some_and(|revert| revert.can_be_built_on()))
    }

    /// Whether it has ended with a result that a dependent task can use.
    pub fn can_be_built_on(&self) -> bool {
        matches!(
            self.run.ending(),
            Some(Ending::Merged { .. } | Ending::Delivered | Ending::Reviewed)
        )
    }

    /// Whether it has ended with finished work that is only on its own branch.
    pub(super) fn is_left_on_branch(&self) -> bool {
        matches!(
            self.run.ending(),
            Some(Ending::OnBranch | Ending::Unverified)
        )
    }

    /// The commit that was merged, or else the task's latest.
    pub(super) fn final_commit(&self) -> Option<&str> {
        match self.run.ending() {
            Some(Ending::Merged { merge, .. }) => Some(&merge.new),
            _ => Some(&self.run.work.change.as_ref()?.commit),
        }
    }

    /// The two commits between which its whole change lies.
    pub fn change_range(&self) -> Option<(String, &str)> {
        let run = &self.run;
        let commit = match &run.forge.merged_change {
            Some(change) => change,
            None => self.final_commit()?,
        };
        match &run.work.base {
            Some(base) if run.reviews.is_some() => Some((base.commit.clone(), commit)),
            _ => Some((format!("{commit}^"), commit)),
        }
    }

    /// The link to its own pull request, or to the one that it reviews.
    pub(super) fn pull_request_url(&self) -> Option<&str> {
        match (&self.run.forge.pull_request, self.run.review_target()) {
            (Some(own), _) => Some(&own.published.url),
            (None, Some(target)) => Some(&target.pull_request.as_ref()?.url),
            (None, None) => None,
        }
    }

    /// Whether the code that it runs is a stranger's.
    pub(super) fn is_from_fork(&self) -> bool {
        let target = self.run.review_target();
        target.is_some_and(|target| target.is_from_fork)
    }

    /// The branch that it merges into, if that is not the project's.
    pub(super) fn side_branch(&self) -> Option<&str> {
        let base = self.run.work.base.as_ref()?;
        base.is_side_branch.then_some(&base.branch)
    }

    pub(super) fn is_awaiting_approval(&self) -> bool {
        matches!(self.status, BoardStatus::AwaitingApproval { .. })
    }

    pub fn dispatch(&self) -> Option<&Dispatch> {
        match &self.status {
            BoardStatus::Running(dispatch) => Some(dispatch),
            _ => None,
        }
    }

    /// The bot to which the current step is dispatched.
    pub(super) fn working_bot(&self) -> Option<&BotId> {
        self.dispatch()?.actor.as_bot()
    }

    /// The comments with which people have added to the work order, oldest first.
    pub(super) fn amending_comments(&self) -> impl Iterator<Item = &Comment> {
        let comments = self.details.comments.iter();
        comments.filter(|comment| comment.is_amendment)
    }

    /// How many things people have added to the work order.
    pub fn amendment_count(&self) -> u64 {
        self.amending_comments().count() as u64
    }

    /// `None` if the task has no project, or if its project has been removed from `config`.
    pub(super) fn project_in<'c>(&self, config: &'c Config) -> Option<&'c Arc<Project>> {
        let project = config.project(self.project.as_deref()?)?;
        if self.is_from_fork() {
            return project.for_forks.as_ref();
        }
        Some(project)
    }

    /// The name under which the store records which gateway has the task's files.
    pub(super) fn affinity(&self) -> String {
        match &self.project {
            Some(project) => affinity::of_project(project),
            None => affinity::of_tasks(&self.place.chat),
        }
    }

    /// Where a job that needs the task's files must run.
    pub fn placement(&self) -> Placement {
        Placement::Pinned(self.affinity())
    }

    pub fn branch(&self) -> String {
        format!("{BRANCH_PREFIX}{}", self.slug)
    }

    /// A ref that keeps the task's commit reachable when its branch does not.
    pub(super) fn commit_ref(&self) -> String {
        format!("refs/botfleet/task-{}", self.slug)
    }
}
