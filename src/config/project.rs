//! `[projects.<name>]`.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::globs::glob;
use super::network::{self, Network};
use super::source::{OneOrMany, Source};
use super::{Credentials, Error, files, harness, mcp, store};

const DEFAULT_TIMEOUT: u64 = 1800;
const MAX_COMMANDS: usize = 10;
const USUAL_TESTS: &str = "test tests spec __tests__ __snapshots__ testdata test_* *_test.* \
                           *_tests.* *_spec.* *.test.* *.spec.* tests.* *.snap";

#[derive(Debug)]
pub struct Project {
    pub name: String,
    pub path: PathBuf,
    /// The commands that check it.
    pub verify: Vec<String>,
    /// The gateway that has it. With none, that is the first to start with it.
    pub gateway: Option<String>,
    /// The commands that prepare a fresh checkout.
    pub setup: Vec<String>,
    /// Ignored files that a checkout needs.
    pub copy: Vec<String>,
    /// Build folders that outlast the cleaning of a checkout.
    pub keep: Vec<String>,
    pub env: Credentials,
    /// For each check.
    pub timeout: Duration,
    /// With none, that of `[harness]` holds.
    pub network: Option<Network>,
    /// Patterns of commands that touch production, and so are denied.
    pub production: Vec<String>,
    pub branch: Option<String>,
    pub merge: Option<Merge>,
    pub tests: Vec<String>,
    /// With `None`, the words in a path decide.
    pub high_risk: Option<Vec<String>>,
    pub after_merge: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Merge {
    Auto,
    /// A lead confirms it.
    Ask,
    /// The work is left for a pull request.
    Branch,
}

impl Project {
    /// Its `AGENTS.md` as it is now, since the project changes while the gateway runs.
    pub fn conventions(&self) -> String {
        let file = self.path.join("AGENTS.md");
        // A link in a repository may point anywhere, such as at the user's keys or the project's
        // `.env`.
        let is_prose =
            |target: &PathBuf| target.is_file() && target.extension().is_some_and(|it| it == "md");
        let inside = file
            .canonicalize()
            .ok()
            .filter(|target| target.starts_with(&self.path) && is_prose(target));
        let read = inside.map(|target| {
            files::read_prose(&target).inspect_err(|error| tracing::warn!("{error}"))
        });
        read.and_then(Result::ok).unwrap_or_default()
    }

    pub fn merge_in(&self, open_room: bool) -> Merge {
        self.merge
            .unwrap_or(if open_room || self.after_merge.is_some() {
                Merge::Ask
            } else {
                Merge::Auto
            })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    path: String,
    gateway: Option<String>,
    verify: Option<OneOrMany>,
    setup: Option<OneOrMany>,
    copy: Option<OneOrMany>,
    keep: Option<OneOrMany>,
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

pub(super) fn check(
    source: &Source,
    name: String,
    table: Table,
    is_shared: bool,
) -> Result<Arc<Project>, Error> {
    let bad = |key: &str, problem: &str| source.error(format!("projects.{name}.{key}"), problem);
    let gateway = store::plain_name(source, &format!("projects.{name}.gateway"), table.gateway)?;
    // The gateway that has it finds out when it takes its seat.
    let elsewhere = (is_shared && gateway.is_some()).then(|| source.path(&table.path));
    let Some(path) = source
        .path(&table.path)
        .canonicalize()
        .ok()
        .filter(|path| path.is_dir())
        .or(elsewhere)
    else {
        return Err(bad(
            "path",
            &format!(
                "{} is not a folder; give the path of the project's checkout",
                table.path
            ),
        ));
    };
    let user = source
        .env
        .get("HOME")
        .and_then(|user| PathBuf::from(user).canonicalize().ok());
    if user.is_some_and(|user| user.starts_with(&path)) {
        return Err(bad(
            "path",
            "bots could read all your files there; give the folder of one project",
        ));
    }
    let list = |key, given: Option<OneOrMany>, is_sound: fn(&str) -> bool, fix| {
        let Some(items) = given.map(|given| OneOrMany::list(Some(given))) else {
            return Ok(None);
        };
        match items.iter().find(|item| item.is_empty() || !is_sound(item)) {
            Some(item) => Err(bad(key, &format!("`{item}` is not {fix}"))),
            None => Ok(Some(items)),
        }
    };
    let commands = |key, given| match list(
        key,
        given,
        |_| true,
        "a command; write one, or remove the key",
    )? {
        Some(commands) if commands.len() > MAX_COMMANDS => {
            Err(bad(key, "list 10 commands at most"))
        }
        commands => Ok(commands.unwrap_or_default()),
    };
    let patterns = |key, given| {
        list(
            key,
            given,
            |it| glob(it).is_some(),
            "a pattern; write it like \"src/auth/**\"",
        )
    };
    let is_inside = |path: &str| {
        Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
    };
    let paths = |key, given| {
        list(
            key,
            given,
            is_inside,
            "a path within the project; write it like \"config/test.env\"",
        )
    };
    let merge = match table.merge.map(|word| word.to_lowercase()).as_deref() {
        None => None,
        Some("auto") => Some(Merge::Auto),
        Some("ask") => Some(Merge::Ask),
        Some("branch") => Some(Merge::Branch),
        Some(_) => return Err(bad("merge", "write \"auto\", \"ask\" or \"branch\"")),
    };
    let timeout = Some(table.timeout.unwrap_or(DEFAULT_TIMEOUT))
        .filter(|seconds| (1..=86_400).contains(seconds));
    let network = table
        .network
        .map(|setting| Network::check(source, &format!("projects.{name}.network"), setting));
    Ok(Arc::new(Project {
        verify: commands("verify", table.verify)?,
        setup: commands("setup", table.setup)?,
        copy: paths("copy", table.copy)?.unwrap_or_default(),
        keep: paths("keep", table.keep)?.unwrap_or_else(|| vec!["target".into()]),
        env: Credentials {
            env: mcp::values(table.env),
            files: Vec::new(),
        },
        timeout: Duration::from_secs(
            timeout.ok_or_else(|| bad("timeout", "write 1 to 86400 seconds"))?,
        ),
        network: network.transpose()?,
        production: OneOrMany::list(table.production)
            .iter()
            .map(|pattern| harness::words(pattern))
            .collect(),
        branch: table.branch.filter(|branch| !branch.is_empty()),
        tests: patterns("tests", table.tests)?
            .unwrap_or_else(|| USUAL_TESTS.split(' ').map(String::from).collect()),
        high_risk: patterns("high_risk", table.high_risk)?,
        after_merge: table.after_merge.filter(|command| !command.is_empty()),
        merge,
        gateway,
        path,
        name,
    }))
}
