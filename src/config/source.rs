//! One TOML file: read into a type, with variables expanded and errors that point into it.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use config::{File, FileFormat, Value, ValueKind};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Env, Error};
use crate::base::secret;

const SECRET_KEYS: [&str; 6] = [
    "password",
    "api_key",
    "app_secret",
    "token",
    "encrypt_key",
    "verification_token",
];

pub struct Source<'a> {
    pub file: PathBuf,
    pub env: &'a Env,
}

impl Source<'_> {
    pub fn error(&self, key: impl Into<String>, problem: impl Display) -> Error {
        Error::new(&self.file, key, problem)
    }

    /// A path as people write it: from `~`, from the root, or from the file's own folder.
    pub fn path(&self, text: &str) -> PathBuf {
        match (Path::new(text).strip_prefix("~"), self.env.get("HOME")) {
            (Ok(rest), Some(user)) => Path::new(user).join(rest),
            _ => self.file.with_file_name("").join(text),
        }
    }

    /// Each layer overrides those before it, key by key.
    pub fn parse<T: DeserializeOwned>(&self, layers: &[&str]) -> Result<T, Error> {
        let mut root = merge(&self.file, layers)?;
        self.expand(&mut root, "")?;
        root.try_deserialize()
            .map_err(|error| Error::from_parser(&self.file, error))
    }

    fn expand(&self, value: &mut Value, key: &str) -> Result<(), Error> {
        match &mut value.kind {
            ValueKind::String(text) => {
                *text = self
                    .env
                    .expand(text.trim())
                    .map_err(|problem| self.error(key, problem))?;
                // Known before anything can fail, so that no error repeats it.
                if key
                    .rsplit('.')
                    .next()
                    .is_some_and(|name| SECRET_KEYS.contains(&name))
                {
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

#[derive(Deserialize)]
#[serde(untagged, expecting = "write a string or a list of strings")]
pub enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    pub fn list(given: Option<Self>) -> Vec<String> {
        match given {
            Some(Self::One(item)) => vec![item],
            Some(Self::Many(items)) => items,
            None => Vec::new(),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "write a string or a list of strings")]
pub enum CommandLine {
    Line(String),
    Words(Vec<String>),
}

impl CommandLine {
    /// The program and its arguments.
    pub fn split(
        self,
        source: &Source,
        key: String,
        example: &str,
    ) -> Result<(String, Vec<String>), Error> {
        let words = match self {
            Self::Line(line) => shlex::split(&line).unwrap_or_default(),
            Self::Words(words) => words,
        };
        let Some((program, arguments)) = words
            .split_first()
            .filter(|(program, _)| !program.is_empty())
        else {
            return Err(source.error(
                key,
                format!("empty, or a quote is not closed; write it like {example:?}"),
            ));
        };
        let program = if program.contains('/') {
            source.path(program).display().to_string()
        } else {
            program.clone()
        };
        Ok((program, arguments.into()))
    }
}

/// Reads TOML as it stands, with no variables.
pub fn parse_literal<T: DeserializeOwned>(file: &Path, text: &str) -> Result<T, Error> {
    merge(file, &[text])?
        .try_deserialize()
        .map_err(|error| Error::from_parser(file, error))
}

fn merge(file: &Path, layers: &[&str]) -> Result<Value, Error> {
    let sources: Vec<_> = layers
        .iter()
        .map(|layer| File::from_str(layer, FileFormat::Toml))
        .collect();
    let merged = config::Config::builder().add_source(sources).build();
    merged
        .map(|merged| merged.cache)
        .map_err(|error| Error::from_parser(file, error))
}
