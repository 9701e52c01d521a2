//! Why a call failed, and so whether waiting helps. The status alone does not say.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde::Serialize;
use serde_json::Value;

use crate::base::secret::redact;
use crate::base::text::head;
use crate::config::Model;

const LONGEST_WAIT: Duration = Duration::from_secs(120);
const RATE: [&str; 4] = ["rate limit", "rate_limit", "throttling", "overloaded"];
const QUOTA: [&str; 10] = [
    "credit balance is too low",
    "api usage limits",
    "exceeded your current quota",
    "insufficient_quota",
    "insufficient balance",
    "balance_exhausted",
    "spend_limit",
    "usage_limit_exceeded",
    "exceeded_current_quota",
    "arrearage",
];
const OVERFLOW: [&str; 13] = [
    "input is too long",
    "context_length_exceeded",
    "context window",
    "context_window",
    "maximum context length",
    "prompt is too long",
    "prompt too long",
    "prompt exceeds max length",
    "exceeded model token limit",
    "input token length too long",
    "range of input length",
    "input token count",
    "exceeds the available context size",
];
const FILTERED: [&str; 6] = [
    "content_filter",
    "content exists risk",
    "data_inspection_failed",
    "moderation",
    "high risk",
    "sensitive",
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The only kind that is worth another try.
    Unavailable,
    BadKey,
    Quota,
    Overflow,
    Filtered,
    /// The output limit came before any answer.
    CutOff,
    Rejected,
}

#[derive(Debug, PartialEq)]
pub struct Error {
    pub kind: Kind,
    /// Its name in `fleet.toml`.
    pub model: String,
    /// Safe to show.
    pub detail: String,
    /// The wait that the provider asked for.
    pub retry_after: Option<Duration>,
    pub(super) is_throttled: bool,
}

impl Error {
    pub fn new(kind: Kind, detail: &str) -> Self {
        Self {
            kind,
            model: String::new(),
            detail: head(redact(detail).trim(), 300),
            retry_after: None,
            is_throttled: false,
        }
    }

    /// The output limit came while the model was still reasoning.
    pub fn cut_off(model: &Model) -> Self {
        Self {
            model: model.name.clone(),
            ..Self::new(Kind::CutOff, "length")
        }
    }

    /// The provider would not take back the reasoning that it sealed.
    pub(super) fn refuses_reasoning(&self) -> bool {
        let detail = self.detail.to_lowercase();
        let phrases = [
            "in `thinking` block",
            "in `redacted_thinking` block",
            "encrypted content",
        ];
        self.kind == Kind::Rejected && phrases.iter().any(|phrase| detail.contains(phrase))
    }

    pub(super) fn in_stream(event: &Value) -> Self {
        Self::from_response(200, &HeaderMap::new(), &event.to_string())
    }

    /// `status` is 200 for an error that came inside a stream.
    pub(super) fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let (error, minimax) = (&json["error"], &json["base_resp"]);
        let message = [
            &error["message"],
            error,
            &minimax["status_msg"],
            &json["message"],
        ]
        .into_iter()
        .find_map(Value::as_str);
        let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
        let code = number(&error["code"]).or(number(&minimax["status_code"]));

        let header = |name| headers.get(name)?.to_str().ok()?.trim().parse::<f64>().ok();
        let lower = body.to_lowercase();
        // Gemini names its wait in the body.
        let in_words = || {
            lower
                .split_once("please retry in ")?
                .1
                .split_once('s')?
                .0
                .parse()
                .ok()
        };
        let seconds = header("retry-after-ms")
            .map(|ms| ms / 1000.0)
            .or(header("retry-after"))
            .or_else(in_words);
        let retry_after = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());

        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let effective = code
            .filter(|code| status == 200 && (400..600).contains(code))
            .unwrap_or(status.into());
        let kind = match (effective, code) {
            _ if retry_after.is_some_and(|wait| wait > LONGEST_WAIT) => Kind::Quota,
            (_, Some(1008 | 1113 | 1304 | 1308 | 1309 | 1310 | 2056)) => Kind::Quota,
            (401, _) | (_, Some(1004 | 2049)) => Kind::BadKey,
            _ if says(&["pass a valid api key"]) => Kind::BadKey,
            // Gemini has the same words for a minute's quota as for a day's.
            (429, _) if says(&["perminute"]) && !says(&["perday"]) => Kind::Unavailable,
            (_, Some(1261)) | (413, _) => Kind::Overflow,
            (_, Some(1026 | 1027 | 1301)) => Kind::Filtered,
            (402, _) if retry_after.is_some() => Kind::Unavailable,
            (402, _) => Kind::Quota,
            // Qwen reports mere throttling as `insufficient_quota`, with a link to its token
            // limits.
            _ if says(&QUOTA) && !says(&["token-limit", "allocated quota"]) => Kind::Quota,
            (429, _) => Kind::Unavailable,
            _ if says(&RATE) => Kind::Unavailable,
            _ if says(&OVERFLOW) => Kind::Overflow,
            _ if says(&FILTERED) && !says(&["case-sensitive", "case sensitive", "insensitive"]) => {
                Kind::Filtered
            }
            (_, Some(2013)) => Kind::Rejected,
            (200, _) if says(&["invalid_request_error", "invalid_prompt"]) => Kind::Rejected,
            (200 | 408 | 409 | 500.., _) => Kind::Unavailable,
            _ => Kind::Rejected,
        };
        let message = message.unwrap_or(if body.trim_start().starts_with('<') {
            "a web page came back"
        } else {
            body
        });
        let detail = if status == 200 {
            message.to_owned()
        } else {
            format!("HTTP {status} {message}")
        };
        Self {
            retry_after,
            is_throttled: effective == 429,
            ..Self::new(kind, &detail)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_can_succeed_is_tried_again() {
        let cases = [
            (
                401,
                r#"{"error":{"message":"Incorrect API key"}}"#,
                Kind::BadKey,
            ),
            (
                429,
                r#"{"error":{"message":"Too many tokens for the context window per minute"}}"#,
                Kind::Unavailable,
            ),
            (
                429,
                r#"{"error":{"code":"insufficient_quota"}}"#,
                Kind::Quota,
            ),
            (
                429,
                r#"{"error":{"code":"insufficient_quota","message":"Allocated quota exceeded"}}"#,
                Kind::Unavailable,
            ),
            (429, r#"{"error":{"code":"1113"}}"#, Kind::Quota),
            (429, r#"{"error":{"code":"1302"}}"#, Kind::Unavailable),
            (429, r#"{"error":{"code":"1310"}}"#, Kind::Quota),
            (
                429,
                "You exceeded your current quota. Please retry in 17.3s. \
                 RequestsPerMinutePerProject",
                Kind::Unavailable,
            ),
            (
                429,
                "You exceeded your current quota. Please retry in 17.3s. RequestsPerDayPerProject",
                Kind::Quota,
            ),
            (
                400,
                "API key not valid. Please pass a valid API key.",
                Kind::BadKey,
            ),
            (402, "Insufficient Balance", Kind::Quota),
            (
                500,
                r#"{"error":{"message":"insufficient balance (1008)"}}"#,
                Kind::Quota,
            ),
            (
                200,
                r#"{"base_resp":{"status_code":1004,"status_msg":"bad key"}}"#,
                Kind::BadKey,
            ),
            (
                200,
                r#"{"error":{"code":502,"message":"upstream"}}"#,
                Kind::Unavailable,
            ),
            (
                200,
                r#"{"error":{"code":400,"message":"bad tools"}}"#,
                Kind::Rejected,
            ),
            (
                400,
                r#"{"error":{"message":"This model's maximum context length is 8192"}}"#,
                Kind::Overflow,
            ),
            (
                400,
                r#"{"error":{"message":"Content Exists Risk"}}"#,
                Kind::Filtered,
            ),
            (
                400,
                r#"{"error":{"message":"Your credit balance is too low"}}"#,
                Kind::Quota,
            ),
            (
                529,
                r#"{"type":"error","error":{"type":"overloaded_error"}}"#,
                Kind::Unavailable,
            ),
            (404, "Model names are case-sensitive", Kind::Rejected),
            (404, "<html>", Kind::Rejected),
            (503, "", Kind::Unavailable),
        ];
        for (status, body, kind) in cases {
            assert_eq!(
                Error::from_response(status, &HeaderMap::new(), body).kind,
                kind,
                "{status} {body}"
            );
        }
    }

    #[test]
    fn a_named_wait_is_kept_unless_it_is_too_long_to_sit_out() {
        let after = |seconds: &str| {
            let error = Error::from_response(
                429,
                &HeaderMap::from_iter([(reqwest::header::RETRY_AFTER, seconds.parse().unwrap())]),
                "",
            );
            (error.kind, error.retry_after.map(|wait| wait.as_millis()))
        };
        assert_eq!(after("1.5"), (Kind::Unavailable, Some(1500)));
        assert_eq!(after("-1"), (Kind::Unavailable, None));
        assert_eq!(after("3600").0, Kind::Quota);
    }
}
