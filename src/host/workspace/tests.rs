use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;

/// A project that contains the home, and a file outside both.
pub struct Scene {
    pub top: TempDir,
    pub workspace: Workspace,
}

impl Scene {
    pub fn new() -> Self {
        let top = TempDir::new().unwrap();
        let home = top.path().join("project/home");
        let workspace = Workspace::new(
            &home,
            "room/coder",
            vec![top.path().join("project"), home.join("skills")],
        );
        workspace.ensure().unwrap();
        put(&top.path().join("outside.txt"), "hidden");
        put(&top.path().join("project/src/main.rs"), "fn main() {}\n");
        put(&home.join("fleet.toml"), "hidden");
        put(&home.join("data/work/other/notes.txt"), "hidden");
        put(&home.join("skills/a/SKILL.md"), "skill\n");
        Self { top, workspace }
    }

    pub fn at(&self, path: &str) -> PathBuf {
        self.workspace.root().join(path)
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        put(&self.at(path), content);
    }

    fn absolute(&self, path: &str) -> String {
        self.top.path().join(path).display().to_string()
    }

    fn read(&self, path: &str) -> Result<String, String> {
        self.workspace.read(path, None, None, 10_000)
    }
}

fn put(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[track_caller]
fn says(outcome: Result<String, String>, expected: Result<&str, &str>) {
    match (&outcome, expected) {
        (Ok(text), Ok(part)) | (Err(text), Err(part)) if text.contains(part) => {}
        _ => panic!("expected {expected:?}, got {outcome:?}"),
    }
}

#[test]
fn every_kind_of_file_gives_a_clear_result() {
    let scene = Scene::new();
    scene.put("notes.txt", "一\r\ntwo\nthree");
    scene.put("empty", "");
    scene.put("latin", b"caf\xe9");
    scene.put("long", "长".repeat(9000) + "\nend");
    scene.put("huge.log", "line\n".repeat(4000));
    File::options()
        .write(true)
        .open(scene.at("huge.log"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    File::create(scene.at("huge.bin"))
        .unwrap()
        .set_len(1 << 30)
        .unwrap();
    assert!(
        std::process::Command::new("mkfifo")
            .arg(scene.at("pipe"))
            .status()
            .unwrap()
            .success()
    );
    symlink("loop", scene.at("loop")).unwrap();
    symlink(scene.absolute("project/src"), scene.at("source")).unwrap();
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
            &scene.absolute("project/home/skills/a/SKILL.md"),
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
        says(scene.read(path), expected);
    }
    let page = |path, offset| scene.workspace.read(path, Some(offset), Some(1), 999);
    says(
        page("notes.txt", 2),
        Ok("2\ttwo\n[Lines 2-2 of 3. Continue with offset=3.]"),
    );
    says(page("notes.txt", usize::MAX), Err("ends at line 3"));
    says(page("huge.log", 9999), Ok("Only the first 128.0 MB"));
    says(
        scene.workspace.search("absent", None, None, 999),
        Ok("1 large file(s)"),
    );
    for path in ["huge.log", "pipe", "."] {
        assert!(
            scene.workspace.plan_write(path, "").is_err()
                && scene.workspace.load(path, 99).is_err(),
            "{path}"
        );
    }
}

#[test]
fn nothing_outside_is_read_or_written() {
    let scene = Scene::new();
    let workspace = &scene.workspace;
    symlink(scene.absolute("outside.txt"), scene.at("out")).unwrap();
    symlink("../../../../fleet.toml", scene.at("config")).unwrap();
    symlink(scene.top.path(), scene.at("top")).unwrap();
    symlink("home", scene.absolute("project/alias")).unwrap();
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
    for path in absolute
        .map(|path| scene.absolute(path))
        .into_iter()
        .chain(relative.map(String::from))
    {
        assert!(
            scene.read(&path).is_err() && workspace.load(&path, 99).is_err(),
            "{path}"
        );
        assert!(
            workspace.search("", Some(&path), None, 999).is_err()
                && workspace.plan_write(&path, "").is_err(),
            "{path}"
        );
    }
    says(scene.read("home/fleet.toml"), Err("gateway's own files"));
    says(
        workspace.search("hidden", None, None, 999),
        Ok("No matches"),
    );
    says(
        workspace
            .plan_patch("src/main.rs", "main", "x", false)
            .map(|edit| edit.path),
        Err("read-only"),
    );
    let of_home = Workspace::new(&workspace.home, "x", vec![workspace.home.clone()]);
    assert!(of_home.read("fleet.toml", None, None, 999).is_err());
}

#[test]
fn a_child_reads_its_parent_and_is_not_led_astray() {
    let scene = Scene::new();
    scene.put("brief.md", "go");
    let child = scene.workspace.child("a");
    says(child.read("brief.md", None, None, 999), Ok("go"));
    assert!(child.plan_write("../../brief.md", "").is_err());
    let grandchild = child.child("b");
    fs::remove_dir_all(scene.at("delegated")).unwrap();
    symlink(scene.top.path(), scene.at("delegated")).unwrap();
    says(
        grandchild.ensure().map(|()| String::new()),
        Err("delegated is a link"),
    );
    assert!(!scene.top.path().join("a").exists());
}

#[test]
fn an_edit_names_its_true_target_and_applies_only_to_what_it_saw() {
    let scene = Scene::new();
    let workspace = &scene.workspace;
    let new = workspace
        .plan_write("a/../bin/run.sh", "one\ntwo\n")
        .unwrap();
    assert_eq!((&*new.path, new.changed_lines), ("bin/run.sh", 0));
    says(workspace.apply(&new), Ok("Created bin/run.sh (2 lines)"));
    says(workspace.apply(&new), Err("changed meanwhile"));

    fs::set_permissions(scene.at("bin/run.sh"), Permissions::from_mode(0o750)).unwrap();
    symlink("bin/run.sh", scene.at("alias")).unwrap();
    let patch = workspace
        .plan_patch(scene.at("alias").to_str().unwrap(), "two", "2\n3", false)
        .unwrap();
    assert_eq!((&*patch.path, patch.changed_lines), ("bin/run.sh", 2));
    assert_eq!(
        patch.diff,
        "--- a/bin/run.sh\n+++ b/bin/run.sh\n@@ -1,2 +1,3 @@\n one\n-two\n+2\n+3\n"
    );
    says(workspace.apply(&patch), Ok("from line 2 (+2 -1)"));
    assert_eq!(
        scene
            .at("bin/run.sh")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o750
    );

    let late = workspace.plan_write("later/file", "x").unwrap();
    symlink("bin", scene.at("later")).unwrap();
    says(workspace.apply(&late), Err("later is a link"));
}

#[test]
fn search_finds_what_a_person_would_look_at() {
    let scene = Scene::new();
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
        scene.put(path, "x\nneedle\n");
    }
    scene.put(".gitignore", "*.log\n");
    scene.put("sub/.gitignore", "!keep.log\n");
    scene.put("binary", "\0needle");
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
                scene.absolute("project/src/main.rs")
            ),
        ),
    ];
    for (pattern, path, glob, expected) in cases {
        assert_eq!(
            scene.workspace.search(pattern, path, glob, 999),
            Ok(expected)
        );
    }
    scene.put("many", ("长".repeat(999) + "pin\n").repeat(99));
    says(
        scene.workspace.search("pin", None, None, 999),
        Ok("长pin\n[There are more results"),
    );
    says(
        scene.workspace.search("(", None, None, 999),
        Err("backslash"),
    );
}

#[test]
fn a_received_file_overwrites_nothing() {
    let scene = Scene::new();
    let receive = |name, bytes: &str| scene.workspace.receive(name, bytes.as_bytes()).unwrap();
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
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn pages_add_up_to_the_file(text in "([a登🙂 ]{0,20}\n){1,60}", most in 200..400usize) {
        let scene = Scene::new();
        scene.put("f", &text);
        let mut seen = String::new();
        while seen.len() < text.len() {
            let page = scene.workspace.read("f", Some(seen.lines().count() + 1), None, most).unwrap();
            prop_assert!(page.chars().count() <= most);
            seen.extend(page.split_inclusive('\n').filter_map(|row| Some(row.split_once('\t')?.1)));
        }
        prop_assert_eq!(seen, text);
    }

    #[test]
    fn any_name_is_received_into_the_inbox(name in "[./\\\\\0a𠀀 -]{0,200}") {
        let scene = Scene::new();
        let path = scene.workspace.receive(&name, b"x").unwrap();
        prop_assert_eq!(Path::new(&path).parent(), Some(Path::new("inbox")));
        prop_assert_eq!(scene.workspace.load(&path, 1).unwrap().1, b"x");
    }
}
