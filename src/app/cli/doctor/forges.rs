//! Checks each forge's token, and what it may do in the projects' repositories.

use super::finding::{Check, Finding};
use crate::app::cli::terminal::tr;
use crate::base::http::HttpClients;
use crate::config::{Config, Forge, HostedRepository, Language, MergeMode, Project};
use crate::host::forge::{self, Error, ForgeApi, User};
use crate::host::git::{self, Repository};

/// A project whose first remote on any forge is `hosted`.
struct HostedProject<'a> {
    project: &'a Project,
    repository: Repository,
    hosted: HostedRepository,
    branch: String,
}

pub(super) async fn check_all(clients: &HttpClients, config: &Config) -> Vec<Finding> {
    let mut findings = Vec::new();
    if config.forges.is_empty() {
        return findings;
    }
    let mut projects = Vec::new();
    for project in &config.projects {
        match find_hosted(config, project).await {
            Some(hosted) => projects.push(hosted),
            None if project.has_pull_requests() && project.path.is_dir() => {
                findings.push(no_remote_failure(project, config.language));
            }
            None => {}
        }
    }
    for forge in &config.forges {
        findings.extend(check_forge(clients, forge, &projects, config.language).await);
    }
    findings
}

/// The check `repository` reports whatever fails here.
async fn find_hosted<'a>(config: &Config, project: &'a Project) -> Option<HostedProject<'a>> {
    git::ensure_cloned(project).await.ok()?;
    let repository = Repository::open(&project.path).await.ok()?;
    let hosted = repository
        .hosted_for(&config.forges, project)
        .await
        .ok()??;
    Some(HostedProject {
        project,
        hosted,
        branch: repository.base_branch(project).await.ok()?,
        repository,
    })
}

fn no_remote_failure(project: &Project, language: Language) -> Finding {
    let detail = tr!(
        language,
        "it has `merge = \"pr\"`, and no remote on one of the [forges]",
        "它设置了 `merge = \"pr\"`，但没有位于任何 [forges] 上的远程仓库"
    );
    let fix = tr!(
        language,
        "Compare their `url` with `git remote -v` in the project.",
        "请对照它们的 `url` 和项目里的 `git remote -v`。"
    );
    Check::new("forge-access", &project.name).failed(detail, fix)
}

/// What `botfleet setup` checks of a new forge, for one project.
pub async fn check_one(clients: &HttpClients, config: &Config, project: &Project) -> Vec<Finding> {
    let Some(hosted) = find_hosted(config, project).await else {
        return vec![no_remote_failure(project, config.language)];
    };
    let forge = hosted.hosted.forge.clone();
    check_forge(clients, &forge, &[hosted], config.language).await
}

async fn check_forge(
    clients: &HttpClients,
    forge: &Forge,
    projects: &[HostedProject<'_>],
    language: Language,
) -> Vec<Finding> {
    let check = Check::new("forge", &forge.name);
    let sign_in = async {
        let api = forge::client(clients, forge)?;
        let account = api.account().await?;
        Ok((api, account))
    };
    let (api, account) = match sign_in.await {
        Ok(signed_in) => signed_in,
        Err(error) => return vec![explain(check, forge, &error, language)],
    };

    let login = &account.login;
    let signed_in = tr!(language, "signed in as {login}", "已登录为 {login}");
    let mut findings = vec![check.ok(signed_in)];
    for project in projects {
        if project.hosted.forge.name == forge.name {
            findings.push(check_project(&*api, &account, project, language).await);
        }
    }
    if findings.len() == 1 {
        findings.push(unused_warning(check, forge, language));
    }
    findings
}

async fn check_project(
    api: &dyn ForgeApi,
    account: &User,
    hosted_project: &HostedProject<'_>,
    language: Language,
) -> Finding {
    let HostedProject {
        project,
        repository,
        hosted,
        branch,
    } = hosted_project;
    let HostedRepository { forge, path } = hosted;
    let name = &project.name;
    let login = &account.login;
    let check = Check::new("forge-access", name);

    match api.may_write(path, account).await {
        Ok(true) => {}
        Ok(false) => {
            let detail = tr!(
                language,
                "{login} cannot write to {path}, or cannot see it",
                "{login} 不能写入 {path}，或看不到它"
            );
            let fix = tr!(
                language,
                "Give {login} write access to it (on GitLab, the role Developer).",
                "请给 {login} 写权限（GitLab 上是 Developer 角色）。"
            );
            return check.failed(detail, fix);
        }
        Err(error) => return explain(check, forge, &error, language),
    }

    if project.has_pull_requests()
        && let Err(error) = repository.check_push_access(hosted).await
    {
        return explain(check, forge, &error.into(), language);
    }

    let merges_here = !matches!(
        project.merge,
        Some(MergeMode::Branch | MergeMode::PullRequest)
    );
    match api.is_protected(path, branch).await {
        Ok(true) if merges_here => {
            let detail = tr!(
                language,
                "{branch} is protected in {path}, so what tasks merge here may not be pushable",
                "{path} 的 {branch} 是受保护分支，任务在本地合并的内容可能无法推送"
            );
            let fix = tr!(
                language,
                "Set `merge = \"pr\"` in [projects.{name}].",
                "请在 [projects.{name}] 中设置 `merge = \"pr\"`。"
            );
            check.warning(detail, fix)
        }
        // A branch that was never pushed has no protection.
        Ok(_) | Err(Error::NotFound) => check.ok(tr!(
            language,
            "{login} may write to {path}",
            "{login} 可以写入 {path}"
        )),
        Err(error) => explain(check, forge, &error, language),
    }
}

fn unused_warning(check: Check, forge: &Forge, language: Language) -> Finding {
    let url = &forge.url;
    let detail = tr!(
        language,
        "no project has a remote at {url}",
        "没有项目的远程仓库在 {url}"
    );
    let fix = tr!(
        language,
        "Compare `url` with `git remote -v` in the project. An alias from ssh's configuration is \
         not recognised; add a remote that names the host.",
        "请对照 `url` 和项目里的 `git remote -v`。\
         ssh 配置中的别名无法识别，请添加一个写明主机名的远程仓库。"
    );
    check.warning(detail, fix)
}

fn explain(check: Check, forge: &Forge, error: &Error, language: Language) -> Finding {
    let name = &forge.name;
    let scopes = forge.kind.least_scopes();
    let fix = match error {
        Error::RateLimited { .. } => return check.unchecked(error.to_string(), None),
        Error::BadToken | Error::Forbidden(_) | Error::Git(_) => tr!(
            language,
            "Make a token with {scopes}, for an account with write access, and put it in `token` \
             of [forges.{name}].",
            "请用有写权限的账号创建具有 {scopes} 的令牌，填入 [forges.{name}] 的 `token`。"
        ),
        Error::Unreachable(_) => tr!(
            language,
            "Check `url` and `proxy` in [forges.{name}]. A private certificate needs `ca_file`.",
            "请检查 [forges.{name}] 的 `url` 和 `proxy`。私有证书需要设置 `ca_file`。"
        ),
        _ => tr!(
            language,
            "Check that the forge is up, and `kind` and `url` in [forges.{name}].",
            "请确认代码托管平台运行正常，并检查 [forges.{name}] 的 `kind` 和 `url`。"
        ),
    };
    check.failed(error.to_string(), fix)
}
