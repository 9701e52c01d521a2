//! The gateway and the fake Feishu could share a mistake, so this test runs the vendor's own client
//! against the fake.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{Chat, MEMBER, Place, Platform, Process, feishu, required_env, say};

#[tokio::test]
#[ignore = "needs Python with lark-oapi in BOTFLEET_TEST_PYTHON"]
async fn the_official_sdk_works_with_the_fake_feishu() {
    let chat = Chat::start(Platform::Feishu, &["fleet"]).await;

    let mut command = Command::new(required_env("BOTFLEET_TEST_PYTHON"));
    command.env_clear().args([
        "-X",
        "utf8",
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/lark_client.py"),
    ]);
    command.args([
        chat.url(),
        feishu::app_id(0),
        feishu::app_secret(0),
        chat.group(),
    ]);
    let mut sdk = Process::spawn(&mut command);

    // The client connects, sends a card, edits it and replies to it, and prints what it learns.
    let first_ping = chat.state.until("a ping", |state| {
        (state.accounts[0].pings > 0).then_some(())
    });
    sdk.wait_while_running(first_ping).await;
    sdk.stdout
        .line(&["bot", &feishu::open_id(0, "fleet"), &feishu::app_name(0)])
        .await;
    let [card, reply] = &chat.posts()[..] else {
        panic!("one card, sent twice under one key, and one reply")
    };
    assert!(card.ever_showed("first draft"), "{card:?}");
    assert!(card.shows("second draft"), "{card:?}");
    assert_eq!(reply.reply_to, Some(card.number));
    assert_eq!(reply.topic, Some(card.number));
    sdk.stdout.line(&["fetched", "second draft"]).await;
    sdk.stdout.line(&["member", "on_1002", MEMBER.name]).await;

    chat.say(say("<@fleet> hello").by(MEMBER).to(Place::Topic(7)))
        .await;
    sdk.stdout
        .line(&[
            "message",
            "on_1002",
            "omt_7",
            "@_user_1 hello",
            &feishu::open_id(0, "fleet"),
        ])
        .await;

    // An event that comes in five frames.
    let words = "修复登录超时🙂".repeat(50);
    let mut split = chat.compose(&*words).copies;
    split[0].frames = 5;
    chat.deliver(&split).await;
    sdk.stdout.line(&["message", &words]).await;

    let ack = chat.press(MEMBER, card, "Allow").await;
    let data = BASE64_STANDARD
        .decode(ack["data"].as_str().unwrap())
        .unwrap();
    let answer: Value = serde_json::from_slice(&data).unwrap();
    let content = format!("on_1002 chose allow on om_{}", card.number);
    assert_eq!(answer["toast"], json!({"type": "info", "content": content}));
    assert_eq!(chat.take_refusals(), [""; 0]);
}
