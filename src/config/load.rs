//! Builds a [`Config`] from a home: parses `fleet.toml`, and checks each table after those that it
//! refers to.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::Path;

use jiff::tz::TimeZone;
use serde::Deserialize;

use super::{
    Auditor, Board, Budget, Config, DebateSettings, ENV_FILE, Env, Error, FLEET_FILE, Harness,
    Language, MISSING_HOME_FIX, Models, PersonId, Profiles, Runtimes, Source, StoreSettings,
    account, board, budget, debate, files, forge, harness, mcp, model, profile, project, room,
    routine, runtime, server, store, workflow,
};
use crate::base::random;

const DEFAULT_LISTEN: &str = "127.0.0.1:8750";
/// Each turn holds a connection, so this stays below the usual limit of 1024 open files.
const DEFAULT_MAX_TURNS: usize = 512;
const MAX_TURNS: usize = 2048;
const DEFAULT_MESSAGES_PER_MINUTE: usize = 60;
const MAX_MESSAGES_PER_MINUTE: usize = 1_000_000;

/// `fleet.toml` as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FleetFile {
    language: Option<String>,
    timezone: Option<String>,
    server: ServerTable,
    store: store::Table,
    access: AccessTable,
    budget: budget::Table,
    models: BTreeMap<String, model::Table>,
    runtimes: BTreeMap<String, runtime::Table>,
    feishu: Vec<account::FeishuTable>,
    telegram: Vec<account::TelegramTable>,
    rooms: BTreeMap<String, room::Table>,
    routines: Vec<routine::Table>,
    projects: BTreeMap<String, project::Table>,
    forges: BTreeMap<String, forge::Table>,
    board: board::Table,
    debate: debate::Table,
    auditor: Auditor,
    lanes: BTreeMap<String, board::LaneTable>,
    harness: harness::Table,
    mcp: BTreeMap<String, mcp::Table>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ServerTable {
    listen: Option<String>,
    #[serde(default)]
    hosts: Vec<String>,
    webhooks: Option<String>,
    name: Option<String>,
    max_turns: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AccessTable {
    leads: Vec<String>,
    members: Vec<String>,
    messages_per_minute: Option<usize>,
}

impl Config {
    /// `tools` are the names that a profile may list.
    pub fn load(home: &Path, env: &Env, tools: &[&str]) -> Result<Self, Error> {
        let env = env.with_file(&home.join(ENV_FILE))?;
        let file = home.join(FLEET_FILE);
        let Some(text) = files::read(&file)? else {
            return Err(Error::of_file(
                &file,
                format!("missing. {MISSING_HOME_FIX}"),
            ));
        };
        Self::parse(home, &text, &env, tools)
    }

    /// The built-in configuration, for a home that has no `fleet.toml` yet.
    pub fn without_fleet_file(home: &Path, env: &Env, tools: &[&str]) -> Result<Self, Error> {
        Self::parse(home, "", env, tools)
    }

    /// Reads the home as if `text` were its `fleet.toml`.
    pub(super) fn parse(home: &Path, text: &str, env: &Env, tools: &[&str]) -> Result<Self, Error> {
        let source = &Source {
            file: home.join(FLEET_FILE),
            env,
        };
        let file: FleetFile = source.parse(&[text])?;

        let language = check_language(source, file.language.as_deref())?;
        let timezone = check_timezone(source, file.timezone.as_deref())?;
        let listen = file.server.check_listen(source)?;
        let store = StoreSettings::check(source, file.store)?;
        let models = Models::check(source, file.models)?;
        let runtimes = Runtimes::check(source, file.runtimes)?;
        let mcp = mcp::check(source, file.mcp, tools)?;

        let mut tools = tools.to_vec();
        tools.extend(mcp.iter().map(|server| server.name.as_str()));
        let room_bots = file.rooms.values().flat_map(room::Table::bots).collect();
        let context = profile::Context {
            env,
            language,
            models: &models,
            runtimes: &runtimes,
            tools: &tools,
        };
        let profiles = Profiles::load(home, room_bots, &context)?;
        let accounts = account::check(source, &profiles, file.feishu, file.telegram)?;
        let debates = DebateSettings::load(home, source, file.debate, language)?;

        let forges = forge::check(source, file.forges)?;
        let is_store_shared = store.redis.is_some();
        let mut projects = Vec::new();
        for (name, table) in file.projects {
            projects.push(project::check(
                source,
                name,
                table,
                &forges,
                is_store_shared,
            )?);
        }

        let context = workflow::Context {
            models: &models,
            runtimes: &runtimes,
            debates: &debates,
        };
        let workflows = workflow::load(home, language, &context)?;

        let context = room::Context {
            profiles: &profiles,
            projects: &projects,
            accounts: &accounts,
            workflows: &workflows,
        };
        let rooms = room::check(source, file.rooms, &context)?;

        let routine_context = routine::Context {
            language,
            profiles: &profiles,
            rooms: &rooms,
            accounts: &accounts,
        };
        let webhooks = file.server.webhooks.as_deref();
        Ok(Self {
            home: files::canonical_or_same(home),
            language,
            timezone,
            listen,
            webhooks: server::check_webhook_address(source, webhooks, listen, &accounts)?,
            name: file.server.check_name(source)?,
            max_turns: file.server.check_max_turns(source)?,
            hosts: file.server.hosts,
            messages_per_minute: file.access.check_messages_per_minute(source)?,
            budget: Budget::check(source, file.budget)?,
            leads: check_people(source, "access.leads", &file.access.leads)?,
            members: check_people(source, "access.members", &file.access.members)?,
            routines: routine::check(source, file.routines, &routine_context)?,
            rooms,
            board: Board::check(source, file.board, file.lanes, &profiles)?,
            auditor: file.auditor.check(source)?,
            instructions: workflow::load_instructions(home)?,
            debates,
            projects,
            forges,
            workflows,
            harness: Harness::check(source, file.harness, store.unprotected_port())?,
            store,
            mcp,
            models,
            runtimes,
            profiles,
            accounts,
            soul: files::read_prose(&home.join("SOUL.md"))?,
            fingerprint: fingerprint(home, text),
        })
    }
}

impl ServerTable {
    fn check_listen(&self, source: &Source) -> Result<SocketAddr, Error> {
        let address = source.env.get("BOTFLEET_LISTEN").or(self.listen.as_deref());
        server::parse_socket_address(address.unwrap_or(DEFAULT_LISTEN)).ok_or_else(|| {
            let fix = format!("write it like \"{DEFAULT_LISTEN}\"");
            source.error("server.listen", fix)
        })
    }

    fn check_name(&self, source: &Source) -> Result<Option<String>, Error> {
        let name = source.env.get("BOTFLEET_NAME").or(self.name.as_deref());
        store::check_name(source, "server.name", name)?;
        Ok(name.map(String::from))
    }

    fn check_max_turns(&self, source: &Source) -> Result<usize, Error> {
        let max_turns = self.max_turns.unwrap_or(DEFAULT_MAX_TURNS);
        source.check_range("server.max_turns", max_turns, 1..=MAX_TURNS)?;
        Ok(max_turns)
    }
}

impl AccessTable {
    fn check_messages_per_minute(&self, source: &Source) -> Result<usize, Error> {
        let messages = self
            .messages_per_minute
            .unwrap_or(DEFAULT_MESSAGES_PER_MINUTE);
        source.check_range(
            "access.messages_per_minute",
            messages,
            1..=MAX_MESSAGES_PER_MINUTE,
        )?;
        Ok(messages)
    }
}

fn check_language(source: &Source, tag: Option<&str>) -> Result<Language, Error> {
    let Some(tag) = tag else {
        return Ok(Language::from_locale(source.env));
    };
    Language::parse(tag).ok_or_else(|| source.error("language", "write \"zh\" or \"en\""))
}

fn check_timezone(source: &Source, name: Option<&str>) -> Result<TimeZone, Error> {
    let Some(name) = name else {
        return Ok(TimeZone::system());
    };
    TimeZone::get(name)
        .map_err(|_| source.error("timezone", "unknown; write a name like \"Asia/Shanghai\""))
}

fn check_people(source: &Source, key: &str, ids: &[String]) -> Result<BTreeSet<PersonId>, Error> {
    let fix = "Have them send /whoami to a bot, and write \"feishu:on_…\" or \"telegram:1001\"";
    let mut people = BTreeSet::new();
    for id in ids {
        let Some(person) = PersonId::parse(id) else {
            return Err(source.error(key, format!("`{id}` is not a person's id. {fix}")));
        };
        people.insert(person);
    }
    Ok(people)
}

/// A hash of `fleet.toml`, `.env` and every `profile.toml`, which is the same wherever the home is.
fn fingerprint(home: &Path, fleet_text: &str) -> String {
    let mut other_files = vec![home.join(ENV_FILE)];
    for folder in files::list_folder(&home.join("profiles")) {
        other_files.push(folder.join("profile.toml"));
    }

    let mut texts = BTreeMap::new();
    for file in &other_files {
        if let Ok(name) = file.strip_prefix(home)
            && let Ok(Some(text)) = files::read(file)
        {
            texts.insert(name, text);
        }
    }
    random::fingerprint(&format!("{fleet_text}{texts:?}"))
}
