//! One suite of tests that every back end must pass. Each call is given a made-up time.

mod sharing;
mod test_store;

use std::collections::BTreeSet;

use futures_util::future::join_all;

use self::test_store::{TestStore, claim_at, other_claim_at, payloads, time};
use super::backend::Claim;
use super::sqlite::Sqlite;
use super::{Commit, Error, Key, Placement, SnapshotRecord};

const KEY: Key<&str> = Key::fixed("key");
const LOG: Key<char> = Key::fixed("log");

/// Makes two tests of each case, one for each back end.
macro_rules! suite {
    ($($case:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $case() {
                super::$case(super::TestStore::sqlite()).await;
            })*
        }
        mod redis {
            $(#[tokio::test]
            #[ignore = "needs redis-server"]
            async fn $case() {
                super::$case(super::TestStore::redis().await).await;
            })*
        }
    };
}

suite!(
    guards_check_versions_and_absence,
    a_refused_commit_changes_nothing,
    documents_expire,
    documents_list_by_prefix_in_pages,
    logs_are_numbered_read_by_range_and_trimmed,
    logs_and_counters_can_be_removed,
    only_one_of_many_writers_with_the_same_guard_wins,
    jobs_run_in_order_within_a_queue_and_in_parallel_across_queues,
    a_postponed_job_keeps_its_place,
    an_ended_lease_commits_nothing,
    a_timer_joins_its_queue_only_when_due,
    a_full_gateway_leaves_jobs_for_later,
    everything_outlasts_a_restart,
    a_snapshot_moves_between_back_ends_and_replaces_their_content,
    a_snapshot_that_breaks_off_replaces_nothing,
    a_snapshot_never_sees_half_of_a_commit,
);

async fn guards_check_versions_and_absence(store: TestStore) {
    const TEXT: &str = "修复🙂 \"quoted\"\n\0\\";
    let put_if = |version: Option<String>| {
        store.try_commit(claim_at(0), |commit| {
            commit.require_version("key", version);
            commit.put(&KEY, &TEXT);
        })
    };
    put_if(None).await.unwrap();
    assert_eq!(store.value("key", 0).await.as_deref(), Some(TEXT));
    assert!(matches!(put_if(None).await, Err(Error::Conflict)));

    let first = store.version("key").await;
    put_if(first.clone()).await.unwrap();
    assert!(matches!(put_if(first.clone()).await, Err(Error::Conflict)));

    store.commit(|commit| commit.delete(&KEY)).await;
    put_if(None).await.unwrap();
    assert!(
        matches!(put_if(first).await, Err(Error::Conflict)),
        "a version came round again"
    );
}

async fn a_refused_commit_changes_nothing(store: TestStore) {
    let refused = store.try_commit(claim_at(0), |commit| {
        commit.put(&KEY, &"value");
        commit.append(&LOG, &'a');
        commit.add_to_counter("count", 1);
        commit.enqueue("queue", &"job");
        commit.set_timer("timer", time(0), "queue", &"timed");
        commit.require_version("other", Some("a version".into()));
    });
    assert!(matches!(refused.await, Err(Error::Conflict)));
    assert_eq!(store.value("key", 0).await, None);
    assert_eq!(store.entries(0, 9).await, []);
    assert_eq!(store.backend.counter("count").await.unwrap(), 0);
    assert!(store.claim(claim_at(0)).await.jobs.is_empty());
}

async fn documents_expire(store: TestStore) {
    store
        .commit(|commit| {
            for key in ["brief", "kept"] {
                commit.put_until(&Key::new(key), &key, time(10));
            }
        })
        .await;
    store
        .commit(|commit| commit.put(&Key::new("kept"), &"for good"))
        .await;
    assert_eq!(store.value("brief", 9).await.as_deref(), Some("brief"));
    assert_eq!(store.value("brief", 10).await, None);

    for _ in 0..200 {
        let counted = store.try_commit(claim_at(10), |commit| {
            commit.require_version("brief", None);
            commit.add_to_counter("count", 1);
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

async fn documents_list_by_prefix_in_pages(store: TestStore) {
    let keys = ["a", "a%:", "a%:1", "a%:3", "a%:中", "a%;", "ab:1"];
    store
        .commit(|commit| {
            for key in keys {
                commit.put(&Key::new(key), &0);
            }
        })
        .await;
    store
        .commit(|commit| commit.put_until(&Key::new("a%:2"), &0, time(1)))
        .await;
    let page = async |after| -> Vec<String> {
        let documents = store.backend.list("a%:", after, 3, time(5)).await.unwrap();
        documents.into_iter().map(|(key, _)| key).collect()
    };
    assert_eq!(page("").await, ["a%:", "a%:1", "a%:3"]);
    assert_eq!(page("a%:3").await, ["a%:中"]);
    assert!(page("a%:中").await.is_empty());
}

async fn logs_are_numbered_read_by_range_and_trimmed(store: TestStore) {
    store.commit(|commit| commit.trim_log(&LOG, 5)).await;
    store
        .commit(|commit| {
            for letter in 'a'..='d' {
                commit.append(&LOG, &letter);
            }
        })
        .await;
    store
        .commit(|commit| commit.append(&Key::new("other"), &'x'))
        .await;
    assert_eq!(store.entries(1, 3).await, [(2, 'b'), (3, 'c')]);
    store.commit(|commit| commit.trim_log(&LOG, 3)).await;
    assert_eq!(store.entries(0, 99).await, [(3, 'c'), (4, 'd')]);
    store.commit(|commit| commit.trim_log(&LOG, 99)).await;
    store.commit(|commit| commit.append(&LOG, &'e')).await;
    assert_eq!(store.entries(0, 99).await, [(4, 'd'), (5, 'e')]);
}

async fn logs_and_counters_can_be_removed(store: TestStore) {
    store.commit(|commit| commit.append(&LOG, &'a')).await;
    store
        .commit(|commit| commit.add_to_counter("count", 1))
        .await;
    store.commit(|commit| commit.delete_log(&LOG)).await;
    store.commit(|commit| commit.reset_counter("count")).await;
    assert!(store.location().is_empty().await.unwrap());
}

async fn only_one_of_many_writers_with_the_same_guard_wins(store: TestStore) {
    let guarded = (0..50).map(|_| {
        store.try_commit(claim_at(0), |commit| {
            commit.require_version("key", None);
            commit.put(&KEY, &"mine");
            commit.add_to_counter("winners", 1);
        })
    });
    let outcomes = join_all(guarded).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    assert_eq!(store.backend.counter("winners").await.unwrap(), 1);

    let additions = (-10..40).map(|step| {
        store.commit(move |commit| commit.add_to_counter("sum", step * 10_000_000_000))
    });
    join_all(additions).await;
    assert_eq!(
        store.backend.counter("sum").await.unwrap(),
        725 * 10_000_000_000
    );
}

async fn jobs_run_in_order_within_a_queue_and_in_parallel_across_queues(store: TestStore) {
    let jobs = [("a", "a1"), ("a", "a2"), ("b", "b1")];
    let first = store
        .commit(|commit| {
            for (queue, name) in jobs {
                commit.enqueue(queue, &name);
            }
        })
        .await;
    assert_eq!(
        payloads(&first.jobs),
        ["a1", "b1"],
        "a commit claims its own jobs"
    );
    assert_eq!(first.next_due, None);
    assert!(store.claim(other_claim_at(0)).await.jobs.is_empty());
    assert_eq!(
        store.backend.queued("a", 9).await.unwrap(),
        [r#"1 "a1""#, r#"1 "a2""#]
    );
    assert_eq!(store.backend.queued("a", 1).await.unwrap().len(), 1);

    let second = store
        .commit(|commit| commit.finish(&first.jobs[0].lease))
        .await;
    assert_eq!(payloads(&second.jobs), ["a2"]);
    let third = store.commit(|commit| {
        commit.enqueue("a", &"a3");
        commit.finish(&second.jobs[0].lease);
    });
    assert_eq!(payloads(&third.await.jobs), ["a3"]);
}

async fn a_postponed_job_keeps_its_place(store: TestStore) {
    let mut claimed = store
        .commit(|commit| commit.enqueue("queue", &"first"))
        .await;
    let lease = claimed.jobs.remove(0).lease;
    store
        .commit(|commit| commit.update_payload(&lease, &"first, half done"))
        .await;
    let postponed = store
        .commit(|commit| commit.postpone(&lease, time(30)))
        .await;
    assert_eq!(
        (postponed.jobs.len(), postponed.next_due),
        (0, Some(time(30)))
    );
    let behind = store
        .commit(|commit| commit.enqueue("queue", &"second"))
        .await;
    assert!(behind.jobs.is_empty());
    assert_eq!(store.claim(claim_at(29)).await.next_due, Some(time(30)));
    assert_eq!(
        payloads(&store.claim(claim_at(30)).await.jobs),
        ["first, half done"]
    );
}

async fn an_ended_lease_commits_nothing(store: TestStore) {
    let queued = store.commit(|commit| {
        commit.enqueue("queue", &"first");
        commit.enqueue("queue", &"second");
    });
    let old = queued.await.jobs.remove(0).lease;
    let finish = |lease| store.try_commit(claim_at(0), move |commit| commit.finish(lease));
    store.backend.release("two").await.unwrap();
    assert!(
        store.claim(other_claim_at(0)).await.jobs.is_empty(),
        "another gateway's lease was released"
    );
    store.backend.release("one").await.unwrap();
    let new = store.claim(other_claim_at(0)).await.jobs.remove(0).lease;
    assert!(matches!(finish(&old).await, Err(Error::LeaseLost)));

    // A commit that writes nothing still tells the two apart.
    let check = |lease| store.try_commit(claim_at(0), move |commit| commit.require_lease(lease));
    assert!(matches!(check(&old).await, Err(Error::LeaseLost)));
    assert!(check(&new).await.unwrap().jobs.is_empty());

    let twice = join_all([finish(&new), finish(&new)]).await;
    assert_eq!(twice.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    assert_eq!(
        store.backend.queued("queue", 9).await.unwrap(),
        [r#"1 "second""#]
    );
}

async fn a_timer_joins_its_queue_only_when_due(store: TestStore) {
    let set = store.commit(|commit| {
        commit.set_timer("moved", time(10), "queue", &"replaced");
        commit.set_timer("moved", time(20), "queue", &"timed");
        commit.set_timer("dropped", time(15), "queue", &"cancelled");
        commit.cancel_timer("dropped");
        commit.enqueue("queue", &"at once");
    });
    let set = set.await;
    assert_eq!(
        payloads(&set.jobs),
        ["at once"],
        "a waiting timer holds up nothing"
    );
    assert!(set.next_due.is_some_and(|due| due <= time(20)));
    store
        .commit(|commit| commit.finish(&set.jobs[0].lease))
        .await;

    let early = store.claim(claim_at(19)).await;
    assert_eq!((early.jobs.len(), early.next_due), (0, Some(time(20))));
    let due = store.claim(claim_at(20)).await;
    assert_eq!(payloads(&due.jobs), ["timed"]);
    store
        .commit(|commit| commit.finish(&due.jobs[0].lease))
        .await;
    let after = store.claim(claim_at(99)).await;
    assert_eq!((after.jobs.len(), after.next_due), (0, None));
}

async fn a_full_gateway_leaves_jobs_for_later(store: TestStore) {
    let queue_three = |commit: &mut Commit| {
        for name in ["a", "b", "c"] {
            commit.enqueue(name, &name);
        }
    };
    let claim_one = || Claim {
        max_jobs: 1,
        ..claim_at(0)
    };
    let first = store.try_commit(claim_one(), queue_three).await.unwrap();
    assert_eq!(payloads(&first.jobs), ["a"]);
    assert!(first.next_due.is_some_and(|due| due <= time(0)));
    assert_eq!(payloads(&store.claim(claim_one()).await.jobs), ["b"]);
    assert_eq!(payloads(&store.claim(claim_at(0)).await.jobs), ["c"]);
}

async fn everything_outlasts_a_restart(store: TestStore) {
    let before = store.commit(|commit| {
        commit.put(&KEY, &"value");
        commit.append(&LOG, &'a');
        commit.add_to_counter("count", 3);
        commit.enqueue("a", &"was running");
        commit.set_timer("timer", time(5), "b", &"timed");
    });
    assert_eq!(payloads(&before.await.jobs), ["was running"]);
    let store = store.restart().await;
    assert_eq!(store.value("key", 0).await.as_deref(), Some("value"));
    assert_eq!(store.entries(0, 9).await, [(1, 'a')]);
    assert_eq!(store.backend.counter("count").await.unwrap(), 3);
    assert_eq!(
        payloads(&store.claim(claim_at(5)).await.jobs),
        ["was running", "timed"]
    );
}

async fn a_snapshot_moves_between_back_ends_and_replaces_their_content(store: TestStore) {
    assert!(store.location().is_empty().await.unwrap());
    let claimed = store.commit(|commit| {
        commit.put(&KEY, &"值\n\0");
        commit.put_until(&Key::new("brief"), &"soon gone", time(7));
        for letter in 'a'..='c' {
            commit.append(&LOG, &letter);
        }
        commit.trim_log(&LOG, 2);
        commit.add_to_counter("count", -5_000_000_000);
        commit.enqueue("a", &"was running");
        commit.enqueue("a", &"behind it");
        commit.enqueue("b", &"postponed");
        commit.put(&Key::new("affinity"), &"two");
        commit.enqueue_placed(&Placement::Pinned("affinity".into()), "c", &"pinned");
        commit.set_timer("timer", time(9), "d", &"timed");
    });
    let postponed = claimed.await.jobs.remove(1).lease;
    store
        .commit(|commit| commit.postpone(&postponed, time(5)))
        .await;
    assert!(!store.location().is_empty().await.unwrap());

    let other = TestStore::sqlite().replace(store.export().await).await;
    store
        .commit(|commit| commit.put(&Key::new("later"), &"not in the snapshot"))
        .await;
    let store = store.replace(other.export().await).await;
    for store in [other, store] {
        assert_eq!(store.value("key", 0).await.as_deref(), Some("值\n\0"));
        assert!(store.value("brief", 6).await.is_some());
        assert_eq!(store.value("brief", 7).await, None);
        assert_eq!(store.value("later", 0).await, None);
        store.commit(|commit| commit.append(&LOG, &'d')).await;
        assert_eq!(store.entries(0, 9).await, [(2, 'b'), (3, 'c'), (4, 'd')]);
        assert_eq!(
            store.backend.counter("count").await.unwrap(),
            -5_000_000_000
        );

        let exported = format!("{:?}", store.export().await);
        for ms in [5, 9] {
            assert!(exported.contains(&format!("due: {:?}", time(ms))));
        }
        assert!(exported.contains("placement: \"affinity\""));

        let running = store.claim(other_claim_at(1000)).await.jobs;
        let expected = ["was running", "postponed", "pinned", "timed"].map(String::from);
        assert_eq!(BTreeSet::from_iter(payloads(&running)), expected.into());
        let first = running.iter().find(|job| job.queue() == "a").unwrap();
        let next = store.commit(|commit| commit.finish(&first.lease)).await;
        assert_eq!(payloads(&next.jobs), ["behind it"]);
    }
}

async fn a_snapshot_that_breaks_off_replaces_nothing(store: TestStore) {
    store
        .commit(|commit| commit.add_to_counter("count", 1))
        .await;
    let records = [
        Ok(SnapshotRecord::Counter {
            name: "count".into(),
            value: 2,
        }),
        Err(anyhow::anyhow!("cut short")),
    ];
    assert!(store.location().replace(records.into_iter()).await.is_err());
    let store = store.restart().await;
    assert_eq!(store.backend.counter("count").await.unwrap(), 1);
}

async fn a_snapshot_never_sees_half_of_a_commit(store: TestStore) {
    let append_and_count = |commit: &mut Commit| {
        commit.append(&LOG, &'a');
        commit.add_to_counter("count", 1);
    };
    store.commit(append_and_count).await;
    let export = async {
        for _ in 0..20 {
            let records = store.export().await;
            let entries = records
                .iter()
                .filter(|record| matches!(record, SnapshotRecord::Entry { .. }))
                .count();
            assert!(records.contains(&SnapshotRecord::Counter {
                name: "count".into(),
                value: entries as i64
            }));
            tokio::task::yield_now().await;
        }
    };
    let write = async {
        loop {
            store.commit(append_and_count).await;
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
