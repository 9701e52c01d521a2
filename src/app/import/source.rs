//! Hermes's profiles as they lie on disk. What cannot be read is listed as skipped, and the rest
//! goes on.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Plan;
use crate::base::secret;
use crate::config::{BotId, Env, Profiles, TRIO, assignment, files};

const MAX_PROFILES: usize = 100;
const SECRET_ENDINGS: [&str; 4] = ["_KEY", "_TOKEN", "_SECRET", "_PASSWORD"];

pub struct Bot {
    /// Its name in our home.
    pub name: String,
    pub folder: PathBuf,
    pub target: PathBuf,
    pub config: Value,
    /// Its own `.env`.
    own: Env,
    process: Env,
    /// Its own, over the process's.
    pub env: Env,
}

impl Bot {
    pub fn is_built_in(&self) -> bool {
        TRIO.contains(&self.name.as_str())
    }

    /// A scalar of `config.yaml`, with its variables expanded.
    pub fn text(&self, value: &Value) -> Option<String> {
        let text = match value {
            Value::String(text) => self.env.expand(text.trim()).ok()?,
            Value::Number(_) | Value::Bool(_) => value.to_string(),
            _ => return None,
        };
        Some(text).filter(|text| !text.is_empty())
    }

    /// The first of `keys` that `table` has.
    pub fn first(&self, table: &Value, keys: &[&str]) -> Option<String> {
        keys.iter().find_map(|key| self.text(&table[key]))
    }

    /// `hermes config set` puts some variables at the top of `config.yaml`.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.own
            .get(name)
            .map(String::from)
            .or_else(|| self.text(&self.config[name]))
    }

    /// If `key` is not the profile's own but the process's: the address that was exported with it.
    pub fn exported_address(&self, key: &str) -> Option<&str> {
        let holding = self
            .process
            .iter()
            .filter(|(name, value)| *value == key && self.own.get(name).is_none());
        holding
            .filter_map(|(name, _)| {
                self.process
                    .address_of_key(name, &super::providers::siblings(name))
            })
            .min()
    }

    /// Each place in `config.yaml` that may hold a platform's settings.
    pub fn tables(&self, platform: &str) -> impl Iterator<Item = &Value> {
        let places = [
            &self.config["platforms"],
            &self.config["gateway"]["platforms"],
            &self.config,
        ];
        places
            .map(|place| &place[platform])
            .into_iter()
            .flat_map(|table| [table, &table["extra"]])
    }

    /// Such as `FEISHU_APP_ID`, or else `app_id` in Feishu's table.
    pub fn setting(&self, platform: &str, key: &str) -> Option<String> {
        let variable = self.variable(&format!("{platform}_{key}").to_uppercase());
        variable.or_else(|| {
            self.tables(platform)
                .find_map(|table| self.text(&table[key]))
        })
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.own.iter().map(|(name, _)| name)
    }

    /// Empty if there is no such file.
    pub fn read(&self, plan: &mut Plan, name: &str) -> String {
        let file = self.folder.join(name);
        // Opening a pipe would wait for ever.
        let read = if file.is_file() {
            files::read_prose(&file)
        } else {
            Ok(String::new())
        };
        read.inspect_err(|error| plan.skip(&self.name, name, error))
            .unwrap_or_default()
    }

    /// A YAML or JSON file, or null.
    pub fn data(&self, plan: &mut Plan, name: &str) -> Value {
        let parsed = match self.read(plan, name) {
            text if text.is_empty() => return Value::Null,
            text if name.ends_with(".json") => {
                serde_json::from_str(&text).map_err(|error| error.line() as u64)
            }
            text => serde_saphyr::from_str(&text)
                .map_err(|error| error.location().map_or(1, |at| at.line())),
        };
        // The parser's own words may quote a secret.
        let report = |line: &u64| {
            plan.skip(
                &self.name,
                name,
                format!("line {line} is malformed; mend it and import again"),
            )
        };
        parsed.inspect_err(report).unwrap_or_default()
    }
}

pub fn root(given: &Path) -> Result<PathBuf> {
    let fix = "Give the folder that holds Hermes's config.yaml, usually ~/.hermes";
    let root = given
        .canonicalize()
        .with_context(|| format!("{} cannot be opened. {fix}", given.display()))?;
    let has = |name: &str| root.join(name).exists();
    let is_home = !has("fleet.toml") && ["config.yaml", "SOUL.md", "profiles"].into_iter().any(has);
    ensure!(
        is_home,
        "{} is not a home of Hermes Agent. {fix}",
        given.display()
    );
    Ok(root)
}

/// What a folder holds, by name and without what is hidden.
pub fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut all: Vec<_> = all
        .map(|entry| {
            (
                entry.file_name().to_string_lossy().into_owned(),
                entry.path(),
            )
        })
        .collect();
    all.retain(|(name, _)| !name.starts_with('.'));
    all.sort();
    all
}

/// The default profile first.
pub fn bots(plan: &mut Plan) -> Result<Vec<Bot>> {
    let aliases = Profiles::aliases_in(&plan.home)?;
    let named = entries(&plan.source.join("profiles"))
        .into_iter()
        .filter(|(_, folder)| folder.is_dir());
    let mut bots: Vec<Bot> = Vec::new();
    for (given, folder) in [(TRIO[0].into(), plan.source.clone())]
        .into_iter()
        .chain(named)
    {
        let mut id = BotId::new(&given);
        if aliases.contains(&id) {
            id = BotId::new(&format!("hermes_{id}"));
            plan.warn(format!(
                "@{given} already means someone else here, so that profile becomes {id}."
            ));
        }
        let name = id.to_string();
        if !Profiles::is_name(&name) || !name.is_ascii() || bots.iter().any(|bot| bot.name == name)
        {
            let fix = "a name here is unique, and up to 32 letters, digits, `_` or `-`; use \
                       `hermes profile rename`";
            plan.skip(&given, "the whole profile", fix);
        } else if bots.len() == MAX_PROFILES {
            plan.skip(
                &given,
                "the whole profile",
                format!("an import takes {MAX_PROFILES} profiles"),
            );
        } else {
            let (target, env) = (Profiles::folder(&plan.home, &id)?, Env::default());
            bots.push(open(
                plan,
                Bot {
                    name,
                    folder,
                    target,
                    config: Value::Null,
                    own: env.clone(),
                    process: plan.process.clone(),
                    env,
                },
            ));
        }
    }
    Ok(bots)
}

fn open(plan: &mut Plan, bot: Bot) -> Bot {
    let text = bot.read(plan, ".env");
    let lines = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let assignments: Vec<_> = lines.map(assignment).collect();
    if assignments.contains(&None) {
        plan.skip(
            &bot.name,
            "part of .env",
            "only lines like NAME=value are read, with no escaped quote",
        );
    }
    let own: Env = assignments.into_iter().flatten().collect();
    let secrets = own
        .iter()
        .filter(|(name, _)| SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending)));
    secrets.for_each(|(_, value)| secret::hide(value));
    Bot {
        config: bot.data(plan, "config.yaml"),
        env: plan.process.iter().chain(own.iter()).collect(),
        own,
        ..bot
    }
}
