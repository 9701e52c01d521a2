//! Counts a debate's ballots. This is done in code, so that no judge can change the result.

use std::cmp::Reverse;

use serde::Serialize;

use super::ballot::{Ballot, Risk};
use super::record::Debate;
use crate::config::debate::DebateMode;

/// From this score on, a risk is marked for a lead to accept.
const MIN_HIGH_RISK_SCORE: u32 = 15;

/// What was counted, which depends on the mode. Sides appear under their titles.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "kind", content = "of")]
pub enum Tally {
    None,
    /// A jury's proposals, the winner first.
    Votes(Vec<VotedProposal>),
    /// The sides that a dynamic assembly did not call in.
    LeftOut(Vec<String>),
    /// A meta review's median score, and the teams that none of the reviewed debates heard.
    Audit {
        median: u32,
        unheard: Vec<String>,
    },
    /// The worst risk comes first.
    Risks(Vec<RankedRisk>),
    /// The mutual conflicts come first.
    Conflicts(Vec<Conflict>),
}

#[derive(Debug, PartialEq, Serialize)]
pub struct VotedProposal {
    pub by: String,
    pub position: String,
    /// Its share of the weight of all votes, from 0 to 1.
    pub share: f64,
    /// The jurors who would not accept it, each with what it wants instead.
    pub opposed: Vec<(String, String)>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct RankedRisk {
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
    /// Whether each side named the other.
    pub is_mutual: bool,
}

impl Debate {
    pub fn tally(&self) -> Tally {
        match self.record.motion.mode {
            DebateMode::SequentialReview
            | DebateMode::ParallelDebate
            | DebateMode::AdversarialDebate => Tally::None,
            DebateMode::JuryPanel => Tally::Votes(self.count_votes()),
            DebateMode::DynamicAssembly => Tally::LeftOut(self.sides_left_out()),
            DebateMode::MetaReview => Tally::Audit {
                median: self.median_score(),
                unheard: self.teams_never_heard(),
            },
            DebateMode::RiskPriorityMatrix => Tally::Risks(self.rank_risks()),
            DebateMode::CrossTeamConflictDetector => Tally::Conflicts(self.find_conflicts()),
        }
    }

    fn side_title(&self, seat: usize) -> String {
        self.side(seat).title.clone()
    }

    /// Jurors vote for every proposal that they accept, so that two wordings of one idea do not
    /// split its vote. A tie goes to the earlier seat.
    fn count_votes(&self) -> Vec<VotedProposal> {
        let mut proposals: Vec<_> = self
            .ballots(0)
            .map(|(seat, proposal)| self.count_votes_for(seat, proposal))
            .collect();
        proposals.sort_by(|a, b| b.share.total_cmp(&a.share));
        proposals
    }

    fn count_votes_for(&self, seat: usize, proposal: &Ballot) -> VotedProposal {
        let proposal_number = seat + 1;
        let mut total_weight = 0;
        let mut weight_in_favour = 0;
        let mut opposed = Vec::new();
        for (juror, vote) in self.ballots(1) {
            let weight = self.vote_weight(juror, vote);
            total_weight += weight;

            let supported = vote.supports.as_deref().unwrap_or_default();
            if supported.contains(&proposal_number) {
                weight_in_favour += weight;
            } else {
                opposed.push((self.side_title(juror), vote.position.clone()));
            }
        }
        VotedProposal {
            by: self.side_title(seat),
            position: proposal.position.clone(),
            share: f64::from(weight_in_favour) / f64::from(total_weight.max(1)),
            opposed,
        }
    }

    /// A whole number, so that a tie does not depend on the order in which floats are added.
    fn vote_weight(&self, juror: usize, vote: &Ballot) -> u32 {
        let confidence_percent = (vote.confidence * 100.0).round() as u32;
        self.side(juror).weight * confidence_percent.max(1)
    }

    fn sides_left_out(&self) -> Vec<String> {
        let called_in = self.seats(1);
        self.bench()
            .filter(|seat| !called_in.contains(seat))
            .map(|seat| self.side_title(seat))
            .collect()
    }

    /// Of two middle scores, this is the lower.
    fn median_score(&self) -> u32 {
        let mut scores: Vec<_> = self
            .ballots(0)
            .filter_map(|(_, ballot)| ballot.score)
            .collect();
        scores.sort_unstable();
        let middle = scores.len().saturating_sub(1) / 2;
        scores.get(middle).copied().unwrap_or(0)
    }

    fn teams_never_heard(&self) -> Vec<String> {
        let Some((first, others)) = self.record.earlier_debates.split_first() else {
            return Vec::new();
        };
        let mut teams = first.unheard.clone();
        teams.retain(|team| others.iter().all(|debate| debate.unheard.contains(team)));
        teams
    }

    fn rank_risks(&self) -> Vec<RankedRisk> {
        let mut ranked_risks = Vec::new();
        for (seat, ballot) in self.ballots(0) {
            for risk in ballot.risks.iter().flatten() {
                let factor = if risk.reversible { 1 } else { 2 };
                let score = risk.severity * risk.likelihood * factor;
                ranked_risks.push(RankedRisk {
                    by: self.side_title(seat),
                    risk: risk.clone(),
                    score,
                    is_high: score >= MIN_HIGH_RISK_SCORE,
                });
            }
        }
        ranked_risks.sort_by_key(|ranked| Reverse((ranked.score, ranked.risk.severity)));
        ranked_risks
    }

    fn find_conflicts(&self) -> Vec<Conflict> {
        let sides = self.record.sides.len();
        let mut conflicts = Vec::new();
        for first in 0..sides {
            for second in first + 1..sides {
                let by_first = self.objections(first, second);
                let by_second = self.objections(second, first);
                if by_first.is_empty() && by_second.is_empty() {
                    continue;
                }
                let is_mutual = !by_first.is_empty() && !by_second.is_empty();
                conflicts.push(Conflict {
                    between: [self.side_title(first), self.side_title(second)],
                    points: [by_first, by_second].concat(),
                    is_mutual,
                });
            }
        }
        conflicts.sort_by_key(|conflict| !conflict.is_mutual);
        conflicts
    }

    /// The points that the side in one seat raised against the side in another.
    fn objections(&self, by: usize, against: usize) -> Vec<String> {
        self.ballots(1)
            .filter(|(seat, _)| *seat == by)
            .flat_map(|(_, ballot)| ballot.conflicts.iter().flatten())
            .filter(|objection| objection.with == self.side(against).name)
            .map(|objection| objection.point.clone())
            .collect()
    }
}
