//! Real toolchains, each with a dependency from its registry.

use super::*;
use crate::support::{WAIT_TIMEOUT, within};

/// A project with one bug, and what the bots do about it.
struct RealProject<'a> {
    files: &'a [(&'a str, &'a str)],
    /// The project's `verify` and `setup`, as lines of `fleet.toml`.
    settings: &'a str,
    /// The file that the coder changes, and its new text.
    source_file: &'a str,
    fixed_source: &'a str,
    /// The command with which the reviewer tries to break the fix.
    review_case: &'a str,
    /// What the test runner prints when it passes.
    passed_output: &'a str,
}

async fn run_task_to_done(project: RealProject<'_>) -> Team {
    let mut team = Team::new().await;
    team.use_machine_environment();
    team.home
        .replace("verify = 'sh tests/add.sh'", project.settings);
    for (path, text) in project.files {
        team.commit(path, text);
    }
    team.script(
        "work",
        [write(project.source_file, project.fixed_source), submit()],
    );
    let review_cases = cases(&[project.review_case, "git diff --check HEAD~"]);
    team.script("review", [pass().with("falsification", review_cases)]);

    // Real builds can take longer than the usual waits allow.
    team.start_task().await;
    let is_end = |post: &&Post| post.shows("DONE") || post.shows("BLOCKED");
    let end = team
        .chat
        .state
        .when(|state| state.posts.iter().find(is_end).cloned());
    let card = within(WAIT_TIMEOUT * 8, "the task's end", end).await;

    card.assert_shows(&["DONE", "exit 0"]);
    team.requests("ruling")[0].assert_prompt(&[project.passed_output], &[]);
    let changed_files = team.git(&["show", "--format=", "--name-only", "main"]);
    assert_eq!(changed_files, project.source_file);
    team
}

#[tokio::test]
#[ignore = "needs a sandbox and a registry of crates"]
async fn a_rust_crate_whose_second_build_is_incremental() {
    let manifest = "[package]\n\
                    name = 'sum'\n\
                    version = '0.1.0'\n\
                    edition = '2021'\n\
                    [dependencies]\n\
                    itoa = '1'\n\
                    [workspace]\n";
    let broken =
        "pub fn sum(a: i32, b: i32) -> String { itoa::Buffer::new().format(a - b).into() }\n";
    let test = "#[test]\nfn adds() { assert_eq!(sum::sum(2, 3), \"5\"); }\n";
    let files = [
        ("Cargo.toml", manifest),
        ("src/lib.rs", broken),
        ("tests/sum.rs", test),
    ];

    let team = run_task_to_done(RealProject {
        files: &files,
        settings: "verify = 'cargo test'",
        source_file: "src/lib.rs",
        fixed_source: &broken.replace("a - b", "a + b"),
        review_case: "cargo test --release",
        passed_output: "1 passed",
    })
    .await;

    team.requests("work")[0].assert_prompt(&["Compiling itoa"], &[]);
    let review = team.requests("review")[0].new_input();
    let checks = review.split("The gateway's checks").nth(1).unwrap();
    assert!(!checks.contains("Compiling itoa"), "{review}");
}

#[tokio::test]
#[ignore = "needs a sandbox, Python and a registry of packages"]
async fn a_python_package_with_a_setup() {
    let broken = "import idna\n\n\ndef host(name):\n    return idna.encode(name)\n";
    let test = "from app import host\n\
                \n\
                \n\
                def test_host():\n    assert host('例子.测试') == 'xn--fsqu00a.xn--0zwm56d'\n";
    let files = [
        ("requirements.txt", "idna\npytest\n"),
        ("app.py", broken),
        ("tests/test_app.py", test),
    ];
    let settings = "setup = 'python3 -m venv .venv && .venv/bin/python -m pip install -qr \
                    requirements.txt'\n\
                    keep = '.venv'\n\
                    verify = '.venv/bin/python -m pytest -q'";

    run_task_to_done(RealProject {
        files: &files,
        settings,
        source_file: "app.py",
        fixed_source: &broken.replace("(name)\n", "(name).decode()\n"),
        review_case: ".venv/bin/python -c 'import app; assert app.host(\"a.b\") == \"a.b\"'",
        passed_output: "1 passed",
    })
    .await;
}
