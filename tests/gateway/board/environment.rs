//! What `setup` makes, and how every stage gets a copy of it.

use super::*;
use crate::support::assert_has;

/// Installs a tool that names its checkout by its full path, as an editable install does, and a
/// download in the package cache. No `.gitignore` names `deps`.
const SETUP: &str = r#"setup = '''mkdir -p deps "$XDG_CACHE_HOME" &&
    od -An -N8 -tx8 /dev/urandom > deps/stamp &&
    cp requirements.txt deps/wanted && echo "cat '$PWD'/add.s?" > deps/tool &&
    echo downloaded > "$XDG_CACHE_HOME/download"'''"#;
const LOOK: &str = r#"cat deps/stamp deps/wanted "$XDG_CACHE_HOME/download"; sh deps/tool"#;

async fn team_with_setup() -> Team {
    let team = Team::new().await;
    team.commit("requirements.txt", "old-library\n");
    team.set_project(SETUP);
    team
}

/// The line that differs for each run of `setup`.
fn stamp(result: &str) -> &str {
    result.lines().nth(1).unwrap()
}

#[tokio::test]
async fn every_stage_and_a_chat_get_their_own_copy_of_one_setup() {
    let mut team = team_with_setup().await;
    let spoil = format!("{LOOK}; echo spoiled > deps/stamp");
    team.script("order", [run(&spoil), order()]);
    team.script("design", [run(&spoil), design()]);
    team.script("work", [fix(), run(LOOK), submit()]);
    team.script("review", [run(LOOK), pass()]);
    let check_out = Action::Call("project_checkout", json!({}));
    let look = run(&format!("cd .checkouts/app; {LOOK}"));
    team.script("chat", [check_out, look, Action::Say("it runs")]);
    team.start_task().await;
    team.expect_merge().await;
    team.chat.ask("<@b_coder> does it run?", "it runs").await;

    let first = team.last_result("order", 1);
    for (stage, nth, code) in [
        ("order", 1, BROKEN),
        ("design", 1, BROKEN),
        ("work", 2, FIXED),
        ("review", 1, FIXED),
        ("chat", 2, FIXED),
    ] {
        let result = team.last_result(stage, nth);
        assert_has(&result, &[stamp(&first), "downloaded", code.trim()]);
    }
    assert_eq!(team.last_change(), "M\tadd.sh");
}

#[tokio::test]
async fn a_change_of_dependencies_is_set_up_for_that_task_alone() {
    let mut team = team_with_setup().await;
    team.set_project("merge = 'branch'");
    let change = write("requirements.txt", "new-library\n");
    team.script("work", [fix(), change, submit()]);
    team.script_each_context("order", [run(LOOK), order()]);
    team.script("review", [run(LOOK), pass()]);
    team.start_task().await;
    team.expect_stop(&["DONE"]).await;
    assert_has(&team.last_result("review", 1), &["new-library"]);

    team.script("design", [hang()]);
    team.chat.say("/task another").await;
    team.wait_for_request("order", 3).await;
    let [first, second] = [1, 3].map(|nth| team.last_result("order", nth));
    assert_has(&second, &[stamp(&first), "old-library"]);
}

#[tokio::test]
#[ignore = "needs a sandbox"]
async fn a_setup_that_cannot_work_blocks_with_the_fix_before_any_model_is_called() {
    let mut team = Team::new().await;
    team.use_sandbox("auto");
    // Without checks, nothing else would run `setup` before the first stage.
    team.home.replace("verify = 'sh tests/add.sh'", "");
    let sdk = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let file = sdk.path().join("licence");
    std::fs::write(&file, "the-licence").unwrap();
    team.set_project(&format!("setup = 'cp {} .'", file.display()));
    team.start_task().await;
    let blocked = team
        .expect_stop(&["BLOCKED", "sandbox hides", "`read`"])
        .await;
    assert!(team.model.requests().is_empty());

    team.set_project(&format!("read = {:?}", sdk.path()));
    team.script("order", [run(&format!("cat licence {file:?}")), hang()]);
    team.chat.ask("/reload", "eloaded").await;
    team.chat
        .press(crate::support::LEAD, &blocked, "Go on")
        .await;
    team.wait_for_request("order", 1).await;
    assert_has(&team.last_result("order", 1), &["the-licencethe-licence"]);
}

#[tokio::test]
async fn copy_keeps_links_and_follows_one_that_would_lead_nowhere() {
    let mut team = Team::new().await;
    team.commit(".gitignore", "packages\n.env*\n");
    team.edit("packages/runner/cli", "the-runner");
    team.edit(".env.local", "the-setting");
    team.edit(
        "packages/tool",
        &format!("cat '{}/add.sh'", team.project().display()),
    );
    let link = |target: PathBuf, path: &str| {
        std::os::unix::fs::symlink(target, team.project().join(path)).unwrap();
    };
    link("runner".into(), "packages/relative");
    link(team.project().join("add.sh"), "packages/absolute");
    link(".env.local".into(), ".env");
    team.set_project("copy = ['packages', '.env']");
    let look = "readlink packages/relative; cat packages/absolute .env; sh packages/tool";
    team.script("work", [fix(), run(look), submit()]);
    team.start_task().await;

    team.expect_merge().await;
    assert_has(
        &team.last_result("work", 2),
        &["runner\n", &format!("{FIXED}the-setting{FIXED}")],
    );
}

#[tokio::test]
async fn an_ignored_file_that_setup_misses_is_named() {
    let mut team = Team::new().await;
    team.commit(".gitignore", ".env.test\n");
    team.edit(".env.test", "");
    team.set_project("setup = 'cat .env.test'");
    team.start_task().await;
    team.expect_stop(&["sandbox hides", "app/.env.test", "`copy`"])
        .await;
}

#[tokio::test]
async fn a_chat_gets_no_environment_that_was_made_with_a_secret() {
    let mut team = Team::new().await;
    team.set_project("setup = 'echo x$TOKEN | tr a-z A-Z > login'\nenv = { TOKEN = 'hush-hush' }");
    team.script("order", [run("cat login"), hang()]);
    let check_out = Action::Call("project_checkout", json!({}));
    team.script(
        "chat",
        [
            check_out,
            run("cat .checkouts/app/login"),
            Action::Say("seen"),
        ],
    );
    team.start_task().await;
    team.wait_for_request("order", 1).await;
    team.chat.ask("<@b_coder> look", "seen").await;

    assert_has(&team.last_result("order", 1), &["XHUSH-HUSH"]);
    assert!(team.last_result("chat", 2).ends_with("\nX\n"));
}
