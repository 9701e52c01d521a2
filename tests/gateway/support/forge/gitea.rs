//! A real Gitea of a test's own, with TLS under a private certificate.

use std::fs;
use std::os::unix::fs::lchown;

use reqwest::{Certificate, Client};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use super::{
    INLINE_BODY, ISSUE_BODY, ISSUE_COMMENTS, ISSUE_TITLE, PULL_TITLE, REVIEW_BODY, TestForge,
};
use crate::support::{Process, create_certificates, poll_until, required_env, server};

const PASSWORD: &str = "Passw0rd-test";
const REPOSITORY: &str = "/repos/owner/app";
/// Gitea refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// It is killed when this is dropped.
pub struct Gitea {
    url: String,
    client: Client,
    _process: Process,
    folder: TempDir,
}

impl Gitea {
    pub async fn start() -> (Self, TestForge) {
        let address = server::listen().await.1;
        let folder = make_folder(&address);
        let owner = format!(
            "admin user create --username owner --password {PASSWORD} --email owner@example.com \
             --admin --must-change-password=false"
        );
        for words in ["migrate", &owner] {
            let mut process = run(&folder, words);
            assert!(process.exit().await.success(), "{}", process.stderr.text());
        }

        let authority = fs::read(folder.path().join("ca.pem")).unwrap();
        let client = Client::builder()
            .no_proxy()
            .tls_built_in_root_certs(false)
            .add_root_certificate(Certificate::from_pem(&authority).unwrap());
        let gitea = Self {
            url: format!("https://{address}"),
            client: client.build().unwrap(),
            _process: run(&folder, "web"),
            folder,
        };
        let health = format!("{}/api/healthz", gitea.url);
        let is_up = async || gitea.client.get(&health).send().await.is_ok();
        poll_until("Gitea to start", is_up).await;

        let forge = gitea.fill().await;
        (gitea, forge)
    }

    /// A new token of `bots`.
    pub async fn token(&self, scopes: &[&str]) -> String {
        let request = json!({"name": scopes.join("+"), "scopes": scopes});
        let token = self.call("bots", "POST /users/bots/tokens", request).await;
        token["sha1"].as_str().unwrap().into()
    }

    async fn fill(&self) -> TestForge {
        let repository = json!({"name": "app", "auto_init": true, "default_branch": "main"});
        self.call("owner", "POST /user/repos", repository).await;
        for name in ["bots", "reader", "stranger"] {
            let user = json!({
                "username": name, "email": format!("{name}@example.com"), "password": PASSWORD,
                "must_change_password": false,
            });
            self.call("owner", "POST /admin/users", user).await;
        }
        for (name, permission) in [("bots", "write"), ("reader", "read")] {
            let request = format!("PUT {REPOSITORY}/collaborators/{name}");
            self.call("owner", &request, json!({"permission": permission}))
                .await;
        }
        let protection = json!({"rule_name": "main", "required_approvals": 1});
        self.post("owner", "branch_protections", protection).await;

        let issue = json!({"title": ISSUE_TITLE, "body": ISSUE_BODY});
        let issue = self.post("reader", "issues", issue).await;
        let mut comments = Vec::new();
        for (author, body) in ISSUE_COMMENTS {
            let comment = json!({"body": body});
            comments.push(self.post(author, "issues/1/comments", comment).await);
        }

        let link_to = |page: &Value| page["html_url"].as_str().unwrap().to_owned();
        let scopes = ["read:repository", "read:issue", "read:user"];
        TestForge {
            kind: "gitea",
            url: self.url.clone(),
            token: self.token(&scopes).await,
            settings: format!("ca_file = {:?}", self.folder.path().join("ca.pem")),
            issue: link_to(&issue),
            strangers_comment: link_to(&comments[1]),
            pull_request: link_to(&self.add_reviewed_pull_request().await),
        }
    }

    async fn add_reviewed_pull_request(&self) -> Value {
        // The content is "echo 5\n".
        let file = json!({"content": "ZWNobyA1Cg==", "new_branch": "feature"});
        self.post("bots", "contents/add.sh", file).await;
        let pull_request = json!({"title": PULL_TITLE, "head": "feature", "base": "main"});
        let pull_request = self.post("bots", "pulls", pull_request).await;
        let review = json!({
            "event": "REQUEST_CHANGES", "body": REVIEW_BODY,
            "comments": [{"path": "add.sh", "new_position": 1, "body": INLINE_BODY}],
        });
        self.post("owner", "pulls/2/reviews", review).await;
        pull_request
    }

    async fn post(&self, user: &str, path: &str, body: Value) -> Value {
        let request = format!("POST {REPOSITORY}/{path}");
        self.call(user, &request, body).await
    }

    /// `request` is a method and a path.
    async fn call(&self, user: &str, request: &str, body: Value) -> Value {
        let (method, path) = request.split_once(' ').unwrap();
        let response = self
            .client
            .request(
                method.parse().unwrap(),
                format!("{}/api/v1{path}", self.url),
            )
            .basic_auth(user, Some(PASSWORD))
            .json(&body);
        let response = response.send().await.unwrap();
        let status = response.status();
        let text = response.text().await.unwrap();
        assert!(status.is_success(), "{request}: {status} {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }
}

fn make_folder(address: &str) -> TempDir {
    // The tests' own temporary folder may be closed to `nobody`.
    let folder = TempDir::new_in("/tmp").unwrap();
    let path = folder.path();
    create_certificates(path);
    fs::copy(required_env("BOTFLEET_TEST_GITEA"), path.join("gitea")).unwrap();

    let (host, port) = address.split_once(':').unwrap();
    let root = path.display();
    let settings = format!(
        "[server]\nPROTOCOL=https\nCERT_FILE={root}/cert.pem\nKEY_FILE={root}/key.pem\n\
         HTTP_ADDR={host}\nHTTP_PORT={port}\nROOT_URL=https://{address}/\nDISABLE_SSH=true\n\
         OFFLINE_MODE=true\n[database]\nDB_TYPE=sqlite3\n[security]\nINSTALL_LOCK=true\n\
         [cron.update_checker]\nENABLED=false\n"
    );
    fs::write(path.join("app.ini"), settings).unwrap();

    if is_root() {
        for entry in fs::read_dir(path).unwrap() {
            lchown(entry.unwrap().path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        lchown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    folder
}

fn run(folder: &TempDir, words: &str) -> Process {
    let path = folder.path();
    let mut command = Command::new(path.join("gitea"));
    command
        .arg("--work-path")
        .arg(path)
        .arg("--config")
        .arg(path.join("app.ini"))
        .args(words.split(' '))
        .current_dir(path)
        .env_clear()
        .env("HOME", path)
        .env("USER", "nobody")
        .env("PATH", "/usr/local/bin:/usr/bin:/bin");
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    Process::spawn(&mut command)
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
