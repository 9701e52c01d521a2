//! `submit_audit`: what an audit ends in, and what the gateway asks of it. Errors are for the
//! model.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::proposal::{self, Draft, Evidence, MAX_PENDING};
use super::revision::{Edit, Revision};
use super::tools::Scope;
use crate::agent::Agent;
use crate::agent::tool::{Arguments, Change, Plan, Planned, ToolEffect, ToolResult};
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::store::{self, Transaction};

const MAX_IN_A_LIST: usize = 5;
const MAX_QUOTES: usize = 3;
const LONGEST_SUMMARY: usize = 2000;
const LONGEST_POINT: usize = 500;
const LONGEST_REASON: usize = 400;
const LONGEST_QUOTE: usize = 200;

/// End the audit with your findings and proposals.
#[derive(Deserialize, JsonSchema)]
pub struct SubmitAudit {
    #[serde(flatten)]
    findings: Findings,
    /// Up to 5, and one for each file at most. None is a good answer.
    #[serde(default)]
    proposals: Vec<Proposed>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Findings {
    /// Whether the task delivered what was asked for.
    pub result: Verdict,
    /// Needed unless the result is right. deciding: the order, design or ruling. dispatching: who
    /// got what, and what they were told. doing: the work itself.
    // Otherwise the schema lists null among the strings, which some providers refuse.
    #[serde(default)]
    #[schemars(with = "Cause")]
    pub cause: Option<Cause>,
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
pub enum Verdict {
    Right,
    Partly,
    Wrong,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Deciding,
    Dispatching,
    Doing,
}

#[derive(Deserialize, JsonSchema)]
struct Proposed {
    /// A name from the list of files.
    file: String,
    edits: Vec<Edit>,
    /// What it would have prevented, in up to 400 characters.
    reason: String,
    /// 1 to 3.
    evidence: Vec<Evidence>,
}

/// A submission that was taken. It is stored with the call's result, so no crash has it paid for
/// twice.
#[derive(Serialize, Deserialize)]
pub struct Taken {
    pub findings: Findings,
    pub drafts: Vec<Draft>,
}

impl Taken {
    pub fn key(audit: &str) -> String {
        format!("audit-taken:{audit}")
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// What is too long is cut, since that is no reason to pay for another answer.
fn point(text: &str, most: usize) -> Option<String> {
    Some(truncate_end(&one_line(&redact(text)), most)).filter(|text| !text.is_empty())
}

impl Findings {
    fn admit(self) -> Result<Self, String> {
        let points = |all: Vec<String>| {
            all.iter()
                .filter_map(|it| point(it, LONGEST_POINT))
                .take(MAX_IN_A_LIST)
                .collect()
        };
        if self.summary.trim().is_empty() {
            return Err("Write a summary.".into());
        }
        if self.result != Verdict::Right && self.cause.is_none() {
            return Err(
                "The result was not right, so give its cause: deciding, dispatching or doing."
                    .into(),
            );
        }
        Ok(Self {
            result: self.result,
            cause: self.cause.filter(|_| self.result != Verdict::Right),
            summary: truncate_end(redact(&self.summary).trim(), LONGEST_SUMMARY),
            repeated_mistakes: points(self.repeated_mistakes),
            workflow_fault: self.workflow_fault.and_then(|it| point(&it, LONGEST_POINT)),
            worth_keeping: points(self.worth_keeping),
        })
    }
}

impl Proposed {
    async fn admit(&self, scope: &Scope<'_>) -> Result<Draft, String> {
        let (target, config) = (scope.target(&self.file)?, scope.config);
        let file = target
            .read(config)
            .await
            .map_err(|problem| problem.to_string())?;
        let revision = Revision::draft(file, target.built_in(config), &self.edits)?;
        revision.vet(&target)?;
        if !(1..=MAX_QUOTES).contains(&self.evidence.len()) {
            return Err(format!("give 1 to {MAX_QUOTES} quotes as evidence"));
        }
        let mut evidence = Vec::new();
        for Evidence { task, quote } in &self.evidence {
            let log = one_line(&scope.log(*task).await?);
            let found = point(quote, LONGEST_QUOTE).filter(|_| log.contains(&one_line(quote)));
            let quote = found.ok_or_else(|| {
                format!("a quote is not in the log of #{task}; copy a few words exactly")
            })?;
            evidence.push(Evidence { task: *task, quote });
        }
        Ok(Draft {
            target,
            reason: point(&self.reason, LONGEST_REASON).ok_or("give a reason")?,
            evidence,
            revision,
        })
    }
}

impl Arguments for SubmitAudit {
    const NAME: &str = "submit_audit";
    const EFFECT: ToolEffect = ToolEffect::Concludes;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let (scope, findings) = (Scope::of(agent).await?, self.findings.admit()?);
        let pending = proposal::count_pending(scope.store)
            .await
            .map_err(|error| error.to_string())?;
        let most = MAX_PENDING.saturating_sub(pending).min(MAX_IN_A_LIST);
        if self.proposals.len() > most {
            return Err(format!(
                "There is room for {most} proposals. Leave out the least important."
            ));
        }
        let (mut drafts, mut problems) = (Vec::<Draft>::new(), Vec::new());
        for proposed in &self.proposals {
            let file = truncate_end(&proposed.file, LONGEST_QUOTE);
            match proposed.admit(&scope).await {
                Ok(draft) if drafts.iter().all(|other| other.target != draft.target) => {
                    drafts.push(draft)
                }
                Ok(_) => problems.push(format!("{file}: put all its edits in one proposal.")),
                Err(problem) => problems.push(format!("{file}: {problem}.")),
            }
        }
        if !problems.is_empty() {
            return Err(format!(
                "Not taken. Mend these proposals, or leave them out.\n{}",
                problems.join("\n")
            ));
        }
        let files: Vec<_> = drafts.iter().map(|draft| draft.target.name()).collect();
        let detail = format!("task #{}, proposing: {}", scope.task.id, files.join(", "));
        Ok(Plan::in_store(
            detail,
            Taking(Taken::key(&scope.audit.id), Taken { findings, drafts }),
        ))
    }
}

struct Taking(String, Taken);

impl Change for Taking {
    fn apply<'t>(
        &'t self,
        _: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, store::Result<ToolResult>> {
        transaction.put(&self.0, &self.1);
        Box::pin(async { Ok(Ok("Taken.".into())) })
    }
}
