//! The tool `message_agent`, with which one bot passes work to another.

use crate::support::{Fleet, Gate, Platform, Reply, Request, TRIO, on_both};

on_both!(a_hand_off_runs_beside_its_sender_and_its_answer_wakes_the_sender);
async fn a_hand_off_runs_beside_its_sender_and_its_answer_wakes_the_sender(platform: Platform) {
    let gate = Gate::default();
    let model_gate = gate.clone();
    let script = move |request: &Request| match (&*request.bot, request.nth) {
        ("hermes", 0) => Reply::hand_off("@B_Coder", "build-the-module"),
        ("hermes", 1) => Reply::text("dispatched"),
        ("hermes", _) => Reply::text("wrapped-up"),
        _ => Reply::after(&model_gate).then("module-built"),
    };
    let fleet = Fleet::start(platform, script).await;

    fleet
        .chat
        .ask("<@hermes> room-chatter: get it built", "dispatched")
        .await;
    fleet.chat.shown("build-the-module").await;
    let received = fleet.model.request("b_coder", 0).await;
    received.assert_prompt(
        &["Message from 🤖 ", "(@hermes): build-the-module"],
        &["room-chatter"],
    );

    gate.open();
    assert_eq!(fleet.chat.shown("module-built").await.account, "b_coder");
    fleet.chat.shown("wrapped-up").await;
    fleet.wait_until_idle().await;
    let wake_up = fleet.model.request("hermes", 2).await;
    assert!(wake_up.new_input().contains("module-built"));
    assert_eq!(fleet.model.requests().len(), 4);
}

#[tokio::test]
async fn a_failed_hand_off_is_shown_and_wakes_its_sender() {
    let script = |request: &Request| match (&*request.bot, request.nth) {
        ("hermes", 0) => Reply::hand_off("b_coder", "build it"),
        ("hermes", 1) => Reply::text("dispatched"),
        ("hermes", _) => Reply::text("noted-the-failure"),
        _ => Reply::error(401, "invalid_api_key", "Incorrect API key provided"),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@hermes> go", "noted-the-failure").await;
    fleet.wait_until_idle().await;

    assert_eq!(fleet.chat.showing("could not answer").len(), 1);
}

#[tokio::test]
async fn a_bad_tool_call_gets_a_result_and_starts_nothing() {
    let script = |request: &Request| match request.nth {
        0 => Reply::hand_off("nobody", "hello")
            .and_hand_off("hermes", "note to self")
            .and_call("message_agent", r#"{"target": "b_cod"#)
            .and_call("no_such_tool", "{}"),
        _ => Reply::text("gave-up"),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@hermes> go", "gave-up").await;
    fleet.wait_until_idle().await;

    let request = fleet.model.request("hermes", 1).await;
    let results: Vec<_> = request
        .messages()
        .iter()
        .filter(|message| message["role"] == "tool")
        .collect();
    assert_eq!(results.len(), 4, "{results:?}");
    // The answer to an unknown target lists the bots that there are.
    let roster = results[0]["content"].to_string().to_lowercase();
    assert!(roster.contains("a_architect"), "{results:?}");
    assert!(roster.contains("b_coder"), "{results:?}");
    assert_eq!(fleet.model.speakers(), ["hermes", "hermes"]);
    assert_eq!(fleet.chat.posts().len(), 1);
}

#[tokio::test]
async fn an_exchange_of_thanks_after_a_hand_off_ends_within_the_first_caps() {
    let script = |request: &Request| match (&*request.bot, request.nth) {
        ("hermes", 0) => Reply::hand_off("b_coder", "polite request"),
        ("hermes", _) => Reply::text("@b_coder polite thanks"),
        _ => Reply::text("@hermes polite receipt"),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@hermes> go", "polite receipt").await;
    fleet.wait_until_idle().await;

    assert_within_caps(&fleet, "polite");
}

#[tokio::test]
async fn a_relay_of_hand_offs_cannot_get_round_the_caps() {
    let script = |request: &Request| {
        let position = TRIO.iter().position(|bot| *bot == request.bot).unwrap();
        let next = TRIO[(position + 1) % TRIO.len()];
        if request.follows_tool() {
            Reply::text("relay done")
        } else {
            Reply::hand_off(next, "relay this")
        }
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@hermes> go", "/continue").await;
    fleet.wait_until_idle().await;

    assert_within_caps(&fleet, "relay ");
    assert_eq!(fleet.chat.showing("/continue").len(), 1);
}

#[tokio::test]
async fn a_cap_that_holds_up_a_hand_off_names_its_target() {
    let script = |request: &Request| match (&*request.bot, request.nth) {
        ("hermes", 0) => Reply::hand_off("a_architect", "review it"),
        _ => Reply::text("carried-on"),
    };
    let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
    fleet.home.set("[rooms.dev]", "max_messages = 2");
    fleet.connect().await;

    let notice = fleet.chat.ask("<@hermes> go", "/continue").await;
    fleet.wait_until_idle().await;
    assert!(
        notice.content.text.to_lowercase().contains("architect"),
        "{notice:?}"
    );
    assert!(notice.shows("2"), "{notice:?}");
    assert_eq!(fleet.chat.showing("/continue").len(), 1);
    assert_eq!(fleet.model.speakers(), ["hermes", "hermes"]);

    fleet.chat.say("/continue").await;
    let request = fleet.model.request("a_architect", 0).await;
    request.assert_prompt(&["review it"], &[]);
}

/// Checks that no bot took more than three turns, and that the bots wrote three to ten messages.
/// Their messages are those that hold `in_every_message`.
#[track_caller]
fn assert_within_caps(fleet: &Fleet, in_every_message: &str) {
    for bot in TRIO {
        let turns = fleet
            .model
            .requests()
            .iter()
            .filter(|request| request.bot == bot && !request.follows_tool())
            .count();
        assert!(turns <= 3, "{bot} took {turns} turns");
    }

    let messages = fleet
        .chat
        .showing(in_every_message)
        .iter()
        .filter(|post| !post.shows("/continue"))
        .count();
    assert!((3..=10).contains(&messages), "{messages} messages");
}

#[tokio::test]
async fn what_a_bot_writes_beside_a_hand_off_is_part_of_its_reply() {
    let script = |request: &Request| match (request.bot.as_str(), request.nth) {
        ("hermes", 0) => Reply::text("the-plan").and_hand_off("b_coder", "build it"),
        ("hermes", 1) => Reply::text("arranged"),
        _ => Reply::text("(pass)"),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    let reply = fleet.chat.ask("<@hermes> go", "arranged").await;
    assert!(reply.shows("the-plan"));
}
