//! Which hosts an agent's commands may reach. When a command fails after the sandbox refused it a
//! host, a lead is asked whether to allow that host.

use super::approval::audit_verdict;
use super::policy::approval::ApprovalState;
use super::policy::hosts::{HostQuestion, HostScope};
use super::{Agent, RunResult};
use crate::base::lock;
use crate::config::Network;
use crate::store::Result;

impl Agent<'_> {
    /// The hosts that the configuration and the leads have allowed so far.
    pub async fn network(&self) -> Result<Network> {
        let scope = self.host_scope();
        scope
            .network(&self.services.store, &self.context.config)
            .await
    }

    /// Returns what to add to the result of a command that was refused `hosts`. If a lead is to be
    /// asked about them, that happens once the result is stored.
    pub async fn note_refused_hosts(&self, hosts: &[String], has_failed: bool) -> Result<String> {
        let store = &self.services.store;
        let dialer = &self.services.dialer;
        let scope = self.host_scope();
        let refusal = scope
            .explain_refusal(store, dialer, hosts, has_failed)
            .await?;
        lock(&self.context.hosts_to_ask).extend(refusal.to_ask);
        Ok(refusal.note)
    }

    /// Asks a lead about the hosts that have been noted, if there are any. The history's `position`
    /// tells this question from the run's others.
    pub(super) async fn ask_about_hosts(&self, position: u64) -> RunResult<()> {
        let context = self.context;
        // A sub-agent in a task cannot be parked, so its parent asks.
        if self.identity.is_sub_agent() && context.assignment.is_some() {
            return Ok(());
        }
        let hosts = std::mem::take(&mut *lock(&context.hosts_to_ask));
        if hosts.is_empty() {
            return Ok(());
        }

        let identity = format!("{} {} {position}", context.run_id, self.identity.name);
        let question = &HostQuestion::new(self.host_scope(), hosts, &identity);
        let (subject, timeout) = context.approval_subject_and_timeout(None);
        let request =
            &question.request(subject, timeout, &context.bot, &context.place, &self.leads);
        self.transact(|mut transaction| async move {
            question.post(&mut transaction, request).await?;
            transaction.commit().await
        })
        .await?;

        let state = self.wait_for_approval(request).await?;
        let verdict = audit_verdict(&state)?;
        // No call depends on this record, so a failure to write it is only logged.
        let _ = self.audit("network", &verdict, request.detail);
        if !matches!(state, ApprovalState::Allowed(_)) {
            self.mark_approval_withheld().await?;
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
