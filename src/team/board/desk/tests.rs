//! Decisions on a board that no worker serves.

use tokio_util::sync::CancellationToken;

use super::*;
use crate::base::time::DAY;
use crate::chat::Place;
use crate::config::tests::{BASE, load};
use crate::config::{FLEET_FILE, Room};
use crate::store::{Commit, Job, JobRunner, Store};
use crate::team::board::view::{self, TaskScope};

struct Scene {
    config: Config,
    store: Store,
    _worker: JobRunner,
}

impl Scene {
    fn new() -> Self {
        let fleet =
            format!("{BASE}[rooms.other]\nchat = 'feishu:oc_other'\n[board]\nmax_parallel = 1");
        let config = load(&[(FLEET_FILE, &fleet)], &[]).unwrap();
        let (store, _worker) = Store::sqlite(&config.home.join("db"), "one").unwrap();
        Self {
            config,
            store,
            _worker,
        }
    }

    fn room(&self, name: &str) -> (Place, &Room) {
        let (chat, room) = self
            .config
            .rooms
            .iter()
            .find(|(_, room)| room.name == name)
            .unwrap();
        (
            Place::new(chat.clone(), self.config.accounts[0].id.clone()),
            room,
        )
    }

    async fn decide<T>(
        &self,
        decision: impl AsyncFnOnce(&mut BoardTransaction<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        let mut transaction = self.store.begin();
        let mut desk = BoardTransaction::open(&mut transaction, &self.config).await?;
        let outcome = decision(&mut desk).await?;
        desk.close().await?;
        transaction.commit().await?;
        Ok(outcome)
    }

    async fn add(&self, room: &str, change: impl FnOnce(&mut TaskRequest)) -> Result<TaskId> {
        let (place, room) = self.room(room);
        let mut request = TaskRequest::new("work".into(), TaskOptions::default(), &place);
        change(&mut request);
        self.decide(async |desk| desk.create(room, request).await)
            .await
    }

    async fn add_many(&self, count: usize, is_for_later: bool) {
        for _ in 0..count {
            self.add("dev", |request| request.is_for_later = is_for_later)
                .await
                .unwrap();
        }
    }

    async fn alter(&self, id: TaskId, change: impl FnOnce(&mut Task)) {
        let altering = async |desk: &mut BoardTransaction<'_, '_>| {
            let mut task = desk.task(id).await?;
            change(&mut task);
            desk.put(task);
            Ok(())
        };
        self.decide(altering).await.unwrap();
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
                was_blocked handed_in holds_publication has_started shown log_length";
    let scene = Scene::new();
    scene.add_many(1, false).await;

    let json = serde_json::to_value(scene.task(TaskId(1)).await).unwrap();
    let stored = json.as_object().unwrap().keys().map(String::as_str);
    assert_eq!(
        BTreeSet::from_iter(stored),
        BTreeSet::from_iter(keys.split(' '))
    );
    assert!(json["status"]["running"].get("bot").is_some());
}

#[tokio::test]
async fn a_task_builds_only_on_what_its_chat_can_see() {
    let scene = Scene::new();
    scene.add_many(1, false).await;
    let hidden = scene
        .add("other", |request| request.choice.after = vec![TaskId(1)])
        .await;
    assert!(matches!(
        hidden,
        Err(BoardError::Refused(TaskRefusal::NoTask(TaskId(1))))
    ));
    scene
        .add("dev", |request| request.choice.after = vec![TaskId(1)])
        .await
        .unwrap();
    scene
        .add("other", |request| {
            (request.choice.after, request.sight) = (vec![TaskId(1)], Some(TaskScope::ALL))
        })
        .await
        .unwrap();
}

#[tokio::test]
async fn a_desk_that_is_not_closed_writes_nothing() {
    let scene = Scene::new();
    scene.add_many(1, false).await;
    scene.add_many(1, true).await;
    let blocked = Event::Blocked(crate::team::workflow::BlockReason::Question.because("?"));
    for is_cancelled in [true, false] {
        let mut transaction = scene.store.begin();
        let mut desk = BoardTransaction::open(&mut transaction, &scene.config)
            .await
            .unwrap();
        if is_cancelled {
            desk.cancel(TaskId(1), "me").await
        } else {
            desk.apply(TaskId(1), blocked.clone()).await
        }
        .unwrap();
        desk.retry(TaskId(2), "me").await.unwrap();
        assert!(transaction.is_empty());
    }
}

#[tokio::test]
async fn a_queue_does_not_push_the_running_task_out_of_sight() {
    let scene = Scene::new();
    scene.add_many(20, false).await;
    let bulletin = view::bulletin(&scene.store, &scene.config, &scene.room("dev").0)
        .await
        .unwrap()
        .unwrap();
    assert!(
        bulletin.contains("#1 work [running") && bulletin.contains("#20 work [ready"),
        "{bulletin}"
    );
    assert_eq!(
        TaskScope::ALL.open(&scene.store).await.unwrap()[..3],
        [1, 20, 19].map(TaskId)
    );
}

#[tokio::test]
async fn a_stranded_task_leaves_its_place_to_the_next() {
    let scene = Scene::new();
    scene.add_many(3, false).await;
    let strand = |task: &mut Task| {
        let Status::Running(dispatch) = &mut task.status else {
            panic!("it has no worker")
        };
        dispatch.is_stranded = true;
    };
    scene.alter(TaskId(1), strand).await;
    assert_eq!(
        [
            scene.task(TaskId(2)).await.state(),
            scene.task(TaskId(3)).await.state()
        ],
        [TaskState::Running, TaskState::Ready]
    );
}

#[tokio::test]
async fn the_backlog_is_listed_from_its_newest_and_its_time_does_not_count() {
    let scene = Scene::new();
    scene.add_many(4, true).await;
    scene
        .alter(TaskId(3), |task| {
            task.lifecycle.created = task.lifecycle.created - DAY
        })
        .await;
    assert_eq!(
        TaskScope::ALL.backlog(&scene.store, 2).await.unwrap(),
        [4, 3].map(TaskId)
    );
    scene
        .decide(async |desk| desk.retry(TaskId(3), "me").await)
        .await
        .unwrap();
    scene
        .decide(async |desk| desk.cancel(TaskId(1), "me").await)
        .await
        .unwrap();
    assert_eq!(
        TaskScope::ALL.backlog(&scene.store, 9).await.unwrap(),
        [4, 2].map(TaskId)
    );
    assert!(cards::minutes(&scene.task(TaskId(3)).await) < 60);
}

#[tokio::test]
async fn subtasks_do_not_count_as_dependencies() {
    let scene = Scene::new();
    scene.add_many(43, true).await;
    for part in (2..=22).map(TaskId) {
        scene
            .alter(part, |task| task.relations.parent = Some(TaskId(1)))
            .await;
    }
    scene
        .alter(TaskId(1), |task| {
            task.schedule.depends_on = (2..=22).map(TaskId).collect()
        })
        .await;
    let edit = async |after: Vec<TaskId>| {
        scene
            .decide(async |desk| {
                desk.edit(TaskId(1), Some(5), None, &after, BTreeMap::new())
                    .await
            })
            .await
    };
    edit(Vec::new()).await.unwrap();
    edit((23..=42).map(TaskId).collect()).await.unwrap();
    assert!(edit(vec![TaskId(43)]).await.is_err());
}

#[tokio::test]
async fn a_new_task_reads_no_further_than_what_it_waits_for() {
    let scene = Scene::new();
    scene.add_many(1, true).await;
    scene
        .alter(TaskId(1), |task| {
            task.schedule.depends_on = vec![TaskId(404)]
        })
        .await;
    scene
        .add("dev", |request| request.choice.after = vec![TaskId(1)])
        .await
        .unwrap();
}

#[tokio::test]
async fn a_folder_goes_once_its_task_is_tidied_and_old_enough() {
    let Scene {
        config,
        store,
        _worker: worker,
    } = {
        let scene = Scene::new();
        scene.add_many(3, true).await;
        // Any end but a cancellation.
        scene
            .alter(TaskId(1), |task| {
                task.lifecycle.ended = Some(Timestamp::now())
            })
            .await;
        scene
            .decide(async |desk| desk.cancel(TaskId(2), "me").await)
            .await
            .unwrap();
        scene
    };
    let mut folders = Vec::new();
    for id in (1..=3).map(TaskId) {
        folders.push(Task::load(&store, id).await.unwrap().unwrap().folder(
            &config,
            "files",
            Vec::new(),
        ));
    }
    folders
        .iter()
        .for_each(|folder| folder.ensure_exists().unwrap());
    let left_after = async |days| {
        crate::team::board::leftovers::sweep(&store, &config, Timestamp::now() + DAY * days).await;
        folders
            .iter()
            .map(|folder| folder.root().exists())
            .collect::<Vec<_>>()
    };
    assert_eq!(left_after(29).await, [true, true, true]);
    assert_eq!(
        left_after(401).await,
        [false, true, true],
        "the cancelled one is still to be tidied"
    );

    let (ending, finisher) = (CancellationToken::new(), store.clone());
    ending.cancel();
    let finish = move |job: Job| {
        let (store, mut commit) = (finisher.clone(), Commit::default());
        commit.finish(&job.lease);
        async move { store.commit(commit).await }
    };
    worker.run(finish, |_| async { Ok(()) }, ending).await;
    assert_eq!(left_after(399).await, [false, true, true]);
    assert_eq!(left_after(401).await, [false, false, true]);
}
