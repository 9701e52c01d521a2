//! What Feishu's REST API can tell about an app. Its subscriptions to events are not among that.

use reqwest::{Client, Method};

use super::api::{Api, BAD_CREDENTIALS};
use super::content::{array, field};
use super::segment;
use crate::chat::channel::{Refusal, SendError};
use crate::chat::inspection::{Fact, Topic};
use crate::config::{Account, ChatId};

const ENABLED: i64 = 2;
const GRANTED: i64 = 1;
const NOT_A_MEMBER: [i64; 2] = [232011, 232009];
const MISSING_SCOPE: [i64; 1] = [99991672];
/// An address that is not allowed, and a spent monthly quota.
const BARRED: [i64; 2] = [99991401, 99991403];
const MAX_CHAT_PAGES: usize = 10;

// In each row, the scope to ask for and then those that do as well.
const NEEDED: [&[&str]; 3] = [
    &["im:message:send_as_bot", "im:message"],
    &["im:message.p2p_msg:readonly", "im:message.p2p_msg"],
    &[
        "im:message.group_msg",
        "im:message.group_msg:readonly",
        "im:message.group_msg.include_bot:read",
    ],
];
const USEFUL: [&[&str]; 3] = [
    &["im:message:readonly", "im:message"],
    &["im:chat.members:read", "im:chat:readonly", "im:chat"],
    &["im:resource", "im:resource:upload"],
];

pub async fn facts(account: &Account, client: Client, groups: &[ChatId]) -> Vec<Fact> {
    let api = Api::new(account, client);
    let mut facts = match api.call(Method::GET, "bot/v3/info", &[], None).await {
        Ok(reply) => {
            let (name, status) = (
                field(&reply["bot"], "app_name"),
                &reply["bot"]["activate_status"],
            );
            let state = match *status == ENABLED {
                true => Fact::Published,
                false => Fact::Unpublished(format!("activate_status {status}")),
            };
            vec![Fact::SignedIn(name.unwrap_or_default().into()), state]
        }
        Err(error) if has_code(&error, &BARRED) => return vec![Fact::Barred(error.to_string())],
        Err(error) if has_code(&error, &BAD_CREDENTIALS) => {
            return vec![Fact::BadCredentials(error.to_string())];
        }
        Err(SendError::Refused(Refusal::Account, reason)) => {
            return vec![Fact::BadCredentials(reason)];
        }
        Err(SendError::Refused(_, reason)) => {
            vec![Fact::SignedIn(String::new()), Fact::Unpublished(reason)]
        }
        Err(error) => return vec![Fact::Unreachable(error.to_string())],
    };
    facts.push(
        scopes(&api)
            .await
            .unwrap_or_else(|reason| Fact::Unknown(Topic::Scopes, reason)),
    );
    for chat in groups {
        facts.push(match is_member(&api, chat).await {
            Ok(true) => Fact::Member(chat.clone()),
            Ok(false) => Fact::Absent(chat.clone()),
            Err(error) => Fact::Unknown(Topic::Membership(chat.clone()), error.to_string()),
        });
    }
    facts
}

fn has_code(error: &SendError, codes: &[i64]) -> bool {
    codes
        .iter()
        .any(|code| error.to_string().starts_with(&format!("Feishu {code}:")))
}

async fn scopes(api: &Api) -> Result<Fact, String> {
    let reply = api
        .call(Method::GET, "application/v6/scopes", &[], None)
        .await
        .map_err(|error| error.to_string())?;
    let listed = reply["data"]["scopes"]
        .as_array()
        .ok_or("the answer lists no scopes")?;
    let granted = listed
        .iter()
        .filter(|scope| scope["grant_status"] == GRANTED && scope["scope_type"] != "user");
    let granted: Vec<_> = granted
        .filter_map(|scope| field(scope, "scope_name"))
        .collect();
    let lacking = |rows: [&[&'static str]; 3]| {
        rows.iter()
            .filter(|row| !row.iter().any(|scope| granted.contains(scope)))
            .map(|row| row[0])
            .collect()
    };
    Ok(Fact::Scopes {
        lacks_needed: lacking(NEEDED),
        lacks_useful: lacking(USEFUL),
    })
}

/// Two calls can tell, and each needs a scope of its own.
async fn is_member(api: &Api, chat: &ChatId) -> Result<bool, SendError> {
    let path = format!("im/v1/chats/{}/members", segment(&chat.1));
    match api
        .call(Method::GET, &path, &[("page_size", "1")], None)
        .await
    {
        Ok(_) => return Ok(true),
        Err(error) if has_code(&error, &NOT_A_MEMBER) => return Ok(false),
        Err(error) if !has_code(&error, &MISSING_SCOPE) => return Err(error),
        Err(_) => {}
    }
    let mut token = String::new();
    for _ in 0..MAX_CHAT_PAGES {
        let mut query = vec![("page_size", "100")];
        query.extend((!token.is_empty()).then_some(("page_token", token.as_str())));
        let page = &api.call(Method::GET, "im/v1/chats", &query, None).await?["data"];
        let is_listed = array(&page["items"])
            .iter()
            .any(|item| item["chat_id"] == *chat.1);
        match field(page, "page_token").filter(|_| !is_listed && page["has_more"] == true) {
            Some(next) => token = next.into(),
            None => return Ok(is_listed),
        }
    }
    Err(SendError::Unsent("the app is in over 1,000 groups".into()))
}
