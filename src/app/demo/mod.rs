//! `botfleet demo`: one task and one discussion on a throwaway repository. Only the model is
//! scripted.

mod model;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::api::console::{Console, Words};
use crate::app::gateway;
use crate::base::{random, remove_folder};
use crate::chat::Epochs;
use crate::config::{self, ChatId, Env, Language, SandboxChoice, SandboxSettings, draft};
use crate::host::sandbox::{self, Sandbox};
use crate::team::board::{State, Task, report};
use crate::team::room::Activity;

const FILES: [(&str, &str); 2] = [
    ("backoff.sh", include_str!("project/backoff.sh")),
    ("tests/backoff.sh", include_str!("project/test.sh")),
];
const LINES: [&str; 2] = [include_str!("en.toml"), include_str!("zh.toml")];
const BETWEEN_SCENES: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Options {
    /// Play it at once, print the task's report, and exit
    #[arg(long)]
    headless: bool,
}

/// All that the person and the bots say.
#[derive(Deserialize)]
struct Lines {
    request: String,
    started: String,
    title: String,
    goal: String,
    acceptance: Vec<String>,
    design: String,
    work: [String; 2],
    cases: [String; 2],
    finding: [String; 2],
    nit: [String; 2],
    answers: [[String; 3]; 2],
    ruling: String,
    question: String,
    opening: String,
    architect: String,
    coder: String,
    verdict: String,
    otherwise: String,
}

/// Removed when it is dropped.
struct Throwaway(PathBuf);

impl Drop for Throwaway {
    fn drop(&mut self) {
        let _ = remove_folder(&self.0);
    }
}

pub async fn run(Options { headless }: Options) -> Result<()> {
    let (env, folder) = (
        Env::of_process(),
        Throwaway(std::env::temp_dir().join(format!("botfleet-demo-{}", random::id()))),
    );
    let language = Language::of_locale(&env);
    let lines: Arc<Lines> = Arc::new(config::parse_literal(
        Path::new("demo"),
        LINES[usize::from(language == Language::Chinese)],
    )?);
    let (home, listener) = (
        folder.0.join("home"),
        TcpListener::bind("127.0.0.1:0").await?,
    );
    make_repository(&folder.0.join("reconnect"))?;

    // The script's commands are known, so they may run where there is no sandbox.
    let has_sandbox = Sandbox::new(&home, env.clone())
        .kind(SandboxSettings::new(SandboxChoice::Auto))
        .await
        != sandbox::Kind::None;
    let (language, sandbox, model) = (
        language.code(),
        if has_sandbox { "auto" } else { "off" },
        listener.local_addr()?,
    );
    let fleet = format!(
        "language = '{language}'\n[server]\nlisten = '127.0.0.1:0'\n[harness]\nsandbox = '{sandbox}'\n\
         [models.default]\nbase_url = 'http://{model}'\nmodel = 'scripted'\n\
         [projects.reconnect]\npath = '../reconnect'\nverify = 'sh tests/backoff.sh'\n"
    );
    draft::replace(&home.join(config::FILE), fleet.as_bytes())?;
    let _model = AbortOnDropHandle::new(tokio::spawn(model::serve(
        listener,
        lines.clone(),
        !headless,
    )));
    println!(
        "The model's lines are scripted. The gateway, git, the tests and the sandbox{} are real.",
        if has_sandbox { "" } else { " (none here)" }
    );
    gateway::run_beside(&home, env, true, |console| play(console, lines, headless)).await
}

fn make_repository(path: &Path) -> Result<()> {
    FILES
        .into_iter()
        .try_for_each(|(name, text)| draft::replace(&path.join(name), text.as_bytes()))?;
    let identity = [
        "-c",
        "user.name=demo",
        "-c",
        "user.email=demo@botfleet.invalid",
    ];
    for arguments in [
        &["init", "-qb", "main"][..],
        &["add", "."],
        &["commit", "-qm", "Reconnect after a second"],
    ] {
        let mut git = Command::new("git");
        git.current_dir(path)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        let status = git
            .args(identity)
            .args(arguments)
            .status()
            .context("the demo needs git; install it")?;
        ensure!(status.success(), "git could not make the demo's repository");
    }
    Ok(())
}

async fn play(console: Arc<Console>, lines: Arc<Lines>, headless: bool) -> Result<()> {
    let (store, say) = (&console.inbox.services.store, |text: &String| {
        console.say(Words {
            text: text.clone(),
            ..Words::default()
        })
    });
    if !headless {
        println!(
            "Open this link, and it begins. Ctrl-C ends it, and removes its files.\n\n    {}\n",
            console.link()
        );
        console.door.first_visit.cancelled().await;
    }
    say(&lines.request).await?;
    let mut commits = store.commits();
    let task = loop {
        match Task::load(store, 1).await? {
            Some(task) if task.state().has_ended() || task.state() == State::Blocked => break task,
            _ => commits.changed().await?,
        }
    };
    if !headless {
        tokio::time::sleep(BETWEEN_SCENES).await;
        say(&lines.question).await?;
        return std::future::pending().await;
    }
    say(&lines.question).await?;
    while !Activity::of_fleet(
        store,
        &Epochs::read(&mut store.begin(), &ChatId::console()).await?,
    )
    .await?
    .running
    .is_empty()
    {
        commits.changed().await?;
    }
    println!(
        "\n{}",
        report::write(store, &console.inbox.config.get(), &task).await?
    );
    if task.state() != State::Done {
        bail!("the demo's task did not finish; its report says why");
    }
    Ok(())
}
