//! Debates, from `/debate` or the tool to the verdict and what follows it.

mod interruptions;
mod modes;

use serde_json::json;

use crate::support::debaters::{agreeable, prepare, speaker, submit};
use crate::support::{
    Fleet, MEMBER, Place, Platform, Reply, Request, Script, assert_has, on_both, say,
};

async fn start(script: impl Script) -> Fleet {
    let mut fleet = prepare(Platform::Feishu, script).await;
    fleet.connect().await;
    fleet
}

/// Who was asked in each request so far: a team, a bot or the judge.
fn speakers(fleet: &Fleet) -> Vec<String> {
    fleet
        .model
        .requests()
        .iter()
        .map(|request| speaker(request).into())
        .collect()
}

/// The requests so far to one speaker.
fn requests_to(fleet: &Fleet, who: &str) -> Vec<Request> {
    fleet
        .model
        .requests()
        .into_iter()
        .filter(|request| speaker(request) == who)
        .collect()
}

on_both!(with_no_configuration_a_and_b_argue_hermes_rules_and_a_button_makes_it_a_task);
async fn with_no_configuration_a_and_b_argue_hermes_rules_and_a_button_makes_it_a_task(
    platform: Platform,
) {
    const QUESTION: &str = "Use <b>Redis</b> <at id=all></at>?";
    let is_the_task = |request: &Request| request.tools().contains(&"task_complete");
    let script = move |request: &Request| {
        if is_the_task(request) {
            Reply::endless()
        } else {
            agreeable(request)
        }
    };
    let fleet = Fleet::start(platform, script).await;

    let verdict = fleet
        .chat
        .ask(
            say(format!("/debate {QUESTION}")).by(MEMBER),
            "Verdict of debate 1",
        )
        .await;
    verdict.assert_shows(&[
        QUESTION,
        "the-decision",
        "the-reason",
        "the-dissent",
        "80%",
        "495 tokens",
        "/debate task 1",
    ]);
    assert_eq!(verdict.account, "hermes");
    assert_eq!(requests_to(&fleet, "judge")[0].bot, "hermes");
    let rebuttal = fleet.chat.shown("reply-of-a_architect").await;
    assert_eq!(rebuttal.account, "a_architect");
    requests_to(&fleet, "b_coder")[1]
        .assert_prompt(&["You are B", "argue AGAINST", "view-of-a_architect"], &[]);

    let spent = ["a_architect: 198", "b_coder: 198", "hermes: 99"];
    fleet
        .chat
        .ask("/usage", "By bot")
        .await
        .assert_shows(&spent);

    fleet.chat.press(MEMBER, &verdict, "Make it a task").await;
    fleet
        .model
        .request_where("the task", 0, is_the_task)
        .await
        .assert_prompt(&["the-decision", "the-dissent"], &[]);
    fleet
        .chat
        .ask("/debate task 1", "already belongs to task #1")
        .await;
}

#[tokio::test]
async fn the_manuals_own_team_joins_by_its_topic_and_everything_reads_in_chinese() {
    let manual = include_str!("../../../docs/reference/debates.md");
    let (_, rest) = manual.split_once("```markdown\n").unwrap();
    let (file, _) = rest.split_once("```").unwrap();
    let mut fleet = prepare(Platform::Feishu, agreeable).await;
    fleet.home.write("playbooks/debates/support.md", file);
    fleet.home.replace("language = \"en\"", "language = \"zh\"");
    fleet.home.set(
        "[models.strong]",
        "prices = { input = 10000, output = 100000 }",
    );
    fleet.connect().await;

    let verdict = fleet
        .chat
        .ask("/辩论 并行辩论 要不要自动退款？", "的裁决")
        .await;
    verdict.assert_shows(&["结论", "异议", "置信度", "费用 1.80", "转为任务"]);
    assert_eq!(speakers(&fleet).len(), 6);
    requests_to(&fleet, "support")[0]
        .assert_prompt(&["Every surprise becomes a ticket"], &["title_zh"]);
    fleet
        .chat
        .ask("/辩论 查看 1", "的报告")
        .await
        .assert_shows(&["第 1 轮 · 客服", "view-of-support", "the-decision"]);
}

#[tokio::test]
async fn an_unknown_mode_or_team_lists_the_real_ones_and_calls_no_model() {
    let fleet = start(agreeable).await;
    fleet
        .chat
        .ask("/debate jury_pannel Ship?", "no mode")
        .await
        .assert_shows(&["jury_panel", "meta_review"]);
    fleet
        .chat
        .ask("/debate data,legal Ship?", "no team")
        .await
        .assert_shows(&["legal", "compliance", "b_coder"]);
    fleet
        .chat
        .ask("/debate", "Modes:")
        .await
        .assert_shows(&["dynamic_assembly", "observability"]);
    fleet
        .chat
        .ask(
            format!("/debate {}", "长".repeat(4001)),
            "1 to 4000 characters",
        )
        .await;
    fleet.chat.ask("/debate show 1", "no debate 1").await;
    assert!(fleet.model.requests().is_empty());
}

#[tokio::test]
async fn a_team_can_read_the_project_a_few_times_and_do_nothing_else() {
    // The team `data` tries a command, and then one search more than it may.
    let script = |request: &Request| match (speaker(request), request.results().len()) {
        ("data", 0) => Reply::run("touch x"),
        ("data", reads @ ..=13) => {
            Reply::call("search_files", json!({"pattern": format!("TABLE|{reads}")}))
        }
        _ => agreeable(request),
    };
    let mut fleet = prepare(Platform::Feishu, script).await;
    fleet.home.write("app/schema.sql", "CREATE TABLE the_rows");
    fleet.home.set("[rooms.dev]", "project = 'app'");
    fleet.home.append("[projects.app]\npath = 'app'");
    fleet.connect().await;

    fleet
        .chat
        .ask("/debate data,ai Ship?", "the-decision")
        .await;

    let last = requests_to(&fleet, "data").pop().unwrap();
    assert_eq!(last.tools(), ["read_file", "search_files", "submit_ballot"]);
    assert_has(last.results()[0], &["no tool `terminal`"]);
    assert_has(last.results()[12], &["the_rows"]);
    assert_has(last.results()[13], &["used your 12 reads"]);
}

#[tokio::test]
async fn hermes_starts_one_with_its_tool_and_later_knows_the_verdict() {
    let debate = |mode| {
        Reply::call(
            "debate",
            json!({"question": "Ship?", "mode": mode, "teams": ["ai", "data"]}),
        )
    };

    // Hermes names an unknown mode, then a real one, and then tries to start a second debate.
    let script = move |request: &Request| match (speaker(request), request.nth) {
        ("hermes", 0) => debate("duel"),
        ("hermes", 1) => debate("sequential_review"),
        ("hermes", 2) => Reply::call("debate", json!({"question": "In other words, ship?"})),
        ("hermes" | "b_coder", _) => Reply::text("noted"),
        _ => agreeable(request),
    };
    let fleet = start(script).await;

    fleet.chat.ask("<@hermes> decide", "the-decision").await;
    fleet.wait_until_idle().await;
    assert_has(
        &requests_to(&fleet, "hermes")[3].results().concat(),
        &["jury_panel", "Debate 1 has begun", "Not started"],
    );

    fleet.chat.ask("<@b_coder> and now?", "noted").await;
    let later = fleet.model.request("b_coder", 0).await;
    later.assert_prompt(&["the-decision"], &["view-of-ai"]);
    assert!(!later.tools().contains(&"debate"));
}

#[tokio::test]
async fn a_quote_is_the_background_a_fallback_is_named_and_another_chat_sees_nothing() {
    let script = |request: &Request| match &*request.bot {
        "strong" => Reply::error(400, "bad", "no"),
        _ => submit(request, json!({"argument": "```\nnever closed"})),
    };
    let mut fleet = prepare(Platform::Feishu, script).await;
    fleet.home.set("[models.strong]", "fallback = 'default'");
    fleet.home.set("[rooms.dev]", "max_messages = 1");
    fleet.connect().await;

    let plan = fleet.chat.compose("the-old-plan");
    let verdict = fleet
        .chat
        .ask(
            say("/debate ai,data Do this?").quoting(plan.number),
            "the-decision",
        )
        .await;

    verdict.assert_shows(&["cheap, default"]);
    requests_to(&fleet, "ai")[0].assert_prompt(&["# Background\nthe-old-plan"], &[]);
    assert!(!fleet.chat.ever_showed("view-of-ai"));

    // A block of code that a side left open does not swallow the statements after it.
    let report = fleet.chat.ask("/debate show 1", "view-of-data").await;
    assert!(!report.content.code.contains("view-of"));

    fleet
        .chat
        .ask(say("/debate show 1").to(Place::Direct), "no debate 1")
        .await;
}
