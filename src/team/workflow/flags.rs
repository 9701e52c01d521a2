//! What the gateway notices in a diff. A flag is for the reviewer to look into, and proves nothing
//! by itself.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Change, Concern, Design};
use crate::base::text::head;
use crate::config::{Project, matcher};
use crate::host::git::{Diff, File};

const MAX_TRIVIAL_FILES: usize = 3;
const LONGEST_EXCERPT: usize = 5000;
const MAX_OF_A_KIND: usize = 12;
const RISKY_WORDS: &str = "auth authn authz authentication authorization oauth login password \
                           passwords payment payments billing refund migration migrations";
const DELICATE_WORDS: &str = "schema schemas transaction transactions sql proto";
const RUNNER_SETTINGS: &str = "conftest.py pytest.ini tox.ini noxfile.py setup.cfg pyproject.toml \
                               .coveragerc package.json jest.config.* vitest.config.* .mocharc* \
                               Cargo.toml build.rs .cargo nextest.toml Makefile justfile pom.xml \
                               build.gradle* phpunit.xml* .rspec .gitattributes sitecustomize.py";

static SILENCING: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"#!?\[(ignore|allow\(|cfg\((any\(\)|false))|\blet _ =|\.ok\(\);",
        r"\b(skip|skipif|skipIf|skipTest|Skip|Skipf|xfail|xit|xdescribe)\(|\.(skip|only|xfail)\b|@(Disabled|Ignore)\b",
        r"\bexcept( \w*Exception)?:|\bexcept\b.*:\s*pass\b|catch\s*(\([^)]*\))?\s*\{\s*\}|\.catch\(\(\w*\)\s*=>\s*\{\s*\}\)",
        r"\|\|\s*(true|:)|2>\s*/dev/null|\bset \+e|^\s*_ = ",
        r"noqa|type:\s*ignore|@ts-(ignore|nocheck)|eslint-disable|nolint|pragma: no cover|@SuppressWarnings",
    ];
    Regex::new(&patterns.join("|")).expect("the tests compile it")
});
static TESTING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\bassert|\bexpect\(.*\)\.(to|not)|#\[(\w+::)?test\b|^\s*>>> ")
        .expect("the tests compile it")
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flag {
    pub kind: Kind,
    /// A path, perhaps with a line.
    pub place: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    OutOfScope,
    Silenced,
    ChangedTest,
    InlineTest,
    RunnerSettings,
    Binary,
}

impl Kind {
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
pub fn changed_tests(files: &[File], project: &Project) -> Vec<String> {
    let is_test = matcher(&project.tests);
    files
        .iter()
        .filter(|file| !file.is_new && is_test(&file.path))
        .map(|file| file.path.clone())
        .collect()
}

fn has_word(path: &str, words: &str) -> bool {
    path.split(|c: char| !c.is_alphanumeric()).any(|word| {
        words
            .split(' ')
            .any(|known| known.eq_ignore_ascii_case(word))
    })
}

pub fn is_risky(files: &[File], project: &Project) -> bool {
    let mut paths = files.iter().map(|file| file.path.as_str());
    match &project.high_risk {
        Some(patterns) => paths.any(matcher(patterns)),
        None => paths.any(|path| has_word(path, RISKY_WORDS)),
    }
}

/// `protected` are the files that the harness wants a lead to see.
pub fn inspect(
    commit: String,
    diff: &Diff,
    project: &Project,
    design: Option<&Design>,
    protected: Vec<String>,
) -> Change {
    let paths = || diff.files.iter().map(|file| file.path.as_str());
    let settings: Vec<_> = RUNNER_SETTINGS
        .split_whitespace()
        .map(String::from)
        .collect();
    let (is_setting, is_test, in_scope) = (
        matcher(&settings),
        matcher(&project.tests),
        design.map(|design| matcher(&design.files)),
    );
    let mut flags: Vec<Flag> = Vec::new();
    let mut flag = |kind, place: &str| {
        if flags.iter().filter(|flag| flag.kind == kind).count() < MAX_OF_A_KIND {
            flags.push(Flag {
                kind,
                place: head(place, 160),
            });
        }
    };
    paths()
        .filter(|path| in_scope.as_ref().is_some_and(|covers| !covers(path)))
        .for_each(|path| flag(Kind::OutOfScope, path));
    paths()
        .filter(|path| is_setting(path))
        .for_each(|path| flag(Kind::RunnerSettings, path));
    changed_tests(&diff.files, project)
        .iter()
        .for_each(|path| flag(Kind::ChangedTest, path));

    let (mut path, mut in_header) = ("", false);
    for line in diff.patch.lines() {
        match line.split_at_checked(1).unwrap_or_default() {
            _ if line.starts_with("diff --git ") => {
                (path, in_header) = (line.rsplit(" b/").next().unwrap_or(line), true)
            }
            _ if line.starts_with("Binary files ") => flag(Kind::Binary, path),
            ("@", _) => in_header = false,
            _ if in_header => {}
            ("+", text) if SILENCING.is_match(text) => {
                flag(Kind::Silenced, &format!("{path}: {}", text.trim()))
            }
            ("-", text) if TESTING.is_match(text) && !is_test(path) => {
                flag(Kind::InlineTest, &format!("{path}: {}", text.trim()))
            }
            _ => {}
        }
    }
    let is_risky = is_risky(&diff.files, project);
    let is_delicate =
        paths().any(|path| has_word(path, DELICATE_WORDS) || has_word(path, RISKY_WORDS));
    let mut parts: Vec<_> = diff.patch.split("\ndiff --git ").collect();
    parts.sort_by_cached_key(|part| {
        let path = part
            .lines()
            .next()
            .and_then(|header| header.rsplit(" b/").next())
            .unwrap_or_default();
        (!protected.iter().any(|it| it == path), !is_test(path))
    });
    let excerpt = head(
        &parts
            .iter()
            .map(|part| part.trim_start_matches("diff --git "))
            .collect::<Vec<_>>()
            .join("\n"),
        LONGEST_EXCERPT,
    );
    let concerns = (!protected.is_empty()).then_some(Concern::Protected(protected));
    Change {
        commit,
        files: diff.files.len(),
        flags,
        excerpt,
        is_risky,
        needs_design: is_risky || is_delicate || diff.files.len() > MAX_TRIVIAL_FILES,
        concerns: concerns
            .into_iter()
            .chain(diff.is_cut.then_some(Concern::Huge))
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::FILE;
    use crate::config::tests::{BASE, load};

    #[test]
    fn what_a_diff_is_flagged_for() {
        let config = load(
            &[
                (FILE, &format!("{BASE}[projects.app]\npath = 'app'")),
                ("app/a", ""),
            ],
            &[],
        )
        .unwrap();
        let design = Design {
            files: ["src/", "tests/**", "app/[id].tsx"]
                .map(String::from)
                .into(),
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
            let patch = format!(
                "diff --git a/{path} b/{path}\n--- a/assert\n+++ b/noqa\n@@ -1 +1 @@\n{line}\n"
            );
            let diff = Diff {
                files: vec![File {
                    path: path.into(),
                    is_new: false,
                }],
                patch,
                is_cut: false,
            };
            let change = inspect(
                String::new(),
                &diff,
                &config.projects[0],
                Some(&design),
                Vec::new(),
            );
            let marks = [
                change.is_risky.then(|| "risky".into()),
                change.needs_design.then(|| "design".into()),
            ];
            let found: Vec<_> = change
                .flags
                .iter()
                .map(|flag| format!("{:?}", flag.kind))
                .chain(marks.into_iter().flatten())
                .collect();
            assert_eq!(found.join(" "), expected, "{path} {line}");
        }
    }
}
