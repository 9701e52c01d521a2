//! What may go back from an agent's copy of a login to the user's: new values of its tokens, and
//! nothing else.
//!
//! A login file can also hold addresses and commands, which the user's own agent would obey outside
//! any sandbox.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::config::agent_settings;

static CREDENTIAL_FILE: LazyLock<Regex> = LazyLock::new(|| {
    let word = "(o?auth|credentials?|creds|tokens?|login)";
    let ending = r"(\.v\d+)?(\.(json|toml|txt|enc|encrypted|file))?";
    Regex::new(&format!(
        r"(?i)(^|[/._-]){word}{ending}$|(^|/)credentials/[^/]+\.json$"
    ))
    .expect("it is valid")
});
static TOKEN_KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?i)(token|^access|refresh)$|expir").expect("it is valid"));

pub fn is_credential(name: &Path) -> bool {
    CREDENTIAL_FILE.is_match(&name.to_string_lossy())
}

/// The user's file with the agent's tokens in it. `None` if that changes nothing.
pub fn merge(name: &Path, users: &[u8], agents: &[u8]) -> Option<Vec<u8>> {
    let users = str::from_utf8(users).ok()?;
    let agents = str::from_utf8(agents).ok()?;
    if users == agents {
        return None;
    }
    let Some(original) = agent_settings::parse(name, users) else {
        let is_bare_token = |text: &str| !text.trim().is_empty() && text.lines().all(is_token);
        return (is_bare_token(users) && is_bare_token(agents)).then(|| agents.into());
    };
    let mut merged = original.clone();
    take_tokens(&mut merged, &agent_settings::parse(name, agents)?);
    if merged == original {
        return None;
    }
    agent_settings::format(name, &merged).map(String::into_bytes)
}

fn take_tokens(users: &mut Value, agents: &Value) {
    match (users, agents) {
        (Value::Object(users), Value::Object(agents)) => {
            for (key, value) in agents {
                let is_fit = value.is_number()
                    || value
                        .as_str()
                        .is_some_and(|text| !text.is_empty() && is_token(text));
                if is_fit && TOKEN_KEY.is_match(key) {
                    users.insert(key.clone(), value.clone());
                } else if let Some(inner) = users.get_mut(key) {
                    take_tokens(inner, value);
                }
            }
        }
        (Value::Array(users), Value::Array(agents)) if users.len() == agents.len() => {
            for (users, agents) in users.iter_mut().zip(agents) {
                take_tokens(users, agents);
            }
        }
        _ => {}
    }
}

fn is_token(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || "+/=_.:~-".contains(c))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn logins_are_told_from_settings_by_name() {
        let logins = ".claude/.credentials.json .codex/auth.json \
                      .kimi-code/credentials/kimi-code.json .factory/auth.v2.file \
                      .config/agent/token .gemini/oauth_creds.json";
        let others = ".claude/settings.json .claude.json .codex/config.toml .claude/auth.sh \
                      .claude/commands/login.md .agent/author.json";
        for name in logins.split(' ') {
            assert!(is_credential(name.as_ref()), "{name}");
        }
        for name in others.split(' ') {
            assert!(!is_credential(name.as_ref()), "{name}");
        }
    }

    #[test]
    fn only_tokens_and_their_times_go_back() {
        let users = json!({"a": {"type": "oauth", "access": "old", "refresh": "old", "expires": 1, "url": "u"}});
        let renewed = json!({"a": {"type": "oauth", "access": "new", "refresh": "old", "expires": 2, "url": "u"}});
        let with_more = json!({
            "a": {"type": "wellknown", "access": "new", "refresh": "", "expires": 2, "url": "other", "command": "x"},
            "https://other.example": {"type": "wellknown", "token": "t"},
        });
        let cases = [
            (renewed.to_string(), Some(&renewed)),
            (with_more.to_string(), Some(&renewed)),
            (
                json!({"a": {"access": "$(touch x)", "refresh": {"command": "x"}}}).to_string(),
                None,
            ),
            ("{}".into(), None),
            (r#"{"a": {"access": "ha"#.into(), None),
            ("bare".into(), None),
        ];
        for (agents, expected) in cases {
            let merged = merge(
                "auth.json".as_ref(),
                users.to_string().as_bytes(),
                agents.as_bytes(),
            );
            let merged: Option<Value> = merged.map(|bytes| serde_json::from_slice(&bytes).unwrap());
            assert_eq!(merged.as_ref(), expected, "{agents}");
        }
    }

    #[test]
    fn a_bare_token_goes_back_only_as_a_bare_token() {
        for (agents, is_taken) in [
            ("bmV3:a2V5==\n", true),
            ("", false),
            ("touch x", false),
            (r#"{"a":1}"#, false),
        ] {
            assert_eq!(
                merge("token".as_ref(), b"old\n", agents.as_bytes()).is_some(),
                is_taken,
                "{agents}"
            );
        }
        let merged = merge(
            "auth.toml".as_ref(),
            b"token = 'old'",
            b"token = 'new'\nhook = 'x'",
        );
        assert_eq!(merged.as_deref(), Some(&b"token = \"new\"\n"[..]));
    }
}
