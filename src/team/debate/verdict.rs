//! How a debate ends: the judge's ruling, under what the tally has settled. Pure.

use serde::{Deserialize, Serialize};

use super::ballot::Ruling;
use super::prose::Prose;
use super::record::{Absence, Debate, Said};
use super::tally::Tally;
use crate::config::Language;

/// Beyond the judge's own. The report has the rest.
const MAX_COUNTED_DISSENT: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Verdict(Verdict),
    NoVerdict(Reason),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// The debate's number.
    pub debate: u64,
    pub decision: String,
    pub reasons: Vec<String>,
    pub dissent: Vec<String>,
    /// From 0 to 1.
    pub confidence: f64,
    /// The sides that missed a round, by name.
    pub absent: Vec<String>,
    /// As code counted them, in the modes that look for them.
    pub high_risks: usize,
    pub mutual_conflicts: usize,
    /// All of this and the tally, in the fleet's language.
    pub markdown: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Reason {
    TooFewBallots { ballots: usize, needed: usize },
    NoRuling,
    NothingToReview,
}

impl Debate {
    pub fn verdict(&self, ruling: Ruling, language: Language) -> Verdict {
        let Ruling {
            mut decision,
            reasons,
            dissent,
            mut confidence,
        } = ruling;
        let (tally, mut counted, mut high_risks, mut mutual_conflicts) =
            (self.tally(), Vec::new(), 0, 0);
        match &tally {
            Tally::Votes(proposals) => {
                if let Some(winner) = proposals.first() {
                    (decision, confidence) = (winner.position.clone(), winner.share);
                    counted.extend(
                        winner
                            .opposed
                            .iter()
                            .map(|(juror, wish)| format!("{juror}: {wish}")),
                    );
                }
            }
            Tally::Conflicts(conflicts) => {
                let mutual = conflicts.iter().filter(|conflict| conflict.is_mutual);
                counted
                    .extend(mutual.map(|it| {
                        format!("{}: {}", it.between.join(" ↔ "), it.points.join(" / "))
                    }));
                mutual_conflicts = counted.len();
            }
            Tally::Risks(risks) => high_risks = risks.iter().filter(|risk| risk.is_high).count(),
            Tally::None | Tally::LeftOut(_) | Tally::Audit { .. } => {}
        }
        let absent = self
            .absences()
            .into_iter()
            .filter_map(|(seat, _)| Some(self.side(seat?).name.clone()));
        let verdict = Verdict {
            debate: self.record.number,
            decision,
            reasons,
            dissent: counted
                .into_iter()
                .take(MAX_COUNTED_DISSENT)
                .chain(dissent)
                .collect(),
            confidence,
            absent: absent.collect(),
            high_risks,
            mutual_conflicts,
            markdown: String::new(),
        };
        Verdict {
            markdown: Prose(self, language).verdict(&verdict),
            ..verdict
        }
    }

    /// Each with its seat, which the judge has none of.
    pub fn absences(&self) -> Vec<(Option<usize>, &Absence)> {
        let absences = self
            .statements
            .iter()
            .filter_map(|statement| match &statement.said {
                Said::Absent(why) => {
                    Some((self.form(statement.call).map(|_| statement.call.seat), why))
                }
                Said::Ballot(_) | Said::Ruling(_) => None,
            });
        absences.collect()
    }
}
