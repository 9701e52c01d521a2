//! Moves the inline tests of one version of a file into another.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use super::item::{Form, Item};
use super::language::Language;
use super::normalize::normalize;
use super::outline::Outline;
use super::tokens::{Source, with_line_ends_of};

/// The file `code` with its inline tests replaced by those of `tests`, another version of it.
/// `None` if that changes nothing but layout and prose, or the language has no inline tests.
pub fn with_inline_tests_of(path: &str, code: &str, tests: &str) -> Option<String> {
    let language = Language::of(path, code);
    let target = Outline::read(language, code)?;
    let donor = Outline::read(language, tests)?;
    let mut transplant = Transplant {
        code: &target.source,
        tests: &donor.source,
        edits: Vec::new(),
    };
    transplant.merge(&target.file, &donor.file);
    let mut edits = transplant.edits;
    if edits.is_empty() {
        return None;
    }

    edits.sort_by_key(|(bytes, _)| (bytes.start, bytes.end));
    let mut result = String::new();
    let mut copied = 0;
    for (bytes, text) in edits {
        result += &code[copied..bytes.start.max(copied)];
        result += &text;
        copied = bytes.end.max(copied);
    }
    result += &code[copied..];
    Some(with_line_ends_of(code, &result))
}

struct Transplant<'a> {
    code: &'a Source<'a>,
    tests: &'a Source<'a>,
    /// Bytes of the code, and what takes their place.
    edits: Vec<(Range<usize>, String)>,
}

impl Transplant<'_> {
    /// Merges two versions of an item that is not itself a test.
    fn merge(&mut self, target: &Item, donor: &Item) {
        if target.examples != donor.examples {
            self.replace_docs(target, Some(donor));
        }
        let partners = pair(&target.children, &donor.children);
        let mut additions = Vec::new();
        // Order matters to Python and to Rust's macros, so an item follows the one it followed.
        let mut previous = None;
        for (item, partner) in donor.children.iter().zip(&partners) {
            let Some(partner) = partner.map(|index| &target.children[index]) else {
                if item.is_for_tests && item.form != Form::FileModule || is_module_of_tests(item) {
                    additions.push((previous, item));
                }
                continue;
            };
            previous = Some(partner);
            if partner.form == Form::FileModule {
                continue;
            }
            let both_for_tests = item.is_for_tests && partner.is_for_tests;
            if both_for_tests || item.is_for_tests && item.has_test() {
                self.replace(partner, item);
            } else if partner.is_for_tests && item.form == Form::FileModule {
                self.remove(partner);
            } else {
                self.merge(partner, item);
            }
        }

        let paired: HashSet<usize> = partners.iter().flatten().copied().collect();
        for (index, item) in target.children.iter().enumerate() {
            if !paired.contains(&index) {
                self.remove_tests(item);
            }
        }
        let has_changed_tests = self.has_changed_within(target);
        if has_changed_tests || !additions.is_empty() {
            self.add_imports(target, donor, &partners);
        }
        for (previous, item) in additions {
            let is_script = self.code.language == Language::JavaScript;
            let previous = if is_script { Some(target) } else { previous };
            self.add(target, previous, self.tests.slice(&item.tokens));
        }
    }

    fn has_changed_within(&self, item: &Item) -> bool {
        let bytes = self.code.bytes(&item.body);
        self.edits
            .last()
            .is_some_and(|(edited, _)| bytes.contains(&edited.start))
    }

    fn replace(&mut self, target: &Item, donor: &Item) {
        let old = normalize(self.code, target.tokens.clone());
        if old != normalize(self.tests, donor.tokens.clone()) {
            let text = self.tests.slice(&donor.tokens);
            self.edits
                .push((self.code.bytes(&target.tokens), text.into()));
        }
    }

    fn remove(&mut self, item: &Item) {
        self.edits
            .push((self.code.bytes(&item.tokens), String::new()));
    }

    /// Removes the tests from an item that only the code has.
    fn remove_tests(&mut self, item: &Item) {
        if item.is_for_tests && item.form != Form::FileModule {
            return self.remove(item);
        }
        if !item.examples.is_empty() {
            self.replace_docs(item, None);
        }
        for child in &item.children {
            self.remove_tests(child);
        }
    }

    /// Adds an item to `parent`, after `previous` or else before the first.
    fn add(&mut self, parent: &Item, previous: Option<&Item>, text: &str) {
        let (at, text) = match previous {
            Some(previous) if !previous.tokens.is_empty() => {
                let indent = self.code.indent(previous.tokens.start);
                (
                    self.code.after(previous.tokens.end - 1),
                    format!("\n\n{indent}{text}\n"),
                )
            }
            _ => {
                let is_preamble = |item: &&Item| {
                    parent.docs.first() == Some(&item.tokens.start)
                        || self.code.at(item.head + 1) == "__future__"
                };
                let first = parent.children.iter().find(|item| !is_preamble(item));
                let index = first.map_or(parent.body.end, |item| item.tokens.start);
                (self.code.start(index), format!("\n{text}\n\n"))
            }
        };
        self.edits.push((at..at, text));
    }

    /// Tests lean on the imports of the code around them, which the other version may lack.
    fn add_imports(&mut self, target: &Item, donor: &Item, partners: &[Option<usize>]) {
        let mut known = words(self.code, target, false);
        let needed = words(self.tests, donor, true);
        let mut lines = Vec::new();
        for (item, partner) in donor.children.iter().zip(partners) {
            if partner.is_some() || item.is_for_tests || !item.conditions.is_empty() {
                continue;
            }
            for import in &item.imports {
                let name = import.name.as_str();
                // A trait is used without being named, and the standard library's are always there.
                let is_standard = import.statement.starts_with("use std::");
                let may_be_trait = is_standard && name.starts_with(char::is_uppercase);
                let is_needed = needed.contains(name) || may_be_trait;
                if !is_needed || matches!(name, "*" | "_") || !known.insert(name) {
                    continue;
                }
                if self.code.language == Language::Rust {
                    lines.push("#[cfg(test)]\n#[allow(unused_imports)]");
                }
                lines.push(&import.statement);
            }
        }
        if !lines.is_empty() {
            self.add(target, None, &lines.join("\n"));
        }
    }

    fn replace_docs(&mut self, target: &Item, donor: Option<&Item>) {
        let docs = donor.map_or(&[][..], |donor| &donor.docs);
        let mut parts: Vec<&str> = docs.iter().map(|&index| self.tests.at(index)).collect();
        let is_python = self.code.language == Language::Python;
        if parts.is_empty() {
            // Something must stay: it may be a whole body, or a lint may demand it.
            parts.push(if is_python {
                "\"\"\"No examples.\"\"\""
            } else {
                "/// No examples."
            });
        }
        let is_file = target.key.is_empty();
        let start = if is_python || is_file {
            target.body.start
        } else {
            target.tokens.start
        };
        let first = target.docs.first().copied().unwrap_or(start);
        let indent = self.code.indent(first);
        let mut text = if is_python {
            parts.concat()
        } else {
            let is_inner = is_file || self.code.at(first).starts_with("//!");
            let marker = if is_inner { "//!" } else { "///" };
            let lines: Vec<_> = parts
                .iter()
                .map(|line| format!("{marker}{}", &line[3..]))
                .collect();
            lines.join(&format!("\n{indent}"))
        };
        if target.docs.is_empty() {
            let is_one_line = is_python && !self.code.starts_line(first);
            text += &if is_one_line {
                "; ".into()
            } else {
                format!("\n{indent}")
            };
        }
        self.edits
            .push((self.code.start(first)..self.code.start(first), text));
        let mut previous = None;
        for &index in &target.docs {
            // Adjacent lines go with the line ends between them.
            let start = match previous {
                Some(previous) if previous + 1 == index => self.code.end(previous),
                _ => self.code.start(index),
            };
            self.edits
                .push((start..self.code.end(index), String::new()));
            previous = Some(index);
        }
    }
}

/// A `mod` with no `cfg(test)`, which still holds nothing but tests and their imports.
fn is_module_of_tests(item: &Item) -> bool {
    let is_for_tests = |child: &Item| child.is_for_tests || child.form == Form::Import;
    item.has_test() && item.children.iter().all(is_for_tests)
}

/// For each of the donor's items, the index of the same item in the target. Namesakes pair in
/// order, and first with their like: `cfg(test)` and `cfg(not(test))` may share a name.
fn pair(target: &[Item], donor: &[Item]) -> Vec<Option<usize>> {
    let mut unpaired: HashMap<(&str, bool), VecDeque<usize>> = HashMap::new();
    for (index, item) in target.iter().enumerate() {
        unpaired
            .entry((&item.key, item.is_for_tests))
            .or_default()
            .push_back(index);
    }
    let mut partners = vec![None; donor.len()];
    for crosses in [false, true] {
        for (item, partner) in donor.iter().zip(&mut partners) {
            // Many `impl` blocks and macro calls share a key, and are no rivals.
            let can_clash = !item.name.is_empty() || item.form == Form::Import;
            if partner.is_none() && (!crosses || can_clash) {
                let namesakes =
                    unpaired.get_mut(&(item.key.as_str(), item.is_for_tests != crosses));
                *partner = namesakes.and_then(VecDeque::pop_front);
            }
        }
    }
    partners
}

/// The unqualified words in those children of `parent` that are for tests, or in the others.
fn words<'a>(source: &Source<'a>, parent: &'a Item, for_tests: bool) -> HashSet<&'a str> {
    let mut words = HashSet::new();
    for item in parent
        .children
        .iter()
        .filter(|item| item.is_for_tests == for_tests)
    {
        if item.form == Form::Import {
            words.extend(item.imports.iter().map(|import| import.name.as_str()));
            continue;
        }
        for index in item.tokens.clone() {
            if source.before(index) != "." && !source.reads(index.saturating_sub(2), &[":", ":"]) {
                words.insert(source.at(index));
            }
        }
    }
    words
}
