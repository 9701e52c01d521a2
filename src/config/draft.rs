//! Changes to a home's `fleet.toml` and `.env`. They are checked before they are saved, and keep
//! people's comments.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item, Table};

use super::env::assignment;
use super::{Config, Env, Error, FILE, Language, files};
use crate::base::{random, secret};

/// Nothing is written before [`Draft::save`].
#[derive(Clone)]
pub struct Draft {
    home: PathBuf,
    pub fleet: DocumentMut,
    variables: String,
    /// The comments that end a file with no tables. They may be settings to uncomment, so new
    /// tables go below them.
    notes: String,
}

impl Draft {
    /// The home need not exist.
    pub fn open(home: &Path) -> Result<Self, Error> {
        let file = home.join(FILE);
        let text = files::read(&file)?.unwrap_or_default();
        // That parser's errors never repeat a line, which may hold a secret.
        super::parse_literal::<serde::de::IgnoredAny>(&file, &text)?;
        let mut fleet: DocumentMut = text
            .parse()
            .map_err(|_| Error::new(&file, "", "is not TOML; mend it first"))?;
        let mut notes = String::new();
        if fleet.iter().all(|(_, item)| item.is_value()) {
            notes = fleet.trailing().as_str().unwrap_or_default().into();
            fleet.set_trailing("");
        }
        Ok(Self {
            home: home.into(),
            fleet,
            notes,
            variables: files::read(&home.join(".env"))?.unwrap_or_default(),
        })
    }

    /// The home's language or else the locale's, even while the rest does not check.
    pub fn language(&self, env: &Env) -> Language {
        let tag = self
            .fleet
            .get("language")
            .and_then(Item::as_str)
            .or(env.first(&["LC_ALL", "LC_MESSAGES", "LANG"]));
        tag.and_then(Language::parse).unwrap_or(Language::English)
    }

    /// The table at a path such as `["models", "default"]`, made if it is missing.
    pub fn table(&mut self, path: &[&str]) -> &mut Table {
        path.iter().fold(self.fleet.as_table_mut(), |table, name| {
            let item = table.entry(name).or_insert(Item::None);
            let mut inner = std::mem::take(item).into_table().unwrap_or_default();
            inner.set_implicit(true);
            item.or_insert(Item::Table(inner))
                .as_table_mut()
                .expect("it was just made one")
        })
    }

    /// Puts a secret in `.env`, and returns what stands for it in `fleet.toml`.
    pub fn secret(&mut self, name: &str, value: &str) -> Result<String, Error> {
        let value = value.trim();
        secret::hide(value);
        let lines = [
            format!("{name}={value}"),
            format!("{name}='{value}'"),
            format!("{name}=\"{value}\""),
        ];
        let line = lines.into_iter().find(|line| {
            !value.is_empty()
                && !value.contains(char::is_control)
                && assignment(line) == Some((name, value))
        });
        let line = line.ok_or_else(|| {
            Error::new(
                &self.home.join(".env"),
                name,
                "that is no key; copy it again, as one line",
            )
        })?;
        let others = self
            .variables
            .lines()
            .filter(|old| assignment(old.trim()).is_none_or(|(old, _)| old != name));
        self.variables = others
            .chain([line.as_str()])
            .map(|line| format!("{line}\n"))
            .collect();
        Ok(format!("${{{name}}}"))
    }

    /// If there is just one room and it has no project, it gets this one. Returns whether that was
    /// so.
    pub fn give_only_room(&mut self, config: &Config, project: &str) -> bool {
        let rooms: Vec<_> = config.rooms.values().collect();
        let only = rooms
            .first()
            .filter(|room| rooms.len() == 1 && room.projects.is_empty());
        only.map(|room| self.table(&["rooms", &room.name])["project"] = toml_edit::value(project))
            .is_some()
    }

    fn text(&self) -> String {
        if self.notes.is_empty() {
            return self.fleet.to_string();
        }
        let [mut keys, mut tables] = [self.fleet.clone(), self.fleet.clone()];
        keys.retain(|_, item| item.is_value());
        tables.retain(|_, item| !item.is_value());
        format!("{keys}{}\n\n{tables}", self.notes.trim_end())
    }

    /// The configuration that saving would give. As always, the process's variables win over those
    /// of `.env`.
    pub fn check(&self, env: &Env, tools: &[&str]) -> Result<Config, Error> {
        Config::read(
            &self.home,
            &self.text(),
            &env.with_text(&self.home.join(".env"), &self.variables)?,
            tools,
        )
    }

    /// Each file is replaced whole or not at all, and `.env` first, so that `fleet.toml` never
    /// names what is missing.
    pub fn save(&self) -> Result<(), Error> {
        let fleet = self.text();
        for (name, text) in [(".env", &self.variables), (FILE, &fleet)]
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
        {
            let file = self.home.join(name);
            replace(&file, text.as_bytes()).map_err(|error| {
                Error::new(
                    &file,
                    "",
                    format!("cannot be written: {error}. Check its permissions"),
                )
            })?;
        }
        Ok(())
    }
}

/// Replaces a file, or the one that it links to, with one that only its owner can read.
pub fn replace(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = &file.canonicalize().unwrap_or_else(|_| file.into());
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(file.with_file_name(""))?;
    let new = file.with_file_name(format!(".new-{}", random::id()));
    let written = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&new)
        .and_then(|mut opened| {
            opened.write_all(bytes)?;
            opened.sync_all()?;
            fs::rename(&new, file)
        });
    written.inspect_err(|_| drop(fs::remove_file(&new)))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::config::tests::BASE;

    #[test]
    fn a_setting_that_is_uncommented_later_is_still_at_the_top() {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join(FILE), "# timezone = 'UTC'\n# [server]").unwrap();
        let mut draft = Draft::open(home.path()).unwrap();
        draft.table(&["board"])["max_parallel"] = toml_edit::value(2);
        draft.fleet["language"] = toml_edit::value("zh");
        assert_eq!(
            draft.text(),
            "language = \"zh\"\n# timezone = 'UTC'\n# [server]\n\n[board]\nmax_parallel = 2\n"
        );
    }

    #[test]
    fn an_edit_keeps_comments_and_puts_the_secret_where_only_its_owner_reads() {
        let home = tempfile::tempdir().unwrap();
        fs::write(home.path().join(FILE), format!("# ours\n{BASE}")).unwrap();
        fs::write(home.path().join(".env"), "# keys\nexport KEY=old\nOTHER=1").unwrap();
        let mut draft = Draft::open(home.path()).unwrap();
        assert!(draft.secret("KEY", "two\nlines").is_err());
        let key = draft.secret("KEY", " new#key ").unwrap();
        draft.table(&["models", "default"])["api_key"] = toml_edit::value(key);
        let config = draft
            .check(&Env::default(), &crate::config::tests::TOOLS)
            .unwrap();
        assert_eq!(
            config
                .models
                .get("default")
                .unwrap()
                .api_key
                .as_ref()
                .unwrap()
                .expose(),
            "new#key"
        );

        draft.save().unwrap();
        let read = |name| fs::read_to_string(home.path().join(name)).unwrap();
        assert!(read(FILE).starts_with("# ours\n") && !read(FILE).contains("new#key"));
        assert_eq!(read(".env"), "# keys\nOTHER=1\nKEY=new#key\n");
        assert_eq!(
            home.path()
                .join(".env")
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o600
        );
    }
}
