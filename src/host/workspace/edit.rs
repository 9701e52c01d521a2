//! A change to one file: planned first, so that the harness can judge it, and then applied.

use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use cap_std::fs::Dir;
use similar::{ChangeTag, TextDiff};

use super::lines::is_binary;
use super::locate::Place;
use super::{Workspace, beneath, hash, patch, size};
use crate::base::lock;
use crate::base::secret::{MASK, redact};
use crate::base::text::head;

pub const LARGEST_FILE: usize = 8_000_000;
/// More than a lead can be asked to read, so that a cut diff is never approved.
const LONGEST_DIFF: usize = 16_000;
/// After this the diff is still right, but may not be the shortest.
const DIFF_TIME: Duration = Duration::from_secs(2);

/// Makes checking and replacing one step, so that of two edits planned on the same content only one
/// is applied.
static APPLYING: Mutex<()> = Mutex::new(());

#[derive(Clone, Debug)]
pub struct Edit {
    /// Relative to the workspace, with links resolved.
    pub path: String,
    /// The greater of lines removed and lines added; 0 for a new file.
    pub changed_lines: usize,
    /// Unified, and cut if long.
    pub diff: String,
    target: PathBuf,
    /// The hash of what the plan saw.
    before: Option<String>,
    content: String,
    confirmation: String,
}

impl Workspace {
    pub fn plan_write(&self, path: &str, content: &str) -> Result<Edit, String> {
        let roots = self.roots()?;
        let place = roots.for_writing(path)?;
        if path.ends_with('/') {
            return Err(format!(
                "{path} names a folder. Give a file's path; its folders are created for you."
            ));
        }
        let before =
            present(place.root(), &place.path).map_err(|error| unwritable(path, &error))?;
        let mut edit = Edit::new(
            &place,
            before.as_ref().map(|(bytes, _)| &bytes[..]),
            content.into(),
        )?;
        if let Ok((other, _)) = roots.for_reading(path)
            && !other.is_own()
        {
            edit.confirmation +=
                &format!(" It is in your workspace; {} is unchanged.", other.shown());
        }
        Ok(edit)
    }

    /// Replaces `old`, which must occur once unless `all`.
    pub fn plan_patch(&self, path: &str, old: &str, new: &str, all: bool) -> Result<Edit, String> {
        let roots = self.roots()?;
        let place = roots.for_writing(path)?;
        let Some((before, _)) =
            present(place.root(), &place.path).map_err(|error| unwritable(path, &error))?
        else {
            roots
                .for_reading(path)
                .map_err(|missing| format!("{missing} To create it, use write_file."))?;
            return Err(roots.read_only(path));
        };
        let text = str::from_utf8(&before).ok().filter(|_| !is_binary(&before));
        let text = text.ok_or_else(|| {
            format!("{path} is not UTF-8 text. Change or convert it in the terminal.")
        })?;
        let content =
            patch::replace(text, old, new, all).map_err(|problem| format!("{path}: {problem}"))?;
        Edit::new(&place, Some(&before), content)
    }

    pub fn apply(&self, edit: &Edit) -> Result<String, String> {
        let root = self.open()?;
        let failed = |error: io::Error| unwritable(&edit.path, &error);
        let _turn = lock(&APPLYING);
        let now = present(&root, &edit.target).map_err(failed)?;
        if now.as_ref().map(|(bytes, _)| hash(bytes)) != edit.before {
            return Err(format!(
                "{} changed meanwhile, so nothing was written. Read it and try again.",
                edit.path
            ));
        }
        let (parent, name) = beneath::split(&edit.target).map_err(failed)?;
        let parent = beneath::make_folders(&root, parent).map_err(failed)?;
        beneath::replace(
            &parent,
            name,
            edit.content.as_bytes(),
            now.map(|(_, mode)| mode),
        )
        .map_err(failed)?;
        Ok(edit.confirmation.clone())
    }
}

impl Edit {
    fn new(place: &Place, before: Option<&[u8]>, content: String) -> Result<Self, String> {
        let path = place.shown();
        if content.len() > LARGEST_FILE {
            return Err(format!(
                "{path} would be over {}. Make it in the terminal.",
                size(LARGEST_FILE as u64)
            ));
        }
        let old = String::from_utf8_lossy(before.unwrap_or_default());
        if content.matches(MASK).count() > old.matches(MASK).count() && redact(&old) != old {
            return Err(format!(
                "{path} holds a secret that you see as {MASK}, and this would put the mask in its \
                 place. Use patch, and leave that value out of it."
            ));
        }
        let lines = TextDiff::configure()
            .timeout(DIFF_TIME)
            .diff_lines(&*old, content.as_str());
        let count = |tag| {
            lines
                .iter_all_changes()
                .filter(|change| change.tag() == tag)
                .count()
        };
        let (removed, added) = (count(ChangeTag::Delete), count(ChangeTag::Insert));
        let from = if before.is_some() {
            format!("a/{path}")
        } else {
            "/dev/null".into()
        };
        let diff = head(
            &lines
                .unified_diff()
                .header(&from, &format!("b/{path}"))
                .to_string(),
            LONGEST_DIFF,
        );
        let confirmation = match (
            before,
            lines
                .iter_all_changes()
                .position(|it| it.tag() != ChangeTag::Equal),
        ) {
            (None, _) => format!(
                "Created {path} ({added} line{}).",
                if added == 1 { "" } else { "s" }
            ),
            (_, None) => format!("{path} already had this content."),
            (_, Some(same)) => format!(
                "Changed {path} from line {} (+{added} -{removed}).",
                same + 1
            ),
        };
        let changed_lines = if before.is_some() {
            removed.max(added)
        } else {
            0
        };
        let target = place.path.clone();
        Ok(Self {
            path,
            changed_lines,
            diff,
            target,
            before: before.map(hash),
            content,
            confirmation,
        })
    }
}

/// A file's content and mode, if it exists.
fn present(root: &Dir, path: &Path) -> io::Result<Option<(Vec<u8>, u32)>> {
    match beneath::file_at(root, path, &[]) {
        Ok(file) => Ok(Some((
            beneath::contents(&file, LARGEST_FILE as u64)?,
            file.metadata()?.permissions().mode(),
        ))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

fn unwritable(path: &str, error: &io::Error) -> String {
    format!("Cannot write {path}: {error}. Choose another path, or use the terminal.")
}
