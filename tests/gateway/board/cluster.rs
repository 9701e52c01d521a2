//! A project among several gateways.

use super::*;
use crate::support::{Redis, eventually};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_project_stays_with_its_gateway_and_waits_visibly_while_that_is_down() {
    let (mut team, redis) = (Team::on(Layout { sqlite: true, ..Platform::Feishu.into() }).await, Redis::start().await);
    team.home.use_redis(&redis.url);
    team.set("gateway = 'builder'");
    team.does("work", [fix(), hang(), submit()]);
    // Its copy of the home has no such folder.
    team.peer("builder").gateway.refuses_to_start(&["projects.app.path", "not a folder"]).await;
    let other = team.peer("other").joined().await;
    team.chat.say("/task make it add").await;
    team.chat.shown("waits for the gateway builder").await;
    assert_eq!(team.model.requests().len(), 0);

    team.env.push(("BOTFLEET_NAME", "builder".into()));
    team.launch();
    team.reaches("work", 1).await;
    team.terminate().await;
    eventually("a second notice", || team.chat.showing("waits for the gateway builder").len() == 2).await;
    team.launch();
    team.is_done().await;
    assert!(!other.home.path().join("data/work").exists());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_task_with_no_project_waits_for_its_files_until_it_is_retried() {
    let (mut team, redis) = (Team::on(Layout { sqlite: true, ..Platform::Feishu.into() }).await, Redis::start().await);
    team.home.use_redis(&redis.url);
    team.home.replace("project = 'app'", "");
    team.set("gateway = 'elsewhere'");
    team.does("complete", [write("notes.md", "n"), hang(), complete("afresh")]);
    team.begin().await;
    team.reaches("complete", 1).await;
    let _other = team.peer("other").joined().await;
    team.terminate().await;
    team.chat.shown("/cancel 1 and then /retry 1").await;
    assert_eq!(team.asked("complete").len(), 2);
    team.chat.say("/cancel 1").await;
    team.chat.ask("/retry 1", "DONE #1").await;
}
