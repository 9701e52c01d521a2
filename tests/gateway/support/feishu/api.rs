//! Feishu's REST API.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use axum::{
    Json,
    extract::{Query, State},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    ApiError, OTHER_GROUP, app_id, app_name, app_secret, card, client_config, documents,
    fetched::{fetch, post_object},
    open_id, refuse, socket,
};
use crate::support::{
    body::Body,
    markup::at_targets,
    platform_state::{ApiCall, Content, ContentForm, FaultEffect, PlatformState, Post},
    say::{Attachment, PEOPLE},
    server::hang_up,
    watched::Watched,
};

const TOO_FAST: u32 = 230_020;
const BAD_TOKEN: u32 = 99_991_663;
pub const BAD_PARAMETER: u32 = 230_001;
const NO_SCOPE: u32 = 99_991_672;
const NOT_A_MEMBER: u32 = 232_011;

const MAX_SENDS_PER_SECOND: usize = 5;
const MAX_UUID_BYTES: usize = 50;
const MAX_TEXT_REQUEST_BYTES: usize = 150_000;
const MAX_CARD_REQUEST_BYTES: usize = 30_000;

const SCOPES: &str = "im:message:send_as_bot im:message:readonly im:message.p2p_msg:readonly \
                      im:message.group_msg im:message.group_at_msg:readonly im:chat.members:read \
                      im:chat:read im:resource docs:document.content:read wiki:node:read \
                      sheets:spreadsheet:readonly";

pub struct Request {
    pub query: HashMap<String, String>,
    token: Option<usize>,
    body: Value,
    size: usize,
    file: Option<(String, Attachment)>,
}

impl Request {
    pub fn has_query(&self, key: &str, value: &str) -> bool {
        self.query.get(key).is_some_and(|given| given == value)
    }
}

pub type ApiResult = Result<Value, ApiError>;
pub type Endpoint = fn(&mut PlatformState, &Request, &str) -> ApiResult;

pub async fn handle(
    State(state): State<Watched<PlatformState>>,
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
        return match state.update(|state| download(state, &request, id, key)) {
            Ok(bytes) => ([("content-type", "application/octet-stream")], bytes).into_response(),
            Err(ApiError { code, message }) => (
                StatusCode::BAD_REQUEST,
                Json(json!({"code": code, "msg": message})),
            )
                .into_response(),
        };
    }

    let (call, endpoint, id) = route(&method, &path);
    let effect = state.update(|state| state.record_call(call, format!("{uri} {text}")));
    let response = state.update(|state| {
        let (status, body) = match &effect {
            Some(FaultEffect::HangUp) => return hang_up(),
            Some(FaultEffect::Answer(status, body)) => (*status, body.clone()),
            Some(FaultEffect::LoseAnswer | FaultEffect::SlowAnswer(_)) | None => {
                match endpoint(state, &request, id) {
                    Ok(body) => (200, body),
                    Err(ApiError { code, message }) => {
                        // Even a careful client meets these.
                        let usual = [TOO_FAST, BAD_TOKEN, NO_SCOPE, NOT_A_MEMBER];
                        if !usual.contains(&code) && !documents::NO_ACCESS.contains(&code) {
                            state
                                .refusals
                                .push(format!("{method} {uri}: {code} {message}"));
                        }
                        (400, json!({"code": code, "msg": message}))
                    }
                }
            }
        };
        if matches!(effect, Some(FaultEffect::LoseAnswer)) {
            return hang_up();
        }
        (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
    });
    if let Some(FaultEffect::SlowAnswer(delay)) = effect {
        tokio::time::sleep(delay).await;
    }
    response
}

/// The kind of call, the function that answers it, and that function's last argument.
fn route<'a>(method: &Method, path: &[&'a str]) -> (ApiCall, Endpoint, &'a str) {
    match (method.as_str(), path) {
        ("POST", ["callback", "ws", "endpoint"]) => (ApiCall::Connect, bootstrap, ""),
        ("POST", ["open-apis", "auth", "v3", "tenant_access_token", "internal"]) => {
            (ApiCall::Login, login, "")
        }
        ("GET", ["open-apis", "bot", "v3", "info"]) => (ApiCall::Other, bot_info, ""),
        ("POST", ["open-apis", "im", "v1", "messages"]) => (ApiCall::Send, create, ""),
        ("POST", ["open-apis", "im", "v1", "messages", id, "reply"]) => (ApiCall::Send, reply, *id),
        ("POST", ["open-apis", "im", "v1", "files"]) => (ApiCall::Other, upload, "file"),
        ("POST", ["open-apis", "im", "v1", "images"]) => (ApiCall::Other, upload, "image"),
        ("PATCH", ["open-apis", "im", "v1", "messages", id]) => (ApiCall::Edit, patch, *id),
        ("DELETE", ["open-apis", "im", "v1", "messages", id]) => (ApiCall::Other, recall, *id),
        ("GET", ["open-apis", "im", "v1", "messages", id]) => (ApiCall::Fetch, fetch, *id),
        ("GET", ["open-apis", "im", "v1", "chats", id, "members"]) => {
            (ApiCall::Members, members, *id)
        }
        ("GET", ["open-apis", "im", "v1", "chats"]) => (ApiCall::Other, chats, ""),
        ("GET", ["open-apis", "application", "v6", "scopes"]) => (ApiCall::Other, scopes, ""),
        ("GET", ["open-apis", rest @ ..]) if documents::route(rest).is_some() => {
            let (endpoint, argument) = documents::route(rest).unwrap();
            (ApiCall::Document, endpoint, argument)
        }
        _ => (
            ApiCall::Other,
            |_, _, _| refuse(404, "no such endpoint"),
            "",
        ),
    }
}

pub fn success(data: Value) -> ApiResult {
    Ok(json!({"code": 0, "msg": "success", "data": data}))
}

fn account_with(state: &PlatformState, id: &Value, secret: &Value) -> Option<usize> {
    (0..state.accounts.len())
        .find(|&account| *id == app_id(account) && *secret == app_secret(account))
}

fn bootstrap(state: &mut PlatformState, request: &Request, _: &str) -> ApiResult {
    match account_with(state, &request.body["AppID"], &request.body["AppSecret"]) {
        Some(account) => success(
            json!({"URL": socket::url(state, account), "ClientConfig": client_config(state)}),
        ),
        None => Ok(json!({"code": 1_000_040_345, "msg": "app_id or app_secret is invalid"})),
    }
}

fn login(state: &mut PlatformState, request: &Request, _: &str) -> ApiResult {
    let Some(account) = account_with(state, &request.body["app_id"], &request.body["app_secret"])
    else {
        return Ok(json!({"code": 10_014, "msg": "app secret invalid"}));
    };
    let token = format!("t-{}", state.tokens.len());
    state
        .tokens
        .push((account, Instant::now() + state.token_lifetime));
    Ok(json!({
        "code": 0,
        "msg": "ok",
        "tenant_access_token": token,
        "expire": state.token_lifetime.as_secs(),
    }))
}

pub fn authenticate(state: &mut PlatformState, request: &Request) -> Result<usize, ApiError> {
    match request.token.and_then(|token| state.tokens.get(token)) {
        Some(&(account, end)) if Instant::now() < end => Ok(account),
        Some(_) => {
            state.record_call(ApiCall::Expired, String::new());
            refuse(BAD_TOKEN, "Invalid access token for authorization")
        }
        None => refuse(99_991_661, "Missing access token for authorization"),
    }
}

fn bot_info(state: &mut PlatformState, request: &Request, _: &str) -> ApiResult {
    let account = authenticate(state, request)?;
    let open_id = open_id(account, state.accounts[account].name);
    let status = if state.accounts[account].is_unpublished {
        0
    } else {
        2
    };
    let bot = json!({
        "activate_status": status,
        "app_name": app_name(account),
        "avatar_url": "",
        "open_id": open_id,
    });
    Ok(json!({"code": 0, "msg": "ok", "bot": bot}))
}

fn create(state: &mut PlatformState, request: &Request, _: &str) -> ApiResult {
    let id = request.body["receive_id"].as_str().unwrap_or_default();
    let chat = match id.strip_prefix("on_") {
        Some(person) if request.has_query("receive_id_type", "union_id") => {
            format!("oc_direct_{person}")
        }
        None if request.has_query("receive_id_type", "chat_id") => id.into(),
        _ => return refuse(230_034, "The receive_id is invalid"),
    };
    send(state, request, (chat, None), None)
}

fn upload(state: &mut PlatformState, request: &Request, kind: &str) -> ApiResult {
    let account = authenticate(state, request)?;
    let fields = &request.body;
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
    state.uploads.push((
        account,
        Attachment {
            name,
            bytes: file.bytes.clone(),
        },
    ));
    success(json!({format!("{kind}_key"): format!("{kind}_{}", state.uploads.len() - 1)}))
}

fn download(
    state: &mut PlatformState,
    request: &Request,
    id: &str,
    key: &str,
) -> Result<Vec<u8>, ApiError> {
    authenticate(state, request)?;
    let number = parse_message_id(id)?;
    if let Some(said) = state.said(number)
        && let Some(file) = &said.say.file
        && key == format!("key_{number}")
        && request.has_query("type", if file.name.is_some() { "file" } else { "image" })
    {
        return Ok(file.bytes.clone());
    }
    refuse(234_003, "File not in msg")
}

/// Only the app that uploaded a file can send it.
fn uploaded_content(
    state: &PlatformState,
    account: usize,
    request: &Request,
    kind: &str,
) -> Result<Content, ApiError> {
    let content: Value = serde_json::from_str(request.body["content"].as_str().unwrap_or_default())
        .unwrap_or_default();
    let index = content[format!("{kind}_key")]
        .as_str()
        .and_then(|key| key.strip_prefix(&format!("{kind}_"))?.parse::<usize>().ok());
    match index
        .and_then(|index| state.uploads.get(index))
        .filter(|(owner, _)| *owner == account)
    {
        Some((_, file)) => Ok(Content::of_file(file.clone())),
        None => refuse(230_017, "Bot is NOT the owner of the resource"),
    }
}

fn reply(state: &mut PlatformState, request: &Request, id: &str) -> ApiResult {
    let parent = parse_message_id(id)?;
    let Some((chat, topic)) = state.place_of(parent) else {
        return refuse(BAD_PARAMETER, "no such message");
    };
    let opened = (request.body["reply_in_thread"] == true).then_some(parent);
    send(state, request, (chat, topic.or(opened)), Some(parent))
}

fn send(
    state: &mut PlatformState,
    request: &Request,
    place: (String, Option<u64>),
    reply_to: Option<u64>,
) -> ApiResult {
    let account = authenticate(state, request)?;
    let chat = &place.0;
    let is_in_group = groups(state, account).contains(&chat.as_str());
    let is_own_direct_chat = chat.starts_with("oc_direct_") && account == 0;
    if !is_in_group && !is_own_direct_chat {
        return refuse(230_002, "Bot can NOT be out of the chat");
    }
    let uuid = request.body["uuid"].as_str();
    if uuid.is_some_and(|uuid| uuid.len() > MAX_UUID_BYTES) {
        return refuse(99_992_402, "field validation failed: uuid");
    }
    let repeats =
        |post: &&Post| post.account == state.accounts[account].name && post.uuid.as_deref() == uuid;
    if uuid.is_some()
        && let Some(first) = state.posts.iter().find(repeats)
    {
        return success(post_object(account, first));
    }
    let content = match request.body["msg_type"].as_str().unwrap_or_default() {
        kind @ ("file" | "image") => uploaded_content(state, account, request, kind)?,
        kind => read_content(account, request, kind)?,
    };
    let recent = state
        .posts
        .iter()
        .filter(|post| post.chat == *chat && post.sent.elapsed() < Duration::from_secs(1));
    if state.enforces_rates && recent.count() >= MAX_SENDS_PER_SECOND {
        return refuse(TOO_FAST, "This operation triggers the frequency limit");
    }
    let post = state.publish(account, place, reply_to, content);
    post.uuid = uuid.map(Into::into);
    success(post_object(account, post))
}

fn patch(state: &mut PlatformState, request: &Request, id: &str) -> ApiResult {
    let account = authenticate(state, request)?;
    let content = read_content(account, request, "interactive")?;
    let Some(post) = state
        .own_post(account, parse_message_id(id)?)
        .filter(|post| post.content.form == ContentForm::Rich)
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
    success(json!({}))
}

fn recall(state: &mut PlatformState, request: &Request, id: &str) -> ApiResult {
    let account = authenticate(state, request)?;
    let Some(post) = state.own_post(account, parse_message_id(id)?) else {
        return refuse(BAD_PARAMETER, "not this app's message");
    };
    post.edit(Content::default());
    success(json!({}))
}

fn read_content(account: usize, request: &Request, kind: &str) -> Result<Content, ApiError> {
    let Some(raw) = request.body["content"].as_str() else {
        return refuse(BAD_PARAMETER, "content must be a string");
    };
    let max_bytes = if kind == "text" {
        MAX_TEXT_REQUEST_BYTES
    } else {
        MAX_CARD_REQUEST_BYTES
    };
    if request.size > max_bytes {
        return refuse(
            230_025,
            "The length of the message content reaches its limit",
        );
    }
    let parsed: Value = serde_json::from_str(raw).unwrap_or_default();
    match (kind, parsed["text"].as_str()) {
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

fn groups(state: &PlatformState, account: usize) -> Vec<&str> {
    if state.accounts[account].is_in_no_group {
        Vec::new()
    } else {
        vec![&state.group, OTHER_GROUP]
    }
}

pub fn authenticate_with_scope(
    state: &mut PlatformState,
    request: &Request,
    scope: &str,
) -> Result<usize, ApiError> {
    let account = authenticate(state, request)?;
    if state.accounts[account].missing_scopes.contains(&scope) {
        return refuse(NO_SCOPE, format!("Access denied: {scope}"));
    }
    Ok(account)
}

fn scopes(state: &mut PlatformState, request: &Request, _: &str) -> ApiResult {
    let account = authenticate(state, request)?;
    let status = |scope| {
        if state.accounts[account].missing_scopes.contains(&scope) {
            2
        } else {
            1
        }
    };
    let item =
        |scope| json!({"scope_name": scope, "grant_status": status(scope), "scope_type": "tenant"});
    success(json!({"scopes": SCOPES.split(' ').map(item).collect::<Value>()}))
}

fn chats(state: &mut PlatformState, request: &Request, _: &str) -> ApiResult {
    let account = authenticate_with_scope(state, request, "im:chat:read")?;
    let items: Value = groups(state, account)
        .iter()
        .map(|id| json!({"chat_id": id}))
        .collect();
    success(json!({"items": items, "has_more": false, "page_token": ""}))
}

fn members(state: &mut PlatformState, request: &Request, chat: &str) -> ApiResult {
    let account = authenticate_with_scope(state, request, "im:chat.members:read")?;
    if !groups(state, account).contains(&chat) {
        return refuse(NOT_A_MEMBER, "Operator can NOT be out of the chat");
    }
    let items = PEOPLE.map(|person| {
        let (kind, id) = if request.has_query("member_id_type", "union_id") {
            ("union_id", format!("on_{}", person.id))
        } else {
            ("open_id", open_id(account, person.name))
        };
        json!({
            "member_id": id,
            "member_id_type": kind,
            "name": person.name,
            "tenant_key": "tenant",
        })
    });
    success(
        json!({"items": items, "has_more": false, "page_token": "", "member_total": items.len()}),
    )
}

pub fn parse_message_id(message_id: &str) -> Result<u64, ApiError> {
    let number = message_id
        .strip_prefix("om_")
        .and_then(|digits| digits.parse().ok());
    match number {
        Some(number) => Ok(number),
        None => refuse(99_992_402, "field validation failed: message_id"),
    }
}
