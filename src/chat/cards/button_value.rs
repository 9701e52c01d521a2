//! What a Feishu button carries, and sends back when it is pressed.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::chat::{Place, Topic};

/// The event of a press says nothing of the topic or the kind of chat, so the button carries them.
#[derive(Serialize, Deserialize)]
pub struct ButtonValue {
    pub command: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<Topic>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub direct: bool,
}

pub fn button_value(command: &str, place: &Place) -> Value {
    serde_json::json!(ButtonValue {
        command: command.into(),
        topic: place.topic.clone(),
        direct: place.direct
    })
}
