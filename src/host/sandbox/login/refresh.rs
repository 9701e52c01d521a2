//! Merges the tokens that an agent has refreshed back into the user's login file.
//!
//! Nothing but tokens and their expiry times goes back. A login file can also hold addresses and
//! commands, which the user's own agent would obey outside any sandbox.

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
pub fn merge(name: &Path, user_bytes: &[u8], agent_bytes: &[u8]) -> Option<Vec<u8>> {
    let user_text = str::from_utf8(user_bytes).ok()?;
    let agent_text = str::from_utf8(agent_bytes).ok()?;
    if user_text == agent_text {
        return None;
    }

    let Some(original) = agent_settings::parse(name, user_text) else {
        if is_bare_token(user_text) && is_bare_token(agent_text) {
            return Some(agent_text.into());
        }
        return None;
    };
    let mut merged = original.clone();
    copy_tokens(&mut merged, &agent_settings::parse(name, agent_text)?);
    if merged == original {
        return None;
    }
    agent_settings::format(name, &merged).map(String::into_bytes)
}

fn copy_tokens(user: &mut Value, agent: &Value) {
    match (user, agent) {
        (Value::Object(user), Value::Object(agent)) => {
            for (key, value) in agent {
                if is_token_or_number(value) && TOKEN_KEY.is_match(key) {
                    user.insert(key.clone(), value.clone());
                } else if let Some(inner) = user.get_mut(key) {
                    copy_tokens(inner, value);
                }
            }
        }
        (Value::Array(user), Value::Array(agent)) if user.len() == agent.len() => {
            for (user, agent) in user.iter_mut().zip(agent) {
                copy_tokens(user, agent);
            }
        }
        _ => {}
    }
}

fn is_token_or_number(value: &Value) -> bool {
    match value {
        Value::Number(_) => true,
        Value::String(text) => !text.is_empty() && has_only_token_chars(text),
        _ => false,
    }
}

fn is_bare_token(file_text: &str) -> bool {
    !file_text.trim().is_empty() && file_text.lines().all(has_only_token_chars)
}

fn has_only_token_chars(text: &str) -> bool {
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
    fn only_tokens_and_expiry_times_are_merged() {
        let user = json!({
            "a": {"type": "oauth", "access": "old", "refresh": "old", "expires": 1, "url": "u"},
        });
        let renewed = json!({
            "a": {"type": "oauth", "access": "new", "refresh": "old", "expires": 2, "url": "u"},
        });
        let with_more = json!({
            "a": {
                "type": "wellknown", "access": "new", "refresh": "", "expires": 2,
                "url": "other", "command": "x",
            },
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
        for (agent, expected) in cases {
            let merged = merge(
                "auth.json".as_ref(),
                user.to_string().as_bytes(),
                agent.as_bytes(),
            );
            let merged: Option<Value> = merged.map(|bytes| serde_json::from_slice(&bytes).unwrap());
            assert_eq!(merged.as_ref(), expected, "{agent}");
        }
    }

    #[test]
    fn bare_token_is_only_replaced_by_a_bare_token() {
        for (agent, is_taken) in [
            ("bmV3:a2V5==\n", true),
            ("", false),
            ("touch x", false),
            (r#"{"a":1}"#, false),
        ] {
            assert_eq!(
                merge("token".as_ref(), b"old\n", agent.as_bytes()).is_some(),
                is_taken,
                "{agent}"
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
