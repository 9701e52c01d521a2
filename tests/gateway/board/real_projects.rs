//! Real toolchains, each with a dependency from its registry.

use super::*;
use crate::support::{PATIENCE, within};

async fn takes_it_to_done(
    files: &[(&str, &str)],
    settings: &str,
    [source, fixed, attack]: [&str; 3],
    passed: &str,
) -> Team {
    let mut team = Team::new().await;
    team.in_sandbox("auto");
    team.home.replace("verify = 'sh tests/add.sh'", settings);
    files
        .iter()
        .for_each(|(path, text)| team.commit(path, text));
    // The toolchains and the registries' mirrors are found as they are for a user.
    team.env = std::env::vars()
        .filter(|(name, _)| !name.starts_with("BOTFLEET"))
        .map(|(name, value)| (&*name.leak(), value))
        .collect();
    team.does("work", [write(source, fixed), submit()]).does(
        "review",
        [pass().with("falsification", cases(&[attack, "git diff --check HEAD~"]))],
    );
    team.begin().await;
    let ended = |post: &Post| post.shows("DONE") || post.shows("BLOCKED");
    let card = within(
        PATIENCE * 8,
        "the task's end",
        team.chat
            .wire
            .when(|wire| wire.posts.iter().find(|post| ended(post)).cloned()),
    )
    .await;
    card.assert_shows(&["DONE", "exit 0"]);
    team.asked("ruling")[0].assert_holds(&[passed], &[]);
    assert_eq!(
        team.git(&["show", "--format=", "--name-only", "main"]),
        source
    );
    team
}

#[tokio::test]
#[ignore = "needs a sandbox and a registry of crates"]
async fn a_rust_crate_whose_second_build_is_incremental() {
    let manifest = "[package]\nname = 'sum'\nversion = '0.1.0'\nedition = \
                    '2021'\n[dependencies]\nitoa = '1'\n[workspace]\n";
    let broken =
        "pub fn sum(a: i32, b: i32) -> String { itoa::Buffer::new().format(a - b).into() }\n";
    let test = "#[test]\nfn adds() { assert_eq!(sum::sum(2, 3), \"5\"); }\n";
    let files = [
        ("Cargo.toml", manifest),
        ("src/lib.rs", broken),
        ("tests/sum.rs", test),
    ];
    let fixed = broken.replace("a - b", "a + b");
    let team = takes_it_to_done(
        &files,
        "verify = 'cargo test'",
        ["src/lib.rs", &fixed, "cargo test --release"],
        "1 passed",
    )
    .await;
    team.asked("work")[0].assert_holds(&["Compiling itoa"], &[]);
    let review = team.asked("review")[0].news();
    assert!(
        !review
            .split("The gateway's checks")
            .nth(1)
            .unwrap()
            .contains("Compiling itoa"),
        "{review}"
    );
}

#[tokio::test]
#[ignore = "needs a sandbox, Python and a registry of packages"]
async fn a_python_package_with_a_setup() {
    let broken = "import idna\n\n\ndef host(name):\n    return idna.encode(name)\n";
    let test = "from app import host\n\n\ndef test_host():\n    assert host('例子.测试') == \
                'xn--fsqu00a.xn--0zwm56d'\n";
    let files = [
        ("requirements.txt", "idna\npytest\n"),
        ("app.py", broken),
        ("tests/test_app.py", test),
    ];
    let settings = "setup = 'python3 -m venv .venv && .venv/bin/python -m pip install -qr \
                    requirements.txt'\nkeep = '.venv'\nverify = '.venv/bin/python -m pytest -q'";
    let attack = ".venv/bin/python -c 'import app; assert app.host(\"a.b\") == \"a.b\"'";
    takes_it_to_done(
        &files,
        settings,
        [
            "app.py",
            &broken.replace("(name)\n", "(name).decode()\n"),
            attack,
        ],
        "1 passed",
    )
    .await;
}
