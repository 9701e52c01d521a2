//! Answers that a Feishu tenant refuses.

use crate::support::scripts::{answer_by_cue, saying};
use crate::support::{ApiCall, ContentForm, Fleet, Platform, assert_has, feishu};

#[tokio::test]
async fn an_answer_that_the_audit_refuses_goes_again_masked() {
    let answer = "Ask li@corp.example or 13812345678 about the-release.";
    let fleet = Fleet::start(Platform::Feishu, saying(answer)).await;
    for call in [ApiCall::Send, ApiCall::Edit] {
        for detail in ["@corp.example", "13812345678"] {
            let refusal = feishu::error(call, 230_028, "The messages do NOT pass the audit");
            fleet.chat.inject(refusal.containing(detail).always());
        }
    }

    let post = fleet.chat.ask("<@hermes> who?", "the-release").await;

    post.assert_shows(&["l••• or 138•••", "are masked"]);
    assert_eq!(post.content.form, ContentForm::Rich);
}

#[tokio::test]
async fn a_group_that_takes_no_cards_gets_text() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;
    let refusal = feishu::error(
        ApiCall::Send,
        230_054,
        "This type of message is unavailable",
    );
    fleet
        .chat
        .inject(refusal.containing("interactive").always());

    let post = fleet.chat.ask("<@hermes> ping-1", "pong-1").await;

    assert_eq!(post.content.form, ContentForm::Plain);
}

#[tokio::test]
async fn the_doctor_believes_messages_that_have_arrived_over_the_list_of_scopes() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;
    fleet.chat.ask("ping-1", "pong-1").await;
    fleet.chat.state.update(|state| {
        for account in &mut state.accounts {
            account.missing_scopes = vec!["im:message.group_msg", "wiki:node:read"];
        }
    });

    let report = fleet.cli(&["doctor"]).await.unwrap();

    assert_has(&report, &["linked documents, also add wiki:node:read"]);
}
