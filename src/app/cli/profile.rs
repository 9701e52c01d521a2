//! `botfleet profile` lists, shows, creates and removes bots.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use toml_edit::{Array, DocumentMut, value};

use super::terminal;
use crate::api::tools;
use crate::base::random;
use crate::base::secret::redact;
use crate::base::text::{printable, truncate_end};
use crate::config::additions::Additions;
use crate::config::{
    BotId, Config, Env, FLEET_FILE, Profile, Profiles, TRIO, files, suggest_names,
};

const RELOAD_HINT: &str = "If the gateway is running, /reload applies this.";
const MAX_LISTED_DESCRIPTION_CHARS: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the bots (the default)
    List,
    /// Show one bot's settings, skills, SOUL and memory
    Show { name: String },
    /// Make a new bot
    Create(Box<NewProfile>),
    /// Move a bot's folder to profiles/.removed
    Remove { name: String },
}

#[derive(clap::Args)]
struct NewProfile {
    /// Up to 32 letters, digits, `_` or `-`
    name: String,
    /// One line that tells its teammates what it is for
    #[arg(long, value_name = "TEXT")]
    description: String,
    /// A file that says who it is and how it works [default: its name and description]
    #[arg(long, value_name = "FILE")]
    soul: Option<PathBuf>,
    /// One of fleet.toml's models
    #[arg(long)]
    model: Option<String>,
    /// The header of its cards
    #[arg(long)]
    title: Option<String>,
    /// Shown before the title
    #[arg(long)]
    emoji: Option<String>,
    /// The colour of its cards
    #[arg(long)]
    color: Option<String>,
    /// Such as read,terminal [default: read]
    #[arg(long, value_delimiter = ',')]
    tools: Vec<String>,
    /// Its parts in workflows
    #[arg(long, value_delimiter = ',')]
    roles: Vec<String>,
    /// More names to mention it by
    #[arg(long, value_delimiter = ',')]
    aliases: Vec<String>,
}

/// What an action prints, with `--json` and without.
struct Output {
    json: Value,
    text: String,
}

pub fn run(home: &Path, Options { action, json }: Options) -> Result<()> {
    let output = match action.unwrap_or(Action::List) {
        Action::List => list(&load_config(home)?)?,
        Action::Show { name } => show(&load_config(home)?, &name)?,
        Action::Create(new) => create(home, *new)?,
        Action::Remove { name } => remove(home, &name)?,
    };
    let text = if json {
        format!("{:#}", redact_json(output.json))
    } else {
        printable(&redact(&output.text))
    };
    terminal::write(&format!("{}\n", text.trim_end()));
    Ok(())
}

fn load_config(home: &Path) -> Result<Config> {
    Ok(Config::load(home, &Env::from_process(), &tools::NAMES)?)
}

/// Redacts each string before it is serialised, since JSON's escapes could disguise a secret.
fn redact_json(data: Value) -> Value {
    match data {
        Value::String(text) => redact(&text).into(),
        Value::Array(items) => items.into_iter().map(redact_json).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(name, field)| (name, redact_json(field)))
            .collect(),
        other => other,
    }
}

fn summarize(config: &Config, bot: &Profile) -> Result<Value> {
    let has_folder = Profiles::folder(&config.home, &bot.id)?.exists();
    let origin = if !bot.is_built_in {
        "own"
    } else if has_folder {
        "overridden"
    } else {
        "built-in"
    };
    Ok(json!({
        "name": bot.id,
        "origin": origin,
        "description": bot.description,
        "title": bot.appearance.title,
        "emoji": bot.appearance.emoji,
        "color": bot.appearance.color,
        "model": bot.model.name,
        "model_id": bot.model.model,
        "runtime": bot.runtime.as_ref().map(|runtime| &runtime.name),
        "tools": bot.tools,
        "roles": bot.roles,
        "aliases": bot.names[1..],
        "named_by": referencing_keys(config, &bot.id),
    }))
}

/// The keys of `fleet.toml` that name this bot.
fn referencing_keys(config: &Config, id: &BotId) -> Vec<String> {
    let mut keys = Vec::new();
    for room in config.rooms.values() {
        if room.bots.contains(id) {
            keys.push(format!("rooms.{}.bots", room.name));
        }
        for (role, holder) in &room.roles {
            if holder.as_bot() == Some(id) {
                keys.push(format!("rooms.{}.roles.{role}", room.name));
            }
        }
    }
    for (lane, bots) in &config.board.lanes {
        if bots.contains(id) {
            keys.push(format!("lanes.{lane}.bots"));
        }
    }
    for account in &config.accounts {
        if account.profile.as_ref() == Some(id) {
            keys.push(format!("{}.profile", account.table));
        }
    }
    keys
}

fn list(config: &Config) -> Result<Output> {
    let mut summaries = Vec::new();
    for bot in config.profiles.iter() {
        summaries.push(summarize(config, bot)?);
    }
    Ok(Output {
        text: format_table(&summaries),
        json: summaries.into(),
    })
}

fn format_table(summaries: &[Value]) -> String {
    let mut rows = vec![["NAME", "ORIGIN", "MODEL", "DESCRIPTION"].map(String::from)];
    for summary in summaries {
        let keys = ["name", "origin", "model", "description"];
        rows.push(keys.map(|key| format_field(&summary[key]).replace('\n', " ")));
    }

    let mut name_width = 0;
    let mut model_width = 0;
    for [name, _, model, _] in &rows {
        name_width = name_width.max(name.chars().count());
        model_width = model_width.max(model.chars().count());
    }

    let mut table = String::new();
    for [name, origin, model, description] in &rows {
        let description = truncate_end(&redact(description), MAX_LISTED_DESCRIPTION_CHARS);
        table += &format!("{name:name_width$}  {origin:10}  {model:model_width$}  {description}\n");
    }
    table
}

fn show(config: &Config, name: &str) -> Result<Output> {
    let Some(bot) = config.profiles.find(name) else {
        return Err(unknown_bot_error(config, name));
    };
    let mut data = summarize(config, bot)?;
    let variables = bot.credentials.env.iter();
    data["env"] = variables.map(|(name, _)| name.as_str()).collect();

    let mut text = String::new();
    for (key, field) in data.as_object().into_iter().flatten() {
        text += &format!("{key:12} {}\n", format_field(field));
    }

    let mut skills = Vec::new();
    text += "\nSkills\n";
    for skill in bot.skills.iter() {
        skills.push(json!({ "name": skill.name, "description": skill.description }));
        text += &format!("- {}: {}\n", skill.name, skill.description);
    }
    data["skills"] = skills.into();

    for (key, title, content) in [
        ("soul", "SOUL.md", &bot.soul),
        ("memory", "MEMORY.md", &bot.memory),
    ] {
        data[key] = content.as_str().into();
        if !content.is_empty() {
            text += &format!("\n{title}\n{content}\n");
        }
    }
    Ok(Output { json: data, text })
}

fn format_field(field: &Value) -> String {
    match field {
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => items
            .iter()
            .map(format_field)
            .collect::<Vec<_>>()
            .join(", "),
        other => other.as_str().unwrap_or_default().into(),
    }
}

fn unknown_bot_error(config: &Config, name: &str) -> anyhow::Error {
    let known = config.profiles.iter().map(|bot| bot.id.as_str());
    anyhow!("there is no bot `{name}`. {}", suggest_names(name, known))
}

fn create(home: &Path, new: NewProfile) -> Result<Output> {
    let id = BotId::new(&new.name);
    let description = new.description.trim();
    ensure!(
        Profiles::is_valid_name(id.as_str()),
        "a bot's name is up to 32 letters, digits, `_` or `-`, and `_` is not first"
    );
    ensure!(
        !description.is_empty(),
        "--description is empty; say in one line what the bot is for"
    );
    if let Some(other) = load_config(home)?.profiles.find(id.as_str()) {
        let file = Profiles::folder(home, &other.id)?.join("profile.toml");
        bail!(
            "@{id} already means the bot {}. Choose another name, or change that bot in {}",
            other.id,
            file.display()
        );
    }

    let soul = match &new.soul {
        Some(file) => files::read(file)?
            .with_context(|| format!("{} does not exist; check --soul", file.display()))?,
        None => {
            let title = new.title.as_deref().unwrap_or(id.as_str());
            format!("You are {title}. {description}\n")
        }
    };
    let settings = profile_toml(new);

    // The files are removed again unless the home loads with them.
    let folder = Profiles::folder(home, &id)?;
    let mut additions = Additions::default();
    additions.add(&folder.join("SOUL.md"), soul.as_bytes(), false)?;
    additions.add(&folder.join("profile.toml"), settings.as_bytes(), false)?;
    load_config(home).with_context(|| format!("{id} was not created"))?;
    additions.keep();

    let text = format!(
        "Created {id} in {}.\nIts SOUL.md says how it works. To seat it in a group, add it to the \
         room's `bots`.\n{RELOAD_HINT}",
        folder.display()
    );
    Ok(Output {
        json: json!({ "name": id, "folder": folder.to_string_lossy() }),
        text,
    })
}

/// The text of a new bot's `profile.toml`.
fn profile_toml(new: NewProfile) -> String {
    let mut settings = DocumentMut::new();
    settings["description"] = value(new.description.trim());
    for (key, text) in [
        ("model", new.model),
        ("title", new.title),
        ("emoji", new.emoji),
        ("color", new.color),
    ] {
        if let Some(text) = text {
            settings[key] = value(text);
        }
    }
    for (key, items) in [
        ("tools", new.tools),
        ("roles", new.roles),
        ("aliases", new.aliases),
    ] {
        if !items.is_empty() {
            settings[key] = value(Array::from_iter(items));
        }
    }
    settings.to_string()
}

fn remove(home: &Path, name: &str) -> Result<Output> {
    // A load error is not fatal yet: removing this very bot may be what fixes the home.
    let loaded = load_config(home);
    let id = BotId::new(name);
    // An alias is not enough, since it may stand for another bot than the one that is meant.
    if let Ok(config) = &loaded
        && config.profiles.get(&id).is_none()
    {
        return Err(unknown_bot_error(config, name));
    }

    let folder = Profiles::folder(home, &id)?;
    if !Profiles::is_valid_name(id.as_str()) || !folder.exists() {
        loaded?;
        bail!(
            "{id} is built in, and this home has no files for it. To keep it out of a room, edit \
             the room's `bots`"
        );
    }

    let is_built_in = TRIO.contains(&id.as_str());
    if !is_built_in && let Ok(config) = &loaded {
        let keys = referencing_keys(config, &id);
        ensure!(
            keys.is_empty(),
            "{FLEET_FILE} still names {id} in {}; take it out there first",
            keys.join(", ")
        );
    }

    let moved_to = move_to_trash(home, &id, &folder)?;
    let effect = if is_built_in {
        format!(
            "Removed this home's files for {id}. The bot stays, with its built-in settings and \
             SOUL."
        )
    } else {
        format!(
            "Removed {id}. It also leaves any group that was adopted with /room. Its history is \
             kept."
        )
    };
    let text = format!(
        "{effect}\nTo undo it, move {} back to {}.\n{RELOAD_HINT}",
        moved_to.display(),
        folder.display()
    );
    let json = json!({
        "name": id,
        "built_in": is_built_in,
        "moved_to": moved_to.to_string_lossy(),
    });
    Ok(Output { json, text })
}

/// Moves a bot's folder into `profiles/.removed`, and returns its new path. If the home does not
/// load without the folder, it is moved back.
fn move_to_trash(home: &Path, id: &BotId, folder: &Path) -> Result<PathBuf> {
    let trash = home.join("profiles/.removed");
    let time = Timestamp::now().strftime("%Y%m%d-%H%M%S");
    let target = trash.join(format!("{id}-{time}-{:04x}", random::number() as u16));
    let cannot_move =
        |from: &Path| format!("{} cannot be moved; check its permissions", from.display());

    fs::create_dir_all(&trash).with_context(|| cannot_move(folder))?;
    fs::rename(folder, &target).with_context(|| cannot_move(folder))?;

    if let Err(error) = load_config(home) {
        fs::rename(&target, folder).with_context(|| cannot_move(&target))?;
        // This fails if the trash holds other bots, and then it should stay.
        let _ = fs::remove_dir(&trash);
        let context = format!("{id} was not removed, because the home would not load");
        return Err(error.context(context));
    }
    Ok(target)
}
