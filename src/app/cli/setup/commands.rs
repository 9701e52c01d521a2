//! The part of the repository's step that chooses `setup` and `verify`, and tries them in the
//! sandbox.

use anyhow::{Context, Result};

use super::Wizard;
use super::dialog::InputError;
use super::project::NONE;
use crate::app::cli::doctor::projects;
use crate::app::cli::terminal::{show, tr};
use crate::base::secret::redact;
use crate::config::proposal::{Proposal, propose};
use crate::config::{Network, Project};
use crate::host::sandbox::{Sandbox, SandboxKind};
use crate::team::board::dry_run::DryRun;
use crate::team::workflow::first_red;

/// How often the commands may be changed after a failure.
const MAX_TRIALS: usize = 10;

impl Wizard<'_> {
    /// A project that has a `verify` keeps its commands, unless a flag gives others.
    pub(super) async fn choose_commands(&mut self, project: &Project) -> Result<()> {
        let options = self.options;
        let has_flags = options.setup.is_some() || options.verify.is_some();
        if !has_flags && !project.verify.is_empty() {
            return Ok(());
        }

        let sandbox = Sandbox::new(self.home, self.env.clone());
        let has_program = |name: &str| sandbox.locate_program(name).is_ok();
        let mut commands = propose(&project.path, &project.folder, &has_program);
        // A given `verify` may install what it needs itself.
        if options.verify.is_some() || !project.setup.is_empty() {
            commands.setup.clone_from(&project.setup);
        }
        if !project.verify.is_empty() {
            commands.verify.clone_from(&project.verify);
        }
        if let Some(setup) = &options.setup {
            commands.setup = parse_answer(setup);
        }
        if let Some(verify) = &options.verify {
            commands.verify = parse_answer(verify);
        }
        if !has_flags {
            let asks_for_setup = !commands.setup.is_empty();
            self.ask_commands(&mut commands, asks_for_setup).await?;
        }

        for _ in 0..MAX_TRIALS {
            self.write_commands(&project.name, &commands);
            self.has_failed_trial = !self.try_commands(&project.name, &sandbox).await?;
            if !self.has_failed_trial || !self.wants_another_trial().await? {
                return Ok(());
            }
            self.ask_commands(&mut commands, true).await?;
        }
        self.write_commands(&project.name, &commands);
        Ok(())
    }

    async fn ask_commands(&mut self, commands: &mut Proposal, asks_for_setup: bool) -> Result<()> {
        if asks_for_setup {
            let question = tr!(
                self.language,
                "The command that installs its dependencies, or none",
                "安装依赖的命令，没有则填 none"
            );
            self.ask_command(&question, &mut commands.setup).await?;
        }
        let question = tr!(
            self.language,
            "The command that runs its tests, or none",
            "运行测试的命令，没有则填 none"
        );
        self.ask_command(&question, &mut commands.verify).await
    }

    async fn ask_command(&mut self, question: &str, commands: &mut Vec<String>) -> Result<()> {
        let mut default = commands.join(" && ");
        if default.is_empty() {
            default = NONE.into();
        }
        let answer = self.dialog.ask_text(question, Some(&default), "").await?;
        if answer != default {
            *commands = parse_answer(&answer);
        }
        Ok(())
    }

    fn write_commands(&mut self, name: &str, commands: &Proposal) {
        let table = ["projects", name];
        let mut settings = vec![("setup", &commands.setup), ("verify", &commands.verify)];
        if !commands.setup.is_empty() && !self.draft.table(&table).contains_key("keep") {
            settings.push(("keep", &commands.keep));
        }
        for (key, list) in settings {
            self.draft.set_list(&table, key, list);
            for item in list {
                show(&format!("{key} = {item}"));
            }
        }
        if commands.verify.is_empty() {
            show(&tr!(
                self.language,
                "Without `verify`, no task can be proven or merged.",
                "没有 `verify`，任务无法验证，也不会合并。"
            ));
        }
    }

    /// Returns false if they ran and failed.
    async fn try_commands(&self, name: &str, sandbox: &Sandbox) -> Result<bool> {
        let language = self.language;
        let config = self.draft_config()?;
        let project = config.project(name).context("the project was not added")?;
        let (_, base) = projects::check_repository(project, language).await;
        let (repository, commit) = base.context("the repository has changed")?;
        if self.options.no_verify || (project.setup.is_empty() && project.verify.is_empty()) {
            return Ok(true);
        }
        if sandbox.kind(config.harness.sandbox).await == SandboxKind::None {
            show(&tr!(
                language,
                "The commands were not tried, since there is no sandbox. Install bubblewrap.",
                "没有可用的沙箱，因此未试运行这些命令。请安装 bubblewrap。"
            ));
            return Ok(true);
        }

        show(&tr!(
            language,
            "Trying them in the sandbox, on a clean checkout…",
            "正在沙箱中用干净的检出试运行…"
        ));
        let dry_run = DryRun {
            config: &config,
            sandbox,
            project,
            network: &Network::for_projects(&config.harness, [&**project]),
            repository: &repository,
            commit: &commit,
            on_progress: &|line| show(&format!("  {}", redact(line))),
        };
        let _running = self.trial_lock.lock().await;
        let result = dry_run.run(&self.stop).await;
        if self.stop.is_cancelled() {
            return Err(InputError(tr!(language, "interrupted", "已中断")).into());
        }
        show(&projects::explain_dry_run(project, &result, language).render(language));
        Ok(result.is_ok_and(|checks| first_red(&checks).is_none()))
    }

    /// Answers from a pipe were written without knowing of the failure.
    async fn wants_another_trial(&mut self) -> Result<bool> {
        if !self.dialog.has_keyboard() {
            return Ok(false);
        }
        let question = tr!(
            self.language,
            "Change the commands and try again, or keep them",
            "修改命令后重试（change），还是保留（keep）"
        );
        let choices = ["change", "keep"];
        Ok(self
            .dialog
            .ask_choice(&question, &choices, "change")
            .await?
            == "change")
    }
}

fn parse_answer(answer: &str) -> Vec<String> {
    if answer.eq_ignore_ascii_case(NONE) {
        return Vec::new();
    }
    vec![answer.into()]
}
