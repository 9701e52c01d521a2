//! What sides and the judge submit, and what makes it countable. Pure.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::model::ToolSpec;

const LONGEST_LINE: usize = 400;
const LONGEST_ARGUMENT: usize = 2000;
const MAX_ITEMS: usize = 5;
const SCALE: std::ops::RangeInclusive<u32> = 1..=5;

/// What a round asks for. All have a position, an argument and a confidence, and most add one
/// field.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    Opinion,
    /// For an assigned stance.
    Case,
    Rebuttal,
    Vote,
    /// An opinion that may call in a team from the bench.
    Referral,
    Audit,
    Risks,
    Comparison,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ballot {
    pub position: String,
    pub argument: String,
    pub confidence: f64,
    /// Proposals, numbered by seat from 1.
    pub supports: Option<Vec<usize>>,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objection {
    pub with: String,
    pub point: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    pub decision: String,
    pub reasons: Vec<String>,
    #[serde(default)]
    pub dissent: Vec<String>,
    pub confidence: f64,
}

/// Whom a ballot may name, each with its seat: the proposals, the bench or the other sides.
pub type Choices<'a> = [(usize, &'a str)];

fn object(properties: Value, optional: &str) -> Value {
    let required: Vec<_> = properties
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, _)| name)
        .collect();
    let required: Vec<_> = required
        .into_iter()
        .filter(|name| *name != optional)
        .collect();
    json!({"type": "object", "properties": properties, "required": required})
}

fn field(kind: &str, description: &str) -> Value {
    json!({"type": kind, "description": description})
}

fn list(items: Value, description: &str) -> Value {
    json!({"type": "array", "items": items, "description": description})
}

/// On one line, so that it cannot pose as another part of a card.
fn line(text: &str) -> String {
    truncate_end(
        &redact(text)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
        LONGEST_LINE,
    )
}

fn filled(name: &str, text: String) -> Result<String, String> {
    if text.is_empty() {
        Err(format!("`{name}` is empty."))
    } else {
        Ok(text)
    }
}

fn share(confidence: f64) -> Result<f64, String> {
    (0.0..=1.0)
        .contains(&confidence)
        .then_some(confidence)
        .ok_or_else(|| "`confidence` must be from 0 to 1.".into())
}

fn given<T>(name: &str, value: Option<T>) -> Result<T, String> {
    value.ok_or_else(|| format!("`{name}` is missing."))
}

fn chosen(field: &str, typed: &str, choices: &Choices) -> Result<String, String> {
    let names: Vec<_> = choices.iter().map(|(_, name)| *name).collect();
    let typed = typed.trim().trim_start_matches('@').to_lowercase();
    names
        .contains(&typed.as_str())
        .then_some(typed)
        .ok_or_else(|| format!("`{field}` must be one of: {}.", names.join(", ")))
}

impl Form {
    pub fn spec(self) -> ToolSpec {
        let mut properties = json!({
            "position": field("string", "What should be done, in one sentence that stands alone."),
            "argument": field("string", "Why, in under 150 words: your evidence, with paths, and what is still missing."),
            "confidence": field("number", "From 0 to 1."),
        });
        match self {
            Self::Opinion | Self::Case | Self::Rebuttal => {}
            Self::Vote => {
                properties["supports"] = list(
                    json!({"type": "integer"}),
                    "Every proposal that you could accept.",
                );
            }
            Self::Referral => {
                properties["call_in"] = field("string", "A team from the bench that must be heard.")
            }
            Self::Audit => {
                properties["score"] =
                    field("integer", "From 1 (unfounded) to 5 (sound and complete).")
            }
            Self::Risks => {
                let risk = json!({
                    "title": {"type": "string"},
                    "severity": field("integer", "From 1 (a nuisance) to 5 (ruinous)."),
                    "likelihood": field("integer", "From 1 (rare) to 5 (almost certain)."),
                    "reversible": field("boolean", "Whether the harm can be undone."),
                    "mitigation": {"type": "string"},
                });
                properties["risks"] = list(object(risk, ""), "Up to 5.");
            }
            Self::Comparison => {
                let conflict = json!({"with": field("string", "The side's name."), "point": {"type": "string"}});
                properties["conflicts"] = list(
                    object(conflict, ""),
                    "Up to 5. Empty if you can live with them all.",
                );
            }
        }
        let description = "Give your statement. This ends your turn.".into();
        ToolSpec {
            name: "submit_ballot".into(),
            description,
            parameters: object(properties, "call_in").into(),
        }
    }
}

impl Ballot {
    /// Bounds it, and keeps only what `form` asks for. The error tells the model what to mend.
    pub fn admit(self, form: Form, choices: &Choices) -> Result<Self, String> {
        let mut ballot = Self {
            position: filled("position", line(&self.position))?,
            argument: filled(
                "argument",
                truncate_end(redact(&self.argument).trim(), LONGEST_ARGUMENT),
            )?,
            confidence: share(self.confidence)?,
            ..Self::default()
        };
        match form {
            Form::Opinion | Form::Case | Form::Rebuttal => {}
            Form::Vote => {
                let numbers: Vec<_> = choices.iter().map(|(seat, _)| seat + 1).collect();
                let supports = given("supports", self.supports)?;
                if supports.is_empty() || supports.iter().any(|number| !numbers.contains(number)) {
                    return Err(format!("`supports` must hold one or more of {numbers:?}."));
                }
                ballot.supports = Some(
                    numbers
                        .into_iter()
                        .filter(|number| supports.contains(number))
                        .collect(),
                );
            }
            Form::Referral => {
                let wanted = self
                    .call_in
                    .filter(|name| !name.trim().is_empty() && !choices.is_empty());
                ballot.call_in = wanted
                    .map(|name| chosen("call_in", &name, choices))
                    .transpose()?;
            }
            Form::Audit => {
                ballot.score = Some(
                    self.score
                        .filter(|it| SCALE.contains(it))
                        .ok_or("`score` must be from 1 to 5.")?,
                );
            }
            Form::Risks => {
                let risks = given("risks", self.risks)?.into_iter().map(Risk::admit);
                ballot.risks = Some(few("risks", risks.collect::<Result<_, _>>()?)?);
            }
            Form::Comparison => {
                let conflicts = given("conflicts", self.conflicts)?.into_iter().map(
                    |Objection { with, point }| {
                        Ok(Objection {
                            with: chosen("with", &with, choices)?,
                            point: filled("point", line(&point))?,
                        })
                    },
                );
                ballot.conflicts =
                    Some(few("conflicts", conflicts.collect::<Result<_, String>>()?)?);
            }
        }
        Ok(ballot)
    }
}

/// Refused and not cut, since only the model knows which matter most.
fn few<T>(name: &str, items: Vec<T>) -> Result<Vec<T>, String> {
    if items.len() <= MAX_ITEMS {
        Ok(items)
    } else {
        Err(format!("Keep the {MAX_ITEMS} `{name}` that matter most."))
    }
}

impl Risk {
    fn admit(self) -> Result<Self, String> {
        if !SCALE.contains(&self.severity) || !SCALE.contains(&self.likelihood) {
            return Err("`severity` and `likelihood` must be from 1 to 5.".into());
        }
        Ok(Self {
            title: filled("title", line(&self.title))?,
            mitigation: line(&self.mitigation),
            ..self
        })
    }
}

impl Ruling {
    pub fn spec() -> ToolSpec {
        let properties = json!({
            "decision": field("string", "One course of action, in a sentence that could be a task's title."),
            "reasons": list(json!({"type": "string"}), "Up to 5 sentences, each with the evidence that decided."),
            "dissent": list(json!({"type": "string"}), "Up to 5 objections that still stand, each with its side."),
            "confidence": field("number", "From 0 to 1."),
        });
        let description = "Give the verdict. This ends your turn.".into();
        ToolSpec {
            name: "submit_verdict".into(),
            description,
            parameters: object(properties, "").into(),
        }
    }

    pub fn admit(self, needs_dissent: bool) -> Result<Self, String> {
        let lines = |name, all: &[String]| {
            few(
                name,
                all.iter()
                    .map(|it| line(it))
                    .filter(|it| !it.is_empty())
                    .collect(),
            )
        };
        let (reasons, dissent) = (
            lines("reasons", &self.reasons)?,
            lines("dissent", &self.dissent)?,
        );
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
            decision: filled("decision", line(&self.decision))?,
            reasons,
            dissent,
            confidence: share(self.confidence)?,
        })
    }
}
