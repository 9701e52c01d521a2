//! `botfleet restore`.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::host::workspace::checkpoint::{self, Checkpoint, History};
use crate::host::workspace::{Workspace, size};

const MAX_RECENT: usize = 10;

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
    #[arg(long, value_name = "FILE", conflicts_with_all = ["path", "workspace", "at", "list", "json"])]
    backup: Option<PathBuf>,
    /// With --backup, discard what the store holds now
    #[arg(long, requires = "backup", conflicts_with_all = ["path", "workspace", "at", "list", "json"])]
    replace: bool,
}

type Saved = (Workspace, History);

pub fn run(home: &Path, options: &Options) -> Result<()> {
    ensure!(
        home.is_dir(),
        "{} does not exist; is --home right?",
        home.display()
    );
    if let Some(file) = &options.backup {
        return super::backup::restore(home, file, options.replace);
    }
    let mut all = checkpoint::all(&std::path::absolute(home)?);
    if let Some(name) = &options.workspace {
        all.retain(|(workspace, _)| workspace.name() == name.trim_end_matches('/'));
        ensure!(
            !all.is_empty(),
            "no workspace `{name}` has checkpoints; `botfleet restore` lists those that do"
        );
    }
    let Some(path) = &options.path else {
        overview(&all, options);
        return Ok(());
    };
    let ((workspace, history), path) = find(&all, path)?;
    if options.list {
        versions(history, &path, options);
        return Ok(());
    }
    let restored = workspace
        .restore(&path, options.at)
        .map_err(|problem| anyhow!(problem))?;
    if options.json {
        let (name, from) = (workspace.name(), as_json(&restored.from));
        println!(
            "{:#}",
            json!({ "workspace": name, "checkpoint": from, "restored": restored.files })
        );
    } else {
        for file in &restored.files {
            let file = printable(&workspace.root().join(file).to_string_lossy());
            println!("Restored {file} from checkpoint {}", restored.from.number);
        }
        if restored.files.is_empty() && restored.failures.is_empty() {
            println!(
                "It is already as it was at checkpoint {}.",
                restored.from.number
            );
        }
    }
    let failures: String = restored
        .failures
        .iter()
        .map(|(file, why)| format!("\n  {}: {why}", printable(file)))
        .collect();
    ensure!(failures.is_empty(), "not restored:{failures}");
    Ok(())
}

/// The one workspace that has saved `path`, and the path within it.
fn find<'a>(all: &'a [Saved], path: &Path) -> Result<(&'a Saved, PathBuf)> {
    let within = |workspace: &Workspace| match path.is_absolute() {
        true => real(path)
            .strip_prefix(real(workspace.root()))
            .ok()
            .map(Path::to_owned),
        false => Some(
            path.components()
                .filter(|part| *part != Component::CurDir)
                .collect(),
        ),
    };
    let candidates = all
        .iter()
        .filter_map(|saved| Some((saved, within(&saved.0)?)));
    let mut candidates: Vec<_> = candidates
        .filter(|((_, history), path)| history.has(path))
        .collect();
    if candidates.len() > 1 && path.is_relative() {
        let names: String = candidates
            .iter()
            .map(|(saved, _)| format!("\n  --workspace {}", saved.0.name()))
            .collect();
        bail!(
            "several workspaces have {}. Add one of:{names}",
            path.display()
        );
    }
    // A sub-agent's workspace lies inside its parent's and sorts after it, and its own history is
    // the finer one.
    candidates.pop().ok_or_else(|| {
        anyhow!(
            "no checkpoint holds {}. Give it relative to its workspace, or as an absolute path",
            path.display()
        )
    })
}

/// Resolves links in as much of the path as still exists.
fn real(path: &Path) -> PathBuf {
    let resolve = |above: &Path| {
        Some(
            above
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(above).ok()?),
        )
    };
    path.ancestors()
        .find_map(resolve)
        .unwrap_or_else(|| path.into())
}

fn overview(all: &[Saved], options: &Options) {
    let most = if options.workspace.is_some() {
        usize::MAX
    } else {
        MAX_RECENT
    };
    if options.json {
        let describe = |(workspace, history): &Saved| {
            let recent: Vec<_> = history
                .checkpoints
                .iter()
                .rev()
                .take(most)
                .map(as_json)
                .collect();
            json!({ "workspace": workspace.name(), "root": workspace.root().to_string_lossy(), "checkpoints": recent })
        };
        return println!("{:#}", all.iter().map(describe).collect::<Value>());
    }
    for (workspace, history) in all {
        println!("{} ({})", workspace.name(), workspace.root().display());
        for checkpoint in history.checkpoints.iter().rev().take(most) {
            println!(
                "{}",
                row(checkpoint, &format!("{} changed", checkpoint.changes))
            );
        }
    }
    match all {
        [] => println!(
            "There are no checkpoints yet. One is taken whenever a bot changes its workspace."
        ),
        _ => println!("\n`botfleet restore <path>` brings a file or folder back."),
    }
}

fn versions(history: &History, path: &Path, options: &Options) {
    let versions = history.versions(path).into_iter().rev();
    if options.json {
        let describe =
            |(checkpoint, bytes)| json!({ "checkpoint": as_json(checkpoint), "bytes": bytes });
        return println!("{:#}", versions.map(describe).collect::<Value>());
    }
    for (checkpoint, bytes) in versions {
        println!("{}", row(checkpoint, &bytes.map_or("gone".into(), size)));
    }
}

fn row(checkpoint: &Checkpoint, detail: &str) -> String {
    let time = checkpoint
        .time
        .format(&TimeZone::system(), "%Y-%m-%d %H:%M:%S");
    format!(
        "{:>5}  {time}  {detail:>11}  {}",
        checkpoint.number, checkpoint.label
    )
}

fn as_json(checkpoint: &Checkpoint) -> Value {
    let time = checkpoint.time.format(&TimeZone::UTC, "%Y-%m-%dT%H:%M:%SZ");
    json!({ "number": checkpoint.number, "time": time, "label": checkpoint.label, "changes": checkpoint.changes })
}

/// Bots choose file names, and a terminal obeys control characters.
fn printable(name: &str) -> String {
    name.replace(char::is_control, "?")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use clap::Parser;

    use super::*;
    use crate::app::cli::{Arguments, Command};

    #[test]
    fn a_path_is_found_in_its_workspace() {
        let home = tempfile::tempdir().unwrap();
        let restore = |arguments: &[&str]| match Arguments::parse_from(
            [&["botfleet", "restore"], arguments].concat(),
        )
        .command
        {
            Some(Command::Restore(options)) => {
                run(home.path(), &options).map_err(|error| error.to_string())
            }
            _ => unreachable!(),
        };
        let [one, two] = ["one", "two"].map(|name| {
            let workspace = Workspace::new(home.path(), name, Vec::new());
            for file in ["both", name] {
                workspace
                    .apply(&workspace.plan_write(file, name).unwrap())
                    .unwrap();
            }
            workspace.checkpoint("write_file").unwrap();
            fs::remove_dir_all(workspace.root()).unwrap();
            workspace.root().to_owned()
        });
        assert!(
            restore(&["both"])
                .unwrap_err()
                .ends_with("--workspace one\n  --workspace two")
        );
        assert!(
            restore(&["absent"])
                .unwrap_err()
                .contains("no checkpoint holds")
        );
        assert!(
            restore(&["one", "--at", "9"])
                .unwrap_err()
                .contains("--list")
        );
        for arguments in [
            &[][..],
            &["--json"],
            &["one", "--list"],
            &["one", "--list", "--json"],
        ] {
            restore(arguments).unwrap();
        }
        assert!(!one.join("one").exists());
        restore(&["./one"]).unwrap();
        restore(&["both", "--workspace", "two"]).unwrap();
        restore(&[two.join("two").to_str().unwrap()]).unwrap();
        let present = [
            one.join("one"),
            one.join("both"),
            two.join("two"),
            two.join("both"),
        ]
        .map(|file| file.exists());
        assert_eq!(present, [true, false, true, true]);
    }
}
