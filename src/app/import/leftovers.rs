//! What a profile has that an import does not take, so that nobody finds out later.

use serde_json::Value;

use super::Plan;
use super::source::{Bot, entries};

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
const FILES: [(&str, &str); 4] = [
    ("state.db", "conversations start afresh"),
    ("auth.json", "a login cannot be moved; use an API key"),
    ("kanban.db", "start open cards again with /task"),
    ("plugins", "they run only in Hermes"),
];
const OTHER_PLATFORMS: [&str; 9] = [
    "DISCORD", "SLACK", "WHATSAPP", "SIGNAL", "MATRIX", "DINGTALK", "WECOM", "WEIXIN", "QQ",
];

pub fn list(plan: &mut Plan, bot: &Bot) {
    for (pointer, why) in SETTINGS {
        let is_set = bot
            .config
            .pointer(pointer)
            .is_some_and(|setting| match setting {
                Value::Array(items) => !items.is_empty(),
                Value::Object(fields) => !fields.is_empty(),
                other => bot.text(other).is_some(),
            });
        if is_set {
            plan.skip(
                &bot.name,
                pointer.trim_start_matches('/').replace('/', "."),
                why,
            );
        }
    }
    for (name, why) in FILES {
        let path = bot.folder.join(name);
        if path.is_file() || !entries(&path).is_empty() {
            plan.skip(&bot.name, name, why);
        }
    }
    for platform in OTHER_PLATFORMS {
        if bot
            .variables()
            .any(|name| name.split('_').next() == Some(platform))
        {
            plan.skip(
                &bot.name,
                platform.to_lowercase(),
                "only Feishu and Telegram accounts are imported",
            );
        }
    }
    if !bot.is_built_in() && !bot.target.exists() {
        plan.warn("A new bot can only read files until its profile.toml lists more `tools`.");
    }
}
