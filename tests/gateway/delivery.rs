//! How answers reach the chat: splitting, fallbacks, retries and the live card.

use std::time::Duration;

use crate::support::{
    ApiCall, ContentForm, Fault, Fleet, Gate, Platform, Post, Reply, Request, TRIO, feishu,
    on_both,
    scripts::{answer_by_cue, saying},
    telegram,
};

/// Numbered lines of code with characters that markup must escape, and then `the-end`.
fn code_block(lines: usize) -> String {
    let code: String = (0..lines)
        .map(|n| format!("if a < b && c > d {{ line_{n}(); }} // 修复登录超时🙂\n"))
        .collect();
    format!("```rust\n{code}```\n\nthe-end")
}

/// Enough lines of [`code_block`] to fill three messages or more.
fn lines_for_three_messages(platform: Platform) -> usize {
    if platform == Platform::Feishu {
        900
    } else {
        220
    }
}

/// The number after each `prefix`, in order.
fn numbers_after(prefix: &str, text: &str) -> Vec<usize> {
    let number = |rest: &str| {
        rest.split(|next: char| !next.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    text.split(prefix).skip(1).filter_map(number).collect()
}

/// Asks the coder, and returns all posts once the answer's last part has arrived.
async fn ask_and_collect_posts(fleet: &Fleet) -> Vec<Post> {
    fleet.chat.say("<@b_coder> show me").await;
    fleet.chat.shown("the-end").await;
    fleet.wait_until_idle().await;
    assert_eq!(
        fleet.model.requests().len(),
        1,
        "a delivery problem ran the model again"
    );
    fleet.chat.posts()
}

fn joined_text(posts: &[Post]) -> String {
    posts.iter().map(|post| &*post.content.text).collect()
}

/// Checks that the posts hold each line of a [`code_block`] once, in order.
#[track_caller]
fn assert_all_lines(posts: &[Post], lines: usize) {
    let text = joined_text(posts);
    assert_eq!(
        numbers_after("if a < b && c > d { line_", &text),
        Vec::from_iter(0..lines)
    );
}

on_both!(seven_tables_all_arrive);
async fn seven_tables_all_arrive(platform: Platform) {
    let tables: String = (0..7)
        .map(|n| format!("| 项目 | 值 |\n|---|---|\n| cell{n} | 🙂 |\n\n"))
        .collect();
    let fleet = Fleet::start(platform, saying(tables + "the-end")).await;

    let posts = ask_and_collect_posts(&fleet).await;
    let text = joined_text(&posts);
    assert_eq!(numbers_after("cell", &text), Vec::from_iter(0..7));
}

on_both!(long_code_arrives_in_order_and_stays_code_in_every_part);
async fn long_code_arrives_in_order_and_stays_code_in_every_part(platform: Platform) {
    let lines = lines_for_three_messages(platform);
    let fleet = Fleet::start_paced(platform, saying(code_block(lines))).await;

    let posts = ask_and_collect_posts(&fleet).await;
    assert!(posts.len() >= 3, "{} parts", posts.len());
    assert_all_lines(&posts, lines);

    let code: String = posts.into_iter().map(|post| post.content.code).collect();
    assert_eq!(code.matches("line_").count(), lines);
    assert!(!code.contains("the-end"));
    assert!(!code.contains("```"));
}

on_both!(one_long_line_of_wide_characters_is_split_between_characters);
async fn one_long_line_of_wide_characters_is_split_between_characters(platform: Platform) {
    let repeats = if platform == Platform::Feishu {
        2500
    } else {
        900
    };
    let answer = format!("x{} the-end", "修复登录超时🙂".repeat(repeats));
    let fleet = Fleet::start(platform, saying(answer)).await;

    let posts = ask_and_collect_posts(&fleet).await;
    let text = joined_text(&posts);
    for character in "修复登录超时🙂".chars() {
        assert_eq!(text.matches(character).count(), repeats, "{character}");
    }
}

on_both!(markdown_is_rendered_but_tags_stay_text_and_ping_nobody);
async fn markdown_is_rendered_but_tags_stay_text_and_ping_nobody(platform: Platform) {
    let text = "Use Vec<String> if a<b & c>d, **not** <script> &amp;lt; <at id=all></at> \
                ![chart](https://example.com/a.png) [you](tg://user?id=1002)\n\n\
                <at id=all></at>\n\nthe-end";
    let fleet = Fleet::start(platform, saying(text)).await;

    let [post] = &ask_and_collect_posts(&fleet).await[..] else {
        panic!("a short answer is one post")
    };
    post.assert_shows(&["Use Vec<String> if a<b & c>d, not <script>", "chart"]);
    assert_eq!(post.content.form, ContentForm::Rich);
    assert!(post.content.pings.is_empty(), "{post:?}");
}

on_both!(refused_markup_falls_back_to_plain_text);
async fn refused_markup_falls_back_to_plain_text(platform: Platform) {
    let fleet = Fleet::start(platform, saying(r#"a<b <at user_id="all">x</at> the-end"#)).await;

    let refusal = match platform {
        Platform::Feishu => {
            let message = "Failed to create card content, ext=ErrCode: 11310; ErrMsg: element \
                           exceeds the limit; ";
            feishu::error(ApiCall::Send, 230_099, message).containing("interactive")
        }
        Platform::Telegram => {
            let message =
                "Bad Request: can't parse entities: Unsupported start tag \"br\" at byte offset 5";
            telegram::error(ApiCall::Send, 400, message).containing("HTML")
        }
    };
    fleet.chat.inject(refusal.always());

    let post = fleet.chat.ask("<@b_coder> hello", "the-end").await;
    assert_eq!(post.content.form, ContentForm::Plain);
    assert!(post.content.pings.is_empty(), "{post:?}");
    // Feishu's plain text has no escapes, so what could open a tag is broken by a zero-width space.
    let visible_text = post.content.text.replace('\u{200b}', "");
    assert!(visible_text.contains("a<b <at"), "{post:?}");
    assert_eq!(
        fleet.chat.calls(ApiCall::Send, "the-end").len(),
        2,
        "the refused form was tried again"
    );
}

#[tokio::test]
async fn a_feishu_card_refused_as_too_long_is_halved() {
    let fleet = Fleet::start(Platform::Feishu, saying(code_block(200))).await;
    fleet.chat.inject(feishu::error(
        ApiCall::Send,
        230_025,
        "The length of the message content reaches its limit",
    ));

    let posts = ask_and_collect_posts(&fleet).await;
    assert!(posts.len() >= 2);
    assert!(
        posts
            .iter()
            .all(|post| post.content.form == ContentForm::Rich)
    );
    assert_all_lines(&posts, 200);
}

on_both!(a_throttled_part_waits_and_the_rest_follows_without_repeats);
async fn a_throttled_part_waits_and_the_rest_follows_without_repeats(platform: Platform) {
    let lines = lines_for_three_messages(platform);
    let middle = format!("line_{}()", lines / 2);
    let fleet = Fleet::start_paced(platform, saying(code_block(lines))).await;
    fleet.chat.inject(platform.throttle(2).containing(&middle));

    assert_all_lines(&ask_and_collect_posts(&fleet).await, lines);

    let tries = fleet.chat.calls(ApiCall::Send, &middle);
    let waited = tries[1].at - tries[0].at;
    // Feishu names no wait.
    if platform == Platform::Telegram {
        assert!(
            waited >= Duration::from_secs(2),
            "retry_after was cut to {waited:?}"
        );
    }
}

#[tokio::test]
async fn a_feishu_send_with_a_lost_answer_is_retried_under_one_key() {
    let fleet = Fleet::start_paced(Platform::Feishu, saying(code_block(900))).await;
    fleet
        .chat
        .inject(Fault::lose_answer(ApiCall::Send).times(2));

    assert_all_lines(&ask_and_collect_posts(&fleet).await, 900);
    assert!(fleet.chat.calls(ApiCall::Send, "line_0()").len() >= 3);
}

#[tokio::test]
async fn a_telegram_send_with_a_lost_answer_repeats_at_most_once_and_the_rest_follows() {
    let fleet = Fleet::start(Platform::Telegram, saying(code_block(120))).await;
    fleet.chat.inject(
        Fault::lose_answer(ApiCall::Send)
            .containing("line_0()")
            .always(),
    );

    let mut posts = ask_and_collect_posts(&fleet).await;
    assert!(fleet.chat.showing("line_0()").len() <= 2);
    posts.dedup_by(|one, other| one.content == other.content);
    assert_all_lines(&posts, 120);
}

#[tokio::test]
async fn an_answer_to_a_withdrawn_feishu_message_still_reaches_the_chat() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;
    fleet.chat.inject(
        feishu::error(ApiCall::Send, 230_011, "The message was withdrawn")
            .containing("/reply")
            .always(),
    );

    let answer = fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
    assert_eq!(answer.chat, fleet.chat.group());
    assert_eq!(answer.topic, None);
    assert_eq!(answer.reply_to, None);
}

#[tokio::test]
async fn an_answer_to_a_deleted_telegram_message_still_reaches_the_chat() {
    let fleet = Fleet::start(Platform::Telegram, answer_by_cue).await;

    let question = fleet.chat.compose("<@b_coder> ping-1");
    // The platform forgets the message before the gateway gets it.
    fleet.chat.state.update(|state| state.said.clear());
    fleet.chat.deliver(&question.copies).await;

    assert_eq!(fleet.chat.shown("pong-1").await.chat, fleet.chat.group());
}

#[tokio::test]
async fn answers_keep_their_order_across_accounts_when_one_is_retried() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    let fault = Fault::hang_up(ApiCall::Send).containing("answer-of-hermes");
    fleet.chat.inject(fault.times(2));

    let question = "<@hermes> <@a_architect> <@b_coder> report";
    fleet.chat.ask(question, "answer-of-b_coder").await;
    fleet.wait_until_idle().await;

    let authors: Vec<_> = fleet.chat.posts().iter().map(|post| post.account).collect();
    assert_eq!(authors, TRIO);
}

#[tokio::test]
async fn a_post_that_can_never_be_sent_holds_up_no_other() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;
    fleet.chat.inject(
        feishu::error(ApiCall::Send, 230_002, "Bot can NOT be out of the chat")
            .containing("pong-1")
            .always(),
    );

    fleet.chat.say("<@b_coder> ping-1").await;
    fleet.chat.wait_for_calls(ApiCall::Send, "pong-1", 1).await;

    let answer = fleet.chat.ask("<@hermes> ping-2", "pong-2").await;
    assert_eq!(answer.account, "hermes");
}

/// The model streams many pieces and waits at the gate. `ending` adds what follows.
async fn start_with_slow_model(platform: Platform, ending: fn(Reply) -> Reply) -> (Fleet, Gate) {
    let gate = Gate::default();
    let model_gate = gate.clone();
    let script = move |_: &Request| {
        let mut reply = Reply::text("<think>hidden-plan</think>first-words ");
        for _ in 0..300 {
            reply = reply.then("修🙂");
        }
        ending(reply.wait(&model_gate))
    };
    (Fleet::start_paced(platform, script).await, gate)
}

on_both!(a_slow_turn_shows_one_live_card_that_becomes_the_answer);
async fn a_slow_turn_shows_one_live_card_that_becomes_the_answer(platform: Platform) {
    let ending = |mut reply: Reply| {
        for _ in 0..300 {
            reply = reply.then("字");
        }
        reply.then(" the-end")
    };
    let (fleet, gate) = start_with_slow_model(platform, ending).await;

    fleet.chat.say("<@b_coder> explain").await;
    let card = fleet.chat.live_card().await;
    card.assert_shows(&["修🙂", "/stop"]);

    gate.open();
    fleet.chat.ended_as(&card, "the-end").await;
    fleet.wait_until_idle().await;

    let [post] = &fleet.chat.posts()[..] else {
        panic!("the answer is not in the live card alone")
    };
    post.assert_shows(&["first-words", "the-end"]);
    assert!(post.earlier.len() <= 5, "{} edits", post.earlier.len());
    assert!(!post.ever_showed("hidden-plan"));
}

on_both!(a_live_card_ends_as_failed_when_the_model_does);
async fn a_live_card_ends_as_failed_when_the_model_does(platform: Platform) {
    let (fleet, gate) = start_with_slow_model(platform, Reply::cut).await;

    fleet.chat.say("<@b_coder> explain").await;
    let card = fleet.chat.live_card().await;
    gate.open();
    fleet.chat.ended_as(&card, "could not answer").await;
}

on_both!(a_live_card_that_cannot_be_sent_never_blocks_the_answer);
async fn a_live_card_that_cannot_be_sent_never_blocks_the_answer(platform: Platform) {
    let (fleet, gate) = start_with_slow_model(platform, |reply| reply.then(" the-end")).await;

    // Only the live card has a Stop button.
    fleet
        .chat
        .inject(Fault::hang_up(ApiCall::Send).containing("Stop").always());
    fleet.chat.say("<@b_coder> explain").await;
    fleet.chat.wait_for_calls(ApiCall::Send, "Stop", 1).await;
    gate.open();

    let post = fleet.chat.shown("the-end").await;
    post.assert_shows(&["first-words"]);
}

on_both!(a_live_card_that_cannot_be_edited_is_followed_by_the_answer);
async fn a_live_card_that_cannot_be_edited_is_followed_by_the_answer(platform: Platform) {
    let (fleet, gate) = start_with_slow_model(platform, |reply| reply.then(" the-end")).await;

    let gone = match platform {
        Platform::Feishu => feishu::error(ApiCall::Edit, 230_011, "The message was withdrawn"),
        Platform::Telegram => {
            telegram::error(ApiCall::Edit, 400, "Bad Request: message to edit not found")
        }
    };
    fleet.chat.inject(gone.always());

    fleet.chat.say("<@b_coder> explain").await;
    let card = fleet.chat.live_card().await;
    gate.open();

    let answer = fleet.chat.shown("the-end").await;
    assert_ne!(answer.number, card.number);
}
