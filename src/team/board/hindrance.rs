//! A check that the sandbox kept from its end says nothing about the code, so it never counts as a
//! failed test.

use super::checks::OpenProject;
use super::worker::StepResult;
use crate::agent::Interruption;
use crate::agent::policy::hosts::{HostQuestion, HostScope};
use crate::base::lock;
use crate::chat::access;
use crate::config::Network;
use crate::host::sandbox::{CommandExit, FinishedCommand};
use crate::store::retry_on_conflict;
use crate::team::workflow::BlockReason;

impl OpenProject<'_> {
    pub async fn network(&self) -> StepResult<Network> {
        Ok(self
            .host_scope()
            .network(self.worker.all.store(), self.worker.config)
            .await?)
    }

    /// Blocks the task over a limit, and parks it over a host that a lead can allow. Then the step
    /// is done again.
    pub async fn hold_if_hindered(
        &self,
        command: &str,
        finished: &FinishedCommand,
    ) -> StepResult<()> {
        let has_failed = match finished.exit {
            CommandExit::OverLimit(limit) => {
                return Err(BlockReason::OverLimit
                    .because(format!("`{command}` was ended, because {limit}."))
                    .into());
            }
            CommandExit::Code(code) => code != 0,
            CommandExit::TimedOut => true,
            CommandExit::Signal(_) | CommandExit::TooMuchOutput => false,
        };
        let services = &self.worker.all.supervisor.services;
        let refusal = self
            .host_scope()
            .explain_refusal(
                &services.store,
                &services.dialer,
                &finished.refused_hosts,
                has_failed,
            )
            .await?;
        if refusal.to_ask.is_empty() {
            return Ok(());
        }
        Err(Interruption::Parked(self.ask_about(refusal.to_ask).await?).into())
    }

    /// Returns the approval's id.
    async fn ask_about(&self, hosts: Vec<String>) -> StepResult<String> {
        let context = self.worker.context;
        let store = self.worker.all.store();
        // A denial names this as what was denied.
        lock(&context.progress).step = Some(hosts.join(", "));
        let leads = access::leads(store, self.worker.config).await?;
        let question = HostQuestion::new(self.host_scope(), hosts, &context.turn);
        let (subject, timeout) = context.waiter(None);
        let request = question.request(subject, timeout, &context.bot, &context.place, &leads);
        retry_on_conflict(|| async {
            let mut transaction = store.begin();
            question.post(&mut transaction, &request).await?;
            transaction.commit().await
        })
        .await?;
        Ok(request.id())
    }

    fn host_scope(&self) -> HostScope<'_> {
        HostScope {
            projects: std::slice::from_ref(self.project),
            chat: &self.worker.task.place.chat,
        }
    }
}
