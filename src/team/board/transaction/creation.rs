//! Adds tasks to the board, within its limits.
//!
//! A request is first checked and made into a draft, which changes nothing. Inserting the draft
//! then gives it an id.

use std::collections::BTreeSet;

use super::request::{TaskOptions, TaskRequest};
use super::{BoardTransaction, Result, log_entry};
use crate::base::random;
use crate::chat::Person;
use crate::config::{Actor, Language, Room, TaskId};
use crate::team::board::error::TaskRefusal;
use crate::team::board::role_override::RoleRefusals;
use crate::team::board::roles;
use crate::team::board::scope::TaskScope;
use crate::team::board::task::{BoardStatus, Task};
use crate::team::board::task_log::LogEvent;
use crate::team::workflow::{Ending, WorkflowRun};

const MAX_OPEN_TASKS: usize = 200;
/// How many tasks one root task may lead to.
const MAX_TASKS_MADE: usize = 30;
const MAX_DEPENDENCIES: usize = 20;
/// Marks the log entry of a task for which a lead has overridden a bot's refusal.
const OVERRIDE_LABEL: &str = "OVERRIDE_ROLE_BOUNDARY";

impl BoardTransaction<'_, '_> {
    pub async fn create(&mut self, room: &Room, request: TaskRequest) -> Result<TaskId> {
        let draft = self.draft(room, request).await?;
        let override_note = self.check_owner_role(&draft, room).await?;
        let id = self.insert(draft, None);

        if let Some(note) = override_note {
            let mut task = self.task(id).await?;
            let mut entry = log_entry(&task, LogEvent::Note(note));
            entry.labels.push(OVERRIDE_LABEL.into());
            self.append_to_log(&mut task, entry);
            self.put(task);
        }
        Ok(id)
    }

    /// Creates a task on behalf of the task `creator`. The two share a root task, and its limits.
    pub async fn create_from(
        &mut self,
        creator: TaskId,
        room: &Room,
        request: TaskRequest,
    ) -> Result<TaskId> {
        let creator = self.task(creator).await?;
        let draft = self.draft_from(&creator, room, request).await?;
        self.check_owner_role(&draft, room).await?;
        self.count_tasks_made(creator.relations.root_task, 1)
            .await?;
        Ok(self.insert(draft, Some(&creator)))
    }

    /// Starts a task that reverts what task `id` merged.
    pub async fn revert(
        &mut self,
        id: TaskId,
        room: &Room,
        person: Option<Person>,
    ) -> Result<TaskId> {
        let mut merged = self.task(id).await?;
        if let Some(earlier_id) = merged.relations.reverted_by {
            let earlier_revert = self.task(earlier_id).await?;
            if !matches!(earlier_revert.status, BoardStatus::Cancelled) {
                return Err(TaskRefusal::NotMerged(id).into());
            }
        }
        let Some(Ending::Merged { merge, .. }) = merged.run.ending() else {
            return Err(TaskRefusal::NotMerged(id).into());
        };

        let title = &merged.details.title;
        let text = match self.config.language {
            Language::English => format!("Revert #{id}: {title}"),
            Language::Chinese => format!("回滚 #{id}：{title}"),
        };
        let options = TaskOptions {
            project: merged.project.clone(),
            ..TaskOptions::default()
        };
        let mut request = TaskRequest::new(text, options, &merged.place);
        request.requester = person;
        let mut draft = self.draft(room, request).await?;
        draft.run =
            WorkflowRun::reverting(merge.new.clone(), merged.run.forge.merged_change.clone());
        draft.schedule.branch = merged.side_branch().map(String::from);
        let revert_id = self.insert(draft, None);

        merged.relations.reverted_by = Some(revert_id);
        self.log_note(&mut merged, format!("#{revert_id} takes it back."));
        self.put(merged);
        Ok(revert_id)
    }

    /// Refuses to give another role's work to an owner that keeps to its role, unless a lead has
    /// overridden that. An override is used up, and a note about it is returned for the log.
    async fn check_owner_role(&mut self, task: &Task, room: &Room) -> Result<Option<String>> {
        let config = self.config;
        let owner = task.schedule.owner.as_ref();
        let Some(owner) = owner.and_then(|bot| config.profiles.get(bot)) else {
            return Ok(None);
        };
        if !owner.keeps_to_role {
            return Ok(None);
        }
        let Some(main_stage) = task.run.workflow.main_work_stage() else {
            return Ok(None);
        };
        let role = &main_stage.role;
        let chat = &task.place.chat;

        let refusals = RoleRefusals::read(self.transaction, chat, &owner.id).await?;
        if let Some((lead, reason)) = refusals.overridden {
            // This is checked early, so that the override is not spent on a task that cannot run.
            if let Err(problem) = roles::next_actor(task, config, room) {
                let message = format!(
                    "Not started: {problem}. Give that review to another bot, in the room's \
                     `roles`."
                );
                return Err(TaskRefusal::Invalid(message).into());
            }
            self.delete_on_close(&RoleRefusals::key(chat, &owner.id));
            return Ok(Some(format!(
                "{OVERRIDE_LABEL}: {lead} has {} do the work of `{role}`: {reason}",
                owner.id
            )));
        }

        let is_own_role = role == "owner"
            || owner.roles.contains(role)
            || roles::usual_holder(main_stage, config, room) == Some(Actor::Bot(owner.id.clone()));
        if !is_own_role {
            return Err(TaskRefusal::OutsideRole(owner.id.clone(), role.clone()).into());
        }
        Ok(None)
    }

    /// Checks a request against the board and the configuration, and makes its task.
    pub(super) async fn draft(&mut self, room: &Room, mut request: TaskRequest) -> Result<Task> {
        if !request.is_for_backlog {
            self.check_capacity()?;
        }
        let dependencies = request.options.after.clone();
        check_dependency_count(dependencies.len())?;

        // The task's brief will hold their results, so whoever asks must be able to see them.
        if !dependencies.is_empty() {
            let store = self.transaction.store();
            let scope = match request.scope.take() {
                Some(scope) => scope,
                None => TaskScope::of_place(store, self.config, &request.place).await?,
            };
            for id in dependencies {
                let dependency = self.task(id).await?;
                if !scope.includes_task(&dependency) {
                    return Err(TaskRefusal::NoTask(id).into());
                }
                // A follow-up stays in its project.
                let mut names = room.projects.iter().map(|project| &project.name);
                if request.options.project.is_none() {
                    request.options.project = dependency
                        .project
                        .filter(|own| names.any(|name| name == own));
                }
            }
        }
        Ok(request.into_draft(self.config, room)?)
    }

    /// Like [`Self::draft`], with the requester of `creator`, and by default with its project.
    pub(super) async fn draft_from(
        &mut self,
        creator: &Task,
        room: &Room,
        mut request: TaskRequest,
    ) -> Result<Task> {
        if request.options.project.is_none() {
            request.options.project = creator.project.clone();
        }
        request.requester = creator.details.requester.clone();
        self.draft(room, request).await
    }

    /// Refuses if no further task may be open.
    pub(super) fn check_capacity(&self) -> Result<(), TaskRefusal> {
        if self.index.open.len() >= MAX_OPEN_TASKS {
            return Err(TaskRefusal::Full(MAX_OPEN_TASKS));
        }
        Ok(())
    }

    /// Checks that `task` may also wait for the `added` tasks. They must exist, and none of them
    /// may be waiting for it, directly or through others.
    pub(super) async fn check_added_dependencies(
        &mut self,
        task: &Task,
        added: &[TaskId],
    ) -> Result<()> {
        let mut count = added.len();
        for &id in &task.schedule.depends_on {
            // Subtasks have a limit of their own.
            let is_subtask = self.task(id).await?.relations.parent == Some(task.id);
            if !is_subtask {
                count += 1;
            }
        }
        check_dependency_count(count)?;

        let mut pending = added.to_vec();
        let mut seen = BTreeSet::new();
        while let Some(id) = pending.pop() {
            if !seen.insert(id) {
                continue;
            }
            // A cancelled task counts, since it waits again if it is retried.
            let dependency = self.task(id).await?;
            if dependency.run.ending().is_none() {
                pending.extend(dependency.schedule.depends_on);
            }
        }
        if seen.contains(&task.id) {
            return Err(TaskRefusal::Cycle(task.id).into());
        }
        Ok(())
    }

    /// Counts new tasks against the limit of their root task.
    pub(super) async fn count_tasks_made(&mut self, root_id: TaskId, count: usize) -> Result<()> {
        let mut root_task = self.task(root_id).await?;
        root_task.relations.tasks_made += count;
        if root_task.relations.tasks_made > MAX_TASKS_MADE {
            return Err(TaskRefusal::TooManyTasks(MAX_TASKS_MADE).into());
        }
        self.put(root_task);
        Ok(())
    }

    /// Gives a draft the next id, and puts it on the board.
    pub(super) fn insert(&mut self, mut task: Task, creator: Option<&Task>) -> TaskId {
        let id = self.index.last_id.next();
        self.index.last_id = id;
        task.id = id;
        task.slug = format!("{id}-{:.4}", random::id());
        task.relations.root_task = creator.map_or(id, |creator| creator.relations.root_task);

        let note = match creator {
            Some(creator) => format!("Created by task #{}.", creator.id),
            None => "Created.".into(),
        };
        self.log_note(&mut task, note);
        self.put(task);
        id
    }
}

fn check_dependency_count(count: usize) -> Result<(), TaskRefusal> {
    if count > MAX_DEPENDENCIES {
        return Err(TaskRefusal::Invalid(format!(
            "A task can wait for {MAX_DEPENDENCIES} others at most."
        )));
    }
    Ok(())
}
