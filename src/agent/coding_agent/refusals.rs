//! The hosts that the proxy has refused an agent: those that it wanted itself, and those that its
//! commands did.

use std::sync::{Arc, Mutex};

use crate::base::lock;
use crate::config::Runtime;
use crate::host::sandbox::RefusedHosts;

const MAX_KEPT: usize = 20;

#[derive(Clone, Default)]
pub struct Refusals {
    pub(super) recent: RefusedHosts,
    /// Refused while no command ran: its model's, or its telemetry's. No lead is asked about them.
    own: Arc<Mutex<Vec<String>>>,
}

impl Refusals {
    /// Counts those since the last look as its own.
    pub(super) fn blame_the_agent(&self) {
        let mut own = lock(&self.own);
        for host in self.recent.take() {
            if own.len() < MAX_KEPT && !own.contains(&host) {
                own.push(host);
            }
        }
    }

    /// Those since the last look, but for its own.
    pub(super) fn take_for_a_command(&self) -> Vec<String> {
        let mut hosts = self.recent.take();
        hosts.retain(|host| !lock(&self.own).contains(host));
        hosts
    }

    /// A line to add to the reason for which an agent has failed. Empty if nothing was refused.
    pub fn hint(&self, runtime: &Runtime) -> String {
        self.blame_the_agent();
        let hosts = lock(&self.own).join(", ");
        if hosts.is_empty() {
            return hosts;
        }
        let name = &runtime.name;
        format!(
            "\nThe sandbox refused it {hosts}. If it needs one, add that to `network` in \
             [runtimes.{name}]."
        )
    }
}
