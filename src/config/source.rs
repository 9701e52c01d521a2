//! Reads one TOML file into a type, with variables expanded and with errors that name the file and
//! the key.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use config::{File, FileFormat, Value, ValueKind};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Env, Error, files};
use crate::base::secret;

const SECRET_KEYS: [&str; 6] = [
    "password",
    "api_key",
    "app_secret",
    "token",
    "encrypt_key",
    "verification_token",
];

/// The file that is being read, with the variables that it may refer to.
pub struct Source<'a> {
    pub file: PathBuf,
    pub env: &'a Env,
}

impl Source<'_> {
    pub fn error(&self, key: impl Into<String>, problem: impl Display) -> Error {
        Error::new(&self.file, key, problem)
    }

    pub fn check_range<T>(
        &self,
        key: impl Into<String>,
        number: T,
        range: RangeInclusive<T>,
    ) -> Result<(), Error>
    where
        T: PartialOrd + Display,
    {
        if range.contains(&number) {
            return Ok(());
        }
        let fix = format!("write a number from {} to {}", range.start(), range.end());
        Err(self.error(key, fix))
    }

    pub fn check_seconds(
        &self,
        key: impl Into<String>,
        seconds: u64,
        max_seconds: u64,
    ) -> Result<Duration, Error> {
        if !(1..=max_seconds).contains(&seconds) {
            return Err(self.error(key, format!("write 1 to {max_seconds} seconds")));
        }
        Ok(Duration::from_secs(seconds))
    }

    /// Reads a path as people write it: from `~`, from the root, or from the file's own folder.
    pub fn resolve_path(&self, text: &str) -> PathBuf {
        match (Path::new(text).strip_prefix("~"), self.env.get("HOME")) {
            (Ok(rest), Some(user_home)) => Path::new(user_home).join(rest),
            _ => self.file.with_file_name("").join(text),
        }
    }

    /// The text of the PEM file that `key` names.
    pub fn read_certificates(&self, key: impl Into<String>, file: &str) -> Result<String, Error> {
        let text = files::read(&self.resolve_path(file))?.unwrap_or_default();
        if !text.contains("BEGIN CERTIFICATE") {
            let problem = format!("{file} is missing, or holds no certificate in PEM");
            return Err(self.error(key, problem));
        }
        Ok(text)
    }

    /// Parses several TOML texts as one. Each overrides those before it, key by key.
    pub fn parse<T: DeserializeOwned>(&self, layers: &[&str]) -> Result<T, Error> {
        let mut root = merge_layers(&self.file, layers)?;
        self.expand(&mut root, "")?;
        root.try_deserialize()
            .map_err(|error| Error::from_parser(&self.file, error))
    }

    /// Expands the variables in every string within `value`, whose dotted path is `key`.
    fn expand(&self, value: &mut Value, key: &str) -> Result<(), Error> {
        match &mut value.kind {
            ValueKind::String(text) => {
                *text = self
                    .env
                    .expand(text.trim())
                    .map_err(|problem| self.error(key, problem))?;
                // A secret is registered before any check runs, so that no error repeats it.
                let name = key.rsplit('.').next().unwrap_or_default();
                if SECRET_KEYS.contains(&name) {
                    secret::hide(text);
                }
            }
            ValueKind::Table(table) => {
                for (name, value) in table {
                    self.expand(value, format!("{key}.{name}").trim_start_matches('.'))?;
                }
            }
            ValueKind::Array(items) => {
                for (index, value) in items.iter_mut().enumerate() {
                    self.expand(value, &format!("{key}[{index}]"))?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// The value of a key that takes a list, in which a single item needs no brackets.
#[derive(Deserialize)]
#[serde(untagged, expecting = "write a string or a list of strings")]
pub enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    pub fn into_vec(self) -> Vec<String> {
        match self {
            Self::One(item) => vec![item],
            Self::Many(items) => items,
        }
    }

    /// A key that is left out counts as an empty list.
    pub fn list(given: Option<Self>) -> Vec<String> {
        given.map(Self::into_vec).unwrap_or_default()
    }
}

/// A command, written as one line with a shell's quoting or as a list of words.
#[derive(Deserialize)]
#[serde(untagged, expecting = "write a string or a list of strings")]
pub enum CommandLine {
    Line(String),
    Words(Vec<String>),
}

impl CommandLine {
    /// Returns the program and its arguments. `example` is for the error.
    pub fn split(
        self,
        source: &Source,
        key: String,
        example: &str,
    ) -> Result<(String, Vec<String>), Error> {
        let mut words = match self {
            Self::Line(line) => shlex::split(&line).unwrap_or_default(),
            Self::Words(words) => words,
        };
        if words.first().is_none_or(String::is_empty) {
            let problem = format!("empty, or a quote is not closed; write it like {example:?}");
            return Err(source.error(key, problem));
        }

        let program = words.remove(0);
        let program = if program.contains('/') {
            source.resolve_path(&program).display().to_string()
        } else {
            program
        };
        Ok((program, words))
    }
}

/// Trims a text, and replaces each run of whitespace in it by one space.
pub fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Reads TOML as it stands, without expanding variables.
pub fn parse_literal<T: DeserializeOwned>(file: &Path, text: &str) -> Result<T, Error> {
    merge_layers(file, &[text])?
        .try_deserialize()
        .map_err(|error| Error::from_parser(file, error))
}

fn merge_layers(file: &Path, layers: &[&str]) -> Result<Value, Error> {
    let sources: Vec<_> = layers
        .iter()
        .map(|layer| File::from_str(layer, FileFormat::Toml))
        .collect();
    let merged = config::Config::builder().add_source(sources).build();
    merged
        .map(|merged| merged.cache)
        .map_err(|error| Error::from_parser(file, error))
}
