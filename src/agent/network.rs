//! The network of an agent's commands, and asking a lead about the hosts that a failed one was
//! refused.

use super::{Agent, RunError, RunResult};
use crate::agent::policy::approval::ApprovalState;
use crate::agent::policy::hosts::{HostQuestion, HostScope};
use crate::base::lock;
use crate::config::Network;
use crate::model::ToolCall;
use crate::store::Result;

impl Agent<'_> {
    pub async fn network(&self) -> Result<Network> {
        self.host_scope()
            .network(&self.services.store, &self.context.config)
            .await
    }

    /// What to add to a command's result. If a lead is to be asked, that happens once the result is
    /// stored.
    pub async fn note_refused_hosts(&self, hosts: &[String], has_failed: bool) -> Result<String> {
        let refusal = self
            .host_scope()
            .explain_refusal(
                &self.services.store,
                &self.services.dialer,
                hosts,
                has_failed,
            )
            .await?;
        lock(&self.context.hosts_to_ask).extend(refusal.to_ask);
        Ok(refusal.note)
    }

    /// `position` is the history's, and tells this question from the turn's others.
    pub(super) async fn ask_about_hosts(&self, position: u64) -> RunResult<()> {
        // A sub-agent in a task cannot be parked, so its parent asks.
        if self.identity.is_sub_agent() && self.context.assignment.is_some() {
            return Ok(());
        }
        let hosts = std::mem::take(&mut *lock(&self.context.hosts_to_ask));
        if hosts.is_empty() {
            return Ok(());
        }
        let question = HostQuestion::new(
            self.host_scope(),
            hosts,
            &format!("{} {} {position}", self.context.turn, self.identity.name),
        );
        let (subject, timeout) = self.context.waiter(None);
        let request = question.request(
            subject,
            timeout,
            &self.context.bot,
            &self.context.place,
            &self.leads,
        );
        let (question, request) = (&question, &request);
        self.transact(|mut transaction| async move {
            question.post(&mut transaction, request).await?;
            transaction.commit().await
        })
        .await?;

        let answer = self.wait_for(request).await?;
        let verdict = match &answer {
            ApprovalState::Allowed(lead) => format!("allowed by {}", lead.id),
            ApprovalState::Denied(lead) => format!("denied by {}", lead.id),
            ApprovalState::TimedOut | ApprovalState::Pending => "timed out".into(),
            ApprovalState::Cancelled => return Err(RunError::STOPPED),
        };
        // Nothing runs on this record, so a failure to write it is only logged.
        let _ = self.record(
            &ToolCall {
                name: "network".into(),
                ..ToolCall::default()
            },
            &verdict,
            request.detail,
        );
        if !matches!(answer, ApprovalState::Allowed(_)) {
            self.note_refusal().await?;
        }
        Ok(())
    }

    fn host_scope(&self) -> HostScope<'_> {
        HostScope {
            projects: &self.room.projects,
            chat: &self.context.place.chat,
        }
    }
}
