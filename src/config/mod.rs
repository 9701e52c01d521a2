//! Reads a home into checked and typed values.
//!
//! Most tables of `fleet.toml` have a module here. It holds a `Table`, which is what people write,
//! and a `check` that turns it into the type that the gateway uses, or into an [`Error`] that
//! names the file, the key and the fix. `load` runs those checks and builds the [`Config`].

mod account;
mod actor;
pub mod additions;
mod auditor;
mod board;
mod budget;
mod conventions;
pub mod debate;

pub mod draft;
mod endpoint;
mod env;
mod error;
pub mod files;
mod forge;
mod globs;
mod harness;
mod hosted;
mod ids;
mod language;
mod load;
#[cfg(test)]
mod manual;
mod mcp;
mod model;
pub mod monorepo;
mod network;
mod profile;
mod project;
pub mod proposal;
mod room;
mod routine;
mod runtime;
mod schedule;
mod secrets;
mod server;
mod skill;
mod source;
pub mod starter;
mod store;
mod task_id;
#[cfg(test)]
pub mod tests;
mod translation;
mod webhook;
pub mod workflow;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use jiff::tz::TimeZone;

pub use self::account::Account;
pub use self::actor::Actor;
pub use self::auditor::Auditor;
pub use self::board::Board;
pub use self::budget::{Budget, Spend};
pub use self::conventions::CONVENTION_FILES;
use self::debate::DebateSettings;
pub use self::endpoint::Endpoint;
pub use self::env::{Env, parse_env_line};
pub use self::error::{Error, suggest_names};
#[cfg(test)]
pub use self::forge::tests::test_forge;
pub use self::forge::{Forge, ForgeKind};
pub use self::globs::{GENERATED_FOLDERS, compile_glob, path_matcher};
pub use self::harness::{
    Credentials, Harness, HarnessRule, RuleSubject, RuleVerdict, SandboxChoice, SandboxSettings,
};
pub use self::hosted::{HostedRepository, parse_remote};
pub use self::ids::{AccountId, BotId, ChatId, PersonId, Platform};
use self::language::LOCALE_VARIABLES;
pub use self::language::Language;
pub use self::mcp::{McpServer, McpTransport};
#[cfg(test)]
pub use self::model::tests::test_model;
pub use self::model::{
    Api, Model, Models, Prices, Vendor, is_same_server, provider_from_env, provider_presets,
};
pub use self::network::{HostRule, Network, canonical_host, is_local_or_metadata_address};
pub use self::profile::{Appearance, Profile, Profiles, TEAM_MENTIONS, TRIO};
pub use self::project::{MergeMode, Project};
pub use self::room::{DiscussionCaps, ListenMode, MAX_BOTS, Room};
pub use self::routine::{
    Audience, MAX_ROUTINE_PROMPT_CHARS, MAX_ROUTINES, RoutineOrigin, RoutineSpec,
};
pub use self::runtime::{AgentPreset, Runtime, RuntimeKind, Runtimes, agent_settings};
pub use self::schedule::{InvalidSchedule, Schedule};

pub use self::skill::{MAX_SKILLS, Skill, SkillContent};
use self::source::Source;
pub use self::source::parse_literal;
use self::store::StoreSettings;
pub use self::task_id::TaskId;
pub use self::webhook::Webhook;
use self::workflow::{SubmissionKind, Workflows};
use crate::base::lock;

pub const FLEET_FILE: &str = "fleet.toml";
const ENV_FILE: &str = ".env";
pub const MISSING_HOME_FIX: &str =
    "Run `botfleet setup` to make one, or name another home with --home";

/// Everything that a home configures.
#[derive(Debug)]
pub struct Config {
    pub home: PathBuf,
    pub language: Language,
    pub timezone: TimeZone,
    pub listen: SocketAddr,
    /// The names by which the console may be reached, besides its address.
    pub hosts: Vec<String>,
    /// Where webhooks arrive. Set whenever an account has one.
    pub webhooks: Option<SocketAddr>,
    /// This gateway's name, among the gateways that share one Redis.
    pub name: Option<String>,
    /// How many turns may run at once.
    pub max_turns: usize,
    pub store: StoreSettings,
    /// How many of one person's messages may wake bots in a minute.
    pub messages_per_minute: usize,
    pub leads: BTreeSet<PersonId>,
    pub members: BTreeSet<PersonId>,
    pub budget: Budget,
    pub models: Models,
    pub runtimes: Runtimes,
    pub profiles: Profiles,
    pub accounts: Vec<Account>,
    pub rooms: BTreeMap<ChatId, Room>,
    pub routines: Vec<(RoutineOrigin, RoutineSpec)>,
    pub projects: Vec<Arc<Project>>,
    pub forges: Vec<Arc<Forge>>,
    pub board: Board,
    pub debates: DebateSettings,
    pub auditor: Auditor,
    pub workflows: Workflows,
    /// What a bot is told in each kind of stage.
    pub instructions: BTreeMap<SubmissionKind, String>,
    pub harness: Harness,
    pub mcp: Vec<McpServer>,
    /// The `SOUL.md` that all bots share.
    pub soul: String,
    /// Changes with any edit to `fleet.toml`, `.env` or a `profile.toml`.
    pub fingerprint: String,
}

impl Config {
    pub fn account(&self, id: &AccountId) -> Option<&Account> {
        self.accounts.iter().find(|account| account.id == *id)
    }

    /// The account that speaks for `bots`: that of the first bot that has its own, else a shared
    /// one, else any on the platform.
    pub fn account_for_bots(&self, platform: Platform, bots: &[BotId]) -> Option<AccountId> {
        if platform == Platform::Console {
            return Some(AccountId::console());
        }
        let accounts: Vec<_> = self
            .accounts
            .iter()
            .filter(|account| account.id.platform() == platform)
            .collect();
        let owned_by = |owner: Option<&BotId>| {
            accounts
                .iter()
                .find(|account| account.profile.as_ref() == owner)
        };

        let own = bots.iter().find_map(|bot| owned_by(Some(bot)));
        let shared = owned_by(None);
        let account = own.or(shared).or(accounts.first())?;
        Some(account.id.clone())
    }

    /// The console's room in a home that does not configure one.
    pub fn console_room(&self) -> Room {
        let mut bots = self.active_bots();
        bots.truncate(MAX_BOTS);
        Room {
            projects: self.projects.clone(),
            ..Room::new("console".into(), bots)
        }
    }

    pub fn forge(&self, name: &str) -> Option<&Arc<Forge>> {
        self.forges.iter().find(|forge| forge.name == name)
    }

    pub fn log_skill_problems(&self) {
        for problem in self.profiles.skill_problems() {
            tracing::warn!("a skill is left out: {problem}");
        }
    }

    pub fn project(&self, name: &str) -> Option<&Arc<Project>> {
        self.projects
            .iter()
            .find(|project| project.name.eq_ignore_ascii_case(name))
    }

    /// The bots of a chat that names none: those of the rooms and the accounts. Without any room,
    /// that is every bot.
    pub fn active_bots(&self) -> Vec<BotId> {
        let mut bots = Vec::new();
        for room in self.rooms.values() {
            bots.extend_from_slice(&room.bots);
        }
        if self.rooms.is_empty() {
            bots.extend(TRIO.map(BotId::new));
            bots.extend(self.profiles.iter().map(|profile| profile.id.clone()));
        }
        for account in &self.accounts {
            if let Some(bot) = &account.profile {
                bots.push(bot.clone());
            }
        }

        let mut seen = BTreeSet::new();
        let mut distinct = Vec::new();
        for bot in bots {
            let is_new = seen.insert(bot.clone());
            if is_new {
                distinct.push(bot);
            }
        }
        distinct
    }

    /// The names under which the ledger may hold spending.
    pub fn model_and_runtime_names(&self) -> BTreeSet<&String> {
        let models = self.models.iter().map(|model| &model.name);
        models.chain(self.runtimes.names()).collect()
    }

    /// The coding agent that does a stage for a bot, if any. The stage's own `model` overrides the
    /// bot's runtime if the home defines a model or a runtime of that name.
    pub fn runtime_for<'a>(
        &'a self,
        bot: &'a Profile,
        model: Option<&str>,
    ) -> Option<&'a Arc<Runtime>> {
        let Some(name) = model else {
            return bot.runtime.as_ref();
        };
        let is_model = self
            .models
            .iter()
            .any(|model| model.name.eq_ignore_ascii_case(name));
        if is_model {
            return None;
        }
        self.runtimes.get(name).or(bot.runtime.as_ref())
    }

    /// An error about a key of `fleet.toml` that shows only when it is used.
    pub fn error(&self, key: impl Into<String>, problem: impl std::fmt::Display) -> Error {
        Error::new(&self.home.join(FLEET_FILE), key, problem)
    }
}

/// The configuration in force. Work takes a snapshot when it starts, so a reload never changes it
/// halfway.
#[derive(Clone)]
pub struct CurrentConfig(Arc<Mutex<Arc<Config>>>);

impl CurrentConfig {
    pub fn new(config: Arc<Config>) -> Self {
        Self(Arc::new(Mutex::new(config)))
    }

    pub fn get(&self) -> Arc<Config> {
        lock(&self.0).clone()
    }

    pub fn set(&self, config: Arc<Config>) {
        *lock(&self.0) = config;
    }
}
