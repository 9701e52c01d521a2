//! Looks up whether a task may merge without asking a lead.
//!
//! That depends on settings of the project and the room, which can change while the task runs. So
//! it is looked up again whenever it matters.

use super::task::{BRANCH_PREFIX, Task};
use super::transaction::BoardTransaction;
use crate::chat::access::{self, Role};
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
    // Its branch is on the forge, so it is merged there whatever the settings say now.
    if task.run.forge.repository.is_some() {
        return Ok(MergeMode::PullRequest);
    }
    let room = room_at(transaction, config, &task.place).await?;
    let is_open_room = room.is_none_or(|room| room.open);
    let mode = project.merge_mode(is_open_room);
    if mode == MergeMode::Auto && !may_move_its_base(transaction, config, task).await? {
        return Ok(MergeMode::Ask);
    }
    Ok(mode)
}

/// The project's settings let anybody's task move one branch. Another might be one that deploys.
async fn may_move_its_base(
    transaction: &mut Transaction<'_>,
    config: &Config,
    task: &Task,
) -> Result<bool> {
    let Some(branch) = task.side_branch() else {
        return Ok(true);
    };
    // It follows a task that its chat can see, onto that task's own branch.
    if branch.starts_with(BRANCH_PREFIX) && task.schedule.branch.is_none() {
        return Ok(true);
    }
    let Some(requester) = &task.details.requester else {
        return Ok(false);
    };
    Ok(access::role_of(transaction, config, requester).await? == Some(Role::Lead))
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
