//! Reads the statements and doctests of a Python file.

use std::ops::Range;

use super::item::{Form, Import, Item, MAX_DEPTH_LEVELS};
use super::language::Language;
use super::normalize::{dedent, normalize, unquote};
use super::tokens::{Kind, Source};

const MAX_PATH_BYTES: usize = 200;

pub fn read(source: &Source) -> Item {
    let mut file = Item {
        form: Form::Scope,
        tokens: source.all(),
        body: source.all(),
        ..Item::default()
    };
    read_docstring(source, &mut file);
    file.children = read_block(source, source.all(), 0);
    let uses_pytest = source.contains(source.all(), &["import", "pytest"]);
    for item in &mut file.children {
        let is_fixture = source.contains(item.tokens.start..item.head, &["fixture"]);
        if is_test_function(source, item, uses_pytest) {
            item.form = Form::Test;
            item.mark_for_tests();
        } else if is_test_class(source, item) {
            mark_test_methods(item);
            item.mark_for_tests();
        } else if uses_pytest && (is_fixture || item.name == "pytestmark") {
            item.mark_for_tests();
        }
    }
    file
}

fn has_test_name(item: &Item) -> bool {
    item.key.starts_with("def test")
}

/// The name is not enough: `test_connection(host)` is as likely to be part of the product.
fn is_test_function(source: &Source, item: &Item, uses_pytest: bool) -> bool {
    let takes_nothing = source.contains(item.head..item.body.start, &[&item.name, "(", ")"]);
    let asserts = item
        .body
        .clone()
        .any(|index| source.at(index).starts_with("assert"));
    has_test_name(item)
        && (uses_pytest || asserts || takes_nothing && item.name.starts_with("test_"))
}

fn is_test_class(source: &Source, item: &Item) -> bool {
    if item.form != Form::Scope {
        return false;
    }
    let header = source.slice(&(item.head..item.body.start));
    let has_methods = item.walk().into_iter().any(has_test_name);
    let asserts = has_methods && source.slice(&item.body).contains("self.assert");
    header.contains("TestCase") || has_methods && header.contains("Test") || asserts
}

fn mark_test_methods(class: &mut Item) {
    for item in &mut class.children {
        if has_test_name(item) {
            item.form = Form::Test;
        }
        mark_test_methods(item);
    }
}

fn read_block(source: &Source, range: Range<usize>, depth: usize) -> Vec<Item> {
    let mut items = Vec::new();
    let mut start = range.start;
    let mut head = start;
    for index in source.siblings(range.clone()).skip(1) {
        let continues = matches!(source.at(index), "else" | "elif" | "except" | "finally");
        let is_deeper = source.indent(index).len() > source.indent(start).len();
        if !source.starts_line(index) || is_deeper || continues {
            continue;
        }
        if source.at(head) != "@" {
            items.push(read_statement(source, start..index, head, depth));
            start = index;
        }
        head = index;
    }
    if start < range.end {
        items.push(read_statement(source, start..range.end, head, depth));
    }
    items
}

fn read_statement(source: &Source, tokens: Range<usize>, head: usize, depth: usize) -> Item {
    let end = tokens.end;
    let mut item = Item {
        tokens,
        head,
        ..Item::default()
    };
    let index = head + usize::from(source.at(head) == "async");
    let keyword = source.at(index);
    if matches!(keyword, "def" | "class") {
        item.name = source.at(index + 1).into();
        item.key = format!("{keyword} {}", item.name);
        item.body = source
            .find(index..end, &[":"])
            .map_or(end, |colon| colon + 1)..end;
        read_docstring(source, &mut item);
    } else if source.is(index, Kind::Word) && source.at(index + 1) == "=" {
        item.name = keyword.into();
        item.key = format!("{keyword} =");
    } else {
        item.key = normalize(source, head..end);
    }
    if keyword == "class" && depth < MAX_DEPTH_LEVELS {
        item.form = Form::Scope;
        item.children = read_block(source, item.body.clone(), depth + 1);
    } else if matches!(keyword, "import" | "from") {
        item.form = Form::Import;
        item.imports = read_imports(source, index..end);
    }
    item
}

fn read_imports(source: &Source, range: Range<usize>) -> Vec<Import> {
    let mut imports = Vec::new();
    let Some(keyword) = source.find(range.clone(), &["import"]) else {
        return imports;
    };
    let prefix = source.slice(&(range.start..keyword + 1));
    if prefix.len() > MAX_PATH_BYTES {
        return imports;
    }
    let is_wrapped = source.at(keyword + 1) == "(";
    let names = if is_wrapped {
        source.inside(keyword + 1)
    } else {
        keyword + 1..range.end
    };
    let mut start = names.start;
    while start < names.end {
        let end = source
            .find(start..names.end, &[",", ";"])
            .unwrap_or(names.end);
        let name = source
            .find(start..end, &["as"])
            .map_or(start, |index| index + 1);
        let statement = format!("{prefix} {}", source.slice(&(start..end)));
        imports.push(Import {
            name: source.at(name).into(),
            statement,
        });
        if source.at(end) == ";" {
            break;
        }
        start = end + 1;
    }
    imports
}

fn read_docstring(source: &Source, item: &mut Item) {
    let start = item.body.start;
    let string = start + usize::from(matches!(source.at(start), "r" | "R" | "u" | "U"));
    let stands_alone = source.starts_line(string + 1) || source.at(string + 1) == ";";
    if string >= item.body.end || !source.is(string, Kind::String) || !stands_alone {
        return;
    }
    item.docs = (start..=string).collect();
    let text = unquote(source.at(string));
    let mut lines = text.lines().peekable();
    while let Some(line) = lines.next() {
        let Some(first) = line.trim_start().strip_prefix(">>>") else {
            continue;
        };
        let mut code = first.to_string();
        while let Some(more) = lines.next_if(|line| line.trim_start().starts_with("... ")) {
            code += "\n";
            code += &more.trim_start()[3..];
        }
        let mut output = String::new();
        let is_output = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with(">>>");
        while let Some(more) = lines.next_if(is_output) {
            output += more;
            output += "\n";
        }
        // This comment can switch the example off.
        let directive = code
            .split_once("doctest:")
            .map_or("", |(_, flags)| flags.trim());
        let example = Source::new(Language::Python, &code);
        let statement = normalize(&example, example.all());
        item.examples
            .push(format!("{statement} {directive}\n{}", dedent(&output)));
    }
}
