//! The programs that git starts because of a user's settings. A bot chooses their input, and may
//! have written them, so each is overridden before git touches a file: a filter runs in the
//! sandbox, and the others do not run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::command::GitCommand;
use super::{Error, Mirror, Result};
use crate::config::{Config, SandboxSettings};

/// The hidden subcommand that git starts instead of a filter. Its arguments are a [`FilterCommand`]
/// as JSON, and a file's name.
pub const FILTER_SUBCOMMAND: &str = "__filter";

/// The settings whose values name a program.
const PROGRAM_KEY_PATTERNS: [&str; 5] = [
    r"filter\..*\.(clean|smudge|process)",
    r"merge\..*\.driver",
    r"hook\..*\.command",
    // These choose a merge strategy: any program, or `ours`, which drops the change even with
    // `--ff-only`.
    r"pull\.twohead",
    r"branch\..*\.mergeoptions",
];
/// Git's own merge of lines. What it cannot merge is a conflict.
const BUILT_IN_MERGE: &str =
    "git merge-file --marker-size=%L -L ours -L base -L theirs %A %O %B || exit 1";

/// One filter's command, and all that it may reach. It has no network.
#[derive(Serialize, Deserialize)]
pub struct FilterCommand {
    pub home: PathBuf,
    pub sandbox: SandboxSettings,
    /// A shell command line.
    pub command: String,
    /// The command's working folder.
    pub folder: PathBuf,
    pub readable: PathBuf,
    pub writable: PathBuf,
    pub cache: PathBuf,
}

/// Where a project's filters run.
#[derive(Clone, Debug)]
pub struct FilterSandbox {
    home: PathBuf,
    sandbox: SandboxSettings,
    pub(super) mirror: Mirror,
    /// Set once the mirror has been refreshed for the filters' sake.
    mirror_refreshed: Arc<OnceCell<()>>,
}

/// Returns `git` with every such program overridden. Without a sandbox, filters fail.
pub(super) async fn override_programs(
    mut git: GitCommand,
    common_folder: &Path,
    filter_sandbox: Option<&FilterSandbox>,
) -> Result<GitCommand> {
    let pattern = format!(r"^({}|lfs\.storage)$", PROGRAM_KEY_PATTERNS.join("|"));
    // Settings can depend on the worktree and its branch, so they are read in the same environment.
    let mut settings = git.sibling().settings_matching(&pattern).await?;
    let lfs_storage = settings
        .remove("lfs.storage")
        .unwrap_or_else(|| "lfs".into());
    let lfs_storage = common_folder.join(lfs_storage);
    settings.retain(|_, command| !command.is_empty());

    let has_custom_filters = settings
        .keys()
        .any(|key| key.starts_with("filter.") && !is_lfs(key));
    if has_custom_filters && let Some(sandbox) = filter_sandbox {
        sandbox
            .mirror_refreshed
            .get_or_try_init(|| sandbox.mirror.refresh())
            .await?;
    }

    git = require_filters(git, &settings);
    for (index, (key, command)) in settings.iter().enumerate() {
        if let Some(harmless) = harmless_value(key) {
            git = git.setting(key, harmless);
        } else if let Some(sandbox) = filter_sandbox {
            let filter = sandbox.filter(key, command, &lfs_storage);
            git = redirect_filter(git, key, index, &filter)?;
        } else {
            git = git.setting(key, "false");
        }
    }
    Ok(git)
}

/// Marks every filter as required. Git ignores the failure of one that is not, and takes the
/// content as it is. A required filter needs both directions, so a missing one becomes `cat`.
fn require_filters(mut git: GitCommand, settings: &BTreeMap<String, String>) -> GitCommand {
    let filters = settings
        .keys()
        .filter(|key| key.starts_with("filter."))
        .filter_map(|key| key.rsplit_once('.'));
    for (filter, _) in filters {
        git = git.setting(format!("{filter}.required"), "true");
        for direction in ["clean", "smudge"] {
            let key = format!("{filter}.{direction}");
            if !settings.contains_key(&key) {
                git = git.setting(key, "cat");
            }
        }
    }
    git
}

/// Sets `key` to [`FILTER_SUBCOMMAND`]. The filter travels in an environment variable, which
/// `index` makes unique.
fn redirect_filter(
    git: GitCommand,
    key: &str,
    index: usize,
    filter: &FilterCommand,
) -> Result<GitCommand> {
    let json = serde_json::to_string(filter).map_err(|error| Error::Failed(error.to_string()))?;
    let variable = format!("BOTFLEET_FILTER_{index}");
    let file = if key.ends_with(".process") { "" } else { "%f" };
    let command = format!(r#""$BOTFLEET_BINARY" {FILTER_SUBCOMMAND} "${variable}" {file}"#);
    Ok(git
        .setting(key, command)
        .envs([(variable, json)])
        .envs([("BOTFLEET_BINARY", own_binary()?)]))
}

/// A value for `key` that runs none of the user's programs, or `None` if `key` is a filter's.
fn harmless_value(key: &str) -> Option<&'static str> {
    match key.split('.').next()? {
        "merge" => Some(BUILT_IN_MERGE),
        "hook" => Some("true"),
        "pull" => Some("recursive"),
        "branch" => Some(""),
        _ => None,
    }
}

impl FilterSandbox {
    pub fn new(config: &Config, mirror: Mirror) -> Self {
        Self {
            home: config.home.clone(),
            sandbox: config.harness.sandbox,
            mirror,
            mirror_refreshed: Arc::default(),
        }
    }

    pub(super) fn is_bots_folder(&self, path: &Path) -> bool {
        let work = self.home.join("data/work").canonicalize();
        work.is_ok_and(|work| path.starts_with(work))
    }

    /// A filter runs in the mirror, where it finds the project's scripts and none of its secrets.
    fn filter(&self, key: &str, command: &str, lfs_storage: &Path) -> FilterCommand {
        let cache = self.mirror.folder().join("filters");
        let mut filter = FilterCommand {
            home: self.home.clone(),
            sandbox: self.sandbox,
            command: command.into(),
            folder: self.mirror.files_folder(),
            readable: self.mirror.folder().into(),
            writable: cache.clone(),
            cache,
        };
        if is_lfs(key) {
            filter.command = lfs_command(key, command);
            filter.readable = self.mirror.files_folder();
            filter.writable = lfs_storage.into();
        }
        filter
    }
}

fn is_lfs(key: &str) -> bool {
    key.starts_with("filter.lfs.")
}

/// LFS works on its store alone, from an empty repository, so that no `.lfsconfig` is read.
fn lfs_command(key: &str, configured: &str) -> String {
    let skip = if configured.contains("--skip") {
        "--skip"
    } else {
        ""
    };
    let action = match key.rsplit('.').next() {
        Some("clean") => "clean -- %f".into(),
        Some("smudge") => format!("smudge {skip} -- %f"),
        _ => format!("filter-process {skip}"),
    };
    let settings = r#"-c lfs.storage="$BOTFLEET_WRITABLE" -c lfs.skipdownloaderrors=true"#;
    format!(r#"cd "$TMPDIR" && git init -q --template= && exec git {settings} lfs {action}"#)
}

/// This very binary, even if an upgrade has replaced its file.
fn own_binary() -> Result<PathBuf> {
    if cfg!(target_os = "linux") {
        return Ok(format!("/proc/{}/exe", std::process::id()).into());
    }
    std::env::current_exe().map_err(|error| Error::Failed(error.to_string()))
}
