//! What one run of the checks may and may not learn from another.

use super::*;
use crate::support::poll_until;

fn give_up() -> Action {
    Action::Call("task_block", json!({"reason": "no idea"}))
}

/// Each run adds the name in the file `name` to a kept folder and to the package cache, and prints
/// what it finds there.
#[tokio::test]
async fn what_a_commit_writes_reaches_only_the_commits_that_build_on_it() {
    let mut team = Team::on_green_base().await;
    team.edit("name", "base\n");
    let record = "mkdir -p target; cat name | tee -a target/seen >> $CARGO_HOME/seen; \
                  echo built: $(cat target/seen), cached: $(cat $CARGO_HOME/seen).";
    team.commit("record.sh", record);
    team.set_verify("sh record.sh && sh tests/add.sh");
    team.connect().await;

    team.script_agreeable_bots("echo unmerged > name", "name");
    team.script("ruling", [give_up(), ruling("accept")]);
    team.run_next_task().await.assert_shows(&["BLOCKED"]);
    team.chat.ask("/cancel 1", "Cancelled").await;
    for name in ["merged", "last"] {
        team.script_agreeable_bots(&format!("echo {name} > name"), "name");
        team.run_next_task().await.assert_shows(&["DONE"]);
    }

    let seen = ["base unmerged", "base merged", "base merged last"];
    for (ruling, seen) in team.requests("ruling").iter().zip(seen) {
        ruling.assert_prompt(&[&format!("built: {seen}, cached: {seen}.")], &[]);
    }
}

#[tokio::test]
async fn a_red_base_is_checked_again_for_a_running_task_when_its_settings_are_mended() {
    let mut team = Team::on_green_base().await;
    team.edit("database.env", "");
    team.set_project("copy = 'database.env'");
    team.set_verify("test -s database.env || { echo no-database-$((1 + 1)); exit 1; }");
    team.script("design", [give_up(), design()]);
    team.script("work", [run("echo '# adds' >> add.sh"), submit()]);

    team.start_task().await;
    let blocked = team.expect_stop(&["BLOCKED"]).await;
    team.edit("database.env", "URL=here");
    team.chat.say("/unblock 1").await;
    team.expect_merge_after(blocked.number).await;

    team.requests("design")[0].assert_prompt(&["no-database-2"], &[]);
    team.requests("work")[0].assert_prompt(&[], &["no-database-2"]);
    assert_eq!(team.chat.showing("The base passes its checks now").len(), 1);
}

#[tokio::test]
async fn work_that_is_red_with_its_base_moves_to_a_mended_one() {
    let mut team = Team::new().await;
    team.script_agreeable_bots("", "notes");
    let gate = Gate::default();
    team.script("work", [write("notes", "text").after(&gate), submit()]);

    team.start_task().await;
    team.wait_for_request("work", 0).await;
    team.commit("add.sh", FIXED);
    gate.open();
    team.expect_merge().await;

    team.requests("work")[2].assert_prompt(&["has been mended since"], &[]);
    assert_eq!(team.last_change(), "A\tnotes");
}

/// The test needs a file outside the commit, which appears between its two runs.
#[tokio::test]
async fn everyone_is_told_of_a_commit_that_was_red_and_then_green() {
    let mut team = Team::on_green_base().await;
    let gate = Gate::default();
    let change = "echo 'git rev-parse -q --verify lucky || { echo bad-luck; exit 1; }' >> \
                  tests/add.sh";
    team.script_agreeable_bots(change, "tests/add.sh");
    team.script(
        "work",
        [run(change), submit(), run("true").after(&gate), submit()],
    );

    team.start_task().await;
    team.wait_for_request("work", 2).await;
    team.git(&["tag", "lucky"]);
    gate.open();
    let done = team.expect_merge().await;

    done.assert_shows(&["Flaky", "# An earlier run of the same files", "bad-luck"]);
    team.requests("review")[0].assert_prompt(&["FLAKY", "bad-luck"], &[]);
    assert_eq!(team.chat.showing("The checks are flaky").len(), 1);
}

/// A listed local port is shared under any sandbox. Both commands print the time.
#[tokio::test]
async fn where_ports_are_shared_a_check_waits_for_another_tasks_command() {
    let mut team = Team::on_green_base().await;
    team.set_project("network = ['localhost:5432']");
    team.set_verify("echo time=$(date +%s%N). && sh tests/add.sh");
    let serve = "touch started; until [ -e stop ]; do sleep 0.05; done; sleep 0.5; \
                 echo time=$(date +%s%N).";
    team.script_for_prompt("Task #1", [order(), design(), run(serve), give_up()]);
    team.script("work", [write("add.sh", "echo $(($2 + $1))\n"), submit()]);

    team.start_task().await;
    team.wait_for_request("work", 0).await;
    let started = team.worktree_path("started");
    poll_until("the command to start", async || started.exists()).await;
    team.chat.ask("/task another", "All tests pass.").await;
    std::fs::write(started.with_file_name("stop"), "").unwrap();

    let review = team.wait_for_request("review", 0).await;
    team.chat.shown("BLOCKED").await;
    let time_in = |text: &str| -> u128 {
        let (_, rest) = text.rsplit_once("time=").unwrap();
        rest.split('.').next().unwrap().parse().unwrap()
    };
    let requests = team.requests("work");
    let mut results = requests.iter().flat_map(|request| request.results());
    let served = results.find(|result| result.contains("time="));
    assert!(time_in(&review.new_input()) > time_in(served.unwrap()));
}

#[tokio::test]
async fn a_bot_gets_its_own_copy_of_what_setup_has_made() {
    let mut team = Team::new().await;
    team.edit(".gitignore", "env\n");
    let install = "[ -e env/made ] || { mkdir env; pwd -P > env/path; date +%s%N > env/made; }";
    team.commit("install.sh", install);
    team.set_project("setup = 'sh install.sh'\nkeep = 'env'");
    team.set_verify("echo made=$(cat env/made) && sh tests/add.sh");
    let look = run("[ \"$(cat env/path)\" = \"$(pwd -P)\" ] && echo made=$(cat env/made)");
    team.script(
        "work",
        [look.clone(), run("echo 0 > env/made"), fix(), submit()],
    );
    team.script("review", [look, pass()]);

    team.start_task().await;
    team.expect_merge().await;

    let in_worktree = team.last_result("work", 1);
    let made = in_worktree.trim().lines().last().unwrap();
    assert!(made.starts_with("made="), "{in_worktree}");
    team.requests("review")[0].assert_prompt(&[made], &[]);
    assert!(team.last_result("review", 1).contains(made));
}
