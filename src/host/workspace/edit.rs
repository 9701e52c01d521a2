//! A change to one file. It is planned first, so that the policy can check it, and then applied.

use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use cap_std::fs::Dir;
use similar::{ChangeTag, TextDiff};

use super::lines::is_binary;
use super::resolve::Location;
use super::{MAX_EDITED_BYTES, Workspace, format_size, nofollow, patch, sha256_hex, text_format};
use crate::base::lock;
use crate::base::secret::{MASK, redact};
use crate::base::text::truncate_end;

/// More than a lead can be asked to read, so that a truncated diff is never approved.
const MAX_DIFF_CHARS: usize = 16_000;
/// After this the diff is still right, but may not be the shortest.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

/// Makes checking and replacing a file one step, so that of two edits planned on the same content
/// only one is applied.
static APPLY_LOCK: Mutex<()> = Mutex::new(());

/// A planned change to one file, for [`Workspace::apply`].
#[derive(Clone, Debug)]
pub struct Edit {
    /// Relative to the workspace, with links resolved.
    pub path: String,
    /// The greater of lines removed and lines added; 0 for a new file.
    pub changed_lines: usize,
    /// A unified diff, truncated if it is long.
    pub diff: String,
    target: PathBuf,
    /// The hash of the content that the plan saw, or `None` for a new file.
    old_hash: Option<String>,
    content: String,
    /// What the model is told once the edit is applied.
    confirmation: String,
}

struct ExistingFile {
    content: Vec<u8>,
    mode: u32,
}

impl Workspace {
    /// Plans to create a file, or to replace all of its content.
    pub fn plan_write(&self, path: &str, content: &str) -> Result<Edit, String> {
        let roots = self.open_roots()?;
        let location = roots.resolve_for_writing(path)?;
        if path.ends_with('/') {
            return Err(format!(
                "{path} names a folder. Give a file's path; its folders are created for you."
            ));
        }

        let existing = read_existing(location.root(), &location.path)
            .map_err(|error| write_error(path, &error))?;
        let old = match &existing {
            Some(file) => Some(editable_text(path, &file.content)?),
            None => None,
        };
        let content = match old {
            Some(old) => text_format::like(old, content),
            None => content.into(),
        };
        let mut edit = Edit::new(&location, old, content)?;

        // The model may believe that it is changing the project's file of this name.
        if let Ok((other, _)) = roots.resolve_for_reading(path)
            && !other.is_in_workspace()
        {
            let other = other.shown_path();
            edit.confirmation += &format!(" It is in your workspace; {other} is unchanged.");
        }
        Ok(edit)
    }

    /// Plans to replace `old` with `new`. Unless `all` is set, `old` must occur exactly once.
    pub fn plan_patch(&self, path: &str, old: &str, new: &str, all: bool) -> Result<Edit, String> {
        let roots = self.open_roots()?;
        let location = roots.resolve_for_writing(path)?;
        let existing = read_existing(location.root(), &location.path)
            .map_err(|error| write_error(path, &error))?;
        let Some(existing) = existing else {
            return Err(match roots.resolve_for_reading(path) {
                Ok(_) => roots.read_only_message(path),
                Err(problem) => format!("{problem} To create it, use write_file."),
            });
        };

        let text = editable_text(path, &existing.content)?;
        let content =
            patch::replace(text, old, new, all).map_err(|problem| format!("{path}: {problem}"))?;
        Edit::new(&location, Some(text), content)
    }

    /// Writes the file, unless it has changed since the edit was planned.
    pub fn apply(&self, edit: &Edit) -> Result<String, String> {
        let root = self.open_root()?;
        let to_message = |error: io::Error| write_error(&edit.path, &error);

        let _guard = lock(&APPLY_LOCK);
        let existing = read_existing(&root, &edit.target).map_err(to_message)?;
        if existing.as_ref().map(|file| sha256_hex(&file.content)) != edit.old_hash {
            return Err(format!(
                "{} changed meanwhile, so nothing was written. Read it and try again.",
                edit.path
            ));
        }

        let (parent, name) = nofollow::split_path(&edit.target).map_err(to_message)?;
        let parent = nofollow::create_folders(&root, parent).map_err(to_message)?;
        let mode = existing.map(|file| file.mode);
        nofollow::write_atomically(&parent, name, edit.content.as_bytes(), mode)
            .map_err(to_message)?;
        Ok(edit.confirmation.clone())
    }
}

impl Edit {
    /// `old` is `None` for a new file.
    fn new(location: &Location, old: Option<&str>, content: String) -> Result<Self, String> {
        let path = location.shown_path();
        let is_new = old.is_none();
        let old_text = old.unwrap_or_default();
        check_content(&path, old_text, &content)?;

        let line_diff = TextDiff::configure()
            .timeout(DIFF_TIMEOUT)
            .diff_lines(old_text, content.as_str());
        let old_name = if is_new {
            "/dev/null".into()
        } else {
            format!("a/{path}")
        };
        let unified_diff = line_diff
            .unified_diff()
            .header(&old_name, &format!("b/{path}"))
            .to_string();

        let tags = || line_diff.iter_all_changes().map(|change| change.tag());
        let removed = tags().filter(|tag| *tag == ChangeTag::Delete).count();
        let added = tags().filter(|tag| *tag == ChangeTag::Insert).count();
        let first_change = tags().position(|tag| tag != ChangeTag::Equal);
        let confirmation = if is_new {
            let plural = if added == 1 { "" } else { "s" };
            format!("Created {path} ({added} line{plural}).")
        } else if let Some(index) = first_change {
            let line = index + 1;
            format!("Changed {path} from line {line} (+{added} -{removed}).")
        } else {
            format!("{path} already had this content.")
        };

        Ok(Self {
            path,
            changed_lines: if is_new { 0 } else { removed.max(added) },
            diff: truncate_end(&unified_diff, MAX_DIFF_CHARS),
            target: location.path.clone(),
            old_hash: old.map(|text| sha256_hex(text.as_bytes())),
            content,
            confirmation,
        })
    }
}

/// Refuses new content that is too large, or that would overwrite a secret with its mask.
fn check_content(path: &str, old: &str, new: &str) -> Result<(), String> {
    if new.len() > MAX_EDITED_BYTES {
        return Err(format!(
            "{path} would be over {}. Make it in the terminal.",
            format_size(MAX_EDITED_BYTES as u64)
        ));
    }

    let adds_mask = new.matches(MASK).count() > old.matches(MASK).count();
    if adds_mask && redact(old) != old {
        return Err(format!(
            "{path} holds a secret that you see as {MASK}, and this would put the mask in its \
             place. Use patch, and leave that value out of it."
        ));
    }
    Ok(())
}

/// The model cannot see the bytes of a file that is not UTF-8 text, so an edit would lose them.
fn editable_text<'a>(path: &str, content: &'a [u8]) -> Result<&'a str, String> {
    match str::from_utf8(content) {
        Ok(text) if !is_binary(content) => Ok(text),
        _ => Err(format!(
            "{path} is not UTF-8 text. Change it in the terminal, and keep its encoding."
        )),
    }
}

/// Returns `None` if there is no such file.
fn read_existing(root: &Dir, path: &Path) -> io::Result<Option<ExistingFile>> {
    let file = match nofollow::open_file_at(root, path, &[]) {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(error),
    };
    Ok(Some(ExistingFile {
        content: nofollow::read_limited(&file, MAX_EDITED_BYTES as u64)?,
        mode: file.metadata()?.permissions().mode(),
    }))
}

fn write_error(path: &str, error: &io::Error) -> String {
    format!("Cannot write {path}: {error}. Choose another path, or use the terminal.")
}
