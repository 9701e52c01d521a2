//! Saves the files that a bot delivers with its result.

use std::path::Path;

use crate::agent::Agent;
use crate::base::secret::redact;
use crate::chat::MAX_FILE_BYTES;
use crate::host::workspace::{self, Workspace};
use crate::team::board::task::Task;
use crate::team::workflow::StageResult;

const MAX_ARTIFACTS: usize = 10;

/// Copies a result's artifacts to where no bot can change them. In the result that is returned,
/// `artifacts` has their names and `kept_at` the paths of the copies.
///
/// Each copy lies in a folder that is named for its content, so that neither a refused result nor
/// another stage's can replace it.
pub async fn save_artifacts(
    agent: &Agent<'_>,
    task: &Task,
    mut result: StageResult,
) -> Result<StageResult, String> {
    if result.artifacts.len() > MAX_ARTIFACTS {
        return Err(format!(
            "Give {MAX_ARTIFACTS} artifacts at most. Pack the rest into one file."
        ));
    }
    let folder = task.artifact_folder(&agent.context.config);

    let save = move |files: &Workspace| {
        let mut names = Vec::new();
        let mut kept_at = Vec::new();
        for path in &result.artifacts {
            let (name, bytes) = files.load_file(path, MAX_FILE_BYTES as u64)?;
            let text = String::from_utf8_lossy(&bytes);
            if bytes.is_empty() || redact(&text) != text || names.contains(&name) {
                return Err(format!(
                    "{path} is empty, holds one of the gateway's secrets, or has the name of \
                     another artifact."
                ));
            }

            let hash = format!("{:.12}", workspace::sha256_hex(&bytes));
            write_file(&folder.join(&hash), &name, &bytes)
                .map_err(|error| format!("{path} could not be kept: {error}."))?;
            kept_at.push(format!("{hash}/{name}"));
            names.push(name);
        }
        result.artifacts = names;
        result.kept_at = kept_at;
        Ok(result)
    };
    agent.on_files(save).await
}

/// Creates `folder` if it is missing.
pub fn write_file(folder: &Path, name: &str, bytes: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join(name), bytes)
}
