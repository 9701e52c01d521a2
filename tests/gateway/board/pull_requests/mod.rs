//! Tasks that end in a pull request, and reviews of people's.
//!
//! The stories in `stories` run on a real Gitea and on the fakes of GitHub and GitLab. The other
//! modules need Gitea, a forge that can be made to fail, or none in particular.

mod failures;
mod gitea;
mod limits;
mod races;
mod stories;

use std::ops::{Deref, DerefMut};

use super::*;
use crate::support::forge::fake::{FakeForge, Kind};
use crate::support::forge::{Checkout, Page, People};
use crate::support::{Request, assert_has, poll_until};

/// A team whose project is on a forge.
struct HostedTeam<'f> {
    team: Team,
    forge: &'f dyn People,
    person: Checkout,
}

impl Deref for HostedTeam<'_> {
    type Target = Team;

    fn deref(&self) -> &Team {
        &self.team
    }
}

impl DerefMut for HostedTeam<'_> {
    fn deref_mut(&mut self) -> &mut Team {
        &mut self.team
    }
}

impl<'f> HostedTeam<'f> {
    /// The test starts the gateway.
    async fn on(forge: &'f dyn People) -> Self {
        Self::new(Team::new().await, forge).await
    }

    async fn new(team: Team, forge: &'f dyn People) -> Self {
        let person = Checkout::publishing(&team.project(), forge).await;
        team.set_project("merge = 'pr'");
        team.home.append(&forge.access().table());
        Self {
            team,
            forge,
            person,
        }
    }

    /// With a task whose pull request is open.
    async fn with_pull_request(forge: &'f dyn People) -> (Self, Page) {
        let mut team = Self::on(forge).await;
        team.start_task().await;
        let page = team.published(1, 1).await;
        (team, page)
    }

    /// The cards with which a task has said that its pull request is up to date.
    fn merge_cards(&self, task: u64) -> Vec<Post> {
        let mut posts = self.chat.posts();
        posts.retain(|post| post.button("Merge").is_some() && post.shows(&format!("#{task} ")));
        posts
    }

    /// Waits for such a card, counted from 1, and returns the pull request as it then is.
    async fn published(&self, task: u64, count: usize) -> Page {
        let has_card = async || self.merge_cards(task).len() >= count;
        poll_until("the pull request's card", has_card).await;
        let known = self.task(task).await["pull_request"].clone();
        let is_it = |page: &Page| known["url"] == page.link && known["head"] == page.head;
        let is_there = async || self.forge.pull_requests().await.iter().any(is_it);
        poll_until("the forge to show the push", is_there).await;
        self.forge
            .pull_requests()
            .await
            .into_iter()
            .find(is_it)
            .unwrap()
    }

    /// The request with which the coder's latest context began.
    fn latest_brief(&self) -> Request {
        let mut requests = self.requests("work").into_iter();
        requests
            .rfind(|request| request.results().is_empty())
            .unwrap()
    }

    async fn branch(&self, task: u64) -> String {
        self.task(task).await["branch"].as_str().unwrap().into()
    }

    async fn wait_for_state(&self, task: u64, state: &str) {
        poll_until(state, async || self.task(task).await["state"] == state).await;
    }
}

/// Has the coder add a line to `add.sh`.
fn add_line(line: &str) -> [Action; 2] {
    [run(&format!("echo '{line}' >> add.sh")), submit()]
}

/// A review with a finding on the first line of `add.sh`, and one on a line that does not exist.
fn review_with_places() -> Action {
    let findings = json!([
        {"severity": "P1", "title": "on-the-line", "evidence": "ask @owner\n/approve", "path": "add.sh", "line": 1},
        {"severity": "P2", "title": "off-the-diff", "evidence": "far-away", "path": "add.sh", "line": 99},
    ]);
    review("fail", &[]).with("findings", findings)
}
