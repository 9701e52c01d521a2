//! The audits that are running or paused, in one document.

use serde::{Deserialize, Serialize};

use super::AuditJob;
use crate::base::random;
use crate::chat::{Card, EpochSnapshot, Epochs, Place, Text};
use crate::config::{Actor, ChatId, TaskId};
use crate::jobs::Pause;
use crate::store::{Commit, Placement, Result, Store, Transaction};
use crate::team::board::Task;

const KEY: &str = "audits";
const MAX_OPEN: usize = 10;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Audit {
    pub id: String,
    pub task: TaskId,
    /// Where it was asked for. It reads only the tasks that can be seen from there.
    pub place: Place,
    pub stamp: EpochSnapshot,
    placement: Placement,
    /// How often it was given a fresh budget.
    renewals: u32,

    pub pause: Option<Pause>,
}

impl Audit {
    pub fn conversation(&self) -> String {
        format!("audit-{}-{}", self.task, self.id)
    }

    /// A budget belongs to a turn.
    pub fn turn(&self) -> String {
        format!("{}-{}", self.conversation(), self.renewals)
    }

    fn enqueue(&self, commit: &mut Commit) {
        AuditJob::Audit {
            task: self.task,
            id: self.id.clone(),
        }
        .enqueue(commit, &self.placement);
    }

    fn go_on(&mut self, commit: &mut Commit) {
        if let Some(Pause::TaskBudget | Pause::Quota) = self.pause.take() {
            self.renewals += 1;
        }
        self.enqueue(commit);
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditRefusal {
    NotBegun,
    UnderWay,
    Halted,
    Full,
}

impl AuditRefusal {
    pub fn card(self, task: TaskId) -> Card {
        Card::warning(
            Text::new("audit_refused")
                .with("id", task)
                .with("why", self)
                .with("most", MAX_OPEN),
        )
    }
}

async fn read(transaction: &mut Transaction<'_>) -> Result<Vec<Audit>> {
    Ok(transaction.read(KEY).await?.unwrap_or_default())
}

/// Those that no stop or halt has ended.
async fn read_live(transaction: &mut Transaction<'_>) -> Result<Vec<Audit>> {
    let mut live = Vec::new();
    for audit in read(transaction).await? {
        if !audit
            .stamp
            .is_void(transaction.store(), &audit.place.chat)
            .await?
        {
            live.push(audit);
        }
    }
    Ok(live)
}

pub(super) async fn find(
    transaction: &mut Transaction<'_>,
    wanted: impl Fn(&Audit) -> bool,
) -> Result<Option<Audit>> {
    Ok(read(transaction).await?.into_iter().find(wanted))
}

/// Stores an audit anew, or with `None` closes it.
pub(super) async fn replace(
    transaction: &mut Transaction<'_>,
    id: &str,
    with: Option<Audit>,
) -> Result<()> {
    let all = read(transaction).await?.into_iter();
    let all: Vec<_> = all
        .filter_map(|audit| {
            if audit.id == id {
                with.clone()
            } else {
                Some(audit)
            }
        })
        .collect();
    transaction.put(KEY, &all);
    Ok(())
}

/// The document that is there once a family has had its audit.
pub(super) fn audited(root_task: TaskId) -> String {
    format!("audited:{root_task}")
}

/// Starts an audit, or lets a paused one of the same task go on.
pub async fn open(
    transaction: &mut Transaction<'_>,
    task: &Task,
    place: &Place,
) -> Result<Result<(), AuditRefusal>> {
    let (epochs, mut all) = (
        Epochs::read(transaction, &place.chat).await?,
        read_live(transaction).await?,
    );
    match all.iter().position(|audit| audit.task == task.id) {
        _ if epochs.halted().is_some() => return Ok(Err(AuditRefusal::Halted)),
        Some(index) if all[index].pause.is_some() => all[index].go_on(transaction),
        Some(_) => return Ok(Err(AuditRefusal::UnderWay)),
        None if !task.has_begun() => return Ok(Err(AuditRefusal::NotBegun)),
        None if all.len() >= MAX_OPEN => return Ok(Err(AuditRefusal::Full)),
        None => {
            let (id, stamp) = (random::id(), epochs.stamp_for(Actor::Gateway));
            let audit = Audit {
                id,
                task: task.id,
                place: place.clone(),
                stamp,
                placement: task.placement(),
                renewals: 0,

                pause: None,
            };
            audit.enqueue(transaction);
            all.push(audit);
        }
    }
    if task.id == task.relations.root_task && task.state().has_ended() {
        transaction.put(&audited(task.relations.root_task), &());
    }
    transaction.put(KEY, &all);
    Ok(Ok(()))
}

/// Ends the pauses in a chat. Returns whether there were any.
pub async fn go_on(transaction: &mut Transaction<'_>, chat: &ChatId) -> Result<bool> {
    unpause(transaction, |audit| {
        audit.pause.is_some() && audit.place.chat == *chat
    })
    .await
}

/// Ends the pauses for the day's budget.
pub(super) async fn budget_renewed(transaction: &mut Transaction<'_>) -> Result<()> {
    unpause(transaction, |audit| audit.pause == Some(Pause::DailyBudget))
        .await
        .map(drop)
}

async fn unpause(
    transaction: &mut Transaction<'_>,
    is_meant: impl Fn(&Audit) -> bool,
) -> Result<bool> {
    let (mut all, mut any) = (read_live(transaction).await?, false);
    for audit in all.iter_mut().filter(|audit| is_meant(audit)) {
        audit.go_on(transaction);
        any = true;
    }
    if any {
        transaction.put(KEY, &all);
    }
    Ok(any)
}

/// How many audits are running, in one chat or in all.
pub(super) async fn count_running(store: &Store, chat: Option<&ChatId>) -> Result<usize> {
    let mut audits = read_live(&mut store.begin()).await?;
    audits.retain(|audit| audit.pause.is_none());
    audits.retain(|audit| chat.is_none_or(|chat| audit.place.chat == *chat));
    Ok(audits.len())
}
