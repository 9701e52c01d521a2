//! Checks that each coding agent in use starts in the sandbox, is signed in, can run a command and
//! can call the gateway. To find out, it gives the agent a small task, the probe.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::finding::{Check, Finding};
use crate::agent::coding_agent::{
    AttentionReason, CodingAgentError, CodingAgentEvent, CodingAgentLaunch, HostRefusals,
    PermissionDecision, PermissionRequest, Prompt,
};
use crate::app::cli::terminal::tr;
use crate::base::secret::redact;
use crate::base::text::truncate_middle;
use crate::base::{random, remove_folder};
use crate::config::{Config, Language, Runtime, RuntimeKind};
use crate::host::sandbox::{Sandbox, wait_for_login_sync};
use crate::host::workspace::Workspace;
use crate::model::ToolSpec;

const PROBE_TIMEOUT: Duration = Duration::from_secs(240);
const PROBE_SCRIPT: &str = "probe.sh";
/// The script leaves this file, since an agent's word that it ran a command proves nothing.
const PROBE_OUTPUT: &str = "probe.out";
const PROBE_TOOL: &str = "check_in";
const PROBE_PROMPT: &str = "This is a check of your setup. Do two things, and nothing else. First \
                            run the shell command `sh probe.sh` in the current folder. Then call \
                            the tool `check_in` of `botfleet` with what the command printed.";
/// The prompt is sent once, and once more as a reminder.
const MAX_PROMPTS: usize = 2;
const MAX_QUOTED_CHARS: usize = 500;

/// What the agent did when it was given the probe.
#[derive(Default)]
struct ProbeResult {
    has_asked_permission: bool,
    has_called_tool: bool,
    last_output: String,
}

/// The runtimes that some bot would use, in a chat or in any workflow's stage, sorted by name.
pub(super) fn in_use(config: &Config) -> impl Iterator<Item = &Arc<Runtime>> {
    let mut models = Vec::new();
    for workflow in config.workflows.values() {
        models.extend(workflow.bot_stages().map(|turn| turn.model.as_deref()));
    }
    // `None` stands for the bot's own model.
    models.push(None);

    let mut runtimes = BTreeMap::new();
    for bot in config.profiles.iter() {
        for model in &models {
            if let Some(runtime) = config.runtime_for(bot, *model) {
                runtimes.insert(&runtime.name, runtime);
            }
        }
    }
    runtimes.into_values()
}

/// Removed when it is dropped.
struct TempFolder(std::path::PathBuf);

impl Drop for TempFolder {
    fn drop(&mut self) {
        let _ = remove_folder(&self.0);
    }
}

pub(super) async fn check_runtime(
    config: &Config,
    sandbox: &Sandbox,
    runtime: &Arc<Runtime>,
) -> Finding {
    let scratch = TempFolder(std::env::temp_dir().join(format!("botfleet-{}", random::id())));

    let workspace = Workspace::new(&scratch.0, "doctor", Vec::new());
    let private = scratch.0.join("agent");
    let schema =
        serde_json::json!({"type": "object", "properties": {"output": {"type": "string"}}});
    let tool = ToolSpec {
        name: PROBE_TOOL.into(),
        description: "Reports the check's result.".into(),
        parameters: schema.into(),
    };
    let refusals = HostRefusals::default();
    let launch = CodingAgentLaunch {
        runtime,
        sandbox,
        harness: &config.harness,
        workspace: &workspace,
        readable: Vec::new(),
        cache: scratch.0.join("cache"),
        private_folder: private.clone(),
        credentials: Default::default(),
        network: config.harness.network.clone(),
        refusals: refusals.clone(),
        tools: vec![&tool],
        session: None,
        tmux_socket: scratch.0.join("tmux"),
    };

    let mut lacks_own_sandbox = false;
    let probe = async {
        let script = format!("echo ready > {PROBE_OUTPUT} && cat {PROBE_OUTPUT}\n");
        workspace
            .put_file(PROBE_SCRIPT.as_ref(), script.as_bytes(), 0o600)
            .map_err(CodingAgentError::Failed)?;
        lacks_own_sandbox = launch.lacks_own_sandbox().await;
        let timed = tokio::time::timeout(PROBE_TIMEOUT, launch.run(handle_events)).await;
        timed.unwrap_or_else(|_| {
            let hint = refusals.failure_hint(runtime);
            Err(CodingAgentError::Failed(format!("no answer{hint}")))
        })
    };
    let outcome = probe.await;
    // The agent may have refreshed a token, which must be copied back before its folder is removed.
    let _ = tokio::task::spawn_blocking(move || wait_for_login_sync(&private)).await;

    match outcome {
        Ok(mut result) => {
            result.last_output += &refusals.failure_hint(runtime);
            let has_run_script = workspace.check_exists(PROBE_OUTPUT).is_ok();
            explain_result(
                config.language,
                runtime,
                &result,
                has_run_script,
                lacks_own_sandbox,
            )
        }
        Err(error) => explain_error(config.language, runtime, &error),
    }
}

fn explain_error(language: Language, runtime: &Runtime, error: &CodingAgentError) -> Finding {
    let name = &runtime.name;
    let fix = match error {
        CodingAgentError::CannotStart(_) => tr!(
            language,
            "Install it, or correct `command` in [runtimes.{name}].",
            "请安装它，或改正 [runtimes.{name}] 的 `command`。"
        ),
        CodingAgentError::SignedOut(_) => tr!(
            language,
            "Sign in to it as this user. If you have, name its login folder as `state` in \
             [runtimes.{name}].",
            "请以当前用户身份登录。如果已经登录，请在 [runtimes.{name}] 的 `state` \
             中写明它的登录目录。"
        ),
        CodingAgentError::WrongModel(_) => {
            tr!(
                language,
                "Correct `model` in [runtimes.{name}].",
                "请改正 [runtimes.{name}] 的 `model`。"
            )
        }
        CodingAgentError::TimedOut(_) | CodingAgentError::Failed(_) => tr!(
            language,
            "Run its command by hand. If that works, it lacks something in `env` or `readable` of \
             [runtimes.{name}].",
            "请手动运行它的命令。如果正常，说明 [runtimes.{name}] 的 `env` 或 `readable` \
             缺少内容。"
        ),
    };
    Check::new("runtime", name).failed(error.to_string(), fix)
}

/// Gives the agent the probe, and answers its events until it calls the tool or gives up.
async fn handle_events(
    mut events: mpsc::Receiver<CodingAgentEvent>,
) -> Result<ProbeResult, CodingAgentError> {
    let mut result = ProbeResult::default();
    let mut prompts_sent = 0;
    // A send below fails only if the agent has ended, and then so do its events.
    while let Some(event) = events.recv().await {
        match event {
            CodingAgentEvent::Ready {
                last_reply, prompt, ..
            } => {
                result.last_output = last_reply;
                if prompts_sent == MAX_PROMPTS {
                    break;
                }
                prompts_sent += 1;
                let _ = prompt.send(Prompt {
                    text: PROBE_PROMPT.into(),
                    ..Prompt::default()
                });
            }
            CodingAgentEvent::PermissionRequested(requests, reply) => {
                result.has_asked_permission |= requests.iter().any(is_running_the_script);
                let is_allowed = requests.iter().all(|request| {
                    is_running_the_script(request) || matches!(request, PermissionRequest::Read(_))
                });
                let decision = if is_allowed {
                    PermissionDecision::Allow
                } else {
                    PermissionDecision::Deny
                };
                let _ = reply.send(decision);
            }
            CodingAgentEvent::ToolCall(name, arguments, reply) => {
                if name == PROBE_TOOL {
                    result.has_called_tool = true;
                    result.last_output = arguments;
                    break;
                }
                let _ = reply.send(Err(format!("The only tool is {PROBE_TOOL}.")));
            }
            CodingAgentEvent::NeedsAttention(AttentionReason::Login, pane) => {
                return Err(CodingAgentError::SignedOut(pane));
            }
            CodingAgentEvent::NeedsAttention(AttentionReason::Stalled, output)
                if prompts_sent > 0 =>
            {
                result.last_output = output;
                break;
            }
            CodingAgentEvent::NeedsAttention(_, pane) => {
                return Err(CodingAgentError::Failed(format!(
                    "it waits for a person.\n{pane}"
                )));
            }
            CodingAgentEvent::Failed(error) => return Err(error),
            CodingAgentEvent::SessionStarted(_)
            | CodingAgentEvent::Step(_)
            | CodingAgentEvent::HostsRefused(_)
            | CodingAgentEvent::Cost(_) => {}
        }
    }
    Ok(result)
}

fn is_running_the_script(request: &PermissionRequest) -> bool {
    match request {
        PermissionRequest::Run(line) | PermissionRequest::HiddenCommand(line) => {
            line.contains(PROBE_SCRIPT)
        }
        _ => false,
    }
}

fn explain_result(
    language: Language,
    runtime: &Runtime,
    result: &ProbeResult,
    has_run_script: bool,
    lacks_own_sandbox: bool,
) -> Finding {
    let name = &runtime.name;
    let check = Check::new("runtime", name);
    let is_acp = runtime.kind == RuntimeKind::Acp;
    if !has_run_script || !result.has_called_tool {
        let problem = if has_run_script {
            tr!(
                language,
                "it ran a command, but did not call the gateway",
                "执行了命令，但没有调用网关"
            )
        } else {
            tr!(
                language,
                "it starts, but did not run the command that it was given",
                "可以启动，但没有执行给它的命令"
            )
        };
        let quoted = truncate_middle(redact(&result.last_output).trim(), MAX_QUOTED_CHARS);
        let detail = format!("{problem}\n{quoted}").trim_end().to_owned();
        let fix = tr!(
            language,
            "Check that it may run commands, that its model can use tools, and `env` and \
             `readable` of [runtimes.{name}].",
            "请确认它可以执行命令、它的模型会使用工具，并检查 [runtimes.{name}] 的 `env` 和 \
             `readable`。"
        );
        // A runtime that is a plain command may be a script that does only its one job.
        return if is_acp {
            check.failed(detail, fix)
        } else {
            check.warning(detail, fix)
        };
    }

    let works = tr!(
        language,
        "it is signed in, ran a command and called the gateway",
        "已登录，执行了命令，并调用了网关"
    );
    if lacks_own_sandbox {
        let detail = tr!(
            language,
            "{works}. Its own sandbox cannot start inside botfleet's, so it runs in \
             `agent-full-access` and asks for nothing: botfleet's sandbox and proxy are the \
             boundary",
            "{works}。它自带的沙箱无法在 botfleet 的沙箱内启动，因此以 `agent-full-access` \
             运行，不会请求许可：边界是 botfleet 的沙箱和代理"
        );
        let fix = tr!(
            language,
            "To have it ask, run the gateway as a plain user, with bubblewrap.",
            "若要让它请求许可，请以普通用户身份、配合 bubblewrap 运行网关。"
        );
        return check.warning(detail, fix);
    }

    // An agent with a sandbox of its own asks for permission only to leave that sandbox.
    let has_own_sandbox = runtime
        .preset
        .is_some_and(|preset| preset.mode_without_sandbox.is_some());
    if is_acp && !result.has_asked_permission && !has_own_sandbox {
        let detail = tr!(
            language,
            "{works}. It did not ask before the command, so command rules do not reach it",
            "{works}。它在执行命令前没有请求许可，因此命令规则对它无效"
        );
        let fix = tr!(
            language,
            "Start it in a mode that asks, with `command` or `env` of [runtimes.{name}].",
            "请通过 [runtimes.{name}] 的 `command` 或 `env`，让它以会请求许可的模式启动。"
        );
        return check.warning(detail, fix);
    }
    check.ok(works)
}
