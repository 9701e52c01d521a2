//! Looks up whether a task may merge without asking a lead.
//!
//! That depends on settings of the project and the room, which can change while the task runs. So
//! it is looked up again whenever it matters.

use super::task::Task;
use super::transaction::BoardTransaction;
use crate::chat::settings::room_at;
use crate::config::{Config, MergeMode, Project};
use crate::store::{Result, Transaction};

/// The merge mode of `project` for `task`. A room that is gone counts as an open one.
pub(super) async fn for_task(
    transaction: &mut Transaction<'_>,
    config: &Config,
    project: &Project,
    task: &Task,
) -> Result<MergeMode> {
    let room = room_at(transaction, config, &task.place).await?;
    let is_open_room = room.is_none_or(|room| room.open);
    Ok(project.merge_mode(is_open_room))
}

/// Gives `task` the current merge mode, and puts it. Call this before applying an event that may
/// bring the task to its merge.
pub async fn refresh_and_put(
    board: &mut BoardTransaction<'_, '_>,
    config: &Config,
    mut task: Task,
) -> Result<()> {
    if task.run.work.proof.verification.is_some()
        && let Some(project) = task.project_in(config)
    {
        let mode = for_task(board.transaction, config, project, &task).await?;
        task.run.set_merge(mode);
    }
    board.put(task);
    Ok(())
}
