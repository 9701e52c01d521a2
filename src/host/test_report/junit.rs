//! JUnit XML that a command writes anywhere in its checkout.
//!
//! The format has no standard, and its writers break each other's rules, so this reads the
//! `testcase` elements and asks nothing of the rest.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt};
use roxmltree::{Document, Node, ParsingOptions};

use super::files;
use super::report::{TestOutcome, TestResult};

const MAX_REPORTS_BYTES: u64 = 128 << 20;
const MAX_XML_NODES: u32 = 2_000_000;
/// The parser recurses, so deeper elements could overflow the stack.
const MAX_XML_DEPTH: usize = 64;

/// What stands for a class that could not be loaded or set up.
const NOT_TESTS: &[&str] = &["", "initializationError", "executionError", "classMethod"];

/// The tests in one JUnit XML file.
pub struct JunitFile {
    /// Whether Maven or Gradle wrote it. No other source names their tests.
    pub is_from_jvm: bool,
    pub tests: Vec<TestResult>,
}

/// Changes whenever a file is written.
#[derive(PartialEq)]
struct Stamp {
    size: u64,
    inode: u64,
    changed: (i64, i64),
}

/// The XML files that were there before the command.
pub struct Snapshot(HashMap<PathBuf, Stamp>);

pub fn is_xml(name: &str) -> bool {
    name.ends_with(".xml")
}

fn stamp(checkout: &Dir, path: &Path) -> Option<Stamp> {
    let metadata = checkout.symlink_metadata(path).ok()?;
    Some(Stamp {
        size: metadata.len(),
        inode: metadata.ino(),
        changed: (metadata.ctime(), metadata.ctime_nsec()),
    })
}

impl Snapshot {
    /// Also removes Gradle's own reports, without which it would call its tests up to date.
    pub fn take(checkout: &Dir, paths: Vec<PathBuf>) -> Self {
        let mut stamps = HashMap::new();
        for path in paths {
            if is_gradle_output(checkout, &path) {
                let _ = checkout.remove_file(&path);
            }
            if let Some(stamp) = stamp(checkout, &path) {
                stamps.insert(path, stamp);
            }
        }
        Self(stamps)
    }

    /// The reports that have been written since.
    pub fn read_new(&self, checkout: &Dir) -> Vec<JunitFile> {
        let mut written = Vec::new();
        let mut untouched = HashMap::new();
        for path in files::find(checkout, is_xml) {
            let Some(stamp) = stamp(checkout, &path) else {
                continue;
            };
            let name_and_size = (path.file_name().map(ToOwned::to_owned), stamp.size);
            if self.0.get(&path) == Some(&stamp) {
                untouched.insert(name_and_size, path);
            } else {
                written.push((name_and_size, path));
            }
        }

        let mut budget_bytes = MAX_REPORTS_BYTES;
        let mut seen = HashSet::new();
        let mut reports = Vec::new();
        for (name_and_size, path) in written {
            let mut read = |path: &PathBuf| files::read_text(checkout, path, &mut budget_bytes);
            let Some(text) = read(&path) else {
                continue;
            };
            // Builds copy fixtures into their output.
            let original = untouched.get(&name_and_size).and_then(read);
            if original.as_ref() == Some(&text) {
                continue;
            }
            let folders = ["surefire-reports", "failsafe-reports", "build/test-results"];
            let location = path.to_string_lossy();
            reports.push(JunitFile {
                is_from_jvm: folders.iter().any(|folder| location.contains(folder)),
                tests: parse(&text, &mut seen),
            });
        }
        reports
    }
}

/// Whether `path` is `test-results/<task>/*.xml` in a folder where Gradle has run that task. The
/// task leaves an empty `tmp/<task>`, which cannot have come from git.
fn is_gradle_output(checkout: &Dir, path: &Path) -> bool {
    let mut folders = path.ancestors().skip(1);
    let (Some(task), Some(results), Some(build)) = (folders.next(), folders.next(), folders.next())
    else {
        return false;
    };
    if !results.ends_with("test-results") || !checkout.is_dir(task.join("binary")) {
        return false;
    }
    let scratch = build.join("tmp").join(task.file_name().unwrap_or_default());
    let Ok(mut entries) = checkout.read_dir(scratch) else {
        return false;
    };
    entries.next().is_none()
}

/// `seen` holds the cases of earlier files, which a merged or copied report repeats.
pub fn parse(xml: &str, seen: &mut HashSet<String>) -> Vec<TestResult> {
    if !xml.contains("<testcase") || is_too_deep(xml) {
        return Vec::new();
    }
    let options = ParsingOptions {
        nodes_limit: MAX_XML_NODES,
        ..ParsingOptions::default()
    };
    // Tests print control characters, which some writers pass on although XML forbids them.
    let xml = xml.replace(|letter: char| letter.is_control() && letter != '\n', " ");
    let Ok(document) = Document::parse_with_options(&xml, options) else {
        return Vec::new();
    };
    let mut tests = Vec::new();
    let mut keys = Vec::new();
    for case in document.descendants() {
        let name = case.attribute("name").unwrap_or_default();
        if !case.has_tag_name("testcase") || NOT_TESTS.contains(&name) || is_load_error(case) {
            continue;
        }
        let class = case.attribute("classname").unwrap_or_default();
        let outcome = outcome(case);
        let key = format!("{class} {name} {outcome:?}");
        if name == class && outcome == TestOutcome::Failed || seen.contains(&key) {
            continue;
        }
        keys.push(key);
        tests.push(TestResult::new(class, &[without_parameters(name)], outcome));
    }
    seen.extend(keys);
    tests
}

fn is_too_deep(xml: &str) -> bool {
    let mut depth = 0_usize;
    let mut rest = xml;
    while let Some((_, tag)) = rest.split_once('<') {
        let sections = [("![CDATA[", "]]>"), ("!--", "-->"), ("?", "?>")];
        if let Some((start, end)) = sections.iter().find(|(start, _)| tag.starts_with(start)) {
            rest = tag[start.len()..]
                .split_once(end)
                .map_or("", |(_, after)| after);
            continue;
        }
        let (inside, after) = split_tag(tag);
        if inside.starts_with('/') {
            depth = depth.saturating_sub(1);
        } else if !inside.ends_with('/') {
            depth += 1;
        }
        if depth > MAX_XML_DEPTH {
            return true;
        }
        rest = after;
    }
    false
}

/// Splits at the first `>` that is not in an attribute's value.
fn split_tag(tag: &str) -> (&str, &str) {
    let mut quote = None;
    for (index, letter) in tag.char_indices() {
        match (quote, letter) {
            (None, '>') => return tag.split_at(index),
            (None, '"' | '\'') => quote = Some(letter),
            (Some(open), _) if open == letter => quote = None,
            _ => {}
        }
    }
    (tag, "")
}

fn is_load_error(case: Node) -> bool {
    let mut messages = case
        .children()
        .filter_map(|child| child.attribute("message"));
    messages.any(|message| matches!(message, "collection failure" | "collection skipped"))
}

fn outcome(case: Node) -> TestOutcome {
    let has = |tag| case.children().any(|child| child.has_tag_name(tag));
    if has("skipped") || matches!(case.attribute("status"), Some("notrun" | "disabled")) {
        TestOutcome::Skipped
    } else if has("failure") || has("error") {
        TestOutcome::Failed
    } else {
        TestOutcome::Passed
    }
}

fn without_parameters(name: &str) -> &str {
    let Some(start) = name.find(['(', '[', '{']) else {
        return name;
    };
    let (before, parameters) = name.split_at(start);
    // Gradle gives only `[1] 2, 3` for a parametrised test of JUnit 5.
    if before.is_empty() && parameters[1..].starts_with(|letter: char| letter.is_ascii_digit()) {
        return "(parametrised)";
    }
    // In a sentence, brackets follow a space.
    if before.is_empty() || before.ends_with(' ') {
        return name;
    }
    before
}
