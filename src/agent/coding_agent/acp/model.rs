//! Selecting the configured model, and seeing that it was selected.

use std::time::Duration;

use agent_client_protocol::UntypedMessage;
use agent_client_protocol::v1::schema::{
    SessionConfigKind, SessionConfigOption, SessionConfigOptionCategory, SessionConfigSelect,
    SessionConfigSelectOption, SessionConfigSelectOptions, SessionConfigValueId,
    SetSessionConfigOptionRequest,
};

use super::{Opened, Talk, Talked, explain};
use crate::agent::coding_agent::Fault;
use crate::base::lock;

const UPDATE_WAIT: Duration = Duration::from_secs(5);

pub fn selector(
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

pub fn in_use(options: &[SessionConfigOption]) -> Option<&SessionConfigValueId> {
    selector(options, SessionConfigOptionCategory::Model).map(|(_, select)| &select.current_value)
}

pub fn offered(select: &SessionConfigSelect) -> Vec<&SessionConfigSelectOption> {
    match &select.options {
        SessionConfigSelectOptions::Ungrouped(all) => all.iter().collect(),
        SessionConfigSelectOptions::Grouped(groups) => {
            groups.iter().flat_map(|group| &group.options).collect()
        }
        _ => Vec::new(),
    }
}

impl Talk<'_> {
    /// By its id, or else by the name that the agent shows.
    pub(super) async fn choose_model(&self, opened: &Opened) -> Talked<()> {
        let Some(wanted) = &self.launch.runtime.model else {
            return Ok(());
        };
        let (option, select) = selector(&opened.options, SessionConfigOptionCategory::Model)
            .ok_or_else(|| {
                Fault::Model(format!(
                    "it offers no choice of model, so `{wanted}` cannot be confirmed"
                ))
            })?;
        let all = offered(select);
        let by_id = all.iter().find(|model| *model.value.0 == **wanted);
        let Some(model) = by_id.or_else(|| {
            all.iter()
                .find(|model| model.name.eq_ignore_ascii_case(wanted))
        }) else {
            let named = |model: &&SessionConfigSelectOption| match model
                .name
                .eq_ignore_ascii_case(&model.value.0)
            {
                true => model.value.to_string(),
                false => format!("{} ({})", model.value, model.name),
            };
            let names: Vec<_> = all.iter().map(named).collect();
            return Err(Some(Fault::Model(format!(
                "it has no model `{wanted}`. It offers: {}",
                names.join(", ")
            ))));
        };
        if select.current_value != model.value {
            let request = SetSessionConfigOptionRequest::new(
                opened.session.clone(),
                option.id.clone(),
                model.value.clone(),
            );
            // Droid leaves the options out of its answer, and sends them as an update.
            let request =
                UntypedMessage::new("session/set_config_option", request).map_err(explain)?;
            let mut answer = self
                .agent
                .send_request(request)
                .block_task()
                .await
                .map_err(explain)?;
            let told = answer.get_mut("configOptions").map(serde_json::Value::take);
            let is_confirmed =
                match told.and_then(|told| serde_json::from_value::<Vec<_>>(told).ok()) {
                    Some(options) => in_use(&options) == Some(&model.value),
                    None => {
                        let mut reported = lock(self.news).reported_model.subscribe();
                        let switched = async {
                            reported
                                .wait_for(|now| now.as_ref() == Some(&model.value))
                                .await
                                .is_ok()
                        };
                        tokio::time::timeout(UPDATE_WAIT, switched).await == Ok(true)
                    }
                };
            if !is_confirmed {
                return Err(Some(Fault::Model(format!(
                    "it was told to use `{wanted}`, and did not switch to it"
                ))));
            }
        }
        lock(self.news).model = Some(model.value.clone());
        Ok(())
    }
}
