//! `botfleet restore` lists the checkpoints of the bots' workspaces, and brings a file or folder
//! back from one. With `--backup`, it restores a whole backup instead.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::host::workspace::checkpoint::{self, Checkpoint, History};
use crate::host::workspace::{Workspace, format_size};

const MAX_LISTED_CHECKPOINTS: usize = 10;
/// The arguments that are about checkpoints, and make no sense with a backup.
const CHECKPOINT_ARGUMENTS: [&str; 5] = ["path", "workspace", "at", "list", "json"];

#[derive(clap::Args)]
pub struct Options {
    /// A file or folder, absolute or relative to a workspace. Without it, checkpoints are listed
    path: Option<PathBuf>,
    /// Look only in this workspace
    #[arg(long, value_name = "NAME")]
    workspace: Option<String>,
    /// Bring back the version of this checkpoint
    #[arg(
        long,
        value_name = "CHECKPOINT",
        requires = "path",
        conflicts_with = "list"
    )]
    at: Option<u64>,
    /// Show the saved versions, and change nothing
    #[arg(long)]
    list: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Restore the store and the tasks' records from a file that `botfleet backup` made
    #[arg(long, value_name = "FILE", conflicts_with_all = CHECKPOINT_ARGUMENTS)]
    backup: Option<PathBuf>,
    /// With --backup, discard what the store holds now
    #[arg(long, requires = "backup", conflicts_with_all = CHECKPOINT_ARGUMENTS)]
    replace: bool,
}

type WorkspaceHistory = (Workspace, History);

pub fn run(home: &Path, options: &Options) -> Result<()> {
    ensure!(
        home.is_dir(),
        "{} does not exist; is --home right?",
        home.display()
    );
    if let Some(file) = &options.backup {
        return super::backup::restore(home, file, options.replace);
    }

    let mut workspaces = checkpoint::list_workspaces(&std::path::absolute(home)?);
    if let Some(name) = &options.workspace {
        workspaces.retain(|(workspace, _)| workspace.name() == name.trim_end_matches('/'));
        ensure!(
            !workspaces.is_empty(),
            "no workspace `{name}` has checkpoints; `botfleet restore` lists those that do"
        );
    }
    let Some(path) = &options.path else {
        print_checkpoints(&workspaces, options);
        return Ok(());
    };

    let ((workspace, history), path) = find_workspace(&workspaces, path)?;
    if options.list {
        print_versions(history, &path, options);
        return Ok(());
    }
    restore_path(workspace, &path, options)
}

fn restore_path(workspace: &Workspace, path: &Path, options: &Options) -> Result<()> {
    let restored = workspace
        .restore(path, options.at)
        .map_err(|problem| anyhow!(problem))?;

    if options.json {
        let report = json!({
            "workspace": workspace.name(),
            "checkpoint": checkpoint_json(&restored.from),
            "restored": restored.files,
        });
        println!("{report:#}");
    } else {
        let number = restored.from.number;
        for file in &restored.files {
            let file = printable(&workspace.root().join(file).to_string_lossy());
            println!("Restored {file} from checkpoint {number}");
        }
        if restored.files.is_empty() && restored.failures.is_empty() {
            println!("It is already as it was at checkpoint {number}.");
        }
    }

    let failures: String = restored
        .failures
        .iter()
        .map(|(file, reason)| format!("\n  {}: {reason}", printable(file)))
        .collect();
    ensure!(failures.is_empty(), "not restored:{failures}");
    Ok(())
}

/// Returns the one workspace that has saved `path`, and the path relative to that workspace.
fn find_workspace<'a>(
    workspaces: &'a [WorkspaceHistory],
    path: &Path,
) -> Result<(&'a WorkspaceHistory, PathBuf)> {
    let mut candidates = Vec::new();
    for candidate in workspaces {
        let (workspace, history) = candidate;
        if let Some(relative) = relative_to(workspace, path)
            && history.contains(&relative)
        {
            candidates.push((candidate, relative));
        }
    }

    if candidates.len() > 1 && path.is_relative() {
        let flags: String = candidates
            .iter()
            .map(|((workspace, _), _)| format!("\n  --workspace {}", workspace.name()))
            .collect();
        bail!(
            "several workspaces have {}. Add one of:{flags}",
            path.display()
        );
    }
    // An absolute path can match twice, since a sub-agent's workspace lies inside its parent's. The
    // sub-agent's sorts last, and has the more detailed history.
    candidates.pop().ok_or_else(|| {
        anyhow!(
            "no checkpoint holds {}. Give it relative to its workspace, or as an absolute path",
            path.display()
        )
    })
}

/// Returns `None` for an absolute path outside the workspace.
fn relative_to(workspace: &Workspace, path: &Path) -> Option<PathBuf> {
    if path.is_relative() {
        let parts = path.components().filter(|part| *part != Component::CurDir);
        return Some(parts.collect());
    }
    let path = resolve_links(path);
    let root = resolve_links(workspace.root());
    path.strip_prefix(root).ok().map(Path::to_owned)
}

/// Resolves links in as much of the path as still exists.
fn resolve_links(path: &Path) -> PathBuf {
    for ancestor in path.ancestors() {
        if let Ok(resolved) = ancestor.canonicalize()
            && let Ok(rest) = path.strip_prefix(ancestor)
        {
            return resolved.join(rest);
        }
    }
    path.into()
}

fn print_checkpoints(workspaces: &[WorkspaceHistory], options: &Options) {
    let limit = if options.workspace.is_some() {
        usize::MAX
    } else {
        MAX_LISTED_CHECKPOINTS
    };

    if options.json {
        let mut report = Vec::new();
        for (workspace, history) in workspaces {
            let recent = history.checkpoints.iter().rev().take(limit);
            report.push(json!({
                "workspace": workspace.name(),
                "root": workspace.root().to_string_lossy(),
                "checkpoints": recent.map(checkpoint_json).collect::<Value>(),
            }));
        }
        println!("{:#}", Value::from(report));
        return;
    }

    for (workspace, history) in workspaces {
        println!("{} ({})", workspace.name(), workspace.root().display());
        for checkpoint in history.checkpoints.iter().rev().take(limit) {
            let changes = format!("{} changed", checkpoint.changes);
            println!("{}", format_row(checkpoint, &changes));
        }
    }
    if workspaces.is_empty() {
        println!(
            "There are no checkpoints yet. One is taken whenever a bot changes its workspace."
        );
    } else {
        println!("\n`botfleet restore <path>` brings a file or folder back.");
    }
}

fn print_versions(history: &History, path: &Path, options: &Options) {
    let versions = history.versions(path).into_iter().rev();
    if options.json {
        let mut report = Vec::new();
        for (checkpoint, bytes) in versions {
            report.push(json!({ "checkpoint": checkpoint_json(checkpoint), "bytes": bytes }));
        }
        println!("{:#}", Value::from(report));
        return;
    }
    for (checkpoint, bytes) in versions {
        let detail = bytes.map_or("gone".into(), format_size);
        println!("{}", format_row(checkpoint, &detail));
    }
}

fn format_row(checkpoint: &Checkpoint, detail: &str) -> String {
    let time = checkpoint
        .time
        .format(&TimeZone::system(), "%Y-%m-%d %H:%M:%S");
    format!(
        "{:>5}  {time}  {detail:>11}  {}",
        checkpoint.number, checkpoint.label
    )
}

fn checkpoint_json(checkpoint: &Checkpoint) -> Value {
    json!({
        "number": checkpoint.number,
        "time": checkpoint.time.format(&TimeZone::UTC, "%Y-%m-%dT%H:%M:%SZ"),
        "label": checkpoint.label,
        "changes": checkpoint.changes,
    })
}

/// Replaces control characters: bots choose file names, and a terminal would obey them.
fn printable(name: &str) -> String {
    name.replace(char::is_control, "?")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use clap::Parser;

    use super::*;
    use crate::app::cli::{Arguments, Command};

    fn run_with_arguments(home: &Path, arguments: &[&str]) -> Result<()> {
        let command_line = [&["botfleet", "restore"], arguments].concat();
        let Some(Command::Restore(options)) = Arguments::parse_from(command_line).command else {
            unreachable!()
        };
        run(home, &options)
    }

    /// Saves the files `both` and `name` in a checkpoint, deletes them, and returns the root.
    fn create_deleted_workspace(home: &Path, name: &str) -> PathBuf {
        let workspace = Workspace::new(home, name, Vec::new());
        for file in ["both", name] {
            let edit = workspace.plan_write(file, name).unwrap();
            workspace.apply(&edit).unwrap();
        }
        workspace.checkpoint("write_file").unwrap();
        fs::remove_dir_all(workspace.root()).unwrap();
        workspace.root().to_owned()
    }

    #[test]
    fn a_path_is_found_in_its_workspace() {
        let home = tempfile::tempdir().unwrap();
        let one = create_deleted_workspace(home.path(), "one");
        let two = create_deleted_workspace(home.path(), "two");
        let restore = |arguments: &[&str]| run_with_arguments(home.path(), arguments);
        let error = |arguments: &[&str]| restore(arguments).unwrap_err().to_string();

        assert!(error(&["both"]).ends_with("--workspace one\n  --workspace two"));
        assert!(error(&["absent"]).contains("no checkpoint holds"));
        assert!(error(&["one", "--at", "9"]).contains("--list"));

        // Listing changes nothing.
        restore(&[]).unwrap();
        restore(&["--json"]).unwrap();
        restore(&["one", "--list"]).unwrap();
        restore(&["one", "--list", "--json"]).unwrap();
        assert!(!one.join("one").exists());

        restore(&["./one"]).unwrap();
        restore(&["both", "--workspace", "two"]).unwrap();
        restore(&[two.join("two").to_str().unwrap()]).unwrap();
        assert!(one.join("one").exists());
        assert!(!one.join("both").exists());
        assert!(two.join("two").exists());
        assert!(two.join("both").exists());
    }
}
