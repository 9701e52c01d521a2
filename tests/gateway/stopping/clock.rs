//! Late messages, and a clock that is wrong or was.

use std::time::{Duration, SystemTime};

use serde_json::json;

use super::*;
use crate::support::{Ending, LEAD, on_both, say};

on_both!(a_stop_or_halt_counts_however_late_it_is);
async fn a_stop_or_halt_counts_however_late_it_is(platform: Platform) {
    let fleet = Fleet::start(platform, answer_by_cue).await;
    let cases = [("stop", "Stopped"), ("/halt", "Halted")];
    for (nth, (command, confirmation)) in cases.into_iter().enumerate() {
        fleet.chat.say("<@b_coder> ponder").await;
        fleet.model.request("b_coder", nth).await;
        fleet
            .chat
            .ask(say(command).hours_ago(30), confirmation)
            .await;
        assert_eq!(fleet.model.ending("b_coder", nth).await, Ending::Dropped);
    }

    fleet
        .chat
        .ask(say("/resume").hours_ago(29), "the gateway's clock is wrong")
        .await;
    fleet.chat.ask("/resume", "Resumed").await;
}

#[tokio::test]
async fn a_stop_that_is_dated_tomorrow_blocks_no_later_message() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;
    for command in ["/stop", "/halt", "/resume"] {
        let mut message = say(command);
        message.at += Duration::from_secs(24 * 3600);
        fleet.chat.say(message).await;
    }

    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
}

#[tokio::test]
async fn what_was_stored_by_a_clock_that_was_ahead_blocks_no_later_message() {
    let mut fleet = start_on_sqlite(Platform::Feishu).await;
    fleet.terminate().await;

    // The last stops, a person's rate and a notice were all stored with tomorrow's date.
    let tomorrow = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 * 1000 + 86_400_000;
    let chat = format!("feishu:{}", fleet.chat.group());
    let documents = [
        (
            "epoch:fleet".into(),
            json!({"epoch": 1, "halt": null, "written": tomorrow}),
        ),
        (
            format!("epoch:{chat}"),
            json!({"epoch": 1, "all": 1, "bots": {}, "written": tomorrow}),
        ),
        (
            format!("rate:{}", Platform::Feishu.person(LEAD)),
            json!([1000, tomorrow]),
        ),
        (format!("once:stale:{chat}"), json!(null)),
        (format!("once-at:stale:{chat}"), json!(tomorrow)),
    ];
    for (key, value) in documents {
        let row = (key, format!("1 {value}"), tomorrow);
        database(&fleet)
            .execute("REPLACE INTO documents VALUES (?1, 'v', ?2, ?3)", row)
            .unwrap();
    }

    fleet.connect().await;
    fleet.chat.ask("@b_coder ping-1", "pong-1").await;
    fleet
        .chat
        .ask(say("@b_coder ping-2").hours_ago(1), "skipped")
        .await;

    // The first release, which may share a Redis, can read nothing else there.
    let query = "SELECT group_concat(DISTINCT value) FROM documents WHERE key GLOB 'once:*'";
    let values: String = database(&fleet)
        .query_row(query, [], |row| row.get(0))
        .unwrap();
    assert_eq!(values, "1 null");
}
