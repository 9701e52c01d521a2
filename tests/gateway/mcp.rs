//! The tools of MCP servers, whose calls go through the same approval rules as any other.

use std::path::Path;

use serde_json::json;

use crate::support::scripts::{answer_by_cue, calling};
use crate::support::{
    Fleet, LEAD, Place, Platform, assert_has, eventually, is_running, poll_until, required_env,
};

#[tokio::test]
#[ignore = "needs mcp-server-time"]
async fn the_real_time_server_is_called_under_the_rules_and_dies_with_the_gateway() {
    let question =
        json!({"source_timezone": "UTC", "time": "01:30", "target_timezone": "Asia/Shanghai"});
    let script = calling([
        ("time_convert_time", question),
        ("time_get_current_time", json!({"timezone": "UTC"})),
    ]);
    let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
    let program =
        Path::new(&required_env("BOTFLEET_TEST_PYTHON")).with_file_name("mcp-server-time");
    // The unusual time zone identifies this server among the machine's processes.
    fleet.home.append(&format!(
        "[mcp.time]\ncommand = [{program:?}, '--local-timezone', 'Pacific/Chatham']"
    ));
    fleet
        .home
        .append("[[harness.rules]]\ntool = 'time_get_*'\nverdict = 'ask'\nreason = 'watched'");
    fleet.connect().await;

    poll_until("the server's tools", async || {
        fleet.status(Place::Group).await.shows("MCP time: 2 tools")
    })
    .await;

    let card = fleet.chat.ask("<@hermes> go", "watched").await;
    fleet.chat.press(LEAD, &card, "Allow").await;
    fleet.chat.shown("finished").await;
    assert_has(&fleet.model.results()[0], &["09:30"]);
    assert_has(&fleet.model.results()[1], &["day_of_week"]);

    assert!(is_running("Pacific/Chatham"));
    fleet.crash().await;
    eventually("the server's death", || !is_running("Pacific/Chatham")).await;
}

#[tokio::test]
async fn a_dead_server_holds_up_no_answer_and_the_status_says_why() {
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    fleet
        .home
        .append("[mcp.broken]\ncommand = ['sh', '-c', 'echo no such module >&2']");
    fleet.connect().await;

    fleet.chat.ask("<@hermes> ping-1", "pong-1").await;
    let status = fleet.status(Place::Group).await;
    status.assert_shows(&["MCP broken", "no such module"]);
}
