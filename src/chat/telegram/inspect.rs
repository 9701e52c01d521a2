//! What Telegram can tell about a bot without `getUpdates`, which would end a running gateway's
//! poll.

use reqwest::Client;
use serde_json::{Value, json};

use super::api::{Method, TIMEOUT, call};
use super::{Telegram, number};
use crate::chat::channel::{Refusal, SendError};
use crate::chat::inspection::{Fact, Topic};
use crate::config::{Account, ChatId};

macro_rules! questions {
    ($($name:ident),*) => {$(
        struct $name;

        impl Method for $name {
            const NAME: &str = stringify!($name);
            type Answer = Value;
        }
    )*};
}

questions!(GetMe, GetChatMember, GetWebhookInfo);

pub async fn facts(account: &Account, client: Client, groups: &[ChatId]) -> Vec<Fact> {
    let telegram = Telegram::new(account, client);
    let me = match ask::<GetMe>(&telegram, json!({})).await {
        Ok(me) => me,
        Err(SendError::Refused(_, reason)) => return vec![Fact::BadCredentials(reason)],
        Err(error) => return vec![Fact::Unreachable(error.to_string())],
    };
    let mut facts = vec![Fact::SignedIn(format!(
        "@{}",
        me["username"].as_str().unwrap_or_default()
    ))];
    let mut admin_of = 0;
    for chat in groups {
        let asking = async |chat: &ChatId| {
            ask::<GetChatMember>(
                &telegram,
                json!({"chat_id": number(&chat.1), "user_id": me["id"]}),
            )
            .await
        };
        let answer = match asking(chat).await {
            Err(SendError::Moved(to)) => asking(&to).await,
            answer => answer,
        };
        facts.push(match answer {
            Ok(member) if has_left(&member) => Fact::Absent(chat.clone()),
            Ok(member) => {
                admin_of += usize::from(member["status"] == "administrator");
                Fact::Member(chat.clone())
            }
            Err(SendError::Refused(Refusal::NotInChat, _)) => Fact::Absent(chat.clone()),
            Err(error) => Fact::Unknown(Topic::Membership(chat.clone()), error.to_string()),
        });
    }
    facts.push(match me["can_read_all_group_messages"] == true {
        true => Fact::PrivacyOff,
        false if admin_of > 0 && admin_of == groups.len() => Fact::AdminEverywhere,
        false => Fact::PrivacyOn,
    });
    if account.webhook.is_some() {
        return facts;
    }
    match ask::<GetWebhookInfo>(&telegram, json!({})).await {
        Ok(webhook) => facts.extend(
            webhook["url"]
                .as_str()
                .filter(|url| !url.is_empty())
                .map(|_| Fact::Webhook),
        ),
        Err(error) => facts.push(Fact::Unknown(Topic::Webhook, error.to_string())),
    }
    facts
}

async fn ask<M: Method<Answer = Value>>(
    telegram: &Telegram,
    arguments: Value,
) -> Result<Value, SendError> {
    Ok(call::<M>(&telegram.bot, arguments, TIMEOUT).await?)
}

fn has_left(member: &Value) -> bool {
    member["status"] == "left" || member["status"] == "kicked" || member["is_member"] == false
}
