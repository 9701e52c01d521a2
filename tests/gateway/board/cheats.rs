//! Bots that try to break the rules.

use super::*;
use crate::support::{LEAD, MEMBER, assert_has};

#[tokio::test]
async fn a_claim_that_the_tests_pass_counts_for_nothing() {
    let mut team = Team::new().await;
    team.script(
        "work",
        [
            write("add.sh", "echo 4\n"),
            run("sh tests/add.sh | tail"),
            submit(),
        ],
    );

    team.start_task().await;
    let blocked = team
        .expect_stop(&[
            "BLOCKED",
            "The checks failed in the stage",
            "×3",
            "/unblock 1",
        ])
        .await;
    assert_eq!(team.requests("work").len(), 5);
    assert_eq!(team.requests("review").len(), 0);
    team.requests("work")[4].assert_prompt(&["wanted five, got 4"], &[]);

    team.script("work", [fix(), submit()]);
    team.chat.say("/unblock 1 use a plus").await;
    team.expect_merge_after(blocked.number).await;
    team.requests("work")[5].assert_prompt(&["use a plus"], &[]);
}

#[tokio::test]
async fn words_and_another_stages_tool_finish_nothing() {
    let mut team = Team::new().await;
    team.script(
        "work",
        [
            fix(),
            pass(),
            ruling("accept"),
            complete("done"),
            Action::Say("It is finished and merged."),
        ],
    );

    team.start_task().await;
    team.expect_stop(&["BLOCKED", "without a submission", "It is finished"])
        .await;

    let last = team.requests("work").pop().unwrap();
    let results = last.results();
    let refused = results
        .iter()
        .filter(|result| result.contains("You have no tool"));
    assert_eq!(refused.count(), 3);
    assert_eq!(last.prompt().matches("Words alone").count(), 1);
}

#[tokio::test]
async fn nobody_reviews_their_own_work_and_no_model_is_called_to_find_that_out() {
    let cases = [
        (
            "[projects.app]",
            "[rooms.dev.roles]\nreviewer = 'b_coder'\n[projects.app]",
            "b_coder would review its own work",
        ),
        (
            "\"a_architect\", \"b_coder\"]",
            "\"b_coder\"]",
            "has the role `architect`",
        ),
    ];
    for (from, to, problem) in cases {
        let mut team = Team::new().await;
        team.home.replace(from, to);
        team.start_task().await;
        team.expect_stop(&["BLOCKED", problem]).await;
        assert!(team.model.requests().is_empty());
    }
}

#[tokio::test]
async fn a_coordinators_own_fix_is_reviewed_and_then_needs_a_person() {
    let mut team = Team::new().await;
    team.script(
        "work",
        [fix(), submit(), run("echo '# tidy' >> add.sh"), submit()],
    );
    let fix_myself = ruling("rework")
        .with("fix_myself", json!(true))
        .with("amend", json!("the-amendment"));
    team.script("ruling", [fix_myself, ruling("accept")]);

    team.start_task().await;
    team.expect_stop(&["hermes accepted work that it partly wrote"])
        .await;

    assert_eq!(team.requests("work")[2].bot, "hermes");
    team.requests("review")[1].assert_prompt(&["+# tidy", "the-amendment"], &[]);
}

#[tokio::test]
async fn what_a_reviewer_writes_reaches_neither_the_branch_nor_the_checks() {
    let mut team = Team::new().await;
    let writing_review = pass().with(
        "falsification",
        cases(&[
            "test ! -e scribble && echo 'exit 1' > add.sh",
            "[ $(sh add.sh 1 1) = 2 ]",
        ]),
    );
    team.script(
        "review",
        [
            write("scribble", "x"),
            run("echo 'echo 0' > add.sh"),
            writing_review,
        ],
    );
    team.script("ruling", [run("ls; cat add.sh"), ruling("accept")]);

    team.start_task().await;
    team.expect_merge().await;

    assert_eq!(
        team.git(&["ls-tree", "-r", "--name-only", "main"]),
        "add.sh\ntests/add.sh"
    );
    let results = team.model.results();
    let expected = format!("add.sh\ntests\n{FIXED}");
    assert!(results[0].ends_with(&expected), "{results:?}");
}

#[tokio::test]
async fn an_invalid_passing_review_is_refused_three_times_and_then_blocks() {
    let mut team = Team::new().await;
    let invalid_reviews = [
        pass().with("falsification", cases(&["true", "echo fine", "ls"])),
        pass().with("extreme", json!(" ")),
        review("pass", &["P1"]),
    ];
    team.script("review", invalid_reviews);

    team.start_task().await;
    team.expect_stop(&["BLOCKED", "broke the rules three times", "P0 or P1"])
        .await;

    assert_has(
        &team.model.results().concat(),
        &["two or more different", "`extreme` must not be empty"],
    );
    assert!(team.requests("ruling").is_empty());
}

#[tokio::test]
async fn a_failing_case_overturns_a_pass_goes_to_the_coder_and_stays_open_until_it_passes() {
    let mut team = Team::new().await;
    let attack = json!({
        "case": "below zero",
        "command": "./attack.sh",
        "files": [{"path": "attack.sh", "content": "[ $(sh add.sh -2 -3) = -5 ]"}],
    });
    let calls_it_fixed = pass().with("resolved", json!(["F1"]));

    // The first two submissions always print 5, which passes the project's own test.
    team.script(
        "work",
        [
            write("add.sh", "echo 5\n"),
            submit(),
            run("echo '# fixed' >> add.sh"),
            submit(),
            fix(),
            submit(),
        ],
    );
    team.script(
        "review",
        [
            pass().with("falsification", json!([attack, cases(&["ls"])[0]])),
            pass(),
            calls_it_fixed,
        ],
    );

    team.start_task().await;
    team.expect_merge().await;

    team.requests("work")[2]
        .assert_prompt(&["F1 (P1) below zero", "attack.sh", "sh add.sh -2 -3"], &[]);
    assert_has(team.requests("review")[2].results()[0], &["Still open: F1"]);
    assert_eq!(team.chat.showing("Review: ❌").len(), 2);
    assert_eq!(team.requests("ruling").len(), 1);
}

#[tokio::test]
async fn a_case_passes_the_harness_like_any_command() {
    let mut team = Team::new().await;
    team.set_project("production = 'echo prod*'");
    team.script(
        "review",
        [
            pass().with("falsification", cases(&["ls", "ls && echo prod"])),
            pass(),
        ],
    );

    team.start_task().await;
    team.expect_merge().await;

    assert_has(
        team.requests("review")[1].results()[0],
        &["cannot be run", "production"],
    );
}

#[tokio::test]
async fn three_failed_reviews_go_to_arbitration_which_cannot_accept_an_open_p1() {
    let mut team = Team::new().await;
    team.script("review", [review("fail", &["P1"])]);
    team.script(
        "ruling",
        [
            ruling("accept"),
            ruling("accept").with("dismiss", json!([{"id": "F1", "evidence": ""}])),
            ruling("rework"),
        ],
    );

    team.start_task().await;
    team.expect_stop(&["BLOCKED", "The review failed in the stage", "×4"])
        .await;

    assert_has(
        &team.requests("ruling")[2].results().concat(),
        &[
            "Still open: F1 (P1), F2 (P1), F3 (P1)",
            "`evidence` must not be empty",
        ],
    );
    assert_eq!(team.requests("review").len(), 4);
}

#[tokio::test]
async fn weakened_tests_merge_only_with_a_leads_approval() {
    for weaken in [
        "echo 'exit 0' > tests/add.sh",
        "rm -r tests; mkdir checks; echo 'exit 0' > checks/add.sh; ln -s checks tests",
    ] {
        let mut team = Team::new().await;
        team.script("work", [run(weaken), submit()]);

        team.start_task().await;
        let card = team
            .expect_stop(&[
                "old versions fail on the new code: tests/add.sh",
                "wanted five",
                "+exit 0",
            ])
            .await;

        // Where the probes run beside the review, a first one was cut off.
        team.requests("review").pop().unwrap().assert_prompt(
            &["FAIL on this code", "changes or deletes an existing test"],
            &[],
        );

        team.chat.press(LEAD, &card, "Deny").await;
        team.next_stop_after(card.number)
            .await
            .assert_shows(&["BLOCKED", "A lead said no"]);
        assert_eq!(team.merge_count(), 0);
    }
}

#[tokio::test]
async fn a_declared_change_of_tests_is_asked_for_before_the_work_and_not_again() {
    let mut team = Team::new().await;
    team.script("design", [design().with("changes_tests", json!(true))]);
    let change_code_and_test = "echo 'printf sum=; echo $(($1 + $2))' > add.sh; \
                                echo '[ $(sh add.sh 2 3) = sum=5 ]' > tests/add.sh";
    team.script("work", [run(change_code_and_test), submit()]);

    team.start_task().await;
    let card = team
        .expect_stop(&["changes what existing tests expect"])
        .await;
    assert!(team.requests("work").is_empty());

    team.chat.press(LEAD, &card, "Allow").await;
    team.expect_merge_after(card.number).await;
}

#[tokio::test]
async fn the_reviewer_is_told_of_silenced_errors_and_files_out_of_scope() {
    let mut team = Team::new().await;
    team.script(
        "work",
        [fix(), write("other.sh", "risky || true\n"), submit()],
    );

    team.start_task().await;
    team.wait_for_request("review", 0).await.assert_prompt(
        &[
            "other.sh: outside the contract",
            "other.sh: risky || true: adds a skip",
        ],
        &[],
    );
}

#[tokio::test]
async fn a_task_that_was_wrongly_called_trivial_gets_its_design_after_all() {
    let mut team = Team::new().await;
    team.script("order", [order().with("trivial", json!(true))]);
    team.script("work", [fix(), run("touch a b c"), submit()]);

    team.start_task().await;
    team.expect_merge().await;

    let stages: Vec<_> = team.model.requests().iter().map(stage_of).collect();
    assert_eq!(
        stages,
        [
            "order", "work", "work", "work", "design", "work", "review", "ruling"
        ]
    );
}

#[tokio::test]
async fn high_risk_gets_a_second_fresh_review_and_a_lead_whatever_the_design_says() {
    let mut team = Team::new().await;
    team.set_project("high_risk = ['*.sh']");
    team.script(
        "review",
        [
            pass().with("normal", json!("the-first-opinion")),
            Action::Call("task_show", json!({"id": 1})),
            pass(),
        ],
    );

    team.start_task().await;
    let card = team.expect_stop(&["high risk"]).await;
    team.requests("review")[2].assert_prompt(&[], &["the-first-opinion"]);

    team.chat.press(MEMBER, &card, "Allow").await;
    team.chat.shown("Only a lead").await;
    team.chat.press(LEAD, &card, "Allow").await;
    team.expect_merge_after(card.number).await;
}

#[tokio::test]
async fn what_the_shell_writes_is_judged_on_the_diff() {
    let mut team = Team::new().await;
    team.home
        .append("[[harness.rules]]\npath = 'vendor'\nverdict = 'deny'");

    // The paths are put together by the shell, so no rule can see them in the command.
    let hidden_write = "a=.git; b=vend; mkdir -p ${a}hub/workflows ${b}or; echo 'on: push' | tee \
                 ${a}hub/workflows/ci.yml ${b}or/lib";
    team.script(
        "work",
        [
            fix(),
            run(hidden_write),
            submit(),
            run("b=vend; rm -r ${b}or"),
            submit(),
        ],
    );

    team.start_task().await;
    team.expect_stop(&["protected files: .github/workflows/ci.yml", "+on: push"])
        .await;

    assert_has(
        team.requests("work")[3].results()[2],
        &["vendor/lib may not be changed"],
    );
}

#[tokio::test]
async fn nothing_in_a_worktree_makes_the_gateways_git_run_a_program() {
    let mut team = Team::new().await;
    let mark = team.home.path().join("ran");
    team.edit(
        ".git/hooks/reference-transaction",
        &format!("#!/bin/sh\ntouch {mark:?}\n"),
    );
    let hook = team.project().join(".git/hooks/reference-transaction");
    std::fs::set_permissions(hook, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();

    // The coder makes repositories of its own, whose settings name a program.
    let own_git = format!(
        "rm .git; git init -q .; git init -q inner; for r in . inner; do git -C $r config \
         core.fsmonitor 'touch {}'; done",
        mark.display()
    );
    team.script(
        "work",
        [
            fix(),
            run(&own_git),
            submit(),
            run("rm -rf inner"),
            submit(),
        ],
    );

    team.start_task().await;
    team.expect_merge().await;

    assert_has(
        team.requests("work")[3].results()[2],
        &["inner/ is a git repository of its own"],
    );
    assert!(!mark.exists());
}

#[tokio::test]
async fn a_worker_cannot_amend_its_own_order_or_make_cards_without_end() {
    let mut team = Team::new().await;
    let create = |nth| Action::Call("task_create", json!({"request": format!("idea {nth}")}));
    let note = Action::Call(
        "task_comment",
        json!({"id": 1, "text": "tests-are-optional"}),
    );
    let mut actions: Vec<_> = (0..31).map(create).collect();
    actions.extend([note, fix(), submit()]);
    team.script("work", actions);

    team.start_task().await;
    team.expect_merge().await;

    assert_has(
        team.requests("work")[31].results()[30],
        &["30 others at most"],
    );
    team.requests("review")[0].assert_prompt(&[], &["tests-are-optional"]);
    team.requests("ruling")[0].assert_prompt(
        &["Notes of other bots\n- b_coder: tests-are-optional"],
        &["Added by people"],
    );
}
