//! The modes as rounds: who speaks, in which order, seeing what. Pure: the statements so far decide
//! what comes next.

use std::cmp::Reverse;

use serde::Serialize;

use super::ballot::{Ballot, Form, Ruling};
use super::record::{Call, Debate, Said};
use super::verdict::Reason;
use crate::config::debate::{DebateMode, MIN_SIDES};

/// A dynamic assembly begins with this many.
const CORE: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Who {
    All,
    /// One after another, each seeing those before.
    AllInTurn,
    /// Those who gave a ballot in the first round. They see each other's.
    Heard,
    /// The sides nearest to the question.
    Core,
    /// Those whom the core asked for. They see its ballots.
    CalledIn,
}

#[derive(Clone, Copy)]
pub struct Round {
    who: Who,
    pub form: Form,
}

pub fn rounds(mode: DebateMode) -> Vec<Round> {
    let rounds: &[_] = match mode {
        DebateMode::SequentialReview => &[(Who::AllInTurn, Form::Opinion)],
        DebateMode::ParallelDebate => &[(Who::All, Form::Opinion)],
        DebateMode::AdversarialDebate => &[(Who::All, Form::Case), (Who::Heard, Form::Rebuttal)],
        DebateMode::JuryPanel => &[(Who::All, Form::Opinion), (Who::Heard, Form::Vote)],
        DebateMode::DynamicAssembly => {
            &[(Who::Core, Form::Referral), (Who::CalledIn, Form::Opinion)]
        }
        DebateMode::MetaReview => &[(Who::All, Form::Audit)],
        DebateMode::RiskPriorityMatrix => &[(Who::All, Form::Risks)],
        DebateMode::CrossTeamConflictDetector => {
            &[(Who::All, Form::Opinion), (Who::Heard, Form::Comparison)]
        }
    };
    rounds
        .iter()
        .map(|&(who, form)| Round { who, form })
        .collect()
}

#[derive(Debug, PartialEq)]
pub enum Next {
    /// All at once.
    Ask(Vec<Call>),
    Decide(Ruling),
    GiveUp(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stance {
    For,
    Against,
    Challenger,
}

/// How much of the exchange the chat gets, so that with the verdict it stays within the room's cap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Showing {
    Statements,
    Digests,
    OnlyTheVerdict,
}

impl Debate {
    pub fn rounds(&self) -> Vec<Round> {
        rounds(self.record.motion.mode)
    }

    /// `None` for the judge.
    pub fn form(&self, call: Call) -> Option<Form> {
        self.rounds().get(call.round).map(|round| round.form)
    }

    pub fn next(&self) -> Next {
        if self.record.motion.mode == DebateMode::MetaReview && self.record.earlier.is_empty() {
            return Next::GiveUp(Reason::NothingToReview);
        }
        for (round, Round { who, form }) in self.rounds().into_iter().enumerate() {
            let seats = self.seats(round);
            let due = seats
                .iter()
                .map(|&seat| Call { round, seat })
                .filter(|call| self.said(*call).is_none());
            let due: Vec<_> = due
                .take(if who == Who::AllInTurn { 1 } else { usize::MAX })
                .collect();
            if !due.is_empty() {
                return Next::Ask(due);
            }
            // A rebuttal or a guest only adds to a case that can be judged without it.
            let is_needed = form != Form::Rebuttal && who != Who::CalledIn;
            let (ballots, needed) = (
                self.ballots(round).count(),
                seats.len().div_ceil(2).max(MIN_SIDES),
            );
            if is_needed && ballots < needed {
                return Next::GiveUp(Reason::TooFewBallots { ballots, needed });
            }
        }
        let judge = Call {
            round: self.rounds().len(),
            seat: 0,
        };
        match self.said(judge) {
            None => Next::Ask(vec![judge]),
            Some(Said::Ruling(ruling)) => Next::Decide(ruling.clone()),
            Some(_) => Next::GiveUp(Reason::NoRuling),
        }
    }

    /// Who is asked in a round, once those before it are over.
    pub fn seats(&self, round: usize) -> Vec<usize> {
        match self.rounds().get(round).map(|round| round.who) {
            None => Vec::new(),
            Some(Who::All | Who::AllInTurn) => (0..self.record.sides.len()).collect(),
            Some(Who::Heard) => self.ballots(0).map(|(seat, _)| seat).collect(),
            Some(Who::Core) => (0..self.core()).collect(),
            Some(Who::CalledIn) => {
                let calls = |seat: usize| {
                    self.ballots(0)
                        .filter(|(_, it)| it.call_in.as_ref() == Some(&self.side(seat).name))
                        .count()
                };
                let mut called: Vec<_> = self.bench().filter(|seat| calls(*seat) > 0).collect();
                called.sort_by_key(|seat| Reverse(calls(*seat)));
                called.truncate(self.record.seats - self.core());
                called
            }
        }
    }

    fn core(&self) -> usize {
        CORE.min(self.record.seats).min(self.record.sides.len())
    }

    pub fn bench(&self) -> std::ops::Range<usize> {
        self.core()..self.record.sides.len()
    }

    /// The ballots that a side is shown.
    pub fn seen_by(&self, Call { round, seat }: Call) -> Vec<(usize, &Ballot)> {
        match self.rounds().get(round).map(|round| round.who) {
            Some(Who::AllInTurn) => self
                .ballots(round)
                .filter(|(other, _)| *other < seat)
                .collect(),
            Some(Who::Heard | Who::CalledIn) => self.ballots(0).collect(),
            Some(Who::All | Who::Core) | None => Vec::new(),
        }
    }

    /// Whom its ballot may name.
    pub fn choices(&self, call: Call) -> Vec<(usize, &str)> {
        let seats: Vec<_> = match self.form(call) {
            Some(Form::Vote) => self.seats(call.round),
            Some(Form::Comparison) => self
                .seats(call.round)
                .into_iter()
                .filter(|seat| *seat != call.seat)
                .collect(),
            Some(Form::Referral) if self.record.seats > self.core() => self.bench().collect(),
            _ => Vec::new(),
        };
        seats
            .into_iter()
            .map(|seat| (seat, self.side(seat).name.as_str()))
            .collect()
    }

    pub fn stance(&self, seat: usize) -> Option<Stance> {
        let stances = [Stance::For, Stance::Against, Stance::Challenger];
        (self.record.motion.mode == DebateMode::AdversarialDebate)
            .then(|| stances[seat % stances.len()])
    }

    pub fn showing(&self) -> Showing {
        let (rounds, sides, besides_the_verdict) = (
            self.rounds(),
            self.record.sides.len(),
            self.record.messages.saturating_sub(1) as usize,
        );
        let statements = if rounds[0].who == Who::Core {
            sides.min(self.record.seats)
        } else {
            sides * rounds.len()
        };
        if statements <= besides_the_verdict {
            Showing::Statements
        } else if rounds.len() <= besides_the_verdict {
            Showing::Digests
        } else {
            Showing::OnlyTheVerdict
        }
    }

    /// What stands between it and a verdict: the absences of the round in which it ended.
    pub fn to_ask_again(&self) -> Vec<Call> {
        let last = self
            .statements
            .iter()
            .map(|statement| statement.call.round)
            .max();
        let absent = self
            .statements
            .iter()
            .filter(|statement| matches!(statement.said, Said::Absent(_)));
        absent
            .map(|statement| statement.call)
            .filter(|call| Some(call.round) == last)
            .collect()
    }
}
