//! The coding agents that are known by name.

#[derive(Debug)]
pub struct Preset {
    pub name: &'static str,
    /// Starts it as an ACP agent.
    pub command: &'static str,
    /// Where in a home folder it keeps its login, and where its installer puts the rest of it.
    pub state: &'static [&'static str],
    pub readable: &'static [&'static str],
    /// The ACP method that has it use its saved login or its key.
    pub authenticate: Option<&'static str>,
    /// Where its maker serves models and renews logins.
    pub hosts: &'static [&'static str],
    /// It is not tied to one maker's models.
    pub uses_any_provider: bool,
    /// Its settings files in a home folder, and the keys in them that name a provider's address.
    pub settings: &'static [&'static str],
    pub address_keys: &'static [&'static str],
}

const BLANK: Preset = Preset {
    name: "",
    command: "",
    state: &[],
    readable: &[],
    authenticate: None,
    hosts: &[],
    uses_any_provider: false,
    settings: &[],
    address_keys: &[],
};

pub static PRESETS: [Preset; 6] = [
    Preset {
        name: "droid",
        command: "droid exec --output-format acp",
        state: &[".factory"],
        hosts: &["*.factory.ai", "api.workos.com"],
        settings: &[".factory/settings.json", ".factory/config.json"],
        address_keys: &["customModels.*.baseUrl", "custom_models.*.base_url"],
        ..BLANK
    },
    Preset {
        name: "claude",
        command: "claude-agent-acp",
        state: &[".claude", ".claude.json"],
        hosts: &["api.anthropic.com", "platform.claude.com", "console.anthropic.com", "claude.ai"],
        settings: &[".claude/settings.json"],
        address_keys: &[
            "env.ANTHROPIC_BASE_URL",
            "env.ANTHROPIC_BEDROCK_BASE_URL",
            "env.ANTHROPIC_VERTEX_BASE_URL",
            "env.ANTHROPIC_FOUNDRY_BASE_URL",
        ],
        ..BLANK
    },
    Preset {
        name: "codex",
        command: "codex-acp",
        state: &[".codex"],
        authenticate: Some("api-key"),
        hosts: &["api.openai.com", "auth.openai.com", "chatgpt.com"],
        settings: &[".codex/config.toml"],
        address_keys: &["model_providers.*.base_url", "openai_base_url", "chatgpt_base_url"],
        ..BLANK
    },
    Preset {
        name: "cursor",
        command: "cursor-agent acp",
        state: &[".cursor", ".config/cursor"],
        readable: &["~/.local/share/cursor-agent"],
        authenticate: Some("cursor_login"),
        hosts: &["*.cursor.sh", "*.cursorapi.com", "cursor.com"],
        ..BLANK
    },
    Preset {
        name: "kimi",
        command: "kimi acp",
        state: &[".kimi-code"],
        hosts: &["api.kimi.com", "auth.kimi.com", "api.kimi.ai", "auth.kimi.ai", "api.moonshot.cn", "api.moonshot.ai"],
        settings: &[".kimi-code/config.toml"],
        address_keys: &["providers.*.base_url", "models.*.base_url", "services.*.base_url"],
        ..BLANK
    },
    Preset {
        name: "opencode",
        command: "opencode acp",
        state: &[".local/share/opencode", ".config/opencode"],
        hosts: &[
            "opencode.ai",
            "*.opencode.ai",
            "models.dev",
            "auth.openai.com",
            "chatgpt.com",
            "api.kimi.com",
            "*.githubcopilot.com",
        ],
        uses_any_provider: true,
        settings: &[
            ".config/opencode/config.json",
            ".config/opencode/opencode.json",
            ".config/opencode/opencode.jsonc",
        ],
        address_keys: &["provider.*.options.baseURL", "provider.*.api"],
        ..BLANK
    },
];
