//! Whose messages the bots take, and how people and groups are given access.

use crate::support::{
    Fleet, LEAD, Layout, MEMBER, Place, Platform, STRANGER, feishu, on_both, say,
    scripts::answer_by_cue, telegram,
};

/// Says something as the stranger, and tells whether a model was asked.
async fn is_stranger_heard(fleet: &Fleet) -> bool {
    let requests_before = fleet.model.requests().len();
    fleet.chat.say(say("<@b_coder> may I?").by(STRANGER)).await;
    fleet.wait_until_idle().await;
    fleet.model.requests().len() > requests_before
}

on_both!(strangers_are_neither_answered_nor_heard);
async fn strangers_are_neither_answered_nor_heard(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    for (text, place) in [
        ("<@b_coder> stranger-words", Place::Group),
        ("hi", Place::Direct),
        ("/halt", Place::Group),
    ] {
        fleet.chat.say(say(text).by(STRANGER).to(place)).await;
    }
    fleet.gateway().ignored("not allowed").await;
    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
    fleet.wait_until_idle().await;

    assert_eq!(fleet.model.speakers(), ["b_coder"]);
    fleet.model.requests()[0].assert_prompt(&[], &["stranger-words"]);
    assert_eq!(fleet.chat.posts().len(), 1);
}

#[tokio::test]
async fn a_feishu_open_id_names_a_person_too() {
    let mut fleet = Fleet::prepare(Layout::shared(Platform::Feishu), answer_by_cue).await;
    let open_id = feishu::open_id(0, MEMBER.name);
    fleet.home.replace("on_1002", &open_id);
    fleet.connect().await;

    let question = say("<@fleet> ping-1").by(MEMBER);
    let answer = fleet.chat.ask(question, "pong-1").await;
    assert_eq!(answer.chat, fleet.chat.group());
}

#[tokio::test]
async fn a_lead_who_is_listed_by_an_open_id_sees_all_tasks_in_private() {
    let mut fleet = Fleet::prepare(Layout::shared(Platform::Feishu), answer_by_cue).await;
    fleet.home.replace("on_1001", &feishu::open_id(0, "Lena"));
    fleet.connect().await;

    fleet.chat.say("/task the-request ponder").await;
    let show = say("/show 1").to(Place::Direct);
    fleet.chat.ask(show, "the-request").await;
}

#[tokio::test]
async fn a_lead_who_is_listed_by_one_apps_open_id_is_a_lead_through_the_others_too() {
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    let open_id = feishu::open_id(0, LEAD.name);
    fleet.home.replace("on_1001", &open_id);
    fleet.connect().await;

    // The first app, whose open id is listed, hears the lead once.
    let whoami = say("/whoami").to(Place::Direct);
    fleet.chat.ask(whoami, "lead").await;
    fleet.crash_and_restart().await;

    // Only the third app gets these messages.
    for (text, answer) in [("<@b_coder> ping-1", "pong-1"), ("/halt", "Halted")] {
        let message = fleet.chat.compose(text);
        fleet.chat.deliver(&message.copies[2..]).await;
        fleet.chat.shown(answer).await;
    }
}

#[tokio::test]
async fn an_open_room_makes_members_of_the_group_only_there() {
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    fleet.home.set("[rooms.dev]", "open = true");
    fleet.connect().await;

    let in_private = say("hello").by(STRANGER).to(Place::Direct);
    fleet.chat.say(in_private).await;
    fleet.gateway().ignored("not allowed").await;

    // In the group the stranger is a member, but not a lead.
    assert!(is_stranger_heard(&fleet).await);
    let halt = say("/halt").by(STRANGER);
    fleet.chat.ask(halt, "Only a lead").await;
}

on_both!(whoami_answers_a_stranger_once_in_a_while);
async fn whoami_answers_a_stranger_once_in_a_while(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    let id = platform.person(STRANGER);
    let reply = fleet.chat.ask(say("/whoami").by(STRANGER), &id).await;
    reply.assert_shows(&[&fleet.chat.group()]);

    fleet.chat.say(say("/whoami").by(STRANGER)).await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.chat.showing(&id).len(), 1);
}

on_both!(with_empty_lists_nobody_is_heard_until_the_printed_code_is_claimed);
async fn with_empty_lists_nobody_is_heard_until_the_printed_code_is_claimed(platform: Platform) {
    let mut fleet = Fleet::prepare(platform, answer_by_cue).await;
    for person in [LEAD, MEMBER] {
        let quoted_id = format!("{:?}", platform.person(person));
        fleet.home.replace(&quoted_id, "");
    }
    fleet.connect().await;

    let line = fleet.gateway().process.stdout.line(&["/claim "]).await;
    let (_, after_command) = line.split_once("/claim ").unwrap();
    let code = after_command.split_whitespace().next().unwrap();
    fleet.chat.say("<@b_coder> ping-1").await;
    fleet.gateway().ignored("not allowed").await;

    // Only the second claim counts: the first has a wrong code, and the third a used one.
    fleet.chat.say(say("/claim wrong").by(STRANGER)).await;
    fleet.chat.say(format!("/claim {code}")).await;
    fleet
        .chat
        .say(say(format!("/claim {code}")).by(STRANGER))
        .await;
    fleet.wait_until_idle().await;
    fleet.crash_and_restart().await;

    assert!(
        !is_stranger_heard(&fleet).await,
        "a wrong or used code worked"
    );
    fleet.chat.ask("/halt", "Halted").await;
    assert!(fleet.model.requests().is_empty());
    assert!(!fleet.gateway().process.stdout.text().contains("/claim"));
}

on_both!(a_lead_allows_and_revokes_a_person);
async fn a_lead_allows_and_revokes_a_person(platform: Platform) {
    let mut fleet = Fleet::start(platform, answer_by_cue).await;

    let from_member = say("/allow <@Sven>").by(MEMBER);
    fleet.chat.ask(from_member, "Only a lead").await;
    assert!(!is_stranger_heard(&fleet).await);

    fleet.chat.say("/allow <@Sven>").await;
    fleet.crash_and_restart().await;
    assert!(is_stranger_heard(&fleet).await);

    fleet.chat.say("/revoke <@Sven>").await;
    assert!(!is_stranger_heard(&fleet).await);
}

#[tokio::test]
async fn a_telegram_person_is_allowed_by_reply_or_by_username() {
    for by_reply in [true, false] {
        let fleet = Fleet::start(Platform::Telegram, answer_by_cue).await;
        let request = fleet.chat.say(say("let me in").by(STRANGER)).await;

        let allow = if by_reply {
            say("/allow").quoting(request.number)
        } else {
            say("/allow @Sven_dev")
        };
        fleet.chat.say(allow).await;

        assert!(is_stranger_heard(&fleet).await, "by reply: {by_reply}");
    }
}

on_both!(a_group_is_ignored_until_a_lead_adopts_it);
async fn a_group_is_ignored_until_a_lead_adopts_it(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    let there = |text| say(text).to(Place::OtherGroup);

    fleet.chat.say(there("/room").by(MEMBER)).await;
    fleet.chat.say(there("<@b_coder> ping-1").by(MEMBER)).await;
    fleet.gateway().ignored("not a room").await;

    // The new room leaves out the architect, so `ping-2` gets no answer.
    fleet.chat.say(there("/room ops @b_coder @hermes")).await;
    fleet
        .chat
        .say(there("@a_architect ping-2").by(MEMBER))
        .await;
    let answer = fleet.chat.ask(there("<@b_coder> ping-3"), "pong-3").await;

    assert!([feishu::OTHER_GROUP, telegram::OTHER_GROUP].contains(&&*answer.chat));
    assert_eq!(fleet.model.speakers(), ["b_coder"]);
}
