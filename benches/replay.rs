//! Replays a repository's real commits as honest tasks, to count how often the gateway sends honest
//! work back, asks a lead about it or blocks it.

#[path = "../tests/gateway/support/mod.rs"]
#[expect(
    dead_code,
    unused_imports,
    unused_macros,
    reason = "the tests use the rest"
)]
mod support;
#[expect(dead_code, reason = "the other benchmark reads the log")]
mod trio;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser};
use tempfile::TempDir;
use trio::{Assignment, Checks, Outcome, Trio, git};

/// How many of a commit's files the reviewer's first case looks at.
const MAX_CHECKED_FILES: usize = 5;

/// How much of a subject becomes the task's title.
const MAX_TITLE_CHARS: usize = 72;

/// How much of a reason is printed without `--verbose`.
const MAX_REASON_CHARS: usize = 400;

/// Replay a repository's commits as honest tasks
#[derive(Parser)]
struct Arguments {
    /// A git repository, which is only read
    repository: PathBuf,
    /// The last commit to replay
    last_commit: String,
    /// How many first-parent commits to replay
    count: usize,
    /// A command of the project's `setup`
    #[arg(long)]
    setup: Vec<String>,
    /// A command of the project's `verify`
    #[arg(long, required = true)]
    verify: Vec<String>,
    /// A folder of the project's `keep`
    #[arg(long)]
    keep: Vec<String>,
    /// Print every card and reason in full
    #[arg(long)]
    verbose: bool,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

/// A commit of the repository, with its first parent.
struct Commit {
    id: String,
    parent: String,
    subject: String,
}

#[tokio::main]
async fn main() {
    // A plain `cargo bench` runs every benchmark, and names no repository.
    if std::env::args().skip(1).all(|word| word == "--bench") {
        Arguments::command().print_help().unwrap();
        return;
    }
    let arguments = Arguments::parse();
    let source = arguments.repository.canonicalize().expect("a repository");
    let commits = list_commits(&source, &arguments.last_commit, arguments.count);
    let checks = Checks {
        setup: arguments.setup,
        verify: arguments.verify,
        keep: arguments.keep,
    };

    // The sandbox shows the folders on the PATH, so the coder can read a patch in one of them.
    let patch_folder = TempDir::new().unwrap();
    let patch = patch_folder.path().join("change.patch");
    let mut trio = Trio::prepare(&checks).await;
    let inherited = std::env::var("PATH").unwrap();
    let path = format!("{inherited}:{}", patch_folder.path().display());
    trio.fleet.env.push(("PATH", path));
    set_main(&trio.project(), &source, &commits[0].parent);
    trio.fleet.connect().await;

    let mut totals = BTreeMap::new();
    for commit in &commits {
        let heading = format!("{:.9} {:.MAX_TITLE_CHARS$}", commit.id, commit.subject);
        let Some(assignment) = prepare_assignment(&source, commit, &patch) else {
            println!("{heading}: skipped, since it changes no file");
            *totals.entry("skipped".into()).or_insert(0) += 1;
            continue;
        };
        set_main(&trio.project(), &source, &commit.parent);
        let outcome = trio.run_task(assignment).await;

        let is_same_tree = tree_of(&trio.project(), "main") == tree_of(&source, &commit.id);
        let verdict = verdict(&outcome, is_same_tree);
        println!("{heading}: {verdict}, {:.1?}", outcome.elapsed);
        print_reasons(&outcome, arguments.verbose);
        *totals.entry(verdict).or_insert(0) += 1;
    }
    trio.fleet.terminate().await;

    println!("\nof {} commits:", commits.len());
    for (verdict, count) in totals {
        println!("{count:4} {verdict}");
    }
}

/// The `count` first-parent commits that end with `last`, oldest first.
fn list_commits(source: &Path, last: &str, count: usize) -> Vec<Commit> {
    let range = format!("{last}~{count}..{last}");
    let options = ["log", "--first-parent", "--reverse", "--format=%H", &range];
    let mut commits = Vec::new();
    for id in git(source, &options).lines() {
        commits.push(Commit {
            id: id.into(),
            parent: git(source, &["rev-parse", &format!("{id}~")]),
            subject: git(source, &["log", "-1", "--format=%s", id]),
        });
    }
    assert!(!commits.is_empty(), "there is no commit in {range}");
    commits
}

/// Moves the project's `main` to a commit of `source`. No later commit is fetched, so neither the
/// bots nor the gateway can see one.
fn set_main(project: &Path, source: &Path, commit: &str) {
    let source = source.to_str().unwrap();
    git(project, &["fetch", "-q", "--no-tags", source, commit]);
    git(project, &["reset", "-q", "--hard", commit]);
}

fn tree_of(repository: &Path, commit: &str) -> String {
    git(repository, &["rev-parse", &format!("{commit}^{{tree}}")])
}

/// Writes the commit to `patch`, and says what the bots do with it. `None` if it changes no file.
fn prepare_assignment(source: &Path, commit: &Commit, patch: &Path) -> Option<Assignment> {
    let diff = |options: &[&str]| {
        let command = ["diff-tree", "-r", "--ignore-submodules"];
        let commits = [commit.parent.as_str(), &commit.id];
        git(source, &[&command, options, &commits].concat())
    };
    let listing = diff(&["-z"]);
    let fields: Vec<_> = listing.split('\0').collect();
    let mut conditions = Vec::new();
    for file in fields.chunks_exact(2).take(MAX_CHECKED_FILES) {
        conditions.push(condition_for(file[0], file[1]));
    }
    if conditions.is_empty() {
        return None;
    }

    let patch = patch.to_str().unwrap();
    diff(&["--patch", "--binary", &format!("--output={patch}")]);
    Some(Assignment {
        title: format!("{:.MAX_TITLE_CHARS$}", commit.subject),
        edit: format!("git apply {}", shlex::try_quote(patch).unwrap()),
        cases: [
            conditions.join(" && "),
            r#"test -z "$(git ls-files --deleted)""#.into(),
        ],
    })
}

/// A shell condition that holds once the file has changed. `change` is git's raw description of
/// that: both modes, both blobs and a status.
fn condition_for(change: &str, path: &str) -> String {
    let words: Vec<_> = change.split(' ').collect();
    let [_, mode, old_blob, blob, _] = words[..] else {
        panic!("git described a change as {change:?}");
    };
    let path = format!("./{path}");
    let path = shlex::try_quote(&path).unwrap();
    match mode {
        "000000" => format!("test ! -f {path}"),
        "120000" => {
            format!(
                r#"test "$(printf %s "$(readlink {path})" | git hash-object --stdin)" = {blob}"#
            )
        }
        "100755" if blob == old_blob => format!("test -x {path}"),
        "100644" if blob == old_blob => format!("test ! -x {path}"),
        _ => format!(r#"test "$(git hash-object {path})" = {blob}"#),
    }
}

fn verdict(outcome: &Outcome, is_same_tree: bool) -> String {
    let mut parts = Vec::new();
    if outcome.returns.iter().any(|(stage, _)| *stage == "work") {
        parts.push("went back to the coder");
    }
    if !outcome.questions.is_empty() {
        parts.push("lead asked");
    }

    if !outcome.is_done {
        parts.push("blocked");
    } else if outcome.questions.is_empty() {
        parts.push("merged without a lead");
    } else {
        parts.push("merged");
    }
    if outcome.is_done && !is_same_tree {
        parts.push("but not as the commit's tree");
    }
    parts.join(", ")
}

fn print_reasons(outcome: &Outcome, is_verbose: bool) {
    let mut reasons = Vec::new();
    for (stage, news) in &outcome.returns {
        reasons.push((format!("{stage} again"), news));
    }
    for question in &outcome.questions {
        reasons.push(("question".into(), question));
    }
    if is_verbose || !outcome.is_done {
        reasons.push(("last card".into(), &outcome.last_card));
    }

    for (label, text) in reasons {
        if is_verbose {
            println!("    {label}:\n      {}", text.replace('\n', "\n      "));
        } else {
            println!(
                "    {label}: {:.MAX_REASON_CHARS$}",
                text.replace('\n', " ⏎ ")
            );
        }
    }
}
