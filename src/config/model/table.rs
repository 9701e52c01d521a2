//! One `[models.<name>]` table as it is written. What it leaves out comes from the preset of its
//! provider and from the environment.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::preset::{PRESETS, Preset};
use super::{Api, Model, PLACEHOLDER_URL, Prices, Vendor, provider_from_env};
use crate::base::secret::Secret;
use crate::config::{Endpoint, Env, Error, Source, suggest_names};

const DEFAULT_CONTEXT_TOKENS: usize = 64_000;
/// Every preset's default model has at least this. More would mostly raise the bill.
const PRESET_CONTEXT_TOKENS: usize = 128_000;
const MIN_CONTEXT_TOKENS: usize = 2048;
/// The fields of a request that the gateway sets, so `extra` must not.
const RESERVED_FIELDS: [&str; 7] = [
    "model",
    "messages",
    "input",
    "system",
    "instructions",
    "tools",
    "stream",
];
const API_NAMES: [(&str, Api); 3] = [
    ("openai", Api::ChatCompletions),
    ("openai-responses", Api::Responses),
    ("anthropic", Api::Anthropic),
];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::config) struct Table {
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
    cache_write: Option<f64>,
    output: f64,
}

impl Table {
    /// The default model of a home without a table: that of a provider whose key is set, or else a
    /// placeholder.
    pub(super) fn from_env(env: &Env) -> Self {
        match provider_from_env(env) {
            Some(provider) => Self {
                provider: Some(provider.into()),
                ..Self::default()
            },
            None => Self {
                base_url: Some(PLACEHOLDER_URL.into()),
                model: Some("none".into()),
                ..Self::default()
            },
        }
    }

    pub(super) fn check(self, source: &Source, name: &str) -> Result<Model, Error> {
        let table_key = format!("models.{name}");
        let error_at = |key: &str| {
            let key = format!("{table_key}.{key}");
            move |problem: String| source.error(key, problem)
        };

        let preset = self.preset().map_err(error_at("provider"))?;
        let api = self.api(preset).map_err(error_at("api"))?;
        let base_url = self
            .base_url(preset, api, source.env)
            .map_err(error_at("base_url"))?;
        let base_url = trim_api_path(base_url, api);
        let endpoint = Endpoint::check(source, &table_key, base_url, self.proxy.as_deref())?;
        let vendor = match preset {
            Some(preset) => preset.vendor,
            None => Vendor::from_url(&endpoint.base_url),
        };

        let model = self.model(preset).map_err(error_at("model"))?;
        // What a preset knows of its default model says nothing about another.
        let model_preset = preset.filter(|preset| preset.model == Some(model));
        let api_key = self
            .api_key(preset, source.env)
            .map_err(error_at("api_key"))?;
        let context = self.context(model_preset).map_err(error_at("context"))?;
        let prices = self.prices().map_err(error_at("prices"))?;
        for field in RESERVED_FIELDS {
            if self.extra.contains_key(field) {
                let problem = "botfleet sets this field itself; remove it";
                return Err(source.error(format!("{table_key}.extra.{field}"), problem));
            }
        }

        Ok(Model {
            name: name.into(),
            model: model.into(),
            api,
            vendor,
            endpoint,
            api_key: api_key.map(|key| Secret::new(key.into())),
            context,
            max_output: self.max_output().map_err(error_at("max_output"))?,
            images: self.images.or_else(|| model_preset?.images),
            prices,
            cache: self.cache.unwrap_or(true),
            extra: self.extra,
            fallback: self.fallback,
        })
    }

    fn preset(&self) -> Result<Option<&'static Preset>, String> {
        let Some(name) = &self.provider else {
            return Ok(None);
        };
        let preset = PRESETS
            .iter()
            .find(|preset| preset.name.eq_ignore_ascii_case(name));
        if preset.is_none() {
            let fix = suggest_names(name, PRESETS.map(|preset| preset.name));
            return Err(format!("unknown provider. {fix}"));
        }
        Ok(preset)
    }

    fn api(&self, preset: Option<&Preset>) -> Result<Api, String> {
        let Some(name) = &self.api else {
            return Ok(preset.map_or(Api::ChatCompletions, |preset| preset.api));
        };
        for (known, api) in API_NAMES {
            if known.eq_ignore_ascii_case(name) {
                return Ok(api);
            }
        }
        let fix = suggest_names(name, API_NAMES.map(|(known, _)| known));
        Err(format!("unknown format. {fix}"))
    }

    fn base_url<'a>(
        &'a self,
        preset: Option<&Preset>,
        api: Api,
        env: &'a Env,
    ) -> Result<&'a str, String> {
        if let Some(base_url) = &self.base_url {
            return Ok(base_url);
        }
        let Some(preset) = preset else {
            return Err("this key is missing; add it, or name a `provider`".into());
        };
        // A key from the environment goes to the address that was exported with it.
        if self.api_key.is_none()
            && let Some(variable) = preset
                .key_variables
                .iter()
                .find(|name| env.get(name).is_some())
            && let Some(relay) = preset.relay_url(env, variable)
        {
            return Ok(relay);
        }
        preset.base_url(api).ok_or_else(|| {
            let provider = preset.name;
            format!("{provider} has no known address for this `api`; add it")
        })
    }

    fn model(&self, preset: Option<&Preset>) -> Result<&str, String> {
        let problem = match (self.model.as_deref(), preset) {
            (Some(""), _) => "empty".into(),
            (Some(model), _) => return Ok(model),
            (None, Some(preset)) => match preset.model {
                Some(model) => return Ok(model),
                None => format!("{} has no default model", preset.name),
            },
            (None, None) => "this key is missing".into(),
        };
        Err(format!(
            "{problem}; write the model's name as the provider spells it"
        ))
    }

    fn api_key<'a>(
        &'a self,
        preset: Option<&Preset>,
        env: &'a Env,
    ) -> Result<Option<&'a str>, String> {
        let variables = preset
            .map(|preset| preset.key_variables)
            .unwrap_or_default();
        let key = match (self.api_key.as_deref(), variables.first()) {
            (Some(""), _) | (None, None) => return Ok(None),
            (Some(key), _) => key,
            (None, Some(variable)) => env.first_set(variables).ok_or_else(|| {
                format!(
                    "the variable {variable} is not set. Export it, add `{variable}=…` to .env in \
                     the home, or write api_key here"
                )
            })?,
        };
        if !key.chars().all(|c| c.is_ascii_graphic()) {
            return Err("holds a space or a character that no key has; copy it again".into());
        }
        Ok(Some(key))
    }

    fn context(&self, model_preset: Option<&Preset>) -> Result<usize, String> {
        let default = match model_preset {
            Some(_) => PRESET_CONTEXT_TOKENS,
            None => DEFAULT_CONTEXT_TOKENS,
        };
        let tokens = self.context.unwrap_or(default);
        if tokens < MIN_CONTEXT_TOKENS {
            return Err(format!(
                "too small; write the model's window in tokens, {MIN_CONTEXT_TOKENS} or more"
            ));
        }
        Ok(tokens)
    }

    fn max_output(&self) -> Result<Option<u32>, String> {
        let Some(tokens) = self.max_output else {
            return Ok(None);
        };
        match u32::try_from(tokens) {
            Ok(tokens @ 1..) => Ok(Some(tokens)),
            _ => Err("write the most tokens of one answer, 1 or more".into()),
        }
    }

    fn prices(&self) -> Result<Option<Prices>, String> {
        let Some(PricesTable {
            input,
            cached,
            cache_write,
            output,
        }) = self.prices
        else {
            return Ok(None);
        };
        let cached = cached.unwrap_or(input / 10.0);
        // Providers that report writes charge a quarter more, or double for an hour's cache.
        let mark = self.extra.get("cache_control");
        let lasts_an_hour = mark.is_some_and(|mark| mark["ttl"] == "1h");
        let cache_write = cache_write.unwrap_or(input * if lasts_an_hour { 2.0 } else { 1.25 });
        for price in [input, cached, cache_write, output] {
            if !(0.0..f64::MAX).contains(&price) {
                return Err("write what a million tokens cost, 0 or more".into());
            }
        }
        Ok(Some(Prices {
            input,
            cached,
            cache_write,
            output,
        }))
    }
}

/// People paste the whole URL, or give Anthropic's base the `/v1` that OpenAI's has.
fn trim_api_path(base_url: &str, api: Api) -> &str {
    let base_url = base_url
        .trim_end_matches('/')
        .trim_end_matches(api.path())
        .trim_end_matches("/audio/transcriptions");
    if api == Api::Anthropic {
        base_url.trim_end_matches("/v1")
    } else {
        base_url
    }
}
