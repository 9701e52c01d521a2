//! The hosts that leads have allowed or denied in the chat. Leads are asked about each host once
//! per project.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;

use super::approval::{Approval, ApprovalRequest, ApprovalState, ApprovalSubject};
use crate::base::random;
use crate::chat::{Place, Text};
use crate::config::{BotId, ChatId, Config, HostRule, Network, PersonId, Project};
use crate::host::fetch::dial::Dialer;
use crate::store::{Collection, Key, Result, Store, Transaction};

/// A lead's answer about a host. The id is `<fingerprint of the project or chat>:<host>`.
const HOST_ANSWERS: Collection<ApprovalState> = Collection::new("host:");
const MAX_ANSWERS: usize = 1000;

/// What an answer applies to: the projects that a command can read, or its chat if there are none.
pub struct HostScope<'a> {
    pub projects: &'a [Arc<Project>],
    pub chat: &'a ChatId,
}

/// What to do about the hosts that the sandbox refused to a command.
#[derive(Default)]
pub struct HostRefusal {
    /// An explanation to add to the command's result. Empty if nothing was refused.
    pub note: String,
    /// The hosts that a lead is to be asked about.
    pub to_ask: Vec<String>,
}

impl HostScope<'_> {
    /// The configured network, plus the hosts that leads have allowed.
    pub async fn network(&self, store: &Store, config: &Config) -> Result<Network> {
        let mut network =
            Network::for_projects(&config.harness, self.projects.iter().map(Arc::as_ref));
        for (host, answer) in self.answers(store).await? {
            if matches!(answer, ApprovalState::Allowed(_))
                && let Ok(mut rule) = HostRule::parse(&host)
            {
                rule.must_be_public = true;
                network.allow([rule]);
            }
        }
        Ok(network)
    }

    /// Explains the refused `hosts`, and picks those to ask a lead about. A command that succeeded
    /// without a host did not need it, so nobody is asked then.
    pub async fn explain_refusal(
        &self,
        store: &Store,
        dialer: &Dialer,
        hosts: &[String],
        has_failed: bool,
    ) -> Result<HostRefusal> {
        if hosts.is_empty() {
            return Ok(HostRefusal::default());
        }

        let answers = self.answers(store).await?;
        let mut to_ask = Vec::new();
        let mut denied = Vec::new();
        for host in hosts {
            match answers.iter().find(|(answered, _)| answered == host) {
                Some((_, ApprovalState::Denied(_))) => denied.push(host.as_str()),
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
                self.config_table()
            );
        }
        Ok(HostRefusal { note, to_ask })
    }

    /// Deletes the answers about `host`. Returns whether there were any.
    pub async fn forget(&self, transaction: &mut Transaction<'_>, host: &str) -> Result<bool> {
        let mut was_answered = false;
        for key in self.keys(host) {
            was_answered |= transaction.read(&key).await?.is_some();
            transaction.delete(&key);
        }
        Ok(was_answered)
    }

    async fn answers(&self, store: &Store) -> Result<Vec<(String, ApprovalState)>> {
        let mut answers = Vec::new();
        for collection in self.collections() {
            for (key, answer) in store.list(&collection, "", MAX_ANSWERS).await? {
                let host = &key[collection.prefix().len()..];
                answers.push((host.to_owned(), answer));
            }
        }
        Ok(answers)
    }

    fn keys(&self, host: &str) -> Vec<Key<ApprovalState>> {
        self.collections()
            .iter()
            .map(|collection| collection.key(host))
            .collect()
    }

    /// The answers of each project in the scope, or else those of the chat.
    fn collections(&self) -> Vec<Collection<ApprovalState>> {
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
            .map(|owner| HOST_ANSWERS.starting_with(format!("{}:", random::fingerprint(owner))))
            .collect()
    }

    /// The table of `fleet.toml` in which a lead would list a host.
    fn config_table(&self) -> String {
        match self.projects.first() {
            Some(project) => format!("[projects.{}]", project.name),
            None => "[harness]".into(),
        }
    }
}

/// Asks the leads whether some hosts may be reached from now on.
pub struct HostQuestion<'a> {
    scope: HostScope<'a>,
    hosts: Vec<String>,
    identity: String,
    detail: String,
}

impl<'a> HostQuestion<'a> {
    /// Asking again on the same `occasion` finds the same approval.
    pub fn new(scope: HostScope<'a>, mut hosts: Vec<String>, occasion: &str) -> Self {
        hosts.sort();
        hosts.dedup();
        let detail = hosts.join("\n");
        Self {
            scope,
            hosts,
            identity: format!("{occasion} {detail}"),
            detail,
        }
    }

    pub fn request<'r>(
        &'r self,
        subject: ApprovalSubject,
        timeout: Duration,
        bot: &'r BotId,
        place: &'r Place,
        leads: &'r [PersonId],
    ) -> ApprovalRequest<'r> {
        let projects: Vec<_> = self
            .scope
            .projects
            .iter()
            .map(|project| &project.name)
            .collect();
        let question = Text::new("hosts_asked").with("projects", projects);
        ApprovalRequest {
            identity: &self.identity,
            subject,
            bot,
            place,
            leads,
            question,
            detail: &self.detail,
            timeout,
        }
    }

    /// Posts `request` unless it exists already. Its answer will be stored for each host.
    pub async fn post(
        &self,
        transaction: &mut Transaction<'_>,
        request: &ApprovalRequest<'_>,
    ) -> Result<()> {
        if Approval::read(transaction, &request.id()).await?.is_none() {
            let keys: Vec<_> = self
                .hosts
                .iter()
                .flat_map(|host| self.scope.keys(host))
                .collect();
            request.draft().with_answer_keys(&keys).post(transaction);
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
