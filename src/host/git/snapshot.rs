//! From a worktree's files to a tree that holds exactly what was changed in them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Error, Result, Tree};
use crate::config::GENERATED;

/// The folders of sub-agents.
const DELEGATED: &str = "/delegated/";
/// Keeps a command line well below the system's limit.
const MAX_PATHS_AT_ONCE: usize = 200;

impl Tree {
    /// Stores its files as a tree, without the new ones that are generated, ignored or in `copied`.
    ///
    /// `git add` would run git in any repository within the folder, under that one's configuration.
    pub async fn snapshot(&self, copied: &[String]) -> Result<String> {
        self.stop_skipping().await?;
        let new = self.new_files(copied).await?;
        let gone = self.list(["--deleted"]).await?;
        self.update_index(["--force-remove"], gone).await?;
        // The new ones go first: one may be a link that has taken a folder's place.
        self.update_index(["--add", "--remove", "--replace"], new)
            .await?;
        let known = self.list(["--cached"]).await?;
        self.update_index(["--remove"], known).await?;
        self.keep_untouched().await?;
        self.git(["write-tree"]).await?.run().await
    }

    async fn list(&self, options: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Vec<u8>> {
        self.git(["ls-files", "-z"])
            .await?
            .args(options)
            .output()
            .await?
            .whole()
    }

    pub(super) async fn update_index<const N: usize>(
        &self,
        options: [&str; N],
        paths: Vec<u8>,
    ) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let update = self
            .git(["update-index"])
            .await?
            .args(options)
            .args(["-z", "--stdin"]);
        update.input(paths).run().await.map(drop)
    }

    /// The new files that are left out only for a person's own ignore lists, which a bot cannot
    /// see.
    pub async fn ignored_by_a_person(&self, copied: &[String]) -> Result<Vec<String>> {
        let options = ["--others", "--exclude-per-directory=.gitignore"].map(String::from);
        let others = self.list(options.into_iter().chain(generated())).await?;
        // After a snapshot, all other new files are in the index.
        let own = entries(&others)
            .map(as_path)
            .filter(|file| !copied.iter().any(|path| file.starts_with(path)));
        Ok(own.map(|file| file.display().to_string()).collect())
    }

    async fn new_files(&self, copied: &[String]) -> Result<Vec<u8>> {
        let mut options = vec!["--others".to_owned(), "--exclude-standard".into()];
        options.extend(generated());
        let others = self.list(options).await?;
        let tracked = if copied.is_empty() {
            Vec::new()
        } else {
            self.list(["--cached"]).await?
        };
        // In a folder that the project shares with `copy`, a file that the checkout lacks is the
        // bot's own.
        let (shared, wholly_copied): (Vec<_>, Vec<_>) = copied
            .iter()
            .partition(|folder| entries(&tracked).any(|file| as_path(file).starts_with(folder)));
        let is_copied = |path: &Path| {
            let is_in = |folder: &&String| path.starts_with(folder);
            wholly_copied.iter().any(is_in)
                || shared.iter().any(is_in) && self.repository.top.join(path).exists()
        };
        let mut new = Vec::new();
        for file in entries(&others).filter(|file| !is_copied(as_path(file))) {
            if file.ends_with(b"/") {
                let nested = String::from_utf8_lossy(file);
                return Err(Error::Failed(format!(
                    "{nested} is a git repository of its own; remove it or its .git"
                )));
            }
            new.extend([file, b"\0"].concat());
        }
        Ok(new)
    }

    /// Git takes a file that its index says to skip for unchanged, or for deleted. An index gets
    /// such marks from a sparse checkout, from `core.ignoreStat`, or from a person.
    pub(super) async fn stop_skipping(&self) -> Result<()> {
        let listed = self.list(["--cached", "-v"]).await?;
        let mut marked = Vec::new();
        let mut absent = Vec::new();
        for entry in entries(&listed) {
            let [tag, b' ', file @ ..] = entry else {
                continue;
            };
            let is_skipped = tag.eq_ignore_ascii_case(&b'S');
            if is_skipped || *tag == b'h' {
                marked.extend([file, b"\0"].concat());
            }
            if is_skipped && self.path.join(as_path(file)).symlink_metadata().is_err() {
                absent.extend([file, b"\0"].concat());
            }
        }
        // The marks go last, so that a crash in between leaves no file that looks deleted.
        if !absent.is_empty() {
            self.repository.fetch_missing(&self.head().await?).await?;
            let folder = tempfile::tempdir().map_err(|error| Error::Failed(error.to_string()))?;
            let unmarked = [("GIT_INDEX_FILE", folder.path().join("index"))];
            self.git(["read-tree", "HEAD"])
                .await?
                .envs(unmarked.clone())
                .run()
                .await?;
            self.git(["checkout-index", "-z", "--stdin"])
                .await?
                .envs(unmarked)
                .input(absent)
                .run()
                .await?;
        }
        self.update_index(["--no-skip-worktree"], marked.clone())
            .await?;
        self.update_index(["--no-assume-unchanged"], marked).await
    }

    /// A file that was committed before its filter or its rule for line endings looks changed
    /// whenever git reads it.
    async fn keep_untouched(&self) -> Result<()> {
        let diff = self
            .git([
                "diff-index",
                "--cached",
                "-z",
                "--no-renames",
                "--diff-filter=M",
                "HEAD",
                "--",
            ])
            .await?;
        let diff = diff.output().await?.whole()?;
        let fields: Vec<_> = entries(&diff).collect();
        let modified: Vec<_> = fields
            .as_chunks()
            .0
            .iter()
            .filter_map(Modified::plain_file)
            .collect();
        let mut untouched = Vec::new();
        for files in modified.chunks(MAX_PATHS_AT_ONCE) {
            let hash = self.git(["hash-object", "--no-filters", "--"]).await?;
            let blobs = hash
                .args(files.iter().map(|file| as_path(file.path)))
                .run()
                .await?;
            for (file, blob) in files.iter().zip(blobs.lines()) {
                if blob == file.old_blob {
                    untouched.extend(
                        [
                            format!("{} {blob}\t", file.mode).as_bytes(),
                            file.path,
                            b"\0",
                        ]
                        .concat(),
                    );
                }
            }
        }
        if !untouched.is_empty() {
            self.git(["update-index", "-z", "--index-info"])
                .await?
                .input(untouched)
                .run()
                .await?;
        }
        Ok(())
    }
}

fn generated() -> impl Iterator<Item = String> {
    GENERATED
        .into_iter()
        .chain([DELEGATED])
        .map(|pattern| format!("--exclude={pattern}"))
}

struct Modified<'a> {
    path: &'a [u8],
    mode: &'a str,
    old_blob: &'a str,
}

impl<'a> Modified<'a> {
    /// From an entry of git's raw diff.
    fn plain_file(&[header, path]: &[&'a [u8]; 2]) -> Option<Self> {
        let mut words = str::from_utf8(header).ok()?.split(' ');
        let mode = words.nth(1)?;
        let old_blob = words.next()?;
        mode.starts_with("100").then_some(Self {
            path,
            mode,
            old_blob,
        })
    }
}

/// The entries of a list that git wrote with `-z`.
pub(super) fn entries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == 0)
        .filter(|entry| !entry.is_empty())
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
