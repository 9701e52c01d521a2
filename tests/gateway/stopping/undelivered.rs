//! Messages that the platform does not take. Those that it fails for long enough to be set aside
//! are tested in `_long_waits`.

use super::*;
use crate::support::{ApiCall, Fault, Gate, Place, Reply, feishu, on_both, telegram};

#[tokio::test]
async fn an_outage_of_telegram_does_not_use_up_a_messages_one_repeat() {
    let gate = Gate::default();
    let held = gate.clone();
    let script = move |_: &Request| Reply::after(&held).then("the-answer");
    let fleet = Fleet::start(Layout::shared(Platform::Telegram), script).await;
    fleet.chat.say("@hermes go").await;

    fleet.chat.inject(Fault::hang_up(ApiCall::Send).always());
    fleet.chat.inject(Fault::hang_up(ApiCall::Edit).always());
    fleet.chat.inject(Fault::hang_up(ApiCall::Connect).always());
    // A new message ends the long poll that is open, so that the next one fails.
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
    let mut fleet = Fleet::prepare(platform, answer_by_cue).await;
    fleet.home.append(
        "[[routines]]\nbot = 'hermes'\nschedule = 'every 2s'\nprompt = 'ping-1'\nroom = 'dev'",
    );
    let removed = match platform {
        Platform::Feishu => feishu::error(
            ApiCall::Send,
            230_002,
            "The bot can not be outside the group.",
        ),
        Platform::Telegram => telegram::error(
            ApiCall::Send,
            403,
            "Forbidden: bot was kicked from the supergroup chat",
        ),
    };
    fleet.chat.inject(removed.containing("pong-1").always());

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
