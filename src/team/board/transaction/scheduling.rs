//! Works out what follows from the changes in a transaction, when it is closed.
//!
//! Each changed task is advanced as far as it can go without a worker: it may end, wait for other
//! tasks, ask a lead or create subtasks. Then the free workers go to the tasks that are ready.

use super::{BoardTransaction, NO_ROOM, Result};
use crate::agent::policy::approval::{self, ApprovalRequest, ApprovalState, ApprovalSubject};
use crate::base::random;
use crate::base::time::Timestamp;
use crate::chat::settings::coordinator_at;
use crate::chat::{Epochs, access};

use crate::config::{Actor, TaskId};
use crate::team::board::job::BoardJob;
use crate::team::board::task::{BoardStatus, Dispatch, Task, TaskState};
use crate::team::board::{cards, documents, roles};
use crate::team::workflow::{BlockReason, Event, Question, Step};

impl BoardTransaction<'_, '_> {
    /// Closing does this too. Call it before only to see what comes of the changes.
    pub async fn schedule(&mut self) -> Result<()> {
        loop {
            while let Some(id) = self.to_advance.pop_first() {
                self.advance(id).await?;
            }
            // Old dispatch tokens are deleted before a dispatch writes a new one to the same key.
            self.write_deletions();
            self.write_call_offs().await?;

            let max_parallel = self.config.board.max_parallel;
            let Some(id) = self.index.next_to_dispatch(max_parallel) else {
                return Ok(());
            };
            let task = self.task(id).await?;
            let epochs = Epochs::read(self.transaction, &task.place.chat).await?;
            if epochs.current_halt().is_some() {
                return Ok(());
            }
            self.dispatch(task, &epochs).await?;
        }
    }

    pub(in crate::team::board) fn has_free_worker(&self) -> bool {
        self.index.busy_workers() < self.config.board.max_parallel
    }

    /// Gives a task its status. Unlike [`Self::put`], this does not have it advanced again.
    fn put_advanced(&mut self, mut task: Task, status: BoardStatus) {
        let id = task.id;
        task.status = status;
        self.put(task);
        self.to_advance.remove(&id);
    }

    pub(super) fn block(&mut self, task: Task, reason: BlockReason, detail: &str) -> Result<()> {
        self.apply_and_put(task, Event::Blocked(reason.because(detail)))
    }

    /// Has the task's worker stopped, or its approval withdrawn, when the transaction is closed.
    pub(super) fn call_off(&mut self, task: &Task) {
        self.to_call_off.push((task.id, task.status.clone()));
    }

    async fn write_call_offs(&mut self) -> Result<()> {
        for (id, status) in std::mem::take(&mut self.to_call_off) {
            match status {
                BoardStatus::Running(_) => {
                    let token_key = Task::dispatch_token_key(id);
                    self.transaction.delete(&token_key);
                    self.transaction.signal(token_key.as_str());
                }
                BoardStatus::AwaitingApproval { approval, .. } => {
                    approval::close(self.transaction, &approval, ApprovalState::Cancelled).await?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Brings the status of a changed task in line with its workflow. If this applies an event, the
    /// task is put again and so comes back here.
    async fn advance(&mut self, id: TaskId) -> Result<()> {
        let mut task = self.task(id).await?;
        if matches!(task.status, BoardStatus::Cancelled) {
            return self.end(task).await;
        }
        if keeps_its_status(&task) {
            return Ok(());
        }
        self.call_off(&task);
        task.status = BoardStatus::Idle;

        if matches!(task.run.step(), Step::Idle) {
            if task.state().has_ended() {
                return self.end(task).await;
            }
            self.put_advanced(task, BoardStatus::Idle);
            return Ok(());
        }

        let unusable = self.refresh_dependencies(&mut task).await?;
        if !unusable.is_empty() {
            let ids: String = unusable.iter().map(|id| format!("#{id} ")).collect();
            return self.block(task, BlockReason::Dependency, &ids);
        }
        if !task.schedule.waits_for.is_empty() {
            self.put_advanced(task, BoardStatus::Waiting);
            return Ok(());
        }
        if task.pause.is_some() {
            self.put_advanced(task, BoardStatus::Ready);
            return Ok(());
        }
        self.begin_step(task).await
    }

    /// Does the task's next step if it needs no worker, and otherwise makes the task ready for one.
    async fn begin_step(&mut self, mut task: Task) -> Result<()> {
        if matches!(task.run.step(), Step::Merge(_)) && task.schedule.merge_turn.is_none() {
            task.schedule.merge_turn = Some(self.index.next_merge_turn());
        }
        match task.run.step() {
            Step::Ask(question) => {
                let status = BoardStatus::AwaitingApproval {
                    approval: self.ask_lead(&task, question).await?,
                    step_version: task.run.step_version,
                };
                self.put_advanced(task, status);
                Ok(())
            }
            Step::Follow => {
                self.start_polling(&task);
                self.put_advanced(task, BoardStatus::Following);
                Ok(())
            }
            Step::Record(template) => {
                let text = documents::fill_record_template(&task, template);
                self.apply_and_put(task, Event::Recorded(text))
            }
            // The task waits for nothing, so any subtasks that it has have ended.
            Step::Spawn(specs) if specs.is_empty() || !task.relations.children.is_empty() => {
                self.finish_subtasks(task).await
            }
            Step::Spawn(specs) => self.start_subtasks(task, specs).await,
            _ => {
                self.put_advanced(task, BoardStatus::Ready);
                Ok(())
            }
        }
    }

    /// Updates which tasks `task` waits for. Returns the dependencies that have ended with nothing
    /// to build on. Each is returned only once, so that a person can unblock the task.
    async fn refresh_dependencies(&mut self, task: &mut Task) -> Result<Vec<TaskId>> {
        let schedule = &mut task.schedule;
        let acknowledged = &mut schedule.acknowledged_dependencies;
        let mut unusable = Vec::new();
        schedule.waits_for.clear();

        for &id in &schedule.depends_on {
            let dependency = self.task(id).await?;
            if !dependency.state().has_ended() {
                schedule.waits_for.push(id);
                acknowledged.retain(|other| *other != id);
                continue;
            }
            // A subtask whose work stays on its branch is reported when its parent ends.
            let is_reported_later = dependency.relations.parent == Some(task.id)
                && dependency.state() != TaskState::Cancelled;
            // A task that has yet to choose its base can start from the other's branch.
            let can_follow = dependency.is_left_on_branch()
                && dependency.project == task.project
                && task.run.work.base.is_none();

            if can_follow && !acknowledged.contains(&id) {
                acknowledged.push(id);
            }
            if !dependency.can_be_built_on() && !is_reported_later && !acknowledged.contains(&id) {
                unusable.push(id);
            }
        }
        acknowledged.extend(&unusable);
        Ok(unusable)
    }

    /// Returns the id of the approval.
    async fn ask_lead(&mut self, task: &Task, question: &Question) -> Result<String> {
        let coordinator = coordinator_at(self.transaction, self.config, &task.place).await?;
        let leads = access::leads(self.transaction.store(), self.config).await?;
        let (queue, job) = BoardJob::on_answer(task.id);
        let (text, detail) = cards::question(task, question, self.config.language);

        let request = ApprovalRequest {
            identity: &format!("task {} {}", task.slug, task.run.step_version),
            subject: ApprovalSubject::Task {
                task: Some(task.id),
                queue,
                job,
                grant: None,
            },
            bot: &coordinator,
            place: &task.place,
            leads: &leads,
            question: text,
            detail: &detail,
            timeout: approval::LONG_TIMEOUT,
        };
        self.new_approvals.push(request.draft());
        Ok(request.id())
    }

    /// Hands the step of a ready task to a worker, or to the person who holds its stage.
    async fn dispatch(&mut self, mut task: Task, epochs: &Epochs) -> Result<()> {
        let Some(room) = self.room_of(&task).await? else {
            return self.block(task, BlockReason::Roles, NO_ROOM);
        };
        self.assign_owner_from_lane(&mut task);
        let mut actor = match roles::next_actor(&task, self.config, &room) {
            Ok(actor) => actor,
            Err(problem) => return self.block(task, BlockReason::Roles, &problem),
        };

        // If a work order is to come, the start is announced with its acceptance criteria.
        if !task.lifecycle.has_started && !task.run.workflow.has_order_stage() {
            self.add_card(&task, cards::start(&task));
        }
        task.lifecycle.has_started = true;

        // The gateway fetches the work that a person has handed in from the task's branch.
        if task.current_stage.handed_in.is_some() {
            actor = Actor::Gateway;
        }
        let status = if actor.is_person() {
            self.add_card(&task, cards::your_turn(&task, &actor));
            BoardStatus::AwaitingPerson {
                holder: actor,
                step_version: task.run.step_version,
            }
        } else {
            BoardStatus::Running(self.queue_step(&task, actor, epochs))
        };
        self.put_advanced(task, status);
        Ok(())
    }

    /// Gives a task that has a lane but no owner to the lane's least busy bot.
    fn assign_owner_from_lane(&self, task: &mut Task) {
        if task.schedule.owner.is_none()
            && let Some(lane) = &task.schedule.lane
            && let Some(bots) = self.config.board.lanes.get(lane)
        {
            let least_busy = bots.iter().min_by_key(|bot| self.index.count_owned_by(bot));
            task.schedule.owner = least_busy.cloned();
        }
    }

    fn queue_step(&mut self, task: &Task, actor: Actor, epochs: &Epochs) -> Dispatch {
        let dispatch = Dispatch {
            id: random::id(),
            step_version: task.run.step_version,
            epoch_snapshot: epochs.snapshot_for(actor.clone()),
            actor,
            is_stranded: false,
        };
        let token_key = Task::dispatch_token_key(task.id);
        self.transaction.put(&token_key, &dispatch.id);

        let job = BoardJob::Work {
            task: task.id,
            dispatch: dispatch.id.clone(),
        };
        job.enqueue_pinned(task, self.transaction);
        BoardJob::schedule_gateway_check(task.id, self.transaction);
        dispatch
    }

    /// Does what follows from a task's end or cancellation, unless that has been done.
    async fn end(&mut self, mut task: Task) -> Result<()> {
        if task.lifecycle.ended.is_some() {
            return Ok(());
        }
        task.lifecycle.ended = Some(Timestamp::now());
        task.pause = None;
        self.put_advanced(task.clone(), task.status.clone());

        let dependents = self
            .index
            .open_ids_where(|other| other.waits_for.contains(&task.id));
        self.to_advance.extend(dependents);
        BoardJob::Finalize(task.id).enqueue_pinned(&task, self.transaction);

        if let Some(room) = self.room_of(&task).await?
            && task.state() != TaskState::Cancelled
            && task.run.reviews.is_none()
        {
            self.create_follow_ups(&task, &room).await?;
        }
        Ok(())
    }
}

/// Whether the task is in the backlog, or its current step is already in somebody's hands.
fn keeps_its_status(task: &Task) -> bool {
    match &task.status {
        BoardStatus::Backlog => true,
        BoardStatus::Following => matches!(task.run.step(), Step::Follow) && task.pause.is_none(),
        BoardStatus::Running(dispatch) => {
            // A paused task loses its dispatch, which `advance` then calls off. This is how
            // `/stop`, which only sets `pause` (see `pausing.rs`), stops the worker.
            dispatch.step_version == task.run.step_version && task.pause.is_none()
        }
        BoardStatus::AwaitingApproval { step_version, .. }
        | BoardStatus::AwaitingPerson { step_version, .. } => {
            *step_version == task.run.step_version
        }
        _ => false,
    }
}
