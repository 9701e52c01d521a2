//! The step before a pull request goes back to its author. The work is joined with what people
//! have pushed to its branch, and with a newer base where that is needed.

use std::collections::BTreeMap;

use super::merge::MAX_CONFLICTS_NAMED;
use super::outcome::{StepOutcome, StepResult};
use super::project::OpenProject;
use super::push::RemoteBranch;
use super::worker::StepWorker;
use crate::config::workflow::LOG_DOCUMENT;
use crate::team::board::documents;
use crate::team::workflow::{Event, FeedbackKind, Joined, ReworkReason};

/// The task's work as one commit on `base`.
struct Rebuilt {
    base: String,
    commit: String,
    /// The files that hold conflict markers.
    conflicts: Vec<String>,
}

impl StepWorker<'_> {
    pub async fn catch_up(&self) -> StepResult<StepOutcome> {
        let project = self.open_project().await?;
        let forge = project.open_forge().await?;
        let branch = self.fetch_own_branch(&project, &forge).await?;
        let mut joined = Box::pin(self.join_branch_and_base(&project, &branch)).await?;

        // The forge's word of a conflict was wrong, and a person's push alone needs nobody.
        if !self.task.run.has_news_for_author() {
            joined = joined.filter(|joined| !matches!(joined.reason, ReworkReason::PersonPushed));
        }
        Ok(StepOutcome::Event(Event::CaughtUp(joined.map(Box::new))))
    }

    /// `None` if nobody has pushed, and the work can stay on its base.
    pub(super) async fn join_branch_and_base(
        &self,
        project: &OpenProject<'_>,
        branch: &RemoteBranch,
    ) -> StepResult<Option<Joined>> {
        let (base, commit) = self.base_and_commit()?;
        let newest = project.fetch_base(base).await?.newest;
        let _merge_lock = self.locks.lock(&project.folders().path("merge")).await;

        let mut work = Rebuilt {
            base: base.commit.clone(),
            commit: commit.into(),
            conflicts: Vec::new(),
        };
        let mut documents = BTreeMap::new();
        if let Some(tip) = branch.foreign_tip() {
            self.keep(project, "branch", tip).await?;
            project.repository.download(tip).await?;
            documents = self.documents_at(project, tip).await?;
            work =
                Box::pin(self.with_pushed(project, &work, branch.known.as_deref(), tip, &newest))
                    .await?;
        }
        let mut has_base_moved = false;
        if work.conflicts.is_empty() && work.base != newest {
            let rebased = Box::pin(self.apply(project, &work.commit, &newest, &newest)).await?;
            has_base_moved = !rebased.conflicts.is_empty()
                || self.needs_newest(project, &work.base, &newest).await?;
            if has_base_moved {
                work = rebased;
            }
        }

        let reason = match branch.foreign_tip() {
            _ if !work.conflicts.is_empty() => ReworkReason::Conflict(work.conflicts),
            _ if has_base_moved => ReworkReason::BaseMoved,
            Some(_) => ReworkReason::PersonPushed,
            None => return Ok(None),
        };
        self.keep(project, "joined", &work.commit).await?;
        Ok(Some(Joined {
            head: branch.tip.clone().or(branch.known.clone()),
            base: work.base,
            commit: work.commit,
            reason,
            documents,
        }))
    }

    /// By name, those of the task's documents that `tip` has and that differ from the last push.
    async fn documents_at(
        &self,
        project: &OpenProject<'_>,
        tip: &str,
    ) -> StepResult<BTreeMap<String, String>> {
        let mut edited = BTreeMap::new();
        let Some(known) = &self.task.run.forge.head else {
            return Ok(edited);
        };
        for name in self.task.run.workflow.documents.keys() {
            if name != LOG_DOCUMENT
                && let Some(path) = documents::path(self.task, self.config, name)
                && let Some(text) = project.repository.read_text(tip, &path).await?
                && project.repository.read_text(known, &path).await?.as_ref() != Some(&text)
            {
                edited.insert(name.clone(), text);
            }
        }
        Ok(edited)
    }

    /// CI may have tested the merge with the newest base, and the coder must be able to see what it
    /// saw. And if the old base was squashed or rewritten, the forge cannot merge the branch as it is.
    async fn needs_newest(
        &self,
        project: &OpenProject<'_>,
        base: &str,
        newest: &str,
    ) -> StepResult<bool> {
        let mut feedback = self.task.run.forge.feedback.iter();
        let has_failed_check = feedback.any(|item| item.kind == FeedbackKind::FailedCheck);
        Ok(has_failed_check || !project.repository.contains(newest, base).await?)
    }

    /// Adds the difference between `known` and `tip`. That is right also after a rebase or a reset.
    async fn with_pushed(
        &self,
        project: &OpenProject<'_>,
        work: &Rebuilt,
        known: Option<&str>,
        tip: &str,
        newest: &str,
    ) -> StepResult<Rebuilt> {
        let repository = &project.repository;
        // The work has no documents, so a person's edit to one is kept apart from it.
        let mut unedited = Vec::new();
        for name in self.task.run.workflow.documents.keys() {
            if let Some(known) = known
                && let Some(path) = documents::path(self.task, self.config, name)
                && let Some(text) = repository.read_text(known, &path).await?
            {
                unedited.push((path, text));
            }
        }
        let tree = repository.tree_with_files(tip, &unedited).await?;
        let pushed = self
            .commit_tree(project, &tree, known.unwrap_or(&work.base))
            .await?;

        // They may have brought in a newer base.
        let mut base = work.base.clone();
        if let Some(theirs) = repository.merge_base(tip, newest).await?
            && repository.contains(&theirs, &base).await?
        {
            base = theirs;
        }
        Box::pin(self.apply(project, &pushed, &work.commit, &base)).await
    }

    /// Applies what `change` changes to the files of `onto`, and commits those on `base`.
    async fn apply(
        &self,
        project: &OpenProject<'_>,
        change: &str,
        onto: &str,
        base: &str,
    ) -> StepResult<Rebuilt> {
        let folder = project.folders().checkout("merge");
        let worktree = project.check_out(&folder, onto).await?;
        let mut applied = worktree.cherry_pick(change).await?;
        applied.conflicts.truncate(MAX_CONFLICTS_NAMED);
        Ok(Rebuilt {
            base: base.into(),
            commit: self.commit_tree(project, &applied.tree, base).await?,
            conflicts: applied.conflicts,
        })
    }
}
