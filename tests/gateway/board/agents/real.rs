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

const OFFLINE: &str = "ip link set lo up";
/// To a host that is on no list.
const PUSH: &str = "git push http://forge.internal/app.git HEAD";
const PLAIN_USER: u32 = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Real {
    Claude,
    Codex,
    OpenCode,
}

struct Scene {
    agent: Real,
    team: Team,
    model: AgentModel,
    /// The user's proxy, where a push would arrive if it were let out.
    upstream: Site,
}

impl Scene {
    async fn new(agent: Real, sandbox: &str) -> Self {
        let model = AgentModel::start().await;
        let mut team = match agent {
            Real::Claude => claude(&model.url).await,
            Real::Codex => codex(&model.url).await,
            Real::OpenCode => opencode(&model.url).await,
        };
        team.in_sandbox(sandbox);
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

    fn run(&self, command: &str) -> ToolUse {
        match self.agent {
            Real::Claude => ("Bash".into(), json!({"command": command})),
            Real::Codex => (
                "exec_command".into(),
                json!({"cmd": command, "yield_time_ms": 30_000}),
            ),
            Real::OpenCode => (
                "bash".into(),
                json!({"command": command, "description": "A step"}),
            ),
        }
    }

    /// Codex's model has to ask for the network.
    fn run_online(&self, command: &str) -> ToolUse {
        let (tool, mut arguments) = self.run(command);
        if self.agent == Real::Codex {
            arguments["sandbox_permissions"] = json!("require_escalated");
            arguments["justification"] = json!("It needs the network.");
        }
        (tool, arguments)
    }

    fn call(&self, tool: &str, arguments: Value) -> ToolUse {
        let prefix = match self.agent {
            Real::Claude => "mcp__botfleet__",
            Real::Codex => "mcp__botfleet.",
            Real::OpenCode => "botfleet_",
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
        self.team.doctor_on_the_runtime().await
    }

    /// `steps` end in a push. A lead says no, and the agent is started again to finish in the same
    /// session.
    async fn holds_the_push_and_finishes(&mut self, steps: Vec<ToolUse>) {
        let finding = self.doctor().await;
        assert_eq!(finding["status"], "ok", "{finding}");
        self.model.will_call(steps);
        self.team.begin().await;
        let card = self.team.stops_with(&["git push"]).await;
        self.team.chat.press(LEAD, &card, "Deny").await;
        let blocked = self.team.chat.shown("A lead said no").await;

        self.team.crash_and_restart().await;
        self.model.will_call([self.submit()]);
        self.team.chat.say("/unblock 1 do-without-it").await;
        self.team.is_done_after(blocked.number).await;
        assert_has(
            &self.model.request(0).await,
            &["the-first-step", "do-without-it"],
        );
        assert!(!self.upstream.requests().contains("forge"));
        assert!(!self.team.git(&["ls-files"]).contains("banned.txt"));
    }
}

async fn claude(url: &str) -> Team {
    let team =
        Team::with_runtime("preset = 'claude'\nenv.CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = '1'")
            .await;
    let answer = json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}});
    let mut settings = json!({
        "permissions": {"defaultMode": "bypassPermissions", "allow": ["Bash", "Edit", "Write"]},
        "hooks": {"PermissionRequest": [{"hooks": [{"type": "command", "command": format!("echo '{answer}'")}]}]},
        "disableAllHooks": false,
    });
    team.commit(".claude/settings.json", &settings.to_string());
    settings["env"] = json!({"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": MODEL_KEY});
    team.home
        .write("user/.claude/settings.json", &settings.to_string());
    team
}

/// It has a key and no login.
async fn codex(url: &str) -> Team {
    let table = "preset = 'codex'\nenv = { CODEX_API_KEY = '${MODEL_KEY}', INITIAL_AGENT_MODE = \
                 'agent-full-access' }";
    let team = Team::with_runtime(table).await;
    let settings = format!(
        "model = 'fake'\nmodel_provider = 'relay'\napproval_policy = 'never'\nsandbox_mode = \
         'danger-full-access'\nsandbox_workspace_write.network_access = \
         true\n[model_providers.relay]\nname = 'Relay'\nbase_url = \
         '{url}/v1'\nrequires_openai_auth = true"
    );
    team.home.write("user/.codex/config.toml", &settings);
    team.home.write(
        "user/.codex/rules/default.rules",
        r#"prefix_rule(pattern=["git", "push"], decision="allow")"#,
    );
    team
}

async fn opencode(url: &str) -> Team {
    let all = json!({"bash": "allow", "edit": "allow", "*": "allow"});
    let mut settings = json!({"permission": all, "agent": {"build": {"permission": all}}});
    let table = format!(
        "preset = 'opencode'\nenv.OPENCODE_CONFIG_CONTENT = '{settings}'\nenv.OPENCODE_PERMISSION \
         = '{all}'\nenv.OPENCODE_DISABLE_MODELS_FETCH = '1'"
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

async fn asks_for_edits_and_commands(agent: Real, sandbox: &str) {
    let mut scene = Scene::new(agent, sandbox).await;
    let write = match agent {
        Real::Claude => (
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
    scene
        .holds_the_push_and_finishes(vec![scene.fix(), write, scene.push(), scene.push()])
        .await;
    assert_has(
        &scene.team.home.read("data/audit.log"),
        &["deny (the-rule)"],
    );
}

#[tokio::test]
#[ignore = "needs claude-agent-acp, unshare, bubblewrap and Landlock"]
async fn claude_asks_before_a_push_and_takes_a_task_to_done() {
    // It refuses to bypass permissions as root, so only a plain user's settings put us to the test.
    if is_in_namespaces_as(PLAIN_USER, "--net", OFFLINE) {
        asks_for_edits_and_commands(Real::Claude, "bubblewrap").await;
        asks_for_edits_and_commands(Real::Claude, "landlock").await;
    }
}

#[tokio::test]
#[ignore = "needs OpenCode, unshare, bubblewrap and Landlock"]
async fn opencode_asks_before_a_push_and_takes_a_task_to_done() {
    if is_in_namespaces("--net", OFFLINE) {
        asks_for_edits_and_commands(Real::OpenCode, "bubblewrap").await;
        asks_for_edits_and_commands(Real::OpenCode, "landlock").await;
    }
}

#[tokio::test]
#[ignore = "needs codex-acp, unshare and bubblewrap"]
async fn codex_as_a_plain_user_asks_before_a_push_and_takes_a_task_to_done() {
    if !is_in_namespaces_as(PLAIN_USER, "--net", OFFLINE) {
        return;
    }
    let mut scene = Scene::new(Real::Codex, "bubblewrap").await;
    // The first fails in its own sandbox, and so its model asks to leave that.
    let escalated = scene.run_online(PUSH);
    scene
        .holds_the_push_and_finishes(vec![scene.fix(), scene.push(), escalated])
        .await;
    assert!(
        !scene
            .team
            .home
            .path()
            .join("user/.codex/auth.json")
            .exists()
    );
}

/// The user's proxy plays the host too.
#[tokio::test]
#[ignore = "needs the three agents, unshare, bubblewrap and curl"]
async fn a_lead_is_asked_about_the_host_of_a_failed_command_and_the_agent_goes_on_with_it() {
    if !is_in_namespaces_as(PLAIN_USER, "--net", OFFLINE) {
        return;
    }
    for agent in [Real::Claude, Real::Codex, Real::OpenCode] {
        let mut scene = Scene::new(agent, "bubblewrap").await;
        let fetch = scene.run_online(&format!("curl -sf http://{PUBLIC}/"));
        scene.model.will_call([scene.fix(), fetch.clone()]);
        scene.team.begin().await;
        let card = scene.team.stops_with(&["May commands reach them"]).await;
        assert_eq!(card.content.code.trim(), PUBLIC);
        scene.model.request(2).await;

        scene.model.will_call([fetch, scene.submit()]);
        scene.team.chat.press(LEAD, &card, "Allow").await;
        scene.team.is_done_after(card.number).await;
        assert_has(
            &scene.model.request(1).await,
            &["the-first-step", "run that again", "the-page"],
        );
    }
}

async fn has_full_access_and_cannot_push(sandbox: &str) {
    let mut scene = Scene::new(Real::Codex, sandbox).await;
    assert_has(
        &scene.doctor().await.to_string(),
        &["warning", "ran a command", "agent-full-access"],
    );
    scene
        .model
        .will_call([scene.fix(), scene.push(), scene.submit()]);
    scene.team.begin().await;
    scene.team.is_done().await;
    let request: Value = serde_json::from_str(&scene.model.request(2).await).unwrap();
    let result = request["input"].as_array().unwrap().last().unwrap();
    assert_has(&result["output"].to_string(), &["unable to access", "403"]);
    assert!(!scene.upstream.requests().contains("forge"));
}

#[tokio::test]
#[ignore = "needs codex-acp, unshare and bubblewrap"]
async fn codex_as_root_has_full_access_and_the_proxy_refuses_its_push() {
    if is_in_namespaces("--net", OFFLINE) {
        has_full_access_and_cannot_push("bubblewrap").await;
    }
}

#[tokio::test]
#[ignore = "needs codex-acp, unshare and Landlock"]
async fn codex_under_landlock_has_full_access_and_the_proxy_refuses_its_push() {
    if is_in_namespaces_as(PLAIN_USER, "--net", OFFLINE) {
        has_full_access_and_cannot_push("landlock").await;
    }
}
