//! What a model is given: its size, its stability, compaction, memory and skills.

use serde_json::json;

use crate::support::scripts::{answer_by_cue, calling};
use crate::support::{Fleet, LEAD, MEMBER, Place, Platform, Reply, Request, assert_has, say};

fn is_summary_request(request: &Request) -> bool {
    request.prompt().starts_with("Summarise")
}

/// The coder runs twelve commands whose output is more than its context holds.
async fn prepare_with_small_context() -> Fleet {
    let script = |request: &Request| {
        if is_summary_request(request) {
            Reply::text("the-gist")
        } else if request.nth < 12 {
            Reply::run(&format!("seq {} 90000", request.nth))
        } else {
            Reply::text("finished")
        }
    };
    let fleet = Fleet::prepare(Platform::Feishu, script).await;
    fleet.home.set("[models.b_coder]", "context = 12000");
    fleet
}

#[tokio::test]
async fn the_first_request_is_small_and_each_later_one_extends_it() {
    for language in ["en", "zh"] {
        let script = |request: &Request| {
            if request.nth == 1 {
                Reply::run("echo hi")
            } else {
                answer_by_cue(request)
            }
        };
        let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
        fleet
            .home
            .replace("language = \"en\"", &format!("language = {language:?}"));
        fleet.connect().await;

        fleet.chat.ask("<@hermes> hi", "answer-of-hermes").await;
        fleet.chat.ask("<@hermes> run it", "answer-of-hermes").await;
        fleet.crash_and_restart().await;
        fleet.chat.ask("<@hermes> ping-1", "pong-1").await;

        let bodies: Vec<_> = fleet
            .model
            .requests()
            .iter()
            .map(|request| request.body.to_string())
            .collect();
        assert!(bodies[0].len() <= 9000, "{} bytes", bodies[0].len());
        for pair in bodies.windows(2) {
            // A body ends with the brackets that close its list of messages.
            let earlier = pair[0].trim_end_matches([']', '}']);
            assert!(pair[1].starts_with(earlier), "{pair:#?}");
        }
    }
}

#[tokio::test]
async fn a_history_is_compacted_before_it_overflows_and_keeps_its_task() {
    let mut fleet = prepare_with_small_context().await;
    fleet.connect().await;

    fleet.chat.ask("<@b_coder> the-task", "finished").await;

    let requests = fleet.model.requests();
    for request in &requests {
        assert!(request.body.to_string().len() < 36_000);
    }
    let last = requests.last().unwrap();
    last.assert_prompt(&["the-task", "the-gist"], &[]);
}

#[tokio::test]
async fn a_spent_budget_pauses_a_turn_before_its_summary_and_loses_nothing() {
    let mut fleet = prepare_with_small_context().await;
    // Each grant is spent by one call, so one of the pauses falls on the summary.
    fleet.home.append("[budget]\ndaily_tokens = 50");
    fleet.connect().await;

    fleet.chat.ask("<@b_coder> the-task", "is spent").await;
    while !fleet.model.requests().iter().any(is_summary_request) {
        let calls = fleet.model.requests().len();
        fleet.chat.ask("/budget +99", "is spent").await;
        assert_eq!(fleet.model.requests().len(), calls + 1);
    }

    fleet.crash_and_restart().await;
    let calls = fleet.model.requests().len();
    fleet.chat.ask("/budget +1M", "finished").await;
    fleet.model.requests()[calls].assert_prompt(&["the-task", "the-gist"], &[]);
}

#[tokio::test]
async fn a_reported_overflow_is_compacted_or_shown_and_the_next_message_works() {
    let script = |request: &Request| {
        if is_summary_request(request) {
            return Reply::text("the-gist");
        }
        let prompt = request.prompt();
        let never_fits = prompt.contains("hopeless");
        let needs_compaction = prompt.contains("bulky") && prompt.contains("ping-2");
        if never_fits || needs_compaction {
            let message = "This model's maximum context length is 8192 tokens";
            return Reply::error(400, "context_length_exceeded", message);
        }
        answer_by_cue(request)
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    let bulky = format!("<@hermes> {} ping-1", "bulky ".repeat(500));
    fleet.chat.ask(bulky, "pong-1").await;
    fleet.chat.ask("<@hermes> ping-2", "pong-2").await;
    fleet.chat.ask("<@hermes> hopeless", "does not fit").await;
    fleet.chat.ask("<@hermes> ping-3", "pong-3").await;

    assert!(fleet.model.requests().len() <= 14);
}

#[tokio::test]
async fn compress_leaves_only_a_summary() {
    let script = |request: &Request| {
        if is_summary_request(request) {
            Reply::text("the-gist")
        } else {
            answer_by_cue(request)
        }
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet
        .chat
        .ask("<@hermes> old-detail ping-1", "pong-1")
        .await;
    fleet
        .chat
        .ask("/compress <@hermes>", "Compressed from")
        .await;
    fleet.chat.ask("<@hermes> ping-2", "pong-2").await;

    let request = fleet.model.request("hermes", 2).await;
    request.assert_prompt(&["the-gist"], &["old-detail"]);
}

/// Those of `notes` that `prompt` holds.
fn notes_in<'a>(prompt: &str, notes: &[&'a str]) -> Vec<&'a str> {
    notes
        .iter()
        .copied()
        .filter(|note| prompt.contains(note))
        .collect()
}

#[tokio::test]
async fn only_a_lead_changes_what_is_remembered() {
    let script = calling([("remember", json!({"text": "bots-own-note"}))]);
    let fleet = Fleet::start(Platform::Feishu, script).await;
    let chat = &fleet.chat;

    let hermes_notes = async || {
        chat.ask("<@hermes> again", "finished").await;
        let system_prompt = fleet.model.requests().pop().unwrap().messages()[0].to_string();
        notes_in(
            &system_prompt,
            &["bots-own-note", "members-note", "leads-note", "coders-note"],
        )
    };

    // A bot and a member can only propose a note.
    let proposal = chat.ask("<@hermes> go", "bots-own-note").await;
    chat.shown("finished").await;
    chat.ask(say("/remember members-note").by(MEMBER), "Proposed")
        .await;
    chat.ask("/remember leads-note", "will remember").await;
    chat.ask("/remember @b_coder coders-note", "will remember")
        .await;
    assert_eq!(hermes_notes().await, ["leads-note"]);

    chat.press(LEAD, &proposal, "Allow").await;
    chat.ask("/remember", "1. leads-note").await;
    chat.ask("/forget 1", "Forgotten").await;
    assert_eq!(hermes_notes().await, ["bots-own-note"]);
}

#[tokio::test]
async fn a_note_stays_in_its_chat_unless_it_is_for_everywhere() {
    let mut fleet = Fleet::prepare(Platform::Feishu, |_: &Request| Reply::text("finished")).await;
    fleet
        .home
        .write("profiles/hermes/USER.md", "about-the-lead");
    fleet.connect().await;
    let chat = &fleet.chat;

    let direct = |text: &str| say(text).to(Place::Direct);
    let notes_in_last_prompt = || {
        let prompt = fleet.model.requests().pop().unwrap().prompt();
        notes_in(
            &prompt,
            &[
                "private-note",
                "common-note",
                "rooms-note",
                "about-the-lead",
            ],
        )
    };

    chat.ask(direct("/remember private-note"), "in this chat")
        .await;
    chat.ask(direct("/remember everywhere: common-note"), "in every chat")
        .await;
    chat.ask("/remember rooms-note", "in this chat").await;

    // What the bot knows in the room, in the lead's direct chat, and in a member's.
    chat.ask("<@hermes> go", "finished").await;
    assert_eq!(notes_in_last_prompt(), ["common-note", "rooms-note"]);
    chat.ask(direct("go"), "finished").await;
    assert_eq!(
        notes_in_last_prompt(),
        ["private-note", "common-note", "about-the-lead"]
    );
    chat.ask(direct("go").by(MEMBER), "finished").await;
    assert_eq!(notes_in_last_prompt(), ["common-note"]);

    // Each chat lists and numbers its own notes.
    let listed = chat
        .ask(say("/remember").by(MEMBER), "1. (everywhere) common-note")
        .await;
    assert!(listed.shows("2. rooms-note"), "{listed:?}");
    assert!(!listed.shows("private-note"), "{listed:?}");
    chat.ask(say("/forget 2").by(MEMBER), "Only a lead").await;
    chat.ask("/forget 2", "Forgotten: rooms-note").await;
    chat.ask(direct("/remember"), "2. private-note").await;

    // A member may forget a note of their own direct chat, but not one for everywhere.
    let proposal = chat
        .ask(direct("/remember members-note").by(MEMBER), "members-note")
        .await;
    let id = proposal.content.text.split("/approve ").nth(1).unwrap();
    chat.ask(format!("/approve {id:.10}"), "Allowed by").await;
    chat.ask(direct("/forget 1").by(MEMBER), "Only a lead")
        .await;
    chat.ask(direct("/forget 2").by(MEMBER), "Forgotten: members-note")
        .await;
}

#[tokio::test]
async fn a_skill_costs_one_line_until_it_is_read() {
    let script = calling([
        ("skill_view", json!({"name": "release"})),
        (
            "skill_view",
            json!({"name": "release", "file": "notes/more.md"}),
        ),
        (
            "skill_view",
            json!({"name": "release", "file": "../../../../.env"}),
        ),
    ]);
    let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
    fleet.home.write(
        "profiles/hermes/skills/release/SKILL.md",
        "---\nname: release\ndescription: Ships it\n---\nthe-steps",
    );
    fleet.home.write(
        "profiles/hermes/skills/release/notes/more.md",
        "the-details",
    );
    fleet.connect().await;

    fleet.chat.ask("<@hermes> go", "finished").await;

    let request = fleet.model.request("hermes", 0).await;
    request.assert_prompt(&["- release: Ships it"], &["the-steps"]);
    let expected = ["the-steps", "the-details", "Error"];
    let results = fleet.model.results();
    assert_eq!(results.len(), expected.len());
    for (result, needle) in results.iter().zip(expected) {
        assert_has(result, &[needle]);
    }
}

#[tokio::test]
async fn a_deep_skill_is_found_whole_and_a_bad_one_stops_nothing() {
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    let description = format!("{} the-trigger", "Tunes models. ".repeat(60).trim());
    fleet.home.write(
        "playbooks/skills/ml/training/llm/tune/SKILL.md",
        &format!("---\nname: tune\ndescription: {description}\n---\n"),
    );
    fleet.home.write("playbooks/skills/bad/SKILL.md/folder", "");
    fleet.connect().await;

    fleet.chat.ask("<@hermes> ping-1", "pong-1").await;

    fleet.model.requests()[0].assert_prompt(&[&description], &[]);
    assert_has(&fleet.cli_output(&["doctor"]).await, &["bad/SKILL.md"]);
}

#[tokio::test]
async fn new_is_refused_while_a_compression_that_would_undo_it_runs() {
    let script = |request: &Request| {
        if is_summary_request(request) {
            Reply::endless()
        } else {
            Reply::text("noted")
        }
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("@hermes remember this", "noted").await;
    fleet.chat.say("/compress @hermes").await;
    fleet
        .model
        .request_where("a summary", 0, is_summary_request)
        .await;

    // The refusal says to stop the work first.
    fleet.chat.ask("/new", "/stop").await;
}
