//! Asks a lead to approve a tool call, and waits for the answer. Once a lead has withheld an
//! approval, nothing more may be changed for the same request.
//!
//! The approvals themselves, with their cards and their states, are in `policy::approval`.

use std::time::Duration;

use tokio::time::timeout;

use super::policy::approval::{self, ApprovalRequest, ApprovalState, ApprovalSubject};
use super::policy::grants;
use super::policy::rules::{ToolAction, VerdictReason};
use super::{Agent, Engine, Interruption, RunError, RunResult};
use crate::base::lock;
use crate::base::secret::redact;
use crate::base::time::{DAY, Timestamp};
use crate::chat::{Person, Text};

use crate::model::ToolCall;
use crate::store::{self, Collection, Commit, Key, Transaction};

/// Marks the requests for which an approval was withheld, by their `RunContext::origin`.
const WITHHELD_APPROVALS: Collection<()> = Collection::new("refused:");
/// The ids of the approvals that a run is waiting for, by the run's id.
const AWAITED_APPROVALS: Collection<Vec<String>> = Collection::new("questions:");

const WITHHELD_APPROVAL_LIFETIME: Duration = DAY.saturating_mul(14);

pub(super) const APPROVAL_WITHHELD: &str = "\
    Nothing more may be changed for this request, because a lead's consent was not given. Tell \
    the person what you needed, and end your turn.";

impl Agent<'_> {
    /// Asks the leads about the call at `position` in the history. If it may not run, the inner
    /// error is the call's result.
    pub(super) async fn request_approval(
        &self,
        call: &ToolCall,
        position: u64,
        action: &ToolAction,
        detail: &str,
        reason: &VerdictReason,
    ) -> RunResult<Result<(), String>> {
        let context = self.context;
        let tool = &call.name;
        let detail = redact(detail).into_owned();

        let mut offered_grant = None;
        if let Some(assignment) = &context.assignment {
            let grant_key = grants::key(assignment.task, tool, action, &detail);
            if let Some(lead) = self.use_grant(&grant_key, reason).await? {
                let verdict = format!("allowed for this task by {}", lead.id);
                return Ok(self.audit(tool, &verdict, &detail));
            }
            // A sub-agent's history is not stored, so it cannot be parked.
            if self.identity.is_sub_agent() {
                let refusal = format!(
                    "Not run: it needs a lead ({reason}), whom a sub-agent cannot wait for. Leave \
                     it to your parent, in your report."
                );
                return Ok(Err(self.audit_refusal(
                    tool,
                    "left to its parent",
                    &detail,
                    refusal,
                )));
            }
            offered_grant = Some(grant_key);
        }

        let grant_name = offered_grant.as_ref().map(|key| key.as_str().to_owned());
        let (subject, timeout) = context.approval_subject_and_timeout(grant_name);
        let identity = format!(
            "{} {} {position} {tool} {} {detail}",
            context.run_id, self.identity.name, call.arguments
        );
        let question = Text::new("approval_asked")
            .with("bot", &self.identity.name)
            .with("tool", tool)
            .with("reason", reason)
            .with("minutes", timeout.as_secs().div_ceil(60));
        let request = ApprovalRequest {
            identity: &identity,
            subject,
            bot: &context.bot,
            place: &context.place,
            leads: &self.leads,
            question,
            detail: &detail,
            timeout,
        };
        let state = self.wait_for_approval(&request).await?;

        if let Some(grant_key) = &offered_grant {
            self.use_grant(grant_key, reason).await?;
        }
        let verdict = audit_verdict(&state)?;
        let explanation = match state {
            ApprovalState::Allowed(_) => return Ok(self.audit(tool, &verdict, &detail)),
            ApprovalState::Denied(_) => "A lead denied this call, and it did not run.",
            _ => "The request timed out with no lead's answer, and the call did not run.",
        };
        self.mark_approval_withheld().await?;
        let refusal = format!("{explanation} {APPROVAL_WITHHELD}");
        Ok(Err(self.audit_refusal(tool, &verdict, &detail, refusal)))
    }

    /// The lead who has allowed a call for the whole task, if one has.
    async fn use_grant(
        &self,
        key: &Key<Person>,
        reason: &VerdictReason,
    ) -> store::Result<Option<Person>> {
        let store = &self.services.store;
        let lead = store.get(key).await?;
        if let Some(lead) = &lead
            && let Some(assignment) = &self.context.assignment
            && let VerdictReason::ProtectedFile(path) = reason
        {
            grants::extend_to_file(store, assignment.task, path, lead).await?;
        }
        Ok(lead)
    }

    /// Opens the approval and returns its outcome. A task that has none yet is parked.
    pub(super) async fn wait_for_approval(
        &self,
        request: &ApprovalRequest<'_>,
    ) -> RunResult<ApprovalState> {
        let id = request.id();
        let awaited = &self.context.awaited_approvals;
        let awaited_key = &AWAITED_APPROVALS.key(&self.context.run_id);

        lock(awaited).push(id.clone());
        self.transact(|mut transaction| async move {
            request.open(&mut transaction).await?;
            // The read makes two calls that ask at once conflict, so that neither's id is lost.
            transaction.read(awaited_key).await?;
            let expires = Timestamp::now() + request.timeout;
            transaction.put_until(awaited_key, &*lock(awaited), expires);
            transaction.commit().await
        })
        .await?;

        let state = match request.subject {
            ApprovalSubject::Task { .. } => self.wait_before_parking(&id).await?,
            _ => approval::wait_for_outcome(&self.services.store, &id).await?,
        };
        lock(awaited).retain(|awaited_id| *awaited_id != id);

        if state == ApprovalState::Pending {
            return Err(Interruption::Parked(id).into());
        }
        Ok(state)
    }

    /// The state of a task's approval, where `Pending` means that the task is to be parked. A model
    /// does not wait. A coding agent would lose its place, so it is kept running for a while.
    async fn wait_before_parking(&self, id: &str) -> store::Result<ApprovalState> {
        let store = &self.services.store;
        if !matches!(self.engine, Engine::CodingAgent(_)) {
            return approval::state(store, id).await;
        }
        let approval_timeout = self.context.config.harness.approval_timeout;
        match timeout(approval_timeout, approval::wait_for_outcome(store, id)).await {
            // A denial enqueues a job, and it is that job which blocks the task.
            Ok(Ok(ApprovalState::Denied(_))) | Err(_) => Ok(ApprovalState::Pending),
            Ok(state) => state,
        }
    }

    /// Cancels the approvals that this run was waiting for before a restart. They were its
    /// sub-agents', which do not outlast one.
    pub(super) async fn cancel_stored_approvals(
        &self,
        transaction: &mut Transaction<'_>,
    ) -> store::Result<()> {
        let key = AWAITED_APPROVALS.key(&self.context.run_id);
        let ids = transaction.read(&key).await?.unwrap_or_default();
        for id in ids {
            approval::close(transaction, &id, ApprovalState::Cancelled).await?;
        }
        Ok(())
    }

    pub(super) async fn mark_approval_withheld(&self) -> store::Result<()> {
        let key = WITHHELD_APPROVALS.key(&self.context.origin);
        let mut commit = Commit::default();
        commit.put_until(&key, &(), Timestamp::now() + WITHHELD_APPROVAL_LIFETIME);
        self.services.store.commit(commit).await
    }

    /// Whether an approval was denied or timed out in any work on this request. If so, no bot may
    /// reach the same end by another way.
    pub async fn is_approval_withheld(&self) -> store::Result<bool> {
        let key = WITHHELD_APPROVALS.key(&self.context.origin);
        Ok(self.services.store.get(&key).await?.is_some())
    }
}

/// An approval's outcome in the words of the audit log. A cancelled one stops the run instead.
pub(super) fn audit_verdict(state: &ApprovalState) -> RunResult<String> {
    match state {
        ApprovalState::Allowed(lead) => Ok(format!("allowed by {}", lead.id)),
        ApprovalState::Denied(lead) => Ok(format!("denied by {}", lead.id)),
        ApprovalState::TimedOut | ApprovalState::Pending => Ok("timed out".into()),
        ApprovalState::Cancelled => Err(RunError::STOPPED),
    }
}
