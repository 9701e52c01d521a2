//! Decides which of the user's files an agent gets a copy of, and where it finds them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{CopiedFile, LoginCopy, edit};
use crate::config::{AgentPreset, Runtime, RuntimeKind};

const MAX_FILES: usize = 10_000;
const MAX_TOTAL_BYTES: u64 = 256 << 20;

/// Matches the names that common agents give their records of earlier work, which are not copied.
/// It is not used for a preset, which lists what to copy.
static HISTORY_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let words = "sessions|histor|transcript|conversation";
    let names = "^(chats?|projects|threads|checkpoints|logs?|tmp)$";
    let endings = r"\.(jsonl|log|db|sqlite3?)(-wal|-shm)?$";
    Regex::new(&format!("(?i){words}|{names}|{endings}")).expect("it is valid")
});

/// The copy to make, and how the agent's sandbox must be set up for it.
pub struct LoginPlan {
    pub login: LoginCopy,
    /// Names in the agent's home, with the copies that they lead to.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// The agent finds these only by their original paths, so they are shared rather than copied.
    pub shared: Vec<PathBuf>,
    /// The proxy variables that were taken out of the copied settings. With them the agent would
    /// try to bypass the gateway's proxy, and reach nothing.
    pub proxies: Vec<(String, String)>,
    /// The user's paths, with their copies.
    copied_paths: Vec<(PathBuf, PathBuf)>,
    total_bytes: u64,
}

impl LoginPlan {
    /// `folder` is where the copy will be.
    pub fn new(runtime: &Runtime, folder: &Path, workspace: &Path) -> io::Result<Self> {
        let login = LoginCopy {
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
            copied_paths: Vec::new(),
            total_bytes: 0,
        };

        for index in 0..runtime.state.len() {
            plan.add_state_path(runtime, index)?;
        }
        if let Some(preset) = runtime.preset {
            for file in &mut plan.login.files {
                file.edited =
                    edit::edited_text(preset, runtime.kind, file, workspace, &mut plan.proxies)?;
            }
        }
        Ok(plan)
    }

    /// Adds the file or folder at `index` in the runtime's `state`.
    fn add_state_path(&mut self, runtime: &Runtime, index: usize) -> io::Result<()> {
        let state = &runtime.state[index];
        let source = &state.path;
        if state.path_in_agent_home.is_none() && !is_mentioned_by(runtime, source) {
            self.shared.push(source.clone());
            return Ok(());
        }

        let name = state.path_in_agent_home.clone().unwrap_or_else(|| {
            Path::new(&format!("state-{index}")).join(source.file_name().unwrap_or_default())
        });
        let copy = self.login.folder.join(&name);
        // The first folder is created even if the user has none. Without it, an agent that needs
        // only an API key could not resume its work.
        let is_folder = source.is_dir() || (index == 0 && !source.exists());
        if is_folder {
            self.login.folders.push(name.clone());
        }
        if state.path_in_agent_home.is_some() && (is_folder || source.exists()) {
            self.links.push((name.clone(), copy.clone()));
        }
        self.copied_paths
            .push((source.components().collect(), copy));

        match runtime.preset {
            Some(preset) if index < preset.state.len() => {
                self.add_listed(preset, runtime.kind, source, &name)
            }
            _ => self.add_all_but_history(source, &name),
        }
    }

    /// Adds the files below `source` that the preset lists.
    fn add_listed(
        &mut self,
        preset: &AgentPreset,
        kind: RuntimeKind,
        source: &Path,
        name: &Path,
    ) -> io::Result<()> {
        let listed_names = preset
            .settings_files
            .iter()
            .chain(preset.copied_paths)
            .chain(preset.auto_approval_files);
        for listed in listed_names {
            let Ok(rest) = Path::new(listed).strip_prefix(name) else {
                continue;
            };
            self.login.cleared.push(listed.into());
            if kind != RuntimeKind::Acp || !preset.auto_approval_files.contains(listed) {
                self.add(&join(source, rest), listed.as_ref(), |name| {
                    name != ".git" && name != "node_modules"
                })?;
            }
        }
        Ok(())
    }

    fn add_all_but_history(&mut self, source: &Path, name: &Path) -> io::Result<()> {
        let before = self.login.files.len();
        self.add(source, name, |name| !HISTORY_NAME.is_match(name))?;
        for file in &self.login.files[before..] {
            self.login.cleared.push(file.name.clone());
        }
        Ok(())
    }

    /// Adds a file, or what `is_wanted` in a folder. Links are followed, since people keep their
    /// settings elsewhere.
    fn add(&mut self, source: &Path, name: &Path, is_wanted: fn(&str) -> bool) -> io::Result<()> {
        let mut walk = ignore::WalkBuilder::new(source);
        walk.standard_filters(false).follow_links(true);
        walk.filter_entry(move |entry| entry.file_name().to_str().is_some_and(is_wanted));
        for entry in walk.build().flatten() {
            let Ok(metadata) = entry.path().metadata() else {
                continue;
            };
            if !metadata.is_file() {
                continue;
            }
            let rest = entry
                .path()
                .strip_prefix(source)
                .map_err(io::Error::other)?;
            self.login.files.push(CopiedFile {
                name: join(name, rest),
                source: entry.path().into(),
                edited: None,
            });
            self.total_bytes += metadata.len();
            if self.login.files.len() > MAX_FILES || self.total_bytes > MAX_TOTAL_BYTES {
                return Err(io::Error::other(format!(
                    "with {}, its login has over {MAX_FILES} files or {} MiB. Name a folder with \
                     less in it as `state`, and where it is installed as `readable`",
                    source.display(),
                    MAX_TOTAL_BYTES >> 20
                )));
            }
        }
        Ok(())
    }

    /// What the agent must be able to read to use `path`, if that is a file in one of the user's
    /// state folders that is not copied, such as the agent's own program.
    pub fn installation_of(&self, path: &Path) -> Option<PathBuf> {
        if !path.is_file() || self.login.files.iter().any(|file| file.source == path) {
            return None;
        }
        self.copied_paths.iter().find_map(|(original, _)| {
            let top_entry = path.strip_prefix(original).ok()?.iter().next()?;
            Some(original.join(top_entry))
        })
    }

    /// Rewrites a variable's value or an argument that names the user's login, as `CODEX_HOME`
    /// does, so that it names the copy.
    pub fn redirect(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (original, copy) in &self.copied_paths {
            let Some(pattern) = path_pattern(original) else {
                continue;
            };
            let replacement =
                |found: &Captures| format!("{}{}{}", &found[1], copy.display(), &found[2]);
            text = pattern.replace_all(&text, replacement).into_owned();
        }
        text
    }
}

/// Unlike [`Path::join`], it adds no slash to a file's name if `rest` is empty.
fn join(path: &Path, rest: &Path) -> PathBuf {
    path.iter().chain(rest).collect()
}

/// Matches `path` as a whole, and captures the character on each side.
fn path_pattern(path: &Path) -> Option<Regex> {
    let path: PathBuf = path.components().collect();
    let escaped = regex::escape(path.to_str()?);
    Regex::new(&format!(r"(^|[^\w./-]){escaped}($|[^\w.-])")).ok()
}

/// Whether a variable or an argument of the runtime names `path`.
fn is_mentioned_by(runtime: &Runtime, path: &Path) -> bool {
    let values = runtime.env.iter().map(|(_, value)| value.expose());
    let mut texts = values.chain(runtime.arguments.iter().map(String::as_str));
    path_pattern(path).is_some_and(|pattern| texts.any(|text| pattern.is_match(text)))
}
