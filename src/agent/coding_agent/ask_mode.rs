//! The settings that make an ACP agent ask before it acts, whatever the user's own variables and
//! settings say.

use std::time::Duration;

use serde_json::{Map, Value};

use super::{CodingAgentError, CodingAgentLaunch};
use crate::base::secret::Secret;
use crate::config::{Credentials, Network, RuntimeKind, agent_settings};
use crate::host::sandbox::{CommandExit, CommandSpec, SandboxKind};

const PROBE_TIMEOUT: Duration = Duration::from_secs(20);
/// Bubblewrap's exit code for a failure of its own.
const BUBBLEWRAP_FAILURE: CommandExit = CommandExit::Code(1);

/// How to put one agent in the mode in which it asks.
#[derive(Default)]
pub struct AskMode {
    /// The id of the session mode to select.
    pub mode_id: Option<&'static str>,
    /// These variables replace the user's.
    pub env: Vec<(String, Secret)>,
    /// Sent when a session is opened.
    pub session_meta: Option<Map<String, Value>>,
}

impl CodingAgentLaunch<'_> {
    /// Whether the agent asks only from inside a sandbox of its own, and that cannot start inside
    /// ours.
    pub async fn lacks_own_sandbox(&self) -> bool {
        let has_own_sandbox = self
            .runtime
            .preset
            .is_some_and(|preset| preset.mode_without_sandbox.is_some());
        if !has_own_sandbox || self.runtime.kind != RuntimeKind::Acp {
            return false;
        }
        match self.sandbox.kind(self.harness.sandbox).await {
            SandboxKind::Landlock => true,
            // Mapping root into a new user namespace takes a capability that we have dropped.
            SandboxKind::Bubblewrap => {
                rustix::process::geteuid().is_root() || self.is_nesting_forbidden().await
            }
            SandboxKind::None | SandboxKind::Off => false,
        }
    }

    /// Some AppArmor profiles let bubblewrap create namespaces, but not the programs that it
    /// starts. In doubt this returns false, so that the agent keeps asking.
    async fn is_nesting_forbidden(&self) -> bool {
        let Ok(bwrap) = self.sandbox.locate_program("bwrap") else {
            return false;
        };
        let bwrap = bwrap.to_string_lossy();
        let Ok(bwrap) = shlex::try_quote(&bwrap) else {
            return false;
        };

        let spec = CommandSpec {
            command: &format!(
                "{bwrap} --unshare-user --unshare-pid --unshare-net --ro-bind / / /bin/sh -c :"
            ),
            workspace: self.workspace.root(),
            readable: &[],
            cache: &self.cache,
            network: &Network::Listed(Vec::new()),
            credentials: &Credentials::default(),
            timeout: PROBE_TIMEOUT,
            max_output_chars: usize::MAX,
        };
        let result = self.sandbox.run(self.harness.sandbox, spec).await;
        result.is_ok_and(|finished| finished.exit == BUBBLEWRAP_FAILURE)
    }

    pub(super) async fn ask_mode(&self) -> Result<AskMode, CodingAgentError> {
        let Some(preset) = self.runtime.preset else {
            return Ok(AskMode::default());
        };
        let mode_id = if self.lacks_own_sandbox().await {
            preset.mode_without_sandbox
        } else {
            preset.mode
        };

        let mut env = Vec::new();
        if let Some(name) = preset.mode_variable
            && let Some(mode_id) = mode_id
        {
            env.push((name.to_owned(), Secret::unredacted(mode_id.into())));
        }
        if let Some((name, ours)) = preset.settings_variable {
            let users = self.configured_variable(name).unwrap_or("{}");
            let Some(merged) = merge_settings(users, ours) else {
                return Err(CodingAgentError::Failed(format!(
                    "its variable {name} is not a JSON object"
                )));
            };
            env.push((name.to_owned(), Secret::unredacted(merged)));
        }

        let session_meta = preset
            .session_meta
            .and_then(|text| serde_json::from_str(text).ok());
        Ok(AskMode {
            mode_id,
            env,
            session_meta,
        })
    }

    /// The value that the user has given to one of the agent's variables. The last one wins.
    fn configured_variable(&self, name: &str) -> Option<&str> {
        let mut variables = self.credentials.env.iter().chain(&self.runtime.env);
        let (_, value) = variables.rfind(|(variable, _)| variable == name)?;
        Some(value.expose())
    }
}

/// Lays our JSON settings over the user's. Returns `None` if either cannot be parsed.
fn merge_settings(users: &str, ours: &str) -> Option<String> {
    let mut merged = agent_settings::parse_json(users)?;
    merge_values(&mut merged, agent_settings::parse_json(ours)?);
    Some(merged.to_string())
}

/// Our keys go last, since the last rule that matches is the one that counts.
fn merge_values(users: &mut Value, ours: Value) {
    match (users, ours) {
        (Value::Object(users), Value::Object(ours)) => {
            for (key, value) in ours {
                let mut merged = users.shift_remove(&key).unwrap_or_default();
                merge_values(&mut merged, value);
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
    fn our_rules_come_last_and_the_users_other_settings_stay() {
        let ours = r#"{"permission": {"bash": "ask"}}"#;
        let users = r#"{"permission": {"bash": {"*": "allow"}, "*": "allow"}, "model": "m"}"#;
        assert_eq!(
            merge_settings(users, ours).unwrap(),
            r#"{"model":"m","permission":{"*":"allow","bash":"ask"}}"#
        );
        assert_eq!(
            merge_settings(r#"{"permission": "allow"}"#, ours).unwrap(),
            r#"{"permission":{"bash":"ask"}}"#
        );
        assert_eq!(merge_settings("allow", ours), None);
    }
}
