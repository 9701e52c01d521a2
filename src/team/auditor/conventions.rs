//! A project's `AGENTS.md`. Where git tracks it, a change is a commit: tasks start from commits,
//! and an edit that was left in the checkout would be in the way of a merge.

use serde::{Deserialize, Serialize};

use super::{Problem, plain_file};
use crate::config::{Config, MergeMode, Project};
use crate::host::git::{self, Repository};

pub const FILE: &str = "AGENTS.md";
/// Tasks and people may move the branch meanwhile.
const MAX_TRIES: usize = 5;

#[derive(Clone, Serialize, Deserialize)]
pub struct Committed {
    pub branch: String,
    pub commit: String,
    /// The project takes changes only by pull request, so this is not in force yet.
    pub is_aside: bool,
}

pub struct Change<'a> {
    pub from: Option<&'a str>,
    pub to: Option<&'a str>,
    pub message: String,
    /// The branch for it, if it has to wait for a pull request.
    pub aside: String,
    /// What it takes back.
    pub undoes: Option<&'a Committed>,
}

/// The branch that tasks build on, with its own commit and the newest.
struct Base {
    repository: Repository,
    branch: String,
    tip: String,
    newest: String,
}

impl From<git::Error> for Problem {
    fn from(error: git::Error) -> Self {
        match error {
            git::Error::Dirty(detail) => Self::Uncommitted(Self::detail(detail)),
            other => Self::failed(other),
        }
    }
}

impl Base {
    /// `None` if the file is none of git's business.
    async fn of(config: &Config, project: &Project) -> Result<Option<Self>, Problem> {
        let repository = match Repository::open_project(config, project).await {
            Err(git::Error::NotARepository(_)) => return Ok(None),
            opened => opened?,
        };
        let branch = repository.base_branch(project).await?;
        let (tip, newest) = repository.fetch_newest(&branch).await?;
        let is_untracked = !repository
            .untracked_files(&[FILE.into()], &newest)
            .await?
            .is_empty();
        Ok((!is_untracked).then_some(Self {
            repository,
            branch,
            tip,
            newest,
        }))
    }

    async fn read(&self) -> Result<Option<String>, Problem> {
        match self.repository.top_file(&self.newest, FILE).await? {
            git::TopFile::Missing => Ok(None),
            git::TopFile::Regular(bytes) => plain_file::text(bytes).map(Some),
            git::TopFile::Other => Err(Problem::Link),
        }
    }
}

fn project<'a>(config: &'a Config, name: &str) -> Result<&'a Project, Problem> {
    config
        .project(name)
        .map(|it| &**it)
        .ok_or_else(|| Problem::failed(format!("fleet.toml has no [projects.{name}]")))
}

pub async fn read(config: &Config, name: &str) -> Result<Option<String>, Problem> {
    let project = project(config, name)?;
    match Base::of(config, project).await? {
        Some(base) => base.read().await,
        None => plain_file::read(&project.path, FILE),
    }
}

/// Run again after a crash, it finds its work done. Returns a commit that holds the new text, if
/// git has the file.
pub async fn change(
    config: &Config,
    name: &str,
    change: Change<'_>,
) -> Result<Option<Committed>, Problem> {
    let (
        project,
        Change {
            from,
            to,
            message,
            aside,
            undoes,
        },
    ) = (project(config, name)?, change);
    for _ in 0..MAX_TRIES {
        let Some(base) = Base::of(config, project).await? else {
            return match plain_file::read(&project.path, FILE)?.as_deref() {
                now if now == to => Ok(None),
                now if now == from => plain_file::write(&project.path, FILE, to).map(|()| None),
                _ => Err(Problem::Changed),
            };
        };
        let (
            now,
            Base {
                repository,
                branch,
                tip,
                newest,
            },
        ) = (base.read().await?, base);
        if now.as_deref() == to {
            return match undoes.filter(|it| it.is_aside) {
                Some(unmerged) => withdraw(&repository, unmerged).await.map(|()| None),
                None => Ok(Some(Committed {
                    branch,
                    commit: newest,
                    is_aside: false,
                })),
            };
        }
        if now.as_deref() != from {
            return Err(Problem::Changed);
        }
        let tree = repository.with_top_file(&newest, FILE, to).await?;
        let commit = repository
            .commit(&tree, &newest, "auditor", &message)
            .await?;
        if project.merge == Some(MergeMode::Branch) {
            let earlier = repository.branch_tip(&aside).await?;
            if earlier.is_none() {
                repository
                    .set_ref(&format!("refs/heads/{aside}"), &commit)
                    .await?;
            }
            return Ok(Some(Committed {
                branch: aside,
                commit: earlier.unwrap_or(commit),
                is_aside: true,
            }));
        }
        if repository.fast_forward(&branch, &tip, &commit).await? {
            return Ok(Some(Committed {
                branch,
                commit,
                is_aside: false,
            }));
        }
    }
    Err(Problem::failed(format!(
        "the branch moved {MAX_TRIES} times meanwhile"
    )))
}

/// Deletes a branch that was never merged, unless somebody has added to it.
async fn withdraw(
    repository: &Repository,
    Committed { branch, commit, .. }: &Committed,
) -> Result<(), Problem> {
    match repository.branch_tip(branch).await? {
        None => return Ok(()),
        Some(tip) if tip == *commit => repository.delete_branch(branch, commit).await?,
        Some(_) => return Err(Problem::Changed),
    }
    repository.branch_tip(branch).await?.map_or(Ok(()), |_| {
        Err(Problem::Uncommitted(format!("{branch} is checked out")))
    })
}
