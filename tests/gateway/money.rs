//! The ledger and the budgets. The scripted model reports 90 tokens in and 9 out for each call.

use serde_json::json;

use crate::support::scripts::{answer_by_cue, calling};
use crate::support::{Fleet, MEMBER, MODEL_KEY, Platform, Reply, Request, say};

fn write_three_files() -> impl Fn(&Request) -> Reply {
    calling(["a", "b", "c"].map(|path| ("write_file", json!({"path": path, "content": path}))))
}

#[tokio::test]
async fn a_spent_daily_budget_warns_and_pauses_work_across_a_restart_until_it_is_raised() {
    let mut fleet = Fleet::prepare(Platform::Feishu, write_three_files()).await;
    fleet.home.append("[budget]\ndaily_tokens = 240");
    fleet.connect().await;

    let reply = fleet.chat.ask("<@b_coder> go", "is spent").await;
    reply.assert_shows(&["/budget +5M", "00:00"]);

    fleet.crash_and_restart().await;
    fleet.chat.ask("<@hermes> hi", "is spent").await;
    fleet
        .chat
        .ask(say("/budget +5M").by(MEMBER), "Only a lead")
        .await;
    fleet
        .chat
        .ask("/compress <@b_coder>", "Not compressed")
        .await;
    assert_eq!(fleet.model.requests().len(), 3);
    assert_eq!(fleet.chat.showing("% of today's budget").len(), 1);

    fleet.chat.say("/budget +5M").await;
    assert_eq!(fleet.model.request("b_coder", 3).await.results().len(), 3);
    let request = fleet.model.request("hermes", 0).await;
    request.assert_prompt(&["hi"], &[]);
}

#[tokio::test]
async fn one_tasks_cost_is_capped_and_continue_renews_the_cap() {
    let mut fleet = Fleet::prepare(Platform::Feishu, write_three_files()).await;
    // At these prices a call costs 1.80, so the second one spends the task's budget.
    fleet.home.set(
        "[models.b_coder]",
        "prices = { input = 10000, output = 100000 }",
    );
    fleet.home.append("[budget]\ntask_cost = 3");
    fleet.connect().await;

    fleet
        .chat
        .ask("<@b_coder> go", "one task of b_coder (3.00) is spent")
        .await;

    // A larger daily budget does not help.
    fleet.chat.ask("/budget +1M", "Raised").await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.model.requests().len(), 2);

    fleet.chat.ask("/continue", "finished").await;
    let reply = fleet.chat.ask("/usage", "By model").await;
    reply.assert_shows(&["396 tokens", "b_coder: 396, cost 7.20"]);
}

#[tokio::test]
async fn a_dropped_stream_is_charged_by_estimate() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    fleet.chat.say("<@hermes> ponder").await;
    fleet.chat.live_card().await;
    fleet.chat.say("/stop").await;
    fleet
        .chat
        .post_where("the stopped card", |post| {
            post.shows("Stopped") && !post.earlier.is_empty()
        })
        .await;

    let reply = fleet.chat.ask("/usage", "By bot").await;
    reply.assert_shows(&["hermes: "]);
}

#[tokio::test]
async fn a_spent_quota_keeps_the_work_for_another_model() {
    let script = |request: &Request| match &*request.bot {
        "hermes" => Reply::error(402, "insufficient_quota", "Insufficient Balance"),
        _ => answer_by_cue(request),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet
        .chat
        .ask("<@hermes> the-question", "out of credit")
        .await;

    fleet
        .chat
        .ask(say("/model @hermes default").by(MEMBER), "Only a lead")
        .await;
    fleet.chat.ask("/model @hermes nonsense", "one of").await;
    let reply = fleet
        .chat
        .ask("<@b_coder> /model @hermes default", "hermes: default")
        .await;
    assert!(!reply.shows("b_coder: "));

    fleet.chat.ask("/continue", "answer-of-default").await;
    let request = fleet.model.request("default", 0).await;
    request.assert_prompt(&["the-question"], &[]);

    fleet
        .chat
        .ask("/model @hermes reset", "hermes: hermes")
        .await;
}

#[tokio::test]
async fn a_stop_ends_paused_work_too() {
    let mut fleet = Fleet::prepare(Platform::Feishu, write_three_files()).await;
    fleet.home.append("[budget]\ndaily_tokens = 50");
    fleet.connect().await;

    fleet.chat.ask("<@b_coder> go", "is spent").await;
    fleet.chat.say("/stop").await;
    fleet.chat.ask("/budget +1M", "Raised").await;
    fleet.chat.ask("<@hermes> go", "finished").await;

    let speakers = fleet.model.speakers();
    let coder_requests = speakers.iter().filter(|bot| *bot == "b_coder").count();
    assert_eq!(coder_requests, 1);
}

#[tokio::test]
async fn a_stream_that_a_shutdown_drops_is_charged_too() {
    let script = |request: &Request| {
        if request.nth == 0 {
            Reply::endless()
        } else {
            Reply::text("finished")
        }
    };
    let mut fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.say("<@hermes> go").await;
    fleet.model.request("hermes", 0).await;
    fleet.terminate().await;
    fleet.connect().await;
    fleet.chat.shown("finished").await;

    // The finished call alone would make 99 tokens.
    let reply = fleet.chat.ask("/usage", "By bot").await;
    assert!(!reply.shows("Today: 99 tokens"));
}

#[tokio::test]
async fn a_model_that_is_renamed_keeps_what_it_has_spent() {
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    let url = &fleet.model.url;
    fleet.home.append(&format!(
        "[models.first]\nbase_url = '{url}'\nmodel = 'hermes'\napi_key = '{MODEL_KEY}'"
    ));
    fleet.connect().await;
    fleet.chat.ask("/model <@hermes> first", "first").await;
    fleet.chat.ask("<@hermes> ping-1", "pong-1").await;

    fleet.home.replace("[models.first]", "[models.second]");
    fleet.chat.ask("/reload", "Reloaded").await;
    fleet.chat.ask("/usage", "first: 99").await;
}
