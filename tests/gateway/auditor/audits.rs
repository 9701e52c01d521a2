//! When an audit starts, what it reads, and how it ends.

use serde_json::json;

use super::{Audited, MEMORY, proposing, submitting};
use crate::support::{Ending, MEMBER, Place, Platform, Reply, say};

#[tokio::test]
async fn the_strong_model_reads_the_logs_in_sight_and_its_report_is_kept() {
    let fleet = Audited::with_a_task().await;
    fleet.chat.ask("/task solo: the-second", "DONE").await;
    fleet
        .chat
        .ask(say("/task solo: the-private").to(Place::Direct), "DONE")
        .await;
    fleet.chat.ask("/audit", "with a task's number").await;
    fleet.chat.ask("/audit 3", "no task #3").await;

    let reading = |file: &str| json!({"file": file}).to_string();
    fleet.answers([Reply::call("read_log", json!({"task": 3}))
        .and_call("read_guidance", &reading("fleet.toml"))
        .and_call("read_guidance", &reading("playbooks/workflows/solo.toml"))]);
    let card = fleet
        .chat
        .ask(say("/审计 #2").by(MEMBER), "Audit of #2")
        .await;
    let findings = [
        "partly right",
        "dispatching",
        "the-summary",
        "the-mistake",
        "the-fault",
        "the-lesson",
        "model strong",
    ];
    card.assert_shows(&findings);
    let asked = fleet.model.request("strong", 1).await;
    assert_eq!(asked.tools(), ["read_log", "read_guidance", "submit_audit"]);
    asked.assert_holds(
        &[
            "the-second",
            "the-request",
            "no task #3",
            "not in the list",
            "[[stage]]",
        ],
        &["the-private"],
    );

    let file = card
        .content
        .text
        .split_whitespace()
        .find(|word| word.starts_with("data/tasks/2-"))
        .unwrap();
    assert!(
        findings
            .iter()
            .all(|finding| fleet.home.read(file).contains(finding))
    );
    assert_eq!(fleet.audit_calls(), 2);
}

#[tokio::test]
async fn a_long_family_is_audited_once_and_a_short_task_is_not() {
    let mut fleet = Audited::prepare(Platform::Feishu).await;
    fleet
        .home
        .replace("automatic = false", "after_tokens = 150");
    let parts = "[{ request = 'part-one', workflow = 'solo' }, { request = 'part-two', workflow = \
                 'solo' }]";
    fleet.home.write(
        "playbooks/workflows/pair.toml",
        &format!("[[stage]]\nname = 'both'\nparallel = {parts}"),
    );
    fleet.run_a_task().await;
    fleet
        .chat
        .ask("/task pair: both of them", "Audit of #2")
        .await;
    fleet
        .model
        .request("strong", 0)
        .await
        .assert_holds(&["Tasks that it led to", "part-one", "part-two"], &[]);

    fleet
        .home
        .replace("after_tokens = 150", "after_tokens = 1\nautomatic = false");
    fleet.chat.ask("/reload", "Reloaded").await;
    fleet.chat.ask("/task solo: switched off", "DONE #5").await;
    fleet.settle().await;
    assert_eq!(fleet.audit_calls(), 1);
}

#[tokio::test]
async fn a_stop_or_a_halt_ends_it_for_good() {
    let fleet = Audited::with_a_task().await;
    fleet.answers([Reply::held(), Reply::held()]);
    for (nth, word) in ["/stop", "/halt"].into_iter().enumerate() {
        fleet.chat.say("/audit 1").await;
        fleet.model.request("strong", nth).await;
        fleet.chat.ask("/audit 1", "being audited already").await;
        fleet.chat.ask(word, "Was running: auditor").await;
        assert_eq!(fleet.model.ending("strong", nth).await, Ending::Dropped);
    }
    fleet.chat.ask("/audit 1", "the fleet is halted").await;
    fleet.chat.ask("/resume", "Resumed").await;
    fleet.settle().await;
    assert_eq!(
        (fleet.audit_calls(), fleet.chat.ever_showed("Audit of")),
        (2, false)
    );
}

#[tokio::test]
async fn it_outlasts_a_shutdown_and_a_crash_but_not_two() {
    let mut fleet = Audited::with_a_task().await;
    let reading = || Reply::call("read_log", json!({"task": 1}));
    fleet.answers([
        reading(),
        Reply::held(),
        Reply::held(),
        submitting(&[]),
        Reply::held(),
        Reply::held(),
    ]);
    fleet.chat.say("/audit 1").await;
    fleet.model.request("strong", 1).await;
    fleet.terminate().await;
    fleet.connect().await;
    fleet.model.request("strong", 2).await;
    fleet.crash_and_restart().await;
    fleet.chat.shown("Audit of #1").await;
    assert_eq!(fleet.model.request("strong", 3).await.results().len(), 1);

    fleet.chat.say("/audit 1").await;
    for nth in [4, 5] {
        fleet.model.request("strong", nth).await;
        fleet.crash_and_restart().await;
    }
    fleet.chat.shown("cut short twice").await;
    assert_eq!(fleet.audit_calls(), 6);
}

#[tokio::test]
async fn money_pauses_it_with_its_history() {
    for (budget, way_on) in [
        ("daily_tokens = 150", "/budget +5M"),
        ("task_tokens = 90", "/continue"),
    ] {
        let mut fleet = Audited::prepare(Platform::Feishu).await;
        fleet.home.append(&format!("[budget]\n{budget}"));
        fleet.run_a_task().await;
        fleet.answers([Reply::call("read_log", json!({"task": 1}))]);
        fleet
            .chat
            .ask("/audit 1", "is spent")
            .await
            .assert_shows(&[way_on]);
        assert_eq!(fleet.audit_calls(), 1);
        fleet.chat.ask(way_on, "Audit of #1").await;
        assert_eq!(fleet.model.request("strong", 1).await.results().len(), 1);
    }
}

#[tokio::test]
async fn an_audit_that_fails_says_why() {
    let fleet = Audited::with_a_task().await;
    fleet.answers([Reply::error(401, "invalid_api_key", "Wrong key")]);
    fleet
        .chat
        .ask("/audit 1", "the model failed")
        .await
        .assert_shows(&["models.strong", "/audit 1"]);
    fleet.answers([Reply::text("Fine."), Reply::text("Really.")]);
    fleet.chat.ask("/audit 1", "did not submit").await;

    let mut invented = proposing(MEMORY, "", "A lesson.");
    invented["evidence"][0]["quote"] = "never said".into();
    let no_cause = Reply::call(
        "submit_audit",
        json!({"result": "wrong", "summary": "Bad."}),
    );
    fleet.answers([
        no_cause,
        submitting(&[proposing(MEMORY, "", "a"), proposing(MEMORY, "", "b")]),
        submitting(&[invented]),
    ]);
    fleet
        .chat
        .ask("/audit 1", "three times")
        .await
        .assert_shows(&["not in the log of #1"]);
    fleet
        .model
        .request("strong", 5)
        .await
        .assert_holds(&["give its cause", "in one proposal"], &[]);
    fleet.chat.ask("/proposal", "no proposals").await;
}
