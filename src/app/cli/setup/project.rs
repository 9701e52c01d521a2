//! The step that adds a git repository as `[projects.<name>]`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toml_edit::value;

use super::Wizard;
use crate::app::cli::doctor::projects;
use crate::app::cli::terminal::{show, tr};
use crate::app::gateway::current_project;
use crate::config::Config;

/// The answer that leaves out the repository, or one of its commands.
pub(super) const NONE: &str = "none";

impl Wizard<'_> {
    pub(super) async fn choose_project(&mut self) -> Result<()> {
        self.project = self
            .retry(async |wizard, is_first_attempt| {
                wizard.configure_project(is_first_attempt).await
            })
            .await?;
        Ok(())
    }

    /// Returns the project's name, if one was chosen.
    async fn configure_project(&mut self, is_first_attempt: bool) -> Result<Option<String>> {
        let language = self.language;
        let before = self.draft_config()?;
        let typed = self.ask_repository(&before, is_first_attempt).await?;
        if typed.eq_ignore_ascii_case(NONE) {
            show(&tr!(language, "No repository is added.", "未添加仓库。"));
            return Ok(None);
        }
        let path = self.resolve_folder(&typed).with_context(|| {
            tr!(
                language,
                "{typed} is not a folder; give the path of a checkout",
                "{typed} 不是目录；请给出仓库的路径"
            )
        })?;

        let existing = before
            .projects
            .iter()
            .find(|project| project.directory() == Path::new(&path));
        let name = match existing {
            Some(project) => project.name.clone(),
            None => {
                let name = new_project_name(path.as_ref(), &before);
                self.draft.table(&["projects", &name])["path"] = value(&path);
                name
            }
        };

        let config = self.draft_config()?;
        let project = config.project(&name).context("the project was not added")?;
        let (finding, base) = projects::check_repository(project, language).await;
        anyhow::ensure!(base.is_some(), finding.render(language));
        show(&finding.render(language));

        self.choose_commands(project).await?;
        Ok(Some(name))
    }

    async fn ask_repository(&mut self, config: &Config, is_first_attempt: bool) -> Result<String> {
        if is_first_attempt && let Some(given) = &self.options.repository {
            return Ok(given.clone());
        }

        // The current folder is the default only for a person who can see that and decline it.
        let mut default = NONE.to_owned();
        if self.dialog.is_interactive()
            && is_first_attempt
            && config.projects.is_empty()
            && let Some(current) = current_project(&self.env)
            && let Some(current) = current.to_str()
        {
            default = current.to_owned();
        }
        let question = tr!(
            self.language,
            "A git repository for the bots to work on, or none",
            "交给机器人的 git 仓库，不添加则填 none"
        );
        self.dialog.ask_text(&question, Some(&default), "").await
    }

    /// Returns the canonical path, if `typed` is a folder and that path is valid UTF-8.
    fn resolve_folder(&self, typed: &str) -> Option<String> {
        // A folder that is dragged into a terminal arrives in quotes.
        let mut path = PathBuf::from(typed.trim_matches(['\'', '"']));
        if let Ok(relative) = path.strip_prefix("~")
            && let Some(user_home) = self.env.get("HOME")
        {
            path = Path::new(user_home).join(relative);
        }
        let path = path.canonicalize().ok()?;
        if !path.is_dir() {
            return None;
        }
        path.into_os_string().into_string().ok()
    }
}

/// Derives an unused name from the folder's.
fn new_project_name(path: &Path, config: &Config) -> String {
    let folder = path.file_name().unwrap_or_default();
    let folder = folder.to_string_lossy().to_lowercase();
    let words: Vec<_> = folder
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .collect();
    let base = if words.is_empty() {
        "app".into()
    } else {
        words.join("-")
    };
    super::first_free_name(&base, |name| config.project(name).is_none())
}
