//! Puts the right commit, and the project's prepared environment, into a bot's folder before its
//! stage begins or goes on.

use std::path::Path;
use std::time::Instant;

use super::checks::{RunPlace, SetupResult, cannot_verify};
use super::outcome::StepResult;
use super::project::OpenProject;
use super::worker::StepWorker;
use crate::agent::Agent;
use crate::config::workflow::StageKind;
use crate::config::workflow::SubmissionKind;
use crate::host::git::{SubmoduleUpdate, Worktree};
use crate::team::board::environment::PreparedEnvironment;
use crate::team::board::markdown::short_commit;
use crate::team::workflow::{Base, Block, BlockReason, Check, ReworkReason};

/// The folder of one bot's stage.
struct BotFolder<'a> {
    project: &'a OpenProject<'a>,
    agent: &'a Agent<'a>,
    base: &'a Base,
    /// The task's commit, or else its base.
    commit: &'a str,
}

impl StepWorker<'_> {
    /// Makes the agent's folder ready. Returns the command of `setup` that failed for the task's
    /// own commit, if one did.
    ///
    /// `is_fresh` says that the bot starts a new context. Otherwise its files stay as they were.
    pub async fn prepare_checkout(
        &self,
        project: &OpenProject<'_>,
        agent: &Agent<'_>,
        kind: SubmissionKind,
        is_fresh: bool,
    ) -> StepResult<Option<Check>> {
        let started = Instant::now();
        let work = &self.task.run.work;
        let base = match &work.base {
            Some(base) => base.clone(),
            None => self.choose_base(project).await?,
        };
        // Its parts will be pushed, and it has no step of its own that tries the token first.
        let stages = &self.task.run.workflow.stages;
        let has_parts = stages
            .iter()
            .any(|stage| matches!(stage.kind, StageKind::Parallel(..)));
        if work.base.is_none() && has_parts && project.uses_pull_requests() {
            Box::pin(project.check_forge_access()).await?;
        }
        let change = work.change.as_ref();
        let folder = BotFolder {
            project,
            agent,
            base: &base,
            commit: change.map_or(&base.commit, |change| &change.commit),
        };

        let failure = if kind == SubmissionKind::Work {
            folder.prepare_task_worktree(is_fresh).await?
        } else if !is_fresh && let Some(worktree) = folder.existing_worktree() {
            worktree.attach_to_mirror().await?;
            None
        } else {
            folder.prepare_copy().await?
        };
        tracing::debug!(
            millis = started.elapsed().as_millis(),
            "a bot's folder took"
        );
        match failure {
            Some(red) if change.is_none() => Err(cannot_verify(&red)),
            failure => Ok(failure),
        }
    }
}

impl BotFolder<'_> {
    fn existing_worktree(&self) -> Option<Worktree> {
        let root = self.agent.environment.workspace.root();
        let worktree = self.project.repository.find_worktree(root);
        worktree.filter(|_| root.is_dir())
    }

    /// A disposable checkout, for a stage that only looks at the code.
    async fn prepare_copy(&self) -> StepResult<Option<Check>> {
        let project = self.project;
        let folder = &self.agent.environment.workspace;
        match project.prepare_environment(self.base, self.commit).await? {
            SetupResult::Prepared(environment) => {
                let keep = environment.folders_to_keep(project.settings);
                let worktree = project
                    .check_out_keeping(folder, self.commit, &keep)
                    .await?;
                self.install(&worktree, environment).await
            }
            SetupResult::Failed(red) => {
                project.check_out(folder, self.commit).await?;
                Ok(Some(red))
            }
        }
    }

    /// The worktree of the task's branch. Once it holds work, nothing is copied over that.
    async fn prepare_task_worktree(&self, is_fresh: bool) -> StepResult<Option<Check>> {
        let project = self.project;
        let mark = project.worker.task.unready_mark(project.worker.config);
        if mark.exists() {
            let root = self.agent.environment.workspace.root();
            project.repository.remove_worktree(root).await?;
            std::fs::remove_file(&mark).map_err(cannot_mark)?;
        }
        if self.existing_worktree().is_none() {
            return self.create_task_worktree(&mark).await;
        }

        let (worktree, was_reset) = self.open_task_worktree(is_fresh).await?;
        if !is_fresh && !was_reset {
            return Ok(None);
        }
        let (environment, _) = project.find_environment(self.base, self.commit).await?;
        if worktree.environment() == environment.name {
            return Ok(None);
        }
        self.set_up_in_place(&worktree, &environment.name).await
    }

    /// If this is cut off, `mark` stays, and the next attempt begins again.
    async fn create_task_worktree(&self, mark: &Path) -> StepResult<Option<Check>> {
        let project = self.project;

        let environment = match project.prepare_environment(self.base, self.commit).await? {
            SetupResult::Prepared(environment) => environment,
            SetupResult::Failed(red) => {
                self.open_task_worktree(true).await?;
                return Ok(Some(red));
            }
        };

        let (worktree, _) = self.open_task_worktree(true).await?;
        std::fs::write(mark, "").map_err(cannot_mark)?;
        let failure = self.install(&worktree, environment).await?;
        std::fs::remove_file(mark).map_err(cannot_mark)?;
        Ok(failure)
    }

    /// Also returns whether the worktree has been reset.
    async fn open_task_worktree(&self, is_fresh: bool) -> StepResult<(Worktree, bool)> {
        let folder = &self.agent.environment.workspace;
        folder
            .ensure_exists()
            .map_err(|problem| BlockReason::Git.because(problem))?;
        let branch = self.project.worker.task.branch();
        let worktree = self
            .project
            .repository
            .branch_worktree(folder.root(), &branch, self.commit)
            .await?;
        let was_reset = self.follow_newer_base(&worktree, is_fresh).await?;
        worktree.attach_to_mirror().await?;
        Ok((worktree, was_reset))
    }

    async fn install(
        &self,
        worktree: &Worktree,
        environment: PreparedEnvironment,
    ) -> StepResult<Option<Check>> {
        let name = environment.name.clone();
        let own = &self.agent.environment;
        let installing = environment.install(worktree, &own.workspace, &own.package_cache);
        if installing.await? {
            return Ok(None);
        }
        self.set_up_in_place(worktree, &name).await
    }

    async fn set_up_in_place(
        &self,
        worktree: &Worktree,
        environment: &str,
    ) -> StepResult<Option<Check>> {
        let settings = self.project.settings;
        if settings.setup.is_empty() && settings.copy.is_empty() {
            return Ok(None);
        }
        let own = &self.agent.environment;
        let own_files = worktree.own_new_files().await?;
        let mut place = RunPlace::new(&own.workspace, &own.package_cache, self.commit);
        // If the task's own code makes `setup` pass a limit, this bot may be here to mend that.
        if self.commit != self.base.commit {
            place = place.expecting_failure([]);
        }
        let failure = self.project.set_up(place).await?;
        let name = if failure.is_none() { environment } else { "" };
        worktree.record_setup(name, &own_files).await?;
        Ok(failure)
    }

    /// If the work has been moved to a newer base, this resets the worktree and returns true.
    async fn follow_newer_base(&self, worktree: &Worktree, is_fresh: bool) -> StepResult<bool> {
        let repository = &self.project.repository;
        let task = self.project.worker.task;
        let tip = repository.branch_tip(&task.branch()).await?;
        let tip = tip.unwrap_or_default();

        let was_returned_by_merge = matches!(
            task.run.work.rework_reason,
            Some(
                ReworkReason::Conflict(_)
                    | ReworkReason::RedWhenJoined(_)
                    | ReworkReason::PersonPushed
                    | ReworkReason::BaseMoved
            )
        );
        let needs_reset = (is_fresh && was_returned_by_merge && tip != self.commit)
            || !repository.contains(&tip, &self.base.commit).await?;
        if !needs_reset {
            return Ok(false);
        }

        // Both the uncommitted files and the old tip are saved first.
        self.agent
            .on_files(|files| files.checkpoint("before the move to a newer base"))
            .await
            .map_err(|problem| BlockReason::Git.because(problem))?;
        let backup_ref = format!("{}-{}", task.commit_ref(), short_commit(&tip));
        repository.set_ref(&backup_ref, &tip).await?;
        worktree.reset(self.commit).await?;
        worktree.check_out_submodules(SubmoduleUpdate::Move).await?;
        Ok(true)
    }
}

fn cannot_mark(error: std::io::Error) -> Block {
    BlockReason::Git.because(format!("cannot write in the task's folder: {error}"))
}
