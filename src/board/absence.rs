//! A task whose gateway is down waits, and says so.

use std::time::Duration;

use super::{Desk, Errand, Task, cards};
use crate::base::time::{DAY, Timestamp};
use crate::chat::{Card, Tone};
use crate::config::Config;
use crate::store::{Lease, Result, Store, Transaction};

const LOOK_EVERY: Duration = Duration::from_secs(5);

pub(super) fn watch(transaction: &mut Transaction<'_>, task: &Task) {
    if transaction.store().is_shared() {
        let (errand, due) = (Errand::Watch(task.id), Timestamp::now() + LOOK_EVERY);
        transaction.set_timer(&errand.queue(), due, &errand.queue(), &errand);
    }
}

pub(super) async fn look(store: &Store, config: &Config, id: u64, lease: &Lease) -> Result<()> {
    let mut transaction = store.begin();
    transaction.finish(lease);
    if let Some(task) = Task::load(store, id).await?
        && let Some(dispatch) = task.dispatch()
    {
        watch(&mut transaction, &task);
        if let Some((gateway, false)) = store.seated(&task.seat()).await?
            && transaction.once_per(DAY, &format!("absent:{}", dispatch.id)).await?
        {
            let mut desk = Desk::open(&mut transaction, config).await?;
            let task = desk.task(id).await?;
            let text = cards::text("task_gateway_down", &task).with("gateway", gateway).with("project", &task.project);
            desk.tell(&task, Card::task(Tone::Warning, text, String::new()));
            desk.put(task);
            desk.close().await?;
        }
    }
    transaction.commit().await
}
