//! What follows from a change: questions, waiting, tasks of its own, and the next worker. There is
//! no tick.

use super::{BoardError, BoardTransaction, Result, TaskOptions, TaskRefusal, TaskRequest};
use crate::agent::policy::approval::{self, ApprovalSubject};
use crate::base::random;
use crate::base::time::Timestamp;
use crate::chat::Epochs;
use crate::chat::access;
use crate::chat::settings::{lead_bot_at, room_at};
use crate::config::workflow::{ChildTaskSpec, SubmissionKind};
use crate::config::{Actor, Room, TaskId};
use crate::team::board::task::{Dispatch, Status, Task, TaskState};
use crate::team::board::{BoardJob, absence, cards, documents, prose, roles};
use crate::team::workflow::{BlockReason, Disposition, Event, Question, Step};

impl BoardTransaction<'_, '_> {
    pub(super) async fn schedule(&mut self) -> Result<()> {
        loop {
            while let Some(id) = self.unsettled.pop_first() {
                self.settle(id).await?;
            }
            // Before any dispatch, whose warrant takes the place of the one that goes here.
            self.let_go().await?;
            let Some(next) = self
                .roster
                .next(self.config.board.max_parallel)
                .map(|line| line.id)
            else {
                return Ok(());
            };
            let task = self.task(next).await?;
            let epochs = Epochs::read(self.transaction, &task.place.chat).await?;
            if epochs.halted().is_some() {
                return Ok(());
            }
            self.dispatch(task, &epochs).await?;
        }
    }

    /// Like [`Self::put`], for a task that needs no further look.
    fn rest(&mut self, task: Task, status: Status) {
        let id = task.id;
        self.put(Task { status, ..task });
        self.unsettled.remove(&id);
    }

    fn block(&mut self, mut task: Task, why: BlockReason, detail: &str) -> Result<()> {
        self.apply_to(&mut task, Event::Blocked(why.because(detail)))?;
        self.put(task);
        Ok(())
    }

    async fn room_of(&mut self, task: &Task) -> Result<Option<Room>> {
        Ok(room_at(self.transaction, self.config, &task.place).await?)
    }

    /// Takes the task from its worker, or withdraws its question.
    pub(super) fn release(&mut self, task: &Task) {
        self.released.push((task.id, task.status.clone()));
    }

    async fn let_go(&mut self) -> Result<()> {
        self.stale
            .drain(..)
            .for_each(|key| self.transaction.delete(&key));
        for (id, status) in std::mem::take(&mut self.released) {
            match status {
                Status::Running(_) => {
                    self.transaction.delete(&Task::warrant(id));
                    self.transaction.signal(&Task::warrant(id));
                }
                Status::Asking { approval, .. } => {
                    approval::close(
                        self.transaction,
                        &approval,
                        approval::ApprovalState::Cancelled,
                    )
                    .await?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether another task may have a worker.
    pub(in crate::team::board) fn has_a_free_worker(&self) -> bool {
        self.roster.at_work() < self.config.board.max_parallel
    }

    async fn settle(&mut self, id: TaskId) -> Result<()> {
        let mut task = self.task(id).await?;
        match &task.status {
            Status::Backlog => return Ok(()),
            Status::Running(dispatch)
                if dispatch.moves == task.run.step_version && task.pause.is_none() =>
            {
                return Ok(());
            }
            Status::Asking { moves, .. } | Status::Awaiting { moves, .. }
                if *moves == task.run.step_version =>
            {
                return Ok(());
            }
            Status::Cancelled => return self.end(task).await,
            _ => self.release(&task),
        }
        task.status = Status::Resting;
        if matches!(task.run.step(), Step::Idle) {
            if task.state().has_ended() {
                return self.end(task).await;
            }
            self.rest(task, Status::Resting);
            return Ok(());
        }
        let unusable = self.look_at_dependencies(&mut task).await?;
        if !unusable.is_empty() {
            return self.block(
                task,
                BlockReason::Dependency,
                &unusable
                    .iter()
                    .map(|id| format!("#{id} "))
                    .collect::<String>(),
            );
        }
        match task.run.step() {
            _ if !task.schedule.waits_for.is_empty() => self.rest(task, Status::Waiting),
            _ if task.pause.is_some() => self.rest(task, Status::Ready),
            Step::Ask(question) => {
                let approval = self.ask(&task, question).await?;
                let moves = task.run.step_version;
                self.rest(task, Status::Asking { approval, moves });
            }
            Step::Record(template) => {
                let text = documents::record(&task, template);
                self.apply_to(&mut task, Event::Recorded(text))?;
                self.put(task);
            }
            Step::Spawn(branches) if branches.is_empty() || !task.relations.children.is_empty() => {
                let mut unmerged = Vec::new();
                for child in std::mem::take(&mut task.relations.children) {
                    unmerged.extend((!self.task(child).await?.can_be_built_on()).then_some(child));
                }
                self.apply_to(&mut task, Event::ChildrenDone { unmerged })?;
                self.put(task);
            }
            Step::Spawn(branches) => {
                self.put(task);
                if let Err(refusal) = BoardError::split(self.spawn(id, branches).await)? {
                    let why =
                        if matches!(refusal, TaskRefusal::TooManyTasks(_) | TaskRefusal::Full(_)) {
                            BlockReason::TooManyTasks
                        } else {
                            BlockReason::Roles
                        };
                    let task = self.task(id).await?;
                    self.block(task, why, &refusal.to_string())?;
                }
            }
            _ => self.rest(task, Status::Ready),
        }
        Ok(())
    }

    /// Notes which it still waits for, and returns those that are newly found to have left nothing
    /// to build on.
    async fn look_at_dependencies(&mut self, task: &mut Task) -> Result<Vec<TaskId>> {
        let mut unusable = Vec::new();
        task.schedule.waits_for.clear();
        for id in task.schedule.depends_on.clone() {
            let other = self.task(id).await?;
            // What its own tasks leave on their branches shows in how it ends.
            let is_reported_later =
                other.relations.parent == Some(task.id) && other.state() != TaskState::Cancelled;
            if !other.state().has_ended() {
                task.schedule.waits_for.push(id);
                task.schedule
                    .acknowledged_dependencies
                    .retain(|excused| *excused != id);
            } else if !other.can_be_built_on()
                && !is_reported_later
                && !task.schedule.acknowledged_dependencies.contains(&id)
            {
                unusable.push(id);
            }
        }
        task.schedule.acknowledged_dependencies.extend(&unusable);
        Ok(unusable)
    }

    async fn ask(&mut self, task: &Task, question: &Question) -> Result<String> {
        let lead = lead_bot_at(self.transaction, self.config, &task.place).await?;
        let (queue, job) = BoardJob::answered(task.id);
        let (text, shown) = cards::question(task, question);
        let request = approval::ApprovalRequest {
            identity: &format!("task {} {}", task.slug, task.run.step_version),
            subject: ApprovalSubject::Task {
                queue,
                job,
                grant: None,
            },
            bot: &lead,
            place: &task.place,
            leads: &access::leads(self.transaction.store(), self.config).await?,
            question: text,
            detail: &shown,
            timeout: approval::LONG_TIMEOUT,
        };
        // After the cards that lead up to it.
        self.questions.push(request.draft());
        Ok(request.id())
    }

    async fn spawn(&mut self, id: TaskId, branches: Vec<ChildTaskSpec>) -> Result<()> {
        let parent = self.task(id).await?;
        let room = self
            .room_of(&parent)
            .await?
            .ok_or_else(|| TaskRefusal::Invalid(NO_ROOM.into()))?;
        let mut children = Vec::new();
        for ChildTaskSpec {
            request,
            workflow,
            lane,
            priority,
            ..
        } in branches.iter().cloned()
        {
            let workflow = workflow.or_else(|| {
                Some(parent.run.workflow.name.clone()).filter(|_| parent.run.plan.order.is_some())
            });
            // A lane that has no bots of its own falls to the workflow's.
            let lane =
                lane.filter(|lane| self.config.board.lanes.contains_key(&lane.to_lowercase()));
            let choice = TaskOptions {
                workflow,
                lane,
                priority: parent.schedule.priority.saturating_add(priority),
                ..TaskOptions::default()
            };
            let request = TaskRequest {
                attached: parent.details.attached.clone(),
                ..TaskRequest::new(request, choice, &parent.place)
            };
            children.push(self.admit_from(&parent, &room, request).await?);
        }
        self.count_made(parent.relations.root_task, children.len())
            .await?;
        let (mut ids, defers_publication) = (
            Vec::<TaskId>::new(),
            parent.relations.defers_publication || parent.run.workflow.has_publish_stage(),
        );
        for (mut child, branch) in children.into_iter().zip(&branches) {
            let after: Vec<_> = branch
                .after
                .iter()
                .filter_map(|nth| ids.get(nth.checked_sub(1)?))
                .copied()
                .collect();
            let comments = parent
                .details
                .comments
                .iter()
                .filter(|comment| comment.amends)
                .cloned()
                .collect();
            child.relations.parent = Some(id);
            child.relations.defers_publication = defers_publication;
            child.schedule.waits_for = after.clone();
            child.schedule.depends_on = after;
            child.details.comments = comments;
            ids.push(self.file(child, Some(&parent)));
        }
        let mut parent = self.task(id).await?;
        parent.schedule.depends_on.extend(&ids);
        parent.relations.children = ids;
        self.put(parent);
        Ok(())
    }

    async fn dispatch(&mut self, mut task: Task, epochs: &Epochs) -> Result<()> {
        let Some(room) = self.room_of(&task).await? else {
            return self.block(task, BlockReason::Roles, NO_ROOM);
        };
        if let Some(takers) = task
            .schedule
            .lane
            .as_ref()
            .and_then(|lane| self.config.board.lanes.get(lane))
        {
            task.schedule.owner = task.schedule.owner.or_else(|| {
                takers
                    .iter()
                    .min_by_key(|bot| self.roster.load_of(bot))
                    .cloned()
            });
        }
        let actor = match roles::cast(&task, self.config, &room) {
            Ok(actor) => actor,
            Err(problem) => return self.block(task, BlockReason::Roles, &problem),
        };
        // Where a work order is to come, START waits for its acceptance criteria.
        if !task.lifecycle.has_started
            && !task
                .run
                .workflow
                .bot_stages()
                .any(|turn| turn.submission_kind == SubmissionKind::Order)
        {
            self.tell(&task, cards::start(&task));
        }
        task.lifecycle.has_started = true;
        // Work that a person has handed in is fetched from its branch by the gateway.
        let actor = if task.current_stage.handed_in.is_some() {
            Actor::Gateway
        } else {
            actor
        };
        if actor.is_person() {
            self.tell(&task, cards::your_turn(&task, &actor));
            let moves = task.run.step_version;
            self.rest(
                task,
                Status::Awaiting {
                    holder: actor,
                    moves,
                },
            );
            return Ok(());
        }
        let stamp = epochs.stamp_for(actor.clone());
        let dispatch = Dispatch {
            id: random::id(),
            moves: task.run.step_version,
            stamp,
            actor,
            is_stranded: false,
        };
        self.transaction.put(&Task::warrant(task.id), &dispatch.id);
        BoardJob::Work {
            task: task.id,
            dispatch: dispatch.id.clone(),
        }
        .enqueue_for(&task, self.transaction);
        absence::watch(self.transaction, &task);
        self.rest(task, Status::Running(dispatch));
        Ok(())
    }

    async fn end(&mut self, mut task: Task) -> Result<()> {
        if task.lifecycle.ended.is_some() {
            return Ok(());
        }
        (task.lifecycle.ended, task.pause) = (Some(Timestamp::now()), None);
        let (ended, status) = (task.clone(), task.status.clone());
        self.rest(task, status);
        self.unsettled
            .extend(self.roster.ids(|line| line.waits_for.contains(&ended.id)));
        BoardJob::Tidy(ended.id).enqueue_for(&ended, self.transaction);

        let Some(room) = self
            .room_of(&ended)
            .await?
            .filter(|_| ended.state() != TaskState::Cancelled)
        else {
            return Ok(());
        };
        for finding in ended
            .run
            .work
            .findings
            .iter()
            .filter(|it| matches!(it.closed, None | Some(Disposition::Deferred)))
        {
            // A finding is no reason to run a whole pipeline again.
            let own = &ended.run.workflow;
            let workflow = (own
                .stages
                .iter()
                .flat_map(|stage| stage.child_workflows())
                .chain([&own.name]))
            .find(|name| self.config.workflows.contains_key(*name))
            .cloned();
            let request = TaskRequest {
                is_for_later: true,
                ..TaskRequest::new(
                    prose::follow_up(&ended, finding),
                    TaskOptions {
                        workflow,
                        ..TaskOptions::default()
                    },
                    &ended.place,
                )
            };
            // Beyond the limit on tasks, a finding stays in the report.
            let _ = BoardError::split(self.create_from(ended.id, &room, request).await)?;
        }
        Ok(())
    }
}

const NO_ROOM: &str = "its chat is no longer a room";
