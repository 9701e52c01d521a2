//! How the gateway treats what models write (passes and reasoning), and the ways that they fail.

use std::time::Duration;

use serde_json::json;

use crate::support::{
    Fleet, Gate, Platform, Reply, Request, on_both,
    scripts::{answer_by_cue, saying},
};

fn overloaded() -> Reply {
    Reply::error(503, "overloaded", "The server is overloaded")
}

#[tokio::test]
async fn a_live_card_never_shows_half_a_pass() {
    let gate = Gate::default();
    let model_gate = gate.clone();
    let script = move |request: &Request| match request.nth {
        0 => Reply::text("(pa").wait(&model_gate).then("ss)"),
        _ => Reply::text("on-second-thoughts"),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.say("<@b_coder> well?").await;
    let card = fleet.chat.live_card().await;
    gate.open();

    fleet.chat.ended_as(&card, "on-second-thoughts").await;
    assert!(!fleet.chat.ever_showed("(pa"));
}

#[tokio::test]
async fn a_trailing_pass_is_dropped_but_talk_about_passing_is_not() {
    let talk = "A bot writes (pass) when it has no news.";
    let script = move |request: &Request| match request.nth {
        0 => Reply::text("It is ready.\n\n(pass)"),
        _ => Reply::text(talk),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet
        .chat
        .ask("<@b_coder> is it ready?", "It is ready.")
        .await;
    assert!(!fleet.chat.ever_showed("(pass)"));

    fleet.chat.ask("<@b_coder> how do you pass?", talk).await;
}

#[tokio::test]
async fn reasoning_never_shows_and_its_mentions_wake_nobody() {
    let script = |request: &Request| match request.nth {
        0 => Reply::text("<thi")
            .then("nk>hidden @a_architect</th")
            .then("ink>answer-0"),
        1 => Reply::thought("hidden @a_architect").then("answer-1"),
        2 => Reply::text("answer-2\n```\n<think>quoted</think>\n```"),
        _ => Reply::text("<think>hidden @a_architect, never closed"),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    for n in 0..3 {
        fleet
            .chat
            .ask("<@b_coder> next", &format!("answer-{n}"))
            .await;
    }
    fleet.chat.shown("<think>quoted</think>").await;
    fleet.chat.say("<@b_coder> last").await;
    fleet.wait_until_idle().await;

    assert_eq!(
        fleet.chat.posts().len(),
        4,
        "reasoning alone still ends in a visible reason"
    );
    assert!(!fleet.chat.ever_showed("hidden"));
    assert!(fleet.model.speakers().iter().all(|bot| bot == "b_coder"));
}

#[tokio::test]
async fn a_thinking_model_gets_its_reasoning_back_with_each_tool_call() {
    let script = |request: &Request| match request.nth {
        0 => Reply::thought("my-plan").and_hand_off("nobody", "hello"),
        _ => Reply::thought("more").then(format!("answer-{}", request.nth)),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;
    fleet.model.demand_reasoning();

    fleet.chat.ask("<@hermes> go", "answer-1").await;
    let request = fleet.model.request("hermes", 1).await;
    let call = request
        .messages()
        .iter()
        .find(|message| message["tool_calls"].is_array())
        .unwrap();
    assert_eq!(call["reasoning_content"], "my-plan");

    // The fake model would refuse this request too if the reasoning were gone.
    fleet.chat.ask("<@hermes> again", "answer-2").await;
}

#[tokio::test]
async fn transient_failures_are_retried_unseen_and_retry_after_is_obeyed() {
    let script = |request: &Request| match request.nth {
        0 => Reply::text("broken-off").cut(),
        1 => Reply::error(429, "rate_limit_exceeded", "Slow down").retry_after(2),
        _ => answer_by_cue(request),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.say("<@b_coder> ping-1").await;
    let answer = fleet.chat.shown("pong-1").await;

    assert!(!answer.shows("broken-off"));
    let requests = fleet.model.requests();
    assert!(requests[2].at - requests[1].at >= Duration::from_secs(2));
    assert_eq!(fleet.chat.posts().len(), 1);
}

on_both!(a_lasting_failure_is_shown_after_three_tries_and_no_model_is_swapped_in);
async fn a_lasting_failure_is_shown_after_three_tries_and_no_model_is_swapped_in(
    platform: Platform,
) {
    let script = |request: &Request| match request.nth {
        0..3 => overloaded(),
        _ => answer_by_cue(request),
    };
    let fleet = Fleet::start(platform, script).await;

    fleet
        .chat
        .ask("<@b_coder> ping-1", "could not answer")
        .await;
    assert_eq!(fleet.model.speakers(), ["b_coder"; 3]);

    fleet.chat.ask("<@b_coder> ping-2", "pong-2").await;
}

#[tokio::test]
async fn a_permanent_failure_is_not_retried() {
    let script = |request: &Request| match request.nth {
        0 => Reply::error(401, "invalid_api_key", "Incorrect API key provided"),
        _ => Reply::error(429, "insufficient_quota", "You exceeded your current quota"),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    for asked in 1..=2 {
        fleet.chat.ask("<@b_coder> hello", "could not answer").await;
        assert_eq!(fleet.model.requests().len(), asked);
    }
}

#[tokio::test]
async fn an_empty_answer_to_a_person_ends_in_a_visible_reason() {
    let fleet = Fleet::start(Platform::Feishu, saying("")).await;

    fleet.chat.say("<@b_coder> hello").await;
    fleet.wait_until_idle().await;

    let [post] = &fleet.chat.posts()[..] else {
        panic!("one reason is owed")
    };
    assert!(
        post.shows("had nothing to add") || post.shows("could not answer"),
        "{post:?}"
    );
}

#[tokio::test]
async fn a_configured_fallback_answers_and_is_named() {
    let script = |request: &Request| {
        if request.bot == "b_coder" {
            overloaded()
        } else {
            answer_by_cue(request)
        }
    };
    let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
    fleet.home.set("[models.b_coder]", "fallback = \"spare\"");
    fleet.home.append(&format!(
        "[models.spare]\napi = \"openai\"\nmodel = \"spare\"\nbase_url = {:?}",
        fleet.model.url
    ));
    fleet
        .home
        .set("[models.spare]", "api_key = \"${MODEL_KEY}\"");
    fleet.connect().await;

    fleet.chat.say("<@b_coder> ping-1").await;
    let answer = fleet.chat.shown("pong-1").await;
    answer.assert_shows(&["spare"]);
    assert_eq!(answer.account, "b_coder");
}

#[tokio::test]
async fn a_model_that_only_calls_tools_is_cut_off_visibly() {
    let script = |_: &Request| Reply::hand_off("nobody", "again");
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@hermes> go", "could not answer").await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.chat.posts().len(), 1);
}

#[tokio::test]
async fn requests_carry_extra_fields_and_extend_a_stable_prefix() {
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    fleet.home.set(
        "[models.hermes]",
        "extra = { max_tokens = 40, chatOptions = { keepCase = true } }",
    );
    fleet.connect().await;

    fleet.chat.ask("<@hermes> ping-1", "pong-1").await;
    fleet.chat.ask("<@hermes> ping-2", "pong-2").await;

    let [first, second] = &fleet.model.requests()[..] else {
        panic!("{:?}", fleet.model.speakers())
    };
    assert_eq!(first.body["max_tokens"], 40);
    assert_eq!(first.body["chatOptions"], json!({"keepCase": true}));
    assert!(
        second.messages().starts_with(first.messages()),
        "a provider could not cache this"
    );
    assert_eq!(first.body["tools"], second.body["tools"]);
    assert!(
        first.prompt().to_lowercase().contains("a_architect"),
        "the prompt has no roster"
    );
}

#[tokio::test]
async fn a_message_that_overflows_the_model_does_not_fail_the_next_one() {
    let script = |request: &Request| {
        if request.prompt().contains("a-huge-paste") {
            Reply::error(400, "context_length_exceeded", "Too long")
        } else {
            answer_by_cue(request)
        }
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet
        .chat
        .ask("<@b_coder> a-huge-paste", "does not fit")
        .await;
    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
}

#[tokio::test]
async fn a_rate_limit_that_names_no_wait_is_retried_until_it_ends() {
    let script = |request: &Request| {
        if request.nth < 3 {
            Reply::error(429, "1302", "Too many calls at once")
        } else {
            Reply::text("at-last")
        }
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@hermes> hi", "at-last").await;
}
