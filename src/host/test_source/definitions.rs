//! Which tests a file defines, and what each of them asserts.

use super::item::{Form, Item};
use super::language::{Language, is_code};
use super::normalize::normalize;
use super::outline::Outline;
use super::titled;
use super::tokens::Source;

/// Tests can nest, so without a limit their bodies could far outweigh the file.
const MAX_NAMESAKE_TESTS: usize = 200;

/// A guess from the text: does this file define tests, as opposed to helpers or fixtures?
pub fn defines_tests(path: &str, text: &str) -> bool {
    let language = Language::of(path, text);
    if let Some(outline) = read_outline(language, text) {
        let items = outline.file.walk();
        return items
            .iter()
            .any(|item| item.form == Form::Test || !item.examples.is_empty());
    }
    if !can_hold_tests(path, language) {
        return false;
    }
    let source = Source::new(language, text);
    let tests = titled::read(&source, source.all());
    // Go's tables and subtests are nothing without a function that runs them.
    tests
        .iter()
        .any(|test| language != Language::Go || source.at(test.head) == "func")
}

/// The bodies of the tests that `text` defines under `name`, a runner's leaf name. For a doctest
/// that is the documented item's name, and the body is its examples.
///
/// A body is the same after a rename, a move or reformatting. It includes what decides the
/// outcome from outside, such as `#[should_panic]` or a table of parameters.
pub fn test_bodies(path: &str, text: &str, name: &str) -> Vec<String> {
    let language = Language::of(path, text);
    if !can_hold_tests(path, language) || !may_define(language, text, name) {
        return Vec::new();
    }
    let mut bodies = Vec::new();
    if let Some(Outline { source, file }) = read_outline(language, text) {
        for item in file.walk().into_iter().filter(|item| item.name == name) {
            if item.form == Form::Test {
                bodies.push(function_body(&source, item));
            } else if !item.examples.is_empty() {
                bodies.push(item.examples.join("\n"));
            }
        }
        return bodies;
    }
    let source = Source::new(language, text);
    let tests = titled::read(&source, source.all());
    for test in tests
        .iter()
        .filter(|test| test.name == name)
        .take(MAX_NAMESAKE_TESTS)
    {
        bodies.push(titled_body(&source, test));
    }
    bodies
}

fn can_hold_tests(path: &str, language: Language) -> bool {
    match language {
        Language::Go => path.ends_with("_test.go"),
        Language::Other => is_code(path),
        _ => true,
    }
}

/// The outline, where it holds all of a file's tests.
fn read_outline(language: Language, text: &str) -> Option<Outline<'_>> {
    if language == Language::JavaScript {
        return None;
    }
    Outline::read(language, text)
}

/// A quick look. A title's quotes may be escaped in the source, and Go reports spaces as `_`.
fn may_define(language: Language, text: &str, name: &str) -> bool {
    let may_differ = |c| c == '\'' || c == '"' || c == '_' && language == Language::Go;
    !name.is_empty() && name.split(may_differ).all(|piece| text.contains(piece))
}

/// A Rust or Python function's attributes and statements.
fn function_body(source: &Source, test: &Item) -> String {
    let attributes = normalize(source, test.tokens.start..test.head);
    let parenthesis = source
        .find(test.head..test.body.start, &["("])
        .unwrap_or(test.head);
    let mut parameters = source.inside(parenthesis);
    if source.at(parameters.start) == "self" {
        parameters.start += 1 + usize::from(source.at(parameters.start + 1) == ",");
    }
    let mut statements = test.body.clone();
    if let Some(&docstring) = test.docs.last().filter(|index| statements.contains(index)) {
        statements.start = docstring + 1;
    }
    let parameters = normalize(source, parameters);
    format!(
        "{attributes} ({parameters}) {}",
        normalize(source, statements)
    )
}

fn titled_body(source: &Source, test: &Item) -> String {
    let mut body = String::new();
    // Arguments before the title are tables or expected exceptions.
    for index in source.siblings(test.tokens.start..test.head) {
        let text = source.at(index);
        let is_table = text.starts_with('`') || text == "[";
        if is_table || text == "(" && source.before(index) != "DisplayName" {
            body += &normalize(source, index..source.next(index));
        }
    }
    body + &normalize(source, test.body.clone())
}
