//! The ways in which a request must differ from the usual for some servers to accept it.
//!
//! Those of the known providers are set from the start. Behind a relay any server may hide, so a
//! refusal that points to a quirk turns it on too.

use super::Error;
use crate::config::{Model, Vendor};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quirks {
    /// Tool schemas may use only a few keywords, and every value needs a type.
    pub needs_plain_schemas: bool,
    /// An answer that has only tool calls needs some text all the same.
    pub needs_text_beside_calls: bool,
    /// Every earlier answer needs its reasoning, or something in its place.
    pub needs_reasoning: bool,
}

impl Quirks {
    pub fn known_of(model: &Model) -> Self {
        let is_kimi = model.is_made_by(Vendor::Kimi, "kimi");
        // OpenRouter translates reasoning, and passes schemas on as they are.
        let name = model.model.to_lowercase();
        Self {
            needs_plain_schemas: matches!(model.vendor, Vendor::Kimi | Vendor::Gemini)
                || name.contains("kimi")
                || name.contains("gemini"),
            needs_text_beside_calls: model.vendor == Vendor::Ollama,
            needs_reasoning: is_kimi || model.is_made_by(Vendor::DeepSeek, "deepseek"),
        }
    }

    /// With those added that the provider's refusal points to. `has_bare_calls` says whether the
    /// request held an answer with calls and no text.
    pub fn after_refusal(mut self, error: &Error, has_bare_calls: bool) -> Self {
        if !error.is_bad_request() {
            return self;
        }
        let detail = error.detail.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| detail.contains(phrase));

        if says(&["must be passed back", "reasoning_content is missing"]) {
            self.needs_reasoning = true;
        } else if says(&["schema", "function.parameters", "function_declarations"]) {
            self.needs_plain_schemas = true;
        } else if has_bare_calls && says(&["content", "text is not set"]) {
            self.needs_text_beside_calls = true;
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use reqwest::header::HeaderMap;

    use super::*;
    use crate::config::test_model;

    #[test]
    fn a_refusal_turns_on_only_the_quirk_that_it_points_to() {
        let model = test_model("base_url = 'http://relay'\nmodel = 'm'");
        let cases = [
            (400, "Invalid schema for function 'x'", [true, false, false]),
            (400, "invalid message content type", [false, true, false]),
            (422, "messages.6.content is missing", [false, true, false]),
            (
                400,
                "content[].thinking must be passed back",
                [false, false, true],
            ),
            (
                400,
                r#"{"error":{"message":"Provider returned error","metadata":{"raw":"bad schema"}}}"#,
                [true, false, false],
            ),
            (400, "Unsupported parameter", [false; 3]),
            (400, "Content Exists Risk", [false; 3]),
            (404, "no such schema", [false; 3]),
        ];
        for (status, body, expected) in cases {
            let error = Error::from_response(status, &HeaderMap::new(), body);
            let quirks = Quirks::known_of(&model).after_refusal(&error, true);
            let found = [
                quirks.needs_plain_schemas,
                quirks.needs_text_beside_calls,
                quirks.needs_reasoning,
            ];
            assert_eq!(found, expected, "{body}");
        }
    }
}
