//! The job that notices when a task's step waits for a gateway that is down.
//!
//! The task cannot move, since that gateway has its files. So the chat is told, and the task is
//! marked as stranded, which frees its worker for another task.

use super::cards;
use super::job::BoardJob;
use super::task::{BoardStatus, Task};
use super::transaction::BoardTransaction;
use crate::base::time::DAY;
use crate::chat::{Card, Tone};
use crate::config::{Config, TaskId};
use crate::store::{Lease, Result, Store, Transaction};

pub async fn check(store: &Store, config: &Config, id: TaskId, lease: &Lease) -> Result<()> {
    let mut transaction = store.begin();
    transaction.finish(lease);
    if let Some(task) = transaction.read(&Task::key(id)).await? {
        check_task(&mut transaction, config, task).await?;
    }
    transaction.commit().await
}

async fn check_task(
    transaction: &mut Transaction<'_>,
    config: &Config,
    mut task: Task,
) -> Result<()> {
    let Some(mut dispatch) = task.dispatch().cloned() else {
        return Ok(());
    };
    BoardJob::schedule_gateway_check(task.id, transaction);
    let holder = transaction
        .store()
        .affinity_holder(&task.affinity())
        .await?;
    let gateway = match holder {
        Some((gateway, is_up)) if !is_up => gateway,
        _ => return Ok(()),
    };

    let notice_name = format!("absent:{}", dispatch.id);
    let is_notice_due = transaction.once_per(DAY, &notice_name).await?;
    if dispatch.is_stranded && !is_notice_due {
        return Ok(());
    }

    let mut board = BoardTransaction::open(transaction, config).await?;
    if is_notice_due {
        let text = cards::text("task_gateway_down", &task)
            .with("gateway", gateway)
            .with("project", &task.project);
        board.add_card(&task, Card::task(Tone::Warning, text, String::new()));
    }
    dispatch.is_stranded = true;
    task.status = BoardStatus::Running(dispatch);
    board.put(task);
    board.close().await
}
