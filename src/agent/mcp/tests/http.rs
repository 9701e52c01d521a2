//! Tests of servers that are reached over HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::*;
use crate::agent::mcp::server::MAX_TOOLS;
use crate::agent::mcp::tool::MAX_RESULT_CHARS;

#[derive(Default)]
struct FakeServer {
    /// Whether it answers with server-sent events rather than JSON.
    uses_events: bool,
    has_endless_list: bool,
    session: AtomicUsize,
    calls: AtomicUsize,
}

async fn handle_request(
    State(fake): State<Arc<FakeServer>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let method = request["method"].as_str().unwrap();
    let params = &request["params"];
    let session = fake.session.load(SeqCst).to_string();
    if headers.get("x-team").is_none() {
        return (StatusCode::UNAUTHORIZED, "who are you").into_response();
    }
    if method != "initialize" && headers["mcp-session-id"] != session {
        return StatusCode::NOT_FOUND.into_response();
    }

    let tool =
        |name: &str, hints: Value| json!({"name": name, "inputSchema": {}, "annotations": hints});
    let result = match (method, params["cursor"].as_str()) {
        ("initialize", _) => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "serverInfo": {"name": "s", "version": "1"},
        }),
        ("tools/list", cursor) if fake.has_endless_list => {
            let next = format!("{}x", cursor.unwrap_or_default());
            let tools = [tool(&format!("{next}a"), json!({})), tool(&next, json!({}))];
            json!({"tools": tools, "nextCursor": next})
        }
        ("tools/list", None) => {
            json!({"tools": [tool("wipe", json!({"destructiveHint": true}))], "nextCursor": "2"})
        }
        ("tools/list", _) => {
            let echo = tool("echo", json!({"readOnlyHint": true}));
            json!({"tools": [echo, tool("plain", json!({}))]})
        }
        ("tools/call", _) => {
            fake.calls.fetch_add(1, SeqCst);
            let Some(size) = params["arguments"]["size"].as_u64() else {
                return StatusCode::BAD_GATEWAY.into_response();
            };
            let text = "x".repeat(size as usize);
            json!({"content": [{"type": "text", "text": text}], "isError": size == 1})
        }
        ("ping", _) => json!({}),
        _ => return StatusCode::ACCEPTED.into_response(),
    };

    let message = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
    let (kind, body) = if fake.uses_events {
        ("text/event-stream", format!("data: {message}\n\n"))
    } else {
        ("application/json", message.to_string())
    };
    ([("content-type", kind), ("mcp-session-id", &session)], body).into_response()
}

async fn serve(fake: Arc<FakeServer>, header: &str) -> McpServer {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = Secret::unredacted(format!("http://{}/mcp", listener.local_addr().unwrap()));
    let router = Router::new()
        .route("/mcp", axum::routing::post(handle_request))
        .with_state(fake);
    tokio::spawn(axum::serve(listener, router).into_future());
    config(McpTransport::Http {
        url,
        headers: vec![(header.into(), Secret::unredacted("a".into()))],
        proxy: None,
    })
}

#[tokio::test]
async fn json_and_streamed_answers_work_alike() {
    for uses_events in [false, true] {
        let fake = Arc::new(FakeServer {
            uses_events,
            ..FakeServer::default()
        });
        let servers = start(serve(fake.clone(), "X-Team").await);
        let tools = servers.tools(|_| true).await;
        let listed: Vec<_> = tools
            .iter()
            .map(|tool| (&*tool.spec.name, tool.read_only, tool.destructive))
            .collect();
        assert_eq!(
            listed,
            [
                ("s_echo", true, false),
                ("s_plain", false, false),
                ("s_wipe", false, true)
            ]
        );

        let call = async |size: usize| tools[0].call(&json!({"size": size}).to_string()).await;
        assert_eq!(call(2).await, Ok("xx".into()));
        assert_eq!(call(1).await, Err("x".into()));
        assert!(call(1 << 20).await.unwrap().len() < MAX_RESULT_CHARS + 100);
        assert_contains(tools[0].call("{}").await.unwrap_err(), "HTTP 502");
        assert_contains(call(9 << 20).await.unwrap_err(), "over 4 MiB");
        assert_eq!(call(2).await, Ok("xx".into()));

        fake.session.fetch_add(1, SeqCst);
        assert_eq!(
            call(3).await,
            Ok("xxx".into()),
            "after the server forgot the session"
        );
        assert_eq!(fake.calls.load(SeqCst), 7);
    }
}

#[tokio::test]
async fn health_explains_a_refusal_a_cut_list_and_a_missing_tool() {
    let unauthorized = serve(Arc::default(), "X-Other").await;
    let fake = FakeServer {
        has_endless_list: true,
        ..FakeServer::default()
    };
    let too_many_tools = serve(Arc::new(fake), "X-Team").await;
    let mut misspelled = serve(Arc::default(), "X-Team").await;
    misspelled.tools = Some(vec!["echo".into(), "ecko".into()]);

    let cases = [
        (unauthorized, 0, "HTTP 401 Unauthorized who are you"),
        (too_many_tools, MAX_TOOLS, "only its first"),
        (misspelled, 1, "no tool `ecko`"),
    ];
    for (server, count, expected) in cases {
        let servers = start(server);
        assert_eq!(servers.tools(|_| true).await.len(), count);
        assert_contains(servers.health()[0].problem.clone().unwrap(), expected);
    }
}
