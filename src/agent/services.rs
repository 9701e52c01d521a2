//! What all agents of a gateway share.

use std::path::Path;
use std::sync::Arc;

use super::Agent;
use super::coding_agent::AttentionReason;
use super::policy::AuditLog;
use super::tool::Toolbox;
use crate::base::http::HttpClients;
use crate::config::Env;
use crate::host::fetch::Fetcher;
use crate::host::fetch::dial::Dialer;
use crate::host::forge::ForgeClients;
use crate::host::sandbox::Sandbox;
use crate::model::ModelClient;
use crate::model::ledger::BudgetStatus;
use crate::store::{Commit, Store};

/// An agent's ways to the outside world.
pub struct Services {
    pub store: Store,
    pub forges: ForgeClients,
    pub model_client: ModelClient,
    pub audit_log: AuditLog,
    pub sandbox: Arc<Sandbox>,
    pub fetcher: Fetcher,
    pub dialer: Dialer,
    pub toolbox: Box<dyn Toolbox>,
    pub notifier: Box<dyn Notifier>,
}

impl Services {
    pub fn new(
        store: Store,
        clients: Arc<HttpClients>,
        sandbox: Arc<Sandbox>,
        toolbox: impl Toolbox + 'static,
        notifier: impl Notifier + 'static,
        home: &Path,
        env: &Env,
    ) -> Self {
        Self {
            store,
            model_client: ModelClient::new(clients.clone()),
            forges: ForgeClients::new(clients),
            audit_log: AuditLog::new(home),
            sandbox,
            fetcher: Fetcher::new(env),
            dialer: Dialer::new(env),
            toolbox: Box::new(toolbox),
            notifier: Box::new(notifier),
        }
    }
}

/// Something that people should learn while an agent is still at work.
pub enum Notice<'a> {
    /// A budget is nearly spent.
    BudgetWarning(BudgetStatus),
    /// A call to this tool was cut off by a crash, and is not repeated.
    OutcomeUnknown { tool: &'a str },
    /// A coding agent needs a person.
    CodingAgentWaits {
        runtime: &'a str,
        attention: AttentionReason,
        /// The shell command that attaches to its terminal, if it has one.
        attach_command: Option<&'a str>,
        /// What its terminal shows.
        screen: &'a str,
    },
}

/// Tells people of an agent's notices, so that the agent need not know how they are shown.
pub trait Notifier: Send + Sync {
    fn notify(&self, commit: &mut Commit, agent: &Agent<'_>, notice: Notice<'_>);
}
