//! Reads and writes a project's `AGENTS.md`. If git tracks the file, a change is made as a commit:
//! tasks start from commits, and an edit that was left in the checkout would be in the way of a
//! merge.

use serde::{Deserialize, Serialize};

use super::plain_file::{self, TextChange};
use super::problem::FileProblem;
use crate::config::{CONVENTION_FILES, Config, MergeMode, Project};
use crate::host::git::{self, Repository};

pub const AGENTS_MD: &str = "AGENTS.md";
/// Tasks and people may move the branch while the commit is made.
const MAX_COMMIT_TRIES: usize = 5;

/// A commit that holds the new text.
#[derive(Clone, Serialize, Deserialize)]
pub struct Committed {
    pub branch: String,
    pub commit: String,
    /// The project takes changes only by pull request, so this one is not in force yet.
    #[serde(rename = "is_aside")]
    pub is_on_review_branch: bool,
}

pub struct AgentsMdChange<'a> {
    pub text: TextChange<'a>,
    pub commit_message: String,
    /// The branch for the commit, if the project takes changes only by pull request.
    pub review_branch: String,
    /// The commit that this change takes back.
    pub undoes: Option<&'a Committed>,
}

/// The branch that a project's tasks build on.
struct BaseBranch {
    repository: Repository,
    name: String,
    file: &'static str,
    /// The commit of the local branch.
    tip: String,
    /// The commit to build on. It is ahead of `tip` if the upstream is.
    newest: String,
}

impl BaseBranch {
    /// `None` if the project is no repository, or has an `AGENTS.md` that git does not track.
    async fn open(config: &Config, project: &Project) -> Result<Option<Self>, FileProblem> {
        let repository = match Repository::open_project(config, project).await {
            Ok(repository) => repository,
            Err(git::Error::NotARepository(_)) => return Ok(None),
            Err(error) => return Err(error.into()),
        };
        let name = repository.base_branch(project).await?;
        let state = repository.fetch_newest(&name).await?;
        let newest = state.newest;
        let file = file_name(project);

        let files = [file.into()];
        let untracked = repository.untracked_files(&files, &newest).await?;
        if !untracked.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self {
            repository,
            name,
            file,
            tip: state.local,
            newest,
        }))
    }

    async fn read_file(&self) -> Result<Option<String>, FileProblem> {
        match self.repository.top_file(&self.newest, self.file).await? {
            git::TopFile::Missing => Ok(None),
            git::TopFile::Regular(bytes) => plain_file::decode(bytes).map(Some),
            git::TopFile::Other => Err(FileProblem::Link),
        }
    }

    /// Makes a commit on top of the newest one, and moves no branch.
    async fn make_commit(&self, change: &AgentsMdChange<'_>) -> Result<String, FileProblem> {
        let Self {
            repository, newest, ..
        } = self;
        let text = change.text.to;
        let message = &change.commit_message;
        let tree = repository.with_top_file(newest, self.file, text).await?;
        Ok(repository.commit(&tree, newest, "auditor", message).await?)
    }

    fn committed(&self, commit: &str) -> Committed {
        Committed {
            branch: self.name.clone(),
            commit: commit.to_owned(),
            is_on_review_branch: false,
        }
    }
}

/// A new `AGENTS.md` would hide the conventions of a project that has them in `CLAUDE.md`.
fn file_name(project: &Project) -> &'static str {
    let mut names = CONVENTION_FILES.into_iter();
    let present = names.find(|name| project.path.join(name).symlink_metadata().is_ok());
    present.unwrap_or(AGENTS_MD)
}

fn find_project<'a>(config: &'a Config, name: &str) -> Result<&'a Project, FileProblem> {
    let Some(project) = config.project(name) else {
        let detail = format!("fleet.toml has no [projects.{name}]");
        return Err(FileProblem::failed(detail));
    };
    Ok(project)
}

/// `None` if there is no such file.
pub async fn read(config: &Config, project_name: &str) -> Result<Option<String>, FileProblem> {
    let project = find_project(config, project_name)?;
    match BaseBranch::open(config, project).await? {
        Some(base) => base.read_file().await,
        None => plain_file::read(&project.path, file_name(project)),
    }
}

/// Makes the change, unless it has been made already, as before a crash. Returns a commit that
/// holds the new text, if git tracks the file.
pub async fn write(
    config: &Config,
    project_name: &str,
    change: AgentsMdChange<'_>,
) -> Result<Option<Committed>, FileProblem> {
    let project = find_project(config, project_name)?;
    for _ in 0..MAX_COMMIT_TRIES {
        let Some(base) = BaseBranch::open(config, project).await? else {
            write_untracked(project, change.text)?;
            return Ok(None);
        };
        let repository = &base.repository;

        let current = base.read_file().await?;
        if current.as_deref() == change.text.to {
            // To undo a change that was never merged, only its branch has to go.
            if let Some(undone) = change.undoes
                && undone.is_on_review_branch
            {
                delete_review_branch(repository, undone).await?;
                return Ok(None);
            }
            return Ok(Some(base.committed(&base.newest)));
        }
        if current.as_deref() != change.text.from {
            return Err(FileProblem::Changed);
        }

        let commit = base.make_commit(&change).await?;
        if matches!(
            project.merge,
            Some(MergeMode::Branch | MergeMode::PullRequest)
        ) {
            let committed = create_review_branch(repository, change.review_branch, commit).await?;
            return Ok(Some(committed));
        }
        let has_moved = repository
            .fast_forward(&base.name, &base.tip, &commit)
            .await?;
        if has_moved {
            return Ok(Some(base.committed(&commit)));
        }
    }
    let detail = format!("the branch moved {MAX_COMMIT_TRIES} times meanwhile");
    Err(FileProblem::failed(detail))
}

fn write_untracked(project: &Project, text: TextChange<'_>) -> Result<(), FileProblem> {
    let current = plain_file::read(&project.path, file_name(project))?;
    if current.as_deref() == text.to {
        return Ok(());
    }
    if current.as_deref() != text.from {
        return Err(FileProblem::Changed);
    }
    plain_file::write(&project.path, file_name(project), text.to)
}

/// A branch that an earlier try has created is left as it is.
async fn create_review_branch(
    repository: &Repository,
    branch: String,
    commit: String,
) -> Result<Committed, FileProblem> {
    let existing_tip = repository.branch_tip(&branch).await?;
    if existing_tip.is_none() {
        let reference = format!("refs/heads/{branch}");
        repository.set_ref(&reference, &commit).await?;
    }
    Ok(Committed {
        branch,
        commit: existing_tip.unwrap_or(commit),
        is_on_review_branch: true,
    })
}

/// Deletes a branch that was never merged, unless somebody has added to it.
async fn delete_review_branch(
    repository: &Repository,
    committed: &Committed,
) -> Result<(), FileProblem> {
    let Committed { branch, commit, .. } = committed;
    let Some(tip) = repository.branch_tip(branch).await? else {
        return Ok(());
    };
    if tip != *commit {
        return Err(FileProblem::Changed);
    }

    repository.delete_branch(branch, commit).await?;
    if repository.branch_tip(branch).await?.is_some() {
        return Err(FileProblem::Uncommitted(format!("{branch} is checked out")));
    }
    Ok(())
}
