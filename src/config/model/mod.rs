//! `[models.<name>]`.

mod preset;
#[cfg(test)]
pub mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

use self::preset::{PRESETS, Preset};
pub use self::preset::{Vendor, is_same_server, presets, provider_in};
use super::source::Source;
use super::{Endpoint, Error, choose};
use crate::base::secret::Secret;

pub(super) const DEFAULT: &str = "default";
/// Names that stand for the default model until a home defines them.
const ROLES: [&str; 3] = ["cheap", "strong", "vision"];
const DEFAULT_CONTEXT: usize = 64_000;
/// Every preset's default model has at least this. More would mostly raise the bill.
const PRESET_CONTEXT: usize = 128_000;
const SMALLEST_CONTEXT: usize = 2048;
const OWN_FIELDS: [&str; 7] = [
    "model",
    "messages",
    "input",
    "system",
    "instructions",
    "tools",
    "stream",
];
const APIS: [(&str, Api); 3] = [
    ("openai", Api::ChatCompletions),
    ("openai-responses", Api::Responses),
    ("anthropic", Api::Anthropic),
];

/// A wire format.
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

/// For a million tokens, in any one currency.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    pub input: f64,
    pub cached: f64,
    pub output: f64,
}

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
    /// Whether it can see, if that is known.
    pub images: Option<bool>,
    pub prices: Option<Prices>,
    /// Whether requests carry the fields that ask for prompt caching.
    pub cache: bool,
    /// Added to each request's body.
    pub extra: Map<String, Value>,
    pub fallback: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    provider: Option<String>,
    api: Option<String>,
    base_url: Option<String>,
    model: Option<String>,
    api_key: Option<String>,
    context: Option<usize>,
    max_output: Option<i64>,
    images: Option<bool>,
    prices: Option<PricesTable>,
    cache: Option<bool>,
    proxy: Option<String>,
    #[serde(default)]
    extra: Map<String, Value>,
    fallback: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PricesTable {
    input: f64,
    cached: Option<f64>,
    output: f64,
}

/// Stands in for the address of a model that nobody has chosen.
const UNSET: &str = "http://unset.invalid";

#[derive(Debug)]
pub struct Models(BTreeMap<String, Arc<Model>>);

impl Models {
    pub(super) fn check(source: &Source, tables: BTreeMap<String, Table>) -> Result<Self, Error> {
        let mut models = Self(BTreeMap::new());
        if tables.is_empty() {
            let table = match provider_in(source.env) {
                Some(provider) => Table {
                    provider: Some(provider.into()),
                    ..Table::default()
                },
                None => Table {
                    base_url: Some(UNSET.into()),
                    model: Some("none".into()),
                    ..Table::default()
                },
            };
            return Ok(Self(
                [(DEFAULT.into(), Arc::new(check(source, DEFAULT, table)?))].into(),
            ));
        }
        for (name, table) in tables {
            if models
                .0
                .insert(name.to_lowercase(), Arc::new(check(source, &name, table)?))
                .is_some()
            {
                return Err(source.error(
                    format!("models.{name}"),
                    "defined twice, as names ignore case; rename one",
                ));
            }
        }
        if !models.0.contains_key(DEFAULT) {
            return Err(source.error(
                "models.default",
                "missing. Add [models.default] with provider, or with base_url, model and api_key",
            ));
        }
        for model in models.iter() {
            if let Some(name) = &model.fallback {
                let key = format!("models.{}.fallback", model.name);
                if Arc::ptr_eq(models.check_name(source, key.clone(), name)?, model) {
                    return Err(
                        source.error(key, "a model cannot fall back on itself; name another")
                    );
                }
            }
        }
        Ok(models)
    }

    /// The home names no model yet, so the console asks for one, and nothing may be called.
    pub fn are_unset(&self) -> bool {
        self.iter().all(|model| model.endpoint.base_url == UNSET)
    }

    pub(super) fn check_name(
        &self,
        source: &Source,
        key: String,
        name: &str,
    ) -> Result<&Arc<Model>, Error> {
        self.get(name).ok_or_else(|| {
            let fix = choose(name, self.0.keys().map(String::as_str));
            source.error(key, format!("fleet.toml has no [models.{name}]. {fix}"))
        })
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Model>> {
        let name = name.to_lowercase();
        self.0.get(&name).or_else(|| {
            self.0
                .get(DEFAULT)
                .filter(|_| ROLES.contains(&name.as_str()))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Model>> {
        self.0.values()
    }

    pub fn fallback_of(&self, model: &Model) -> Option<&Arc<Model>> {
        self.get(model.fallback.as_deref()?)
    }
}

fn check(source: &Source, name: &str, table: Table) -> Result<Model, Error> {
    let at = format!("models.{name}");
    let bad = |key: &str, problem: &str| source.error(format!("{at}.{key}"), problem);

    let preset = table
        .provider
        .as_deref()
        .map(find_preset)
        .transpose()
        .map_err(|fix| bad("provider", &fix))?;
    let api = table
        .api
        .as_deref()
        .map(find_api)
        .transpose()
        .map_err(|fix| bad("api", &fix))?;
    let api = api
        .or(preset.map(|preset| preset.api))
        .unwrap_or(Api::ChatCompletions);
    // The variable that a provider's key is taken from, where the table gives none.
    let implied_keys = if table.api_key.is_none() {
        preset.map_or(&[][..], |preset| preset.keys)
    } else {
        &[]
    };
    let key_variable = implied_keys
        .iter()
        .find(|name| source.env.get(name).is_some());
    let relay = key_variable.and_then(|variable| preset?.relay_of(source.env, variable));
    let base_url = table
        .base_url
        .as_deref()
        .or(relay)
        .or_else(|| preset?.base_url(api))
        .ok_or_else(|| match preset {
            Some(preset) => bad(
                "base_url",
                &format!(
                    "{} has no known address for this `api`; add it",
                    preset.name
                ),
            ),
            None => bad(
                "base_url",
                "this key is missing; add it, or name a `provider`",
            ),
        })?;
    let endpoint = Endpoint::check(
        source,
        &at,
        trim_path(base_url, api),
        table.proxy.as_deref(),
    )?;

    let model = table
        .model
        .as_deref()
        .or_else(|| preset?.model)
        .filter(|model| !model.is_empty());
    let model = model.ok_or_else(|| {
        let problem = match preset {
            _ if table.model.is_some() => "empty".into(),
            Some(preset) => format!("{} has no default model", preset.name),
            None => "this key is missing".into(),
        };
        bad(
            "model",
            &format!("{problem}; write the model's name as the provider spells it"),
        )
    })?;
    // What a preset knows of its default model says nothing about another.
    let known = preset.filter(|preset| preset.model == Some(model));

    let api_key = match (table.api_key, preset.map_or(&[][..], |preset| preset.keys)) {
        (None, names @ [usual, ..]) => {
            Some(source.env.first(names).map(String::from).ok_or_else(|| {
                let fix = format!(
                    "Export it, add `{usual}=…` to .env in the home, or write api_key here"
                );
                bad(
                    "api_key",
                    &format!("the variable {usual} is not set. {fix}"),
                )
            })?)
        }
        (given, _) => given.filter(|key| !key.is_empty()),
    };
    if api_key
        .as_ref()
        .is_some_and(|key| !key.chars().all(|c| c.is_ascii_graphic()))
    {
        return Err(bad(
            "api_key",
            "holds a space or a character that no key has; copy it again",
        ));
    }
    let context = table.context.unwrap_or(if known.is_some() {
        PRESET_CONTEXT
    } else {
        DEFAULT_CONTEXT
    });
    if context < SMALLEST_CONTEXT {
        return Err(bad(
            "context",
            "too small; write the model's window in tokens, 2048 or more",
        ));
    }
    let max_output = table.max_output.map(|tokens| {
        let tokens = u32::try_from(tokens).ok().filter(|tokens| *tokens > 0);
        tokens.ok_or_else(|| {
            bad(
                "max_output",
                "write the most tokens of one answer, 1 or more",
            )
        })
    });
    let prices = table.prices.map(
        |PricesTable {
             input,
             cached,
             output,
         }| Prices {
            input,
            cached: cached.unwrap_or(input / 10.0),
            output,
        },
    );
    if prices.is_some_and(|it| {
        [it.input, it.cached, it.output]
            .iter()
            .any(|price| !(0.0..f64::MAX).contains(price))
    }) {
        return Err(bad("prices", "write what a million tokens cost, 0 or more"));
    }
    if let Some(field) = OWN_FIELDS
        .iter()
        .find(|field| table.extra.contains_key(**field))
    {
        return Err(bad(
            &format!("extra.{field}"),
            "botfleet sets this field itself; remove it",
        ));
    }
    Ok(Model {
        name: name.into(),
        model: model.into(),
        api,
        vendor: preset.map_or_else(|| Vendor::at(&endpoint.base_url), |preset| preset.vendor),
        endpoint,
        api_key: api_key.map(Secret::new),
        context,
        max_output: max_output.transpose()?,
        images: table.images.or_else(|| known?.images),
        prices,
        cache: table.cache.unwrap_or(true),
        extra: table.extra,
        fallback: table.fallback,
    })
}

fn find_preset(name: &str) -> Result<&'static Preset, String> {
    let preset = PRESETS
        .iter()
        .find(|preset| preset.name.eq_ignore_ascii_case(name));
    preset.ok_or_else(|| {
        format!(
            "unknown provider. {}",
            choose(name, PRESETS.map(|preset| preset.name))
        )
    })
}

fn find_api(name: &str) -> Result<Api, String> {
    let api = APIS
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))
        .map(|(_, api)| *api);
    api.ok_or_else(|| {
        format!(
            "unknown format. {}",
            choose(name, APIS.map(|(known, _)| known))
        )
    })
}

/// People paste the whole URL, or give Anthropic's base the `/v1` that OpenAI's has.
fn trim_path(base_url: &str, api: Api) -> &str {
    let base_url = base_url.trim_end_matches('/').trim_end_matches(api.path());
    if api == Api::Anthropic {
        base_url.trim_end_matches("/v1")
    } else {
        base_url
    }
}
