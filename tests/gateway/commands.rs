//! The commands that inform and configure. None of them calls a model.

use crate::support::{
    Fleet, MEMBER, Place, Platform, TRIO, on_both, say,
    scripts::{answer_by_cue, saying},
};

on_both!(help_and_bots_answer_once_without_a_model);
async fn help_and_bots_answer_once_without_a_model(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    let commands = [
        "/stop",
        "/resume",
        "/continue",
        "/status",
        "/bots",
        "/new",
        "/listen",
        "/whoami",
        "/allow",
    ];
    let reply = fleet.chat.ask("/help", "/halt").await;
    reply.assert_shows(&commands);

    let reply = fleet.chat.ask("/bots", "").await;
    let roster = reply.content.text.to_lowercase();
    assert!(TRIO.iter().all(|bot| roster.contains(bot)), "{roster}");

    fleet.wait_until_idle().await;
    assert_eq!(fleet.chat.posts().len(), 2);
    assert_eq!(fleet.model.requests().len(), 0);
}

#[tokio::test]
async fn status_says_who_is_running_and_whether_the_fleet_is_halted() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    let status = fleet.status(Place::Group).await;
    status.assert_shows(&["Nothing is running"]);

    fleet.chat.say("<@b_coder> ponder").await;
    fleet.model.request("b_coder", 0).await;
    let status = fleet.status(Place::Group).await;
    status.assert_shows(&["Running:", "b_coder"]);

    fleet.chat.say("/halt").await;
    let status = fleet.status(Place::Group).await;
    status.assert_shows(&["Nothing is running", "/resume"]);
}

#[tokio::test]
async fn new_forgets_the_conversation_but_not_while_bots_work() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
    fleet.chat.say("<@b_coder> ponder").await;
    fleet.model.request("b_coder", 1).await;

    // The coder is still at work, so this forgets nothing.
    fleet.chat.say("/new").await;
    fleet.chat.say("/stop").await;
    fleet.chat.ask("<@b_coder> ping-2", "pong-2").await;
    let request = fleet.model.request("b_coder", 2).await;
    request.assert_prompt(&["pong-1"], &[]);

    fleet.wait_until_idle().await;
    fleet.chat.say("/new").await;
    fleet.chat.say("<@b_coder> <@hermes> ping-3").await;
    for (bot, nth) in [("b_coder", 3), ("hermes", 0)] {
        let request = fleet.model.request(bot, nth).await;
        request.assert_prompt(&["ping-3"], &["ping-1", "pong-2"]);
    }
}

#[tokio::test]
async fn listen_chooses_whose_unaddressed_message_opens_a_discussion() {
    let fleet = Fleet::start(Platform::Feishu, saying("(pass)")).await;

    // Each mode, with whether the lead's and the member's message open a discussion.
    for (mode, expected) in [
        (None, [true, false]),
        (Some("all"), [true, true]),
        (Some("mentions"), [false, false]),
    ] {
        if let Some(mode) = mode {
            fleet.chat.ask(format!("/listen {mode}"), "").await;
        }
        let remarks = [say("small talk"), say("small talk").by(MEMBER)];
        for (remark, should_open) in remarks.into_iter().zip(expected) {
            let requests_before = fleet.model.requests().len();
            fleet.chat.say(remark).await;
            fleet.wait_until_idle().await;
            let has_opened = fleet.model.requests().len() > requests_before;
            assert_eq!(has_opened, should_open, "{mode:?}");
        }
    }
}

#[tokio::test]
async fn reload_applies_an_edit_and_a_bad_edit_keeps_the_last_good_one() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    fleet.home.write("profiles/b_coder/SOUL.md", "second-soul");
    let from_member = say("/reload").by(MEMBER);
    fleet.chat.ask(from_member, "Only a lead").await;
    fleet.chat.ask("/reload", "Reloaded").await;

    fleet.home.write("profiles/b_coder/SOUL.md", "third-soul");
    fleet.home.set("[rooms.dev]", "max_ronds = 2");
    let reply = fleet.chat.ask("/reload", "was not reloaded").await;
    reply.assert_shows(&["fleet.toml", "max_ronds"]);

    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
    fleet.model.requests()[0].assert_prompt(&["second-soul"], &["third-soul"]);
}

#[tokio::test]
async fn sighup_reloads_and_survives_a_bad_edit() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;
    let gateway = fleet.gateway();

    fleet.home.set("[rooms.dev]", "max_ronds = 2");
    gateway.process.signal("HUP").await;
    gateway.logged(&["max_ronds"]).await;
    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;

    fleet.home.replace("max_ronds = 2", "");
    fleet
        .home
        .replace("model = \"b_coder\"", "model = \"upgraded\"");
    gateway.process.signal("HUP").await;
    let is_success = |line: &str| line.contains("reloaded") && !line.contains("not reloaded");
    gateway
        .process
        .stderr
        .line_where("the reload", is_success)
        .await;
    fleet.chat.ask("<@b_coder> ping-2", "pong-2").await;
    assert_eq!(fleet.model.speakers(), ["b_coder", "upgraded"]);
}

#[tokio::test]
async fn a_chinese_fleet_has_chinese_headers_and_notices() {
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    fleet.home.replace("language = \"en\"", "language = \"zh\"");
    fleet.connect().await;

    let headers = [
        ("<@hermes>", "🤖 Hermes 决策总管"),
        ("@架构", "📐 A Bot 首席架构"),
        ("<@b_coder>", "💻 B Bot 核心程序员"),
    ];
    for (address, header) in headers {
        let reply = fleet
            .chat
            .ask(format!("{address} 你好"), "answer-of-")
            .await;
        reply.assert_shows(&[header]);
    }

    let notice = fleet.chat.ask("叫停", "/resume").await.content.text;
    assert!(!notice.contains("Halted"), "{notice}");
    assert!(
        notice.contains(|letter| ('一'..='龥').contains(&letter)),
        "{notice}"
    );
}
