//! A change to one file that waits for a lead, and what became of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::conventions::Committed;
use super::revision::Revision;
use super::target::Target;
use super::{AuditJob, Problem};
use crate::base::text::truncate_end;
use crate::chat::markdown::code_block;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Layout, Person, Place, Text};
use crate::config::{BotId, PersonId, TaskId};
use crate::store::{Commit, Placement, Result, Store, Transaction};
use crate::team::board::BoardError;
use crate::team::board::Task;
use crate::team::board::view::TaskScope;

const REGISTER: &str = "proposals";
pub(super) const MAX_PENDING: usize = 50;
/// Of those that are settled.
const MAX_LISTED: u64 = 100;
const MAX_PINGS: usize = 5;
const SHOWN_AFTERWARDS: usize = 600;

#[derive(Default, Serialize, Deserialize)]
struct Register {
    last: u64,
    pending: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Pending,
    /// A job is writing the file.
    Accepting,
    Accepted,
    Undoing,
    Undone,
    Rejected,
    /// The file had changed when a lead accepted.
    Outdated,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Accept,
    Reject,
    Undo,
}

impl State {
    /// `None` if that cannot be decided now.
    fn after(self, decision: Decision) -> Option<Self> {
        match (self, decision) {
            (Self::Pending, Decision::Accept) => Some(Self::Accepting),
            (Self::Pending, Decision::Reject) => Some(Self::Rejected),
            (Self::Accepted, Decision::Undo) => Some(Self::Undoing),
            _ => None,
        }
    }

    /// What the job leaves. Whatever a person can mend, a lead may try again.
    fn once_tried(self, problem: Option<&Problem>) -> Self {
        match (self, problem) {
            (Self::Accepting, None) | (Self::Undoing, Some(_)) => Self::Accepted,
            (Self::Accepting, Some(Problem::Changed)) => Self::Outdated,
            (Self::Accepting, Some(_)) => Self::Pending,
            (Self::Undoing, None) => Self::Undone,
            (settled, _) => settled,
        }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub task: TaskId,
    /// Words from that task's log, copied exactly. Up to 200 characters.
    pub quote: String,
}

/// What the auditor submitted, once the gateway has checked it.
#[derive(Serialize, Deserialize)]
pub(super) struct Draft {
    pub target: Target,
    pub reason: String,
    pub evidence: Vec<Evidence>,
    pub revision: Revision,
}

#[derive(Serialize, Deserialize)]
pub struct Proposal {
    pub number: u64,
    pub task: TaskId,
    pub state: State,
    /// Whose account and look its card has.
    pub bot: BotId,
    pub diff: String,
    pub(super) target: Target,
    pub(super) reason: String,
    pub(super) committed: Option<Committed>,
    evidence: Vec<Evidence>,
    /// Where its cards are. The first is where the audit was.
    places: Vec<Place>,
    /// The lead who last decided, and why that could not be done.
    by: Option<Person>,
    problem: Option<Problem>,
}

fn key(number: u64) -> String {
    format!("proposal:{number}")
}

/// The file's whole texts are kept apart, so that a list does not read them.
pub(super) fn revision_key(number: u64) -> String {
    format!("revision:{number}")
}

/// Numbers and stores the drafts. Their cards are posted by [`Proposal::ask`].
pub(super) async fn file(
    transaction: &mut Transaction<'_>,
    task: TaskId,
    bot: &BotId,
    places: &[Place],
    drafts: &[Draft],
) -> Result<Vec<Proposal>> {
    let (mut register, mut filed) = (
        transaction
            .read::<Register>(REGISTER)
            .await?
            .unwrap_or_default(),
        Vec::new(),
    );
    for Draft {
        target,
        reason,
        evidence,
        revision,
    } in drafts
    {
        register.last += 1;
        register.pending.push(register.last);
        let proposal = Proposal {
            number: register.last,
            task,
            state: State::Pending,
            bot: bot.clone(),
            diff: revision.diff(),
            target: target.clone(),
            reason: reason.clone(),
            committed: None,
            evidence: evidence.clone(),
            places: places.into(),
            by: None,
            problem: None,
        };
        transaction.put(&revision_key(proposal.number), revision);
        transaction.put(&key(proposal.number), &proposal);
        filed.push(proposal);
    }
    transaction.put(REGISTER, &register);
    Ok(filed)
}

pub async fn count_pending(store: &Store) -> Result<usize> {
    Ok(store
        .get::<Register>(REGISTER)
        .await?
        .unwrap_or_default()
        .pending
        .len())
}

pub async fn pending(store: &Store) -> Result<Vec<Proposal>> {
    let mut all = Vec::new();
    for number in store
        .get::<Register>(REGISTER)
        .await?
        .unwrap_or_default()
        .pending
    {
        all.extend(store.get::<Proposal>(&key(number)).await?);
    }
    Ok(all)
}

/// Up to `most` whose tasks are in sight: those that wait, and then the others, each with the
/// newest first.
pub async fn list(store: &Store, sight: &TaskScope, most: usize) -> Result<Vec<Proposal>> {
    let (Register { last, pending }, mut all) =
        (store.get(REGISTER).await?.unwrap_or_default(), Vec::new());
    let settled =
        (last.saturating_sub(MAX_LISTED) + 1..=last).filter(|number| !pending.contains(number));
    for number in settled
        .chain(pending.iter().copied())
        .rev()
        .collect::<Vec<_>>()
    {
        if all.len() == most {
            break;
        }
        if let Some(proposal) = store.get::<Proposal>(&key(number)).await?
            && proposal.is_in(store, sight).await?
        {
            all.push(proposal);
        }
    }
    Ok(all)
}

impl Proposal {
    pub async fn read(transaction: &mut Transaction<'_>, number: u64) -> Result<Option<Self>> {
        transaction.read(&key(number)).await
    }

    pub async fn is_in(&self, store: &Store, sight: &TaskScope) -> Result<bool> {
        Ok(BoardError::split(sight.task(store, self.task).await)?.is_ok())
    }

    pub fn file(&self) -> String {
        self.target.name()
    }

    pub fn place(&self) -> &Place {
        &self.places[0]
    }

    /// Returns the answer for the lead, or `None` if a job will give it.
    pub async fn decide(
        mut self,
        transaction: &mut Transaction<'_>,
        decision: Decision,
        lead: &Person,
        asked_in: &Place,
    ) -> Result<Option<Card>> {
        let Some(state) = self.state.after(decision) else {
            let text = Text::new("proposal_settled")
                .with("number", self.number)
                .with("state", self.state);
            return Ok(Some(Card::warning(text)));
        };
        (self.state, self.by, self.problem) = (state, Some(lead.clone()), None);
        if state == State::Rejected {
            return self.settle(transaction).await.map(Some);
        }
        transaction.put(&key(self.number), &self);
        // Where the audit ran, since it read that gateway's files.
        let placement = Task::load(transaction.store(), self.task)
            .await?
            .map_or(Placement::Here, |task| task.placement());
        AuditJob::Apply {
            proposal: self.number,
            asked_in: Box::new(asked_in.clone()),
        }
        .enqueue(transaction, &placement);
        Ok(None)
    }

    /// Stores what came of writing the file, and returns the answer for the lead.
    pub(super) async fn conclude(
        mut self,
        transaction: &mut Transaction<'_>,
        outcome: Result<Option<Committed>, Problem>,
    ) -> Result<Card> {
        self.state = self.state.once_tried(outcome.as_ref().err());
        match outcome {
            Ok(committed) => self.committed = committed,
            Err(problem) => self.problem = Some(problem),
        }
        self.settle(transaction).await
    }

    async fn settle(&self, transaction: &mut Transaction<'_>) -> Result<Card> {
        let mut card = self.card();
        if self.state != State::Pending {
            let mut register: Register = transaction.read(REGISTER).await?.unwrap_or_default();
            register.pending.retain(|number| *number != self.number);
            transaction.put(REGISTER, &register);
            card.markdown = code_block(&truncate_end(&self.diff, SHOWN_AFTERWARDS));
        }
        if matches!(
            self.state,
            State::Undone | State::Rejected | State::Outdated
        ) {
            transaction.delete(&revision_key(self.number));
        }
        transaction.put(&key(self.number), self);
        self.show(transaction, &card);
        let answer = self.text().with("is_brief", true);
        Ok(if self.problem.is_some() {
            Card::warning(answer)
        } else {
            Card::info(answer)
        })
    }

    pub(super) fn ask(&self, commit: &mut Commit, leads: &[PersonId]) {
        let place = self.place();
        let pings = leads
            .iter()
            .filter(|lead| lead.0 == place.chat.0 && !place.direct)
            .take(MAX_PINGS)
            .cloned();
        self.show(
            commit,
            &Card {
                pings: pings.collect(),
                ..self.card()
            },
        );
    }

    fn show(&self, commit: &mut Commit, card: &Card) {
        for place in &self.places {
            let mut delivery = Delivery::new(place, card.clone());
            delivery.slot = Some(key(self.number));
            outbox::post(commit, &delivery);
        }
    }

    /// The model's reason is part of it, and so stays plain text: as Markdown it could pass for the
    /// diff, or hide it.
    pub fn text(&self) -> Text {
        let text = Text::new("proposal_card")
            .with("number", self.number)
            .with("id", self.task)
            .with("file", truncate_end(&self.file(), 150))
            .with("reason", &self.reason)
            .with("evidence", &self.evidence)
            .with("state", self.state)
            .with("problem", &self.problem)
            .with("committed", &self.committed)
            .with("is_brief", false);
        self.by.iter().fold(text, Text::with_person)
    }

    pub fn buttons(&self) -> Vec<(&'static str, String)> {
        let all = [
            (Decision::Accept, "accept"),
            (Decision::Reject, "reject"),
            (Decision::Undo, "undo"),
        ];
        let open = all
            .into_iter()
            .filter(|(decision, _)| self.state.after(*decision).is_some());
        open.map(|(_, verb)| (verb, format!("/proposal {verb} {}", self.number)))
            .collect()
    }

    pub fn card(&self) -> Card {
        let card = Card::from_bot(Layout::Approval, &self.bot, code_block(&self.diff))
            .with_note(Some(self.text()));
        self.buttons().iter().fold(card, |card, (label, command)| {
            card.with_button(label, command)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proposal_is_decided_once_and_undone_once() {
        let cases = [
            ("accept reject accept undo", State::Accepting),
            ("reject accept done undo done", State::Rejected),
            ("undo done", State::Pending),
            ("accept broken", State::Pending),
            ("accept broken accept done reject", State::Accepted),
            ("accept changed accept done", State::Outdated),
            ("accept done undo changed", State::Accepted),
            (
                "accept done undo broken undo done accept done",
                State::Undone,
            ),
        ];
        for (events, expected) in cases {
            let step = |state: State, event| match event {
                "accept" => state.after(Decision::Accept).unwrap_or(state),
                "reject" => state.after(Decision::Reject).unwrap_or(state),
                "undo" => state.after(Decision::Undo).unwrap_or(state),
                "changed" => state.once_tried(Some(&Problem::Changed)),
                "broken" => state.once_tried(Some(&Problem::NotReloaded)),
                _ => state.once_tried(None),
            };
            assert_eq!(
                events.split(' ').fold(State::Pending, step),
                expected,
                "{events}"
            );
        }
    }
}
