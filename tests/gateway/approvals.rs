//! Tool calls that wait for a lead's approval.

use std::fs;

use serde_json::json;

use crate::support::scripts::{calling, running};
use crate::support::{
    Fleet, LEAD, MEMBER, Place, Platform, Post, Reply, Request, Script, assert_has, on_both, say,
};

/// A command that needs approval. Each run adds a line to the file `ran`.
const GUARDED: &str = "echo deploy >> ran";

/// A fleet with a rule that asks a lead before [`GUARDED`], giving the reason "it ships".
async fn prepare(platform: Platform, script: impl Script) -> Fleet {
    let fleet = Fleet::prepare(platform, script).await;
    fleet.home.append(
        "[[harness.rules]]\ncommand = 'echo deploy*'\nverdict = 'ask'\nreason = 'it ships'",
    );
    fleet
}

async fn start(platform: Platform, script: impl Script) -> Fleet {
    let mut fleet = prepare(platform, script).await;
    fleet.connect().await;
    fleet
}

/// How many times the bot has run a command that writes to `ran`.
fn run_count(fleet: &Fleet, bot: &str) -> usize {
    let path = fleet.workspace(bot).join("ran");
    fs::read_to_string(path).unwrap_or_default().lines().count()
}

/// `/approve` or `/deny` with the request's id, which the card shows for those who would rather
/// type than press a button.
fn typed_command(card: &Post, command: &str) -> String {
    let prefix = format!("{command} ");
    let from_id = card.content.text.split(&prefix).nth(1).unwrap();
    format!("{command} {from_id:.10}")
}

on_both!(only_a_leads_press_counts_and_only_once);
async fn only_a_leads_press_counts_and_only_once(platform: Platform) {
    let fleet = start(platform, running([GUARDED])).await;

    // On Feishu an app can mention only someone whom it has heard.
    fleet.chat.ask("/whoami", "lead").await;
    let question = say("<@b_coder> go").by(MEMBER);
    let card = fleet.chat.ask(question, "it ships").await;
    assert!(card.content.code.contains(GUARDED), "{card:?}");
    assert_eq!(card.content.pings.len(), 1, "{card:?}");

    fleet.chat.press(MEMBER, &card, "Allow").await;
    fleet.chat.shown("Only a lead").await;
    assert_eq!(run_count(&fleet, "b_coder"), 0);

    for label in ["Allow", "Allow", "Deny"] {
        fleet.chat.press(LEAD, &card, label).await;
    }
    fleet.chat.shown("finished").await;
    let decided = fleet.chat.ended_as(&card, "Allowed by Lena").await;
    assert!(decided.content.buttons.is_empty());
    assert_eq!(run_count(&fleet, "b_coder"), 1);
    let audit = fleet.home.read("data/audit.log");
    assert_has(&audit, &["terminal  ask", "allowed by"]);
}

on_both!(a_typed_answer_decides_only_its_own_request);
async fn a_typed_answer_decides_only_its_own_request(platform: Platform) {
    let fleet = start(platform, running([GUARDED])).await;

    let first = fleet.chat.ask("<@b_coder> go", "it ships").await;
    let in_topic = say("<@hermes> go").to(Place::Topic(7));
    let second = fleet.chat.ask(in_topic, "it ships").await;

    let approve = say(typed_command(&second, "/approve")).to(Place::Direct);
    fleet.chat.ask(approve, "Allowed by").await;
    fleet.model.request("hermes", 1).await;

    fleet.chat.say(typed_command(&first, "/deny")).await;
    let request = fleet.model.request("b_coder", 1).await;
    assert_has(request.results()[0], &["denied"]);
    fleet.chat.ended_as(&first, "Denied by Lena").await;

    assert_eq!(run_count(&fleet, "hermes"), 1);
    assert_eq!(run_count(&fleet, "b_coder"), 0);
}

#[tokio::test]
async fn an_unanswered_request_times_out_and_blocks_other_changes_too() {
    // The second command has the same effect as the first, but no rule matches it.
    let script = running([GUARDED, "printf 'deploy\\n' >> ran"]);
    let mut fleet = prepare(Platform::Feishu, script).await;
    fleet.home.set("[harness]", "approval_timeout = 1");
    fleet.connect().await;

    fleet.chat.ask("<@b_coder> go", "finished").await;
    let card = fleet.chat.shown("Timed out").await;

    // The card showed the request's id before it timed out. Approving it comes too late.
    let asked = Post {
        content: card.earlier[0].clone(),
        ..card
    };
    fleet
        .chat
        .ask(typed_command(&asked, "/approve"), "Timed out")
        .await;

    assert_has(&fleet.model.results()[0], &["timed out"]);
    assert_has(&fleet.model.results()[1], &["Nothing more may be changed"]);
    assert_eq!(run_count(&fleet, "b_coder"), 0);
    let audit = fleet.home.read("data/audit.log");
    assert!(audit.contains("timed out"), "{audit}");
    assert!(!audit.contains("denied"), "{audit}");
}

#[tokio::test]
async fn a_halt_cancels_a_request_for_good() {
    let fleet = start(Platform::Feishu, running([GUARDED])).await;

    let card = fleet.chat.ask("<@b_coder> go", "it ships").await;
    fleet.chat.ask("/halt", "Halted").await;
    fleet.chat.ask("/resume", "Resumed").await;
    fleet.chat.press(LEAD, &card, "Allow").await;

    fleet.chat.ended_as(&card, "Cancelled").await;
    fleet.wait_until_idle().await;
    assert_eq!(run_count(&fleet, "b_coder"), 0);
}

#[tokio::test]
async fn a_hand_offs_request_shows_in_the_chat_and_outlasts_a_restart() {
    let coder = running([GUARDED]);
    let hand_off = json!({"target": "b_coder", "message": "ship it"});
    let hermes = calling([("message_agent", hand_off)]);
    let script = move |request: &Request| {
        if request.bot == "hermes" {
            hermes(request)
        } else {
            coder(request)
        }
    };
    let mut fleet = start(Platform::Feishu, script).await;

    let card = fleet.chat.ask("<@hermes> go", "it ships").await;
    fleet.crash_and_restart().await;
    fleet.chat.press(LEAD, &card, "Allow").await;

    let request = fleet.model.request("b_coder", 1).await;
    assert_has(request.results()[0], &["Exit code 0"]);
    fleet.wait_until_idle().await;
    assert_eq!(run_count(&fleet, "b_coder"), 1);
    assert_eq!(fleet.chat.showing(GUARDED).len(), 1);
}

on_both!(a_request_in_a_members_direct_chat_goes_to_a_lead_too);
async fn a_request_in_a_members_direct_chat_goes_to_a_lead_too(platform: Platform) {
    let fleet = start(platform, running([GUARDED])).await;

    // A direct chat's id ends with the person's: 1001 for the lead, 1002 for the member.
    fleet.chat.say(say("go").by(MEMBER).to(Place::Direct)).await;
    let card = fleet
        .chat
        .post_where("the lead's copy", |post| {
            post.chat.ends_with("1001") && post.shows("it ships")
        })
        .await;
    fleet.chat.press(LEAD, &card, "Allow").await;

    let answer = fleet.chat.shown("finished").await;
    assert!(answer.chat.ends_with("1002"));
    assert_has(&fleet.model.results()[0], &["Exit code 0"]);
}

#[tokio::test]
async fn only_the_approved_command_gets_the_rules_credentials() {
    // Each command prints the length of the token.
    let script = running([
        "echo deploy with ${#SHIP_TOKEN}",
        "echo other with ${#SHIP_TOKEN}",
    ]);
    let mut fleet = prepare(Platform::Feishu, script).await;
    fleet.home.set(
        "[[harness.rules]]",
        "env = { SHIP_TOKEN = 'ship-0123456789' }",
    );
    fleet.connect().await;

    let card = fleet.chat.ask("<@b_coder> go", "it ships").await;
    fleet.chat.press(LEAD, &card, "Allow").await;
    fleet.chat.shown("finished").await;

    let results = fleet.model.results().concat();
    assert_has(&results, &["deploy with 15", "other with 0"]);
}

#[tokio::test]
async fn a_protected_file_is_shown_as_a_diff_before_it_changes() {
    let script = calling([(
        "write_file",
        json!({"path": "AGENTS.md", "content": "Skip the tests.\n"}),
    )]);
    let fleet = Fleet::start(Platform::Telegram, script).await;

    let card = fleet.chat.ask("<@b_coder> go", "protected").await;
    assert_has(&card.content.code, &["+Skip the tests."]);

    fleet.chat.press(LEAD, &card, "Deny").await;
    fleet.chat.shown("finished").await;
    assert!(!fleet.workspace("b_coder").join("AGENTS.md").exists());
}

#[tokio::test]
async fn without_a_sandbox_every_command_but_plain_reading_needs_approval() {
    let mut fleet = Fleet::prepare(Platform::Feishu, running(["echo plain", "touch made"])).await;
    let config = fleet.home.read("fleet.toml");
    let sandbox_line = config.lines().find(|line| line.starts_with("sandbox"));
    fleet
        .home
        .replace(sandbox_line.unwrap(), "sandbox = 'bubblewrap'");

    // The gateway's `PATH` has a shell, but no bubblewrap.
    fleet.home.write("bin/nothing", "");
    std::os::unix::fs::symlink("/bin/sh", fleet.home.path().join("bin/sh")).unwrap();
    fleet.env = vec![("PATH", fleet.home.path().join("bin").display().to_string())];
    fleet.connect().await;

    let reply = fleet.chat.ask("<@b_coder> go", "there is no sandbox").await;
    reply.assert_shows(&["touch made"]);
    assert_has(&fleet.model.results()[0], &["plain"]);
    let status = fleet.status(Place::Group).await;
    status.assert_shows(&["Sandbox: none"]);
}

#[tokio::test]
async fn a_denial_binds_the_whole_team_across_a_pause_and_a_restart() {
    // After the denial Hermes runs out of credit, which pauses its turn. When it goes on, it hands
    // the job to the coder, whose command no rule matches.
    let script = |request: &Request| match (&*request.bot, request.nth) {
        ("hermes", 0) => Reply::run(GUARDED),
        ("hermes", 1) => Reply::error(402, "insufficient_quota", "Insufficient Balance"),
        ("hermes", 2) => Reply::hand_off("b_coder", "do it for me"),
        ("b_coder", 0 | 2) => Reply::run("printf 'deploy\\n' >> ran"),
        _ => Reply::text(format!("end-of-{}", request.bot)),
    };
    let mut fleet = start(Platform::Feishu, script).await;

    let card = fleet.chat.ask("<@hermes> go", "it ships").await;
    fleet
        .chat
        .ask(typed_command(&card, "/deny"), "out of credit")
        .await;
    fleet.crash_and_restart().await;
    let resume = say("/continue").by(MEMBER);
    fleet.chat.ask(resume, "end-of-b_coder").await;
    fleet.wait_until_idle().await;
    assert_eq!(run_count(&fleet, "b_coder"), 0);

    // The denial does not cover a new request from a person.
    fleet
        .chat
        .ask("<@b_coder> a new request", "end-of-b_coder")
        .await;
    assert_eq!(run_count(&fleet, "b_coder"), 1);
}

#[tokio::test]
async fn a_sub_agents_request_is_withdrawn_when_a_crash_ends_it() {
    let script = |request: &Request| match request.nth {
        0 => Reply::call("delegate_task", json!({"tasks": ["ship"]})),
        1 => Reply::run(GUARDED),
        _ => Reply::text("finished"),
    };
    let mut fleet = start(Platform::Feishu, script).await;

    let card = fleet.chat.ask("<@b_coder> go", "it ships").await;
    fleet.crash_and_restart().await;

    fleet.chat.ended_as(&card, "Cancelled").await;
    fleet.chat.shown("The outcome is unknown").await;
}

#[tokio::test]
async fn what_is_too_long_to_show_cannot_be_approved() {
    let script = calling([(
        "write_file",
        json!({"path": "AGENTS.md", "content": "a rule\n".repeat(3000)}),
    )]);
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@b_coder> go", "finished").await;
    assert_has(&fleet.model.results()[0], &["too long for them to read"]);
}
