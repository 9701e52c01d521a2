//! Reads files that untrusted code may have written, or replaced with links and pipes.

use std::io::Read;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

const MAX_WALK_ENTRIES: usize = 300_000;
const MAX_WALK_DEPTH: usize = 16;

/// Large folders of dependencies and compiler output, and those to which builds copy fixtures.
const SKIPPED_FOLDERS: &[&str] = &[
    ".fingerprint",
    ".git",
    ".gradle",
    ".mypy_cache",
    ".tox",
    ".venv",
    "__pycache__",
    "classes",
    "incremental",
    "node_modules",
    "site-packages",
    "test-classes",
];

/// Reads a plain file whole, and takes its size from `budget_bytes`. Gives up on a larger one.
pub fn read_text(root: &Dir, path: &Path, budget_bytes: &mut u64) -> Option<String> {
    let mut options = OpenOptions::new();
    options.read(true);
    options.custom_flags(OFlags::NONBLOCK.bits() as i32);
    let file = root.open_with(path, &options).ok()?;
    let metadata = file.metadata().ok()?;
    if !metadata.is_file() {
        return None;
    }
    *budget_bytes = budget_bytes.checked_sub(metadata.len())?;
    let mut bytes = Vec::new();
    file.take(metadata.len()).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The plain files beneath `root` whose names are `wanted`, in order. Follows no link.
pub fn find(root: &Dir, wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut folders = vec![PathBuf::new()];
    let mut entries_left = MAX_WALK_ENTRIES;
    for _ in 0..MAX_WALK_DEPTH {
        for folder in std::mem::take(&mut folders) {
            let Ok(entries) = root.read_dir(Path::new(".").join(&folder)) else {
                continue;
            };
            for entry in entries.take(entries_left).flatten() {
                entries_left -= 1;
                let name = entry.file_name();
                let (Some(name), Ok(kind)) = (name.to_str(), entry.file_type()) else {
                    continue;
                };
                if kind.is_dir() && !is_skipped(&folder, name) {
                    folders.push(folder.join(name));
                } else if kind.is_file() && wanted(name) {
                    found.push(folder.join(name));
                }
            }
        }
    }
    found.sort();
    found
}

fn is_skipped(parent: &Path, name: &str) -> bool {
    let is_cargo_output = parent.ends_with("target") && matches!(name, "debug" | "release" | "doc");
    is_cargo_output || SKIPPED_FOLDERS.contains(&name)
}
