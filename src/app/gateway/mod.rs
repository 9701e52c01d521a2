//! The gateway: the long-running process that puts all the parts together.
//!
//! Start reading at [`run_beside`], which goes from start-up to shutdown. While the gateway runs,
//! the work flows like this:
//!
//! 1. [`Chats`] and `webhooks` receive events from the platforms, and pass them to the [`Inbox`].
//! 2. The inbox decides what each event means, and commits that to the store, with any jobs.
//! 3. The store's [`JobRunner`] passes each job to the [`JobRouter`], which knows who performs it.
//! 4. What a job has to say becomes another job, which sends it through [`Chats`].

pub mod backup;
pub mod control;
pub mod data_folder;
mod health;
pub mod integrity;
mod jobs;
mod location;
mod retention;
#[cfg(test)]
mod simulation;
mod webhooks;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::data_folder::DataFolder;
use self::jobs::JobRouter;
use crate::agent;
use crate::agent::mcp::{McpServers, ServerSpawner, SpawnedServer};
use crate::api::commands::{ClaimCode, CommandServices, Reloader};
use crate::api::console::{Auth, Console};
use crate::api::inbox::Inbox;
use crate::api::tools::{self, Tools};
use crate::base::http::HttpClients;
use crate::chat::{AccountHealth, Chats, ConsoleChannel};
use crate::config::{self, Config, CurrentConfig, Env, Language, monorepo};
use crate::host::sandbox::Sandbox;
use crate::jobs::notices::ChatNotifier;
use crate::jobs::{Supervisor, affinity};
use crate::store::{JobRunner, Store};
use crate::team::auditor::AuditRunner;
use crate::team::board::{BoardRunner, clones, view};
use crate::team::room::TurnRunner;
use crate::team::routine;

const SUPERSEDED: &str = "another gateway has started under this one's name";

/// Runs until SIGTERM or SIGINT. SIGHUP reloads the home.
pub async fn run(home: &Path, env: Env) -> Result<()> {
    run_beside(home, env, false, |console| async move {
        let heading = match console.inbox.config.get().language {
            Language::English => "The console, with a link that works once:",
            Language::Chinese => "控制台链接（只能使用一次）：",
        };
        println!("{heading}\n\n    {}\n", console.sign_in_link());
        std::future::pending().await
    })
    .await
}

/// Runs the gateway together with `companion`, such as the demo's script, until either ends.
///
/// The guards are all locals of this function, so they are dropped in the reverse of the order in
/// which they appear here. The lock on the data folder outlasts everything that uses the store.
pub async fn run_beside<F>(
    home: &Path,
    env: Env,
    is_demo: bool,
    companion: impl FnOnce(Arc<Console>) -> F,
) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    // The handlers come first, so that a signal during start-up waits for an orderly shutdown.
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;

    // Take the home, its store and the port.
    let config = Arc::new(Config::load(home, &env, &tools::NAMES)?);
    let data_folder = DataFolder::lock(home)?;
    integrity::check_file(&config)?;
    let (store, job_runner) = data_folder.open_store(&config).await?;
    let listener = bind_listener(&config).await?;

    // Join the fleet, and bring the store in line with the configuration.
    let _membership = store
        .join(config.max_turns)
        .await
        .map_err(|error| config.error("server.name", error))?;
    let store_mark = integrity::mark_as_used(&config, &store).await?;
    affinity::assign_projects(&store, &config, Some(&data_folder.gateway_id)).await?;
    routine::sync_with_config(&store, &config).await?;
    clones::start_missing(&config, store.gateway());

    // Build the parts.
    let shutdown = CancellationToken::new();
    let (supervisor, mcp_servers) = build_services(&config, &store, &env, &shutdown)?;
    let chats = supervisor.chats.clone();
    let agent_services = supervisor.services.clone();
    let (job_router, inbox) = build_router_and_inbox(supervisor, mcp_servers, &env);
    inbox.cache_leads(&config).await;
    let address = listener.local_addr()?;
    let console = build_console(&config, &inbox, agent_services, address, env, is_demo);
    console
        .write_control_file(home)
        .with_context(|| format!("cannot write in {}", home.join("data").display()))?;

    // Start serving, and performing jobs.
    let webhook_server = webhooks::start(&config, chats.clone(), inbox.clone()).await?;
    tracing::info!(%address, version = env!("CARGO_PKG_VERSION"), "listening");
    inbox.services.print_claim_command(&config).await?;
    let _http_server = spawn_until_dropped(health::serve(
        listener,
        console.routes(),
        chats.clone(),
        store.clone(),
    ));
    let _retention = spawn_until_dropped(retention::schedule(store.clone(), inbox.config.clone()));
    let running_jobs = spawn_job_runner(job_runner, job_router, shutdown.clone());

    // Receive events until there is a reason to stop.
    let mut receiving = Box::pin(chats.listen(inbox.clone()));
    let mut following_reloads = Box::pin(inbox.services.reloader.watch_other_gateways(&store));
    let mut watching_store = Box::pin(integrity::watch(&config, &store, &store_mark));
    let mut companion = Box::pin(companion(console));
    let outcome = loop {
        tokio::select! {
            result = &mut companion => break result,
            accounts = &mut receiving => break Err(all_refused_error(accounts)),
            error = &mut watching_store => break Err(error),
            never = &mut following_reloads => match never {},
            () = store.superseded() => break Err(anyhow!(SUPERSEDED)),
            _ = terminate.recv() => break Ok(()),
            _ = interrupt.recv() => break Ok(()),
            _ = hangup.recv() => {
                if is_demo {
                    // The demo's terminal has closed.
                    break Ok(());
                }
                reload(&inbox).await;
            }
        }
    };

    // Shut down, the intake first. Unfinished turns stay in the store for the next start, and
    // messages that are ready get a moment to be sent.
    drop(receiving);
    drop(webhook_server);
    store.leave().await;
    shutdown.cancel();
    running_jobs.await?;
    tracing::info!("stopped");
    outcome
}

/// Takes the port of the console and the health checks.
async fn bind_listener(config: &Config) -> Result<TcpListener, config::Error> {
    let address = config.listen;
    TcpListener::bind(address).await.map_err(|error| {
        let problem = format!("cannot listen on {address}: {error}. Choose another port");
        config.error("server.listen", problem)
    })
}

/// Builds what jobs use to reach the outside: the chats, the sandbox, the MCP servers and the
/// tools. The [`Supervisor`] carries them to every job.
fn build_services(
    config: &Arc<Config>,
    store: &Store,
    env: &Env,
    shutdown: &CancellationToken,
) -> Result<(Supervisor, Arc<McpServers>)> {
    let clients = Arc::new(HttpClients::default());
    let chats = Chats::new(store.clone(), clients.clone(), config.clone())?;
    let sandbox = Arc::new(Sandbox::new(&config.home, env.clone()));

    let spawner = mcp_spawner(sandbox.clone(), config.home.clone());
    let mcp_servers = Arc::new(McpServers::new(clients.clone(), spawner));
    mcp_servers.configure(&config.mcp);

    let agent_services = agent::Services::new(
        store.clone(),
        clients,
        sandbox,
        Tools::new(mcp_servers.clone()),
        ChatNotifier,
        &config.home,
        env,
    );
    let supervisor = Supervisor {
        services: Arc::new(agent_services),
        chats: Arc::new(chats),
        config: CurrentConfig::new(config.clone()),
        shutdown: shutdown.clone(),
    };
    Ok((supervisor, mcp_servers))
}

/// Starts MCP servers under the sandbox's reaper, so that none outlives the gateway.
fn mcp_spawner(sandbox: Arc<Sandbox>, home: PathBuf) -> ServerSpawner {
    Arc::new(move |program, arguments, env| {
        let process = sandbox.spawn_server(program, arguments, env, &home)?;
        Ok(SpawnedServer {
            stdin: process.stdin,
            stdout: process.stdout,
            stderr: process.stderr,
            process_guard: Box::new(process.guard),
        })
    })
}

/// Builds the router, which performs jobs, and the inbox, which decides what events mean. The
/// simulation calls this too, with fake services.
fn build_router_and_inbox(
    supervisor: Supervisor,
    mcp_servers: Arc<McpServers>,
    env: &Env,
) -> (Arc<JobRouter>, Arc<Inbox>) {
    supervisor.config.get().log_skill_problems();
    let reloader = Arc::new(Reloader::new(
        supervisor.config.clone(),
        supervisor.chats.clone(),
        mcp_servers.clone(),
        env.clone(),
    ));
    let command_services = CommandServices {
        store: supervisor.store().clone(),
        chats: supervisor.chats.clone(),
        sandbox: supervisor.services.sandbox.clone(),
        servers: mcp_servers,
        reloader: reloader.clone(),
        claim_code: ClaimCode::new(),
    };
    let inbox = Arc::new(Inbox::new(command_services, supervisor.config.clone()));

    let job_router = JobRouter {
        turns: TurnRunner::new(supervisor.clone(), view::prompt_context),
        tasks: BoardRunner::new(supervisor.clone()),
        auditor: AuditRunner {
            supervisor: supervisor.clone(),
            home: reloader,
        },
        inbox: inbox.clone(),
        supervisor,
    };
    (Arc::new(job_router), inbox)
}

/// Builds the web console, which will be served at `address`.
fn build_console(
    config: &Config,
    inbox: &Arc<Inbox>,
    agent_services: Arc<agent::Services>,
    address: SocketAddr,
    env: Env,
    is_demo: bool,
) -> Arc<Console> {
    Arc::new(Console {
        inbox: inbox.clone(),
        agent_services,
        channel: ConsoleChannel::new(inbox.services.store.clone(), &config.home),
        auth: Auth::new(),
        address,
        offer: current_project(&env),
        trial_progress: Default::default(),
        catalogue: Default::default(),
        env,
        is_demo,
    })
}

/// The project in which the process was started.
pub fn current_project(env: &Env) -> Option<PathBuf> {
    let current_folder = std::env::current_dir().ok()?;
    monorepo::project_around(&current_folder, env.get("HOME").map(Path::new))
}

fn spawn_until_dropped(task: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(task))
}

/// Performs the store's jobs until `shutdown` is cancelled.
fn spawn_job_runner(
    job_runner: JobRunner,
    job_router: Arc<JobRouter>,
    shutdown: CancellationToken,
) -> JoinHandle<()> {
    let router = job_router.clone();
    let perform = move |job| router.clone().perform(job);
    let give_up = move |job| job_router.clone().give_up(job);
    tokio::spawn(job_runner.run(perform, give_up, shutdown))
}

/// Reads the home again. The gateway goes on running whether or not that works.
async fn reload(inbox: &Inbox) {
    let services = &inbox.services;
    if services.reloader.reload(&services.store).await.is_ok() {
        let _ = services.print_claim_command(&inbox.config.get()).await;
    }
}

fn all_refused_error(accounts: Vec<AccountHealth>) -> Error {
    let reasons: Vec<_> = accounts
        .into_iter()
        .filter_map(|account| account.detail)
        .collect();
    anyhow!("no account could connect:\n{}", reasons.join("\n"))
}
