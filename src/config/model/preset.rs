//! The model providers that a home can choose by name, with their addresses and default models.

use reqwest::Url;

use super::Api;
use crate::config::Env;

/// The maker of an API, whose quirks a request must respect.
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

/// What is known of one provider.
#[derive(Clone, Copy)]
pub struct Preset {
    pub name: &'static str,
    pub vendor: Vendor,
    pub api: Api,
    base_url: &'static str,
    /// Where the provider also speaks Anthropic's format.
    anthropic_url: Option<&'static str>,
    /// The variables that may hold its API key. Empty if it needs no key.
    pub key_variables: &'static [&'static str],
    /// The model that is used if the table names none.
    pub model: Option<&'static str>,
    /// Whether the default model accepts images.
    pub images: Option<bool>,
}

const DEFAULTS: Preset = Preset {
    name: "",
    vendor: Vendor::Other,
    api: Api::ChatCompletions,
    base_url: "",
    anthropic_url: None,
    key_variables: &[],
    model: None,
    images: Some(true),
};
const KIMI: Preset = Preset {
    name: "kimi",
    vendor: Vendor::Kimi,
    base_url: "https://api.moonshot.cn/v1",
    anthropic_url: Some("https://api.moonshot.cn/anthropic"),
    key_variables: &["MOONSHOT_API_KEY", "KIMI_API_KEY"],
    model: Some("kimi-k3"),
    ..DEFAULTS
};
const MINIMAX: Preset = Preset {
    name: "minimax",
    vendor: Vendor::MiniMax,
    base_url: "https://api.minimaxi.com/v1",
    anthropic_url: Some("https://api.minimaxi.com/anthropic"),
    key_variables: &["MINIMAX_API_KEY"],
    model: Some("MiniMax-M3"),
    ..DEFAULTS
};
const GLM: Preset = Preset {
    name: "glm",
    vendor: Vendor::Glm,
    base_url: "https://open.bigmodel.cn/api/paas/v4",
    anthropic_url: Some("https://open.bigmodel.cn/api/anthropic"),
    key_variables: &["ZHIPUAI_API_KEY", "ZAI_API_KEY"],
    model: Some("glm-5.3"),
    images: Some(false),
    ..DEFAULTS
};
const QWEN: Preset = Preset {
    name: "qwen",
    vendor: Vendor::Qwen,
    base_url: "https://dashscope.aliyuncs.com/compatible-mode/v1",
    key_variables: &["DASHSCOPE_API_KEY"],
    model: Some("qwen3.7-plus"),
    ..DEFAULTS
};
const SILICONFLOW: Preset = Preset {
    name: "siliconflow",
    base_url: "https://api.siliconflow.cn/v1",
    key_variables: &["SILICONFLOW_API_KEY"],
    ..DEFAULTS
};

/// If the keys of several providers are set, the first in this order is chosen.
pub const PRESETS: [Preset; 19] = [
    Preset {
        name: "deepseek",
        vendor: Vendor::DeepSeek,
        base_url: "https://api.deepseek.com",
        anthropic_url: Some("https://api.deepseek.com/anthropic"),
        key_variables: &["DEEPSEEK_API_KEY"],
        model: Some("deepseek-flash"),
        ..DEFAULTS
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
        key_variables: &["ZAI_API_KEY"],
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
        key_variables: &["OPENAI_API_KEY"],
        model: Some("gpt-6.2-sol"),
        ..DEFAULTS
    },
    Preset {
        name: "anthropic",
        vendor: Vendor::Anthropic,
        api: Api::Anthropic,
        base_url: "https://api.anthropic.com",
        key_variables: &["ANTHROPIC_API_KEY"],
        model: Some("claude-sonnet-5-5"),
        ..DEFAULTS
    },
    Preset {
        name: "openrouter",
        vendor: Vendor::OpenRouter,
        base_url: "https://openrouter.ai/api/v1",
        key_variables: &["OPENROUTER_API_KEY"],
        ..DEFAULTS
    },
    Preset {
        name: "gemini",
        vendor: Vendor::Gemini,
        base_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variables: &["GEMINI_API_KEY"],
        model: Some("gemini-3.8-flash"),
        ..DEFAULTS
    },
    Preset {
        name: "ollama",
        vendor: Vendor::Ollama,
        base_url: "http://localhost:11434/v1",
        ..DEFAULTS
    },
    Preset {
        name: "glm-coding",
        base_url: "https://open.bigmodel.cn/api/coding/paas/v4",
        ..GLM
    },
    Preset {
        name: "glm-coding-intl",
        base_url: "https://api.z.ai/api/coding/paas/v4",
        anthropic_url: None,
        key_variables: &["ZAI_API_KEY"],
        ..GLM
    },
    Preset {
        name: "ark",
        base_url: "https://ark.cn-beijing.volces.com/api/v3",
        key_variables: &["ARK_API_KEY"],
        ..DEFAULTS
    },
    SILICONFLOW,
    Preset {
        name: "siliconflow-intl",
        base_url: "https://api.siliconflow.com/v1",
        ..SILICONFLOW
    },
];

impl Preset {
    /// The base URL that was exported with the key in `variable`, unless it is the provider's own.
    pub fn relay_url<'a>(&self, env: &'a Env, variable: &str) -> Option<&'a str> {
        env.base_url_for_key(variable, self.key_variables)
            .filter(|address| !is_same_server(address, self.base_url))
    }

    /// Where the provider is known to speak `api`.
    pub fn base_url(&self, api: Api) -> Option<&'static str> {
        // A provider with the Responses API has Chat Completions at the same address.
        let is_same_address =
            api == self.api || (api == Api::ChatCompletions && self.api == Api::Responses);
        if is_same_address {
            Some(self.base_url)
        } else if api == Api::Anthropic {
            self.anthropic_url
        } else {
            None
        }
    }
}

impl Vendor {
    pub(super) fn from_url(base_url: &str) -> Self {
        for preset in provider_presets() {
            if is_same_server(preset.base_url, base_url) {
                return preset.vendor;
            }
        }
        // Kimi's subscription plan has a host of its own.
        if is_same_server("https://api.kimi.com", base_url) {
            return Self::Kimi;
        }
        Self::Other
    }
}

/// Whether two URLs have the same scheme, host and port.
pub fn is_same_server(one: &str, other: &str) -> bool {
    let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
    origin(one) == origin(other)
}

/// The first provider that has a default model and whose key `env` holds.
pub fn provider_from_env(env: &Env) -> Option<&'static str> {
    PRESETS
        .iter()
        .find(|preset| preset.model.is_some() && env.first_set(preset.key_variables).is_some())
        .map(|preset| preset.name)
}

pub fn provider_presets() -> &'static [Preset] {
    &PRESETS
}
