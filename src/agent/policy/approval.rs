//! A request for the leads to allow or deny one specific thing. It is answered once, and its card
//! is always updated to show the outcome.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::memory::MemoryNote;
use crate::base::random;
use crate::base::text::truncate_end;
use crate::base::time::{DAY, Timestamp};
use crate::chat::markdown::code_block;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, EpochSnapshot, Layout, Person, Place, Text};
use crate::config::{BotId, PersonId, TaskId};
use crate::store::{Collection, Job, Key, Result, Store, Transaction, retry_on_conflict};

/// The prefix of the queues in which approvals expire.
pub const QUEUE_PREFIX: &str = "approval:";
/// How much text a lead can be asked to read.
pub const MAX_DETAIL_CHARS: usize = 12_000;
/// The timeout of an approval that holds up no worker.
pub const LONG_TIMEOUT: Duration = DAY.saturating_mul(7);
/// How much of the detail remains once an approval is closed.
const MAX_CLOSED_DETAIL_CHARS: usize = 600;
const MAX_LISTED_APPROVALS: usize = 200;
const MAX_PINGS: usize = 5;
const ID_CHARS: usize = 10;

const APPROVALS: Collection<Approval> = Collection::new("approval:");
/// An index of the approvals that are still pending.
const PENDING_IDS: Collection<String> = Collection::new("pending:");

/// Whether an approval is still open, and if not, how it ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalState {
    Pending,
    Allowed(Person),
    Denied(Person),
    TimedOut,
    /// The work that asked was stopped.
    Cancelled,
}

/// What is waiting for an approval.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalSubject {
    /// A turn's tool call, with the epochs under which the turn runs.
    Call(EpochSnapshot),
    /// A note that a bot or a member wants remembered.
    Memory(MemoryNote),
    /// A parked task. Any outcome enqueues `job` on `queue`.
    Task {
        /// `None` in what the first release has stored.
        task: Option<TaskId>,
        queue: String,
        job: Value,
        /// The key of the document that `Allow for this task` writes, if that button is offered.
        grant: Option<String>,
    },
}

impl ApprovalSubject {
    pub fn task(&self) -> Option<TaskId> {
        match self {
            Self::Task { task, .. } => *task,
            Self::Call(_) | Self::Memory(_) => None,
        }
    }
}

/// A stored approval, pending or closed.
#[derive(Serialize, Deserialize)]
pub struct Approval {
    pub id: String,
    pub subject: ApprovalSubject,
    pub state: ApprovalState,
    pub expires: Timestamp,
    pub bot: BotId,
    /// Where its cards are posted. The first place is where the work happens.
    places: Vec<Place>,
    pub question: Text,
    /// The command, diff or note. It is shortened once the approval is closed.
    #[serde(rename = "shown")]
    pub detail: String,
    /// The keys of the documents in which a lead's answer is stored permanently.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    answer_keys: Vec<String>,
}

/// What is needed to ask for an approval.
pub struct ApprovalRequest<'a> {
    /// Everything that distinguishes this request. Equal identities share one approval.
    pub identity: &'a str,
    pub subject: ApprovalSubject,
    pub bot: &'a BotId,
    pub place: &'a Place,
    pub leads: &'a [PersonId],
    pub question: Text,
    /// The command, diff or note.
    pub detail: &'a str,
    pub timeout: Duration,
}

/// The name of an approval's timer, expiry queue, signal and card slot.
fn resource_name(id: &str) -> String {
    format!("{QUEUE_PREFIX}{id}")
}

impl<'a> ApprovalRequest<'a> {
    /// A request to add `note` to the bots' memory.
    pub fn for_note(
        identity: &'a str,
        note: &'a MemoryNote,
        bot: &'a BotId,
        place: &'a Place,
        leads: &'a [PersonId],
    ) -> Self {
        let subject = ApprovalSubject::Memory(note.clone());
        let question = Text::new("memory_proposed")
            .with("bot", &note.bot)
            .with("everywhere", note.everywhere);
        Self {
            identity,
            subject,
            bot,
            place,
            leads,
            question,
            detail: &note.text,
            timeout: LONG_TIMEOUT,
        }
    }

    pub fn id(&self) -> String {
        random::fingerprint(self.identity)
            .chars()
            .take(ID_CHARS)
            .collect()
    }

    /// Posts the approval, unless one with the same identity exists.
    pub async fn open(&self, transaction: &mut Transaction<'_>) -> Result<()> {
        if Approval::read(transaction, &self.id()).await?.is_none() {
            self.draft().post(transaction);
        }
        Ok(())
    }

    /// Builds the approval and its card without storing or posting either.
    pub fn draft(&self) -> ApprovalDraft {
        let mut places = vec![self.place.clone()];
        places.extend(self.place.escalation_place(self.leads));
        let approval = Approval {
            id: self.id(),
            subject: self.subject.clone(),
            state: ApprovalState::Pending,
            expires: Timestamp::now() + self.timeout,
            bot: self.bot.clone(),
            places,
            question: self.question.clone().with("task", self.subject.task()),
            detail: self.detail.into(),
            answer_keys: Vec::new(),
        };

        let mut card = Card::from_bot(Layout::Approval, self.bot, code_block(self.detail))
            .with_note(Some(approval.question.clone()));
        for (label, command) in &approval.buttons() {
            card = card.with_button(label, command);
        }
        card.pings = self.leads_to_ping();

        ApprovalDraft { approval, card }
    }

    /// The leads on the chat's platform. A direct chat needs no ping.
    fn leads_to_ping(&self) -> Vec<PersonId> {
        if self.place.direct {
            return Vec::new();
        }
        self.leads
            .iter()
            .filter(|lead| lead.platform() == self.place.chat.platform())
            .take(MAX_PINGS)
            .cloned()
            .collect()
    }
}

/// An approval that has not been asked for yet.
pub struct ApprovalDraft {
    approval: Approval,
    card: Card,
}

impl ApprovalDraft {
    /// Has a lead's answer stored permanently under each of `keys`.
    pub fn with_answer_keys(mut self, keys: &[Key<ApprovalState>]) -> Self {
        self.approval.answer_keys = keys.iter().map(|key| key.as_str().to_owned()).collect();
        self
    }

    /// Stores the approval, posts its card and starts its timer.
    pub fn post(self, transaction: &mut Transaction<'_>) {
        let Self { approval, card } = self;
        approval.save_and_post(transaction, &card);
        transaction.put_until(
            &PENDING_IDS.key(&approval.id),
            &approval.id,
            approval.expires,
        );

        let name = resource_name(&approval.id);
        transaction.set_timer(&name, approval.expires, &name, &approval.id);
    }
}

impl Approval {
    pub async fn read(transaction: &mut Transaction<'_>, id: &str) -> Result<Option<Self>> {
        transaction.read(&APPROVALS.key(id)).await
    }

    pub fn place(&self) -> &Place {
        &self.places[0]
    }

    /// The text key of each button's label, with the command that the button sends.
    pub fn buttons(&self) -> Vec<(&'static str, String)> {
        let mut buttons = vec![
            ("allow", format!("/approve {}", self.id)),
            ("deny", format!("/deny {}", self.id)),
        ];
        if matches!(self.subject, ApprovalSubject::Task { grant: Some(_), .. }) {
            buttons.push(("allow_for_task", format!("/approve {} task", self.id)));
        }
        buttons
    }

    pub fn outcome(&self) -> Text {
        let (state, person) = match &self.state {
            ApprovalState::Pending => ("pending", None),
            ApprovalState::Allowed(lead) => ("allowed", Some(lead)),
            ApprovalState::Denied(lead) => ("denied", Some(lead)),
            ApprovalState::TimedOut => ("timed_out", None),
            ApprovalState::Cancelled => ("cancelled", None),
        };
        let text = Text::new("approval_outcome")
            .with("state", state)
            .with("task", self.subject.task());
        match person {
            Some(person) => text.with_person(person),
            None => text,
        }
    }

    /// Gives a pending approval its outcome. An approval that is already closed stays as it is.
    pub fn close(&mut self, transaction: &mut Transaction<'_>, state: ApprovalState) {
        if self.state != ApprovalState::Pending {
            return;
        }
        self.state = state;
        self.detail = truncate_end(&self.detail, MAX_CLOSED_DETAIL_CHARS);

        if matches!(
            self.state,
            ApprovalState::Allowed(_) | ApprovalState::Denied(_)
        ) {
            for key in &self.answer_keys {
                transaction.put(&Key::<ApprovalState>::new(key), &self.state);
            }
        }
        transaction.delete(&PENDING_IDS.key(&self.id));
        let card = Card::from_bot(Layout::Approval, &self.bot, code_block(&self.detail))
            .with_note(Some(self.outcome()));
        self.save_and_post(transaction, &card);

        let name = resource_name(&self.id);
        transaction.cancel_timer(&name);
        transaction.signal(&name);
        if let ApprovalSubject::Task { queue, job, .. } = &self.subject {
            transaction.enqueue(queue, job);
        }
    }

    fn save_and_post(&self, transaction: &mut Transaction<'_>, card: &Card) {
        transaction.put_until(&APPROVALS.key(&self.id), self, self.expires + DAY);
        for place in &self.places {
            let mut delivery = Delivery::new(place, card.clone());
            delivery.slot = Some(resource_name(&self.id));
            delivery.task = self.subject.task();
            outbox::post(transaction, &delivery);
        }
    }
}

pub async fn close(
    transaction: &mut Transaction<'_>,
    id: &str,
    state: ApprovalState,
) -> Result<()> {
    if let Some(mut approval) = Approval::read(transaction, id).await? {
        approval.close(transaction, state);
    }
    Ok(())
}

/// The pending approvals, the first to expire first.
pub async fn pending(store: &Store) -> Result<Vec<Approval>> {
    let mut approvals = Vec::new();
    for (_, id) in store.list(&PENDING_IDS, "", MAX_LISTED_APPROVALS).await? {
        if let Some(approval) = store.get(&APPROVALS.key(&id)).await? {
            approvals.push(approval);
        }
    }
    approvals.sort_by_key(|approval| approval.expires);
    Ok(approvals)
}

/// An approval that is no longer stored counts as timed out.
pub async fn state(store: &Store, id: &str) -> Result<ApprovalState> {
    let approval = store.get(&APPROVALS.key(id)).await?;
    Ok(approval.map_or(ApprovalState::TimedOut, |approval| approval.state))
}

pub async fn requesting_bot(store: &Store, id: &str) -> Result<Option<BotId>> {
    let approval = store.get(&APPROVALS.key(id)).await?;
    Ok(approval.map(|approval| approval.bot))
}

/// Waits until the approval is closed. Its timer guarantees that it will be.
pub async fn wait_for_outcome(store: &Store, id: &str) -> Result<ApprovalState> {
    let mut signals = store.signals();
    let topic = resource_name(id);
    loop {
        match state(store, id).await? {
            ApprovalState::Pending => signals.wait_for(&[&topic]).await,
            closed => return Ok(closed),
        }
    }
}

/// Runs the job that an approval's timer enqueues, which closes the approval as timed out.
pub async fn expire(store: &Store, job: &Job) -> Result<()> {
    let id: String = job.payload()?;
    let attempt = || async {
        let mut transaction = store.begin();
        transaction.finish(&job.lease);
        close(&mut transaction, &id, ApprovalState::TimedOut).await?;
        transaction.commit().await
    };
    retry_on_conflict(attempt).await
}
