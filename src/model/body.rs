//! The JSON body of a request, in any wire format.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// Serializes with the conversation last, so that a later request begins with the same bytes.
pub struct RequestBody {
    /// An object with the other fields.
    pub settings: Value,
    pub tools: Option<Box<RawValue>>,
    /// The name that the format gives the conversation.
    pub conversation_field: &'static str,
    pub conversation: Vec<Value>,
}

impl Serialize for RequestBody {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut body = serializer.serialize_map(None)?;
        for (field, value) in self.settings.as_object().into_iter().flatten() {
            // A user's `extra` settings must not repeat a field that is written below.
            let is_written_below =
                field == self.conversation_field || (field == "tools" && self.tools.is_some());
            if !is_written_below {
                body.serialize_entry(field, value)?;
            }
        }
        if let Some(tools) = &self.tools {
            body.serialize_entry("tools", tools)?;
        }
        body.serialize_entry(self.conversation_field, &self.conversation)?;
        body.end()
    }
}
