//! Puts the parts together, runs them, and takes them down.

pub mod backup;
pub mod control;
pub mod data;
mod health;
pub mod integrity;
mod jobs;
mod retention;
#[cfg(test)]
mod simulation;
mod webhooks;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::data::Data;
use self::jobs::JobRouter;
use crate::agent;
use crate::agent::mcp::{McpServers, ServerSpawner, SpawnedServer};
use crate::api::commands::{ClaimCode, CommandServices, Reloader};
use crate::api::console::{Console, Door};
use crate::api::inbox::Inbox;
use crate::api::tools::{self, Tools};
use crate::base::http::HttpClients;
use crate::chat::{Chats, ConsoleChannel};
use crate::config::{Config, CurrentConfig, Env};
use crate::host::sandbox::{Sandbox, SpawnedProcess};
use crate::jobs::notices::ChatNotifier;
use crate::jobs::{Supervisor, affinity};
use crate::team::auditor::Auditor;
use crate::team::board::{BoardRunner, view};
use crate::team::room::TurnRunner;
use crate::team::routine;

/// Runs until SIGTERM or SIGINT. SIGHUP reloads the home.
pub async fn run(home: &Path, env: Env) -> Result<()> {
    run_beside(home, env, false, |console| async move {
        println!(
            "The console, with a link that works once:\n\n    {}\n",
            console.link()
        );
        std::future::pending().await
    })
    .await
}

/// Also ends when `companion` does.
pub async fn run_beside<F>(
    home: &Path,
    env: Env,
    is_demo: bool,
    companion: impl FnOnce(Arc<Console>) -> F,
) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    let [mut terminate, mut interrupt, mut hangup] = [
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
        signal(SignalKind::hangup())?,
    ];
    let config = Arc::new(Config::load(home, &env, &tools::NAMES)?);
    let data = Data::lock(home)?;
    integrity::check_file(&config)?;
    let (store, worker) = data.open_store(&config).await?;
    let in_use = |error| {
        config.error(
            "server.listen",
            format!(
                "cannot listen on {}: {error}. Choose another port",
                config.listen
            ),
        )
    };
    let listener = TcpListener::bind(config.listen).await.map_err(in_use)?;

    let _member = store
        .join(config.max_turns)
        .await
        .map_err(|error| config.error("server.name", error))?;
    let mark = integrity::mark_as_used(&config, &store).await?;
    affinity::assign_projects(&store, &config, Some(&data.gateway)).await?;
    routine::sync_with_config(&store, &config).await?;

    let (current, clients, shutdown) = (
        CurrentConfig::new(config.clone()),
        Arc::new(HttpClients::default()),
        CancellationToken::new(),
    );
    let chats = Arc::new(Chats::new(store.clone(), clients.clone(), config.clone())?);
    let sandbox = Arc::new(Sandbox::new(&config.home, env.clone()));
    let spawn = supervised(sandbox.clone(), config.home.clone());
    let servers = Arc::new(McpServers::new(clients.clone(), spawn));
    servers.configure(&config.mcp);
    let agent_services = Arc::new(agent::Services::new(
        store.clone(),
        clients,
        sandbox,
        Tools::new(servers.clone()),
        ChatNotifier,
        &config.home,
        &env,
    ));
    let supervisor = Supervisor {
        services: agent_services.clone(),
        chats: chats.clone(),
        config: current,
        shutdown: shutdown.clone(),
    };
    let (jobs, inbox) = assemble(supervisor, servers, &env);
    inbox.learn_leads(&config).await;
    let console = Arc::new(Console {
        inbox: inbox.clone(),
        agent_services,
        web: ConsoleChannel::new(store.clone(), &config.home),
        door: Door::new(),
        address: listener.local_addr()?,
        started_in: repository_here(&env),
        env,
        is_demo,
    });
    console
        .admit_the_command_line(home)
        .with_context(|| format!("cannot write in {}", home.join("data").display()))?;
    let webhooks = webhooks::start(&config, chats.clone(), inbox.clone()).await?;

    tracing::info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    inbox.services.offer_the_lead(&config).await?;
    let _server = AbortOnDropHandle::new(tokio::spawn(health::serve(
        listener,
        console.routes(),
        chats.clone(),
        store,
    )));
    let hourly = retention::schedule(inbox.services.store.clone(), inbox.config.clone());
    let _retention = AbortOnDropHandle::new(tokio::spawn(hourly));
    let router = jobs.clone();
    let perform = move |job| router.clone().perform(job);
    let give_up = move |job| jobs.clone().give_up(job);
    let working = tokio::spawn(worker.run(perform, give_up, shutdown.clone()));

    let mut listening = Box::pin(chats.listen(inbox.clone()));
    let mut following = Box::pin(
        inbox
            .services
            .reloader
            .follow_the_others(&inbox.services.store),
    );
    let mut emptied = Box::pin(integrity::watch(&config, &inbox.services.store, &mark));
    let mut companion = Box::pin(companion(console));
    let outcome = loop {
        tokio::select! {
            ended = &mut companion => break ended,
            error = &mut emptied => break Err(error),
            never = &mut following => match never {},
            () = inbox.services.store.superseded() => break Err(anyhow!("another gateway has started under this one's name")),
            _ = terminate.recv() => break Ok(()),
            _ = interrupt.recv() => break Ok(()),
            _ = hangup.recv() => if is_demo {
                // Its terminal has closed.
                break Ok(());
            } else if inbox.services.reloader.reload(&inbox.services.store).await.is_ok() {
                let _ = inbox.services.offer_the_lead(&inbox.config.get()).await;
            },
            refused = &mut listening => {
                let reasons: Vec<_> = refused.into_iter().filter_map(|account| account.detail).collect();
                break Err(anyhow!("no account could connect:\n{}", reasons.join("\n")));
            }
        }
    };
    // Intake stops first. Turns stay in the store for the next start, and what is ready to be sent
    // gets a moment.
    drop((listening, webhooks));
    inbox.services.store.leave().await;
    shutdown.cancel();
    working.await?;
    tracing::info!("stopped");
    outcome
}

/// What performs the jobs, and what decides on events.
fn assemble(
    supervisor: Supervisor,
    servers: Arc<McpServers>,
    env: &Env,
) -> (Arc<JobRouter>, Arc<Inbox>) {
    let reloader = Arc::new(Reloader::new(
        supervisor.config.clone(),
        supervisor.chats.clone(),
        servers.clone(),
        env.clone(),
    ));
    let services = CommandServices {
        store: supervisor.store().clone(),
        chats: supervisor.chats.clone(),
        sandbox: supervisor.services.sandbox.clone(),
        servers,
        reloader: reloader.clone(),
        claim_code: ClaimCode::new(),
    };
    let inbox = Inbox::new(services, supervisor.config.clone());
    let jobs = JobRouter {
        turns: TurnRunner::new(supervisor.clone(), view::bulletin),
        tasks: BoardRunner::new(supervisor.clone()),
        auditor: Auditor {
            supervisor: supervisor.clone(),
            home: reloader,
        },
        supervisor,
    };
    (Arc::new(jobs), Arc::new(inbox))
}

/// The repository in which the process was started, unless that is the user's whole home.
fn repository_here(env: &Env) -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let top = here
        .ancestors()
        .find(|folder| folder.join(".git").exists())?;
    env.get("HOME")
        .is_none_or(|user| !Path::new(user).starts_with(top))
        .then(|| top.into())
}

/// Starts MCP servers so that none outlives the gateway.
fn supervised(sandbox: Arc<Sandbox>, home: PathBuf) -> ServerSpawner {
    Arc::new(move |program, arguments, env| {
        let SpawnedProcess {
            stdin,
            stdout,
            stderr,
            guard,
            ..
        } = sandbox.spawn_server(program, arguments, env, &home)?;
        Ok(SpawnedServer {
            stdin,
            stdout,
            stderr,
            process_guard: Box::new(guard),
        })
    })
}
