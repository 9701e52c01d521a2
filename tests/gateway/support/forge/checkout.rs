//! A person's own clone of a forge's repository.

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use tokio::process::Command;

use super::People;

pub struct Checkout {
    folder: TempDir,
    ca_file: String,
}

impl Checkout {
    /// Puts the `main` of `project` on the forge, and makes that the project's `origin`.
    pub async fn publishing(project: &Path, forge: &dyn People) -> Self {
        let access = forge.access();
        let checkout = Self {
            folder: TempDir::new().unwrap(),
            ca_file: access.ca_file.unwrap_or_default(),
        };
        let project = project.to_str().unwrap();
        let address = forge.git_address(false).await;
        checkout.git(&["clone", "-q", project, "."]).await;
        checkout
            .git(&["remote", "set-url", "origin", &address])
            .await;
        checkout
            .git(&["push", "-q", "origin", "HEAD:refs/heads/main"])
            .await;
        forge.protect_main().await;

        let origin = format!("{}/owner/app.git", access.url);
        checkout
            .git(&["-C", project, "remote", "add", "origin", &origin])
            .await;
        checkout
    }

    pub async fn git(&self, arguments: &[&str]) -> String {
        let output = Command::new("git")
            .current_dir(&self.folder)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_SSL_CAINFO", &self.ca_file)
            .args([
                "-c",
                "user.name=Lena",
                "-c",
                "user.email=lena@example.invalid",
            ])
            .args(["-c", "http.proxy="])
            .args(arguments)
            .output();
        let output = output.await.unwrap();
        let problem = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "git {arguments:?}: {problem}");
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    /// Commits a file on top of the forge's branch `start`. Returns the commit.
    pub async fn commit_on(&self, start: &str, path: &str, text: &str) -> String {
        self.git(&["fetch", "-q", "origin", start]).await;
        self.git(&["checkout", "-q", "--detach", "FETCH_HEAD"])
            .await;
        fs::write(self.folder.path().join(path), text).unwrap();
        self.git(&["add", "-A"]).await;
        self.git(&["commit", "-qm", "By a person"]).await;
        self.git(&["rev-parse", "HEAD"]).await
    }

    pub async fn push(&self, remote: &str, branch: &str) {
        self.git(&["push", "-q", remote, &format!("HEAD:refs/heads/{branch}")])
            .await;
    }

    /// A file as the forge's `branch` has it.
    pub async fn read(&self, branch: &str, path: &str) -> String {
        self.git(&["fetch", "-q", "origin", branch]).await;
        self.git(&["show", &format!("FETCH_HEAD:{path}")]).await
    }
}
