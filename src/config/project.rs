//! The `[projects.<name>]` tables: the git repositories that tasks work on, with the commands that
//! check them.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::globs::compile_glob;
use super::network::{self, Network};
use super::source::{OneOrMany, Source, collapse_whitespace};
use super::{Credentials, Error, Forge, Harness, HostedRepository};
use super::{files, monorepo, secrets, store};
use crate::base::random;
use crate::base::secret::redact;

/// Where the gateway keeps the projects that it has cloned, in the home.
const CLONES_FOLDER: &str = "clones";
const DEFAULT_TIMEOUT_SECONDS: u64 = 1800;
const MAX_TIMEOUT_SECONDS: u64 = 86_400;
const MAX_COMMANDS: usize = 10;
const DEFAULT_TEST_PATTERNS: [&str; 17] = [
    "test",
    "tests",
    "spec",
    "__tests__",
    "__snapshots__",
    "testdata",
    "test_*",
    "*_test.*",
    "*_tests.*",
    "*_spec.*",
    "*.test.*",
    "*.spec.*",
    "tests.*",
    "*.snap",
    "golden",
    "*.golden",
    "conftest.py",
];

/// A git repository, with the settings for tasks on it.
#[derive(Clone, Debug)]
pub struct Project {
    pub name: String,
    /// The top of its repository. All other paths here are meant from there.
    pub path: PathBuf,
    /// Set if the gateway clones it. `path` may then not exist yet.
    pub cloned_from: Option<HostedRepository>,
    /// Its folder in a monorepo, in which its commands run. Empty for any other project.
    pub folder: PathBuf,
    /// The commands that check it.
    pub verify: Vec<String>,
    /// The name of the gateway that hosts it. By default that is the first to start with it.
    pub gateway: Option<String>,
    /// The commands that prepare a fresh checkout.
    pub setup: Vec<String>,
    /// Ignored files that a checkout needs.
    pub copy: Vec<String>,
    /// Build folders that are kept when a checkout is cleaned.
    pub keep: Vec<String>,
    /// Its variables, and the files outside it that its commands may read.
    pub env: Credentials,
    /// The time limit for each check.
    pub timeout: Duration,
    /// If this is not set, that of `[harness]` applies.
    pub network: Option<Network>,
    /// Patterns of commands that touch production, and so are denied.
    pub production: Vec<String>,
    pub branch: Option<String>,
    pub merge: Option<MergeMode>,
    /// Patterns of the paths that hold tests.
    pub tests: Vec<String>,
    /// Patterns of the paths that are risky to change. By default the words in a path decide.
    pub high_risk: Option<Vec<String>>,
    pub after_merge: Option<String>,
    /// The same project for the code of strangers: without `env`, `copy` and `read`, and with
    /// checkouts and caches of its own. `None` in that one itself.
    pub for_forks: Option<Arc<Project>>,
}

/// What happens to a task's work once it is accepted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MergeMode {
    Auto,
    /// A lead confirms it.
    Ask,
    /// The work is left on a local branch.
    Branch,
    /// The gateway opens a pull request, and follows it until it is merged.
    #[serde(rename = "pr")]
    PullRequest,
}

impl Network {
    /// The network of a command that can read all of `projects`. The strictest of them decides, and
    /// their lists of hosts add up.
    pub fn for_projects<'a>(
        harness: &Harness,
        projects: impl IntoIterator<Item = &'a Project>,
    ) -> Self {
        let settings = projects.into_iter().map(|project| project.network.clone());
        Self::combine(&harness.network, settings.collect())
    }
}

impl Project {
    /// What tells its folders on this machine from those of the same project for forks.
    pub fn folder_suffix(&self) -> &'static str {
        match self.for_forks {
            Some(_) => "",
            None => "-forks",
        }
    }

    /// Whether its commands get anything that the repository does not hold.
    pub fn has_private_settings(&self) -> bool {
        !self.copy.is_empty() || self.env != Credentials::default()
    }

    pub fn has_pull_requests(&self) -> bool {
        self.merge == Some(MergeMode::PullRequest)
    }

    pub fn is_in_monorepo(&self) -> bool {
        !self.folder.as_os_str().is_empty()
    }

    /// Those of its variables that hold no secret.
    pub fn public_variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let variables = self.env.env.iter();
        variables
            .map(|(name, value)| (name.as_str(), value.expose()))
            .filter(|(name, value)| !secrets::is_credential_name(name) && redact(value) == *value)
    }

    /// The folder that `path` names in `fleet.toml`.
    pub fn directory(&self) -> PathBuf {
        self.path.join(&self.folder).components().collect()
    }

    /// A script that runs `command` in the project's folder, when started at the top of a checkout.
    pub fn in_folder(&self, command: &str) -> String {
        if !self.is_in_monorepo() {
            return command.into();
        }
        let folder = self.folder.to_string_lossy().replace('\'', r"'\''");
        format!("cd './{folder}' || exit 127; {command}")
    }

    /// Unless the project says otherwise, a lead confirms a merge if anyone could have asked for
    /// the task, or if a command runs after it.
    pub fn merge_mode(&self, is_open_room: bool) -> MergeMode {
        if let Some(mode) = self.merge {
            return mode;
        }
        if is_open_room || self.after_merge.is_some() {
            MergeMode::Ask
        } else {
            MergeMode::Auto
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    path: Option<String>,
    url: Option<String>,
    gateway: Option<String>,
    verify: Option<OneOrMany>,
    setup: Option<OneOrMany>,
    copy: Option<OneOrMany>,
    keep: Option<OneOrMany>,
    read: Option<OneOrMany>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    timeout: Option<u64>,
    network: Option<network::Setting>,
    production: Option<OneOrMany>,
    branch: Option<String>,
    merge: Option<String>,
    tests: Option<OneOrMany>,
    high_risk: Option<OneOrMany>,
    after_merge: Option<String>,
}

/// `is_store_shared` says whether there may be other gateways, on the same Redis.
pub(super) fn check(
    source: &Source,
    name: String,
    table: Table,
    forges: &[Arc<Forge>],
    is_store_shared: bool,
) -> Result<Arc<Project>, Error> {
    let key = |key: &str| format!("projects.{name}.{key}");
    store::check_name(source, &key("gateway"), table.gateway.as_deref())?;
    // The gateway that hosts the project checks the path when it claims it.
    let may_be_elsewhere = is_store_shared && table.gateway.is_some();
    let cloned_from = check_url(source, &key("url"), table.url, forges)?;
    let (path, folder) = match (&table.path, &cloned_from) {
        (Some(written), None) => {
            let path = check_path(source, &key("path"), written, may_be_elsewhere)?;
            monorepo::split(&path, user_home(source).as_deref())
        }
        (None, Some(hosted)) => (clone_path(source, hosted, &name), PathBuf::new()),
        _ => {
            let fix = "give either `path`, its checkout, or `url`, for the gateway to clone it";
            return Err(source.error(key("path"), fix));
        }
    };
    let merge = match check_merge_mode(source, &key("merge"), table.merge)? {
        Some(MergeMode::PullRequest) if forges.is_empty() => {
            let fix = "pull requests need a [forges.<name>] table; `botfleet setup` adds one";
            return Err(source.error(key("merge"), fix));
        }
        merge if cloned_from.is_none() => merge,
        None | Some(MergeMode::PullRequest) => Some(MergeMode::PullRequest),
        Some(_) => {
            let fix = "nobody would see the work in the gateway's own clone; write \"pr\"";
            return Err(source.error(key("merge"), fix));
        }
    };

    let verify = check_commands(source, &key("verify"), table.verify)?;
    let setup = check_commands(source, &key("setup"), table.setup)?;
    let copy = check_inner_paths(source, &key("copy"), table.copy)?;
    let keep = check_inner_paths(source, &key("keep"), table.keep)?;
    let env = Credentials {
        env: secrets::redact_credentials(table.env),
        files: check_readable(source, &key("read"), table.read, &path)?,
    };
    let seconds = table.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    let timeout = source.check_seconds(key("timeout"), seconds, MAX_TIMEOUT_SECONDS)?;
    let network = match table.network {
        Some(setting) => Some(Network::check(source, &key("network"), setting)?),
        None => None,
    };
    let production = OneOrMany::list(table.production)
        .iter()
        .map(|pattern| collapse_whitespace(pattern))
        .collect();
    let tests = check_patterns(source, &key("tests"), table.tests)?;
    let high_risk = check_patterns(source, &key("high_risk"), table.high_risk)?;

    let keep = keep.unwrap_or_else(|| vec!["target".into()]);
    let tests = tests.unwrap_or_else(|| DEFAULT_TEST_PATTERNS.map(String::from).into());
    let mut project = Project {
        name,
        path,
        cloned_from,
        verify,
        gateway: table.gateway,
        setup,
        copy: monorepo::paths_from_top(&folder, copy.unwrap_or_default()),
        keep: monorepo::in_each_parent(&folder, keep),
        env,
        timeout,
        network,
        production,
        branch: table.branch.filter(|branch| !branch.is_empty()),
        merge,
        tests: monorepo::patterns_from_top(&folder, tests),
        high_risk: high_risk.map(|patterns| monorepo::patterns_from_top(&folder, patterns)),
        after_merge: table.after_merge.filter(|command| !command.is_empty()),
        folder,
        for_forks: None,
    };
    project.for_forks = Some(Arc::new(Project {
        copy: Vec::new(),
        env: Credentials::default(),
        ..project.clone()
    }));
    Ok(Arc::new(project))
}

fn check_url(
    source: &Source,
    key: &str,
    written: Option<String>,
    forges: &[Arc<Forge>],
) -> Result<Option<HostedRepository>, Error> {
    let Some(address) = written else {
        return Ok(None);
    };
    let problem = "not a repository on one of the [forges]; add its forge, and write it like \
                   \"https://git.example.com/team/app\"";
    let hosted = HostedRepository::at(forges, &address);
    hosted.map(Some).ok_or_else(|| source.error(key, problem))
}

/// A project that gets another `url` gets another clone.
fn clone_path(source: &Source, hosted: &HostedRepository, project: &str) -> PathBuf {
    let home = files::canonical_or_same(&source.resolve_path("."));
    let name = hosted.path.rsplit('/').next().unwrap_or_default();
    let fingerprint = random::fingerprint(&format!("{project} {}", hosted.web_address()));
    home.join(CLONES_FOLDER)
        .join(format!("{name}-{fingerprint:.6}"))
}

/// The folder need not exist if the project may be on another gateway's machine.
fn check_path(
    source: &Source,
    key: &str,
    written: &str,
    may_be_elsewhere: bool,
) -> Result<PathBuf, Error> {
    let mut path = source.resolve_path(written);
    if let Ok(canonical) = path.canonicalize()
        && canonical.is_dir()
    {
        path = canonical;
    } else if !may_be_elsewhere {
        let problem = format!("{written} is not a folder; give the path of the project's checkout");
        return Err(source.error(key, problem));
    }

    if user_home(source).is_some_and(|home| home.starts_with(&path)) {
        let problem = "bots could read all your files there; give the folder of one project";
        return Err(source.error(key, problem));
    }
    Ok(path)
}

fn user_home(source: &Source) -> Option<PathBuf> {
    Path::new(source.env.get("HOME")?).canonicalize().ok()
}

/// What is listed is shown whole, so it must not hold what the sandbox is there to hide.
fn check_readable(
    source: &Source,
    key: &str,
    given: Option<OneOrMany>,
    project: &Path,
) -> Result<Vec<PathBuf>, Error> {
    let expected = "a path; write it like \"~/sdk\"";
    let fleet_home = files::canonical_or_same(&source.resolve_path("."));
    let mut paths = Vec::new();
    for written in check_list(source, key, given, |_| true, expected)?.unwrap_or_default() {
        let path = source.resolve_path(&written);
        let real = files::canonical_or_same(&path);
        let problem = if user_home(source).is_some_and(|home| home.starts_with(&real)) {
            "holds all your files; name only what the commands need"
        } else if fleet_home.starts_with(&real) || real.starts_with(&fleet_home) {
            "holds the gateway's own files; name a path outside the botfleet home"
        } else if project.starts_with(&real) || real.starts_with(project) {
            "holds the project's checkout; name its files in `copy`"
        } else {
            paths.push(path);
            continue;
        };
        return Err(source.error(key, format!("`{written}` {problem}")));
    }
    Ok(paths)
}

fn check_merge_mode(
    source: &Source,
    key: &str,
    word: Option<String>,
) -> Result<Option<MergeMode>, Error> {
    let Some(word) = word else { return Ok(None) };
    match word.to_lowercase().as_str() {
        "auto" => Ok(Some(MergeMode::Auto)),
        "ask" => Ok(Some(MergeMode::Ask)),
        "branch" => Ok(Some(MergeMode::Branch)),
        "pr" => Ok(Some(MergeMode::PullRequest)),
        _ => Err(source.error(key, "write \"auto\", \"ask\", \"pr\" or \"branch\"")),
    }
}

fn check_commands(
    source: &Source,
    key: &str,
    given: Option<OneOrMany>,
) -> Result<Vec<String>, Error> {
    let expected = "a command; write one, or remove the key";
    let commands = check_list(source, key, given, |_| true, expected)?.unwrap_or_default();
    if commands.len() > MAX_COMMANDS {
        return Err(source.error(key, format!("list {MAX_COMMANDS} commands at most")));
    }
    Ok(commands)
}

fn check_patterns(
    source: &Source,
    key: &str,
    given: Option<OneOrMany>,
) -> Result<Option<Vec<String>>, Error> {
    let is_pattern = |pattern: &str| compile_glob(pattern).is_some();
    let expected = "a pattern; write it like \"src/auth/**\"";
    check_list(source, key, given, is_pattern, expected)
}

fn check_inner_paths(
    source: &Source,
    key: &str,
    given: Option<OneOrMany>,
) -> Result<Option<Vec<String>>, Error> {
    let is_inside = |path: &str| {
        Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
    };
    let expected = "a path within the project; write it like \"config/test.env\"";
    check_list(source, key, given, is_inside, expected)
}

/// Checks that no item is empty or invalid. Returns `None` if the key is left out.
fn check_list(
    source: &Source,
    key: &str,
    given: Option<OneOrMany>,
    is_valid: fn(&str) -> bool,
    expected: &str,
) -> Result<Option<Vec<String>>, Error> {
    let Some(given) = given else { return Ok(None) };
    let items = given.into_vec();
    for item in &items {
        if item.is_empty() || !is_valid(item) {
            return Err(source.error(key, format!("`{item}` is not {expected}")));
        }
    }
    Ok(Some(items))
}
