//! Selecting the mode in which an agent asks. A resumed session may be in any other.

use agent_client_protocol::v1::schema::{
    SessionConfigOptionCategory, SessionConfigValueId, SetSessionConfigOptionRequest,
    SetSessionModeRequest,
};

use super::{Opened, Talk, Talked, explain, model};
use crate::agent::coding_agent::Fault;
use crate::base::lock;

impl Talk<'_> {
    /// An agent offers its modes as such, as an option, or not at all.
    pub(super) async fn choose_mode(&self, opened: &Opened) -> Talked<()> {
        let Some(wanted) = self.asking.mode else {
            return Ok(());
        };
        let session = opened.session.clone();
        let lacking = || {
            Some(Fault::Broken(format!(
                "it has no mode `{wanted}`, which botfleet needs; update it"
            )))
        };
        if let Some(modes) = &opened.modes {
            if !modes
                .available_modes
                .iter()
                .any(|mode| *mode.id.0 == *wanted)
            {
                return Err(lacking());
            }
            if *modes.current_mode_id.0 != *wanted {
                let request = SetSessionModeRequest::new(session, wanted);
                self.agent
                    .send_request(request)
                    .block_task()
                    .await
                    .map_err(explain)?;
            }
        } else if let Some((option, select)) =
            model::selector(&opened.options, SessionConfigOptionCategory::Mode)
        {
            if !model::offered(select)
                .iter()
                .any(|mode| *mode.value.0 == *wanted)
            {
                return Err(lacking());
            }
            if *select.current_value.0 != *wanted {
                let request = SetSessionConfigOptionRequest::new(
                    session,
                    option.id.clone(),
                    SessionConfigValueId::new(wanted),
                );
                self.agent
                    .send_request(request)
                    .block_task()
                    .await
                    .map_err(explain)?;
            }
        }
        lock(self.news).mode = Some(wanted);
        Ok(())
    }
}
