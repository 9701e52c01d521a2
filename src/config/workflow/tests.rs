//! Tests of the errors for invalid workflows, and workflows for the tests of other modules.

use std::path::Path;

use super::*;
use crate::config::Language;
use crate::config::files::{self, PLAYBOOKS};
use crate::config::manual::Keys;

pub fn workflow(text: &str) -> Workflow {
    parse(Path::new("test.toml"), "test", text, Language::English).unwrap()
}

/// The keys of a workflow file. An untagged enum hides those within `parallel` from `Keys::of`, so
/// they are added separately.
pub fn accepted_keys(root: &str) -> Keys {
    Keys::of::<file::WorkflowFile>(root)
        .union(Keys::of::<ChildTaskSpec>(&format!("{root}.stage.parallel")))
}

pub fn built_in(name: &str) -> Workflow {
    workflow(files::built_in(&PLAYBOOKS, &format!("workflows/{name}.toml")).unwrap())
}

/// Has each kind of stage that `trio` and `solo` do not.
pub const PIPELINE: &str = r#"
stage = [
  { name = "research", role = "analyst", submit = "result", hand_off = true },
  { name = "direction", ask = "Is this the direction?", on.deny = ["research"] },
  { name = "halves", parallel = [
    { request = "front end", workflow = "trio" }, { request = "back end", after = [1] }] },
  { name = "notes", role = "writer", submit = "work", writes = ["docs/**"] },
  { name = "verify", check = "verify", on.red = ["notes"] },
  { name = "review", role = "reviewer", submit = "review", on.fail = ["notes"] },
  { name = "merge", merge = true },
]"#;

#[test]
fn each_mistake_names_its_stage_and_its_fix() {
    let mistakes = [
        (
            "on.fail = [\"notes\"]",
            "on.fail = 'notes'",
            "stage.notes`: it is in a loop with no bound",
        ),
        (
            "on.fail = [\"notes\"]",
            "on.fail = ['note']",
            "Did you mean `notes`?",
        ),
        ("on.fail", "on.failed", "no outcome `failed`"),
        (
            "role = \"reviewer\"",
            "role = 'Writer'",
            "stage.review`: the role `writer` would review its own work",
        ),
        (
            "hand_off = true",
            "on.done = 'halves'",
            "stage.direction`: nothing leads",
        ),
        ("on.red = [\"notes\"]", "on.red = 'merge'", "unreviewed"),
        ("on.red = [\"notes\"]", "on.red = 'done'", "unmerged"),
        ("on.red = [\"notes\"]", "unless = 'trivial'", "unverified"),
        (
            "on.deny = [\"research\"]",
            "on.deny = 'review'",
            "before any work",
        ),
        (
            "merge = true",
            "merge = true, when = 'friday'",
            "no fact, option or label `friday`",
        ),
        ("merge = true", "merge = true, ask = 'Sure?'", "exactly one"),
        (
            "merge = true",
            "merge = true, on.done = 'notes'",
            "no outcome `done`",
        ),
        ("name = \"merge\"", "name = 'verify'", "taken"),
        ("after = [1]", "after = [2]", "only earlier"),
        ("role = \"analyst\", ", "", "whose stage"),
        (
            "merge = true",
            "merge = true, gate = { name = 'G', needs = ['OK by writer'] }",
            "no stage gives `OK by writer`",
        ),
        (
            "merge = true",
            "merge = true, label.done = 'CLOSED'",
            "who signs",
        ),
        (
            "merge = true",
            "merge = true, max_lines = 3",
            "`max_lines` is only for",
        ),
        ("hand_off = true", "document = 'spec'", "no document `spec`"),
        (
            "stage = [",
            "documents.spec = '.github/{task}.md'\nstage = [",
            "documents.spec",
        ),
        (
            "stage = [",
            "documents.spec = 'src/{task}.rs'\nstage = [",
            "documents.spec",
        ),
        (
            "stage = [",
            "documents.spec = '{task}/AGENTS.md'\nstage = [",
            "documents.spec",
        ),
        ("check = \"verify\"", "chek = 'verify'", "chek"),
    ];
    for (from, to, expected) in mistakes {
        let error = parse(
            Path::new("site.toml"),
            "site",
            &PIPELINE.replacen(from, to, 1),
            Language::English,
        )
        .unwrap_err()
        .to_string();
        assert!(
            error.starts_with("site.toml") && error.contains(expected),
            "{to}: {error}"
        );
    }
}

#[test]
fn nothing_leads_to_publishing_but_a_leads_consent() {
    let site = files::built_in(&PLAYBOOKS, "workflows/site.toml").unwrap();
    let confirm = "name = \"confirm\"";
    for (from, to) in [
        ("on.deny = [\"launch\", \"launch\"]", "on.deny = 'publish'"),
        (confirm, &format!("{confirm}\nwhen = 'high_risk'")),
    ] {
        let error = parse(
            Path::new("site.toml"),
            "site",
            &site.replacen(from, to, 1),
            Language::English,
        )
        .unwrap_err();
        assert!(
            error.to_string().contains("only a lead can publish"),
            "{error}"
        );
    }
}
