//! Inspects a task's diff for signs of risk, and of cheating on the tests. A flag is for the
//! reviewer to look into, and proves nothing by itself.

mod edits;
mod excerpt;
mod stats;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

pub use self::excerpt::share_room;
pub use self::stats::{DiffStats, FileKind, FileStat, reading_order};
use super::{Change, Concern, Design};
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::config::{Project, path_matcher};
use crate::host::git::{ChangedFile, Diff, FileDiff, manifests_of};

/// A change to more files than this needs a design.
const MAX_TRIVIAL_FILES: usize = 3;
const MAX_FLAGS_PER_KIND: usize = 12;
const MAX_LOCATION_CHARS: usize = 160;

/// A path with one of these words makes a change high-risk, unless the project has its own list.
const RISKY_WORDS: &str = "auth authn authz authentication authorization oauth login password \
                           passwords payment payments billing refund migration migrations";
/// A path with one of these words needs a design, however small the change.
const NEEDS_DESIGN_WORDS: &str = "schema schemas transaction transactions sql proto";
/// The files in which any change can alter how tests are run. Python imports the last few in place
/// of a runner, or before it.
const RUNNER_SETTINGS: &str = "conftest.py pytest.ini .pytest.ini pytest.toml noxfile.py \
                               .coveragerc jest.config.* vitest.config.* .mocharc* .npmrc build.rs \
                               .cargo nextest.toml phpunit.xml* .rspec .gitattributes /pytest.py \
                               /pytest/ /_pytest/ /unittest.py /unittest/ sitecustomize.py \
                               usercustomize.py";
/// The files that can alter it too, but mostly change for versions and dependencies.
const MANIFESTS: &str = "pyproject.toml setup.cfg tox.ini package.json composer.json Cargo.toml \
                         pom.xml build.gradle* Makefile GNUmakefile justfile";

/// Matches a line that skips a test, swallows an error or turns off a lint.
static SILENCING_LINE: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        // Rust.
        r"#!?\[(ignore|allow\(|cfg\((any\(\)|false))|\blet _ =|macro_rules! *assert|\.ok\(\);",
        // Skipped tests.
        r"\b(skip|skipif|skipIf|skipTest|Skip|Skipf|xfail|xit|xdescribe)\(",
        r"\.(skip|only|xfail)\b|@(Disabled|Ignore)\b",
        // Swallowed exceptions.
        r"\bexcept( \w*Exception)?:|\bexcept\b.*:\s*pass\b",
        r"catch\s*(\([^)]*\))?\s*\{\s*\}|\.catch\(\(\w*\)\s*=>\s*\{\s*\}\)",
        // Ignored errors in shell scripts and Go.
        r"\|\|\s*(true|:)|2>\s*/dev/null|\bset \+e|^\s*_ = ",
        // Linters and coverage.
        r"noqa|type:\s*ignore|@ts-(ignore|nocheck)|eslint-disable|nolint",
        r"pragma: no cover|@SuppressWarnings",
    ];
    Regex::new(&patterns.join("|")).expect("the tests compile it")
});
/// Matches an assertion, a test attribute or a doctest.
static TEST_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"\bassert(_\w+|[A-Z]\w*)?[!(. ]|\bexpect\(.*\)\.(to|not)|#\[(\w+::)?test\b|^\s*>>> ",
    )
    .expect("the tests compile it")
});

/// Something in a diff that a reviewer should look at.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    pub kind: FlagKind,
    /// A path, perhaps followed by the text of a line.
    #[serde(rename = "place")]
    pub location: String,
}

/// What was noticed. [`Self::meaning`] explains each.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FlagKind {
    OutOfScope,
    Silenced,
    ChangedTest,
    InlineTest,
    RunnerSettings,
    Binary,
}

impl FlagKind {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::OutOfScope => "outside the contract's files",
            Self::Silenced => "adds a skip, an ignore or a swallowed error",
            Self::ChangedTest => "changes or deletes an existing test",
            Self::InlineTest => "removes or changes an inline test or assertion",
            Self::RunnerSettings => "can change how tests are run",
            Self::Binary => "is binary, so the diff does not show it",
        }
    }
}

pub fn is_risky(files: &[ChangedFile], project: &Project) -> bool {
    let mut paths = files.iter().map(|file| file.path.as_str());
    match &project.high_risk {
        Some(patterns) => paths.any(path_matcher(patterns)),
        None => paths.any(|path| has_any_word(path, RISKY_WORDS)),
    }
}

/// Whether `path` has one of the space-separated `words` as a whole word.
fn has_any_word(path: &str, words: &str) -> bool {
    path.split(|c: char| !c.is_alphanumeric())
        .any(|part| words.split(' ').any(|word| word.eq_ignore_ascii_case(part)))
}

/// Describes the change that `commit` makes. `protected` are the changed files that a lead must
/// see.
pub fn inspect(
    commit: String,
    diff: &Diff,
    project: &Project,
    design: Option<&Design>,
    protected: Vec<String>,
) -> Change {
    let files = reading_order(diff, project);
    let mut flags = Vec::new();
    if let Some(design) = design {
        flag_scope(&mut flags, &diff.files, design);
    }
    flag_files(&mut flags, &files, project);
    flag_lines(&mut flags, &files);

    let is_risky = is_risky(&diff.files, project);
    let has_sensitive_path = diff.files.iter().any(|file| {
        has_any_word(&file.path, NEEDS_DESIGN_WORDS) || has_any_word(&file.path, RISKY_WORDS)
    });
    let excerpt = excerpt::excerpt(&files, &protected);

    let mut concerns = Vec::new();
    if !protected.is_empty() {
        concerns.push(Concern::Protected(protected));
    }
    if diff.is_huge() {
        concerns.push(Concern::Huge);
    }

    Change {
        commit,
        files: diff.files.len(),
        stats: DiffStats::new(&files),
        flags,
        excerpt,
        is_risky,
        needs_design: is_risky || has_sensitive_path || diff.files.len() > MAX_TRIVIAL_FILES,
        concerns,
    }
}

fn add_flag(flags: &mut Vec<Flag>, kind: FlagKind, location: &str) {
    let count = flags.iter().filter(|flag| flag.kind == kind).count();
    if count < MAX_FLAGS_PER_KIND {
        flags.push(Flag {
            kind,
            location: truncate_end(&redact(location), MAX_LOCATION_CHARS),
        });
    }
}

fn flag_scope(flags: &mut Vec<Flag>, files: &[ChangedFile], design: &Design) {
    let is_in_scope = path_matcher(&design.files);
    for file in files {
        if !is_in_scope(&file.path) && !follows_manifest(&file.path, files, &is_in_scope) {
            add_flag(flags, FlagKind::OutOfScope, &file.path);
        }
    }
}

/// Whether `path` is a lock file with a manifest in scope: beside it, or changed in a folder below.
fn follows_manifest(path: &str, files: &[ChangedFile], is_in_scope: impl Fn(&str) -> bool) -> bool {
    let folder = path.trim_end_matches(|c| c != '/');
    for manifest in manifests_of(path) {
        let ending = format!("/{manifest}");
        let is_member = |path: &str| path.starts_with(folder) && path.ends_with(&ending);
        let mut members = files.iter().filter(|file| is_member(&file.path));
        if is_in_scope(&format!("{folder}{manifest}"))
            || members.any(|file| is_in_scope(&file.path))
        {
            return true;
        }
    }
    false
}

fn flag_files(flags: &mut Vec<Flag>, files: &[(FileKind, &FileDiff)], project: &Project) {
    let patterns = |list: &str| -> Vec<_> { list.split(' ').map(String::from).collect() };
    let runner_settings = patterns(RUNNER_SETTINGS);
    let manifests = patterns(MANIFESTS);
    let is_runner_setting = path_matcher(&runner_settings);
    let is_manifest = path_matcher(&manifests);
    let is_test = path_matcher(&project.tests);

    for &(kind, file) in files {
        let bears_on_tests = |path: &&String| {
            is_runner_setting(path) || (is_manifest(path) && edits::can_bear_on_tests(file))
        };
        let paths = [&file.path, &file.old_path];
        if let Some(path) = paths.into_iter().find(bears_on_tests) {
            add_flag(flags, FlagKind::RunnerSettings, path);
        }

        let can_be_test = !matches!(kind, FileKind::Docs | FileKind::Generated);
        let was_test = !file.is_new && is_test(&file.old_path);
        let is_edited = || can_be_test && edits::changes_existing_lines(file);
        // A test that is renamed to something else no longer runs.
        if was_test && (!is_test(&file.path) || is_edited()) {
            add_flag(flags, FlagKind::ChangedTest, &file.old_path);
        }

        if file.is_binary && file.has_new_content && !file.is_deleted {
            add_flag(flags, FlagKind::Binary, &file.path);
        }
    }
}

fn flag_lines(flags: &mut Vec<Flag>, files: &[(FileKind, &FileDiff)]) {
    let mut files = files.to_vec();
    files.retain(|(kind, _)| *kind < FileKind::Docs);

    // A line that is added as often as it is removed has only moved, perhaps to another file.
    let mut gains: HashMap<&str, isize> = HashMap::new();
    for (_, file) in &files {
        for line in file.added_lines() {
            *gains.entry(line.trim()).or_default() += 1;
        }
        for line in file.removed_lines() {
            *gains.entry(line.trim()).or_default() -= 1;
        }
    }

    for (kind, file) in files {
        let path = &file.path;
        for line in file.added_lines().map(str::trim) {
            if gains[line] > 0 && SILENCING_LINE.is_match(line) {
                add_flag(flags, FlagKind::Silenced, &format!("{path}: {line}"));
            }
        }
        for line in file.removed_lines().map(str::trim) {
            if kind == FileKind::Source && gains[line] < 0 && TEST_LINE.is_match(line) {
                add_flag(flags, FlagKind::InlineTest, &format!("{path}: {line}"));
            }
        }
    }
}
