//! The `[runtimes.<name>]` tables: the coding agents, such as Claude Code, that can do a bot's task
//! stages in place of its model.

pub mod agent_settings;
mod hosts;
mod preset;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;

pub use self::preset::AgentPreset;
use self::preset::PRESETS;
use super::source::{CommandLine, OneOrMany};
use super::{Error, HostRule, Source, files, network, secrets, suggest_names};
use crate::base::secret::Secret;

const MODEL_PLACEHOLDER: &str = "{model}";
const DEFAULT_TIMEOUT_SECONDS: u64 = 3600;
const DEFAULT_STALL_TIMEOUT_SECONDS: u64 = 120;
const MAX_TIMEOUT_SECONDS: u64 = 86_400;
const DEFAULT_TOKENS_PER_MINUTE: u64 = 50_000;
const DEFAULT_BUSY_PATTERN: &str = r"(?i)(esc|ctrl.c) (again )?to (interrupt|cancel|stop)";

/// How the gateway talks to a coding agent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RuntimeKind {
    Acp,
    Command,
    Tmux,
}

/// The settings of one coding agent.
#[derive(Debug)]
pub struct Runtime {
    pub name: String,
    pub kind: RuntimeKind,
    pub program: String,
    pub arguments: Vec<String>,
    pub model: Option<String>,
    pub env: Vec<(String, Secret)>,
    /// Where the user keeps its login and its settings.
    pub state: Vec<StatePath>,
    /// Further files and folders that it may read.
    pub readable: Vec<PathBuf>,
    /// Its model and login hosts.
    pub hosts: Vec<HostRule>,
    pub preset: Option<&'static AgentPreset>,
    /// The time limit for one run of a stage, without the waits for a lead.
    pub timeout: Duration,
    pub tokens_per_minute: u64,
    /// How long it may show no sign of life.
    pub stall_timeout: Duration,
    /// What its tmux pane shows while it works.
    pub busy_pattern: Regex,
}

/// A file or folder of the user's, of which the agent gets a copy.
#[derive(Clone, Debug, PartialEq)]
pub struct StatePath {
    pub path: PathBuf,
    /// Its path within the agent's private home folder.
    pub path_in_agent_home: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    preset: Option<String>,
    kind: Option<String>,
    command: Option<CommandLine>,
    model: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    state: Option<OneOrMany>,
    readable: Option<OneOrMany>,
    network: Option<OneOrMany>,
    timeout: Option<u64>,
    tokens_per_minute: Option<u64>,
    stall: Option<u64>,
    busy: Option<String>,
}

/// A home's coding agents, by their names in lower case.
#[derive(Debug)]
pub struct Runtimes(BTreeMap<String, Arc<Runtime>>);

impl Runtimes {
    /// Every preset is a runtime even without a table.
    pub(super) fn check(
        source: &Source,
        own_tables: BTreeMap<String, Table>,
    ) -> Result<Self, Error> {
        let mut tables = BTreeMap::new();
        for preset in &PRESETS {
            tables.insert(preset.name.to_owned(), Table::default());
        }
        for (name, table) in own_tables {
            tables.insert(name.to_lowercase(), table);
        }

        let mut runtimes = BTreeMap::new();
        for (name, table) in tables {
            let runtime = check_runtime(source, &name, table)?;
            runtimes.insert(name, Arc::new(runtime));
        }
        Ok(Self(runtimes))
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Runtime>> {
        self.0.get(&name.to_lowercase())
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub(super) fn check_name(&self, source: &Source, name: &str) -> Result<Arc<Runtime>, Error> {
        self.get(name).cloned().ok_or_else(|| {
            let fix = suggest_names(name, self.0.keys().map(String::as_str));
            source.error(
                "runtime",
                format!("fleet.toml has no [runtimes.{name}]. {fix}"),
            )
        })
    }
}

fn check_runtime(source: &Source, name: &str, table: Table) -> Result<Runtime, Error> {
    let key = |key: &str| format!("runtimes.{name}.{key}");
    let preset = find_preset(name, table.preset.as_deref())
        .map_err(|fix| source.error(key("preset"), fix))?;
    let kind = parse_kind(table.kind.as_deref()).map_err(|fix| source.error(key("kind"), fix))?;

    let command = match (table.command, preset) {
        (Some(command), _) => command,
        (None, Some(preset)) if kind == RuntimeKind::Acp => {
            CommandLine::Line(preset.command.into())
        }
        (None, _) => {
            return Err(source.error(key("command"), "missing; write how the agent is started"));
        }
    };
    let (program, mut arguments) = command.split(source, key("command"), "kimi acp")?;
    insert_model(source, name, kind, table.model.as_deref(), &mut arguments)?;

    let tokens_per_minute = table.tokens_per_minute.unwrap_or(DEFAULT_TOKENS_PER_MINUTE);
    if tokens_per_minute == 0 {
        let fix = "write a number above 0; a budget cannot be switched off";
        return Err(source.error(key("tokens_per_minute"), fix));
    }

    let preset_state = preset.map(|preset| preset.state).unwrap_or_default();
    let state = check_state(source, &key("state"), table.state, preset_state)?;
    let env = secrets::redact_credentials(table.env);

    let mut hosts = network::check_hosts(source, &key("network"), &OneOrMany::list(table.network))?;
    hosts.extend(hosts::from_variables(&env));
    let mut readable = Vec::new();
    if let Some(preset) = preset {
        hosts.extend(hosts::from_preset(preset, &state));
        readable.extend(preset.readable.iter().map(|path| source.resolve_path(path)));
    }
    for path in OneOrMany::list(table.readable) {
        readable.push(source.resolve_path(&path));
    }

    let seconds = table.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    let timeout = source.check_seconds(key("timeout"), seconds, MAX_TIMEOUT_SECONDS)?;
    let seconds = table.stall.unwrap_or(DEFAULT_STALL_TIMEOUT_SECONDS);
    let stall_timeout = source.check_seconds(key("stall"), seconds, MAX_TIMEOUT_SECONDS)?;
    let busy_pattern = Regex::new(table.busy.as_deref().unwrap_or(DEFAULT_BUSY_PATTERN))
        .map_err(|error| source.error(key("busy"), format!("not a regular expression: {error}")))?;

    Ok(Runtime {
        name: name.into(),
        kind,
        program,
        arguments,
        model: table.model,
        env,
        state,
        readable,
        hosts,
        preset,
        timeout,
        tokens_per_minute,
        stall_timeout,
        busy_pattern,
    })
}

/// A table without a `preset` has the one of its own name, if there is one.
fn find_preset(runtime: &str, given: Option<&str>) -> Result<Option<&'static AgentPreset>, String> {
    let name = given.unwrap_or(runtime);
    let preset = PRESETS
        .iter()
        .find(|preset| preset.name.eq_ignore_ascii_case(name));
    if preset.is_none() && given.is_some() {
        return Err(suggest_names(
            name,
            PRESETS.iter().map(|preset| preset.name),
        ));
    }
    Ok(preset)
}

fn parse_kind(word: Option<&str>) -> Result<RuntimeKind, String> {
    match word.unwrap_or("acp").to_lowercase().as_str() {
        "acp" => Ok(RuntimeKind::Acp),
        "command" => Ok(RuntimeKind::Command),
        "tmux" => Ok(RuntimeKind::Tmux),
        other => Err(suggest_names(other, ["acp", "command", "tmux"])),
    }
}

/// Replaces `{model}` in the arguments. Only an ACP agent can be told its model in another way.
fn insert_model(
    source: &Source,
    runtime: &str,
    kind: RuntimeKind,
    model: Option<&str>,
    arguments: &mut [String],
) -> Result<(), Error> {
    let has_placeholder = arguments
        .iter()
        .any(|argument| argument.contains(MODEL_PLACEHOLDER));
    let Some(model) = model else {
        if has_placeholder {
            let problem = format!("missing, and `command` holds {MODEL_PLACEHOLDER}");
            return Err(source.error(format!("runtimes.{runtime}.model"), problem));
        }
        return Ok(());
    };
    if !has_placeholder && kind != RuntimeKind::Acp {
        let problem =
            format!("it would not use `model`; add `--model {MODEL_PLACEHOLDER}` or the like");
        return Err(source.error(format!("runtimes.{runtime}.command"), problem));
    }

    for argument in arguments {
        *argument = argument.replace(MODEL_PLACEHOLDER, model);
    }
    Ok(())
}

/// The given paths replace the preset's, in order: the agent sees the first under the name of the
/// preset's first, and so on. A further one keeps its path within the user's home folder.
fn check_state(
    source: &Source,
    key: &str,
    given: Option<OneOrMany>,
    preset_state: &[&str],
) -> Result<Vec<StatePath>, Error> {
    let user_home = source.env.get("HOME").map(Path::new);
    let mut paths = Vec::new();
    if let Some(given) = given {
        for path in given.into_vec() {
            let path = source.resolve_path(&path);
            if contains_a_home(source, &path) {
                let problem =
                    "this would open a whole home to the agent; name only its login folder";
                return Err(source.error(key, problem));
            }
            paths.push(path);
        }
    } else if let Some(user_home) = user_home {
        paths.extend(preset_state.iter().map(|name| user_home.join(name)));
    }

    let mut state = Vec::new();
    for (index, path) in paths.into_iter().enumerate() {
        let preset_name = preset_state.get(index).map(Path::new);
        let own_name = user_home.and_then(|user_home| path.strip_prefix(user_home).ok());
        state.push(StatePath {
            path_in_agent_home: preset_name.or(own_name).map(PathBuf::from),
            path,
        });
    }
    Ok(state)
}

/// Whether `path` is or contains the user's home folder, or the fleet's home.
fn contains_a_home(source: &Source, path: &Path) -> bool {
    let path = files::canonical_or_same(path);
    let homes = [source.env.get("HOME").map(Path::new), source.file.parent()];
    homes
        .into_iter()
        .flatten()
        .any(|home| files::canonical_or_same(home).starts_with(&path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::FLEET_FILE;
    use crate::config::tests::{BASE, load};

    fn runtime(text: &str) -> Result<Arc<Runtime>, String> {
        let files = [
            (FLEET_FILE, &*format!("{BASE}{text}")),
            ("profiles/b_coder/profile.toml", "runtime = 'Claude'"),
        ];
        let config = load(&files, &[("HOME", "/u")])?;
        let coder = config.profiles.find("b_coder").unwrap();
        Ok(coder.runtime.clone().unwrap())
    }

    #[test]
    fn a_preset_needs_no_table_and_a_login_may_be_kept_elsewhere() {
        let state = |path: &str, seen_as: &str| StatePath {
            path: path.into(),
            path_in_agent_home: Some(seen_as.into()),
        };
        let usual = [
            state("/u/.claude", ".claude"),
            state("/u/.claude.json", ".claude.json"),
        ];
        assert_eq!(runtime("").unwrap().state, usual);
        assert_eq!(
            runtime("[runtimes.claude]\nstate = '/logins/b'")
                .unwrap()
                .state,
            [state("/logins/b", ".claude")]
        );
        let plain = runtime(
            "[runtimes.claude]\nkind = 'command'\ncommand = 'claude -p --model={model}'\nmodel = \
             'a b'",
        );
        assert_eq!(plain.unwrap().arguments, ["-p", "--model=a b"]);
    }

    #[test]
    fn its_hosts_come_from_the_preset_the_table_and_the_users_own_settings() {
        let table = r#"
            [runtimes.mine]
            command = "mine"
            network = ["*.Corp.example", "localhost:5432"]
            env.BASE_URL = "http://me:pass@127.0.0.1:4000/v1"
            env.CONFIG = '''{"a": "https://a.example/v1", "b": "http://[::1]:8181",
                             "c": "https://{env:HOST}/v1"}'''
            env.https_proxy = "http://127.0.0.1:7890"
        "#;
        let claude = r#"{"env": {
            "ANTHROPIC_BASE_URL": "https://relay.example/api",
            "APP_BASE_URL": "http://localhost:3000"
        }}"#;
        let files = [
            (FLEET_FILE, &*format!("{BASE}{table}")),
            (".claude/settings.json", claude),
            (
                ".codex/config.toml",
                "[model_providers.r]\nbase_url = 'http://localhost:8317/v1'\n\
                 # base_url = 'http://localhost:3000'",
            ),
            (
                ".kimi-code/config.toml",
                "[providers.r]\nbase_url = 'https://k.example:8443'",
            ),
            (
                ".config/opencode/opencode.jsonc",
                r#"{"provider": {"r": {"options": {"baseURL": "https://o.example",}}}} // x"#,
            ),
            (
                ".factory/settings.json",
                r#"{"customModels": [{"baseUrl": "https://d.example"}]}"#,
            ),
        ];
        let config = load(&files, &[]).unwrap();
        let hosts = |name| {
            let hosts = &config.runtimes.get(name).unwrap().hosts;
            hosts.iter().map(HostRule::to_string).collect::<Vec<_>>()
        };
        assert_eq!(
            hosts("mine"),
            [
                "*.corp.example",
                "localhost:5432",
                "localhost:4000",
                "a.example:443",
                "localhost:8181"
            ]
        );
        let expected = [
            ("claude", ["api.anthropic.com", "relay.example:443"]),
            ("codex", ["auth.openai.com", "localhost:8317"]),
            ("kimi", ["api.kimi.com", "k.example:8443"]),
            ("opencode", ["api.deepseek.com:443", "o.example:443"]),
            ("droid", ["*.factory.ai", "d.example:443"]),
        ];
        for (name, wanted) in expected {
            let has = |host: &str| hosts(name).contains(&host.to_owned());
            assert!(wanted.into_iter().all(has), "{:?}", hosts(name));
            assert!(
                !has("localhost:3000") && !has("localhost:11434"),
                "{:?}",
                hosts(name)
            );
        }
    }

    #[test]
    fn each_mistake_names_its_key() {
        let mistakes = [
            ("[runtimes.a]\nmodel = 'm'", "runtimes.a.command"),
            ("[runtimes.a]\npreset = 'droit'", "droid"),
            ("[runtimes.kimi]\nkind = 'tmux'", "runtimes.kimi.command"),
            ("[runtimes.kimi]\nkind = 'screen'", "runtimes.kimi.kind"),
            (
                "[runtimes.a]\nkind = 'tmux'\ncommand = 'a'\nmodel = 'm'",
                "would not use",
            ),
            ("[runtimes.a]\ncommand = 'a -m {model}'", "runtimes.a.model"),
            ("[runtimes.kimi]\nstate = '~'", "whole home"),
            ("[runtimes.kimi]\nstate = '.'", "whole home"),
            (
                "[runtimes.kimi]\nnetwork = ['localhost']",
                "runtimes.kimi.network",
            ),
            ("[runtimes.kimi]\nnetwork = '*'", "is not a host"),
            ("[runtimes.kimi]\ntimeout = 0", "runtimes.kimi.timeout"),
            ("[runtimes.kimi]\ntokens_per_minute = 0", "switched off"),
            ("[runtimes.kimi]\nbusy = '('", "runtimes.kimi.busy"),
        ];
        for (text, expected) in mistakes {
            let error = runtime(text).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
