//! Stops, halts and health checks while the clock, the store or the platform misbehaves. Nothing
//! may fail without saying so.

mod clock;
mod damage;
mod order;
mod presses;
mod undelivered;
mod unstored;

use rusqlite::Connection;
use serde_json::Value;

use crate::support::scripts::answer_by_cue;
use crate::support::{Fleet, Layout, Platform, Request, client};

/// A fleet on SQLite with one account, so that each message comes once.
async fn prepare_on_sqlite(platform: Platform) -> Fleet {
    let layout = Layout {
        sqlite: true,
        ..Layout::shared(platform)
    };
    Fleet::prepare(layout, answer_by_cue).await
}

async fn start_on_sqlite(platform: Platform) -> Fleet {
    let mut fleet = prepare_on_sqlite(platform).await;
    fleet.connect().await;
    fleet
}

fn database(fleet: &Fleet) -> Connection {
    Connection::open(fleet.home.path().join("data/fleet.db")).unwrap()
}

async fn status(fleet: &Fleet) -> Value {
    serde_json::from_str(&fleet.cli(&["status", "--json"]).await.unwrap()).unwrap()
}

/// Why the task is paused, or `Null`.
async fn pause_of(fleet: &Fleet, task: u64) -> Value {
    let shown = fleet
        .cli(&["task", "show", &task.to_string(), "--json"])
        .await
        .unwrap();
    serde_json::from_str::<Value>(&shown).unwrap()["paused"].take()
}

/// Waits for the model's request with this number, whichever bot makes it.
async fn wait_for_request(fleet: &Fleet, nth: usize) -> Request {
    fleet.model.request_where("a request", nth, |_| true).await
}

/// The fake Feishu fails a test in which an event is acknowledged as failed. This excuses those
/// refusals, and no others.
fn excuse_failed_events(fleet: &Fleet) {
    let refusals = fleet.chat.take_refusals();
    assert!(
        refusals
            .iter()
            .all(|refusal| refusal.contains("acknowledged as failed")),
        "{refusals:?}"
    );
}

/// Gets a route of the console's API.
async fn console_get(fleet: &Fleet, route: &str) -> Value {
    let control = fleet.home.read("data/control");
    let (address, token) = control.split_once(' ').unwrap();
    let response = client()
        .get(format!("http://{address}{route}"))
        .bearer_auth(token)
        .send()
        .await
        .unwrap();
    let text = response.text().await.unwrap();
    serde_json::from_str(&text).expect(&text)
}
