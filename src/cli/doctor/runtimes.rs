//! Whether each coding agent that is in use starts in the sandbox, is signed in and has its model.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::finding::{About, Finding};
use crate::base::{random, remove_folder};
use crate::cli::screen::tr;
use crate::config::{Config, Runtime, RuntimeKind};
use crate::runtime::{Attention, Event, Fault, Launch, Permit, Prompt};
use crate::sandbox::Sandbox;
use crate::workspace::Workspace;

const PATIENCE: Duration = Duration::from_secs(150);

pub(super) fn in_use(config: &Config) -> impl Iterator<Item = &Arc<Runtime>> {
    let stages = config.workflows.values().flat_map(|workflow| workflow.turns()).map(|turn| turn.model.as_deref());
    let models: Vec<_> = stages.chain([None]).collect();
    let all = config.profiles.iter().flat_map(|bot| models.iter().filter_map(|model| config.runtime_for(bot, *model)));
    all.map(|runtime| (&runtime.name, runtime)).collect::<BTreeMap<_, _>>().into_values()
}

struct Scratch(std::path::PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_folder(&self.0);
    }
}

pub(super) async fn check(config: &Config, sandbox: &Sandbox, runtime: &Arc<Runtime>) -> Finding {
    let (language, name, about) = (config.language, &runtime.name, About("runtime", &runtime.name));
    let scratch = Scratch(std::env::temp_dir().join(format!("botfleet-{}", random::id())));
    let workspace = Workspace::new(&scratch.0, "doctor", Vec::new());
    let launch = Launch {
        runtime,
        sandbox,
        harness: &config.harness,
        workspace: &workspace,
        readable: Vec::new(),
        cache: scratch.0.join("cache"),
        credentials: Default::default(),
        tools: Vec::new(),
        session: None,
        tmux_socket: scratch.0.join("tmux"),
    };
    let probing = async {
        workspace.ensure().map_err(Fault::Broken)?;
        let greeting = launch.drive(|events| greet(events, runtime.kind));
        tokio::time::timeout(PATIENCE, greeting).await.unwrap_or_else(|_| Err(Fault::Broken("no answer".into())))
    };
    let Err(fault) = probing.await else {
        return about.ok(match runtime.kind {
            RuntimeKind::Tmux => tr!(language, "it starts, and asks for no login", "可以启动，没有要求登录"),
            _ => tr!(language, "it is signed in, and answers", "已登录，可以应答"),
        });
    };
    let fix = match fault {
        Fault::Missing(_) => tr!(
            language,
            "Install it, or correct `command` in [runtimes.{name}].",
            "请安装它，或改正 [runtimes.{name}] 的 `command`。"
        ),
        Fault::SignedOut(_) => tr!(
            language,
            "Sign in to it as this user. If you have, name its login folder as `state` in [runtimes.{name}].",
            "请以当前用户身份登录。如果已经登录，请在 [runtimes.{name}] 的 `state` 中写明它的登录目录。"
        ),
        Fault::Model(_) => {
            tr!(language, "Correct `model` in [runtimes.{name}].", "请改正 [runtimes.{name}] 的 `model`。")
        }
        Fault::TimedOut(_) | Fault::Broken(_) => tr!(
            language,
            "Run its command by hand. If that works, it lacks something in `env` or `readable` of [runtimes.{name}].",
            "请手动运行它的命令。如果正常，说明 [runtimes.{name}] 的 `env` 或 `readable` 缺少内容。"
        ),
    };
    about.failed(fault.to_string(), fix)
}

/// An expired login shows only when the model is called, so it gets one short prompt.
async fn greet(mut events: mpsc::Receiver<Event>, kind: RuntimeKind) -> Result<(), Fault> {
    let mut is_enough = kind == RuntimeKind::Tmux;
    loop {
        match events.recv().await {
            Some(Event::Ready { .. }) if is_enough => return Ok(()),
            Some(Event::Ready { prompt, .. }) => {
                is_enough = true;
                let _ = prompt.send(Prompt { text: "Answer OK, and use no tool.".into(), ..Prompt::default() });
            }
            Some(Event::Wish(_, permit)) => drop(permit.send(Permit::Withheld)),
            Some(Event::Attention(Attention::Login, pane)) => return Err(Fault::SignedOut(pane)),
            Some(Event::Attention(_, pane)) => return Err(Fault::Broken(format!("it waits for a person.\n{pane}"))),
            Some(Event::Failed(fault)) => return Err(fault),
            _ => {}
        }
    }
}
