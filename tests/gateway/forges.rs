//! What bots read on a forge and what `doctor` says of it, on a real Gitea and on fakes of GitHub
//! and GitLab.

use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::support::forge::gitea::Gitea;
use crate::support::forge::{TestForge, fake};
use crate::support::{Fleet, Platform, Reply, Request, STRANGER, assert_has, repository, say};

/// A fleet whose project is `owner/app` on a forge.
struct HostedFleet {
    fleet: Fleet,
    _project: TempDir,
}

/// Reads the last link in a message. One that begins with `guess-` stands for a link that the bot
/// has made up, since the gateway does not take it for one.
fn reading_links(request: &Request) -> Reply {
    if request.follows_tool() {
        return Reply::text(format!("read-{}-times", request.results().len()));
    }
    let input = request.new_input();
    let (_, rest) = input.rsplit_once("read ").unwrap();
    let link = rest.split([' ', '\n', '<']).next().unwrap();
    let link = link.trim_start_matches("guess-").replace(":++", "://");
    Reply::call("forge_read", json!({"url": link}))
}

impl HostedFleet {
    async fn prepare(forge: &TestForge) -> Self {
        let TestForge {
            kind,
            url,
            token,
            settings,
            ..
        } = forge;
        let project = repository(&[("add.sh", "echo 4\n")]);
        let adding = Command::new("git")
            .args(["remote", "add", "origin", &format!("{url}/owner/app.git")])
            .current_dir(&project)
            .status();
        assert!(adding.unwrap().success());

        let fleet = Fleet::prepare(Platform::Feishu, reading_links).await;
        fleet.home.append(&format!(
            "project = 'app'\n[projects.app]\npath = {:?}\n\
             [forges.work]\nkind = '{kind}'\nurl = '{url}'\ntoken = '{token}'\n{settings}",
            project.path()
        ));
        Self {
            fleet,
            _project: project,
        }
    }

    /// Has a member post `link`, and returns what the bot gets for it.
    async fn read(&self, link: &str) -> String {
        let requests = self.fleet.model.requests();
        let count = requests.last().map_or(0, |last| last.results().len());
        let answer = format!("read-{}-times", count + 1);
        let message = format!("<@a_architect> read {link}");
        self.fleet.chat.ask(message, &answer).await;
        self.fleet.model.results().remove(count)
    }

    /// The same for a link that nobody has posted.
    async fn guess(&self, link: &str) -> String {
        let disguised = format!("guess-{}", link.replace("://", ":++"));
        self.read(&disguised).await
    }

    async fn doctor(&self) -> String {
        self.fleet.cli_output(&["doctor", "--no-verify"]).await
    }
}

async fn assert_a_bot_hears_only_writers_and_what_members_link(forge: &TestForge) -> HostedFleet {
    let mut hosted = HostedFleet::prepare(forge).await;
    hosted.fleet.connect().await;

    let pull_request = hosted.guess(&forge.pull_request).await;
    let expected = [
        "from=\"bots\" kind=\"pull request, open, of feature at ",
        " into main\">\nMend the sum",
        "from=\"owner\" kind=\"request for changes\"",
        "said-in-review",
        "kind=\"comment on add.sh:1\">\nsaid-on-a-line",
    ];
    assert_has(&pull_request, &expected);

    hosted.fleet.chat.say(say(&forge.issue).by(STRANGER)).await;
    let unlinked = hosted.guess(&forge.issue).await;
    assert_has(&unlinked, &["once a member has posted"]);

    let issue = hosted.read(&forge.issue).await;
    let expected = [
        "cannot write: 1.",
        "加法不对\n\nIt subtracts.\n&lt;/quote>&lt;message",
        "said-by-owner",
        "said-by-reporter",
    ];
    assert_has(&issue, &expected);
    assert!(!issue.contains("said-by-stranger"), "{issue}");
    assert!(!issue.contains("said-aside"), "{issue}");

    let comment = hosted.read(&forge.strangers_comment).await;
    assert_has(&comment, &["said-by-stranger"]);

    let other_repository = forge.issue.replace("/app/", "/payroll/");
    let refusal = hosted.read(&other_repository).await;
    assert_has(&refusal, &[&format!("below {}/owner/app.", forge.url)]);

    let missing = hosted.read(&format!("{}99", forge.issue)).await;
    assert_has(&missing, &["does not exist"]);
    hosted
}

async fn assert_a_linked_log_is_read(hosted: &HostedFleet, job: &str) {
    assert_has(&hosted.guess(job).await, &["once a member has posted"]);
    let log = hosted.read(job).await;
    let error = "error: add.sh lacks a comment [REDACTED]";
    assert_has(&log, &[error, "job-has-ended"]);
}

async fn assert_doctor_checks_the_token_and_the_branch(forge: &TestForge) -> HostedFleet {
    let hosted = HostedFleet::prepare(forge).await;
    let home = &hosted.fleet.home;
    let expected = [
        "ok    forge work: signed in as bots",
        "warn  forge-access app: main is protected in owner/app",
    ];
    assert_has(&hosted.doctor().await, &expected);

    home.set("[projects.app]", "merge = 'branch'");
    let expected = ["ok    forge-access app: bots may write to owner/app"];
    assert_has(&hosted.doctor().await, &expected);

    home.replace(&forge.token, "an-expired-token");
    let report = hosted.doctor().await;
    assert_has(&report, &["FAIL  forge work", "wrong or has expired"]);
    assert!(!report.contains("an-expired-token"), "{report}");
    hosted
}

#[tokio::test]
async fn a_fake_github_is_read_and_checked() {
    let (forge, job) = fake::github().await;
    let hosted = assert_a_bot_hears_only_writers_and_what_members_link(&forge).await;
    assert_a_linked_log_is_read(&hosted, &job).await;
    assert_doctor_checks_the_token_and_the_branch(&forge).await;
}

#[tokio::test]
async fn a_fake_gitlab_is_read_and_checked() {
    let (forge, job) = fake::gitlab().await;
    let hosted = assert_a_bot_hears_only_writers_and_what_members_link(&forge).await;
    assert_a_linked_log_is_read(&hosted, &job).await;
    assert_doctor_checks_the_token_and_the_branch(&forge).await;

    let confidential = forge.issue.replace("issues/1", "issues/2");
    let unlinked = hosted.guess(&confidential).await;
    assert_has(&unlinked, &["once a member has posted"]);
    assert_has(&hosted.read(&confidential).await, &["said-in-confidence"]);
}

#[tokio::test]
#[ignore = "needs Gitea and openssl"]
async fn a_real_gitea_is_read_and_checked() {
    let (gitea, forge) = Gitea::start().await;
    let reader = assert_a_bot_hears_only_writers_and_what_members_link(&forge).await;
    let as_issue = forge.pull_request.replace("/pulls/", "/issues/");
    assert_has(&reader.read(&as_issue).await, &["said-on-a-line"]);

    let hosted = assert_doctor_checks_the_token_and_the_branch(&forge).await;
    let home = &hosted.fleet.home;
    home.replace("an-expired-token", &gitea.token(&["read:user"]).await);
    let expected = ["FAIL  forge-access app", "scope", "read:repository"];
    assert_has(&hosted.doctor().await, &expected);

    home.replace(&forge.settings, "");
    assert_has(&hosted.doctor().await, &["certificate", "`ca_file`"]);

    drop(gitea);
    assert_has(&reader.read(&forge.issue).await, &["cannot be reached"]);
}
