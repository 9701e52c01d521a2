//! Whom a message wakes when it is not written by the book.

use crate::support::scripts::answer_by_cue;
use crate::support::{Fleet, Form, Platform, Reply, Request, on_both, say};

on_both!(a_and_b_are_names_and_slips_open_no_discussion);
async fn a_and_b_are_names_and_slips_open_no_discussion(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    fleet.chat.ask("@A ping-1", "pong-1").await;
    fleet.chat.ask("＠b，ping-2", "pong-2").await;
    fleet.chat.ask("@hemres look", "mean @hermes?").await;
    fleet.chat.ask("/deploy prod now", "no such command").await;
    fleet
        .chat
        .ask("@B ping-3 node_modules/@team/ui fails", "pong-3")
        .await;
    fleet.wait_until_idle().await;

    let speakers = fleet.model.speakers();
    assert_eq!(speakers, ["a_architect", "b_coder", "b_coder"]);
}

#[tokio::test]
async fn a_hand_off_that_is_also_announced_is_done_once() {
    let script = |request: &Request| match (request.bot.as_str(), request.nth) {
        ("hermes", 0) => Reply::hand_off("b_coder", "count the files"),
        ("hermes", 1) => Reply::text("I have asked @b_coder to count them."),
        ("hermes", _) => Reply::text("the-summary"),
        _ => Reply::text("seven"),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@hermes> how many?", "the-summary").await;
    fleet.wait_until_idle().await;

    let speakers = fleet.model.speakers();
    assert_eq!(speakers.iter().filter(|bot| *bot == "b_coder").count(), 1);
}

#[tokio::test]
async fn one_spent_quota_gets_one_notice_however_many_bots_meet_it() {
    let script = |_: &Request| Reply::error(402, "insufficient_quota", "the-balance is spent");
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("@A @B @hermes look", "the-balance").await;
    for bot in ["a_architect", "b_coder", "hermes"] {
        fleet.model.ending(bot, 0).await;
    }
    fleet.wait_until_idle().await;

    assert_eq!(fleet.chat.showing("the-balance").len(), 1);
}

#[tokio::test]
async fn an_anonymous_admin_is_told_once_why_nobody_answers() {
    let fleet = Fleet::start(Platform::Telegram, answer_by_cue).await;

    for text in ["<@hermes> ping-1", "/halt"] {
        fleet.chat.say(say(text).in_form(Form::Anonymous)).await;
    }
    fleet.chat.ask("<@hermes> ping-2", "pong-2").await;

    assert_eq!(fleet.chat.showing("Remain Anonymous").len(), 1);
    fleet.model.requests()[0].assert_prompt(&[], &["ping-1"]);
}

#[tokio::test]
async fn a_bot_knows_the_day_and_the_zone() {
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    let zone = "timezone = 'Pacific/Kiritimati'\n[server]";
    fleet.home.replace("[server]", zone);
    fleet.connect().await;
    let today = || {
        let now = jiff::Timestamp::now().in_tz("Pacific/Kiritimati").unwrap();
        now.strftime("%a %F").to_string()
    };

    let before = today();
    fleet.chat.ask("<@hermes> ping-1", "pong-1").await;

    let input = fleet.model.requests()[0].new_input();
    assert!(input.contains(&before) || input.contains(&today()));
    assert!(input.contains("Pacific/Kiritimati"), "{input}");
}
