//! Turns what a bot leaves in its folder into something that can be submitted. Errors are for the
//! bot.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Task, documents};
use crate::agent::Agent;
use crate::agent::policy::rules::{self, PolicyDecision, ToolAction, ToolPolicy};
use crate::base::secret::{MASK, redact};
use crate::base::text::truncate_end;
use crate::chat::MAX_FILE_BYTES;
use crate::config::workflow::LOG_DOCUMENT;
use crate::config::{Actor, Config, Project, RuleVerdict, path_matcher};
use crate::host::git::{self, Repository};
use crate::host::workspace::{self, Workspace};
use crate::team::workflow::{
    Case, Change, Completion, HandOff, ReworkReason, Submission, Work, flags,
};

const MAX_ARTIFACTS: usize = 10;
const MAX_NAMED: usize = 20;
const MAX_LEFT_OUT_CHARACTERS: usize = 400;

/// The same for every commit of the task. It holds no bot's claim about the work.
pub(super) fn message(task: &Task) -> String {
    let goal = task
        .run
        .plan
        .order
        .as_ref()
        .map(|order| format!("{}\n\n", order.goal.trim()));
    let undone = task
        .run
        .reverts
        .as_ref()
        .map(|commit| format!("This reverts commit {commit}.\n\n"));
    format!(
        "{}\n\n{}Botfleet-Task: {}\n",
        task.details.title,
        goal.or(undone).unwrap_or_default(),
        task.id
    )
}

pub(super) fn author(task: &Task) -> String {
    task.run
        .work
        .authors
        .iter()
        .find_map(Actor::as_bot)
        .map_or("botfleet".into(), ToString::to_string)
}

fn judge(
    config: &Config,
    projects: &[Arc<Project>],
    tool: &str,
    action: &ToolAction,
) -> PolicyDecision {
    rules::judge(
        tool,
        action,
        &ToolPolicy {
            harness: &config.harness,
            projects,
            unconfined: false,
        },
    )
}

fn failed(error: git::Error) -> String {
    format!("The work could not be committed: {error}.")
}

/// Commits the worktree as the task's one commit.
pub async fn capture(agent: &Agent<'_>, task: &Task, mut work: Work) -> Result<Submission, String> {
    let project = agent
        .room
        .projects
        .first()
        .ok_or("The task has no project.")?;
    let repository = Repository::open_project(&agent.context.config, project)
        .await
        .map_err(failed)?;
    let worktree = repository
        .find_worktree(agent.environment.workspace.root())
        .ok_or("Your worktree is gone. Call task_block.")?;
    let tree = worktree.snapshot(&project.copy).await.map_err(failed)?;
    let left_out = worktree
        .privately_ignored_files(&project.copy)
        .await
        .map_err(failed)?;
    let mut note = String::new();
    if !left_out.is_empty() {
        let names = truncate_end(&left_out.join(", "), MAX_LEFT_OUT_CHARACTERS);
        note =
            format!("\n\nLeft out of the commit, since this machine's git ignores them: {names}");
    }
    let change = inspect(
        &agent.context.config,
        project,
        &repository,
        task,
        &tree,
        agent.context.bot.as_str(),
    )
    .await;
    let change = change.map_err(|problem| problem + &note)?;
    worktree.move_branch(&change.commit).await.map_err(failed)?;
    // It goes first, since a card shows only the beginning.
    if !note.is_empty() {
        work.summary = format!("{}\n\n{}", note.trim_start(), work.summary);
    }
    Ok(Submission::Work(work, change))
}

/// Looks at what `tree` changes, and makes it a commit on the base.
pub(super) async fn inspect(
    config: &Config,
    project: &Arc<Project>,
    repository: &Repository,
    task: &Task,
    tree: &str,
    author: &str,
) -> Result<Change, String> {
    let run = &task.run;
    let base = &run
        .work
        .base
        .as_ref()
        .ok_or("The task has no base.")?
        .commit;
    let diff = repository.diff(base, tree).await.map_err(failed)?;
    if diff.files.is_empty() {
        return Err(
            "Nothing differs from the base. Make the change, or call task_block if none is needed."
                .into(),
        );
    }
    let added = || diff.patch.lines().filter(|line| line.starts_with('+'));
    if matches!(run.work.rework_reason, Some(ReworkReason::Conflict(_)))
        && added().any(|line| line.starts_with("+<<<<<<< ") || line.starts_with("+>>>>>>> "))
    {
        return Err("Conflict markers are left. Resolve every conflict first.".into());
    }
    if added().any(|line| redact(line) != line) {
        return Err("The change holds one of the gateway's secrets. Take it out.".into());
    }
    let removes_a_secret = diff
        .patch
        .lines()
        .any(|line| line.starts_with('-') && redact(line) != line);
    if removes_a_secret && added().any(|line| line.contains(MASK)) {
        return Err(format!(
            "The change puts {MASK} in the place of a secret that you cannot see. Put the file \
             back, and move or edit it in the terminal."
        ));
    }
    let previous = run
        .work
        .change
        .as_ref()
        .map_or(base, |change| &change.commit);
    let own = repository
        .changed_files(previous, tree)
        .await
        .map_err(failed)?;
    let writes = run.stage().bot_stage().map_or(&[][..], |turn| &turn.writes);
    let may_write = path_matcher(writes);
    if let Some(file) = own
        .iter()
        .find(|file| !writes.is_empty() && !may_write(&file.path))
    {
        return Err(format!(
            "This stage may change only {}. Put {} back as it was.",
            writes.join(", "),
            file.path
        ));
    }
    let is_a_document = documents::is_one(&run.workflow);
    if let Some(file) = diff.files.iter().find(|file| is_a_document(&file.path)) {
        return Err(format!(
            "{} is a task's document, which only its role's stage writes. Put it back as it was.",
            file.path
        ));
    }
    if let Some(most) = run.stage().bot_stage().and_then(|turn| turn.max_lines) {
        let own = repository.diff(previous, tree).await.map_err(failed)?;
        let lines = own.patch.lines().filter(|line| {
            line.starts_with(['+', '-']) && !line.starts_with("+++ ") && !line.starts_with("--- ")
        });
        if own.is_truncated || lines.count() > most {
            return Err(format!(
                "This stage may add and remove {most} lines at most. Make it smaller, or call \
                 task_block."
            ));
        }
    }
    let protected = protected(
        config,
        project,
        &diff.files,
        &repository.trusted_files().await.map_err(failed)?,
    )?;
    let commit = match own.is_empty() {
        true => previous.clone(),
        false => repository
            .commit(tree, base, author, &message(task))
            .await
            .map_err(failed)?,
    };
    let diff = git::Diff {
        patch: redact(&diff.patch).into_owned(),
        ..diff
    };
    Ok(flags::inspect(
        commit,
        &diff,
        project,
        run.plan.design.as_ref(),
        protected,
    ))
}

/// The files that a lead must see before a merge. A shell can write what the file tools would have
/// asked about.
pub(super) fn protected(
    config: &Config,
    project: &Arc<Project>,
    files: &[git::ChangedFile],
    trusted: &[PathBuf],
) -> Result<Vec<String>, String> {
    let mut protected = Vec::new();
    for file in files {
        let writing = ToolAction::Write {
            path: file.path.clone(),
            changed_lines: 0,
        };
        let PolicyDecision {
            verdict, reason, ..
        } = judge(
            config,
            std::slice::from_ref(project),
            "submit_work",
            &writing,
        );
        if verdict == RuleVerdict::Deny {
            return Err(format!(
                "{} may not be changed ({reason}). Put it back as it was.",
                file.path
            ));
        }
        // A link may take the place of a folder on the way to one.
        let is_trusted = trusted.iter().any(|path| path.starts_with(&file.path));
        if (verdict == RuleVerdict::Ask || is_trusted) && protected.len() < MAX_NAMED {
            protected.push(file.path.clone());
        }
    }
    Ok(protected)
}

/// The gateway runs a case unasked, so it must be a command that needs no asking.
pub fn vet(agent: &Agent, cases: &[Case]) -> Result<(), String> {
    cases.iter().try_for_each(|case| {
        match judge(
            &agent.context.config,
            &agent.room.projects,
            "terminal",
            &ToolAction::Command {
                line: case.command.clone(),
            },
        ) {
            PolicyDecision {
                verdict: RuleVerdict::Allow,
                ..
            } => Ok(()),
            PolicyDecision { reason, .. } => Err(format!(
                "The case `{}` cannot be run ({reason}). Give another.",
                case.case
            )),
        }
    })
}

/// Its target must be somebody, and each path of its address must exist, if only as one of the
/// task's documents.
pub async fn check_hand_off(agent: &Agent<'_>, task: &Task, next: &HandOff) -> Result<(), String> {
    let (run, config) = (&task.run, &agent.context.config);
    let target = next.target.trim().trim_start_matches('@').to_lowercase();
    let is_known = run.workflow.bot_stages().any(|turn| turn.role == target)
        || config.profiles.find(&target).is_some();
    if !is_known && !target.is_empty() {
        return Err(format!(
            "The hand-off's target `{}` is neither a teammate nor a role of this workflow.",
            next.target
        ));
    }
    let written = run
        .outputs
        .documents
        .texts
        .keys()
        .chain(&run.stage().document)
        .map(String::as_str)
        .chain([LOG_DOCUMENT]);
    let written: Vec<_> = written
        .filter_map(|name| documents::path(task, config, name))
        .collect();
    let others: Vec<_> = next
        .address
        .iter()
        .filter(|path| !written.contains(path))
        .cloned()
        .collect();
    let project = agent
        .room
        .projects
        .first()
        .map(|project| project.path.clone())
        .unwrap_or_default();
    let looking = move |files: &Workspace| {
        others.iter().try_for_each(|path| {
            files.check_exists(path).or_else(|problem| {
                files
                    .check_exists(&project.join(path).to_string_lossy())
                    .or(Err(problem))
            })
        })
    };
    agent.on_files(looking).await
}

/// Copies a result's artifacts to where no bot can change them, and names them as they are kept.
///
/// Each lies in a folder named for its content, so that neither a refused result nor another
/// stage's replaces it.
pub async fn keep(
    agent: &Agent<'_>,
    task: &Task,
    mut result: Completion,
) -> Result<Completion, String> {
    if result.artifacts.len() > MAX_ARTIFACTS {
        return Err(format!(
            "Give {MAX_ARTIFACTS} artifacts at most. Pack the rest into one file."
        ));
    }
    let folder = task.artifact_folder(&agent.context.config);
    let keeping = move |files: &Workspace| {
        let (mut names, mut kept_at) = (Vec::new(), Vec::new());
        for path in &result.artifacts {
            let (name, bytes) = files.load_file(path, MAX_FILE_BYTES as u64)?;
            let text = String::from_utf8_lossy(&bytes);
            if bytes.is_empty() || redact(&text) != text || names.contains(&name) {
                return Err(format!(
                    "{path} is empty, holds one of the gateway's secrets, or has the name of \
                     another artifact."
                ));
            }
            let content = format!("{:.12}", workspace::sha256_hex(&bytes));
            write(&folder.join(&content), &name, &bytes)
                .map_err(|error| format!("{path} could not be kept: {error}."))?;
            kept_at.push(format!("{content}/{name}"));
            names.push(name);
        }
        (result.artifacts, result.kept_at) = (names, kept_at);
        Ok(result)
    };
    agent.on_files(keeping).await
}

pub(super) fn write(folder: &Path, name: &str, bytes: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join(name), bytes)
}
