//! What a task has changed, for `/diff` and for its report.

use super::cards;
use super::deliverable::write_file;
use super::markdown::short_commit;
use super::task::Task;
use crate::base::random;
use crate::base::secret::redact;
use crate::base::text::{bullet_list, truncate_end};
use crate::chat::markdown::code_block;
use crate::chat::outbox::{self, Delivery, Upload};
use crate::chat::settings::coordinator_at;
use crate::chat::{Card, Layout, Place, Tone};
use crate::config::{Config, TaskId};
use crate::host::git::Repository;
use crate::store::{Lease, Result, Store};

use crate::team::workflow::flags::{FileStat, reading_order};

const MAX_FILES_LISTED: usize = 50;
/// A longer patch is sent as a file too.
const MAX_CARD_PATCH_CHARS: usize = 6000;
const MAX_REPORT_PATCH_CHARS: usize = 200_000;

/// The change of one commit, without secrets.
struct TaskDiff {
    commit: String,
    /// In Markdown.
    file_list: String,
    patch: String,
}

async fn read(config: &Config, task: &Task, start: &str, commit: &str) -> anyhow::Result<TaskDiff> {
    let Some(project) = task.project_in(config) else {
        anyhow::bail!("its project is no longer in fleet.toml");
    };
    let repository = Repository::open(&project.path).await?;
    let diff = repository.diff(start, commit).await?;

    let files = reading_order(&diff, project);
    let listed = files.iter().take(MAX_FILES_LISTED);
    let mut lines: Vec<_> = listed
        .map(|(kind, file)| FileStat::new(*kind, file).line())
        .collect();
    if files.len() > lines.len() {
        lines.push(format!("… +{}", files.len() - lines.len()));
    }
    let mut patch = redact(&diff.patch).into_owned();
    if diff.is_truncated {
        patch += &format!("[… `git show {}`]\n", short_commit(commit));
    }
    Ok(TaskDiff {
        commit: short_commit(commit),
        file_list: code_block(&redact(&lines.join("\n"))),
        patch,
    })
}

/// The report's section. It is empty if the task has no commit.
pub async fn for_report(config: &Config, task: &Task) -> String {
    let Some((start, commit)) = task.change_range() else {
        return String::new();
    };
    match read(config, task, &start, commit).await {
        Ok(diff) => {
            let patch = code_block(&truncate_end(&diff.patch, MAX_REPORT_PATCH_CHARS));
            format!("Commit {}\n\n{}\n\n{patch}", diff.commit, diff.file_list)
        }
        Err(error) => bullet_list([format!("{commit} cannot be read here: {error}")]),
    }
}

/// The job that answers `/diff`, on the gateway that has the project.
pub async fn post(
    store: &Store,
    config: &Config,
    id: TaskId,
    place: &Place,
    lease: &Lease,
) -> Result<()> {
    let mut transaction = store.begin();
    transaction.finish(lease);
    let Some(task) = Task::load(store, id).await? else {
        return transaction.commit().await;
    };
    let sender = coordinator_at(&mut store.begin(), config, place).await?;
    let (card, file) = answer(config, &task).await;
    let mut delivery = Delivery::new(place, card).with_default_sender(&sender);
    delivery.task = Some(id);
    outbox::post(&mut transaction, &delivery);
    if let Some(file) = file {
        let card = Card::from_bot(Layout::Reply, &sender, format!("[file {}]", file.name));
        let mut delivery = Delivery::new(place, card);
        delivery.file = Some(file);
        outbox::post(&mut transaction, &delivery);
    }
    transaction.commit().await
}

async fn answer(config: &Config, task: &Task) -> (Card, Option<Upload>) {
    let card = |kind: &str, commit: &str, body: String| {
        let text = cards::text("task_diff", task)
            .with("kind", kind)
            .with("commit", commit);
        Card::task(Tone::Info, text, body)
    };
    let Some((start, commit)) = task.change_range() else {
        return (card("none", "", String::new()), None);
    };
    let diff = match read(config, task, &start, commit).await {
        Ok(diff) => diff,
        Err(error) => return (card("failed", "", code_block(&error.to_string())), None),
    };

    let shown = truncate_end(&diff.patch, MAX_CARD_PATCH_CHARS);
    let body = format!("{}\n{}", diff.file_list, code_block(&shown));
    if shown == diff.patch {
        return (card("whole", &diff.commit, body), None);
    }
    let folder = config.home.join("data/outbox");
    let copy_name = random::id();
    if let Err(error) = write_file(&folder, &copy_name, diff.patch.as_bytes()) {
        return (card("failed", "", code_block(&error.to_string())), None);
    }
    let file = Upload {
        name: format!("task-{}.patch", task.id),
        path: folder.join(copy_name),
    };
    (card("cut", &diff.commit, body), Some(file))
}
