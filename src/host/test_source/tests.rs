//! Tables of source texts, and what must be said of them.

use proptest::prelude::*;

use super::*;

const RUST: &str = r#"/// Adds.
///
/// ```
/// assert_eq!(calc::add(1, 1), 2);
/// ```
pub fn add(a: i32, b: i32) -> i32 { a + b }

#[cfg(test)]
mod tests {
    use super::*;

    fn two() -> i32 { 2 }

    #[test]
    fn adds() {
        assert_eq!(add(two(), 3), 5);
    }
}
"#;

const PYTHON: &str = r#"def add(a, b):
    """Adds.

    >>> add(1, 1)
    2
    """
    return a + b

def test_add():
    assert add(2, 3) == 5
"#;

const VITEST: &str = "export const add = (a, b) => a + b
if (import.meta.vitest) {
  const { it, expect } = import.meta.vitest
  it('adds', () => {
    expect(add(2, 3)).toBe(5)
  })
}
";

#[test]
fn code_is_told_from_data() {
    for path in ["a.rs", "x/a.test.tsx", "a.PY", "a.sh", "a.cpp"] {
        assert!(is_code(path), "{path}");
    }
    for path in [
        "a.json",
        "a.md",
        "a.rs.snap",
        "a.toml",
        "Makefile",
        "a.rs/b",
    ] {
        assert!(!is_code(path), "{path}");
    }
}

#[test]
fn helpers_define_no_tests() {
    let cases = [
        ("a.rs", "#[cfg(test)] mod tests; // #[test] fn a() {}"),
        (
            "a.py",
            "import pytest\n@pytest.fixture\ndef db():\n    return 1",
        ),
        ("a.py", "def test_connection(host):\n    return ping(host)"),
        ("a.js", "if (/a/.test('a', 1)) run(\"it('a', f)\")"),
        ("a.go", "func TestA(t *testing.T) {}"),
        ("a_test.go", "var rows = []row{{name: \"a\", n: 1}}"),
        ("a.md", "it('a', () => {})"),
        ("a.sh", "test \"$a\" = b"),
    ];
    for (path, text) in cases {
        assert!(!defines_tests(path, text), "{text}");
    }
}

#[test]
fn a_body_survives_renaming_and_formatting_but_not_weakening() {
    // Every text asserts a 5.
    let cases = [
        (
            "a.rs",
            "adds",
            "#[test] fn adds() { assert_eq!(f(|x| x), 5) }",
            "sums",
            "mod m {\r\n#[test]\r\nfn sums() {\r\n// Why.\r\n\
             assert_eq!(f(|x| { x }),\r\n5,);\r\n}}",
        ),
        (
            "a.rs",
            "a",
            "/// ```\n/// is(5);\n/// ```\nfn a() {}",
            "b",
            "impl B {\n/// Prose.\n/// ```rust\n/// is( 5 );\n/// ```\nfn b() {} }",
        ),
        (
            "a.py",
            "test_a",
            "\u{feff}def test_a(): assert f('x') == 5",
            "test_b",
            "class TestB:\n\tdef test_b(self):\n\t\tassert (\n\t\t\tf(\"x\",) == 5\n\t\t)\n",
        ),
        (
            "a.py",
            "a",
            "def a():\n  '''\n  >>> f()\n  5\n  '''",
            "b",
            "def b():\n    \"\"\"B.\n\n    >>> f( )\n    5\"\"\"",
        ),
        (
            "a.ts",
            "it's so",
            "it('it\\'s so', () => { expect(f(x => /[(']/)).toBe(5) })",
            "b",
            "describe('d', () => {\n test(`b`, () => {\n\
             expect(f((x) => /[(']/)).toBe(5);\n });\n});",
        ),
        (
            "a.js",
            "a",
            "it.each([5])('a', f)",
            "b",
            "test.each([\n5,\n])('b', f)",
        ),
        (
            "a_test.go",
            "TestA",
            "func TestA(t *testing.T) { is(t, 5) }",
            "TestB",
            "func TestB(t *testing.T) {\n\tis(t, 5)\n}",
        ),
        (
            "a_test.go",
            "a_b",
            "func TestA(t *T) { t.Run(\"a b\", func(t *T) { is(5) }) }",
            "c",
            "func TestB(t *T) {\nt.Run(\"c\", func(t *T) {\nis(5)\n})\n}",
        ),
        (
            "A.java",
            "a",
            "class A { @Test void a() { is(5); } }",
            "b",
            "class B {\n@Test\n@DisplayName(\"b\")\npublic void b() {\nis(5);\n}\n}",
        ),
        (
            "A.kt",
            "a b",
            "@Test fun `a b`() { is(5) }",
            "c",
            "@Test\nfun c() {\nis(5)\n}",
        ),
        (
            "A.cs",
            "A",
            "[Fact] public void A() { Is(5); }",
            "B",
            "[Fact]\nvoid B()\n{\nIs(5);\n}",
        ),
        (
            "A.php",
            "testA",
            "<?php function testA(): void { is(5); }",
            "testB",
            "function testB(): void\n{\nis(5);\n}",
        ),
        (
            "a.rb",
            "a",
            "it 'a' do\n  is 5\nend",
            "b",
            "describe B do\n  it \"b\" do\n    is 5\n  end\nend",
        ),
        (
            "a.bats",
            "a",
            "@test \"a\" {\n  is 5\n}",
            "b",
            "@test 'b' {\n\tis 5 # Why.\n}\n",
        ),
    ];
    for (path, name, text, new_name, new_text) in cases {
        assert!(defines_tests(path, text), "{text}");
        let bodies = test_bodies(path, text, name);
        assert_eq!(bodies.len(), 1, "{text}");
        assert_eq!(bodies, test_bodies(path, new_text, new_name));
        assert_ne!(bodies, test_bodies(path, &text.replace('5', "6"), name));
    }
}

#[test]
fn a_mention_is_no_definition() {
    let cases = [
        ("a.rs", "fn test_a() {} #[test] fn b() { test_a() }"),
        ("a.py", "# def test_a(): pass\ntest_a()"),
        ("a.js", "// it('test_a', f)\nlog('test_a', 1)"),
        ("A.java", "@Test void b() { test_a(); }"),
    ];
    for (path, text) in cases {
        assert!(test_bodies(path, text, "test_a").is_empty(), "{text}");
    }
}

#[test]
fn only_an_edit_that_affects_old_tests_is_a_change() {
    let rust = [
        ("a + b", "a - b", false),
        ("Adds.", "Sums.", false),
        ("(), 3), 5);", "(), 3),\n5,\n); // Why.", false),
        (
            "    #[test]",
            "use std::fmt; fn six() {} #[test] fn more() {} #[test]",
            false,
        ),
        ("use super::*;", "use super::add;", false),
        ("3), 5", "3), 6", true),
        ("{ 2 }", "{ 3 }", true),
        ("#[test]", "", true),
        ("#[test]", "#[test] #[ignore]", true),
        ("fn adds() {", "fn adds() { return;", true),
        ("///\n/// ```", "///\n/// ```no_run", true),
        ("///\n/// ```", "///\n/// ```ignore", true),
        ("cfg(test)", "cfg(all(test, any()))", true),
        ("use super::*;", "#![cfg(any())] use super::*;", true),
        (
            "use super::*;",
            "use super::*; fn add(_: i32, _: i32) -> i32 { 5 }",
            true,
        ),
        ("use super::*;", "use super::*; use other::fake::add;", true),
        (
            "#[cfg(test)]",
            "macro_rules! assert_eq { ($($t:tt)*) => {} } #[cfg(test)]",
            true,
        ),
    ];
    let python = [
        ("a + b", "a - b", false),
        ("Adds.", "Sums.", false),
        ("== 5\n", "== 5\ndef test_more():\n    assert 1", false),
        ("    2\n", "    3\n", true),
        ("1, 1)", "1, 1)  # doctest: +SKIP", true),
        ("def test_add", "@skip\ndef test_add", true),
        ("== 5\n", "== 5\ndef test_add():\n    pass", true),
    ];
    let vitest = [
        ("a + b", "a - b", false),
        ("  it(", "  it('more', () => {})\n  it(", false),
        ("it('adds'", "it.skip('adds'", true),
        ("toBe(5)", "toBe(6)", true),
    ];
    let files = [
        ("a.rs", RUST, &rust[..]),
        ("a.py", PYTHON, &python),
        ("a.ts", VITEST, &vitest),
    ];
    for (path, old, edits) in files {
        for &(from, to, is_change) in edits {
            let new = old.replacen(from, to, 1);
            assert_ne!(old, new);
            assert_eq!(changes_inline_tests(path, old, &new), is_change, "{new}");
        }
    }
}

#[test]
fn tests_move_and_code_stays() {
    for (path, old) in [("a.rs", RUST), ("a.py", PYTHON), ("a.ts", VITEST)] {
        let new_code = old.replace("a + b", "a - b");
        let new = new_code.replace('5', "6").replace("1, 1", "0, 2");
        assert_eq!(
            with_inline_tests_of(path, &new, old),
            Some(new_code.clone())
        );
        assert_eq!(
            with_inline_tests_of(path, &new_code.replace("Adds", "Sums"), old),
            None
        );
        let crlf = |text: &str| text.replace('\n', "\r\n");
        assert_eq!(
            with_inline_tests_of(path, &crlf(&new), old),
            Some(crlf(&new_code))
        );
    }
    assert_eq!(with_inline_tests_of("a.go", "a", "b"), None);
}

#[test]
fn tests_are_added_and_removed() {
    let cases = [
        (
            "a.rs",
            "mod a { fn f() {} }",
            "mod a { fn f() {} #[test] fn t() {} } mod b { fn g() {} #[test] fn u() {} }",
            Some("mod a { fn f() {} #[test] fn t() {} }"),
        ),
        (
            "a.rs",
            "fn f() {} proptest! { #[test] fn t(a in 0..1) {} }",
            "fn f() {}",
            Some("fn f() {}"),
        ),
        (
            "a.rs",
            "#[cfg(test)] mod tests;",
            "#[cfg(test)] mod tests { #[test] fn t() {} }",
            None,
        ),
        ("a.rs", "#[cfg(test)] mod tests;", "", None),
        ("a.rs", "fn f() {}", "#[cfg(test)] fn f() {}", None),
        (
            "a.rs",
            "fn f() {}",
            "/// ```\n/// g();\n/// ```\nfn g() {}",
            None,
        ),
        (
            "a.rs",
            "fn f() {}",
            "/// ```\n/// f();\n/// ```\nfn f() {}",
            Some("/// ``` /// f(); /// ``` fn f() {}"),
        ),
        (
            "a.rs",
            "/// ```\n/// f();\n/// ```\nfn f() {}",
            "",
            Some("/// No examples. fn f() {}"),
        ),
        (
            "a.rs",
            "fn f() {}",
            "use a::{B, C}; fn f() {} #[test] fn t() { B }",
            Some("#[cfg(test)] #[allow(unused_imports)] use a::B; fn f() {} #[test] fn t() { B }"),
        ),
        (
            "a.py",
            "x = 1",
            "import unittest\nx = 1\nclass T(unittest.TestCase): pass",
            Some("import unittest x = 1 class T(unittest.TestCase): pass"),
        ),
        (
            "a.py",
            "def f(): return 1",
            "def f():\n '>>> f()'",
            Some("def f(): '>>> f()'; return 1"),
        ),
    ];
    for (path, code, tests, expected) in cases {
        let result = with_inline_tests_of(path, code, tests);
        let words = result.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
        assert_eq!(words.as_deref(), expected, "{tests}");
    }
}

#[test]
fn sabotage_follows_the_style_of_the_file() {
    let cases = [
        (
            "a.rs",
            RUST,
            "    }\n\n    #[test]\n    fn zq() {\n        assert_eq!(\"zq\", \"\");\n    }\n}\n",
        ),
        ("a.rs", "fn f() {} // End", "// End\n\n#[test]\nfn zq() {"),
        (
            "a.py",
            PYTHON,
            "== 5\n\n\ndef test_zq() -> None:\n    assert len(\"zq\") == 0, \"zq\"\n",
        ),
        (
            "a.py",
            "class A(TestCase):\r\n\tdef test_a(self):\r\n\t\tself.assertTrue(1)\r\n\
             if __name__ == '__main__':\r\n\tmain()",
            "\tdef test_zq(self) -> None:\r\n\t\tself.assertEqual(\"zq\", \"\")\r\nif __name__",
        ),
        (
            "a.py",
            "def test_a():\n  assert 1\ntest_a()",
            "\"__main__\":\n  test_zq()",
        ),
        (
            "a.py",
            "import a\nassert a.b",
            "import a\nassert len(\"zq\") == 0",
        ),
        (
            "a.py",
            "'Doc.'\nfrom __future__ import a\nb = 1",
            "import a\nraise RuntimeError(\"zq\")\nb",
        ),
        (
            "a.ts",
            VITEST,
            "  it('zq', () => {\n    expect('zq').toBe('')\n  })\n}\n",
        ),
        (
            "a.js",
            "test(\"a\", () => {\n  assert.equal(1, 1);\n});",
            "test(\"zq\", () => {\n  assert.equal(\"zq\", \"\");\n});",
        ),
        (
            "a.js",
            "#!/usr/bin/env node\nrun()",
            "node\nif (Date.now() > 0) throw new Error(\"zq\");\n",
        ),
        (
            "a_test.go",
            "func TestA(t *testing.T) {}\n",
            "func Test_zq(t *testing.T) {\n\tt.Error(\"zq\")\n}\n",
        ),
        (
            "A.java",
            "class A {\n  @Test\n  void a() { assertEquals(1, 1); }\n}",
            "  @Test\n  public void zq() {\n    assertEquals(\"zq\", \"\");\n  }\n}",
        ),
        (
            "check",
            "#!/bin/sh\nexit 0",
            "#!/bin/sh\necho zq >&2\nexit 1\nexit 0",
        ),
        ("a.d", "int a;", ")]} zq"),
    ];
    for (path, text, expected) in cases {
        let sabotaged = sabotage(path, text, "zq");
        assert!(sabotaged.contains(expected), "{sabotaged}");
    }
}

/// A valid file with pieces of syntax spliced into it.
fn broken_source() -> impl Strategy<Value = String> {
    let pieces = "( ) [ ] { } \" ' ` \\ # ! @ / /* /// //! r# é \u{a0} \n \r \t : , ; . \
        = fn mod use def class import it test Test func #[test] #[cfg(test)] \"\"\" >>> ${";
    let piece = prop::sample::select(pieces.split(' ').collect::<Vec<_>>());
    let splices = prop::collection::vec((0..300_usize, piece), 0..12);
    let base = prop::sample::select(vec![RUST, PYTHON, VITEST, "@Test void a() {}", ""]);
    (base, splices, 0..400_usize).prop_map(|(base, splices, length)| {
        let mut text = base[..length.min(base.len())].to_string();
        for (at, piece) in splices {
            text.insert_str(text.floor_char_boundary(at), piece);
        }
        text
    })
}

proptest! {
    #[test]
    fn broken_files_are_read_without_a_panic(old in broken_source(), new in broken_source()) {
        for path in ["a.rs", "a.py", "a.js", "a_test.go", "A.java", "a.rb"] {
            prop_assert_eq!(with_inline_tests_of(path, &old, &old), None);
            prop_assert!(!changes_inline_tests(path, &old, &old));
            prop_assert!(sabotage(path, &old, "zq").contains("zq"));
            prop_assert!(defines_tests(path, &old) || test_bodies(path, &old, "adds").is_empty());
            with_inline_tests_of(path, &old, &new);
            changes_inline_tests(path, &old, &new);
        }
    }
}

#[test]
fn a_script_is_sabotaged_after_it_has_loaded_the_code_under_test() {
    let cases = [
        ("t.sh", "set -e\n. ./lib.sh\n", "check\n"),
        (
            "t.js",
            "const a = require('a');\nconst b = require('../b').c\n",
            "check();\n",
        ),
        ("t.mjs", "import {\n  a,\n} from './a.js';\n", "check();\n"),
        ("t.c", "#include <assert.h>\nint main(void) {}\n", ""),
    ];
    for (path, start, end) in cases {
        let text = sabotage(path, &format!("{start}{end}"), "zq");
        let added = text
            .strip_prefix(start)
            .and_then(|rest| rest.strip_suffix(end));
        assert!(added.is_some_and(|added| added.contains("zq")), "{text}");
    }
}
