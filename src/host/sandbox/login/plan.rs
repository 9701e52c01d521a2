//! Which of the user's files an agent gets a copy of, and where it finds them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{CopiedFile, Login, edit};
use crate::config::{AgentPreset, Runtime, RuntimeKind};

const MAX_FILES: usize = 10_000;
const MAX_BYTES: u64 = 256 << 20;

/// What the usual agents call their records of earlier work. A preset needs no guess: it lists what
/// is copied.
static HISTORY: LazyLock<Regex> = LazyLock::new(|| {
    let words = "sessions|histor|transcript|conversation";
    let names = "^(chats?|projects|threads|checkpoints|logs?|tmp)$";
    let endings = r"\.(jsonl|log|db|sqlite3?)(-wal|-shm)?$";
    Regex::new(&format!("(?i){words}|{names}|{endings}")).expect("it is valid")
});

pub struct LoginPlan {
    pub login: Login,
    /// Names in the agent's home, with the copies that they lead to.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// The agent can find these only by their own paths, where no copy can stand in for them.
    pub shared: Vec<PathBuf>,
    /// The variables that name a proxy in the user's settings. Left there, they would lead the
    /// agent past the gateway's proxy, and so nowhere.
    pub proxies: Vec<(String, String)>,
    /// The user's paths, with their copies.
    moved: Vec<(PathBuf, PathBuf)>,
    bytes: u64,
}

impl LoginPlan {
    /// `folder` is where the copy will be.
    pub fn new(runtime: &Runtime, folder: &Path, workspace: &Path) -> io::Result<Self> {
        let login = Login {
            folder: folder.into(),
            folders: Vec::new(),
            files: Vec::new(),
            cleared: Vec::new(),
        };
        let mut plan = Self {
            login,
            links: Vec::new(),
            shared: Vec::new(),
            proxies: Vec::new(),
            moved: Vec::new(),
            bytes: 0,
        };
        for (index, place) in runtime.state.iter().enumerate() {
            if place.seen_as.is_none() && !mentions(runtime, &place.path) {
                plan.shared.push(place.path.clone());
                continue;
            }
            let name = place.seen_as.clone().unwrap_or_else(|| {
                Path::new(&format!("state-{index}"))
                    .join(place.path.file_name().unwrap_or_default())
            });
            // Without the first, an agent that needs only a key could not resume its work.
            let is_folder = place.path.is_dir() || index == 0 && !place.path.exists();
            if is_folder {
                plan.login.folders.push(name.clone());
            }
            if place.seen_as.is_some() && (is_folder || place.path.exists()) {
                plan.links.push((name.clone(), folder.join(&name)));
            }
            plan.moved
                .push((place.path.components().collect(), folder.join(&name)));
            match runtime.preset.filter(|preset| index < preset.state.len()) {
                Some(preset) => plan.add_listed(preset, runtime.kind, &place.path, &name)?,
                None => plan.add_all_but_history(&place.path, &name)?,
            }
        }
        if let Some(preset) = runtime.preset {
            for file in &mut plan.login.files {
                file.edited =
                    edit::edited(preset, runtime.kind, file, workspace, &mut plan.proxies)?;
            }
        }
        Ok(plan)
    }

    fn add_listed(
        &mut self,
        preset: &AgentPreset,
        kind: RuntimeKind,
        source: &Path,
        name: &Path,
    ) -> io::Result<()> {
        for listed in preset
            .settings
            .iter()
            .chain(preset.copied)
            .chain(preset.allowing_files)
        {
            let Ok(rest) = Path::new(listed).strip_prefix(name) else {
                continue;
            };
            self.login.cleared.push(listed.into());
            if kind != RuntimeKind::Acp || !preset.allowing_files.contains(listed) {
                self.add(&join(source, rest), listed.as_ref(), |name| {
                    name != ".git" && name != "node_modules"
                })?;
            }
        }
        Ok(())
    }

    fn add_all_but_history(&mut self, source: &Path, name: &Path) -> io::Result<()> {
        let before = self.login.files.len();
        self.add(source, name, |name| !HISTORY.is_match(name))?;
        self.login.cleared.extend(
            self.login.files[before..]
                .iter()
                .map(|file| file.name.clone()),
        );
        Ok(())
    }

    /// Adds a file, or what `is_wanted` in a folder. Links are followed, since people keep their
    /// settings elsewhere.
    fn add(&mut self, source: &Path, name: &Path, is_wanted: fn(&str) -> bool) -> io::Result<()> {
        let mut walk = ignore::WalkBuilder::new(source);
        walk.standard_filters(false).follow_links(true);
        walk.filter_entry(move |entry| entry.file_name().to_str().is_some_and(is_wanted));
        for entry in walk.build().flatten() {
            let Some(found) = entry.path().metadata().ok().filter(|found| found.is_file()) else {
                continue;
            };
            let rest = entry
                .path()
                .strip_prefix(source)
                .map_err(io::Error::other)?;
            self.login.files.push(CopiedFile {
                name: join(name, rest),
                source: entry.path().into(),
                edited: None,
            });
            self.bytes += found.len();
            if self.login.files.len() > MAX_FILES || self.bytes > MAX_BYTES {
                return Err(io::Error::other(format!(
                    "with {}, its login has over {MAX_FILES} files or {} MiB. Name a folder with \
                     less in it as `state`, and where it is installed as `readable`",
                    source.display(),
                    MAX_BYTES >> 20
                )));
            }
        }
        Ok(())
    }

    /// What to open for reading if `path` names something in the user's folders that is not copied,
    /// such as the agent's own program.
    pub fn installation_of(&self, path: &Path) -> Option<PathBuf> {
        if !path.is_file() || self.login.files.iter().any(|file| file.source == path) {
            return None;
        }
        self.moved
            .iter()
            .find_map(|(place, _)| Some(place.join(path.strip_prefix(place).ok()?.iter().next()?)))
    }

    /// Points a variable or an argument that names the user's login, as `CODEX_HOME` does, at the
    /// copy.
    pub fn redirect(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (place, copy) in &self.moved {
            let Some(pattern) = pattern_for(place) else {
                continue;
            };
            let moved = |found: &Captures| format!("{}{}{}", &found[1], copy.display(), &found[2]);
            text = pattern.replace_all(&text, moved).into_owned();
        }
        text
    }
}

/// Unlike [`Path::join`], it adds no slash to a file's name if `rest` is empty.
fn join(path: &Path, rest: &Path) -> PathBuf {
    path.iter().chain(rest).collect()
}

/// Matches `path` as a whole, with the character on each side.
fn pattern_for(path: &Path) -> Option<Regex> {
    let path: PathBuf = path.components().collect();
    Regex::new(&format!(
        r"(^|[^\w./-]){}($|[^\w.-])",
        regex::escape(path.to_str()?)
    ))
    .ok()
}

fn mentions(runtime: &Runtime, path: &Path) -> bool {
    let values = runtime.env.iter().map(|(_, value)| value.expose());
    let mut texts = values.chain(runtime.arguments.iter().map(String::as_str));
    pattern_for(path).is_some_and(|pattern| texts.any(|text| pattern.is_match(text)))
}
