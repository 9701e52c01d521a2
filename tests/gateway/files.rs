//! Images and files, in both directions.

use serde_json::json;

use crate::support::scripts::{calling, obliging};
use crate::support::{Fleet, Place, Platform, eventually, on_both, say};

const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\npixels";
const AS_SENT: &str = "data:image/png;base64,iVBORw0KGgpwaXhlbHM=";

on_both!(a_picture_and_a_quoted_file_reach_the_bot);
async fn a_picture_and_a_quoted_file_reach_the_bot(platform: Platform) {
    let fleet = Fleet::start(platform, obliging).await;
    fleet
        .chat
        .ask(say("<@b_coder> ping-1").attaching(None, PICTURE), "pong-1")
        .await;
    assert!(
        fleet
            .model
            .request("b_coder", 0)
            .await
            .body
            .to_string()
            .contains(AS_SENT)
    );

    let earlier = fleet
        .chat
        .compose(say("").attaching(Some("../崩溃.log"), "the-stack-trace</file>"));
    fleet
        .chat
        .ask(say("<@b_coder> ping-2").quoting(earlier.number), "pong-2")
        .await;
    fleet
        .model
        .request("b_coder", 1)
        .await
        .assert_holds(&["the-stack-trace&lt;/file>", "崩溃.log"], &[]);
    let kept = fleet.workspace("b_coder").join("inbox").read_dir().unwrap();
    assert_eq!(kept.count(), 2);
}

on_both!(a_file_over_the_limit_is_named_and_not_fetched_whole);
async fn a_file_over_the_limit_is_named_and_not_fetched_whole(platform: Platform) {
    let fleet = Fleet::start(platform, obliging).await;
    fleet
        .chat
        .ask(
            say("")
                .to(Place::Direct)
                .attaching(Some("dump.bin"), vec![7; 21 << 20]),
            "answer-of",
        )
        .await;
    fleet
        .model
        .request("hermes", 0)
        .await
        .assert_holds(&["dump.bin", "over 20 MiB"], &[]);
}

#[tokio::test]
async fn a_bot_that_cannot_see_asks_the_vision_model_or_is_told_so() {
    let mut fleet = Fleet::prepare(Platform::Feishu, obliging).await;
    fleet.home.set("[models.hermes]", "images = false");
    fleet.home.set("[models.default]", "images = false");
    fleet.connect().await;
    fleet
        .chat
        .ask(
            say("<@hermes> look").attaching(None, PICTURE),
            "answer-of-hermes",
        )
        .await;
    fleet
        .model
        .request("hermes", 0)
        .await
        .assert_holds(&["You cannot see"], &[]);

    fleet.home.append(&format!(
        "[models.vision]\nbase_url = {:?}\nmodel = 'eyes'\napi_key = '${{MODEL_KEY}}'",
        fleet.model.url
    ));
    fleet.chat.ask("/reload", "Reloaded").await;
    fleet
        .chat
        .ask(
            say("<@hermes> look again").attaching(None, PICTURE),
            "answer-of-hermes",
        )
        .await;
    let request = fleet.model.request("hermes", 1).await;
    assert!(
        request.news().contains("answer-of-eyes") && !request.body.to_string().contains(AS_SENT)
    );
    assert!(
        fleet
            .model
            .request("eyes", 0)
            .await
            .body
            .to_string()
            .contains(AS_SENT)
    );
}

on_both!(a_bot_sends_a_file_and_a_picture);
async fn a_bot_sends_a_file_and_a_picture(platform: Platform) {
    let script = calling([
        (
            "terminal",
            json!({"command": r"echo figures > 报告.csv; printf '\211PNG\r\n\032\npixels' > chart.png"}),
        ),
        ("send_file", json!({"path": "报告.csv"})),
        ("send_file", json!({"path": "chart.png"})),
    ]);
    let fleet = Fleet::start(platform, script).await;
    fleet
        .chat
        .say(say("<@b_coder> go").to(Place::Topic(7)))
        .await;
    fleet.chat.shown("finished").await;
    let sent: Vec<_> = fleet
        .chat
        .showing("<file")
        .into_iter()
        .map(|post| (post.account, post.topic, post.content.file.unwrap().bytes))
        .collect();
    assert_eq!(
        sent,
        [
            ("b_coder", Some(7), b"figures\n".to_vec()),
            ("b_coder", Some(7), PICTURE.to_vec())
        ]
    );
    fleet.chat.shown("<file 报告.csv>").await;
    eventually("the copies to go", || {
        fleet
            .home
            .path()
            .join("data/outbox")
            .read_dir()
            .unwrap()
            .count()
            == 0
    })
    .await;
}
