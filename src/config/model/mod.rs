//! The `[models.<name>]` tables: the language models that the bots call.

mod preset;
mod table;
#[cfg(test)]
pub mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

pub use self::preset::{Vendor, is_same_server, provider_from_env, provider_presets};
pub(super) use self::table::Table;
use super::source::Source;
use super::{Endpoint, Error, suggest_names};
use crate::base::secret::Secret;

pub(super) const DEFAULT_MODEL: &str = "default";
/// The model that transcribes voice messages.
const SPEECH_MODEL: &str = "speech";
/// Names that stand for the default model until a home defines them.
const DEFAULT_MODEL_ALIASES: [&str; 3] = ["cheap", "strong", "vision"];
/// The base URL of the placeholder model in a home that has chosen none.
const PLACEHOLDER_URL: &str = "http://unset.invalid";

/// The format of a provider's requests and responses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    ChatCompletions,
    Responses,
    Anthropic,
}

impl Api {
    /// What follows the base URL.
    pub fn path(self) -> &'static str {
        match self {
            Self::ChatCompletions => "/chat/completions",
            Self::Responses => "/responses",
            Self::Anthropic => "/v1/messages",
        }
    }
}

/// What a million tokens cost, in any one currency.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Prices {
    pub input: f64,
    pub cached: f64,
    pub cache_write: f64,
    pub output: f64,
}

/// The settings of one model.
#[derive(Debug)]
pub struct Model {
    /// Its name in `fleet.toml`.
    pub name: String,
    /// Its name at the provider.
    pub model: String,
    pub api: Api,
    pub vendor: Vendor,
    pub endpoint: Endpoint,
    pub api_key: Option<Secret>,
    /// The size of its window, in tokens.
    pub context: usize,
    /// The most tokens of one answer, reasoning included.
    pub max_output: Option<u32>,
    /// Whether it accepts images, if that is known.
    pub images: Option<bool>,
    pub prices: Option<Prices>,
    /// Whether requests carry the fields that ask for prompt caching.
    pub cache: bool,
    /// Added to each request's body.
    pub extra: Map<String, Value>,
    /// The name of the model to call when this one fails.
    pub fallback: Option<String>,
}

impl Model {
    pub fn is_for_speech(&self) -> bool {
        self.name.eq_ignore_ascii_case(SPEECH_MODEL)
    }

    /// Whether `vendor` serves it, or else a relay does under a model name that has `word` in it.
    pub fn is_made_by(&self, vendor: Vendor, word: &str) -> bool {
        let is_relayed = self.vendor == Vendor::Other && self.model.to_lowercase().contains(word);
        self.vendor == vendor || is_relayed
    }
}

/// A home's models, by their names in lower case. There is always a default one.
#[derive(Debug)]
pub struct Models(BTreeMap<String, Arc<Model>>);

impl Models {
    pub(super) fn check(
        source: &Source,
        mut tables: BTreeMap<String, Table>,
    ) -> Result<Self, Error> {
        if tables.is_empty() {
            tables.insert(DEFAULT_MODEL.into(), Table::from_env(source.env));
        }

        let mut models = Self(BTreeMap::new());
        for (name, table) in tables {
            let model = table.check(source, &name)?;
            let duplicate = models.0.insert(name.to_lowercase(), Arc::new(model));
            if duplicate.is_some() {
                let problem = "defined twice, as names ignore case; rename one";
                return Err(source.error(format!("models.{name}"), problem));
            }
        }
        if !models.0.contains_key(DEFAULT_MODEL) {
            let problem =
                "missing. Add [models.default] with provider, or with base_url, model and api_key";
            return Err(source.error("models.default", problem));
        }
        models.check_fallbacks(source)?;
        Ok(models)
    }

    fn check_fallbacks(&self, source: &Source) -> Result<(), Error> {
        for model in self.iter() {
            let Some(name) = &model.fallback else {
                continue;
            };
            let key = format!("models.{}.fallback", model.name);
            let fallback = self.check_name(source, &key, name)?;
            if Arc::ptr_eq(fallback, model) {
                return Err(source.error(key, "a model cannot fall back on itself; name another"));
            }
        }
        Ok(())
    }

    /// Whether the home names no model yet. The console then asks for one, and none may be called.
    pub fn is_unconfigured(&self) -> bool {
        self.iter()
            .all(|model| model.endpoint.base_url == PLACEHOLDER_URL)
    }

    /// The model that `key` names, or an error that suggests another.
    pub(super) fn check_name(
        &self,
        source: &Source,
        key: &str,
        name: &str,
    ) -> Result<&Arc<Model>, Error> {
        self.get(name).ok_or_else(|| {
            let fix = suggest_names(name, self.0.keys().map(String::as_str));
            source.error(key, format!("fleet.toml has no [models.{name}]. {fix}"))
        })
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Model>> {
        let name = name.to_lowercase();
        if let Some(model) = self.0.get(&name) {
            return Some(model);
        }
        if DEFAULT_MODEL_ALIASES.contains(&name.as_str()) {
            return self.0.get(DEFAULT_MODEL);
        }
        None
    }

    pub fn speech(&self) -> Option<&Arc<Model>> {
        self.0.get(SPEECH_MODEL)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Model>> {
        self.0.values()
    }

    pub fn fallback_of(&self, model: &Model) -> Option<&Arc<Model>> {
        self.get(model.fallback.as_deref()?)
    }
}
