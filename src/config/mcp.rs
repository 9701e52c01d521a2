//! The `[mcp.<name>]` tables: the MCP servers whose tools the bots may use.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use serde::Deserialize;

use super::endpoint::{self, Endpoint};
use super::ids::is_id_char;
use super::source::CommandLine;
use super::{Error, Source, secrets};
use crate::base::http::HttpProxy;
use crate::base::secret::{self, Secret};

const DEFAULT_TIMEOUT_SECONDS: u64 = 120;
const MAX_TIMEOUT_SECONDS: u64 = 3600;
/// Leaves room for the tool's own name within the 64 characters that providers take.
const MAX_NAME_CHARS: usize = 24;

/// The settings of one MCP server.
#[derive(Clone, Debug, PartialEq)]
pub struct McpServer {
    pub name: String,
    pub transport: McpTransport,
    /// The time limit for one call.
    pub timeout: Duration,
    /// The only tools to offer, by the server's own names.
    pub tools: Option<Vec<String>>,
}

/// How an MCP server is reached: as a child process, or at a URL.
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
        proxy: Option<HttpProxy>,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    /// Servers' READMEs name the transport, which `command` or `url` says already.
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<CommandLine>,
    args: Option<Vec<String>>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    proxy: Option<String>,
    timeout: Option<u64>,
    tools: Option<Vec<String>>,
}

/// `tool_names` are the other names that a profile's `tools` may list.
pub(super) fn check(
    source: &Source,
    tables: BTreeMap<String, Table>,
    tool_names: &[&str],
) -> Result<Vec<McpServer>, Error> {
    let mut servers = Vec::new();
    for (name, table) in tables {
        check_name(&name, tool_names, &servers)
            .map_err(|problem| source.error(format!("mcp.{name}"), problem))?;
        servers.push(check_server(source, name, table)?);
    }
    Ok(servers)
}

fn check_name(name: &str, tool_names: &[&str], earlier: &[McpServer]) -> Result<(), String> {
    if !(1..=MAX_NAME_CHARS).contains(&name.len()) || !name.chars().all(is_id_char) {
        return Err(format!(
            "name it with up to {MAX_NAME_CHARS} letters, digits, `-` and `_`"
        ));
    }
    if name == "mcp" || tool_names.contains(&name) {
        return Err("this name means something else in a profile's `tools`; choose another".into());
    }
    for other in earlier {
        if name.starts_with(&format!("{}_", other.name)) {
            return Err(format!(
                "its tools' names could clash with those of mcp.{}; write `-` for `_`",
                other.name
            ));
        }
    }
    Ok(())
}

fn check_server(source: &Source, name: String, table: Table) -> Result<McpServer, Error> {
    let key = format!("mcp.{name}");
    let seconds = table.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    let timeout = source.check_seconds(format!("{key}.timeout"), seconds, MAX_TIMEOUT_SECONDS)?;

    if table
        .kind
        .is_some_and(|kind| kind.eq_ignore_ascii_case("sse"))
    {
        let problem = "this older transport is not spoken; give the server's streamable HTTP `url`, \
                       which mostly ends in /mcp";
        return Err(source.error(format!("{key}.type"), problem));
    }

    let transport = match (table.command, table.url) {
        (Some(command), None) if table.headers.is_empty() && table.proxy.is_none() => {
            let command = match command {
                // Beside `args`, a path may have spaces in it.
                CommandLine::Line(path)
                    if table.args.is_some() && source.resolve_path(&path).is_file() =>
                {
                    CommandLine::Words(vec![path])
                }
                command => command,
            };
            let (program, mut arguments) =
                command.split(source, format!("{key}.command"), "uvx mcp-server-time")?;
            arguments.extend(table.args.unwrap_or_default());
            McpTransport::Stdio {
                program,
                arguments,
                env: secrets::redact_credentials(table.env),
            }
        }
        (None, Some(url)) if table.env.is_empty() && table.args.is_none() => {
            check_http(source, &key, &url, table.headers, table.proxy)?
        }
        _ => {
            let fix =
                "give either `command` with `args` and `env`, or `url` with `headers` and `proxy`";
            return Err(source.error(key, fix));
        }
    };
    Ok(McpServer {
        name,
        transport,
        timeout,
        tools: table.tools,
    })
}

fn check_http(
    source: &Source,
    key: &str,
    url: &str,
    headers: BTreeMap<String, String>,
    proxy: Option<String>,
) -> Result<McpTransport, Error> {
    let Some(url) = endpoint::parse_url(url, &["http", "https"]) else {
        let problem = "not a usable URL; write it like https://mcp.example.com/mcp";
        return Err(source.error(format!("{key}.url"), problem));
    };
    for (name, value) in url.query_pairs() {
        if secrets::is_credential_name(&name) {
            secret::hide(&value);
        }
    }

    let headers = secrets::redact_credentials(headers);
    for (name, value) in &headers {
        if HeaderName::try_from(name).is_err() || HeaderValue::try_from(value.expose()).is_err() {
            return Err(source.error(format!("{key}.headers.{name}"), "not a valid HTTP header"));
        }
    }

    let origin = url.origin().ascii_serialization();
    let endpoint = Endpoint::check(source, key, &origin, proxy.as_deref())?;
    Ok(McpTransport::Http {
        url: Secret::unredacted(url.into()),
        headers,
        proxy: endpoint.proxy,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::FLEET_FILE;
    use crate::config::tests::{BASE, load};

    fn servers(text: &str) -> Result<Vec<McpServer>, String> {
        load(&[(FLEET_FILE, &format!("{BASE}{text}"))], &[]).map(|config| config.mcp)
    }

    #[test]
    fn both_kinds_are_read_and_only_credentials_are_redacted() {
        let text = r#"[mcp.a]
            command = "run 'two words'"
            args = ["and two"]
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
            [program, &arguments[0], &arguments[1], &env[0].0],
            ["run", "two words", "and two", "API_KEY"]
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
            ("[mcp.a]\nurl = 'http://h'\nargs = []", "give either"),
            ("[mcp.a]\nurl = 'http://h'\ntype = 'sse'", "mcp.a.type"),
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
