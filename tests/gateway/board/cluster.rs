//! Tasks in a fleet of several gateways, of which only one has the project's folder.

use super::*;
use crate::support::{Place, Redis, eventually, say};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_project_stays_with_its_gateway_and_waits_visibly_while_that_is_down() {
    let mut team = Team::on_sqlite().await;
    let redis = Redis::start().await;
    team.home.use_redis(&redis.url);
    team.set_project("gateway = 'builder'");
    team.script("work", [fix(), hang(), submit()]);

    // A peer's copy of the home lacks the project's folder, so it cannot be the builder.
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
    team.wait_for_request("work", 1).await;
    team.terminate().await;
    eventually("a second notice", || {
        team.chat.showing("waits for the gateway builder").len() == 2
    })
    .await;

    team.launch();
    team.expect_merge().await;
    assert!(!other.home.path().join("data/work").exists());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_with_no_project_waits_for_its_files_until_it_is_retried() {
    let mut team = Team::on_sqlite().await;
    let redis = Redis::start().await;
    team.home.use_redis(&redis.url);
    team.home.replace("project = 'app'", "");
    team.set_project("gateway = 'elsewhere'");
    team.script(
        "complete",
        [write("notes.md", "n"), hang(), complete("afresh")],
    );
    team.start_task().await;
    team.wait_for_request("complete", 1).await;

    let _other = team.peer("other").joined().await;
    team.terminate().await;

    team.chat.shown("/cancel 1 and then /retry 1").await;
    assert_eq!(team.requests("complete").len(), 2);

    team.chat.say("/cancel 1").await;
    team.chat.ask("/retry 1", "DONE #1").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_whose_gateway_is_down_lets_others_go_first_and_then_waits_its_turn() {
    let mut team = Team::on_sqlite().await;
    let redis = Redis::start().await;
    let gate = Gate::default();
    team.home.use_redis(&redis.url);
    team.set_project("gateway = 'builder'");
    team.home.append("[board]\nmax_parallel = 1");
    team.script("complete", [complete("the-result").after(&gate)]);

    let _other = team.peer("other").joined().await;
    team.chat.say("/task make it add").await;
    team.chat
        .say(say("/task solo: needs no project").to(Place::Direct))
        .await;
    team.wait_for_request("complete", 0).await;

    team.env.push(("BOTFLEET_NAME", "builder".into()));
    team.launch();
    team.chat
        .post_where("the task back in the queue", |post| {
            post.shows("#1") && post.shows("Queued")
        })
        .await;
    assert!(team.requests("order").is_empty());

    gate.open();
    team.chat.shown("DONE #1").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_model_call_that_outlasts_a_lease_keeps_its_task() {
    let mut team = Team::on_sqlite().await;
    let redis = Redis::start().await;
    let gate = Gate::default();
    team.home.use_redis(&redis.url);
    team.home.replace("project = 'app'", "");
    team.set_project("gateway = 'elsewhere'");
    team.chat.state.update(|state| state.ping_seconds = 1);
    team.script("complete", [complete("the-result").after(&gate)]);
    team.connect().await;
    let _other = team.peer("other").joined().await;

    team.chat.say("/task solo: think long").await;
    team.wait_for_request("complete", 0).await;
    // A lease lasts 15 seconds.
    for _ in 0..4 {
        team.chat.wait_for_pings(0, 5).await;
    }
    gate.open();
    team.chat.shown("DONE #1").await;
    assert_eq!(team.requests("complete").len(), 1);
    assert!(!team.chat.ever_showed("restarted"));
    assert!(!team.chat.ever_showed("waits for the gateway"));
}
