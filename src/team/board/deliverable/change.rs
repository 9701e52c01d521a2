//! Inspects the work on a task, and makes it the task's one commit on its base.

use std::sync::Arc;

use super::message::commit_message;
use super::rules::{Protection, protection_of};
use crate::agent::Agent;
use crate::agent::policy::grants;
use crate::base::secret::{MASK, redact};
use crate::base::text::truncate_end;
use crate::config::{Actor, Config, Project, path_matcher};
use crate::host::git::{self, ChangedFile, Diff, FileDiff, Repository};
use crate::store::Store;
use crate::team::board::documents;
use crate::team::board::task::Task;
use crate::team::workflow::{Change, ReworkReason, Submission, Work, WorkflowRun, flags};

const MAX_PROTECTED_FILES_NAMED: usize = 20;
const MAX_IGNORED_NAMES_CHARS: usize = 400;
const MAX_SUBMODULE_CHANGES_CHARS: usize = 6000;

/// One of the bots that wrote the work, or `botfleet` if no bot did.
pub fn commit_author(task: &Task) -> String {
    match task.run.work.authors.iter().find_map(Actor::as_bot) {
        Some(bot) => bot.to_string(),
        None => "botfleet".into(),
    }
}

/// Commits all that is in the agent's worktree, and moves the task's branch there.
pub async fn commit_work(
    agent: &Agent<'_>,
    task: &Task,
    mut work: Work,
) -> Result<Submission, String> {
    let config = &agent.context.config;
    let Some(project) = agent.room.projects.first() else {
        return Err("The task has no project.".into());
    };
    let repository = Repository::open_project(config, project)
        .await
        .map_err(explain)?;
    let Some(worktree) = repository.find_worktree(agent.environment.workspace.root()) else {
        return Err("Your worktree is gone. Call task_block.".into());
    };
    let in_submodules = worktree.submodule_changes().await.map_err(explain)?;
    if !in_submodules.is_empty() {
        worktree
            .restore_removed_submodules()
            .await
            .map_err(explain)?;
        return Err(format!(
            "You have changed a submodule, which is another repository, so no commit here can hold \
             that. Undo it, or call task_block if the work needs it. One that you removed is \
             back already.\n{}",
            truncate_end(&in_submodules, MAX_SUBMODULE_CHANGES_CHARS)
        ));
    }
    let tree = worktree.snapshot(&project.copy).await.map_err(explain)?;

    let ignored = worktree
        .privately_ignored_files(&project.copy)
        .await
        .map_err(explain)?;
    let mut note = String::new();
    if !ignored.is_empty() {
        let names = truncate_end(&ignored.join(", "), MAX_IGNORED_NAMES_CHARS);
        note =
            format!("\n\nLeft out of the commit, since this machine's git ignores them: {names}");
    }

    let author = agent.context.bot.as_str();
    let mut task = task.clone();
    task.run.set_commit_message(&work);
    let inspection = Inspection {
        store: &agent.services.store,
        config,
        project,
        repository: &repository,
        task: &task,
    };
    let change = inspection
        .inspect_and_commit(&tree, author)
        .await
        .map_err(|problem| problem + &note)?;
    worktree
        .move_branch(&change.commit)
        .await
        .map_err(explain)?;

    // The note goes first, since a card shows only the beginning of a summary.
    if !note.is_empty() {
        work.summary = format!("{}\n\n{}", note.trim_start(), work.summary);
    }
    Ok(Submission::Work(work, change))
}

/// All that it takes to judge a task's change.
#[derive(Clone, Copy)]
pub struct Inspection<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub project: &'a Arc<Project>,
    pub repository: &'a Repository,
    pub task: &'a Task,
}

impl Inspection<'_> {
    /// Checks what the git `tree` changes, and makes it a commit on the task's base.
    pub async fn inspect_and_commit(self, tree: &str, author: &str) -> Result<Change, String> {
        let Self {
            project,
            repository,
            task,
            ..
        } = self;
        let run = &task.run;
        let Some(base) = &run.work.base else {
            return Err("The task has no base.".into());
        };
        let base = &base.commit;
        let diff = repository.diff(base, tree).await.map_err(explain)?;
        check_content(run, &diff)?;

        // A stage's own limits apply only to what it has changed since the last submission.
        let previous = run
            .work
            .change
            .as_ref()
            .map_or(base, |change| &change.commit);
        let stage_files = repository
            .changed_files(previous, tree)
            .await
            .map_err(explain)?;
        check_stage_files(run, &stage_files)?;
        check_no_documents(run, &diff.files)?;
        if let Some(max_lines) = run.stage().bot_stage().and_then(|stage| stage.max_lines) {
            let stage_diff = repository.diff(previous, tree).await.map_err(explain)?;
            check_size(&stage_diff, max_lines)?;
        }
        let protected = self.protected_files(&diff.files).await?;

        let message = commit_message(task);
        let old_message = repository.message_of(previous).await.map_err(explain)?;
        // A new message alone is no reason to revise a pull request.
        let keeps_message = old_message == message.trim_end() || run.work.proof.is_pushed;
        let commit = if stage_files.is_empty() && keeps_message {
            previous.clone()
        } else {
            repository
                .commit(tree, base, author, &message)
                .await
                .map_err(explain)?
        };
        let design = run.plan.design.as_ref();
        Ok(flags::inspect(commit, &diff, project, design, protected))
    }

    /// The changed files that a lead must see before a merge. It is an error if the rules deny one.
    pub async fn protected_files(self, files: &[ChangedFile]) -> Result<Vec<String>, String> {
        let trusted_files = self.repository.trusted_files().await.map_err(explain)?;
        let mut protected = Vec::new();
        for file in files {
            let path = &file.path;
            let needs_lead = match protection_of(self.config, self.project, path, &trusted_files)? {
                Protection::None => false,
                Protection::ByRule => {
                    let is_granted = grants::covers_file(self.store, self.task.id, path).await;
                    !is_granted.unwrap_or(false)
                }
                Protection::Always => true,
            };
            if needs_lead && protected.len() < MAX_PROTECTED_FILES_NAMED {
                protected.push(path.clone());
            }
        }
        Ok(protected)
    }
}

/// Refuses a change that is empty, leaves a conflict unresolved, or adds or overwrites a secret.
fn check_content(run: &WorkflowRun, diff: &Diff) -> Result<(), String> {
    if diff.files.is_empty() {
        return Err(
            "Nothing differs from the base. Make the change, or call task_block if none is needed."
                .into(),
        );
    }
    // Unlike the patch, these have the lines of lock files and generated files.
    let added = || diff.file_diffs.iter().flat_map(FileDiff::added_lines);
    let mut removed = diff.file_diffs.iter().flat_map(FileDiff::removed_lines);

    let had_conflict = matches!(run.work.rework_reason, Some(ReworkReason::Conflict(_)));
    if had_conflict && added().any(is_conflict_marker) {
        return Err("Conflict markers are left. Resolve every conflict first.".into());
    }
    if added().any(has_secret) {
        return Err("The change holds one of the gateway's secrets. Take it out.".into());
    }
    if removed.any(has_secret) && added().any(|line| line.contains(MASK)) {
        return Err(format!(
            "The change puts {MASK} in the place of a secret that you cannot see. Put the file \
             back, and move or edit it in the terminal."
        ));
    }
    Ok(())
}

fn is_conflict_marker(line: &str) -> bool {
    line.starts_with("<<<<<<< ") || line.starts_with(">>>>>>> ")
}

fn has_secret(line: &str) -> bool {
    redact(line) != line
}

/// A stage that has a list of `writes` may change no other files.
fn check_stage_files(run: &WorkflowRun, files: &[ChangedFile]) -> Result<(), String> {
    let patterns = match run.stage().bot_stage() {
        Some(stage) if !stage.writes.is_empty() => &stage.writes,
        _ => return Ok(()),
    };
    let may_write = path_matcher(patterns);
    if let Some(file) = files.iter().find(|file| !may_write(&file.path)) {
        return Err(format!(
            "This stage may change only {}. Put {} back as it was.",
            patterns.join(", "),
            file.path
        ));
    }
    Ok(())
}

fn check_no_documents(run: &WorkflowRun, files: &[ChangedFile]) -> Result<(), String> {
    let is_document = documents::path_matcher(&run.workflow);
    if let Some(file) = files.iter().find(|file| is_document(&file.path)) {
        return Err(format!(
            "{} is a task's document, which only its role's stage writes. Put it back as it was.",
            file.path
        ));
    }
    Ok(())
}

fn check_size(diff: &Diff, max_lines: usize) -> Result<(), String> {
    let counts = diff.file_diffs.iter().map(|file| file.added + file.removed);
    if diff.is_truncated || counts.sum::<usize>() > max_lines {
        return Err(format!(
            "This stage may add and remove {max_lines} lines at most. Make it smaller, or call \
             task_block."
        ));
    }
    Ok(())
}

fn explain(error: git::Error) -> String {
    format!("The work could not be committed: {error}.")
}
