//! The step that sets a `[projects.<name>]`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toml_edit::value;

use super::Wizard;
use crate::app::cli::doctor::projects;
use crate::app::cli::screen::{show, tr};
use crate::config::Config;
use crate::config::proposal::propose_verify;

const NONE: &str = "none";

impl Wizard<'_> {
    pub(super) async fn choose_project(&mut self) -> Result<()> {
        self.project = self
            .persist(async |wizard, is_first| wizard.describe_project(is_first).await)
            .await?;
        Ok(())
    }

    async fn describe_project(&mut self, is_first: bool) -> Result<Option<String>> {
        let (language, before) = (self.language, self.checked()?);
        let typed = match self.options.repository.clone() {
            Some(typed) if is_first => typed,
            _ => {
                // Only a person who sees the offer can agree to it.
                let offers = self.dialog.asks() && is_first && before.projects.is_empty();
                let here = std::env::current_dir()
                    .ok()
                    .filter(|here| offers && here.join(".git").exists());
                let question = tr!(
                    language,
                    "A git repository for the bots to work on, or none",
                    "交给机器人的 git 仓库，不添加则填 none"
                );
                self.dialog
                    .text(
                        &question,
                        here.as_deref().and_then(Path::to_str).or(Some(NONE)),
                        "",
                    )
                    .await?
            }
        };
        if typed.eq_ignore_ascii_case(NONE) {
            show(&tr!(language, "No repository is added.", "未添加仓库。"));
            return Ok(None);
        }
        let path = self
            .locate(&typed)
            .and_then(|path| path.into_os_string().into_string().ok())
            .with_context(|| {
                tr!(
                    language,
                    "{typed} is not a folder; give the path of a checkout",
                    "{typed} 不是目录；请给出仓库的路径"
                )
            })?;

        let known = before
            .projects
            .iter()
            .find(|project| project.path == Path::new(&path));
        let name = known.map_or_else(
            || new_name(path.as_ref(), &before),
            |project| project.name.clone(),
        );
        if known.is_none() {
            self.draft.table(&["projects", &name])["path"] = value(&path);
        }
        let config = self.checked()?;
        let project = config.project(&name).context("the project was not added")?;
        let (finding, base) = projects::base(project, language).await;
        anyhow::ensure!(base.is_some(), finding.line(language));
        show(&finding.line(language));

        let verify = match self.options.verify.clone() {
            Some(command) => command,
            None if !project.verify.is_empty() => return Ok(Some(name)),
            None => {
                let question = tr!(
                    language,
                    "The command that runs its tests, or none",
                    "运行测试的命令，没有则填 none"
                );
                self.dialog
                    .text(
                        &question,
                        propose_verify(&project.path).as_deref().or(Some(NONE)),
                        "",
                    )
                    .await?
            }
        };
        if verify.eq_ignore_ascii_case(NONE) {
            self.draft.table(&["projects", &name]).remove("verify");
            show(&tr!(
                language,
                "Without `verify`, no task can be proven or merged.",
                "没有 `verify`，任务无法验证，也不会合并。"
            ));
        } else {
            show(&format!("verify = {verify}"));
            self.draft.table(&["projects", &name])["verify"] = value(verify);
        }
        self.checked()?;
        Ok(Some(name))
    }

    /// A folder that is dragged into a terminal arrives in quotes.
    fn locate(&self, typed: &str) -> Option<PathBuf> {
        let typed = Path::new(typed.trim_matches(['\'', '"']));
        let path = match (typed.strip_prefix("~"), self.env.get("HOME")) {
            (Ok(rest), Some(user)) => Path::new(user).join(rest),
            _ => typed.into(),
        };
        path.canonicalize().ok().filter(|path| path.is_dir())
    }
}

fn new_name(path: &Path, config: &Config) -> String {
    let folder = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let words = folder
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty());
    let stem = Some(words.collect::<Vec<_>>().join("-")).filter(|stem| !stem.is_empty());
    super::unused(stem.as_deref().unwrap_or("app"), |name| {
        config.project(name).is_none()
    })
}
