//! The hosts that a coding agent needs for its models and its login.

use std::sync::LazyLock;

use regex::Regex;

use super::preset::Preset;
use super::{State, locate, settings};
use crate::base::secret::Secret;
use crate::config::HostRule;
use crate::config::model::presets;

static URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i)https?://[^\s"'<>\\,]+"#).expect("it is valid"));

/// Those of its maker, and the providers that the user's own settings for it name.
pub fn of_preset(preset: &Preset, state: &[State]) -> Vec<HostRule> {
    let mut hosts: Vec<_> = preset.hosts.iter().copied().filter_map(rule).collect();
    if preset.uses_any_provider {
        let addresses = presets()
            .iter()
            .filter_map(|provider| provider.base_url(provider.api));
        // A local server is let in only where the user has named it.
        hosts.extend(
            addresses
                .filter(|url| url.starts_with("https:"))
                .filter_map(rule),
        );
    }
    for name in preset.settings {
        let Some(file) = locate(state, name) else {
            continue;
        };
        let Ok(text) = std::fs::read_to_string(&file) else {
            continue;
        };
        let Some(values) = settings::parse(&file, &text) else {
            continue;
        };
        let addresses = preset
            .address_keys
            .iter()
            .flat_map(|key| settings::find(&values, key));
        hosts.extend(addresses.filter_map(|address| rule(address.as_str()?)));
    }
    hosts
}

/// A proxy is left out: through it, the agent would reach every host.
pub fn in_variables(env: &[(String, Secret)]) -> Vec<HostRule> {
    let others = env
        .iter()
        .filter(|(name, _)| !name.to_lowercase().ends_with("_proxy"));
    let urls = others.flat_map(|(_, value)| URL.find_iter(value.expose()));
    urls.filter_map(|url| rule(url.as_str())).collect()
}

/// An address that cannot be listed is passed over here, and named if the agent is refused it.
fn rule(address: &str) -> Option<HostRule> {
    HostRule::parse(address).ok()
}
