//! The bots of a home. Each is defined by the files in `profiles/<name>/`, which may override those
//! of a built-in bot.

mod file;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(super) use self::file::Context;
#[cfg(test)]
pub(super) use self::file::ProfileFile;
use super::files::{self, PROFILES};
use super::source::{Source, parse_literal};
use super::{BotId, Credentials, Error, Model, Runtime, Skill, suggest_names};

/// The built-in bots that every home has, the coordinator first.
pub const TRIO: [&str; 3] = ["hermes", "a_architect", "b_coder"];
/// The built-in bots that a home has only once a room lists them.
const OPTIONAL_BOTS: [&str; 5] = ["pm", "po", "arch", "dev", "analyst"];
/// What the architect and the coder are called for short, unless a home uses these names itself.
const SHORT_NAMES: [(&str, &str); 2] = [("a_architect", "a"), ("b_coder", "b")];
/// Mentions that address the whole room.
pub const TEAM_MENTIONS: [&str; 2] = ["team", "团队"];
const MAX_NAME_CHARS: usize = 32;

/// One bot: who it is, and what it works with.
#[derive(Debug)]
pub struct Profile {
    pub id: BotId,
    pub description: String,
    pub appearance: Appearance,
    /// The names that mention it, in lower case: its own, and then its aliases.
    pub names: Vec<String>,
    pub roles: Vec<String>,
    /// Whether it does another role's work only on a lead's override.
    pub keeps_to_role: bool,
    pub is_built_in: bool,
    pub model: Arc<Model>,
    /// The coding agent that does its task stages, if it has one.
    pub runtime: Option<Arc<Runtime>>,
    /// Tools and sets of tools.
    pub tools: Vec<String>,
    /// The variables that its commands get.
    pub credentials: Credentials,
    pub skills: Vec<Skill>,
    /// Why some of its skills were left out.
    pub skill_problems: Vec<Error>,
    pub soul: String,
    pub memory: String,
    /// Its `USER.md`, which it sees only in a lead's direct chat.
    pub private_memory: String,
}

/// What a card shows of its author.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Appearance {
    pub title: String,
    pub emoji: String,
    pub color: &'static str,
    pub dot: &'static str,
}

impl Appearance {
    /// For a bot that has no profile, as when it was removed while its last answer was on the way.
    pub fn fallback(title: &str) -> Self {
        Self {
            title: title.into(),
            emoji: "🤖".into(),
            color: "turquoise",
            dot: "🩵",
        }
    }
}

/// All bots of a home.
#[derive(Debug)]
pub struct Profiles(BTreeMap<BotId, Arc<Profile>>);

impl Profiles {
    /// `room_bots` are the bots that rooms list.
    pub(super) fn load(
        home: &Path,
        room_bots: Vec<BotId>,
        context: &Context,
    ) -> Result<Self, Error> {
        let mut folders = folders_with_trio(home)?;
        for id in room_bots {
            if OPTIONAL_BOTS.contains(&id.as_str()) {
                let folder = home.join("profiles").join(id.as_str());
                folders.entry(id).or_insert(folder);
            }
        }

        let mut profiles = Self(BTreeMap::new());
        for (id, folder) in &folders {
            let mut profile = file::load(id, home, folder, context)?;
            // An alias gives way to an optional bot: `arch` stands for the trio's architect only
            // while there is no bot of that name.
            profile.names.retain(|name| {
                let is_optional_bot = OPTIONAL_BOTS.contains(&name.as_str())
                    && folders.contains_key(&BotId::new(name));
                name == id.as_str() || !is_optional_bot
            });
            for name in &profile.names {
                if let Some(owner) = profiles.owner_of_mention(name) {
                    let problem = format!("@{name} already means {owner}; choose another name");
                    return Err(Error::new(&folder.join("profile.toml"), "aliases", problem));
                }
            }
            profiles.0.insert(id.clone(), Arc::new(profile));
        }
        profiles.add_short_names();
        Ok(profiles)
    }

    fn add_short_names(&mut self) {
        for (bot, name) in SHORT_NAMES {
            if self.find(name).is_none()
                && let Some(profile) = self.0.get_mut(&BotId::new(bot)).and_then(Arc::get_mut)
            {
                profile.names.push(name.into());
            }
        }
    }

    /// Whom `@name` addresses, in words for an error.
    fn owner_of_mention(&self, name: &str) -> Option<&str> {
        for profile in self.iter() {
            if profile.names.iter().any(|known| known == name) {
                return Some(profile.id.as_str());
            }
        }
        TEAM_MENTIONS.contains(&name).then_some("the whole team")
    }

    /// Whether a folder of this name is read as a bot.
    pub fn is_valid_name(name: &str) -> bool {
        (1..=MAX_NAME_CHARS).contains(&name.chars().count())
            && !name.starts_with('_')
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || "_-".contains(c))
    }

    /// The folder of a bot's own files, in whatever case it is spelled. If there is none, this is
    /// where it would be.
    pub fn folder(home: &Path, id: &BotId) -> Result<PathBuf, Error> {
        let root = home.join("profiles");
        let existing = existing_folders(&root)?.remove(id);
        Ok(existing.unwrap_or_else(|| root.join(id.as_str())))
    }

    /// The mentions that no new bot can be named after. This works on a home that does not load
    /// yet.
    pub fn taken_aliases(home: &Path) -> Result<Vec<BotId>, Error> {
        let mut taken: Vec<_> = TEAM_MENTIONS.map(BotId::new).into();
        for (id, folder) in folders_with_trio(home)? {
            for alias in read_aliases(&id, &folder)? {
                let alias = BotId::new(&alias);
                if alias != id {
                    taken.push(alias);
                }
            }
        }
        Ok(taken)
    }

    pub fn get(&self, id: &BotId) -> Option<&Arc<Profile>> {
        self.0.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Profile>> {
        self.0.values()
    }

    /// Why skills were left out. One that several bots share is named once.
    pub fn skill_problems(&self) -> BTreeSet<String> {
        let problems = self.iter().flat_map(|profile| &profile.skill_problems);
        problems.map(Error::to_string).collect()
    }

    /// The bot with this name or alias, in any case and with or without `@`.
    pub fn find(&self, name: &str) -> Option<&Arc<Profile>> {
        let name = BotId::new(name);
        self.iter()
            .find(|profile| profile.names.iter().any(|known| known == name.as_str()))
    }

    /// The bot that `key` names, or an error that suggests another.
    pub(super) fn check_name(
        &self,
        source: &Source,
        key: impl Into<String>,
        name: &str,
    ) -> Result<BotId, Error> {
        let Some(profile) = self.find(name) else {
            let fix = suggest_names(name, self.0.keys().map(BotId::as_str));
            let problem = format!("there is no bot `{name}` (no folder profiles/{name}). {fix}");
            return Err(source.error(key, problem));
        };
        Ok(profile.id.clone())
    }

    pub(super) fn check_names(
        &self,
        source: &Source,
        key: &str,
        names: &[String],
    ) -> Result<Vec<BotId>, Error> {
        names
            .iter()
            .map(|name| self.check_name(source, key, name))
            .collect()
    }
}

/// The aliases in a bot's own `profile.toml`, or else in its built-in one. No other key is checked.
fn read_aliases(id: &BotId, folder: &Path) -> Result<Vec<String>, Error> {
    #[derive(Deserialize)]
    struct OnlyAliases {
        aliases: Option<Vec<String>>,
    }

    let file = folder.join("profile.toml");
    let own_text = files::read(&file)?.unwrap_or_default();
    let built_in_text = files::built_in(&PROFILES, &format!("{id}/profile.toml"));
    let built_in: OnlyAliases = parse_literal(&file, built_in_text.unwrap_or_default())?;
    let own: OnlyAliases = parse_literal(&file, &own_text)?;
    Ok(own.aliases.or(built_in.aliases).unwrap_or_default())
}

/// The folders of a home's bots. Those of the trio are included even if they do not exist.
fn folders_with_trio(home: &Path) -> Result<BTreeMap<BotId, PathBuf>, Error> {
    let root = home.join("profiles");
    let mut folders = existing_folders(&root)?;
    for name in TRIO {
        folders
            .entry(BotId::new(name))
            .or_insert_with(|| root.join(name));
    }
    Ok(folders)
}

fn existing_folders(root: &Path) -> Result<BTreeMap<BotId, PathBuf>, Error> {
    let entries = match std::fs::read_dir(root) {
        Ok(entries) => entries,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        Err(error) => return Err(files::read_error(root, &error)),
    };

    let mut folders = BTreeMap::new();
    for entry in entries.flatten() {
        let folder = entry.path();
        let name = files::name_of(&folder);
        if !folder.is_dir() || name.starts_with(['.', '_']) {
            continue;
        }
        if !Profiles::is_valid_name(&name) {
            let problem = "a bot's name is up to 32 letters, digits, `_` or `-`; rename the folder";
            return Err(Error::of_file(&folder, problem));
        }
        let duplicate = folders.insert(BotId::new(&name), folder.clone());
        if let Some(duplicate) = duplicate {
            let duplicate = duplicate.display();
            let problem = format!("names ignore case, so this is also {duplicate}; remove one");
            return Err(Error::of_file(&folder, problem));
        }
    }
    Ok(folders)
}
