//! Messages as Feishu's REST API gives them.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::api::{ApiResult, BAD_PARAMETER, Request, authenticate, parse_message_id, success};
use super::event::{content_and_mentions, millis};
use super::{app_id, open_id, refuse};
use crate::support::platform_state::{ContentForm, PlatformState, Post, Said};
use crate::support::say::{Form, Say};

pub fn fetch(state: &mut PlatformState, request: &Request, id: &str) -> ApiResult {
    let account = authenticate(state, request)?;
    let number = parse_message_id(id)?;
    let item = match (state.said(number), state.post(number)) {
        (Some(said), _) => said_object(state, account, request, said),
        (_, Some(post)) => {
            let mut item = post_object(state.account_named(post.account).unwrap(), post);
            if post.content.form == ContentForm::Rich
                && !request.has_query("card_msg_content_type", "user_card_content")
            {
                let stub = json!({
                    "title": "",
                    "elements": [[{"tag": "text", "text": "Please upgrade your client"}]],
                });
                item["body"]["content"] = stub.to_string().into();
            }
            item
        }
        _ => return refuse(BAD_PARAMETER, "no such message"),
    };
    let said = state.said(number);
    let forwarded = said.and_then(|said| forwarded_object(state, account, request, said));
    let items: Value = [item].into_iter().chain(forwarded).collect();
    success(json!({"items": items}))
}

pub fn post_object(sender: usize, post: &Post) -> Value {
    let message_type = match post.content.form {
        ContentForm::Rich => "interactive",
        ContentForm::Plain => "text",
    };
    let mut object = json!({
        "message_id": format!("om_{}", post.number),
        "chat_id": post.chat,
        "create_time": millis(SystemTime::now()),
        "msg_type": message_type,
        "deleted": false,
        "sender": {
            "id": app_id(sender),
            "id_type": "app_id",
            "sender_type": "app",
            "tenant_key": "tenant",
        },
        "body": {"content": post.content.raw},
    });
    if let Some(parent) = post.reply_to {
        object["parent_id"] = format!("om_{parent}").into();
    }
    if let Some(topic) = post.topic {
        object["thread_id"] = format!("omt_{topic}").into();
    }
    object
}

fn said_object(state: &PlatformState, account: usize, request: &Request, said: &Said) -> Value {
    let (kind, sender) = if request.has_query("user_id_type", "union_id") {
        ("union_id", format!("on_{}", said.say.by.id))
    } else {
        ("open_id", open_id(account, said.say.by.name))
    };
    let (message_type, mut content, mentions) = content_and_mentions(state, account, said);
    let is_recalled = state.recalled.contains(&said.number);
    if is_recalled {
        content = "This message was recalled".into();
    }
    let flat = |it: &Value| {
        json!({
            "key": it["key"],
            "id": it["id"][kind],
            "id_type": kind,
            "name": it["name"],
        })
    };
    json!({
        "message_id": format!("om_{}", said.number),
        "chat_id": said.chat,
        "create_time": millis(said.say.at),
        "msg_type": message_type,
        "deleted": is_recalled,
        "body": {"content": content},
        "sender": {"id": sender, "id_type": kind, "sender_type": "user", "tenant_key": "tenant"},
        "mentions": mentions.iter().map(flat).collect::<Vec<_>>(),
    })
}

/// The message within a merged forward. It follows its wrapper in the list.
fn forwarded_object(
    state: &PlatformState,
    account: usize,
    request: &Request,
    wrapper: &Said,
) -> Option<Value> {
    let Form::ForwardOf(author) = wrapper.say.form else {
        return None;
    };
    let original = Said {
        number: wrapper.number + 1_000_000,
        chat: "oc_elsewhere".into(),
        say: Say::from(wrapper.say.text.clone()).by(author),
    };
    let mut item = said_object(state, account, request, &original);
    item["upper_message_id"] = format!("om_{}", wrapper.number).into();
    Some(item)
}
