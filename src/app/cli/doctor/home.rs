//! Checks the home's configuration files and its store.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use rustix::fs::Access;

use super::finding::Check;
use super::{Networks, Report};
use crate::agent::policy::hosts::HostScope;
use crate::api::tools;
use crate::app::cli::terminal::tr;
use crate::app::gateway::integrity;
use crate::chat::access;
use crate::chat::inspection::check_cards;
use crate::config::{self, ChatId, Config, Env, FLEET_FILE, Language};
use crate::store::{RedisRisk, Store};
use crate::team::room::Group;

/// The permission bits for the group and for everyone else.
const OTHER_USERS_MODE: u32 = 0o077;

/// Returns the configuration, if it loads.
pub(super) fn check_config(home: &Path, env: &Env, report: &mut Report) -> Option<Arc<Config>> {
    let language = report.language;
    let check = Check::new("config", "");
    let config = match load_config(home, env) {
        Ok(config) => config,
        Err(error) => {
            let fix = if home.join(FLEET_FILE).exists() {
                tr!(
                    language,
                    "Mend that first. Nothing else was checked.",
                    "请先改正。其余各项均未检查。"
                )
            } else {
                tr!(
                    language,
                    "Run `botfleet setup`, or pass --home.",
                    "请运行 `botfleet setup`，或指定 --home。"
                )
            };
            report.add(check.failed(error.to_string(), fix));
            return None;
        }
    };
    report.add(check.ok(config.home.join(FLEET_FILE).display().to_string()));

    let secrets = config.home.join(".env");
    if let Ok(metadata) = secrets.metadata()
        && metadata.permissions().mode() & OTHER_USERS_MODE != 0
    {
        let detail = tr!(language, "it is open to other users", "其他用户可以访问它");
        let fix = format!("chmod 600 {}", secrets.display());
        report.add(Check::new("config", ".env").warning(detail, fix));
    }
    for problem in config.profiles.skill_problems() {
        let fix = tr!(
            language,
            "Until then it is left out.",
            "改正之前不会加载它。"
        );
        report.add(Check::new("config", "skills").warning(problem, fix));
    }
    Some(config)
}

fn load_config(home: &Path, env: &Env) -> Result<Arc<Config>, config::Error> {
    let config = Arc::new(Config::load(home, env, &tools::NAMES)?);
    check_cards(config.clone())?;
    Ok(config)
}

/// What the doctor reads from the store.
struct StoreContents {
    groups: Vec<Group>,
    has_lead: bool,
}

/// Returns the groups that are rooms. Fills `networks` with each project's network, including the
/// hosts that leads have allowed.
pub(super) async fn check_store(
    config: &Config,
    report: &mut Report,
    networks: &mut Networks,
) -> Vec<Group> {
    let language = report.language;
    let file = config.home.join("data/fleet.db");
    let is_redis = config.store.redis.is_some();
    let check = Check::new("store", if is_redis { "redis" } else { "sqlite" });

    let contents = match open_store(config, &file).await {
        Ok(Some(store)) => {
            for risk in store.redis_risks().await.unwrap_or_default() {
                let (detail, fix) = explain_risk(&risk, language);
                report.add(check.warning(detail, fix));
            }
            read_store(config, &store, networks).await.map(Some)
        }
        Ok(None) => integrity::check_missing_file(config, &file).map(|()| None),
        Err(error) => Err(error),
    };
    let contents = match contents {
        Ok(Some(contents)) => {
            report.add(check.ok(tr!(language, "it can be read", "可以读取")));
            contents
        }
        Ok(None) => {
            let detail = tr!(
                language,
                "the first start will create it",
                "将在首次启动时创建"
            );
            report.add(check.ok(detail));
            StoreContents {
                groups: Group::configured(config),
                has_lead: !config.leads.is_empty(),
            }
        }
        Err(error) => {
            let fix = if is_redis {
                tr!(
                    language,
                    "Start Redis, or correct `store.url`.",
                    "请启动 Redis，或改正 `store.url`。"
                )
            } else {
                tr!(
                    language,
                    "Run botfleet as the user who owns data/. If the file is damaged, put a backup \
                     in its place.",
                    "请以 data/ 的所有者身份运行 botfleet。如果文件已损坏，请用备份替换。"
                )
            };
            report.add(check.failed(format!("{error:#}"), fix));
            return Group::configured(config);
        }
    };

    if !contents.has_lead && !config.accounts.is_empty() {
        let detail = tr!(language, "there is no lead", "还没有负责人");
        let fix = tr!(
            language,
            "Start botfleet, and send a bot the /claim line that it prints.",
            "请启动 botfleet，把它打印的 /claim 命令发给任一机器人。"
        );
        report.add(Check::new("access", "").warning(detail, fix));
    }
    contents.groups
}

/// Returns `None` if the store is a SQLite file that does not exist yet.
async fn open_store(config: &Config, file: &Path) -> anyhow::Result<Option<Store>> {
    if let Some(address) = &config.store.redis {
        let (store, _) = Store::redis(address, "doctor").await?;
        return Ok(Some(store));
    }

    let mut folders = file.ancestors().skip(1);
    let folder = folders.find(|folder| folder.exists()).unwrap_or(file);
    let is_writable =
        folder.is_dir() && rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK).is_ok();
    anyhow::ensure!(is_writable, "cannot write in {}", folder.display());

    if !file.exists() {
        return Ok(None);
    }
    let store = Store::inspect_sqlite(file).with_context(|| file.display().to_string())?;
    Ok(Some(store))
}

async fn read_store(
    config: &Config,
    store: &Store,
    networks: &mut Networks,
) -> anyhow::Result<StoreContents> {
    integrity::check_content(config, store).await?;
    for project in &config.projects {
        let scope = HostScope {
            projects: std::slice::from_ref(project),
            chat: &ChatId::console(),
        };
        let network = scope.network(store, config).await?;
        networks.insert(project.name.clone(), network);
    }
    let groups = Group::all(store, config).await?;
    let has_lead = access::has_lead(&mut store.begin(), config).await?;
    Ok(StoreContents { groups, has_lead })
}

/// Returns the detail and the fix for a risk in Redis's settings.
fn explain_risk(risk: &RedisRisk, language: Language) -> (String, String) {
    let fix_by_setting = |setting: &str| {
        tr!(
            language,
            "Put `{setting}` in redis.conf.",
            "请在 redis.conf 中写入 `{setting}`。"
        )
    };
    match risk {
        RedisRisk::Evicts(policy) => (
            tr!(
                language,
                "when full, it evicts keys ({policy})",
                "内存满时会淘汰键（{policy}）"
            ),
            fix_by_setting("maxmemory-policy noeviction"),
        ),
        RedisRisk::NoAppendOnlyFile => (
            tr!(
                language,
                "a restart of Redis loses data",
                "Redis 重启会丢失数据"
            ),
            fix_by_setting("appendonly yes"),
        ),
        RedisRisk::SyncsLate(Some(when)) => (
            tr!(
                language,
                "a power cut loses the last commits (appendfsync {when})",
                "断电会丢失最近的提交（appendfsync {when}）"
            ),
            fix_by_setting("appendfsync always"),
        ),
        RedisRisk::SyncsLate(None) => (
            tr!(
                language,
                "it does not say whether each commit is synced",
                "无法得知每次提交是否落盘"
            ),
            fix_by_setting("appendfsync always"),
        ),
        RedisRisk::NoPassword => (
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
        RedisRisk::ClockDiffers { seconds } => (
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
