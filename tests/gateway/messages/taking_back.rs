//! Messages that are recalled on Feishu, or edited on Telegram.

use crate::support::scripts::answer_by_cue;
use crate::support::{Ending, Fleet, Form, Gate, Layout, Platform, Post, Reply, Request, say};

/// A bot's first answer waits for `gate`.
fn busy_until(gate: &Gate) -> impl Fn(&Request) -> Reply + use<> {
    let gate = gate.clone();
    move |request| match request.nth {
        0 => Reply::after(&gate).then("the-first"),
        _ => answer_by_cue(request),
    }
}

#[tokio::test]
async fn a_recalled_request_that_waits_reaches_no_model() {
    let gate = Gate::default();
    let fleet = Fleet::start(Platform::Feishu, busy_until(&gate)).await;
    fleet.chat.say("<@b_coder> begin").await;
    fleet.model.request("b_coder", 0).await;

    let regretted = fleet.chat.say("<@b_coder> drop-the-table").await;
    fleet.chat.recall(&regretted).await;
    gate.open();
    fleet.chat.shown("the-first").await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.model.requests().len(), 1);

    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
    fleet.model.requests()[1].assert_prompt(&["begin"], &["drop-the-table"]);
}

#[tokio::test]
async fn a_recall_ends_the_turn_that_runs_for_it() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;
    let regretted = fleet.chat.say("<@b_coder> ponder").await;
    let card = fleet.chat.live_card().await;

    fleet.chat.recall(&regretted).await;

    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);
    fleet.chat.ended_as(&card, "Stopped").await;
    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
    fleet.model.requests()[1].assert_prompt(&[], &["ponder"]);
}

#[tokio::test]
async fn a_recall_that_overtakes_its_message_holds() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    let regretted = fleet.chat.compose("<@b_coder> ping-1");
    fleet.chat.recall(&regretted).await;
    fleet.chat.deliver(&regretted.copies).await;

    fleet.wait_until_idle().await;
    assert!(fleet.model.requests().is_empty());
}

#[tokio::test]
async fn an_edited_request_that_waits_runs_as_edited() {
    for basic_group in [false, true] {
        let layout = Layout {
            basic_group,
            ..Platform::Telegram.into()
        };
        let gate = Gate::default();
        let fleet = Fleet::start(layout, busy_until(&gate)).await;
        fleet.chat.say("<@b_coder> begin").await;
        fleet.model.request("b_coder", 0).await;

        let message = fleet.chat.say("<@b_coder> ping-1").await;
        fleet.chat.edit(&message, "<@b_coder> ping-2").await;
        fleet.chat.edit(&message, "<@b_coder> ping-3").await;
        gate.open();
        fleet.chat.shown("pong-3").await;
        fleet.wait_until_idle().await;

        let requests = fleet.model.requests();
        assert_eq!(requests.len(), 2);
        requests[1].assert_prompt(&[], &["ping-1", "ping-2"]);
    }
}

#[tokio::test]
async fn an_edit_mends_a_mistyped_name_and_repeats_no_answered_request() {
    let fleet = Fleet::start(Platform::Telegram, answer_by_cue).await;

    let message = fleet.chat.say("@hemres ping-1").await;
    fleet.chat.edit(&message, "@hermes ping-1").await;
    fleet.chat.shown("pong-1").await;

    fleet.chat.edit(&message, "@hermes the-afterthought").await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.model.speakers(), ["hermes"]);

    fleet.chat.ask("@hermes ping-2", "pong-2").await;
    fleet.model.requests()[1].assert_prompt(&["the-afterthought"], &["hemres"]);
}

#[tokio::test]
async fn an_edit_of_a_request_whose_work_has_begun_is_said_to_be_late() {
    let script = |request: &Request| match request.nth {
        0 => Reply::run("true"),
        _ => Reply::endless(),
    };
    let fleet = Fleet::start(Platform::Telegram, script).await;
    let message = fleet.chat.say("<@b_coder> deploy one").await;
    fleet.model.request("b_coder", 1).await;

    fleet.chat.edit(&message, "<@b_coder> deploy two").await;

    let is_notice = |post: &Post| post.shows("without your edit");
    fleet.chat.post_where("the notice", is_notice).await;
    assert_eq!(fleet.model.requests().len(), 2);
}

#[tokio::test]
async fn recalling_only_the_file_of_a_request_is_explained() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;
    let file = fleet
        .chat
        .compose(say("").attaching(Some("wrong.log"), "x"));
    let words = fleet.chat.compose("<@b_coder> ponder");
    fleet
        .chat
        .deliver(&[file.copies.clone(), words.copies].concat())
        .await;
    fleet.model.request("b_coder", 0).await;

    fleet.chat.recall(&file).await;

    fleet
        .chat
        .shown("A part of that message was recalled")
        .await;
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);
}

#[tokio::test]
async fn an_edited_caption_of_an_album_begins_its_turn_again() {
    let fleet = Fleet::start(Platform::Telegram, answer_by_cue).await;
    let photo = |caption| say(caption).attaching(None, "x").in_form(Form::InAlbum);
    let first = fleet.chat.compose(photo("<@b_coder> ponder"));
    let second = fleet.chat.compose(photo(""));
    fleet
        .chat
        .deliver(&[first.copies.clone(), second.copies].concat())
        .await;
    fleet.model.request("b_coder", 0).await;

    fleet.chat.edit(&first, "<@b_coder> ping-1").await;

    fleet.chat.shown("pong-1").await;
}
