//! Tests that wait out real schedules, such as the outbox's retries, for up to a minute and a half.
//!
//! Tests are started in the order of their names. The underscore puts these first, so that they
//! wait while the others run and not after them.

use serde_json::{Value, json};

use crate::support::scripts::{answer_by_cue, running};
use crate::support::{
    ApiCall, Fleet, Layout, Place, Platform, Post, assert_has, feishu, poll_until,
};

async fn wait_until_nothing_is_undelivered(fleet: &Fleet) {
    poll_until("the records of undelivered messages to go", async || {
        let output = fleet.cli(&["status", "--json"]).await.unwrap();
        let status: Value = serde_json::from_str(&output).unwrap();
        status["undelivered"] == json!([])
    })
    .await;
}

#[tokio::test]
async fn a_message_that_always_fails_is_set_aside_and_shown_until_it_arrives() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    let fault = feishu::error(ApiCall::Send, 2200, "internal error");
    fleet.chat.inject(fault.containing("pong-1").always());
    fleet.chat.say("<@hermes> ping-1").await;
    fleet.chat.wait_for_calls(ApiCall::Send, "pong-1", 1).await;

    // The next answer can be sent only once the failing one is set aside.
    fleet.chat.ask("<@b_coder> ping-2", "pong-2").await;
    let post = fleet.chat.shown("keeps failing one message").await;
    post.assert_shows(&["2200"]);
    let status = fleet.status(Place::Group).await;
    status.assert_shows(&["set aside", "2200"]);
    let output = fleet.cli(&["status"]).await.unwrap();
    assert_has(&output, &["set aside", "2200", &fleet.chat.group()]);

    fleet.chat.clear_faults();
    fleet.chat.shown("pong-1").await;
    wait_until_nothing_is_undelivered(&fleet).await;
}

#[tokio::test]
async fn an_update_to_a_card_replaces_one_that_is_set_aside() {
    let mut fleet =
        Fleet::prepare(Layout::shared(Platform::Feishu), running(["echo deploy"])).await;
    fleet.home.append(
        "[[harness.rules]]\ncommand = 'echo deploy*'\nverdict = 'ask'\nreason = 'it ships'",
    );
    fleet.connect().await;

    // Neither the approval request nor the card that cancels it can be sent.
    let outcome = "Cancelled, because";
    let failing = |needle| {
        feishu::error(ApiCall::Send, 2200, "internal error")
            .containing(needle)
            .always()
    };
    fleet.chat.inject(failing("it ships"));
    fleet.chat.inject(failing(outcome));

    fleet.chat.say("@b_coder go").await;
    fleet.chat.shown("keeps failing one message").await;
    fleet.chat.say("/stop").await;
    fleet.chat.wait_for_calls(ApiCall::Send, outcome, 1).await;

    // The request could get through now, and its outcome cannot.
    fleet
        .chat
        .state
        .update(|state| state.faults = vec![failing(outcome)]);
    fleet
        .chat
        .wait_for_calls(ApiCall::Send, "keeps failing", 2)
        .await;

    fleet.chat.clear_faults();
    fleet.chat.shown(outcome).await;
    wait_until_nothing_is_undelivered(&fleet).await;
    assert!(!fleet.chat.ever_showed("it ships"));
}

#[tokio::test]
async fn an_outage_of_the_whole_platform_loses_nothing_and_keeps_the_order() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;
    fleet
        .chat
        .inject(feishu::error(ApiCall::Send, 2200, "internal error").always());

    fleet.chat.say("<@hermes> ping-1").await;
    fleet.chat.wait_for_calls(ApiCall::Send, "pong-1", 1).await;
    fleet.chat.say("<@b_coder> ping-2").await;
    fleet
        .chat
        .wait_for_calls(ApiCall::Send, "keeps failing", 1)
        .await;
    fleet.chat.clear_faults();

    let second = fleet.chat.shown("pong-2").await;
    let first = &fleet.chat.showing("pong-1")[0];
    assert!(first.number < second.number);
    assert!(!fleet.chat.ever_showed("keeps failing"));
}

#[tokio::test]
async fn a_silent_model_shows_on_the_card() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    fleet.chat.say("<@hermes> ponder").await;

    let says_so = |post: &Post| post.shows("Nothing has come") && post.shows("try 1");
    let card = fleet.chat.post_where("the silence", says_so).await;
    assert!(card.is_live());
}
