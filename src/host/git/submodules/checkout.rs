//! Puts the files of submodules into a worktree, and notices changes to them.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Gitlink, MAX_DEPTH, MODULES_FILE, parse_gitlinks};
use crate::base::random;
use crate::host::git::command::GitCommand;
use crate::host::git::{Repository, Result, Worktree};

const MAX_MODULES_FILE_BYTES: u64 = 1 << 20;

/// What to do with a submodule that has files already.
#[derive(Clone, Copy)]
pub enum SubmoduleUpdate<'a> {
    Leave,
    /// Its tracked files become those of its commit.
    Move,
    /// Of all that its commit lacks, only these folders of the worktree stay.
    Reset {
        keep: &'a [String],
    },
}

/// One submodule's folder in a worktree.
pub struct SubmoduleCheckout {
    /// From the top of the worktree.
    pub path: String,
    commit: String,
    /// The folder as a worktree of the submodule's repository. `None` if its commit cannot be had.
    files: Option<Worktree>,
    /// It is kept with the outer worktree's own index.
    index: PathBuf,
}

impl Worktree {
    pub async fn check_out_submodules(&self, update: SubmoduleUpdate<'_>) -> Result<()> {
        if !self.path.join(MODULES_FILE).exists() {
            return Ok(());
        }
        for submodule in self.submodules().await? {
            // An outer submodule comes first, and makes the folders of those within it.
            if !self.is_real_folder(&submodule.path) {
                continue;
            }
            match update {
                SubmoduleUpdate::Reset { keep } => {
                    submodule.forget_file_times().await?;
                    submodule.write_files().await?;
                    submodule.clean(keep).await?;
                }
                SubmoduleUpdate::Move => submodule.write_files().await?,
                SubmoduleUpdate::Leave if self.is_empty(&submodule.path) => {
                    submodule.write_files().await?;
                }
                SubmoduleUpdate::Leave => {}
            }
        }
        Ok(())
    }

    /// Those that have been checked out, and whose folders are still there.
    pub(in crate::host::git) async fn present_submodules(&self) -> Result<Vec<SubmoduleCheckout>> {
        let mut submodules = self.submodules().await?;
        submodules.retain(|submodule| submodule.is_checked_out());
        submodules.retain(|submodule| self.is_real_folder(&submodule.path));
        Ok(submodules)
    }

    /// Describes what has been changed inside submodules, which no commit can hold. It is empty if
    /// nothing has.
    pub async fn submodule_changes(&self) -> Result<String> {
        let made_by_setup = self.untouched_files_of_setup();
        let mut changes = String::new();
        for submodule in self.submodules().await? {
            let path = &submodule.path;
            if !self.is_real_folder(path) || self.is_empty(path) {
                // Taking it out of `.gitmodules` too removes it properly, which a lead will see.
                if submodule.is_checked_out() && self.is_declared(path) {
                    changes += &format!("{path}/ was removed\n");
                }
                continue;
            }
            if !submodule.is_checked_out() || self.path.join(path).join(".git").exists() {
                changes += &format!("new files or a .git in {path}/\n");
                continue;
            }
            for file in submodule.new_files().await? {
                if !made_by_setup.contains(Path::new(&file)) {
                    changes += &format!("new file {file}\n");
                }
            }
            changes += &submodule.patch().await?;
        }
        Ok(changes)
    }

    /// Puts back the submodules whose folders have been removed or emptied, which a bot cannot.
    pub async fn restore_removed_submodules(&self) -> Result<()> {
        for submodule in self.submodules().await? {
            let path = &submodule.path;
            if submodule.is_checked_out() && self.is_declared(path) && !self.is_real_folder(path) {
                let restore = self.git(["checkout-index", "-f", "--", path]).await?;
                restore.run().await?;
            }
        }
        self.check_out_submodules(SubmoduleUpdate::Leave).await
    }

    fn is_declared(&self, path: &str) -> bool {
        let file = self.path.join(MODULES_FILE);
        let is_small_file = file
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_MODULES_FILE_BYTES);
        is_small_file && fs::read_to_string(file).is_ok_and(|text| text.contains(path))
    }

    async fn submodules(&self) -> Result<Vec<SubmoduleCheckout>> {
        let listing = self
            .reading_git(["ls-files", "-z", "--stage"])
            .run()
            .await?;
        let mut submodules = Vec::new();
        let mut pending = vec![(self.repository.clone(), listing, String::new(), 0)];
        while let Some((outer, listing, prefix, depth)) = pending.pop() {
            for gitlink in parse_gitlinks(&listing) {
                let path = format!("{prefix}{}", gitlink.path);
                let source = source_with_commit(&outer, &gitlink).await?;
                if let Some(source) = &source
                    && depth < MAX_DEPTH
                {
                    let inner = source.git(["ls-tree", "-r", "-z", &gitlink.commit]);
                    let inner = inner.run().await?;
                    pending.push((source.clone(), inner, format!("{path}/"), depth + 1));
                }
                let files = source.map(|source| Worktree {
                    path: self.path.join(&path),
                    git_folder: source.own_folder.clone(),
                    repository: source,
                });
                let index_name = format!("submodule-{}", random::fingerprint(&path));
                submodules.push(SubmoduleCheckout {
                    path,
                    commit: gitlink.commit,
                    files,
                    index: self.git_folder.join(index_name),
                });
            }
        }
        Ok(submodules)
    }

    /// False if a bot has put a link on the way to it.
    fn is_real_folder(&self, path: &str) -> bool {
        let folder = self.path.join(path);
        folder.is_dir() && folder.canonicalize().is_ok_and(|real| real == folder)
    }

    fn is_empty(&self, path: &str) -> bool {
        fs::read_dir(self.path.join(path)).is_ok_and(|mut entries| entries.next().is_none())
    }
}

async fn source_with_commit(outer: &Repository, gitlink: &Gitlink) -> Result<Option<Repository>> {
    let Some(source) = outer.submodule_source(&gitlink.path).await else {
        return Ok(None);
    };
    let commit = source.resolve_commit(&gitlink.commit).await?;
    Ok(commit.map(|_| source))
}

impl SubmoduleCheckout {
    fn is_checked_out(&self) -> bool {
        self.files.is_some() && self.index.exists()
    }

    async fn git(&self, files: &Worktree, arguments: &[&str]) -> Result<GitCommand> {
        let git = files.git([]).await?;
        Ok(git.envs([("GIT_INDEX_FILE", &self.index)]).args(arguments))
    }

    /// Makes git compare every file's content, since a restore point may have replaced any.
    async fn forget_file_times(&self) -> Result<()> {
        if let Some(files) = &self.files {
            let arguments = ["read-tree", &self.commit];
            self.git(files, &arguments).await?.run().await?;
        }
        Ok(())
    }

    /// A file that has the right content is not written again, so builds stay incremental.
    async fn write_files(&self) -> Result<()> {
        let Some(files) = &self.files else {
            return Ok(());
        };
        self.refresh_index(files).await?;
        let arguments = ["read-tree", "--reset", "-u", &self.commit];
        self.git(files, &arguments).await?.run().await?;
        Ok(())
    }

    async fn clean(&self, keep: &[String]) -> Result<()> {
        let Some(files) = &self.files else {
            return Ok(());
        };

        let prefix = format!("{}/", self.path);
        let kept = keep.iter().filter_map(|path| path.strip_prefix(&prefix));
        let clean = self.git(files, &["clean", "-qffdx"]).await?;
        let excludes = kept.map(|folder| format!("--exclude=/{folder}/"));
        clean.args(excludes).run().await?;
        Ok(())
    }

    async fn refresh_index(&self, files: &Worktree) -> Result<()> {
        let arguments = ["update-index", "-q", "--ignore-submodules", "--refresh"];
        self.git(files, &arguments).await?.output().await?;
        Ok(())
    }

    /// What `ls-files --others` lists with these options, from the top of the outer worktree.
    pub(in crate::host::git) async fn untracked(&self, options: &[String]) -> Result<Vec<String>> {
        let Some(files) = &self.files else {
            return Ok(Vec::new());
        };
        let list = self.git(files, &["ls-files", "-z", "--others"]).await?;
        let listing = list.args(options).run().await?;
        let paths = listing.split_terminator('\0');
        Ok(paths.map(|path| format!("{}/{path}", self.path)).collect())
    }

    pub(in crate::host::git) async fn new_files(&self) -> Result<Vec<String>> {
        self.untracked(&crate::host::git::snapshot::usual_excludes())
            .await
    }

    async fn patch(&self) -> Result<String> {
        let Some(files) = &self.files else {
            return Ok(String::new());
        };
        self.refresh_index(files).await?;
        let options = [
            "-p",
            "--no-ext-diff",
            "--no-textconv",
            "--ignore-submodules",
        ];
        let prefixes = ["src", "dst"].map(|side| format!("--{side}-prefix={}/", self.path));
        let diff = self.git(files, &["diff-files"]).await?;
        let patch = diff.args(options).args(prefixes).run_for_bytes().await?;
        Ok(String::from_utf8_lossy(&patch).into_owned())
    }
}
