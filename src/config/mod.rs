//! A home, read into checked and typed values. Each table of `fleet.toml` has a file here.

mod account;
pub mod additions;
mod auditor;
mod board;
mod budget;
pub mod debate;
pub mod draft;
mod endpoint;
mod env;
mod error;
pub mod files;
mod globs;
mod harness;
mod ids;
#[cfg(test)]
mod manual;
mod mcp;
mod model;
mod network;
mod profile;
mod project;
pub mod proposal;
mod room;
mod routine;
mod runtime;
mod schedule;
mod skill;
mod source;
pub mod starter;
mod store;
#[cfg(test)]
pub mod tests;
mod webhook;
pub mod workflow;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jiff::tz::TimeZone;
use serde::Deserialize;

pub use self::account::Account;
pub use self::auditor::Auditor;
pub use self::board::Board;
pub use self::budget::{Budget, Spend};
use self::debate::Debates;
pub use self::endpoint::Endpoint;
pub use self::env::{Env, assignment};
pub use self::error::{Error, choose};
pub use self::globs::{GENERATED, glob, matcher};
pub use self::harness::{
    Credentials, Harness, Rule, SandboxChoice, SandboxSettings, Subject, Verdict,
};
pub use self::ids::{AccountId, BotId, ChatId, PersonId, Platform};
pub use self::mcp::{McpServer, McpTransport};
#[cfg(test)]
pub use self::model::tests::model as test_model;
pub use self::model::{Api, Model, Models, Vendor, is_same_server, presets, provider_in};
pub use self::network::{HostRule, Network, is_on_the_machine_or_link, plain_host};
pub use self::profile::{Look, Profile, Profiles, TEAM, TRIO};
pub use self::project::{Merge, Project};
pub use self::room::{Caps, Listen, MAX_BOTS, Room};
pub use self::routine::{Agenda, Audience, LONGEST_PROMPT, MAX_ROUTINES, Origin};
pub use self::runtime::{
    Preset as AgentPreset, Runtime, RuntimeKind, Runtimes, settings as agent_settings,
};
pub use self::schedule::{BadSchedule, Schedule};
pub use self::skill::{Content, MAX_SKILLS, Skill};
use self::source::Source;
pub use self::source::parse_literal;
use self::store::Storage;
pub use self::webhook::Webhook;
use self::workflow::{Form, Workflows};
use crate::base::lock;

pub const FILE: &str = "fleet.toml";
pub const NO_HOME: &str = "Run `botfleet setup` to make one, or name another home with --home";
const DEFAULT_LISTEN: &str = "127.0.0.1:8750";
/// Each turn holds a connection, so this stays below the usual limit of 1024 open files.
const DEFAULT_MAX_TURNS: usize = 512;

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
    /// This gateway's, among those on one Redis.
    pub name: Option<String>,
    pub max_turns: usize,
    pub store: Storage,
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
    pub routines: Vec<(Origin, Agenda)>,
    pub projects: Vec<Arc<Project>>,
    pub board: Board,
    pub debates: Debates,
    pub auditor: Auditor,
    pub workflows: Workflows,
    /// What a bot is told in each kind of stage.
    pub instructions: BTreeMap<Form, String>,
    pub harness: Harness,
    pub mcp: Vec<McpServer>,
    /// The `SOUL.md` that all bots share.
    pub soul: String,
    /// Changes with any edit to `fleet.toml`, `.env` or a `profile.toml`.
    pub fingerprint: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    English,
    Chinese,
}

impl Language {
    pub fn code(self) -> &'static str {
        match self {
            Self::English => "en",
            Self::Chinese => "zh",
        }
    }

    pub fn of_locale(env: &Env) -> Self {
        env.first(&["LC_ALL", "LC_MESSAGES", "LANG"])
            .and_then(Self::parse)
            .unwrap_or(Self::English)
    }

    /// Reads `zh`, `zh-CN` or `zh_CN.UTF-8` alike.
    fn parse(tag: &str) -> Option<Self> {
        let code = tag.split(['-', '_', '.']).next()?;
        [Self::English, Self::Chinese]
            .into_iter()
            .find(|language| language.code().eq_ignore_ascii_case(code))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    language: Option<String>,
    timezone: Option<String>,
    server: Server,
    store: store::Table,
    access: Access,
    budget: budget::Table,
    models: BTreeMap<String, model::Table>,
    runtimes: BTreeMap<String, runtime::Table>,
    feishu: Vec<account::Feishu>,
    telegram: Vec<account::Telegram>,
    rooms: BTreeMap<String, room::Table>,
    routines: Vec<routine::Table>,
    projects: BTreeMap<String, project::Table>,
    board: board::Table,
    debate: debate::Table,
    auditor: Auditor,
    lanes: BTreeMap<String, board::Lane>,
    harness: harness::Table,
    mcp: BTreeMap<String, mcp::Table>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Server {
    listen: Option<String>,
    #[serde(default)]
    hosts: Vec<String>,
    webhooks: Option<String>,
    name: Option<String>,
    max_turns: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Access {
    leads: Vec<String>,
    members: Vec<String>,
    messages_per_minute: Option<usize>,
}

impl Config {
    /// `tools` are the names that a profile may list.
    pub fn load(home: &Path, env: &Env, tools: &[&str]) -> Result<Self, Error> {
        let (env, file) = (env.with_file(&home.join(".env"))?, home.join(FILE));
        let text = files::read(&file)?
            .ok_or_else(|| Error::new(&file, "", format!("missing. {NO_HOME}")))?;
        Self::read(home, &text, &env, tools)
    }

    /// What is built in, for a home that has no `fleet.toml` yet.
    pub fn blank(home: &Path, env: &Env, tools: &[&str]) -> Result<Self, Error> {
        Self::read(home, "", env, tools)
    }

    fn read(home: &Path, text: &str, env: &Env, tools: &[&str]) -> Result<Self, Error> {
        let source = &Source {
            file: home.join(FILE),
            env,
        };
        let file: File = source.parse(&[text])?;

        let language = match &file.language {
            Some(tag) => Language::parse(tag)
                .ok_or_else(|| source.error("language", "write \"zh\" or \"en\""))?,
            None => Language::of_locale(env),
        };
        let timezone = file
            .timezone
            .as_deref()
            .map_or_else(|| Ok(TimeZone::system()), TimeZone::get);
        let timezone = timezone.map_err(|_| {
            source.error("timezone", "unknown; write a name like \"Asia/Shanghai\"")
        })?;
        let listen = env
            .get("BOTFLEET_LISTEN")
            .or(file.server.listen.as_deref())
            .unwrap_or(DEFAULT_LISTEN);
        let listen = listen.replace("localhost", "127.0.0.1").parse();
        let listen = listen.map_err(|_| {
            source.error(
                "server.listen",
                format!("write it like \"{DEFAULT_LISTEN}\""),
            )
        })?;
        let storage = Storage::check(source, file.store)?;
        let within = |key, number, most| match (1..=most).contains(&number) {
            true => Ok(number),
            false => Err(source.error(key, format!("write a number from 1 to {most}"))),
        };

        let models = Models::check(source, file.models)?;
        let runtimes = Runtimes::check(source, file.runtimes)?;
        let mcp = mcp::check(source, file.mcp, tools)?;
        let tools = &tools
            .iter()
            .copied()
            .chain(mcp.iter().map(|server| server.name.as_str()))
            .collect::<Vec<_>>();
        let listed = file.rooms.values().flat_map(room::Table::bots).collect();
        let profiles = Profiles::load(
            home,
            listed,
            &profile::Surroundings {
                env,
                language,
                models: &models,
                runtimes: &runtimes,
                tools,
            },
        )?;
        let accounts = account::check(source, &profiles, file.feishu, file.telegram)?;
        let debates = Debates::load(home, source, file.debate, language)?;
        let projects = file
            .projects
            .into_iter()
            .map(|(name, table)| project::check(source, name, table, storage.redis.is_some()));
        let (projects, workflows) = (
            projects.collect::<Result<Vec<_>, _>>()?,
            workflow::load(home, language, (&models, &runtimes, &debates))?,
        );
        let rooms = room::check(
            source, file.rooms, &profiles, &projects, &accounts, &workflows,
        )?;
        let known = routine::Surroundings {
            language,
            profiles: &profiles,
            rooms: &rooms,
            accounts: &accounts,
        };
        Ok(Self {
            home: home.canonicalize().unwrap_or_else(|_| home.into()),
            language,
            timezone,
            listen,
            hosts: file.server.hosts,
            webhooks: webhook::address(source, file.server.webhooks.as_deref(), listen, &accounts)?,
            name: store::plain_name(
                source,
                "server.name",
                env.get("BOTFLEET_NAME")
                    .map(String::from)
                    .or(file.server.name),
            )?,
            max_turns: within(
                "server.max_turns",
                file.server.max_turns.unwrap_or(DEFAULT_MAX_TURNS),
                2048,
            )?,
            messages_per_minute: within(
                "access.messages_per_minute",
                file.access.messages_per_minute.unwrap_or(60),
                1_000_000,
            )?,
            budget: Budget::check(source, file.budget)?,
            leads: check_people(source, "access.leads", &file.access.leads)?,
            members: check_people(source, "access.members", &file.access.members)?,
            routines: routine::check(source, file.routines, &known)?,
            rooms,
            board: Board::check(source, file.board, file.lanes, &profiles)?,
            auditor: file.auditor.check(source)?,
            instructions: workflow::instructions(home)?,
            debates,
            projects,
            workflows,
            harness: Harness::check(source, file.harness, storage.unprotected_port())?,
            store: storage,
            mcp,
            models,
            runtimes,
            profiles,
            accounts,
            soul: files::read_prose(&home.join("SOUL.md"))?,
            fingerprint: fingerprint(home, text),
        })
    }

    pub fn account(&self, id: &AccountId) -> Option<&Account> {
        self.accounts.iter().find(|account| account.id == *id)
    }

    /// Who speaks for `bots`: the account of the first that has one, else a shared one, else any.
    pub fn voice(&self, platform: Platform, bots: &[BotId]) -> Option<AccountId> {
        if platform == Platform::Web {
            return Some(AccountId::console());
        }
        let accounts = || {
            self.accounts
                .iter()
                .filter(|account| account.id.0 == platform)
        };
        let mut owners = bots.iter().map(Some).chain([None]);
        let own =
            owners.find_map(|owner| accounts().find(|account| account.profile.as_ref() == owner));
        own.or_else(|| accounts().next())
            .map(|account| account.id.clone())
    }

    /// For a home that gives the console no room of its own.
    pub fn console_room(&self) -> Room {
        Room {
            projects: self.projects.clone(),
            ..Room::new(
                "console".into(),
                self.team().into_iter().take(MAX_BOTS).collect(),
            )
        }
    }

    pub fn project(&self, name: &str) -> Option<&Arc<Project>> {
        self.projects
            .iter()
            .find(|project| project.name.eq_ignore_ascii_case(name))
    }

    /// The bots on duty, for a chat that names none: those of the rooms and the accounts, or else
    /// all.
    pub fn team(&self) -> Vec<BotId> {
        let in_rooms = self
            .rooms
            .values()
            .flat_map(|room| room.bots.iter().cloned());
        let everyone = TRIO
            .map(BotId::new)
            .into_iter()
            .chain(self.profiles.iter().map(|profile| profile.id.clone()));
        let with_accounts = self
            .accounts
            .iter()
            .filter_map(|account| account.profile.clone());
        let mut seen = BTreeSet::new();
        let all = in_rooms
            .chain(everyone.filter(|_| self.rooms.is_empty()))
            .chain(with_accounts);
        all.filter(|bot| seen.insert(bot.clone())).collect()
    }

    /// The names under which the ledger may hold spending.
    pub fn engines(&self) -> BTreeSet<&String> {
        self.models
            .iter()
            .map(|model| &model.name)
            .chain(self.runtimes.names())
            .collect()
    }

    /// The coding agent that does a stage for a bot. A stage's own `model` comes first, if the home
    /// has one so named.
    pub fn runtime_for<'a>(
        &'a self,
        bot: &'a Profile,
        model: Option<&str>,
    ) -> Option<&'a Arc<Runtime>> {
        match model {
            Some(name)
                if self
                    .models
                    .iter()
                    .any(|model| model.name.eq_ignore_ascii_case(name)) =>
            {
                None
            }
            _ => model
                .and_then(|name| self.runtimes.get(name))
                .or(bot.runtime.as_ref()),
        }
    }

    /// An error about a key of `fleet.toml` that shows only when it is used.
    pub fn error(&self, key: impl Into<String>, problem: impl std::fmt::Display) -> Error {
        Error::new(&self.home.join(FILE), key, problem)
    }
}

/// The configuration in force. Work takes a snapshot when it starts, so a reload never changes it
/// halfway.
#[derive(Clone)]
pub struct Current(Arc<Mutex<Arc<Config>>>);

impl Current {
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

fn fingerprint(home: &Path, fleet: &str) -> String {
    let folders = std::fs::read_dir(home.join("profiles"))
        .into_iter()
        .flatten()
        .flatten();
    let others = folders
        .map(|folder| folder.path().join("profile.toml"))
        .chain([home.join(".env")]);
    let named = |file: PathBuf| {
        Some((
            file.strip_prefix(home).ok()?.to_owned(),
            files::read(&file).ok()??,
        ))
    };
    crate::base::random::fingerprint(&format!(
        "{fleet}{:?}",
        others.filter_map(named).collect::<BTreeMap<_, _>>()
    ))
}

fn check_people(
    source: &Source,
    key: &str,
    people: &[String],
) -> Result<BTreeSet<PersonId>, Error> {
    let check = |text: &String| {
        let fix = "Have them send /whoami to a bot, and write \"feishu:on_…\" or \"telegram:1001\"";
        PersonId::parse(text)
            .ok_or_else(|| source.error(key, format!("`{text}` is not a person's id. {fix}")))
    };
    people.iter().map(check).collect()
}
