//! Who has the floor in a room: turns, passes, and the caps on rounds and messages.

use crate::support::{
    Fleet, Gate, Layout, MEMBER, Platform, Post, Reply, Request, STRANGER, TRIO, on_both, say,
    scripts::{answer_by_cue, saying, talkative},
};

/// The coder and the architect address each other for ever.
fn mention_each_other(request: &Request) -> Reply {
    let other = if request.bot == "b_coder" {
        "a_architect"
    } else {
        "b_coder"
    };
    Reply::text(format!("@{other} opinion-{}", request.nth))
}

fn opinion_count(fleet: &Fleet) -> usize {
    fleet
        .chat
        .showing("opinion-")
        .iter()
        .filter(|post| !post.shows("/continue"))
        .count()
}

/// Waits for the notice that a cap was reached, and checks that there is only one.
async fn cap_notice(fleet: &Fleet) -> Post {
    let notice = fleet.chat.shown("/continue").await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.chat.showing("/continue").len(), 1);
    notice
}

on_both!(one_bot_speaks_at_a_time_and_the_next_hears_it);
async fn one_bot_speaks_at_a_time_and_the_next_hears_it(platform: Platform) {
    let gate = Gate::default();
    let model_gate = gate.clone();
    let script =
        move |request: &Request| Reply::after(&model_gate).then(format!("view-of-{}", request.bot));
    let fleet = Fleet::start(platform, script).await;

    fleet.chat.say("<@a_architect> <@b_coder> thoughts?").await;
    fleet.chat.live_card().await;
    assert_eq!(fleet.model.requests().len(), 1);

    gate.open();
    fleet.chat.shown("view-of-a_architect").await;
    fleet.chat.shown("view-of-b_coder").await;
    fleet.wait_until_idle().await;
    let [first, second] = &fleet.model.requests()[..] else {
        panic!("{:?}", fleet.model.speakers())
    };
    second.assert_prompt(&[&format!("view-of-{}", first.bot)], &[]);
}

on_both!(a_room_where_all_pass_goes_quiet_and_shows_nothing);
async fn a_room_where_all_pass_goes_quiet_and_shows_nothing(platform: Platform) {
    let script = |request: &Request| match &*request.bot {
        "hermes" => Reply::text(" (pa").then("ss)\n"),
        "a_architect" => Reply::text("(pass)"),
        _ => Reply::text(""),
    };
    let fleet = Fleet::start(platform, script).await;

    fleet.chat.say("anything to add?").await;
    fleet.model.request("b_coder", 0).await;
    fleet.wait_until_idle().await;

    assert_eq!(fleet.model.speakers(), TRIO);
    assert!(fleet.chat.posts().is_empty());
}

on_both!(an_addressed_bot_that_passes_is_reminded_once_then_shown_to_have_nothing);
async fn an_addressed_bot_that_passes_is_reminded_once_then_shown_to_have_nothing(
    platform: Platform,
) {
    let fleet = Fleet::start(platform, saying("(pass)")).await;

    fleet
        .chat
        .ask("<@b_coder> is it ready?", "had nothing to add")
        .await;
    fleet.wait_until_idle().await;

    assert_eq!(fleet.model.speakers(), ["b_coder", "b_coder"]);
    assert!(!fleet.chat.ever_showed("(pass)"));
}

#[tokio::test]
async fn team_addresses_every_bot() {
    let script = |request: &Request| match request.nth {
        0 => answer_by_cue(request),
        _ => Reply::text("(pass)"),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet
        .chat
        .ask(say("@team report").by(MEMBER), "answer-of-b_coder")
        .await;

    let authors: Vec<_> = fleet
        .chat
        .showing("answer-of-")
        .iter()
        .map(|post| post.account)
        .collect();
    assert_eq!(authors, TRIO);
}

on_both!(three_talkative_bots_get_three_rounds);
async fn three_talkative_bots_get_three_rounds(platform: Platform) {
    let fleet = Fleet::start(platform, talkative).await;

    fleet.chat.say("PostgreSQL or MongoDB?").await;
    let notice = cap_notice(&fleet).await;

    assert!(
        notice.content.text.to_lowercase().contains("hermes"),
        "{notice:?}"
    );
    assert_eq!(fleet.model.speakers(), TRIO.repeat(3));
    assert_eq!(opinion_count(&fleet), 9);
}

#[tokio::test]
async fn six_talkative_bots_get_ten_messages() {
    let bots = &[
        "hermes",
        "a_architect",
        "b_coder",
        "tester",
        "writer",
        "auditor",
    ];
    let layout = Layout {
        bots,
        ..Platform::Feishu.into()
    };
    let fleet = Fleet::start(layout, talkative).await;

    fleet.chat.say("PostgreSQL or MongoDB?").await;
    cap_notice(&fleet).await.assert_shows(&["10", "writer"]);
    assert_eq!(fleet.model.requests().len(), 10);
    assert_eq!(opinion_count(&fleet), 10);
}

#[tokio::test]
async fn bots_that_keep_mentioning_each_other_stop_at_the_cap_until_continue() {
    let fleet = Fleet::start(Platform::Feishu, mention_each_other).await;

    fleet.chat.say("<@a_architect> begin").await;
    cap_notice(&fleet).await.assert_shows(&["3"]);
    assert_eq!(fleet.model.speakers(), ["a_architect", "b_coder"].repeat(3));

    fleet.chat.ask("/continue", "/continue").await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.model.speakers(), ["a_architect", "b_coder"].repeat(6));
}

#[tokio::test]
async fn a_restart_does_not_renew_the_caps() {
    let script = |request: &Request| match (&*request.bot, request.nth) {
        ("b_coder", 1) => Reply::endless(),
        _ => mention_each_other(request),
    };
    let mut fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.say("<@a_architect> begin").await;
    fleet.model.request("b_coder", 1).await;
    fleet.crash_and_restart().await;

    cap_notice(&fleet).await;
    assert_eq!(opinion_count(&fleet), 6);
}

on_both!(a_room_sets_its_own_caps_and_the_continue_button_renews_them);
async fn a_room_sets_its_own_caps_and_the_continue_button_renews_them(platform: Platform) {
    let mut fleet = Fleet::prepare(platform, mention_each_other).await;
    fleet.home.set("[rooms.dev]", "max_rounds = 1");
    fleet.connect().await;

    fleet.chat.say("<@a_architect> begin").await;
    let notice = cap_notice(&fleet).await;
    fleet.chat.press(STRANGER, &notice, "Continue").await;
    fleet.wait_until_idle().await;
    assert_eq!(opinion_count(&fleet), 2);

    fleet.chat.press(MEMBER, &notice, "Continue").await;
    fleet.model.request("b_coder", 1).await;
    fleet.wait_until_idle().await;
    assert_eq!(opinion_count(&fleet), 4);
}

#[tokio::test]
async fn a_new_question_lets_the_speaker_finish_and_drops_the_optional_turns() {
    let gate = Gate::default();
    let model_gate = gate.clone();
    let script = move |request: &Request| match &*request.bot {
        "hermes" => Reply::after(&model_gate).then("opening-view"),
        _ => answer_by_cue(request),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.say("PostgreSQL or MongoDB?").await;
    fleet.model.request("hermes", 0).await;
    fleet.chat.say("<@b_coder> ping-1").await;
    gate.open();

    fleet.chat.shown("opening-view").await;
    fleet.chat.shown("pong-1").await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.model.speakers(), ["hermes", "b_coder"]);
}

#[tokio::test]
async fn words_that_only_announce_a_call_are_no_answer() {
    let script = |request: &Request| match request.nth {
        0 => Reply::text("let-me-look").and_call("task_show", "{}"),
        1 => Reply::text("(pass)"),
        _ => Reply::text("the-answer"),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    let reply = fleet
        .chat
        .ask("@hermes what is on the board?", "the-answer")
        .await;
    assert!(!reply.shows("let-me-look"));
}

#[tokio::test]
async fn words_beside_a_call_are_the_answer_if_nothing_follows() {
    let script = |request: &Request| match request.nth {
        0 => Reply::text("the-answer").and_call("task_show", "{}"),
        _ => Reply::text(""),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet
        .chat
        .ask("@hermes what is on the board?", "the-answer")
        .await;
}
