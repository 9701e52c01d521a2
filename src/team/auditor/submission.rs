//! The tool `submit_audit`, with which an audit ends. It checks the findings and the proposals, and
//! stores them. Every error is a text that tells the model what to fix.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::findings::{Findings, clean_line, collapse_whitespace};
use super::proposal::{self, Evidence, MAX_PENDING, ProposalDraft};
use super::revision::{Edit, Revision};
use super::scope::AuditScope;
use crate::agent::Agent;
use crate::agent::tool::{Plan, PlanResult, StoreChange, ToolArguments, ToolEffect, ToolResult};
use crate::base::text::truncate_end;
use crate::store::{self, Collection, Key, Transaction};

const MAX_PROPOSALS_PER_AUDIT: usize = 5;
const MAX_QUOTES: usize = 3;
const MAX_REASON_CHARS: usize = 400;
const MAX_QUOTE_CHARS: usize = 200;
/// How much of a file's name an error repeats.
const MAX_FILE_NAME_CHARS: usize = 200;

/// The submissions that have yet to be published, by the id of their audit.
pub const SUBMISSIONS: Collection<AuditSubmission> = Collection::new("audit-taken:");

/// End the audit with your findings and proposals.
#[derive(Deserialize, JsonSchema)]
pub struct SubmitAudit {
    #[serde(flatten)]
    findings: Findings,
    /// Up to 5, and one for each file at most. None is a good answer.
    #[serde(default)]
    proposals: Vec<ProposedChange>,
}

// A proposal as the model gives it. A doc comment here would become part of the tool's schema.
#[derive(Deserialize, JsonSchema)]
struct ProposedChange {
    /// A name from the list of files.
    file: String,
    edits: Vec<Edit>,
    /// What it would have prevented, in up to 400 characters.
    reason: String,
    /// 1 to 3.
    evidence: Vec<Evidence>,
}

/// A submission that has passed the checks. It is stored in one commit with the tool's result, so
/// that it is not paid for again after a crash.
#[derive(Serialize, Deserialize)]
pub struct AuditSubmission {
    pub findings: Findings,
    pub drafts: Vec<ProposalDraft>,
}

impl ToolArguments for SubmitAudit {
    const NAME: &str = "submit_audit";
    const EFFECT: ToolEffect = ToolEffect::Concludes;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let scope = AuditScope::load(agent).await?;
        let findings = self.findings.validate()?;
        let drafts = validate_proposals(&scope, &self.proposals).await?;

        let files: Vec<_> = drafts.iter().map(|draft| draft.target.name()).collect();
        let detail = format!("task #{}, proposing: {}", scope.task.id, files.join(", "));
        let change = SaveSubmission {
            key: SUBMISSIONS.key(&scope.audit.id),
            submission: AuditSubmission { findings, drafts },
        };
        Ok(Plan::in_store(detail, change))
    }
}

/// Checks every proposal, so that one error can name all that are wrong.
async fn validate_proposals(
    scope: &AuditScope<'_>,
    proposals: &[ProposedChange],
) -> Result<Vec<ProposalDraft>, String> {
    let pending = proposal::count_pending(scope.store)
        .await
        .map_err(|error| error.to_string())?;
    let free_places = MAX_PENDING.saturating_sub(pending);
    let limit = free_places.min(MAX_PROPOSALS_PER_AUDIT);
    if proposals.len() > limit {
        return Err(format!(
            "There is room for {limit} proposals. Leave out the least important."
        ));
    }

    let mut drafts: Vec<ProposalDraft> = Vec::new();
    let mut errors = Vec::new();
    for proposed in proposals {
        let file = truncate_end(&proposed.file, MAX_FILE_NAME_CHARS);
        match proposed.validate(scope).await {
            Ok(draft) if drafts.iter().any(|other| other.target == draft.target) => {
                errors.push(format!("{file}: put all its edits in one proposal."));
            }
            Ok(draft) => drafts.push(draft),
            Err(error) => errors.push(format!("{file}: {error}.")),
        }
    }
    if !errors.is_empty() {
        return Err(format!(
            "Not taken. Mend these proposals, or leave them out.\n{}",
            errors.join("\n")
        ));
    }
    Ok(drafts)
}

impl ProposedChange {
    async fn validate(&self, scope: &AuditScope<'_>) -> Result<ProposalDraft, String> {
        let config = scope.config;
        let target = scope.find_target(&self.file)?;
        let file_text = target.read(config).await;
        let file_text = file_text.map_err(|problem| problem.to_string())?;
        let revision = Revision::from_edits(file_text, target.built_in_text(config), &self.edits)?;
        revision.validate(&target)?;

        if !(1..=MAX_QUOTES).contains(&self.evidence.len()) {
            return Err(format!("give 1 to {MAX_QUOTES} quotes as evidence"));
        }
        let mut evidence = Vec::new();
        for given in &self.evidence {
            evidence.push(validate_evidence(scope, given).await?);
        }

        Ok(ProposalDraft {
            target,
            reason: clean_line(&self.reason, MAX_REASON_CHARS).ok_or("give a reason")?,
            evidence,
            revision,
        })
    }
}

/// Checks that the quote is in its task's log, and returns it cut to length.
async fn validate_evidence(
    scope: &AuditScope<'_>,
    evidence: &Evidence,
) -> Result<Evidence, String> {
    let task = evidence.task;
    let log = collapse_whitespace(&scope.read_log(task).await?);
    if log.contains(&collapse_whitespace(&evidence.quote))
        && let Some(quote) = clean_line(&evidence.quote, MAX_QUOTE_CHARS)
    {
        return Ok(Evidence { task, quote });
    }
    Err(format!(
        "a quote is not in the log of #{task}; copy a few words exactly"
    ))
}

struct SaveSubmission {
    key: Key<AuditSubmission>,
    submission: AuditSubmission,
}

impl StoreChange for SaveSubmission {
    fn apply<'t>(
        &'t self,
        _: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, store::Result<ToolResult>> {
        transaction.put(&self.key, &self.submission);
        Box::pin(async { Ok(Ok("Taken.".into())) })
    }
}
