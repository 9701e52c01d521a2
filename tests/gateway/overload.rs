//! What happens when people ask for more than the gateway or the platform can do at once.

use std::time::{Duration, Instant};

use crate::support::scripts::answer_by_cue;
use crate::support::{ApiCall, Fleet, Layout, MEMBER, Place, Platform, on_both, say};

#[tokio::test]
async fn a_turn_beyond_the_limit_is_visibly_queued_and_then_taken() {
    let mut fleet = Fleet::prepare(Layout::shared(Platform::Feishu), answer_by_cue).await;
    fleet.home.set("[server]", "max_turns = 1");
    fleet.connect().await;

    fleet.chat.say("@hermes ponder").await;
    fleet.model.request("hermes", 0).await;

    fleet
        .chat
        .say(say("ping-1").by(MEMBER).to(Place::Direct))
        .await;
    let card = fleet
        .chat
        .post_where("a place in the queue", |post| {
            post.shows("Queued: the gateway is at its limit")
        })
        .await;
    assert_eq!(fleet.model.requests().len(), 1);

    fleet.chat.say("/stop").await;
    fleet.chat.ended_as(&card, "pong-1").await;
}

#[tokio::test]
async fn a_request_behind_a_long_turn_is_said_to_be_queued() {
    let fleet = Fleet::start(Layout::shared(Platform::Feishu), answer_by_cue).await;

    fleet.chat.say("@hermes ponder").await;
    fleet.chat.say("@b_coder ping-1").await;
    fleet.chat.shown("Queued: hermes must finish first").await;
    fleet.chat.ask("/stop @hermes", "pong-1").await;
}

#[tokio::test]
async fn one_persons_flood_is_turned_away_once_and_their_commands_still_work() {
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    fleet.home.set("[access]", "messages_per_minute = 2");
    fleet.connect().await;

    for nth in 1..=4 {
        let ping = say(format!("<@hermes> <@b_coder> ping-{nth}"));
        fleet.chat.say(ping.by(MEMBER)).await;
    }

    // The lead is not held to the member's count, and the bots never see the refused messages.
    fleet.chat.say("<@a_architect> ping-5").await;
    let request = fleet.model.request("a_architect", 0).await;
    request.assert_prompt(&["ping-2", "ping-5"], &["ping-3", "ping-4"]);

    fleet
        .chat
        .ask(say("/status").by(MEMBER), "Tokens today")
        .await;
    let notices = fleet.chat.showing("Milo: the limit is 2 requests a minute");
    assert_eq!(notices.len(), 1);
}

on_both!(a_burst_of_answers_keeps_to_the_platforms_rate);
async fn a_burst_of_answers_keeps_to_the_platforms_rate(platform: Platform) {
    let sends_per_second = match platform {
        Platform::Feishu => 5,
        Platform::Telegram => 1,
    };
    let answer_count = 3 * sends_per_second;
    let fleet = Fleet::start_paced(Layout::shared(platform), answer_by_cue).await;

    let commands: Vec<_> = (0..answer_count)
        .flat_map(|_| fleet.chat.compose("/whoami").copies)
        .collect();

    let start = Instant::now();
    fleet.chat.deliver(&commands).await;
    fleet
        .chat
        .wait_for_calls(ApiCall::Send, "", answer_count)
        .await;

    let elapsed = start.elapsed();
    assert!(elapsed >= Duration::from_secs(2), "sent in {elapsed:?}");
}

#[tokio::test]
async fn an_unpaced_account_still_keeps_a_wait_that_the_platform_names() {
    let fleet = Fleet::start(Layout::shared(Platform::Telegram), answer_by_cue).await;
    fleet.chat.inject(Platform::Telegram.throttle(1));

    fleet.chat.ask("@hermes ping-1", "pong-1").await;

    let tries = fleet.chat.calls(ApiCall::Send, "pong-1");
    assert_eq!(tries.len(), 2);
    assert!(tries[1].at - tries[0].at >= Duration::from_secs(1));
}

#[tokio::test]
async fn a_chat_whose_outbox_is_full_takes_only_stops_and_is_told_once() {
    let fleet = Fleet::start(Layout::shared(Platform::Telegram), answer_by_cue).await;
    fleet.chat.inject(Platform::Telegram.throttle(1).always());

    // Nothing can be sent, so the answers to these commands fill the outbox.
    let stops: Vec<_> = (0..202)
        .flat_map(|_| fleet.chat.compose("/stop").copies)
        .collect();
    fleet.chat.deliver(&stops).await;
    for request in ["@hermes ping-1", "@hermes ping-2"] {
        fleet.chat.say(request).await;
    }

    fleet.chat.clear_faults();
    fleet.chat.shown("Too much is waiting").await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.chat.showing("Too much is waiting").len(), 1);
    assert!(fleet.model.requests().is_empty());
}
