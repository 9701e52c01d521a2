//! The files of a checkout that the gateway's own git obeys or runs, outside the sandbox, once they
//! are merged.

use std::path::{Component, Path, PathBuf};

use super::{Repository, Result};

const LFS_SETTINGS: &str = ".lfsconfig";
/// The last words of the keys that name a program which a fetch starts. LFS calls a transfer's
/// `path` and `args`.
const PROGRAM_KEYS: [&str; 8] = [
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
    /// Relative to the top. They need not exist yet.
    pub async fn trusted_files(&self) -> Result<Vec<PathBuf>> {
        let listed = self
            .git(["config", "-z", "--show-origin", "--list"])
            .run()
            .await?;
        let fields: Vec<_> = listed.split('\0').collect();
        let mut paths = vec![self.top.join(LFS_SETTINGS)];
        let mut commands: Vec<_> = PROGRAM_VARIABLES
            .iter()
            .filter_map(|name| std::env::var(name).ok())
            .collect();
        for [origin, setting] in fields.as_chunks().0 {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, ""));
            let file = origin.strip_prefix("file:").map(|file| self.top.join(file));
            if key.starts_with("include") {
                paths.extend(
                    file.iter()
                        .map(|file| file.with_file_name("").join(with_home(value))),
                );
            } else if key
                .rsplit('.')
                .next()
                .is_some_and(|name| PROGRAM_KEYS.contains(&name))
            {
                commands.push(value.into());
            }
            paths.extend(file);
        }
        for command in commands {
            let command = command.trim_start_matches('!');
            let words = shlex::split(command).unwrap_or_default();
            let named = words
                .iter()
                .filter_map(|word| word.rsplit('=').next())
                .chain([command]);
            paths.extend(named.map(|word| self.own.join(with_home(word.trim_end_matches(';')))));
        }
        let real: Vec<_> = paths
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .collect();
        let all = paths.iter().map(|path| without_dots(path)).chain(real);
        Ok(all
            .filter_map(|path| Some(path.strip_prefix(&self.top).ok()?.to_owned()))
            .collect())
    }
}

fn with_home(path: &str) -> PathBuf {
    let below_home = path
        .strip_prefix("~/")
        .or_else(|| path.strip_prefix("$HOME/"));
    match below_home.zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => path.into(),
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
