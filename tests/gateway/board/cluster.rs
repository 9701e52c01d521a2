//! A project among several gateways.

use super::*;
use crate::support::{Place, Redis, eventually, say};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_project_stays_with_its_gateway_and_waits_visibly_while_that_is_down() {
    let (mut team, redis) = (Team::on_sqlite().await, Redis::start().await);
    team.home.use_redis(&redis.url);
    team.set("gateway = 'builder'");
    team.does("work", [fix(), hang(), submit()]);
    // Its copy of the home has no such folder.
    team.peer("builder")
        .gateway
        .refuses_to_start(&["projects.app.path", "not a folder"])
        .await;
    let other = team.peer("other").joined().await;
    team.chat.say("/task make it add").await;
    team.chat.shown("waits for the gateway builder").await;
    assert_eq!(team.model.requests().len(), 0);

    team.env.push(("BOTFLEET_NAME", "builder".into()));
    team.launch();
    team.reaches("work", 1).await;
    team.terminate().await;
    eventually("a second notice", || {
        team.chat.showing("waits for the gateway builder").len() == 2
    })
    .await;
    team.launch();
    team.is_done().await;
    assert!(!other.home.path().join("data/work").exists());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_with_no_project_waits_for_its_files_until_it_is_retried() {
    let (mut team, redis) = (Team::on_sqlite().await, Redis::start().await);
    team.home.use_redis(&redis.url);
    team.home.replace("project = 'app'", "");
    team.set("gateway = 'elsewhere'");
    team.does(
        "complete",
        [write("notes.md", "n"), hang(), complete("afresh")],
    );
    team.begin().await;
    team.reaches("complete", 1).await;
    let _other = team.peer("other").joined().await;
    team.terminate().await;
    team.chat.shown("/cancel 1 and then /retry 1").await;
    assert_eq!(team.asked("complete").len(), 2);
    team.chat.say("/cancel 1").await;
    team.chat.ask("/retry 1", "DONE #1").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_whose_gateway_is_down_lets_others_go_first_and_then_waits_its_turn() {
    let (mut team, redis, gate) = (
        Team::on_sqlite().await,
        Redis::start().await,
        Gate::default(),
    );
    team.home.use_redis(&redis.url);
    team.set("gateway = 'builder'");
    team.home.append("[board]\nmax_parallel = 1");
    team.does("complete", [complete("the-result").after(&gate)]);
    let _other = team.peer("other").joined().await;
    team.chat.say("/task make it add").await;
    team.chat
        .say(say("/task solo: needs no project").to(Place::Direct))
        .await;
    team.reaches("complete", 0).await;

    team.env.push(("BOTFLEET_NAME", "builder".into()));
    team.launch();
    team.chat
        .post_where("the task back in the queue", |post| {
            post.shows("#1") && post.shows("Queued")
        })
        .await;
    assert!(team.asked("order").is_empty());
    gate.open();
    team.chat.shown("DONE #1").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_model_call_that_outlasts_a_lease_keeps_its_task() {
    let (mut team, redis, gate) = (
        Team::on_sqlite().await,
        Redis::start().await,
        Gate::default(),
    );
    team.home.use_redis(&redis.url);
    team.home.replace("project = 'app'", "");
    team.set("gateway = 'elsewhere'");
    team.chat.wire.update(|wire| wire.ping_seconds = 1);
    team.does("complete", [complete("the-result").after(&gate)]);
    team.connect().await;
    let _other = team.peer("other").joined().await;
    team.chat.say("/task solo: think long").await;
    team.reaches("complete", 0).await;
    // A lease lasts 15 seconds.
    for _ in 0..4 {
        team.chat.pinged(0, 5).await;
    }
    gate.open();
    team.chat.shown("DONE #1").await;
    assert_eq!(team.asked("complete").len(), 1);
    assert!(!team.chat.ever_showed("restarted") && !team.chat.ever_showed("waits for the gateway"));
}
