//! What code makes of the ballots, which no judge can change. Pure.

use std::cmp::Reverse;

use serde::Serialize;

use super::ballot::{Ballot, Risk};
use super::record::Debate;
use crate::config::debate::DebateMode;

/// From this score on, a risk is high, and a lead's to accept.
const HIGH: u32 = 15;

/// Sides go by their titles.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "kind", content = "of")]
pub enum Tally {
    None,
    /// The winner first.
    Votes(Vec<Proposal>),
    LeftOut(Vec<String>),
    Audit {
        median: u32,
        unheard: Vec<String>,
    },
    /// The worst first.
    Risks(Vec<Ranked>),
    /// The mutual ones first.
    Conflicts(Vec<Conflict>),
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Proposal {
    pub by: String,
    pub position: String,
    /// Of all the votes' weight, from 0 to 1.
    pub share: f64,
    /// The jurors who would not accept it, each with what it wants instead.
    pub opposed: Vec<(String, String)>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Ranked {
    pub by: String,
    #[serde(flatten)]
    pub risk: Risk,
    pub score: u32,
    pub is_high: bool,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Conflict {
    pub between: [String; 2],
    pub points: Vec<String>,
    /// Each named the other.
    pub is_mutual: bool,
}

impl Debate {
    pub fn tally(&self) -> Tally {
        match self.record.motion.mode {
            DebateMode::SequentialReview
            | DebateMode::ParallelDebate
            | DebateMode::AdversarialDebate => Tally::None,
            DebateMode::JuryPanel => Tally::Votes(self.votes()),
            DebateMode::DynamicAssembly => {
                let called = self.seats(1);
                Tally::LeftOut(
                    self.bench()
                        .filter(|seat| !called.contains(seat))
                        .map(|it| self.title(it))
                        .collect(),
                )
            }
            DebateMode::MetaReview => self.audit(),
            DebateMode::RiskPriorityMatrix => Tally::Risks(self.risks()),
            DebateMode::CrossTeamConflictDetector => Tally::Conflicts(self.conflicts()),
        }
    }

    fn title(&self, seat: usize) -> String {
        self.side(seat).title.clone()
    }

    /// By approval, so that two wordings of one idea do not split its vote. A tie goes to the
    /// earlier seat.
    fn votes(&self) -> Vec<Proposal> {
        // In whole hundredths, so that a tie does not hang on the order of a sum.
        let weight = |(seat, vote): (usize, &Ballot)| {
            self.side(seat).weight * ((vote.confidence * 100.0).round() as u32).max(1)
        };
        let total: u32 = self.ballots(1).map(weight).sum();
        let count = |(seat, proposal): (usize, &Ballot)| {
            let accepts = |vote: &Ballot| {
                vote.supports
                    .iter()
                    .flatten()
                    .any(|number| *number == seat + 1)
            };
            let won: u32 = self
                .ballots(1)
                .filter(|(_, vote)| accepts(vote))
                .map(weight)
                .sum();
            let opposed = self.ballots(1).filter(|(_, vote)| !accepts(vote));
            Proposal {
                by: self.title(seat),
                position: proposal.position.clone(),
                share: f64::from(won) / f64::from(total.max(1)),
                opposed: opposed
                    .map(|(juror, vote)| (self.title(juror), vote.position.clone()))
                    .collect(),
            }
        };
        let mut proposals: Vec<_> = self.ballots(0).map(count).collect();
        proposals.sort_by(|a, b| b.share.total_cmp(&a.share));
        proposals
    }

    fn audit(&self) -> Tally {
        let mut scores: Vec<_> = self
            .ballots(0)
            .filter_map(|(_, ballot)| ballot.score)
            .collect();
        scores.sort_unstable();
        let earlier = &self.record.earlier;
        let by_none = |team: &&String| earlier.iter().all(|debate| debate.unheard.contains(team));
        Tally::Audit {
            median: scores
                .get(scores.len().saturating_sub(1) / 2)
                .copied()
                .unwrap_or(0),
            unheard: earlier
                .iter()
                .take(1)
                .flat_map(|debate| &debate.unheard)
                .filter(by_none)
                .cloned()
                .collect(),
        }
    }

    fn risks(&self) -> Vec<Ranked> {
        let all = self
            .ballots(0)
            .flat_map(|(seat, ballot)| ballot.risks.iter().flatten().map(move |it| (seat, it)));
        let rank = |(seat, risk): (usize, &Risk)| {
            let score = risk.severity * risk.likelihood * if risk.reversible { 1 } else { 2 };
            Ranked {
                by: self.title(seat),
                risk: risk.clone(),
                score,
                is_high: score >= HIGH,
            }
        };
        let mut ranked: Vec<_> = all.map(rank).collect();
        ranked.sort_by_key(|it| Reverse((it.score, it.risk.severity)));
        ranked
    }

    fn conflicts(&self) -> Vec<Conflict> {
        let points = |from: usize, to: usize| -> Vec<String> {
            let own = self
                .ballots(1)
                .filter(|(seat, _)| *seat == from)
                .flat_map(|(_, it)| it.conflicts.iter().flatten());
            own.filter(|objection| objection.with == self.side(to).name)
                .map(|it| it.point.clone())
                .collect()
        };
        let sides = self.record.sides.len();
        let pairs =
            (0..sides).flat_map(|first| (first + 1..sides).map(move |second| (first, second)));
        let compare = |(first, second)| {
            let both = [points(first, second), points(second, first)];
            let is_mutual = both.iter().all(|points| !points.is_empty());
            Conflict {
                between: [self.title(first), self.title(second)],
                points: both.concat(),
                is_mutual,
            }
        };
        let mut conflicts: Vec<_> = pairs
            .map(compare)
            .filter(|conflict| !conflict.points.is_empty())
            .collect();
        conflicts.sort_by_key(|conflict| !conflict.is_mutual);
        conflicts
    }
}
