//! Tests of reading, editing, searching and receiving files, and of the workspace's boundaries.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;

/// A workspace in a home that lies inside a readable project, and a file outside both.
pub struct Fixture {
    pub top: TempDir,
    pub workspace: Workspace,
}

impl Fixture {
    pub fn new() -> Self {
        let top = TempDir::new().unwrap();
        let home = top.path().join("project/home");
        let workspace = Workspace::new(
            &home,
            "room/coder",
            vec![top.path().join("project"), home.join("skills")],
        );
        workspace.ensure_exists().unwrap();
        write_file(&top.path().join("outside.txt"), "hidden");
        write_file(&top.path().join("project/src/main.rs"), "fn main() {}\n");
        write_file(&home.join("fleet.toml"), "hidden");
        write_file(&home.join("data/work/other/notes.txt"), "hidden");
        write_file(&home.join("skills/a/SKILL.md"), "skill\n");
        Self { top, workspace }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.workspace.root().join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        write_file(&self.path(path), content);
    }

    fn absolute(&self, path: &str) -> String {
        self.top.path().join(path).display().to_string()
    }

    fn read(&self, path: &str) -> Result<String, String> {
        self.workspace.read(path, None, None, 10_000)
    }
}

fn write_file(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// Asserts that both are `Ok` or both are `Err`, and that the actual text contains the expected.
#[track_caller]
fn assert_contains(actual: Result<String, String>, expected: Result<&str, &str>) {
    match (&actual, expected) {
        (Ok(text), Ok(part)) | (Err(text), Err(part)) if text.contains(part) => {}
        _ => panic!("expected {expected:?}, got {actual:?}"),
    }
}

#[test]
fn every_kind_of_file_gives_a_clear_result() {
    let fixture = Fixture::new();
    fixture.write("notes.txt", "一\r\ntwo\nthree");
    fixture.write("empty", "");
    fixture.write("latin", b"caf\xe9");
    fixture.write("long", "长".repeat(9000) + "\nend");
    fixture.write("huge.log", "line\n".repeat(4000));
    File::options()
        .write(true)
        .open(fixture.path("huge.log"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    File::create(fixture.path("huge.bin"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    let mkfifo = Command::new("mkfifo").arg(fixture.path("pipe")).status();
    assert!(mkfifo.unwrap().success());
    symlink("loop", fixture.path("loop")).unwrap();
    symlink(fixture.absolute("project/src"), fixture.path("source")).unwrap();

    let cases = [
        ("notes.txt", Ok("1\t一\n2\ttwo\n3\tthree\n")),
        ("empty", Ok("empty")),
        ("latin", Ok("caf\u{fffd}")),
        ("long", Ok("长… [line cut]\n2\tend")),
        ("huge.log", Ok("of a file of 1.1 GB. Continue with offset=")),
        (".", Ok("notes.txt (14 B)\npipe (not a regular file)")),
        ("src/main.rs", Ok("project/src/main.rs]\n1\tfn main")),
        ("source/main.rs", Ok("fn main")),
        (
            &fixture.absolute("project/home/skills/a/SKILL.md"),
            Ok("skill"),
        ),
        ("huge.bin", Err("binary file of 1.1 GB")),
        ("pipe", Err("not a regular file")),
        ("loop", Err("loop of links")),
        ("note.txt", Err("Did you mean notes.txt?")),
        ("src/mian.rs", Err("project/src/main.rs?")),
        ("notes.txt/x", Err("not a folder")),
        ("a\0b", Err("not a usable path")),
    ];
    for (path, expected) in cases {
        assert_contains(fixture.read(path), expected);
    }

    let page = |path, offset| fixture.workspace.read(path, Some(offset), Some(1), 999);
    assert_contains(
        page("notes.txt", 2),
        Ok("2\ttwo\n[Lines 2-2 of 3. Continue with offset=3.]"),
    );
    assert_contains(page("notes.txt", usize::MAX), Err("ends at line 3"));
    assert_contains(page("huge.log", 9999), Ok("Only the first 128.0 MB"));
    assert_contains(
        fixture.workspace.search("absent", None, None, 999),
        Ok("1 large file(s)"),
    );
    for path in ["huge.log", "pipe", "."] {
        assert!(fixture.workspace.plan_write(path, "").is_err(), "{path}");
        assert!(fixture.workspace.load_file(path, 99).is_err(), "{path}");
    }
}

#[test]
fn a_file_that_is_not_utf8_is_explained_and_never_edited() {
    let fixture = Fixture::new();
    let workspace = &fixture.workspace;
    let cases: [(&[u8], _); 4] = [
        (b"a caf\xe9", Ok("not UTF-8 text")),
        (b"a \xb5\xc7\xc2\xbc\n", Ok("not UTF-8 text")),
        (b"\xff\xfea\0\n\0", Err("UTF-16LE text, not UTF-8")),
        (b"a\0b", Err("binary file")),
    ];
    for (content, expected) in cases {
        fixture.write("file", content);
        assert_contains(fixture.read("file"), expected);

        let write = workspace.plan_write("file", "b");
        assert_contains(write.map(|edit| edit.path), Err("not UTF-8 text"));
        let patch = workspace.plan_patch("file", "a", "b", false);
        assert_contains(patch.map(|edit| edit.path), Err("not UTF-8 text"));
    }
}

#[test]
fn a_long_line_that_is_cut_inside_a_character_is_still_utf8() {
    let fixture = Fixture::new();
    fixture.write("file", format!("a{}", "长".repeat(9000)));
    assert!(!fixture.read("file").unwrap().contains("not UTF-8"));
}

#[test]
fn nothing_outside_is_read_or_written() {
    let fixture = Fixture::new();
    let workspace = &fixture.workspace;
    symlink(fixture.absolute("outside.txt"), fixture.path("out")).unwrap();
    symlink("../../../../fleet.toml", fixture.path("config")).unwrap();
    symlink(fixture.top.path(), fixture.path("top")).unwrap();
    symlink("home", fixture.absolute("project/alias")).unwrap();
    let absolute = [
        "outside.txt",
        "project/home/fleet.toml",
        "project/home",
        "project/alias/fleet.toml",
    ];
    let relative = [
        "out",
        "config",
        "top/outside.txt",
        "../../other/notes.txt",
        "..",
        "top/project/home/fleet.toml",
    ];
    let absolute = absolute.map(|path| fixture.absolute(path));
    for path in absolute.iter().map(String::as_str).chain(relative) {
        assert!(fixture.read(path).is_err(), "{path}");
        assert!(workspace.load_file(path, 99).is_err(), "{path}");
        assert!(
            workspace.search("", Some(path), None, 999).is_err(),
            "{path}"
        );
        assert!(workspace.plan_write(path, "").is_err(), "{path}");
    }

    assert_contains(fixture.read("home/fleet.toml"), Err("gateway's own files"));
    assert_contains(
        workspace.search("hidden", None, None, 999),
        Ok("No matches"),
    );
    assert_contains(
        workspace
            .plan_patch("src/main.rs", "main", "x", false)
            .map(|edit| edit.path),
        Err("read-only"),
    );
    let reads_home = Workspace::new(&workspace.home, "x", vec![workspace.home.clone()]);
    assert!(reads_home.read("fleet.toml", None, None, 999).is_err());
}

#[test]
fn a_child_reads_its_parent_and_follows_no_planted_link() {
    let fixture = Fixture::new();
    fixture.write("brief.md", "go");
    let child = fixture.workspace.child("a");
    assert_contains(child.read("brief.md", None, None, 999), Ok("go"));
    assert!(child.plan_write("../../brief.md", "").is_err());
    let grandchild = child.child("b");
    fs::remove_dir_all(fixture.path("delegated")).unwrap();
    symlink(fixture.top.path(), fixture.path("delegated")).unwrap();
    assert_contains(
        grandchild.ensure_exists().map(|()| String::new()),
        Err("delegated is a link"),
    );
    assert!(!fixture.top.path().join("a").exists());
}

#[test]
fn an_edit_names_its_true_target_and_applies_only_to_what_it_saw() {
    let fixture = Fixture::new();
    let workspace = &fixture.workspace;
    let new = workspace
        .plan_write("a/../bin/run.sh", "one\ntwo\n")
        .unwrap();
    assert_eq!((&*new.path, new.changed_lines), ("bin/run.sh", 0));
    assert_contains(workspace.apply(&new), Ok("Created bin/run.sh (2 lines)"));
    assert_contains(workspace.apply(&new), Err("changed meanwhile"));

    fs::set_permissions(fixture.path("bin/run.sh"), Permissions::from_mode(0o750)).unwrap();
    symlink("bin/run.sh", fixture.path("alias")).unwrap();
    let patch = workspace
        .plan_patch(
            fixture.path("alias").to_str().unwrap(),
            "two",
            "2\n3",
            false,
        )
        .unwrap();
    assert_eq!((&*patch.path, patch.changed_lines), ("bin/run.sh", 2));
    assert_eq!(
        patch.diff,
        "--- a/bin/run.sh\n+++ b/bin/run.sh\n@@ -1,2 +1,3 @@\n one\n-two\n+2\n+3\n"
    );
    assert_contains(workspace.apply(&patch), Ok("from line 2 (+2 -1)"));
    let metadata = fixture.path("bin/run.sh").metadata().unwrap();
    assert_eq!(metadata.permissions().mode() & 0o777, 0o750);

    let late = workspace.plan_write("later/file", "x").unwrap();
    symlink("bin", fixture.path("later")).unwrap();
    assert_contains(workspace.apply(&late), Err("later is a link"));
}

#[test]
fn search_skips_ignored_generated_and_binary_files() {
    let fixture = Fixture::new();
    for path in [
        "a.rs",
        "a.log",
        "sub/keep.log",
        "sub/drop.log",
        "sub/b.py",
        ".git/x",
        "node_modules/x",
        "z/keep.log",
    ] {
        fixture.write(path, "x\nneedle\n");
    }
    fixture.write(".gitignore", "*.log\n");
    fixture.write("sub/.gitignore", "!keep.log\n");
    fixture.write("binary", "\0needle");
    let cases = [
        (
            "need+le",
            None,
            None,
            "a.rs:2:needle\nsub/b.py:2:needle\nsub/keep.log:2:needle\n".into(),
        ),
        (
            "needle",
            Some("sub"),
            Some("!*.py"),
            "sub/keep.log:2:needle\n".into(),
        ),
        ("needle", Some("a.log"), None, "a.log:2:needle\n".into()),
        (
            "",
            None,
            Some("*.{rs,py}"),
            format!(
                "a.rs\nsub/b.py\n{}\n",
                fixture.absolute("project/src/main.rs")
            ),
        ),
    ];
    for (pattern, path, glob, expected) in cases {
        assert_eq!(
            fixture.workspace.search(pattern, path, glob, 999),
            Ok(expected)
        );
    }
    fixture.write("many", ("长".repeat(999) + "pin\n").repeat(99));
    assert_contains(
        fixture.workspace.search("pin", None, None, 999),
        Ok("长pin\n[There are more results"),
    );
    assert_contains(
        fixture.workspace.search("(", None, None, 999),
        Err("backslash"),
    );
}

#[test]
fn a_received_file_overwrites_nothing() {
    let fixture = Fixture::new();
    let receive = |name, bytes: &str| {
        fixture
            .workspace
            .save_attachment(name, bytes.as_bytes())
            .unwrap()
    };
    assert_eq!(
        [
            receive("../季度 报告.pdf", "a"),
            receive("季度_报告.pdf", "a")
        ],
        ["inbox/季度_报告.pdf"; 2]
    );
    assert_eq!(
        receive("季度 报告.pdf", "b"),
        "inbox/季度_报告-3e23e816.pdf"
    );
    assert_eq!(
        [receive("..", ""), receive(".gitignore", "")],
        ["inbox/file", "inbox/gitignore"]
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn pages_add_up_to_the_file(text in "([a登🙂 ]{0,20}\n){1,60}", max_chars in 200..400usize) {
        let fixture = Fixture::new();
        fixture.write("f", &text);
        let mut seen = String::new();
        while seen.len() < text.len() {
            let offset = seen.lines().count() + 1;
            let page = fixture.workspace.read("f", Some(offset), None, max_chars).unwrap();
            prop_assert!(page.chars().count() <= max_chars);
            for row in page.split_inclusive('\n') {
                if let Some((_number, line)) = row.split_once('\t') {
                    seen += line;
                }
            }
        }
        prop_assert_eq!(seen, text);
    }

    #[test]
    fn any_name_is_received_into_the_inbox(name in "[./\\\\\0a𠀀 -]{0,200}") {
        let fixture = Fixture::new();
        let path = fixture.workspace.save_attachment(&name, b"x").unwrap();
        prop_assert_eq!(Path::new(&path).parent(), Some(Path::new("inbox")));
        prop_assert_eq!(fixture.workspace.load_file(&path, 1).unwrap().1, b"x");
    }
}
