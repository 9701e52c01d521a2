//! A task's commit holds exactly what the bot changed, however a person has set their repository
//! up.

use super::merging::while_it_is_ruled_on;
use super::*;
use crate::support::assert_has;

impl Team {
    /// What the last commit of `main` changed.
    pub(super) fn last_change(&self) -> String {
        self.git(&["diff", "--name-status", "main~", "main"])
    }

    pub(super) fn configure(&self, settings: &[(&str, &str)]) {
        for (key, value) in settings {
            self.git(&["config", key, value]);
        }
    }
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
        team.does("work", [fix(), run("echo b >> docs/a.md"), submit()]);
        while_it_is_ruled_on(&mut team, |team| team.commit("tests/notes", "newer")).await;
        team.is_done().await;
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
    team.does("work", [fix(), submit().after(&gate)]);
    team.begin().await;
    team.reaches("work", 1).await;
    let own = |arguments: &[&str]| {
        let places = [
            format!("--work-tree={}", team.in_worktree("").display()),
            "--git-dir=.git/worktrees/tree".into(),
        ];
        team.git(&[&[places[0].as_str(), &places[1]], arguments].concat())
    };
    own(&["update-index", "--skip-worktree", "other/service.py"]);
    own(&["update-index", "--assume-unchanged", "add.sh"]);
    std::fs::remove_dir_all(team.in_worktree("other")).unwrap();
    gate.open();
    team.is_done().await;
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
    team.configure(&[
        (
            "core.excludesFile",
            team.home.path().join("ignored").to_str().unwrap(),
        ),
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
    let work = r"echo a > notes.md; echo a > local.txt; chmod +x tests/add.sh; echo b > tests/ADD.sh; touch windows.txt";
    team.does("work", [fix(), run(work), submit()]);
    let moves_on = |team: &Team| drop(team.git(&["commit", "-qm", "Newer", "--allow-empty"]));
    while_it_is_ruled_on(&mut team, moves_on).await;
    team.is_done().await;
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
    team.set("copy = 'tests'");
    team.does(
        "work",
        [fix(), run("cp tests/local.env tests/new.sh"), submit()],
    );
    team.begin().await;
    team.is_done().await;
    assert_eq!(team.last_change(), "M\tadd.sh\nA\ttests/new.sh");
}

#[tokio::test]
async fn a_partial_shallow_and_sparse_clone_is_completed_from_its_git_folder() {
    let mut team = Team::new().await;
    team.commit("other/service.py", "x = 1\n");
    team.git(&["clone", "-q", "--bare", ".", "../remote.git"]);
    team.git(&[
        "-C",
        "../remote.git",
        "config",
        "uploadpack.allowFilter",
        "true",
    ]);
    let remote = format!("file://{}/remote.git", team.home.path().display());
    team.git(&[
        "clone",
        "-q",
        "--filter=blob:none",
        "--depth=1",
        "--sparse",
        &remote,
        "../clone",
    ]);
    std::fs::remove_dir_all(team.project()).unwrap();
    std::fs::rename(team.home.path().join("clone"), team.project()).unwrap();
    // It stands for ssh or a credential helper.
    let places = team.home.path().join("places");
    team.configure(&[(
        "remote.origin.uploadpack",
        &format!("pwd >> {places:?}; git upload-pack"),
    )]);
    team.does(
        "work",
        [
            fix(),
            run("git log --oneline && git show HEAD:other/service.py"),
            submit(),
        ],
    );
    team.begin().await;
    team.is_done().await;
    assert_eq!(team.last_change(), "M\tadd.sh");
    assert_has(
        team.asked("work")[2].results()[1],
        &["By a person", "x = 1"],
    );
    assert!(
        team.home
            .read("places")
            .lines()
            .all(|place| place.ends_with("/.git")),
        "{}",
        team.home.read("places")
    );
}

#[tokio::test]
async fn a_change_that_the_base_has_gained_meanwhile_is_not_merged_as_an_empty_commit() {
    let mut team = Team::new().await;
    team.set("merge = 'auto'\nafter_merge = 'touch ../deployed'");
    while_it_is_ruled_on(&mut team, |team| team.commit("add.sh", FIXED)).await;
    team.stops_with(&["DONE"]).await;
    assert!(!team.home.path().join("deployed").exists());
}

#[tokio::test]
async fn a_treeless_clone_can_be_worked_on() {
    let mut team = Team::new().await;
    team.commit("other/service.py", "x = 1\n");
    team.commit("other/service.py", "x = 2\n");
    team.git(&["clone", "-q", "--bare", ".", "../remote.git"]);
    team.git(&[
        "-C",
        "../remote.git",
        "config",
        "uploadpack.allowFilter",
        "true",
    ]);
    let remote = format!("file://{}/remote.git", team.home.path().display());
    team.git(&["clone", "-q", "--filter=tree:0", &remote, "../clone"]);
    std::fs::remove_dir_all(team.project()).unwrap();
    std::fs::rename(team.home.path().join("clone"), team.project()).unwrap();
    team.does(
        "work",
        [fix(), run("git log --oneline && git diff --stat"), submit()],
    );
    team.begin().await;
    team.is_done().await;
    assert_has(
        team.asked("work")[2].results()[1],
        &["By a person", "add.sh | 2"],
    );
}

#[tokio::test]
async fn with_autocrlf_a_file_that_the_bots_git_writes_is_stored_with_line_feeds() {
    let mut team = Team::new().await;
    team.commit("list", "one\ntwo\n");
    team.configure(&[("core.autocrlf", "true")]);
    team.home.replace("sh tests/add.sh", "grep -q + add.sh");
    team.does(
        "work",
        [
            fix(),
            run("sed -i s/two/2/ list; git diff list > p; git apply -R p; git apply p; rm p"),
            submit(),
        ],
    );
    team.does(
        "review",
        [pass().with("falsification", cases(&["test -f add.sh", "test -f list"]))],
    );
    team.begin().await;
    team.is_done().await;
    assert_eq!(team.git(&["cat-file", "blob", "main:list"]), "one\n2");
}

#[tokio::test]
async fn a_mask_is_not_committed_in_the_place_of_a_secret() {
    let mut team = Team::new().await;
    team.commit(
        "settings",
        &format!("key = {}\n", crate::support::MODEL_KEY),
    );
    let gives_up = Move::Call("task_block", json!({"reason": "no way"}));
    team.does(
        "work",
        [
            write("moved", "key = [REDACTED]\n"),
            run("rm settings"),
            submit(),
            gives_up,
        ],
    );
    team.begin().await;
    team.stops_with(&["BLOCKED"]).await;
    assert_has(
        team.asked("work")[3].results()[2],
        &["in the place of a secret"],
    );
}
