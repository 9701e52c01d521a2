//! The ways in which a call to a forge fails.

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;

use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::host::git;

const MAX_MESSAGE_CHARS: usize = 300;
/// How long to wait if a forge that limits the rate does not say.
const DEFAULT_WAIT_SECONDS: i64 = 60;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the forge does not accept the token, which is wrong or has expired")]
    BadToken,
    #[error("the token is not allowed to do this ({0})")]
    Forbidden(String),
    #[error("it does not exist, or the token's account cannot see it")]
    NotFound,
    #[error("the forge limits the rate of calls, for another {seconds} s")]
    RateLimited { seconds: i64 },
    #[error("the forge cannot be reached ({0})")]
    Unreachable(String),
    #[error("the forge answered {status} ({message})")]
    Refused { status: u16, message: String },
    #[error("the answer is not that of the forge's API ({0})")]
    Malformed(String),
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("{0}")]
    Git(String),
}

impl From<git::Error> for Error {
    fn from(error: git::Error) -> Self {
        let message = error.to_string();
        let is_refusal = message.contains("returned error: 40");
        if message.contains("unable to access") && !is_refusal {
            return Self::Unreachable(message);
        }
        Self::Git(message)
    }
}

impl Error {
    /// Whether the same call may work later, with nobody's help.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::RateLimited { .. } | Self::Unreachable(_) => true,
            Self::Refused { status, .. } => *status >= 500,
            _ => false,
        }
    }

    /// Reads an answer that is not a success. `now` is in seconds since 1970.
    pub(super) fn of_answer(
        status: StatusCode,
        headers: &HeaderMap,
        body: &[u8],
        now: i64,
    ) -> Self {
        let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
        let is_spent = number("x-ratelimit-remaining") == Some(0);
        let reset = number("x-ratelimit-reset").filter(|_| is_spent);
        let wait = number(RETRY_AFTER.as_str()).or(reset.map(|at| at.saturating_sub(now)));
        let message = message_in(body);
        // GitHub's secondary limits may show only in the message.
        let is_limited = wait.is_some() || message.contains("rate limit");

        match status.as_u16() {
            401 => Self::BadToken,
            403 if !is_limited => Self::Forbidden(message),
            403 | 429 => Self::RateLimited {
                seconds: wait.unwrap_or(DEFAULT_WAIT_SECONDS).max(1),
            },
            404 => Self::NotFound,
            status => Self::Refused { status, message },
        }
    }
}

/// A page that is not JSON, such as a proxy's, gives none.
fn message_in(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let mut fields = ["message", "error_description", "error"].into_iter();
    let mut message = match fields.find_map(|field| json.get(field)) {
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
        None => "no reason given".into(),
    };
    // GitHub's message is only "Validation Failed".
    for detail in json["errors"].as_array().into_iter().flatten() {
        let text = detail.as_str().or(detail["message"].as_str());
        message += &format!(": {}", text.unwrap_or(&detail.to_string()));
    }
    truncate_end(&redact(&message), MAX_MESSAGE_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refusal_is_told_apart() {
        let limited = |seconds| Error::RateLimited { seconds };
        let forbidden = |message: &str| Error::Forbidden(message.into());
        let refused = |status, message: &str| Error::Refused {
            status,
            message: message.into(),
        };
        let spent = "x-ratelimit-remaining=0 x-ratelimit-reset=1090";
        let unspent = "x-ratelimit-remaining=9 x-ratelimit-reset=1090";
        let cases = [
            (401, "", "{}", Error::BadToken),
            (404, spent, "{}", Error::NotFound),
            (403, unspent, r#"{"message":"no"}"#, forbidden("no")),
            (403, "", r#"{"error":"scope"}"#, forbidden("scope")),
            (403, spent, "{}", limited(90)),
            (403, "retry-after=7", "{}", limited(7)),
            (403, "", r#"{"message":"a rate limit"}"#, limited(60)),
            (429, "", "Retry later", limited(60)),
            (409, "", r#"{"message":["a"]}"#, refused(409, r#"["a"]"#)),
            (
                422,
                "",
                r#"{"message":"a","errors":["b",{"message":"c"}]}"#,
                refused(422, "a: b: c"),
            ),
            (502, "", "<html>", refused(502, "no reason given")),
        ];
        for (status, header_list, body, expected) in cases {
            let mut headers = HeaderMap::new();
            for (name, value) in header_list.split(' ').filter_map(|it| it.split_once('=')) {
                headers.insert(name, value.parse().unwrap());
            }
            let status = StatusCode::from_u16(status).unwrap();
            let error = Error::of_answer(status, &headers, body.as_bytes(), 1000);
            assert_eq!(error, expected);
        }
    }
}
