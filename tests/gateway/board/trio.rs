//! The default workflow with honest bots.

use super::*;
use crate::support::{MEMBER, MODEL_KEY, assert_has, eventually, on_both, repository, say};

on_both!(one_sentence_becomes_a_verified_merge);
async fn one_sentence_becomes_a_verified_merge(platform: Platform) {
    let mut team = Team::on(platform).await;
    team.script(
        "work",
        [
            run("echo coder-musing; git log --oneline"),
            fix(),
            submit(),
            run("echo '# zero' >> add.sh"),
            submit(),
        ],
    );
    team.script(
        "review",
        [
            review("fail", &["P3", "P1"]),
            pass().with("resolved", json!(["F2"])),
        ],
    );

    team.connect().await;
    team.chat.say(say("/task 重构加法").by(MEMBER)).await;
    let done = team.expect_merge().await;
    done.assert_shows(&[
        "$ sh tests/add.sh",
        "exit 0",
        &team.git(&["rev-parse", "--short=10", "main"]),
        "Reviewed by a_architect",
    ]);
    assert_eq!(done.content.pings.len(), 1);
    assert!(done.earlier.is_empty());

    // The chat has a card for each step, in order, from the bot that did it.
    let steps = [
        "START",
        "Design",
        "Implementation",
        "Review: ❌",
        "Fix",
        "Review: ✅",
        "Ruling: accept",
    ];
    let cards = steps.map(|step| team.chat.showing(step).remove(0));
    assert!(cards.is_sorted_by_key(|card| card.number));
    assert_eq!(
        cards.each_ref().map(|card| card.account),
        [
            "hermes",
            "a_architect",
            "b_coder",
            "a_architect",
            "b_coder",
            "a_architect",
            "hermes"
        ]
    );
    cards[0].assert_shows(&["the-criterion"]);
    // The worse finding is listed first.
    let failed_review = &cards[3].content.text;
    assert!(failed_review.find("P1 F2") < failed_review.find("P3 F1"));
    assert_eq!(team.chat.showing("📋 #1").len(), 1);
    team.chat.shown("Finished").await;
    team.chat.shown("The base already fails").await;

    // Each bot is told what its stage needs, and the reviewer nothing that the coder said.
    let work = team.requests("work");
    work[0].assert_prompt(
        &[
            "重构加法",
            "the-criterion",
            "the-contract",
            "wanted five, got -1",
        ],
        &[],
    );
    assert_has(work[1].results()[0], &["By a person"]);
    assert!(
        work[3].new_input().find("flaw-P1") < work[3].new_input().find("the-criterion"),
        "the findings come first"
    );
    team.requests("review")[0].assert_prompt(
        &["+echo $(($1 + $2))", "exit 0"],
        &["coder-musing", "All tests pass"],
    );
    team.requests("ruling")[0].assert_prompt(
        &["the-criterion", "sh -n add.sh", "flaw-P1", "resolved"],
        &[],
    );

    // A stage offers only its own tool for submitting.
    for stage in ["order", "design", "work", "review", "ruling"] {
        let requests = team.requests(stage);
        assert!(!requests.is_empty(), "{stage}");
        for request in requests {
            let tools = request.tools();
            let submit_tools = tools.iter().filter(|tool| tool.starts_with("submit_"));
            assert_eq!(submit_tools.count(), 1, "{stage}");
        }
    }

    // The repository is left clean, with the coder as the author.
    assert_eq!(team.git(&["status", "--porcelain"]), "");
    assert_eq!(
        team.git(&["log", "-1", "--format=%an %s"]),
        "b_coder Make it add"
    );
    eventually("the task's branch to go", || {
        team.git(&["branch"]) == "* main"
    })
    .await;
    assert!(!team.worktrees().contains("task/1-"));

    let task_folder = first_entry(&team.home.path().join("data/tasks"));
    let report = std::fs::read_to_string(task_folder.join("report.md")).unwrap();
    assert_has(
        &report,
        &["the-contract", "F2 (P1)", "the-reason-to-accept", "Merged."],
    );
    let listed = team.cli(&["task", "list"]).await.unwrap();
    assert_has(&listed, &["#2 [P3] flaw-P3 [backlog]"]);
}

#[tokio::test]
async fn the_steps_are_labelled_in_chinese() {
    let mut team = Team::new().await;
    team.home.replace("language = \"en\"", "language = 'zh'");
    team.script(
        "work",
        [write("add.sh", "echo 4\n"), submit(), fix(), submit()],
    );

    team.connect().await;
    team.chat.ask("/任务 重构长连接重连模块", "DONE 完成").await;

    for label in [
        "【架构方案】",
        "【代码实现】",
        "【缺陷修复】",
        "【代码复审】",
        "【终审验收】",
    ] {
        assert_eq!(team.chat.showing(label).len(), 1, "{label}");
    }
}

#[tokio::test]
async fn a_discussion_ends_in_one_task_with_what_was_sent_and_bots_then_answer_from_facts() {
    let mut team = Team::new().await;
    let start = |request: &str| Action::Call("task_start", json!({"request": request}));
    team.script(
        "chat",
        [
            start("make it add"),
            start("make it add"),
            Action::Say("started"),
            Action::Say("it is being built"),
        ],
    );
    team.script("work", [run("echo working"), hang()]);

    team.connect().await;
    let log = team
        .chat
        .compose(say("").attaching(Some("crash.log"), "the-stack-trace"));
    team.chat
        .ask(say("refactor the adding").quoting(log.number), "started")
        .await;

    team.wait_for_request("work", 1)
        .await
        .assert_prompt(&["the-stack-trace"], &["refactor the adding"]);
    assert_has(team.requests("chat")[2].results()[1], &["already started"]);
    assert_eq!(
        team.requests("chat").len(),
        3,
        "the others were offered no turn"
    );

    team.chat
        .ask("<@a_architect> how is it going?", "being built")
        .await;
    assert_has(
        &team.requests("chat")[3].new_input(),
        &[
            "#1 Make it add [running; stage build; with b_coder",
            " tokens",
        ],
    );
    team.chat.ask("/board", "#1 Make it add · running").await;
    team.chat.ask("/show #1", "the-criterion").await;
}

#[tokio::test]
async fn an_objection_is_answered_and_ruled_on_before_any_work() {
    let mut team = Team::new().await;
    let objection = Action::Call(
        "task_object",
        json!({"problem": "the-problem", "evidence": "e", "risk": "r", "alternative": "a"}),
    );
    team.script("work", [objection, fix(), submit()]);
    team.script(
        "design",
        [design(), design().with("summary", json!("the-answer"))],
    );

    team.start_task().await;
    team.expect_merge().await;

    assert_eq!(team.chat.shown("the-problem").await.account, "b_coder");
    team.requests("ruling")[0].assert_prompt(&["the-problem", "the-answer"], &[]);
    let second = &team.requests("work")[1];
    assert!(second.new_input().contains("the-reason-to-accept"));
    assert!(!second.tools().contains(&"task_object"));
}

#[tokio::test]
async fn a_rebuttal_that_is_not_accepted_goes_to_the_ruling_with_both_cases() {
    let mut team = Team::new().await;
    let argument = json!([{"id": "f1", "evidence": "the-counter-evidence"}]);
    team.script(
        "work",
        [
            fix(),
            submit(),
            submit().with("rebuttals", argument.clone()),
        ],
    );
    team.script("review", [review("fail", &["P1"]), review("fail", &[])]);
    team.script("ruling", [ruling("accept").with("dismiss", argument)]);

    team.start_task().await;
    team.expect_merge().await;

    team.requests("ruling")[0].assert_prompt(
        &[
            "deadlocked",
            "flaw-P1",
            "The coder's rebuttal: the-counter-evidence",
        ],
        &[],
    );
    assert_eq!(team.requests("review").len(), 2);
}

#[tokio::test]
async fn without_verify_the_work_stays_on_its_branch_as_unverified() {
    let mut team = Team::new().await;
    team.home.replace("verify = 'sh tests/add.sh'", "");
    team.start_task().await;
    let card = team.expect_stop(&["UNVERIFIED", "botfleet/task-1-"]).await;

    assert!(!card.shows("DONE"));
    let task = team.task(1).await;
    assert_eq!(task["state"], "unverified");
    let branch = task["branch"].as_str().unwrap();
    assert_eq!(
        team.git(&["show", &format!("{branch}:add.sh")]),
        FIXED.trim()
    );
}

#[tokio::test]
async fn checks_get_setup_copies_and_variables_on_a_clean_checkout_with_a_lasting_cache() {
    let mut team = Team::new().await;
    team.commit(".gitignore", "local.env\nuntracked\nmade\ntarget\n");
    team.edit("local.env", "copied");
    let verify = "test ! -e untracked && mkdir -p target && echo run >> target/runs && cat \
                  local.env made target/runs && echo $MODE";
    team.home.replace(
        "verify = 'sh tests/add.sh'",
        &format!("verify = ['{verify}', 'sh tests/add.sh']"),
    );
    team.set_project(
        "setup = 'echo set-up > made'\ncopy = 'local.env'\nenv = { MODE = 'under-test' }",
    );
    team.script(
        "work",
        [run("cat made local.env; touch untracked"), fix(), submit()],
    );

    team.start_task().await;
    team.expect_merge().await;

    assert_has(team.requests("work")[1].results()[0], &["set-up\ncopied"]);
    team.requests("ruling")[0].assert_prompt(&["copiedset-up\nrun\nrun\nunder-test"], &[]);
    assert_eq!(
        team.git(&["show", "--format=", "--name-only", "main"]),
        "add.sh"
    );
}

#[tokio::test]
async fn a_chinese_fleet_is_told_in_chinese_why_a_task_is_blocked() {
    let mut team = Team::new().await;
    team.home.replace("language = \"en\"", "language = 'zh'");
    team.script_each_context("work", [run("echo '#' >> add.sh"), submit()]);
    team.start_task().await;

    let blocked = team.chat.shown("BLOCKED").await;
    blocked.assert_shows(&["的检查没有通过（3 次）"]);
    let shown = team.chat.ask("/show 1", "受阻，等待处理").await;
    assert!(!shown.shows("The checks failed"));
    team.chat.ask("/task", "设计、编码、网关测试").await;
}

#[tokio::test]
async fn cards_name_the_project_once_there_are_two() {
    let mut team = Team::new().await;
    team.script("order", [hang()]);
    team.start_task().await;
    assert!(!team.chat.shown("trio · 0 min").await.shows("app ·"));

    let other = repository(&[("a", "")]);
    team.home
        .append(&format!("[projects.other]\npath = {:?}", other.path()));
    team.chat.ask("/reload", "Reloaded").await;
    team.chat.ask("/show 1", "app · trio").await;
    team.chat.ask("/board", " · app · ").await;
}

#[tokio::test]
async fn done_still_counts_a_model_that_was_renamed_meanwhile() {
    let mut team = Team::new().await;
    let gate = Gate::default();
    team.script("design", [design().after(&gate)]);
    team.home.append(&format!(
        "[models.first]\nbase_url = '{}'\nmodel = 'hermes'\napi_key = '{MODEL_KEY}'",
        team.model.url
    ));
    team.connect().await;
    team.chat.ask("/model <@hermes> first", "first").await;
    team.chat.say("/task make add.sh add").await;
    team.wait_for_request("design", 0).await;

    team.home.replace("[models.first]", "[models.second]");
    team.chat.ask("/reload", "Reloaded").await;
    team.chat.ask("/model <@hermes> second", "second").await;
    gate.open();

    let done = team.expect_merge().await;
    done.assert_shows(&["Other models: 99 tokens", "second: 99 tokens"]);
}
