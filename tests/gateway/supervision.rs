//! What every long job gets from the supervisor: charges that are kept, a visible end, a limit on
//! crashes, and an agent that is built for its purpose.

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::{
    Ending, Fleet, Gate, Layout, Platform, Reply, Request, Script, debaters, poll_until,
};

/// What the scripted model reports for each call.
const TOKENS_PER_CALL: u64 = 99;
const DEBATE: &str = "/debate sequential_review ai,data Ship?";

/// A fleet on SQLite, with the models that debates and audits use.
async fn prepare(bots: &'static [&'static str], script: impl Script) -> Fleet {
    let layout = Layout {
        bots,
        sqlite: true,
        ..Layout::shared(Platform::Feishu)
    };
    let fleet = Fleet::prepare(layout, script).await;
    for name in ["cheap", "strong"] {
        add_model(&fleet, name);
    }
    fleet
}

async fn start(script: impl Script) -> Fleet {
    let mut fleet = prepare(&["hermes"], script).await;
    fleet.connect().await;
    fleet
}

fn model_table(fleet: &Fleet, name: &str) -> String {
    let url = &fleet.model.url;
    format!("[models.{name}]\nbase_url = {url:?}\nmodel = {name:?}\napi_key = '${{MODEL_KEY}}'\n")
}

fn add_model(fleet: &Fleet, name: &str) {
    fleet.home.append(&model_table(fleet, name));
}

/// The tool call that ends whatever work the request belongs to.
fn finishing_call(request: &Request) -> Option<(&'static str, Value)> {
    let tools = request.tools();
    if tools.contains(&"task_complete") {
        Some(("task_complete", json!({"summary": "the-result"})))
    } else if tools.contains(&"submit_audit") {
        let findings = json!({
            "result": "partly",
            "cause": "dispatching",
            "summary": "the-summary",
            "repeated_mistakes": [],
            "workflow_fault": "the-fault",
            "worth_keeping": [],
            "proposals": [],
        });
        Some(("submit_audit", findings))
    } else if tools.contains(&"submit_ballot") || tools.contains(&"submit_verdict") {
        Some(debaters::submission(request, json!({})))
    } else {
        None
    }
}

/// Adds to `reply` what ends the request's work.
fn finish(request: &Request, reply: Reply) -> Reply {
    match finishing_call(request) {
        Some((tool, arguments)) => reply.and_call(tool, &arguments.to_string()),
        None => reply.then("the-answer"),
    }
}

fn finishing(request: &Request) -> Reply {
    finish(request, Reply::default())
}

fn database(fleet: &Fleet) -> Connection {
    Connection::open(fleet.home.path().join("data/fleet.db")).unwrap()
}

/// The gateway must be down, since it keeps recent documents in memory.
fn damage(fleet: &Fleet, key: &str) {
    let statement = "REPLACE INTO documents VALUES (?1, 'v', '1 {damaged', NULL)";
    database(fleet).execute(statement, [key]).unwrap();
}

async fn cli_json(fleet: &Fleet, arguments: &[&str]) -> Value {
    let printed = fleet.cli(&[arguments, &["--json"]].concat()).await.unwrap();
    serde_json::from_str(&printed).unwrap()
}

async fn nth_request(fleet: &Fleet, nth: usize) -> Request {
    fleet.model.request_where("a request", nth, |_| true).await
}

#[tokio::test]
async fn a_call_is_charged_even_if_its_result_cannot_be_stored() {
    for command in ["/task solo: work", DEBATE, "/audit 1", "/compress @hermes"] {
        // The first two calls give the audit a task, and the compression a history.
        const EARLIER_CALLS: usize = 2;
        let gate = Gate::default();
        let script = {
            let gate = gate.clone();
            move |request: &Request| {
                let is_earlier = request.bot == "hermes" && request.nth < EARLIER_CALLS;
                if is_earlier {
                    finishing(request)
                } else {
                    finish(request, Reply::after(&gate))
                }
            }
        };
        let fleet = start(script).await;
        fleet.chat.ask("/task solo: first", "DONE").await;
        fleet.chat.ask("@hermes hello", "the-answer").await;
        fleet.chat.say(command).await;
        nth_request(&fleet, EARLIER_CALLS).await;

        // The ledger's counters and log can still be written.
        let refuse_documents = "CREATE TRIGGER full BEFORE INSERT ON documents \
                                BEGIN SELECT RAISE(ABORT, 'no-space-left'); END";
        database(&fleet).execute_batch(refuse_documents).unwrap();
        gate.open();

        let expected = TOKENS_PER_CALL * (EARLIER_CALLS as u64 + 1);
        poll_until(&format!("the charge of {command}"), async || {
            cli_json(&fleet, &["status"]).await["today"]["tokens"] == expected
        })
        .await;
    }
}

#[tokio::test]
async fn a_task_whose_job_keeps_failing_is_blocked_and_can_go_on() {
    let script = |request: &Request| match request.nth {
        0 => Reply::endless(),
        _ => finishing(request),
    };
    let mut fleet = start(script).await;
    fleet.chat.say("/task solo: work").await;
    nth_request(&fleet, 0).await;
    fleet.terminate().await;

    // Both the step and its conclusion read the chat's settings.
    let settings = format!("chat:feishu:{}", fleet.chat.group());
    damage(&fleet, &settings);
    fleet.connect().await;
    let notice = fleet.chat.shown("its step kept failing").await;
    notice.assert_shows(&["/unblock 1"]);
    let task = cli_json(&fleet, &["task", "show", "1"]).await;
    assert_eq!(task["state"], "blocked");

    fleet.terminate().await;
    let repair = "DELETE FROM documents WHERE key = ?1";
    database(&fleet).execute(repair, [settings]).unwrap();
    fleet.connect().await;
    fleet.chat.ask("/unblock 1", "DONE").await;
}

#[tokio::test]
async fn a_turn_whose_job_keeps_failing_says_so_and_frees_the_floor() {
    let script = |request: &Request| match request.nth {
        0 => Reply::endless(),
        _ => finishing(request),
    };
    let mut fleet = start(script).await;
    fleet.chat.say("@hermes hello").await;
    nth_request(&fleet, 0).await;
    fleet.terminate().await;

    damage(&fleet, &format!("floor:feishu:{}", fleet.chat.group()));
    fleet.connect().await;
    fleet.chat.shown("because of a fault").await;
    fleet.chat.ask("@hermes again", "the-answer").await;
}

#[tokio::test]
async fn a_turn_or_debate_during_which_the_gateway_keeps_dying_is_given_up() {
    // A turn's first crash is not counted: it starts with no marker, to save a commit.
    for (command, crashes) in [("@hermes the-poison", 4), (DEBATE, 3)] {
        let script = |request: &Request| {
            if request.new_input().contains("the-antidote") {
                finishing(request)
            } else {
                Reply::endless()
            }
        };
        let mut fleet = start(script).await;
        fleet.chat.say(command).await;
        for nth in 0..crashes {
            nth_request(&fleet, nth).await;
            fleet.crash_and_restart().await;
        }
        fleet.chat.shown("crashed again and again").await;
        fleet.wait_until_idle().await;
        assert_eq!(fleet.model.requests().len(), crashes, "{command}");
        fleet.chat.ask("@hermes the-antidote", "the-answer").await;
    }
}

#[tokio::test]
async fn clean_restarts_never_count_against_a_turn() {
    const RESTARTS: usize = 5;
    let script = |request: &Request| match request.nth {
        RESTARTS => finishing(request),
        _ => Reply::endless(),
    };
    let mut fleet = start(script).await;
    fleet.chat.say("@hermes hello").await;
    for nth in 0..RESTARTS {
        nth_request(&fleet, nth).await;
        fleet.terminate().await;
        fleet.connect().await;
    }
    fleet.chat.shown("the-answer").await;
}

#[tokio::test]
async fn no_work_fails_over_a_model_that_it_does_not_use() {
    let mut fleet = prepare(&["hermes"], finishing).await;
    let workflow = "description = 'One stage on a model of its own'\n\
                    [[stage]]\nname = 'work'\nrole = 'owner'\nsubmit = 'result'\nmodel = 'cheap'";
    fleet
        .home
        .write("playbooks/workflows/frugal.toml", workflow);
    add_model(&fleet, "spare");
    fleet.connect().await;
    fleet.chat.ask("/model @hermes spare", "spare").await;
    fleet.terminate().await;
    fleet.home.replace(&model_table(&fleet, "spare"), "");
    fleet.connect().await;

    let failure = fleet.chat.ask("@hermes hello", "could not answer").await;
    failure.assert_shows(&["spare"]);
    fleet.chat.ask("/task frugal: work", "DONE").await;
    fleet.chat.ask("/audit 1", "Audit of #1").await;
    fleet.chat.ask(DEBATE, "the-decision").await;
}

#[tokio::test]
async fn the_calls_of_the_last_allowed_reply_are_run() {
    const MAX_MODEL_CALLS: usize = 100;
    let script = |request: &Request| {
        if request.nth + 1 < MAX_MODEL_CALLS {
            Reply::call("read_file", json!({"path": request.nth.to_string()}))
        } else {
            finishing(request)
        }
    };
    let fleet = start(script).await;
    fleet.chat.ask("/task solo: work", "DONE").await;
    assert_eq!(fleet.model.requests().len(), MAX_MODEL_CALLS);
}

#[tokio::test]
async fn stopping_a_bot_named_auditor_stops_no_audit() {
    let gate = Gate::default();
    let script = {
        let gate = gate.clone();
        move |request: &Request| match &*request.bot {
            "strong" => finish(request, Reply::after(&gate)),
            _ => finishing(request),
        }
    };
    let mut fleet = prepare(&["hermes", "auditor"], script).await;
    fleet.connect().await;
    fleet.chat.ask("/task solo: work", "DONE").await;
    fleet.chat.say("/audit 1").await;
    fleet.model.request("strong", 0).await;

    fleet.chat.say("/stop @auditor").await;
    fleet.chat.ask("/status", "Running: auditor").await;
    gate.open();
    fleet.chat.shown("Audit of #1").await;
}

#[tokio::test]
async fn a_compression_is_listed_and_stopped_like_a_turn() {
    let script = |request: &Request| match request.nth {
        0 => finishing(request),
        _ => Reply::endless(),
    };
    let fleet = start(script).await;
    fleet.chat.ask("@hermes hello", "the-answer").await;
    fleet.chat.say("/compress @hermes").await;
    nth_request(&fleet, 1).await;

    fleet.chat.ask("/status", "Running: hermes").await;
    fleet.chat.ask("/stop", "Was running: hermes").await;
    assert_eq!(fleet.model.ending("hermes", 1).await, Ending::Dropped);
    fleet.wait_until_idle().await;
}

#[tokio::test]
async fn a_task_or_debate_whose_own_document_is_damaged_gives_up_its_place() {
    let cases = [
        (
            "/task solo: work",
            "task:000000000001",
            "its step kept failing",
        ),
        (DEBATE, "debate:1", "because of a fault"),
    ];
    for (command, key, notice) in cases {
        let mut fleet = start(|_: &Request| Reply::endless()).await;
        fleet.chat.say(command).await;
        nth_request(&fleet, 0).await;
        fleet.terminate().await;

        damage(&fleet, key);
        fleet.connect().await;
        fleet.chat.shown(notice).await;
        fleet.wait_until_idle().await;
    }
}
