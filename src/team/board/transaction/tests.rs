//! Tests of transactions on a board whose jobs nobody runs.

use tokio_util::sync::CancellationToken;

use super::*;
use crate::base::time::DAY;
use crate::chat::Place;
use crate::config::tests::{BASE, load};
use crate::config::{Actor, FLEET_FILE};
use crate::store::{Commit, Job, JobRunner, Store};
use crate::team::board::scope::TaskScope;
use crate::team::board::task::HandedIn;
use crate::team::board::task_folders::TaskFolder;
use crate::team::board::{gc, view};
use crate::team::workflow::{BlockReason, SubmissionExtras};

struct Fixture {
    config: Config,
    store: Store,
    job_runner: JobRunner,
}

impl Fixture {
    fn new() -> Self {
        let fleet =
            format!("{BASE}[rooms.other]\nchat = 'feishu:oc_other'\n[board]\nmax_parallel = 1");
        let config = load(&[(FLEET_FILE, &fleet)], &[]).unwrap();
        let (store, job_runner) = Store::sqlite(&config.home.join("db"), "one").unwrap();
        Self {
            config,
            store,
            job_runner,
        }
    }

    fn room(&self, name: &str) -> (Place, &Room) {
        let (chat, room) = self
            .config
            .rooms
            .iter()
            .find(|(_, room)| room.name == name)
            .unwrap();
        let place = Place::new(chat.clone(), self.config.accounts[0].id.clone());
        (place, room)
    }

    async fn transact<T>(
        &self,
        change: impl AsyncFnOnce(&mut BoardTransaction<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        let mut transaction = self.store.begin();
        let mut board = BoardTransaction::open(&mut transaction, &self.config).await?;
        let outcome = change(&mut board).await?;
        board.close().await?;
        transaction.commit().await?;
        Ok(outcome)
    }

    async fn add(&self, room: &str, change: impl FnOnce(&mut TaskRequest)) -> Result<TaskId> {
        let (place, room) = self.room(room);
        let mut request = TaskRequest::new("work".into(), TaskOptions::default(), &place);
        change(&mut request);
        self.transact(async |board| board.create(room, request).await)
            .await
    }

    async fn add_many(&self, count: usize, is_for_backlog: bool) {
        for _ in 0..count {
            self.add("dev", |request| request.is_for_backlog = is_for_backlog)
                .await
                .unwrap();
        }
    }

    async fn alter(&self, id: TaskId, change: impl FnOnce(&mut Task)) {
        let put_changed = async |board: &mut BoardTransaction<'_, '_>| {
            let mut task = board.task(id).await?;
            change(&mut task);
            board.put(task);
            Ok(())
        };
        self.transact(put_changed).await.unwrap();
    }

    async fn task(&self, id: TaskId) -> Task {
        Task::load(&self.store, id).await.unwrap().unwrap()
    }
}

#[tokio::test]
async fn a_task_is_stored_as_one_flat_object_with_stable_keys() {
    let keys = "id slug board title request attached place by project lane owner priority after \
                waits_for parent family tasks_made forgiven comments metadata created \
                left_backlog ended reverted_by run status pause step refreshes children excused \
                was_blocked handed_in holds_publication has_started shown log_length discussion \
                branch merge_turn blocked_card member_links mended_by";
    let fixture = Fixture::new();
    fixture.add_many(1, false).await;

    let json = serde_json::to_value(fixture.task(TaskId(1)).await).unwrap();
    let stored = json.as_object().unwrap().keys().map(String::as_str);
    assert_eq!(
        BTreeSet::from_iter(stored),
        BTreeSet::from_iter(keys.split(' '))
    );
    assert!(json["status"]["running"].get("bot").is_some());
}

#[test]
fn work_that_a_person_hands_in_is_stored_as_an_array() {
    let handed_in = HandedIn {
        person: Actor::Gateway,
        summary: "done".into(),
        extras: SubmissionExtras::default(),
    };
    let stored = serde_json::json!([handed_in.person, "done", handed_in.extras]);
    assert_eq!(serde_json::to_value(&handed_in).unwrap(), stored);

    let read: HandedIn = serde_json::from_value(stored).unwrap();
    assert_eq!(read.summary, "done");
}

#[tokio::test]
async fn a_task_builds_only_on_what_its_chat_can_see() {
    let fixture = Fixture::new();
    fixture.add_many(1, false).await;
    let hidden = fixture
        .add("other", |request| request.options.after = vec![TaskId(1)])
        .await;
    assert!(matches!(
        hidden,
        Err(BoardError::Refused(TaskRefusal::NoTask(TaskId(1))))
    ));
    fixture
        .add("dev", |request| request.options.after = vec![TaskId(1)])
        .await
        .unwrap();
    fixture
        .add("other", |request| {
            request.options.after = vec![TaskId(1)];
            request.scope = Some(TaskScope::ALL);
        })
        .await
        .unwrap();
}

#[tokio::test]
async fn a_transaction_that_is_not_closed_writes_nothing() {
    let fixture = Fixture::new();
    fixture.add_many(1, false).await;
    fixture.add_many(1, true).await;
    let blocked = Event::Blocked(BlockReason::Question.because("?"));
    for is_cancelled in [true, false] {
        let mut transaction = fixture.store.begin();
        let mut board = BoardTransaction::open(&mut transaction, &fixture.config)
            .await
            .unwrap();
        if is_cancelled {
            board.cancel(TaskId(1), "me").await.unwrap();
        } else {
            board.apply(TaskId(1), blocked.clone()).await.unwrap();
        }
        board.retry(TaskId(2), "me").await.unwrap();
        assert!(transaction.is_empty());
    }
}

#[tokio::test]
async fn the_running_task_is_listed_first_however_many_are_ready() {
    let fixture = Fixture::new();
    fixture.add_many(20, false).await;
    let context = view::prompt_context(&fixture.store, &fixture.config, &fixture.room("dev").0)
        .await
        .unwrap()
        .unwrap();
    assert!(
        context.contains("#1 work [running") && context.contains("#20 work [ready"),
        "{context}"
    );
    assert_eq!(
        TaskScope::ALL.open_tasks(&fixture.store).await.unwrap()[..3],
        [1, 20, 19].map(TaskId)
    );
}

#[tokio::test]
async fn a_stranded_task_frees_its_worker_for_the_next() {
    let fixture = Fixture::new();
    fixture.add_many(3, false).await;
    let strand = |task: &mut Task| {
        let BoardStatus::Running(dispatch) = &mut task.status else {
            panic!("it has no worker")
        };
        dispatch.is_stranded = true;
    };
    fixture.alter(TaskId(1), strand).await;
    assert_eq!(fixture.task(TaskId(2)).await.state(), TaskState::Running);
    assert_eq!(fixture.task(TaskId(3)).await.state(), TaskState::Ready);
}

#[tokio::test]
async fn the_backlog_lists_the_newest_first_and_time_in_it_does_not_count() {
    let fixture = Fixture::new();
    fixture.add_many(4, true).await;
    fixture
        .alter(TaskId(3), |task| {
            task.lifecycle.created = task.lifecycle.created - DAY
        })
        .await;
    assert_eq!(
        TaskScope::ALL.backlog(&fixture.store, 2).await.unwrap(),
        [4, 3].map(TaskId)
    );
    fixture
        .transact(async |board| board.retry(TaskId(3), "me").await)
        .await
        .unwrap();
    fixture
        .transact(async |board| board.cancel(TaskId(1), "me").await)
        .await
        .unwrap();
    assert_eq!(
        TaskScope::ALL.backlog(&fixture.store, 9).await.unwrap(),
        [4, 2].map(TaskId)
    );
    assert!(cards::elapsed_minutes(&fixture.task(TaskId(3)).await) < 60);
}

#[tokio::test]
async fn subtasks_do_not_count_as_dependencies() {
    let fixture = Fixture::new();
    fixture.add_many(43, true).await;
    for part in (2..=22).map(TaskId) {
        fixture
            .alter(part, |task| task.relations.parent = Some(TaskId(1)))
            .await;
    }
    fixture
        .alter(TaskId(1), |task| {
            task.schedule.depends_on = (2..=22).map(TaskId).collect()
        })
        .await;
    let edit = async |after: Vec<TaskId>| {
        fixture
            .transact(async |board| {
                board
                    .edit(TaskId(1), Some(5), None, &after, BTreeMap::new())
                    .await
            })
            .await
    };
    edit(Vec::new()).await.unwrap();
    edit((23..=42).map(TaskId).collect()).await.unwrap();
    assert!(edit(vec![TaskId(43)]).await.is_err());
}

#[tokio::test]
async fn creating_a_task_reads_only_its_direct_dependencies() {
    let fixture = Fixture::new();
    fixture.add_many(1, true).await;
    fixture
        .alter(TaskId(1), |task| {
            task.schedule.depends_on = vec![TaskId(404)]
        })
        .await;
    fixture
        .add("dev", |request| request.options.after = vec![TaskId(1)])
        .await
        .unwrap();
}

#[tokio::test]
async fn a_folder_is_removed_once_its_task_is_finalized_and_old_enough() {
    let fixture = Fixture::new();
    fixture.add_many(3, true).await;
    // Task 1 ends in any way but a cancellation, task 2 is cancelled, and task 3 does not end.
    fixture
        .alter(TaskId(1), |task| {
            task.lifecycle.ended = Some(Timestamp::now())
        })
        .await;
    fixture
        .transact(async |board| board.cancel(TaskId(2), "me").await)
        .await
        .unwrap();

    let mut folders = Vec::new();
    for id in (1..=3).map(TaskId) {
        let task = fixture.task(id).await;
        let folder = task.folder(&fixture.config, TaskFolder::Files);
        folder.ensure_exists().unwrap();
        folders.push(folder);
    }
    let Fixture {
        config,
        store,
        job_runner,
    } = fixture;
    let left_after = async |days| {
        gc::sweep(&store, &config, Timestamp::now() + DAY * days).await;
        let exist = folders.iter().map(|folder| folder.root().exists());
        exist.collect::<Vec<_>>()
    };
    assert_eq!(left_after(29).await, [true, true, true]);
    assert_eq!(
        left_after(401).await,
        [false, true, true],
        "the cancelled one is still to be finalized"
    );

    // Finish the queued jobs without doing them.
    let shutdown = CancellationToken::new();
    shutdown.cancel();
    let job_store = store.clone();
    let finish = move |job: Job| {
        let store = job_store.clone();
        let mut commit = Commit::default();
        commit.finish(&job.lease);
        async move { store.commit(commit).await }
    };
    job_runner.run(finish, |_| async { Ok(()) }, shutdown).await;
    assert_eq!(left_after(399).await, [false, true, true]);
    assert_eq!(left_after(401).await, [false, false, true]);
}
