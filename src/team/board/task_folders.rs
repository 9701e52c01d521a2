//! Where a task's files are on this machine.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::task::Task;
use crate::config::Config;
use crate::host::workspace::Workspace;

/// One of a task's working folders.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TaskFolder {
    /// The worktree of the task's branch, in which the work is done.
    Worktree,
    /// A disposable checkout, for the stages that only look at the code.
    Copy,
    /// Attachments, and the files of a stage that delivers a result. It is part of no commit.
    Files,
}

impl Task {
    pub(super) fn folder(&self, config: &Config, folder: TaskFolder) -> Workspace {
        self.folder_with_readable(config, folder, Vec::new())
    }

    /// `readable` lists the other folders that a bot may read from there.
    pub(super) fn folder_with_readable(
        &self,
        config: &Config,
        folder: TaskFolder,
        readable: Vec<PathBuf>,
    ) -> Workspace {
        let name = match folder {
            TaskFolder::Worktree => "tree",
            TaskFolder::Copy => "copy",
            TaskFolder::Files => "files",
        };
        let path = format!("task/{}/{name}", self.slug);
        Workspace::new(&config.home, &path, readable)
    }

    /// A file that exists while the task's worktree is being made, and so holds nobody's work.
    pub(super) fn unready_mark(&self, config: &Config) -> PathBuf {
        let worktree = self.folder(config, TaskFolder::Worktree);
        worktree.root().with_extension("unready")
    }

    /// Where its report and artifacts are kept. No bot can write there.
    pub fn records_folder(&self, config: &Config) -> PathBuf {
        config.home.join("data/tasks").join(&self.slug)
    }

    pub(super) fn artifact_folder(&self, config: &Config) -> PathBuf {
        self.records_folder(config).join("artifacts")
    }

    /// The files that its stages have delivered, sorted by name. Of two with the same name, the
    /// later stage's comes last.
    pub fn artifacts(&self, config: &Config) -> Vec<PathBuf> {
        let folder = self.artifact_folder(config);
        let mut seen = BTreeSet::new();
        let mut files = Vec::new();
        for (_, result) in &self.run.outputs.results {
            for path in result.kept_paths() {
                if seen.insert(path) {
                    files.push(folder.join(path));
                }
            }
        }
        files.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
        files
    }
}
