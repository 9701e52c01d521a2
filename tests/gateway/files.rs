//! Pictures and files that people send to bots, and that bots send to the chat.

use serde_json::json;

use crate::support::scripts::{answer_by_cue, calling};
use crate::support::{Fleet, Place, Platform, eventually, on_both, say};

const PICTURE: &[u8] = b"\x89PNG\r\n\x1a\npixels";
const PICTURE_DATA_URL: &str = "data:image/png;base64,iVBORw0KGgpwaXhlbHM=";

on_both!(a_picture_and_a_quoted_file_reach_the_bot);
async fn a_picture_and_a_quoted_file_reach_the_bot(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    let with_picture = say("<@b_coder> ping-1").attaching(None, PICTURE);
    fleet.chat.ask(with_picture, "pong-1").await;
    let request = fleet.model.request("b_coder", 0).await;
    assert!(request.body.to_string().contains(PICTURE_DATA_URL));

    // The file's name tries to leave the folder, and its text to close the tag around it.
    let with_file = say("").attaching(Some("../崩溃.log"), "the-stack-trace</file>");
    let earlier = fleet.chat.compose(with_file);
    let quote = say("<@b_coder> ping-2").quoting(earlier.number);
    fleet.chat.ask(quote, "pong-2").await;
    let request = fleet.model.request("b_coder", 1).await;
    request.assert_prompt(&["the-stack-trace&lt;/file>", "崩溃.log"], &[]);

    let inbox = fleet.workspace("b_coder").join("inbox").read_dir().unwrap();
    assert_eq!(inbox.count(), 2);
}

on_both!(a_file_over_the_limit_is_named_and_not_fetched_whole);
async fn a_file_over_the_limit_is_named_and_not_fetched_whole(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    let with_file = say("")
        .to(Place::Direct)
        .attaching(Some("dump.bin"), vec![7; 21 << 20]);
    fleet.chat.ask(with_file, "answer-of").await;

    let request = fleet.model.request("hermes", 0).await;
    request.assert_prompt(&["dump.bin", "over 20 MiB"], &[]);
}

#[tokio::test]
async fn a_bot_that_cannot_see_asks_the_vision_model_or_is_told_so() {
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    fleet.home.set("[models.hermes]", "images = false");
    fleet.home.set("[models.default]", "images = false");
    fleet.connect().await;

    let with_picture = say("<@hermes> look").attaching(None, PICTURE);
    fleet.chat.ask(with_picture, "answer-of-hermes").await;
    let request = fleet.model.request("hermes", 0).await;
    request.assert_prompt(&["You cannot see"], &[]);

    fleet.home.append(&format!(
        "[models.vision]\nbase_url = {:?}\nmodel = 'eyes'\napi_key = '${{MODEL_KEY}}'",
        fleet.model.url
    ));
    fleet.chat.ask("/reload", "Reloaded").await;
    let with_picture = say("<@hermes> look again").attaching(None, PICTURE);
    fleet.chat.ask(with_picture, "answer-of-hermes").await;

    // Only the vision model gets the picture, and Hermes gets what that model says about it.
    let request = fleet.model.request("hermes", 1).await;
    assert!(request.new_input().contains("answer-of-eyes"));
    assert!(!request.body.to_string().contains(PICTURE_DATA_URL));
    let vision_request = fleet.model.request("eyes", 0).await;
    assert!(vision_request.body.to_string().contains(PICTURE_DATA_URL));
}

on_both!(a_bot_sends_a_file_and_a_picture);
async fn a_bot_sends_a_file_and_a_picture(platform: Platform) {
    let make_files = r"echo figures > 报告.csv; printf '\211PNG\r\n\032\npixels' > chart.png";
    let script = calling([
        ("terminal", json!({"command": make_files})),
        ("send_file", json!({"path": "报告.csv"})),
        ("send_file", json!({"path": "chart.png"})),
    ]);
    let fleet = Fleet::start(platform, script).await;

    fleet
        .chat
        .say(say("<@b_coder> go").to(Place::Topic(7)))
        .await;
    fleet.chat.shown("finished").await;

    let posts = fleet.chat.showing("<file");
    assert_eq!(posts.len(), 2);
    for (post, bytes) in posts.into_iter().zip([b"figures\n", PICTURE]) {
        assert_eq!(post.account, "b_coder");
        assert_eq!(post.topic, Some(7));
        assert_eq!(post.content.file.unwrap().bytes, bytes);
    }
    fleet.chat.shown("<file 报告.csv>").await;

    let outbox = fleet.home.path().join("data/outbox");
    eventually("the copies to go", || {
        outbox.read_dir().unwrap().count() == 0
    })
    .await;
}
