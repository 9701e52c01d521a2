//! Calls through teloxide, and what each of its errors asks of us.

use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use teloxide::requests::{JsonRequest, Payload};
use teloxide::{ApiError, Bot, RequestError};

use crate::base::secret::redact;
use crate::base::text::head;
use crate::chat::channel::{Refusal, SendError};
use crate::config::{ChatId, Platform};

/// Longer than the ten seconds that teloxide sleeps after a server error.
pub const TIMEOUT: Duration = Duration::from_secs(20);

/// A method whose answer is read leniently. With teloxide's own types, a message that was sent but
/// holds something newer than they are would look like a failure, and be sent again.
pub trait Method: Send + Sync + 'static {
    const NAME: &str;
    type Answer: DeserializeOwned + Send;
}

macro_rules! methods {
    ($($name:ident -> $answer:ty),*) => {$(
        pub struct $name;

        impl Method for $name {
            const NAME: &str = stringify!($name);
            type Answer = $answer;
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
    GetWebhookInfo -> Value,
    SetWebhook -> Value,
    DeleteWebhook -> Value,
    AnswerCallbackQuery -> Value
);

#[derive(Serialize)]
#[serde(transparent)]
struct Call<M>(Value, #[serde(skip)] PhantomData<M>);

impl<M: Method> Payload for Call<M> {
    const NAME: &str = M::NAME;
    type Output = M::Answer;
}

#[derive(Debug)]
pub enum Failure {
    TimedOut,
    Request(RequestError),
}

pub async fn call<M: Method>(
    bot: &Bot,
    arguments: Value,
    limit: Duration,
) -> Result<M::Answer, Failure> {
    let request = JsonRequest::new(bot.clone(), Call::<M>(arguments, PhantomData));
    tokio::time::timeout(limit, request)
        .await
        .map_err(|_| Failure::TimedOut)?
        .map_err(Failure::Request)
}

impl From<Failure> for SendError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::TimedOut => Self::Unknown("timed out".into()),
            Failure::Request(RequestError::RetryAfter(wait)) => Self::RetryAfter(wait.duration()),
            Failure::Request(RequestError::MigrateToChatId(to)) => {
                Self::Moved(ChatId::new(Platform::Telegram, to.0))
            }
            Failure::Request(RequestError::Network(error)) => Self::from_network(&error),
            Failure::Request(RequestError::Api(ApiError::Unknown(description))) => {
                judge(&description)
            }
            Failure::Request(RequestError::Api(error)) => judge(&error.to_string()),
            Failure::Request(_) => Self::Unknown("the answer was not Telegram's".into()),
        }
    }
}

/// The answer to a call that was made without teloxide.
pub fn read_answer<T: DeserializeOwned>(body: &[u8]) -> Result<T, SendError> {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let parameters = &answer["parameters"];
    match (
        parameters["retry_after"].as_u64(),
        parameters["migrate_to_chat_id"].as_i64(),
    ) {
        (Some(seconds), _) => Err(SendError::RetryAfter(Duration::from_secs(seconds))),
        (_, Some(to)) => Err(SendError::Moved(ChatId::new(Platform::Telegram, to))),
        _ => T::deserialize(&answer["result"])
            .map_err(|_| judge(answer["description"].as_str().unwrap_or("no answer"))),
    }
}

/// teloxide drops the status, so the description is all there is.
fn judge(description: &str) -> SendError {
    let (reason, lower) = (head(&redact(description), 300), description.to_lowercase());
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let refusal = if says(&["too long", "too_long", "too large", "too big"]) {
        Refusal::TooLong
    } else if says(&[
        "parse entities",
        "text is empty",
        "must be non-empty",
        "entity",
        "url",
    ]) {
        Refusal::Content
    } else if says(&[
        "replied not found",
        "thread not found",
        "topic_closed",
        "topic_deleted",
    ]) {
        Refusal::Target
    } else if says(&["kicked", "not a member", "chat not found"]) {
        Refusal::NotInChat
    } else if says(&["bad request", "forbidden"]) {
        Refusal::Other
    } else if says(&["invalid bot token", "unauthorized"]) {
        Refusal::Account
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
    fn a_refusal_is_judged_by_its_description() {
        let cases = [
            ("Bad Request: message is too long", Some(Refusal::TooLong)),
            ("Bad Request: MESSAGE_TOO_LONG", Some(Refusal::TooLong)),
            (
                "Bad Request: can't parse entities: Unsupported start tag \"br\" at byte offset 5",
                Some(Refusal::Content),
            ),
            (
                "Bad Request: message thread not found",
                Some(Refusal::Target),
            ),
            (
                "Forbidden: bot was kicked from the supergroup chat",
                Some(Refusal::NotInChat),
            ),
            (
                "Forbidden: bot was blocked by the user",
                Some(Refusal::Other),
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
                SendError::from(Failure::Request(RequestError::Api(error))),
                expected
            );
        }
    }
}
