//! The plan of an import: what it would add, keep and skip. Its `Display` is the preview, and
//! [`Plan::apply`] writes it to the home.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use toml_edit::{Item, Table};

use crate::config::additions::Additions;
use crate::config::draft::ConfigDraft;
use crate::config::{Env, FLEET_FILE, files, parse_literal};

const OWNER_EXECUTE_MODE: u32 = 0o100;

/// The sections of the preview, in the order in which they are printed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Added,
    /// The home has the same already.
    Same,
    /// The home has something else in its place, which stays.
    Kept,
    Skipped,
    Warning,
}

/// What a planned file will hold.
pub(super) enum FileContent {
    Text(String),
    CopyOf(PathBuf),
}

/// The changes that an import would make to a home. Nothing is written before [`Plan::apply`].
pub struct Plan {
    /// Hermes's home.
    pub(super) source: PathBuf,
    pub(super) home: PathBuf,
    pub(super) process_env: Env,
    pub(super) draft: ConfigDraft,
    /// The files to create.
    pub(super) files: Vec<(PathBuf, FileContent)>,
    /// `fleet.toml` before the import.
    original_fleet: String,
    /// The variables of the home's `.env`, and those that the import adds.
    variables: BTreeMap<String, String>,
    preview: BTreeMap<Section, Vec<String>>,
}

impl Plan {
    pub(super) fn new(source: PathBuf, home: &Path, process_env: &Env) -> Result<Self> {
        let draft = ConfigDraft::open(home)?;
        let saved = Env::default().with_file(&home.join(".env"))?;
        Ok(Self {
            source,
            home: std::path::absolute(home)?,
            process_env: process_env.clone(),
            original_fleet: draft.fleet.to_string(),
            draft,
            files: Vec::new(),
            variables: saved
                .iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            preview: BTreeMap::new(),
        })
    }

    fn note(&mut self, section: Section, line: String) {
        let lines = self.preview.entry(section).or_default();
        if !lines.contains(&line) {
            lines.push(line);
        }
    }

    pub(super) fn note_added(&mut self, what: impl fmt::Display) {
        self.note(Section::Added, what.to_string());
    }

    /// Notes that the home has something in this place already, and whether it is the same.
    pub(super) fn note_existing(&mut self, what: impl fmt::Display, is_same: bool) {
        let what = what.to_string();
        // When bots share something, the second finds what this very import adds for the first.
        if let Some(added) = self.preview.get(&Section::Added)
            && added.contains(&what)
        {
            return;
        }
        let section = if is_same {
            Section::Same
        } else {
            Section::Kept
        };
        self.note(section, what);
    }

    pub(super) fn skip(&mut self, bot: &str, what: impl fmt::Display, reason: impl fmt::Display) {
        self.note(Section::Skipped, format!("{bot}: {what}: {reason}"));
    }

    pub(super) fn warn(&mut self, warning: impl fmt::Display) {
        self.note(Section::Warning, warning.to_string());
    }

    /// A path in the home, as the preview shows it.
    pub(super) fn display_path(&self, path: &Path) -> String {
        path.strip_prefix(&self.home)
            .unwrap_or(path)
            .display()
            .to_string()
    }

    /// Plans a text file, unless one of that name is there.
    pub(super) fn add_text(&mut self, file: PathBuf, text: &str) {
        let text = text.trim();
        if file.symlink_metadata().is_ok() {
            let is_same = files::read_prose(&file).is_ok_and(|existing| existing == text);
            self.note_existing(self.display_path(&file), is_same);
            return;
        }
        self.note_added(self.display_path(&file));
        self.files
            .push((file, FileContent::Text(format!("{text}\n"))));
    }

    /// Adds a `[[key]]` table to `fleet.toml`.
    pub(super) fn append_table(&mut self, key: &str, table: Table) {
        let item = self.draft.fleet.entry(key).or_insert(Item::None);
        let mut tables = std::mem::take(item)
            .into_array_of_tables()
            .unwrap_or_default();
        tables.push(table);
        *item = Item::ArrayOfTables(tables);
    }

    /// `fleet.toml` as planned so far.
    pub(super) fn fleet(&self) -> Value {
        parse_literal(&self.home.join(FLEET_FILE), &self.draft.fleet.to_string())
            .unwrap_or_default()
    }

    /// The variables that the gateway would see.
    pub(super) fn env(&self) -> Env {
        let saved = self
            .variables
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        saved.chain(self.process_env.iter()).collect()
    }

    /// Returns a value of [`Self::fleet`] as the gateway would read it, with its variables
    /// expanded. The result is empty if that fails.
    pub(super) fn expand(&self, value: &Value) -> String {
        let text = if let Some(number) = value.as_i64() {
            number.to_string()
        } else {
            value.as_str().unwrap_or_default().to_owned()
        };
        self.env().expand(text.trim()).unwrap_or_default()
    }

    /// Puts a secret in `.env`, and returns the `${NAME}` that refers to it. The name gets a number
    /// if `preferred_name` already holds another value.
    pub(super) fn add_secret(
        &mut self,
        preferred_name: &str,
        value: &str,
    ) -> Result<String, String> {
        let base = preferred_name.to_uppercase().replace('-', "_");
        let mut name = base.clone();
        let mut number = 1;
        while self.has_other_value(&name, value) {
            number += 1;
            name = format!("{base}_{number}");
        }

        if !self.variables.contains_key(&name) {
            self.draft
                .add_secret(&name, value)
                .map_err(|_| "its secret cannot be written to .env; copy it again")?;
            self.variables.insert(name.clone(), value.into());
            self.note_added(format!(".env: {name}"));
        }
        Ok(format!("${{{name}}}"))
    }

    fn has_other_value(&self, variable: &str, value: &str) -> bool {
        let saved = self.variables.get(variable);
        let exported = self.process_env.get(variable);
        saved.is_some_and(|saved| saved != value)
            || exported.is_some_and(|exported| exported != value)
    }

    pub fn is_empty(&self) -> bool {
        !self.preview.contains_key(&Section::Added)
    }

    /// Fails if a file would be written inside Hermes's home, as through a link in ours.
    pub(super) fn check_targets(&self) -> Result<()> {
        let config_files = [self.home.join(FLEET_FILE), self.home.join(".env")];
        for target in config_files
            .iter()
            .chain(self.files.iter().map(|(file, _)| file))
        {
            let resolved = target
                .ancestors()
                .find_map(|path| path.canonicalize().ok())
                .unwrap_or_default();
            ensure!(
                !resolved.starts_with(&self.source),
                "{} is inside Hermes's home, which an import never changes. Choose another \
                 --home, or remove the link",
                target.display()
            );
        }
        Ok(())
    }

    /// Fails if the home would have no default model.
    pub fn check_model(&self) -> Result<()> {
        ensure!(
            super::models::has_default(self),
            "no model of Hermes's can be used, and this home has none. Export a provider's key, \
             such as DEEPSEEK_API_KEY, or write [models.default] in {}; then import again",
            self.home.join(FLEET_FILE).display()
        );
        Ok(())
    }

    /// Writes the plan. If the home would not load with it, the new files are removed again.
    pub fn apply(self, tools: &[&str]) -> Result<()> {
        let mut additions = Additions::default();
        for (file, content) in &self.files {
            match content {
                FileContent::Text(text) => additions.add(file, text.as_bytes(), false)?,
                FileContent::CopyOf(source) => {
                    let opened = File::open(source).with_context(|| {
                        format!("{} cannot be read; check its permissions", source.display())
                    })?;
                    let mode = opened.metadata()?.permissions().mode();
                    let is_executable = mode & OWNER_EXECUTE_MODE != 0;
                    additions.add(file, &opened, is_executable)?;
                }
            }
        }

        self.draft
            .check(&self.process_env, tools)
            .context("nothing was imported, because the home would not load")?;
        if self.draft.fleet.to_string() != self.original_fleet {
            self.draft.save()?;
        }
        additions.keep();
        Ok(())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            formatter,
            "From {} into {}",
            self.source.display(),
            self.home.display()
        )?;
        for (section, lines) in &self.preview {
            let title = match section {
                Section::Added => "To add",
                Section::Same => "Already here",
                Section::Kept => "Yours differs, and is kept (move it away to get Hermes's)",
                Section::Skipped => "Skipped",
                Section::Warning => "Take care",
            };
            writeln!(formatter, "\n{title}:")?;
            for line in lines {
                writeln!(formatter, "  - {line}")?;
            }
        }
        writeln!(formatter)
    }
}
