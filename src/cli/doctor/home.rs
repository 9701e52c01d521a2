//! The home's files and its store.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::Access;

use super::Report;
use super::finding::About;
use crate::chat::inspection::check_cards;
use crate::cli::screen::tr;
use crate::config::{Config, Env, FILE};
use crate::room::{Group, access};
use crate::store::Store;
use crate::tools;

pub(super) fn config(home: &Path, env: &Env, report: &mut Report) -> Option<Arc<Config>> {
    let (language, about) = (report.language, About("config", ""));
    let loaded = Config::load(home, env, &tools::NAMES).map(Arc::new);
    let config = match loaded.and_then(|config| check_cards(config.clone()).map(|()| config)) {
        Ok(config) => config,
        Err(error) => {
            let fix = match home.join(FILE).exists() {
                true => tr!(language, "Mend that first. Nothing else was checked.", "请先改正。其余各项均未检查。"),
                false => {
                    tr!(language, "Run `botfleet setup`, or pass --home.", "请运行 `botfleet setup`，或指定 --home。")
                }
            };
            report.add(about.failed(error.to_string(), fix));
            return None;
        }
    };
    report.add(about.ok(config.home.join(FILE).display().to_string()));
    let secrets = config.home.join(".env");
    if secrets.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
        let detail = tr!(language, "it is open to other users", "其他用户可以访问它");
        report.add(About("config", ".env").warning(detail, format!("chmod 600 {}", secrets.display())));
    }
    Some(config)
}

/// Returns the groups that are rooms.
pub(super) async fn store(config: &Config, report: &mut Report) -> Vec<Group> {
    let (language, file) = (report.language, config.home.join("data/fleet.db"));
    let (about, opened, fix) = match &config.redis_url {
        // Under a name of its own, it touches no gateway's leases.
        Some(url) => (
            About("store", "redis"),
            Store::redis(url.expose(), "doctor").await.map(|(store, _)| Some(store)),
            tr!(language, "Start Redis, or correct `store.url`.", "请启动 Redis，或改正 `store.url`。"),
        ),
        None => (
            About("store", "sqlite"),
            open_if_made(&file),
            tr!(
                language,
                "Run botfleet as the user who owns data/. If the file is damaged, put a backup in its place.",
                "请以 data/ 的所有者身份运行 botfleet。如果文件已损坏，请用备份替换。"
            ),
        ),
    };
    let read = async {
        let Some(store) = opened? else { return Ok(None) };
        anyhow::Ok(Some((Group::all(&store, config).await?, access::has_lead(&mut store.begin(), config).await?)))
    };
    let (groups, has_lead) = match read.await {
        Ok(Some(found)) => {
            report.add(about.ok(tr!(language, "it can be read", "可以读取")));
            found
        }
        Ok(None) => {
            report.add(about.ok(tr!(language, "the first start will create it", "将在首次启动时创建")));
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

fn open_if_made(file: &Path) -> anyhow::Result<Option<Store>> {
    let folder = file.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(file);
    let is_usable = folder.is_dir() && rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK).is_ok();
    anyhow::ensure!(is_usable, "cannot write in {}", folder.display());
    let opened = file.exists().then(|| Store::inspect_sqlite(file)).transpose();
    opened.map_err(|error| error.context(file.display().to_string()))
}
