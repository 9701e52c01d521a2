//! Calls the Bot API through teloxide, and turns its errors into [`SendError`]s.

use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use teloxide::requests::{JsonRequest, Payload};
use teloxide::{ApiError, Bot, RequestError};

use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::chat::channel::{RefusalKind, SendError};
use crate::config::{ChatId, Platform};

/// Longer than the ten seconds that teloxide sleeps after a server error.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REASON_CHARS: usize = 300;

/// A method of the Bot API, with a lenient type for its result. With teloxide's own types, a sent
/// message with a field that teloxide does not know would look like a failure, and be sent again.
pub trait Method: Send + Sync + 'static {
    const NAME: &str;
    type Output: DeserializeOwned + Send;
}

macro_rules! methods {
    ($($name:ident -> $output:ty),*) => {$(
        pub struct $name;

        impl Method for $name {
            const NAME: &str = stringify!($name);
            type Output = $output;
        }
    )*};
}

methods!(
    GetMe -> super::update::User,
    GetUpdates -> Vec<Value>,
    SendMessage -> super::update::Message,
    EditMessageText -> Value,
    DeleteMessage -> Value,
    GetFile -> Value,
    GetChatMember -> Value,
    GetWebhookInfo -> Value,
    SetWebhook -> Value,
    DeleteWebhook -> Value,
    AnswerCallbackQuery -> Value
);

/// Lets teloxide send untyped arguments for the method `M`.
#[derive(Serialize)]
#[serde(transparent)]
struct Arguments<M>(Value, #[serde(skip)] PhantomData<M>);

impl<M: Method> Payload for Arguments<M> {
    const NAME: &str = M::NAME;
    type Output = M::Output;
}

/// Why a call failed. Polling needs more detail than a [`SendError`] keeps.
#[derive(Debug)]
pub enum CallError {
    TimedOut,
    Request(RequestError),
}

impl CallError {
    /// Whether Telegram answered with an error whose description contains `phrase`.
    pub fn is_api_error_with(&self, phrase: &str) -> bool {
        let Self::Request(RequestError::Api(error)) = self else {
            return false;
        };
        error.to_string().contains(phrase)
    }
}

pub async fn call<M: Method>(
    bot: &Bot,
    arguments: Value,
    timeout: Duration,
) -> Result<M::Output, CallError> {
    let request = JsonRequest::new(bot.clone(), Arguments::<M>(arguments, PhantomData));
    tokio::time::timeout(timeout, request)
        .await
        .map_err(|_| CallError::TimedOut)?
        .map_err(CallError::Request)
}

impl From<CallError> for SendError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::TimedOut => Self::Unknown("timed out".into()),
            CallError::Request(RequestError::RetryAfter(wait)) => Self::RetryAfter(wait.duration()),
            CallError::Request(RequestError::MigrateToChatId(to)) => {
                Self::Moved(ChatId::new(Platform::Telegram, to.0))
            }
            CallError::Request(RequestError::Network(error)) => Self::from_network(&error),
            CallError::Request(RequestError::Api(ApiError::Unknown(description))) => {
                classify(&description)
            }
            CallError::Request(RequestError::Api(error)) => classify(&error.to_string()),
            CallError::Request(_) => Self::Unknown("the answer was not Telegram's".into()),
        }
    }
}

/// Parses the response to a call that was made without teloxide.
pub fn parse_response<T: DeserializeOwned>(body: &[u8]) -> Result<T, SendError> {
    let response: Value = serde_json::from_slice(body).unwrap_or_default();
    let parameters = &response["parameters"];
    if let Some(seconds) = parameters["retry_after"].as_u64() {
        return Err(SendError::RetryAfter(Duration::from_secs(seconds)));
    }
    if let Some(to) = parameters["migrate_to_chat_id"].as_i64() {
        return Err(SendError::Moved(ChatId::new(Platform::Telegram, to)));
    }
    T::deserialize(&response["result"])
        .map_err(|_| classify(response["description"].as_str().unwrap_or("no answer")))
}

/// Classifies an error by its description, since teloxide drops the HTTP status.
fn classify(description: &str) -> SendError {
    let reason = truncate_end(&redact(description), MAX_REASON_CHARS);
    let lower = description.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let refusal = if says(&["too long", "too_long", "too large", "too big"]) {
        RefusalKind::TooLong
    } else if says(&[
        "parse entities",
        "text is empty",
        "must be non-empty",
        "entity",
        "url",
    ]) {
        RefusalKind::Content
    } else if says(&[
        "replied not found",
        "thread not found",
        "topic_closed",
        "topic_deleted",
    ]) {
        RefusalKind::Target
    } else if says(&["kicked", "not a member", "chat not found"]) {
        RefusalKind::NotInChat
    } else if says(&["bad request", "forbidden"]) {
        RefusalKind::Other
    } else if says(&["invalid bot token", "unauthorized"]) {
        RefusalKind::Account
    } else if says(&["too many requests"]) {
        return SendError::Unsent(reason);
    } else {
        return SendError::Unknown(reason);
    };
    SendError::Refused(refusal, reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_classified_by_its_description() {
        let cases = [
            (
                "Bad Request: message is too long",
                Some(RefusalKind::TooLong),
            ),
            ("Bad Request: MESSAGE_TOO_LONG", Some(RefusalKind::TooLong)),
            (
                "Bad Request: can't parse entities: Unsupported start tag \"br\" at byte offset 5",
                Some(RefusalKind::Content),
            ),
            (
                "Bad Request: message thread not found",
                Some(RefusalKind::Target),
            ),
            (
                "Forbidden: bot was kicked from the supergroup chat",
                Some(RefusalKind::NotInChat),
            ),
            (
                "Forbidden: bot was blocked by the user",
                Some(RefusalKind::Other),
            ),
            ("Bad Gateway", None),
        ];
        for (description, refusal) in cases {
            let error: ApiError = serde_json::from_value(description.into()).unwrap();
            let unknown = SendError::Unknown(description.into());
            let expected = refusal.map_or(unknown, |refusal| {
                SendError::Refused(refusal, description.into())
            });
            assert_eq!(
                SendError::from(CallError::Request(RequestError::Api(error))),
                expected
            );
        }
    }
}
