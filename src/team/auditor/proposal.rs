//! A proposal is a change to one file that waits for a lead to accept or reject it. This module
//! stores proposals, moves them through their states, and makes their cards.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::agents_md::Committed;
use super::problem::FileProblem;
use super::queue::AuditJob;
use super::revision::Revision;
use super::target::Target;
use crate::base::text::truncate_end;
use crate::chat::markdown::code_block;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Layout, Person, Place, Text};
use crate::config::{BotId, PersonId, TaskId};
use crate::store::{Collection, Commit, Key, Placement, Result, Store, Transaction};
use crate::team::board::view::TaskScope;
use crate::team::board::{BoardError, Task};

pub(super) const MAX_PENDING: usize = 50;
/// A list has the decided proposals only among this many of the newest.
const MAX_LISTED_DECIDED: u64 = 100;
const MAX_PINGS: usize = 5;
/// How much of the diff stays on a card once the proposal is decided.
const MAX_DECIDED_DIFF_CHARS: usize = 600;
const MAX_FILE_NAME_CHARS: usize = 150;

const INDEX: Key<ProposalIndex> = Key::fixed("proposals");
const PROPOSALS: Collection<Proposal> = Collection::new("proposal:");
/// The whole file before and after each proposal. These are stored apart from the proposals, so
/// that a list does not have to read them.
pub(super) const REVISIONS: Collection<Revision> = Collection::new("revision:");

#[derive(Default, Serialize, Deserialize)]
struct ProposalIndex {
    #[serde(rename = "last")]
    last_number: u64,
    /// The numbers of those that wait for a lead, the oldest first.
    pending: Vec<u64>,
}

impl ProposalIndex {
    async fn load(store: &Store) -> Result<Self> {
        Ok(store.get(&INDEX).await?.unwrap_or_default())
    }

    async fn read(transaction: &mut Transaction<'_>) -> Result<Self> {
        Ok(transaction.read(&INDEX).await?.unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProposalState {
    Pending,
    /// A job is writing the file.
    Accepting,
    Accepted,
    /// A job is restoring the file.
    Undoing,
    Undone,
    Rejected,
    /// The file had changed by the time a lead accepted.
    Outdated,
}

/// What a lead can do with a proposal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Accept,
    Reject,
    Undo,
}

impl ProposalState {
    /// The state's name in the auditor's prompt.
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "Pending",
            Self::Accepting => "Accepting",
            Self::Accepted => "Accepted",
            Self::Undoing => "Undoing",
            Self::Undone => "Undone",
            Self::Rejected => "Rejected",
            Self::Outdated => "Outdated",
        }
    }

    /// `None` if the decision is not possible in this state.
    fn after_decision(self, decision: Decision) -> Option<Self> {
        match (self, decision) {
            (Self::Pending, Decision::Accept) => Some(Self::Accepting),
            (Self::Pending, Decision::Reject) => Some(Self::Rejected),
            (Self::Accepted, Decision::Undo) => Some(Self::Undoing),
            _ => None,
        }
    }

    /// The state once a job has tried to write the file. After a problem that a person can fix, the
    /// proposal goes back to its earlier state, so that a lead can try again.
    fn after_write(self, problem: Option<&FileProblem>) -> Self {
        match (self, problem) {
            (Self::Accepting, None) => Self::Accepted,
            (Self::Accepting, Some(FileProblem::Changed)) => Self::Outdated,
            (Self::Accepting, Some(_)) => Self::Pending,
            (Self::Undoing, None) => Self::Undone,
            (Self::Undoing, Some(_)) => Self::Accepted,
            _ => self,
        }
    }

    /// Whether no decision can follow.
    fn is_final(self) -> bool {
        matches!(self, Self::Undone | Self::Rejected | Self::Outdated)
    }
}

// A quote that supports a proposal. A doc comment here would become part of the tool's schema.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub task: TaskId,
    /// Words from that task's log, copied exactly. Up to 200 characters.
    pub quote: String,
}

/// A proposal that the gateway has checked, and that has no number yet.
#[derive(Serialize, Deserialize)]
pub(super) struct ProposalDraft {
    pub target: Target,
    pub reason: String,
    pub evidence: Vec<Evidence>,
    pub revision: Revision,
}

#[derive(Serialize, Deserialize)]
pub struct Proposal {
    pub number: u64,
    /// The task that was audited.
    pub task: TaskId,
    pub state: ProposalState,
    /// The bot whose account and look its card has.
    pub bot: BotId,
    pub diff: String,
    pub(super) target: Target,
    pub(super) reason: String,
    /// The commit that applied or undid it, if git tracks the file.
    pub(super) committed: Option<Committed>,
    evidence: Vec<Evidence>,
    /// Where its cards are. The first place is that of the audit.
    places: Vec<Place>,
    /// The lead who made the latest decision.
    #[serde(rename = "by")]
    decided_by: Option<Person>,
    /// Why the latest decision could not be carried out.
    problem: Option<FileProblem>,
}

/// Numbers the drafts, and stores them as proposals. [`Proposal::ask_for_decision`] posts their
/// cards.
pub(super) async fn create_all(
    transaction: &mut Transaction<'_>,
    task: TaskId,
    bot: &BotId,
    places: &[Place],
    drafts: &[ProposalDraft],
) -> Result<Vec<Proposal>> {
    let mut index = ProposalIndex::read(transaction).await?;
    let mut proposals = Vec::new();
    for draft in drafts {
        index.last_number += 1;
        let number = index.last_number;
        index.pending.push(number);

        let proposal = Proposal {
            number,
            task,
            state: ProposalState::Pending,
            bot: bot.clone(),
            diff: draft.revision.diff(),
            target: draft.target.clone(),
            reason: draft.reason.clone(),
            committed: None,
            evidence: draft.evidence.clone(),
            places: places.into(),
            decided_by: None,
            problem: None,
        };
        transaction.put(&REVISIONS.key(number), &draft.revision);
        proposal.save(transaction);
        proposals.push(proposal);
    }
    transaction.put(&INDEX, &index);
    Ok(proposals)
}

pub async fn count_pending(store: &Store) -> Result<usize> {
    Ok(ProposalIndex::load(store).await?.pending.len())
}

pub async fn pending(store: &Store) -> Result<Vec<Proposal>> {
    let mut proposals = Vec::new();
    for number in ProposalIndex::load(store).await?.pending {
        if let Some(proposal) = store.get(&PROPOSALS.key(number)).await? {
            proposals.push(proposal);
        }
    }
    Ok(proposals)
}

/// Up to `limit` proposals whose tasks are in `scope`. The pending ones come before the others, and
/// each group has its newest first.
pub async fn list(store: &Store, scope: &TaskScope, limit: usize) -> Result<Vec<Proposal>> {
    let index = ProposalIndex::load(store).await?;
    let oldest_listed = index.last_number.saturating_sub(MAX_LISTED_DECIDED) + 1;
    let decided = (oldest_listed..=index.last_number)
        .rev()
        .filter(|number| !index.pending.contains(number));
    let numbers: Vec<_> = index.pending.iter().copied().rev().chain(decided).collect();

    let mut proposals = Vec::new();
    for number in numbers {
        if proposals.len() == limit {
            break;
        }
        if let Some(proposal) = store.get(&PROPOSALS.key(number)).await?
            && proposal.is_in_scope(store, scope).await?
        {
            proposals.push(proposal);
        }
    }
    Ok(proposals)
}

impl Proposal {
    pub async fn read(transaction: &mut Transaction<'_>, number: u64) -> Result<Option<Self>> {
        transaction.read(&PROPOSALS.key(number)).await
    }

    fn save(&self, commit: &mut Commit) {
        commit.put(&PROPOSALS.key(self.number), self);
    }

    /// Whether its task can be seen from `scope`.
    pub async fn is_in_scope(&self, store: &Store, scope: &TaskScope) -> Result<bool> {
        let task_or_refusal = BoardError::split(scope.task(store, self.task).await)?;
        Ok(task_or_refusal.is_ok())
    }

    pub fn file_name(&self) -> String {
        self.target.name()
    }

    /// Where the audit was asked for.
    pub fn place(&self) -> &Place {
        &self.places[0]
    }

    /// Records a lead's decision. Returns the answer for the lead, or `None` if a job will answer
    /// once it has written the file.
    pub async fn decide(
        mut self,
        transaction: &mut Transaction<'_>,
        decision: Decision,
        lead: &Person,
        asked_in: &Place,
    ) -> Result<Option<Card>> {
        let Some(state) = self.state.after_decision(decision) else {
            let text = Text::new("proposal_settled")
                .with("number", self.number)
                .with("state", self.state);
            return Ok(Some(Card::warning(text)));
        };
        self.state = state;
        self.decided_by = Some(lead.clone());
        self.problem = None;
        if state == ProposalState::Rejected {
            return self.save_and_announce(transaction).await.map(Some);
        }
        self.save(transaction);

        // The job runs where the audit ran, since the audit read that gateway's files.
        let task = Task::load(transaction.store(), self.task).await?;
        let placement = task.map_or(Placement::Here, |task| task.placement());
        let job = AuditJob::Apply {
            proposal: self.number,
            asked_in: Box::new(asked_in.clone()),
        };
        job.enqueue(transaction, &placement);
        Ok(None)
    }

    /// Records what came of writing the file, and returns the answer for the lead.
    pub(super) async fn record_write(
        mut self,
        transaction: &mut Transaction<'_>,
        result: Result<Option<Committed>, FileProblem>,
    ) -> Result<Card> {
        self.state = self.state.after_write(result.as_ref().err());
        match result {
            Ok(committed) => self.committed = committed,
            Err(problem) => self.problem = Some(problem),
        }
        self.save_and_announce(transaction).await
    }

    /// Stores the state that a decision has led to, and updates the proposal's cards. Returns the
    /// answer for the lead.
    async fn save_and_announce(&self, transaction: &mut Transaction<'_>) -> Result<Card> {
        let mut card = self.card();
        if self.state != ProposalState::Pending {
            let mut index = ProposalIndex::read(transaction).await?;
            index.pending.retain(|number| *number != self.number);
            transaction.put(&INDEX, &index);
            card.markdown = code_block(&truncate_end(&self.diff, MAX_DECIDED_DIFF_CHARS));
        }
        if self.state.is_final() {
            transaction.delete(&REVISIONS.key(self.number));
        }
        self.save(transaction);
        self.post_card(transaction, &card);

        let answer = self.text().with("is_brief", true);
        if self.problem.is_some() {
            Ok(Card::warning(answer))
        } else {
            Ok(Card::info(answer))
        }
    }

    /// Posts the proposal's cards. In a group, they mention those of `leads` who are on its
    /// platform.
    pub(super) fn ask_for_decision(&self, commit: &mut Commit, leads: &[PersonId]) {
        let place = self.place();
        let pings = leads
            .iter()
            .filter(|lead| lead.platform() == place.chat.platform() && !place.direct)
            .take(MAX_PINGS)
            .cloned()
            .collect();
        let mut card = self.card();
        card.pings = pings;
        self.post_card(commit, &card);
    }

    /// Posts `card` in each of the proposal's places, where it replaces the proposal's earlier
    /// card.
    fn post_card(&self, commit: &mut Commit, card: &Card) {
        let slot = format!("proposal:{}", self.number);
        for place in &self.places {
            let mut delivery = Delivery::new(place, card.clone());
            delivery.slot = Some(slot.clone());
            outbox::post(commit, &delivery);
        }
    }

    /// The words above the diff. They include the model's reason, and so stay plain text: as
    /// Markdown, the reason could pass for the diff, or hide it.
    pub fn text(&self) -> Text {
        let text = Text::new("proposal_card")
            .with("number", self.number)
            .with("id", self.task)
            .with("file", truncate_end(&self.file_name(), MAX_FILE_NAME_CHARS))
            .with("reason", &self.reason)
            .with("evidence", &self.evidence)
            .with("state", self.state)
            .with("problem", &self.problem)
            .with("committed", &self.committed)
            .with("is_brief", false);
        match &self.decided_by {
            Some(lead) => text.with_person(lead),
            None => text,
        }
    }

    /// The label and the command of each decision that is possible.
    pub fn buttons(&self) -> Vec<(&'static str, String)> {
        let decisions = [
            (Decision::Accept, "accept"),
            (Decision::Reject, "reject"),
            (Decision::Undo, "undo"),
        ];
        decisions
            .into_iter()
            .filter(|(decision, _)| self.state.after_decision(*decision).is_some())
            .map(|(_, verb)| (verb, format!("/proposal {verb} {}", self.number)))
            .collect()
    }

    pub fn card(&self) -> Card {
        let mut card = Card::from_bot(Layout::Approval, &self.bot, code_block(&self.diff))
            .with_note(Some(self.text()));
        for (label, command) in self.buttons() {
            card = card.with_button(label, &command);
        }
        card
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state_after(state: ProposalState, event: &str) -> ProposalState {
        match event {
            "accept" => state.after_decision(Decision::Accept).unwrap_or(state),
            "reject" => state.after_decision(Decision::Reject).unwrap_or(state),
            "undo" => state.after_decision(Decision::Undo).unwrap_or(state),
            "changed" => state.after_write(Some(&FileProblem::Changed)),
            "broken" => state.after_write(Some(&FileProblem::NotReloaded)),
            "done" => state.after_write(None),
            _ => panic!("unknown event {event}"),
        }
    }

    #[test]
    fn a_proposal_is_decided_once_and_undone_once() {
        use ProposalState::{Accepted, Accepting, Outdated, Pending, Rejected, Undone};

        let cases = [
            ("accept reject accept undo", Accepting),
            ("reject accept done undo done", Rejected),
            ("undo done", Pending),
            ("accept broken", Pending),
            ("accept broken accept done reject", Accepted),
            ("accept changed accept done", Outdated),
            ("accept done undo changed", Accepted),
            ("accept done undo broken undo done accept done", Undone),
        ];
        for (events, expected) in cases {
            let state = events.split(' ').fold(Pending, state_after);
            assert_eq!(state, expected, "{events}");
        }
    }
}
