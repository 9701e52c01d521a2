//! Puts the parts together, runs them, and takes them down.

pub mod control;
pub mod data;
mod health;
mod jobs;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::data::Data;
use self::jobs::Jobs;
use crate::agent;
use crate::base::http::Clients;
use crate::board::{Workers, view};
use crate::chat::Chats;
use crate::commands::{ClaimCode, Reloader, Services};
use crate::config::{Config, Current, Env};
use crate::inbox::Inbox;
use crate::mcp::{Servers, Spawn, Spawned};
use crate::room::{Crew, Turns, access};
use crate::sandbox::{Sandbox, Supervised};
use crate::tools::{self, Tools};

/// Runs until SIGTERM or SIGINT. SIGHUP reloads the home.
pub async fn run(home: &Path, env: Env) -> Result<()> {
    let [mut terminate, mut interrupt, mut hangup] =
        [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?];
    let config = Arc::new(Config::load(home, &env, &tools::NAMES)?);
    let data = Data::lock(home)?;
    let (store, worker) = data.open_store(&config).await?;
    let in_use = |error| {
        config.error("server.listen", format!("cannot listen on {}: {error}. Choose another port", config.listen))
    };
    let listener = TcpListener::bind(config.listen).await.map_err(in_use)?;

    let (current, clients, shutdown) =
        (Current::new(config.clone()), Arc::new(Clients::default()), CancellationToken::new());
    let chats = Arc::new(Chats::new(store.clone(), clients.clone(), config.clone())?);
    let outside = agent::Services::new(store.clone(), clients.clone(), &config.home, &env);
    let sandbox = outside.sandbox.clone();
    let servers = Arc::new(Servers::new(clients, supervised(sandbox.clone(), config.home.clone())));
    servers.configure(&config.mcp);
    let crew =
        Arc::new(Crew { services: outside, toolbox: Box::new(Tools::new(servers.clone())), bulletin: view::bulletin });
    let tasks = Workers::new(crew.clone(), current.clone(), chats.clone(), shutdown.clone());
    let turns = Turns::new(crew, current.clone(), chats.clone(), shutdown.clone());
    let jobs = Arc::new(Jobs { store: store.clone(), config: current.clone(), chats: chats.clone(), turns, tasks });
    let reloader = Reloader::new(current.clone(), chats.clone(), servers.clone(), env);
    let services = Services {
        store: store.clone(),
        chats: chats.clone(),
        sandbox,
        servers,
        reloader,
        claim_code: ClaimCode::new(),
    };
    let control = control::routes(&data, listener.local_addr()?, store.clone(), current.clone())?;
    let inbox = Arc::new(Inbox { services, config: current });

    tracing::info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    if !access::has_lead(&mut store.begin(), &config).await? {
        let code = inbox.services.claim_code.expose();
        println!("This fleet has no lead yet. To become one, send a bot this message:\n\n    /claim {code}\n");
    }
    let _server = AbortOnDropHandle::new(tokio::spawn(health::serve(listener, control, chats.clone(), store)));
    let working = tokio::spawn(worker.run(move |job| jobs.clone().perform(job), shutdown.clone()));

    let mut listening = Box::pin(chats.listen(inbox.clone()));
    let outcome = loop {
        tokio::select! {
            _ = terminate.recv() => break Ok(()),
            _ = interrupt.recv() => break Ok(()),
            // The reloader logs how it went.
            _ = hangup.recv() => drop(inbox.services.reloader.reload()),
            refused = &mut listening => {
                let reasons: Vec<_> = refused.into_iter().filter_map(|account| account.detail).collect();
                break Err(anyhow!("no account could connect:\n{}", reasons.join("\n")));
            }
        }
    };
    // Intake stops first. Turns stay in the store for the next start, and what is ready to be sent gets a moment.
    drop(listening);
    shutdown.cancel();
    working.await?;
    tracing::info!("stopped");
    outcome
}

/// Starts MCP servers so that none outlives the gateway.
fn supervised(sandbox: Arc<Sandbox>, home: PathBuf) -> Spawn {
    Arc::new(move |program, arguments, env| {
        let Supervised { stdin, stdout, stderr, guard } = sandbox.spawn_supervised(program, arguments, env, &home)?;
        Ok(Spawned { stdin, stdout, stderr, keep: Box::new(guard) })
    })
}
