//! Limits a chat to the tasks that it may see.

use futures_util::future::ready;
use futures_util::{StreamExt, TryStreamExt};

use super::error::{BoardError, TaskRefusal};
use super::index::{BACKLOG, TaskIndex, TaskSummary};
use super::task::Task;
use crate::chat::settings::room_at;
use crate::chat::{Place, access};
use crate::config::{ChatId, Config, TaskId};
use crate::store::{Result, Store};

/// The tasks that can be seen and steered from one chat: its own and those of its projects. The
/// console and a lead's direct chat see all tasks.
pub struct TaskScope {
    /// `None` stands for every chat.
    chat: Option<ChatId>,
    projects: Vec<String>,
}

impl TaskScope {
    pub const ALL: Self = Self {
        chat: None,
        projects: Vec::new(),
    };

    pub async fn of_place(store: &Store, config: &Config, place: &Place) -> Result<Self> {
        if place.chat == ChatId::console() {
            return Ok(Self::ALL);
        }
        if let Some(peer) = &place.peer
            && access::leads(store, config).await?.contains(peer)
        {
            return Ok(Self::ALL);
        }

        let room = room_at(&mut store.begin(), config, place).await?;
        let projects = room.iter().flat_map(|room| &room.projects);
        Ok(Self {
            chat: Some(place.chat.clone()),
            projects: projects.map(|project| project.name.clone()).collect(),
        })
    }

    pub(super) fn includes(&self, summary: &TaskSummary) -> bool {
        let project = summary.project.as_ref();
        self.chat.as_ref().is_none_or(|chat| *chat == summary.chat)
            || project.is_some_and(|project| self.projects.contains(project))
    }

    pub(super) fn includes_task(&self, task: &Task) -> bool {
        self.includes(&TaskSummary::of(task))
    }

    /// Loads a task. One that is out of scope is refused as if it did not exist.
    pub async fn task(&self, store: &Store, id: TaskId) -> Result<Task, BoardError> {
        match Task::load(store, id).await? {
            Some(task) if self.includes_task(&task) => Ok(task),
            _ => Err(TaskRefusal::NoTask(id).into()),
        }
    }

    /// The open tasks, with the running ones first.
    pub async fn open_tasks(&self, store: &Store) -> Result<Vec<TaskId>> {
        let index = TaskIndex::load(store).await?;
        let summaries = index.open_by_relevance().into_iter();
        let visible = summaries.filter(|summary| self.includes(summary));
        Ok(visible.map(|summary| summary.id).collect())
    }

    /// Up to `limit` tasks of the backlog, the newest first.
    pub async fn backlog(&self, store: &Store, limit: usize) -> Result<Vec<TaskId>> {
        store
            .each::<TaskSummary>(&BACKLOG)
            .try_filter(|(_, summary)| ready(self.includes(summary)))
            .map_ok(|(_, summary)| summary.id)
            .take(limit)
            .try_collect()
            .await
    }
}
