//! The hosts that a coding agent needs for its models and its login.

use std::sync::LazyLock;

use regex::Regex;
use reqwest::Url;

use super::preset::Preset;
use super::{State, locate, settings};
use crate::base::secret::Secret;
use crate::config::model::presets;

static URL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(?i)https?://[^\s"'<>\\,]+"#).expect("it is valid"));
static PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^((\*\.)?[\w-]+(\.[\w-]+)*|\[[0-9a-f:.]+\])(:\d{1,5})?$").expect("it is valid"));

/// Whether `text` is `host`, `*.domain` or `host:port`.
pub fn is_pattern(text: &str) -> bool {
    PATTERN.is_match(text)
}

/// Those of its maker, and the providers that the user's own settings for it name.
pub fn of_preset(preset: &Preset, state: &[State]) -> Vec<String> {
    let mut hosts: Vec<String> = preset.hosts.iter().map(|host| host.to_string()).collect();
    if preset.uses_any_provider {
        let addresses = presets().iter().filter_map(|provider| provider.base_url(provider.api));
        // A local server is let in only where the user has named it.
        hosts.extend(addresses.filter(|url| url.starts_with("https:")).filter_map(host_and_port));
    }
    for name in preset.settings {
        let Some(file) = locate(state, name) else { continue };
        let Ok(text) = std::fs::read_to_string(&file) else { continue };
        let Some(values) = settings::parse(&file, &text) else { continue };
        let addresses = preset.address_keys.iter().flat_map(|key| settings::find(&values, key));
        hosts.extend(addresses.filter_map(|address| host_and_port(address.as_str()?)));
    }
    hosts
}

/// A proxy is left out: through it, the agent would reach every host.
pub fn in_variables(env: &[(String, Secret)]) -> Vec<String> {
    let others = env.iter().filter(|(name, _)| !name.to_lowercase().ends_with("_proxy"));
    let urls = others.flat_map(|(_, value)| URL.find_iter(value.expose()));
    urls.filter_map(|url| host_and_port(url.as_str())).collect()
}

fn host_and_port(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    let found = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
    is_pattern(&found).then_some(found)
}
