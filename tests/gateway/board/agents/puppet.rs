//! An ACP agent that the test plays. The process is a shell that joins its streams to a socket.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::support::{PATIENCE, within};

pub struct Stage(TcpListener);

pub struct Puppet {
    line: BufReader<TcpStream>,
    /// How the gateway opened the session, and the prompt that is open.
    pub opened: Value,
    prompt: Value,
}

/// `first` runs in the agent's process before it speaks.
pub async fn team(first: &str, more: &str) -> (Team, Stage) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let script = format!(
        "{first}\nexec 3<>/dev/tcp/127.0.0.1/{port}; cat <&0 >&3 & cat <&3; echo last-words >&2; \
         exit 3"
    );
    (
        Team::with_script(
            "acp",
            &script,
            &format!("network = 'localhost:{port}'\n{more}"),
        )
        .await,
        Stage(listener),
    )
}

pub fn models(current: &str) -> Value {
    let options = json!([{"value": "small-1", "name": "Small"}, {"value": "big-1", "name": "Big"}]);
    json!([{"id": "m", "name": "Model", "category": "model", "type": "select", "currentValue": current, "options": options}])
}

impl Stage {
    pub async fn greeted(&self, capabilities: Value) -> Puppet {
        let (stream, _) = within(PATIENCE, "the agent to start", self.0.accept())
            .await
            .unwrap();
        let mut puppet = Puppet {
            line: BufReader::new(stream),
            opened: Value::Null,
            prompt: Value::Null,
        };
        puppet
            .answers(
                "initialize",
                json!({"protocolVersion": 1, "agentCapabilities": capabilities}),
            )
            .await;
        puppet
    }

    /// An agent that can resume, with its session opened by `method`.
    pub async fn opened_by(&self, method: &str) -> Puppet {
        let mut puppet = self
            .greeted(json!({"sessionCapabilities": {"resume": {}}}))
            .await;
        puppet.opened = puppet
            .answers(
                method,
                json!({"sessionId": "s1", "configOptions": models("small-1")}),
            )
            .await;
        puppet
    }

    pub async fn at_work(&self) -> Puppet {
        let mut puppet = self.opened_by("session/new").await;
        puppet.prompted().await;
        puppet
    }
}

impl Puppet {
    pub async fn hears(&mut self) -> Option<Value> {
        let mut line = String::new();
        within(
            PATIENCE,
            "a message for the agent",
            self.line.read_line(&mut line),
        )
        .await
        .ok()?;
        serde_json::from_str(&line).ok()
    }

    pub async fn writes(&mut self, line: &str) {
        self.line
            .write_all(format!("{line}\n").as_bytes())
            .await
            .unwrap();
    }

    pub async fn sends(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.writes(&message.to_string()).await;
    }

    async fn expects(&mut self, method: &str) -> Value {
        let request = self.hears().await.expect(method);
        assert_eq!(request["method"], method, "{request}");
        request
    }

    pub async fn answers(&mut self, method: &str, result: Value) -> Value {
        let request = self.expects(method).await;
        self.sends(json!({"id": request["id"], "result": result}))
            .await;
        request["params"].clone()
    }

    pub async fn refuses(&mut self, method: &str, code: i32) {
        let request = self.expects(method).await;
        self.sends(json!({"id": request["id"], "error": {"code": code, "message": "the-refusal"}}))
            .await;
    }

    pub async fn updates(&mut self, update: Value) {
        self.sends(
            json!({"method": "session/update", "params": {"sessionId": "s1", "update": update}}),
        )
        .await;
    }

    pub async fn says(&mut self, text: &str) {
        self.updates(json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}})).await;
    }

    pub async fn prompted(&mut self) -> String {
        self.prompt = self.expects("session/prompt").await;
        self.says("On it. ").await;
        self.prompt["params"]["prompt"][0]["text"]
            .as_str()
            .unwrap()
            .into()
    }

    pub async fn ends_turn(&mut self, reason: &str) {
        self.sends(json!({"id": self.prompt["id"], "result": {"stopReason": reason}}))
            .await;
    }

    /// As Kimi Code does it: only the earlier update holds the command.
    pub async fn asks_to_run(&mut self, command: &str) {
        let text = json!({"command": command}).to_string();
        let content = json!([{"type": "content", "content": {"type": "text", "text": text}}]);
        self.updates(json!({"sessionUpdate": "tool_call", "toolCallId": "c", "title": "the-step", "kind": "execute", "content": content})).await;
        let options = ["allow_always", "allow_once", "reject_once"]
            .map(|kind| json!({"optionId": format!("id-{kind}"), "name": kind, "kind": kind}));
        let params = json!({"sessionId": "s1", "toolCall": {"toolCallId": "c", "content": []}, "options": options});
        self.sends(json!({"id": 0, "method": "session/request_permission", "params": params}))
            .await;
    }

    pub async fn is_allowed(&mut self) {
        assert_eq!(
            self.hears().await.unwrap()["result"]["outcome"],
            json!({"outcome": "selected", "optionId": "id-allow_once"})
        );
    }

    /// Returns the next prompt.
    pub async fn is_interrupted(&mut self) -> String {
        self.expects("session/cancel").await;
        assert_eq!(
            self.hears().await.unwrap()["result"]["outcome"]["outcome"],
            "cancelled"
        );
        self.ends_turn("cancelled").await;
        self.prompted().await
    }

    /// Starts the MCP server that it was given, and makes one request. `Null` if there is no
    /// answer.
    pub async fn asks_the_gateway(&self, method: &str, params: Value) -> Value {
        let server = &self.opened["mcpServers"][0];
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut relay = tokio::process::Command::new(text(&server["command"]));
        relay.arg(text(&server["args"][0])).env(
            text(&server["env"][0]["name"]),
            text(&server["env"][0]["value"]),
        );
        let mut relay = relay
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "puppet", "version": "1"}});
        let messages = [
            json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}),
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
        ];
        let _ = relay
            .stdin
            .as_mut()
            .unwrap()
            .write_all(messages.map(|it| format!("{it}\n")).concat().as_bytes())
            .await;
        let (mut lines, mut last) = (BufReader::new(relay.stdout.take().unwrap()).lines(), None);
        for _ in 0..2 {
            last = within(PATIENCE, "an answer over MCP", lines.next_line())
                .await
                .unwrap();
        }
        last.map_or(Value::Null, |line| {
            serde_json::from_str::<Value>(&line).unwrap()["result"].clone()
        })
    }

    pub async fn calls(&self, tool: &str, arguments: Value) -> String {
        self.asks_the_gateway("tools/call", json!({"name": tool, "arguments": arguments}))
            .await
            .to_string()
    }

    pub async fn submits(&self) -> String {
        self.calls("submit_work", json!({"summary": "By the agent."}))
            .await
    }

    pub async fn finishes(&self, team: &Team) {
        std::fs::write(team.in_worktree("add.sh"), FIXED).unwrap();
        self.submits().await;
        team.chat.shown("DONE #1").await;
        assert_eq!(team.merges(), 1);
    }
}
