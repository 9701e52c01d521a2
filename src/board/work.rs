//! Turns what a bot leaves in its folder into something that can be submitted. Errors are for the bot.

use std::path::Path;

use super::Task;
use crate::agent::Agent;
use crate::base::secret::redact;
use crate::chat::LARGEST_FILE;
use crate::config::{Verdict, matcher};
use crate::git::{self, Repository};
use crate::harness::rules::{self, Action, Policy, Ruling};
use crate::workflow::{Case, Change, Completion, Setback, flags};

const MOST_ARTIFACTS: usize = 10;
const MOST_NAMED: usize = 20;

/// The same for every commit of the task. It holds no bot's claim about the work.
pub(super) fn message(task: &Task) -> String {
    let goal = task.run.order.as_ref().map(|order| format!("{}\n\n", order.goal.trim()));
    let undone = task.run.undoes.as_ref().map(|commit| format!("This reverts commit {commit}.\n\n"));
    format!("{}\n\n{}Botfleet-Task: {}\n", task.title, goal.or(undone).unwrap_or_default(), task.id)
}

fn judge(agent: &Agent, tool: &str, action: &Action) -> Ruling {
    rules::judge(
        tool,
        action,
        &Policy { harness: &agent.mandate.config.harness, projects: &agent.room.projects, unconfined: false },
    )
}

/// Commits the worktree as the task's one commit, and looks at the diff.
pub async fn capture(agent: &Agent<'_>, task: &Task) -> Result<Change, String> {
    let failed = |error: git::Error| format!("The work could not be committed: {error}.");
    let (run, project) = (&task.run, agent.room.projects.first().ok_or("The task has no project.")?);
    let base = &run.base.as_ref().ok_or("The task has no base.")?.commit;
    let repository = Repository::open(&project.path).await.map_err(failed)?;
    let worktree = repository.tree(agent.workspace.root()).ok_or("Your worktree is gone. Call task_block.")?;
    let tree = worktree.snapshot(&project.copy).await.map_err(failed)?;
    let diff = repository.diff(base, &tree).await.map_err(failed)?;
    if diff.files.is_empty() {
        return Err("Nothing differs from the base. Make the change, or call task_block if none is needed.".into());
    }
    let added = || diff.patch.lines().filter(|line| line.starts_with('+'));
    if matches!(run.setback, Some(Setback::Conflict(_)))
        && added().any(|line| line.starts_with("+<<<<<<< ") || line.starts_with("+>>>>>>> "))
    {
        return Err("Conflict markers are left. Resolve every conflict first.".into());
    }
    if added().any(|line| redact(line) != line) {
        return Err("The change holds one of the gateway's secrets. Take it out.".into());
    }
    let previous = run.change.as_ref().map_or(base, |change| &change.commit);
    let own = repository.files(previous, &tree).await.map_err(failed)?;
    let writes = run.stage().turn().map_or(&[][..], |turn| &turn.writes);
    let may_write = matcher(writes);
    if let Some(file) = own.iter().find(|file| !writes.is_empty() && !may_write(&file.path)) {
        return Err(format!("This stage may change only {}. Put {} back as it was.", writes.join(", "), file.path));
    }
    // A shell can write what the file tools would have asked about.
    let mut protected = Vec::new();
    for file in &diff.files {
        let Ruling { verdict, reason, .. } =
            judge(agent, "submit_work", &Action::Write { path: file.path.clone(), changed_lines: 0 });
        match verdict {
            Verdict::Deny => {
                return Err(format!("{} may not be changed ({reason}). Put it back as it was.", file.path));
            }
            Verdict::Ask if protected.len() < MOST_NAMED => protected.push(file.path.clone()),
            Verdict::Ask | Verdict::Allow => {}
        }
    }
    let commit = match own.is_empty() {
        true => previous.clone(),
        false => repository.commit(&tree, base, agent.mandate.bot.as_str(), &message(task)).await.map_err(failed)?,
    };
    worktree.point_at(&commit).await.map_err(failed)?;
    let diff = git::Diff { patch: redact(&diff.patch).into_owned(), ..diff };
    Ok(flags::inspect(commit, &diff, project, run.design.as_ref(), protected))
}

/// The gateway runs a case unasked, so it must be a command that needs no asking.
pub fn vet(agent: &Agent, cases: &[Case]) -> Result<(), String> {
    cases.iter().try_for_each(|case| match judge(agent, "terminal", &Action::Command { line: case.command.clone() }) {
        Ruling { verdict: Verdict::Allow, .. } => Ok(()),
        Ruling { reason, .. } => Err(format!("The case `{}` cannot be run ({reason}). Give another.", case.case)),
    })
}

/// Copies a result's artifacts to where no bot can change them, and names them as they are kept.
pub async fn keep(agent: &Agent<'_>, task: &Task, mut result: Completion) -> Result<Completion, String> {
    if result.artifacts.len() > MOST_ARTIFACTS {
        return Err(format!("Give {MOST_ARTIFACTS} artifacts at most. Pack the rest into one file."));
    }
    if let Some(next) = result.next.as_ref().filter(|next| !next.target.trim().is_empty()) {
        let target = next.target.trim().trim_start_matches('@').to_lowercase();
        let is_a_role = task.run.workflow.turns().any(|turn| turn.role == target);
        if !is_a_role && agent.mandate.config.profiles.find(&target).is_none() {
            return Err(format!(
                "The hand-off's target `{}` is neither a teammate nor a role of this workflow.",
                next.target
            ));
        }
    }
    let folder = task.records(&agent.mandate.config).join("artifacts");
    let keeping = move |files: &crate::workspace::Workspace| {
        for path in result.next.iter().flat_map(|next| &next.address) {
            files.has(path)?;
        }
        let mut names: Vec<String> = Vec::new();
        for path in &result.artifacts {
            let (name, bytes) = files.load(path, LARGEST_FILE as u64)?;
            let text = String::from_utf8_lossy(&bytes);
            if bytes.is_empty() || redact(&text) != text || names.contains(&name) {
                return Err(format!(
                    "{path} is empty, holds one of the gateway's secrets, or has the name of another artifact."
                ));
            }
            write(&folder, &name, &bytes).map_err(|error| format!("{path} could not be kept: {error}."))?;
            names.push(name);
        }
        result.artifacts = names;
        Ok(result)
    };
    agent.on_files(keeping).await
}

pub(super) fn write(folder: &Path, name: &str, bytes: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join(name), bytes)
}
