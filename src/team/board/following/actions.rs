//! Merges or closes a task's pull request for a person. Both are safe to do again after a crash.

use std::time::Duration;

use super::connect;
use crate::chat::outbox::{self, Delivery};
use crate::chat::settings::coordinator_at;
use crate::chat::{Card, Epochs, Place};
use crate::config::{Config, TaskId};
use crate::host::forge::{self, ThreadState};
use crate::jobs::Supervisor;
use crate::store::{Lease, Result, Store, Transaction, retry_on_conflict};
use crate::team::board::BoardTransaction;
use crate::team::board::cards::{forge_refusal, translated};
use crate::team::board::job::BoardJob;
use crate::team::board::task::{Task, TaskState};

#[derive(Debug, thiserror::Error)]
enum MergeRefusal {
    #[error("the fleet is halted")]
    Halted,
    #[error("the pull request has commits that the gateway has not checked")]
    HeadMoved,
    #[error("{0}")]
    Forge(forge::Error),
    #[error("no reason given")]
    Unexplained,
}

impl MergeRefusal {
    fn card(&self, task: &Task) -> Card {
        match self {
            Self::Halted => forge_refusal(task, "halted", ""),
            Self::HeadMoved => forge_refusal(task, "head_moved", ""),
            Self::Forge(error) => forge_refusal(task, "not_merged", &error.to_string()),
            Self::Unexplained => forge_refusal(task, "not_merged", ""),
        }
    }
}

/// The forge's own protections decide. If it has merged, the next look ends the task.
pub async fn merge(
    supervisor: &Supervisor,
    id: TaskId,
    head: &str,
    place: &Place,
    lease: &Lease,
) -> Result<()> {
    let store = supervisor.store();
    let config = &supervisor.config.get();
    let mut transaction = store.begin();
    transaction.finish(lease);
    let Some(task) = Task::load(store, id).await? else {
        return transaction.commit().await;
    };

    let epochs = Epochs::read(&mut store.begin(), &task.place.chat).await?;
    let refusal = if epochs.current_halt().is_some() {
        Some(MergeRefusal::Halted)
    } else {
        try_to_merge(supervisor, config, &task, head)
            .await
            .unwrap_or_else(|error| Some(MergeRefusal::Forge(error)))
    };
    if let Some(refusal) = refusal {
        retry_on_conflict(|| log_refusal(store, config, id, &refusal)).await?;
        let card = refusal.card(&task);
        post(store, &mut transaction, config, &task, place, card).await?;
    }
    BoardJob::schedule_poll(id, 0, Duration::ZERO, &mut transaction);
    transaction.commit().await
}

/// The card goes to the chat that asked. Whoever has asked on the task's page reads this.
async fn log_refusal(
    store: &Store,
    config: &Config,
    id: TaskId,
    refusal: &MergeRefusal,
) -> Result<()> {
    let mut transaction = store.begin();
    let Some(mut task) = transaction.read(&Task::key(id)).await? else {
        return Ok(());
    };
    let mut board = BoardTransaction::open(&mut transaction, config).await?;
    board.log_note(&mut task, format!("It was not merged: {refusal}"));
    board.put(task);
    board.close().await?;
    transaction.commit().await
}

async fn try_to_merge(
    supervisor: &Supervisor,
    config: &Config,
    task: &Task,
    head: &str,
) -> forge::Result<Option<MergeRefusal>> {
    let (hosted, api) = connect(supervisor, config, task)?;
    let Some(known) = &task.run.forge.pull_request else {
        return Ok(None);
    };
    let number = known.published.number;
    let mut result = Ok(());
    if task.is_ready_to_merge() {
        result = api.merge(&hosted.path, number, head).await;
    }

    // The pull request says whether it is merged, whatever the call has answered.
    let now = api.pull_request(&hosted.path, number).await?;
    if now.state == ThreadState::Merged {
        return Ok(None);
    }
    if now.branches.head_commit != head {
        return Ok(Some(MergeRefusal::HeadMoved));
    }
    result?;
    Ok(Some(MergeRefusal::Unexplained))
}

pub async fn close(supervisor: &Supervisor, id: TaskId, lease: &Lease) -> Result<()> {
    let store = supervisor.store();
    let config = &supervisor.config.get();
    let mut transaction = store.begin();
    transaction.finish(lease);
    // It may have been retried since.
    if let Some(task) = Task::load(store, id).await?
        && task.state() == TaskState::Cancelled
    {
        let refusal = try_to_close(supervisor, config, &task)
            .await
            .unwrap_or_else(|error| Some(forge_refusal(&task, "not_closed", &error.to_string())));
        if let Some(card) = refusal {
            post(store, &mut transaction, config, &task, &task.place, card).await?;
        }
    }
    transaction.commit().await
}

async fn try_to_close(
    supervisor: &Supervisor,
    config: &Config,
    task: &Task,
) -> forge::Result<Option<Card>> {
    let (hosted, api) = connect(supervisor, config, task)?;
    if let Some(open) = api.find_pull_request(&hosted.path, &task.branch()).await? {
        api.close(&hosted.path, open.number).await?;
    } else if let Some(known) = &task.run.forge.pull_request {
        let now = api
            .pull_request(&hosted.path, known.published.number)
            .await?;
        if now.state == ThreadState::Merged {
            return Ok(Some(forge_refusal(task, "already_merged", "")));
        }
    }
    Ok(None)
}

async fn post(
    store: &Store,
    transaction: &mut Transaction<'_>,
    config: &Config,
    task: &Task,
    place: &Place,
    card: Card,
) -> Result<()> {
    let sender = coordinator_at(&mut store.begin(), config, place).await?;
    let card = translated(card, config.language);
    let mut delivery = Delivery::new(place, card).with_default_sender(&sender);
    delivery.task = Some(task.id);
    outbox::post(transaction, &delivery);
    Ok(())
}
