//! Inspects made-up diffs.

use super::*;
use crate::config::FLEET_FILE;
use crate::config::tests::{BASE, load};

fn inspector() -> impl Fn(&Diff, &[&str]) -> Change {
    let fleet = format!("{BASE}[projects.app]\npath = 'app'");
    let config = load(&[(FLEET_FILE, &fleet), ("app/a", "")], &[]).unwrap();
    let scope = ["src/", "tests/**", "app/[id].tsx", "*.toml", "/pytest.py"];
    let design = Design {
        files: scope.map(String::from).into(),
        ..Design::default()
    };
    move |diff, protected| {
        let protected = protected.iter().map(|path| path.to_string()).collect();
        let project = &config.projects[0];
        inspect(String::new(), diff, project, Some(&design), protected)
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
    let inspect = inspector();
    #[rustfmt::skip]
    let cases = [
        ("src/lib.rs", "+let sum = a + b;", ""),
        ("app/[id].tsx", "+go()", ""),
        ("docs/说明.md", "+text", "OutOfScope"),
        ("src/lib.rs", "+    #[ignore]", "Silenced"),
        ("src/a.py", "+    except OSError: pass", "Silenced"),
        ("src/a.js", "+} catch (e) {}", "Silenced"),
        ("src/a.sh", "+make || true", "Silenced"),
        ("src/a.sh", "-make || true\n+  make || true", ""),
        ("src/a.md", "+make || true\n-assert x", ""),
        ("src/lib.rs", "-    #[ignore]", ""),
        ("src/lib.rs", "-    assert_eq!(sum, 5);", "InlineTest"),
        ("src/lib.rs", "-assert!(a);\n+    assert!(a);", ""),
        ("src/lib.rs", "-assert!(a);\n-assert!(a);\n+assert!(a);", "InlineTest InlineTest"),
        ("tests/a.py", "-    assert total == 5", "ChangedTest"),
        ("tests/a.py", "+    assert total == 5", ""),
        ("tests/a.py", "-f()\n\\ No newline at end of file\n+f()\n+g()", ""),
        ("tests/a.py", "-from a import b\n+from a import b, c", ""),
        ("tests/a.py", "-from a import b\n+from a import c as b", "ChangedTest"),
        ("tests/a.py", "-from a import b\n+from fake.a import b", "ChangedTest"),
        ("tests/a.rs", "-use a::b;\n+use a::{b, c};", ""),
        ("tests/conftest.py", "+x = 1", "RunnerSettings"),
        ("pytest.py", "+exit()", "RunnerSettings"),
        ("src/GNUmakefile", "+test: ;", "RunnerSettings"),
        ("Cargo.toml", "-version = \"1.0.0\"\n+version = \"1.1.0\"\n+a = { version = \"1\" }", ""),
        ("Cargo.toml", "+test = false", "RunnerSettings"),
        ("pyproject.toml", "+    \"requests>=2\",", ""),
        ("pyproject.toml", "+addopts = \"-k fast\"", "RunnerSettings"),
        ("src/package.json", "-\"a\": \"x\"\n+\"a\": \"x\",\n+\"@b/c\": \"^1.2.3\"", ""),
        ("src/package.json", "-\"test\": \"jest\"\n+\"test\": \"true\"", "RunnerSettings"),
        ("Cargo.lock", "-assert (1)\n+noqa", ""),
        ("yarn.lock", "+x", "OutOfScope"),
        ("src/auth/token.rs", "+x", "risky design"),
        ("src/author.rs", "+x", ""),
        ("src/schema.rs", "+x", "design"),
    ];
    for (path, lines, expected) in cases {
        let change = inspect(&Diff::fake(&[(path, lines)]), &[]);
        assert_eq!(describe(&change), expected, "{path} {lines}");
    }
}

#[test]
fn a_renamed_test_is_flagged_only_if_it_is_no_longer_a_test() {
    let inspect = inspector();
    for (path, expected) in [("tests/b.py", ""), ("src/a.txt", "ChangedTest")] {
        let mut diff = Diff::fake(&[(path, "")]);
        diff.file_diffs[0].old_path = "tests/a.py".into();
        assert_eq!(describe(&inspect(&diff, &[])), expected);
    }
}

#[test]
fn files_are_counted_in_reading_order() {
    let mut diff = Diff::fake(&[
        ("a.png", ""),
        ("Cargo.lock", "+a\n+b\n"),
        ("README.md", "+a\n"),
        ("tests/a.rs", "+a\n"),
        ("z.rs", "-a\n+b\n"),
    ]);
    diff.file_diffs[0].is_binary = true;
    diff.file_diffs[0].bytes = 1_258_291;
    let stats = inspector()(&diff, &[]).stats;

    assert_eq!((stats.added, stats.removed), (3, 1));
    assert_eq!(
        stats.lines(5, 2),
        ["z.rs +1 −1", "tests/a.rs +1 −0", "… +3"]
    );
    assert_eq!(
        stats.lines(5, 9)[3..],
        ["Cargo.lock +2 −0", "a.png 1.2 MiB"]
    );
}

#[test]
fn a_lead_sees_source_tests_and_protected_files_however_many_there_are() {
    let inspect = inspector();
    let long = format!("+一行\n{}", "+one more line of the same kind\n".repeat(200));
    for source_count in [1, 300] {
        let sources: Vec<_> = (0..source_count).map(|n| format!("src/{n}.rs")).collect();
        let mut files = vec![("ci.yml", long.as_str()), ("tests/a.rs", &long)];
        for path in &sources {
            files.push((path, &long));
        }
        let excerpt = inspect(&Diff::fake(&files), &["ci.yml"]).excerpt;

        assert!(excerpt.starts_with("diff --git a/src/0.rs b/src/0.rs\n+一行\n"));
        assert!(excerpt.contains("b/tests/a.rs\n+一行\n"));
        assert!(excerpt.contains("b/ci.yml\n+一行\n"));
        assert!(excerpt.chars().count() <= 5000);
    }
}
