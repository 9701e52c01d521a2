//! The home's files and its store.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::Access;

use super::finding::About;
use super::{Networks, Report};
use crate::agent::policy::hosts::Scope;
use crate::api::tools;
use crate::app::cli::screen::tr;
use crate::app::gateway::integrity;
use crate::chat::inspection::check_cards;
use crate::config::{ChatId, Config, Env, FILE, Language};
use crate::store::{Store, Weakness};
use crate::team::room::{Group, access};

pub(super) fn config(home: &Path, env: &Env, report: &mut Report) -> Option<Arc<Config>> {
    let (language, about) = (report.language, About("config", ""));
    let loaded = Config::load(home, env, &tools::NAMES).map(Arc::new);
    let config = match loaded.and_then(|config| check_cards(config.clone()).map(|()| config)) {
        Ok(config) => config,
        Err(error) => {
            let fix = match home.join(FILE).exists() {
                true => tr!(
                    language,
                    "Mend that first. Nothing else was checked.",
                    "请先改正。其余各项均未检查。"
                ),
                false => {
                    tr!(
                        language,
                        "Run `botfleet setup`, or pass --home.",
                        "请运行 `botfleet setup`，或指定 --home。"
                    )
                }
            };
            report.add(about.failed(error.to_string(), fix));
            return None;
        }
    };
    report.add(about.ok(config.home.join(FILE).display().to_string()));
    let secrets = config.home.join(".env");
    if secrets
        .metadata()
        .is_ok_and(|file| file.permissions().mode() & 0o077 != 0)
    {
        let detail = tr!(language, "it is open to other users", "其他用户可以访问它");
        report.add(
            About("config", ".env").warning(detail, format!("chmod 600 {}", secrets.display())),
        );
    }
    Some(config)
}

/// Returns the groups that are rooms, and notes each project's network with the hosts that leads
/// have allowed.
pub(super) async fn store(
    config: &Config,
    report: &mut Report,
    networks: &mut Networks,
) -> Vec<Group> {
    let (language, file) = (report.language, config.home.join("data/fleet.db"));
    let (about, opened, fix) = match &config.store.redis {
        Some(address) => (
            About("store", "redis"),
            Store::redis(address, "doctor")
                .await
                .map(|(store, _)| Some(store)),
            tr!(
                language,
                "Start Redis, or correct `store.url`.",
                "请启动 Redis，或改正 `store.url`。"
            ),
        ),
        None => (
            About("store", "sqlite"),
            open_if_made(&file),
            tr!(
                language,
                "Run botfleet as the user who owns data/. If the file is damaged, put a backup in \
                 its place.",
                "请以 data/ 的所有者身份运行 botfleet。如果文件已损坏，请用备份替换。"
            ),
        ),
    };
    if let Ok(Some(store)) = &opened {
        for weakness in store.weaknesses().await.unwrap_or_default() {
            let (detail, fix) = explain(&weakness, language);
            report.add(about.warning(detail, fix));
        }
    }
    let read = async {
        let Some(store) = opened? else {
            integrity::check_absence(config, &file)?;
            return Ok(None);
        };
        integrity::check_content(config, &store).await?;
        for project in &config.projects {
            let scope = Scope {
                projects: std::slice::from_ref(project),
                chat: &ChatId::console(),
            };
            networks.insert(project.name.clone(), scope.network(&store, config).await?);
        }
        anyhow::Ok(Some((
            Group::all(&store, config).await?,
            access::has_lead(&mut store.begin(), config).await?,
        )))
    };
    let (groups, has_lead) = match read.await {
        Ok(Some(found)) => {
            report.add(about.ok(tr!(language, "it can be read", "可以读取")));
            found
        }
        Ok(None) => {
            report.add(about.ok(tr!(
                language,
                "the first start will create it",
                "将在首次启动时创建"
            )));
            (Group::configured(config), !config.leads.is_empty())
        }
        Err(error) => {
            report.add(about.failed(format!("{error:#}"), fix));
            return Group::configured(config);
        }
    };
    if !has_lead && !config.accounts.is_empty() {
        report.add(About("access", "").warning(
            tr!(language, "there is no lead", "还没有负责人"),
            tr!(
                language,
                "Start botfleet, and send a bot the /claim line that it prints.",
                "请启动 botfleet，把它打印的 /claim 命令发给任一机器人。"
            ),
        ));
    }
    groups
}

fn explain(weakness: &Weakness, language: Language) -> (String, String) {
    let set = |setting: &str| {
        tr!(
            language,
            "Put `{setting}` in redis.conf.",
            "请在 redis.conf 中写入 `{setting}`。"
        )
    };
    match weakness {
        Weakness::Evicts(policy) => (
            tr!(
                language,
                "when full, it evicts keys ({policy})",
                "内存满时会淘汰键（{policy}）"
            ),
            set("maxmemory-policy noeviction"),
        ),
        Weakness::NoAppendOnlyFile => (
            tr!(
                language,
                "a restart of Redis loses data",
                "Redis 重启会丢失数据"
            ),
            set("appendonly yes"),
        ),
        Weakness::SyncsLate(Some(when)) => (
            tr!(
                language,
                "a power cut loses the last commits (appendfsync {when})",
                "断电会丢失最近的提交（appendfsync {when}）"
            ),
            set("appendfsync always"),
        ),
        Weakness::SyncsLate(None) => (
            tr!(
                language,
                "it does not say whether each commit is synced",
                "无法得知每次提交是否落盘"
            ),
            set("appendfsync always"),
        ),
        Weakness::NoPassword => (
            tr!(
                language,
                "it has no password, so a bot's command could rewrite the store",
                "没有密码，机器人的命令可以改写存储"
            ),
            tr!(
                language,
                "Set `requirepass` in Redis, and `store.password` here.",
                "请在 Redis 中设置 `requirepass`，并填写 `store.password`。"
            ),
        ),
        Weakness::ClockDiffers { seconds } => (
            tr!(
                language,
                "its clock differs from this machine's by {seconds} s",
                "它的时钟与本机相差 {seconds} 秒"
            ),
            tr!(
                language,
                "Synchronise every machine's clock.",
                "请同步所有机器的时钟。"
            ),
        ),
    }
}

fn open_if_made(file: &Path) -> anyhow::Result<Option<Store>> {
    let folder = file
        .ancestors()
        .skip(1)
        .find(|folder| folder.exists())
        .unwrap_or(file);
    let is_usable =
        folder.is_dir() && rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK).is_ok();
    anyhow::ensure!(is_usable, "cannot write in {}", folder.display());
    let opened = file
        .exists()
        .then(|| Store::inspect_sqlite(file))
        .transpose();
    opened.map_err(|error| error.context(file.display().to_string()))
}
