//! The `[rooms.<name>]` tables: the groups in which the bots work.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::source::{OneOrMany, Source};
use super::{
    Account, Actor, BotId, ChatId, Error, PersonId, Platform, Profiles, Project, TRIO, Workflows,
    suggest_names,
};

pub const MAX_BOTS: usize = 6;
/// The highest value of `max_rounds` and of `max_messages`.
const MAX_CAP: u32 = 100;

/// A group's bots, projects and rules.
#[derive(Clone, Debug)]
pub struct Room {
    pub name: String,
    /// Never empty. The first is the coordinator.
    pub bots: Vec<BotId>,
    pub projects: Vec<Arc<Project>>,
    pub listen: ListenMode,
    pub caps: DiscussionCaps,
    /// Whether everyone in the group counts as a member.
    pub open: bool,
    /// Whether a task's steps go into a thread under its card.
    pub threads: bool,
    /// The workflow of a task that names none.
    pub workflow: Option<String>,
    /// Who holds each role, overriding the profiles.
    pub roles: BTreeMap<String, Actor>,
}

impl Room {
    pub fn new(name: String, bots: Vec<BotId>) -> Self {
        Self {
            name,
            bots,
            projects: Vec::new(),
            listen: ListenMode::Leads,
            caps: DiscussionCaps::default(),
            open: false,
            threads: false,
            workflow: None,
            roles: BTreeMap::new(),
        }
    }

    /// The room's first bot. It is not one of `Config::leads`, who are people.
    pub fn coordinator(&self) -> &BotId {
        &self.bots[0]
    }
}

/// Whose message opens a discussion when it addresses no bot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ListenMode {
    Leads,
    All,
    Mentions,
}

impl ListenMode {
    pub fn parse(word: &str) -> Option<Self> {
        match word.to_lowercase().as_str() {
            "leads" | "负责人" => Some(Self::Leads),
            "all" | "所有人" => Some(Self::All),
            "mentions" | "仅提及" => Some(Self::Mentions),
            _ => None,
        }
    }
}

/// The limits on the discussion that follows from one trigger, such as a person's message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DiscussionCaps {
    pub rounds: u32,
    pub messages: u32,
}

impl Default for DiscussionCaps {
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
    #[serde(default)]
    threads: bool,
    workflow: Option<String>,
    #[serde(default)]
    roles: BTreeMap<String, String>,
}

impl Table {
    pub fn bots(&self) -> impl Iterator<Item = BotId> {
        self.bots.iter().flatten().map(|name| BotId::new(name))
    }
}

/// The parts of the configuration that a room refers to.
pub(super) struct Context<'a> {
    pub profiles: &'a Profiles,
    pub projects: &'a [Arc<Project>],
    pub accounts: &'a [Account],
    pub workflows: &'a Workflows,
}

pub(super) fn check(
    source: &Source,
    tables: BTreeMap<String, Table>,
    context: &Context,
) -> Result<BTreeMap<ChatId, Room>, Error> {
    let mut rooms = BTreeMap::new();
    for (name, table) in tables {
        let chat = context
            .find_chat(&table.chat, &rooms)
            .map_err(|problem| source.error(format!("rooms.{name}.chat"), problem))?;
        let room = check_room(source, &name, table, context)?;
        rooms.insert(chat, room);
    }
    Ok(rooms)
}

fn check_room(source: &Source, name: &str, table: Table, context: &Context) -> Result<Room, Error> {
    let key = |key: &str| format!("rooms.{name}.{key}");
    let bots = context.check_bots(source, &key("bots"), table.bots)?;
    let mut room = Room::new(name.into(), bots);
    room.open = table.open;
    room.threads = table.threads;

    for project in OneOrMany::list(table.project) {
        let project = context
            .find_project(&project)
            .map_err(|problem| source.error(key("project"), problem))?;
        room.projects.push(project);
    }

    if let Some(workflow) = table.workflow {
        let workflow = workflow.to_lowercase();
        if !context.workflows.contains_key(&workflow) {
            let fix = suggest_names(&workflow, context.workflows.keys().map(String::as_str));
            let problem = format!("there is no such workflow. {fix}");
            return Err(source.error(key("workflow"), problem));
        }
        room.workflow = Some(workflow);
    }

    for (role, holder) in table.roles {
        let key = key(&format!("roles.{role}"));
        let holder = context.check_role_holder(source, &key, &holder, &room)?;
        room.roles.insert(role.to_lowercase(), holder);
    }

    if let Some(word) = table.listen {
        let fix = "write \"leads\", \"all\" or \"mentions\"";
        room.listen = ListenMode::parse(&word).ok_or_else(|| source.error(key("listen"), fix))?;
    }
    if let Some(rounds) = table.max_rounds {
        source.check_range(key("max_rounds"), rounds, 1..=MAX_CAP)?;
        room.caps.rounds = rounds;
    }
    if let Some(messages) = table.max_messages {
        source.check_range(key("max_messages"), messages, 1..=MAX_CAP)?;
        room.caps.messages = messages;
    }
    Ok(room)
}

impl Context<'_> {
    /// The chat must be a group that an account can reach and that no earlier room has.
    fn find_chat(&self, id: &str, earlier: &BTreeMap<ChatId, Room>) -> Result<ChatId, String> {
        let Some(chat) = ChatId::parse(id) else {
            let problem = "not a group's id. Send /whoami in the group, and write \
                           \"feishu:oc_…\" or \"telegram:-100…\"";
            return Err(problem.into());
        };
        if let Some(other) = earlier.get(&chat) {
            return Err(format!(
                "rooms.{} has this chat too; remove one",
                other.name
            ));
        }
        let has_account = self
            .accounts
            .iter()
            .any(|account| account.id.platform() == chat.platform());
        if chat.platform() != Platform::Console && !has_account {
            let platform = chat.platform().name();
            return Err(format!(
                "no account can reach it; add a [[{platform}]] entry"
            ));
        }
        Ok(chat)
    }

    fn check_bots(
        &self,
        source: &Source,
        key: &str,
        names: Option<Vec<String>>,
    ) -> Result<Vec<BotId>, Error> {
        let names = names.unwrap_or_else(|| TRIO.map(String::from).into());
        let bots = self.profiles.check_names(source, key, &names)?;
        let distinct: BTreeSet<_> = bots.iter().collect();
        if !(1..=MAX_BOTS).contains(&bots.len()) || distinct.len() != bots.len() {
            let fix = format!("list 1 to {MAX_BOTS} bots, each once, with the coordinator first");
            return Err(source.error(key, fix));
        }
        Ok(bots)
    }

    fn find_project(&self, name: &str) -> Result<Arc<Project>, String> {
        for project in self.projects {
            if project.name.eq_ignore_ascii_case(name) {
                return Ok(project.clone());
            }
        }
        let known = self.projects.iter().map(|project| project.name.as_str());
        let fix = suggest_names(name, known);
        Err(format!("there is no [projects.{name}]. {fix}"))
    }

    /// A role is held by a person, or by one of the room's bots.
    fn check_role_holder(
        &self,
        source: &Source,
        key: &str,
        name: &str,
        room: &Room,
    ) -> Result<Actor, Error> {
        if let Some(person) = PersonId::parse(name) {
            return Ok(Actor::Person(person));
        }
        let bot = self.profiles.check_name(source, key, name)?;
        if !room.bots.contains(&bot) {
            let problem = format!("{bot} is not in this room; add it to `bots`");
            return Err(source.error(key, problem));
        }
        Ok(Actor::Bot(bot))
    }
}
