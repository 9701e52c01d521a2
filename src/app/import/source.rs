//! Reads Hermes's profiles from disk. What cannot be read is listed as skipped, and the import goes
//! on with the rest.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Plan;
use crate::base::secret;
use crate::config::{BotId, Env, Profiles, TRIO, files, parse_env_line};

const MAX_PROFILES: usize = 100;
const SECRET_SUFFIXES: [&str; 4] = ["_KEY", "_TOKEN", "_SECRET", "_PASSWORD"];

/// One profile of Hermes Agent, which becomes one bot.
pub struct HermesProfile {
    /// Its name in our home.
    pub name: String,
    /// Its folder in Hermes's home.
    pub folder: PathBuf,
    /// Its folder in our home.
    pub target: PathBuf,
    /// Its `config.yaml`.
    pub config: Value,
    /// The variables of its `.env`.
    pub own_env: Env,
    pub process_env: Env,
    /// The variables of both. Its own win.
    pub env: Env,
}

impl HermesProfile {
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
        if text.is_empty() { None } else { Some(text) }
    }

    /// The text of the first of `keys` that `table` has.
    pub fn first_text(&self, table: &Value, keys: &[&str]) -> Option<String> {
        keys.iter().find_map(|key| self.text(&table[key]))
    }

    /// Looks in `.env`, and then at the top of `config.yaml`, where `hermes config set` puts some
    /// variables.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.own_env
            .get(name)
            .map(String::from)
            .or_else(|| self.text(&self.config[name]))
    }

    /// Each place in `config.yaml` that may hold a platform's settings.
    pub fn platform_tables(&self, platform: &str) -> impl Iterator<Item = &Value> {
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

    /// Looks for a variable such as `FEISHU_APP_ID`, and then for `app_id` in Feishu's tables.
    pub fn setting(&self, platform: &str, key: &str) -> Option<String> {
        let variable = self.variable(&format!("{platform}_{key}").to_uppercase());
        variable.or_else(|| {
            self.platform_tables(platform)
                .find_map(|table| self.text(&table[key]))
        })
    }

    pub fn variable_names(&self) -> impl Iterator<Item = &str> {
        self.own_env.iter().map(|(name, _)| name)
    }

    /// Reads a file of the profile. The text is empty if it is missing or cannot be read.
    pub fn read_text(&self, plan: &mut Plan, name: &str) -> String {
        let file = self.folder.join(name);
        // Opening a pipe would wait for ever.
        if !file.is_file() {
            return String::new();
        }
        match files::read_prose(&file) {
            Ok(text) => text,
            Err(error) => {
                plan.skip(&self.name, name, error);
                String::new()
            }
        }
    }

    /// Reads a YAML or JSON file of the profile. The value is null if it is missing or malformed.
    pub fn read_data(&self, plan: &mut Plan, name: &str) -> Value {
        let text = self.read_text(plan, name);
        if text.is_empty() {
            return Value::Null;
        }
        // Only an error's line is kept, since the parser's own words may quote a secret.
        let parsed = if name.ends_with(".json") {
            serde_json::from_str(&text).map_err(|error| error.line() as u64)
        } else {
            serde_saphyr::from_str(&text)
                .map_err(|error| error.location().map_or(1, |location| location.line()))
        };
        match parsed {
            Ok(value) => value,
            Err(line) => {
                let reason = format!("line {line} is malformed; mend it and import again");
                plan.skip(&self.name, name, reason);
                Value::Null
            }
        }
    }

    /// Reads `.env` and `config.yaml`, and registers the secrets in `.env` for redaction.
    fn load(&mut self, plan: &mut Plan) {
        let text = self.read_text(plan, ".env");
        let assignments: Vec<_> = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(parse_env_line)
            .collect();
        if assignments.contains(&None) {
            let reason = "only lines like NAME=value are read, with no escaped quote";
            plan.skip(&self.name, "part of .env", reason);
        }
        self.own_env = assignments.into_iter().flatten().collect();

        for (name, value) in self.own_env.iter() {
            if SECRET_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) {
                secret::hide(value);
            }
        }
        self.config = self.read_data(plan, "config.yaml");
        self.env = self.process_env.iter().chain(self.own_env.iter()).collect();
    }
}

/// The items of an array. Any other value has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The items of an array. Any other value counts as a list of one.
pub fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        single => std::slice::from_ref(single),
    }
}

/// Returns the canonical path of `given`, if it is a home of Hermes Agent.
pub fn resolve_root(given: &Path) -> Result<PathBuf> {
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

/// Returns the name and path of all that a folder holds and is not hidden, sorted by name.
pub fn list_folder(folder: &Path) -> Vec<(String, PathBuf)> {
    let Ok(entries) = std::fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut listed = Vec::new();
    for entry in entries.flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') {
            listed.push((name, entry.path()));
        }
    }
    listed.sort();
    listed
}

/// Reads every profile. The first is Hermes's default profile, whose folder is the home itself.
pub fn read_profiles(plan: &mut Plan) -> Result<Vec<HermesProfile>> {
    let aliases = Profiles::taken_aliases(&plan.home)?;
    let mut folders = list_folder(&plan.source.join("profiles"));
    folders.retain(|(_, folder)| folder.is_dir());
    folders.insert(0, (TRIO[0].into(), plan.source.clone()));

    let mut bots: Vec<HermesProfile> = Vec::new();
    for (hermes_name, folder) in folders {
        let mut id = BotId::new(&hermes_name);
        if aliases.contains(&id) {
            id = BotId::new(&format!("hermes_{id}"));
            plan.warn(format!(
                "@{hermes_name} already means someone else here, so that profile becomes {id}."
            ));
        }

        let name = id.to_string();
        let is_taken = bots.iter().any(|bot| bot.name == name);
        if !Profiles::is_valid_name(&name) || !name.is_ascii() || is_taken {
            let reason = "a name here is unique, and up to 32 letters, digits, `_` or `-`; use \
                          `hermes profile rename`";
            plan.skip(&hermes_name, "the whole profile", reason);
            continue;
        }
        if bots.len() == MAX_PROFILES {
            let reason = format!("an import takes {MAX_PROFILES} profiles");
            plan.skip(&hermes_name, "the whole profile", reason);
            continue;
        }

        let mut bot = HermesProfile {
            name,
            folder,
            target: Profiles::folder(&plan.home, &id)?,
            config: Value::Null,
            own_env: Env::default(),
            process_env: plan.process_env.clone(),
            env: Env::default(),
        };
        bot.load(plan);
        bots.push(bot);
    }
    Ok(bots)
}
