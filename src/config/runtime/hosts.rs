//! The hosts that a coding agent needs for its models and its login.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::{AgentPreset, StatePath, agent_settings};
use crate::base::secret::Secret;
use crate::config::HostRule;
use crate::config::model::provider_presets;

static URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i)https?://[^\s"'<>\\,]+"#).expect("it is valid"));

/// The hosts of the agent's maker, and of the providers that the user's own settings for it name.
pub fn from_preset(preset: &AgentPreset, state: &[StatePath]) -> Vec<HostRule> {
    let mut addresses: Vec<String> = preset.hosts.iter().copied().map(String::from).collect();
    if preset.uses_any_provider {
        for provider in provider_presets() {
            // A local server is allowed only where the user has named it.
            if let Some(url) = provider.base_url(provider.api)
                && url.starts_with("https:")
            {
                addresses.push(url.into());
            }
        }
    }
    for name in preset.settings_files {
        let Some(settings) = read_settings(state, name) else {
            continue;
        };
        for key in preset.address_keys {
            let values = agent_settings::find(&settings, key);
            addresses.extend(
                values
                    .iter()
                    .filter_map(|value| value.as_str())
                    .map(String::from),
            );
        }
    }
    addresses
        .iter()
        .filter_map(|address| parse_host(address))
        .collect()
}

/// The hosts of the URLs in the agent's variables. A proxy is left out, since through it the agent
/// would reach every host.
pub fn from_variables(env: &[(String, Secret)]) -> Vec<HostRule> {
    env.iter()
        .filter(|(name, _)| !name.to_lowercase().ends_with("_proxy"))
        .flat_map(|(_, value)| URL.find_iter(value.expose()))
        .filter_map(|url| parse_host(url.as_str()))
        .collect()
}

/// An address that no rule can allow is skipped here. It is reported if the agent tries it.
fn parse_host(address: &str) -> Option<HostRule> {
    HostRule::parse(address).ok()
}

fn read_settings(state: &[StatePath], name: &str) -> Option<serde_json::Value> {
    let file = locate(state, name)?;
    let text = std::fs::read_to_string(&file).ok()?;
    agent_settings::parse(&file, &text)
}

/// Where the user keeps the file that the agent sees as `name` in its home folder.
fn locate(state: &[StatePath], name: &str) -> Option<PathBuf> {
    for state_path in state {
        if let Some(prefix) = &state_path.path_in_agent_home
            && let Ok(rest) = Path::new(name).strip_prefix(prefix)
        {
            // Unlike `join`, this adds no slash to a file's path when `rest` is empty.
            return Some(state_path.path.iter().chain(rest).collect());
        }
    }
    None
}
