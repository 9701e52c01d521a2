//! Changes to a home's `fleet.toml` and `.env`. They are checked before they are saved, and keep
//! people's comments.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item, Table};

use super::env::parse_env_line;
use super::{Config, ENV_FILE, Env, Error, FLEET_FILE, LOCALE_VARIABLES, Language, files};
use crate::base::{random, secret};

/// An edited copy of both files. Nothing is written before `save`.
#[derive(Clone)]
pub struct ConfigDraft {
    home: PathBuf,
    pub fleet: DocumentMut,
    /// The text of `.env`.
    env_text: String,
    /// The comments that end a file with no tables. They may be settings to uncomment, so new
    /// tables go below them.
    trailing_comments: String,
}

impl ConfigDraft {
    /// The home need not exist.
    pub fn open(home: &Path) -> Result<Self, Error> {
        let file = home.join(FLEET_FILE);
        let text = files::read(&file)?.unwrap_or_default();
        // Syntax errors come from this parser, which never quotes a line that may hold a secret.
        super::parse_literal::<serde::de::IgnoredAny>(&file, &text)?;
        let mut fleet: DocumentMut = text
            .parse()
            .map_err(|_| Error::of_file(&file, "is not TOML; mend it first"))?;

        let mut trailing_comments = String::new();
        let has_tables = fleet.iter().any(|(_, item)| !item.is_value());
        if !has_tables {
            trailing_comments = fleet.trailing().as_str().unwrap_or_default().into();
            fleet.set_trailing("");
        }
        Ok(Self {
            home: home.into(),
            fleet,
            trailing_comments,
            env_text: files::read(&home.join(ENV_FILE))?.unwrap_or_default(),
        })
    }

    /// The home's language or else the locale's, even while the rest of the file is invalid.
    pub fn language(&self, env: &Env) -> Language {
        let configured = self.fleet.get("language").and_then(Item::as_str);
        let tag = configured.or(env.first_set(&LOCALE_VARIABLES));
        tag.and_then(Language::parse).unwrap_or(Language::English)
    }

    /// The table at a path such as `["models", "default"]`, which is created if it is missing.
    pub fn table(&mut self, path: &[&str]) -> &mut Table {
        let mut table = self.fleet.as_table_mut();
        for name in path {
            let item = table.entry(name).or_insert(Item::None);
            let mut inner = std::mem::take(item).into_table().unwrap_or_default();
            inner.set_implicit(true);
            *item = Item::Table(inner);
            table = item.as_table_mut().expect("it was just made one");
        }
        table
    }

    /// Sets a key that takes one text or a list. With no `items`, the key is removed.
    pub fn set_list(&mut self, table: &[&str], key: &str, items: &[String]) {
        let table = self.table(table);
        match items {
            [] => {
                table.remove(key);
            }
            [only] => table[key] = toml_edit::value(only),
            _ => table[key] = toml_edit::value(toml_edit::Array::from_iter(items)),
        }
    }

    /// Puts a secret in `.env`, and returns the `${NAME}` that stands for it in `fleet.toml`.
    pub fn add_secret(&mut self, name: &str, value: &str) -> Result<String, Error> {
        let value = value.trim();
        secret::hide(value);
        let Some(new_line) = format_env_line(name, value) else {
            let problem = "that is no key; copy it again, as one line";
            return Err(Error::new(&self.home.join(ENV_FILE), name, problem));
        };

        let mut text = String::new();
        for line in self.env_text.lines() {
            let is_replaced = parse_env_line(line.trim()).is_some_and(|(other, _)| other == name);
            if !is_replaced {
                text += &format!("{line}\n");
            }
        }
        self.env_text = format!("{text}{new_line}\n");
        Ok(format!("${{{name}}}"))
    }

    /// If there is just one room and it has no project, it gets this one. Returns whether it did.
    pub fn assign_project_to_only_room(&mut self, config: &Config, project: &str) -> bool {
        let rooms: Vec<_> = config.rooms.values().collect();
        let [room] = rooms[..] else { return false };
        if !room.projects.is_empty() {
            return false;
        }
        self.table(&["rooms", &room.name])["project"] = toml_edit::value(project);
        true
    }

    fn fleet_text(&self) -> String {
        if self.trailing_comments.is_empty() {
            return self.fleet.to_string();
        }
        let mut keys = self.fleet.clone();
        keys.retain(|_, item| item.is_value());
        let mut tables = self.fleet.clone();
        tables.retain(|_, item| !item.is_value());
        format!("{keys}{}\n\n{tables}", self.trailing_comments.trim_end())
    }

    /// The configuration that saving would give. As always, the process's variables win over those
    /// of `.env`.
    pub fn check(&self, env: &Env, tools: &[&str]) -> Result<Config, Error> {
        let env = env.with_text(&self.home.join(ENV_FILE), &self.env_text)?;
        Config::parse(&self.home, &self.fleet_text(), &env, tools)
    }

    /// Each file is replaced whole or not at all, and `.env` first, so that `fleet.toml` never
    /// names a variable that is missing.
    pub fn save(&self) -> Result<(), Error> {
        self.save_file(ENV_FILE, &self.env_text)?;
        self.save_file(FLEET_FILE, &self.fleet_text())
    }

    fn save_file(&self, name: &str, text: &str) -> Result<(), Error> {
        if text.is_empty() {
            return Ok(());
        }
        let file = self.home.join(name);
        replace_file(&file, text.as_bytes()).map_err(|error| {
            let problem = format!("cannot be written: {error}. Check its permissions");
            Error::of_file(&file, problem)
        })
    }
}

/// A line for `.env` that reads back as exactly this value, with quotes only if it needs them.
fn format_env_line(name: &str, value: &str) -> Option<String> {
    if value.is_empty() || value.contains(char::is_control) {
        return None;
    }
    let candidates = [
        format!("{name}={value}"),
        format!("{name}='{value}'"),
        format!("{name}=\"{value}\""),
    ];
    candidates
        .into_iter()
        .find(|line| parse_env_line(line) == Some((name, value)))
}

/// Atomically replaces a file, or the one that it links to, with one that only its owner can read.
pub fn replace_file(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = files::canonical_or_same(file);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(file.with_file_name(""))?;

    let temporary = file.with_file_name(format!(".new-{}", random::id()));
    let result = write_private(&temporary, bytes).and_then(|()| fs::rename(&temporary, &file));
    if result.is_err() {
        // The first error is the one to report.
        let _ = fs::remove_file(&temporary);
    }
    result
}

fn write_private(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut opened = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(file)?;
    opened.write_all(bytes)?;
    opened.sync_all()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::config::tests::{BASE, TOOLS};

    #[test]
    fn a_setting_that_is_uncommented_later_is_still_at_the_top() {
        let home = tempfile::tempdir().unwrap();
        fs::write(
            home.path().join(FLEET_FILE),
            "# timezone = 'UTC'\n# [server]",
        )
        .unwrap();
        let mut draft = ConfigDraft::open(home.path()).unwrap();
        draft.table(&["board"])["max_parallel"] = toml_edit::value(2);
        draft.fleet["language"] = toml_edit::value("zh");
        assert_eq!(
            draft.fleet_text(),
            "language = \"zh\"\n# timezone = 'UTC'\n# [server]\n\n[board]\nmax_parallel = 2\n"
        );
    }

    #[test]
    fn an_edit_keeps_comments_and_puts_the_secret_where_only_its_owner_reads() {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join(FLEET_FILE), format!("# ours\n{BASE}")).unwrap();
        fs::write(home.path().join(".env"), "# keys\nexport KEY=old\nOTHER=1").unwrap();
        let mut draft = ConfigDraft::open(home.path()).unwrap();
        assert!(draft.add_secret("KEY", "two\nlines").is_err());
        let key = draft.add_secret("KEY", " new#key ").unwrap();
        draft.table(&["models", "default"])["api_key"] = toml_edit::value(key);
        let config = draft.check(&Env::default(), &TOOLS).unwrap();
        let model = config.models.get("default").unwrap();
        assert_eq!(model.api_key.as_ref().unwrap().expose(), "new#key");

        draft.save().unwrap();
        let read = |name| fs::read_to_string(home.path().join(name)).unwrap();
        assert!(read(FLEET_FILE).starts_with("# ours\n") && !read(FLEET_FILE).contains("new#key"));
        assert_eq!(read(".env"), "# keys\nOTHER=1\nKEY=new#key\n");
        let metadata = home.path().join(".env").metadata().unwrap();
        assert_eq!(metadata.permissions().mode() & 0o777, 0o600);
    }
}
