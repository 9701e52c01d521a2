//! Voice messages.

use crate::support::scripts::{answer_by_cue, running};
use crate::support::{Fleet, LEAD, Place, Platform, Script, assert_has, on_both, say};

async fn prepare_with_speech(platform: Platform, script: impl Script) -> Fleet {
    let fleet = Fleet::prepare(platform, script).await;
    fleet.home.append(&format!(
        "[models.speech]\nbase_url = {:?}\nmodel = 'ears'\napi_key = '${{MODEL_KEY}}'",
        fleet.model.url
    ));
    fleet
}

on_both!(a_recording_is_transcribed_once_and_shown);
async fn a_recording_is_transcribed_once_and_shown(platform: Platform) {
    let mut fleet = prepare_with_speech(platform, answer_by_cue).await;
    fleet.connect().await;

    // It names nobody, so every bot hears it.
    fleet.chat.say(say("").spoken("is the build green")).await;
    fleet.chat.shown("answer-of-b_coder").await;

    let request = fleet.model.request("b_coder", 0).await;
    request.assert_prompt(&["is the build green"], &[]);
    assert_eq!(fleet.chat.showing("Heard: is the build green").len(), 1);
    assert_eq!(fleet.model.transcriptions(), 1);

    let report = fleet.cli_output(&["doctor"]).await;
    assert_has(&report, &["ears answers"]);
}

#[tokio::test]
async fn feishus_own_transcript_needs_no_model() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    let voice = say("ping-1").spoken("noise").to(Place::Direct);
    fleet.chat.ask(voice, "pong-1").await;

    assert_eq!(fleet.chat.showing("Heard: ping-1").len(), 1);
}

on_both!(without_a_speech_model_the_bot_is_told_what_is_missing);
async fn without_a_speech_model_the_bot_is_told_what_is_missing(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;

    let voice = say("").spoken("the-words").to(Place::Direct);
    fleet.chat.ask(voice, "answer-of-hermes").await;

    fleet.model.requests()[0].assert_prompt(&["[models.speech]"], &["the-words"]);
}

on_both!(speech_approves_nothing);
async fn speech_approves_nothing(platform: Platform) {
    let mut fleet = prepare_with_speech(platform, running(["touch shipped"])).await;
    fleet
        .home
        .append("[[harness.rules]]\ncommand = 'touch *'\nverdict = 'ask'\nreason = 'it ships'");
    fleet.connect().await;
    let card = fleet.chat.ask("<@b_coder> go", "it ships").await;

    for words in ["/approve", "yes", "同意"] {
        let voice = say("").spoken(words).quoting(card.number);
        fleet.chat.say(voice).await;
    }

    fleet.chat.press(LEAD, &card, "Deny").await;
    fleet.chat.shown("finished").await;
    assert!(!fleet.workspace("b_coder").join("shipped").exists());
}

#[tokio::test]
async fn talk_among_people_is_transcribed_only_when_a_bot_is_asked_about_it() {
    let mut fleet = prepare_with_speech(Platform::Telegram, answer_by_cue).await;
    fleet.home.set("[rooms.dev]", "listen = 'mentions'");
    fleet.connect().await;
    let voice = fleet.chat.say(say("").spoken("the-gossip")).await;

    fleet.chat.ask("<@hermes> ping-1", "pong-1").await;
    assert_eq!(fleet.model.transcriptions(), 0);

    let question = say("<@hermes> what is this?").quoting(voice.number);
    fleet.chat.ask(question, "Heard: the-gossip").await;
}
