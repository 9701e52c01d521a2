//! The sandbox, git, and each project's `verify`.

use tokio_util::sync::CancellationToken;

use super::Report;
use super::finding::{About, Finding, Status};
use crate::app::cli::screen::tr;
use crate::base::text::ends;
use crate::config::{Config, Language, Network, Project};
use crate::host::git::{self, Repository};
use crate::host::sandbox::{Kind, Sandbox};
use crate::team::board::rehearsal::Rehearsal;
use crate::team::workflow::{Check, first_red};

const LONGEST_OUTPUT: usize = 1500;

pub(super) async fn check(
    config: &Config,
    sandbox: &Sandbox,
    networks: &super::Networks,
    verifies: bool,
    report: &mut Report,
    stop: &CancellationToken,
) {
    let language = report.language;
    let (kind, version) = (
        sandbox.kind(config.harness.sandbox).await,
        git::version(&config.home).await,
    );
    let has_git = version.is_ok();
    let git = match version {
        Ok(version) => About("git", "").ok(version),
        Err(error) => About("git", "").failed(
            error.to_string(),
            tr!(
                language,
                "Install git 2.31 or later.",
                "请安装 git 2.31 或更新的版本。"
            ),
        ),
    };
    for mut finding in [
        super::sandbox::check(sandbox, config.harness.sandbox, language).await,
        git,
    ] {
        // Chat works without either.
        if finding.status == Status::Failed && config.projects.is_empty() {
            finding.status = Status::Warning;
        }
        report.add(finding);
    }

    for project in config.projects.iter().take_while(|_| !stop.is_cancelled()) {
        let (name, about) = (&project.name, About("verify", &project.name));
        if !has_git {
            report.add(about.unchecked(tr!(language, "it needs git", "需要 git"), None));
            continue;
        }
        let (finding, base) = base(project, language).await;
        report.add(finding);
        let Some((repository, commit)) = base else {
            continue;
        };
        report.add(if project.verify.is_empty() {
            about.warning(
                tr!(
                    language,
                    "none is set, so no task can be proven or merged",
                    "未设置，任务无法验证，也不会合并"
                ),
                tr!(
                    language,
                    "Set `verify` in [projects.{name}].",
                    "请在 [projects.{name}] 中设置 `verify`。"
                ),
            )
        } else if !verifies {
            about.unchecked("--no-verify".into(), None)
        } else if kind == Kind::None {
            about.unchecked(tr!(language, "it needs a sandbox", "需要沙箱"), None)
        } else {
            report.note(&tr!(
                language,
                "      Running the checks of {name}…",
                "      正在运行 {name} 的检查…"
            ));
            let configured = Network::of(&config.harness, [&**project]);
            let network = networks.get(name).unwrap_or(&configured);
            let rehearsal = Rehearsal {
                config,
                sandbox,
                project,
                network,
                repository: &repository,
                commit: &commit,
            };
            match rehearsal.run(stop).await {
                _ if stop.is_cancelled() => return,
                Ok(checks) => outcome(project, &checks, language),
                Err(error) => about.failed(
                    format!("{error:#}"),
                    tr!(
                        language,
                        "This user must be able to write data/ and the repository's .git, and to \
                         read what `copy` names.",
                        "当前用户必须能写入 data/ 和仓库的 .git，并能读取 `copy` 列出的文件。"
                    ),
                ),
            }
        });
    }
}

/// The repository, and the commit that a task would start from if nothing were fetched.
pub async fn base(
    project: &Project,
    language: Language,
) -> (Finding, Option<(Repository, String)>) {
    let (name, about) = (&project.name, About("repository", &project.name));
    let finding = async {
        let repository = Repository::open(&project.path).await?;
        let branch = repository.base_branch(project).await?;
        let commit = repository
            .tip(&branch)
            .await?
            .ok_or_else(|| git::Error::NoBranch(branch.clone()))?;
        Ok((
            about.ok(format!("{branch} {commit:.10}")),
            Some((repository, commit)),
        ))
    };
    finding.await.unwrap_or_else(|error| {
        let fix = match error {
            git::Error::Empty => tr!(language, "Make a first commit.", "请先提交一次。"),
            git::Error::Detached | git::Error::NoBranch(_) => tr!(
                language,
                "Check a branch out, or name one that exists as `branch` in [projects.{name}].",
                "请检出一个分支，或在 [projects.{name}] 的 `branch` 中写一个已有的分支。"
            ),
            _ => tr!(
                language,
                "Give the top folder of a git repository that this user owns, and have git \
                 installed.",
                "请给出当前用户拥有的 git 仓库的根目录，并确认已安装 git。"
            ),
        };
        (about.failed(error.to_string(), fix), None)
    })
}

fn outcome(project: &Project, checks: &[Check], language: Language) -> Finding {
    let (name, about) = (&project.name, About("verify", &project.name));
    let Some(Check {
        command,
        exit,
        output,
        ..
    }) = first_red(checks)
    else {
        let (commands, seconds) = (
            project.verify.join("; "),
            checks.iter().map(|it| it.millis).sum::<u64>() / 1000,
        );
        return about.ok(tr!(
            language,
            "`{commands}` passed in {seconds} s",
            "`{commands}` 通过，用时 {seconds} 秒"
        ));
    };
    let ending = match exit {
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
    let fix = match exit {
        None => tr!(
            language,
            "Raise `timeout` in [projects.{name}], or check less.",
            "请调大 [projects.{name}] 的 `timeout`，或减少检查内容。"
        ),
        Some(126 | 127) => tr!(
            language,
            "Install the program and put it on PATH, or have `setup` in [projects.{name}] install \
             it.",
            "请安装该程序并加入 PATH，或用 [projects.{name}] 的 `setup` 来安装。"
        ),
        Some(_) => tr!(
            language,
            "Mend the tests. If they pass in your checkout, commit what they need, or name it in \
             `setup`, `copy` or `env` of [projects.{name}].",
            "请修复测试。如果在你的目录里能通过，请提交它们所需的文件，或写进 [projects.{name}] \
             的 `setup`、`copy` 或 `env`。"
        ),
    };
    about.failed(
        format!("{ending}\n{}", ends(output.trim(), LONGEST_OUTPUT))
            .trim()
            .into(),
        fix,
    )
}
