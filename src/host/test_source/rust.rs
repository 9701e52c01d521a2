//! Reads the items and doctests of a Rust file.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use super::item::{Form, Import, Item, MAX_DEPTH_LEVELS};
use super::language::Language;
use super::normalize::{dedent, normalize};
use super::tokens::{Kind, Source};

const MAX_PATH_BYTES: usize = 200;

pub fn read(source: &Source) -> Item {
    let mut file = Item {
        form: Form::Scope,
        tokens: source.all(),
        body: source.all(),
        ..Item::default()
    };
    read_children(source, &mut file, 0);
    file.examples = examples(source, &file.docs);
    if file.is_for_tests {
        file.mark_for_tests();
    }
    file
}

fn read_children(source: &Source, parent: &mut Item, depth: usize) {
    let mut index = parent.body.start;
    while index < parent.body.end && depth < MAX_DEPTH_LEVELS {
        if source.at(index).starts_with("//!") {
            // A module's `///` lines stand for it, since the two kinds cannot change places.
            if parent
                .docs
                .first()
                .is_none_or(|&first| first >= parent.body.start)
            {
                parent.docs.push(index);
            }
            index += 1;
        } else if source.reads(index, &["#", "!", "["]) {
            read_attribute(source, index + 2, parent);
            index = source.next(index + 2);
        } else {
            let item = read_item(source, index..parent.body.end, depth);
            index = item.tokens.end;
            // Stray symbols are no items.
            if source.is(item.head, Kind::Word) || source.at(item.head) == ":" {
                parent.children.push(item);
            }
        }
    }
}

/// Reads the first item in `range`.
fn read_item(source: &Source, range: Range<usize>, depth: usize) -> Item {
    let mut item = Item::default();
    let mut index = range.start;
    let mut has_test_attribute = false;
    while index < range.end {
        if source.is(index, Kind::Doc) {
            item.docs.push(index);
            index += 1;
        } else if source.reads(index, &["#", "["]) {
            has_test_attribute |= is_test_attribute(source, index + 1);
            read_attribute(source, index + 1, &mut item);
            index = source.next(index + 1);
        } else {
            break;
        }
    }
    item.head = index;
    while is_qualifier(source, index) {
        index = source.next(index);
    }

    let keyword = source.at(index);
    let is_statement = matches!(keyword, "use" | "const" | "static" | "type");
    let ends: &[&str] = if is_statement { &[";"] } else { &[";", "{"] };
    let last = source.find(index..range.end, ends).unwrap_or(range.end - 1);
    item.tokens = range.start..source.next(last);
    let has_body = source.at(last) == "{";
    if has_body {
        item.body = source.inside(last);
    }
    match keyword {
        "fn" | "mod" | "struct" | "enum" | "union" | "trait" | "type" | "const" | "static" => {
            let name = index + 1 + usize::from(source.at(index + 1) == "mut");
            item.name = source.at(name).into();
            item.key = format!("{keyword} {}", item.name);
        }
        "macro_rules" => {
            item.name = source.at(index + 2).into();
            item.key = format!("macro {}", item.name);
        }
        _ => {
            let mut end = last;
            if keyword != "use" && has_body {
                end = source.find(index..last, &["where"]).unwrap_or(last);
            }
            item.key = normalize(source, index..end);
        }
    }
    item.form = match keyword {
        "fn" if has_test_attribute => Form::Test,
        "mod" if !has_body => Form::FileModule,
        "mod" | "impl" | "trait" => Form::Scope,
        "macro_rules" => Form::MacroDefinition,
        "use" => Form::Import,
        _ => {
            if has_body && source.before(last) == "!" {
                Form::MacroCall
            } else {
                Form::Other
            }
        }
    };
    match item.form {
        Form::Scope | Form::MacroCall => read_children(source, &mut item, depth + 1),
        Form::Import => read_imports(source, index + 1..last, "", &mut item.imports),
        _ => {}
    }

    item.examples = examples(source, &item.docs);
    let is_test_block = item.form == Form::MacroCall && item.key.ends_with("proptest !");
    if item.form == Form::FileModule {
        item.is_for_tests = false;
    } else if item.is_for_tests || item.form == Form::Test || is_test_block {
        item.mark_for_tests();
    }
    item
}

fn is_qualifier(source: &Source, index: usize) -> bool {
    match source.at(index) {
        "pub" | "async" | "unsafe" | "default" | "extern" => true,
        "const" => matches!(source.at(index + 1), "fn" | "unsafe" | "async" | "extern"),
        "(" => source.before(index) == "pub",
        _ => source.before(index) == "extern" && source.is(index, Kind::String),
    }
}

fn is_test_attribute(source: &Source, bracket: usize) -> bool {
    let inside = source.inside(bracket);
    let path_end = source
        .find(inside.clone(), &["(", "="])
        .unwrap_or(inside.end);
    let name = source.before(path_end);
    let known = [
        "test",
        "rstest",
        "test_case",
        "test_matrix",
        "proptest",
        "quickcheck",
    ];
    known.contains(&name) || name.ends_with("_test")
}

fn read_attribute(source: &Source, bracket: usize, item: &mut Item) {
    if source.reads(bracket + 1, &["cfg", "("]) {
        item.conditions
            .push(normalize(source, source.inside(bracket + 2)));
        item.is_for_tests |= requires_test(source, bracket + 2, 0);
    }
}

/// Whether the conditions in these parentheses can all hold only in a build of the tests.
fn requires_test(source: &Source, parenthesis: usize, depth: usize) -> bool {
    source
        .siblings(source.inside(parenthesis))
        .any(|index| match source.at(index) {
            "test" => true,
            "all" => depth < MAX_DEPTH_LEVELS && requires_test(source, index + 1, depth + 1),
            _ => false,
        })
}

/// Splits a tree such as `a::{b, c::{self, d as e}}` into one import for each name.
fn read_imports(source: &Source, range: Range<usize>, prefix: &str, imports: &mut Vec<Import>) {
    let mut path = prefix.to_string();
    for index in source.siblings(range.clone()) {
        if path.len() > MAX_PATH_BYTES {
            return;
        }
        let text = source.at(index);
        match text {
            "," => path = prefix.to_string(),
            "{" => read_imports(source, source.inside(index), &format!("{path} "), imports),
            "as" => path += " as ",
            _ => path += text,
        }
        let is_last = index + 1 == range.end || source.at(index + 1) == ",";
        if is_last && !matches!(text, "," | "{") {
            let path = path.replace(":: ", "::");
            let path = path.replace("::self as ", " as ");
            let path = path.strip_suffix("::self").unwrap_or(&path);
            let name = path.rsplit([':', ' ']).next().unwrap_or_default();
            imports.push(Import {
                name: name.into(),
                statement: format!("use {path};"),
            });
        }
    }
}

fn examples(source: &Source, docs: &[usize]) -> Vec<String> {
    if docs.is_empty() {
        return Vec::new();
    }
    let lines: Vec<&str> = docs.iter().map(|&index| &source.at(index)[3..]).collect();
    let markdown = dedent(&lines.join("\n"));
    let mut examples = Vec::new();
    let mut flags = None;
    let mut code = String::new();
    for event in Parser::new(&markdown) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                flags = doctest_flags(&info)
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)) => flags = Some(String::new()),
            Event::Text(text) if flags.is_some() => code += &text,
            Event::End(TagEnd::CodeBlock) => {
                if let Some(flags) = flags.take() {
                    examples.push(flags + &normalize_example(&code));
                }
                code.clear();
            }
            _ => {}
        }
    }
    examples
}

/// The flags of a fence, or `None` if rustdoc does not compile what it holds.
fn doctest_flags(info: &str) -> Option<String> {
    let mut flags = String::new();
    for word in info.split([',', ' ']) {
        let is_flag = matches!(
            word,
            "no_run" | "should_panic" | "compile_fail" | "test_harness"
        ) || word.starts_with("edition")
            || word.starts_with("ignore-");
        if is_flag {
            flags += &format!("[{word}] ");
        } else if word == "ignore" || !word.is_empty() && flags.is_empty() && !info.contains("rust")
        {
            return None;
        }
    }
    Some(flags)
}

fn normalize_example(code: &str) -> String {
    let mut shown = String::new();
    for line in code.lines() {
        // A hidden line runs like any other.
        shown += line.trim_start().strip_prefix("# ").unwrap_or(line);
        shown += "\n";
    }
    let source = Source::new(Language::Rust, &shown);
    normalize(&source, source.all())
}
