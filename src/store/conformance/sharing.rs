//! Tests of what only Redis supports: several gateways on one store.

use futures_util::StreamExt;

use super::*;
use crate::store::backend::LEASE_DURATION;
use crate::store::redis::{Heartbeat, Notice, Redis};
use crate::store::{RedisAddress, StoreLocation};

async fn connect(store: &TestStore) -> Redis {
    Redis::connect(store.redis_address()).await.unwrap()
}

async fn send_heartbeat(redis: &Redis, gateway: &str, capacity: usize) {
    let heartbeat = Heartbeat {
        version: String::new(),
        capacity,
        max_jobs: 100,
        is_leaving: false,
        until: time(60_000),
    };
    redis
        .send_heartbeat(gateway, &heartbeat, &[], false)
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_lease_runs_out_unless_it_is_renewed_and_then_commits_nothing() {
    let store = TestStore::redis().await;
    let redis = connect(&store).await;
    let lease_ms = i64::try_from(LEASE_DURATION.as_millis()).unwrap();
    let mut claimed = store.commit(|commit| commit.enqueue("queue", &"job")).await;
    let held = [claimed.jobs.remove(0).lease];

    assert_eq!(redis.renew(&held, time(10)).await.unwrap(), []);
    let early = store.claim(other_claim_at(lease_ms)).await;
    assert_eq!(
        (early.jobs.len(), early.next_due),
        (0, Some(time(lease_ms + 10)))
    );
    assert_eq!(
        payloads(&store.claim(other_claim_at(lease_ms + 10)).await.jobs),
        ["job"]
    );
    assert_eq!(redis.renew(&held, time(lease_ms + 11)).await.unwrap(), held);
    let finished = store.try_commit(claim_at(lease_ms + 11), |commit| commit.finish(&held[0]));
    assert!(matches!(finished.await, Err(Error::LeaseLost)));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn only_a_pinned_job_waits_for_its_gateway() {
    let store = TestStore::redis().await;
    let queued = store.commit(|commit| {
        commit.put(&Key::new("affinity"), &"two");
        commit.enqueue_placed(&Placement::Pinned("affinity".into()), "a", &"pinned");
        commit.enqueue("a", &"behind it");
        commit.enqueue_placed(&Placement::Preferred("affinity".into()), "b", &"loose");
    });
    assert_eq!(payloads(&queued.await.jobs), ["loose"]);
    assert!(store.claim(claim_at(1000)).await.jobs.is_empty());
    let pinned = store.claim(other_claim_at(2000)).await.jobs;
    assert_eq!(payloads(&pinned), ["pinned"]);
    let next = store.commit(|commit| commit.finish(&pinned[0].lease)).await;
    assert_eq!(payloads(&next.jobs), ["behind it"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn jobs_are_spread_by_free_capacity_over_those_that_listen() {
    let store = TestStore::redis().await;
    let redis = connect(&store).await;
    for (gateway, capacity) in [("one", 4), ("two", 8), ("killed", 99)] {
        send_heartbeat(&redis, gateway, capacity).await;
    }
    let notices = redis.notices("two").await.unwrap();
    let spread = |commit: &mut Commit| {
        let placement = Placement::Preferred("empty".into());
        for queue in 0..8 {
            commit.enqueue_placed(&placement, &queue.to_string(), &"job");
        }
    };
    assert_eq!(store.commit(spread).await.jobs.len(), 2);
    let notices: Vec<_> = notices.take(6).collect().await;
    assert!(
        notices
            .iter()
            .all(|notice| matches!(notice, Notice::Job(..)))
    );
    let gateways = redis.gateways().await.unwrap();
    let loads: Vec<_> = gateways.iter().map(|gateway| gateway.jobs).collect();
    assert_eq!(loads, [0, 2, 6]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_newer_store_is_refused_untouched_and_another_prefix_is_another_fleet() {
    let store = TestStore::redis().await;
    store.commit(|commit| commit.put(&KEY, &"value")).await;
    let address = store.redis_address();
    let mut connection = ::redis::Client::open(address.url.expose())
        .unwrap()
        .get_connection()
        .unwrap();
    ::redis::cmd("SET")
        .arg("fleet:format")
        .arg(2)
        .exec(&mut connection)
        .unwrap();
    let mut changes = || {
        ::redis::cmd("INFO")
            .query::<::redis::InfoDict>(&mut connection)
            .unwrap()
            .get::<u64>("rdb_changes_since_last_save")
            .unwrap()
    };
    let before = changes();
    let connected = Redis::connect(address).await;
    assert!(connected.is_err_and(|error| error.to_string().contains("newer")));
    let deleted = store.try_commit(claim_at(0), |commit| commit.delete(&KEY));
    assert!(deleted.await.is_err());
    assert!(store.location().replace(std::iter::empty()).await.is_err());
    assert_eq!(changes(), before);

    let other_fleet = StoreLocation::Redis(RedisAddress {
        prefix: "other".into(),
        ..address.clone()
    });
    assert!(other_fleet.is_empty().await.unwrap());
}
