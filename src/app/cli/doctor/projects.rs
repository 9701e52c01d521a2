//! Checks what tasks need: the sandbox, git, and each project's repository and `verify` commands.

use tokio_util::sync::CancellationToken;

use super::Report;
use super::finding::{Check, Finding, Status};
use crate::app::cli::terminal::tr;
use crate::base::text::truncate_output;
use crate::config::{Config, Language, Network, Project};
use crate::host::git::{self, Repository};
use crate::host::sandbox::{Sandbox, SandboxKind};
use crate::team::board::dry_run::DryRun;
use crate::team::workflow::{self, first_red};

const MAX_OUTPUT_CHARS: usize = 1500;

pub(super) async fn check_all(
    config: &Config,
    sandbox: &Sandbox,
    networks: &super::Networks,
    should_verify: bool,
    report: &mut Report,
    stop: &CancellationToken,
) {
    let language = report.language;
    let has_sandbox = sandbox.kind(config.harness.sandbox).await != SandboxKind::None;
    let git_finding = check_git(config, language).await;
    let has_git = git_finding.status == Status::Ok;
    let sandbox_finding =
        super::sandbox::check_sandbox(sandbox, config.harness.sandbox, language).await;
    for mut finding in [sandbox_finding, git_finding] {
        // Chat works without either.
        if finding.status == Status::Failed && config.projects.is_empty() {
            finding.status = Status::Warning;
        }
        report.add(finding);
    }

    for project in &config.projects {
        if stop.is_cancelled() {
            return;
        }
        let name = &project.name;
        let check = Check::new("verify", name);
        if !has_git {
            report.add(check.unchecked(tr!(language, "it needs git", "需要 git"), None));
            continue;
        }
        let (finding, base) = check_repository(project, language).await;
        report.add(finding);
        let Some((repository, commit)) = base else {
            continue;
        };

        if project.verify.is_empty() {
            report.add(missing_verify_warning(project, language));
            continue;
        }
        if !should_verify {
            report.add(check.unchecked("--no-verify".into(), None));
            continue;
        }
        if !has_sandbox {
            report.add(check.unchecked(tr!(language, "it needs a sandbox", "需要沙箱"), None));
            continue;
        }

        report.print(&tr!(
            language,
            "      Running the checks of {name}…",
            "      正在运行 {name} 的检查…"
        ));
        let configured = Network::for_projects(&config.harness, [&**project]);
        let dry_run = DryRun {
            config,
            sandbox,
            project,
            network: networks.get(name).unwrap_or(&configured),
            repository: &repository,
            commit: &commit,
            on_progress: &|_| {},
        };
        let result = dry_run.run(stop).await;
        if stop.is_cancelled() {
            return;
        }
        report.add(explain_dry_run(project, &result, language));
    }
}

async fn check_git(config: &Config, language: Language) -> Finding {
    let check = Check::new("git", "");
    match git::version(&config.home).await {
        Ok(version) => check.ok(version),
        Err(error) => {
            let fix = tr!(
                language,
                "Install git 2.31 or later.",
                "请安装 git 2.31 或更新的版本。"
            );
            check.failed(error.to_string(), fix)
        }
    }
}

fn missing_verify_warning(project: &Project, language: Language) -> Finding {
    let name = &project.name;
    let detail = tr!(
        language,
        "none is set, so no task can be proven or merged",
        "未设置，任务无法验证，也不会合并"
    );
    let fix = tr!(
        language,
        "Set `verify` in [projects.{name}].",
        "请在 [projects.{name}] 中设置 `verify`。"
    );
    Check::new("verify", name).warning(detail, fix)
}

fn permissions_fix(language: Language) -> String {
    tr!(
        language,
        "This user must be able to write data/ and the repository's .git, and to read what `copy` \
         names.",
        "当前用户必须能写入 data/ 和仓库的 .git，并能读取 `copy` 列出的文件。"
    )
}

/// If the check passes, this also returns the repository, and the commit that a task would start
/// from if nothing were fetched.
pub async fn check_repository(
    project: &Project,
    language: Language,
) -> (Finding, Option<(Repository, String)>) {
    let name = &project.name;
    let check = Check::new("repository", name);
    if let Err(error) = git::ensure_cloned(project).await {
        let fix = tr!(
            language,
            "Check `url` in [projects.{name}], and that its forge's token may read it.",
            "请检查 [projects.{name}] 的 `url`，并确认令牌有权读取该仓库。"
        );
        return (check.failed(error.to_string(), fix), None);
    }
    let find_base = async {
        let repository = Repository::open(&project.path).await?;
        let branch = repository.base_branch(project).await?;
        let Some(commit) = repository.branch_tip(&branch).await? else {
            return Err(git::Error::NoBranch(branch));
        };
        if let Err(obstacle) = repository.check_for_obstacles(&commit).await {
            let text = obstacle.to_string();
            let (cause, fix) = text.rsplit_once('\n').unwrap_or((&text, ""));
            return Ok((
                check.warning(cause.into(), fix.into()),
                Some((repository, commit)),
            ));
        }
        let finding = check.ok(format!("{branch} {commit:.10}"));
        Ok((finding, Some((repository, commit))))
    };
    find_base.await.unwrap_or_else(|error| {
        let fix = match error {
            git::Error::Empty => tr!(language, "Make a first commit.", "请先提交一次。"),
            git::Error::Detached | git::Error::NoBranch(_) => tr!(
                language,
                "Check a branch out, or name one that exists as `branch` in [projects.{name}].",
                "请检出一个分支，或在 [projects.{name}] 的 `branch` 中写一个已有的分支。"
            ),
            _ => tr!(
                language,
                "Give a git repository that this user owns, or a folder that one tracks, and have \
                 git installed.",
                "请给出当前用户拥有的 git 仓库（或其中被跟踪的目录），并确认已安装 git。"
            ),
        };
        (check.failed(error.to_string(), fix), None)
    })
}

/// Turns the results of a project's `setup` and `verify` commands into a finding.
pub fn explain_dry_run(
    project: &Project,
    result: &anyhow::Result<Vec<workflow::Check>>,
    language: Language,
) -> Finding {
    let name = &project.name;
    let check = Check::new("verify", name);
    let results = match result {
        Ok(results) => results,
        Err(error) => return check.failed(format!("{error:#}"), permissions_fix(language)),
    };
    let Some(failure) = first_red(results) else {
        let commands = project.verify.join("; ");
        let millis: u64 = results.iter().map(|result| result.millis).sum();
        let seconds = millis as f64 / 1000.0;
        return check.ok(tr!(
            language,
            "`{commands}` passed in {seconds:.1} s",
            "`{commands}` 通过，用时 {seconds:.1} 秒"
        ));
    };

    let command = &failure.command;
    let ending = match failure.exit {
        Some(code) => tr!(
            language,
            "`{command}` exited with {code}",
            "`{command}` 的退出码是 {code}"
        ),
        None => tr!(
            language,
            "`{command}` took too long or printed too much",
            "`{command}` 超时或输出过多"
        ),
    };
    let fix = match failure.exit {
        None => tr!(
            language,
            "Raise `timeout` in [projects.{name}], or check less.",
            "请调大 [projects.{name}] 的 `timeout`，或减少检查内容。"
        ),
        // A shell's codes for a program that cannot be run, or is not found.
        Some(126 | 127) => tr!(
            language,
            "Install the program and put it on PATH, or have `setup` in [projects.{name}] install \
             it.",
            "请安装该程序并加入 PATH，或用 [projects.{name}] 的 `setup` 来安装。"
        ),
        Some(_) if project.setup.contains(command) => tr!(
            language,
            "Mend `setup` in [projects.{name}]. It runs on a clean checkout, as a user without \
             your logins; `copy`, `read`, `env` and `network` give it more.",
            "请修改 [projects.{name}] 的 `setup`。它在干净的检出中运行，且没有你的登录凭据；可用 \
             `copy`、`read`、`env` 和 `network` 补充。"
        ),
        Some(_) => tr!(
            language,
            "Mend the tests. If they pass in your checkout, commit what they need, or name it in \
             `setup`, `copy` or `env` of [projects.{name}].",
            "请修复测试。如果在你的目录里能通过，请提交它们所需的文件，或写进 [projects.{name}] \
             的 `setup`、`copy` 或 `env`。"
        ),
    };
    let output = truncate_output(failure.output.trim(), MAX_OUTPUT_CHARS);
    let detail = format!("{ending}\n{output}");
    check.failed(detail.trim().into(), fix)
}
