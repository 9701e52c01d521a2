//! The merge: built aside on the newest base, verified there, stored, and only then made.

use super::checks::{LONGEST_OUTPUT, OpenProject};
use super::worker::{StepOutcome, StepResult, Worker};
use super::{deliverable, documents, prose};
use crate::config::{MergeMode, Project};
use crate::host::workspace::Workspace;
use crate::team::workflow::{
    Base, BlockReason, Check, DeployResult, Event, PendingMerge, ReworkReason, first_red,
};

/// People may commit faster than the checks run.
const MAX_TRIES: usize = 5;
const MAX_CONFLICTS_NAMED: usize = 50;

impl Worker<'_> {
    pub(super) async fn merge(&self, unfinished: Option<&PendingMerge>) -> StepResult<StepOutcome> {
        let site = self.site().await?;
        let base = self
            .task
            .run
            .work
            .base
            .as_ref()
            .ok_or_else(|| BlockReason::Unproven.because(""))?;
        let _one_at_a_time = self.all.take_turns_at(&site.shared("merge")).await;
        let landed = StepOutcome::Event(Event::Merged {
            deploys: self.deploys(site.project),
        });
        if let Some(landing) = unfinished {
            let tip = site.repository.branch_tip(&base.branch).await?;
            if let Some(tip) = tip
                && site.repository.contains(&tip, &landing.new).await?
            {
                return Ok(landed);
            }
            if !matches!(self.held_back(&site).await, Ok(None)) {
                self.announce(Event::NotMerged).await?;
                return Ok(StepOutcome::NothingToApply);
            }
            // The git of a killed gateway may still be at it, and then this finds it done.
            if self.land(&site, base, landing).await? {
                return Ok(landed);
            }
        }
        if let Some(ended) = self.held_back(&site).await? {
            return Ok(ended);
        }
        for _ in 0..MAX_TRIES {
            let (old, newest) = site.repository.fetch_newest(&base.branch).await?;
            let (new, conflicts) = self.build_on(&site, base, &newest).await?;
            if !conflicts.is_empty() {
                return self.hand_back(
                    newest,
                    new,
                    ReworkReason::Conflict(
                        conflicts.into_iter().take(MAX_CONFLICTS_NAMED).collect(),
                    ),
                );
            }
            if site
                .repository
                .changed_files(&newest, &new)
                .await?
                .is_empty()
            {
                return Ok(StepOutcome::Event(Event::NothingToMerge));
            }
            let (work, new) = (new.clone(), self.with_documents(&site, &newest, new).await?);
            let checks = site.verify(&new).await?;
            if let Some(red) = first_red(&checks) {
                return self.hand_back(newest, work, ReworkReason::RedWhenJoined(red.clone()));
            }
            if checks.is_empty() && self.task.run.reverts.is_none() {
                return Err(BlockReason::CannotVerify
                    .because("the project no longer has a `verify`")
                    .into());
            }
            // The checks may have taken a long time.
            if let Some(ended) = self.held_back(&site).await? {
                return Ok(ended);
            }
            let landing = PendingMerge { old, new, checks };
            if !self.announce(Event::Merging(landing.clone())).await? {
                return Ok(StepOutcome::NothingToApply);
            }
            if self.land(&site, base, &landing).await? {
                return Ok(landed);
            }
        }
        Err(BlockReason::Git
            .because(format!(
                "{} moved {MAX_TRIES} times while the merge was being checked",
                base.branch
            ))
            .into())
    }

    pub(super) fn deploys(&self, project: &Project) -> bool {
        project.after_merge.is_some() && !self.task.relations.defers_publication
    }

    /// Makes a stored move, or else stores that it was not made.
    async fn land(
        &self,
        site: &OpenProject<'_>,
        base: &Base,
        PendingMerge { old, new, .. }: &PendingMerge,
    ) -> StepResult<bool> {
        let moving = async {
            self.record_merge(site, new).await?;
            site.repository.fast_forward(&base.branch, old, new).await
        };
        let moved = moving.await;
        if let Some(tip) = site.repository.branch_tip(&base.branch).await?
            && site.repository.contains(&tip, new).await?
        {
            return Ok(true);
        }
        self.announce(Event::NotMerged).await?;
        Ok(moved.map(|_| false)?)
    }

    /// The task's change as one commit on `newest`, with the files that conflict.
    async fn build_on(
        &self,
        site: &OpenProject<'_>,
        base: &Base,
        newest: &str,
    ) -> StepResult<(String, Vec<String>)> {
        let undoes = self.task.run.reverts.as_deref();
        let commit = undoes.map_or_else(|| self.commits().map(|(_, commit)| commit), Ok)?;
        if undoes.is_none() && base.commit == newest {
            return Ok((commit.into(), Vec::new()));
        }
        if undoes.is_some() && !site.repository.contains(newest, commit).await? {
            return Err(BlockReason::Git
                .because(format!(
                    "{} does not hold the commit {}",
                    base.branch,
                    prose::short(commit)
                ))
                .into());
        }
        if undoes.is_some() {
            site.repository.download(&format!("{commit}^")).await?;
        }
        let aside = site
            .check_out(
                &Workspace::new(&self.config.home, &site.shared("merge"), Vec::new()),
                newest,
            )
            .await?;
        let picked = if undoes.is_some() {
            aside.revert(commit).await?
        } else {
            aside.cherry_pick(commit).await?
        };
        let author = &deliverable::author(self.task);
        Ok((
            site.repository
                .commit(
                    &picked.tree,
                    newest,
                    author,
                    &deliverable::message(self.task),
                )
                .await?,
            picked.conflicts,
        ))
    }

    async fn with_documents(
        &self,
        site: &OpenProject<'_>,
        newest: &str,
        commit: String,
    ) -> StepResult<String> {
        if self.task.run.workflow.documents.is_empty() {
            return Ok(commit);
        }
        let files = documents::for_the_merge(
            self.task,
            self.config,
            &self.task.log(self.all.store()).await?,
        );
        let tree = site.repository.tree_with_files(&commit, &files).await?;
        Ok(site
            .repository
            .commit(
                &tree,
                newest,
                &deliverable::author(self.task),
                &deliverable::message(self.task),
            )
            .await?)
    }

    fn hand_back(
        &self,
        base: String,
        commit: String,
        setback: ReworkReason,
    ) -> StepResult<StepOutcome> {
        let detail = match &setback {
            _ if self.task.run.reverts.is_none() => {
                return Ok(StepOutcome::Event(Event::Returned {
                    base,
                    commit,
                    reason: setback,
                }));
            }
            ReworkReason::RedWhenJoined(red) => format!("{}\n{}", prose::outcome(red), red.output),
            ReworkReason::Conflict(files) => files.join("\n"),
            _ => String::new(),
        };
        Err(BlockReason::NotReverted.because(detail).into())
    }

    /// `after_merge` is run once, whatever happens to the gateway or its store.
    pub(super) async fn deploy(&self, commit: &str, has_begun: bool) -> StepResult<StepOutcome> {
        let ended = |deploy| Ok(StepOutcome::Event(Event::Deployed(deploy)));
        if has_begun {
            return ended(DeployResult::Unknown);
        }
        let name = self.task.project.as_deref().unwrap_or_default();
        let _one_at_a_time = self.all.take_turns_at(&format!("deploy/{name}")).await;
        // Another task's may have taken a long time.
        let config = self.all.supervisor.config.get();
        let Some(project) = config.project(name) else {
            return ended(DeployResult::Nothing);
        };
        let Some(command) = &project.after_merge else {
            return ended(DeployResult::Nothing);
        };
        let not_run = |output: String| {
            let check = Check {
                command: command.clone(),
                commit: commit.into(),
                exit: Some(126),
                millis: 0,
                output,
            };
            ended(DeployResult::Ran(check))
        };

        match self.has_deployed(project, commit).await {
            Ok(true) => return ended(DeployResult::Unknown),
            Ok(false) => {}
            Err(error) => return not_run(error.to_string()),
        }
        // A stage that publishes has no commit, and comes after a question of its own.
        let is_a_leads_word = commit.is_empty()
            || self.task.run.reverts.is_some()
            || self.task.run.work.proof.is_approved;
        if !is_a_leads_word && self.merge_now(&config, project).await? != MergeMode::Auto {
            return not_run(
                "Not run: `merge` has stopped being \"auto\", and no lead was asked about this \
                 merge."
                    .into(),
            );
        }
        if !self.announce(Event::Deploying).await? {
            return Ok(StepOutcome::NothingToApply);
        }
        if let Err(error) = self.record_deploy(project, commit).await {
            return not_run(error.to_string());
        }
        let sandbox = &self.all.supervisor.services.sandbox;
        match sandbox
            .run_trusted(command, &project.path, project.timeout, LONGEST_OUTPUT)
            .await
        {
            Ok(finished) => ended(DeployResult::Ran(Check::of(command, commit, finished))),
            Err(error) => not_run(error.to_string()),
        }
    }
}
