//! Messages that the platform does not take.

use super::*;
use crate::support::scripts::running;
use crate::support::{
    Call, Fault, Gate, PATIENCE, Place, Reply, assert_has, feishu, on_both, telegram, within,
};

#[tokio::test]
async fn a_message_that_always_fails_is_set_aside_and_shown_until_it_arrives() {
    let fleet = Fleet::start(Platform::Feishu, obliging).await;
    fleet.chat.plant(
        feishu::error(Call::Send, 2200, "internal error")
            .holding("pong-1")
            .always(),
    );
    fleet.chat.say("<@hermes> ping-1").await;
    fleet.chat.called(Call::Send, "pong-1", 1).await;
    fleet.chat.ask("<@b_coder> ping-2", "pong-2").await;
    fleet
        .chat
        .shown("keeps failing one message")
        .await
        .assert_shows(&["2200"]);
    fleet
        .status(Place::Group)
        .await
        .assert_shows(&["set aside", "2200"]);
    assert_has(
        &fleet.cli(&["status"]).await.unwrap(),
        &["set aside", "2200", &fleet.chat.group()],
    );

    fleet.chat.clear_faults();
    fleet.chat.shown("pong-1").await;
    let cleared = async { while status(&fleet).await["undelivered"] != serde_json::json!([]) {} };
    within(PATIENCE, "the record to go", cleared).await;
}

#[tokio::test]
async fn an_update_to_a_card_replaces_one_that_is_set_aside() {
    let mut fleet =
        Fleet::prepare(Layout::shared(Platform::Feishu), running(["echo deploy"])).await;
    fleet.home.append(
        "[[harness.rules]]\ncommand = 'echo deploy*'\nverdict = 'ask'\nreason = 'it ships'",
    );
    fleet.connect().await;
    let outcome = "Cancelled, because";
    let failing = |needle| {
        feishu::error(Call::Send, 2200, "internal error")
            .holding(needle)
            .always()
    };
    fleet.chat.plant(failing("it ships"));
    fleet.chat.plant(failing(outcome));
    fleet.chat.say("@b_coder go").await;
    fleet.chat.shown("keeps failing one message").await;
    fleet.chat.say("/stop").await;
    fleet.chat.called(Call::Send, outcome, 1).await;

    // The request could get through now, and its outcome cannot.
    fleet
        .chat
        .wire
        .update(|wire| wire.faults = vec![failing(outcome)]);
    fleet.chat.called(Call::Send, "keeps failing", 2).await;
    fleet.chat.clear_faults();
    fleet.chat.shown(outcome).await;
    let cleared = async { while status(&fleet).await["undelivered"] != serde_json::json!([]) {} };
    within(PATIENCE, "the records to go", cleared).await;
    assert!(!fleet.chat.ever_showed("it ships"));
}

#[tokio::test]
async fn an_outage_of_the_whole_platform_loses_nothing_and_keeps_the_order() {
    let fleet = Fleet::start(Platform::Feishu, obliging).await;
    fleet
        .chat
        .plant(feishu::error(Call::Send, 2200, "internal error").always());
    fleet.chat.say("<@hermes> ping-1").await;
    fleet.chat.called(Call::Send, "pong-1", 1).await;
    fleet.chat.say("<@b_coder> ping-2").await;
    fleet.chat.called(Call::Send, "keeps failing", 1).await;
    fleet.chat.clear_faults();

    let second = fleet.chat.shown("pong-2").await;
    assert!(fleet.chat.showing("pong-1")[0].number < second.number);
    assert!(!fleet.chat.ever_showed("keeps failing"));
}

#[tokio::test]
async fn an_outage_of_telegram_does_not_use_up_a_messages_one_repeat() {
    let gate = Gate::default();
    let held = gate.clone();
    let script = move |_: &Request| Reply::after(&held).then("the-answer");
    let fleet = Fleet::start(Layout::shared(Platform::Telegram), script).await;
    fleet.chat.say("@hermes go").await;
    fleet.chat.plant(Fault::hang_up(Call::Send).always());
    fleet.chat.plant(Fault::hang_up(Call::Edit).always());
    fleet.chat.plant(Fault::hang_up(Call::Connect).always());
    // It ends the poll that is being held.
    fleet.chat.offer(&fleet.chat.compose("/whoami").copies);
    fleet.gateway().logged(&["reconnecting"]).await;
    gate.open();
    fleet
        .gateway()
        .logged(&["a send failed", "its account is not connected"])
        .await;
    fleet.chat.clear_faults();
    fleet.chat.shown("the-answer").await;
}

on_both!(a_routine_whose_chat_has_removed_the_bot_pauses_and_a_lead_is_told);
async fn a_routine_whose_chat_has_removed_the_bot_pauses_and_a_lead_is_told(platform: Platform) {
    let mut fleet = Fleet::prepare(platform, obliging).await;
    fleet.home.append(
        "[[routines]]\nbot = 'hermes'\nschedule = 'every 2s'\nprompt = 'ping-1'\nroom = 'dev'",
    );
    let removed = match platform {
        Platform::Feishu => {
            feishu::error(Call::Send, 230_002, "The bot can not be outside the group.")
        }
        Platform::Telegram => telegram::error(
            Call::Send,
            403,
            "Forbidden: bot was kicked from the supergroup chat",
        ),
    };
    fleet.chat.plant(removed.holding("pong-1").always());
    fleet.connect().await;
    let notice = fleet.chat.shown("could not report").await;
    notice.assert_shows(&[&fleet.chat.group(), "/routine resume 3"]);
    assert_ne!(notice.chat, fleet.chat.group());
    fleet
        .chat
        .ask("/routine show 3", "Paused after failures")
        .await;
    fleet.status(Place::Group).await.assert_shows(&["given up"]);

    fleet.chat.clear_faults();
    fleet.chat.ask("/routine resume 3", "pong-1").await;
    assert_eq!(fleet.chat.showing("could not report").len(), 1);
}
