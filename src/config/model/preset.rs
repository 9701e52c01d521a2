//! The providers that are known by name.

use reqwest::Url;

use super::Api;
use crate::config::Env;

/// Whose quirks a request must respect.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vendor {
    DeepSeek,
    Kimi,
    MiniMax,
    Glm,
    Qwen,
    OpenAi,
    Anthropic,
    OpenRouter,
    Gemini,
    Ollama,
    Other,
}

#[derive(Clone, Copy)]
pub struct Preset {
    pub name: &'static str,
    pub vendor: Vendor,
    pub api: Api,
    base_url: &'static str,
    /// Where the provider also speaks Anthropic's format.
    anthropic_url: Option<&'static str>,
    /// The variables that may hold its key. None: it needs no key.
    pub keys: &'static [&'static str],
    pub model: Option<&'static str>,
    /// Whether the default model can see.
    pub images: Option<bool>,
}

const BLANK: Preset = Preset {
    name: "",
    vendor: Vendor::Other,
    api: Api::ChatCompletions,
    base_url: "",
    anthropic_url: None,
    keys: &[],
    model: None,
    images: Some(true),
};
const KIMI: Preset = Preset {
    name: "kimi",
    vendor: Vendor::Kimi,
    base_url: "https://api.moonshot.cn/v1",
    anthropic_url: Some("https://api.moonshot.cn/anthropic"),
    keys: &["MOONSHOT_API_KEY", "KIMI_API_KEY"],
    model: Some("kimi-k3"),
    ..BLANK
};
const MINIMAX: Preset = Preset {
    name: "minimax",
    vendor: Vendor::MiniMax,
    base_url: "https://api.minimaxi.com/v1",
    anthropic_url: Some("https://api.minimaxi.com/anthropic"),
    keys: &["MINIMAX_API_KEY"],
    model: Some("MiniMax-M3"),
    ..BLANK
};
const GLM: Preset = Preset {
    name: "glm",
    vendor: Vendor::Glm,
    base_url: "https://open.bigmodel.cn/api/paas/v4",
    anthropic_url: Some("https://open.bigmodel.cn/api/anthropic"),
    keys: &["ZHIPUAI_API_KEY", "ZAI_API_KEY"],
    model: Some("glm-5.3"),
    images: Some(false),
    ..BLANK
};
const QWEN: Preset = Preset {
    name: "qwen",
    vendor: Vendor::Qwen,
    base_url: "https://dashscope.aliyuncs.com/compatible-mode/v1",
    keys: &["DASHSCOPE_API_KEY"],
    model: Some("qwen3.7-plus"),
    ..BLANK
};

/// The order decides which one a key in the environment stands for.
pub const PRESETS: [Preset; 14] = [
    Preset {
        name: "deepseek",
        vendor: Vendor::DeepSeek,
        base_url: "https://api.deepseek.com",
        anthropic_url: Some("https://api.deepseek.com/anthropic"),
        keys: &["DEEPSEEK_API_KEY"],
        model: Some("deepseek-flash"),
        ..BLANK
    },
    KIMI,
    Preset {
        name: "kimi-intl",
        base_url: "https://api.moonshot.ai/v1",
        anthropic_url: None,
        ..KIMI
    },
    MINIMAX,
    Preset {
        name: "minimax-intl",
        base_url: "https://api.minimax.io/v1",
        anthropic_url: None,
        ..MINIMAX
    },
    Preset {
        name: "glm-intl",
        base_url: "https://api.z.ai/api/paas/v4",
        anthropic_url: None,
        keys: &["ZAI_API_KEY"],
        ..GLM
    },
    GLM,
    QWEN,
    Preset {
        name: "qwen-intl",
        base_url: "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        ..QWEN
    },
    Preset {
        name: "openai",
        vendor: Vendor::OpenAi,
        api: Api::Responses,
        base_url: "https://api.openai.com/v1",
        keys: &["OPENAI_API_KEY"],
        model: Some("gpt-6.2-sol"),
        ..BLANK
    },
    Preset {
        name: "anthropic",
        vendor: Vendor::Anthropic,
        api: Api::Anthropic,
        base_url: "https://api.anthropic.com",
        keys: &["ANTHROPIC_API_KEY"],
        model: Some("claude-sonnet-5-5"),
        ..BLANK
    },
    Preset {
        name: "openrouter",
        vendor: Vendor::OpenRouter,
        base_url: "https://openrouter.ai/api/v1",
        keys: &["OPENROUTER_API_KEY"],
        ..BLANK
    },
    Preset {
        name: "gemini",
        vendor: Vendor::Gemini,
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        keys: &["GEMINI_API_KEY"],
        model: Some("gemini-3.8-flash"),
        ..BLANK
    },
    Preset {
        name: "ollama",
        vendor: Vendor::Ollama,
        base_url: "http://localhost:11434/v1",
        ..BLANK
    },
];

impl Preset {
    /// The address that the key in `variable` was given with, if that is another than the
    /// provider's.
    pub fn relay_of<'a>(&self, env: &'a Env, variable: &str) -> Option<&'a str> {
        env.address_of_key(variable, self.keys)
            .filter(|address| !is_same_server(address, self.base_url))
    }

    /// Where the provider is known to speak `api`.
    pub fn base_url(&self, api: Api) -> Option<&'static str> {
        match api {
            _ if api == self.api => Some(self.base_url),
            Api::ChatCompletions if self.api == Api::Responses => Some(self.base_url),
            Api::Anthropic => self.anthropic_url,
            _ => None,
        }
    }
}

impl Vendor {
    pub(super) fn at(base_url: &str) -> Self {
        // Kimi's subscription plan has a host of its own.
        let known = PRESETS
            .iter()
            .map(|preset| (preset.base_url, preset.vendor));
        let mut known = known.chain([("https://api.kimi.com", Self::Kimi)]);
        known
            .find(|(url, _)| is_same_server(url, base_url))
            .map_or(Self::Other, |(_, vendor)| vendor)
    }
}

pub fn is_same_server(one: &str, other: &str) -> bool {
    let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
    origin(one) == origin(other)
}

/// The first provider that needs nothing but a key which `env` holds.
pub fn provider_in(env: &Env) -> Option<&'static str> {
    PRESETS
        .iter()
        .find(|preset| preset.model.is_some() && env.first(preset.keys).is_some())
        .map(|preset| preset.name)
}

pub fn presets() -> &'static [Preset] {
    &PRESETS
}
