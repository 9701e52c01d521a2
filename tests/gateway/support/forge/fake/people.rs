//! What people do on a fake forge.

use async_trait::async_trait;

use super::state::{Branches, NoteKind, State, Thread};
use super::{FakeForge, Kind, TOKEN};
use crate::support::forge::{Access, Page, People, Posted};

impl FakeForge {
    fn page(&self, thread: &Thread) -> Page {
        let branches = thread.branches.as_ref();
        let section = match (self.kind, branches) {
            (Kind::GitHub, None) => "issues",
            (Kind::GitHub, Some(_)) => "pull",
            (Kind::GitLab, None) => "-/issues",
            (Kind::GitLab, Some(_)) => "-/merge_requests",
        };
        let state = match thread.merge_commit {
            Some(_) => "merged",
            None if thread.is_closed => "closed",
            None => "open",
        };
        Page {
            number: thread.number,
            is_pull_request: branches.is_some(),
            link: format!("{}/owner/app/{section}/{}", self.url, thread.number),
            title: thread.title.clone(),
            body: thread.body.clone(),
            state: state.into(),
            head: branches
                .map(|it| it.head_commit.clone())
                .unwrap_or_default(),
            base: branches.map(|it| it.base.clone()).unwrap_or_default(),
        }
    }

    fn add(&self, thread: Thread) -> Page {
        self.state.update(|state| {
            let index = state.add_thread(thread);
            self.page(&state.threads[index])
        })
    }

    /// `act` gets the index of `page`.
    fn on<T>(&self, page: &Page, act: impl FnOnce(&mut State, usize) -> T) -> T {
        self.state.update(|state| {
            let index = state.find(&page.number.to_string(), page.is_pull_request);
            act(state, index.unwrap())
        })
    }
}

#[async_trait(?Send)]
impl People for FakeForge {
    fn access(&self) -> Access {
        let kind = if self.kind == Kind::GitHub {
            "github"
        } else {
            "gitlab"
        };
        Access {
            kind,
            url: self.url.clone(),
            token: TOKEN.into(),
            ca_file: None,
        }
    }

    async fn git_address(&self, is_fork: bool) -> String {
        self.state.read(|state| {
            let bare = if is_fork {
                &state.fork
            } else {
                &state.repository
            };
            bare.0.display().to_string()
        })
    }

    /// It is protected from the start, against the gateway alone.
    async fn protect_main(&self) {}

    async fn open_issue(&self, by: &str, title: &str, body: &str) -> Page {
        self.add(Thread {
            author: by.into(),
            title: title.into(),
            body: body.into(),
            ..Thread::default()
        })
    }

    async fn open_pull_request(&self, branch: &str, is_from_fork: bool) -> Page {
        let branches = Branches {
            head: branch.into(),
            base: "main".into(),
            is_from_fork,
            ..Branches::default()
        };
        self.add(Thread {
            author: if is_from_fork { "reader" } else { "owner" }.into(),
            title: "Mend the sum".into(),
            branches: Some(branches),
            ..Thread::default()
        })
    }

    async fn comment(&self, page: &Page, by: &str, body: &str) -> String {
        let id = self.on(page, |state, index| {
            state.add_note(index, by, body, NoteKind::Comment)
        });
        let prefix = if self.kind == Kind::GitHub {
            "issuecomment-"
        } else {
            "note_"
        };
        format!("{}#{prefix}{id}", page.link)
    }

    async fn request_changes(&self, page: &Page, body: &str, inline: &str) {
        self.on(page, |state, index| {
            state.add_note(index, "owner", body, NoteKind::Review("CHANGES_REQUESTED"));
            let kind = NoteKind::Inline {
                path: "add.sh".into(),
                line: 1,
                first: None,
            };
            state.add_note(index, "owner", inline, kind);
        });
    }

    async fn approve(&self, page: &Page) {
        self.on(page, |state, index| {
            state.add_note(index, "owner", "", NoteKind::Review("APPROVED"))
        });
    }

    async fn merge(&self, page: &Page) {
        self.on(page, State::merge);
    }

    async fn close(&self, page: &Page) {
        self.on(page, |state, index| state.threads[index].is_closed = true);
    }

    async fn fail_check(&self, page: &Page) {
        self.state
            .update(|state| state.failed_commits.push(page.head.clone()));
    }

    async fn pull_requests(&self) -> Vec<Page> {
        self.state.update(|state| {
            state.follow_branches();
            state
                .pull_requests()
                .map(|thread| self.page(thread))
                .collect()
        })
    }

    async fn is_closed(&self, issue: &Page) -> bool {
        self.on(issue, |state, index| state.threads[index].is_closed)
    }

    async fn has_green_status(&self, commit: &str) -> bool {
        let status = (commit.into(), "botfleet/verify".into());
        self.state.read(|state| state.statuses.contains(&status))
    }

    async fn posted(&self, page: &Page) -> Vec<Posted> {
        self.on(page, |state, index| {
            let own = state.threads[index]
                .notes
                .iter()
                .filter(|note| note.author == "bots");
            own.map(|note| Posted {
                is_inline: matches!(note.kind, NoteKind::Inline { .. }),
                body: note.body.clone(),
            })
            .collect()
        })
    }
}
