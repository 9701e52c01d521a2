//! Absent sides, and whatever interrupts a debate.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::{requests_to, speakers, start};
use crate::support::debaters::{agreeable, prepare, speaker, submit};
use crate::support::{Ending, Fleet, MEMBER, Place, Platform, Reply, Request, Script};

/// `who` answers with `first` once, and from then on like everyone else.
fn with_first_reply(who: &'static str, first: fn() -> Reply) -> impl Script {
    let has_answered = AtomicBool::new(false);
    move |request: &Request| {
        if speaker(request) != who {
            return agreeable(request);
        }
        let is_repeat = has_answered.swap(true, Ordering::Relaxed);
        if is_repeat {
            agreeable(request)
        } else {
            first()
        }
    }
}

/// A fleet with a debate in which `ai` has spoken, and `data` is speaking.
async fn in_mid_debate() -> Fleet {
    let fleet = start(with_first_reply("data", Reply::endless)).await;
    fleet
        .chat
        .ask("/debate sequential_review ai,data Ship?", "view-of-ai")
        .await;
    fleet.model.request("cheap", 1).await;
    fleet
}

async fn assert_nothing_was_repeated(fleet: &Fleet) {
    fleet.chat.shown("the-decision").await;
    fleet.wait_until_idle().await;
    assert_eq!(speakers(fleet), ["ai", "data", "data", "judge"]);
    for needle in ["begins", "view-of-ai", "Verdict of"] {
        assert_eq!(fleet.chat.showing(needle).len(), 1, "{needle}");
    }
}

#[tokio::test]
async fn those_who_fail_hang_or_garble_are_absent_and_the_verdict_says_why() {
    let script = |request: &Request| match speaker(request) {
        "ai" => Reply::error(400, "bad", "the-complaint"),
        "data" => Reply::endless(),
        "testing" => submit(request, json!({"confidence": "very"})),
        "privacy" => Reply::text("Only words."),
        "business" if request.messages().len() == 2 => Reply::text("Words first."),
        _ => agreeable(request),
    };
    let mut fleet = prepare(Platform::Feishu, script).await;
    fleet.home.append("[debate]\ntimeout = 5");
    fleet.connect().await;

    let command = "/debate ai,data,testing,privacy,business,security,frontend,platform Ship?";
    fleet
        .chat
        .ask(command, "the-decision")
        .await
        .assert_shows(&[
            "AI: its model failed",
            "the-complaint",
            "Data: timed out",
            "Testing: gave no valid ballot",
            "Privacy: gave no valid ballot",
        ]);

    assert_eq!(requests_to(&fleet, "testing").len(), 3);
    assert_eq!(requests_to(&fleet, "privacy").len(), 2);
    requests_to(&fleet, "judge")[0].assert_prompt(
        &["view-of-business", r#"{"absent":"Data"}"#],
        &["Only words."],
    );
}

#[tokio::test]
async fn too_few_ballots_or_no_judge_give_no_verdict_and_only_the_absent_are_asked_again() {
    let cases = [
        ("data", "Too few ballots: 1, where 2", [1, 2, 1]),
        ("judge", "The judge gave no ruling", [1, 1, 2]),
    ];
    for (who, why, request_counts) in cases {
        let fleet = start(with_first_reply(who, || Reply::error(400, "bad", "no"))).await;
        let no_verdict = fleet.chat.ask("/debate ai,data Ship?", "No verdict").await;
        no_verdict.assert_shows(&[why, "/debate retry 1"]);
        fleet
            .chat
            .ask("/debate task 1", "no verdict to make a task of")
            .await;

        fleet.chat.press(MEMBER, &no_verdict, "Ask again").await;
        assert!(!fleet.chat.shown("the-decision").await.shows("Absent"));
        assert_eq!(
            ["ai", "data", "judge"].map(|name| requests_to(&fleet, name).len()),
            request_counts
        );
    }
}

#[tokio::test]
async fn a_crash_repeats_no_finished_statement() {
    let mut fleet = in_mid_debate().await;
    fleet.crash_and_restart().await;
    assert_nothing_was_repeated(&fleet).await;
    fleet
        .chat
        .shown("the-decision")
        .await
        .assert_shows(&["297 tokens"]);
}

#[tokio::test]
async fn a_halt_drops_the_streams_outlasts_a_restart_and_resume_goes_on() {
    let mut fleet = in_mid_debate().await;
    fleet.chat.ask("/halt", "Paused: debate 1").await;
    assert_eq!(fleet.model.ending("cheap", 1).await, Ending::Dropped);

    fleet.crash_and_restart().await;
    fleet.chat.ask("/debate Another?", "was halted").await;
    fleet.wait_until_idle().await;
    assert_eq!(speakers(&fleet).len(), 2);

    fleet.chat.say("/resume").await;
    assert_nothing_was_repeated(&fleet).await;
}

#[tokio::test]
async fn a_stop_ends_it_until_somebody_asks_for_it_again() {
    let fleet = in_mid_debate().await;
    fleet
        .chat
        .ask("/stop <@b_coder>", "Nothing was running")
        .await;
    fleet.chat.ask("/debate retry 1", "still open").await;
    fleet.chat.ask("stop", "Debate 1 has ended").await;
    assert_eq!(fleet.model.ending("cheap", 1).await, Ending::Dropped);

    fleet.chat.ask("/continue", "Nothing here is paused").await;
    fleet.chat.say("/debate retry 1").await;
    assert_nothing_was_repeated(&fleet).await;
}

#[tokio::test]
async fn a_stop_of_one_bot_ends_the_debate_that_it_argues_in_and_a_chat_has_three_at_most() {
    let fleet = start(|_: &Request| Reply::endless()).await;
    for question in ["ai,data One?", "Two?", "ai,data Three?"] {
        fleet
            .chat
            .ask(format!("/debate {question}"), "begins")
            .await;
    }

    fleet
        .chat
        .ask("/debate Four?", "already has 3 open debates")
        .await;

    fleet.model.request("a_architect", 0).await;
    let answer = fleet
        .chat
        .ask("/stop <@b_coder>", "Debate 2 has ended")
        .await;
    assert!(!answer.shows("Debate 1"));
    assert_eq!(fleet.model.ending("a_architect", 0).await, Ending::Dropped);
    fleet
        .status(Place::Group)
        .await
        .assert_shows(&["debate 1, 3"]);
}

#[tokio::test]
async fn a_spent_budget_pauses_it_across_a_restart() {
    for (budget, go_on) in [
        ("daily_tokens", "/budget +1M"),
        ("task_tokens", "/continue"),
    ] {
        let mut fleet = prepare(Platform::Feishu, agreeable).await;
        fleet.home.append(&format!("[budget]\n{budget} = 190"));
        fleet.connect().await;

        fleet
            .chat
            .ask(
                "/debate sequential_review ai,data,testing Ship?",
                "is spent",
            )
            .await;

        fleet.crash_and_restart().await;
        fleet.wait_until_idle().await;
        assert_eq!(speakers(&fleet), ["ai", "data"]);

        fleet
            .chat
            .ask(go_on, "the-decision")
            .await
            .assert_shows(&["396 tokens"]);
        assert_eq!(speakers(&fleet), ["ai", "data", "testing", "judge"]);
    }
}
