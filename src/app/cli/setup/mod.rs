//! `botfleet setup` is a wizard with four steps: the model, the repository, the accounts and a live
//! test. Every step edits a draft, and the home is written only at the end.

mod accounts;
mod commands;
mod dialog;
mod forge;
mod live_test;
mod model;
mod options;
mod project;
mod room;
mod scan;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use toml_edit::{ArrayOfTables, Item, value};

use self::dialog::Dialog;
use self::live_test::LiveTestResult;
pub use self::options::Options;
use super::terminal::{self, show, tr};
use crate::api::tools;
use crate::app::gateway::data_folder::DataFolder;
use crate::base::http::HttpClients;
use crate::base::secret::Secret;
use crate::config::draft::ConfigDraft;
use crate::config::{self, AccountId, Config, Env, FLEET_FILE, Language, PersonId, Platform};

/// The state of one run. Each step adds its methods in its own module.
struct Wizard<'a> {
    home: &'a Path,
    options: &'a Options,
    /// The process's variables, and those that `.env` had at the start. The process's win.
    env: Env,
    language: Language,
    dialog: Dialog,
    clients: Arc<HttpClients>,
    draft: ConfigDraft,
    /// The variables that this run has put in the draft.
    secrets: HashMap<String, Secret>,
    /// The name of the project that was chosen.
    project: Option<String>,
    /// `--proxy` as it is written to `fleet.toml`: a reference to a secret if it holds a login.
    proxy: Option<String>,
    added_accounts: Vec<AccountId>,
    /// The ids of apps that a QR scan has created. They exist even if setup is interrupted.
    created_apps: Vec<String>,
    /// The lock on `data/`, which keeps a gateway from starting during the live test.
    data_folder: Option<DataFolder>,
    /// The project's commands did not pass when they were last tried.
    has_failed_trial: bool,
    /// Ends a trial of them.
    stop: CancellationToken,
    /// Held during a trial, which has a checkout to remove before the wizard may end.
    trial_lock: Arc<Mutex<()>>,
}

pub fn run(home: &Path, options: &Options) -> Result<()> {
    let mut draft = ConfigDraft::open(home)?;
    let env = Env::from_process().with_file(&home.join(".env"))?;
    if let Some(code) = &options.language {
        draft.fleet["language"] = value(code);
    } else if !home.join(FLEET_FILE).exists() {
        // It is written down, since a service starts without the locale of whoever set it up.
        let code = draft.language(&env).code();
        draft.fleet["language"] = value(code);
    }

    let language = draft.language(&env);
    let mut wizard = Wizard {
        home,
        options,
        env,
        language,
        dialog: Dialog::new(language, !options.yes),
        clients: Arc::default(),
        draft,
        secrets: HashMap::new(),
        project: None,
        proxy: None,
        added_accounts: Vec::new(),
        created_apps: Vec::new(),
        data_folder: None,
        has_failed_trial: false,
        stop: CancellationToken::new(),
        trial_lock: Arc::default(),
    };
    terminal::block_on(async {
        let interruption = terminal::interruption()?;
        let stop = wizard.stop.clone();
        let trial_lock = wizard.trial_lock.clone();
        let interruption = async {
            interruption.await;
            stop.cancel();
            let _ended = trial_lock.lock().await;
        };
        let result = tokio::select! {
            result = wizard.run_steps() => result,
            () = interruption => {
                show("");
                Err(anyhow!(tr!(language, "interrupted", "已中断")))
            }
        };
        let test_result = result.map_err(|error| wizard.explain_abort(&error))?;
        wizard.save(test_result).await
    })
}

impl Wizard<'_> {
    async fn run_steps(&mut self) -> Result<LiveTestResult> {
        let home = self.home.display();
        show(&tr!(
            self.language,
            "Setting up {home}. Nothing is saved before the end, and Enter takes the answer in \
             [brackets].",
            "正在设置 {home}。结束前不会保存任何内容；直接回车即采用 [方括号] 中的答案。"
        ));
        // Accounts come late: a scan creates an app for good, so whatever else can fail should fail
        // before it.
        show(&tr!(self.language, "\n1/4 The model", "\n1/4 模型"));
        self.choose_model().await?;
        show(&tr!(
            self.language,
            "\n2/4 The repository",
            "\n2/4 代码仓库"
        ));
        self.choose_project().await?;
        self.offer_pull_requests().await?;
        show(&tr!(
            self.language,
            "\n3/4 The bots' accounts",
            "\n3/4 机器人账号"
        ));
        let platform = self.add_accounts().await?;
        show(&tr!(
            self.language,
            "\n4/4 A live test in your group",
            "\n4/4 群内实测"
        ));
        self.run_live_test(platform).await
    }

    /// Adds to `error` that nothing was saved, and which apps exist nevertheless.
    fn explain_abort(&self, error: &anyhow::Error) -> anyhow::Error {
        let mut apps = self.created_apps.join(", ");
        if !apps.is_empty() {
            apps = tr!(
                self.language,
                " These apps were made, and can be entered by hand next time: {apps}",
                "已创建的应用下次可以手动填入：{apps}"
            );
        }
        anyhow!(tr!(
            self.language,
            "{error:#}\nNothing was saved.{apps}",
            "{error:#}\n未保存任何内容。{apps}"
        ))
    }

    async fn save(&mut self, test_result: LiveTestResult) -> Result<()> {
        let language = self.language;
        // Save before `create_room` opens the store, so that its failure cannot lose the accounts.
        self.assign_project_to_only_room();
        let config = self.draft_config()?;
        self.draft.save()?;
        let file = self.home.join(FLEET_FILE).display().to_string();
        let secrets = self.home.join(".env").display().to_string();
        show(&tr!(
            language,
            "\nSaved {file}. Secrets are in {secrets}.",
            "\n已保存 {file}。密钥存放在 {secrets}。"
        ));

        if self.has_failed_trial {
            show(&tr!(
                language,
                "The project's commands did not pass, as shown above. Mend them in that file, and \
                 try them with `botfleet doctor`.",
                "项目的命令未通过，原因见上文。请在该文件中修改，并用 `botfleet doctor` 重试。"
            ));
        }
        match &test_result.group {
            Some(group) => self.create_room(group).await?,
            None if config.accounts.is_empty() || !config.rooms.is_empty() => {}
            None => show(&tr!(
                language,
                "No group was tested. With the gateway running, send a bot the /claim line if its \
                 console shows one, and then /room in your group.",
                "未测试任何群。网关运行后，如果控制台显示 /claim \
                 命令，请先把它发给机器人，再在群里发送 /room。"
            )),
        }
        if let Some(failure) = test_result.failure {
            bail!(tr!(
                language,
                "the live test did not pass: {failure}\nUntil it does, stopping needs an \
                 @mention. Run `botfleet setup` again to repeat it.",
                "实测未通过：{failure}\n通过之前，停止机器人需要 @ 它。再次运行 `botfleet setup` \
                 可以重测。"
            ));
        }
        show(&tr!(
            language,
            "Start the team with `botfleet`, or send /reload to one that runs. `botfleet doctor` \
             checks everything.",
            "运行 `botfleet` 即可启动；已在运行的请发送 /reload。`botfleet doctor` 可做全面检查。"
        ));
        Ok(())
    }

    /// Validates the draft, and returns the configuration that it would give.
    fn draft_config(&self) -> Result<Config, config::Error> {
        self.draft.check(&self.env, &tools::NAMES)
    }

    /// Puts a secret in `.env`, and returns the `${NAME}` that refers to it. The name gets a number
    /// if `preferred_name` already holds another value.
    fn add_secret(&mut self, preferred_name: &str, secret: &Secret) -> Result<String> {
        let name = first_free_name(preferred_name, |name| {
            let added = self.secrets.get(name).map(Secret::expose);
            let current = added.or(self.env.get(name));
            current.is_none_or(|current| current == secret.expose())
        });
        let reference = self.draft.add_secret(&name, secret.expose())?;
        self.secrets.insert(name, secret.clone());
        Ok(reference)
    }

    /// The error does not repeat `variable`, since people pass the secret itself by mistake.
    fn secret_from_env(&self, variable: &str, flag: &str) -> Result<Secret> {
        let value = self.env.get(variable).with_context(|| {
            tr!(
                self.language,
                "{flag} names a variable that is not set. Export the secret, and pass the \
                 variable's name",
                "{flag} 指定的环境变量未设置。请先导出密钥，再传入变量名"
            )
        })?;
        Ok(Secret::new(value.into()))
    }

    /// Runs `step` until it succeeds, and undoes its edits to the draft before each new attempt.
    /// The step is told whether this is the first attempt.
    async fn retry<T>(&mut self, step: impl AsyncFn(&mut Self, bool) -> Result<T>) -> Result<T> {
        let original_draft = self.draft.clone();
        let original_secrets = self.secrets.clone();
        let mut attempt = 1;
        loop {
            let error = match step(self, attempt == 1).await {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };
            if attempt >= self.dialog.max_attempts() || error.is::<dialog::InputError>() {
                return Err(error);
            }
            show(&format!("{error:#}"));

            self.draft = original_draft.clone();
            self.secrets = original_secrets.clone();
            attempt += 1;
        }
    }

    fn add_lead(&mut self, person: &PersonId) {
        let leads = self
            .draft
            .table(&["access"])
            .entry("leads")
            .or_insert(value(toml_edit::Array::new()));
        let person = person.to_string();
        if let Some(leads) = leads.as_array_mut()
            && !leads.iter().any(|lead| lead.as_str() == Some(&person))
        {
            leads.push(person);
        }
    }
}

/// The `[[feishu]]` or `[[telegram]]` tables. A single table is first turned into a list of one.
fn account_tables(draft: &mut ConfigDraft, platform: Platform) -> &mut ArrayOfTables {
    let item = draft.fleet.entry(platform.name()).or_insert(Item::None);
    let tables = std::mem::take(item)
        .into_array_of_tables()
        .unwrap_or_else(|other| other.into_table().into_iter().collect());
    item.or_insert(Item::ArrayOfTables(tables))
        .as_array_of_tables_mut()
        .expect("it was just made one")
}

/// Returns the first of `base`, `base_2`, `base_3` and so on that is free.
fn first_free_name(base: &str, is_free: impl Fn(&str) -> bool) -> String {
    let mut name = base.to_owned();
    let mut number = 1;
    while !is_free(&name) {
        number += 1;
        name = format!("{base}_{number}");
    }
    name
}
