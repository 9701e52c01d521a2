//! Each debate mode as a list of rounds: who speaks, in which order, and what they are shown. The
//! statements so far decide what comes next, so a debate can be continued from the store alone.

use std::cmp::Reverse;
use std::ops::Range;

use serde::Serialize;

use super::ballot::{Ballot, BallotKind, Ruling};
use super::ending::NoVerdictReason;
use super::record::{Absence, Debate, SpeakingSlot, StatementContent};
use crate::config::debate::{DebateMode, MIN_SIDES};

/// A dynamic assembly begins with up to this many sides, its core. The others are on its bench.
const MAX_CORE_SIDES: usize = 3;

/// Which sides speak in a round.
#[derive(Clone, Copy, PartialEq)]
enum Speakers {
    All,
    /// All sides, one after another. Each sees the ballots before its own.
    AllInTurn,
    /// The sides that gave a ballot in the first round. They see each other's.
    AlreadyHeard,
    /// The sides whose topics are nearest to the question.
    Core,
    /// The sides that the core called in from the bench. They see the core's ballots.
    CalledIn,
}

#[derive(Clone, Copy)]
struct Round {
    speakers: Speakers,
    kind: BallotKind,
}

fn rounds_of(mode: DebateMode) -> Vec<Round> {
    let round = |speakers, kind| Round { speakers, kind };
    match mode {
        DebateMode::SequentialReview => vec![round(Speakers::AllInTurn, BallotKind::Opinion)],
        DebateMode::ParallelDebate => vec![round(Speakers::All, BallotKind::Opinion)],
        DebateMode::AdversarialDebate => vec![
            round(Speakers::All, BallotKind::Case),
            round(Speakers::AlreadyHeard, BallotKind::Rebuttal),
        ],
        DebateMode::JuryPanel => vec![
            round(Speakers::All, BallotKind::Opinion),
            round(Speakers::AlreadyHeard, BallotKind::Vote),
        ],
        DebateMode::DynamicAssembly => vec![
            round(Speakers::Core, BallotKind::Referral),
            round(Speakers::CalledIn, BallotKind::Opinion),
        ],
        DebateMode::MetaReview => vec![round(Speakers::All, BallotKind::Audit)],
        DebateMode::RiskPriorityMatrix => vec![round(Speakers::All, BallotKind::Risks)],
        DebateMode::CrossTeamConflictDetector => vec![
            round(Speakers::All, BallotKind::Opinion),
            round(Speakers::AlreadyHeard, BallotKind::Comparison),
        ],
    }
}

#[derive(Debug, PartialEq)]
pub enum NextStep {
    /// Ask for these statements, all at once.
    Ask(Vec<SpeakingSlot>),
    Decide(Ruling),
    GiveUp(NoVerdictReason),
}

/// The part that a side is assigned in an adversarial debate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stance {
    For,
    Against,
    Challenger,
}

/// How much of a debate is posted in the chat, so that it stays within the room's cap on messages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChatDetail {
    Statements,
    /// One card for each round.
    Digests,
    VerdictOnly,
}

impl Debate {
    fn rounds(&self) -> Vec<Round> {
        rounds_of(self.record.motion.mode)
    }

    /// The judge's ruling does not count as a round.
    pub fn round_count(&self) -> usize {
        self.rounds().len()
    }

    /// `None` for the judge.
    fn speakers(&self, round: usize) -> Option<Speakers> {
        self.rounds().get(round).map(|round| round.speakers)
    }

    /// What is asked for in a slot. `None` for the judge.
    pub fn ballot_kind(&self, slot: SpeakingSlot) -> Option<BallotKind> {
        self.rounds().get(slot.round).map(|round| round.kind)
    }

    pub fn next_step(&self) -> NextStep {
        let is_meta_review = self.record.motion.mode == DebateMode::MetaReview;
        if is_meta_review && self.record.earlier_debates.is_empty() {
            return NextStep::GiveUp(NoVerdictReason::NothingToReview);
        }

        for (round, Round { speakers, kind }) in self.rounds().into_iter().enumerate() {
            let seats = self.seats(round);
            let mut unasked: Vec<_> = seats
                .iter()
                .map(|&seat| SpeakingSlot { round, seat })
                .filter(|slot| self.content_of(*slot).is_none())
                .collect();
            if speakers == Speakers::AllInTurn {
                unasked.truncate(1);
            }
            if !unasked.is_empty() {
                return NextStep::Ask(unasked);
            }

            // Rebuttals and called-in sides only add to a case that can be judged without them.
            let needs_quorum = kind != BallotKind::Rebuttal && speakers != Speakers::CalledIn;
            let ballots = self.ballots(round).count();
            let needed = seats.len().div_ceil(2).max(MIN_SIDES);
            if needs_quorum && ballots < needed {
                return NextStep::GiveUp(NoVerdictReason::TooFewBallots { ballots, needed });
            }
        }

        let judge = SpeakingSlot {
            round: self.round_count(),
            seat: 0,
        };
        match self.content_of(judge) {
            None => NextStep::Ask(vec![judge]),
            Some(StatementContent::Ruling(ruling)) => NextStep::Decide(ruling.clone()),
            Some(_) => NextStep::GiveUp(NoVerdictReason::NoRuling),
        }
    }

    /// The seats that are asked in a round. This is final once the rounds before it are over.
    pub fn seats(&self, round: usize) -> Vec<usize> {
        match self.speakers(round) {
            None => Vec::new(),
            Some(Speakers::All | Speakers::AllInTurn) => (0..self.record.sides.len()).collect(),
            Some(Speakers::AlreadyHeard) => self.ballots(0).map(|(seat, _)| seat).collect(),
            Some(Speakers::Core) => (0..self.core_size()).collect(),
            Some(Speakers::CalledIn) => self.called_in_seats(),
        }
    }

    /// The sides that were called in most often, as many as there is room for.
    fn called_in_seats(&self) -> Vec<usize> {
        let mut seats: Vec<_> = self.bench().collect();
        seats.retain(|seat| self.times_called_in(*seat) > 0);
        seats.sort_by_key(|seat| Reverse(self.times_called_in(*seat)));
        seats.truncate(self.record.max_seats - self.core_size());
        seats
    }

    fn times_called_in(&self, seat: usize) -> usize {
        let name = &self.side(seat).name;
        self.ballots(0)
            .filter(|(_, ballot)| ballot.call_in.as_ref() == Some(name))
            .count()
    }

    fn core_size(&self) -> usize {
        MAX_CORE_SIDES
            .min(self.record.max_seats)
            .min(self.record.sides.len())
    }

    /// The seats of a dynamic assembly that speak only if they are called in.
    pub fn bench(&self) -> Range<usize> {
        self.core_size()..self.record.sides.len()
    }

    /// The ballots that a side is shown, each with its seat.
    pub fn ballots_shown_to(&self, slot: SpeakingSlot) -> Vec<(usize, &Ballot)> {
        match self.speakers(slot.round) {
            Some(Speakers::AllInTurn) => self
                .ballots(slot.round)
                .filter(|(seat, _)| *seat < slot.seat)
                .collect(),
            Some(Speakers::AlreadyHeard | Speakers::CalledIn) => self.ballots(0).collect(),
            Some(Speakers::All | Speakers::Core) | None => Vec::new(),
        }
    }

    /// The seat and the name of each side that a ballot in this slot may refer to.
    pub fn candidates(&self, slot: SpeakingSlot) -> Vec<(usize, &str)> {
        let has_free_seats = self.record.max_seats > self.core_size();
        let seats: Vec<_> = match self.ballot_kind(slot) {
            Some(BallotKind::Vote) => self.seats(slot.round),
            Some(BallotKind::Comparison) => {
                let mut others = self.seats(slot.round);
                others.retain(|seat| *seat != slot.seat);
                others
            }
            Some(BallotKind::Referral) if has_free_seats => self.bench().collect(),
            _ => Vec::new(),
        };
        seats
            .into_iter()
            .map(|seat| (seat, self.side(seat).name.as_str()))
            .collect()
    }

    pub fn stance(&self, seat: usize) -> Option<Stance> {
        if self.record.motion.mode != DebateMode::AdversarialDebate {
            return None;
        }
        let stances = [Stance::For, Stance::Against, Stance::Challenger];
        Some(stances[seat % stances.len()])
    }

    pub fn chat_detail(&self) -> ChatDetail {
        let rounds = self.rounds();
        let sides = self.record.sides.len();
        let max_statements = if rounds[0].speakers == Speakers::Core {
            sides.min(self.record.max_seats)
        } else {
            sides * rounds.len()
        };

        // One message is kept for the verdict.
        let free_messages = self.record.max_messages.saturating_sub(1) as usize;
        if max_statements <= free_messages {
            ChatDetail::Statements
        } else if rounds.len() <= free_messages {
            ChatDetail::Digests
        } else {
            ChatDetail::VerdictOnly
        }
    }

    /// Every absence, with the seat of its side, or with `None` if the judge was absent.
    pub fn absences(&self) -> Vec<(Option<usize>, &Absence)> {
        let mut absences = Vec::new();
        for statement in &self.statements {
            if let StatementContent::Absent(absence) = &statement.content {
                let is_side = self.ballot_kind(statement.slot).is_some();
                absences.push((is_side.then_some(statement.slot.seat), absence));
            }
        }
        absences
    }

    /// The slots that kept the debate from a verdict: the absences of the round in which it ended.
    pub fn slots_to_retry(&self) -> Vec<SpeakingSlot> {
        let statements = &self.statements;
        let rounds = statements.iter().map(|statement| statement.slot.round);
        let last_round = rounds.max();
        statements
            .iter()
            .filter(|statement| matches!(statement.content, StatementContent::Absent(_)))
            .map(|statement| statement.slot)
            .filter(|slot| Some(slot.round) == last_round)
            .collect()
    }
}
