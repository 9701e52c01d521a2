//! The files of a checkout that the gateway's own git obeys or runs, outside the sandbox, once they
//! are merged.

use std::path::{Component, Path, PathBuf};

use super::{Repository, Result};

/// These say where the gateway fetches from.
const FETCH_SETTINGS: [&str; 2] = [".lfsconfig", ".gitmodules"];
/// The last parts of the keys that name a program which a fetch or a signature starts. `path` and
/// `args` are those of an LFS custom transfer.
const PROGRAM_KEYS: [&str; 10] = [
    "program",
    "defaultkeycommand",
    "sshcommand",
    "helper",
    "askpass",
    "gitproxy",
    "uploadpack",
    "alternaterefscommand",
    "path",
    "args",
];
const PROGRAM_VARIABLES: [&str; 5] = [
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "GIT_ASKPASS",
    "SSH_ASKPASS",
    "GIT_PROXY_COMMAND",
];

impl Repository {
    /// The paths are relative to the checkout, and need not exist yet.
    pub async fn trusted_files(&self) -> Result<Vec<PathBuf>> {
        let listing = self
            .git(["config", "-z", "--show-origin", "--list"])
            .run()
            .await?;
        let fields: Vec<_> = listing.split('\0').collect();

        let mut paths = Vec::from(FETCH_SETTINGS.map(|name| self.root.join(name)));
        let mut commands: Vec<_> = PROGRAM_VARIABLES
            .iter()
            .filter_map(|name| std::env::var(name).ok())
            .collect();

        for [origin, setting] in fields.as_chunks().0 {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, ""));
            let file = origin
                .strip_prefix("file:")
                .map(|file| self.root.join(file));
            let key_name = key.rsplit('.').next().unwrap_or_default();
            if key.starts_with("include") {
                if let Some(file) = &file {
                    paths.push(file.with_file_name("").join(expand_home(value)));
                }
            } else if PROGRAM_KEYS.contains(&key_name) {
                commands.push(value.into());
            }
            if let Some(file) = file {
                paths.push(file);
            }
        }

        for command in commands {
            paths.extend(self.paths_in_command(&command));
        }

        let resolved = paths.iter().filter_map(|path| path.canonicalize().ok());
        let mut trusted = Vec::new();
        for path in paths.iter().map(|path| normalize(path)).chain(resolved) {
            if let Ok(relative) = path.strip_prefix(&self.root) {
                trusted.push(relative.to_owned());
            }
        }
        Ok(trusted)
    }

    /// Every path that a command line could name: each word, and the whole line. They are resolved
    /// from the git folder, where a fetch runs.
    fn paths_in_command(&self, command: &str) -> Vec<PathBuf> {
        let command = command.trim_start_matches('!');
        let words = shlex::split(command).unwrap_or_default();
        let values = words.iter().filter_map(|word| word.rsplit('=').next());
        values
            .chain([command])
            .map(|value| {
                self.own_folder
                    .join(expand_home(value.trim_end_matches(';')))
            })
            .collect()
    }
}

fn expand_home(path: &str) -> PathBuf {
    let below_home = path
        .strip_prefix("~/")
        .or_else(|| path.strip_prefix("$HOME/"));
    if let Some(rest) = below_home
        && let Some(home) = std::env::home_dir()
    {
        return home.join(rest);
    }
    path.into()
}

/// Resolves `..` without looking at the disk.
fn normalize(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normalized.pop();
        } else {
            normalized.push(component);
        }
    }
    normalized
}
