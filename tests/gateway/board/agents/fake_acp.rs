//! An ACP agent that the test plays. The process is a shell that joins its streams to a socket.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::support::{WAIT_TIMEOUT, within};

/// Where each process of the agent connects when the gateway starts it.
pub struct AgentListener(TcpListener);

/// One process of the agent, which the test speaks for.
pub struct FakeAgent {
    stream: BufReader<TcpStream>,
    /// The parameters with which the gateway opened the session.
    pub session_params: Value,
    /// The request of the prompt that the agent is answering.
    prompt: Value,
}

/// A team whose coder is the fake agent. `first` runs in the agent's process before it speaks, and
/// `more` is added to the runtime's settings.
pub async fn team_with_fake_agent(first: &str, more: &str) -> (Team, AgentListener) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let script = format!(
        "{first}\n\
         exec 3<>/dev/tcp/127.0.0.1/{port}; cat <&0 >&3 & cat <&3; echo last-words >&2; exit 3"
    );
    let settings = format!("network = 'localhost:{port}'\n{more}");
    let team = Team::with_script("acp", &script, &settings).await;
    (team, AgentListener(listener))
}

/// A session's `configOptions`, which offer two models.
pub fn models(current: &str) -> Value {
    json!([{
        "id": "m",
        "name": "Model",
        "category": "model",
        "type": "select",
        "currentValue": current,
        "options": [{"value": "small-1", "name": "Small"}, {"value": "big-1", "name": "Big"}],
    }])
}

impl AgentListener {
    /// Waits for the agent to start, and answers `initialize`.
    pub async fn accept(&self, capabilities: Value) -> FakeAgent {
        let (stream, _) = within(WAIT_TIMEOUT, "the agent to start", self.0.accept())
            .await
            .unwrap();
        let mut agent = FakeAgent {
            stream: BufReader::new(stream),
            session_params: Value::Null,
            prompt: Value::Null,
        };
        let result = json!({"protocolVersion": 1, "agentCapabilities": capabilities});
        agent.answer("initialize", result).await;
        agent
    }

    /// Waits for an agent that can resume sessions, and expects its session to be opened by
    /// `method`.
    pub async fn accept_session(&self, method: &str) -> FakeAgent {
        let mut agent = self
            .accept(json!({"sessionCapabilities": {"resume": {}}}))
            .await;
        let session = json!({"sessionId": "s1", "configOptions": models("small-1")});
        agent.session_params = agent.answer(method, session).await;
        agent
    }

    /// Waits for an agent that has a new session and its first prompt.
    pub async fn accept_prompted(&self) -> FakeAgent {
        let mut agent = self.accept_session("session/new").await;
        agent.expect_prompt().await;
        agent
    }
}

impl FakeAgent {
    /// The gateway's next message, or `None` once it has closed the connection.
    pub async fn receive(&mut self) -> Option<Value> {
        let mut line = String::new();
        let reading = self.stream.read_line(&mut line);
        within(WAIT_TIMEOUT, "a message for the agent", reading)
            .await
            .ok()?;
        serde_json::from_str(&line).ok()
    }

    pub async fn write_line(&mut self, line: &str) {
        self.stream
            .write_all(format!("{line}\n").as_bytes())
            .await
            .unwrap();
    }

    pub async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.write_line(&message.to_string()).await;
    }

    async fn expect_request(&mut self, method: &str) -> Value {
        let request = self.receive().await.expect(method);
        assert_eq!(request["method"], method, "{request}");
        request
    }

    /// Expects a request, answers it, and returns its parameters.
    pub async fn answer(&mut self, method: &str, result: Value) -> Value {
        let request = self.expect_request(method).await;
        self.send(json!({"id": request["id"], "result": result}))
            .await;
        request["params"].clone()
    }

    /// Expects a request, and answers it with an error.
    pub async fn refuse(&mut self, method: &str, code: i32) {
        let request = self.expect_request(method).await;
        self.send(json!({"id": request["id"], "error": {"code": code, "message": "the-refusal"}}))
            .await;
    }

    pub async fn send_update(&mut self, update: Value) {
        let params = json!({"sessionId": "s1", "update": update});
        self.send(json!({"method": "session/update", "params": params}))
            .await;
    }

    pub async fn say(&mut self, text: &str) {
        let content = json!({"type": "text", "text": text});
        self.send_update(json!({"sessionUpdate": "agent_message_chunk", "content": content}))
            .await;
    }

    /// Expects a prompt, begins to answer it, and returns its text.
    pub async fn expect_prompt(&mut self) -> String {
        self.prompt = self.expect_request("session/prompt").await;
        self.say("On it. ").await;
        self.prompt["params"]["prompt"][0]["text"]
            .as_str()
            .unwrap()
            .into()
    }

    pub async fn end_turn(&mut self, reason: &str) {
        self.send(json!({"id": self.prompt["id"], "result": {"stopReason": reason}}))
            .await;
    }

    /// Asks for permission to run a command. As with Kimi Code, the request lacks the command,
    /// which only the update before it holds.
    pub async fn ask_to_run(&mut self, command: &str) {
        let text = json!({"command": command}).to_string();
        let content = json!([{"type": "content", "content": {"type": "text", "text": text}}]);
        let tool_call = json!({
            "sessionUpdate": "tool_call",
            "toolCallId": "c",
            "title": "the-step",
            "kind": "execute",
            "content": content,
        });
        self.send_update(tool_call).await;

        let options = ["allow_always", "allow_once", "reject_once"]
            .map(|kind| json!({"optionId": format!("id-{kind}"), "name": kind, "kind": kind}));
        let params = json!({
            "sessionId": "s1",
            "toolCall": {"toolCallId": "c", "content": []},
            "options": options,
        });
        self.send(json!({"id": 0, "method": "session/request_permission", "params": params}))
            .await;
    }

    pub async fn expect_allowed(&mut self) {
        assert_eq!(
            self.receive().await.unwrap()["result"]["outcome"],
            json!({"outcome": "selected", "optionId": "id-allow_once"})
        );
    }

    /// Expects the turn and its open request to be cancelled, and returns the next prompt.
    pub async fn expect_interruption(&mut self) -> String {
        self.expect_request("session/cancel").await;
        assert_eq!(
            self.receive().await.unwrap()["result"]["outcome"]["outcome"],
            "cancelled"
        );
        self.end_turn("cancelled").await;
        self.expect_prompt().await
    }

    /// Starts the MCP server that the agent was given, and makes one request. Returns `Null` if
    /// there is no answer.
    pub async fn request_over_mcp(&self, method: &str, params: Value) -> Value {
        let server = &self.session_params["mcpServers"][0];
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let variable = &server["env"][0];
        let mut relay = tokio::process::Command::new(text(&server["command"]))
            .arg(text(&server["args"][0]))
            .env(text(&variable["name"]), text(&variable["value"]))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();

        let hello = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "puppet", "version": "1"},
        });
        let messages = [
            json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}),
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
        ];
        let input = messages.map(|message| format!("{message}\n")).concat();
        let stdin = relay.stdin.as_mut().unwrap();
        // A relay that the gateway turns away may have exited already.
        let _ = stdin.write_all(input.as_bytes()).await;

        // The first line answers `initialize`, and the second the request.
        let mut lines = BufReader::new(relay.stdout.take().unwrap()).lines();
        let mut last = None;
        for _ in 0..2 {
            last = within(WAIT_TIMEOUT, "an answer over MCP", lines.next_line())
                .await
                .unwrap();
        }
        match last {
            Some(line) => serde_json::from_str::<Value>(&line).unwrap()["result"].clone(),
            None => Value::Null,
        }
    }

    pub async fn call_tool(&self, tool: &str, arguments: Value) -> String {
        self.request_over_mcp("tools/call", json!({"name": tool, "arguments": arguments}))
            .await
            .to_string()
    }

    pub async fn submit(&self) -> String {
        self.call_tool("submit_work", json!({"summary": "By the agent."}))
            .await
    }

    /// Makes the fix, submits it, and expects the task to be merged.
    pub async fn finish_task(&self, team: &Team) {
        std::fs::write(team.worktree_path("add.sh"), FIXED).unwrap();
        self.submit().await;
        team.chat.shown("DONE #1").await;
        assert_eq!(team.merge_count(), 1);
    }
}
