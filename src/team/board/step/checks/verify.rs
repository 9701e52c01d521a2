//! The step that checks a task's commit, and the probes that follow a green run.

use super::suite::SuiteRun;
use super::trial::Trial;
use crate::team::board::step::outcome::StepResult;
use crate::team::board::step::project::OpenProject;
use crate::team::board::step::worker::StepWorker;
use crate::team::workflow::{Probes, TestNames, Verification};

impl StepWorker<'_> {
    /// Leaves the probes pending if they can run beside the review.
    pub async fn verify_work(&self) -> StepResult<Verification> {
        let project = self.open_project().await?;
        let (base, commit) = self.base_and_commit()?;
        let run = project.verify(commit).await?;

        let merge = self.merge_mode(self.config, project.settings).await?;
        let mut verification = Verification::new(run.checks.clone(), merge);
        if run.checks.is_empty() || run.red().is_some() {
            return Ok(verification);
        }
        verification.flaky = run.flaky.clone();
        let trial = Trial::new(&project, &base.commit, commit, run).await?;
        verification.tests = trial.count_tests().await?;

        // Once there has been a loss, the probes run before the review, so that all are known.
        let workflow_run = &self.task.run;
        let can_wait = verification.losses().is_empty()
            && !workflow_run.has_had_losses()
            && workflow_run.leads_to_review(&verification)
            && project.port_lock().await?.is_none();
        if can_wait {
            verification.probes.pin = trial.known_pin().await?;
            verification.are_probes_pending = true;
        } else {
            verification.probes = trial.run_probes().await?;
        }
        Ok(verification)
    }

    pub async fn run_pending_probes(&self) -> StepResult<Probes> {
        let project = self.open_project().await?;
        let (base, commit) = self.base_and_commit()?;
        let run = project.verify(commit).await?;
        let trial = Trial::new(&project, &base.commit, commit, run).await?;
        trial.run_probes().await
    }
}

impl Trial<'_> {
    /// The pin comes last, since it changes the most files and so has the most to build.
    async fn run_probes(&self) -> StepResult<Probes> {
        Ok(Probes {
            sabotage: self.run_sabotage().await?,
            old_tests: self.run_old_tests().await?,
            pin: Some(self.find_pin().await?),
        })
    }
}

impl OpenProject<'_> {
    /// The tests that are lost once the work is `joined` with the `newest` base. `None` if the work
    /// was already known to lose all of them.
    pub async fn tests_lost_when_joined(
        &self,
        newest: &str,
        joined: &str,
        joined_run: SuiteRun,
    ) -> StepResult<Option<TestNames>> {
        let work = &self.worker.task.run.work;
        let has_base_moved = work.base.as_ref().is_some_and(|base| base.commit != newest);
        let verification = work.proof.verification.as_ref();
        let Some(known) = verification.and_then(|verification| verification.tests.as_ref()) else {
            return Ok(None);
        };
        if !has_base_moved {
            return Ok(None);
        }

        let trial = Trial::new(self, newest, joined, joined_run).await?;
        let lost = trial.count_tests().await?.unwrap_or_default().lost;
        let mut names = lost.names.iter();
        if lost.count <= known.lost.count && names.all(|name| known.lost.names.contains(name)) {
            return Ok(None);
        }
        Ok(Some(lost))
    }
}
