//! Puts the parts together, runs them, and takes them down.

mod data;
mod health;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::data::Data;
use crate::base::http::Clients;
use crate::chat::{Chats, outbox};
use crate::commands::{ClaimCode, Reloader, Services};
use crate::config::{Config, Current, Env};
use crate::inbox::Inbox;
use crate::model::Caller;
use crate::room::{self, Turns, access};
use crate::store::{self, Job};
use crate::tools;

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
    let turns = Arc::new(Turns::new(
        store.clone(),
        current.clone(),
        chats.clone(),
        Caller(clients),
        tools::all(),
        shutdown.clone(),
    ));
    let reloader = Reloader::new(current.clone(), chats.clone(), env);
    let services = Services { store: store.clone(), chats: chats.clone(), reloader, claim_code: ClaimCode::new() };
    let inbox = Arc::new(Inbox { services, config: current });

    tracing::info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    if !access::has_lead(&mut store.begin(), &config).await? {
        let code = inbox.services.claim_code.expose();
        println!("This fleet has no lead yet. To become one, send a bot this message:\n\n    /claim {code}\n");
    }
    let _server = AbortOnDropHandle::new(tokio::spawn(health::serve(listener, chats.clone(), store)));
    let perform = {
        let chats = chats.clone();
        move |job| perform(job, turns.clone(), chats.clone())
    };
    let jobs = tokio::spawn(worker.run(perform, shutdown.clone()));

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
    jobs.await?;
    tracing::info!("stopped");
    outcome
}

async fn perform(job: Job, turns: Arc<Turns>, chats: Arc<Chats>) -> store::Result<()> {
    match job.queue() {
        queue if queue.starts_with(room::QUEUE) => Box::pin(turns.take(job)).await,
        queue if queue.starts_with(outbox::QUEUE) => Box::pin(chats.deliver(job)).await,
        queue => Err(store::Error::Unreadable { key: queue.into(), reason: "this botfleet has no such job".into() }),
    }
}
