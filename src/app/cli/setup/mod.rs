//! `botfleet setup`. Every step edits a draft, and only the last writes to the home.

mod accounts;
mod dialog;
mod model;
mod options;
mod project;
mod room;
mod scan;
mod trial;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use toml_edit::{ArrayOfTables, Item, value};

use self::dialog::Dialog;
pub use self::options::Options;
use self::trial::Outcome;
use super::screen::{self, show, tr};
use crate::api::tools;
use crate::app::gateway::data::Data;
use crate::base::http::Clients;
use crate::base::secret::Secret;
use crate::config::draft::Draft;
use crate::config::{self, AccountId, Config, Env, FILE, Language, PersonId, Platform};

struct Wizard<'a> {
    home: &'a Path,
    options: &'a Options,
    /// The process's variables, over those that `.env` had at the start.
    env: Env,
    language: Language,
    dialog: Dialog,
    clients: Arc<Clients>,
    draft: Draft,
    /// The variables that this run has put in the draft.
    secrets: HashMap<String, Secret>,
    /// The name of the project that was chosen.
    project: Option<String>,
    /// What stands for `--proxy` in `fleet.toml`.
    proxy: Option<String>,
    added: Vec<AccountId>,
    /// Apps that a scan has made. They outlast an interruption.
    made: Vec<String>,
    /// Keeps a gateway from starting during the live test.
    data: Option<Data>,
}

pub fn run(home: &Path, options: &Options) -> Result<()> {
    let (mut draft, env) = (
        Draft::open(home)?,
        Env::of_process().with_file(&home.join(".env"))?,
    );
    // A service starts without the locale of the person who set it up.
    let of_new_home = (!home.join(FILE).exists()).then(|| draft.language(&env).code());
    if let Some(code) = options.language.as_deref().or(of_new_home) {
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
        added: Vec::new(),
        made: Vec::new(),
        data: None,
    };
    screen::block_on(async {
        let interruption = screen::interruption()?;
        let asked = tokio::select! {
            asked = wizard.ask() => asked,
            () = interruption => {
                show("");
                Err(anyhow!(tr!(language, "interrupted", "已中断")))
            }
        };
        let outcome = asked.map_err(|error| wizard.abandoned(&error))?;
        wizard.save(outcome).await
    })
}

impl Wizard<'_> {
    async fn ask(&mut self) -> Result<Outcome> {
        let home = self.home.display();
        show(&tr!(
            self.language,
            "Setting up {home}. Nothing is saved before the end, and Enter takes the answer in \
             [brackets].",
            "正在设置 {home}。结束前不会保存任何内容；直接回车即采用 [方括号] 中的答案。"
        ));
        // Apps come last: a scan makes one for good, so whatever else can fail should fail before.
        show(&tr!(self.language, "\n1/4 The model", "\n1/4 模型"));
        self.choose_model().await?;
        show(&tr!(
            self.language,
            "\n2/4 The repository",
            "\n2/4 代码仓库"
        ));
        self.choose_project().await?;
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
        self.test_live(platform).await
    }

    fn abandoned(&self, error: &anyhow::Error) -> anyhow::Error {
        let apps = self.made.join(", ");
        let apps = (!apps.is_empty()).then(|| {
            tr!(
                self.language,
                " These apps were made, and can be entered by hand next time: {apps}",
                "已创建的应用下次可以手动填入：{apps}"
            )
        });
        let apps = apps.unwrap_or_default();
        anyhow!(tr!(
            self.language,
            "{error:#}\nNothing was saved.{apps}",
            "{error:#}\n未保存任何内容。{apps}"
        ))
    }

    async fn save(&mut self, outcome: Outcome) -> Result<()> {
        let language = self.language;
        // The accounts are safe before the store is opened, which can fail.
        self.give_only_room_the_project();
        self.checked()?;
        self.draft.save()?;
        let (file, secrets) = (self.home.join(FILE), self.home.join(".env"));
        let (file, secrets) = (file.display(), secrets.display());
        show(&tr!(
            language,
            "\nSaved {file}. Secrets are in {secrets}.",
            "\n已保存 {file}。密钥存放在 {secrets}。"
        ));
        match &outcome.seen {
            Some(seen) => self.make_room(seen).await?,
            None => show(&tr!(
                language,
                "No group was tested. With the gateway running, send a bot the /claim line if its \
                 console shows one, and then /room in your group.",
                "未测试任何群。网关运行后，如果控制台显示 /claim \
                 命令，请先把它发给机器人，再在群里发送 /room。"
            )),
        }
        if let Some(failure) = outcome.failure {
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

    fn checked(&self) -> Result<Config, config::Error> {
        self.draft.check(&self.env, &tools::NAMES)
    }

    /// Puts a secret in `.env` under a name that stands for nothing else, and returns what refers
    /// to it.
    fn keep_secret(&mut self, usual: &str, secret: &Secret) -> Result<String> {
        let is_free = |name: &str| {
            let held = self
                .secrets
                .get(name)
                .map(Secret::expose)
                .or(self.env.get(name));
            held.is_none_or(|held| held == secret.expose())
        };
        let name = unused(usual, is_free);
        let reference = self.draft.secret(&name, secret.expose())?;
        self.secrets.insert(name, secret.clone());
        Ok(reference)
    }

    /// The value is not repeated in the error: people pass the secret itself by mistake.
    fn secret_in(&self, variable: &str, flag: &str) -> Result<Secret> {
        self.env
            .get(variable)
            .map(|value| Secret::new(value.into()))
            .with_context(|| {
                tr!(
                    self.language,
                    "{flag} names a variable that is not set. Export the secret, and pass the \
                     variable's name",
                    "{flag} 指定的环境变量未设置。请先导出密钥，再传入变量名"
                )
            })
    }

    /// Runs `step` until it works, each time on the draft as it was. The step is told whether it is
    /// the first try.
    async fn persist<T>(&mut self, step: impl AsyncFn(&mut Self, bool) -> Result<T>) -> Result<T> {
        let (before, mut tries) = ((self.draft.clone(), self.secrets.clone()), 0);
        loop {
            tries += 1;
            match step(self, tries == 1).await {
                Err(error) if tries < self.dialog.tries() && !error.is::<dialog::Unanswered>() => {
                    show(&format!("{error:#}"));
                }
                outcome => return outcome,
            }
            (self.draft, self.secrets) = before.clone();
        }
    }

    fn add_lead(&mut self, person: &PersonId) {
        let leads = self
            .draft
            .table(&["access"])
            .entry("leads")
            .or_insert(value(toml_edit::Array::new()));
        let person = person.to_string();
        if let Some(leads) = leads
            .as_array_mut()
            .filter(|all| all.iter().all(|lead| lead.as_str() != Some(&person)))
        {
            leads.push(person);
        }
    }
}

/// The `[[feishu]]` or `[[telegram]]` tables.
fn entries(draft: &mut Draft, platform: Platform) -> &mut ArrayOfTables {
    let item = draft.fleet.entry(platform.name()).or_insert(Item::None);
    let tables = std::mem::take(item)
        .into_array_of_tables()
        .unwrap_or_else(|other| other.into_table().into_iter().collect());
    item.or_insert(Item::ArrayOfTables(tables))
        .as_array_of_tables_mut()
        .expect("it was just made one")
}

/// `usual`, or failing that `usual_2` and so on.
fn unused(usual: &str, is_free: impl Fn(&str) -> bool) -> String {
    let mut names = [usual.to_owned()]
        .into_iter()
        .chain((2..).map(|number| format!("{usual}_{number}")));
    names.find(|name| is_free(name)).unwrap_or_default()
}
