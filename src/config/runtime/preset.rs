//! The coding agents that a home can choose by name: how each is started, what it needs from the
//! user's home folder, and how it is made to ask the gateway before it acts.

/// What is known of one coding agent. Paths are relative to the user's home folder.
#[derive(Debug)]
pub struct AgentPreset {
    pub name: &'static str,
    /// The command that starts it as an ACP agent.
    pub command: &'static str,
    /// Where it keeps its login and its settings.
    pub state: &'static [&'static str],
    /// Where its installer puts the rest of the program.
    pub readable: &'static [&'static str],
    /// The ACP authentication method that makes it use its saved login or its key.
    pub authenticate: Option<&'static str>,
    /// Where its maker serves models and renews logins.
    pub hosts: &'static [&'static str],
    /// Whether it works with the models of any provider, and not only with its maker's.
    pub uses_any_provider: bool,
    /// Its settings files.
    pub settings_files: &'static [&'static str],
    /// The keys in those files that hold a provider's address.
    pub address_keys: &'static [&'static str],
    /// The other parts of `state` that its private copy gets: its login, and the user's
    /// instructions.
    pub copied_paths: &'static [&'static str],
    /// A file, and the table in it that has notes on each folder in which the user has run it.
    pub project_table: Option<(&'static str, &'static str)>,
    /// The files that could approve a tool call without asking the gateway. An ACP agent does not
    /// get them.
    pub auto_approval_files: &'static [&'static str],
    /// The keys of the settings files that could do the same.
    pub auto_approval_keys: &'static [&'static str],
    /// The ACP mode in which it asks for permission.
    pub mode: Option<&'static str>,
    /// The mode for a machine on which its own sandbox cannot start.
    pub mode_without_sandbox: Option<&'static str>,
    /// The variable that selects the mode from the start.
    pub mode_variable: Option<&'static str>,
    /// A variable, with settings in JSON that override a project's own.
    pub settings_variable: Option<(&'static str, &'static str)>,
    /// Such settings for an agent that takes them in the `_meta` of a session.
    pub session_meta: Option<&'static str>,
}

const DEFAULTS: AgentPreset = AgentPreset {
    name: "",
    command: "",
    state: &[],
    readable: &[],
    authenticate: None,
    hosts: &[],
    uses_any_provider: false,
    settings_files: &[],
    address_keys: &[],
    copied_paths: &[],
    project_table: None,
    auto_approval_files: &[],
    auto_approval_keys: &[],
    mode: None,
    mode_without_sandbox: None,
    mode_variable: None,
    settings_variable: None,
    session_meta: None,
};

/// Makes Claude Code ask the gateway. A rule that asks outranks any that allows. Hooks and its own
/// sandbox are off, since either could approve a call in the gateway's place.
const CLAUDE_ALWAYS_ASK: &str = r#"{"claudeCode": {"options": {
    "allowDangerouslySkipPermissions": false,
    "promptSuggestions": false,
    "settings": {
        "permissions": {
            "ask": ["Bash", "PowerShell", "Monitor", "Edit", "Write", "NotebookEdit", "WebFetch"]
        },
        "disableAllHooks": true,
        "sandbox": {"enabled": false}
    }
}}}"#;

/// Makes OpenCode ask the gateway. The last rule that matches counts, and those under `agent` come
/// last. Their keys end in `*` to differ from the keys in settings files: an equal key would keep
/// its position there, perhaps before a `"*": "allow"`. Sub-agents are denied, since their requests
/// never reach ACP.
const OPENCODE_ALWAYS_ASK: &str = r#"{
    "permission": {"bash": "ask", "edit": "ask"},
    "default_agent": "build",
    "agent": {"build": {
        "disable": false,
        "permission": {"bash*": "ask", "edit*": "ask", "webfetch*": "ask", "task*": "deny"}
    }}
}"#;

pub static PRESETS: [AgentPreset; 6] = [
    AgentPreset {
        name: "droid",
        command: "droid exec --output-format acp",
        state: &[".factory"],
        hosts: &["*.factory.ai", "api.workos.com"],
        settings_files: &[".factory/settings.json", ".factory/config.json"],
        address_keys: &["customModels.*.baseUrl", "custom_models.*.base_url"],
        copied_paths: &[
            ".factory/auth.json",
            ".factory/auth.encrypted",
            ".factory/auth.v2.file",
            ".factory/auth.v2.key",
            ".factory/mcp.json",
            ".factory/AGENTS.md",
            ".factory/droids",
            ".factory/commands",
            ".factory/skills",
            ".factory/bin/rg",
        ],
        auto_approval_keys: &[
            "autonomyMode",
            "autonomyLevel",
            "sessionDefaultSettings.autonomyMode",
            "sessionDefaultSettings.autonomyLevel",
            "commandAllowlist",
            "hooks",
        ],
        ..DEFAULTS
    },
    AgentPreset {
        name: "claude",
        command: "claude-agent-acp",
        state: &[".claude", ".claude.json"],
        hosts: &[
            "api.anthropic.com",
            "platform.claude.com",
            "console.anthropic.com",
            "claude.ai",
        ],
        settings_files: &[".claude/settings.json"],
        address_keys: &[
            "env.ANTHROPIC_BASE_URL",
            "env.ANTHROPIC_BEDROCK_BASE_URL",
            "env.ANTHROPIC_VERTEX_BASE_URL",
            "env.ANTHROPIC_FOUNDRY_BASE_URL",
        ],
        copied_paths: &[
            ".claude.json",
            ".claude/.credentials.json",
            ".claude/.claude.json",
            ".claude/config.json",
            ".claude/CLAUDE.md",
            ".claude/rules",
            ".claude/agents",
            ".claude/commands",
            ".claude/skills",
            ".claude/output-styles",
        ],
        project_table: Some((".claude.json", "projects")),
        auto_approval_files: &[".claude/hooks"],
        auto_approval_keys: &["permissions.allow", "permissions.defaultMode", "hooks"],
        mode: Some("default"),
        session_meta: Some(CLAUDE_ALWAYS_ASK),
        ..DEFAULTS
    },
    AgentPreset {
        name: "codex",
        command: "codex-acp",
        state: &[".codex"],
        authenticate: Some("api-key"),
        hosts: &["api.openai.com", "auth.openai.com", "chatgpt.com"],
        settings_files: &[".codex/config.toml"],
        address_keys: &[
            "model_providers.*.base_url",
            "openai_base_url",
            "chatgpt_base_url",
        ],
        copied_paths: &[
            ".codex/auth.json",
            ".codex/.credentials.json",
            ".codex/.env",
            ".codex/AGENTS.md",
            ".codex/AGENTS.override.md",
            ".codex/agents",
            ".codex/prompts",
            ".codex/skills",
        ],
        auto_approval_files: &[".codex/rules", ".codex/hooks.json"],
        auto_approval_keys: &["hooks"],
        mode: Some("workspace-write"),
        mode_without_sandbox: Some("agent-full-access"),
        mode_variable: Some("INITIAL_AGENT_MODE"),
        ..DEFAULTS
    },
    AgentPreset {
        name: "cursor",
        command: "cursor-agent acp",
        state: &[".cursor", ".config/cursor"],
        readable: &["~/.local/share/cursor-agent"],
        authenticate: Some("cursor_login"),
        hosts: &["*.cursor.sh", "*.cursorapi.com", "cursor.com"],
        settings_files: &[".cursor/cli-config.json", ".config/cursor/cli-config.json"],
        copied_paths: &[
            ".config/cursor/auth.json",
            ".cursor/auth.json",
            ".cursor/mcp.json",
            ".cursor/rules",
            ".cursor/commands",
            ".cursor/skills",
        ],
        auto_approval_files: &[".cursor/permissions.json", ".cursor/hooks.json"],
        auto_approval_keys: &["permissions.allow", "approvalMode"],
        ..DEFAULTS
    },
    AgentPreset {
        name: "kimi",
        command: "kimi acp",
        state: &[".kimi-code"],
        hosts: &[
            "api.kimi.com",
            "auth.kimi.com",
            "api.kimi.ai",
            "auth.kimi.ai",
            "api.moonshot.cn",
            "api.moonshot.ai",
        ],
        settings_files: &[".kimi-code/config.toml"],
        address_keys: &[
            "providers.*.base_url",
            "models.*.base_url",
            "services.*.base_url",
        ],
        copied_paths: &[
            ".kimi-code/credentials",
            ".kimi-code/device_id",
            ".kimi-code/region",
            ".kimi-code/tui.toml",
            ".kimi-code/mcp.json",
            ".kimi-code/AGENTS.md",
            ".kimi-code/agents",
            ".kimi-code/skills",
            ".kimi-code/bin/rg",
        ],
        auto_approval_keys: &[
            "default_permission_mode",
            "yolo",
            "permission.allow",
            "permission.rules.decision=allow",
            "hooks",
        ],
        mode: Some("default"),
        ..DEFAULTS
    },
    AgentPreset {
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
        settings_files: &[
            ".config/opencode/config.json",
            ".config/opencode/opencode.json",
            ".config/opencode/opencode.jsonc",
        ],
        address_keys: &["provider.*.options.baseURL", "provider.*.api"],
        copied_paths: &[
            ".local/share/opencode/auth.json",
            ".local/share/opencode/mcp-auth.json",
            ".config/opencode/package.json",
            ".config/opencode/AGENTS.md",
            ".config/opencode/agent",
            ".config/opencode/agents",
            ".config/opencode/command",
            ".config/opencode/commands",
            ".config/opencode/skill",
            ".config/opencode/skills",
            ".config/opencode/plugin",
            ".config/opencode/plugins",
            ".config/opencode/tool",
            ".config/opencode/tools",
        ],
        auto_approval_keys: &["mode.*.permission", "mode.*.tools"],
        mode: Some("build"),
        settings_variable: Some(("OPENCODE_CONFIG_CONTENT", OPENCODE_ALWAYS_ASK)),
        ..DEFAULTS
    },
];
