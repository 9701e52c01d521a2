//! Tracks the hosts that the proxy refuses an agent, and tells those that the agent itself wanted
//! from those that its commands wanted.

use std::sync::{Arc, Mutex};

use crate::base::lock;
use crate::config::Runtime;
use crate::host::sandbox::RefusedHosts;

const MAX_AGENT_HOSTS: usize = 20;

/// The hosts that were refused to one agent. Clones share their state.
#[derive(Clone, Default)]
pub struct HostRefusals {
    /// The proxy adds to these. They are not yet attributed to the agent or to a command.
    pub(super) recent: RefusedHosts,
    /// Refused while no command ran, so they serve the agent's model or its telemetry. No lead is
    /// asked about them.
    agent_hosts: Arc<Mutex<Vec<String>>>,
}

impl HostRefusals {
    /// Counts the recent refusals as the agent's own.
    pub(super) fn attribute_to_agent(&self) {
        let mut agent_hosts = lock(&self.agent_hosts);
        for host in self.recent.take() {
            if agent_hosts.len() < MAX_AGENT_HOSTS && !agent_hosts.contains(&host) {
                agent_hosts.push(host);
            }
        }
    }

    /// Takes the recent refusals, except for hosts that are known to be the agent's own.
    pub(super) fn take_command_hosts(&self) -> Vec<String> {
        let mut hosts = self.recent.take();
        hosts.retain(|host| !lock(&self.agent_hosts).contains(host));
        hosts
    }

    /// A line to add to the reason for which an agent has failed. Empty if nothing was refused.
    pub fn failure_hint(&self, runtime: &Runtime) -> String {
        self.attribute_to_agent();
        let hosts = lock(&self.agent_hosts).join(", ");
        if hosts.is_empty() {
            return String::new();
        }
        let name = &runtime.name;
        format!(
            "\nThe sandbox refused it {hosts}. If it needs one, add that to `network` in \
             [runtimes.{name}]."
        )
    }
}
