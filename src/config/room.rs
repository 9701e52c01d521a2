//! `[rooms.<name>]`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::source::{OneOrMany, Source};
use super::{
    Account, BotId, ChatId, Error, PersonId, Platform, Profiles, Project, TRIO, Workflows, choose,
};

pub const MAX_BOTS: usize = 6;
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
    /// For a task that names none.
    pub workflow: Option<String>,
    /// Over the profiles' own. A person stands here under their id.
    pub roles: BTreeMap<String, BotId>,
}

impl Room {
    pub fn new(name: String, bots: Vec<BotId>) -> Self {
        Self {
            name,
            bots,
            projects: Vec::new(),
            listen: Listen::Leads,
            caps: Caps::default(),
            open: false,
            workflow: None,
            roles: BTreeMap::new(),
        }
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
        Self {
            rounds: 3,
            messages: 10,
        }
    }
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
    workflow: Option<String>,
    #[serde(default)]
    roles: BTreeMap<String, String>,
}

impl Table {
    pub fn bots(&self) -> impl Iterator<Item = BotId> {
        self.bots.iter().flatten().map(|name| BotId::new(name))
    }
}

pub(super) fn check(
    source: &Source,
    tables: BTreeMap<String, Table>,
    profiles: &Profiles,
    projects: &[Arc<Project>],
    accounts: &[Account],
    workflows: &Workflows,
) -> Result<BTreeMap<ChatId, Room>, Error> {
    let mut rooms: BTreeMap<ChatId, Room> = BTreeMap::new();
    for (name, table) in tables {
        let key = |key: &str| format!("rooms.{name}.{key}");
        let fix = "not a group's id. Send /whoami in the group, and write \"feishu:oc_…\" or \
                   \"telegram:-100…\"";
        let chat = ChatId::parse(&table.chat).ok_or_else(|| source.error(key("chat"), fix))?;
        if let Some(twin) = rooms.get(&chat) {
            return Err(source.error(
                key("chat"),
                format!("rooms.{} has this chat too; remove one", twin.name),
            ));
        }
        if chat.0 != Platform::Web && !accounts.iter().any(|account| account.id.0 == chat.0) {
            return Err(source.error(
                key("chat"),
                format!("no account can reach it; add a [[{}]] entry", chat.0.name()),
            ));
        }

        let names = table.bots.unwrap_or_else(|| TRIO.map(String::from).into());
        let bots: Vec<_> = names
            .iter()
            .map(|bot| profiles.check_name(source, key("bots"), bot))
            .collect::<Result<_, _>>()?;
        if !(1..=MAX_BOTS).contains(&bots.len())
            || (1..bots.len()).any(|index| bots[..index].contains(&bots[index]))
        {
            return Err(source.error(
                key("bots"),
                "list 1 to 6 bots, each once, with the lead bot first",
            ));
        }
        let mut room = Room {
            open: table.open,
            ..Room::new(name.clone(), bots)
        };

        for name in OneOrMany::list(table.project) {
            let project = projects
                .iter()
                .find(|project| project.name.eq_ignore_ascii_case(&name))
                .ok_or_else(|| {
                    let fix = choose(&name, projects.iter().map(|project| project.name.as_str()));
                    source.error(
                        key("project"),
                        format!("there is no [projects.{name}]. {fix}"),
                    )
                })?;
            room.projects.push(project.clone());
        }
        if let Some(name) = table.workflow.map(|name| name.to_lowercase()) {
            if !workflows.contains_key(&name) {
                let fix = choose(&name, workflows.keys().map(String::as_str));
                return Err(
                    source.error(key("workflow"), format!("there is no such workflow. {fix}"))
                );
            }
            room.workflow = Some(name);
        }
        for (role, name) in table.roles {
            let key = key(&format!("roles.{role}"));
            let bot = match PersonId::parse(&name) {
                Some(person) => BotId::new(&person.to_string()),
                None => profiles.check_name(source, key.clone(), &name)?,
            };
            if !room.bots.contains(&bot) && bot.person().is_none() {
                return Err(
                    source.error(key, format!("{bot} is not in this room; add it to `bots`"))
                );
            }
            room.roles.insert(role.to_lowercase(), bot);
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
            messages: cap(
                "max_messages",
                table.max_messages.unwrap_or(room.caps.messages),
            )?,
        };
        rooms.insert(chat, room);
    }
    Ok(rooms)
}
