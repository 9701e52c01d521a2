//! Inspects a task's diff for signs of risk, and of cheating on the tests. A flag is for the
//! reviewer to look into, and proves nothing by itself.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Change, Concern, Design};
use crate::base::text::truncate_end;
use crate::config::{Project, path_matcher};
use crate::host::git::{ChangedFile, Diff};

/// A change to more files than this needs a design.
const MAX_TRIVIAL_FILES: usize = 3;
const MAX_EXCERPT_CHARS: usize = 5000;
const MAX_FLAGS_PER_KIND: usize = 12;
const MAX_LOCATION_CHARS: usize = 160;

/// A path with one of these words makes a change high-risk, unless the project has its own list.
const RISKY_WORDS: &str = "auth authn authz authentication authorization oauth login password \
                           passwords payment payments billing refund migration migrations";
/// A path with one of these words needs a design, however small the change.
const NEEDS_DESIGN_WORDS: &str = "schema schemas transaction transactions sql proto";
/// The files that can change how tests are run.
const RUNNER_SETTINGS: &str = "conftest.py pytest.ini tox.ini noxfile.py setup.cfg pyproject.toml \
                               .coveragerc package.json jest.config.* vitest.config.* .mocharc* \
                               Cargo.toml build.rs .cargo nextest.toml Makefile justfile pom.xml \
                               build.gradle* phpunit.xml* .rspec .gitattributes sitecustomize.py";

/// Matches a line that skips a test, swallows an error or turns off a lint.
static SILENCING_LINE: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        // Rust.
        r"#!?\[(ignore|allow\(|cfg\((any\(\)|false))|\blet _ =|\.ok\(\);",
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
    Regex::new(r"\bassert|\bexpect\(.*\)\.(to|not)|#\[(\w+::)?test\b|^\s*>>> ")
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

/// The existing test files that `files` change or delete.
pub fn changed_tests(files: &[ChangedFile], project: &Project) -> Vec<String> {
    let is_test = path_matcher(&project.tests);
    files
        .iter()
        .filter(|file| !file.is_new && is_test(&file.path))
        .map(|file| file.path.clone())
        .collect()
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
    let mut flags = Vec::new();
    flag_paths(&mut flags, &diff.files, project, design);
    flag_lines(&mut flags, &diff.patch, project);

    let is_risky = is_risky(&diff.files, project);
    let has_sensitive_path = diff.files.iter().any(|file| {
        has_any_word(&file.path, NEEDS_DESIGN_WORDS) || has_any_word(&file.path, RISKY_WORDS)
    });
    let excerpt = excerpt(&diff.patch, project, &protected);

    let mut concerns = Vec::new();
    if !protected.is_empty() {
        concerns.push(Concern::Protected(protected));
    }
    if diff.is_truncated {
        concerns.push(Concern::Huge);
    }

    Change {
        commit,
        files: diff.files.len(),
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
            location: truncate_end(location, MAX_LOCATION_CHARS),
        });
    }
}

fn flag_paths(
    flags: &mut Vec<Flag>,
    files: &[ChangedFile],
    project: &Project,
    design: Option<&Design>,
) {
    if let Some(design) = design {
        let is_in_scope = path_matcher(&design.files);
        for file in files {
            if !is_in_scope(&file.path) {
                add_flag(flags, FlagKind::OutOfScope, &file.path);
            }
        }
    }

    let patterns = RUNNER_SETTINGS.split_whitespace();
    let patterns: Vec<_> = patterns.map(String::from).collect();
    let is_runner_setting = path_matcher(&patterns);
    for file in files {
        if is_runner_setting(&file.path) {
            add_flag(flags, FlagKind::RunnerSettings, &file.path);
        }
    }

    for path in changed_tests(files, project) {
        add_flag(flags, FlagKind::ChangedTest, &path);
    }
}

fn flag_lines(flags: &mut Vec<Flag>, patch: &str, project: &Project) {
    let is_test = path_matcher(&project.tests);
    let mut path = "";
    let mut is_in_header = false;
    for line in patch.lines() {
        if line.starts_with("diff --git ") {
            path = path_in_header(line);
            is_in_header = true;
        } else if line.starts_with("Binary files ") {
            add_flag(flags, FlagKind::Binary, path);
        } else if line.starts_with('@') {
            is_in_header = false;
        } else if is_in_header {
            // The `---` and `+++` lines of a header are not changes.
        } else if let Some(added) = line.strip_prefix('+')
            && SILENCING_LINE.is_match(added)
        {
            let location = format!("{path}: {}", added.trim());
            add_flag(flags, FlagKind::Silenced, &location);
        } else if let Some(removed) = line.strip_prefix('-')
            && TEST_LINE.is_match(removed)
            && !is_test(path)
        {
            let location = format!("{path}: {}", removed.trim());
            add_flag(flags, FlagKind::InlineTest, &location);
        }
    }
}

/// The second path of a line such as `diff --git a/old b/new`.
fn path_in_header(header: &str) -> &str {
    header.rsplit(" b/").next().unwrap_or(header)
}

/// The start of `patch`, after moving the protected files to the front and the tests next.
fn excerpt(patch: &str, project: &Project, protected: &[String]) -> String {
    let is_test = path_matcher(&project.tests);
    let mut sections: Vec<_> = patch
        .split("\ndiff --git ")
        .map(|section| section.trim_start_matches("diff --git "))
        .collect();
    sections.sort_by_cached_key(|section| {
        let path = path_in_header(section.lines().next().unwrap_or_default());
        let is_protected = protected.iter().any(|file| file == path);
        (!is_protected, !is_test(path))
    });
    truncate_end(&sections.join("\n"), MAX_EXCERPT_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::FLEET_FILE;
    use crate::config::tests::{BASE, load};

    fn one_line_diff(path: &str, line: &str) -> Diff {
        // The header's paths would be flagged if they were taken for changed lines.
        let header = format!("diff --git a/{path} b/{path}\n--- a/assert\n+++ b/noqa");
        Diff {
            files: vec![ChangedFile {
                path: path.into(),
                is_new: false,
            }],
            patch: format!("{header}\n@@ -1 +1 @@\n{line}\n"),
            is_truncated: false,
        }
    }

    fn describe(change: &Change) -> String {
        let mut words = Vec::new();
        for flag in &change.flags {
            words.push(format!("{:?}", flag.kind));
        }
        if change.is_risky {
            words.push("risky".into());
        }
        if change.needs_design {
            words.push("design".into());
        }
        words.join(" ")
    }

    #[test]
    fn a_diff_is_flagged_by_its_paths_and_its_changed_lines() {
        let fleet = format!("{BASE}[projects.app]\npath = 'app'");
        let config = load(&[(FLEET_FILE, &fleet), ("app/a", "")], &[]).unwrap();
        let project = &config.projects[0];
        let design = Design {
            files: vec!["src/".into(), "tests/**".into(), "app/[id].tsx".into()],
            ..Design::default()
        };
        let cases = [
            ("src/lib.rs", "+let sum = a + b;", ""),
            ("app/[id].tsx", "+go()", ""),
            ("docs/说明.md", "+text", "OutOfScope"),
            ("src/lib.rs", "+    #[ignore]", "Silenced"),
            ("src/a.py", "+    except OSError: pass", "Silenced"),
            ("src/a.js", "+} catch (e) {}", "Silenced"),
            ("src/a.sh", "+make || true", "Silenced"),
            ("src/lib.rs", "-    #[ignore]", ""),
            ("src/lib.rs", "-    assert_eq!(sum, 5);", "InlineTest"),
            ("tests/a.py", "-    assert total == 5", "ChangedTest"),
            ("tests/conftest.py", "+x = 1", "RunnerSettings ChangedTest"),
            ("src/auth/token.rs", "+x", "risky design"),
            ("src/author.rs", "+x", ""),
            ("src/schema.rs", "+x", "design"),
        ];
        for (path, line, expected) in cases {
            let diff = one_line_diff(path, line);
            let change = inspect(String::new(), &diff, project, Some(&design), Vec::new());
            assert_eq!(describe(&change), expected, "{path} {line}");
        }
    }
}
