//! `[rooms.<name>]` and the `[projects.<name>]` that they work on.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::source::Source;
use super::{Account, BotId, ChatId, Error, Profiles, TRIO, choose, files, harness};

pub const MOST_BOTS: usize = 6;
const HIGHEST_CAP: u32 = 100;

#[derive(Clone, Debug)]
pub struct Room {
    pub name: String,
    /// Never empty. The first is the lead bot.
    pub bots: Vec<BotId>,
    pub projects: Vec<Arc<Project>>,
    pub listen: Listen,
    pub caps: Caps,
    /// Everyone in the group is a member.
    pub open: bool,
}

impl Room {
    pub fn new(name: String, bots: Vec<BotId>) -> Self {
        Self { name, bots, projects: Vec::new(), listen: Listen::Leads, caps: Caps::default(), open: false }
    }

    pub fn lead(&self) -> &BotId {
        &self.bots[0]
    }
}

/// Whose unaddressed message opens a discussion.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Listen {
    Leads,
    All,
    Mentions,
}

impl Listen {
    pub fn parse(word: &str) -> Option<Self> {
        match word.to_lowercase().as_str() {
            "leads" | "负责人" => Some(Self::Leads),
            "all" | "所有人" => Some(Self::All),
            "mentions" | "仅提及" => Some(Self::Mentions),
            _ => None,
        }
    }
}

/// The budget of one cause.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Caps {
    pub rounds: u32,
    pub messages: u32,
}

impl Default for Caps {
    fn default() -> Self {
        Self { rounds: 3, messages: 10 }
    }
}

#[derive(Debug)]
pub struct Project {
    pub name: String,
    pub path: PathBuf,
    /// The commands that check it.
    pub verify: Vec<String>,
    /// Whether commands may use the network.
    pub network: bool,
    /// Patterns of commands that touch production, and so are denied.
    pub production: Vec<String>,
}

impl Project {
    /// Its `AGENTS.md` as it is now, since the project changes while the gateway runs.
    pub fn conventions(&self) -> String {
        let file = self.path.join("AGENTS.md");
        // A link in a repository may point anywhere, such as at the user's keys.
        let inside = file.canonicalize().ok().filter(|target| target.starts_with(&self.path) && target.is_file());
        let read = inside.map(|target| files::read_prose(&target).inspect_err(|error| tracing::warn!("{error}")));
        read.and_then(Result::ok).unwrap_or_default()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ProjectTable {
    path: String,
    verify: Option<OneOrMany>,
    network: Option<bool>,
    #[serde(default)]
    production: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    chat: String,
    bots: Option<Vec<String>>,
    project: Option<OneOrMany>,
    listen: Option<String>,
    max_rounds: Option<u32>,
    max_messages: Option<u32>,
    #[serde(default)]
    open: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "write a string or a list of strings")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    fn list(given: Option<Self>) -> Vec<String> {
        match given {
            Some(Self::One(item)) => vec![item],
            Some(Self::Many(items)) => items,
            None => Vec::new(),
        }
    }
}

pub(super) fn check_projects(
    source: &Source,
    tables: BTreeMap<String, ProjectTable>,
) -> Result<Vec<Arc<Project>>, Error> {
    let check = |(name, table): (String, ProjectTable)| {
        let Some(path) = source.path(&table.path).canonicalize().ok().filter(|path| path.is_dir()) else {
            let problem = format!("{} is not a folder; give the path of the project's checkout", table.path);
            return Err(source.error(format!("projects.{name}.path"), problem));
        };
        let user = source.env.get("HOME").and_then(|user| PathBuf::from(user).canonicalize().ok());
        if user.is_some_and(|user| user.starts_with(&path)) {
            let problem = "bots could read all your files there; give the folder of one project";
            return Err(source.error(format!("projects.{name}.path"), problem));
        }
        let production = table.production.iter().map(|pattern| harness::words(pattern)).collect();
        let (verify, network) = (OneOrMany::list(table.verify), table.network.unwrap_or(true));
        Ok(Arc::new(Project { name, path, verify, network, production }))
    };
    tables.into_iter().map(check).collect()
}

pub(super) fn check(
    source: &Source,
    tables: BTreeMap<String, Table>,
    profiles: &Profiles,
    projects: &[Arc<Project>],
    accounts: &[Account],
) -> Result<BTreeMap<ChatId, Room>, Error> {
    let mut rooms: BTreeMap<ChatId, Room> = BTreeMap::new();
    for (name, table) in tables {
        let key = |key: &str| format!("rooms.{name}.{key}");
        let fix = "not a group's id. Send /whoami in the group, and write \"feishu:oc_…\" or \"telegram:-100…\"";
        let chat = ChatId::parse(&table.chat).ok_or_else(|| source.error(key("chat"), fix))?;
        if let Some(twin) = rooms.get(&chat) {
            return Err(source.error(key("chat"), format!("rooms.{} has this chat too; remove one", twin.name)));
        }
        if !accounts.iter().any(|account| account.id.0 == chat.0) {
            return Err(
                source.error(key("chat"), format!("no account can reach it; add a [[{}]] entry", chat.0.name()))
            );
        }

        let names = table.bots.unwrap_or_else(|| TRIO.map(String::from).into());
        let bots: Vec<_> =
            names.iter().map(|bot| profiles.check_name(source, key("bots"), bot)).collect::<Result<_, _>>()?;
        if !(1..=MOST_BOTS).contains(&bots.len()) || (1..bots.len()).any(|index| bots[..index].contains(&bots[index])) {
            return Err(source.error(key("bots"), "list 1 to 6 bots, each once, with the lead bot first"));
        }
        let mut room = Room { open: table.open, ..Room::new(name.clone(), bots) };

        for name in OneOrMany::list(table.project) {
            let project =
                projects.iter().find(|project| project.name.eq_ignore_ascii_case(&name)).ok_or_else(|| {
                    let fix = choose(&name, projects.iter().map(|project| project.name.as_str()));
                    source.error(key("project"), format!("there is no [projects.{name}]. {fix}"))
                })?;
            room.projects.push(project.clone());
        }
        if let Some(word) = table.listen {
            let fix = "write \"leads\", \"all\" or \"mentions\"";
            room.listen = Listen::parse(&word).ok_or_else(|| source.error(key("listen"), fix))?;
        }
        let cap = |name: &str, value: u32| match value {
            1..=HIGHEST_CAP => Ok(value),
            _ => Err(source.error(key(name), "write a number from 1 to 100")),
        };
        room.caps = Caps {
            rounds: cap("max_rounds", table.max_rounds.unwrap_or(room.caps.rounds))?,
            messages: cap("max_messages", table.max_messages.unwrap_or(room.caps.messages))?,
        };
        rooms.insert(chat, room);
    }
    Ok(rooms)
}
