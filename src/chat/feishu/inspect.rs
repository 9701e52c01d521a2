//! Checks an app's credentials, scopes and groups through the REST API. The API cannot tell which
//! events the app subscribes to.

use reqwest::Client;
use serde_json::Value;

use super::api::{Api, BAD_CREDENTIALS, MISSING_SCOPE, has_code};
use super::content::field;
use super::{documents, members_path};
use crate::chat::account_fact::{AccountCheck, AccountFact, GROUP_MESSAGES_SCOPE};
use crate::chat::channel::{RefusalKind, SendError};
use crate::config::{Account, ChatId};

const ACTIVATE_STATUS_ENABLED: i64 = 2;
const GRANT_STATUS_GRANTED: i64 = 1;
const MAX_CHAT_PAGES: usize = 10;

// Error codes.
const NOT_A_MEMBER: [i64; 2] = [232011, 232009];
/// An IP address that is not allowed, and a spent monthly quota.
const BARRED: [i64; 2] = [99991401, 99991403];

// Any scope of a row will do. The first is the one to recommend.
const NEEDED_SCOPES: [&[&str]; 3] = [
    &["im:message:send_as_bot", "im:message"],
    &["im:message.p2p_msg:readonly", "im:message.p2p_msg"],
    &[
        GROUP_MESSAGES_SCOPE,
        "im:message.group_msg:readonly",
        "im:message.group_msg.include_bot:read",
    ],
];
const USEFUL_SCOPES: [&[&str]; 3] = [
    &["im:message:readonly", "im:message"],
    &["im:chat.members:read", "im:chat:readonly", "im:chat"],
    &["im:resource", "im:resource:upload"],
];
const DOCUMENT_SCOPES: [&[&str]; 3] = [
    &[
        documents::TEXT_SCOPE,
        "docx:document:readonly",
        "docx:document",
    ],
    &[documents::WIKI_SCOPE, "wiki:wiki:readonly", "wiki:wiki"],
    &[
        documents::SHEET_SCOPE,
        "sheets:spreadsheet",
        "sheets:spreadsheet:read",
    ],
];

pub async fn facts(account: &Account, client: Client, groups: &[ChatId]) -> Vec<AccountFact> {
    let api = Api::new(account, client);
    let mut facts = match api.get("bot/v3/info", &[]).await {
        Ok(reply) => bot_facts(&reply["bot"]),
        Err(error) if has_code(&error, &BARRED) => {
            return vec![AccountFact::Barred(error.to_string())];
        }
        Err(error) if has_code(&error, &BAD_CREDENTIALS) => {
            return vec![AccountFact::BadCredentials(error.to_string())];
        }
        Err(SendError::Refused(RefusalKind::Account, reason)) => {
            return vec![AccountFact::BadCredentials(reason)];
        }
        Err(SendError::Refused(_, reason)) => {
            vec![
                AccountFact::SignedIn(String::new()),
                AccountFact::Unpublished(reason),
            ]
        }
        Err(error) => return vec![AccountFact::Unreachable(error.to_string())],
    };

    let scopes = check_scopes(&api).await;
    facts.push(scopes.unwrap_or_else(|reason| AccountFact::Unknown(AccountCheck::Scopes, reason)));
    for chat in groups {
        facts.push(match is_member(&api, chat).await {
            Ok(true) => AccountFact::Member(chat.clone()),
            Ok(false) => AccountFact::Absent(chat.clone()),
            Err(error) => {
                AccountFact::Unknown(AccountCheck::Membership(chat.clone()), error.to_string())
            }
        });
    }
    facts
}

fn bot_facts(bot: &Value) -> Vec<AccountFact> {
    let name = field(bot, "app_name").unwrap_or_default();
    let status = &bot["activate_status"];
    let publication = if *status == ACTIVATE_STATUS_ENABLED {
        AccountFact::Published
    } else {
        AccountFact::Unpublished(format!("activate_status {status}"))
    };
    vec![AccountFact::SignedIn(name.into()), publication]
}

async fn check_scopes(api: &Api) -> Result<AccountFact, String> {
    let reply = api
        .get("application/v6/scopes", &[])
        .await
        .map_err(|error| error.to_string())?;
    let listed = reply["data"]["scopes"]
        .as_array()
        .ok_or("the answer lists no scopes")?;
    let granted: Vec<_> = listed
        .iter()
        .filter(|scope| {
            scope["grant_status"] == GRANT_STATUS_GRANTED && scope["scope_type"] != "user"
        })
        .filter_map(|scope| field(scope, "scope_name"))
        .collect();
    Ok(AccountFact::Scopes {
        lacks_needed: missing_scopes(&NEEDED_SCOPES, &granted),
        lacks_useful: missing_scopes(&USEFUL_SCOPES, &granted),
        lacks_for_documents: missing_scopes(&DOCUMENT_SCOPES, &granted),
    })
}

fn missing_scopes(rows: &[&[&'static str]], granted: &[&str]) -> Vec<&'static str> {
    rows.iter()
        .filter(|row| !row.iter().any(|scope| granted.contains(scope)))
        .map(|row| row[0])
        .collect()
}

/// Asks for the chat's members or, if the app lacks the scope for that, for the app's chats.
async fn is_member(api: &Api, chat: &ChatId) -> Result<bool, SendError> {
    match api.get(&members_path(chat), &[("page_size", "1")]).await {
        Ok(_) => Ok(true),
        Err(error) if has_code(&error, &NOT_A_MEMBER) => Ok(false),
        Err(error) if has_code(&error, &MISSING_SCOPE) => is_in_chat_list(api, chat).await,
        Err(error) => Err(error),
    }
}

async fn is_in_chat_list(api: &Api, chat: &ChatId) -> Result<bool, SendError> {
    let mut page_token = None;
    for _ in 0..MAX_CHAT_PAGES {
        let page = api
            .get_page("im/v1/chats", &[], page_token.as_deref())
            .await?;
        if page.items.iter().any(|item| item["chat_id"] == chat.raw()) {
            return Ok(true);
        }
        page_token = page.next_token;
        if page_token.is_none() {
            return Ok(false);
        }
    }
    Err(SendError::Unsent("the app is in over 1,000 groups".into()))
}
