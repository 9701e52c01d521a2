//! What the auditor concludes about a task. These types are part of the schema of `submit_audit`,
//! so the model reads their doc comments.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::secret::redact;
use crate::base::text::truncate_end;

const MAX_POINTS_PER_LIST: usize = 5;
const MAX_SUMMARY_CHARS: usize = 2000;
const MAX_POINT_CHARS: usize = 500;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Findings {
    /// Whether the task delivered what was asked for.
    pub result: TaskResult,
    /// Needed unless the result is right. deciding: the order, design or ruling. dispatching: who
    /// got what, and what they were told. doing: the work itself.
    #[serde(default)]
    // Without this, the schema lists null among the strings, which some providers refuse.
    #[schemars(with = "FailureCause")]
    pub cause: Option<FailureCause>,
    /// What happened and why, in a few sentences.
    pub summary: String,
    /// Up to 5 mistakes that were made more than once, each with its tasks.
    #[serde(default)]
    pub repeated_mistakes: Vec<String>,
    /// Only if the workflow is at fault: how.
    pub workflow_fault: Option<String>,
    /// Up to 5 things that worked and should be done again.
    #[serde(default)]
    pub worth_keeping: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaskResult {
    Right,
    Partly,
    Wrong,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureCause {
    Deciding,
    Dispatching,
    Doing,
}

impl Findings {
    /// Returns the findings with their secrets hidden and their texts cut to length. The error
    /// tells the model what to fix.
    pub fn validate(self) -> Result<Self, String> {
        if self.summary.trim().is_empty() {
            return Err("Write a summary.".into());
        }
        let is_right = self.result == TaskResult::Right;
        if !is_right && self.cause.is_none() {
            return Err(
                "The result was not right, so give its cause: deciding, dispatching or doing."
                    .into(),
            );
        }

        let workflow_fault = self.workflow_fault.as_deref();
        Ok(Self {
            result: self.result,
            cause: if is_right { None } else { self.cause },
            summary: truncate_end(redact(&self.summary).trim(), MAX_SUMMARY_CHARS),
            repeated_mistakes: clean_points(&self.repeated_mistakes),
            workflow_fault: workflow_fault.and_then(|fault| clean_line(fault, MAX_POINT_CHARS)),
            worth_keeping: clean_points(&self.worth_keeping),
        })
    }
}

fn clean_points(points: &[String]) -> Vec<String> {
    points
        .iter()
        .filter_map(|point| clean_line(point, MAX_POINT_CHARS))
        .take(MAX_POINTS_PER_LIST)
        .collect()
}

/// Hides secrets, and makes one line of the rest. Returns `None` if that is empty. A long text is
/// cut and not refused, since it is no reason to pay for another answer.
pub fn clean_line(text: &str, max_chars: usize) -> Option<String> {
    let line = truncate_end(&collapse_whitespace(&redact(text)), max_chars);
    if line.is_empty() { None } else { Some(line) }
}

pub fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
