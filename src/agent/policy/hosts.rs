//! The hosts that leads have allowed or denied in the chat. Each is asked about once for a project.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;

use super::approval::{Approval, Request, State, Subject};
use crate::base::random;
use crate::chat::{Place, Text};
use crate::config::{BotId, ChatId, Config, HostRule, Network, PersonId, Project};
use crate::host::fetch::dial::Dialer;
use crate::store::{Result, Store, Transaction};

const MAX_ANSWERS: usize = 1000;

/// Whom an answer is for: the projects that a command can read, or else its chat.
pub struct Scope<'a> {
    pub projects: &'a [Arc<Project>],
    pub chat: &'a ChatId,
}

/// What a command's refused hosts lead to.
#[derive(Default)]
pub struct Refusal {
    /// For the command's result. Empty if nothing was refused.
    pub note: String,
    /// The hosts that a lead is to be asked about.
    pub to_ask: Vec<String>,
}

impl Scope<'_> {
    /// What the home says, with the hosts that leads have allowed.
    pub async fn network(&self, store: &Store, config: &Config) -> Result<Network> {
        let mut network = Network::of(&config.harness, self.projects.iter().map(Arc::as_ref));
        for (host, answer) in self.answers(store).await? {
            if let (State::Allowed(_), Ok(mut rule)) = (answer, HostRule::parse(&host)) {
                rule.must_be_public = true;
                network.allow([rule]);
            }
        }
        Ok(network)
    }

    /// A command that succeeds without a host did not need it, and nobody is troubled.
    pub async fn refusal(
        &self,
        store: &Store,
        dialer: &Dialer,
        hosts: &[String],
        has_failed: bool,
    ) -> Result<Refusal> {
        if hosts.is_empty() {
            return Ok(Refusal::default());
        }
        let answers = self.answers(store).await?;
        let mut to_ask = Vec::new();
        let mut denied = Vec::new();
        for host in hosts {
            match answers.iter().find(|(answered, _)| answered == host) {
                Some((_, State::Denied(_))) => denied.push(host.as_str()),
                None if has_failed && is_public(dialer, host).await => to_ask.push(host.clone()),
                _ => {}
            }
        }
        let mut note = format!("The sandbox refused connections to {}.", hosts.join(", "));
        if !denied.is_empty() {
            note += &format!(" A lead has denied {}.", denied.join(", "));
        }
        if !to_ask.is_empty() {
            note += &format!(
                " A lead is asked about {} before you go on: then run it again.",
                to_ask.join(", ")
            );
        } else if has_failed {
            note += &format!(
                " Only a lead can change that, with `network` under {} in fleet.toml.",
                self.table()
            );
        }
        Ok(Refusal { note, to_ask })
    }

    /// Returns whether there was an answer.
    pub async fn forget(&self, transaction: &mut Transaction<'_>, host: &str) -> Result<bool> {
        let mut was_answered = false;
        for key in self.keys(host) {
            was_answered |= transaction.read::<State>(&key).await?.is_some();
            transaction.delete(&key);
        }
        Ok(was_answered)
    }

    async fn answers(&self, store: &Store) -> Result<Vec<(String, State)>> {
        let mut answers = Vec::new();
        for prefix in self.keys("") {
            for (key, answer) in store.list::<State>(&prefix, "", MAX_ANSWERS).await? {
                answers.push((key[prefix.len()..].to_owned(), answer));
            }
        }
        Ok(answers)
    }

    fn keys(&self, host: &str) -> Vec<String> {
        let mut owners: Vec<_> = self
            .projects
            .iter()
            .map(|project| project.name.to_lowercase())
            .collect();
        if owners.is_empty() {
            owners.push(self.chat.to_string());
        }
        owners
            .iter()
            .map(|owner| format!("host:{}:{host}", random::fingerprint(owner)))
            .collect()
    }

    fn table(&self) -> String {
        self.projects.first().map_or("[harness]".into(), |project| {
            format!("[projects.{}]", project.name)
        })
    }
}

/// Whether some hosts may be reached from now on.
pub struct Question<'a> {
    scope: Scope<'a>,
    hosts: Vec<String>,
    identity: String,
    shown: String,
}

impl<'a> Question<'a> {
    /// Asking again on the same `occasion` finds the same approval.
    pub fn new(scope: Scope<'a>, mut hosts: Vec<String>, occasion: &str) -> Self {
        hosts.sort();
        hosts.dedup();
        let shown = hosts.join("\n");
        Self {
            scope,
            hosts,
            identity: format!("{occasion} {shown}"),
            shown,
        }
    }

    pub fn request<'r>(
        &'r self,
        subject: Subject,
        timeout: Duration,
        bot: &'r BotId,
        place: &'r Place,
        leads: &'r [PersonId],
    ) -> Request<'r> {
        let projects: Vec<_> = self
            .scope
            .projects
            .iter()
            .map(|project| &project.name)
            .collect();
        let question = Text::new("hosts_asked").with("projects", projects);
        Request {
            identity: &self.identity,
            subject,
            bot,
            place,
            leads,
            question,
            shown: &self.shown,
            timeout,
        }
    }

    /// Posts `request`, whose answer is then kept for each host.
    pub async fn post(
        &self,
        transaction: &mut Transaction<'_>,
        request: &Request<'_>,
    ) -> Result<()> {
        if Approval::read(transaction, &request.id()).await?.is_none() {
            let keys = self
                .hosts
                .iter()
                .flat_map(|host| self.scope.keys(host))
                .collect();
            request.draft().keeping_answer_in(keys).post(transaction);
        }
        Ok(())
    }
}

async fn is_public(dialer: &Dialer, host: &str) -> bool {
    match Url::parse(&format!("https://{host}")) {
        Ok(url) => dialer.is_public(&url).await,
        Err(_) => false,
    }
}
