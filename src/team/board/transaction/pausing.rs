//! Pauses tasks for `/stop`, and lets paused tasks continue.

use super::{BoardTransaction, Result};
use crate::agent::policy::approval;
use crate::config::{BotId, ChatId, TaskId};
use crate::jobs::Pause;
use crate::model::ledger::spent_on_task;
use crate::store::{self, skip_unreadable};
use crate::team::board::index::TaskSummary;
use crate::team::board::task::{BoardStatus, Task, TaskState};

impl BoardTransaction<'_, '_> {
    /// Pauses the tasks of `chat`, or, if `bots` is not empty, only those on which one of them is
    /// at work. Returns the tasks that it paused.
    pub async fn stop(&mut self, chat: &ChatId, bots: &[BotId]) -> Result<Vec<TaskId>> {
        let candidates = self
            .index
            .open_ids_where(|task| task.chat == *chat && task.state != TaskState::Blocked);

        let mut stopped = Vec::new();
        for id in candidates {
            // A task that cannot be read cannot be started either.
            let loaded = self.task(id).await.map_err(store::Error::from);
            let Some(mut task) = skip_unreadable(loaded)? else {
                continue;
            };
            let bot = self.bot_at_work(&task).await?;
            let is_selected = bots.is_empty() || bot.is_some_and(|bot| bots.contains(&bot));
            if is_selected && task.pause != Some(Pause::Stopped) {
                // This is all that it takes to stop the worker: when the transaction is closed,
                // the scheduler calls off a paused task's dispatch (see `keeps_its_status`).
                task.pause = Some(Pause::Stopped);
                self.log_note(&mut task, "Stopped.");
                self.put(task);
                stopped.push(id);
            }
        }
        Ok(stopped)
    }

    /// The bot that does the task's step, or that waits for a lead's approval in it.
    async fn bot_at_work(&mut self, task: &Task) -> store::Result<Option<BotId>> {
        if let BoardStatus::AwaitingApproval { approval, .. } = &task.status {
            let bot = approval::requesting_bot(self.transaction.store(), approval).await;
            return Ok(skip_unreadable(bot)?.flatten());
        }
        Ok(task.working_bot().cloned())
    }

    /// Ends the pause of every task in `chat`. Returns those that were paused.
    pub async fn continue_in_chat(&mut self, chat: &ChatId) -> Result<Vec<TaskId>> {
        self.unpause(|task| task.chat == *chat, None).await
    }

    /// Ends the pause of these tasks and of their subtasks. Returns those that were paused.
    pub async fn continue_tasks(&mut self, ids: &[TaskId]) -> Result<Vec<TaskId>> {
        let mut selected = Vec::new();
        for &id in ids {
            let task = self.task(id).await?;
            for task in self.with_subtasks(task).await? {
                selected.push(task.id);
            }
        }
        self.unpause(|task| selected.contains(&task.id), None).await
    }

    /// Ends the pause of the tasks that wait for the day's budget.
    pub async fn continue_after_budget_renewal(&mut self) -> Result<()> {
        self.unpause(|_| true, Some(Pause::DailyBudget)).await?;
        Ok(())
    }

    /// Ends the pause of the selected tasks. With `only_pause`, any other kind of pause stays.
    async fn unpause(
        &mut self,
        is_selected: impl Fn(&TaskSummary) -> bool,
        only_pause: Option<Pause>,
    ) -> Result<Vec<TaskId>> {
        let paused = self
            .index
            .open_ids_where(|task| task.is_paused && is_selected(task));

        let mut continued = Vec::new();
        for id in paused {
            let mut task = self.task(id).await?;
            let Some(pause) = task.pause else { continue };
            if only_pause.is_some_and(|only| only != pause) {
                continue;
            }
            let root_id = task.relations.root_task;
            task.pause = None;
            self.log_note(&mut task, "Goes on.");
            self.put(task);
            continued.push(id);

            if pause == Pause::TaskBudget {
                self.give_fresh_budget(root_id).await?;
            }
        }
        Ok(continued)
    }

    async fn give_fresh_budget(&mut self, root_id: TaskId) -> Result<()> {
        let spent = spent_on_task(self.transaction.store(), root_id).await?;
        let mut root_task = self.task(root_id).await?;
        root_task.relations.budget_baseline = spent;
        self.put(root_task);
        Ok(())
    }
}
