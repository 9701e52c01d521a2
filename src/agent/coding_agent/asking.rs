//! Starting an ACP agent in the mode in which it asks before it acts, whatever the user's variables
//! and settings say.

use std::time::Duration;

use serde_json::{Map, Value};

use super::{Fault, Launch};
use crate::base::secret::Secret;
use crate::config::{Credentials, Network, RuntimeKind, agent_settings};
use crate::host::sandbox::{Exit, Job, Kind};

const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Asking {
    /// The id of the session's mode.
    pub mode: Option<&'static str>,
    /// These take the place of the user's.
    pub env: Vec<(String, Secret)>,
    /// Sent when a session is opened.
    pub meta: Option<Map<String, Value>>,
}

impl Launch<'_> {
    /// Whether the agent asks only from inside a sandbox of its own, and that cannot start inside
    /// ours.
    pub async fn lacks_own_sandbox(&self) -> bool {
        let has_one = self
            .runtime
            .preset
            .is_some_and(|preset| preset.mode_without_sandbox.is_some());
        if !has_one || self.runtime.kind != RuntimeKind::Acp {
            return false;
        }
        match self.sandbox.kind(self.harness.sandbox).await {
            Kind::Landlock => true,
            // Mapping root into a new user namespace takes a capability that we have dropped.
            Kind::Bubblewrap => {
                rustix::process::geteuid().is_root() || self.forbids_nesting().await
            }
            Kind::None | Kind::Off => false,
        }
    }

    /// Some AppArmor profiles let bubblewrap make namespaces, and not what it starts. In doubt, the
    /// agent is left to ask.
    async fn forbids_nesting(&self) -> bool {
        let Ok(bwrap) = self.sandbox.locate("bwrap") else {
            return false;
        };
        let bwrap = bwrap.to_string_lossy();
        let Ok(bwrap) = shlex::try_quote(&bwrap) else {
            return false;
        };
        let job = Job {
            command: &format!(
                "{bwrap} --unshare-user --unshare-pid --unshare-net --ro-bind / / /bin/sh -c :"
            ),
            workspace: self.workspace.root(),
            readable: &[],
            cache: &self.cache,
            network: &Network::Listed(Vec::new()),
            credentials: &Credentials::default(),
            timeout: PROBE_TIMEOUT,
            most_characters: usize::MAX,
        };
        // That is bubblewrap's code for a failure of its own.
        self.sandbox
            .run(self.harness.sandbox, job)
            .await
            .is_ok_and(|finished| finished.exit == Exit::Code(1))
    }

    pub(super) async fn asking(&self) -> Result<Asking, Fault> {
        let Some(preset) = self.runtime.preset else {
            return Ok(Asking::default());
        };
        let mode = if self.lacks_own_sandbox().await {
            preset.mode_without_sandbox
        } else {
            preset.mode
        };
        let mut env = Vec::new();
        if let (Some(name), Some(mode)) = (preset.mode_variable, mode) {
            env.push((name.to_owned(), Secret::unlisted(mode.into())));
        }
        if let Some((name, ours)) = preset.settings_variable {
            let users = self
                .credentials
                .env
                .iter()
                .chain(&self.runtime.env)
                .rfind(|(given, _)| given == name);
            let merged = overlay(users.map_or("{}", |(_, value)| value.expose()), ours);
            let merged = merged.ok_or_else(|| {
                Fault::Broken(format!("its variable {name} is not a JSON object"))
            })?;
            env.push((name.to_owned(), Secret::unlisted(merged)));
        }
        let meta = preset
            .session_meta
            .and_then(|text| serde_json::from_str(text).ok());
        Ok(Asking { mode, env, meta })
    }
}

fn overlay(users: &str, ours: &str) -> Option<String> {
    let mut merged = agent_settings::parse_json(users)?;
    merge(&mut merged, agent_settings::parse_json(ours)?);
    Some(merged.to_string())
}

/// Our keys go last, since the last rule that matches is the one that counts.
fn merge(users: &mut Value, ours: Value) {
    match (users, ours) {
        (Value::Object(users), Value::Object(ours)) => {
            for (key, value) in ours {
                let mut merged = users.shift_remove(&key).unwrap_or_default();
                merge(&mut merged, value);
                users.insert(key, merged);
            }
        }
        (users, ours) => *users = ours,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_rules_come_after_the_users_and_the_rest_stays() {
        let ours = r#"{"permission": {"bash": "ask"}}"#;
        let users = r#"{"permission": {"bash": {"*": "allow"}, "*": "allow"}, "model": "m"}"#;
        assert_eq!(
            overlay(users, ours).unwrap(),
            r#"{"model":"m","permission":{"*":"allow","bash":"ask"}}"#
        );
        assert_eq!(
            overlay(r#"{"permission": "allow"}"#, ours).unwrap(),
            r#"{"permission":{"bash":"ask"}}"#
        );
        assert_eq!(overlay("allow", ours), None);
    }
}
