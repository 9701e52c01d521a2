//! Turns tables of variables or headers into secrets, and decides which of their values are
//! redacted from everything that the gateway shows.

use std::collections::BTreeMap;

use reqwest::Url;

use crate::base::secret::{self, Secret};

const CREDENTIAL_WORDS: [&str; 6] = ["key", "token", "secret", "password", "auth", "cookie"];

/// For a table that holds nothing but credentials.
pub fn redact_all(table: BTreeMap<String, String>) -> Vec<(String, Secret)> {
    table
        .into_iter()
        .map(|(name, value)| (name, Secret::new(value)))
        .collect()
}

/// For a table that also holds ordinary settings. If those were redacted too, a value such as
/// `production` would vanish from every text.
pub fn redact_credentials(table: BTreeMap<String, String>) -> Vec<(String, Secret)> {
    let mut secrets = Vec::new();
    for (name, value) in table {
        if is_credential_name(&name) {
            // A server that repeats a token leaves out the `Bearer`.
            if let Some((_, token)) = value.split_once(' ') {
                secret::hide(token);
            }
            secrets.push((name, Secret::new(value)));
        } else {
            // A database URL carries its password.
            if let Ok(url) = Url::parse(&value)
                && let Some(password) = url.password()
            {
                secret::hide(password);
            }
            secrets.push((name, Secret::unredacted(value)));
        }
    }
    secrets
}

pub fn is_credential_name(name: &str) -> bool {
    let name = name.to_lowercase();
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}
