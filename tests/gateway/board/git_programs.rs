//! The programs that git starts: filters, merge drivers and LFS.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::{LEAD, assert_has};

/// Returns the file that only an unconfined program can create, and a script that tries to create
/// it and to print the project's secret.
fn escape_attempt(team: &Team) -> (PathBuf, String) {
    let mark = team.home.path().join("escaped");
    let secret = team.project().join(".env");
    let script = format!("touch {mark:?} 2>/dev/null; cat .env {secret:?} 2>/dev/null\n");
    (mark, script)
}

async fn filters_work_and_stay_confined(sandbox: &str) {
    let mut team = Team::new().await;
    team.use_sandbox(sandbox);
    let (mark, escape_script) = escape_attempt(&team);
    team.commit(".gitignore", ".env\n");
    team.commit(
        "clean.sh",
        &format!("{escape_script}sed 's/^shown/stored/'"),
    );
    team.commit(
        "smudge.sh",
        &format!("{escape_script}sed 's/^stored/shown/'; test -n \"$1\""),
    );
    team.commit("old.txt", "stored before\n");
    team.edit(".env", "the-secret\n");

    // The filter runs from a virtual environment, as it does when a Python tool installs itself.
    let environment = tempfile::tempdir().unwrap();
    let python = environment.path().join("bin/python");
    std::fs::create_dir(environment.path().join("bin")).unwrap();
    std::fs::write(&python, "#!/bin/sh\nexec sh \"$@\"\n").unwrap();
    std::fs::set_permissions(&python, PermissionsExt::from_mode(0o755)).unwrap();
    team.set_git_config(&[
        ("filter.a=b.clean", &format!("{python:?} clean.sh")),
        (
            "filter.a=b.smudge",
            &format!("sh {:?} %f", team.project().join("smudge.sh")),
        ),
        ("filter.a=b.required", "true"),
        ("diff.text.textconv", "sh clean.sh <"),
    ]);

    let file = "it's 100%f.txt";
    let attributes = write(".gitattributes", "*.txt filter=a=b diff=text\n");
    team.script(
        "work",
        [fix(), attributes, write(file, "shown by a bot\n"), submit()],
    );

    team.start_task().await;
    team.expect_merge().await;
    team.wait_until_idle().await;

    assert!(!mark.exists());
    assert_eq!(
        team.git(&["cat-file", "blob", &format!("main:{file}")]),
        "stored by a bot"
    );
    assert_eq!(
        team.home.read(&format!("{PROJECT}/{file}")),
        "shown by a bot\n"
    );
}

#[tokio::test]
#[ignore = "needs Landlock"]
async fn a_filter_works_and_stays_confined_under_landlock() {
    filters_work_and_stay_confined("landlock").await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_filter_works_and_stays_confined_under_bubblewrap() {
    filters_work_and_stay_confined("bubblewrap").await;
}

#[tokio::test]
#[ignore = "needs a sandbox"]
async fn a_filter_that_needs_a_key_commits_nothing_in_the_clear() {
    let mut team = Team::new().await;
    team.use_sandbox("auto");
    team.commit(".gitattributes", "*.secret filter=crypt\n");
    team.home.write("key", "a key");
    let clean = format!("cat {:?} && tr a-z n-za-m", team.home.path().join("key"));
    team.set_git_config(&[("filter.crypt.clean", &clean)]);
    let give_up = Action::Call("task_block", json!({"reason": "no key"}));
    team.script(
        "work",
        [fix(), write("a.secret", "plain"), submit(), give_up],
    );

    team.start_task().await;
    team.expect_stop(&["BLOCKED"]).await;

    assert_has(
        team.requests("work")[3].results()[2],
        &["could not be committed", "failed in the sandbox"],
    );
}

#[tokio::test]
async fn a_merge_driver_does_not_run_and_git_merges_the_lines_itself() {
    let mut team = Team::new().await;
    let (mark, escape_script) = escape_attempt(&team);
    team.commit(".gitattributes", "list merge=own\n");
    team.commit("list", "1\n2\n3\n4\n5\n");
    team.set_git_config(&[("merge.own.driver", &escape_script)]);
    team.script(
        "work",
        [fix(), write("list", "one\n2\n3\n4\n5\n"), submit()],
    );

    team.start_task_and_before_ruling(|team| team.commit("list", "1\n2\n3\n4\nfive\n"))
        .await;
    team.expect_merge().await;

    assert_eq!(team.git(&["show", "main:list"]), "one\n2\n3\n4\nfive");
    assert!(!mark.exists());
}

async fn large_files_work(sandbox: &str) {
    let mut team = Team::new().await;
    team.use_sandbox(sandbox);
    team.git(&["lfs", "install", "--local"]);
    team.git(&["lfs", "track", "*.bin"]);
    team.commit("old.bin", "the old content\n");

    // One file is only on the remote.
    let remote = format!("file://{}/remote.git", team.home.path().display());
    team.git(&["init", "-q", "--bare", "../remote.git"]);
    team.git(&["remote", "add", "origin", &remote]);
    team.commit("theirs.bin", "their content\n");
    team.git(&["push", "-qu", "origin", "main"]);
    team.git(&["reset", "-q", "--hard", "HEAD~"]);
    std::fs::remove_dir_all(team.project().join(".git/lfs")).unwrap();
    team.home.replace(
        "sh tests/add.sh",
        "sh tests/add.sh && grep content old.bin && grep content theirs.bin",
    );

    // The bot points LFS at this listener, and commits a pointer that would need fetching.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let unknown = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{:064}\nsize 5\n",
        1
    );
    let settings = format!("[lfs]\nurl = http://{}/\n", listener.local_addr().unwrap());
    team.script(
        "work",
        [
            run("touch old.bin; git status --short; cat theirs.bin"),
            fix(),
            write("new.bin", "the new content\n"),
            write("unknown.bin", &unknown),
            write(".lfsconfig", &settings),
            submit(),
        ],
    );

    team.start_task().await;
    let asked = team.expect_stop(&[".lfsconfig"]).await;
    team.chat.press(LEAD, &asked, "Allow").await;
    team.expect_merge_after(asked.number).await;

    let seen = team.requests("work")[1].results()[0].to_owned();
    assert!(seen.contains("their content"), "{seen}");
    assert!(!seen.contains("old.bin"), "{seen}");
    assert_eq!(
        team.last_change(),
        "A\t.lfsconfig\nM\tadd.sh\nA\tnew.bin\nA\tunknown.bin"
    );
    assert_has(
        &team.git(&["show", "main:new.bin"]),
        &["oid sha256:", "size 16"],
    );
    assert_eq!(
        team.home.read(&format!("{PROJECT}/new.bin")),
        "the new content\n"
    );
    assert!(
        listener.accept().is_err(),
        "git connected to the address that the bot gave"
    );
}

#[tokio::test]
#[ignore = "needs git-lfs and Landlock"]
async fn lfs_works_under_landlock() {
    large_files_work("landlock").await;
}

#[tokio::test]
#[ignore = "needs git-lfs and bubblewrap"]
async fn lfs_works_under_bubblewrap() {
    large_files_work("bubblewrap").await;
}

#[tokio::test]
async fn a_change_to_a_file_that_git_obeys_or_runs_needs_a_lead() {
    let mut team = Team::new().await;
    let helper = format!(
        "!sh '{}'",
        team.project().join("scripts/login.sh").display()
    );
    team.set_git_config(&[
        ("include.path", "../team.settings"),
        ("credential.helper", &helper),
    ]);
    team.script(
        "work",
        [
            fix(),
            run("mkdir scripts; echo '# a' | tee team.settings scripts/login.sh"),
            submit(),
        ],
    );
    team.set_project("high_risk = 'nothing'");

    team.start_task().await;
    let card = team.expect_stop(&["scripts/login.sh, team.settings"]).await;
    assert!(card.button("Allow").is_some());
}
