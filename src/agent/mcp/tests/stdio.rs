//! Tests of servers that run as a child process.

use std::path::Path;

use super::*;

/// A server with one tool, which answers with the process id unless its arguments say otherwise. It
/// logs what it reads to `$1`.
const SERVER_SCRIPT: &str = r#"
echo 'a banner'
while read -r line; do
  echo "$line" >> "$1"
  id=${line#*'"id":'}; id=${id%%[,\}]*}
  case $line in
    *'"initialize"'*)
      info='{"name":"s","version":"1"}'
      result='{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":'$info'}';;
    *tools/list*) result='{"tools":[{"name":"t","inputSchema":{}}]}';;
    *'"ping"'*) result='{}';;
    *'"die"'*) echo 'last words' >&2; exit;;
    *'"huge"'*) exec cat /dev/zero;;
    *'"hang"'*) continue;;
    *tools/call*)
      head -c 1000000 /dev/zero >&2
      result='{"content":[{"type":"text","text":"'$$'"}]}';;
    *) continue;;
  esac
  echo '{"jsonrpc":"2.0","id":'$id',"result":'"$result"'}'
done"#;

fn program(program: &str, arguments: &[&str]) -> McpServer {
    let arguments = arguments
        .iter()
        .map(|argument| argument.to_string())
        .collect();
    config(McpTransport::Stdio {
        program: program.into(),
        arguments,
        env: Vec::new(),
    })
}

/// The script as a server, and a function that counts a text in the script's log.
fn scripted_server() -> (McpServer, impl Fn(&str) -> usize) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let server = program(
        "sh",
        &["-c", SERVER_SCRIPT, "sh", log.path().to_str().unwrap()],
    );
    (server, move |text: &str| {
        std::fs::read_to_string(&log).unwrap().matches(text).count()
    })
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    let cases = [
        (
            program("/nonexistent/server", &[]),
            "cannot start /nonexistent/server",
        ),
        (
            program("sh", &["-c", "echo no such module >&2"]),
            "it exited, saying: no such module",
        ),
        (program("yes", &["garbage"]), "not MCP: garbage"),
        (program("cat", &["/dev/zero"]), "over 4 MiB"),
    ];
    for (server, expected) in cases {
        let servers = start(server);
        assert!(servers.tools(|_| true).await.is_empty());
        assert_contains(servers.health()[0].problem.clone().unwrap(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_holds_up_only_the_first_turn() {
    let servers = start(program("sleep", &["60"]));
    for seconds in [10, 0] {
        let started = tokio::time::Instant::now();
        assert!(servers.tools(|_| true).await.is_empty());
        assert_eq!(started.elapsed().as_secs(), seconds);
    }
}

#[tokio::test]
async fn a_dead_server_is_restarted_and_the_call_is_not_repeated() {
    let (server, count) = scripted_server();
    let servers = start(server);
    let tool = servers.tools(|_| true).await.remove(0);
    let first = tool.call("").await.unwrap();
    assert_contains(
        tool.call(r#"{"die":1}"#).await.unwrap_err(),
        "may or may not have taken effect: it exited",
    );
    assert_eq!(servers.tools(|_| true).await[0].spec.name, "s_t");
    assert_contains(tool.call(r#"{"huge":1}"#).await.unwrap_err(), "over 4 MiB");
    assert_ne!(tool.call("{}").await.unwrap(), first);
    assert_eq!(count("\"die\""), 1);
    assert_eq!(count("\"huge\""), 1);
    assert_eq!(servers.health()[0].problem, None);
    assert_contains(tool.call("[1]").await.unwrap_err(), "one JSON object");
}

#[tokio::test]
async fn a_call_that_is_dropped_or_times_out_is_cancelled() {
    let (server, count) = scripted_server();
    let servers = start(McpServer {
        timeout: Duration::from_secs(1),
        ..server
    });
    let tool = servers.tools(|_| true).await.remove(0);
    tokio::select! {
        _ = tool.call(r#"{"hang":1}"#) => panic!("the call ended"),
        () = wait_until(|| count("hang") == 1) => {}
    }
    wait_until(|| count("notifications/cancelled") == 1).await;
    assert_contains(
        tool.call(r#"{"hang":1}"#).await.unwrap_err(),
        "no answer within 1 s",
    );
    wait_until(|| count("notifications/cancelled") == 2 && count("\"ping\"") == 1).await;
}

#[tokio::test]
async fn a_reload_ends_only_what_changed() {
    let (server, _log) = scripted_server();
    let servers = start(server.clone());
    assert!(servers.tools(|name| name != "s").await.is_empty());
    let tool = servers.tools(|_| true).await.remove(0);
    let process = tool.call("").await.unwrap();
    servers.configure(&[server]);
    assert_eq!(tool.call("").await.unwrap(), process);
    servers.configure(&[]);
    let process = rustix::process::Pid::from_raw(process.parse().unwrap()).unwrap();
    wait_until(|| rustix::process::test_kill_process(process).is_err()).await;
    assert_contains(tool.call("").await.unwrap_err(), "changed or removed");
}

#[tokio::test]
#[ignore = "needs mcp-server-time"]
async fn the_real_time_server() {
    let python = std::env::var("BOTFLEET_TEST_PYTHON").expect("BOTFLEET_TEST_PYTHON");
    let path = Path::new(&python).with_file_name("mcp-server-time");
    let servers = start(program(
        path.to_str().unwrap(),
        &["--local-timezone", "UTC"],
    ));
    wait_until(|| servers.health()[0].problem.as_deref() != Some("still starting")).await;
    assert_eq!(servers.health()[0].problem, None);
    let tools = servers.tools(|_| true).await;
    assert_eq!(
        tools.iter().map(|tool| &tool.spec.name).collect::<Vec<_>>(),
        ["s_convert_time", "s_get_current_time"]
    );
    let arguments =
        r#"{"source_timezone": "UTC", "time": "01:30", "target_timezone": "Asia/Shanghai"}"#;
    assert_contains(tools[0].call(arguments).await.unwrap(), "09:30");
    assert_contains(
        tools[1]
            .call(r#"{"timezone": "Nowhere"}"#)
            .await
            .unwrap_err(),
        "Nowhere",
    );
}
