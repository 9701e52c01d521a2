//! A question to the leads about one exact thing. It is answered once, and its card always ends
//! with the outcome.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::memory::Note;
use crate::base::random;
use crate::base::text::head;
use crate::base::time::{DAY, Timestamp};
use crate::chat::markdown::as_code;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Layout, Person, Place, Stamp, Text};
use crate::config::{BotId, PersonId};
use crate::store::{Job, Result, Store, Transaction, settle};

/// The start of the names of the queues in which approvals expire.
pub const QUEUE: &str = "approval:";
/// Characters that a lead can be asked to read.
pub const LONGEST: usize = 12_000;
const PENDING: &str = "pending:";
const MAX_LISTED: usize = 200;
const SHOWN_AFTERWARDS: usize = 600;
const MAX_PINGS: usize = 5;
/// For a question that holds up no worker.
pub const LONG_WAIT: Duration = DAY.saturating_mul(7);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Pending,
    Allowed(Person),
    Denied(Person),
    TimedOut,
    /// The work that asked was stopped.
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// A turn is waiting, under these epochs.
    Call(Stamp),
    Memory(Note),
    /// A task has parked. Any outcome puts `job` in `queue`.
    Task {
        queue: String,
        job: Value,
        /// The document that `Allow for this task` writes, where that is offered.
        grant: Option<String>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Approval {
    pub id: String,
    pub subject: Subject,
    pub state: State,
    pub expires: Timestamp,
    pub bot: BotId,
    /// Where its cards are. The first is where the work is.
    places: Vec<Place>,
    pub question: Text,
    /// Whole while it is pending.
    pub shown: String,
    /// The documents that keep a lead's answer for good.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    answer_keys: Vec<String>,
}

pub struct Request<'a> {
    /// All that makes it this one exact thing. Asking again with the same finds the same approval.
    pub identity: &'a str,
    pub subject: Subject,
    pub bot: &'a BotId,
    pub place: &'a Place,
    pub leads: &'a [PersonId],
    pub question: Text,
    /// The command, diff or note.
    pub shown: &'a str,
    pub timeout: Duration,
}

fn key(id: &str) -> String {
    format!("{QUEUE}{id}")
}

impl<'a> Request<'a> {
    pub fn to_remember(
        identity: &'a str,
        note: &'a Note,
        bot: &'a BotId,
        place: &'a Place,
        leads: &'a [PersonId],
    ) -> Self {
        let subject = Subject::Memory(note.clone());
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
            shown: &note.text,
            timeout: LONG_WAIT,
        }
    }

    pub fn id(&self) -> String {
        random::fingerprint(self.identity)
            .chars()
            .take(10)
            .collect()
    }

    pub async fn open(&self, transaction: &mut Transaction<'_>) -> Result<()> {
        if Approval::read(transaction, &self.id()).await?.is_none() {
            self.draft().post(transaction);
        }
        Ok(())
    }

    pub fn draft(&self) -> Draft {
        let id = self.id();
        let leads: Vec<_> = self
            .leads
            .iter()
            .filter(|lead| lead.0 == self.place.chat.0)
            .take(MAX_PINGS)
            .cloned()
            .collect();
        let approval = Approval {
            subject: self.subject.clone(),
            state: State::Pending,
            expires: Timestamp::now() + self.timeout,
            bot: self.bot.clone(),
            places: [self.place.clone()]
                .into_iter()
                .chain(self.place.for_a_lead(self.leads))
                .collect(),
            question: self.question.clone(),
            shown: self.shown.into(),
            answer_keys: Vec::new(),
            id,
        };
        let card = Card::spoken(Layout::Approval, self.bot, as_code(self.shown))
            .noting(Some(self.question.clone()));
        let card = approval
            .buttons()
            .iter()
            .fold(card, |card, (label, command)| card.button(label, command));
        Draft(
            approval,
            Card {
                pings: if self.place.direct { Vec::new() } else { leads },
                ..card
            },
        )
    }
}

/// An approval that has not been asked for yet.
pub struct Draft(Approval, Card);

impl Draft {
    pub fn keeping_answer_in(mut self, keys: Vec<String>) -> Self {
        self.0.answer_keys = keys;
        self
    }

    pub fn post(self, transaction: &mut Transaction<'_>) {
        let Self(approval, card) = self;
        approval.show(transaction, &card);
        transaction.put_until(
            &format!("{PENDING}{}", approval.id),
            &approval.id,
            approval.expires,
        );
        transaction.set_timer(
            &key(&approval.id),
            approval.expires,
            &key(&approval.id),
            &approval.id,
        );
    }
}

impl Approval {
    pub async fn read(transaction: &mut Transaction<'_>, id: &str) -> Result<Option<Self>> {
        transaction.read(&key(id)).await
    }

    pub fn place(&self) -> &Place {
        &self.places[0]
    }

    pub fn buttons(&self) -> Vec<(&'static str, String)> {
        let for_task = matches!(self.subject, Subject::Task { grant: Some(_), .. })
            .then(|| ("allow_for_task", format!("/approve {} task", self.id)));
        [
            ("allow", format!("/approve {}", self.id)),
            ("deny", format!("/deny {}", self.id)),
        ]
        .into_iter()
        .chain(for_task)
        .collect()
    }

    pub fn outcome(&self) -> Text {
        let (state, person) = match &self.state {
            State::Pending => ("pending", None),
            State::Allowed(lead) => ("allowed", Some(lead)),
            State::Denied(lead) => ("denied", Some(lead)),
            State::TimedOut => ("timed_out", None),
            State::Cancelled => ("cancelled", None),
        };
        person.into_iter().fold(
            Text::new("approval_outcome").with("state", state),
            Text::about,
        )
    }

    /// Gives a pending approval its one outcome, and does nothing to any other.
    pub fn close(&mut self, transaction: &mut Transaction<'_>, state: State) {
        if self.state == State::Pending {
            (self.state, self.shown) = (state, head(&self.shown, SHOWN_AFTERWARDS));
            if matches!(self.state, State::Allowed(_) | State::Denied(_)) {
                for key in &self.answer_keys {
                    transaction.put(key, &self.state);
                }
            }
            transaction.delete(&format!("{PENDING}{}", self.id));
            self.show(
                transaction,
                &Card::spoken(Layout::Approval, &self.bot, as_code(&self.shown))
                    .noting(Some(self.outcome())),
            );
            transaction.cancel_timer(&key(&self.id));
            transaction.signal(&key(&self.id));
            if let Subject::Task { queue, job, .. } = &self.subject {
                transaction.enqueue(queue, job);
            }
        }
    }

    fn show(&self, transaction: &mut Transaction<'_>, card: &Card) {
        transaction.put_until(&key(&self.id), self, self.expires + DAY);
        for place in &self.places {
            let mut delivery = Delivery::new(place, card.clone());
            delivery.slot = Some(key(&self.id));
            outbox::post(transaction, &delivery);
        }
    }
}

pub async fn close(transaction: &mut Transaction<'_>, id: &str, state: State) -> Result<()> {
    if let Some(mut approval) = Approval::read(transaction, id).await? {
        approval.close(transaction, state);
    }
    Ok(())
}

pub async fn pending(store: &Store) -> Result<Vec<Approval>> {
    let mut all = Vec::new();
    for (_, id) in store.list::<String>(PENDING, "", MAX_LISTED).await? {
        all.extend(store.get::<Approval>(&key(&id)).await?);
    }
    all.sort_by_key(|approval| approval.expires);
    Ok(all)
}

pub async fn state(store: &Store, id: &str) -> Result<State> {
    Ok(store
        .get::<Approval>(&key(id))
        .await?
        .map_or(State::TimedOut, |approval| approval.state))
}

pub async fn asker(store: &Store, id: &str) -> Result<Option<BotId>> {
    Ok(store
        .get::<Approval>(&key(id))
        .await?
        .map(|approval| approval.bot))
}

/// Waits for the outcome. The approval's timer sees to it that there is one.
pub async fn outcome(store: &Store, id: &str) -> Result<State> {
    let (mut signals, key) = (store.signals(), key(id));
    loop {
        match state(store, id).await? {
            State::Pending => signals.any_of(&[&key]).await,
            closed => return Ok(closed),
        }
    }
}

/// Performs the job that an approval's timer leaves.
pub async fn expire(store: &Store, job: &Job) -> Result<()> {
    let id: String = job.payload()?;
    let attempt = || async {
        let mut transaction = store.begin();
        transaction.finish(&job.lease);
        close(&mut transaction, &id, State::TimedOut).await?;
        transaction.commit().await
    };
    settle(attempt).await
}
