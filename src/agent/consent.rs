//! Asking a lead about one call, and what follows when they do not agree.

use super::{Agent, Engine, Interruption, RunError, RunResult};
use crate::agent::policy::approval::{self, ApprovalRequest, ApprovalState, ApprovalSubject};
use crate::agent::policy::rules::{ToolAction, VerdictReason};
use crate::base::secret::redact;
use crate::base::time::{DAY, Timestamp};
use crate::base::{lock, random};
use crate::chat::{Person, Text};
use crate::model::ToolCall;
use crate::store::{Commit, Result, Transaction};

pub(super) const REFUSED: &str = "Nothing more may be changed for this request, because a lead's \
                                  consent was not given. Tell the person what you needed, and end \
                                  your turn.";

impl Agent<'_> {
    /// The inner error is the call's result.
    pub(super) async fn ask_a_lead(
        &self,
        call: &ToolCall,
        position: u64,
        action: &ToolAction,
        detail: &str,
        reason: &VerdictReason,
    ) -> RunResult<Result<(), String>> {
        let (context, detail) = (self.context, redact(detail).into_owned());
        let mut offered_grant = None;
        if let Some(assignment) = &context.assignment {
            // A grant covers this very command, or this file.
            let what = if let ToolAction::Write { path, .. } = action {
                path
            } else {
                &format!("{} {detail}", call.name)
            };
            let grant = format!("grant:{}:{}", assignment.task, random::fingerprint(what));
            if let Some(lead) = self.services.store.get::<Person>(&grant).await? {
                return Ok(self.record(
                    call,
                    &format!("allowed for this task by {}", lead.id),
                    &detail,
                ));
            }
            // A sub-agent's history is not stored, so it cannot be parked.
            if self.identity.is_sub_agent() {
                let refusal = format!(
                    "Not run: it needs a lead ({reason}), whom a sub-agent cannot wait for. Leave \
                     it to your parent, in your report."
                );
                return Ok(self
                    .record(call, "left to its parent", &detail)
                    .and(Err(refusal)));
            }
            offered_grant = Some(grant);
        }
        let (subject, timeout) = context.waiter(offered_grant);
        let question = Text::new("approval_asked")
            .with("bot", &self.identity.name)
            .with("tool", &call.name);
        let request = ApprovalRequest {
            identity: &format!(
                "{} {} {position} {} {} {detail}",
                context.turn, self.identity.name, call.name, call.arguments
            ),
            subject,
            bot: &context.bot,
            place: &context.place,
            leads: &self.leads,
            question: question
                .with("reason", reason)
                .with("minutes", timeout.as_secs().div_ceil(60)),
            detail: &detail,
            timeout,
        };
        let (verdict, refusal) = match self.wait_for(&request).await? {
            ApprovalState::Allowed(lead) => {
                return Ok(self.record(call, &format!("allowed by {}", lead.id), &detail));
            }
            ApprovalState::Denied(lead) => (
                format!("denied by {}", lead.id),
                "A lead denied this call, and it did not run.",
            ),
            ApprovalState::TimedOut | ApprovalState::Pending => (
                "timed out".into(),
                "The request timed out with no lead's answer, and the call did not run.",
            ),
            ApprovalState::Cancelled => return Err(RunError::STOPPED),
        };
        self.note_refusal().await?;
        Ok(self
            .record(call, &verdict, &detail)
            .and(Err(format!("{refusal} {REFUSED}"))))
    }

    pub(super) async fn note_refusal(&self) -> Result<()> {
        let mut commit = Commit::default();
        commit.put_until(&self.refusal_key(), &(), Timestamp::now() + 14 * DAY);
        self.services.store.commit(commit).await
    }

    pub(super) async fn wait_for(&self, request: &ApprovalRequest<'_>) -> RunResult<ApprovalState> {
        let (id, waiting_for) = (request.id(), &self.context.waiting_for);
        lock(waiting_for).push(id.clone());
        self.transact(|mut transaction| async move {
            request.open(&mut transaction).await?;
            transaction
                .read::<Vec<String>>(&self.questions_key())
                .await?;
            transaction.put_until(
                &self.questions_key(),
                &*lock(waiting_for),
                Timestamp::now() + request.timeout,
            );
            transaction.commit().await
        })
        .await?;
        let state = match request.subject {
            // A coding agent would lose its place, so it is kept running for a while.
            ApprovalSubject::Task { .. } if matches!(self.engine, Engine::CodingAgent(_)) => {
                let patience = self.context.config.harness.approval_timeout;
                match tokio::time::timeout(
                    patience,
                    approval::wait_for_outcome(&self.services.store, &id),
                )
                .await
                {
                    // A denial blocks the task, by way of the job that it leaves.
                    Ok(Ok(ApprovalState::Denied(_))) | Err(_) => ApprovalState::Pending,
                    Ok(state) => state?,
                }
            }
            ApprovalSubject::Task { .. } => approval::state(&self.services.store, &id).await?,
            _ => approval::wait_for_outcome(&self.services.store, &id).await?,
        };
        lock(waiting_for).retain(|waiting| *waiting != id);
        if state == ApprovalState::Pending {
            Err(Interruption::Parked(id).into())
        } else {
            Ok(state)
        }
    }

    /// Sub-agents do not outlast a restart, so nobody waits for the answers to their questions.
    pub(super) async fn withdraw_questions(&self, transaction: &mut Transaction<'_>) -> Result<()> {
        for id in transaction
            .read::<Vec<String>>(&self.questions_key())
            .await?
            .unwrap_or_default()
        {
            approval::close(transaction, &id, ApprovalState::Cancelled).await?;
        }
        Ok(())
    }

    /// Once a lead has withheld consent, no bot may reach the same end by another way.
    pub async fn was_refused(&self) -> Result<bool> {
        Ok(self
            .services
            .store
            .get::<()>(&self.refusal_key())
            .await?
            .is_some())
    }

    fn refusal_key(&self) -> String {
        format!("refused:{}", self.context.origin)
    }

    fn questions_key(&self) -> String {
        format!("questions:{}", self.context.turn)
    }
}
