//! `[runtimes.<name>]`: a coding agent that does a bot's task stages.

mod hosts;
mod preset;
pub mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;

use self::preset::PRESETS;
pub use self::preset::Preset;
use super::source::{CommandLine, OneOrMany};
use super::{Error, HostRule, Source, choose, mcp};
use crate::base::secret::Secret;

const MODEL: &str = "{model}";
const DEFAULT_TIMEOUT_SECONDS: u64 = 3600;
const DEFAULT_STALL_SECONDS: u64 = 120;
const MAX_SECONDS: u64 = 86_400;
const DEFAULT_TOKENS_PER_MINUTE: u64 = 50_000;
const DEFAULT_BUSY: &str = r"(?i)(esc|ctrl.c) (again )?to (interrupt|cancel|stop)";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RuntimeKind {
    Acp,
    Command,
    Tmux,
}

#[derive(Debug)]
pub struct Runtime {
    pub name: String,
    pub kind: RuntimeKind,
    pub program: String,
    pub arguments: Vec<String>,
    pub model: Option<String>,
    pub env: Vec<(String, Secret)>,
    pub state: Vec<State>,
    pub readable: Vec<PathBuf>,
    /// Its model and login hosts.
    pub hosts: Vec<HostRule>,
    pub preset: Option<&'static Preset>,
    /// For one run of a stage, without the waits for a lead.
    pub timeout: Duration,
    pub tokens_per_minute: u64,
    /// How long it may show no sign of life, and what its pane shows while it works.
    pub stall: Duration,
    pub busy: Regex,
}

/// A file or folder of the user's, of which the agent gets a copy.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub path: PathBuf,
    /// Its name in the agent's private home folder.
    pub seen_as: Option<PathBuf>,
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

#[derive(Debug)]
pub struct Runtimes(BTreeMap<String, Arc<Runtime>>);

impl Runtimes {
    /// The presets are there without a table.
    pub(super) fn check(source: &Source, tables: BTreeMap<String, Table>) -> Result<Self, Error> {
        let presets = PRESETS
            .iter()
            .map(|preset| (preset.name.to_owned(), Table::default()));
        let all: BTreeMap<_, _> = presets
            .chain(
                tables
                    .into_iter()
                    .map(|(name, it)| (name.to_lowercase(), it)),
            )
            .collect();
        let checked = all
            .into_iter()
            .map(|(name, table)| Ok((name.clone(), Arc::new(check(source, name, table)?))));
        checked.collect::<Result<_, _>>().map(Self)
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Runtime>> {
        self.0.get(&name.to_lowercase())
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub(super) fn check_name(&self, source: &Source, name: &str) -> Result<Arc<Runtime>, Error> {
        self.get(name).cloned().ok_or_else(|| {
            let fix = choose(name, self.0.keys().map(String::as_str));
            source.error(
                "runtime",
                format!("fleet.toml has no [runtimes.{name}]. {fix}"),
            )
        })
    }
}

fn check(source: &Source, name: String, table: Table) -> Result<Runtime, Error> {
    let key = |key: &str| format!("runtimes.{name}.{key}");
    let preset = PRESETS.iter().find(|it| {
        it.name
            .eq_ignore_ascii_case(table.preset.as_deref().unwrap_or(&name))
    });
    if let (None, Some(given)) = (preset, &table.preset) {
        return Err(source.error(
            key("preset"),
            choose(given, PRESETS.iter().map(|preset| preset.name)),
        ));
    }
    let kind = match table
        .kind
        .as_deref()
        .unwrap_or("acp")
        .to_lowercase()
        .as_str()
    {
        "acp" => RuntimeKind::Acp,
        "command" => RuntimeKind::Command,
        "tmux" => RuntimeKind::Tmux,
        other => return Err(source.error(key("kind"), choose(other, ["acp", "command", "tmux"]))),
    };
    let usual = preset
        .filter(|_| kind == RuntimeKind::Acp)
        .map(|preset| CommandLine::Line(preset.command.into()));
    let command = table.command.or(usual);
    let command = command
        .ok_or_else(|| source.error(key("command"), "missing; write how the agent is started"))?;
    let (program, mut arguments) = command.split(source, key("command"), "kimi acp")?;
    match (
        &table.model,
        arguments.iter().any(|word| word.contains(MODEL)),
    ) {
        (Some(model), true) => arguments
            .iter_mut()
            .for_each(|word| *word = word.replace(MODEL, model)),
        (None, true) => {
            return Err(source.error(
                key("model"),
                format!("missing, and `command` holds {MODEL}"),
            ));
        }
        (Some(_), false) if kind != RuntimeKind::Acp => {
            return Err(source.error(
                key("command"),
                format!("it would not use `model`; add `--model {MODEL}` or the like"),
            ));
        }
        _ => {}
    }
    let seconds = |name, given: Option<u64>, usual| match given.unwrap_or(usual) {
        seconds @ 1..=MAX_SECONDS => Ok(Duration::from_secs(seconds)),
        _ => Err(source.error(key(name), format!("write 1 to {MAX_SECONDS} seconds"))),
    };
    if table.tokens_per_minute == Some(0) {
        return Err(source.error(
            key("tokens_per_minute"),
            "write a number above 0; a budget cannot be switched off",
        ));
    }
    let busy = Regex::new(table.busy.as_deref().unwrap_or(DEFAULT_BUSY));
    let installed = preset
        .into_iter()
        .flat_map(|preset| preset.readable)
        .map(|path| (*path).to_owned());
    let state = state(
        source,
        &key("state"),
        table.state,
        preset.map_or(&[], |preset| preset.state),
    )?;
    let env = mcp::values(table.env);

    let listed: Result<Vec<_>, _> = OneOrMany::list(table.network)
        .iter()
        .map(|host| HostRule::parse(host))
        .collect();
    let mut hosts = listed.map_err(|problem| source.error(key("network"), problem))?;
    hosts.extend(hosts::in_variables(&env));
    if let Some(preset) = preset {
        hosts.extend(hosts::of_preset(preset, &state));
    }
    Ok(Runtime {
        state,
        hosts,
        readable: installed
            .chain(OneOrMany::list(table.readable))
            .map(|path| source.path(&path))
            .collect(),
        preset,
        timeout: seconds("timeout", table.timeout, DEFAULT_TIMEOUT_SECONDS)?,
        stall: seconds("stall", table.stall, DEFAULT_STALL_SECONDS)?,
        busy: busy.map_err(|error| {
            source.error(key("busy"), format!("not a regular expression: {error}"))
        })?,
        tokens_per_minute: table.tokens_per_minute.unwrap_or(DEFAULT_TOKENS_PER_MINUTE),
        env,
        model: table.model,
        name,
        kind,
        program,
        arguments,
    })
}

/// What is given takes the place of the preset's, in order. The rest keeps its own name.
fn state(
    source: &Source,
    key: &str,
    given: Option<OneOrMany>,
    usual: &[&str],
) -> Result<Vec<State>, Error> {
    let (user, is_given) = (source.env.get("HOME").map(Path::new), given.is_some());
    let paths: Vec<_> = match user {
        Some(user) if !is_given => usual.iter().map(|name| user.join(name)).collect(),
        _ => OneOrMany::list(given)
            .iter()
            .map(|path| source.path(path))
            .collect(),
    };
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let homes: Vec<_> = user
        .into_iter()
        .chain(source.file.parent())
        .map(real)
        .collect();
    if is_given
        && paths
            .iter()
            .any(|path| homes.iter().any(|home| home.starts_with(real(path))))
    {
        return Err(source.error(
            key,
            "this would open a whole home to the agent; name only its login folder",
        ));
    }
    let place = |(index, path): (usize, PathBuf)| {
        let own = user
            .and_then(|user| path.strip_prefix(user).ok())
            .map(PathBuf::from);
        State {
            seen_as: usual.get(index).map(PathBuf::from).or(own),
            path,
        }
    };
    Ok(paths.into_iter().enumerate().map(place).collect())
}

/// Where the user keeps the file that the agent sees as `name` in its home folder.
fn locate(state: &[State], name: &str) -> Option<PathBuf> {
    state.iter().find_map(|place| {
        let rest = Path::new(name).strip_prefix(place.seen_as.as_ref()?).ok()?;
        Some(place.path.iter().chain(rest).collect())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::FILE;
    use crate::config::tests::{BASE, load};

    fn runtime(text: &str) -> Result<Arc<Runtime>, String> {
        let files = [
            (FILE, &*format!("{BASE}{text}")),
            ("profiles/b_coder/profile.toml", "runtime = 'Claude'"),
        ];
        load(&files, &[("HOME", "/u")]).map(|config| {
            config
                .profiles
                .find("b_coder")
                .unwrap()
                .runtime
                .clone()
                .unwrap()
        })
    }

    #[test]
    fn a_preset_needs_no_table_and_a_login_may_be_kept_elsewhere() {
        let state = |path: &str, seen_as: &str| State {
            path: path.into(),
            seen_as: Some(seen_as.into()),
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
            env.CONFIG = '{"a": "https://a.example/v1", "b": "http://[::1]:8181", "c": "https://{env:HOST}/v1"}'
            env.https_proxy = "http://127.0.0.1:7890"
        "#;
        let claude = r#"{"env": {"ANTHROPIC_BASE_URL": "https://relay.example/api", "APP_BASE_URL": "http://localhost:3000"}}"#;
        let files = [
            (FILE, &*format!("{BASE}{table}")),
            (".claude/settings.json", claude),
            (
                ".codex/config.toml",
                "[model_providers.r]\nbase_url = 'http://localhost:8317/v1'\n# base_url = 'http://localhost:3000'",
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
            config
                .runtimes
                .get(name)
                .unwrap()
                .hosts
                .iter()
                .map(HostRule::to_string)
                .collect::<Vec<_>>()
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
