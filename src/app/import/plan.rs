//! What an import would add, keep and skip, and the writing of it.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::source::Bot;
use crate::config::additions::Additions;
use crate::config::draft::Draft;
use crate::config::{Env, FILE, files, parse_literal};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Added,
    Same,
    Kept,
    Skipped,
    Warning,
}

pub(super) enum Content {
    Text(String),
    CopyOf(PathBuf),
}

pub struct Plan {
    pub(super) source: PathBuf,
    pub(super) home: PathBuf,
    pub(super) process: Env,
    pub(super) draft: Draft,
    pub(super) files: Vec<(PathBuf, Content)>,
    /// `fleet.toml` before the import.
    original: String,
    /// Those of the home's `.env`, and those that the import adds.
    variables: BTreeMap<String, String>,
    lines: BTreeMap<Section, Vec<String>>,
}

impl Plan {
    pub(super) fn new(source: PathBuf, home: &Path, process: &Env) -> Result<Self> {
        let (draft, saved) = (
            Draft::open(home)?,
            Env::default().with_file(&home.join(".env"))?,
        );
        Ok(Self {
            source,
            home: std::path::absolute(home)?,
            process: process.clone(),
            original: draft.fleet.to_string(),
            draft,
            files: Vec::new(),
            variables: saved
                .iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            lines: BTreeMap::new(),
        })
    }

    fn note(&mut self, section: Section, line: String) {
        let lines = self.lines.entry(section).or_default();
        if !lines.contains(&line) {
            lines.push(line);
        }
    }

    pub(super) fn added(&mut self, what: impl fmt::Display) {
        self.note(Section::Added, what.to_string());
    }

    /// Notes what the home has already.
    pub(super) fn found(&mut self, what: impl fmt::Display, same: bool) {
        let (section, what) = (
            if same { Section::Same } else { Section::Kept },
            what.to_string(),
        );
        // Bots that share something find what this very import adds.
        if !self
            .lines
            .get(&Section::Added)
            .is_some_and(|added| added.contains(&what))
        {
            self.note(section, what);
        }
    }

    pub(super) fn skip(&mut self, bot: &str, what: impl fmt::Display, why: impl fmt::Display) {
        self.note(Section::Skipped, format!("{bot}: {what}: {why}"));
    }

    pub(super) fn warn(&mut self, warning: impl fmt::Display) {
        self.note(Section::Warning, warning.to_string());
    }

    /// A path in the home, as the preview shows it.
    pub(super) fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.home)
            .unwrap_or(path)
            .display()
            .to_string()
    }

    pub(super) fn add_text(&mut self, bot: &Bot, name: &str, text: &str) {
        let file = bot.target.join(name);
        if file.symlink_metadata().is_ok() {
            return self.found(
                self.shown(&file),
                files::read_prose(&file).is_ok_and(|old| old == text.trim()),
            );
        }
        self.added(self.shown(&file));
        self.files
            .push((file, Content::Text(format!("{}\n", text.trim()))));
    }

    /// `fleet.toml` as planned so far.
    pub(super) fn fleet(&self) -> Value {
        parse_literal(&self.home.join(FILE), &self.draft.fleet.to_string()).unwrap_or_default()
    }

    /// The variables that the gateway would see.
    pub(super) fn env(&self) -> Env {
        let saved = self
            .variables
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        saved.chain(self.process.iter()).collect()
    }

    /// A value of [`Self::fleet`] as the gateway would read it, or empty.
    pub(super) fn read(&self, value: &Value) -> String {
        let text = value.as_str().map_or_else(
            || value.as_i64().map(|it| it.to_string()),
            |text| Some(text.into()),
        );
        self.env()
            .expand(text.unwrap_or_default().trim())
            .unwrap_or_default()
    }

    /// Puts a secret in `.env` under `name`, or a numbered one if that means something else, and
    /// returns `${…}`.
    pub(super) fn secret(&mut self, name: &str, value: &str) -> Result<String, String> {
        let is_free = |name: &String| {
            [
                self.variables.get(name).map(String::as_str),
                self.process.get(name),
            ]
            .iter()
            .flatten()
            .all(|it| *it == value)
        };
        let name = name.to_uppercase().replace('-', "_");
        let mut names = [name.clone()]
            .into_iter()
            .chain((2..).map(|number: u32| format!("{name}_{number}")));
        let name = names.find(is_free).unwrap_or_default();
        if !self.variables.contains_key(&name) {
            self.draft
                .secret(&name, value)
                .map_err(|_| "its secret cannot be written to .env; copy it again")?;
            self.variables.insert(name.clone(), value.into());
            self.added(format!(".env: {name}"));
        }
        Ok(format!("${{{name}}}"))
    }

    pub fn is_empty(&self) -> bool {
        !self.lines.contains_key(&Section::Added)
    }

    /// A link in the home may lead into the source, which must not change.
    pub(super) fn check_targets(&self) -> Result<()> {
        let own = [self.home.join(FILE), self.home.join(".env")];
        for target in own.iter().chain(self.files.iter().map(|(file, _)| file)) {
            let real = target
                .ancestors()
                .find_map(|path| path.canonicalize().ok())
                .unwrap_or_default();
            ensure!(
                !real.starts_with(&self.source),
                "{} is inside Hermes's home, which an import never changes. Choose another \
                 --home, or remove the link",
                target.display()
            );
        }
        Ok(())
    }

    pub fn check_model(&self) -> Result<()> {
        ensure!(
            super::models::has_default(self),
            "no model of Hermes's can be used, and this home has none. Export a provider's key, \
             such as DEEPSEEK_API_KEY, or write [models.default] in {}; then import again",
            self.home.join(FILE).display()
        );
        Ok(())
    }

    /// Takes its files back unless the result loads.
    pub fn apply(self, tools: &[&str]) -> Result<()> {
        let mut additions = Additions::default();
        for (file, content) in &self.files {
            match content {
                Content::Text(text) => additions.add(file, text.as_bytes(), false)?,
                Content::CopyOf(original) => {
                    let unreadable = || {
                        format!(
                            "{} cannot be read; check its permissions",
                            original.display()
                        )
                    };
                    let opened = File::open(original).with_context(unreadable)?;
                    additions.add(
                        file,
                        &opened,
                        opened.metadata()?.permissions().mode() & 0o100 != 0,
                    )?;
                }
            }
        }
        self.draft
            .check(&self.process, tools)
            .context("nothing was imported, because the home would not load")?;
        if self.draft.fleet.to_string() != self.original {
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
        for (section, lines) in &self.lines {
            let title = match section {
                Section::Added => "To add",
                Section::Same => "Already here",
                Section::Kept => "Yours differs, and is kept (move it away to get Hermes's)",
                Section::Skipped => "Skipped",
                Section::Warning => "Take care",
            };
            writeln!(formatter, "\n{title}:")?;
            lines
                .iter()
                .try_for_each(|line| writeln!(formatter, "  - {line}"))?;
        }
        writeln!(formatter)
    }
}
