//! `[mcp.<name>]`.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;

use super::endpoint::{self, Endpoint};
use super::source::CommandLine;
use super::{Error, Source};
use crate::base::http::Proxy;
use crate::base::secret::{self, Secret};

const DEFAULT_TIMEOUT_SECONDS: u64 = 120;
const LONGEST_TIMEOUT_SECONDS: u64 = 3600;
/// Leaves room for the tool's own name within the 64 characters that providers take.
const LONGEST_NAME: usize = 24;
const CREDENTIAL_NAMES: [&str; 6] = ["key", "token", "secret", "password", "auth", "cookie"];

#[derive(Clone, Debug, PartialEq)]
pub struct McpServer {
    pub name: String,
    pub transport: McpTransport,
    /// For one call.
    pub timeout: Duration,
    /// The only tools to offer, by the server's own names.
    pub tools: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum McpTransport {
    Stdio {
        program: String,
        arguments: Vec<String>,
        env: Vec<(String, Secret)>,
    },
    Http {
        url: Secret,
        headers: Vec<(String, Secret)>,
        proxy: Option<Proxy>,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    command: Option<CommandLine>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    proxy: Option<String>,
    timeout: Option<u64>,
    tools: Option<Vec<String>>,
}

/// `taken` are the other names that a profile's `tools` may list.
pub(super) fn check(
    source: &Source,
    tables: BTreeMap<String, Table>,
    taken: &[&str],
) -> Result<Vec<McpServer>, Error> {
    let mut servers: Vec<McpServer> = Vec::new();
    for (name, table) in tables {
        let key = format!("mcp.{name}");
        let is_fit = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
        if !(1..=LONGEST_NAME).contains(&name.len()) || !name.chars().all(is_fit) {
            return Err(source.error(
                key,
                format!("name it with up to {LONGEST_NAME} letters, digits, `-` and `_`"),
            ));
        }
        if name == "mcp" || taken.contains(&name.as_str()) {
            return Err(source.error(
                key,
                "this name means something else in a profile's `tools`; choose another",
            ));
        }
        if let Some(other) = servers
            .iter()
            .find(|other| name.starts_with(&format!("{}_", other.name)))
        {
            let problem = format!(
                "its tools' names could clash with those of mcp.{}; write `-` for `_`",
                other.name
            );
            return Err(source.error(key, problem));
        }
        let seconds = table.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        if !(1..=LONGEST_TIMEOUT_SECONDS).contains(&seconds) {
            return Err(source.error(
                format!("{key}.timeout"),
                format!("write 1 to {LONGEST_TIMEOUT_SECONDS} seconds"),
            ));
        }
        let transport = match (table.command, table.url) {
            (Some(command), None) if table.headers.is_empty() && table.proxy.is_none() => {
                let (program, arguments) =
                    command.split(source, format!("{key}.command"), "uvx mcp-server-time")?;
                McpTransport::Stdio {
                    program,
                    arguments,
                    env: values(table.env),
                }
            }
            (None, Some(url)) if table.env.is_empty() => {
                check_http(source, &key, &url, table.headers, table.proxy)?
            }
            _ => {
                return Err(source.error(
                    key,
                    "give either `command` with `env`, or `url` with `headers` and `proxy`",
                ));
            }
        };
        servers.push(McpServer {
            name,
            transport,
            timeout: Duration::from_secs(seconds),
            tools: table.tools,
        });
    }
    Ok(servers)
}

fn check_http(
    source: &Source,
    key: &str,
    url: &str,
    headers: BTreeMap<String, String>,
    proxy: Option<String>,
) -> Result<McpTransport, Error> {
    let url = endpoint::parse_url(url, &["http", "https"]).ok_or_else(|| {
        source.error(
            format!("{key}.url"),
            "not a usable URL; write it like https://mcp.example.com/mcp",
        )
    })?;
    url.query_pairs()
        .filter(|(name, _)| is_credential(name))
        .for_each(|(_, value)| secret::hide(&value));
    let headers = values(headers);
    for (name, value) in &headers {
        if HeaderName::try_from(name).is_err() || HeaderValue::try_from(value.expose()).is_err() {
            return Err(source.error(format!("{key}.headers.{name}"), "not a valid HTTP header"));
        }
    }
    let proxy = Endpoint::check(
        source,
        key,
        &url.origin().ascii_serialization(),
        proxy.as_deref(),
    )?
    .proxy;
    Ok(McpTransport::Http {
        url: Secret::unlisted(url.into()),
        headers,
        proxy,
    })
}

fn is_credential(name: &str) -> bool {
    CREDENTIAL_NAMES
        .iter()
        .any(|part| name.to_lowercase().contains(part))
}

/// Only credentials are redacted, or a value such as `production` would vanish from every text.
pub(super) fn values(table: BTreeMap<String, String>) -> Vec<(String, Secret)> {
    let wrap = |(name, value): (String, String)| {
        if !is_credential(&name) {
            // A database URL carries its password.
            reqwest::Url::parse(&value)
                .iter()
                .filter_map(|url| url.password())
                .for_each(secret::hide);
            return (name, Secret::unlisted(value));
        }
        // A server that repeats a token leaves out the `Bearer`.
        secret::hide(value.split_once(' ').map_or("", |(_, token)| token));
        (name, Secret::new(value))
    };
    table.into_iter().map(wrap).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::FILE;
    use crate::config::tests::{BASE, load};

    fn servers(text: &str) -> Result<Vec<McpServer>, String> {
        load(&[(FILE, &format!("{BASE}{text}"))], &[]).map(|config| config.mcp)
    }

    #[test]
    fn both_kinds_are_read_and_only_credentials_are_redacted() {
        let text = r#"[mcp.a]
            command = "run 'two words'"
            env = { API_KEY = "mcp-env-value", ZONE = "Asia/Shanghai" }
            [mcp.b]
            url = "https://mcp.example/mcp/?apiKey=mcp-query-value"
            headers = { Authorization = "Bearer mcp-header-value" }"#;
        let servers = servers(text).unwrap();
        let McpTransport::Stdio {
            program,
            arguments,
            env,
        } = &servers[0].transport
        else {
            panic!()
        };
        assert_eq!(
            [program, &arguments[0], &env[0].0],
            ["run", "two words", "API_KEY"]
        );
        let redacted =
            secret::redact("mcp-env-value mcp-query-value mcp-header-value Asia/Shanghai");
        assert_eq!(redacted, "[REDACTED] [REDACTED] [REDACTED] Asia/Shanghai");
    }

    #[test]
    fn each_mistake_names_its_key() {
        let mistakes = [
            ("[mcp.a]\ntimeout = 5", "give either"),
            ("[mcp.a]\ncommand = 'x'\nurl = 'http://h'", "give either"),
            ("[mcp.a]\ncommand = 'x \"'", "mcp.a.command"),
            ("[mcp.a]\ncommand = []", "mcp.a.command"),
            ("[mcp.a]\ncommand = 'x'\ntimeout = 0", "mcp.a.timeout"),
            ("[mcp.a]\nurl = 'ftp://h'", "mcp.a.url"),
            ("[mcp.a]\nurl = 'http://h'\nproxy = 'what'", "mcp.a.proxy"),
            (
                "[mcp.a]\nurl = 'http://h'\nheaders = { 'a b' = 'c' }",
                "mcp.a.headers",
            ),
            ("[mcp.'a b']\ncommand = 'x'", "letters"),
            ("[mcp.terminal]\ncommand = 'x'", "choose another"),
            ("[mcp.a]\ncommand = 'x'\n[mcp.a_b]\ncommand = 'x'", "clash"),
        ];
        for (text, expected) in mistakes {
            let error = servers(text).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
