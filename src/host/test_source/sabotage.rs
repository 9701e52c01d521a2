//! Spoils a file so that checks which really run it must fail.
//!
//! A syntax error would fail even checks that ignore their tests, so where it can this adds one
//! failing test, which asserts as the file's own tests do.

use std::sync::LazyLock;

use regex::Regex;

use super::item::{Form, Item};
use super::language::Language;
use super::tokens::{Kind, Source, with_line_ends_of};
use super::{python, rust, titled};

/// A byte offset, and the text to insert there.
type Insertion = (usize, String);

/// `text` with a failing test, or else a failure as it loads. `marker` is a lower-case
/// identifier, and appears in the test's name and message.
pub fn sabotage(path: &str, text: &str, marker: &str) -> String {
    let source = Source::new(Language::of(path, text), text);
    let insertion = match source.language {
        Language::Rust => Some(spoil_rust(&source, marker)),
        Language::Python => Some(spoil_python(&source, marker)),
        Language::JavaScript => javascript_test(&source, marker),
        Language::Go => Some(spoil_go(&source, path, marker)),
        Language::Java | Language::Kotlin | Language::CSharp => annotated_test(&source, marker),
        Language::Bats => Some(at_end(
            &source,
            &format!("@test \"{marker}\" {{\n  [ {marker} = \"\" ]\n}}"),
        )),
        _ => {
            if is_c(path) {
                Some(spoil_c(&source, marker))
            } else {
                None
            }
        }
    };
    let (at, addition) = insertion.unwrap_or_else(|| failure_on_load(&source, marker));
    let addition = with_line_ends_of(text, &addition);
    format!("{}{}{}", &text[..at], addition, &text[at..])
}

/// `text` behind a line that no parser accepts. It shows even where the file fails to load anyway.
pub fn break_syntax(text: &str, marker: &str) -> String {
    format!("{}\n{text}", unparsable_line(marker))
}

fn unparsable_line(marker: &str) -> String {
    format!(")]}} {marker} must not parse {{[(")
}

fn failure_on_load(source: &Source, marker: &str) -> Insertion {
    let line = match source.language {
        Language::Shell => format!("echo {marker} >&2\nexit 1"),
        // The condition keeps type checkers from calling the rest unreachable.
        Language::JavaScript => format!("if (Date.now() > 0) throw new Error(\"{marker}\");"),
        Language::Ruby => format!("raise '{marker}'"),
        // PHP prints whatever comes before its opening tag.
        Language::Php => format!("<?php throw new \\Exception('{marker}'); ?>"),
        _ => unparsable_line(marker),
    };
    let text = source.text;
    // Code under test that exits as it is loaded must keep this failure from being reached.
    if let Some(end) = end_of_imports(source) {
        return (end, format!("{line}\n"));
    }
    let body = text.trim_start_matches('\u{feff}');
    let start = text.len() - body.len();
    if !body.starts_with("#!") {
        return (start, format!("{line}\n"));
    }
    match body.find('\n') {
        Some(end) => (start + end + 1, format!("{line}\n")),
        None => (text.len(), format!("\n{line}\n")),
    }
}

/// The offset after the last line at the top level with which a script loads other code.
fn end_of_imports(source: &Source) -> Option<usize> {
    static SHELL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^(\.|source) .*[^\\\s]\s*?\n").expect("it is tested"));
    static JAVASCRIPT: LazyLock<Regex> = LazyLock::new(|| {
        let ending = r#"(require\(['"][^'"]+['"]\)[\w.]*|from ['"][^'"]+['"]);?[ \r]*\n"#;
        Regex::new(&format!(r"(?m)^(\S.*)?{ending}")).expect("it is tested")
    });
    let import = match source.language {
        Language::Shell => &SHELL,
        Language::JavaScript => &JAVASCRIPT,
        _ => return None,
    };
    Some(import.find_iter(source.text).last()?.end())
}

fn is_c(path: &str) -> bool {
    [".c", ".cc", ".cpp", ".cxx"]
        .iter()
        .any(|ending| path.ends_with(ending))
}

/// GCC and Clang run such a function before `main`. `assert` is what `NDEBUG` would switch off.
fn spoil_c(source: &Source, marker: &str) -> Insertion {
    let failure = if source.text.contains("<assert.h>") || source.text.contains("<cassert>") {
        format!("assert(sizeof(\"{marker}\") == 1);")
    } else {
        "__builtin_trap();".into()
    };
    let function = format!("__attribute__((constructor)) static void {marker}(void)");
    at_end(source, &format!("{function} {{ {failure} }}"))
}

fn at_end(source: &Source, lines: &str) -> Insertion {
    let gap = match source.text {
        "" => "",
        text if text.ends_with('\n') => "\n",
        _ => "\n\n",
    };
    (source.text.len(), format!("{gap}{lines}\n"))
}

/// Adds `lines` after a blank line, as the next sibling of `item`.
fn after(source: &Source, item: &Item, indent: &str, lines: &str) -> Insertion {
    let mut text = String::from("\n");
    for line in lines.lines() {
        text += &format!("\n{}{line}", if line.is_empty() { "" } else { indent });
    }
    (source.after(item.tokens.end - 1), text)
}

/// One level of the file's indentation.
fn indent_step<'a>(source: &Source<'a>) -> &'a str {
    let indents = source.all().map(|index| source.indent(index));
    let smallest = indents
        .filter(|indent| !indent.is_empty())
        .min_by_key(|indent| indent.len());
    smallest.unwrap_or("    ")
}

fn spoil_rust(source: &Source, marker: &str) -> Insertion {
    let uses = |name| source.contains(source.all(), &[name, "!"]);
    let assertion = if uses("assert") && !uses("assert_eq") {
        format!("assert!(\"{marker}\".ends_with('!'), \"{marker}\");")
    } else {
        format!("assert_eq!(\"{marker}\", \"\");")
    };
    let step = indent_step(source);
    let test = format!("#[test]\nfn {marker}() {{\n{step}{assertion}\n}}");
    // Beside the file's own tests, it is switched off or disarmed whenever they are.
    match least_conditional_test(&rust::read(source)) {
        Some((_, sibling)) => after(source, sibling, source.indent(sibling.tokens.start), &test),
        None => at_end(source, &test),
    }
}

/// The test that the fewest `cfg` attributes of modules can hide, and their number.
fn least_conditional_test(scope: &Item) -> Option<(usize, &Item)> {
    let mut candidates = Vec::new();
    for item in &scope.children {
        if item.form == Form::Test || item.form == Form::MacroCall && item.is_for_tests {
            candidates.push((0, item));
        } else if item.form == Form::Scope
            && let Some((count, test)) = least_conditional_test(item)
        {
            let conditions = item
                .conditions
                .iter()
                .filter(|condition| *condition != "test");
            candidates.push((count + conditions.count(), test));
        }
    }
    candidates.into_iter().min_by_key(|(count, _)| *count)
}

fn spoil_python(source: &Source, marker: &str) -> Insertion {
    let file = python::read(source);
    let is_guard = |item: &&Item| source.reads(item.head, &["if", "__name__"]);
    let items: Vec<&Item> = file
        .children
        .iter()
        .take_while(|item| !is_guard(item))
        .collect();
    let step = indent_step(source);
    let assertion = format!("assert len(\"{marker}\") == 0, \"{marker}\"");
    let header = |item: &Item| source.slice(&(item.head..item.body.start));

    // A decorator may skip the class, and one that neither inherits nor is named so is a mixin.
    let classes = items
        .iter()
        .filter(|item| item.form == Form::Scope && item.has_test());
    let class = classes.min_by_key(|class| {
        let is_decorated = class.head > class.tokens.start;
        (
            is_decorated,
            !header(class).contains("TestCase"),
            !class.name.starts_with("Test"),
        )
    });
    let function = items.iter().find(|item| item.form == Form::Test);
    if let Some(class) = class
        && (function.is_none() || header(class).contains("TestCase"))
        && let Some(last) = class.children.last()
    {
        let assertion = if source.slice(&class.body).contains("self.assert") {
            format!("self.assertEqual(\"{marker}\", \"\")")
        } else {
            assertion
        };
        let test = format!("def test_{marker}(self) -> None:\n{step}{assertion}");
        return after(source, last, source.indent(last.tokens.start), &test);
    }
    if let Some(function) = function {
        let mut test = format!("\ndef test_{marker}() -> None:\n{step}{assertion}");
        // A script that calls its tests by name must call this one too.
        let mut others = source
            .all()
            .filter(|index| !function.tokens.contains(index));
        if others.any(|index| source.at(index) == function.name && source.at(index + 1) == "(") {
            test += &format!("\n\n\nif __name__ == \"__main__\":\n{step}test_{marker}()");
        }
        return after(source, function, "", &test);
    }

    // After the imports, since `from __future__` must come first and linters want the rest there.
    let is_preamble = |item: &Item| item.form == Form::Import || file.docs.contains(&item.head);
    let first = file.children.iter().find(|item| !is_preamble(item));
    // In a script of asserts, it must not come before an import that could exit or disarm them.
    let first_assert = file
        .children
        .iter()
        .find(|item| source.at(item.head) == "assert");
    let failure = if first_assert.is_some() {
        assertion
    } else {
        format!("raise RuntimeError(\"{marker}\")")
    };
    match first_assert.or(first) {
        Some(item) => (source.start(item.tokens.start), format!("{failure}\n")),
        None => at_end(source, &failure),
    }
}

fn javascript_test(source: &Source, marker: &str) -> Option<Insertion> {
    let tests = titled::read(source, source.all());
    let model = tests.first()?;
    let start = model.tokens.start;
    let is_deno = source.before(start) == "." && source.before(start - 1) == "Deno";
    let function = if is_deno {
        "Deno.test"
    } else {
        source.at(start)
    };

    let calls = |texts: &[&str]| {
        source
            .all()
            .any(|index| source.before(index) != "." && source.reads(index, texts))
    };
    let mut parameter = "";
    let mut assertion = format!("throw new Error(\"{marker}\");");
    if calls(&["expect", "("]) {
        let is_chai = source.contains(source.all(), &[")", ".", "to", "."]);
        let matcher = if is_chai { "to.equal" } else { "toBe" };
        assertion = format!("expect(\"{marker}\").{matcher}(\"\");");
    } else if let Some(callee) = equality_assertion(source) {
        assertion = format!("{callee}(\"{marker}\", \"\");");
        parameter = if callee.starts_with("t.") { "t" } else { "" };
    } else if calls(&["assert", "("]) || calls(&["assert", "."]) {
        let callee = if calls(&["assert", "("]) {
            "assert"
        } else {
            "assert.ok"
        };
        assertion = format!("{callee}(\"{marker}\".length === 0, \"{marker}\");");
    }

    let step = indent_step(source);
    let mut test = format!("{function}(\"{marker}\", ({parameter}) => {{\n{step}{assertion}\n}});");
    if source.at(model.head + 1).starts_with('\'') {
        test = test.replace('"', "'");
    }
    if source.at(model.tokens.end) != ";" {
        test = test.replace(';', "");
    }
    // Vitest's in-source tests get their functions inside their block.
    let file = titled::read_vitest(source);
    Some(
        match file
            .children
            .first()
            .and_then(|block| block.children.last())
        {
            Some(last) => after(source, last, step, &test),
            None => at_end(source, &test),
        },
    )
}

/// How the file calls an assertion that two values are equal, such as `assert.equal`.
fn equality_assertion<'a>(source: &Source<'a>) -> Option<&'a str> {
    let names = [
        "equal",
        "strictEqual",
        "deepEqual",
        "deepStrictEqual",
        "is",
        "assertEquals",
        "Equal",
    ];
    for index in source.all() {
        if !names.contains(&source.at(index)) || source.at(index + 1) != "(" {
            continue;
        }
        let mut start = index;
        while source.before(start) == "." && source.is(start.wrapping_sub(2), Kind::Word) {
            start -= 2;
        }
        let is_statement =
            source.starts_line(start) || matches!(source.before(start), "{" | ";" | ">");
        let root = source.at(start);
        let is_assertion = start == index && root != "is"
            || matches!(
                root,
                "t" | "assert" | "require" | "Assert" | "Assertions" | "org"
            );
        if is_statement && is_assertion {
            return Some(source.slice(&(start..index + 1)));
        }
    }
    None
}

fn spoil_go(source: &Source, path: &str, marker: &str) -> Insertion {
    if !path.ends_with("_test.go") || !source.contains(source.all(), &["testing", "."]) {
        return at_end(
            source,
            &format!("func init() {{\n\tpanic(\"{marker}\")\n}}"),
        );
    }
    let takes_t =
        |callee: &&str| callee.contains('.') && source.text.contains(&format!("{callee}(t,"));
    let assertion = match equality_assertion(source).filter(takes_t) {
        Some(callee) => format!("{callee}(t, \"{marker}\", \"\")"),
        None => format!("t.Error(\"{marker}\")"),
    };
    at_end(
        source,
        &format!("func Test_{marker}(t *testing.T) {{\n\t{assertion}\n}}"),
    )
}

fn annotated_test(source: &Source, marker: &str) -> Option<Insertion> {
    let tests = titled::read(source, source.all());
    // Other annotations need arguments.
    let is_plain =
        |test: &&Item| matches!(source.at(test.tokens.start), "Test" | "Fact" | "TestMethod");
    let model = tests.iter().find(is_plain)?;
    let mut start = model.tokens.start - 1;
    while source.at(start) == "." && start >= 2 {
        start -= 2;
    }
    let annotation = source.slice(&(start..model.tokens.start + 1));
    let failure = match (equality_assertion(source), source.language) {
        (Some(callee), _) => format!("{callee}(\"{marker}\", \"\")"),
        (None, Language::Kotlin) => format!("throw AssertionError(\"{marker}\")"),
        (None, Language::CSharp) => format!("throw new System.Exception(\"{marker}\")"),
        (None, _) => format!("throw new AssertionError(\"{marker}\")"),
    };
    let step = indent_step(source);
    let test = match source.language {
        Language::Kotlin => format!("{annotation}\nfun {marker}() {{\n{step}{failure}\n}}"),
        Language::CSharp => {
            format!("{annotation}]\npublic void {marker}()\n{{\n{step}{failure};\n}}")
        }
        _ => format!("{annotation}\npublic void {marker}() {{\n{step}{failure};\n}}"),
    };
    Some(after(source, model, source.indent(start), &test))
}
