//! The programs that a user's settings have git start. A bot chooses what they read, and may have
//! written them, so each is replaced before git touches a file: a filter runs in the sandbox, and
//! the others do not run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::command::Git;
use super::{Error, Mirror, Result};
use crate::config::{Config, SandboxSettings};

/// The hidden subcommand that git starts in a filter's place. Its arguments are a [`Filter`] as
/// JSON, and a file's name.
pub const FILTER_SUBCOMMAND: &str = "__filter";

const NAMING_A_PROGRAM: [&str; 5] = [
    r"filter\..*\.(clean|smudge|process)",
    r"merge\..*\.driver",
    r"hook\..*\.command",
    // These choose a merge strategy: any program, or `ours`, which drops the change even with
    // `--ff-only`.
    r"pull\.twohead",
    r"branch\..*\.mergeoptions",
];
/// Git's own merge of lines. What it cannot merge is a conflict.
const PLAIN_MERGE: &str =
    "git merge-file --marker-size=%L -L ours -L base -L theirs %A %O %B || exit 1";

/// One filter's command, and all that it may reach. It has no network.
#[derive(Serialize, Deserialize)]
pub struct Filter {
    pub home: PathBuf,
    pub sandbox: SandboxSettings,
    /// For a shell.
    pub command: String,
    /// Where it starts.
    pub folder: PathBuf,
    pub readable: PathBuf,
    pub writable: PathBuf,
    pub cache: PathBuf,
}

/// Where a project's filters run.
#[derive(Clone, Debug)]
pub struct Confinement {
    home: PathBuf,
    sandbox: SandboxSettings,
    pub(super) mirror: Mirror,
    is_refreshed: Arc<OnceCell<()>>,
}

/// Returns `git` with every such program replaced. Without a confinement, filters fail.
pub(super) async fn replace(
    mut git: Git,
    common: &Path,
    confinement: Option<&Confinement>,
) -> Result<Git> {
    let pattern = format!(r"^({}|lfs\.storage)$", NAMING_A_PROGRAM.join("|"));
    // Asked in the very same place, since settings can depend on the worktree and its branch.
    let mut settings = git.beside().settings_matching(&pattern).await?;
    let lfs_storage = common.join(
        settings
            .remove("lfs.storage")
            .unwrap_or_else(|| "lfs".into()),
    );
    settings.retain(|_, command| !command.is_empty());

    let has_own_filters = settings
        .keys()
        .any(|key| key.starts_with("filter.") && !is_lfs(key));
    if has_own_filters && let Some(confinement) = confinement {
        confinement
            .is_refreshed
            .get_or_try_init(|| confinement.mirror.refresh())
            .await?;
    }
    // Git passes over a failure of a filter that is not required, and takes the content as it is.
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
    for (index, (key, command)) in settings.iter().enumerate() {
        if let Some(harmless) = harmless_value(key) {
            git = git.setting(key, harmless);
        } else if let Some(confinement) = confinement {
            let filter = confinement.filter(key, command, &lfs_storage);
            let orders =
                serde_json::to_string(&filter).map_err(|error| Error::Failed(error.to_string()))?;
            let variable = format!("BOTFLEET_FILTER_{index}");
            let file = if key.ends_with(".process") { "" } else { "%f" };
            git = git.setting(
                key,
                format!(r#""$BOTFLEET_BINARY" {FILTER_SUBCOMMAND} "${variable}" {file}"#),
            );
            git = git
                .envs([(variable, orders)])
                .envs([("BOTFLEET_BINARY", own_binary()?)]);
        } else {
            git = git.setting(key, "false");
        }
    }
    Ok(git)
}

/// `None` for a filter.
fn harmless_value(key: &str) -> Option<&'static str> {
    match key.split('.').next()? {
        "merge" => Some(PLAIN_MERGE),
        "hook" => Some("true"),
        "pull" => Some("recursive"),
        "branch" => Some(""),
        _ => None,
    }
}

impl Confinement {
    pub fn new(config: &Config, mirror: Mirror) -> Self {
        Self {
            home: config.home.clone(),
            sandbox: config.harness.sandbox,
            mirror,
            is_refreshed: Arc::default(),
        }
    }

    /// A filter runs in the mirror, where it finds the project's scripts and none of its secrets.
    fn filter(&self, key: &str, command: &str, lfs_storage: &Path) -> Filter {
        let cache = self.mirror.folder().join("filters");
        let mut filter = Filter {
            home: self.home.clone(),
            sandbox: self.sandbox,
            command: command.into(),
            folder: self.mirror.files(),
            readable: self.mirror.folder().into(),
            writable: cache.clone(),
            cache,
        };
        if is_lfs(key) {
            filter.command = lfs_command(key, command);
            filter.readable = self.mirror.files();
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
