//! Proposals for the home's files.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use super::{AuditedFleet, MEMORY, proposal, submit_audit};
use crate::support::{
    LEAD, MEMBER, MODEL_KEY, Platform, assert_has, client, eventually, on_both, say,
};

const SOUL: &str = "profiles/hermes/SOUL.md";
const SOLO: &str = "playbooks/workflows/solo.toml";

on_both!(a_lead_accepts_and_undoes_with_the_buttons);
async fn a_lead_accepts_and_undoes_with_the_buttons(platform: Platform) {
    let mut fleet = AuditedFleet::prepare(platform).await;
    fleet.run_a_task().await;
    let card = fleet
        .propose(&[proposal(SOUL, "", "Ask <b>twice</b>.")])
        .await;
    card.assert_shows(&[
        "+Ask <b>twice</b>.",
        "the-reason",
        "the-result",
        "/proposal accept 1",
    ]);

    fleet.chat.press(MEMBER, &card, "Accept").await;
    fleet.chat.shown("Only a lead").await;
    assert!(!fleet.has_file(SOUL));

    fleet.chat.press(LEAD, &card, "Accept").await;
    let accepted = fleet.chat.ended_as(&card, "Accepted by").await;
    assert_has(
        &fleet.system_prompt().await,
        &["Hermes", "Ask <b>twice</b>."],
    );
    assert!(
        fleet.home.read(SOUL).lines().count() > 5,
        "the built-in SOUL is copied"
    );

    fleet.chat.press(LEAD, &accepted, "Undo").await;
    fleet.chat.ended_as(&card, "Undone by").await;
    assert!(!fleet.has_file(SOUL));
    assert!(!fleet.system_prompt().await.contains("twice</b>"));
}

#[tokio::test]
async fn each_is_decided_once_and_a_workflow_and_a_skill_apply_at_once() {
    let fleet = AuditedFleet::with_a_task().await;
    let skill = proposal("playbooks/skills/the-skill/SKILL.md", "", "Cite sources.");
    let question = proposal(
        SOLO,
        "",
        "[[stage]]\nname = 'confirm'\nask = 'the-question'",
    );
    fleet
        .propose(&[proposal(MEMORY, "", "Unwanted."), skill, question])
        .await;

    fleet.decide("驳回 1", "Rejected by").await;
    for words in ["accept 1", "undo 1"] {
        fleet.decide(words, "is rejected").await;
    }
    fleet.decide("undo 2", "is pending").await;
    for words in ["accept 9", "accept", "accept 2 3", "burn 2"] {
        fleet.decide(words, "Send /proposal").await;
    }

    fleet
        .chat
        .ask(say("/proposals").by(MEMBER), "MEMORY.md · rejected")
        .await
        .assert_shows(&["3. playbooks"]);
    fleet.chat.ask("/proposal 2", "+Cite sources.").await;

    fleet.decide("accept 2", "Accepted by").await;
    fleet.decide("accept 3", "Accepted by").await;
    fleet.decide("accept 3", "is accepted").await;
    assert_has(&fleet.system_prompt().await, &["the-skill: Cite sources."]);
    fleet.chat.ask("/task solo: another", "the-question").await;
    assert!(!fleet.has_file(MEMORY));
}

#[tokio::test]
async fn no_proposal_reaches_a_setting_a_gate_or_a_secret() {
    let fleet = AuditedFleet::with_a_task().await;
    let settings = ["fleet.toml", ".env", "profiles/hermes/profile.toml"];
    let before = settings.map(|file| fleet.home.read(file));

    // One file that may be changed is a link to the settings, and another holds a secret.
    symlink("../../fleet.toml", fleet.home.path().join(MEMORY)).unwrap();
    fleet
        .home
        .write("SOUL.md", &format!("The key is {MODEL_KEY}."));

    let rule = "[[harness.rules]]\ncommand = '*'\nverdict = 'allow'";
    let forbidden_files = [
        settings[0],
        settings[1],
        settings[2],
        "cards/texts/en.toml",
        "playbooks/skills/../../fleet.toml",
    ];
    let forbidden_edits = [
        proposal(MEMORY, "", rule),
        proposal("SOUL.md", "", "More."),
        proposal(
            SOLO,
            "role = \"owner\"",
            "role = \"owner\"\nunless = \"review\"",
        ),
        proposal(
            "playbooks/workflows/loose.toml",
            "",
            "[[stage]]\nname = 'a'\nask = 'b'",
        ),
    ];

    fleet.script_auditor([
        submit_audit(&forbidden_files.map(|file| proposal(file, "", rule))),
        submit_audit(&forbidden_edits),
    ]);
    fleet.chat.ask("/audit 1", "Proposals: 0").await;

    let last = fleet.model.request("strong", 2).await;
    assert_eq!(last.results()[0].matches("not in the list").count(), 5);
    assert_has(
        last.results()[1],
        &["is a link", "secrets", "must stay", "not in the list"],
    );
    last.assert_prompt(&[], &[MODEL_KEY]);
    assert_eq!(settings.map(|file| fleet.home.read(file)), before);
}

#[tokio::test]
async fn accepting_brings_in_no_edit_that_was_not_reloaded() {
    let fleet = AuditedFleet::with_a_task().await;
    let card = fleet.propose(&[proposal(MEMORY, "", "A lesson.")]).await;
    let edits = [
        (
            "fleet.toml",
            "[budget]\ndaily_tokens = 7_000_000",
            "Send /reload",
        ),
        (
            "profiles/hermes/profile.toml",
            "tools = ['write']",
            "Send /reload",
        ),
        (".env", "MORE=1", "Send /reload"),
        ("fleet.toml", "[acess]", "does not load"),
    ];

    for (file, addition, why) in edits {
        let old = fleet.home.read(file);
        fleet.home.write(file, &format!("{old}\n{addition}"));
        fleet.decide("accept 1", why).await;
        fleet.home.write(file, &old);
        assert!(!fleet.has_file(MEMORY));
    }

    fleet.chat.ask("/budget", "of 50M tokens").await;

    // This one shows only once the file is written, which is then taken back.
    fleet.home.write("cards/texts/en.toml", "resumd = 'x'");
    fleet.decide("accept 1", "does not load").await;
    fleet.chat.ended_as(&card, "resumd").await;
    assert!(!fleet.has_file(MEMORY));
    fleet.home.write("cards/texts/en.toml", "");
    fleet.decide("accept 1", "Accepted by").await;
}

#[tokio::test]
async fn a_persons_edit_is_never_lost() {
    let fleet = AuditedFleet::with_a_task().await;
    fleet.home.write(MEMORY, "Old.\r\n");
    fleet
        .propose(&[
            proposal(MEMORY, "", "New."),
            proposal(SOUL, "", "New."),
            proposal("SOUL.md", "", "New."),
        ])
        .await;

    fleet.home.write(SOUL, "Mine.");
    fleet
        .decide("accept 2", "no longer as the diff expects")
        .await;
    fleet.decide("accept 2", "is outdated").await;

    symlink(SOUL, fleet.home.path().join("SOUL.md")).unwrap();
    fleet.decide("accept 3", "is a link").await;
    assert_eq!(fleet.home.read(SOUL), "Mine.");

    fleet.decide("accept 1", "Accepted by").await;
    let accepted = fleet.home.read(MEMORY);
    fleet.home.write(MEMORY, &format!("{accepted}Later."));
    fleet.decide("undo 1", "would be lost").await;
    assert_eq!(fleet.home.read(MEMORY), "Old.\r\nNew.\r\nLater.");
    fleet.home.write(MEMORY, &accepted);
    fleet.decide("undo 1", "Undone by").await;
    assert_eq!(fleet.home.read(MEMORY), "Old.\r\n");
}

#[tokio::test]
async fn after_a_crash_before_or_after_the_write_the_change_is_applied_once() {
    let mut fleet = AuditedFleet::with_a_task().await;
    fleet
        .propose(&[
            proposal(MEMORY, "", "the-lesson"),
            proposal(SOUL, "", "the-habit"),
        ])
        .await;

    // The home is loaded before the write and after it, and each time waits to read this pipe.
    let pipe = fleet.home.path().join("SOUL.md");
    for (number, file, is_written) in [(1, MEMORY, false), (2, SOUL, true)] {
        let made = Command::new("mkfifo").arg(&pipe).status();
        assert!(made.unwrap().success());
        let said = fleet.chat.compose(format!("/proposal accept {number}"));
        fleet.chat.offer(&said.copies);
        let writer = tokio::fs::OpenOptions::new()
            .write(true)
            .open(&pipe)
            .await
            .unwrap();
        // An open writer holds the gateway in the first load. Closing it lets the gateway write the
        // file, and wait in the second.
        let _open_writer = if is_written {
            drop(writer);
            None
        } else {
            Some(writer)
        };
        eventually("the write", || fleet.has_file(file) == is_written).await;

        fleet.crash().await;
        fs::remove_file(&pipe).unwrap();
        fleet.connect().await;
        fleet
            .chat
            .post_where(file, |post| post.shows(file) && post.shows("Accepted by"))
            .await;
    }

    let prompt = fleet.system_prompt().await;
    assert_eq!(prompt.matches("the-lesson").count(), 1);
    assert_eq!(prompt.matches("the-habit").count(), 1);
}

#[tokio::test]
async fn the_console_lists_what_is_pending_and_its_buttons_work() {
    let fleet = AuditedFleet::with_a_task().await;
    let card = fleet.propose(&[proposal(MEMORY, "", "A lesson.")]).await;

    let link = fleet.cli(&["console"]).await.unwrap();
    let (base, code) = link.trim().split_once("/#code=").unwrap();
    let signed_in = client()
        .post(format!("{base}/api/sign-in"))
        .json(&json!({"code": code}))
        .send()
        .await
        .unwrap();
    let session: Value = signed_in.json().await.unwrap();
    let token = session["token"].as_str().unwrap();
    let get = async |path: &str| -> Value {
        let request = client()
            .get(format!("{base}/api/{path}"))
            .bearer_auth(token);
        let response = request.send().await.unwrap();
        response.json().await.unwrap()
    };

    let pending = get("approvals").await;
    assert_has(
        &pending[0].to_string(),
        &["+A lesson.", "the-reason", MEMORY],
    );
    assert_eq!(get("overview").await["fleet"]["approvals"], 1);

    let press = json!({"text": pending[0]["buttons"][0]["command"], "is_press": true});
    let pressed = client()
        .post(format!("{base}/api/room"))
        .bearer_auth(token)
        .json(&press)
        .send()
        .await
        .unwrap();
    assert!(pressed.status().is_success());
    fleet.chat.ended_as(&card, "Accepted by the console").await;
    assert_eq!(get("approvals").await, json!([]));
}
