//! Feishu's REST API.

use std::{
    collections::HashMap,
    time::{Duration, Instant, SystemTime},
};

use axum::{
    Json,
    extract::{Query, State},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    OTHER_GROUP, Refusal, app_id, app_name, app_secret, card, client_config,
    event::{content_and_mentions, millis},
    open_id, refuse, socket,
};
use crate::support::{
    form::Body,
    markup::at_targets,
    say::{Attached, PEOPLE},
    server::hang_up,
    watched::Watched,
    wire::{Call, Content, Effect, Form, Post, Said, Wire},
};

const TOO_FAST: u32 = 230_020;
const BAD_TOKEN: u32 = 99_991_663;
const BAD_PARAMETER: u32 = 230_001;
const NO_SCOPE: u32 = 99_991_672;
const NOT_A_MEMBER: u32 = 232_011;
const SENDS_PER_SECOND: usize = 5;
const SCOPES: &str = "im:message:send_as_bot im:message:readonly im:message.p2p_msg:readonly \
                      im:message.group_msg im:message.group_at_msg:readonly im:chat.members:read \
                      im:chat:read im:resource";

struct Request {
    query: HashMap<String, String>,
    token: Option<usize>,
    body: Value,
    size: usize,
    file: Option<(String, Attached)>,
}

impl Request {
    fn asks(&self, key: &str, value: &str) -> bool {
        self.query.get(key).is_some_and(|given| given == value)
    }
}

type Answer = Result<Value, Refusal>;
type Endpoint = fn(&mut Wire, &Request, &str) -> Answer;

pub async fn handle(
    State(wire): State<Watched<Wire>>,
    Query(query): Query<HashMap<String, String>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    Body { text, fields, file }: Body,
) -> Response {
    let token = headers
        .get("authorization")
        .and_then(|it| it.to_str().ok()?.strip_prefix("Bearer t-")?.parse().ok());
    let request = Request {
        query,
        token,
        size: text.len(),
        body: fields,
        file,
    };
    let path: Vec<_> = uri.path().split('/').skip(1).collect();
    if let ["open-apis", "im", "v1", "messages", id, "resources", key] = path[..] {
        return match wire.update(|wire| resource(wire, &request, id, key)) {
            Ok(bytes) => ([("content-type", "application/octet-stream")], bytes).into_response(),
            Err(Refusal { code, message }) => (
                StatusCode::BAD_REQUEST,
                Json(json!({"code": code, "msg": message})),
            )
                .into_response(),
        };
    }
    let (call, endpoint, id): (_, Endpoint, _) = match (method.as_str(), &path[..]) {
        ("POST", ["callback", "ws", "endpoint"]) => (Call::Connect, bootstrap, ""),
        ("POST", ["open-apis", "auth", "v3", "tenant_access_token", "internal"]) => {
            (Call::Login, login, "")
        }
        ("GET", ["open-apis", "bot", "v3", "info"]) => (Call::Other, bot_info, ""),
        ("POST", ["open-apis", "im", "v1", "messages"]) => (Call::Send, create, ""),
        ("POST", ["open-apis", "im", "v1", "messages", id, "reply"]) => (Call::Send, reply, *id),
        ("POST", ["open-apis", "im", "v1", "files"]) => (Call::Other, upload, "file"),
        ("POST", ["open-apis", "im", "v1", "images"]) => (Call::Other, upload, "image"),
        ("PATCH", ["open-apis", "im", "v1", "messages", id]) => (Call::Edit, patch, *id),
        ("DELETE", ["open-apis", "im", "v1", "messages", id]) => (Call::Other, recall, *id),
        ("GET", ["open-apis", "im", "v1", "messages", id]) => (Call::Fetch, fetch, *id),
        ("GET", ["open-apis", "im", "v1", "chats", id, "members"]) => (Call::Members, members, *id),
        ("GET", ["open-apis", "im", "v1", "chats"]) => (Call::Other, chats, ""),
        ("GET", ["open-apis", "application", "v6", "scopes"]) => (Call::Other, scopes, ""),
        _ => (Call::Other, |_, _, _| refuse(404, "no such endpoint"), ""),
    };
    wire.update(|wire| {
        let effect = wire.attempt(call, format!("{uri} {text}"));
        let (status, body) = match &effect {
            Some(Effect::HangUp) => return hang_up(),
            Some(Effect::Answer(status, body)) => (*status, body.clone()),
            Some(Effect::LoseAnswer) | None => match endpoint(wire, &request, id) {
                Ok(body) => (200, body),
                Err(Refusal { code, message }) => {
                    // Even a careful client meets these.
                    if ![TOO_FAST, BAD_TOKEN, NO_SCOPE, NOT_A_MEMBER].contains(&code) {
                        wire.refusals
                            .push(format!("{method} {uri}: {code} {message}"));
                    }
                    (400, json!({"code": code, "msg": message}))
                }
            },
        };
        if matches!(effect, Some(Effect::LoseAnswer)) {
            return hang_up();
        }
        (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
    })
}

fn data(data: Value) -> Answer {
    Ok(json!({"code": 0, "msg": "success", "data": data}))
}

fn account_with(wire: &Wire, id: &Value, secret: &Value) -> Option<usize> {
    (0..wire.accounts.len())
        .find(|&account| *id == app_id(account) && *secret == app_secret(account))
}

fn bootstrap(wire: &mut Wire, request: &Request, _: &str) -> Answer {
    match account_with(wire, &request.body["AppID"], &request.body["AppSecret"]) {
        Some(account) => {
            data(json!({"URL": socket::url(wire, account), "ClientConfig": client_config(wire)}))
        }
        None => Ok(json!({"code": 1_000_040_345, "msg": "app_id or app_secret is invalid"})),
    }
}

fn login(wire: &mut Wire, request: &Request, _: &str) -> Answer {
    let Some(account) = account_with(wire, &request.body["app_id"], &request.body["app_secret"])
    else {
        return Ok(json!({"code": 10_014, "msg": "app secret invalid"}));
    };
    let token = format!("t-{}", wire.tokens.len());
    wire.tokens
        .push((account, Instant::now() + wire.token_life));
    Ok(
        json!({"code": 0, "msg": "ok", "tenant_access_token": token, "expire": wire.token_life.as_secs()}),
    )
}

fn caller(wire: &mut Wire, request: &Request) -> Result<usize, Refusal> {
    match request.token.and_then(|token| wire.tokens.get(token)) {
        Some(&(account, end)) if Instant::now() < end => Ok(account),
        Some(_) => {
            wire.attempt(Call::Expired, String::new());
            refuse(BAD_TOKEN, "Invalid access token for authorization")
        }
        None => refuse(99_991_661, "Missing access token for authorization"),
    }
}

fn bot_info(wire: &mut Wire, request: &Request, _: &str) -> Answer {
    let account = caller(wire, request)?;
    let open_id = open_id(account, wire.accounts[account].name);
    let status = if wire.accounts[account].is_unpublished {
        0
    } else {
        2
    };
    let bot = json!({"activate_status": status, "app_name": app_name(account), "avatar_url": "", "open_id": open_id});
    Ok(json!({"code": 0, "msg": "ok", "bot": bot}))
}

fn create(wire: &mut Wire, request: &Request, _: &str) -> Answer {
    let id = request.body["receive_id"].as_str().unwrap_or_default();
    let chat = match id.strip_prefix("on_") {
        Some(person) if request.asks("receive_id_type", "union_id") => {
            format!("oc_direct_{person}")
        }
        None if request.asks("receive_id_type", "chat_id") => id.into(),
        _ => return refuse(230_034, "The receive_id is invalid"),
    };
    send(wire, request, (chat, None), None)
}

fn upload(wire: &mut Wire, request: &Request, kind: &str) -> Answer {
    let (account, fields) = (caller(wire, request)?, &request.body);
    let name = fields["file_name"].as_str().map(String::from);
    let described = if kind == "file" {
        name.is_some() && fields["file_type"] == "stream"
    } else {
        fields["image_type"] == "message"
    };
    let Some((_, file)) = request
        .file
        .as_ref()
        .filter(|(field, file)| described && field == kind && !file.bytes.is_empty())
    else {
        return refuse(234_001, "Invalid request param");
    };
    wire.uploads.push((
        account,
        Attached {
            name,
            bytes: file.bytes.clone(),
        },
    ));
    data(json!({format!("{kind}_key"): format!("{kind}_{}", wire.uploads.len() - 1)}))
}

fn resource(wire: &mut Wire, request: &Request, id: &str, key: &str) -> Result<Vec<u8>, Refusal> {
    caller(wire, request)?;
    let number = number(id)?;
    let file = wire
        .said(number)
        .and_then(|said| said.say.file.as_ref())
        .filter(|_| key == format!("key_{number}"));
    match file
        .filter(|file| request.asks("type", if file.name.is_some() { "file" } else { "image" }))
    {
        Some(file) => Ok(file.bytes.clone()),
        None => refuse(234_003, "File not in msg"),
    }
}

/// Only the app that uploaded a file can send it.
fn uploaded(
    wire: &Wire,
    account: usize,
    request: &Request,
    kind: &str,
) -> Result<Content, Refusal> {
    let content: Value = serde_json::from_str(request.body["content"].as_str().unwrap_or_default())
        .unwrap_or_default();
    let index = content[format!("{kind}_key")]
        .as_str()
        .and_then(|key| key.strip_prefix(&format!("{kind}_"))?.parse::<usize>().ok());
    match index
        .and_then(|index| wire.uploads.get(index))
        .filter(|(owner, _)| *owner == account)
    {
        Some((_, file)) => Ok(Content::of_file(file.clone())),
        None => refuse(230_017, "Bot is NOT the owner of the resource"),
    }
}

fn reply(wire: &mut Wire, request: &Request, id: &str) -> Answer {
    let parent = number(id)?;
    let Some((chat, topic)) = wire.place_of(parent) else {
        return refuse(BAD_PARAMETER, "no such message");
    };
    let opened = (request.body["reply_in_thread"] == true).then_some(parent);
    send(wire, request, (chat, topic.or(opened)), Some(parent))
}

fn send(
    wire: &mut Wire,
    request: &Request,
    place: (String, Option<u64>),
    reply_to: Option<u64>,
) -> Answer {
    let account = caller(wire, request)?;
    let chat = &place.0;
    if !(groups(wire, account).contains(&chat.as_str())
        || chat.starts_with("oc_direct_") && account == 0)
    {
        return refuse(230_002, "Bot can NOT be out of the chat");
    }
    let uuid = request.body["uuid"].as_str();
    if uuid.is_some_and(|uuid| uuid.len() > 50) {
        return refuse(99_992_402, "field validation failed: uuid");
    }
    let repeats =
        |post: &&Post| post.account == wire.accounts[account].name && post.uuid.as_deref() == uuid;
    if let Some(first) = uuid.and_then(|_| wire.posts.iter().find(repeats)) {
        return data(post_object(account, first));
    }
    let content = match request.body["msg_type"].as_str().unwrap_or_default() {
        kind @ ("file" | "image") => uploaded(wire, account, request, kind)?,
        kind => content(account, request, kind)?,
    };
    let recent = wire
        .posts
        .iter()
        .filter(|post| post.chat == *chat && post.sent.elapsed() < Duration::from_secs(1));
    if wire.enforces_rates && recent.count() >= SENDS_PER_SECOND {
        return refuse(TOO_FAST, "This operation triggers the frequency limit");
    }
    let post = wire.publish(account, place, reply_to, content);
    post.uuid = uuid.map(Into::into);
    data(post_object(account, post))
}

fn patch(wire: &mut Wire, request: &Request, id: &str) -> Answer {
    let account = caller(wire, request)?;
    let content = content(account, request, "interactive")?;
    let Some(post) = wire
        .own_post(account, number(id)?)
        .filter(|post| post.content.form == Form::Rich)
    else {
        return refuse(BAD_PARAMETER, "not a card of this app");
    };
    let shared = |raw| {
        serde_json::from_str::<Value>(raw).is_ok_and(|card| card["config"]["update_multi"] == true)
    };
    if !shared(&post.content.raw) || !shared(&content.raw) {
        return refuse(
            BAD_PARAMETER,
            "a patched card needs update_multi before and after",
        );
    }
    post.edit(content);
    data(json!({}))
}

fn recall(wire: &mut Wire, request: &Request, id: &str) -> Answer {
    let account = caller(wire, request)?;
    let Some(post) = wire.own_post(account, number(id)?) else {
        return refuse(BAD_PARAMETER, "not this app's message");
    };
    post.edit(Content::default());
    data(json!({}))
}

fn content(account: usize, request: &Request, kind: &str) -> Result<Content, Refusal> {
    let Some(raw) = request.body["content"].as_str() else {
        return refuse(BAD_PARAMETER, "content must be a string");
    };
    if request.size > if kind == "text" { 150_000 } else { 30_000 } {
        return refuse(
            230_025,
            "The length of the message content reaches its limit",
        );
    }
    match (
        kind,
        serde_json::from_str::<Value>(raw).unwrap_or_default()["text"].as_str(),
    ) {
        ("interactive", _) => card::read(raw, &PEOPLE.map(|person| open_id(account, person.name))),
        ("text", Some(text)) if !text.is_empty() => Ok(Content {
            text: text.into(),
            raw: raw.into(),
            pings: at_targets(text),
            ..Content::default()
        }),
        _ => refuse(BAD_PARAMETER, "invalid msg_type or content"),
    }
}

fn fetch(wire: &mut Wire, request: &Request, id: &str) -> Answer {
    let (account, number) = (caller(wire, request)?, number(id)?);
    let item = match (wire.said(number), wire.post(number)) {
        (Some(said), _) => said_object(wire, account, request, said),
        (_, Some(post)) => {
            let mut item = post_object(wire.account_named(post.account).unwrap(), post);
            if post.content.form == Form::Rich
                && !request.asks("card_msg_content_type", "user_card_content")
            {
                let stub = json!({"title": "", "elements": [[{"tag": "text", "text": "Please upgrade your client"}]]});
                item["body"]["content"] = stub.to_string().into();
            }
            item
        }
        _ => return refuse(BAD_PARAMETER, "no such message"),
    };
    data(json!({"items": [item]}))
}

fn groups(wire: &Wire, account: usize) -> Vec<&str> {
    if wire.accounts[account].is_outside {
        Vec::new()
    } else {
        vec![&wire.group, OTHER_GROUP]
    }
}

fn caller_with(wire: &mut Wire, request: &Request, scope: &str) -> Result<usize, Refusal> {
    match caller(wire, request)? {
        account if wire.accounts[account].lacks.contains(&scope) => {
            refuse(NO_SCOPE, format!("Access denied: {scope}"))
        }
        account => Ok(account),
    }
}

fn scopes(wire: &mut Wire, request: &Request, _: &str) -> Answer {
    let account = caller(wire, request)?;
    let status = |scope| {
        if wire.accounts[account].lacks.contains(&scope) {
            2
        } else {
            1
        }
    };
    let item =
        |scope| json!({"scope_name": scope, "grant_status": status(scope), "scope_type": "tenant"});
    data(json!({"scopes": SCOPES.split(' ').map(item).collect::<Value>()}))
}

fn chats(wire: &mut Wire, request: &Request, _: &str) -> Answer {
    let account = caller_with(wire, request, "im:chat:read")?;
    let items: Value = groups(wire, account)
        .iter()
        .map(|id| json!({"chat_id": id}))
        .collect();
    data(json!({"items": items, "has_more": false, "page_token": ""}))
}

fn members(wire: &mut Wire, request: &Request, chat: &str) -> Answer {
    let account = caller_with(wire, request, "im:chat.members:read")?;
    if !groups(wire, account).contains(&chat) {
        return refuse(NOT_A_MEMBER, "Operator can NOT be out of the chat");
    }
    let items = PEOPLE.map(|person| {
        let (kind, id) = match request.asks("member_id_type", "union_id") {
            true => ("union_id", format!("on_{}", person.id)),
            false => ("open_id", open_id(account, person.name)),
        };
        json!({"member_id": id, "member_id_type": kind, "name": person.name, "tenant_key": "tenant"})
    });
    data(json!({"items": items, "has_more": false, "page_token": "", "member_total": items.len()}))
}

fn post_object(sender: usize, post: &Post) -> Value {
    let mut object = json!({
        "message_id": format!("om_{}", post.number), "chat_id": post.chat, "create_time": millis(SystemTime::now()),
        "msg_type": if post.content.form == Form::Rich { "interactive" } else { "text" }, "deleted": false,
        "sender": {"id": app_id(sender), "id_type": "app_id", "sender_type": "app", "tenant_key": "tenant"},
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

fn said_object(wire: &Wire, account: usize, request: &Request, said: &Said) -> Value {
    let (kind, sender) = match request.asks("user_id_type", "union_id") {
        true => ("union_id", format!("on_{}", said.say.by.id)),
        false => ("open_id", open_id(account, said.say.by.name)),
    };
    let (message_type, content, mentions) = content_and_mentions(wire, account, said);
    let flat = |it: &Value| json!({"key": it["key"], "id": it["id"][kind], "id_type": kind, "name": it["name"]});
    json!({
        "message_id": format!("om_{}", said.number), "chat_id": said.chat, "create_time": millis(said.say.at),
        "msg_type": message_type, "deleted": false, "body": {"content": content},
        "sender": {"id": sender, "id_type": kind, "sender_type": "user", "tenant_key": "tenant"},
        "mentions": mentions.iter().map(flat).collect::<Vec<_>>(),
    })
}

fn number(message_id: &str) -> Result<u64, Refusal> {
    let number = message_id
        .strip_prefix("om_")
        .and_then(|digits| digits.parse().ok());
    number.map_or_else(
        || refuse(99_992_402, "field validation failed: message_id"),
        Ok,
    )
}
