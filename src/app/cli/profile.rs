//! `botfleet profile`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use toml_edit::{Array, DocumentMut, value};

use crate::api::tools;
use crate::base::random;
use crate::base::secret::redact;
use crate::base::text::{head, printable};
use crate::config::additions::Additions;
use crate::config::{BotId, Config, Env, FILE, Profile, Profiles, TRIO, choose, files};

const APPLY: &str = "If the gateway is running, /reload applies this.";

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
    Create(Box<New>),
    /// Move a bot's folder to profiles/.removed
    Remove { name: String },
}

#[derive(clap::Args)]
struct New {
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

pub fn run(home: &Path, Options { action, json }: Options) -> Result<()> {
    let (data, text) = match action.unwrap_or(Action::List) {
        Action::List => list(&load(home)?)?,
        Action::Show { name } => show(&load(home)?, &name)?,
        Action::Create(new) => create(home, *new)?,
        Action::Remove { name } => remove(home, &name)?,
    };
    let text = if json {
        format!("{:#}", redacted(data))
    } else {
        printable(&redact(&text))
    };
    // A reader such as `head` may have had enough.
    let _ = writeln!(std::io::stdout(), "{}", text.trim_end());
    Ok(())
}

fn load(home: &Path) -> Result<Config> {
    Ok(Config::load(home, &Env::of_process(), &tools::NAMES)?)
}

/// Before JSON's escapes can disguise a secret.
fn redacted(data: Value) -> Value {
    match data {
        Value::String(text) => redact(&text).into(),
        Value::Array(items) => items.into_iter().map(redacted).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(name, field)| (name, redacted(field)))
            .collect(),
        other => other,
    }
}

fn summary(config: &Config, bot: &Profile) -> Result<Value> {
    let origin = match (
        bot.is_built_in,
        Profiles::folder(&config.home, &bot.id)?.exists(),
    ) {
        (true, true) => "overridden",
        (true, false) => "built-in",
        (false, _) => "own",
    };
    Ok(json!({
        "name": bot.id, "origin": origin, "description": bot.description,
        "title": bot.look.title, "emoji": bot.look.emoji, "color": bot.look.color,
        "model": bot.model.name, "model_id": bot.model.model, "runtime": bot.runtime.as_ref().map(|it| &it.name),
        "tools": bot.tools, "roles": bot.roles, "aliases": bot.names[1..], "named_by": naming(config, &bot.id),
    }))
}

/// The keys of `fleet.toml` that name this bot.
fn naming(config: &Config, id: &BotId) -> Vec<String> {
    let mut keys = Vec::new();
    for room in config.rooms.values() {
        keys.extend(
            room.bots
                .contains(id)
                .then(|| format!("rooms.{}.bots", room.name)),
        );
        let roles = room.roles.iter().filter(|(_, bot)| *bot == id);
        keys.extend(roles.map(|(role, _)| format!("rooms.{}.roles.{role}", room.name)));
    }
    let lanes = config
        .board
        .lanes
        .iter()
        .filter(|(_, bots)| bots.contains(id));
    keys.extend(lanes.map(|(lane, _)| format!("lanes.{lane}.bots")));
    let accounts = config
        .accounts
        .iter()
        .filter(|account| account.profile.as_ref() == Some(id));
    keys.extend(accounts.map(|account| format!("{}.profile", account.table)));
    keys
}

fn list(config: &Config) -> Result<(Value, String)> {
    let bots = config
        .profiles
        .iter()
        .map(|bot| summary(config, bot))
        .collect::<Result<Vec<_>>>()?;
    let cells = |bot: &Value| {
        ["name", "origin", "model", "description"].map(|key| plain(&bot[key]).replace('\n', " "))
    };
    let header = ["NAME", "ORIGIN", "MODEL", "DESCRIPTION"].map(String::from);
    let rows: Vec<_> = [header].into_iter().chain(bots.iter().map(cells)).collect();
    let [names, models] = [0, 2].map(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .fold(0, usize::max)
    });
    let line = |[name, origin, model, about]: &[String; 4]| {
        format!(
            "{name:names$}  {origin:10}  {model:models$}  {}\n",
            head(&redact(about), 100)
        )
    };
    Ok((bots.into(), rows.iter().map(line).collect()))
}

fn show(config: &Config, name: &str) -> Result<(Value, String)> {
    let bot = config
        .profiles
        .find(name)
        .ok_or_else(|| unknown(config, name))?;
    let mut data = summary(config, bot)?;
    data["env"] = bot
        .credentials
        .env
        .iter()
        .map(|(name, _)| name.as_str())
        .collect();
    let fields = data.as_object().into_iter().flatten();
    let mut text: String = fields
        .map(|(key, field)| format!("{key:12} {}\n", plain(field)))
        .collect();
    data["skills"] = bot
        .skills
        .iter()
        .map(|it| json!({ "name": it.name, "description": it.description }))
        .collect();
    text += "\nSkills\n";
    text.extend(
        bot.skills
            .iter()
            .map(|skill| format!("- {}: {}\n", skill.name, skill.description)),
    );
    for (key, title, prose) in [
        ("soul", "SOUL.md", &bot.soul),
        ("memory", "MEMORY.md", &bot.memory),
    ] {
        data[key] = prose.as_str().into();
        text.extend((!prose.is_empty()).then(|| format!("\n{title}\n{prose}\n")));
    }
    Ok((data, text))
}

fn plain(field: &Value) -> String {
    match field {
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.as_str().unwrap_or_default().into(),
    }
}

fn unknown(config: &Config, name: &str) -> anyhow::Error {
    anyhow!(
        "there is no bot `{name}`. {}",
        choose(name, config.profiles.iter().map(|bot| bot.id.as_str()))
    )
}

fn create(home: &Path, new: New) -> Result<(Value, String)> {
    let (id, description) = (BotId::new(&new.name), new.description.trim());
    ensure!(
        Profiles::is_name(id.as_str()),
        "a bot's name is up to 32 letters, digits, `_` or `-`, and `_` is not first"
    );
    ensure!(
        !description.is_empty(),
        "--description is empty; say in one line what the bot is for"
    );
    if let Some(other) = load(home)?.profiles.find(id.as_str()) {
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
        None => format!(
            "You are {}. {description}\n",
            new.title.as_deref().unwrap_or(id.as_str())
        ),
    };
    let mut settings = DocumentMut::new();
    settings["description"] = value(description);
    for (key, given) in [
        ("model", new.model),
        ("title", new.title),
        ("emoji", new.emoji),
        ("color", new.color),
    ] {
        settings.extend(given.map(|text| (key, value(text))));
    }
    for (key, given) in [
        ("tools", new.tools),
        ("roles", new.roles),
        ("aliases", new.aliases),
    ] {
        settings.extend((!given.is_empty()).then(|| (key, value(Array::from_iter(given)))));
    }
    let (folder, mut additions) = (Profiles::folder(home, &id)?, Additions::default());
    additions.add(&folder.join("SOUL.md"), soul.as_bytes(), false)?;
    additions.add(
        &folder.join("profile.toml"),
        settings.to_string().as_bytes(),
        false,
    )?;
    load(home).with_context(|| format!("{id} was not created"))?;
    additions.keep();
    let text = format!(
        "Created {id} in {}.\nIts SOUL.md says how it works. To seat it in a group, add it to the \
         room's `bots`.\n{APPLY}",
        folder.display()
    );
    Ok((
        json!({ "name": id, "folder": folder.to_string_lossy() }),
        text,
    ))
}

fn remove(home: &Path, name: &str) -> Result<(Value, String)> {
    // A home that does not load may be mended by removing the very bot that breaks it.
    let before = load(home);
    let id = BotId::new(name);
    if let Ok(config) = &before {
        // An alias is not enough, since it may stand for another bot than the one that is meant.
        config
            .profiles
            .get(&id)
            .ok_or_else(|| unknown(config, name))?;
    }
    let (folder, built_in) = (Profiles::folder(home, &id)?, TRIO.contains(&id.as_str()));
    if !Profiles::is_name(id.as_str()) || !folder.exists() {
        before?;
        bail!(
            "{id} is built in, and this home has no files for it. To keep it out of a room, edit \
             the room's `bots`"
        );
    }
    let keys = before
        .iter()
        .filter(|_| !built_in)
        .flat_map(|config| naming(config, &id))
        .collect::<Vec<_>>();
    ensure!(
        keys.is_empty(),
        "{FILE} still names {id} in {}; take it out there first",
        keys.join(", ")
    );

    let stamp = Timestamp::now().strftime("%Y%m%d-%H%M%S");
    let bin = home.join("profiles/.removed");
    let kept = bin.join(format!("{id}-{stamp}-{:04x}", random::number() as u16));
    let stuck = |from: &Path| format!("{} cannot be moved; check its permissions", from.display());
    fs::create_dir_all(&bin)
        .and_then(|()| fs::rename(&folder, &kept))
        .with_context(|| stuck(&folder))?;
    if let Err(error) = load(home) {
        fs::rename(&kept, &folder).with_context(|| stuck(&kept))?;
        // It stays if it holds other bots.
        let _ = fs::remove_dir(&bin);
        return Err(error.context(format!(
            "{id} was not removed, because the home would not load"
        )));
    }
    let effect = match built_in {
        true => format!(
            "Removed this home's files for {id}. The bot stays, with its built-in settings and \
             SOUL."
        ),
        false => format!(
            "Removed {id}. It also leaves any group that was adopted with /room. Its history is \
             kept."
        ),
    };
    let text = format!(
        "{effect}\nTo undo it, move {} back to {}.\n{APPLY}",
        kept.display(),
        folder.display()
    );
    Ok((
        json!({ "name": id, "built_in": built_in, "moved_to": kept.to_string_lossy() }),
        text,
    ))
}
