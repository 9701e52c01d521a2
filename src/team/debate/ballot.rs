//! What the speakers submit: a ballot from each side, and a ruling from the judge. Both come from a
//! model, so they are validated here. Every error is a sentence that tells the model what to fix.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::base::secret::redact;
use crate::base::text::truncate_end;

const MAX_LINE_CHARS: usize = 400;
const MAX_ARGUMENT_CHARS: usize = 2000;
const MAX_LIST_ITEMS: usize = 5;
/// The range of a score, a severity and a likelihood.
const RATING_SCALE: RangeInclusive<u32> = 1..=5;

/// What a round asks for. Every ballot has a position, an argument and a confidence, and some kinds
/// add one field.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BallotKind {
    Opinion,
    /// The case for an assigned stance.
    Case,
    Rebuttal,
    /// Adds `supports`.
    Vote,
    /// An opinion that may add `call_in`.
    Referral,
    /// Adds `score`.
    Audit,
    /// Adds `risks`.
    Risks,
    /// Adds `conflicts`.
    Comparison,
}

/// What one side says in one round.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ballot {
    pub position: String,
    pub argument: String,
    pub confidence: f64,
    /// The numbers of the proposals that it accepts. A proposal's number is its seat plus 1.
    pub supports: Option<Vec<usize>>,
    /// The name of a team on the bench that should be heard.
    pub call_in: Option<String>,
    pub score: Option<u32>,
    pub risks: Option<Vec<Risk>>,
    pub conflicts: Option<Vec<Objection>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Risk {
    pub title: String,
    pub severity: u32,
    pub likelihood: u32,
    pub reversible: bool,
    pub mitigation: String,
}

/// A point on which a side cannot agree with another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objection {
    /// The other side's name.
    pub with: String,
    pub point: String,
}

/// What the judge says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    pub decision: String,
    pub reasons: Vec<String>,
    #[serde(default)]
    pub dissent: Vec<String>,
    pub confidence: f64,
}

/// The seat and the name of each side that a ballot may vote for, call in or object to.
pub type Candidates<'a> = [(usize, &'a str)];

impl Ballot {
    /// Returns the ballot with its texts cut to length, and with only the fields that `kind` asks
    /// for.
    pub fn validate(self, kind: BallotKind, candidates: &Candidates) -> Result<Self, String> {
        let argument = truncate_end(redact(&self.argument).trim(), MAX_ARGUMENT_CHARS);
        let mut ballot = Self {
            position: require_text("position", clean_line(&self.position))?,
            argument: require_text("argument", argument)?,
            confidence: validate_confidence(self.confidence)?,
            ..Self::default()
        };

        match kind {
            BallotKind::Opinion | BallotKind::Case | BallotKind::Rebuttal => {}
            BallotKind::Vote => {
                let supports = require_field("supports", self.supports)?;
                ballot.supports = Some(validate_supports(&supports, candidates)?);
            }
            BallotKind::Referral => {
                if let Some(name) = self.call_in
                    && !name.trim().is_empty()
                    && !candidates.is_empty()
                {
                    ballot.call_in = Some(validate_candidate("call_in", &name, candidates)?);
                }
            }
            BallotKind::Audit => {
                let score = self.score.filter(|score| RATING_SCALE.contains(score));
                ballot.score = Some(score.ok_or("`score` must be from 1 to 5.")?);
            }
            BallotKind::Risks => {
                let risks = require_field("risks", self.risks)?
                    .into_iter()
                    .map(Risk::validate)
                    .collect::<Result<_, _>>()?;
                ballot.risks = Some(require_short_list("risks", risks)?);
            }
            BallotKind::Comparison => {
                let conflicts = require_field("conflicts", self.conflicts)?
                    .into_iter()
                    .map(|objection| objection.validate(candidates))
                    .collect::<Result<_, _>>()?;
                ballot.conflicts = Some(require_short_list("conflicts", conflicts)?);
            }
        }
        Ok(ballot)
    }
}

impl Risk {
    fn validate(self) -> Result<Self, String> {
        if !RATING_SCALE.contains(&self.severity) || !RATING_SCALE.contains(&self.likelihood) {
            return Err("`severity` and `likelihood` must be from 1 to 5.".into());
        }
        Ok(Self {
            title: require_text("title", clean_line(&self.title))?,
            mitigation: clean_line(&self.mitigation),
            ..self
        })
    }
}

impl Objection {
    fn validate(self, candidates: &Candidates) -> Result<Self, String> {
        Ok(Self {
            with: validate_candidate("with", &self.with, candidates)?,
            point: require_text("point", clean_line(&self.point))?,
        })
    }
}

impl Ruling {
    pub fn validate(self, needs_dissent: bool) -> Result<Self, String> {
        let reasons = require_short_list("reasons", clean_lines(&self.reasons))?;
        let dissent = require_short_list("dissent", clean_lines(&self.dissent))?;
        if reasons.is_empty() {
            return Err("`reasons` is empty.".into());
        }
        if needs_dissent && dissent.is_empty() {
            return Err(
                "The sides were opposed, so `dissent` must hold the losing side's best point."
                    .into(),
            );
        }
        Ok(Self {
            decision: require_text("decision", clean_line(&self.decision))?,
            reasons,
            dissent,
            confidence: validate_confidence(self.confidence)?,
        })
    }
}

/// Hides secrets, and makes one short line of the rest, which cannot pose as another part of a
/// card.
fn clean_line(text: &str) -> String {
    let redacted = redact(text);
    let words: Vec<_> = redacted.split_whitespace().collect();
    truncate_end(&words.join(" "), MAX_LINE_CHARS)
}

fn clean_lines(texts: &[String]) -> Vec<String> {
    texts
        .iter()
        .map(|text| clean_line(text))
        .filter(|line| !line.is_empty())
        .collect()
}

fn require_field<T>(field: &str, value: Option<T>) -> Result<T, String> {
    value.ok_or_else(|| format!("`{field}` is missing."))
}

fn require_text(field: &str, text: String) -> Result<String, String> {
    if text.is_empty() {
        return Err(format!("`{field}` is empty."));
    }
    Ok(text)
}

/// A long list is refused and not cut, since only the model knows which items matter most.
fn require_short_list<T>(field: &str, items: Vec<T>) -> Result<Vec<T>, String> {
    if items.len() > MAX_LIST_ITEMS {
        return Err(format!(
            "Keep the {MAX_LIST_ITEMS} `{field}` that matter most."
        ));
    }
    Ok(items)
}

fn validate_confidence(confidence: f64) -> Result<f64, String> {
    if !(0.0..=1.0).contains(&confidence) {
        return Err("`confidence` must be from 0 to 1.".into());
    }
    Ok(confidence)
}

/// Returns the candidate's name as the debate spells it.
fn validate_candidate(field: &str, typed: &str, candidates: &Candidates) -> Result<String, String> {
    let names: Vec<_> = candidates.iter().map(|(_, name)| *name).collect();
    let name = typed.trim().trim_start_matches('@').to_lowercase();
    if !names.contains(&name.as_str()) {
        return Err(format!("`{field}` must be one of: {}.", names.join(", ")));
    }
    Ok(name)
}

/// Returns the supported proposals' numbers in order, once each.
fn validate_supports(supports: &[usize], candidates: &Candidates) -> Result<Vec<usize>, String> {
    let mut numbers: Vec<_> = candidates.iter().map(|(seat, _)| seat + 1).collect();
    if supports.is_empty() || supports.iter().any(|number| !numbers.contains(number)) {
        return Err(format!("`supports` must hold one or more of {numbers:?}."));
    }
    numbers.retain(|number| supports.contains(number));
    Ok(numbers)
}
