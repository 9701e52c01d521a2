//! The order in which a project's tasks merge.
//!
//! A task takes a turn when it first comes to its merge, and keeps it if it is sent back. Later
//! tasks that change one of the same files wait for it, and hold no worker meanwhile. So no task
//! has to resolve its conflicts with the others twice.

use serde::{Deserialize, Serialize};

use super::task::{BoardStatus, Task};
use crate::team::workflow::Step;

/// A task's place in the queue.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct MergeTurn {
    pub number: u64,
    side_branch: Option<String>,
    /// It would merge next. Otherwise it has been sent back, or its merge has begun.
    is_due: bool,
    /// It gets on without a person, or is waiting for a lead to allow its merge. A task that is
    /// blocked or paused holds up no other.
    is_active: bool,
    /// The files that it changes. `None` if they are too many to list, or are not known.
    files: Option<Vec<String>>,
}

impl MergeTurn {
    pub fn of(task: &Task) -> Option<Self> {
        let number = task.schedule.merge_turn?;
        let step = task.run.step();
        // A forge decides for itself in which order pull requests merge.
        let is_on_forge = task.run.goes_by_pull_request() || task.run.forge.repository.is_some();
        if task.state().has_ended() || is_on_forge || matches!(step, Step::Deploy { .. }) {
            return None;
        }
        let is_waiting = matches!(
            task.status,
            BoardStatus::Waiting | BoardStatus::AwaitingPerson { .. }
        );
        Some(Self {
            number,
            side_branch: task.side_branch().map(String::from),
            is_due: matches!(step, Step::Merge(None)),
            is_active: task.run.block.is_none() && task.pause.is_none() && !is_waiting,
            files: changed_files(task),
        })
    }

    pub fn waits_for(&self, other: &Self) -> bool {
        let overlaps = match (&self.files, &other.files) {
            (Some(own), Some(others)) => own.iter().any(|file| others.contains(file)),
            _ => true,
        };
        let is_ahead = other.side_branch == self.side_branch && other.number < self.number;
        self.is_due && is_ahead && other.is_active && overlaps
    }
}

fn changed_files(task: &Task) -> Option<Vec<String>> {
    let change = task.run.work.change.as_ref()?;
    let listed = change.stats.files.iter();
    let paths = listed.flat_map(|file| file.path.split(" → "));
    let paths: Vec<_> = paths.map(String::from).collect();
    (paths.len() >= change.files).then_some(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_waits_only_for_an_earlier_active_one_with_a_common_file() {
        let turn = |number, is_active, files: &str| MergeTurn {
            number,
            side_branch: None,
            is_due: true,
            is_active,
            files: (files != "?").then(|| files.split(' ').map(String::from).collect()),
        };
        let own = turn(2, true, "CHANGES a");
        for (other, expected) in [
            (turn(1, true, "b CHANGES"), true),
            (turn(1, true, "?"), true),
            (turn(1, true, "b"), false),
            (turn(1, false, "CHANGES"), false),
            (turn(2, true, "CHANGES"), false),
            (turn(3, true, "CHANGES"), false),
        ] {
            assert_eq!(own.waits_for(&other), expected, "{:?}", other.files);
        }
    }
}
