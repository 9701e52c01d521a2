//! Which bot a message is for, what that bot is told, and where its answer goes.

use serde_json::json;

use crate::support::{
    ApiCall, ContentForm, Fleet, Layout, MEMBER, Place, Platform, Reply, Request, TRIO, feishu,
    on_both, say, scripts::answer_by_cue, telegram,
};

fn basic_group() -> Layout {
    Layout {
        basic_group: true,
        ..Platform::Telegram.into()
    }
}

on_both!(only_the_mentioned_bot_answers_in_one_reply);
async fn only_the_mentioned_bot_answers_in_one_reply(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    let question = fleet
        .chat
        .say(say("😀你好 <@b_coder> 修复登录超时🙂").by(MEMBER))
        .await;
    let answer = fleet.chat.shown("answer-of-b_coder").await;
    fleet.wait_until_idle().await;

    assert_eq!(fleet.model.speakers(), ["b_coder"]);
    assert_eq!(fleet.chat.posts().len(), 1);
    assert_eq!(answer.account, "b_coder");
    assert_eq!(answer.reply_to, Some(question.number));
    assert_eq!(answer.content.form, ContentForm::Rich);
    fleet.model.requests()[0].assert_prompt(&["修复登录超时🙂", "Milo"], &["@_user_"]);
}

on_both!(copies_of_a_message_run_each_addressee_once_in_either_order);
async fn copies_of_a_message_run_each_addressee_once_in_either_order(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    for (round, order) in [[0, 1, 2], [2, 1, 0]].into_iter().enumerate() {
        let words = format!("question-{round}");
        let message = fleet
            .chat
            .compose(format!("<@a_architect> <@b_coder> {words}"));
        for account in order {
            fleet.chat.deliver(&message.copies[account..=account]).await;
        }

        for bot in ["a_architect", "b_coder"] {
            let prompt = fleet.model.request(bot, round).await.prompt();
            assert_eq!(prompt.matches(&words).count(), 1);
        }
        fleet.wait_until_idle().await;
        assert_eq!(fleet.model.requests().len(), 2 * (round + 1));
    }
}

#[tokio::test]
async fn each_feishu_app_answers_for_its_own_bot_in_its_colour() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    for (bot, color) in TRIO.into_iter().zip(["purple", "blue", "green"]) {
        fleet.chat.say(format!("<@{bot}> hello")).await;
        let card = fleet.chat.shown(&format!("answer-of-{bot}")).await;
        assert_eq!(card.account, bot);
        assert_eq!(card.content.color.as_deref(), Some(color));
    }

    fleet.wait_until_idle().await;
    assert_eq!(fleet.model.speakers(), TRIO);
    assert_eq!(
        fleet.chat.calls(ApiCall::Members, "").len(),
        1,
        "one person's name is fetched once"
    );
}

on_both!(one_account_speaks_for_all_by_typed_names);
async fn one_account_speaks_for_all_by_typed_names(platform: Platform) {
    let fleet = Fleet::start(Layout::shared(platform), answer_by_cue).await;

    let turns = [
        ("<@fleet> hello", "hermes", "purple", "Hermes"),
        (
            "<@fleet> @A_Architect看一下",
            "a_architect",
            "blue",
            "A Bot",
        ),
        ("@B Bot go", "b_coder", "green", "B Bot"),
    ];
    for (text, bot, color, header) in turns {
        fleet.chat.say(text).await;
        let answer = fleet.chat.shown(&format!("answer-of-{bot}")).await;
        answer.assert_shows(&[header]);
        let expected_color = match platform {
            Platform::Feishu => Some(color),
            Platform::Telegram => None,
        };
        assert_eq!(answer.content.color.as_deref(), expected_color);
    }

    fleet.wait_until_idle().await;
    assert_eq!(fleet.model.speakers(), TRIO);
}

on_both!(a_mention_in_a_topic_wakes_only_that_bot_whoever_spoke_before);
async fn a_mention_in_a_topic_wakes_only_that_bot_whoever_spoke_before(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    for (bot, n) in [("hermes", 1), ("b_coder", 2), ("b_coder", 3)] {
        let ping = say(format!("<@{bot}> ping-{n}")).to(Place::Topic(7));
        fleet.chat.say(ping).await;
        assert_eq!(fleet.chat.shown(&format!("pong-{n}")).await.topic, Some(7));
    }

    fleet.wait_until_idle_in(Place::Topic(7)).await;
    assert_eq!(fleet.model.speakers(), ["hermes", "b_coder", "b_coder"]);
}

on_both!(topics_and_direct_chats_have_contexts_of_their_own);
async fn topics_and_direct_chats_have_contexts_of_their_own(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    let places = [
        (Place::Direct, None),
        (Place::Topic(7), Some(7)),
        (Place::Topic(8), Some(8)),
        (Place::Group, None),
    ];
    for (n, (place, topic)) in places.into_iter().enumerate() {
        let address = if place == Place::Direct {
            ""
        } else {
            "<@hermes> "
        };
        let ping = say(format!("{address}ping-{n}")).to(place);
        fleet.chat.say(ping).await;

        let answer = fleet.chat.shown(&format!("pong-{n}")).await;
        assert_eq!(answer.topic, topic);
        let is_in_group = answer.chat == fleet.chat.group();
        assert_eq!(is_in_group, place != Place::Direct);
        let prompt = fleet.model.request("hermes", n).await.prompt();
        assert_eq!(prompt.matches("ping-").count(), 1, "{place:?}");
    }
}

on_both!(a_reply_to_a_bot_addresses_it_in_the_same_conversation);
async fn a_reply_to_a_bot_addresses_it_in_the_same_conversation(platform: Platform) {
    let fleet = Fleet::start(Layout::shared(platform), answer_by_cue).await;

    fleet.chat.say("@b_coder ping-1").await;
    let first = fleet.chat.shown("pong-1").await;
    // The status is sent after the answer, so the gateway has learnt the answer's id by then.
    fleet.wait_until_idle().await;
    fleet
        .chat
        .say(say("and ping-2").by(MEMBER).quoting(first.number))
        .await;

    assert_eq!(fleet.chat.shown("pong-2").await.topic, None);
    let request = fleet.model.request("b_coder", 1).await;
    request.assert_prompt(&["ping-1", "pong-1"], &[]);
    assert_eq!(fleet.model.speakers(), ["b_coder", "b_coder"]);
}

on_both!(names_in_code_links_and_addresses_wake_nobody);
async fn names_in_code_links_and_addresses_wake_nobody(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    for text in [
        "see `@b_coder`",
        "```\n@b_coder\n```",
        "https://example.com/@b_coder",
        "ops@hermes.example",
        "@b_coders",
    ] {
        fleet.chat.say(say(text).by(MEMBER)).await;
    }
    // A lead's message to nobody would open a discussion.
    fleet.chat.say("<@Milo> lunch?").await;
    if platform == Platform::Feishu {
        fleet.chat.say("@_all the office is closed").await;
    }

    fleet.wait_until_idle().await;
    assert!(
        fleet.model.requests().is_empty(),
        "{:?}",
        fleet.model.speakers()
    );
    fleet.gateway().ignored("not mentioned").await;
}

on_both!(a_bot_hears_the_room_with_authors_but_keeps_its_own_persona);
async fn a_bot_hears_the_room_with_authors_but_keeps_its_own_persona(platform: Platform) {
    let mut fleet = Fleet::prepare(platform, answer_by_cue).await;
    fleet.home.write("SOUL.md", "shared-soul");
    fleet
        .home
        .write("profiles/a_architect/SOUL.md", "architect-soul");
    fleet.home.write("profiles/b_coder/SOUL.md", "coder-soul");
    fleet.connect().await;

    fleet
        .chat
        .ask("<@a_architect> your plan?", "answer-of-a_architect")
        .await;
    fleet.wait_until_idle().await;
    fleet.chat.say(say("side-remark").by(MEMBER)).await;
    fleet.chat.say("<@b_coder> do you agree?").await;

    let request = fleet.model.request("b_coder", 0).await;
    request.assert_prompt(&["shared-soul", "coder-soul"], &["architect-soul"]);

    // Each author is named between the message before and their own.
    let new_input = request.new_input().to_lowercase();
    let (before, after) = new_input
        .split_once("answer-of-a_architect")
        .expect("the architect's answer");
    let (_, before_answer) = before.rsplit_once("your plan?").unwrap();
    assert!(
        before_answer.contains("architect"),
        "no author in {new_input}"
    );
    let (before_remark, _) = after.split_once("side-remark").expect("the remark");
    assert!(before_remark.contains("milo"), "no author in {new_input}");
}

on_both!(bots_hear_each_other_once_even_if_the_platform_relays_them);
async fn bots_hear_each_other_once_even_if_the_platform_relays_them(platform: Platform) {
    let script = |request: &Request| match &*request.bot {
        "b_coder" => Reply::text("@a_architect please review"),
        _ => answer_by_cue(request),
    };
    let fleet = Fleet::start(platform, script).await;

    fleet
        .chat
        .ask("<@b_coder> finish up", "answer-of-a_architect")
        .await;

    // The platform delivers the coder's post as a message from a bot.
    let mut relayed = fleet.chat.compose("<@a_architect> please review").copies;
    for copy in &mut relayed {
        match platform {
            Platform::Feishu => copy.payload["event"]["sender"]["sender_type"] = "bot".into(),
            Platform::Telegram => {
                copy.payload["message"]["from"] =
                    json!({"id": telegram::bot_id(2), "is_bot": true, "first_name": "B"});
            }
        }
    }
    fleet.chat.deliver(&relayed).await;

    fleet.wait_until_idle().await;
    assert_eq!(fleet.model.speakers(), ["b_coder", "a_architect"]);
}

on_both!(a_quote_reaches_the_model_but_carries_no_authority);
async fn a_quote_reaches_the_model_but_carries_no_authority(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    let unseen = fleet.chat.compose("/halt @a_architect quoted-words");
    let question = say("<@b_coder> what is this?").quoting(unseen.number);
    fleet.chat.ask(question, "answer-of-b_coder").await;
    fleet.wait_until_idle().await;

    fleet.model.requests()[0].assert_prompt(&["quoted-words"], &[]);
    assert_eq!(fleet.model.speakers(), ["b_coder"]);
    assert_eq!(fleet.chat.posts().len(), 1);
}

#[tokio::test]
async fn a_quoted_feishu_card_is_read_whole_or_said_to_be_missing() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    let card = json!({
        "schema": "2.0",
        "body": {"elements": [{"tag": "markdown", "content": "old-card-words"}]},
    });
    let old = fleet
        .chat
        .state
        .update(|state| feishu::post_card(state, &card));
    let question = say("<@b_coder> ping-1").quoting(old);
    fleet.chat.ask(question, "pong-1").await;
    let request = fleet.model.request("b_coder", 0).await;
    request.assert_prompt(&["old-card-words"], &["upgrade your client"]);

    fleet
        .chat
        .inject(feishu::error(ApiCall::Fetch, 230_027, "Lack of necessary permissions").always());
    let unseen = fleet.chat.compose("hidden-words");
    let question = say("<@b_coder> ping-2").quoting(unseen.number);
    fleet.chat.ask(question, "pong-2").await;
    let request = fleet.model.request("b_coder", 1).await;
    request.assert_prompt(&["not available"], &["hidden-words"]);
}

#[tokio::test]
async fn a_feishu_post_is_read_with_its_mention_link_and_code() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    let post = json!({
        "title": "post-title",
        "content": [
            [
                {"tag": "at", "user_id": "@_user_1", "user_name": ""},
                {"tag": "text", "text": " look at ", "style": ["bold"]},
                {"tag": "a", "text": "the docs", "href": "https://example.com/docs"},
            ],
            [{"tag": "code_block", "language": "RUST", "text": "// @a_architect\nfn main() {}"}],
            [{"tag": "img", "image_key": "img_1"}, {"tag": "unheard_of"}],
        ],
    });
    let mut copies = fleet.chat.compose("<@b_coder>").copies;
    for copy in &mut copies {
        copy.payload["event"]["message"]["message_type"] = "post".into();
        copy.payload["event"]["message"]["content"] = post.to_string().into();
    }

    fleet.chat.deliver(&copies).await;
    fleet.chat.shown("answer-of-b_coder").await;
    fleet.wait_until_idle().await;

    fleet.model.requests()[0].assert_prompt(
        &["post-title", "https://example.com/docs", "fn main() {}"],
        &["@_user_"],
    );
    assert_eq!(fleet.model.speakers(), ["b_coder"]);
}

#[tokio::test]
async fn a_feishu_event_in_many_frames_is_joined() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    let words = "修复登录超时🙂".repeat(100);
    let mut copies = fleet.chat.compose(format!("<@b_coder> {words}")).copies;
    for copy in &mut copies {
        copy.frames = 7;
    }
    fleet.chat.deliver(&copies).await;

    let request = fleet.model.request("b_coder", 0).await;
    request.assert_prompt(&[&words], &[]);
}

#[tokio::test]
async fn a_feishu_bot_answers_when_names_cannot_be_fetched() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    let message = "Access denied: im:chat.members:read";
    let fault = feishu::error(ApiCall::Members, 99_991_672, message);
    fleet.chat.inject(fault.always());

    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
    assert!(!fleet.chat.calls(ApiCall::Members, "").is_empty());
}

#[tokio::test]
async fn a_telegram_command_for_another_bot_gets_no_answer() {
    let fleet = Fleet::start(Platform::Telegram, answer_by_cue).await;

    fleet.chat.say("/bots@other_bot").await;
    fleet
        .chat
        .ask("/whoami@team_b_coder_bot", "telegram:1001")
        .await;
    fleet.wait_until_idle().await;

    assert_eq!(fleet.chat.posts().len(), 1);
    assert_eq!(fleet.model.requests().len(), 0);
}

#[tokio::test]
async fn a_telegram_basic_group_works_though_each_bot_numbers_messages_itself() {
    let fleet = Fleet::start(basic_group(), answer_by_cue).await;

    for n in 0..2 {
        let question = fleet.chat.say(format!("<@b_coder> ping-{n}")).await;
        let answer = fleet.chat.shown(&format!("pong-{n}")).await;
        assert!(
            answer.reply_to.is_none_or(|to| to == question.number),
            "another bot's id was used: {answer:?}"
        );
        let prompt = fleet.model.request("b_coder", n).await.prompt();
        assert_eq!(prompt.matches(&format!("ping-{n}")).count(), 1);
    }

    fleet.wait_until_idle().await;
    assert_eq!(fleet.model.speakers(), ["b_coder", "b_coder"]);
}

#[tokio::test]
async fn a_room_follows_its_telegram_group_into_a_supergroup() {
    let mut fleet = Fleet::start(basic_group(), answer_by_cue).await;

    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
    fleet.wait_until_idle().await;
    let migration = fleet.chat.state.update(telegram::migrate);
    fleet.chat.deliver(&migration).await;
    fleet.crash_and_restart().await;

    let answer = fleet.chat.ask("<@b_coder> ping-2", "pong-2").await;
    assert_eq!(answer.chat, telegram::SUPERGROUP);
    let request = fleet.model.request("b_coder", 1).await;
    request.assert_prompt(&["pong-1"], &[]);
}

#[tokio::test]
async fn an_answer_finds_a_telegram_group_that_moved_unannounced() {
    let fleet = Fleet::start(basic_group(), answer_by_cue).await;

    let question = fleet.chat.compose("<@b_coder> ping-1");
    // The events that announce the move are not delivered.
    fleet.chat.state.update(telegram::migrate);
    fleet.chat.deliver(&question.copies).await;

    assert_eq!(fleet.chat.shown("pong-1").await.chat, telegram::SUPERGROUP);
}

#[tokio::test]
async fn a_telegram_message_with_an_entity_newer_than_the_library_is_heard() {
    let fleet = Fleet::start(Platform::Telegram, answer_by_cue).await;

    let mut copies = fleet.chat.compose("<@b_coder> ping-1").copies;
    for copy in &mut copies {
        let entity = json!({"type": "date_time", "offset": 18, "length": 4, "unix_time": 1});
        copy.payload["message"]["entities"]
            .as_array_mut()
            .unwrap()
            .push(entity);
    }
    fleet.chat.deliver(&copies).await;

    assert_eq!(fleet.chat.shown("pong-1").await.account, "b_coder");
}
