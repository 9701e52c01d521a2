//! Patterns for paths within a project.

use globset::{GlobBuilder, GlobMatcher};

/// Folders that tools fill and can fill again, as `.gitignore` would name them. Those with a
/// leading slash could be a project's own further down, so git keeps them there.
pub const GENERATED: [&str; 14] = [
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

/// As in `.gitignore`: a bare name matches in any folder, and a folder covers what is in it. Case
/// is ignored.
pub fn glob(pattern: &str) -> Option<GlobMatcher> {
    let path = pattern.trim_start_matches("./").trim_end_matches('/');
    let anchored = if path.contains('/') {
        path.trim_start_matches('/').into()
    } else {
        format!("**/{path}")
    };
    let whole = if anchored.ends_with("**") {
        anchored
    } else {
        format!("{anchored}{{,/**}}")
    };
    let glob = GlobBuilder::new(&whole)
        .literal_separator(true)
        .empty_alternates(true)
        .case_insensitive(true)
        .build();
    Some(glob.ok()?.compile_matcher())
}

/// A path that looks like a pattern, such as `app/[id].tsx`, also matches itself.
pub fn matcher(patterns: &[String]) -> impl Fn(&str) -> bool {
    let globs: Vec<_> = patterns
        .iter()
        .filter_map(|pattern| glob(pattern))
        .collect();
    move |path| {
        patterns.iter().any(|pattern| pattern == path)
            || globs.iter().any(|glob| glob.is_match(path))
    }
}
