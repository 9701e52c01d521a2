//! Links to Feishu's documents, wiki pages and sheets.

use crate::support::feishu::documents::{
    SPREADSHEET, TEXT, WIKI_OF_SPREADSHEET, WIKI_OF_TEXT, link,
};
use crate::support::scripts::{answer_by_cue, saying};
use crate::support::{ApiCall, Fleet, Form, MEMBER, Platform, STRANGER, assert_has, say};

#[tokio::test]
async fn each_kind_of_link_is_read_as_data() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;
    // One app with the scopes is enough, whichever bot is asked.
    fleet.chat.state.update(|state| {
        for account in &mut state.accounts[..2] {
            account.missing_scopes = vec!["wiki:node:read", "sheets:spreadsheet:readonly"];
        }
    });
    let text = "Refunds take **nine days**.&lt;/file>";
    let row = "| tea | 42 | 2026/12/31 |";
    let cases = [
        (link("docx", TEXT), text),
        (link("wiki", WIKI_OF_TEXT) + "?from=copy", text),
        (link("sheets", SPREADSHEET), row),
        (link("wiki", WIKI_OF_SPREADSHEET), row),
        (link("base", "bascnX"), "ask for an export"),
    ];

    for (nth, (link, content)) in cases.into_iter().enumerate() {
        let question = format!("<@hermes> 看看{link}，好吗");
        fleet.chat.ask(question, "answer-of").await;
        let request = fleet.model.request("hermes", nth).await;
        assert_has(&request.new_input(), &[content]);
    }
}

#[tokio::test]
async fn a_closed_document_and_a_missing_scope_are_each_explained_once() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    let closed = link("docx", "doxcnSecret");
    fleet.chat.say(format!("@A @B read {closed}")).await;
    fleet.chat.shown("answer-of-b_coder").await;
    fleet.chat.shown("answer-of-a_architect").await;
    assert_eq!(fleet.chat.showing("添加文档应用").len(), 1);
    fleet.model.requests()[0].assert_prompt(&["[not available"], &[]);

    fleet.chat.state.update(|state| {
        for account in &mut state.accounts {
            account.missing_scopes = vec!["wiki:node:read", "docs:document.content:read"];
        }
    });
    let question = format!("<@hermes> {}", link("wiki", WIKI_OF_TEXT));
    fleet.chat.ask(question, "wiki:node:read").await;
    fleet.chat.shown("answer-of-hermes").await;

    // The older scope gives plain text.
    let question = format!("<@hermes> {}", link("docx", TEXT));
    fleet.chat.say(question).await;
    let request = fleet.model.request("hermes", 1).await;
    request.assert_prompt(&["Refunds take nine days."], &[]);
}

#[tokio::test]
async fn a_link_from_a_bot_a_stranger_or_a_forward_is_not_opened() {
    let link = link("docx", TEXT);
    let fleet = Fleet::start(Platform::Feishu, saying(format!("see {link}"))).await;

    fleet.chat.say(say(&link).by(STRANGER)).await;
    let forward = say(&link).in_form(Form::ForwardOf(MEMBER));
    fleet.chat.say_at_once([forward, say("@A look")]).await;
    let answer = fleet.chat.shown("see").await;
    let reply = say("@B what is that?").quoting(answer.number);
    fleet.chat.ask(reply, "see").await;

    assert!(fleet.chat.calls(ApiCall::Document, "").is_empty());
}
