//! Finds tests by their shape alone, in languages whose other items do not matter: a call with a
//! title, such as `it("adds", …)`, or an annotated method.

use std::ops::Range;

use super::item::{Form, Item, MAX_DEPTH_LEVELS};
use super::language::Language;
use super::normalize::{normalize, unquote};
use super::tokens::{Kind, Source};

/// How far a test's name can be from its annotation, or its body from its name.
const MAX_HEADER_TOKENS: usize = 60;

const ANNOTATIONS: [&str; 8] = [
    "Test",
    "ParameterizedTest",
    "RepeatedTest",
    "TestFactory",
    "Fact",
    "Theory",
    "TestMethod",
    "TestCase",
];

/// The tests that begin in `range`. A test's `body` holds its parameters too.
pub fn read(source: &Source, range: Range<usize>) -> Vec<Item> {
    let mut tests: Vec<Item> = Vec::new();
    for index in range {
        let test = match source.language {
            Language::JavaScript => call(source, index),
            Language::Go => go_test(source, index),
            Language::Ruby | Language::Bats | Language::Shell => block(source, index),
            _ => method(source, index).or_else(|| call(source, index)),
        };
        // A method can have several annotations.
        tests.extend(test.filter(|test| tests.last().is_none_or(|last| last.body != test.body)));
    }
    tests
}

/// The file, with each `if (import.meta.vitest) {…}` as a scope of tests.
pub fn read_vitest(source: &Source) -> Item {
    let mut file = Item {
        form: Form::Scope,
        tokens: source.all(),
        body: source.all(),
        ..Item::default()
    };
    for index in source.siblings(source.all()) {
        let brace = source.next(index + 1);
        let is_block = source.reads(index, &["if", "("])
            && source.contains(
                source.inside(index + 1),
                &["import", ".", "meta", ".", "vitest"],
            )
            && source.at(brace) == "{";
        if is_block {
            let mut block = Item {
                form: Form::Scope,
                key: "vitest".into(),
                tokens: index..source.next(brace),
                head: index,
                body: source.inside(brace),
                children: statements(source, source.inside(brace), 0),
                ..Item::default()
            };
            block.mark_for_tests();
            file.children.push(block);
        }
    }
    file
}

fn statements(source: &Source, range: Range<usize>, depth: usize) -> Vec<Item> {
    let starts_statement = |&index: &usize| {
        let before = source.before(index);
        let follows_value =
            matches!(before, ")" | "]" | "}") || !source.is(index.wrapping_sub(1), Kind::Symbol);
        let starts_line = source.starts_line(index) && source.is(index, Kind::Word);
        index == range.start || before == ";" || starts_line && follows_value
    };
    let mut starts: Vec<usize> = source
        .siblings(range.clone())
        .filter(starts_statement)
        .collect();
    starts.push(range.end);
    let mut items = Vec::new();
    for pair in starts.windows(2) {
        let head = pair[0];
        let mut item = Item {
            tokens: head..pair[1],
            head,
            ..Item::default()
        };
        let suite_body = source.find(source.inside(head + 1), &["{"]);
        if let Some(test) = call(source, head) {
            item.form = Form::Test;
            item.key = test.name;
        } else if let ("describe" | "suite", Some(brace)) = (source.at(head), suite_body)
            && depth < MAX_DEPTH_LEVELS
        {
            item.form = Form::Scope;
            item.key = unquote(source.at(head + 2));
            item.body = source.inside(brace);
            item.children = statements(source, item.body.clone(), depth + 1);
        } else if source.contains(item.tokens.clone(), &["import"]) {
            item.form = Form::Import;
        } else {
            if matches!(source.at(head), "function" | "const" | "let") {
                item.name = source.at(head + 1).into();
            }
            item.key = normalize(source, item.tokens.clone());
        }
        items.push(item);
    }
    items
}

fn test(name: String, start: usize, head: usize, body: Range<usize>) -> Option<Item> {
    let tokens = start..body.end;
    Some(Item {
        form: Form::Test,
        name,
        tokens,
        head,
        body,
        ..Item::default()
    })
}

fn header(source: &Source, start: usize) -> impl Iterator<Item = usize> {
    source
        .siblings(start..source.tokens.len())
        .take(MAX_HEADER_TOKENS)
}

/// `it("title", …)`, with any modifiers such as `.skip` or `.each(table)`.
fn call(source: &Source, start: usize) -> Option<Item> {
    if !matches!(source.at(start), "it" | "test" | "specify") {
        return None;
    }
    // Not `pattern.test("text", …)`.
    if source.before(start) == "." && !matches!(source.before(start - 1), "t" | "Deno" | "tap") {
        return None;
    }
    for index in header(source, start + 1) {
        let is_modifier = source.before(index) == ".";
        match source.at(index) {
            "describe" | "step" => return None,
            "(" if source.is(index + 1, Kind::String) && source.at(index + 2) == "," => {
                let body = index + 3..source.next(index).max(index + 3);
                return test(unquote(source.at(index + 1)), start, index, body);
            }
            "(" | "." => {}
            text if is_modifier || text.starts_with('`') => {}
            _ => return None,
        }
    }
    None
}

/// `func TestName(…) {…}`, `t.Run("title", …)`, or a row `{name: "title", …}` of a table.
fn go_test(source: &Source, start: usize) -> Option<Item> {
    if source.at(start) == "func" {
        let has_receiver = source.at(start + 1) == "(";
        let index = if has_receiver {
            source.next(start + 1)
        } else {
            start + 1
        };
        let name = source.at(index);
        let is_test = ["Test", "Example", "Fuzz"]
            .iter()
            .any(|prefix| name.starts_with(prefix));
        let brace = source.next(index + 1);
        if !is_test || name == "TestMain" || source.at(brace) != "{" {
            return None;
        }
        return test(name.into(), start, start, brace..source.next(brace));
    }
    let (bracket, title) = match source.at(start) {
        "Run" if source.at(start + 1) == "(" => (start + 1, start + 2),
        "{" if source.reads(start + 1, &["name", ":"]) => (start, start + 3),
        _ => return None,
    };
    if !source.is(title, Kind::String) || source.at(title + 1) != "," {
        return None;
    }
    let name = unquote(source.at(title)).replace(' ', "_");
    test(
        name,
        start,
        start,
        title + 2..source.next(bracket).max(title + 2),
    )
}

/// A method after `@Test` or `[Fact]`, or one such as `function testAdd()`.
fn method(source: &Source, start: usize) -> Option<Item> {
    let is_annotation =
        matches!(source.before(start), "@" | "[" | ".") && ANNOTATIONS.contains(&source.at(start));
    let is_named = matches!(source.at(start), "function" | "func" | "void")
        && source.at(start + 1).starts_with("test");
    if !is_annotation && !is_named {
        return None;
    }
    let parameters = header(source, start + 1).find(|&index| {
        let is_call = index == start + 1 || matches!(source.before(index - 1), "@" | ".");
        source.at(index) == "(" && !is_call
    })?;
    let name = source.before(parameters).trim_matches('`');
    let opener =
        header(source, parameters).find(|&index| matches!(source.at(index), "{" | ";" | "}"))?;
    if source.at(opener) != "{" && source.at(source.next(parameters)) != "=" {
        return None;
    }
    // The first annotation only says that this is a test, unless it has arguments.
    let head = if is_annotation { parameters - 1 } else { start };
    test(name.into(), start, head, parameters..source.next(opener))
}

/// `it "title" do`, `@test "title" {` or `def test_name`, and the lines indented beneath it.
fn block(source: &Source, start: usize) -> Option<Item> {
    if !source.starts_line(start) {
        return None;
    }
    let keyword = start + usize::from(source.at(start) == "@");
    let title = keyword + 1 + usize::from(source.at(keyword + 1) == "(");
    let is_script = source.language != Language::Ruby && keyword == start;
    let name = match source.at(keyword) {
        "def" if source.at(title).starts_with("test_") => source.at(title).into(),
        "it" | "test" | "specify" | "scenario" if source.is(title, Kind::String) && !is_script => {
            unquote(source.at(title))
        }
        _ => return None,
    };
    let indent = source.indent(start).len();
    let mut rest = source.siblings(title + 1..source.tokens.len());
    let end = rest.find(|&index| source.starts_line(index) && source.indent(index).len() <= indent);
    test(
        name,
        start,
        start,
        title + 1..end.unwrap_or(source.tokens.len()),
    )
}
