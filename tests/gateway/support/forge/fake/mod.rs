//! Fakes of GitHub and GitLab, with a real git repository behind them.
//!
//! `state` holds what both have, and `github` and `gitlab` are its two APIs. They refuse what their
//! documentation says is refused. Whatever a real forge would act on unasked, such as a quick
//! action, fails the test.

mod git;
mod github;
mod gitlab;
mod people;
mod server;
mod state;

use serde::Serialize;
use serde_json::Value;
use tempfile::TempDir;

use self::state::State;
use super::Page;
use crate::support::watched::Watched;

const TOKEN: &str = "fake-forge-token-0123";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    GitHub,
    GitLab,
}

/// How the API answers every call instead.
#[derive(Clone, Copy)]
pub enum Outage {
    BadToken,
    Down,
    /// Once, and any call in the next so many seconds fails the test.
    RateLimit(u64),
    /// For writes only.
    NoScope,
}

/// One call to the API.
#[derive(Clone, Serialize)]
pub struct Exchange {
    pub method: String,
    pub path: String,
    pub query: Vec<(String, String)>,
    pub request: Value,
    pub status: u16,
    pub response: Value,
}

pub struct FakeForge {
    kind: Kind,
    url: String,
    state: Watched<State>,
    _folder: TempDir,
}

impl FakeForge {
    pub async fn start(kind: Kind) -> Self {
        let folder = TempDir::new().unwrap();
        let state = Watched::new(State::new(kind, folder.path()));
        let url = server::start(kind, state.clone()).await;
        Self {
            kind,
            url,
            state,
            _folder: folder,
        }
    }

    pub fn set_outage(&self, outage: Option<Outage>) {
        self.state.update(|state| state.outage = outage);
    }

    /// From now on each new write takes effect, and gets no answer.
    pub fn hold_answers(&self) {
        self.state.update(|state| state.holds_answers = true);
    }

    /// Waits for the write number `count` that gets no answer.
    pub async fn held_write(&self, count: usize) {
        self.state
            .when(|state| (state.held.len() >= count).then_some(()))
            .await;
    }

    pub fn merge_before_next_push(&self, page: &Page) {
        self.state
            .update(|state| state.merges_before_push = state.find(&page.number.to_string(), true));
    }

    /// From now on every comment on a line is refused.
    pub fn refuse_inline_comments(&self) {
        self.state.update(|state| state.refuses_inline = true);
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        self.state.read(|state| state.exchanges.clone())
    }

    /// Waits until a look at the pull request that begins after this call has ended.
    pub async fn wait_for_a_look(&self, number: u64) {
        let ending = match self.kind {
            Kind::GitHub => format!("/pulls/{number}"),
            Kind::GitLab => format!("/merge_requests/{number}"),
        };
        let count = |state: &State| {
            state
                .exchanges
                .iter()
                .filter(|it| it.path.ends_with(&ending))
                .count()
        };
        // One look reads it up to three times.
        let wanted = self.state.read(count) + 4;
        self.state
            .until("a look", |state| (count(state) >= wanted).then_some(()))
            .await;
    }

    /// The link to a job that has failed.
    pub fn job_link(&self) -> String {
        match self.kind {
            Kind::GitHub => format!("{}/owner/app/actions/runs/5/job/8", self.url),
            Kind::GitLab => format!("{}/owner/app/-/jobs/8", self.url),
        }
    }

    /// Makes GitLab's latest issue confidential, and gives it a note that is internal.
    pub fn make_confidential(&self, internal_note: &str) {
        self.state.update(|state| {
            let index = state.threads.len() - 1;
            state.threads[index].is_confidential = true;
            state.add_note(index, "owner", internal_note, state::NoteKind::Internal);
        });
    }
}

impl Drop for FakeForge {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let violations = self.state.read(|state| state.violations.clone());
            assert_eq!(violations, Vec::<String>::new());
        }
    }
}
