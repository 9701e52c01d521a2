//! `botfleet demo` plays one task and one discussion on a temporary repository. The model is
//! scripted, and everything else is real.

mod model;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::api::console::{Console, ConsoleMessage};
use crate::app::gateway;
use crate::base::{random, remove_folder};
use crate::chat::Epochs;
use crate::config::{self, ChatId, Env, Language, SandboxChoice, SandboxSettings, TaskId, draft};
use crate::host::sandbox::{self, Sandbox};
use crate::store::Store;
use crate::team::JOB_KINDS;
use crate::team::board::{Task, TaskState, report};

const PROJECT_FILES: [(&str, &str); 2] = [
    ("backoff.sh", include_str!("project/backoff.sh")),
    ("tests/backoff.sh", include_str!("project/test.sh")),
];
const ENGLISH_SCRIPT: &str = include_str!("en.toml");
const CHINESE_SCRIPT: &str = include_str!("zh.toml");
/// The pause between the task and the discussion.
const SCENE_DELAY: Duration = Duration::from_secs(3);
/// The home is new, so the demo's task is its first.
const TASK_NUMBER: TaskId = TaskId(1);

#[derive(clap::Args)]
pub struct Options {
    /// Play it at once, print the task's report, and exit
    #[arg(long)]
    headless: bool,
}

/// All that the person and the bots say, from `en.toml` or `zh.toml`.
#[derive(Deserialize)]
struct Script {
    request: String,
    started: String,
    title: String,
    goal: String,
    acceptance: Vec<String>,
    design: String,
    /// For the first attempt, and for the second.
    work: [String; 2],
    cases: [String; 2],
    /// A title and its evidence, as is `nit`.
    finding: [String; 2],
    nit: [String; 2],
    /// For each of the two reviews: the normal, the abnormal and the extreme case.
    answers: [[String; 3]; 2],
    ruling: String,
    question: String,
    opening: String,
    architect: String,
    coder: String,
    verdict: String,
    /// The answer to anything that the script does not cover.
    otherwise: String,
}

/// Removed when it is dropped.
struct TempFolder(PathBuf);

impl Drop for TempFolder {
    fn drop(&mut self) {
        let _ = remove_folder(&self.0);
    }
}

pub async fn run(Options { headless }: Options) -> Result<()> {
    let env = Env::from_process();
    let language = Language::from_locale(&env);
    let script_text = match language {
        Language::English => ENGLISH_SCRIPT,
        Language::Chinese => CHINESE_SCRIPT,
    };
    let script: Arc<Script> = Arc::new(config::parse_literal(Path::new("demo"), script_text)?);

    let folder = TempFolder(std::env::temp_dir().join(format!("botfleet-demo-{}", random::id())));
    let home = folder.0.join("home");
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    create_repository(&folder.0.join("reconnect"))?;

    // The script's commands are known, so they may run where there is no sandbox.
    let settings = SandboxSettings::new(SandboxChoice::Auto);
    let sandbox_kind = Sandbox::new(&home, env.clone()).kind(settings).await;
    let has_sandbox = sandbox_kind != sandbox::SandboxKind::None;
    let fleet = fleet_toml(language, has_sandbox, listener.local_addr()?);
    draft::replace_file(&home.join(config::FLEET_FILE), fleet.as_bytes())?;

    let model_server = model::serve(listener, script.clone(), !headless);
    let _model_task = AbortOnDropHandle::new(tokio::spawn(model_server));
    println!(
        "The model's lines are scripted. The gateway, git, the tests and the sandbox{} are real.",
        if has_sandbox { "" } else { " (none here)" }
    );
    gateway::run_beside(&home, env, true, |console| play(console, script, headless)).await
}

fn fleet_toml(language: Language, has_sandbox: bool, model_address: SocketAddr) -> String {
    let language = language.code();
    let sandbox = if has_sandbox { "auto" } else { "off" };
    format!(
        "language = '{language}'\n\
         [server]\n\
         listen = '127.0.0.1:0'\n\
         [harness]\n\
         sandbox = '{sandbox}'\n\
         [models.default]\n\
         base_url = 'http://{model_address}'\n\
         model = 'scripted'\n\
         [projects.reconnect]\n\
         path = '../reconnect'\n\
         verify = 'sh tests/backoff.sh'\n"
    )
}

fn create_repository(path: &Path) -> Result<()> {
    for (name, text) in PROJECT_FILES {
        draft::replace_file(&path.join(name), text.as_bytes())?;
    }
    run_git(path, &["init", "-qb", "main"])?;
    run_git(path, &["add", "."])?;
    run_git(path, &["commit", "-qm", "Reconnect after a second"])
}

/// Runs git without the user's or the system's settings.
fn run_git(repository: &Path, arguments: &[&str]) -> Result<()> {
    let mut git = Command::new("git");
    git.current_dir(repository)
        .env_clear()
        .env("GIT_CONFIG_NOSYSTEM", "1");
    if let Some(path) = std::env::var_os("PATH") {
        git.env("PATH", path);
    }
    git.args(["-c", "user.name=demo"])
        .args(["-c", "user.email=demo@botfleet.invalid"])
        .args(arguments);

    let status = git.status().context("the demo needs git; install it")?;
    ensure!(status.success(), "git could not make the demo's repository");
    Ok(())
}

/// Plays the person's part: asks for the task, waits for its end, and starts the discussion.
async fn play(console: Arc<Console>, script: Arc<Script>, headless: bool) -> Result<()> {
    let store = &console.inbox.services.store;
    let say = |text: &String| {
        console.post_message(ConsoleMessage {
            text: text.clone(),
            ..ConsoleMessage::default()
        })
    };
    if !headless {
        println!(
            "Open this link, and it begins. Ctrl-C ends it, and removes its files.\n\n    {}\n",
            console.sign_in_link()
        );
        console.auth.first_visit.cancelled().await;
    }

    say(&script.request).await?;
    let mut commits = store.watch_commits();
    let task = loop {
        if let Some(task) = Task::load(store, TASK_NUMBER).await?
            && (task.state().has_ended() || task.state() == TaskState::Blocked)
        {
            break task;
        }
        commits.changed().await?;
    };

    if !headless {
        tokio::time::sleep(SCENE_DELAY).await;
        say(&script.question).await?;
        return std::future::pending().await;
    }
    say(&script.question).await?;
    while has_running_turns(store).await? {
        commits.changed().await?;
    }

    let report = report::render(store, &console.inbox.config.get(), &task).await?;
    println!("\n{report}");
    if task.state() != TaskState::Done {
        bail!("the demo's task did not finish; its report says why");
    }
    Ok(())
}

async fn has_running_turns(store: &Store) -> Result<bool> {
    let epochs = Epochs::read(&mut store.begin(), &ChatId::console()).await?;
    let activity = JOB_KINDS.list(store, &epochs, None).await?;
    Ok(!activity.running.is_empty())
}
