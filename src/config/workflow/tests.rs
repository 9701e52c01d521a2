use super::*;
use crate::config::manual::Keys;

pub fn workflow(text: &str) -> Workflow {
    file::read(Path::new("test.toml"), "test", text).unwrap()
}

/// An untagged enum hides the tables in `parallel` from the walk, so they get one of their own.
pub fn accepted_keys(root: &str) -> Keys {
    Keys::of::<file::File>(root).and(Keys::of::<Branch>(&format!("{root}.stage.parallel")))
}

pub fn built_in(name: &str) -> Workflow {
    workflow(files::built_in(&PLAYBOOKS, &format!("workflows/{name}.toml")).unwrap())
}

/// Has each kind of stage that `trio` and `solo` do not.
pub const PIPELINE: &str = r#"
stage = [
  { name = "research", role = "analyst", submit = "result", hand_off = true },
  { name = "direction", ask = "Is this the direction?", on.deny = ["research"] },
  { name = "halves", parallel = [{ request = "front end", workflow = "trio" }, { request = "back end", after = [1] }] },
  { name = "notes", role = "writer", submit = "work", writes = ["docs/**"] },
  { name = "verify", check = "verify", on.red = ["notes"] },
  { name = "review", role = "reviewer", submit = "review", on.fail = ["notes"] },
  { name = "merge", merge = true },
]"#;

#[test]
fn each_fault_names_its_stage_and_its_fix() {
    let faults = [
        ("on.fail = [\"notes\"]", "on.fail = 'notes'", "stage.notes`: it is in a loop with no bound"),
        ("on.fail = [\"notes\"]", "on.fail = ['note']", "Did you mean `notes`?"),
        ("on.fail", "on.failed", "no outcome `failed`"),
        ("role = \"reviewer\"", "role = 'Writer'", "stage.review`: the role `writer` would review its own work"),
        ("hand_off = true", "on.done = 'halves'", "stage.direction`: nothing leads"),
        ("on.red = [\"notes\"]", "on.red = 'merge'", "unreviewed"),
        ("on.red = [\"notes\"]", "on.red = 'done'", "unmerged"),
        ("on.red = [\"notes\"]", "unless = 'trivial'", "unverified"),
        ("on.deny = [\"research\"]", "on.deny = 'review'", "before any work"),
        ("merge = true", "merge = true, when = 'friday'", "neither a fact"),
        ("merge = true", "merge = true, ask = 'Sure?'", "exactly one"),
        ("merge = true", "merge = true, on.done = 'notes'", "no outcome `done`"),
        ("name = \"merge\"", "name = 'verify'", "taken"),
        ("after = [1]", "after = [2]", "only earlier"),
        ("role = \"analyst\", ", "", "whose stage"),
        ("check = \"verify\"", "chek = 'verify'", "chek"),
    ];
    for (from, to, expected) in faults {
        let error =
            file::read(Path::new("site.toml"), "site", &PIPELINE.replacen(from, to, 1)).unwrap_err().to_string();
        assert!(error.starts_with("site.toml") && error.contains(expected), "{to}: {error}");
    }
}
