//! Other people's packages, fetched from their registries, from `botfleet setup --yes` to DONE.

use super::*;
use crate::support::{WAIT_TIMEOUT, assert_has, within};

/// A package, and a small feature for it.
struct Package {
    /// Unpacks its source into the folder `source`.
    download: &'static str,
    /// Runs before `botfleet setup`, in the package's folder.
    prepare: &'static str,
    /// What the proposed `setup` has in it.
    proposed: &'static str,
    /// Adds the feature and a test of it.
    change: &'static str,
    /// Succeeds only with the feature.
    feature: &'static str,
}

fn shell(folder: &std::path::Path, script: &str) {
    let mut command = Command::new("sh");
    let output = command.args(["-ec", script]).current_dir(folder).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
}

async fn set_up_and_run_a_task(package: Package) {
    let mut team = Team::new().await;
    team.use_machine_environment();
    let scratch = tempfile::tempdir().unwrap();
    shell(scratch.path(), package.download);
    let source = scratch.path().join("source");
    shell(&source, package.prepare);
    shell(
        &source,
        "git init -q -b main; git add -A; \
         git -c user.name=Lena -c user.email=lena@example.invalid commit -qm Import",
    );

    let fixture_project =
        format!("project = 'app'\n[projects.app]\npath = {PROJECT:?}\nverify = 'sh tests/add.sh'");
    team.home.replace(&fixture_project, "");
    let mut wizard = tokio::process::Command::new(env!("CARGO_BIN_EXE_botfleet"));
    wizard.arg("--home").arg(team.home.path());
    wizard.args([
        "setup",
        "--yes",
        "--no-test",
        "--platform",
        "keep",
        "--repository",
    ]);
    wizard.arg(&source).env_clear().envs(team.env.clone());
    let output = within(WAIT_TIMEOUT * 10, "setup", wizard.output())
        .await
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert_has(&printed, &[package.proposed, "passed in", "Saved"]);

    let feature = package.feature;
    team.script("order", [run(feature), order()]);
    team.script("design", [design().with("files", json!(["**"]))]);
    team.script("work", [run(package.change), run(feature), submit()]);
    let review_cases = cases(&[feature, "git diff --check HEAD~"]);
    team.script(
        "review",
        [run(feature), pass().with("falsification", review_cases)],
    );
    team.start_task().await;
    let is_end = |post: &&Post| post.shows("DONE") || !post.content.pings.is_empty();
    let end = team
        .chat
        .state
        .when(|state| state.posts.iter().find(is_end).cloned());
    let card = within(WAIT_TIMEOUT * 10, "the task's end", end).await;

    card.assert_shows(&["✅ DONE", "Files changed: 2"]);
    assert!(!team.last_result("order", 1).starts_with("Exit code 0"));
    assert_has(&team.last_result("work", 2), &["Exit code 0"]);
    assert_has(&team.last_result("review", 1), &["Exit code 0"]);
}

const ITSDANGEROUS: Package = Package {
    download: "python3 -m pip download -q --no-deps --no-binary itsdangerous itsdangerous==2.2.0; \
               mkdir source; tar xf *.tar.gz -C source --strip-components 1",
    prepare: "",
    proposed: "venv",
    change: r"printf '\n\ndef answer():\n    return 42\n' >> src/itsdangerous/encoding.py;
        printf 'from itsdangerous import encoding\n\n\n%s\n' \
        'def test_answer(): assert encoding.answer() == 42' \
        > tests/test_itsdangerous/test_answer.py",
    feature: ".venv/bin/python -c \
              'from itsdangerous.encoding import answer; assert answer() == 42'",
};

const DEEP_IS: Package = Package {
    download: "npm pack --silent deep-is@0.1.4; \
               mkdir source; tar xf *.tgz -C source --strip-components 1",
    prepare: "",
    proposed: "npm",
    change: r#"echo 'module.exports.answer = 42;' >> index.js;
        echo "require('tape')('answer', t => { t.equal(require('../').answer, 42); t.end(); });" \
        > test/answer.js"#,
    feature: r#"node -e "require('tape'); process.exit(require('./').answer === 42 ? 0 : 1)""#,
};

#[tokio::test]
#[ignore = "needs a sandbox, Python and a registry of packages"]
async fn python_with_pip() {
    set_up_and_run_a_task(ITSDANGEROUS).await;
}

#[tokio::test]
#[ignore = "needs a sandbox, uv and a registry of packages"]
async fn python_with_uv() {
    set_up_and_run_a_task(Package {
        prepare: "uv add -q --no-sync --dev pytest freezegun",
        proposed: "uv sync",
        ..ITSDANGEROUS
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a sandbox, Node.js and a registry of packages"]
async fn node_with_npm() {
    set_up_and_run_a_task(DEEP_IS).await;
}

#[tokio::test]
#[ignore = "needs a sandbox, pnpm and a registry of packages"]
async fn node_with_pnpm() {
    set_up_and_run_a_task(Package {
        prepare: "pnpm install --silent --lockfile-only",
        proposed: "pnpm install",
        ..DEEP_IS
    })
    .await;
}

#[tokio::test]
#[ignore = "needs a sandbox and a registry of crates"]
async fn rust() {
    set_up_and_run_a_task(Package {
        download: "cargo init -q --vcs none --name user; cargo add -q strsim@=0.11.1; \
                   cargo vendor -q; mv vendor/strsim source; \
                   rm Cargo.toml source/.cargo-checksum.json",
        prepare: "",
        proposed: "cargo test",
        change: r"printf '\npub const ANSWER: u8 = 42;\n' >> src/lib.rs;
            printf '#[test]\nfn answer() {\n    assert_eq!(strsim::ANSWER, 42);\n}\n' \
            >> tests/lib.rs",
        feature: "cargo test answer 2>&1 | grep -q '1 passed'",
    })
    .await;
}
