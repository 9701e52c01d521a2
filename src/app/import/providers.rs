//! Where Hermes would send a model's requests, in which format and with which key.

use reqwest::Url;
use serde_json::Value;

use super::source::Bot;
use crate::base::secret;
use crate::config::is_same_server;

pub struct Connection {
    pub model: String,
    pub api: &'static str,
    pub base_url: String,
    /// A name for its variable, and the key.
    pub key: Option<(String, String)>,
    pub context: Option<i64>,
}

struct Provider {
    names: &'static [&'static str],
    base_url: &'static str,
    /// Its variables are this with `_API_KEY`; the first also with `_BASE_URL`.
    prefixes: &'static [&'static str],
}

const fn provider(
    names: &'static [&str],
    base_url: &'static str,
    prefixes: &'static [&str],
) -> Provider {
    Provider {
        names,
        base_url,
        prefixes,
    }
}

const OPENROUTER: &str = "https://openrouter.ai/api/v1";
const KIMI_PLAN: &str = "https://api.kimi.com/coding";
const PROVIDERS: [Provider; 12] = [
    provider(&["openrouter"], OPENROUTER, &["OPENROUTER"]),
    provider(
        &["openai-api", "openai"],
        "https://api.openai.com/v1",
        &["OPENAI"],
    ),
    provider(
        &["anthropic", "claude"],
        "https://api.anthropic.com",
        &["ANTHROPIC"],
    ),
    provider(&["deepseek"], "https://api.deepseek.com/v1", &["DEEPSEEK"]),
    provider(
        &["gemini", "google"],
        "https://generativelanguage.googleapis.com/v1beta",
        &["GEMINI", "GOOGLE"],
    ),
    provider(
        &["zai", "glm", "z-ai", "z.ai", "zhipu"],
        "https://api.z.ai/api/paas/v4",
        &["GLM", "ZAI", "Z_AI"],
    ),
    provider(
        &["kimi-coding", "kimi", "moonshot"],
        "https://api.moonshot.ai/v1",
        &["KIMI", "KIMI_CODING"],
    ),
    provider(
        &["kimi-coding-cn", "kimi-cn", "moonshot-cn"],
        "https://api.moonshot.cn/v1",
        &["KIMI_CN"],
    ),
    provider(
        &["minimax"],
        "https://api.minimax.io/anthropic",
        &["MINIMAX"],
    ),
    provider(
        &["minimax-cn"],
        "https://api.minimaxi.com/anthropic",
        &["MINIMAX_CN"],
    ),
    provider(
        &["alibaba", "dashscope"],
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        &["DASHSCOPE"],
    ),
    provider(&["xai", "x-ai", "grok"], "https://api.x.ai/v1", &["XAI"]),
];
/// Names for any server that speaks OpenAI's format.
const CUSTOM: [&str; 6] = ["auto", "custom", "ollama", "vllm", "llamacpp", "lmstudio"];

impl Provider {
    fn key(&self, bot: &Bot) -> Option<(String, String)> {
        let mut names = self
            .prefixes
            .iter()
            .map(|prefix| format!("{prefix}_API_KEY"));
        names.find_map(|name| bot.env.get(&name).map(String::from).map(|key| (name, key)))
    }

    fn own_url(&self, bot: &Bot) -> Option<String> {
        bot.variable(&format!("{}_BASE_URL", self.prefixes[0]))
    }

    fn serves(&self, bot: &Bot, url: &str) -> bool {
        let exported = self
            .key(bot)
            .and_then(|(_, key)| bot.exported_address(&key).map(String::from));
        is_same_server(
            url,
            self.own_url(bot)
                .or(exported)
                .as_deref()
                .unwrap_or(self.base_url),
        )
    }
}

/// Every variable that may hold the key of the provider whose key `variable` is.
pub fn siblings(variable: &str) -> Vec<String> {
    let variables = |provider: &Provider| {
        provider
            .prefixes
            .iter()
            .map(|prefix| format!("{prefix}_API_KEY"))
            .collect()
    };
    PROVIDERS
        .iter()
        .map(variables)
        .find(|all: &Vec<String>| all.iter().any(|it| it == variable))
        .unwrap_or_default()
}

/// `table` is `model`, or one of the fallbacks. The error says why it cannot be used.
pub fn resolve(bot: &Bot, table: &Value) -> Result<Connection, String> {
    let name = bot
        .first(table, &["provider"])
        .unwrap_or("auto".into())
        .to_lowercase();
    let named = named_endpoint(bot, name.trim_start_matches("custom:")).unwrap_or(&Value::Null);
    let either = |keys: &[&str]| bot.first(named, keys).or_else(|| bot.first(table, keys));
    let url = bot
        .first(named, &["api", "url"])
        .or_else(|| either(&["base_url", "api_base"]));

    let mut known = PROVIDERS
        .iter()
        .find(|known| named.is_null() && known.names.contains(&name.as_str()));
    if known.is_none() && named.is_null() && !CUSTOM.contains(&name.as_str()) {
        let fix = "Only providers that take an API key at a known address are imported; add it \
                   under [models]";
        return Err(format!(
            "`{name}` needs a login, or is not known here. {fix}"
        ));
    }
    // Hermes's example file has this address, which stays behind when the provider changes.
    let url = url.filter(|url| known.is_none() || url.trim_end_matches('/') != OPENROUTER);
    if url.is_none() && name == "auto" {
        known = PROVIDERS.iter().find(|known| known.key(bot).is_some());
    }
    let url = url
        .or_else(|| known?.own_url(bot))
        .or_else(|| bot.variable("OPENAI_BASE_URL").filter(|_| known.is_none()));
    // A provider's key must not go to a server that was never meant to have it.
    let known = known.or_else(|| {
        PROVIDERS
            .iter()
            .find(|known| url.as_ref().is_some_and(|url| known.serves(bot, url)))
    });

    let own_key = either(&["api_key"])
        .or_else(|| Some(bot.env.get(&either(&["key_env", "api_key_env"])?)?.into()));
    let key = own_key
        .map(|key| (format!("{}_MODEL_KEY", bot.name), key))
        .or_else(|| known?.key(bot));
    let wants_key = [named, table]
        .iter()
        .any(|it| it["api_key"].as_str().is_some_and(|key| key.contains("${")))
        || either(&["key_env", "api_key_env"]).is_some();
    match (&key, known) {
        (Some((_, key)), _) if key.chars().all(|c| c.is_ascii_graphic()) => secret::hide(key),
        (Some(_), _) => {
            return Err("its key holds a character that no key has; copy it again".into());
        }
        (None, Some(known)) if known.own_url(bot).is_none() => {
            return Err(format!(
                "its .env has no {}_API_KEY, and a login cannot be moved",
                known.prefixes[0]
            ));
        }
        (None, _) if wants_key => return Err("the variable that holds its key is not set".into()),
        (None, _) => {}
    }
    let on_plan = key
        .as_ref()
        .is_some_and(|(name, key)| name.starts_with("KIMI") && key.starts_with("sk-kimi-"));
    let exported = key.as_ref().and_then(|(_, key)| bot.exported_address(key));
    if let (Some(url), Some(exported)) = (&url, exported)
        && !is_same_server(url, exported)
    {
        return Err(
            "its key is exported with another address than its own; put its own key in Hermes's \
             .env"
                .into(),
        );
    }
    let url = url.or(exported.map(String::from));
    let url =
        url.or_else(|| known.map(|known| if on_plan { KIMI_PLAN } else { known.base_url }.into()));
    let base_url = usable(&url.ok_or("it has neither a `base_url` nor a provider's key")?)?;

    let model = bot
        .first(table, &["default", "model", "name"])
        .or_else(|| bot.first(named, &["default_model", "model"]));
    let model = model
        .filter(|model| !model.contains("${"))
        .ok_or("it names no model")?;
    // Hermes takes `anthropic/claude-…` for Anthropic itself too.
    let bare = model.split_once('/').filter(|(vendor, _)| {
        known.is_some_and(|it| {
            it.base_url != OPENROUTER
                && it.names.contains(vendor)
                && is_same_server(&base_url, it.base_url)
        })
    });
    Ok(Connection {
        model: bare.map_or(&*model, |(_, name)| name).into(),
        api: format_of(
            either(&["api_mode", "transport"]).as_deref(),
            &base_url,
            &name,
        )?,
        base_url,
        key,
        context: either(&["context_length"])
            .and_then(|tokens| tokens.parse().ok())
            .filter(|tokens| *tokens >= 2048),
    })
}

fn named_endpoint<'a>(bot: &'a Bot, name: &str) -> Option<&'a Value> {
    let keyed = bot.config["providers"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, entry)| (key.as_str(), entry));
    let listed = bot.config["custom_providers"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|entry| ("", entry));
    let is_it =
        |given: &str| given.trim().to_lowercase().replace(' ', "-") == name.replace(' ', "-");
    let mut all = keyed
        .chain(listed)
        .filter(|(_, entry)| bot.first(entry, &["base_url", "api", "url"]).is_some());
    all.find(|(key, entry)| is_it(key) || entry["name"].as_str().is_some_and(is_it))
        .map(|(_, entry)| entry)
}

fn usable(text: &str) -> Result<String, String> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()) && !text.contains("${"));
    let url = url.filter(|url| {
        url.query().is_none() && url.password().is_none() && url.username().is_empty()
    });
    let url = url.ok_or(
        "its `base_url` is not a plain http or https address; add the model under [models]",
    )?;
    let text = url.as_str().trim_end_matches('/');
    // Hermes speaks Gemini's own format, and we its OpenAI one.
    Ok(if text.ends_with("googleapis.com/v1beta") {
        format!("{text}/openai")
    } else {
        text.into()
    })
}

fn format_of(mode: Option<&str>, url: &str, provider: &str) -> Result<&'static str, String> {
    let is_anthropic = url.trim_end_matches("/v1").ends_with("/anthropic")
        || url.starts_with("https://api.anthropic.com")
        || url == KIMI_PLAN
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
