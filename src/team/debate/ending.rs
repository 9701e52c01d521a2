//! How a debate ended: with a verdict, or with the reason why there is none.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DebateEnding {
    Verdict(Verdict),
    NoVerdict(NoVerdictReason),
}

/// The judge's ruling, combined with what was counted from the ballots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// The debate's number.
    pub debate: u64,
    pub decision: String,
    pub reasons: Vec<String>,
    pub dissent: Vec<String>,
    /// From 0 to 1.
    pub confidence: f64,
    /// The names of the sides that missed a round.
    pub absent: Vec<String>,
    /// Counted from the ballots of a risk matrix, and 0 in other modes.
    pub high_risks: usize,
    /// Counted from the ballots of a conflict detector, and 0 in other modes.
    pub mutual_conflicts: usize,
    /// The whole verdict and the tally, in the fleet's language.
    pub markdown: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum NoVerdictReason {
    TooFewBallots { ballots: usize, needed: usize },
    NoRuling,
    NothingToReview,
}
