//! A question to the leads about one exact thing. It is answered once, and its card always ends with the outcome.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::memory::Note;
use crate::base::random;
use crate::base::text::head;
use crate::base::time::{DAY, Timestamp};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Layout, Person, Place, Stamp, Text};
use crate::config::{BotId, PersonId};
use crate::store::{Job, Result, Store, Transaction, settle};

/// The start of the names of the queues in which approvals expire.
pub const QUEUE: &str = "approval:";
/// Characters that a lead can be asked to read.
pub const LONGEST: usize = 12_000;
const SHOWN_AFTERWARDS: usize = 600;
const MOST_PINGS: usize = 5;
const PROPOSALS_WAIT: Duration = DAY.saturating_mul(7);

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
}

#[derive(Serialize, Deserialize)]
pub struct Approval {
    id: String,
    pub subject: Subject,
    pub state: State,
    pub expires: Timestamp,
    bot: BotId,
    /// Where its cards are. The first is where the work is.
    places: Vec<Place>,
    shown: String,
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
        let (subject, question) = (Subject::Memory(note.clone()), Text::new("memory_proposed").with("bot", &note.bot));
        Self { identity, subject, bot, place, leads, question, shown: &note.text, timeout: PROPOSALS_WAIT }
    }

    pub fn id(&self) -> String {
        random::fingerprint(self.identity).chars().take(10).collect()
    }

    pub async fn open(&self, transaction: &mut Transaction<'_>) -> Result<()> {
        let id = self.id();
        if Approval::read(transaction, &id).await?.is_some() {
            return Ok(());
        }
        let leads: Vec<_> =
            self.leads.iter().filter(|lead| lead.0 == self.place.chat.0).take(MOST_PINGS).cloned().collect();
        let approval = Approval {
            subject: self.subject.clone(),
            state: State::Pending,
            expires: Timestamp::now() + self.timeout,
            bot: self.bot.clone(),
            places: [self.place.clone()].into_iter().chain(self.place.for_a_lead(self.leads)).collect(),
            shown: head(self.shown, SHOWN_AFTERWARDS),
            id,
        };
        let card = Card::spoken(Layout::Approval, self.bot, as_code(self.shown)).noting(Some(self.question.clone()));
        let card = card
            .button("allow", &format!("/approve {}", approval.id))
            .button("deny", &format!("/deny {}", approval.id));
        approval.show(transaction, &Card { pings: if self.place.direct { Vec::new() } else { leads }, ..card });
        transaction.set_timer(&key(&approval.id), approval.expires, &key(&approval.id), &approval.id);
        Ok(())
    }
}

impl Approval {
    pub async fn read(transaction: &mut Transaction<'_>, id: &str) -> Result<Option<Self>> {
        transaction.read(&key(id)).await
    }

    pub fn place(&self) -> &Place {
        &self.places[0]
    }

    pub fn outcome(&self) -> Text {
        let (state, person) = match &self.state {
            State::Pending => ("pending", None),
            State::Allowed(lead) => ("allowed", Some(lead)),
            State::Denied(lead) => ("denied", Some(lead)),
            State::TimedOut => ("timed_out", None),
            State::Cancelled => ("cancelled", None),
        };
        person.into_iter().fold(Text::new("approval_outcome").with("state", state), Text::about)
    }

    /// Gives a pending approval its one outcome, and does nothing to any other.
    pub fn close(&mut self, transaction: &mut Transaction<'_>, state: State) {
        if self.state == State::Pending {
            self.state = state;
            self.show(
                transaction,
                &Card::spoken(Layout::Approval, &self.bot, as_code(&self.shown)).noting(Some(self.outcome())),
            );
            transaction.cancel_timer(&key(&self.id));
            transaction.signal(&key(&self.id));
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

/// Waits for the outcome. The approval's timer sees to it that there is one.
pub async fn outcome(store: &Store, id: &str) -> Result<State> {
    let (mut signals, key) = (store.signals(), key(id));
    loop {
        match store.get::<Approval>(&key).await?.map_or(State::TimedOut, |approval| approval.state) {
            State::Pending => while signals.recv().await.is_ok_and(|topic| *topic != *key) {},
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

/// A code block that shows `text` as it is, with nothing that could hide or reorder a part of it.
fn as_code(text: &str) -> String {
    let hides = |c: char| {
        c.is_control() && !"\n\t".contains(c)
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
    };
    let visible: String =
        text.chars().map(|c| if hides(c) { c.escape_default().to_string() } else { c.into() }).collect();
    let fence = "`".repeat(visible.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}\n{}\n{fence}", visible.trim_end())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_cannot_break_out_of_its_block_or_hide_a_part() {
        assert_eq!(super::as_code("ls\r\n```\nrm \u{202e}x"), "````\nls\\r\n```\nrm \\u{202e}x\n````");
    }
}
