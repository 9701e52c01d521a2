//! Applies edits to the home, for `/reload`, SIGHUP, the auditor and other gateways. A bad edit
//! changes nothing.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use crate::agent::mcp::McpServers;
use crate::api::tools;
use crate::base::lock;
use crate::chat::Chats;
use crate::config::{self, Config, CurrentConfig, Env};
use crate::jobs::affinity;
use crate::store::{self, Store};
use crate::team::auditor::{Home, Problem};
use crate::team::routine;

/// The latest `/reload`: an id, and the gateway that took it.
pub(super) const ASKED: &str = "reload";

pub struct Reloader {
    current: CurrentConfig,
    chats: Arc<Chats>,
    servers: Arc<McpServers>,
    env: Env,
    /// What the gateway started with. Held during a reload, so that two cannot mix their halves.
    first: Mutex<Arc<Config>>,
}

impl Reloader {
    pub fn new(
        current: CurrentConfig,
        chats: Arc<Chats>,
        servers: Arc<McpServers>,
        env: Env,
    ) -> Self {
        Self {
            first: Mutex::new(current.get()),
            current,
            chats,
            servers,
            env,
        }
    }

    /// Returns the keys whose change needs a restart.
    pub async fn reload(
        &self,
        store: &Store,
    ) -> store::Result<Result<Vec<&'static str>, config::Error>> {
        let applied = {
            let first = lock(&self.first);
            self.apply(&first, Config::load(&first.home, &self.env, &tools::NAMES))
        };
        if applied.is_ok() {
            let adopted = routine::sync_with_config(store, &self.current.get()).await;
            adopted.inspect_err(
                |error| tracing::error!(%error, "the routines were not reloaded; reload again"),
            )?;
            if let Err(error) = affinity::assign_projects(store, &self.current.get(), None).await {
                tracing::error!(%error, "a project was not given to its gateway");
            }
        }
        Ok(applied)
    }

    /// Reloads whenever another gateway is told to.
    pub async fn follow_the_others(&self, store: &Store) -> Infallible {
        let (mut signals, read) = (store.signals(), || store.get::<(String, String)>(ASKED));
        let mut seen = read().await.unwrap_or_default();
        loop {
            signals.wait_for(&[ASKED]).await;
            if let Ok(Some(asked)) = read().await
                && seen.replace(asked.clone()).as_ref() != Some(&asked)
                && asked.1 != store.gateway()
            {
                // It logs what went wrong.
                let _ = self.reload(store).await;
            }
        }
    }

    fn load_with_the_same_settings(&self, first: &Config) -> Result<Config, Problem> {
        let config =
            Config::load(&first.home, &self.env, &tools::NAMES).map_err(Problem::unloadable)?;
        if config.fingerprint == self.current.get().fingerprint {
            Ok(config)
        } else {
            Err(Problem::NotReloaded)
        }
    }

    fn apply(
        &self,
        first: &Config,
        loaded: Result<Config, config::Error>,
    ) -> Result<Vec<&'static str>, config::Error> {
        let applied = loaded
            .map(Arc::new)
            .and_then(|config| first.check_webhooks_after_edit(&config).map(|()| config));
        let applied =
            applied.and_then(|config| self.chats.configure(config.clone()).map(|()| config));
        let config = applied.inspect_err(|error| {
            tracing::error!("the last good configuration stays in force: {error}")
        })?;
        let fixed = [
            ("server.listen", config.listen == first.listen),
            ("server.webhooks", config.webhooks == first.webhooks),
            ("server.name", config.name == first.name),
            ("server.max_turns", config.max_turns == first.max_turns),
            ("store.url", config.store.redis == first.store.redis),
        ];
        let needs_restart: Vec<_> = fixed
            .into_iter()
            .filter(|(_, same)| !same)
            .map(|(key, _)| key)
            .collect();
        self.servers.configure(&config.mcp);
        self.current.set(config);
        tracing::info!(?needs_restart, "reloaded");
        Ok(needs_restart)
    }
}

impl Home for Reloader {
    fn check(&self) -> Result<(), Problem> {
        self.load_with_the_same_settings(&lock(&self.first))
            .map(drop)
    }

    fn take_up(&self) -> Result<(), Problem> {
        let first = lock(&self.first);
        self.apply(&first, Ok(self.load_with_the_same_settings(&first)?))
            .map(drop)
            .map_err(Problem::unloadable)
    }
}
