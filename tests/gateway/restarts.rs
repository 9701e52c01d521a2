//! Crashes, redelivery, late messages and bad input: nothing is lost, and nothing happens twice.

use serde_json::{Value, json};

use crate::support::{
    ApiCall, Fleet, Layout, MEMBER, Place, Platform, PlatformState, Reply, Request, feishu,
    on_both, say, scripts::answer_by_cue,
};

/// Holds the first request, which a restart then cuts.
fn slow_at_first(request: &Request) -> Reply {
    if request.nth == 0 {
        Reply::endless()
    } else {
        answer_by_cue(request)
    }
}

on_both!(a_message_is_acknowledged_while_the_model_is_still_thinking);
async fn a_message_is_acknowledged_while_the_model_is_still_thinking(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    fleet.chat.say("<@hermes> ponder").await;
    assert_eq!(fleet.model.request("hermes", 0).await.ending, None);
    fleet.status(Place::Group).await.assert_shows(&["Running:"]);
}

on_both!(an_acknowledged_message_is_answered_once_after_a_kill);
async fn an_acknowledged_message_is_answered_once_after_a_kill(platform: Platform) {
    let mut fleet = Fleet::start(Layout::shared(platform), answer_by_cue).await;

    // Nothing can be sent before the kill, so only the store can carry the message over.
    fleet.chat.inject(platform.throttle(1).always());
    fleet.chat.say("<@fleet> ping-1").await;
    fleet.crash().await;
    fleet.chat.clear_faults();
    fleet.connect().await;

    fleet.chat.shown("pong-1").await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.chat.showing("pong-1").len(), 1);
}

#[tokio::test]
async fn a_feishu_event_is_not_acknowledged_before_it_is_stored() {
    let layout = Layout {
        sqlite: true,
        ..Platform::Feishu.into()
    };
    let mut fleet = Fleet::prepare(layout, answer_by_cue).await;
    fleet.chat.state.update(|state| state.ping_seconds = 1);
    fleet.connect().await;

    fleet.wait_until_idle().await;

    let lock = fleet.home.lock_database();
    let message = fleet.chat.compose("<@hermes> ping-1");
    let offered = fleet.chat.offer(&message.copies[..1]);
    // Another account's pings show that the gateway has had time to acknowledge.
    fleet.chat.wait_for_pings(1, 2).await;
    let ack = fleet
        .chat
        .state
        .read(|state| state.deliveries[offered.start].ack.clone());
    assert_eq!(ack, None);

    fleet.crash().await;
    drop(lock);
    // To report the failure is as good as to stay silent.
    for refusal in fleet.chat.take_refusals() {
        assert!(refusal.contains("acknowledged as failed"), "{refusal}");
    }

    fleet.connect().await;
    fleet.chat.shown("pong-1").await;
}

#[tokio::test]
async fn a_kill_at_any_step_of_an_answer_loses_and_repeats_nothing() {
    let mut fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    for step in 0..3 {
        let requests_before = fleet.model.requests().len();
        let pong = format!("pong-{step}");
        let message = fleet.chat.compose(format!("<@hermes> ping-{step}"));
        fleet.chat.offer(&message.copies);

        // The kill comes once the event is sent, the model has answered, or the answer is shown.
        match step {
            0 => {
                let connection = |state: &PlatformState| state.deliveries.last()?.sent_on;
                fleet.chat.state.until("a frame", connection).await;
            }
            1 => {
                fleet.model.ending("hermes", requests_before).await;
            }
            _ => {
                fleet.chat.shown(&pong).await;
            }
        }
        fleet.crash_and_restart().await;

        fleet.chat.shown(&pong).await;
        fleet.wait_until_idle().await;
        assert_eq!(fleet.chat.showing(&pong).len(), 1, "step {step}");
    }
}

on_both!(a_turn_cut_by_a_kill_resumes_and_ends_its_live_card);
async fn a_turn_cut_by_a_kill_resumes_and_ends_its_live_card(platform: Platform) {
    let mut fleet = Fleet::start(platform, slow_at_first).await;

    fleet.chat.say("<@hermes> ping-1").await;
    let card = fleet.chat.live_card().await;
    // The gateway stores the card's id before it first updates the card.
    fleet.chat.wait_for_calls(ApiCall::Edit, "", 1).await;
    fleet.crash_and_restart().await;

    fleet.chat.ended_as(&card, "pong-1").await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.chat.posts().len(), 1);
}

#[tokio::test]
async fn a_kill_after_a_hand_off_does_not_repeat_it() {
    // Hermes hands off whenever its history shows no tool call, so a lost one would be repeated.
    let script = |request: &Request| match (&*request.bot, request.nth) {
        ("hermes", 1) => Reply::endless(),
        ("hermes", _) if !request.body["messages"].to_string().contains("tool_calls") => {
            Reply::hand_off("b_coder", "one-job")
        }
        _ => answer_by_cue(request),
    };
    let mut fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@hermes> go", "answer-of-b_coder").await;
    fleet.model.request("hermes", 1).await;
    fleet.crash_and_restart().await;

    fleet.chat.shown("answer-of-hermes").await;
    fleet.wait_until_idle().await;
    let speakers = fleet.model.speakers();
    let coder_requests = speakers.iter().filter(|bot| *bot == "b_coder").count();
    assert_eq!(coder_requests, 1);
}

on_both!(sigterm_exits_cleanly_in_mid_turn_and_the_answer_follows_the_restart);
async fn sigterm_exits_cleanly_in_mid_turn_and_the_answer_follows_the_restart(platform: Platform) {
    let mut fleet = Fleet::start(platform, slow_at_first).await;

    fleet.chat.say("<@hermes> ping-1").await;
    fleet.model.request("hermes", 0).await;
    fleet.terminate().await;

    fleet.connect().await;
    assert_eq!(fleet.chat.shown("pong-1").await.account, "hermes");
}

on_both!(a_redelivered_message_runs_once_also_after_new_and_a_kill);
async fn a_redelivered_message_runs_once_also_after_new_and_a_kill(platform: Platform) {
    let mut fleet = Fleet::start(platform, answer_by_cue).await;

    let message = fleet.chat.say("<@b_coder> ping-1").await;
    fleet.chat.shown("pong-1").await;
    fleet.chat.deliver(&message.copies).await;

    fleet.chat.say("/new").await;
    fleet.wait_until_idle().await;
    fleet.crash_and_restart().await;
    fleet.chat.deliver(&message.copies).await;

    fleet.gateway().ignored("duplicate").await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.model.requests().len(), 1);
    assert_eq!(fleet.chat.showing("pong-1").len(), 1);
}

on_both!(hours_old_messages_are_skipped_with_one_notice);
async fn hours_old_messages_are_skipped_with_one_notice(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    for text in ["<@b_coder> deploy", "<@hermes> deploy again", "/reload"] {
        fleet.chat.say(say(text).hours_ago(3)).await;
    }
    fleet.gateway().ignored("stale").await;
    fleet.chat.ask("<@a_architect> ping-1", "pong-1").await;

    assert_eq!(fleet.chat.showing("skipped").len(), 1);
    assert_eq!(fleet.model.speakers(), ["a_architect"]);
}

/// Ways to break a message event: a JSON pointer into it, and the value to put there. The empty
/// pointer replaces the whole event.
fn event_corruptions(platform: Platform) -> Vec<(&'static str, Value)> {
    match platform {
        Platform::Feishu => vec![
            ("", json!("{not json")),
            ("", json!({"schema": "2.0"})),
            ("", feishu::envelope(0, "im.unheard_of_v9", json!({}))),
            (
                "",
                feishu::envelope(0, "card.action.trigger", json!({"action": {"value": 7}})),
            ),
            ("/event/message/content", json!("")),
            ("/event/message/create_time", json!("99999999999999999999")),
            ("/event/message/message_type", json!("hongbao")),
            ("/event/message", json!([])),
            ("/event/sender", json!(null)),
        ],
        Platform::Telegram => vec![
            ("", json!({"unheard_of": {}})),
            ("", json!({"callback_query": {"id": 7}})),
            ("", json!({"message": "text"})),
            (
                "/message/entities",
                json!([{"type": "mention", "offset": 1, "length": 900}]),
            ),
            (
                "/message/entities",
                json!([{"type": "code", "offset": 1, "length": 1}]),
            ),
            ("/message/date", json!(i64::MAX)),
            ("/message/chat", json!(null)),
            ("/message/from", json!(null)),
        ],
    }
}

on_both!(malformed_events_are_acknowledged_and_harm_nothing);
async fn malformed_events_are_acknowledged_and_harm_nothing(platform: Platform) {
    let fleet = Fleet::start(Layout::shared(platform), answer_by_cue).await;

    for (pointer, value) in event_corruptions(platform) {
        let mut copies = fleet.chat.compose(say("🙂 @nobody_here").by(MEMBER)).copies;
        *copies[0].payload.pointer_mut(pointer).unwrap() = value;
        fleet.chat.deliver(&copies).await;
    }

    fleet.chat.ask("<@fleet> ping-1", "pong-1").await;
    assert_eq!(fleet.model.requests().len(), 1);
}

#[tokio::test]
async fn a_huge_message_harms_no_other_turn() {
    let script = |request: &Request| match request.prompt().len() {
        0..100_000 => answer_by_cue(request),
        _ => Reply::error(
            400,
            "context_length_exceeded",
            "This model's maximum context length is 16000 tokens",
        ),
    };
    let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
    fleet
        .home
        .replace("api = \"openai\"", "api = \"openai\"\ncontext = 16000");
    fleet.connect().await;

    let text = format!("<@b_coder> {}", "修复登录超时🙂 ".repeat(20_000));
    let huge = fleet.chat.say(text).await;
    fleet
        .chat
        .post_where("an answer or a reason", |post| post.number > huge.number)
        .await;

    fleet.chat.ask("<@a_architect> ping-1", "pong-1").await;
    let answer = fleet.chat.ask("<@b_coder> ping-2", "pong-2").await;
    assert_eq!(answer.account, "b_coder");
}
