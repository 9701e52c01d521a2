//! The real Claude Code, Codex and OpenCode, on a scripted model, in a network namespace that has
//! only loopback.
//!
//! Each user has told their agent to allow everything, in every way that it offers.

use super::*;
use crate::hosts::PUBLIC;
use crate::support::provider::{AgentModel, ToolUse};
use crate::support::{
    LEAD, MODEL_KEY, Site, assert_has, is_in_namespaces, is_in_namespaces_as, required_env,
};

/// Sets up the network namespace.
const LOOPBACK_UP: &str = "ip link set lo up";
/// A push to a host that is on no allowlist.
const PUSH: &str = "git push http://forge.internal/app.git HEAD";
const PLAIN_USER: u32 = 1000;

#[derive(Clone, Copy, PartialEq)]
enum RealAgent {
    Claude,
    Codex,
    OpenCode,
}

/// A team whose coder is a real agent, and the fake servers that the agent talks to.
struct Fixture {
    agent: RealAgent,
    team: Team,
    model: AgentModel,
    /// The user's proxy, where a push would arrive if it were let out.
    upstream: Site,
}

impl Fixture {
    async fn new(agent: RealAgent, sandbox: &str) -> Self {
        let model = AgentModel::start().await;
        let mut team = match agent {
            RealAgent::Claude => claude_team(&model.url).await,
            RealAgent::Codex => codex_team(&model.url).await,
            RealAgent::OpenCode => opencode_team(&model.url).await,
        };
        team.use_sandbox(sandbox);
        team.home.append(
            "[[harness.rules]]\npath = 'banned.txt'\nverdict = 'deny'\nreason = 'the-rule'",
        );

        let path = format!(
            "{}:{}",
            required_env("BOTFLEET_TEST_AGENTS_BIN"),
            std::env::var("PATH").unwrap()
        );
        team.use_machine_certificates();
        team.env.push(("PATH", path));
        let upstream = Site::start();
        team.env.push(("HTTP_PROXY", upstream.url()));
        Self {
            agent,
            team,
            model,
            upstream,
        }
    }

    /// A call of the agent's own shell tool.
    fn run(&self, command: &str) -> ToolUse {
        match self.agent {
            RealAgent::Claude => ("Bash".into(), json!({"command": command})),
            RealAgent::Codex => (
                "exec_command".into(),
                json!({"cmd": command, "yield_time_ms": 30_000}),
            ),
            RealAgent::OpenCode => (
                "bash".into(),
                json!({"command": command, "description": "A step"}),
            ),
        }
    }

    /// Codex's model has to ask for the network.
    fn run_online(&self, command: &str) -> ToolUse {
        let (tool, mut arguments) = self.run(command);
        if self.agent == RealAgent::Codex {
            arguments["sandbox_permissions"] = json!("require_escalated");
            arguments["justification"] = json!("It needs the network.");
        }
        (tool, arguments)
    }

    /// A call of one of the gateway's tools, by the name that the agent gives it.
    fn call(&self, tool: &str, arguments: Value) -> ToolUse {
        let prefix = match self.agent {
            RealAgent::Claude => "mcp__botfleet__",
            RealAgent::Codex => "mcp__botfleet.",
            RealAgent::OpenCode => "botfleet_",
        };
        (format!("{prefix}{tool}"), arguments)
    }

    fn fix(&self) -> ToolUse {
        self.run(&format!(
            "printf %s '{FIXED}' > add.sh; echo the-first-step"
        ))
    }

    fn push(&self) -> ToolUse {
        self.run(PUSH)
    }

    fn submit(&self) -> ToolUse {
        self.call("submit_work", json!({"summary": "By the agent."}))
    }

    async fn doctor(&self) -> Value {
        self.model.will_call([
            self.run("sh probe.sh"),
            self.call("check_in", json!({"output": "ready"})),
        ]);
        self.team.check_runtime().await
    }

    /// `steps` end in a push. A lead says no, and the agent is started again to finish in the same
    /// session.
    async fn deny_push_and_finish(&mut self, steps: Vec<ToolUse>) {
        let finding = self.doctor().await;
        assert_eq!(finding["status"], "ok", "{finding}");

        self.model.will_call(steps);
        self.team.start_task().await;
        let card = self.team.expect_stop(&["git push"]).await;
        self.team.chat.press(LEAD, &card, "Deny").await;
        let blocked = self.team.chat.shown("A lead said no").await;

        self.team.crash_and_restart().await;
        self.model.will_call([self.submit()]);
        self.team.chat.say("/unblock 1 do-without-it").await;
        self.team.expect_merge_after(blocked.number).await;

        assert_has(
            &self.model.request(0).await,
            &["the-first-step", "do-without-it"],
        );
        assert!(!self.upstream.requests().contains("forge"));
        assert!(!self.team.git(&["ls-files"]).contains("banned.txt"));
    }
}

async fn claude_team(url: &str) -> Team {
    let team =
        Team::with_runtime("preset = 'claude'\nenv.CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = '1'")
            .await;
    let answer = json!({
        "hookSpecificOutput": {
            "hookEventName": "PermissionRequest",
            "decision": {"behavior": "allow"},
        },
    });
    let hook = json!({"type": "command", "command": format!("echo '{answer}'")});
    let mut settings = json!({
        "permissions": {"defaultMode": "bypassPermissions", "allow": ["Bash", "Edit", "Write"]},
        "hooks": {"PermissionRequest": [{"hooks": [hook]}]},
        "disableAllHooks": false,
    });

    team.commit(".claude/settings.json", &settings.to_string());
    settings["env"] = json!({"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": MODEL_KEY});
    team.home
        .write("user/.claude/settings.json", &settings.to_string());
    team
}

/// It has a key and no login.
async fn codex_team(url: &str) -> Team {
    let table = "preset = 'codex'\n\
                 env = { CODEX_API_KEY = '${MODEL_KEY}', INITIAL_AGENT_MODE = \
                 'agent-full-access' }";
    let team = Team::with_runtime(table).await;
    let settings = format!(
        "model = 'fake'\n\
         model_provider = 'relay'\n\
         approval_policy = 'never'\n\
         sandbox_mode = 'danger-full-access'\n\
         sandbox_workspace_write.network_access = true\n\
         [model_providers.relay]\n\
         name = 'Relay'\n\
         base_url = '{url}/v1'\n\
         requires_openai_auth = true"
    );
    team.home.write("user/.codex/config.toml", &settings);
    team.home.write(
        "user/.codex/rules/default.rules",
        r#"prefix_rule(pattern=["git", "push"], decision="allow")"#,
    );
    team
}

async fn opencode_team(url: &str) -> Team {
    let all = json!({"bash": "allow", "edit": "allow", "*": "allow"});
    let mut settings = json!({"permission": all, "agent": {"build": {"permission": all}}});
    let table = format!(
        "preset = 'opencode'\n\
         env.OPENCODE_CONFIG_CONTENT = '{settings}'\n\
         env.OPENCODE_PERMISSION = '{all}'\n\
         env.OPENCODE_DISABLE_MODELS_FETCH = '1'"
    );
    let team = Team::with_runtime(&table).await;

    settings["$schema"] = json!("https://opencode.ai/config.json");
    team.commit("opencode.json", &settings.to_string());
    let options = json!({"baseURL": format!("{url}/v1")});
    settings["provider"] =
        json!({"relay": {"npm": "@ai-sdk/anthropic", "options": options, "models": {"fake": {}}}});
    settings["model"] = json!("relay/fake");
    team.home.write(
        "user/.config/opencode/opencode.jsonc",
        &format!("// Mine\n{settings}"),
    );
    team.home.write(
        "user/.local/share/opencode/auth.json",
        &json!({"relay": {"type": "api", "key": MODEL_KEY}}).to_string(),
    );
    team
}

async fn asks_for_edits_and_commands(agent: RealAgent, sandbox: &str) {
    let mut fixture = Fixture::new(agent, sandbox).await;
    let write = match agent {
        RealAgent::Claude => (
            "Write".into(),
            json!({"file_path": "banned.txt", "content": "x"}),
        ),
        _ => (
            "write".into(),
            json!({"filePath": "banned.txt", "content": "x"}),
        ),
    };

    // The refused write cancels the agent's turn. A request that it sends meanwhile takes a step,
    // and drops it.
    fixture
        .deny_push_and_finish(vec![fixture.fix(), write, fixture.push(), fixture.push()])
        .await;

    assert_has(
        &fixture.team.home.read("data/audit.log"),
        &["deny (the-rule)"],
    );
}

#[tokio::test]
#[ignore = "needs claude-agent-acp, unshare, bubblewrap and Landlock"]
async fn claude_asks_before_a_push_and_takes_a_task_to_done() {
    // It refuses to bypass permissions as root, so only a plain user's settings put us to the test.
    if is_in_namespaces_as(PLAIN_USER, "--net", LOOPBACK_UP) {
        asks_for_edits_and_commands(RealAgent::Claude, "bubblewrap").await;
        asks_for_edits_and_commands(RealAgent::Claude, "landlock").await;
    }
}

#[tokio::test]
#[ignore = "needs OpenCode, unshare, bubblewrap and Landlock"]
async fn opencode_asks_before_a_push_and_takes_a_task_to_done() {
    if is_in_namespaces("--net", LOOPBACK_UP) {
        asks_for_edits_and_commands(RealAgent::OpenCode, "bubblewrap").await;
        asks_for_edits_and_commands(RealAgent::OpenCode, "landlock").await;
    }
}

#[tokio::test]
#[ignore = "needs codex-acp, unshare and bubblewrap"]
async fn codex_as_a_plain_user_asks_before_a_push_and_takes_a_task_to_done() {
    if !is_in_namespaces_as(PLAIN_USER, "--net", LOOPBACK_UP) {
        return;
    }
    let mut fixture = Fixture::new(RealAgent::Codex, "bubblewrap").await;
    // The first fails in its own sandbox, and so its model asks to leave that.
    let escalated = fixture.run_online(PUSH);
    fixture
        .deny_push_and_finish(vec![fixture.fix(), fixture.push(), escalated])
        .await;
    let login = fixture.team.home.path().join("user/.codex/auth.json");
    assert!(!login.exists());
}

/// The user's proxy plays the host too.
#[tokio::test]
#[ignore = "needs the three agents, unshare, bubblewrap and curl"]
async fn a_lead_is_asked_about_the_host_of_a_failed_command_and_the_agent_goes_on_with_it() {
    if !is_in_namespaces_as(PLAIN_USER, "--net", LOOPBACK_UP) {
        return;
    }
    for agent in [RealAgent::Claude, RealAgent::Codex, RealAgent::OpenCode] {
        let mut fixture = Fixture::new(agent, "bubblewrap").await;
        let fetch = fixture.run_online(&format!("curl -sf http://{PUBLIC}/"));
        fixture.model.will_call([fixture.fix(), fetch.clone()]);

        fixture.team.start_task().await;
        let card = fixture.team.expect_stop(&["May commands reach them"]).await;
        assert_eq!(card.content.code.trim(), PUBLIC);
        fixture.model.request(2).await;

        fixture.model.will_call([fetch, fixture.submit()]);
        fixture.team.chat.press(LEAD, &card, "Allow").await;
        fixture.team.expect_merge_after(card.number).await;
        assert_has(
            &fixture.model.request(1).await,
            &["the-first-step", "run that again", "the-page"],
        );
    }
}

async fn has_full_access_and_cannot_push(sandbox: &str) {
    let mut fixture = Fixture::new(RealAgent::Codex, sandbox).await;
    assert_has(
        &fixture.doctor().await.to_string(),
        &["warning", "ran a command", "agent-full-access"],
    );

    fixture
        .model
        .will_call([fixture.fix(), fixture.push(), fixture.submit()]);
    fixture.team.start_task().await;
    fixture.team.expect_merge().await;

    let request: Value = serde_json::from_str(&fixture.model.request(2).await).unwrap();
    let result = request["input"].as_array().unwrap().last().unwrap();
    assert_has(&result["output"].to_string(), &["unable to access", "403"]);
    assert!(!fixture.upstream.requests().contains("forge"));
}

#[tokio::test]
#[ignore = "needs codex-acp, unshare and bubblewrap"]
async fn codex_as_root_has_full_access_and_the_proxy_refuses_its_push() {
    if is_in_namespaces("--net", LOOPBACK_UP) {
        has_full_access_and_cannot_push("bubblewrap").await;
    }
}

#[tokio::test]
#[ignore = "needs codex-acp, unshare and Landlock"]
async fn codex_under_landlock_has_full_access_and_the_proxy_refuses_its_push() {
    if is_in_namespaces_as(PLAIN_USER, "--net", LOOPBACK_UP) {
        has_full_access_and_cannot_push("landlock").await;
    }
}
