//! When an audit starts, what it reads, and how it ends.

use serde_json::json;

use super::{AuditedFleet, MEMORY, proposal, submit_audit};
use crate::support::{Ending, MEMBER, Place, Platform, Reply, assert_has, say};

#[tokio::test]
async fn the_strong_model_reads_only_this_chats_logs_and_its_report_is_kept() {
    let fleet = AuditedFleet::with_a_task().await;
    fleet.chat.ask("/task solo: the-second", "DONE").await;
    fleet
        .chat
        .ask(say("/task solo: the-private").to(Place::Direct), "DONE")
        .await;

    fleet.chat.ask("/audit", "with a task's number").await;
    fleet.chat.ask("/audit 3", "no task #3").await;

    // The auditor tries the private task and the settings, and then a file that it may read.
    let arguments = |file: &str| json!({"file": file}).to_string();
    let reads = Reply::call("read_log", json!({"task": 3}))
        .and_call("read_guidance", &arguments("fleet.toml"))
        .and_call("read_guidance", &arguments("playbooks/workflows/solo.toml"));
    fleet.script_auditor([reads]);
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
    asked.assert_prompt(
        &[
            "the-second",
            "the-request",
            "no task #3",
            "not in the list",
            "[[stage]]",
        ],
        &["the-private"],
    );

    // The card names the file in which the report is kept.
    let mut words = card.content.text.split_whitespace();
    let file = words
        .find(|word| word.starts_with("data/tasks/2-"))
        .unwrap();
    assert_has(&fleet.home.read(file), &findings);
    assert_eq!(fleet.audit_request_count(), 2);
}

#[tokio::test]
async fn a_long_task_is_audited_once_with_its_subtasks_and_a_short_task_is_not() {
    let mut fleet = AuditedFleet::prepare(Platform::Feishu).await;
    fleet
        .home
        .replace("automatic = false", "after_tokens = 150");
    let parts = "[{ request = 'part-one', workflow = 'solo' }, \
                 { request = 'part-two', workflow = 'solo' }]";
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
        .assert_prompt(&["Tasks that it led to", "part-one", "part-two"], &[]);

    fleet
        .home
        .replace("after_tokens = 150", "after_tokens = 1\nautomatic = false");
    fleet.chat.ask("/reload", "Reloaded").await;
    fleet.chat.ask("/task solo: switched off", "DONE #5").await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.audit_request_count(), 1);
}

#[tokio::test]
async fn a_stop_or_a_halt_ends_it_for_good() {
    let fleet = AuditedFleet::with_a_task().await;
    fleet.script_auditor([Reply::endless(), Reply::endless()]);
    for (nth, command) in ["/stop", "/halt"].into_iter().enumerate() {
        fleet.chat.say("/audit 1").await;
        fleet.model.request("strong", nth).await;
        fleet.chat.ask("/audit 1", "being audited already").await;
        fleet.chat.ask(command, "Was running: auditor").await;
        assert_eq!(fleet.model.ending("strong", nth).await, Ending::Dropped);
    }

    fleet.chat.ask("/audit 1", "the fleet is halted").await;
    fleet.chat.ask("/resume", "Resumed").await;
    fleet.wait_until_idle().await;
    assert_eq!(fleet.audit_request_count(), 2);
    assert!(!fleet.chat.ever_showed("Audit of"));
}

#[tokio::test]
async fn it_outlasts_a_shutdown_and_a_crash_but_not_two() {
    let mut fleet = AuditedFleet::with_a_task().await;
    fleet.script_auditor([
        Reply::call("read_log", json!({"task": 1})),
        Reply::endless(),
        Reply::endless(),
        submit_audit(&[]),
        Reply::endless(),
        Reply::endless(),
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
    assert_eq!(fleet.audit_request_count(), 6);
}

#[tokio::test]
async fn a_spent_budget_pauses_it_and_it_goes_on_with_its_history() {
    for (budget, continue_command) in [
        ("daily_tokens = 150", "/budget +5M"),
        ("task_tokens = 90", "/continue"),
    ] {
        let mut fleet = AuditedFleet::prepare(Platform::Feishu).await;
        fleet.home.append(&format!("[budget]\n{budget}"));
        fleet.run_a_task().await;

        fleet.script_auditor([Reply::call("read_log", json!({"task": 1}))]);
        fleet
            .chat
            .ask("/audit 1", "is spent")
            .await
            .assert_shows(&[continue_command]);
        assert_eq!(fleet.audit_request_count(), 1);
        fleet.chat.ask(continue_command, "Audit of #1").await;
        assert_eq!(fleet.model.request("strong", 1).await.results().len(), 1);
    }
}

#[tokio::test]
async fn an_audit_that_fails_says_why() {
    let fleet = AuditedFleet::with_a_task().await;
    fleet.script_auditor([Reply::error(401, "invalid_api_key", "Wrong key")]);
    fleet
        .chat
        .ask("/audit 1", "the model failed")
        .await
        .assert_shows(&["models.strong", "/audit 1"]);

    fleet.script_auditor([Reply::text("Fine."), Reply::text("Really.")]);
    fleet.chat.ask("/audit 1", "did not submit").await;

    // Three submissions, each invalid in another way.
    let mut invented = proposal(MEMORY, "", "A lesson.");
    invented["evidence"][0]["quote"] = "never said".into();
    let no_cause = Reply::call(
        "submit_audit",
        json!({"result": "wrong", "summary": "Bad."}),
    );
    fleet.script_auditor([
        no_cause,
        submit_audit(&[proposal(MEMORY, "", "a"), proposal(MEMORY, "", "b")]),
        submit_audit(&[invented]),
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
        .assert_prompt(&["give its cause", "in one proposal"], &[]);
    fleet.chat.ask("/proposal", "no proposals").await;
}
