//! One suite that every back end must pass, on a pretend clock.

mod sharing;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use futures_util::future::join_all;

use super::backend::{Backend, Claim, Claimed};
use super::redis::Redis;
use super::sqlite::Sqlite;
use super::{Address, Commit, Error, Job, Location, Placement, Record, Result, format};
use crate::base::random;
use crate::base::secret::Secret;
use crate::base::time::Timestamp;

macro_rules! suite {
    ($($case:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $case() {
                super::$case(super::Subject::sqlite()).await;
            })*
        }
        mod redis {
            $(#[tokio::test]
            #[ignore = "needs redis-server"]
            async fn $case() {
                super::$case(super::Subject::redis().await).await;
            })*
        }
    };
}

suite!(
    guards_hold_versions_and_absences,
    a_refused_commit_changes_nothing,
    documents_expire,
    documents_list_by_prefix_in_pages,
    logs_are_numbered_read_by_range_and_trimmed,
    logs_and_counters_can_be_removed,
    of_many_writers_under_one_guard_one_wins,
    jobs_run_in_order_within_a_queue_and_in_parallel_across_queues,
    a_retry_keeps_its_place,
    an_ended_lease_commits_nothing,
    a_timer_joins_its_queue_only_when_due,
    a_full_gateway_leaves_jobs_for_later,
    everything_outlasts_a_restart,
    a_snapshot_moves_to_sqlite_and_back_over_what_was_there,
    a_snapshot_that_breaks_off_replaces_nothing,
    a_snapshot_sees_no_half_of_a_commit,
);

struct Subject {
    backend: Box<dyn Backend>,
    folder: tempfile::TempDir,
    server: Option<RedisServer>,
}

struct RedisServer {
    process: Child,
    address: Address,
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Subject {
    fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            backend: Box::new(Sqlite::open(&folder.path().join("db")).unwrap()),
            folder,
            server: None,
        }
    }

    async fn redis() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let port = std::net::TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let process = Command::new("redis-server")
            .args([
                "--bind",
                "127.0.0.1",
                "--port",
                &port.to_string(),
                "--save",
                "",
            ])
            .current_dir(folder.path())
            .stdout(Stdio::piped())
            .spawn()
            .expect("redis-server is installed");
        let url = Secret::unlisted(format!("redis://127.0.0.1:{port}"));
        let address = Address {
            url,
            password: None,
            certificates: None,
            prefix: "fleet".into(),
        };
        let mut server = RedisServer { process, address };
        let mut log = BufReader::new(server.process.stdout.as_mut().unwrap()).lines();
        assert!(log.any(|line| line.unwrap().contains("Ready to accept connections")));
        Self {
            backend: Box::new(Redis::connect(&server.address).await.unwrap()),
            folder,
            server: Some(server),
        }
    }

    /// As after `kill -9`: nothing was released beforehand.
    async fn restart(self) -> Self {
        drop(self.backend);
        let backend: Box<dyn Backend> = match &self.server {
            Some(server) => Box::new(Redis::connect(&server.address).await.unwrap()),
            None => Box::new(Sqlite::open(&self.folder.path().join("db")).unwrap()),
        };
        backend.release("one").await.unwrap();
        Self {
            backend,
            folder: self.folder,
            server: self.server,
        }
    }

    fn location(&self) -> Location {
        match &self.server {
            Some(server) => Location::Redis(server.address.clone()),
            None => Location::Sqlite(self.folder.path().join("db")),
        }
    }

    async fn export(&self) -> Vec<Record> {
        let mut records = Vec::new();
        let keep = |record| {
            records.push(record);
            Ok(())
        };
        self.location().export(keep).await.unwrap();
        records
    }

    async fn replace(self, records: Vec<Record>) -> Self {
        let location = self.location();
        // No gateway has the store open during a restore.
        let closed = Self {
            backend: Self::sqlite().backend,
            folder: self.folder,
            server: self.server,
        };
        drop(self.backend);
        location.replace(records.into_iter().map(Ok)).await.unwrap();
        closed.restart().await
    }

    async fn try_commit(&self, claim: Claim, build: impl FnOnce(&mut Commit)) -> Result<Claimed> {
        let mut commit = Commit::default();
        build(&mut commit);
        self.backend.commit(commit, claim).await
    }

    async fn commit(&self, build: impl FnOnce(&mut Commit)) -> Claimed {
        self.try_commit(at(0), build).await.unwrap()
    }

    async fn claim(&self, claim: Claim) -> Claimed {
        self.backend.claim(claim).await.unwrap()
    }

    async fn version(&self, key: &str) -> Option<String> {
        self.backend
            .get(key, at(0).now)
            .await
            .unwrap()
            .map(|document| document.version)
    }

    async fn value(&self, key: &str, ms: i64) -> Option<String> {
        let document = self.backend.get(key, at(ms).now).await.unwrap()?;
        Some(format::decode(key, &document.value).unwrap())
    }

    async fn entries(&self, after: u64, last: u64) -> Vec<(u64, char)> {
        let entries = self.backend.entries("log", after, last).await.unwrap();
        entries
            .iter()
            .map(|(number, value)| (*number, format::decode("log", value).unwrap()))
            .collect()
    }
}

/// Gateway `one`, so many milliseconds into the test.
fn at(ms: i64) -> Claim {
    Claim {
        gateway: "one".into(),
        token: random::id(),
        now: Timestamp(1_800_000_000_000 + ms),
        most: 100,
        is_leaving: false,
    }
}

fn other_at(ms: i64) -> Claim {
    Claim {
        gateway: "two".into(),
        ..at(ms)
    }
}

fn names(jobs: &[Job]) -> Vec<String> {
    jobs.iter().map(|job| job.payload().unwrap()).collect()
}

async fn guards_hold_versions_and_absences(store: Subject) {
    const TEXT: &str = "修复🙂 \"quoted\"\n\0\\";
    let put_if = |version: Option<String>| {
        store.try_commit(at(0), |commit| {
            commit.expect("key", version);
            commit.put("key", &TEXT);
        })
    };
    put_if(None).await.unwrap();
    assert_eq!(store.value("key", 0).await.as_deref(), Some(TEXT));
    assert!(matches!(put_if(None).await, Err(Error::Conflict)));

    let first = store.version("key").await;
    put_if(first.clone()).await.unwrap();
    assert!(matches!(put_if(first.clone()).await, Err(Error::Conflict)));

    store.commit(|commit| commit.delete("key")).await;
    put_if(None).await.unwrap();
    assert!(
        matches!(put_if(first).await, Err(Error::Conflict)),
        "a version came round again"
    );
}

async fn a_refused_commit_changes_nothing(store: Subject) {
    let refused = store.try_commit(at(0), |commit| {
        commit.put("key", &"value");
        commit.append("log", &'a');
        commit.add("count", 1);
        commit.enqueue("queue", &"job");
        commit.set_timer("timer", at(0).now, "queue", &"timed");
        commit.expect("other", Some("a version".into()));
    });
    assert!(matches!(refused.await, Err(Error::Conflict)));
    assert_eq!(store.value("key", 0).await, None);
    assert_eq!(store.entries(0, 9).await, []);
    assert_eq!(store.backend.counter("count").await.unwrap(), 0);
    assert!(store.claim(at(0)).await.jobs.is_empty());
}

async fn documents_expire(store: Subject) {
    store
        .commit(|commit| {
            ["brief", "kept"]
                .iter()
                .for_each(|key| commit.put_until(key, key, at(10).now))
        })
        .await;
    store.commit(|commit| commit.put("kept", &"for good")).await;
    assert_eq!(store.value("brief", 9).await.as_deref(), Some("brief"));
    assert_eq!(store.value("brief", 10).await, None);

    for _ in 0..200 {
        let counted = store.try_commit(at(10), |commit| {
            commit.expect("brief", None);
            commit.add("count", 1);
        });
        counted.await.expect("an expired document is absent");
    }
    assert_eq!(
        store.value("brief", 0).await,
        None,
        "it still takes up room"
    );
    assert_eq!(store.value("kept", 99).await.as_deref(), Some("for good"));
}

async fn documents_list_by_prefix_in_pages(store: Subject) {
    let keys = ["a", "a%:", "a%:1", "a%:3", "a%:中", "a%;", "ab:1"];
    store
        .commit(|commit| keys.iter().for_each(|key| commit.put(key, &0)))
        .await;
    store
        .commit(|commit| commit.put_until("a%:2", &0, at(1).now))
        .await;
    let page = async |after| -> Vec<String> {
        store
            .backend
            .list("a%:", after, 3, at(5).now)
            .await
            .unwrap()
            .into_iter()
            .map(|(key, _)| key)
            .collect()
    };
    assert_eq!(page("").await, ["a%:", "a%:1", "a%:3"]);
    assert_eq!(page("a%:3").await, ["a%:中"]);
    assert!(page("a%:中").await.is_empty());
}

async fn logs_are_numbered_read_by_range_and_trimmed(store: Subject) {
    store.commit(|commit| commit.trim("log", 5)).await;
    store
        .commit(|commit| {
            "abcd"
                .chars()
                .for_each(|letter| commit.append("log", &letter))
        })
        .await;
    store.commit(|commit| commit.append("other", &'x')).await;
    assert_eq!(store.entries(1, 3).await, [(2, 'b'), (3, 'c')]);
    store.commit(|commit| commit.trim("log", 3)).await;
    assert_eq!(store.entries(0, 99).await, [(3, 'c'), (4, 'd')]);
    store.commit(|commit| commit.trim("log", 99)).await;
    store.commit(|commit| commit.append("log", &'e')).await;
    assert_eq!(store.entries(0, 99).await, [(4, 'd'), (5, 'e')]);
}

async fn logs_and_counters_can_be_removed(store: Subject) {
    store.commit(|commit| commit.append("log", &'a')).await;
    store.commit(|commit| commit.add("count", 1)).await;
    store.commit(|commit| commit.erase("log")).await;
    store.commit(|commit| commit.reset("count")).await;
    assert!(store.location().is_empty().await.unwrap());
}

async fn of_many_writers_under_one_guard_one_wins(store: Subject) {
    let guarded = (0..50).map(|_| {
        store.try_commit(at(0), |commit| {
            commit.expect("key", None);
            commit.put("key", &"mine");
            commit.add("winners", 1);
        })
    });
    assert_eq!(
        join_all(guarded)
            .await
            .iter()
            .filter(|outcome| outcome.is_ok())
            .count(),
        1
    );
    assert_eq!(store.backend.counter("winners").await.unwrap(), 1);

    join_all(
        (-10..40).map(|step| store.commit(move |commit| commit.add("sum", step * 10_000_000_000))),
    )
    .await;
    assert_eq!(
        store.backend.counter("sum").await.unwrap(),
        725 * 10_000_000_000
    );
}

async fn jobs_run_in_order_within_a_queue_and_in_parallel_across_queues(store: Subject) {
    let jobs = [("a", "a1"), ("a", "a2"), ("b", "b1")];
    let first = store
        .commit(|commit| {
            jobs.iter()
                .for_each(|(queue, name)| commit.enqueue(queue, name))
        })
        .await;
    assert_eq!(
        names(&first.jobs),
        ["a1", "b1"],
        "a commit claims its own jobs"
    );
    assert_eq!(first.next_due, None);
    assert!(store.claim(other_at(0)).await.jobs.is_empty());
    assert_eq!(
        store.backend.queued("a", 9).await.unwrap(),
        [r#"1 "a1""#, r#"1 "a2""#]
    );
    assert_eq!(store.backend.queued("a", 1).await.unwrap().len(), 1);

    let second = store
        .commit(|commit| commit.finish(&first.jobs[0].lease))
        .await;
    assert_eq!(names(&second.jobs), ["a2"]);
    let third = store.commit(|commit| {
        commit.enqueue("a", &"a3");
        commit.finish(&second.jobs[0].lease);
    });
    assert_eq!(names(&third.await.jobs), ["a3"]);
}

async fn a_retry_keeps_its_place(store: Subject) {
    let lease = store
        .commit(|commit| commit.enqueue("queue", &"first"))
        .await
        .jobs
        .remove(0)
        .lease;
    store
        .commit(|commit| commit.amend(&lease, &"first, half done"))
        .await;
    let postponed = store
        .commit(|commit| commit.postpone(&lease, at(30).now))
        .await;
    assert_eq!(
        (postponed.jobs.len(), postponed.next_due),
        (0, Some(at(30).now))
    );
    assert!(
        store
            .commit(|commit| commit.enqueue("queue", &"second"))
            .await
            .jobs
            .is_empty()
    );
    assert_eq!(store.claim(at(29)).await.next_due, Some(at(30).now));
    assert_eq!(names(&store.claim(at(30)).await.jobs), ["first, half done"]);
}

async fn an_ended_lease_commits_nothing(store: Subject) {
    let queued = store.commit(|commit| {
        ["first", "second"]
            .iter()
            .for_each(|name| commit.enqueue("queue", name))
    });
    let old = queued.await.jobs.remove(0).lease;
    let finish = |lease| store.try_commit(at(0), move |commit| commit.finish(lease));
    store.backend.release("two").await.unwrap();
    assert!(
        store.claim(other_at(0)).await.jobs.is_empty(),
        "another gateway's lease was released"
    );
    store.backend.release("one").await.unwrap();
    let new = store.claim(other_at(0)).await.jobs.remove(0).lease;
    assert!(matches!(finish(&old).await, Err(Error::LeaseLost)));

    let twice = join_all([finish(&new), finish(&new)]).await;
    assert_eq!(twice.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    assert_eq!(
        store.backend.queued("queue", 9).await.unwrap(),
        [r#"1 "second""#]
    );
}

async fn a_timer_joins_its_queue_only_when_due(store: Subject) {
    let set = store.commit(|commit| {
        commit.set_timer("moved", at(10).now, "queue", &"replaced");
        commit.set_timer("moved", at(20).now, "queue", &"timed");
        commit.set_timer("dropped", at(15).now, "queue", &"cancelled");
        commit.cancel_timer("dropped");
        commit.enqueue("queue", &"at once");
    });
    let set = set.await;
    assert_eq!(
        names(&set.jobs),
        ["at once"],
        "a waiting timer holds up nothing"
    );
    assert!(set.next_due.is_some_and(|due| due <= at(20).now));
    store
        .commit(|commit| commit.finish(&set.jobs[0].lease))
        .await;

    let early = store.claim(at(19)).await;
    assert_eq!((early.jobs.len(), early.next_due), (0, Some(at(20).now)));
    let due = store.claim(at(20)).await;
    assert_eq!(names(&due.jobs), ["timed"]);
    store
        .commit(|commit| commit.finish(&due.jobs[0].lease))
        .await;
    let after = store.claim(at(99)).await;
    assert_eq!((after.jobs.len(), after.next_due), (0, None));
}

async fn a_full_gateway_leaves_jobs_for_later(store: Subject) {
    let queue_three = |commit: &mut Commit| {
        ["a", "b", "c"]
            .iter()
            .for_each(|name| commit.enqueue(name, name))
    };
    let first = store
        .try_commit(Claim { most: 1, ..at(0) }, queue_three)
        .await
        .unwrap();
    assert_eq!(names(&first.jobs), ["a"]);
    assert!(first.next_due.is_some_and(|due| due <= at(0).now));
    assert_eq!(
        names(&store.claim(Claim { most: 1, ..at(0) }).await.jobs),
        ["b"]
    );
    assert_eq!(names(&store.claim(at(0)).await.jobs), ["c"]);
}

async fn everything_outlasts_a_restart(store: Subject) {
    let before = store.commit(|commit| {
        commit.put("key", &"value");
        commit.append("log", &'a');
        commit.add("count", 3);
        commit.enqueue("a", &"was running");
        commit.set_timer("timer", at(5).now, "b", &"timed");
    });
    assert_eq!(names(&before.await.jobs), ["was running"]);
    let store = store.restart().await;
    assert_eq!(store.value("key", 0).await.as_deref(), Some("value"));
    assert_eq!(store.entries(0, 9).await, [(1, 'a')]);
    assert_eq!(store.backend.counter("count").await.unwrap(), 3);
    assert_eq!(
        names(&store.claim(at(5)).await.jobs),
        ["was running", "timed"]
    );
}

async fn a_snapshot_moves_to_sqlite_and_back_over_what_was_there(store: Subject) {
    assert!(store.location().is_empty().await.unwrap());
    let claimed = store.commit(|commit| {
        commit.put("key", &"值\n\0");
        commit.put_until("brief", &"soon gone", at(7).now);
        "abc".chars().for_each(|entry| commit.append("log", &entry));
        commit.trim("log", 2);
        commit.add("count", -5_000_000_000);
        commit.enqueue("a", &"was running");
        commit.enqueue("a", &"behind it");
        commit.enqueue("b", &"postponed");
        commit.put("seat", &"two");
        commit.enqueue_placed(&Placement::At("seat".into()), "c", &"pinned");
        commit.set_timer("timer", at(9).now, "d", &"timed");
    });
    let postponed = claimed.await.jobs.remove(1).lease;
    store
        .commit(|commit| commit.postpone(&postponed, at(5).now))
        .await;
    assert!(!store.location().is_empty().await.unwrap());

    let other = Subject::sqlite().replace(store.export().await).await;
    store
        .commit(|commit| commit.put("later", &"not in the snapshot"))
        .await;
    let store = store.replace(other.export().await).await;
    for store in [other, store] {
        assert_eq!(store.value("key", 0).await.as_deref(), Some("值\n\0"));
        assert!(store.value("brief", 6).await.is_some());
        assert_eq!(
            (store.value("brief", 7).await, store.value("later", 0).await),
            (None, None)
        );
        store.commit(|commit| commit.append("log", &'d')).await;
        assert_eq!(store.entries(0, 9).await, [(2, 'b'), (3, 'c'), (4, 'd')]);
        assert_eq!(
            store.backend.counter("count").await.unwrap(),
            -5_000_000_000
        );
        let kept = format!("{:?}", store.export().await);
        assert!(
            [5, 9]
                .iter()
                .all(|ms| kept.contains(&format!("due: {:?}", at(*ms).now)))
                && kept.contains("placement: \"seat\"")
        );
        let running = store.claim(other_at(1000)).await.jobs;
        assert_eq!(
            names(&running).into_iter().collect::<BTreeSet<_>>(),
            ["was running", "postponed", "pinned", "timed"]
                .map(String::from)
                .into()
        );
        let running: Vec<_> = running
            .into_iter()
            .filter(|job| job.queue() == "a")
            .collect();
        assert_eq!(
            names(
                &store
                    .commit(|commit| commit.finish(&running[0].lease))
                    .await
                    .jobs
            ),
            ["behind it"]
        );
    }
}

async fn a_snapshot_that_breaks_off_replaces_nothing(store: Subject) {
    store.commit(|commit| commit.add("count", 1)).await;
    let records = [
        Ok(Record::Counter {
            name: "count".into(),
            value: 2,
        }),
        Err(anyhow::anyhow!("cut short")),
    ];
    assert!(store.location().replace(records.into_iter()).await.is_err());
    assert_eq!(
        store
            .restart()
            .await
            .backend
            .counter("count")
            .await
            .unwrap(),
        1
    );
}

async fn a_snapshot_sees_no_half_of_a_commit(store: Subject) {
    let both = |commit: &mut Commit| {
        commit.append("log", &'a');
        commit.add("count", 1);
    };
    store.commit(both).await;
    let export = async {
        for _ in 0..20 {
            let records = store.export().await;
            let entries = records
                .iter()
                .filter(|record| matches!(record, Record::Entry { .. }))
                .count();
            assert!(records.contains(&Record::Counter {
                name: "count".into(),
                value: entries as i64
            }));
            tokio::task::yield_now().await;
        }
    };
    let write = async {
        loop {
            store.commit(both).await;
        }
    };
    tokio::select! {
        () = export => {}
        _ = write => {}
    }
}

#[test]
fn a_sqlite_file_from_a_newer_version_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("db");
    rusqlite::Connection::open(&file)
        .unwrap()
        .execute_batch("PRAGMA user_version = 999")
        .unwrap();
    let before = std::fs::read(&file).unwrap();
    assert!(Sqlite::open(&file).is_err_and(|error| error.to_string().contains("newer")));
    assert_eq!(std::fs::read(&file).unwrap(), before);
}
