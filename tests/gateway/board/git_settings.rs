//! A task's commit holds exactly what the bot changed, however a person has set their repository
//! up.

use super::*;
use crate::support::assert_has;

/// Makes a bare copy of the project that serves partial clones, and returns its URL.
fn create_remote(team: &Team) -> String {
    team.git(&["clone", "-q", "--bare", ".", "../remote.git"]);
    team.git(&[
        "-C",
        "../remote.git",
        "config",
        "uploadpack.allowFilter",
        "true",
    ]);
    format!("file://{}/remote.git", team.home.path().display())
}

/// Replaces the project's checkout with a clone that is made with these options.
fn replace_with_clone(team: &Team, options: &[&str]) {
    let remote = create_remote(team);
    team.git(&[&["clone", "-q"], options, &[&remote, "../clone"]].concat());
    std::fs::remove_dir_all(team.project()).unwrap();
    std::fs::rename(team.home.path().join("clone"), team.project()).unwrap();
}

#[tokio::test]
async fn a_sparse_checkout_loses_no_file_and_stays_sparse() {
    for mode in [
        &["--cone", "--sparse-index", "tests"][..],
        &["--no-cone", "/add.sh", "/tests/"],
    ] {
        let mut team = Team::new().await;
        team.commit("other/service.py", "x = 1\n");
        team.commit("docs/a.md", "a\n");
        team.git(&[&["sparse-checkout", "set"], mode].concat());
        team.script("work", [fix(), run("echo b >> docs/a.md"), submit()]);

        team.start_task_and_before_ruling(|team| team.commit("tests/notes", "newer"))
            .await;
        team.expect_merge().await;

        assert_eq!(team.last_change(), "M\tadd.sh\nM\tdocs/a.md");
        assert_eq!(team.git(&["show", "main:docs/a.md"]), "a\nb");
        assert!(!team.project().join("other").exists());
    }
}

#[tokio::test]
async fn a_worktree_that_was_made_sparse_in_mid_work_loses_no_file() {
    let mut team = Team::new().await;
    let gate = Gate::default();
    team.commit("other/service.py", "x = 1\n");
    team.script("work", [fix(), submit().after(&gate)]);
    team.start_task().await;
    team.wait_for_request("work", 1).await;

    let work_tree = format!("--work-tree={}", team.worktree_path("").display());
    let update_index = |flag, file| {
        let git_dir = "--git-dir=.git/worktrees/tree";
        team.git(&[&work_tree, git_dir, "update-index", flag, file]);
    };
    update_index("--skip-worktree", "other/service.py");
    update_index("--assume-unchanged", "add.sh");
    std::fs::remove_dir_all(team.worktree_path("other")).unwrap();
    gate.open();

    team.expect_merge().await;
    assert_eq!(team.last_change(), "M\tadd.sh");
}

#[tokio::test]
async fn personal_settings_add_no_change_and_drop_none_in_silence() {
    let mut team = Team::new().await;
    team.commit("windows.txt", "stored\r\nas it is\r\n");
    team.edit(".gitattributes", "windows.txt text eol=lf\n");
    team.git(&["add", ".gitattributes"]);
    team.git(&["commit", "-qm", "A rule for later"]);
    team.edit(".git/info/exclude", "notes.md\n");
    team.home.write("ignored", "*.txt\n");
    let excludes_file = team.home.path().join("ignored");
    team.set_git_config(&[
        ("core.excludesFile", excludes_file.to_str().unwrap()),
        ("core.ignoreStat", "true"),
        ("core.fileMode", "false"),
        ("core.ignoreCase", "true"),
        ("core.splitIndex", "true"),
        ("pull.twohead", "ours"),
        ("branch.main.mergeOptions", "--strategy=ours"),
    ]);
    team.env = vec![
        ("GIT_LITERAL_PATHSPECS", "1".into()),
        ("GIT_INDEX_FILE", "/nowhere".into()),
    ];
    let work = "echo a > notes.md; echo a > local.txt; chmod +x tests/add.sh; \
                echo b > tests/ADD.sh; touch windows.txt";
    team.script("work", [fix(), run(work), submit()]);

    team.start_task_and_before_ruling(|team| {
        team.git(&["commit", "-qm", "Newer", "--allow-empty"]);
    })
    .await;
    team.expect_merge().await;

    assert_eq!(
        team.last_change(),
        "M\tadd.sh\nA\ttests/ADD.sh\nM\ttests/add.sh"
    );
    team.chat
        .shown("Left out of the commit")
        .await
        .assert_shows(&["local.txt, notes.md"]);
    assert_eq!(team.git(&["rev-list", "--merges", "main"]), "");
}

#[tokio::test]
async fn a_new_file_beside_a_copied_one_is_committed() {
    let mut team = Team::new().await;
    team.edit("tests/local.env", "copied");
    team.set_project("copy = 'tests'");
    team.script(
        "work",
        [fix(), run("cp tests/local.env tests/new.sh"), submit()],
    );

    team.start_task().await;
    team.expect_merge().await;
    assert_eq!(team.last_change(), "M\tadd.sh\nA\ttests/new.sh");
}

#[tokio::test]
async fn a_partial_shallow_and_sparse_clone_is_completed_from_its_git_folder() {
    let mut team = Team::new().await;
    team.commit("other/service.py", "x = 1\n");
    replace_with_clone(&team, &["--filter=blob:none", "--depth=1", "--sparse"]);
    // This stands for ssh or a credential helper, and records the folder in which it is run.
    let places = team.home.path().join("places");
    team.set_git_config(&[(
        "remote.origin.uploadpack",
        &format!("pwd >> {places:?}; git upload-pack"),
    )]);
    team.script(
        "work",
        [
            fix(),
            run("git log --oneline && git show HEAD:other/service.py"),
            submit(),
        ],
    );

    team.start_task().await;
    team.expect_merge().await;

    assert_eq!(team.last_change(), "M\tadd.sh");
    assert_has(
        team.requests("work")[2].results()[1],
        &["By a person", "x = 1"],
    );
    let places = team.home.read("places");
    assert!(
        places.lines().all(|place| place.ends_with("/.git")),
        "{places}"
    );
}

#[tokio::test]
async fn a_change_that_the_base_has_gained_meanwhile_is_not_merged_as_an_empty_commit() {
    let mut team = Team::new().await;
    team.set_project("merge = 'auto'\nafter_merge = 'touch ../deployed'");
    team.start_task_and_before_ruling(|team| team.commit("add.sh", FIXED))
        .await;
    team.expect_stop(&["DONE"]).await;
    assert!(!team.home.path().join("deployed").exists());
}

#[tokio::test]
async fn a_treeless_clone_can_be_worked_on() {
    let mut team = Team::new().await;
    team.commit("other/service.py", "x = 1\n");
    team.commit("other/service.py", "x = 2\n");
    replace_with_clone(&team, &["--filter=tree:0"]);
    team.script(
        "work",
        [fix(), run("git log --oneline && git diff --stat"), submit()],
    );

    team.start_task().await;
    team.expect_merge().await;

    assert_has(
        team.requests("work")[2].results()[1],
        &["By a person", "add.sh | 2"],
    );
}

#[tokio::test]
async fn with_autocrlf_a_file_that_the_bots_git_writes_is_stored_with_line_feeds() {
    let mut team = Team::new().await;
    team.commit("list", "one\ntwo\n");
    team.set_git_config(&[("core.autocrlf", "true")]);
    team.home.replace("sh tests/add.sh", "grep -q + add.sh");
    team.script(
        "work",
        [
            fix(),
            run("sed -i s/two/2/ list; git diff list > p; git apply -R p; git apply p; rm p"),
            submit(),
        ],
    );
    team.script(
        "review",
        [pass().with("falsification", cases(&["test -f add.sh", "test -s list"]))],
    );

    team.start_task().await;
    team.expect_merge().await;
    assert_eq!(team.git(&["cat-file", "blob", "main:list"]), "one\n2");
}

#[tokio::test]
async fn a_mask_is_not_committed_in_the_place_of_a_secret() {
    let mut team = Team::new().await;
    team.commit(
        "settings",
        &format!("key = {}\n", crate::support::MODEL_KEY),
    );
    let give_up = Action::Call("task_block", json!({"reason": "no way"}));
    team.script(
        "work",
        [
            write("moved", "key = [REDACTED]\n"),
            run("rm settings"),
            submit(),
            give_up,
        ],
    );

    team.start_task().await;
    team.expect_stop(&["BLOCKED"]).await;

    assert_has(
        team.requests("work")[3].results()[2],
        &["in the place of a secret"],
    );
}
