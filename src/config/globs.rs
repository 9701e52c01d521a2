//! Patterns for paths within a project.

use globset::{GlobBuilder, GlobMatcher};

/// Folders that tools generate, as `.gitignore` would name them. A leading slash limits one to the
/// top of the project, since further down that name could hold the project's own files.
pub const GENERATED_FOLDERS: [&str; 15] = [
    "/.checkouts/",
    "/.botfleet-output/",
    "/target/",
    "/venv/",
    "/.cache/",
    "/.npm/",
    ".venv/",
    "node_modules/",
    "__pycache__/",
    ".mypy_cache/",
    ".pytest_cache/",
    ".ruff_cache/",
    ".tox/",
    ".gradle/",
    ".next/",
];

/// Compiles a pattern as `.gitignore` would read it: a bare name matches in any folder, and a
/// folder covers what is in it. Case is ignored.
pub fn compile_glob(pattern: &str) -> Option<GlobMatcher> {
    let path = pattern.trim_start_matches("./").trim_end_matches('/');
    let anchored = if path.contains('/') {
        path.trim_start_matches('/').into()
    } else {
        format!("**/{path}")
    };
    let with_contents = if anchored.ends_with("**") {
        anchored
    } else {
        format!("{anchored}{{,/**}}")
    };
    let glob = GlobBuilder::new(&with_contents)
        .literal_separator(true)
        .empty_alternates(true)
        .case_insensitive(true)
        .build();
    Some(glob.ok()?.compile_matcher())
}

/// Returns a test of whether a path matches any of `patterns`. A path that looks like a pattern,
/// such as `app/[id].tsx`, also matches itself.
pub fn path_matcher(patterns: &[String]) -> impl Fn(&str) -> bool {
    let globs: Vec<_> = patterns
        .iter()
        .filter_map(|pattern| compile_glob(pattern))
        .collect();
    move |path| {
        patterns.iter().any(|pattern| pattern == path)
            || globs.iter().any(|glob| glob.is_match(path))
    }
}
