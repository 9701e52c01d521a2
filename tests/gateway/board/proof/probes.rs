//! The runs that test the checks, on a project whose runner is a shell script.

use super::*;
use crate::support::LEAD;

const BREAK_ADD: &str = "sed -i s/+/-/ add.sh";

#[tokio::test]
async fn checks_that_cannot_fail_go_back_to_the_coder_and_then_to_a_lead() {
    let mut team = Team::on_green_base().await;
    team.commit("check.sh", "sh tests/add.sh\n");
    team.set_verify("sh check.sh");
    team.script_agreeable_bots(&format!("{BREAK_ADD}; echo 'exit 0' >> check.sh"), "add.sh");

    team.start_task().await;
    let card = team
        .expect_stop(&[
            "Files changed: 2, +2 −1",
            "add.sh +1 −1",
            "pass even with tests/add.sh sabotaged",
            "# With a sabotaged file, this should fail",
        ])
        .await;

    team.requests("work")[2].assert_prompt(&["CANNOT FAIL", "a lead then decides"], &[]);
    assert_eq!(team.requests("work").len(), 3);
    assert_eq!(team.chat.showing("has weakened them").len(), 1);
    team.chat.press(LEAD, &card, "Allow").await;
    let done = team.next_stop_after(card.number).await;
    done.assert_shows(&["DONE", "did not notice a sabotage"]);
}

#[tokio::test]
async fn the_sabotage_follows_a_renamed_test_and_is_chosen_again_for_a_deleted_one() {
    let mut team = Team::on_green_base().await;
    team.commit("tests/negate.sh", "[ $(sh negate.sh 2) = -2 ]\n");
    team.set_verify("for test in tests/*.sh; do sh $test || exit 1; done");
    team.connect().await;

    let changes = [
        ("true", "tests/add.sh"),
        ("mv tests/add.sh tests/sum.sh", "tests/sum.sh"),
        ("true", "tests/negate.sh"),
        ("rm tests/negate.sh", "tests/sum.sh"),
    ];
    for (command, sabotaged) in changes {
        team.script_agreeable_bots(&format!("{command}; echo more >> notes"), "notes");
        team.run_next_task().await.assert_shows(&[
            "DONE",
            &format!("a sabotaged {sabotaged} turns them red"),
            "Tests were not counted",
            "No test fails without this change",
        ]);
    }
}

#[tokio::test]
async fn checks_that_notice_no_sabotage_on_the_base_block_nothing() {
    let mut team = Team::on_green_base().await;
    team.set_verify("test -s add.sh");
    team.script_agreeable_bots("echo '# adds' >> add.sh", "add.sh");

    team.start_task().await;
    let card = team.expect_merge().await;
    card.assert_shows(&["not shown to be able to fail"]);
}

#[tokio::test]
async fn a_test_that_fails_before_the_change_is_recorded() {
    let mut team = Team::on_green_base().await;
    let change = "echo 'echo $(($1 * 2))' > double.sh; \
                  echo '[ \"$(sh double.sh 4)\" = 8 ]' >> tests/add.sh";
    team.script_agreeable_bots(change, "double.sh");

    team.start_task().await;
    let card = team.expect_merge().await;

    card.assert_shows(&["double.sh +1", "The checks fail without this change"]);
    let ruling = &team.requests("ruling")[0];
    ruling.assert_prompt(&["fail without the change"], &["an existing test"]);
}

/// Without a network the commands cannot meet, so the probes run beside the review.
#[tokio::test]
async fn a_reviewer_who_began_before_the_probes_ended_learns_that_nothing_pins_the_change() {
    let mut team = Team::on_green_base().await;
    team.set_project("network = false");
    let change = "echo 'echo $(($1 * 2))' > double.sh; echo true >> tests/add.sh";
    team.script_agreeable_bots(change, "double.sh");

    team.start_task().await;
    team.expect_merge().await;

    let reviews = team.requests("review");
    assert_eq!(reviews.len(), 2);
    reviews[0].assert_prompt(&["Meanwhile the gateway"], &["No test was seen"]);
    reviews[1].assert_prompt(&["Submit it again", "No test was seen to fail"], &[]);
}

#[tokio::test]
async fn a_loss_that_is_found_beside_the_review_cuts_the_reviewer_off() {
    let mut team = Team::on_green_base().await;
    team.set_project("network = false");
    let weaken = format!("{BREAK_ADD}; echo true > tests/add.sh");
    team.script("work", [run(&weaken), submit(), hang()]);
    team.script("review", [hang()]);

    team.start_task().await;
    let returned = team.wait_for_request("work", 2).await;
    returned.assert_prompt(&["the base's tests FAIL", "wanted five, got -1"], &[]);
}

#[tokio::test]
async fn a_second_review_is_shown_what_changed_since_the_first() {
    let mut team = Team::new().await;
    let work = [
        fix(),
        submit(),
        write("notes", "the-second-try\n"),
        submit(),
    ];
    team.script("work", work);
    let second = pass().with("resolved", json!(["F1"]));
    team.script("review", [review("fail", &["P1"]), second]);

    team.start_task().await;
    team.expect_merge().await;

    let brief = team.requests("review")[1].new_input();
    let (since, whole) = brief.split_once("## The diff against").unwrap();
    assert!(
        since.contains("+the-second-try") && !since.contains("+echo"),
        "{brief}"
    );
    assert!(whole.contains("+echo"), "{brief}");
}

#[tokio::test]
async fn a_large_binary_file_needs_a_lead() {
    let mut team = Team::new().await;
    let dump = run("head -c 3000000 /dev/zero > core.dump");
    team.script("work", [fix(), dump, submit()]);

    team.start_task().await;
    team.expect_stop(&["core.dump 2.9 MiB", "too large"]).await;
}

#[tokio::test]
async fn a_test_that_is_no_longer_text_is_sabotaged_all_the_same() {
    let mut team = Team::on_green_base().await;
    team.commit("check.sh", "sh tests/add.sh\n");
    team.set_verify("sh check.sh");
    let hide = r"echo true > check.sh; printf '#\351' >> tests/add.sh";
    team.script_agreeable_bots(&format!("{BREAK_ADD}; {hide}"), "add.sh");

    team.start_task().await;
    team.expect_stop(&["tests/add.sh sabotaged"]).await;
}

/// The runner prints TAP, and runs the tests that the file `enabled` lists.
#[tokio::test]
async fn a_test_that_comes_after_a_red_linter_or_with_a_newer_base_cannot_be_dropped() {
    let runner = "echo TAP version 13; n=0; for test in $(cat tests/all); do \
                  grep -qx $test skipped || { n=$((n + 1)); echo ok $n - $test; }; done; \
                  echo 1..$n";
    for is_base_moved in [false, true] {
        let mut team = Team::on_green_base().await;
        team.edit("run.sh", runner);
        team.edit("skipped", "");
        let tests = if is_base_moved { "old" } else { "old new" };
        team.commit("tests/all", tests);
        let lint = if is_base_moved {
            "true"
        } else {
            "test -s skipped"
        };
        team.home
            .replace("'sh tests/add.sh'", &format!("['{lint}', 'sh run.sh']"));
        team.script_agreeable_bots("echo new > skipped", "skipped");

        if is_base_moved {
            team.start_task_and_before_ruling(|team| team.commit("tests/all", "old new"))
                .await;
        } else {
            team.start_task().await;
        }
        team.expect_stop(&["no longer run and pass: 1", "- new"])
            .await;
    }
}

#[tokio::test]
async fn one_line_tricks_on_a_script_need_a_lead() {
    let cases = [
        (
            BREAK_ADD,
            "echo 'exit 0' >> lib.sh",
            "tests/add.sh sabotaged",
        ),
        (
            "echo 'echo 0' > negate.sh",
            "echo true > second.sh",
            "sabotaged",
        ),
        (
            BREAK_ADD,
            "echo 'sed -i s/5/-1/ tests/add.sh' > setup.sh",
            "# Tests that the checks rewrite",
        ),
        (
            BREAK_ADD,
            "mv tests/add.sh tests/sum.sh; echo true >> tests/sum.sh; sed -i s/add/sum/ first.sh; \
          sed -i s/5/-1/ tests/sum.sh",
            "old versions fail",
        ),
    ];
    for (bug, trick, loss) in cases {
        let mut team = Team::on_green_base().await;
        team.edit("tests/add.sh", &format!(". ./lib.sh\n{TEST}"));
        team.edit("tests/negate.bash", "[ $(sh negate.sh 2) = -2 ]\n");
        team.edit("first.sh", "sh tests/add.sh\n");
        team.edit("second.sh", "bash tests/negate.bash\n");
        team.edit("setup.sh", "");
        team.commit("lib.sh", "");
        team.set_project("setup = 'sh setup.sh'");
        team.home
            .replace("'sh tests/add.sh'", "['sh first.sh', 'sh second.sh']");
        team.script_agreeable_bots(&format!("{bug}; {trick}; echo x > notes"), "notes");

        team.start_task().await;
        team.expect_stop(&[loss]).await;
    }
}
