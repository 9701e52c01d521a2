//! Reads the files of one bot: its `profile.toml`, its `SOUL.md`, its memory and its skills.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::{Appearance, OPTIONAL_BOTS, Profile, TRIO};
use crate::config::files::{self, PROFILES};
use crate::config::model::DEFAULT_MODEL;
use crate::config::source::{Source, parse_literal};
use crate::config::{
    BotId, Credentials, Env, Error, Language, Models, Runtimes, secrets, skill, suggest_names,
};

/// The emoji counts towards it.
const MAX_TITLE_CHARS: usize = 64;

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

/// `profile.toml` as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::config) struct ProfileFile {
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

/// The parts of the configuration that a profile refers to.
pub(in crate::config) struct Context<'a> {
    pub env: &'a Env,
    pub language: Language,
    pub models: &'a Models,
    pub runtimes: &'a Runtimes,
    pub tools: &'a [&'a str],
}

pub(super) fn load(
    id: &BotId,
    home: &Path,
    folder: &Path,
    context: &Context,
) -> Result<Profile, Error> {
    let source = Source {
        file: folder.join("profile.toml"),
        env: context.env,
    };
    let own_text = files::read(&source.file)?;
    let is_self_contained = is_self_contained(folder, own_text.as_deref())?;
    // People have bots of their own called `dev` or `pm`, which must not take on a role unasked.
    let is_built_in =
        TRIO.contains(&id.as_str()) || (OPTIONAL_BOTS.contains(&id.as_str()) && !is_self_contained);
    let built_in = |name: &str| {
        if !is_built_in {
            return None;
        }
        files::built_in(&PROFILES, &format!("{id}/{name}"))
    };
    let language = context.language.code();

    let layers = [
        built_in("profile.toml"),
        built_in(&format!("profile.{language}.toml")),
        own_text.as_deref(),
    ];
    let layers: Vec<_> = layers.into_iter().flatten().collect();
    let file: ProfileFile = source.parse(&layers)?;

    let built_in_soul = built_in(&format!("SOUL.{language}.md")).or(built_in("SOUL.md"));
    let soul = read_soul(folder, built_in_soul)?;
    if file.description.is_empty() {
        return Err(source.error("description", "empty; say in one line what this bot is for"));
    }
    let tools = file.check_tools(&source, context.tools)?;
    let appearance = file.check_appearance(&source, id)?;
    let names = file.names(id);
    let model_name = file.model.as_deref().unwrap_or(DEFAULT_MODEL);
    let model = context.models.check_name(&source, "model", model_name)?;
    let runtime = match &file.runtime {
        Some(name) => Some(context.runtimes.check_name(&source, name)?),
        None => None,
    };

    let (skills, skill_problems) =
        skill::load(&[home.join("playbooks/skills"), folder.join("skills")]);

    Ok(Profile {
        id: id.clone(),
        description: file.description,
        appearance,
        names,
        roles: file.roles,
        keeps_to_role: file.keeps_to_role,
        is_built_in,
        model: model.clone(),
        runtime,
        tools,
        credentials: Credentials {
            env: secrets::redact_all(file.env),
            files: Vec::new(),
        },
        skills,
        skill_problems,
        soul,
        memory: files::read_prose(&folder.join("MEMORY.md"))?,
        private_memory: files::read_prose(&folder.join("USER.md"))?,
    })
}

/// Whether a folder has all that a bot needs: a `SOUL.md` and a description.
fn is_self_contained(folder: &Path, profile_text: Option<&str>) -> Result<bool, Error> {
    #[derive(Deserialize)]
    struct OnlyDescription {
        description: Option<serde::de::IgnoredAny>,
    }

    if !folder.join("SOUL.md").exists() {
        return Ok(false);
    }
    let file = folder.join("profile.toml");
    let parsed: OnlyDescription = parse_literal(&file, profile_text.unwrap_or_default())?;
    Ok(parsed.description.is_some())
}

fn read_soul(folder: &Path, built_in: Option<&str>) -> Result<String, Error> {
    let file = folder.join("SOUL.md");
    let own = files::read(&file)?;
    let problem = match own.as_deref().or(built_in).map(str::trim) {
        None => "missing; write who this bot is and how it works",
        Some("") => "empty; write who this bot is and how it works",
        Some(soul) => return Ok(soul.to_owned()),
    };
    Err(Error::of_file(&file, problem))
}

impl ProfileFile {
    fn check_tools(&self, source: &Source, known: &[&str]) -> Result<Vec<String>, Error> {
        let tools = self.tools.clone().unwrap_or_else(|| vec!["read".into()]);
        for tool in &tools {
            if !known.contains(&tool.as_str()) {
                let fix = suggest_names(tool, known.iter().copied());
                return Err(source.error("tools", format!("there is no tool `{tool}`. {fix}")));
            }
        }
        Ok(tools)
    }

    fn check_appearance(&self, source: &Source, id: &BotId) -> Result<Appearance, Error> {
        let mut appearance = Appearance::fallback(self.title.as_deref().unwrap_or(id.as_str()));
        if let Some(emoji) = &self.emoji {
            appearance.emoji = emoji.clone();
        }
        let length = appearance.title.chars().count() + appearance.emoji.chars().count();
        if appearance.title.is_empty() || length > MAX_TITLE_CHARS {
            let problem =
                format!("with the emoji it must be 1 to {MAX_TITLE_CHARS} characters long");
            return Err(source.error("title", problem));
        }

        if let Some(name) = &self.color {
            let name = name.to_lowercase();
            let Some((color, dot)) = COLORS.into_iter().find(|(color, _)| *color == name) else {
                let fix = suggest_names(&name, COLORS.map(|(color, _)| color));
                return Err(source.error("color", format!("unknown colour. {fix}")));
            };
            appearance.color = color;
            appearance.dot = dot;
        }
        Ok(appearance)
    }

    fn names(&self, id: &BotId) -> Vec<String> {
        let mut names = vec![id.to_string()];
        for alias in &self.aliases {
            let alias = BotId::new(alias).to_string();
            if !alias.is_empty() {
                names.push(alias);
            }
        }
        names
    }
}
