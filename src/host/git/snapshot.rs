//! Turns a worktree's files into a git tree that holds exactly the changes made to them.

use std::ffi::OsStr;
use std::path::Path;

use super::command::{bytes_to_path, nul_separated, push_nul_terminated};
use super::{Error, Result, Worktree, is_regular_file_mode};
use crate::config::GENERATED_FOLDERS;

const SUB_AGENT_FOLDER: &str = "/delegated/";
/// Keeps a command line well below the system's limit.
const MAX_PATHS_PER_COMMAND: usize = 200;

impl Worktree {
    /// Stores the worktree's files as a tree, and returns its id. New files are left out if they
    /// are generated, ignored, in `copied`, or as `setup` has made them.
    ///
    /// `git add` would run git in any repository within the folder, under that one's configuration.
    pub async fn snapshot(&self, copied: &[String]) -> Result<String> {
        self.clear_skip_flags().await?;
        let new = self.new_files(copied).await?;
        let deleted = self.list_files(["--deleted"]).await?;
        self.update_index(["--force-remove"], deleted).await?;
        // The new ones go first: one may be a link that has taken a folder's place.
        self.update_index(["--add", "--remove", "--replace"], new)
            .await?;
        let tracked = self.list_files(["--cached"]).await?;
        self.update_index(["--remove"], tracked).await?;
        self.revert_untouched_files().await?;
        self.git(["write-tree"]).await?.run().await
    }

    async fn list_files(
        &self,
        options: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<Vec<u8>> {
        self.git(["ls-files", "-z"])
            .await?
            .args(options)
            .run_for_bytes()
            .await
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
        update.input(paths).run().await?;
        Ok(())
    }

    /// The new files that a snapshot left out only because of a person's own ignore lists, which a
    /// bot cannot see.
    pub async fn privately_ignored_files(&self, copied: &[String]) -> Result<Vec<String>> {
        let options = ["--others", "--exclude-per-directory=.gitignore"].map(String::from);
        let untracked = self
            .list_files(options.into_iter().chain(generated_excludes()))
            .await?;
        // After a snapshot, all other new files are in the index.
        let made_by_setup = self.untouched_files_of_setup();
        let ignored = nul_separated(&untracked)
            .map(bytes_to_path)
            .filter(|file| !made_by_setup.contains(*file))
            .filter(|file| !copied.iter().any(|path| file.starts_with(path)));
        Ok(ignored.map(|file| file.display().to_string()).collect())
    }

    /// The untracked files that belong in a snapshot, as a NUL-separated list.
    async fn new_files(&self, copied: &[String]) -> Result<Vec<u8>> {
        let mut options = usual_excludes();
        options.push("--others".into());
        let made_by_setup = self.untouched_files_of_setup();
        let untracked = self.list_files(options).await?;
        let tracked = if copied.is_empty() {
            Vec::new()
        } else {
            self.list_files(["--cached"]).await?
        };

        // In a folder that the project shares with `copy`, a file that the checkout lacks is the
        // bot's own.
        let (shared, wholly_copied): (Vec<_>, Vec<_>) = copied.iter().partition(|folder| {
            nul_separated(&tracked).any(|file| bytes_to_path(file).starts_with(folder))
        });
        let is_copied = |path: &Path| {
            let is_in = |folder: &&String| path.starts_with(folder);
            wholly_copied.iter().any(is_in)
                || shared.iter().any(is_in) && self.repository.root.join(path).exists()
        };

        let mut new = Vec::new();
        for file in nul_separated(&untracked).filter(|file| !is_copied(bytes_to_path(file))) {
            if made_by_setup.contains(bytes_to_path(file)) {
                continue;
            }
            if file.ends_with(b"/") {
                let nested = String::from_utf8_lossy(file);
                return Err(Error::Failed(format!(
                    "{nested} is a git repository of its own; remove it or its .git"
                )));
            }
            push_nul_terminated(&mut new, file);
        }
        Ok(new)
    }

    /// Clears the skip-worktree and assume-unchanged flags, and checks out the skipped files that
    /// are absent. Git takes a flagged file for unchanged, or for deleted. An index gets these
    /// flags from a sparse checkout, from `core.ignoreStat`, or from a person.
    pub(super) async fn clear_skip_flags(&self) -> Result<()> {
        let list = self.reading_git(["ls-files", "-z", "--cached", "-v"]);
        let listing = list.run_for_bytes().await?;
        let mut flagged = Vec::new();
        let mut absent = Vec::new();
        for entry in nul_separated(&listing) {
            let [tag, b' ', file @ ..] = entry else {
                continue;
            };
            let is_skipped = tag.eq_ignore_ascii_case(&b'S');
            if is_skipped || *tag == b'h' {
                push_nul_terminated(&mut flagged, file);
            }
            if is_skipped
                && self
                    .path
                    .join(bytes_to_path(file))
                    .symlink_metadata()
                    .is_err()
            {
                push_nul_terminated(&mut absent, file);
            }
        }

        // The flags are cleared last, so that a crash in between leaves no file that looks deleted.
        if !absent.is_empty() {
            self.check_out_skipped_files(absent).await?;
        }

        self.update_index(["--no-skip-worktree"], flagged.clone())
            .await?;
        self.update_index(["--no-assume-unchanged"], flagged).await
    }

    /// Uses a temporary index, which has no flags. `paths` is NUL-separated.
    async fn check_out_skipped_files(&self, paths: Vec<u8>) -> Result<()> {
        let head = self.head().await?;
        self.repository.fetch_missing(&head).await?;

        let folder = tempfile::tempdir().map_err(|error| Error::Failed(error.to_string()))?;
        let index = [("GIT_INDEX_FILE", folder.path().join("index"))];
        let read_tree = self.git(["read-tree", "HEAD"]).await?;
        read_tree.envs(index.clone()).run().await?;
        let checkout = self.git(["checkout-index", "-z", "--stdin"]).await?;
        checkout.envs(index).input(paths).run().await?;
        Ok(())
    }

    /// Puts the committed blob back in the index for each file whose bytes still equal it. A file
    /// that was committed before its filter or its rule for line endings looks changed whenever git
    /// reads it.
    async fn revert_untouched_files(&self) -> Result<()> {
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
        let diff = diff.run_for_bytes().await?;
        let fields: Vec<_> = nul_separated(&diff).collect();
        let modified: Vec<_> = fields
            .as_chunks()
            .0
            .iter()
            .filter_map(ModifiedFile::parse)
            .collect();

        let mut untouched = Vec::new();
        for files in modified.chunks(MAX_PATHS_PER_COMMAND) {
            let hash = self.git(["hash-object", "--no-filters", "--"]).await?;
            let blobs = hash
                .args(files.iter().map(|file| bytes_to_path(file.path)))
                .run()
                .await?;
            for (file, blob) in files.iter().zip(blobs.lines()) {
                if blob == file.old_blob {
                    untouched.extend(format!("{} {blob}\t", file.mode).bytes());
                    push_nul_terminated(&mut untouched, file.path);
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

/// The options with which `ls-files` leaves out what is ignored or generated.
pub(super) fn usual_excludes() -> Vec<String> {
    let standard = ["--exclude-standard".to_owned()].into_iter();
    standard.chain(generated_excludes()).collect()
}

fn generated_excludes() -> impl Iterator<Item = String> {
    GENERATED_FOLDERS
        .into_iter()
        .chain([SUB_AGENT_FOLDER])
        .map(|pattern| format!("--exclude={pattern}"))
}

struct ModifiedFile<'a> {
    path: &'a [u8],
    mode: &'a str,
    old_blob: &'a str,
}

impl<'a> ModifiedFile<'a> {
    /// Parses an entry of git's raw diff. Returns `None` unless it is about a regular file.
    fn parse(&[header, path]: &[&'a [u8]; 2]) -> Option<Self> {
        let mut fields = str::from_utf8(header).ok()?.split(' ');
        let mode = fields.nth(1)?;
        let old_blob = fields.next()?;
        is_regular_file_mode(mode).then_some(Self {
            path,
            mode,
            old_blob,
        })
    }
}
