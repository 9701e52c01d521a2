//! Tests of `/stop`, `/halt` and `/resume`.

use crate::support::{
    ApiCall, Ending, Fleet, Gate, LEAD, MEMBER, Place, Platform, Reply, Request, STRANGER, on_both,
    say, scripts::answer_by_cue,
};

on_both!(a_stop_word_cuts_the_stream_and_drops_the_queue);
async fn a_stop_word_cuts_the_stream_and_drops_the_queue(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    fleet.chat.say("<@b_coder> ponder").await;
    fleet.model.request("b_coder", 0).await;
    for text in [
        "<@a_architect> ping-1",
        "<@hermes> ping-2",
        "<@b_coder> ping-3",
    ] {
        fleet.chat.say(text).await;
    }

    let reply = fleet.chat.ask(say("停止！").by(MEMBER), "Stopped").await;
    reply.assert_shows(&["b_coder"]);
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);
    fleet.wait_until_idle().await;
    assert_eq!(fleet.model.speakers(), ["b_coder"]);

    fleet.chat.ask("<@b_coder> ping-4", "pong-4").await;
}

#[tokio::test]
async fn only_a_whole_message_is_a_stop_word() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    for word in ["/stop", "Stop.", "停", "／stop", "、stop"] {
        fleet.chat.ask(word, "Nothing was running").await;
    }
    fleet
        .chat
        .ask("<@b_coder> stop the server, then halt it: ping-1", "pong-1")
        .await;

    assert_eq!(fleet.chat.posts().len(), 6);
}

#[tokio::test]
async fn stop_leaves_other_chats_alone() {
    let gate = Gate::default();
    let model_gate = gate.clone();
    let script = move |_: &Request| Reply::after(&model_gate).then("finished");
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.say(say("private work").to(Place::Direct)).await;
    fleet.chat.say("<@b_coder> group work").await;
    fleet.model.request("hermes", 0).await;
    fleet.model.request("b_coder", 0).await;

    let reply = fleet.chat.ask("/stop", "Stopped").await;
    assert!(!reply.shows("hermes"));
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);

    gate.open();
    assert_ne!(fleet.chat.shown("finished").await.chat, fleet.chat.group());
}

on_both!(stop_with_a_mention_ends_only_that_bot);
async fn stop_with_a_mention_ends_only_that_bot(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    fleet.chat.say("<@b_coder> ponder").await;
    fleet.model.request("b_coder", 0).await;
    fleet.chat.say("<@a_architect> ping-1").await;

    fleet.chat.say("/stop @b_coder").await;
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);
    assert_eq!(fleet.chat.shown("pong-1").await.account, "a_architect");
}

#[tokio::test]
async fn a_telegram_stop_aimed_at_one_account_stops_every_bot() {
    let fleet = Fleet::start(Platform::Telegram, answer_by_cue).await;

    fleet.chat.say("<@b_coder> ponder").await;
    fleet.model.request("b_coder", 0).await;

    fleet.chat.say("/stop@team_hermes_bot").await;
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);
}

on_both!(the_stop_button_works_for_members_only_and_ends_the_live_card);
async fn the_stop_button_works_for_members_only_and_ends_the_live_card(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    fleet.chat.say("<@b_coder> ponder").await;
    let card = fleet.chat.live_card().await;
    fleet.chat.press(STRANGER, &card, "Stop").await;
    fleet.status(Place::Group).await.assert_shows(&["Running:"]);

    fleet.chat.press(MEMBER, &card, "Stop").await;
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);
    fleet.chat.ended_as(&card, "Stopped").await;
    if platform == Platform::Telegram {
        fleet.chat.wait_for_calls(ApiCall::AnswerPress, "", 2).await;
    }
}

#[tokio::test]
async fn halt_reaches_turns_that_a_bot_or_another_person_started_and_confirms_once() {
    let script = |request: &Request| match (&*request.bot, request.nth) {
        ("a_architect", 0) => Reply::hand_off("b_coder", "ponder"),
        ("a_architect", _) => Reply::text("dispatched"),
        _ => answer_by_cue(request),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@a_architect> go", "dispatched").await;
    fleet
        .chat
        .say(say("ponder").by(MEMBER).to(Place::Direct))
        .await;
    fleet.model.request("b_coder", 0).await;
    fleet.model.request("hermes", 0).await;

    let confirmation = fleet.chat.ask("全部停止", "Halted").await;
    confirmation.assert_shows(&["b_coder", "hermes", "/resume"]);
    assert!(
        !confirmation.shows("a_architect"),
        "an idle bot is listed: {confirmation:?}"
    );
    for bot in ["b_coder", "hermes"] {
        assert_eq!(fleet.model.ending(bot, 0).await, Ending::Dropped);
    }

    fleet.chat.ask("/resume", "Resumed").await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.chat.showing("Halted").len(), 1);
    assert_eq!(
        fleet.model.requests().len(),
        4,
        "the halt woke the sender, or stopped turns came back"
    );
}

on_both!(a_halt_outlasts_a_crash_and_only_a_lead_ends_it);
async fn a_halt_outlasts_a_crash_and_only_a_lead_ends_it(platform: Platform) {
    let mut fleet = Fleet::start(platform, answer_by_cue).await;

    fleet.chat.say("<@a_architect> ponder").await;
    fleet.model.request("a_architect", 0).await;
    fleet.chat.ask("/halt", "Halted").await;
    fleet.wait_until_idle().await;
    fleet.crash_and_restart().await;

    fleet
        .chat
        .ask(say("/resume").by(MEMBER), "Only a lead")
        .await;
    let reply = fleet
        .chat
        .ask(say("<@hermes> ping-1").by(MEMBER), "halted")
        .await;
    reply.assert_shows(&["/resume", LEAD.name]);
    fleet.gateway().ignored("halted").await;
    // Neither of these may start a turn, even after the halt has ended.
    fleet.chat.say(say("ping-2").to(Place::Direct)).await;
    fleet.chat.say("/continue").await;

    fleet.chat.ask("/resume", "Resumed").await;
    fleet.chat.ask("<@b_coder> ping-3", "pong-3").await;
    fleet.wait_until_idle_in(Place::Direct).await;
    assert_eq!(fleet.model.speakers(), ["a_architect", "b_coder"]);
}

#[tokio::test]
async fn a_member_cannot_halt() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    for word in ["/halt", "叫停"] {
        fleet.chat.ask(say(word).by(MEMBER), "Only a lead").await;
    }
    fleet.chat.ask("<@hermes> ping-1", "pong-1").await;
}

#[tokio::test]
async fn a_halt_between_tool_calls_allows_no_next_step_and_leaves_a_valid_history() {
    let gate = Gate::default();
    let model_gate = gate.clone();
    let script = move |request: &Request| match (&*request.bot, request.nth) {
        ("hermes", 0) => Reply::hand_off("b_coder", "ponder"),
        ("hermes", 1) => Reply::hand_off("a_architect", "late-hand-off").wait(&model_gate),
        _ => answer_by_cue(request),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.say("<@hermes> go").await;
    fleet.model.request("hermes", 1).await;
    fleet.model.request("b_coder", 0).await;
    fleet.chat.say("/halt").await;
    gate.open();

    fleet.chat.ask("/resume", "Resumed").await;
    fleet.chat.ask("<@hermes> ping-1", "pong-1").await;
    fleet.wait_until_idle().await;
    assert_eq!(
        fleet.model.requests().len(),
        4,
        "{:?}",
        fleet.model.speakers()
    );
    assert!(!fleet.chat.ever_showed("late-hand-off"));
}

#[tokio::test]
async fn a_halt_during_a_retry_wait_cancels_the_retry() {
    let script = |request: &Request| match request.nth {
        0 => Reply::error(429, "rate_limit_exceeded", "Slow down").retry_after(4),
        _ => answer_by_cue(request),
    };
    let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
    fleet.chat.state.update(|state| state.ping_seconds = 2);
    fleet.connect().await;

    fleet.chat.say("<@hermes> ping-1").await;
    fleet.model.ending("hermes", 0).await;
    let reply = fleet.chat.ask("/halt", "Halted").await;
    reply.assert_shows(&["hermes"]);
    fleet.chat.ask("/resume", "Resumed").await;

    // Three pings, two seconds apart, outlast the wait that the model asked for.
    fleet.chat.wait_for_pings(0, 3).await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.model.requests().len(), 1);
}

on_both!(stop_discards_an_answer_that_is_still_unsent);
async fn stop_discards_an_answer_that_is_still_unsent(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;
    fleet
        .chat
        .inject(platform.throttle(2).containing("pong-1").always());

    fleet.chat.say("<@b_coder> ping-1").await;
    fleet.chat.wait_for_calls(ApiCall::Send, "pong-1", 1).await;
    fleet.chat.say("/stop").await;
    fleet.chat.clear_faults();

    fleet.chat.ask("<@b_coder> ping-2", "pong-2").await;
    assert!(!fleet.chat.ever_showed("pong-1"));
}

on_both!(what_was_written_before_a_stop_or_halt_cannot_undo_it_by_arriving_late);
async fn what_was_written_before_a_stop_or_halt_cannot_undo_it_by_arriving_late(
    platform: Platform,
) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    fleet.chat.ask("/stop", "Nothing was running").await;
    let late = say("<@b_coder> ping-1").seconds_ago(15);
    fleet.chat.ask(late, "arrived late").await;

    fleet.chat.ask("/halt", "Halted").await;
    fleet.chat.say(say("/resume").seconds_ago(300)).await;
    fleet.chat.ask("<@b_coder> ping-2", "was halted").await;

    assert_eq!(fleet.model.speakers(), [""; 0]);
}

#[tokio::test]
async fn stop_reaches_a_turn_whose_room_a_reload_has_removed() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    fleet.chat.say("@hermes ponder").await;
    fleet.model.request("hermes", 0).await;
    fleet.home.replace(&fleet.chat.group(), "oc_elsewhere");
    fleet.chat.ask("/reload", "Reloaded").await;

    fleet.chat.say("/stop").await;
    assert_eq!(fleet.model.ending("hermes", 0).await, Ending::Dropped);
}
