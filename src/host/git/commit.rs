//! Makes commits, signed if the repository signs, and reads their messages.

use std::time::Duration;

use super::command::GitCommand;
use super::{Error, Repository, Result};

/// Nobody is there to type a passphrase, or to touch a key.
const SIGNING_TIMEOUT: Duration = Duration::from_secs(30);

impl Repository {
    /// Creates a commit, without moving any ref. The user needs no git identity for it.
    pub async fn commit(
        &self,
        tree: &str,
        parent: &str,
        author: &str,
        message: &str,
    ) -> Result<String> {
        self.commit_on_all(tree, &[parent], author, message).await
    }

    /// The same with several parents.
    pub async fn commit_on_all(
        &self,
        tree: &str,
        parents: &[&str],
        author: &str,
        message: &str,
    ) -> Result<String> {
        let signs = self.signs_commits().await?;
        let git = if signs {
            self.signing_git().await?
        } else {
            as_gateway(self.git(["commit-tree", "--no-gpg-sign"]))
        };
        let identity = [
            ("GIT_AUTHOR_NAME", author.to_owned()),
            ("GIT_AUTHOR_EMAIL", format!("{author}@botfleet.invalid")),
        ];
        let result = git
            .args(parents.iter().flat_map(|parent| ["-p", parent]))
            .args([tree])
            .envs(identity)
            .input(message.replace('\0', ""))
            .run()
            .await;
        match result {
            Err(error) if signs => Err(Error::Failed(format!(
                "the repository signs its commits, and the gateway cannot: {error}\nGive the \
                 gateway's user a key that needs no passphrase or is in its agent, or run `git \
                 config commit.gpgsign false` in the repository"
            ))),
            result => result,
        }
    }

    pub(super) async fn signs_commits(&self) -> Result<bool> {
        let setting = self.git(["config", "--type=bool", "commit.gpgsign"]);
        Ok(setting.query().await?.as_deref() == Some("true"))
    }

    /// It runs in the git folder, where the signing program finds no file of a bot's.
    async fn signing_git(&self) -> Result<GitCommand> {
        let user = self.git([]).settings_matching(r"^user\.").await?;
        let mut git = GitCommand::offline(&self.own_folder)
            .envs([("GIT_DIR", &self.own_folder)])
            .args(["commit-tree", "-S"])
            .timeout(SIGNING_TIMEOUT);
        if let Some(key) = user.get("user.signingkey")
            && self.root.join(key).is_file()
        {
            git = git.setting("user.signingkey", self.root.join(key));
        }
        // A forge accepts a signature only if the key is the committer's.
        if user.contains_key("user.name") && user.contains_key("user.email") {
            return Ok(git);
        }
        Ok(as_gateway(git))
    }

    pub async fn message_of(&self, commit: &str) -> Result<String> {
        let object = self.git(["cat-file", "commit", commit]).run().await?;
        let (_, message) = object.split_once("\n\n").unwrap_or_default();
        Ok(message.into())
    }

    /// The subjects of the latest commits up to `commit`, without merges and without the messages
    /// that hold `unwanted`.
    pub async fn recent_subjects(
        &self,
        commit: &str,
        count: usize,
        unwanted: &str,
    ) -> Result<Vec<String>> {
        let listing = self
            .git(["log", "--no-merges", "--no-show-signature", "--format=%s"])
            .args(["-F", "--invert-grep", "--grep", unwanted])
            .args(["-n", &count.to_string(), commit, "--"])
            .run()
            .await?;
        Ok(listing.lines().map(without_pull_request).collect())
    }
}

fn as_gateway(git: GitCommand) -> GitCommand {
    git.envs([
        ("GIT_COMMITTER_NAME", "botfleet"),
        ("GIT_COMMITTER_EMAIL", "gateway@botfleet.invalid"),
    ])
}

/// A forge adds ` (#12)` to a subject. A model that saw it would make such a number up.
fn without_pull_request(subject: &str) -> String {
    match subject.rsplit_once(" (#") {
        Some((words, number)) if number.ends_with(')') => words.into(),
        _ => subject.into(),
    }
}
