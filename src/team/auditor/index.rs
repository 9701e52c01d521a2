//! The index of audits: one document that lists those that are running or paused. Audits are
//! started, continued and closed through it.

use serde::{Deserialize, Serialize};

use super::queue::AuditJob;
use crate::base::random;
use crate::chat::{Card, EpochSnapshot, Epochs, Place, Text};
use crate::config::{Actor, ChatId, TaskId};
use crate::jobs::Pause;
use crate::store::{Collection, Commit, Key, Placement, Result, Store, Transaction};
use crate::team::board::Task;

const MAX_OPEN_AUDITS: usize = 10;

const OPEN_AUDITS: Key<Vec<Audit>> = Key::fixed("audits");
/// A marker for each root task that was audited after it ended. It keeps an automatic audit from
/// following.
const AUDITED_ROOT_TASKS: Collection<()> = Collection::new("audited:");

/// An audit that is running or paused.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Audit {
    pub id: String,
    pub task: TaskId,
    /// Where it was asked for. It reads only the tasks that can be seen from there.
    pub place: Place,
    #[serde(rename = "stamp")]
    pub epoch_snapshot: EpochSnapshot,
    placement: Placement,
    /// How often it was given a fresh budget.
    renewals: u32,
    pub pause: Option<Pause>,
}

impl Audit {
    /// The name under which the auditor's history is stored.
    pub fn conversation(&self) -> String {
        format!("audit-{}-{}", self.task, self.id)
    }

    /// A budget belongs to a turn, so each renewal makes a new turn.
    pub fn turn(&self) -> String {
        format!("{}-{}", self.conversation(), self.renewals)
    }

    fn enqueue(&self, commit: &mut Commit) {
        let job = AuditJob::Audit {
            task: self.task,
            id: self.id.clone(),
        };
        job.enqueue(commit, &self.placement);
    }

    fn unpause(&mut self, commit: &mut Commit) {
        if matches!(self.pause, Some(Pause::TaskBudget | Pause::Quota)) {
            self.renewals += 1;
        }
        self.pause = None;
        self.enqueue(commit);
    }
}

/// Why an audit does not begin.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditRefusal {
    #[serde(rename = "not_begun")]
    TaskNotBegun,
    #[serde(rename = "under_way")]
    AlreadyRunning,
    Halted,
    #[serde(rename = "full")]
    TooManyOpen,
}

impl AuditRefusal {
    pub fn card(self, task: TaskId) -> Card {
        let text = Text::new("audit_refused")
            .with("id", task)
            .with("why", self)
            .with("most", MAX_OPEN_AUDITS);
        Card::warning(text)
    }
}

async fn read_all(transaction: &mut Transaction<'_>) -> Result<Vec<Audit>> {
    Ok(transaction.read(&OPEN_AUDITS).await?.unwrap_or_default())
}

/// The audits that no stop or halt has ended.
async fn read_live(transaction: &mut Transaction<'_>) -> Result<Vec<Audit>> {
    let store = transaction.store();
    let mut live = Vec::new();
    for audit in read_all(transaction).await? {
        let chat = &audit.place.chat;
        if !audit.epoch_snapshot.is_void(store, chat).await? {
            live.push(audit);
        }
    }
    Ok(live)
}

pub(super) async fn find(
    transaction: &mut Transaction<'_>,
    is_wanted: impl Fn(&Audit) -> bool,
) -> Result<Option<Audit>> {
    Ok(read_all(transaction).await?.into_iter().find(is_wanted))
}

/// Stores a changed audit, unless it has been removed meanwhile.
pub(super) async fn update(transaction: &mut Transaction<'_>, changed: &Audit) -> Result<()> {
    let mut audits = read_all(transaction).await?;
    if let Some(audit) = audits.iter_mut().find(|audit| audit.id == changed.id) {
        *audit = changed.clone();
    }
    transaction.put(&OPEN_AUDITS, &audits);
    Ok(())
}

pub(super) async fn remove(transaction: &mut Transaction<'_>, id: &str) -> Result<()> {
    let mut audits = read_all(transaction).await?;
    audits.retain(|audit| audit.id != id);
    transaction.put(&OPEN_AUDITS, &audits);
    Ok(())
}

/// Whether a root task has been audited since it ended.
pub(super) async fn is_audited(
    transaction: &mut Transaction<'_>,
    root_task: TaskId,
) -> Result<bool> {
    let marker = transaction.read(&AUDITED_ROOT_TASKS.key(root_task)).await?;
    Ok(marker.is_some())
}

/// Starts an audit, or continues a paused one of the same task.
pub async fn start_audit(
    transaction: &mut Transaction<'_>,
    task: &Task,
    place: &Place,
) -> Result<Result<(), AuditRefusal>> {
    let epochs = Epochs::read(transaction, &place.chat).await?;
    let mut audits = read_live(transaction).await?;
    if epochs.current_halt().is_some() {
        return Ok(Err(AuditRefusal::Halted));
    }

    if let Some(audit) = audits.iter_mut().find(|audit| audit.task == task.id) {
        if audit.pause.is_none() {
            return Ok(Err(AuditRefusal::AlreadyRunning));
        }
        audit.unpause(transaction);
    } else {
        if !task.has_begun() {
            return Ok(Err(AuditRefusal::TaskNotBegun));
        }
        if audits.len() >= MAX_OPEN_AUDITS {
            return Ok(Err(AuditRefusal::TooManyOpen));
        }
        let audit = Audit {
            id: random::id(),
            task: task.id,
            place: place.clone(),
            epoch_snapshot: epochs.snapshot_for(Actor::Gateway),
            placement: task.placement(),
            renewals: 0,
            pause: None,
        };
        audit.enqueue(transaction);
        audits.push(audit);
    }

    if task.id == task.relations.root_task && task.state().has_ended() {
        transaction.put(&AUDITED_ROOT_TASKS.key(task.id), &());
    }
    transaction.put(&OPEN_AUDITS, &audits);
    Ok(Ok(()))
}

/// Continues a chat's paused audits. Returns whether there were any.
pub(super) async fn unpause_in_chat(
    transaction: &mut Transaction<'_>,
    chat: &ChatId,
) -> Result<bool> {
    let is_paused_here = |audit: &Audit| audit.pause.is_some() && audit.place.chat == *chat;
    unpause_where(transaction, is_paused_here).await
}

/// Continues the audits that wait for the next day's budget.
pub(super) async fn unpause_for_new_day(transaction: &mut Transaction<'_>) -> Result<()> {
    unpause_where(transaction, |audit| audit.pause == Some(Pause::DailyBudget)).await?;
    Ok(())
}

async fn unpause_where(
    transaction: &mut Transaction<'_>,
    is_wanted: impl Fn(&Audit) -> bool,
) -> Result<bool> {
    let mut audits = read_live(transaction).await?;
    let mut has_changed = false;
    for audit in audits.iter_mut().filter(|audit| is_wanted(audit)) {
        audit.unpause(transaction);
        has_changed = true;
    }
    if has_changed {
        transaction.put(&OPEN_AUDITS, &audits);
    }
    Ok(has_changed)
}

/// How many audits are running, in one chat or in all.
pub(super) async fn count_running(store: &Store, chat: Option<&ChatId>) -> Result<usize> {
    let mut audits = read_live(&mut store.begin()).await?;
    audits.retain(|audit| audit.pause.is_none());
    audits.retain(|audit| chat.is_none_or(|chat| audit.place.chat == *chat));
    Ok(audits.len())
}
