//! Sums up what a command gets from this machine, so that a remembered result is not used after a
//! toolchain has been installed or updated.

use std::fs::DirEntry;
use std::path::Path;

use super::folders::readable_entries;
use super::host::{Host, TOOLCHAINS, is_system};
use super::variables;
use crate::base::random;

/// A version manager records what is installed and chosen within this many levels of its folder.
const TOOLCHAIN_DEPTH: usize = 2;

/// This blocks, since it lists folders.
pub fn of_host(host: &Host) -> String {
    let mut lines = Vec::new();
    for (name, value) in variables::passed_on(host) {
        lines.push(format!("{name}={value}"));
    }
    for folder in std::env::split_paths(host.search_path()) {
        if is_system(&folder) {
            // System folders are too large to list. Their own time changes whenever a package
            // manager replaces a program.
            let modified = folder.metadata().and_then(|metadata| metadata.modified());
            lines.push(format!("{} {:?}", folder.display(), modified.ok()));
        } else {
            describe_folder(&folder, 1, &mut lines);
        }
    }
    for (variable, default_path) in TOOLCHAINS {
        if let Some(folder) = host.locate(variable, default_path) {
            describe_folder(&folder, TOOLCHAIN_DEPTH, &mut lines);
        }
    }
    random::fingerprint(&lines.join("\n"))
}

/// A folder's own time is left out, since a short-lived lock file changes it.
fn describe_folder(folder: &Path, depth: usize, lines: &mut Vec<String>) {
    let mut entries: Vec<_> = readable_entries(folder).collect();
    entries.sort_by_cached_key(DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        let Ok(metadata) = path.metadata() else {
            continue;
        };
        if is_hidden {
            continue;
        }

        lines.push(path.to_string_lossy().into());
        if !metadata.is_dir() {
            lines.push(format!("{} {:?}", metadata.len(), metadata.modified().ok()));
        } else if depth > 1 {
            describe_folder(&path, depth - 1, lines);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_changes_with_a_program_or_a_passed_variable_and_with_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().to_str().unwrap();
        let fingerprint = |name: &str| {
            let variables = [("PATH", path), ("HOME", path), (name, "1")];
            let env = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
            of_host(&Host {
                home: "/home".into(),
                env: env.into_iter().collect(),
            })
        };

        let before = fingerprint("MODEL_KEY");
        assert_eq!(fingerprint("OTHER_KEY"), before);
        assert_ne!(fingerprint("RUSTUP_TOOLCHAIN"), before);
        std::fs::write(folder.path().join("node"), "new").unwrap();
        assert_ne!(fingerprint("MODEL_KEY"), before);
    }
}
