//! A task whose gateway is down waits, says so, and lets others go first.

use std::time::Duration;

use super::task::{Dispatch, Status};
use super::{BoardJob, BoardTransaction, Task, cards};
use crate::base::time::{DAY, Timestamp};
use crate::chat::{Card, Tone};
use crate::config::{Config, TaskId};
use crate::store::{Lease, Result, Store, Transaction};

const LOOK_EVERY: Duration = Duration::from_secs(5);

pub(super) fn watch(transaction: &mut Transaction<'_>, task: &Task) {
    if transaction.store().is_shared() {
        let (errand, due) = (BoardJob::Watch(task.id), Timestamp::now() + LOOK_EVERY);
        transaction.set_timer(&errand.queue(), due, &errand.queue(), &errand);
    }
}

pub(super) async fn look(store: &Store, config: &Config, id: TaskId, lease: &Lease) -> Result<()> {
    let mut transaction = store.begin();
    transaction.finish(lease);
    if let Some(mut task) = transaction.read::<Task>(&Task::key(id)).await?
        && let Some(dispatch) = task.dispatch().cloned()
    {
        watch(&mut transaction, &task);
        if let Some((gateway, false)) = store.affinity_holder(&task.seat()).await? {
            let is_news = transaction
                .once_per(DAY, &format!("absent:{}", dispatch.id))
                .await?;
            if dispatch.is_stranded && !is_news {
                return transaction.commit().await;
            }
            let mut desk = BoardTransaction::open(&mut transaction, config).await?;
            if is_news {
                let text = cards::text("task_gateway_down", &task)
                    .with("gateway", gateway)
                    .with("project", &task.project);
                desk.tell(&task, Card::task(Tone::Warning, text, String::new()));
            }
            task.status = Status::Running(Dispatch {
                is_stranded: true,
                ..dispatch
            });
            desk.put(task);
            desk.close().await?;
        }
    }
    transaction.commit().await
}
