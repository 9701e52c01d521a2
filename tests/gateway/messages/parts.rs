//! One send is one message, however many events it makes.

use crate::support::scripts::answer_by_cue;
use crate::support::{
    Fleet, Form, Layout, MEMBER, Place, Platform, Post, Reply, Request, Say, on_both, say,
};

fn photo(caption: &str, number: u8) -> Say {
    let bytes = [b"\x89PNG\r\n\x1a\n", &[number][..]].concat();
    say(caption).attaching(None, bytes).in_form(Form::InAlbum)
}

fn forward(text: &str) -> Say {
    say(text).in_form(Form::ForwardOf(MEMBER))
}

#[tokio::test]
async fn an_album_gets_one_turn_with_all_its_pictures() {
    for basic_group in [false, true] {
        let layout = Layout {
            basic_group,
            ..Platform::Telegram.into()
        };
        let fleet = Fleet::start(layout, answer_by_cue).await;

        let album = [photo("", 1), photo("<@b_coder> ping-1", 2), photo("", 3)];
        fleet.chat.say_at_once(album).await;
        fleet.chat.shown("pong-1").await;
        fleet.wait_until_idle().await;

        assert_eq!(fleet.model.speakers(), ["b_coder"]);
        let body = fleet.model.requests()[0].body.to_string();
        assert_eq!(body.matches("data:image/png").count(), 3);
    }
}

#[tokio::test]
async fn a_paste_that_the_client_split_is_whole_again() {
    let fleet = Fleet::start(Platform::Telegram, answer_by_cue).await;

    // The cut falls within a word, and the rest looks like a command.
    let first = format!("{:.<4092} usr", "@b_coder ping-1 ");
    fleet.chat.say_at_once([say(first), say("/help")]).await;
    fleet.chat.shown("pong-1").await;
    fleet.wait_until_idle().await;

    assert_eq!(fleet.model.speakers(), ["b_coder"]);
    fleet.model.requests()[0].assert_prompt(&[" usr/help"], &[]);
    assert_eq!(fleet.chat.posts().len(), 1);
}

on_both!(a_file_and_its_remark_get_one_turn);
async fn a_file_and_its_remark_get_one_turn(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    let file = say("").attaching(Some("crash.log"), "the-trace");
    let parts = [file, say("ping-1")].map(|part| part.to(Place::Direct));
    fleet.chat.say_at_once(parts).await;
    fleet.chat.shown("pong-1").await;
    fleet.wait_until_idle_in(Place::Direct).await;

    assert_eq!(fleet.model.speakers(), ["hermes"]);
    fleet.model.requests()[0].assert_prompt(&["the-trace"], &[]);
}

on_both!(a_forward_is_read_with_its_author_and_gives_no_orders);
async fn a_forward_is_read_with_its_author_and_gives_no_orders(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    let parts = [forward("/halt @hermes the-alert"), say("<@b_coder> ping-1")];
    fleet.chat.say_at_once(parts).await;
    fleet.chat.shown("pong-1").await;
    fleet.wait_until_idle().await;

    assert_eq!(fleet.model.speakers(), ["b_coder"]);
    fleet.model.requests()[0].assert_prompt(&["the-alert", MEMBER.name], &[]);
}

#[tokio::test]
async fn a_remark_that_comes_before_its_forward_is_answered_once_with_it() {
    let script = |request: &Request| {
        if request.prompt().contains("the-alert") {
            return answer_by_cue(request);
        }
        Reply::endless()
    };
    let fleet = Fleet::start(Platform::Telegram, script).await;

    let parts = [say("<@b_coder> ping-1"), forward("the-alert")];
    fleet.chat.say_at_once(parts).await;
    fleet.chat.shown("pong-1").await;
    fleet.wait_until_idle().await;

    let last = fleet.model.requests().pop().unwrap();
    assert_eq!(last.prompt().matches("ping-1").count(), 1);
    assert_eq!(fleet.chat.posts().len(), 1);
}

#[tokio::test]
async fn parts_that_wait_outlast_a_crash() {
    let mut fleet = Fleet::start(Platform::Telegram, answer_by_cue).await;

    let album = [photo("<@b_coder> ping-1", 1), photo("", 2)];
    fleet.chat.say_at_once(album).await;
    fleet.crash_and_restart().await;

    fleet.chat.shown("pong-1").await;
    let body = fleet.model.requests().pop().unwrap().body.to_string();
    assert_eq!(body.matches("data:image/png").count(), 2);
}

#[tokio::test]
async fn a_stop_ends_a_message_that_still_waits_for_its_parts() {
    let fleet = Fleet::start(Platform::Telegram, answer_by_cue).await;

    let file = say("").attaching(Some("a.log"), "ponder").to(Place::Direct);
    fleet.chat.say(file).await;
    let stop = say("/stop").to(Place::Direct);
    fleet.chat.say(stop).await;

    // On a slow machine its wait may be over first, and then its turn is what ends.
    let has_ended = |post: &Post| post.shows("was skipped") || post.shows("hermes");
    fleet.chat.post_where("its end", has_ended).await;
    fleet.wait_until_idle_in(Place::Direct).await;
}

#[tokio::test]
async fn an_event_without_content_is_fetched() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    let mut message = fleet.chat.compose("<@b_coder> ping-1");
    for copy in &mut message.copies {
        copy.payload["event"]["message"]["content"] = "".into();
    }
    fleet.chat.deliver(&message.copies).await;

    assert_eq!(fleet.chat.shown("pong-1").await.account, "b_coder");
}
