//! Checks a bot's token, groups, privacy mode and webhook. It never calls `getUpdates`, which would
//! end a running gateway's poll.

use reqwest::Client;
use serde_json::{Value, json};

use super::api::{GetChatMember, GetWebhookInfo, Method};
use super::{Telegram, numeric_id};
use crate::chat::account_fact::{AccountCheck, AccountFact};
use crate::chat::channel::{RefusalKind, SendError};
use crate::config::{Account, ChatId};

/// Like `api::GetMe`, but with all the fields of the response.
struct GetMeAsJson;

impl Method for GetMeAsJson {
    const NAME: &str = "GetMe";
    type Output = Value;
}

pub async fn facts(account: &Account, client: Client, groups: &[ChatId]) -> Vec<AccountFact> {
    let telegram = Telegram::new(account, client);
    let me = match telegram
        .call::<GetMeAsJson>(json!({}))
        .await
        .map_err(SendError::from)
    {
        Ok(me) => me,
        Err(SendError::Refused(_, reason)) => return vec![AccountFact::BadCredentials(reason)],
        Err(error) => return vec![AccountFact::Unreachable(error.to_string())],
    };
    let username = me["username"].as_str().unwrap_or_default();
    let mut facts = vec![AccountFact::SignedIn(format!("@{username}"))];

    let mut admin_groups = 0;
    for chat in groups {
        let membership = match get_member(&telegram, chat, &me["id"]).await {
            Err(SendError::Moved(to)) => get_member(&telegram, &to, &me["id"]).await,
            result => result,
        };
        let fact = match membership {
            Ok(member) if has_left(&member) => AccountFact::Absent(chat.clone()),
            Ok(member) => {
                if member["status"] == "administrator" {
                    admin_groups += 1;
                }
                AccountFact::Member(chat.clone())
            }
            Err(SendError::Refused(RefusalKind::NotInChat, _)) => AccountFact::Absent(chat.clone()),
            Err(error) => {
                AccountFact::Unknown(AccountCheck::Membership(chat.clone()), error.to_string())
            }
        };
        facts.push(fact);
    }

    let privacy = if me["can_read_all_group_messages"] == true {
        AccountFact::PrivacyOff
    } else if admin_groups > 0 && admin_groups == groups.len() {
        AccountFact::AdminEverywhere
    } else {
        AccountFact::PrivacyOn
    };
    facts.push(privacy);

    if account.webhook.is_none() {
        match has_webhook(&telegram).await {
            Ok(true) => facts.push(AccountFact::Webhook),
            Ok(false) => {}
            Err(error) => facts.push(AccountFact::Unknown(
                AccountCheck::Webhook,
                error.to_string(),
            )),
        }
    }
    facts
}

async fn get_member(
    telegram: &Telegram,
    chat: &ChatId,
    user_id: &Value,
) -> Result<Value, SendError> {
    let arguments = json!({"chat_id": numeric_id(chat.raw()), "user_id": user_id});
    Ok(telegram.call::<GetChatMember>(arguments).await?)
}

async fn has_webhook(telegram: &Telegram) -> Result<bool, SendError> {
    let info = telegram.call::<GetWebhookInfo>(json!({})).await?;
    Ok(info["url"].as_str().is_some_and(|url| !url.is_empty()))
}

fn has_left(member: &Value) -> bool {
    member["status"] == "left" || member["status"] == "kicked" || member["is_member"] == false
}
