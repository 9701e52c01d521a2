//! The step that runs a review's cases. Each starts from the same state, and nothing that it
//! writes is kept.

use std::time::Instant;

use super::command::{RunPlace, cannot_verify};
use super::shared_checkout::{Edits, SharedCheckout};
use crate::team::board::step::outcome::StepResult;
use crate::team::board::step::project::OpenProject;
use crate::team::board::step::worker::StepWorker;
use crate::team::workflow::{Case, CaseRun, Check};

/// The restore point that holds a checkout just after `setup`.
const READY: &str = "ready-for-cases";

/// One version of the project, on which cases are run.
struct CaseBench<'a> {
    project: &'a OpenProject<'a>,
    checkout: &'a SharedCheckout<'a>,
    place: RunPlace<'a>,
    edits: Edits,
}

impl StepWorker<'_> {
    pub async fn run_cases(&self, cases: &[Case]) -> StepResult<Vec<CaseRun>> {
        if cases.is_empty() {
            return Ok(Vec::new());
        }
        let started = Instant::now();
        let project = self.open_project().await?;
        let (base, commit) = self.base_and_commit()?;
        let checkout = project.lock_checkout().await;
        let bench = CaseBench {
            project: &project,
            checkout: &checkout,
            place: checkout.place(commit),
            edits: Edits::default(),
        };

        let mut runs = Vec::new();
        for case in cases {
            runs.push(CaseRun {
                check: bench.run(case, runs.is_empty()).await?,
                touches_change: false,
                passes_on_base: false,
            });
        }
        let on_base = CaseBench {
            place: checkout.place(&base.commit).expecting_failure([]),
            ..bench
        };
        for (case, run) in cases.iter().zip(&mut runs) {
            if case.could_not_run(&run.check) {
                run.passes_on_base = on_base.run(case, true).await?.is_green();
            }
        }

        let have_all_passed = runs.iter().all(|run| run.check.is_green());
        if have_all_passed
            && self.task.run.needs_attack()
            && let Some(index) = self.find_attack(&project, &checkout, cases, &runs).await?
        {
            runs[index].touches_change = true;
        }

        checkout.forget(READY);
        tracing::debug!(millis = started.elapsed().as_millis(), "the cases took");
        Ok(runs)
    }

    /// The index of the first case that fails with the changed files emptied, or else on the base.
    /// Emptying also works for a change that keeps the behaviour, and the base for a deletion.
    async fn find_attack(
        &self,
        project: &OpenProject<'_>,
        checkout: &SharedCheckout<'_>,
        cases: &[Case],
        runs: &[CaseRun],
    ) -> StepResult<Option<usize>> {
        let (base, commit) = self.base_and_commit()?;
        let changed_files = project
            .repository
            .changed_files(&base.commit, commit)
            .await?;
        let mut emptied = Edits::default();
        for file in changed_files {
            emptied.written.push((file.path, String::new()));
        }

        for (commit, edits) in [(commit, emptied), (&base.commit, Edits::default())] {
            let usual = runs.iter().map(|run| &run.check);
            let bench = CaseBench {
                project,
                checkout,
                place: checkout.place(commit).expecting_failure(usual),
                edits,
            };
            for (index, case) in cases.iter().enumerate() {
                if !bench.run(case, index == 0).await?.is_green() {
                    return Ok(Some(index));
                }
            }
        }
        Ok(None)
    }
}

impl CaseBench<'_> {
    async fn run(&self, case: &Case, is_first: bool) -> StepResult<Check> {
        if is_first || !self.checkout.has_point(READY) {
            self.prepare().await?;
        } else {
            self.checkout.restore(Some(READY.into())).await?;
        }

        for file in &case.files {
            let folder = &self.checkout.folder;
            if let Err(problem) =
                folder.put_file(file.path.as_ref(), file.content.as_bytes(), 0o755)
            {
                return Ok(Check::not_run(&case.command, self.place.commit, problem));
            }
        }
        self.project.run(self.place, &case.command).await
    }

    async fn prepare(&self) -> StepResult<()> {
        let commit = self.place.commit;
        self.checkout.forget(READY);
        self.checkout
            .open_edited(commit, commit, &self.edits)
            .await?;
        // Without the change `setup` may fail, and the case shows whether that matters to it.
        if let Some(red) = self.project.set_up(self.place).await?
            && self.place.failure_timeout.is_none()
        {
            return Err(cannot_verify(&red));
        }
        self.checkout.save(READY).await;
        Ok(())
    }
}
