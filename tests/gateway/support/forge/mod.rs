//! Forges for tests: a real Gitea, and fakes of GitHub and GitLab.
//!
//! Each has the repository `owner/app`, whose `main` takes a merge only after an approval. The token
//! is that of `bots`. `owner` and `bots` may write, and `reader` and `stranger` may not.

mod checkout;
pub mod fake;
pub mod gitea;

use async_trait::async_trait;

pub use self::checkout::Checkout;

/// What a failed check says of itself.
pub const CHECK_DESCRIPTION: &str = "said-by-the-check";

/// How a gateway reaches a forge.
#[derive(Clone)]
pub struct Access {
    pub kind: &'static str,
    pub url: String,
    pub token: String,
    /// A private authority's certificate.
    pub ca_file: Option<String>,
}

impl Access {
    pub fn table(&self) -> String {
        let Self {
            kind,
            url,
            token,
            ca_file,
        } = self;
        let ca_file = ca_file.as_ref().map(|file| format!("ca_file = {file:?}\n"));
        let ca_file = ca_file.unwrap_or_default();
        format!(
            "[forges.work]\nkind = '{kind}'\nurl = '{url}'\ntoken = '{token}'\npoll = 1\n{ca_file}"
        )
    }
}

/// An issue or a pull request.
#[derive(Clone, Debug)]
pub struct Page {
    pub number: u64,
    pub is_pull_request: bool,
    pub link: String,
    pub title: String,
    pub body: String,
    /// `open`, `merged` or `closed`.
    pub state: String,
    /// This field and the next are a pull request's.
    pub head: String,
    pub base: String,
}

/// Something that `bots` has posted.
#[derive(Debug)]
pub struct Posted {
    pub is_inline: bool,
    pub body: String,
}

/// What people do on a forge, and see there. Unless a method names one, `owner` does it.
#[async_trait(?Send)]
pub trait People {
    fn access(&self) -> Access;

    /// The address at which a person pushes, to the repository or to `reader`'s fork of it.
    async fn git_address(&self, is_fork: bool) -> String;

    /// Call it once `main` is pushed.
    async fn protect_main(&self);

    async fn open_issue(&self, by: &str, title: &str, body: &str) -> Page;

    /// One from the fork is `reader`'s.
    async fn open_pull_request(&self, branch: &str, is_from_fork: bool) -> Page;

    /// Returns the link to the comment.
    async fn comment(&self, page: &Page, by: &str, body: &str) -> String;

    /// `inline` is about line 1 of `add.sh`.
    async fn request_changes(&self, page: &Page, body: &str, inline: &str);

    async fn approve(&self, page: &Page);

    async fn merge(&self, page: &Page);

    async fn close(&self, page: &Page);

    async fn fail_check(&self, page: &Page);

    /// The oldest first.
    async fn pull_requests(&self) -> Vec<Page>;

    async fn is_closed(&self, issue: &Page) -> bool;

    async fn has_green_status(&self, commit: &str) -> bool;

    async fn posted(&self, page: &Page) -> Vec<Posted>;
}
