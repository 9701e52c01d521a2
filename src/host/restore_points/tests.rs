//! Saves a real folder, spoils it with a shell command, and restores it.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use tempfile::TempDir;

use super::*;

struct Fixture {
    points: RestorePoints,
    root: PathBuf,
    _folder: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("root");
        fs::create_dir(&root).unwrap();
        let fixture = Self {
            points: RestorePoints {
                folder: folder.path().join("saved"),
                roots: vec![root.clone()],
            },
            root,
            _folder: folder,
        };
        fixture.run(
            "mkdir -p a/b ../outside; echo one > a/b/file; echo x > run; chmod +x run; \
             touch -t 200102030405 a/b/file; ln -s a/b link; echo mine > ../outside/file",
        );
        fixture
    }

    fn run(&self, script: &str) {
        let mut shell = Command::new("sh");
        let status = shell.args(["-ec", script]).current_dir(&self.root).status();
        assert!(status.unwrap().success(), "{script}");
    }

    /// Everything about the files that a build could notice.
    fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let mut pending = vec![self.root.clone()];
        while let Some(path) = pending.pop() {
            let metadata = path.symlink_metadata().unwrap();
            if metadata.is_dir() {
                let entries = path.read_dir().unwrap();
                pending.extend(entries.map(|entry| entry.unwrap().path()));
                lines.push(format!("{path:?}"));
            } else if metadata.is_file() {
                let text = fs::read_to_string(&path).unwrap();
                let time = metadata.modified().unwrap();
                lines.push(format!("{path:?} {text} {time:?} {:o}", metadata.mode()));
            } else {
                lines.push(format!("{path:?} {:?}", path.read_link().ok()));
            }
        }
        lines.sort();
        lines
    }

    fn copy_count(&self) -> usize {
        self.points.folder.join("files").read_dir().unwrap().count()
    }
}

#[test]
fn whatever_a_command_does_is_undone() {
    let fixture = Fixture::new();
    let before = fixture.describe();
    fixture.points.save("clean").unwrap();

    for script in [
        "echo two > a/b/file; touch -t 200102030405 a/b/file",
        "echo new > a/new; mkdir c; mkfifo c/pipe pipe",
        "rm -r a run link",
        "chmod -x run; chmod 0 a/b a",
        "rm -r a/b; ln -s ../../outside a/b",
        "rm link run; mkdir run; ln -s run link",
        "ln a/b/file other; echo two > other",
    ] {
        fixture.run(script);
        fixture.points.restore(Some("clean")).unwrap();
        assert_eq!(fixture.describe(), before, "{script}");
    }
    fixture.run("grep -q mine ../outside/file");
}

#[test]
fn only_what_differs_is_copied_and_the_point_used_longest_ago_goes() {
    let fixture = Fixture::new();
    let points = &fixture.points;
    points.save("base").unwrap();
    fixture.run("rm run");
    points.restore(Some("base")).unwrap();
    let identity = || fixture.root.join("run").metadata().unwrap().ctime_nsec();
    let restored = identity();

    for number in 0..=MAX_POINTS {
        points.restore(Some("base")).unwrap();
        fixture.run(&format!("echo {number} > built"));
        points.save(&number.to_string()).unwrap();
    }

    assert_eq!(identity(), restored);
    assert_eq!(points.names(), ["5", "base", "4", "3", "2"]);
    assert_eq!(fixture.copy_count(), 2 + 4);
    points.restore(Some("2")).unwrap();
    fixture.run("grep -q 2 built");
}

#[test]
fn a_missing_or_damaged_point_leaves_the_folder_empty() {
    for (damage, name) in [
        (":", None),
        (":", Some("other")),
        ("echo '[' > ../saved/points/clean", Some("clean")),
        (
            "rm run; for f in ../saved/files/*; do : > $f; done",
            Some("clean"),
        ),
    ] {
        let fixture = Fixture::new();
        fixture.points.save("clean").unwrap();
        fixture.run(damage);
        fixture.points.restore(name).unwrap();
        assert_eq!(fixture.root.read_dir().unwrap().count(), 0, "{damage}");
    }
}

#[test]
fn an_exported_part_names_its_new_roots_and_undoes_what_was_done_to_it() {
    let mut fixture = Fixture::new();
    let beside = |name: &str| fixture.root.with_file_name(name);
    let new_roots = [beside("new"), beside("new-cache")];
    fixture.points.roots.push(beside("cache"));
    fixture.run(
        "mkdir -p env ../cache/store ../new-cache/store; here=$(pwd -P); cache=${here%/*}/cache; \
         echo \"#!$here/env/python $cache\" > env/script; chmod +x env/script; \
         printf \"\\0$here\" > env/binary; ln -s $cache/store/tool env/link; \
         echo tool > ../cache/store/tool; echo old > ../cache/store/own; \
         echo mine > ../new-cache/store/own",
    );
    let paths = ["env", "a/b/file"].map(String::from);
    fixture.points.save_part("built", &paths).unwrap();
    for number in 0..=MAX_POINTS {
        fixture.points.save(&number.to_string()).unwrap();
    }

    for damage in [
        ":",
        "cd ../new; echo x > env/script; touch env/extra",
        "cd ../new; rm -r env; ln -s ../outside env",
    ] {
        fixture.run(damage);
        let part = fixture.points.open_part("built").unwrap();
        part.export(&new_roots).unwrap();
        fixture.run(
            "cmp env/binary ../new/env/binary; cd ../new; here=$(pwd -P); test -x env/script; \
             grep -qx \"#!$here/env/python $here-cache\" env/script; grep -q tool env/link; \
             test $(readlink env/link) = $here-cache/store/tool; grep -q one a/b/file; \
             grep -q mine ../new-cache/store/own; test ! -e run -a ! -e env/extra; \
             test $(ls ../outside) = file",
        );
    }
}
