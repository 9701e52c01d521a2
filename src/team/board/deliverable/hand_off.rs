//! Checks that a hand-off names somebody and something that exist.

use std::path::Path;

use crate::agent::Agent;
use crate::config::Config;
use crate::config::workflow::LOG_DOCUMENT;
use crate::host::workspace::Workspace;
use crate::team::board::documents;
use crate::team::board::task::Task;
use crate::team::workflow::NextTask;

/// The target must be a bot or a role. Each path of the address must be a file that the bot can
/// see, or one of the task's documents.
pub async fn check_hand_off(
    agent: &Agent<'_>,
    task: &Task,
    hand_off: &NextTask,
) -> Result<(), String> {
    let config = &agent.context.config;
    let target = hand_off
        .target
        .trim()
        .trim_start_matches('@')
        .to_lowercase();
    let is_role = task
        .run
        .workflow
        .bot_stages()
        .any(|stage| stage.role == target);
    let is_bot = config.profiles.find(&target).is_some();
    if !is_role && !is_bot && !target.is_empty() {
        return Err(format!(
            "The hand-off's target `{}` is neither a teammate nor a role of this workflow.",
            hand_off.target
        ));
    }

    let document_paths = document_paths(task, config);
    let mut paths = hand_off.address.clone();
    paths.retain(|path| !document_paths.contains(path));
    let project = agent.room.projects.first();
    let project_path = project
        .map(|project| project.path.clone())
        .unwrap_or_default();
    agent
        .on_files(move |files| check_paths_exist(files, &project_path, &paths))
        .await
}

/// The paths of the documents that are written, or will be once this stage has submitted.
fn document_paths(task: &Task, config: &Config) -> Vec<String> {
    let written = task.run.outputs.documents.texts.keys();
    written
        .chain(&task.run.stage().document)
        .map(String::as_str)
        .chain([LOG_DOCUMENT])
        .filter_map(|name| documents::path(task, config, name))
        .collect()
}

/// Each path may be relative to the bot's folder or to the project.
fn check_paths_exist(files: &Workspace, project: &Path, paths: &[String]) -> Result<(), String> {
    for path in paths {
        if let Err(problem) = files.check_exists(path) {
            let in_project = project.join(path);
            if files.check_exists(&in_project.to_string_lossy()).is_err() {
                return Err(problem);
            }
        }
    }
    Ok(())
}
