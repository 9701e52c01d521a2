//! What only Redis does: several gateways.

use futures_util::StreamExt;

use super::*;
use crate::store::backend::LEASE;
use crate::store::redis::{Beat, Notice};

async fn connect(store: &Subject) -> Redis {
    Redis::connect(&store.server.as_ref().unwrap().address)
        .await
        .unwrap()
}

async fn beat(redis: &Redis, gateway: &str, capacity: usize) {
    let beat = Beat {
        version: String::new(),
        capacity,
        most: 100,
        is_leaving: false,
        until: at(60_000).now,
    };
    redis.beat(gateway, &beat, &[], false).await.unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_lease_runs_out_unless_it_is_renewed_and_then_commits_nothing() {
    let (store, length) = (
        Subject::redis().await,
        i64::try_from(LEASE.as_millis()).unwrap(),
    );
    let (redis, held) = (
        connect(&store).await,
        [store
            .commit(|commit| commit.enqueue("queue", &"job"))
            .await
            .jobs
            .remove(0)
            .lease],
    );
    assert_eq!(redis.renew(&held, at(10).now).await.unwrap(), []);
    let early = store.claim(other_at(length)).await;
    assert_eq!(
        (early.jobs.len(), early.next_due),
        (0, Some(at(length + 10).now))
    );
    assert_eq!(
        names(&store.claim(other_at(length + 10)).await.jobs),
        ["job"]
    );
    assert_eq!(redis.renew(&held, at(length + 11).now).await.unwrap(), held);
    assert!(matches!(
        store
            .try_commit(at(length + 11), |commit| commit.finish(&held[0]))
            .await,
        Err(Error::LeaseLost)
    ));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_job_waits_for_its_seat_only_if_it_must() {
    let store = Subject::redis().await;
    let queued = store.commit(|commit| {
        commit.put("seat", &"two");
        commit.enqueue_placed(&Placement::At("seat".into()), "a", &"pinned");
        commit.enqueue("a", &"behind it");
        commit.enqueue_placed(&Placement::Near("seat".into()), "b", &"loose");
    });
    assert_eq!(names(&queued.await.jobs), ["loose"]);
    assert!(store.claim(at(1000)).await.jobs.is_empty());
    let pinned = store.claim(other_at(2000)).await.jobs;
    assert_eq!(names(&pinned), ["pinned"]);
    assert_eq!(
        names(
            &store
                .commit(|commit| commit.finish(&pinned[0].lease))
                .await
                .jobs
        ),
        ["behind it"]
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn jobs_are_spread_by_free_capacity_over_those_that_listen() {
    let store = Subject::redis().await;
    let redis = connect(&store).await;
    for (gateway, capacity) in [("one", 4), ("two", 8), ("killed", 99)] {
        beat(&redis, gateway, capacity).await;
    }
    let notices = redis.notices("two").await.unwrap();
    let spread = |commit: &mut Commit| {
        (0..8).for_each(|nth| {
            commit.enqueue_placed(&Placement::Near("empty".into()), &nth.to_string(), &"job")
        })
    };
    assert_eq!(store.commit(spread).await.jobs.len(), 2);
    assert!(
        notices
            .take(6)
            .all(|notice| async move { matches!(notice, Notice::Job(..)) })
            .await
    );
    let loads: Vec<_> = redis
        .gateways()
        .await
        .unwrap()
        .into_iter()
        .map(|gateway| gateway.jobs)
        .collect();
    assert_eq!(loads, [0, 2, 6]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_newer_store_is_refused_untouched_and_another_prefix_is_another_fleet() {
    let store = Subject::redis().await;
    store.commit(|commit| commit.put("key", &"value")).await;
    let address = &store.server.as_ref().unwrap().address;
    let mut raw = ::redis::Client::open(address.url.expose())
        .unwrap()
        .get_connection()
        .unwrap();
    ::redis::cmd("SET")
        .arg("fleet:format")
        .arg(2)
        .exec(&mut raw)
        .unwrap();
    let mut changes = || {
        ::redis::cmd("INFO")
            .query::<::redis::InfoDict>(&mut raw)
            .unwrap()
            .get::<u64>("rdb_changes_since_last_save")
            .unwrap()
    };
    let before = changes();
    assert!(
        Redis::connect(address)
            .await
            .is_err_and(|error| error.to_string().contains("newer"))
    );
    assert!(
        store
            .try_commit(at(0), |commit| commit.delete("key"))
            .await
            .is_err()
    );
    assert!(store.location().replace(std::iter::empty()).await.is_err());
    assert_eq!(changes(), before);
    assert!(
        Location::Redis(Address {
            prefix: "other".into(),
            ..address.clone()
        })
        .is_empty()
        .await
        .unwrap()
    );
}
