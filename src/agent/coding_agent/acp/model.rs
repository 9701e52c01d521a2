//! Selects the configured model, and checks that the agent has switched to it.

use std::time::Duration;

use agent_client_protocol::UntypedMessage;
use agent_client_protocol::v1::schema::{
    SessionConfigKind, SessionConfigOption, SessionConfigOptionCategory, SessionConfigSelect,
    SessionConfigSelectOption, SessionConfigSelectOptions, SessionConfigValueId,
    SetSessionConfigOptionRequest,
};
use serde_json::Value;

use super::ConversationResult;
use super::conversation::Conversation;
use super::session::AcpSession;
use crate::agent::coding_agent::CodingAgentError;
use crate::base::lock;

const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(5);

/// The first option of `category` that is a choice from a list, and that list.
pub fn find_select_option(
    options: &[SessionConfigOption],
    category: SessionConfigOptionCategory,
) -> Option<(&SessionConfigOption, &SessionConfigSelect)> {
    options.iter().find_map(|option| match &option.kind {
        SessionConfigKind::Select(select) if option.category.as_ref() == Some(&category) => {
            Some((option, select))
        }
        _ => None,
    })
}

pub fn current_model(options: &[SessionConfigOption]) -> Option<&SessionConfigValueId> {
    let (_, select) = find_select_option(options, SessionConfigOptionCategory::Model)?;
    Some(&select.current_value)
}

/// The values that can be selected, from all groups.
pub fn choices(select: &SessionConfigSelect) -> Vec<&SessionConfigSelectOption> {
    match &select.options {
        SessionConfigSelectOptions::Ungrouped(all) => all.iter().collect(),
        SessionConfigSelectOptions::Grouped(groups) => {
            groups.iter().flat_map(|group| &group.options).collect()
        }
        _ => Vec::new(),
    }
}

impl Conversation<'_> {
    pub(super) async fn select_model(&self, session: &AcpSession) -> ConversationResult<()> {
        let Some(wanted) = &self.launch.runtime.model else {
            return Ok(());
        };
        let Some((option, select)) =
            find_select_option(&session.options, SessionConfigOptionCategory::Model)
        else {
            let problem =
                format!("it offers no choice of model, so `{wanted}` cannot be confirmed");
            return Err(CodingAgentError::WrongModel(problem).into());
        };
        let model = find_model(select, wanted)?;

        if select.current_value != *model {
            let request = SetSessionConfigOptionRequest::new(
                session.id.clone(),
                option.id.clone(),
                model.clone(),
            );
            // The request is untyped because Droid leaves the options out of its response.
            let request = UntypedMessage::new("session/set_config_option", request)?;
            let response = self.send(request).await?;
            if !self.has_switched_to(model, response).await {
                let problem = format!("it was told to use `{wanted}`, and did not switch to it");
                return Err(CodingAgentError::WrongModel(problem).into());
            }
        }

        lock(self.updates).required_model = Some(model.clone());
        Ok(())
    }

    /// Looks at the options in `response`. If it has none, waits for them to come as an update.
    async fn has_switched_to(&self, model: &SessionConfigValueId, mut response: Value) -> bool {
        if let Some(options) = response.get_mut("configOptions")
            && let Ok(options) = serde_json::from_value::<Vec<_>>(options.take())
        {
            return current_model(&options) == Some(model);
        }

        let mut reported = lock(self.updates).reported_model.subscribe();
        let switch = reported.wait_for(|current| current.as_ref() == Some(model));
        let result = tokio::time::timeout(CONFIRMATION_TIMEOUT, switch).await;
        matches!(result, Ok(Ok(_)))
    }
}

/// Finds a model by its id, or else by the name that the agent shows.
fn find_model<'a>(
    select: &'a SessionConfigSelect,
    wanted: &str,
) -> Result<&'a SessionConfigValueId, CodingAgentError> {
    let models = choices(select);
    let by_id = models.iter().find(|model| *model.value.0 == *wanted);
    let by_name = models
        .iter()
        .find(|model| model.name.eq_ignore_ascii_case(wanted));
    if let Some(model) = by_id.or(by_name) {
        return Ok(&model.value);
    }

    let names: Vec<_> = models.into_iter().map(describe_model).collect();
    Err(CodingAgentError::WrongModel(format!(
        "it has no model `{wanted}`. It offers: {}",
        names.join(", ")
    )))
}

fn describe_model(model: &SessionConfigSelectOption) -> String {
    if model.name.eq_ignore_ascii_case(&model.value.0) {
        model.value.to_string()
    } else {
        format!("{} ({})", model.value, model.name)
    }
}
