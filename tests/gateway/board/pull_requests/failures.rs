//! A forge that fails, and a gateway that is killed around each call to it.

use super::*;
use crate::support::forge::fake::Outage;
use crate::support::{LEAD, eventually};

/// Kills the gateway after each write that gets no answer, until a card shows `needle`.
async fn crash_after_each_write(
    team: &mut HostedTeam<'_>,
    forge: &FakeForge,
    crashes: &mut usize,
    needle: &str,
) {
    loop {
        // The gateway gives up on a step after two crashes.
        let blocked_card = || team.chat.showing("crashed twice").pop();
        let has_news = || team.chat.ever_showed(needle) || blocked_card().is_some();
        let is_held = tokio::select! {
            () = forge.held_write(*crashes + 1) => true,
            () = eventually(needle, has_news) => false,
        };
        if is_held {
            *crashes += 1;
            team.crash_and_restart().await;
        } else if team.chat.ever_showed(needle) {
            return;
        } else if let Some(card) = blocked_card() {
            team.chat.press(LEAD, &card, "Go on").await;
            team.chat.ended_as(&card, "has gone on").await;
        }
    }
}

async fn assert_no_crash_doubles_anything(kind: Kind) {
    let forge = FakeForge::start(kind).await;
    let mut team = HostedTeam::new(Team::on_sqlite().await, &forge).await;
    let crashes = &mut 0;
    forge.hold_answers();
    team.start_task().await;
    crash_after_each_write(&mut team, &forge, crashes, "PULL REQUEST #1").await;

    let page = team.published(1, 1).await;
    team.script("work", add_line("# It adds."));
    team.terminate().await;
    forge
        .request_changes(&page, "said-in-review", "said-on-a-line")
        .await;
    team.connect().await;
    crash_after_each_write(&mut team, &forge, crashes, "is revised").await;
    assert_eq!(forge.posted(&page).await.len(), 2);
    let head = team.published(1, 2).await.head;
    assert_eq!(
        team.git(&["rev-list", "--count", &format!("main..{head}")]),
        "2"
    );

    team.script("review", [review_with_places()]);
    team.chat.say(format!("/review {}", page.number)).await;
    crash_after_each_write(&mut team, &forge, crashes, "REVIEWED #2").await;
    forge.approve(&page).await;
    team.chat.say("/merge 1").await;
    crash_after_each_write(&mut team, &forge, crashes, "DONE #1").await;

    assert_eq!(forge.posted(&page).await.len(), 4);
    assert_eq!(forge.pull_requests().await.len(), 1);
    assert!(*crashes >= 10 && !team.chat.ever_showed("has not merged"));
}

#[tokio::test]
async fn no_crash_doubles_anything_on_github() {
    assert_no_crash_doubles_anything(Kind::GitHub).await;
}

#[tokio::test]
async fn no_crash_doubles_anything_on_gitlab() {
    assert_no_crash_doubles_anything(Kind::GitLab).await;
}

#[tokio::test]
async fn a_wrong_token_blocks_before_any_model_and_a_missing_scope_says_which() {
    let forge = FakeForge::start(Kind::GitHub).await;
    let mut team = HostedTeam::on(&forge).await;
    let token = forge.access().token;
    team.home.replace(&token, "an-expired-token");
    team.start_task().await;
    let card = team.expect_stop(&["BLOCKED", "wrong or has expired"]).await;
    assert!(team.model.requests().is_empty());

    team.home.replace("an-expired-token", &token);
    team.chat.ask("/reload", "Reloaded").await;
    forge.set_outage(Some(Outage::NoScope));
    team.chat.say("/unblock 1").await;
    let card = team.next_stop_after(card.number).await;
    card.assert_shows(&["not allowed", "Commit statuses (write)"]);

    forge.set_outage(None);
    team.chat.say("/unblock 1").await;
    let page = team.published(1, 1).await;
    assert_eq!(
        team.git(&["rev-list", "--count", &format!("main..{}", page.head)]),
        "1"
    );
}

#[tokio::test]
async fn polling_is_conditional_obeys_a_rate_limit_and_outlasts_an_outage() {
    let forge = FakeForge::start(Kind::GitHub).await;
    let (team, page) = HostedTeam::with_pull_request(&forge).await;
    forge.wait_for_a_look(page.number).await;
    let earlier = forge.exchanges().len();
    forge.wait_for_a_look(page.number).await;
    assert!(
        forge.exchanges()[earlier..]
            .iter()
            .all(|call| call.status == 304)
    );

    forge.set_outage(Some(Outage::RateLimit(2)));
    forge.wait_for_a_look(page.number).await;
    forge.set_outage(Some(Outage::Down));
    eventually("a call", || {
        forge.exchanges().iter().any(|call| call.status == 502)
    })
    .await;
    assert!(!team.chat.ever_showed("BLOCKED"));

    forge.set_outage(Some(Outage::BadToken));
    team.expect_stop(&["BLOCKED", "wrong or has expired"]).await;
    forge.set_outage(None);
    team.wait_for_state(1, "in_review").await;
}

#[tokio::test]
async fn a_comment_beyond_a_full_page_is_heard() {
    let forge = FakeForge::start(Kind::GitHub).await;
    let (team, page) = HostedTeam::with_pull_request(&forge).await;
    forge.comment(&page, "reader", "one").await;
    forge.comment(&page, "reader", "two").await;
    forge.wait_for_a_look(page.number).await;
    forge.comment(&page, "owner", "Why?").await;
    team.published(1, 2).await;
    assert_eq!(forge.posted(&page).await.len(), 1);
}

#[tokio::test]
async fn a_review_whose_lines_are_refused_is_posted_whole() {
    let forge = FakeForge::start(Kind::GitHub).await;
    let mut team = HostedTeam::on(&forge).await;
    team.person.commit_on("main", "add.sh", "echo 4\n").await;
    team.person.push("origin", "theirs").await;
    team.script("review", [review_with_places()]);
    team.connect().await;
    let card = team.chat.ask("/review theirs", "REVIEWED #1").await;
    card.assert_shows(&["the checks FAIL", "only here"]);

    let page = forge.open_pull_request("theirs", false).await;
    forge.refuse_inline_comments();
    team.chat.ask("/review theirs", "REVIEWED #2").await;
    let posted = forge.posted(&page).await;
    assert_eq!(posted.len(), 1);
    assert_has(
        &posted[0].body,
        &[
            "checks fail",
            "wanted five",
            "(add.sh:1)\n\nask @",
            "far-away",
        ],
    );
}
