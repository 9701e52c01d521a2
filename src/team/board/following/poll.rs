//! One look at a task's pull request. It sets the timer for the next, until the task has ended.
//!
//! It goes on while the task is revised, blocked or paused, since people may merge or close the pull
//! request at any time. Feedback is taken only while the task waits for it.

use std::time::Duration;

use super::feedback::Listener;
use super::{connect, describe_failure};
use crate::chat::Epochs;
use crate::config::TaskId;
use crate::host::forge::{self, Error, ForgeApi, STATUS_NAME, ThreadState};
use crate::jobs::Supervisor;
use crate::store::{Lease, Result, retry_on_conflict};
use crate::team::board::error::BoardError;
use crate::team::board::forge_text;
use crate::team::board::job::BoardJob;
use crate::team::board::task::{Task, TaskState};
use crate::team::board::transaction::BoardTransaction;
use crate::team::workflow::{BlockReason, Event, Heard, PullRequest, Seen};

/// After this many failed looks in a row the task is blocked, so that people know.
const MAX_TRANSIENT_FAILURES: u32 = 6;
const MAX_WAIT_AFTER_FAILURE: Duration = Duration::from_secs(300);
const MAX_RATE_LIMIT: Duration = Duration::from_secs(3600);

/// What a look has found.
struct Look {
    seen: Seen,
    heard: Heard,
}

/// Why a look has failed.
struct Failure {
    error: Error,
    detail: String,
}

pub async fn poll(supervisor: &Supervisor, id: TaskId, failures: u32, lease: &Lease) -> Result<()> {
    let store = supervisor.store();
    let config = &supervisor.config.get();
    let task = Task::load(store, id).await?.filter(is_followed);
    let Some((task, known)) = task
        .as_ref()
        .and_then(|task| Some((task, task.run.forge.pull_request.as_ref()?)))
    else {
        let mut transaction = store.begin();
        transaction.finish(lease);
        return transaction.commit().await;
    };

    let epochs = Epochs::read(&mut store.begin(), &task.place.chat).await?;
    // A task that is blocked by a failed look goes on only once a whole look has worked.
    let is_waiting = task.state() == TaskState::InReview || is_blocked_by_polling(task);
    let is_listening = is_waiting && epochs.current_halt().is_none();
    let mut interval = MAX_WAIT_AFTER_FAILURE;
    let result = match connect(supervisor, config, task) {
        Ok((hosted, api)) => {
            interval = hosted.forge.poll;
            let looking = look(&*api, &hosted.path, task, known, is_listening);
            let Some(result) = supervisor.shutdown.run_until_cancelled(looking).await else {
                return Ok(());
            };
            result.map_err(|error| Failure {
                detail: describe_failure(&hosted, &error),
                error,
            })
        }
        Err(error) => Err(Failure {
            detail: error.to_string(),
            error,
        }),
    };

    let report = Report {
        before: task,
        result,
        failures,
        interval,
    };
    retry_on_conflict(|| async {
        let mut transaction = store.begin();
        transaction.finish(lease);
        let mut board = BoardTransaction::open(&mut transaction, config).await?;
        report.apply(&mut board).await?;
        board.close().await?;
        transaction.commit().await
    })
    .await
}

fn is_followed(task: &Task) -> bool {
    !task.state().has_ended() && !task.run.is_irreversible()
}

async fn look(
    api: &dyn ForgeApi,
    repository: &str,
    task: &Task,
    known: &PullRequest,
    is_listening: bool,
) -> forge::Result<Look> {
    let number = known.published.number;
    let now = api.pull_request(repository, number).await?;
    let push = &known.last_push;

    // A forge shows a new head a moment after the push, and the task may not have stored its own.
    let head = &now.branches.head_commit;
    let shown_key = format!("head {:.12}", push.head);
    let has_been_shown = task.run.forge.heard.contains(&shown_key);
    let is_stale = !has_been_shown && *head != push.head && push.parent.as_ref() == Some(head);
    let begun = task.run.forge.push.as_ref();
    let is_early = begun.is_some_and(|begun| begun.head == *head);
    let is_in_flux = now.state == ThreadState::Open && (is_stale || is_early);
    let seen = Seen {
        state: now.state,
        head: if is_in_flux { &known.head } else { head }.clone(),
        base_branch: now.branches.base.clone(),
        merge_commit: now.merge_commit,
    };
    let mut heard = Heard::default();
    if !is_listening || now.state != ThreadState::Open {
        return Ok(Look { seen, heard });
    }

    if *head == push.head && !has_been_shown {
        heard.keys.push(shown_key);
    }

    let listener = Listener {
        api,
        repository,
        known: &task.run.forge.heard,
    };
    let conversation = api.conversation(repository, number).await?;
    if conversation.is_cut {
        return Err(Error::Unsupported(
            "the pull request has too many comments to be followed; merge or close it",
        ));
    }
    listener
        .add_comments(&mut heard, &conversation.comments)
        .await?;
    if is_in_flux {
        return Ok(Look { seen, heard });
    }
    let checks = api.checks(repository, number, head).await?;
    listener.add_failures(&mut heard, &checks, head).await?;
    if let Some(sign) = &now.conflict {
        listener.add_conflict(&mut heard, head, sign);
    }
    // GitLab takes the status only once the commit has a pipeline.
    let is_proven = *head == push.head && !push.checks.is_empty();
    if is_proven && !checks.iter().any(|check| check.name == STATUS_NAME) {
        let description = forge_text::status_description(push);
        if let Err(error) = api.set_status(repository, head, &description).await {
            tracing::warn!(%error, task = task.id.0, "cannot set the commit status");
        }
    }
    Ok(Look { seen, heard })
}

/// A look, as it is told to the board.
struct Report<'a> {
    /// The task as it was when the look began.
    before: &'a Task,
    result: std::result::Result<Look, Failure>,
    /// How many looks in a row had failed before.
    failures: u32,
    interval: Duration,
}

impl Report<'_> {
    async fn apply(
        &self,
        board: &mut BoardTransaction<'_, '_>,
    ) -> std::result::Result<(), BoardError> {
        let id = self.before.id;
        let task = board.task(id).await?;
        if !is_followed(&task) {
            return Ok(());
        }
        let (failures, wait) = match &self.result {
            Ok(_) => (0, self.interval),
            Err(failure) => (
                self.failures.saturating_add(1),
                self.wait_after(&failure.error),
            ),
        };
        BoardJob::schedule_poll(id, failures, wait, board.transaction);

        // If the task has moved on, what was seen may be older than what it knows.
        let has_moved_on = task.run.step_version != self.before.run.step_version;
        match &self.result {
            Ok(look) if has_moved_on && look.seen.state != ThreadState::Merged => Ok(()),
            Ok(look) => apply_look(board, &task, look).await,
            Err(Failure { error, detail }) => {
                let needs_person = match error {
                    Error::RateLimited { .. } => false,
                    _ => !error.is_transient() || failures >= MAX_TRANSIENT_FAILURES,
                };
                tracing::warn!(%error, task = id.0, "cannot look at the pull request");
                if needs_person && task.state() == TaskState::InReview {
                    board
                        .apply(id, Event::Blocked(BlockReason::Forge.because(detail)))
                        .await?;
                }
                Ok(())
            }
        }
    }

    fn wait_after(&self, error: &Error) -> Duration {
        if let Error::RateLimited { seconds } = error {
            return Duration::from_secs(seconds.unsigned_abs()).min(MAX_RATE_LIMIT);
        }
        let doubled = self
            .interval
            .saturating_mul(2_u32.saturating_pow(self.failures));
        doubled.min(MAX_WAIT_AFTER_FAILURE).max(self.interval)
    }
}

async fn apply_look(
    board: &mut BoardTransaction<'_, '_>,
    task: &Task,
    look: &Look,
) -> std::result::Result<(), BoardError> {
    let id = task.id;
    if is_blocked_by_polling(task) {
        board
            .apply(
                id,
                Event::Unblocked {
                    fresh_context: false,
                },
            )
            .await?;
    }
    board.observe(id, look.seen.clone()).await?;

    let task = board.task(id).await?;
    let is_waiting =
        task.state() == TaskState::InReview && task.run.is_following() && task.pause.is_none();
    if is_waiting && !look.heard.keys.is_empty() {
        board.apply(id, Event::Heard(look.heard.clone())).await?;
    }
    Ok(())
}

fn is_blocked_by_polling(task: &Task) -> bool {
    let reason = task.run.block.as_ref().map(|block| block.reason);
    task.run.is_following() && reason == Some(BlockReason::Forge)
}
