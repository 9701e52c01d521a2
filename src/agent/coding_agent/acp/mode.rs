//! Selects the session mode in which an agent asks before it acts. A resumed session may be in any
//! other mode.

use agent_client_protocol::v1::schema::{
    SessionConfigOptionCategory, SessionConfigValueId, SetSessionConfigOptionRequest,
    SetSessionModeRequest,
};

use super::ConversationResult;
use super::conversation::Conversation;
use super::model::{choices, find_select_option};
use super::session::AcpSession;
use crate::agent::coding_agent::CodingAgentError;
use crate::base::lock;

impl Conversation<'_> {
    /// An agent offers its modes as a list of modes, as a configuration option, or not at all.
    pub(super) async fn select_mode(&self, session: &AcpSession) -> ConversationResult<()> {
        let Some(wanted) = self.ask_mode.mode_id else {
            return Ok(());
        };

        if let Some(modes) = &session.modes {
            let available = &modes.available_modes;
            if !available.iter().any(|mode| *mode.id.0 == *wanted) {
                return Err(missing_mode_error(wanted).into());
            }
            if *modes.current_mode_id.0 != *wanted {
                let request = SetSessionModeRequest::new(session.id.clone(), wanted);
                self.send(request).await?;
            }
        } else if let Some((option, select)) =
            find_select_option(&session.options, SessionConfigOptionCategory::Mode)
        {
            if !choices(select).iter().any(|mode| *mode.value.0 == *wanted) {
                return Err(missing_mode_error(wanted).into());
            }
            if *select.current_value.0 != *wanted {
                let request = SetSessionConfigOptionRequest::new(
                    session.id.clone(),
                    option.id.clone(),
                    SessionConfigValueId::new(wanted),
                );
                self.send(request).await?;
            }
        }

        lock(self.updates).required_mode = Some(wanted);
        Ok(())
    }
}

fn missing_mode_error(mode: &str) -> CodingAgentError {
    CodingAgentError::Failed(format!(
        "it has no mode `{mode}`, which botfleet needs; update it"
    ))
}
