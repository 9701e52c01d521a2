//! Reloads the configuration, for `/reload`, SIGHUP, the auditor and other gateways. If the new
//! configuration is invalid, the old one stays in force.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use crate::agent::mcp::McpServers;
use crate::api::tools;
use crate::base::{lock, random};
use crate::chat::Chats;
use crate::config::{self, Config, CurrentConfig, Env};
use crate::jobs::affinity;
use crate::store::{self, Commit, Key, Store};
use crate::team::auditor::{FileProblem, HomeReloader};
use crate::team::board::clones;
use crate::team::routine;

/// The latest `/reload`, as a random id and the name of the gateway that received it.
const LAST_RELOAD: Key<(String, String)> = Key::fixed("reload");
const RELOAD_TOPIC: &str = "reload";

/// Makes the other gateways reload once `commit` is stored.
pub(super) fn notify_other_gateways(commit: &mut Commit, store: &Store) {
    commit.put(&LAST_RELOAD, &(random::id(), store.gateway().to_owned()));
    commit.signal(RELOAD_TOPIC);
}

/// Passes a new configuration to the parts of the gateway that hold one.
pub struct Reloader {
    current: CurrentConfig,
    chats: Arc<Chats>,
    servers: Arc<McpServers>,
    env: Env,
    /// What the gateway started with. It is locked during a reload, so that two cannot interleave.
    initial: Mutex<Arc<Config>>,
}

impl Reloader {
    pub fn new(
        current: CurrentConfig,
        chats: Arc<Chats>,
        servers: Arc<McpServers>,
        env: Env,
    ) -> Self {
        Self {
            initial: Mutex::new(current.get()),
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
            let initial = lock(&self.initial);
            let loaded = self.load(&initial);
            self.apply(&initial, loaded)
        };
        if applied.is_err() {
            return Ok(applied);
        }

        if let Err(error) = routine::sync_with_config(store, &self.current.get()).await {
            tracing::error!(%error, "the routines were not reloaded; reload again");
            return Err(error);
        }
        clones::start_missing(&self.current.get(), store.gateway());
        if let Err(error) = affinity::assign_projects(store, &self.current.get(), None).await {
            tracing::error!(%error, "a project was not given to its gateway");
        }
        Ok(applied)
    }

    /// Reloads whenever another gateway receives `/reload`.
    pub async fn watch_other_gateways(&self, store: &Store) -> Infallible {
        let mut signals = store.signals();
        let mut last_seen = store.get(&LAST_RELOAD).await.unwrap_or_default();
        loop {
            signals.wait_for(&[RELOAD_TOPIC]).await;
            let Ok(Some(latest)) = store.get(&LAST_RELOAD).await else {
                continue;
            };
            let is_new = last_seen.as_ref() != Some(&latest);
            let (_, gateway) = &latest;
            let is_own = gateway == store.gateway();
            last_seen = Some(latest);

            if is_new && !is_own {
                // `reload` logs what went wrong.
                let _ = self.reload(store).await;
            }
        }
    }

    fn load(&self, initial: &Config) -> Result<Config, config::Error> {
        Config::load(&initial.home, &self.env, &tools::NAMES)
    }

    /// Fails if the settings were edited since the last reload, because the auditor's change must
    /// not bring a person's unfinished edit into force.
    fn load_with_same_settings(&self, initial: &Config) -> Result<Config, FileProblem> {
        let config = self.load(initial).map_err(FileProblem::unloadable)?;
        if config.fingerprint != self.current.get().fingerprint {
            return Err(FileProblem::NotReloaded);
        }
        Ok(config)
    }

    /// Returns the keys whose change needs a restart.
    fn apply(
        &self,
        initial: &Config,
        loaded: Result<Config, config::Error>,
    ) -> Result<Vec<&'static str>, config::Error> {
        let config = match loaded.and_then(|config| self.configure_chats(initial, config)) {
            Ok(config) => config,
            Err(error) => {
                tracing::error!("the last good configuration stays in force: {error}");
                return Err(error);
            }
        };
        let needs_restart = keys_that_need_restart(initial, &config);
        config.log_skill_problems();
        self.servers.configure(&config.mcp);
        self.current.set(config);
        tracing::info!(?needs_restart, "reloaded");
        Ok(needs_restart)
    }

    /// The part of a reload that can still reject a configuration which has loaded.
    fn configure_chats(
        &self,
        initial: &Config,
        config: Config,
    ) -> Result<Arc<Config>, config::Error> {
        let config = Arc::new(config);
        initial.check_webhooks_after_edit(&config)?;
        self.chats.configure(config.clone())?;
        Ok(config)
    }
}

/// The settings that have changed, among those that are read only at the start.
fn keys_that_need_restart(initial: &Config, config: &Config) -> Vec<&'static str> {
    let settings = [
        ("server.listen", config.listen != initial.listen),
        ("server.webhooks", config.webhooks != initial.webhooks),
        ("server.name", config.name != initial.name),
        ("server.max_turns", config.max_turns != initial.max_turns),
        ("store.url", config.store.redis != initial.store.redis),
    ];
    settings
        .into_iter()
        .filter(|(_, has_changed)| *has_changed)
        .map(|(key, _)| key)
        .collect()
}

impl HomeReloader for Reloader {
    fn check(&self) -> Result<(), FileProblem> {
        self.load_with_same_settings(&lock(&self.initial))?;
        Ok(())
    }

    fn reload_guidance(&self) -> Result<(), FileProblem> {
        let initial = lock(&self.initial);
        let config = self.load_with_same_settings(&initial)?;
        self.apply(&initial, Ok(config))
            .map_err(FileProblem::unloadable)?;
        Ok(())
    }
}
