//! Works out where Hermes would send a model's requests, in which format and with which key.

use reqwest::Url;
use serde_json::Value;

use super::source::{HermesProfile, items};
use crate::base::secret;
use crate::config::is_same_server;

/// A smaller `context_length` is not imported.
const MIN_CONTEXT_TOKENS: i64 = 2048;

/// All that is needed to call one model.
pub struct Connection {
    pub model: String,
    pub api: &'static str,
    pub base_url: String,
    pub key: Option<ApiKey>,
    pub context: Option<i64>,
}

/// A model's key, with a name for the variable that will hold it.
pub struct ApiKey {
    pub variable: String,
    pub secret: String,
}

/// A provider that Hermes knows by name.
struct Provider {
    names: &'static [&'static str],
    base_url: &'static str,
    /// Its key is in `<prefix>_API_KEY`. Its address can be set in `<first prefix>_BASE_URL`.
    prefixes: &'static [&'static str],
}

const OPENROUTER_URL: &str = "https://openrouter.ai/api/v1";
const KIMI_PLAN_URL: &str = "https://api.kimi.com/coding";
const PROVIDERS: [Provider; 12] = [
    Provider {
        names: &["openrouter"],
        base_url: OPENROUTER_URL,
        prefixes: &["OPENROUTER"],
    },
    Provider {
        names: &["openai-api", "openai"],
        base_url: "https://api.openai.com/v1",
        prefixes: &["OPENAI"],
    },
    Provider {
        names: &["anthropic", "claude"],
        base_url: "https://api.anthropic.com",
        prefixes: &["ANTHROPIC"],
    },
    Provider {
        names: &["deepseek"],
        base_url: "https://api.deepseek.com/v1",
        prefixes: &["DEEPSEEK"],
    },
    Provider {
        names: &["gemini", "google"],
        base_url: "https://generativelanguage.googleapis.com/v1beta",
        prefixes: &["GEMINI", "GOOGLE"],
    },
    Provider {
        names: &["zai", "glm", "z-ai", "z.ai", "zhipu"],
        base_url: "https://api.z.ai/api/paas/v4",
        prefixes: &["GLM", "ZAI", "Z_AI"],
    },
    Provider {
        names: &["kimi-coding", "kimi", "moonshot"],
        base_url: "https://api.moonshot.ai/v1",
        prefixes: &["KIMI", "KIMI_CODING"],
    },
    Provider {
        names: &["kimi-coding-cn", "kimi-cn", "moonshot-cn"],
        base_url: "https://api.moonshot.cn/v1",
        prefixes: &["KIMI_CN"],
    },
    Provider {
        names: &["minimax"],
        base_url: "https://api.minimax.io/anthropic",
        prefixes: &["MINIMAX"],
    },
    Provider {
        names: &["minimax-cn"],
        base_url: "https://api.minimaxi.com/anthropic",
        prefixes: &["MINIMAX_CN"],
    },
    Provider {
        names: &["alibaba", "dashscope"],
        base_url: "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        prefixes: &["DASHSCOPE"],
    },
    Provider {
        names: &["xai", "x-ai", "grok"],
        base_url: "https://api.x.ai/v1",
        prefixes: &["XAI"],
    },
];
/// Names for any server that speaks OpenAI's format.
const CUSTOM_PROVIDERS: [&str; 6] = ["auto", "custom", "ollama", "vllm", "llamacpp", "lmstudio"];

impl Provider {
    fn key_variables(&self) -> impl Iterator<Item = String> {
        self.prefixes
            .iter()
            .map(|prefix| format!("{prefix}_API_KEY"))
    }

    fn key(&self, bot: &HermesProfile) -> Option<ApiKey> {
        self.key_variables().find_map(|variable| {
            let secret = bot.env.get(&variable)?.into();
            Some(ApiKey { variable, secret })
        })
    }

    /// The address that the profile sets in place of the provider's usual one.
    fn url_override(&self, bot: &HermesProfile) -> Option<String> {
        bot.variable(&format!("{}_BASE_URL", self.prefixes[0]))
    }

    /// Whether `url` is the server that this provider's key is meant for.
    fn is_at(&self, bot: &HermesProfile, url: &str) -> bool {
        if let Some(own_url) = self.url_override(bot) {
            return is_same_server(url, &own_url);
        }
        let exported = self
            .key(bot)
            .and_then(|key| exported_address(bot, &key.secret));
        is_same_server(url, exported.unwrap_or(self.base_url))
    }
}

/// If `key` comes from the process's environment and not from the profile's `.env`, returns the
/// address that was exported with it.
fn exported_address<'a>(bot: &'a HermesProfile, key: &str) -> Option<&'a str> {
    bot.process_env
        .iter()
        .filter(|(name, value)| *value == key && bot.own_env.get(name).is_none())
        .filter_map(|(name, _)| {
            bot.process_env
                .base_url_for_key(name, &related_key_variables(name))
        })
        .min()
}

/// Returns all key variables of the provider that `variable` belongs to.
fn related_key_variables(variable: &str) -> Vec<String> {
    for provider in &PROVIDERS {
        if provider.key_variables().any(|name| name == variable) {
            return provider.key_variables().collect();
        }
    }
    Vec::new()
}

/// The places in `config.yaml` that describe one model.
struct ModelSettings<'a> {
    bot: &'a HermesProfile,
    /// `model`, or one of the fallbacks.
    table: &'a Value,
    /// The custom provider that `table` names, or null.
    endpoint: &'a Value,
    provider_name: &'a str,
}

/// `table` is `model`, or one of the fallbacks. The error says why the model cannot be imported.
pub fn resolve(bot: &HermesProfile, table: &Value) -> Result<Connection, String> {
    let provider_name = bot
        .first_text(table, &["provider"])
        .unwrap_or("auto".into())
        .to_lowercase();
    let endpoint = find_endpoint(bot, provider_name.trim_start_matches("custom:"));
    let settings = ModelSettings {
        bot,
        table,
        endpoint: endpoint.unwrap_or(&Value::Null),
        provider_name: &provider_name,
    };

    let (provider, url) = settings.provider_and_url()?;
    let key = settings.key(provider)?;
    let base_url = normalize_url(&choose_url(bot, provider, url, key.as_ref())?)?;
    let model = settings.model(provider, &base_url)?;
    let mode = settings.get(&["api_mode", "transport"]);
    let api = api_format(mode.as_deref(), &base_url, &provider_name)?;
    let context = settings
        .get(&["context_length"])
        .and_then(|tokens| tokens.parse().ok())
        .filter(|tokens| *tokens >= MIN_CONTEXT_TOKENS);
    Ok(Connection {
        model,
        api,
        base_url,
        key,
        context,
    })
}

impl ModelSettings<'_> {
    /// The first of `keys` that is set. The endpoint's settings win over the table's.
    fn get(&self, keys: &[&str]) -> Option<String> {
        self.bot
            .first_text(self.endpoint, keys)
            .or_else(|| self.bot.first_text(self.table, keys))
    }

    /// Whether neither Hermes's configuration nor the list here says anything of the provider.
    fn is_unknown(&self) -> bool {
        let name = self.provider_name;
        self.endpoint.is_null()
            && !CUSTOM_PROVIDERS.contains(&name)
            && !PROVIDERS.iter().any(|known| known.names.contains(&name))
    }

    /// A variable that is named after the provider, such as `STEPFUN_API_KEY`.
    fn own_variable(&self, suffix: &str) -> String {
        let name = self.provider_name.to_uppercase().replace('-', "_");
        format!("{name}_{suffix}")
    }

    /// Returns the provider whose key may be used, and the address if one is configured.
    fn provider_and_url(&self) -> Result<(Option<&'static Provider>, Option<String>), String> {
        let bot = self.bot;
        let name = self.provider_name;
        let mut provider = None;
        if self.endpoint.is_null() {
            provider = PROVIDERS.iter().find(|known| known.names.contains(&name));
        }

        let mut url = bot
            .first_text(self.endpoint, &["api", "url"])
            .or_else(|| self.get(&["base_url", "api_base"]));
        // Hermes's example file has this address, which stays behind when the provider changes.
        let is_example_url = url
            .as_ref()
            .is_some_and(|url| url.trim_end_matches('/') == OPENROUTER_URL);
        if (provider.is_some() || self.is_unknown()) && is_example_url {
            url = None;
        }
        if self.is_unknown() {
            url = url.or_else(|| bot.variable(&self.own_variable("BASE_URL")));
            if url.is_none() || self.key(None)?.is_none() {
                return Err(format!(
                    "`{name}` needs a login, or its `base_url` or its key is not given. Add it \
                     under [models]"
                ));
            }
        }

        if url.is_none() {
            if name == "auto" {
                provider = PROVIDERS.iter().find(|known| known.key(bot).is_some());
            }
            url = match provider {
                Some(provider) => provider.url_override(bot),
                None => bot.variable("OPENAI_BASE_URL"),
            };
        }
        // A provider's key must not go to a server that was never meant to have it, so only a
        // matching address selects a provider.
        if provider.is_none()
            && let Some(url) = &url
        {
            provider = PROVIDERS.iter().find(|known| known.is_at(bot, url));
        }
        Ok((provider, url))
    }

    /// Returns `None` for a server that seems to need no key.
    fn key(&self, provider: Option<&Provider>) -> Result<Option<ApiKey>, String> {
        let bot = self.bot;
        let key_variable = self.get(&["key_env", "api_key_env"]);
        let mut own_secret = self.get(&["api_key"]);
        if own_secret.is_none()
            && let Some(variable) = &key_variable
        {
            own_secret = bot.env.get(variable).map(String::from);
        }
        if own_secret.is_none() && self.is_unknown() {
            own_secret = bot.env.get(&self.own_variable("API_KEY")).map(String::from);
        }
        let key = match own_secret {
            Some(secret) => Some(ApiKey {
                variable: format!("{}_MODEL_KEY", bot.name),
                secret,
            }),
            None => provider.and_then(|provider| provider.key(bot)),
        };

        if let Some(key) = key {
            if !key.secret.chars().all(|c| c.is_ascii_graphic()) {
                return Err("its key holds a character that no key has; copy it again".into());
            }
            secret::hide(&key.secret);
            return Ok(Some(key));
        }
        if let Some(provider) = provider
            && provider.url_override(bot).is_none()
        {
            return Err(format!(
                "its .env has no {}_API_KEY, and a login cannot be moved",
                provider.prefixes[0]
            ));
        }
        let refers_to_variable = [self.endpoint, self.table]
            .iter()
            .filter_map(|table| table["api_key"].as_str())
            .any(|key| key.contains("${"));
        if refers_to_variable || key_variable.is_some() {
            return Err("the variable that holds its key is not set".into());
        }
        Ok(None)
    }

    fn model(&self, provider: Option<&Provider>, base_url: &str) -> Result<String, String> {
        let bot = self.bot;
        let model = bot
            .first_text(self.table, &["default", "model", "name"])
            .or_else(|| bot.first_text(self.endpoint, &["default_model", "model"]))
            .filter(|model| !model.contains("${"))
            .ok_or("it names no model")?;

        // Hermes accepts `anthropic/claude-…` for Anthropic itself, whose API takes the bare name.
        if let Some((vendor, bare_name)) = model.split_once('/')
            && let Some(provider) = provider
            && provider.base_url != OPENROUTER_URL
            && provider.names.contains(&vendor)
            && is_same_server(base_url, provider.base_url)
        {
            return Ok(bare_name.into());
        }
        Ok(model)
    }
}

/// Prefers the configured address, then one that is exported with the key, then the provider's.
fn choose_url(
    bot: &HermesProfile,
    provider: Option<&Provider>,
    configured: Option<String>,
    key: Option<&ApiKey>,
) -> Result<String, String> {
    let exported = key.and_then(|key| exported_address(bot, &key.secret));
    if let Some(url) = configured {
        if exported.is_some_and(|exported| !is_same_server(&url, exported)) {
            let reason = "its key is exported with another address than its own; put its own key \
                          in Hermes's .env";
            return Err(reason.into());
        }
        return Ok(url);
    }
    if let Some(exported) = exported {
        return Ok(exported.into());
    }

    let provider = provider.ok_or("it has neither a `base_url` nor a provider's key")?;
    let is_kimi_plan = key
        .is_some_and(|key| key.variable.starts_with("KIMI") && key.secret.starts_with("sk-kimi-"));
    let url = if is_kimi_plan {
        KIMI_PLAN_URL
    } else {
        provider.base_url
    };
    Ok(url.into())
}

/// Finds the entry called `name` in the map `providers` or the list `custom_providers`.
fn find_endpoint<'a>(bot: &'a HermesProfile, name: &str) -> Option<&'a Value> {
    let mut entries = Vec::new();
    for (key, entry) in bot.config["providers"].as_object().into_iter().flatten() {
        entries.push((key.as_str(), entry));
    }
    for entry in items(&bot.config["custom_providers"]) {
        entries.push(("", entry));
    }

    let name = name.replace(' ', "-");
    let is_match = |given: &str| given.trim().to_lowercase().replace(' ', "-") == name;
    for (key, entry) in entries {
        let has_url = bot.first_text(entry, &["base_url", "api", "url"]).is_some();
        if has_url && (is_match(key) || entry["name"].as_str().is_some_and(is_match)) {
            return Some(entry);
        }
    }
    None
}

fn normalize_url(text: &str) -> Result<String, String> {
    let url = match Url::parse(text) {
        Ok(url) if is_plain_http(&url) && !text.contains("${") => url,
        _ => {
            let reason = "its `base_url` is not a plain http or https address; add the model \
                          under [models]";
            return Err(reason.into());
        }
    };
    let text = url.as_str().trim_end_matches('/');
    // Hermes speaks Gemini's own format, and botfleet its OpenAI-compatible one.
    if text.ends_with("googleapis.com/v1beta") {
        return Ok(format!("{text}/openai"));
    }
    Ok(text.into())
}

fn is_plain_http(url: &Url) -> bool {
    ["http", "https"].contains(&url.scheme())
        && url.query().is_none()
        && url.password().is_none()
        && url.username().is_empty()
}

/// Translates Hermes's `api_mode` into our `api`. Without a mode, the address decides.
fn api_format(mode: Option<&str>, url: &str, provider: &str) -> Result<&'static str, String> {
    let is_anthropic = url.trim_end_matches("/v1").ends_with("/anthropic")
        || url.starts_with("https://api.anthropic.com")
        || url == KIMI_PLAN_URL
        || ["anthropic", "claude"].contains(&provider);
    match mode {
        Some("chat_completions" | "openai_chat") => Ok("openai"),
        Some("anthropic_messages") => Ok("anthropic"),
        Some("codex_responses") => Ok("openai-responses"),
        Some(other) => Err(format!("botfleet does not speak `{other}`")),
        None if is_anthropic => Ok("anthropic"),
        None if url.starts_with("https://api.openai.com/") => Ok("openai-responses"),
        None => Ok("openai"),
    }
}
