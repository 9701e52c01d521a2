//! Why a model call failed, and so whether a retry helps. The HTTP status alone does not say, so
//! providers' error codes and wording are read too.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde::Serialize;
use serde_json::Value;

use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::config::Model;

const MAX_DETAIL_CHARS: usize = 300;
/// A provider that asks for a longer wait is taken to have run out of quota.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

// The numeric codes that providers such as MiniMax and GLM put in the body.
const QUOTA_CODES: [u64; 7] = [1008, 1113, 1304, 1308, 1309, 1310, 2056];
const BAD_KEY_CODES: [u64; 2] = [1004, 2049];
const OVERFLOW_CODES: [u64; 1] = [1261];
const FILTER_CODES: [u64; 3] = [1026, 1027, 1301];
const REJECTED_CODES: [u64; 1] = [2013];

const RATE_LIMIT_PHRASES: [&str; 4] = ["rate limit", "rate_limit", "throttling", "overloaded"];
const QUOTA_PHRASES: [&str; 10] = [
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
const OVERFLOW_PHRASES: [&str; 16] = [
    "context length",
    "context size",
    "prompt length",
    "too many tokens",
    "max_model_len",
    "input is too long",
    "context_length_exceeded",
    "context window",
    "context_window",
    "prompt is too long",
    "prompt too long",
    "prompt exceeds max length",
    "exceeded model token limit",
    "input token length too long",
    "range of input length",
    "input token count",
];
const FILTER_PHRASES: [&str; 6] = [
    "content_filter",
    "content exists risk",
    "data_inspection_failed",
    "moderation",
    "high risk",
    "sensitive",
];

/// What kind of failure it was, which decides what the caller does next.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelErrorKind {
    /// The only kind that is worth another try.
    Unavailable,
    BadKey,
    /// The account has no credit or quota left.
    Quota,
    /// The request does not fit the model's context window.
    Overflow,
    /// The provider's content filter stopped the request or the answer.
    Filtered,
    /// The output limit came before any answer, or within a tool call.
    CutOff,
    /// Any other refusal.
    Rejected,
}

/// A failed model call.
#[derive(Debug, PartialEq)]
pub struct Error {
    pub kind: ModelErrorKind,
    /// The model's name in `fleet.toml`.
    pub model: String,
    /// Short and free of secrets, so it is safe to show.
    pub detail: String,
    /// The wait that the provider asked for.
    pub retry_after: Option<Duration>,
    /// The HTTP status, or the one that an error inside a stream names. 0 if there is none.
    pub(super) status: u64,
}

impl Error {
    pub fn new(kind: ModelErrorKind, detail: &str) -> Self {
        Self {
            kind,
            model: String::new(),
            detail: truncate_end(redact(detail).trim(), MAX_DETAIL_CHARS),
            retry_after: None,
            status: 0,
        }
    }

    /// The output limit came while the model was still reasoning.
    pub fn cut_off(model: &Model) -> Self {
        Self {
            model: model.name.clone(),
            ..Self::new(ModelErrorKind::CutOff, "length")
        }
    }

    /// The provider answered, but with something that cannot be used.
    pub fn unusable(model: &Model, detail: &str) -> Self {
        Self {
            model: model.name.clone(),
            ..Self::new(ModelErrorKind::Rejected, detail)
        }
    }

    pub(super) fn is_throttled(&self) -> bool {
        self.status == 429
    }

    /// Whether the provider objects to something in the request's body, in words that name no
    /// known cause. It may be an overflow, for which every server has words of its own.
    pub fn is_bad_request(&self) -> bool {
        self.kind == ModelErrorKind::Rejected && matches!(self.status, 200 | 400 | 422)
    }

    /// Whether the provider refused signed or encrypted reasoning from its earlier answers.
    pub(super) fn is_reasoning_refused(&self) -> bool {
        let detail = self.detail.to_lowercase();
        let phrases = [
            "in `thinking` block",
            "in `redacted_thinking` block",
            "encrypted content",
        ];
        self.kind == ModelErrorKind::Rejected
            && phrases.iter().any(|phrase| detail.contains(phrase))
    }

    pub(super) fn from_stream_event(event: &Value) -> Self {
        Self::from_response(200, &HeaderMap::new(), &event.to_string())
    }

    /// `status` is 200 for an error that came inside a stream.
    pub(super) fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let lowercase_body = body.to_lowercase();
        let code = error_code(json);
        let retry_after = retry_after(headers, &lowercase_body);

        // Inside a stream, an HTTP status can only come as the error's code.
        let effective_status = match code {
            Some(code @ 400..600) if status == 200 => code,
            _ => status.into(),
        };
        let kind = classify(effective_status, code, &lowercase_body, retry_after);

        let message = error_message(json, body);
        let detail = if status == 200 {
            message.to_owned()
        } else {
            format!("HTTP {status} {message}")
        };
        Self {
            retry_after,
            status: effective_status,
            ..Self::new(kind, &detail)
        }
    }
}

/// `base_resp` is MiniMax's.
fn error_code(json: &Value) -> Option<u64> {
    let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
    number(&json["error"]["code"]).or(number(&json["base_resp"]["status_code"]))
}

fn error_message<'a>(json: &'a Value, body: &'a str) -> &'a str {
    let candidates = [
        // OpenRouter's own message says only that the provider has refused.
        &json["error"]["metadata"]["raw"],
        &json["error"]["message"],
        &json["error"],
        &json["base_resp"]["status_msg"],
        &json["message"],
    ];
    if let Some(message) = candidates.into_iter().find_map(Value::as_str) {
        return message;
    }
    if body.trim_start().starts_with('<') {
        return "a web page came back";
    }
    body
}

fn retry_after(headers: &HeaderMap, lowercase_body: &str) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok()?.trim().parse::<f64>().ok();
    let seconds = if let Some(ms) = header("retry-after-ms") {
        ms / 1000.0
    } else if let Some(seconds) = header("retry-after") {
        seconds
    } else {
        // Gemini names its wait in the body.
        let (_, rest) = lowercase_body.split_once("please retry in ")?;
        let (seconds, _) = rest.split_once('s')?;
        seconds.parse().ok()?
    };
    Duration::try_from_secs_f64(seconds).ok()
}

/// The order of the checks matters, since one response often matches several.
fn classify(
    status: u64,
    code: Option<u64>,
    lowercase_body: &str,
    retry_after: Option<Duration>,
) -> ModelErrorKind {
    let has_code = |codes: &[u64]| code.is_some_and(|code| codes.contains(&code));
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lowercase_body.contains(phrase));

    if retry_after.is_some_and(|wait| wait > MAX_RETRY_AFTER) || has_code(&QUOTA_CODES) {
        return ModelErrorKind::Quota;
    }
    if status == 401 || has_code(&BAD_KEY_CODES) || says(&["pass a valid api key"]) {
        return ModelErrorKind::BadKey;
    }
    // Gemini has the same words for a minute's quota as for a day's.
    if status == 429 && says(&["perminute"]) && !says(&["perday"]) {
        return ModelErrorKind::Unavailable;
    }
    if status == 413 || has_code(&OVERFLOW_CODES) {
        return ModelErrorKind::Overflow;
    }
    if has_code(&FILTER_CODES) {
        return ModelErrorKind::Filtered;
    }
    if status == 402 {
        return if retry_after.is_some() {
            ModelErrorKind::Unavailable
        } else {
            ModelErrorKind::Quota
        };
    }
    // Qwen reports mere throttling as `insufficient_quota`, with a link to its token limits.
    if says(&QUOTA_PHRASES) && !says(&["token-limit", "allocated quota"]) {
        return ModelErrorKind::Quota;
    }
    if status == 429 || says(&RATE_LIMIT_PHRASES) {
        return ModelErrorKind::Unavailable;
    }
    if says(&OVERFLOW_PHRASES) {
        return ModelErrorKind::Overflow;
    }
    if says(&FILTER_PHRASES) && !says(&["case-sensitive", "case sensitive", "insensitive"]) {
        return ModelErrorKind::Filtered;
    }
    if has_code(&REJECTED_CODES) {
        return ModelErrorKind::Rejected;
    }
    match status {
        200 if says(&["invalid_request_error", "invalid_prompt"]) => ModelErrorKind::Rejected,
        200 | 408 | 409 | 500.. => ModelErrorKind::Unavailable,
        _ => ModelErrorKind::Rejected,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn responses_are_classified_by_status_code_and_wording() {
        let cases = [
            (
                401,
                r#"{"error":{"message":"Incorrect API key"}}"#,
                ModelErrorKind::BadKey,
            ),
            (
                429,
                r#"{"error":{"message":"Too many tokens for the context window per minute"}}"#,
                ModelErrorKind::Unavailable,
            ),
            (
                429,
                r#"{"error":{"code":"insufficient_quota"}}"#,
                ModelErrorKind::Quota,
            ),
            (
                429,
                r#"{"error":{"code":"insufficient_quota","message":"Allocated quota exceeded"}}"#,
                ModelErrorKind::Unavailable,
            ),
            (429, r#"{"error":{"code":"1113"}}"#, ModelErrorKind::Quota),
            (
                429,
                r#"{"error":{"code":"1302"}}"#,
                ModelErrorKind::Unavailable,
            ),
            (429, r#"{"error":{"code":"1310"}}"#, ModelErrorKind::Quota),
            (
                429,
                "You exceeded your current quota. Please retry in 17.3s. \
                 RequestsPerMinutePerProject",
                ModelErrorKind::Unavailable,
            ),
            (
                429,
                "You exceeded your current quota. Please retry in 17.3s. RequestsPerDayPerProject",
                ModelErrorKind::Quota,
            ),
            (
                400,
                "API key not valid. Please pass a valid API key.",
                ModelErrorKind::BadKey,
            ),
            (402, "Insufficient Balance", ModelErrorKind::Quota),
            (
                500,
                r#"{"error":{"message":"insufficient balance (1008)"}}"#,
                ModelErrorKind::Quota,
            ),
            (
                200,
                r#"{"base_resp":{"status_code":1004,"status_msg":"bad key"}}"#,
                ModelErrorKind::BadKey,
            ),
            (
                200,
                r#"{"error":{"code":502,"message":"upstream"}}"#,
                ModelErrorKind::Unavailable,
            ),
            (
                200,
                r#"{"error":{"code":400,"message":"bad tools"}}"#,
                ModelErrorKind::Rejected,
            ),
            (
                400,
                r#"{"error":{"message":"This model's maximum context length is 8192"}}"#,
                ModelErrorKind::Overflow,
            ),
            (
                400,
                r#"{"error":{"message":"Content Exists Risk"}}"#,
                ModelErrorKind::Filtered,
            ),
            (
                400,
                r#"{"error":{"message":"Your credit balance is too low"}}"#,
                ModelErrorKind::Quota,
            ),
            (
                529,
                r#"{"type":"error","error":{"type":"overloaded_error"}}"#,
                ModelErrorKind::Unavailable,
            ),
            (
                404,
                "Model names are case-sensitive",
                ModelErrorKind::Rejected,
            ),
            (404, "<html>", ModelErrorKind::Rejected),
            (503, "", ModelErrorKind::Unavailable),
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
    fn retry_after_is_kept_and_a_long_one_means_no_quota() {
        let after = |seconds: &str| {
            let headers =
                HeaderMap::from_iter([(reqwest::header::RETRY_AFTER, seconds.parse().unwrap())]);
            let error = Error::from_response(429, &headers, "");
            (error.kind, error.retry_after.map(|wait| wait.as_millis()))
        };
        assert_eq!(after("1.5"), (ModelErrorKind::Unavailable, Some(1500)));
        assert_eq!(after("-1"), (ModelErrorKind::Unavailable, None));
        assert_eq!(after("3600").0, ModelErrorKind::Quota);
    }
}
