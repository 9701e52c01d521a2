//! Finds the requirements files that a Python project's tests need.

use std::path::Path;

use super::manifest::TEST_NAMES;
use crate::config::proposal::folder::Folder;

const MAX_INCLUDED_FILES: usize = 20;
const BASE_FILES: [&str; 2] = ["requirements.txt", "requirements/base.txt"];
/// `*` stands for one of [`TEST_NAMES`].
const TEST_FILES: [&str; 7] = [
    "requirements-*.txt",
    "requirements_*.txt",
    "requirements.*.txt",
    "*-requirements.txt",
    "*_requirements.txt",
    "requirements/*.txt",
    "*/requirements.txt",
];

/// The files to give to pip.
pub fn find(folder: &Folder) -> Vec<String> {
    let base = BASE_FILES.into_iter().find(|name| folder.has(name));
    let mut for_tests = Vec::new();
    for name in TEST_NAMES {
        for_tests.extend(TEST_FILES.map(|pattern| pattern.replace('*', name)));
    }
    let for_tests = for_tests.into_iter().find(|name| folder.has(name));
    base.map(String::from)
        .into_iter()
        .chain(for_tests)
        .collect()
}

/// `files`, and those that they include with `-r` or `-c`.
pub fn with_included(folder: &Folder, files: &[String]) -> Vec<String> {
    let mut all = files.to_vec();
    let mut next = 0;
    while let Some(file) = all.get(next).cloned() {
        next += 1;
        for line in folder.read(&file).lines() {
            let Some(included) = included_by(line) else {
                continue;
            };
            let path = Path::new(&file).with_file_name(included);
            let name = path.to_string_lossy().into_owned();
            if all.len() < MAX_INCLUDED_FILES && !all.contains(&name) && folder.has(&name) {
                all.push(name);
            }
        }
    }
    all
}

fn included_by(line: &str) -> Option<&str> {
    let rest = ["--requirement", "--constraint", "-r", "-c"]
        .into_iter()
        .find_map(|option| line.strip_prefix(option))?;
    let name = rest.trim_start_matches('=').split_whitespace().next()?;
    Path::new(name).is_relative().then_some(name)
}
