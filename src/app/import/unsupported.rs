//! Lists what a profile has that the import cannot take over, so that it is no surprise later.

use serde_json::Value;

use super::Plan;
use super::source::{HermesProfile, list_folder};

/// JSON pointers into `config.yaml`, each with what to do instead.
const SETTINGS: [(&str, &str); 9] = [
    ("/mcp_servers", "add each under [mcp] in fleet.toml"),
    (
        "/toolsets",
        "tools differ; list this bot's in `tools` in its profile.toml",
    ),
    (
        "/platform_toolsets",
        "tools differ; list this bot's in `tools` in its profile.toml",
    ),
    (
        "/agent/disabled_toolsets",
        "tools differ; check this bot's with `botfleet profile show`",
    ),
    (
        "/skills/external_dirs",
        "link those skills into playbooks/skills",
    ),
    (
        "/command_allowlist",
        "write [[harness.rules]] in fleet.toml",
    ),
    ("/approvals/deny", "write [[harness.rules]] in fleet.toml"),
    ("/hooks", "write [[harness.rules]] in fleet.toml"),
    (
        "/timezone",
        "set `timezone` in fleet.toml if it is not this machine's",
    ),
];
/// Files and folders of a profile, each with why it is left behind.
const FILES: [(&str, &str); 4] = [
    ("state.db", "conversations start afresh"),
    ("auth.json", "a login cannot be moved; use an API key"),
    ("kanban.db", "start open cards again with /task"),
    ("plugins", "they run only in Hermes"),
];
/// The prefixes of these platforms' variables.
const OTHER_PLATFORMS: [&str; 9] = [
    "DISCORD", "SLACK", "WHATSAPP", "SIGNAL", "MATRIX", "DINGTALK", "WECOM", "WEIXIN", "QQ",
];

pub fn report(plan: &mut Plan, bot: &HermesProfile) {
    for (pointer, advice) in SETTINGS {
        let is_set = match bot.config.pointer(pointer) {
            None => false,
            Some(Value::Array(items)) => !items.is_empty(),
            Some(Value::Object(fields)) => !fields.is_empty(),
            Some(scalar) => bot.text(scalar).is_some(),
        };
        if is_set {
            let key = pointer.trim_start_matches('/').replace('/', ".");
            plan.skip(&bot.name, key, advice);
        }
    }

    for (name, reason) in FILES {
        let path = bot.folder.join(name);
        if path.is_file() || !list_folder(&path).is_empty() {
            plan.skip(&bot.name, name, reason);
        }
    }

    for platform in OTHER_PLATFORMS {
        let mut variables = bot.variable_names();
        if variables.any(|name| name.split('_').next() == Some(platform)) {
            let reason = "only Feishu and Telegram accounts are imported";
            plan.skip(&bot.name, platform.to_lowercase(), reason);
        }
    }

    if !bot.is_built_in() && !bot.target.exists() {
        plan.warn("A new bot can only read files until its profile.toml lists more `tools`.");
    }
}
