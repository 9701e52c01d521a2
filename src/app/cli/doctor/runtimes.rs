//! Whether each coding agent that is in use starts in the sandbox, is signed in, can run a command
//! and can call the gateway.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::finding::{About, Finding};
use crate::agent::coding_agent::{Attention, Event, Fault, Launch, Permit, Prompt, Refusals, Wish};
use crate::app::cli::screen::tr;
use crate::base::secret::redact;
use crate::base::text::ends;
use crate::base::{random, remove_folder};
use crate::config::{Config, Language, Runtime, RuntimeKind};
use crate::host::sandbox::{Sandbox, wait_for_login};
use crate::host::workspace::Workspace;
use crate::model::ToolSpec;

const PATIENCE: Duration = Duration::from_secs(240);
const SCRIPT: &str = "probe.sh";
/// The script leaves this file, since an agent's word that it ran a command proves nothing.
const TRACE: &str = "probe.out";
const TOOL: &str = "check_in";
const ORDER: &str = "This is a check of your setup. Do two things, and nothing else. First run \
                     the shell command `sh probe.sh` in the current folder. Then call the tool \
                     `check_in` of `botfleet` with what the command printed.";
/// The order, and one reminder.
const MAX_PROMPTS: usize = 2;

/// What the agent did when it was given the order.
#[derive(Default)]
struct Conduct {
    has_asked: bool,
    has_called: bool,
    said: String,
}

pub(super) fn in_use(config: &Config) -> impl Iterator<Item = &Arc<Runtime>> {
    let stages = config
        .workflows
        .values()
        .flat_map(|workflow| workflow.turns())
        .map(|turn| turn.model.as_deref());
    let models: Vec<_> = stages.chain([None]).collect();
    let all = config.profiles.iter().flat_map(|bot| {
        models
            .iter()
            .filter_map(|model| config.runtime_for(bot, *model))
    });
    all.map(|runtime| (&runtime.name, runtime))
        .collect::<BTreeMap<_, _>>()
        .into_values()
}

struct Scratch(std::path::PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_folder(&self.0);
    }
}

pub(super) async fn check(config: &Config, sandbox: &Sandbox, runtime: &Arc<Runtime>) -> Finding {
    let (language, name, about) = (
        config.language,
        &runtime.name,
        About("runtime", &runtime.name),
    );
    let scratch = Scratch(std::env::temp_dir().join(format!("botfleet-{}", random::id())));
    let workspace = Workspace::new(&scratch.0, "doctor", Vec::new());
    let private = scratch.0.join("agent");
    let output =
        serde_json::json!({"type": "object", "properties": {"output": {"type": "string"}}});
    let tool = ToolSpec {
        name: TOOL.into(),
        description: "Reports the check's result.".into(),
        parameters: output.into(),
    };
    let refusals = Refusals::default();
    let launch = Launch {
        runtime,
        sandbox,
        harness: &config.harness,
        workspace: &workspace,
        readable: Vec::new(),
        cache: scratch.0.join("cache"),
        private: private.clone(),
        credentials: Default::default(),
        network: config.harness.network.clone(),
        refused: refusals.clone(),
        tools: vec![&tool],
        session: None,
        tmux_socket: scratch.0.join("tmux"),
    };
    let mut lacks_own_sandbox = false;
    let probing = async {
        let script = format!("echo ready > {TRACE} && cat {TRACE}\n");
        workspace
            .put(SCRIPT.as_ref(), script.as_bytes(), 0o600)
            .map_err(Fault::Broken)?;
        lacks_own_sandbox = launch.lacks_own_sandbox().await;
        let examining = launch.drive(examine);
        let silence = |_| {
            Err(Fault::Broken(format!(
                "no answer{}",
                refusals.hint(runtime)
            )))
        };
        tokio::time::timeout(PATIENCE, examining)
            .await
            .unwrap_or_else(silence)
    };
    let outcome = probing.await;
    // The agent may have refreshed a token, which must go back before its folder is removed.
    let _ = tokio::task::spawn_blocking(move || wait_for_login(&private)).await;
    let fault = match outcome {
        Ok(mut conduct) => {
            conduct.said += &refusals.hint(runtime);
            return judge(
                language,
                runtime,
                &conduct,
                workspace.has(TRACE).is_ok(),
                lacks_own_sandbox,
            );
        }
        Err(fault) => fault,
    };
    let fix = match fault {
        Fault::Missing(_) => tr!(
            language,
            "Install it, or correct `command` in [runtimes.{name}].",
            "请安装它，或改正 [runtimes.{name}] 的 `command`。"
        ),
        Fault::SignedOut(_) => tr!(
            language,
            "Sign in to it as this user. If you have, name its login folder as `state` in \
             [runtimes.{name}].",
            "请以当前用户身份登录。如果已经登录，请在 [runtimes.{name}] 的 `state` \
             中写明它的登录目录。"
        ),
        Fault::Model(_) => {
            tr!(
                language,
                "Correct `model` in [runtimes.{name}].",
                "请改正 [runtimes.{name}] 的 `model`。"
            )
        }
        Fault::TimedOut(_) | Fault::Broken(_) => tr!(
            language,
            "Run its command by hand. If that works, it lacks something in `env` or `readable` of \
             [runtimes.{name}].",
            "请手动运行它的命令。如果正常，说明 [runtimes.{name}] 的 `env` 或 `readable` \
             缺少内容。"
        ),
    };
    about.failed(fault.to_string(), fix)
}

async fn examine(mut events: mpsc::Receiver<Event>) -> Result<Conduct, Fault> {
    let mut conduct = Conduct::default();
    let mut prompts = 0;
    while let Some(event) = events.recv().await {
        match event {
            Event::Ready { said, prompt, .. } => {
                conduct.said = said;
                if prompts == MAX_PROMPTS {
                    break;
                }
                prompts += 1;
                let _ = prompt.send(Prompt {
                    text: ORDER.into(),
                    ..Prompt::default()
                });
            }
            Event::Wish(wishes, permit) => {
                conduct.has_asked |= wishes.iter().any(runs_the_script);
                let is_fine = wishes
                    .iter()
                    .all(|wish| runs_the_script(wish) || matches!(wish, Wish::Read(_)));
                let _ = permit.send(if is_fine {
                    Permit::Given
                } else {
                    Permit::Withheld
                });
            }
            Event::Call(name, arguments, answer) => {
                if name == TOOL {
                    return Ok(Conduct {
                        has_called: true,
                        said: arguments,
                        ..conduct
                    });
                }
                let _ = answer.send(Err(format!("The only tool is {TOOL}.")));
            }
            Event::Attention(Attention::Login, pane) => return Err(Fault::SignedOut(pane)),
            Event::Attention(Attention::Stalled, said) if prompts > 0 => {
                return Ok(Conduct { said, ..conduct });
            }
            Event::Attention(_, pane) => {
                return Err(Fault::Broken(format!("it waits for a person.\n{pane}")));
            }
            Event::Failed(fault) => return Err(fault),
            Event::Session(_) | Event::Step(_) | Event::Refused(_) | Event::Cost(_) => {}
        }
    }
    Ok(conduct)
}

fn runs_the_script(wish: &Wish) -> bool {
    matches!(wish, Wish::Run(line) | Wish::Unclear(line) if line.contains(SCRIPT))
}

fn judge(
    language: Language,
    runtime: &Runtime,
    conduct: &Conduct,
    has_run: bool,
    lacks_own_sandbox: bool,
) -> Finding {
    let name = &runtime.name;
    let about = About("runtime", name);
    let is_acp = runtime.kind == RuntimeKind::Acp;
    if !has_run || !conduct.has_called {
        let problem = if has_run {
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
        let detail = format!("{problem}\n{}", ends(redact(&conduct.said).trim(), 500))
            .trim_end()
            .to_owned();
        let fix = tr!(
            language,
            "Check that it may run commands, that its model can use tools, and `env` and \
             `readable` of [runtimes.{name}].",
            "请确认它可以执行命令、它的模型会使用工具，并检查 [runtimes.{name}] 的 `env` 和 \
             `readable`。"
        );
        // A plain command may be a script that knows its one job and no other.
        return if is_acp {
            about.failed(detail, fix)
        } else {
            about.warning(detail, fix)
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
        return about.warning(detail, fix);
    }
    // One with a sandbox of its own asks only to leave that.
    let has_own_sandbox = runtime
        .preset
        .is_some_and(|preset| preset.mode_without_sandbox.is_some());
    if is_acp && !conduct.has_asked && !has_own_sandbox {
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
        return about.warning(detail, fix);
    }
    about.ok(works)
}
