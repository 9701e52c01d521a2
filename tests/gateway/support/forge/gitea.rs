//! A real Gitea of a test's own, with TLS under a private certificate.

use std::fs;
use std::os::unix::fs::lchown;
use std::sync::OnceLock;

use async_trait::async_trait;
use reqwest::{Certificate, Client};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use super::{Access, CHECK_DESCRIPTION, Page, People, Posted};
use crate::support::{Process, create_certificates, poll_until, required_env, server};

const PASSWORD: &str = "Passw0rd-test";
const REPOSITORY: &str = "/repos/owner/app";
/// Gitea refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

/// It is killed when this is dropped.
pub struct Gitea {
    url: String,
    token: String,
    client: Client,
    _process: Process,
    folder: TempDir,
}

impl Gitea {
    pub async fn start() -> Self {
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
        let mut gitea = Self {
            token: String::new(),
            url: format!("https://{address}"),
            client: client.build().unwrap(),
            _process: run(&folder, "web"),
            folder,
        };
        let health = format!("{}/api/healthz", gitea.url);
        let is_up = async || gitea.client.get(&health).send().await.is_ok();
        poll_until("Gitea to start", is_up).await;

        gitea.add_people().await;
        let scopes = ["write:repository", "write:issue", "read:user"];
        gitea.token = gitea.token(&scopes).await;
        gitea
    }

    /// A new token of `bots`.
    pub async fn token(&self, scopes: &[&str]) -> String {
        let request = json!({"name": scopes.join("+"), "scopes": scopes});
        let token = self.call("bots", "POST /users/bots/tokens", request).await;
        token["sha1"].as_str().unwrap().into()
    }

    /// `path` is below the repository's own in the API.
    pub async fn download(&self, path: &str) -> String {
        let call = self
            .client
            .get(format!("{}/api/v1{REPOSITORY}/{path}", self.url));
        let response = call.basic_auth("owner", Some(PASSWORD)).send().await;
        response.unwrap().text().await.unwrap()
    }

    async fn add_people(&self) {
        let repository = json!({"name": "app", "private": true, "default_branch": "main"});
        self.call("owner", "POST /user/repos", repository).await;
        for name in ["bots", "reader", "stranger"] {
            let user = json!({
                "username": name, "email": format!("{name}@example.com"), "password": PASSWORD,
                "must_change_password": false,
            });
            self.call("owner", "POST /admin/users", user).await;
        }
        for (name, permission) in [("bots", "write"), ("reader", "read"), ("stranger", "read")] {
            let request = format!("PUT {REPOSITORY}/collaborators/{name}");
            self.call("owner", &request, json!({"permission": permission}))
                .await;
        }
    }

    async fn get(&self, path: &str) -> Value {
        self.call("owner", &format!("GET {REPOSITORY}/{path}"), Value::Null)
            .await
    }

    async fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).await.as_array().cloned().unwrap_or_default()
    }

    async fn post(&self, user: &str, path: &str, body: Value) -> Value {
        self.call(user, &format!("POST {REPOSITORY}/{path}"), body)
            .await
    }

    /// Gitea takes in a push in the background, and refuses some calls until then.
    async fn post_when_ready(&self, user: &str, path: &str, body: Value) -> Value {
        let request = format!("POST {REPOSITORY}/{path}");
        let answer = OnceLock::new();
        let has_worked = async || match self.try_call(user, &request, &body).await {
            Ok(json) => answer.set(json).is_ok(),
            Err(_) => false,
        };
        poll_until(&request, has_worked).await;
        answer.into_inner().unwrap()
    }

    /// `request` is a method and a path.
    async fn call(&self, user: &str, request: &str, body: Value) -> Value {
        self.try_call(user, request, &body).await.unwrap()
    }

    async fn try_call(&self, user: &str, request: &str, body: &Value) -> Result<Value, String> {
        let (method, path) = request.split_once(' ').unwrap();
        let url = format!("{}/api/v1{path}", self.url);
        let call = self.client.request(method.parse().unwrap(), url);
        let response = call.basic_auth(user, Some(PASSWORD)).json(body).send();
        let response = response.await.unwrap();
        let status = response.status();
        let text = response.text().await.unwrap();
        if !status.is_success() {
            return Err(format!("{request}: {status} {text}"));
        }
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }
}

#[async_trait(?Send)]
impl People for Gitea {
    fn access(&self) -> Access {
        Access {
            kind: "gitea",
            url: self.url.clone(),
            token: self.token.clone(),
            ca_file: Some(self.folder.path().join("ca.pem").display().to_string()),
        }
    }

    async fn git_address(&self, is_fork: bool) -> String {
        let user = if is_fork { "reader" } else { "owner" };
        if is_fork {
            self.post(user, "forks", json!({})).await;
        }
        let signed_in = self.url.replace("//", &format!("//{user}:{PASSWORD}@"));
        format!("{signed_in}/{user}/app.git")
    }

    async fn protect_main(&self) {
        let request = format!("GET {REPOSITORY}/pulls");
        let has_content = async || self.try_call("owner", &request, &Value::Null).await.is_ok();
        poll_until("Gitea to see the push", has_content).await;
        let protection = json!({
            "rule_name": "main", "required_approvals": 1, "enable_push": true,
            "enable_push_whitelist": true, "push_whitelist_usernames": ["owner"],
        });
        self.post("owner", "branch_protections", protection).await;
    }

    async fn open_issue(&self, by: &str, title: &str, body: &str) -> Page {
        page(
            &self
                .post(by, "issues", json!({"title": title, "body": body}))
                .await,
        )
    }

    async fn open_pull_request(&self, branch: &str, is_from_fork: bool) -> Page {
        let user = if is_from_fork { "reader" } else { "owner" };
        let new =
            json!({"title": "Mend the sum", "head": format!("{user}:{branch}"), "base": "main"});
        page(&self.post_when_ready(user, "pulls", new).await)
    }

    async fn comment(&self, page: &Page, by: &str, body: &str) -> String {
        let path = format!("issues/{}/comments", page.number);
        text(&self.post(by, &path, json!({"body": body})).await["html_url"])
    }

    async fn request_changes(&self, page: &Page, body: &str, inline: &str) {
        let comments = json!([{"path": "add.sh", "new_position": 1, "body": inline}]);
        let review = json!({"event": "REQUEST_CHANGES", "body": body, "comments": comments});
        // Nobody can ask for changes to their own.
        let path = format!("pulls/{}", page.number);
        let is_owners = self.get(&path).await["user"]["login"] == "owner";
        let by = if is_owners { "bots" } else { "owner" };
        self.post(by, &format!("{path}/reviews"), review).await;
    }

    async fn approve(&self, page: &Page) {
        let path = format!("pulls/{}/reviews", page.number);
        self.post("owner", &path, json!({"event": "APPROVED"}))
            .await;
    }

    async fn merge(&self, page: &Page) {
        let path = format!("pulls/{}/merge", page.number);
        self.post_when_ready("owner", &path, json!({"Do": "squash"}))
            .await;
    }

    async fn close(&self, page: &Page) {
        let request = format!("PATCH {REPOSITORY}/pulls/{}", page.number);
        self.call("owner", &request, json!({"state": "closed"}))
            .await;
    }

    async fn fail_check(&self, page: &Page) {
        let status =
            json!({"state": "failure", "context": "lint", "description": CHECK_DESCRIPTION});
        self.post("owner", &format!("statuses/{}", page.head), status)
            .await;
    }

    async fn pull_requests(&self) -> Vec<Page> {
        let mut pages: Vec<_> = self
            .list("pulls?state=all")
            .await
            .iter()
            .map(page)
            .collect();
        pages.sort_by_key(|page| page.number);
        pages
    }

    async fn is_closed(&self, issue: &Page) -> bool {
        self.get(&format!("issues/{}", issue.number)).await["state"] == "closed"
    }

    async fn has_green_status(&self, commit: &str) -> bool {
        let statuses = self.list(&format!("statuses/{commit}")).await;
        statuses
            .iter()
            .any(|it| it["context"] == "botfleet/verify" && it["status"] == "success")
    }

    async fn posted(&self, page: &Page) -> Vec<Posted> {
        let mut all = self.list(&format!("issues/{}/comments", page.number)).await;
        let reviews = format!("pulls/{}/reviews", page.number);
        for review in self.list(&reviews).await {
            let is_own = review["user"]["login"] == "bots";
            assert!(!is_own || review["state"] == "COMMENT", "{review}");
            all.extend(
                self.list(&format!("{reviews}/{}/comments", review["id"]))
                    .await,
            );
            all.push(review);
        }
        all.retain(|it| it["user"]["login"] == "bots" && it["body"] != "");
        let posted = |it: &Value| Posted {
            is_inline: it["path"].is_string(),
            body: text(&it["body"]),
        };
        all.iter().map(posted).collect()
    }
}

fn text(json: &Value) -> String {
    json.as_str().unwrap_or_default().into()
}

fn page(json: &Value) -> Page {
    Page {
        number: json["number"].as_u64().unwrap(),
        is_pull_request: json["head"].is_object(),
        link: text(&json["html_url"]),
        title: text(&json["title"]),
        body: text(&json["body"]),
        state: if json["merged"] == true {
            "merged".into()
        } else {
            text(&json["state"])
        },
        head: text(&json["head"]["sha"]),
        base: text(&json["base"]["ref"]),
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
         LFS_START_SERVER=true\nOFFLINE_MODE=true\n[database]\nDB_TYPE=sqlite3\n[security]\nINSTALL_LOCK=true\n\
         PASSWORD_HASH_ALGO=pbkdf2_v1\n[cron.update_checker]\nENABLED=false\n"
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
