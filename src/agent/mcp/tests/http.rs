use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::*;
use crate::agent::mcp::server::MAX_TOOLS;
use crate::agent::mcp::tool::LONGEST_RESULT;

#[derive(Default)]
struct Fake {
    streams: bool,
    endless: bool,
    session: AtomicUsize,
    calls: AtomicUsize,
}

async fn answer(
    State(fake): State<Arc<Fake>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let (method, params) = (request["method"].as_str().unwrap(), &request["params"]);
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
        ("initialize", _) => {
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}})
        }
        ("tools/list", cursor) if fake.endless => {
            let next = format!("{}x", cursor.unwrap_or_default());
            json!({"tools": [tool(&format!("{next}a"), json!({})), tool(&next, json!({}))], "nextCursor": next})
        }
        ("tools/list", None) => {
            json!({"tools": [tool("wipe", json!({"destructiveHint": true}))], "nextCursor": "2"})
        }
        ("tools/list", _) => {
            json!({"tools": [tool("echo", json!({"readOnlyHint": true})), tool("plain", json!({}))]})
        }
        ("tools/call", _) => {
            fake.calls.fetch_add(1, SeqCst);
            let Some(size) = params["arguments"]["size"].as_u64() else {
                return StatusCode::BAD_GATEWAY.into_response();
            };
            json!({"content": [{"type": "text", "text": "x".repeat(size as usize)}], "isError": size == 1})
        }
        ("ping", _) => json!({}),
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    let message = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
    let (kind, body) = match fake.streams {
        true => ("text/event-stream", format!("data: {message}\n\n")),
        false => ("application/json", message.to_string()),
    };
    ([("content-type", kind), ("mcp-session-id", &session)], body).into_response()
}

async fn serve(fake: Arc<Fake>, header: &str) -> McpServer {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = Secret::unlisted(format!("http://{}/mcp", listener.local_addr().unwrap()));
    let router = Router::new()
        .route("/mcp", axum::routing::post(answer))
        .with_state(fake);
    tokio::spawn(axum::serve(listener, router).into_future());
    config(McpTransport::Http {
        url,
        headers: vec![(header.into(), Secret::unlisted("a".into()))],
        proxy: None,
    })
}

#[tokio::test]
async fn json_and_streamed_answers_work_alike() {
    for streams in [false, true] {
        let fake = Arc::new(Fake {
            streams,
            ..Fake::default()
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
        assert_eq!(
            [call(2).await, call(1).await],
            [Ok("xx".into()), Err("x".into())]
        );
        assert!(call(1 << 20).await.unwrap().len() < LONGEST_RESULT + 100);
        assert_says(tools[0].call("{}").await.unwrap_err(), "HTTP 502");
        assert_says(call(9 << 20).await.unwrap_err(), "over 4 MiB");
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
    let tools = Some(vec!["echo".into(), "ecko".into()]);
    let cases = [
        (
            serve(Arc::default(), "X-Other").await,
            0,
            "HTTP 401 Unauthorized who are you",
        ),
        (
            serve(
                Arc::new(Fake {
                    endless: true,
                    ..Fake::default()
                }),
                "X-Team",
            )
            .await,
            MAX_TOOLS,
            "only its first",
        ),
        (
            McpServer {
                tools,
                ..serve(Arc::default(), "X-Team").await
            },
            1,
            "no tool `ecko`",
        ),
    ];
    for (server, count, expected) in cases {
        let servers = start(server);
        assert_eq!(servers.tools(|_| true).await.len(), count);
        assert_says(servers.health()[0].problem.clone().unwrap(), expected);
    }
}
