//! Handles a check that the sandbox ended at a limit, or kept from a host.
//!
//! Such a check says nothing about the code, so it never counts as a failed test.

use crate::agent::Interruption;
use crate::agent::policy::hosts::{HostQuestion, HostScope};
use crate::base::lock;
use crate::chat::access;
use crate::config::Network;
use crate::host::sandbox::{CommandExit, FinishedCommand};
use crate::store::retry_on_conflict;
use crate::team::board::step::outcome::StepResult;
use crate::team::board::step::project::OpenProject;
use crate::team::workflow::BlockReason;

impl OpenProject<'_> {
    /// What the project's commands may reach, with the hosts that leads have allowed.
    pub async fn network(&self) -> StepResult<Network> {
        let worker = self.worker;
        let scope = self.host_scope();
        Ok(scope.network(worker.store(), worker.config).await?)
    }

    /// Blocks the task if the command went over a limit. If it failed for lack of a host that a
    /// lead can allow, the task waits for that approval. Afterwards the step is done again.
    pub async fn stop_if_sandbox_interfered(
        &self,
        command: &str,
        finished: &FinishedCommand,
    ) -> StepResult<()> {
        let has_failed = match finished.exit {
            CommandExit::OverLimit(limit) => {
                let detail = format!("`{command}` was ended, because {limit}.");
                return Err(BlockReason::OverLimit.because(detail).into());
            }
            CommandExit::Code(code) => code != 0,
            CommandExit::TimedOut => true,
            CommandExit::Signal(_) | CommandExit::TooMuchOutput => false,
        };

        let services = &self.worker.supervisor.services;
        let hosts = &finished.refused_hosts;
        let refusal = self
            .host_scope()
            .explain_refusal(&services.store, &services.dialer, hosts, has_failed)
            .await?;
        if refusal.to_ask.is_empty() {
            return Ok(());
        }
        let approval = self.ask_lead_to_allow(refusal.to_ask).await?;
        Err(Interruption::Parked(approval).into())
    }

    /// Returns the id of the approval.
    async fn ask_lead_to_allow(&self, hosts: Vec<String>) -> StepResult<String> {
        let context = self.worker.context;
        let store = self.worker.store();
        // If the lead says no, the block names this as what was denied.
        lock(&context.progress).last_tool_call = Some(hosts.join(", "));

        let leads = access::leads(store, self.worker.config).await?;
        let question = HostQuestion::new(self.host_scope(), hosts, &context.run_id);
        let (subject, timeout) = context.approval_subject_and_timeout(None);
        let request = question.request(subject, timeout, &context.bot, &context.place, &leads);
        let attempt = || async {
            let mut transaction = store.begin();
            question.post(&mut transaction, &request).await?;
            transaction.commit().await
        };
        retry_on_conflict(attempt).await?;
        Ok(request.id())
    }

    fn host_scope(&self) -> HostScope<'_> {
        HostScope {
            projects: std::slice::from_ref(self.settings),
            chat: &self.worker.task.place.chat,
        }
    }
}
