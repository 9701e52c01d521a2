//! A stop counts against whatever was written before it, in whichever order they arrive.

use std::time::Duration;

use super::*;
use crate::support::{LEAD, Say, on_both, say};

/// A message as a platform dates it while the gateway's clock is behind.
fn seconds_ahead(text: &str, seconds: u64) -> Say {
    let mut message = say(text);
    message.at += Duration::from_secs(seconds);
    message
}

#[tokio::test]
async fn a_resume_cannot_undo_a_later_halt_of_a_fleet_that_was_halted_already() {
    for is_from_chat in [true, false] {
        let fleet = start_on_sqlite(Platform::Feishu).await;
        fleet
            .chat
            .ask(say("/halt").seconds_ago(200), "Halted")
            .await;
        if is_from_chat {
            fleet.chat.ask("/halt", "was halted").await;
        } else {
            fleet.cli(&["halt"]).await.unwrap();
        }

        fleet
            .chat
            .ask(say("/resume").seconds_ago(100), "arrived late")
            .await;
        assert!(status(&fleet).await["halted"].is_object());
        fleet.chat.ask("/resume", "Resumed").await;
    }
}

#[tokio::test]
async fn a_resume_cannot_undo_a_later_halt_while_the_gateways_clock_is_behind() {
    for behind in [120, 7200] {
        let fleet = start_on_sqlite(Platform::Feishu).await;
        fleet
            .chat
            .ask(seconds_ahead("/halt", behind), "Halted")
            .await;

        fleet
            .chat
            .ask(seconds_ahead("/resume", behind - 100), "arrived late")
            .await;
        assert!(status(&fleet).await["halted"].is_object());
        fleet
            .chat
            .ask(seconds_ahead("/resume", behind), "Resumed")
            .await;
    }
}

on_both!(a_stop_of_one_bot_counts_against_a_message_that_it_has_overtaken);
async fn a_stop_of_one_bot_counts_against_a_message_that_it_has_overtaken(platform: Platform) {
    let fleet = start_on_sqlite(platform).await;
    fleet
        .chat
        .ask("/stop @b_coder", "Nothing was running")
        .await;

    fleet
        .chat
        .ask(say("@b_coder ping-1").seconds_ago(100), "arrived late")
        .await;
    fleet
        .chat
        .ask(say("@b_coder @hermes ping-2").seconds_ago(100), "pong-2")
        .await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.model.speakers(), ["hermes"]);

    fleet.chat.ask("@b_coder ping-3", "pong-3").await;
}

#[tokio::test]
async fn the_stop_button_counts_against_a_message_that_it_has_overtaken() {
    let fleet = start_on_sqlite(Platform::Feishu).await;
    fleet.chat.say("@b_coder ponder").await;
    fleet.model.request("b_coder", 0).await;
    let card = fleet.chat.live_card().await;
    fleet.chat.press(LEAD, &card, "Stop").await;

    fleet
        .chat
        .ask(say("@b_coder ping-1").seconds_ago(100), "arrived late")
        .await;
    fleet.chat.ask("@b_coder ping-2", "pong-2").await;
    assert_eq!(fleet.model.speakers(), ["b_coder", "b_coder"]);
}

#[tokio::test]
async fn a_command_that_was_written_before_a_stop_starts_no_work() {
    for command in ["/task ponder", "/debate Ship?", "/retry 1"] {
        let fleet = start_on_sqlite(Platform::Feishu).await;
        fleet.chat.say("/stop").await;

        let late = say(command).seconds_ago(30);
        fleet.chat.ask(late, "arrived late").await;
        fleet.wait_until_idle().await;
        assert!(fleet.model.requests().is_empty(), "{command}");
    }
}
