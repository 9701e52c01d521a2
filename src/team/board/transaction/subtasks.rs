//! The tasks that the board creates for another task: the subtasks of a parallel stage, and
//! follow-ups for the findings that are left at the end.

use super::request::{TaskOptions, TaskRequest};
use super::{BoardTransaction, NO_ROOM, Result};
use crate::config::workflow::ChildTaskSpec;
use crate::config::{Room, TaskId};
use crate::team::board::error::{BoardError, TaskRefusal};
use crate::team::board::task::Task;
use crate::team::board::{cards, markdown};
use crate::team::workflow::{BlockReason, Event};

impl BoardTransaction<'_, '_> {
    /// Creates the subtasks and makes `parent` wait for them, or blocks it if they are refused.
    pub(super) async fn start_subtasks(
        &mut self,
        parent: Task,
        specs: Vec<ChildTaskSpec>,
    ) -> Result<()> {
        let id = parent.id;
        self.put(parent);
        let Err(refusal) = BoardError::split(self.create_subtasks(id, &specs).await)? else {
            return Ok(());
        };

        let reason = match refusal {
            TaskRefusal::TooManyTasks(_) | TaskRefusal::Full(_) => BlockReason::TooManyTasks,
            _ => BlockReason::Roles,
        };
        let parent = self.task(id).await?;
        self.block(parent, reason, &refusal.to_string())
    }

    /// Tells the workflow of `parent` that all its subtasks have ended.
    pub(super) async fn finish_subtasks(&mut self, mut parent: Task) -> Result<()> {
        let mut unmerged = Vec::new();
        for id in std::mem::take(&mut parent.relations.children) {
            if !self.task(id).await?.can_be_built_on() {
                unmerged.push(id);
            }
        }
        self.apply_and_put(parent, Event::ChildrenDone { unmerged })
    }

    /// All requests are checked before any task is added, so a refusal leaves none behind.
    async fn create_subtasks(&mut self, parent_id: TaskId, specs: &[ChildTaskSpec]) -> Result<()> {
        let parent = self.task(parent_id).await?;
        let Some(room) = self.room_of(&parent).await? else {
            return Err(TaskRefusal::Invalid(NO_ROOM.into()).into());
        };
        let mut children = Vec::new();
        for spec in specs {
            let request = self.subtask_request(&parent, spec);
            children.push(self.draft_from(&parent, &room, request).await?);
        }
        self.count_tasks_made(parent.relations.root_task, children.len())
            .await?;

        let defers_publication =
            parent.relations.defers_publication || parent.run.workflow.has_publish_stage();
        let mut ids = Vec::new();
        for (mut child, spec) in children.into_iter().zip(specs) {
            child.relations.parent = Some(parent_id);
            child.schedule.branch.clone_from(&parent.schedule.branch);
            child.relations.defers_publication = defers_publication;
            child.schedule.depends_on = sibling_dependencies(spec, &ids);
            child.schedule.waits_for = child.schedule.depends_on.clone();
            child
                .details
                .member_links
                .clone_from(&parent.details.member_links);
            child.run.forge.linked.clone_from(&parent.run.forge.linked);
            child.details.comments = parent.amending_comments().cloned().collect();
            ids.push(self.insert(child, Some(&parent)));
        }

        // If the parent is its own root task, counting the subtasks has changed it.
        let mut parent = self.task(parent_id).await?;
        parent.schedule.depends_on.extend(&ids);
        parent.relations.children = ids;
        self.put(parent);
        Ok(())
    }

    fn subtask_request(&self, parent: &Task, spec: &ChildTaskSpec) -> TaskRequest {
        let mut workflow = spec.workflow.clone();
        if workflow.is_none() && parent.run.plan.order.is_some() {
            workflow = Some(parent.run.workflow.name.clone());
        }
        // If the fleet has no such lane, the workflow's roles decide who takes the subtask.
        let lanes = &self.config.board.lanes;
        let lane = spec
            .lane
            .clone()
            .filter(|lane| lanes.contains_key(&lane.to_lowercase()));

        let options = TaskOptions {
            workflow,
            lane,
            priority: parent.schedule.priority.saturating_add(spec.priority),
            ..TaskOptions::default()
        };
        let mut request = TaskRequest::new(spec.request.clone(), options, &parent.place);
        request.attached = parent.details.attached.clone();
        request
    }

    /// Puts a task into the backlog for each finding that `ended` has left unfixed.
    pub(super) async fn create_follow_ups(&mut self, ended: &Task, room: &Room) -> Result<()> {
        for finding in &ended.run.work.findings {
            if !cards::is_unfixed(finding) {
                continue;
            }
            let options = TaskOptions {
                workflow: self.follow_up_workflow(ended),
                ..TaskOptions::default()
            };
            let text = markdown::follow_up_request(ended, finding);
            let mut request = TaskRequest::new(text, options, &ended.place);
            request.is_for_backlog = true;

            // If this is refused, as it is beyond the limit on tasks, the report has the finding.
            let _ = BoardError::split(self.create_from(ended.id, room, request).await)?;
        }
        Ok(())
    }

    /// Prefers the workflow of the task's subtasks to its own, since one finding is no reason to
    /// run a whole pipeline again.
    fn follow_up_workflow(&self, ended: &Task) -> Option<String> {
        let workflow = &ended.run.workflow;
        workflow
            .stages
            .iter()
            .flat_map(|stage| stage.child_workflows())
            .chain([&workflow.name])
            .find(|name| self.config.workflows.contains_key(*name))
            .cloned()
    }
}

/// The ids of the earlier subtasks that `spec` waits for. It counts them from 1.
fn sibling_dependencies(spec: &ChildTaskSpec, earlier_ids: &[TaskId]) -> Vec<TaskId> {
    spec.after
        .iter()
        .filter_map(|number| earlier_ids.get(number.checked_sub(1)?))
        .copied()
        .collect()
}
