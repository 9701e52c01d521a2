//! `[[routines]]`, and the routines that ship switched off.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::files::{PLAYBOOKS, built_in};
use super::source::Source;
use super::{Account, BotId, ChatId, Error, Language, PersonId, Profiles, Room, Schedule, choose};
use crate::base::secret::redact;
use crate::base::text::head;

/// Of `fleet.toml`, and as many again from chats.
pub const MAX_ROUTINES: usize = 50;
pub const LONGEST_PROMPT: usize = 8000;
const LONGEST_TITLE: usize = 60;
const SHIPPED: [&str; 2] = ["inspection", "report"];

/// What a routine is to do, when, and for whom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agenda {
    pub bot: BotId,
    pub title: String,
    pub schedule: Schedule,
    pub prompt: String,
    pub audience: Option<Audience>,
    pub paused: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    /// By its name in `fleet.toml`.
    Room(String),
    Lead(PersonId),
}

/// Whose agenda it is. A routine keeps its number and its past for as long as this stays the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Shipped(String),
    /// By its name.
    File(String),
    Chat,
}

impl Agenda {
    /// `None` if the prompt is empty or too long. With no title, the prompt's first line is one.
    pub fn new(bot: BotId, title: &str, schedule: Schedule, prompt: &str) -> Option<Self> {
        let prompt = redact(prompt.trim()).into_owned();
        let title = if title.trim().is_empty() {
            prompt.lines().next()?
        } else {
            title
        };
        let title = head(
            &redact(title)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            LONGEST_TITLE,
        );
        let fits = (1..=LONGEST_PROMPT).contains(&prompt.chars().count());
        fits.then_some(Self {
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

    /// The bot that a name like `[bot:hermes] Report` begins with, and the rest.
    pub fn split_name(name: &str) -> Option<(&str, &str)> {
        name.trim_start()
            .strip_prefix("[bot:")?
            .split_once(']')
            .map(|(bot, rest)| (bot.trim(), rest.trim()))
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

/// What a routine may name.
pub(super) struct Surroundings<'a> {
    pub language: Language,
    pub profiles: &'a Profiles,
    pub rooms: &'a BTreeMap<ChatId, Room>,
    pub accounts: &'a [Account],
}

/// The shipped ones come first, except those that the home has under the same name.
pub(super) fn check(
    source: &Source,
    tables: Vec<Table>,
    known: &Surroundings,
) -> Result<Vec<(Origin, Agenda)>, Error> {
    if tables.len() > MAX_ROUTINES {
        return Err(source.error(
            "routines",
            format!("there may be {MAX_ROUTINES}; remove some"),
        ));
    }
    let mut own: Vec<(Origin, Agenda)> = Vec::new();
    for (index, table) in tables.into_iter().enumerate() {
        let agenda = table.check(source, &format!("routines[{index}]"), known)?;
        if own
            .iter()
            .any(|(_, earlier)| earlier.name() == agenda.name())
        {
            return Err(source.error(
                format!("routines[{index}].title"),
                "this bot has that title twice; change one",
            ));
        }
        own.push((Origin::File(agenda.name()), agenda));
    }
    let mut all = Vec::new();
    for name in SHIPPED {
        let chinese =
            (known.language == Language::Chinese).then(|| format!("routines/{name}.zh.toml"));
        let files = [format!("routines/{name}.toml")].into_iter().chain(chinese);
        let table: Table = source.parse(
            &files
                .filter_map(|file| built_in(&PLAYBOOKS, &file))
                .collect::<Vec<_>>(),
        )?;
        let agenda = table.check(source, name, known)?;
        if own.iter().all(|(_, other)| other.name() != agenda.name()) {
            all.push((Origin::Shipped(name.into()), agenda));
        }
    }
    all.extend(own);
    Ok(all)
}

impl Table {
    fn check(self, source: &Source, table: &str, known: &Surroundings) -> Result<Agenda, Error> {
        let error = |key: &str, problem: String| source.error(format!("{table}.{key}"), problem);
        let bot = known
            .profiles
            .check_name(source, format!("{table}.bot"), &self.bot)?;
        let schedule =
            Schedule::parse(&self.schedule).map_err(|bad| error("schedule", bad.to_string()))?;
        let audience = match (self.room, self.direct) {
            (Some(_), Some(_)) => {
                return Err(error("direct", "it has a `room` too; remove one".into()));
            }
            (Some(name), None) => Some(
                known
                    .room(&name, &bot)
                    .map_err(|problem| error("room", problem))?,
            ),
            (None, Some(id)) => Some(
                known
                    .lead(&id)
                    .map_err(|problem| error("direct", problem))?,
            ),
            (None, None) => None,
        };
        let agenda = Agenda::new(bot, &self.title, schedule, &self.prompt)
            .ok_or_else(|| error("prompt", format!("write 1 to {LONGEST_PROMPT} characters")))?;
        Ok(Agenda {
            audience,
            paused: self.paused,
            ..agenda
        })
    }
}

impl Surroundings<'_> {
    fn room(&self, name: &str, bot: &BotId) -> Result<Audience, String> {
        let room = self
            .rooms
            .values()
            .find(|room| room.name.eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                let fix = choose(name, self.rooms.values().map(|room| room.name.as_str()));
                format!("there is no [rooms.{name}]. {fix}")
            })?;
        match room.bots.contains(bot) {
            true => Ok(Audience::Room(room.name.clone())),
            false => Err(format!(
                "{bot} is not in that room; add it to the room's `bots`"
            )),
        }
    }

    /// Whether they are a lead shows only in the store, because of `/claim`.
    fn lead(&self, id: &str) -> Result<Audience, String> {
        let lead = PersonId::parse(id)
            .ok_or("write a lead's id, like \"feishu:on_…\" or \"telegram:1001\"")?;
        match self.accounts.iter().any(|account| account.id.0 == lead.0) {
            true => Ok(Audience::Lead(lead)),
            false => Err(format!(
                "no account can reach them; add a [[{}]] entry",
                lead.0.name()
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::config::FILE;
    use crate::config::tests::{BASE, load};

    const ONE: &str =
        "[[routines]]\nbot = 'A'\ntitle = 'Look'\nschedule = 'every 1h'\nprompt = 'Look around.'\n";

    fn names(routines: &str, locale: &str) -> Result<Vec<String>, String> {
        let fleet = format!(
            "{BASE}bots = ['hermes', 'a_architect']\n{}",
            routines.replace("'A'", "'A_Architect'")
        );
        let config = load(&[(FILE, &fleet)], &[("LANG", locale)])?;
        Ok(config
            .routines
            .iter()
            .map(|(_, agenda)| format!("{} {}", agenda.name(), agenda.paused))
            .collect())
    }

    #[test]
    fn two_ship_switched_off_and_a_homes_own_takes_the_place_of_its_namesake() {
        assert_eq!(
            names("", "zh").unwrap(),
            [
                "[bot:a_architect] 每周架构巡检 true",
                "[bot:hermes] 每日看板简报 true"
            ]
        );
        assert_eq!(
            names(
                &ONE.replace("'Look'", "'Weekly architecture inspection'"),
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
                ONE.replace("every 1h", "hourly"),
                "`routines[0].schedule`: not a schedule. Write it like \"0 9 * * 1\"",
            ),
            (ONE.replace("'A'", "'b_codr'"), "Did you mean `b_coder`?"),
            (
                ONE.replace("Look around.", " "),
                "`routines[0].prompt`: write 1 to 8000",
            ),
            (
                format!("{ONE}room = 'devs'"),
                "there is no [rooms.devs]. Did you mean `dev`?",
            ),
            (
                ONE.replace("'A'", "'b_coder'") + "room = 'dev'",
                "b_coder is not in that room",
            ),
            (format!("{ONE}direct = 'Lena'"), "write a lead's id"),
            (
                format!("{ONE}direct = 'telegram:1'"),
                "add a [[telegram]] entry",
            ),
            (format!("{ONE}room = 'dev'\ndirect = 'on_1'"), "remove one"),
            (ONE.repeat(2), "`routines[1].title`"),
            (ONE.repeat(51), "there may be 50"),
        ];
        for (routines, expected) in cases {
            let error = names(&routines, "en").unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
