//! `profiles/<name>/`: a bot.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::files::{self, PROFILES};
use super::source::{Source, parse_literal};
use super::{
    BotId, Credentials, Env, Error, Language, Model, Models, Runtime, Runtimes, Skill, choose,
    harness, model, skill,
};

/// The built-in bots, lead first.
pub const TRIO: [&str; 3] = ["hermes", "a_architect", "b_coder"];
/// Built in too, but there only once a room lists them.
const FIVE: [&str; 5] = ["pm", "po", "arch", "dev", "analyst"];
/// Mentions that address the whole room.
pub const TEAM: [&str; 2] = ["team", "团队"];
const LONGEST_NAME: usize = 32;
const LONGEST_TITLE: usize = 64;

/// Feishu's header colours, each with the dot that stands for it on Telegram.
const COLORS: [(&str, &str); 12] = [
    ("purple", "🟣"),
    ("blue", "🔵"),
    ("green", "🟢"),
    ("orange", "🟠"),
    ("yellow", "🟡"),
    ("red", "🔴"),
    ("turquoise", "🩵"),
    ("wathet", "🔷"),
    ("carmine", "🟥"),
    ("violet", "🟪"),
    ("indigo", "🟦"),
    ("grey", "⚪"),
];

#[derive(Debug)]
pub struct Profile {
    pub id: BotId,
    pub description: String,
    pub look: Look,
    /// In lower case, its own name first.
    pub names: Vec<String>,
    pub roles: Vec<String>,
    /// It does another role's work only on a lead's override.
    pub keeps_to_role: bool,
    pub is_built_in: bool,
    pub model: Arc<Model>,
    /// It does the task stages, if there is one.
    pub runtime: Option<Arc<Runtime>>,
    /// Tools and sets of tools.
    pub tools: Vec<String>,
    /// For its commands.
    pub credentials: Credentials,
    pub skills: Vec<Skill>,
    pub soul: String,
    pub memory: String,
    /// Its `USER.md`, which it has only in a lead's direct chat.
    pub private_memory: String,
}

/// What a card shows of its author.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Look {
    pub title: String,
    pub emoji: String,
    pub color: &'static str,
    pub dot: &'static str,
}

impl Look {
    /// For a bot that has no profile, as when it was removed while its last answer was on the way.
    pub fn plain(title: &str) -> Self {
        Self {
            title: title.into(),
            emoji: "🤖".into(),
            color: "turquoise",
            dot: "🩵",
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    description: String,
    title: Option<String>,
    emoji: Option<String>,
    color: Option<String>,
    #[serde(default)]
    aliases: Vec<String>,
    #[serde(default)]
    roles: Vec<String>,
    #[serde(default)]
    keeps_to_role: bool,
    model: Option<String>,
    runtime: Option<String>,
    tools: Option<Vec<String>>,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

/// What a profile is read against.
pub(super) struct Surroundings<'a> {
    pub env: &'a Env,
    pub language: Language,
    pub models: &'a Models,
    pub runtimes: &'a Runtimes,
    pub tools: &'a [&'a str],
}

#[derive(Debug)]
pub struct Profiles(BTreeMap<BotId, Arc<Profile>>);

impl Profiles {
    /// `listed` are the bots that rooms name.
    pub(super) fn load(
        home: &Path,
        listed: Vec<BotId>,
        around: &Surroundings,
    ) -> Result<Self, Error> {
        let mut profiles: BTreeMap<BotId, Arc<Profile>> = BTreeMap::new();
        let mut folders = folders(home)?;
        for id in listed.into_iter().filter(|id| FIVE.contains(&id.as_str())) {
            folders
                .entry(id.clone())
                .or_insert_with(|| home.join("profiles").join(id.as_str()));
        }
        for (id, folder) in &folders {
            let mut profile = load(id, home, folder, around)?;
            // `arch` stands for the trio's architect only while there is no bot of that name.
            profile.names.retain(|name| {
                name == id.as_str()
                    || !FIVE.contains(&&**name)
                    || !folders.contains_key(&BotId::new(name))
            });
            for name in &profile.names {
                let owner = profiles
                    .values()
                    .find(|other| other.names.contains(name))
                    .map(|other| other.id.as_str());
                if let Some(owner) =
                    owner.or_else(|| TEAM.contains(&name.as_str()).then_some("the whole team"))
                {
                    let problem = format!("@{name} already means {owner}; choose another name");
                    return Err(Error::new(&folder.join("profile.toml"), "aliases", problem));
                }
            }
            profiles.insert(id.clone(), Arc::new(profile));
        }
        Ok(Self(profiles))
    }

    /// Whether a folder of this name is read as a bot.
    pub fn is_name(name: &str) -> bool {
        (1..=LONGEST_NAME).contains(&name.chars().count())
            && !name.starts_with('_')
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || "_-".contains(c))
    }

    /// Where a bot's own files are, in whatever case the folder is spelled, or else where they
    /// would be.
    pub fn folder(home: &Path, id: &BotId) -> Result<PathBuf, Error> {
        let root = home.join("profiles");
        Ok(home_folders(&root)?
            .remove(id)
            .unwrap_or_else(|| root.join(id.as_str())))
    }

    /// The mentions that no new bot can be named after. This works on a home that does not load
    /// yet.
    pub fn aliases_in(home: &Path) -> Result<Vec<BotId>, Error> {
        #[derive(Deserialize)]
        struct Names {
            aliases: Option<Vec<String>>,
        }
        let mut taken: Vec<_> = TEAM.map(BotId::new).into();
        for (id, folder) in folders(home)? {
            let file = folder.join("profile.toml");
            let mut aliases = None;
            for text in [
                files::built_in(&PROFILES, &format!("{id}/profile.toml")),
                files::read(&file)?.as_deref(),
            ] {
                aliases = parse_literal::<Names>(&file, text.unwrap_or_default())?
                    .aliases
                    .or(aliases);
            }
            taken.extend(
                aliases
                    .iter()
                    .flatten()
                    .map(|alias| BotId::new(alias))
                    .filter(|alias| *alias != id),
            );
        }
        Ok(taken)
    }

    pub fn get(&self, id: &BotId) -> Option<&Arc<Profile>> {
        self.0.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Profile>> {
        self.0.values()
    }

    /// The bot with this name or alias, in any case and with or without `@`.
    pub fn find(&self, name: &str) -> Option<&Arc<Profile>> {
        let name = BotId::new(name);
        self.iter()
            .find(|profile| profile.names.iter().any(|known| known == name.as_str()))
    }

    pub(super) fn check_name(
        &self,
        source: &Source,
        key: String,
        name: &str,
    ) -> Result<BotId, Error> {
        self.find(name)
            .map(|profile| profile.id.clone())
            .ok_or_else(|| {
                let fix = choose(name, self.0.keys().map(BotId::as_str));
                source.error(
                    key,
                    format!("there is no bot `{name}` (no folder profiles/{name}). {fix}"),
                )
            })
    }
}

fn folders(home: &Path) -> Result<BTreeMap<BotId, PathBuf>, Error> {
    let root = home.join("profiles");
    let mut folders = home_folders(&root)?;
    for name in TRIO {
        folders
            .entry(BotId::new(name))
            .or_insert_with(|| root.join(name));
    }
    Ok(folders)
}

fn home_folders(root: &Path) -> Result<BTreeMap<BotId, PathBuf>, Error> {
    let entries = match std::fs::read_dir(root) {
        Ok(entries) => entries,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        Err(error) => {
            return Err(Error::new(
                root,
                "",
                format!("cannot be read: {error}. Check its permissions"),
            ));
        }
    };
    let mut folders = BTreeMap::new();
    for folder in entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
    {
        let name = folder
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        if name.starts_with(['.', '_']) {
            continue;
        }
        if !Profiles::is_name(&name) {
            return Err(Error::new(
                &folder,
                "",
                "a bot's name is up to 32 letters, digits, `_` or `-`; rename the folder",
            ));
        }
        if let Some(twin) = folders.insert(BotId::new(&name), folder.clone()) {
            return Err(Error::new(
                &folder,
                "",
                format!(
                    "names ignore case, so this is also {}; remove one",
                    twin.display()
                ),
            ));
        }
    }
    Ok(folders)
}

fn load(id: &BotId, home: &Path, folder: &Path, around: &Surroundings) -> Result<Profile, Error> {
    #[derive(Deserialize)]
    struct Described {
        description: Option<serde::de::IgnoredAny>,
    }
    let source = Source {
        file: folder.join("profile.toml"),
        env: around.env,
    };
    let own = files::read(&source.file)?;
    // People have bots of their own called `dev` or `pm`, which must not take on a role unasked.
    let is_whole = folder.join("SOUL.md").exists()
        && parse_literal::<Described>(&source.file, own.as_deref().unwrap_or_default())?
            .description
            .is_some();
    let is_built_in = TRIO.contains(&id.as_str()) || FIVE.contains(&id.as_str()) && !is_whole;
    let built_in =
        |name: &str| files::built_in(&PROFILES, &format!("{id}/{name}")).filter(|_| is_built_in);
    let translated = |stem: &str, extension: &str| {
        built_in(&format!("{stem}.{}.{extension}", around.language.code()))
    };

    let layers: Vec<_> = [
        built_in("profile.toml"),
        translated("profile", "toml"),
        own.as_deref(),
    ]
    .into_iter()
    .flatten()
    .collect();
    let file: File = source.parse(&layers)?;

    let soul_file = folder.join("SOUL.md");
    let soul = files::read(&soul_file)?.or_else(|| {
        translated("SOUL", "md")
            .or(built_in("SOUL.md"))
            .map(String::from)
    });
    let soul = soul.ok_or_else(|| {
        Error::new(
            &soul_file,
            "",
            "missing; write who this bot is and how it works",
        )
    })?;
    if soul.trim().is_empty() {
        return Err(Error::new(
            &soul_file,
            "",
            "empty; write who this bot is and how it works",
        ));
    }
    if file.description.is_empty() {
        return Err(source.error("description", "empty; say in one line what this bot is for"));
    }

    let tools = file.tools.unwrap_or_else(|| vec!["read".into()]);
    if let Some(unknown) = tools
        .iter()
        .find(|tool| !around.tools.contains(&tool.as_str()))
    {
        let fix = choose(unknown, around.tools.iter().copied());
        return Err(source.error("tools", format!("there is no tool `{unknown}`. {fix}")));
    }
    let mut look = Look::plain(file.title.as_deref().unwrap_or(id.as_str()));
    look.emoji = file.emoji.unwrap_or(look.emoji);
    if look.title.is_empty() || look.title.chars().chain(look.emoji.chars()).count() > LONGEST_TITLE
    {
        return Err(source.error("title", "with the emoji it must be 1 to 64 characters long"));
    }
    if let Some(color) = file.color.map(|color| color.to_lowercase()) {
        (look.color, look.dot) = COLORS
            .into_iter()
            .find(|(known, _)| *known == color)
            .ok_or_else(|| {
                source.error(
                    "color",
                    format!(
                        "unknown colour. {}",
                        choose(&color, COLORS.map(|(known, _)| known))
                    ),
                )
            })?;
    }
    let aliases = file
        .aliases
        .iter()
        .map(|alias| BotId::new(alias).to_string())
        .filter(|alias| !alias.is_empty());
    Ok(Profile {
        id: id.clone(),
        description: file.description,
        look,
        names: std::iter::once(id.to_string()).chain(aliases).collect(),
        roles: file.roles,
        keeps_to_role: file.keeps_to_role,
        is_built_in,
        model: around
            .models
            .check_name(
                &source,
                "model".into(),
                file.model.as_deref().unwrap_or(model::DEFAULT),
            )?
            .clone(),
        runtime: file
            .runtime
            .map(|name| around.runtimes.check_name(&source, &name))
            .transpose()?,
        tools,
        credentials: Credentials {
            env: harness::secrets(file.env),
            files: Vec::new(),
        },
        skills: skill::load(&[home.join("playbooks/skills"), folder.join("skills")])?,
        soul: soul.trim().to_owned(),
        memory: files::read_prose(&folder.join("MEMORY.md"))?,
        private_memory: files::read_prose(&folder.join("USER.md"))?,
    })
}
