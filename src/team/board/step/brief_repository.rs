//! The parts of a brief that are read from the repository.

use std::collections::BTreeMap;
use std::path::Path;

use super::outcome::StepResult;
use super::project::OpenProject;
use super::worker::StepWorker;
use crate::base::text::{bullet_list, truncate_middle};
use crate::chat::markdown::code_block;
use crate::config::{CONVENTION_FILES, TaskId};
use crate::team::board::task::Task;

/// For all the files of conventions together. Further ones are only named.
const MAX_CONVENTIONS_CHARS: usize = 12_000;
const MAX_CONVENTION_FILES: usize = 40;

/// What the repository adds to a brief.
#[derive(Default)]
pub struct RepositoryNotes {
    /// Those of the subfolders. The system prompt has the project's own.
    pub conventions: String,
    /// The earlier tasks whose commits the checkout holds.
    pub included_tasks: Vec<TaskId>,
}

impl StepWorker<'_> {
    /// It reads the base, so that no task can write the rules by which it is reviewed.
    pub async fn read_repository_notes(
        &self,
        project: &OpenProject<'_>,
        upstream: &[Task],
    ) -> StepResult<RepositoryNotes> {
        let Some(base) = &self.task.run.work.base else {
            return Ok(RepositoryNotes::default());
        };
        let repository = &project.repository;
        let mut included_tasks = Vec::new();
        for earlier in upstream {
            let Some((start, commit)) = earlier.change_range() else {
                continue;
            };
            // Git may have removed the commit, or it may be another repository's.
            let merged = earlier.final_commit().unwrap_or(commit);
            if matches!(repository.contains(&base.commit, merged).await, Ok(true))
                || matches!(
                    repository.holds_change(&base.commit, &start, commit).await,
                    Ok(true)
                )
            {
                included_tasks.push(earlier.id);
            }
        }
        Ok(RepositoryNotes {
            conventions: self.subfolder_conventions(project, &base.commit).await?,
            included_tasks,
        })
    }

    /// The text of those whose folders the task touches, and the paths of the others.
    async fn subfolder_conventions(
        &self,
        project: &OpenProject<'_>,
        commit: &str,
    ) -> StepResult<String> {
        let files = project.repository.list_files(commit).await?;
        let mut found = convention_files(&files, &project.settings.folder);
        let touched = self.touched_paths();
        let is_touched = |folder: &Path| {
            touched.is_empty() || touched.iter().any(|path| may_lie_in(path, folder))
        };
        found.sort_by_key(|(folder, _)| !is_touched(folder));

        let mut text = String::new();
        let mut others = Vec::new();
        for (folder, path) in found.into_iter().take(MAX_CONVENTION_FILES) {
            let room = MAX_CONVENTIONS_CHARS.saturating_sub(text.chars().count());
            if is_touched(folder)
                && room > MAX_CONVENTIONS_CHARS / 10
                && let Some(content) = project.repository.read_text(commit, path).await?
            {
                let content = code_block(&truncate_middle(&content, room));
                text += &format!("### {path}\n{content}\n");
            } else {
                others.push(path);
            }
        }
        if !others.is_empty() {
            text += "Read each of these before you work in its folder:\n";
            text += &bullet_list(others);
        }
        Ok(text)
    }

    /// The paths and globs of the contract and of the change.
    fn touched_paths(&self) -> Vec<&str> {
        let run = &self.task.run;
        let planned = run.plan.design.iter().flat_map(|design| &design.files);
        let changed = run
            .work
            .change
            .iter()
            .flat_map(|change| &change.stats.files);
        let paths = planned.chain(changed.map(|file| &file.path));
        paths.map(String::as_str).collect()
    }
}

/// Each folder below `project_folder` that has conventions, with the file that counts there.
fn convention_files<'a>(files: &'a [String], project_folder: &Path) -> Vec<(&'a Path, &'a str)> {
    let mut by_folder = BTreeMap::new();
    for name in CONVENTION_FILES {
        for file in files.iter().filter(|file| Path::new(file).ends_with(name)) {
            let folder = Path::new(file).parent().unwrap_or(Path::new(""));
            if folder.starts_with(project_folder) && folder != project_folder {
                by_folder.entry(folder).or_insert(file.as_str());
            }
        }
    }
    by_folder.into_iter().collect()
}

fn may_lie_in(pattern: &str, folder: &Path) -> bool {
    let fixed_part = Path::new(pattern.split('*').next().unwrap_or_default());
    fixed_part.starts_with(folder) || folder.starts_with(fixed_part)
}
