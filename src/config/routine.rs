//! The `[[routines]]` tables, and the built-in routines, which start out paused.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::files::{PLAYBOOKS, built_in};
use super::source::{Source, collapse_whitespace};
use super::{
    Account, BotId, ChatId, Error, Language, PersonId, Profiles, Room, Schedule, suggest_names,
};
use crate::base::secret::redact;
use crate::base::text::truncate_end;

/// The limit for those of `fleet.toml`. As many again may be created from chats.
pub const MAX_ROUTINES: usize = 50;
pub const MAX_ROUTINE_PROMPT_CHARS: usize = 8000;
const MAX_TITLE_CHARS: usize = 60;
const BUILT_IN_ROUTINES: [&str; 2] = ["inspection", "report"];

/// What a routine is to do, when, and for whom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoutineSpec {
    pub bot: BotId,
    pub title: String,
    pub schedule: Schedule,
    pub prompt: String,
    pub audience: Option<Audience>,
    pub paused: bool,
}

/// Where a routine's results are sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    /// By its name in `fleet.toml`.
    Room(String),
    Lead(PersonId),
}

/// Where a routine was defined. It keeps its number and its past runs for as long as this stays the
/// same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoutineOrigin {
    /// A built-in routine, by the name of its file.
    #[serde(rename = "shipped")]
    BuiltIn(String),
    /// One of `fleet.toml`, by its name.
    File(String),
    Chat,
}

impl RoutineSpec {
    /// Returns `None` if the prompt is empty or too long. The title defaults to the prompt's first
    /// line.
    pub fn new(bot: BotId, title: &str, schedule: Schedule, prompt: &str) -> Option<Self> {
        let prompt = redact(prompt.trim()).into_owned();
        if !(1..=MAX_ROUTINE_PROMPT_CHARS).contains(&prompt.chars().count()) {
            return None;
        }
        let title = if title.trim().is_empty() {
            prompt.lines().next()?
        } else {
            title
        };
        let title = truncate_end(&collapse_whitespace(&redact(title)), MAX_TITLE_CHARS);
        Some(Self {
            bot,
            title,
            schedule,
            prompt,
            audience: None,
            paused: false,
        })
    }

    pub fn name(&self) -> String {
        format!("[bot:{}] {}", self.bot, self.title)
    }

    /// Splits a name like `[bot:hermes] Report` into the bot and the title.
    pub fn split_name(name: &str) -> Option<(&str, &str)> {
        let (bot, title) = name.trim_start().strip_prefix("[bot:")?.split_once(']')?;
        Some((bot.trim(), title.trim()))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    bot: String,
    #[serde(default)]
    title: String,
    schedule: String,
    prompt: String,
    room: Option<String>,
    direct: Option<String>,
    #[serde(default)]
    paused: bool,
}

/// The parts of the configuration that a routine refers to.
pub(super) struct Context<'a> {
    pub language: Language,
    pub profiles: &'a Profiles,
    pub rooms: &'a BTreeMap<ChatId, Room>,
    pub accounts: &'a [Account],
}

/// Returns the built-in routines, and then the home's own. One of the home replaces a built-in one
/// of the same name.
pub(super) fn check(
    source: &Source,
    tables: Vec<Table>,
    context: &Context,
) -> Result<Vec<(RoutineOrigin, RoutineSpec)>, Error> {
    if tables.len() > MAX_ROUTINES {
        let problem = format!("there may be {MAX_ROUTINES}; remove some");
        return Err(source.error("routines", problem));
    }

    let mut own: Vec<RoutineSpec> = Vec::new();
    for (index, table) in tables.into_iter().enumerate() {
        let spec = table.check(source, &format!("routines[{index}]"), context)?;
        if own.iter().any(|earlier| earlier.name() == spec.name()) {
            let problem = "this bot has that title twice; change one";
            return Err(source.error(format!("routines[{index}].title"), problem));
        }
        own.push(spec);
    }

    let mut routines = Vec::new();
    for name in BUILT_IN_ROUTINES {
        let spec = load_built_in(source, name, context)?;
        let is_replaced = own.iter().any(|other| other.name() == spec.name());
        if !is_replaced {
            routines.push((RoutineOrigin::BuiltIn(name.into()), spec));
        }
    }
    for spec in own {
        routines.push((RoutineOrigin::File(spec.name()), spec));
    }
    Ok(routines)
}

fn load_built_in(source: &Source, name: &str, context: &Context) -> Result<RoutineSpec, Error> {
    let mut files = vec![format!("routines/{name}.toml")];
    if context.language == Language::Chinese {
        files.push(format!("routines/{name}.zh.toml"));
    }
    let layers: Vec<_> = files
        .iter()
        .filter_map(|file| built_in(&PLAYBOOKS, file))
        .collect();
    let table: Table = source.parse(&layers)?;
    table.check(source, name, context)
}

impl Table {
    fn check(self, source: &Source, table: &str, context: &Context) -> Result<RoutineSpec, Error> {
        let key = |key: &str| format!("{table}.{key}");
        let bot = context.profiles.check_name(source, key("bot"), &self.bot)?;
        let schedule = Schedule::parse(&self.schedule)
            .map_err(|error| source.error(key("schedule"), error))?;
        let audience = match (self.room, self.direct) {
            (Some(_), Some(_)) => {
                return Err(source.error(key("direct"), "it has a `room` too; remove one"));
            }
            (Some(name), None) => {
                let audience = context.room_audience(&name, &bot);
                Some(audience.map_err(|problem| source.error(key("room"), problem))?)
            }
            (None, Some(id)) => {
                let audience = context.lead_audience(&id);
                Some(audience.map_err(|problem| source.error(key("direct"), problem))?)
            }
            (None, None) => None,
        };

        let Some(spec) = RoutineSpec::new(bot, &self.title, schedule, &self.prompt) else {
            let fix = format!("write 1 to {MAX_ROUTINE_PROMPT_CHARS} characters");
            return Err(source.error(key("prompt"), fix));
        };
        Ok(RoutineSpec {
            audience,
            paused: self.paused,
            ..spec
        })
    }
}

impl Context<'_> {
    fn room_audience(&self, name: &str, bot: &BotId) -> Result<Audience, String> {
        let room = self
            .rooms
            .values()
            .find(|room| room.name.eq_ignore_ascii_case(name));
        let Some(room) = room else {
            let fix = suggest_names(name, self.rooms.values().map(|room| room.name.as_str()));
            return Err(format!("there is no [rooms.{name}]. {fix}"));
        };
        if !room.bots.contains(bot) {
            return Err(format!(
                "{bot} is not in that room; add it to the room's `bots`"
            ));
        }
        Ok(Audience::Room(room.name.clone()))
    }

    /// This cannot check that the person is a lead, since `/claim` records leads in the store.
    fn lead_audience(&self, id: &str) -> Result<Audience, String> {
        let Some(lead) = PersonId::parse(id) else {
            return Err("write a lead's id, like \"feishu:on_…\" or \"telegram:1001\"".into());
        };
        if !self
            .accounts
            .iter()
            .any(|account| account.id.platform() == lead.platform())
        {
            let platform = lead.platform().name();
            return Err(format!(
                "no account can reach them; add a [[{platform}]] entry"
            ));
        }
        Ok(Audience::Lead(lead))
    }
}

#[cfg(test)]
mod tests {
    use crate::config::FLEET_FILE;
    use crate::config::tests::{BASE, load};

    const ROUTINE: &str =
        "[[routines]]\nbot = 'A'\ntitle = 'Look'\nschedule = 'every 1h'\nprompt = 'Look around.'\n";

    fn names(routines: &str, locale: &str) -> Result<Vec<String>, String> {
        let fleet = format!(
            "{BASE}bots = ['hermes', 'a_architect']\n{}",
            routines.replace("'A'", "'A_Architect'")
        );
        let config = load(&[(FLEET_FILE, &fleet)], &[("LANG", locale)])?;
        Ok(config
            .routines
            .iter()
            .map(|(_, spec)| format!("{} {}", spec.name(), spec.paused))
            .collect())
    }

    #[test]
    fn built_in_routines_are_paused_and_replaced_by_own_ones_of_the_same_name() {
        assert_eq!(
            names("", "zh").unwrap(),
            [
                "[bot:a_architect] 每周架构巡检 true",
                "[bot:hermes] 每日看板简报 true"
            ]
        );
        assert_eq!(
            names(
                &ROUTINE.replace("'Look'", "'Weekly architecture inspection'"),
                "en"
            )
            .unwrap(),
            [
                "[bot:hermes] Daily board report true",
                "[bot:a_architect] Weekly architecture inspection false"
            ]
        );
    }

    #[test]
    fn each_mistake_names_its_key_and_the_fix() {
        let cases = [
            (
                ROUTINE.replace("every 1h", "hourly"),
                "`routines[0].schedule`: not a schedule. Write it like \"weekdays at 9am\"",
            ),
            (
                ROUTINE.replace("'A'", "'b_codr'"),
                "Did you mean `b_coder`?",
            ),
            (
                ROUTINE.replace("Look around.", " "),
                "`routines[0].prompt`: write 1 to 8000",
            ),
            (
                format!("{ROUTINE}room = 'devs'"),
                "there is no [rooms.devs]. Did you mean `dev`?",
            ),
            (
                ROUTINE.replace("'A'", "'b_coder'") + "room = 'dev'",
                "b_coder is not in that room",
            ),
            (format!("{ROUTINE}direct = 'Lena'"), "write a lead's id"),
            (
                format!("{ROUTINE}direct = 'telegram:1'"),
                "add a [[telegram]] entry",
            ),
            (
                format!("{ROUTINE}room = 'dev'\ndirect = 'on_1'"),
                "remove one",
            ),
            (ROUTINE.repeat(2), "`routines[1].title`"),
            (ROUTINE.repeat(51), "there may be 50"),
        ];
        for (routines, expected) in cases {
            let error = names(&routines, "en").unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
