//! The Bot API's methods.

use std::time::Duration;

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    CONFLICT, OTHER_GROUP, bot_id, html, id_shift, token,
    update::{bot, post_object},
};
use crate::support::{
    body::Body,
    platform_state::{ApiCall, Content, FaultEffect, PlatformState},
    say::PEOPLE,
    server::hang_up,
    watched::Watched,
};

const MAX_TEXT_CHARS: usize = 4096;
const MAX_RAW_TEXT_BYTES: usize = 32_768;
const MAX_CALLBACK_DATA_BYTES: usize = 64;
const MAX_CALLBACK_ANSWER_CHARS: usize = 200;
const MAX_SECRET_TOKEN_BYTES: usize = 256;
const MAX_POLL_SECONDS: u64 = 50;

enum ApiError {
    /// A request that a correct client never makes.
    Bad(String),
    NotModified,
    Migrated(i64),
    Conflict,
    WebhookIsActive,
    Kicked,
}

impl From<&str> for ApiError {
    fn from(description: &str) -> Self {
        Self::Bad(description.into())
    }
}

type ApiResult = Result<Value, ApiError>;

pub async fn handle(
    State(state): State<Watched<PlatformState>>,
    Path((token_segment, method)): Path<(String, String)>,
    Body {
        text,
        fields: args,
        file,
    }: Body,
) -> Response {
    let accounts = state.read(|state| state.accounts.len());
    let Some(account) =
        (0..accounts).find(|&account| token_segment == format!("bot{}", token(account)))
    else {
        return error_response(401, "Unauthorized", json!({}));
    };
    let method = method.to_lowercase();
    let call = match &*method {
        "getme" => ApiCall::Login,
        "getupdates" => ApiCall::Connect,
        "sendmessage" | "senddocument" => ApiCall::Send,
        "editmessagetext" => ApiCall::Edit,
        "answercallbackquery" => ApiCall::AnswerPress,
        _ => ApiCall::Other,
    };
    let effect =
        state.update(|state| state.record_call(call, format!("/{token_segment}/{method} {text}")));
    let answer = match &effect {
        Some(FaultEffect::HangUp) => return hang_up(),
        Some(FaultEffect::Answer(status, body)) => return respond(*status, body.clone()),
        Some(FaultEffect::LoseAnswer | FaultEffect::SlowAnswer(_)) | None => match &*method {
            "getupdates" => poll(&state, account, &args).await,
            "senddocument" => match file {
                Some((field, file)) if field == "document" && !file.bytes.is_empty() => {
                    state.update(|state| send(state, account, &args, Content::of_file(file)))
                }
                _ => Err("there is no document in the request".into()),
            },
            _ => state.update(|state| perform(state, account, &method, &args)),
        },
    };

    if let Some(FaultEffect::SlowAnswer(delay)) = effect {
        tokio::time::sleep(delay).await;
    }
    match answer {
        Ok(_) if matches!(effect, Some(FaultEffect::LoseAnswer)) => hang_up(),
        Ok(result) => respond(200, json!({"ok": true, "result": result})),
        Err(ApiError::Conflict) => error_response(409, CONFLICT, json!({})),
        Err(ApiError::WebhookIsActive) => {
            let description = "Conflict: can't use getUpdates method while webhook is active; use \
                               deleteWebhook to delete the webhook first";
            error_response(409, description, json!({}))
        }
        Err(ApiError::Kicked) => error_response(
            403,
            "Forbidden: bot was kicked from the supergroup chat",
            json!({}),
        ),
        Err(ApiError::Migrated(to)) => error_response(
            400,
            "Bad Request: group chat was upgraded to a supergroup chat",
            json!({"migrate_to_chat_id": to}),
        ),
        Err(ApiError::NotModified) => {
            let description = "Bad Request: message is not modified: specified new message \
                               content and reply markup are exactly the same as a current content \
                               and reply markup of the message";
            error_response(400, description, json!({}))
        }
        Err(ApiError::Bad(description)) => {
            state.update(|state| state.refusals.push(format!("{method}: {description}")));
            error_response(400, &format!("Bad Request: {description}"), json!({}))
        }
    }
}

pub async fn download(
    State(state): State<Watched<PlatformState>>,
    Path((token_segment, number)): Path<(String, u64)>,
) -> Response {
    let is_known = |state: &PlatformState| {
        (0..state.accounts.len()).any(|account| token_segment == format!("bot{}", token(account)))
    };
    let file = state.read(|state| {
        if !is_known(state) {
            return None;
        }
        state.said(number)?.say.file.clone()
    });
    match file {
        Some(file) => file.bytes.into_response(),
        None => error_response(404, "Not Found", json!({})),
    }
}

fn respond(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

fn error_response(status: u16, description: &str, parameters: Value) -> Response {
    let mut body = json!({"ok": false, "error_code": status, "description": description});
    if parameters != json!({}) {
        body["parameters"] = parameters;
    }
    respond(status, body)
}

/// An update's id is its place among the deliveries, from 1. A newer poll ends an older one.
async fn poll(state: &Watched<PlatformState>, account: usize, args: &Value) -> ApiResult {
    if state.read(|state| !state.accounts[account].webhook.is_null()) {
        return Err(ApiError::WebhookIsActive);
    }
    let confirmed = args["offset"].as_u64().unwrap_or(0).saturating_sub(1) as usize;
    let this_poll = state.update(|state| {
        for delivery in state
            .deliveries
            .iter_mut()
            .take(confirmed)
            .filter(|it| it.event.account == account)
        {
            delivery.ack = Some(Value::Null);
        }
        state.accounts[account].connections += 1;
        state.accounts[account].connections
    });
    let wanted = |payload: &Value| match args["allowed_updates"].as_array() {
        Some(kinds) if !kinds.is_empty() => {
            let is_unwanted =
                |kind: &str| payload.get(kind).is_some() && !kinds.contains(&kind.into());
            !["message", "edited_message", "callback_query"]
                .into_iter()
                .any(is_unwanted)
        }
        _ => true,
    };
    let next_updates = state.when(|state| {
        if state.accounts[account].connections != this_poll {
            return Some(Err(ApiError::Conflict));
        }
        let mut updates = Vec::new();
        for (index, delivery) in state.deliveries.iter().enumerate() {
            if delivery.event.account == account
                && delivery.ack.is_none()
                && wanted(&delivery.event.payload)
            {
                let mut update = delivery.event.payload.clone();
                update["update_id"] = (index + 1).into();
                updates.push(update);
            }
        }
        if updates.is_empty() {
            return None;
        }
        Some(Ok(updates.into()))
    });
    let timeout = Duration::from_secs(args["timeout"].as_u64().unwrap_or(0).min(MAX_POLL_SECONDS));
    tokio::time::timeout(timeout, next_updates)
        .await
        .unwrap_or(Ok(json!([])))
}

fn perform(state: &mut PlatformState, account: usize, method: &str, args: &Value) -> ApiResult {
    match method {
        "getme" => {
            let mut me = bot(state, account);
            me["can_join_groups"] = true.into();
            me["can_read_all_group_messages"] = (!state.accounts[account].has_privacy_mode).into();
            me["supports_inline_queries"] = false.into();
            me["has_main_web_app"] = false.into();
            Ok(me)
        }
        "getchatmember" if args["user_id"] != bot_id(account) => {
            Err("PARTICIPANT_ID_INVALID".into())
        }
        "getchatmember" => {
            let status = if state.accounts[account].is_admin {
                "administrator"
            } else {
                "member"
            };
            target_chat(state, account, args)
                .map(|_| json!({"status": status, "user": bot(state, account)}))
        }
        "sendmessage" => send(state, account, args, read_content(args)?),
        // A file's id is good only for the bot that was given it.
        "getfile" => match args["file_id"]
            .as_str()
            .and_then(|id| id.strip_prefix(&format!("file-{account}-")))
        {
            Some(number) => Ok(json!({
                "file_id": args["file_id"],
                "file_unique_id": number,
                "file_path": format!("files/{number}"),
            })),
            None => Err("invalid file_id".into()),
        },
        "editmessagetext" => edit(state, account, args),
        "setwebhook" => set_webhook(state, account, args),
        "deletewebhook" => {
            state.accounts[account].webhook = Value::Null;
            Ok(true.into())
        }
        "getwebhookinfo" => {
            let mut info = state.accounts[account]
                .webhook
                .as_object()
                .cloned()
                .unwrap_or_default();
            info.remove("secret_token");
            info.entry("url").or_insert("".into());
            Ok(info.into())
        }
        "deletemessage" => delete(state, account, args),
        "answercallbackquery"
            if args["text"]
                .as_str()
                .is_some_and(|text| text.chars().count() > MAX_CALLBACK_ANSWER_CHARS) =>
        {
            Err("MESSAGE_TOO_LONG".into())
        }
        "answercallbackquery" | "setmycommands" | "sendchataction" => Ok(true.into()),
        _ => Err("method not found".into()),
    }
}

fn set_webhook(state: &mut PlatformState, account: usize, args: &Value) -> ApiResult {
    let secret = args["secret_token"].as_str().unwrap_or_default();
    if secret.len() > MAX_SECRET_TOKEN_BYTES
        || !secret
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    {
        return Err("secret token contains unallowed characters".into());
    }
    if !args["url"]
        .as_str()
        .is_some_and(|url| url.starts_with("https://"))
    {
        return Err("bad webhook: An HTTPS URL must be provided for webhook".into());
    }
    for (key, value) in args.as_object().unwrap() {
        state.accounts[account].webhook[key] = value.clone();
    }
    Ok(true.into())
}

fn send(state: &mut PlatformState, account: usize, args: &Value, content: Content) -> ApiResult {
    let chat = target_chat(state, account, args)?;
    let mut topic = args["message_thread_id"].as_u64();
    if topic.is_some_and(|topic| state.place_of(topic) != Some((chat.clone(), Some(topic)))) {
        return Err("message thread not found".into());
    }
    let mut reply_to = None;
    if let Some(id) = args["reply_parameters"]["message_id"].as_u64() {
        let number = id.saturating_sub(id_shift(account, &chat));
        match state
            .place_of(number)
            .filter(|(its_chat, _)| *its_chat == chat)
        {
            Some((_, its_topic)) => {
                reply_to = Some(number);
                topic = topic.or(its_topic);
            }
            None if args["reply_parameters"]["allow_sending_without_reply"] == true => {}
            None => return Err("message to be replied not found".into()),
        }
    }
    let post = state
        .publish(account, (chat, topic), reply_to, content)
        .clone();
    Ok(post_object(state, account, &post))
}

fn edit(state: &mut PlatformState, account: usize, args: &Value) -> ApiResult {
    let chat = target_chat(state, account, args)?;
    let content = read_content(args)?;
    let number = args["message_id"]
        .as_u64()
        .unwrap_or(0)
        .saturating_sub(id_shift(account, &chat));
    let post = state
        .own_post(account, number)
        .filter(|post| post.chat == chat)
        .ok_or("message to edit not found")?;
    if post.content == content {
        return Err(ApiError::NotModified);
    }
    post.edit(content);
    let post = post.clone();
    Ok(post_object(state, account, &post))
}

fn delete(state: &mut PlatformState, account: usize, args: &Value) -> ApiResult {
    let chat = target_chat(state, account, args)?;
    let number = args["message_id"]
        .as_u64()
        .unwrap_or(0)
        .saturating_sub(id_shift(account, &chat));
    state
        .own_post(account, number)
        .ok_or("message to delete not found")?
        .edit(Content::default());
    Ok(true.into())
}

fn target_chat(state: &PlatformState, account: usize, args: &Value) -> Result<String, ApiError> {
    let chat = args["chat_id"].to_string().replace('"', "");
    if state.former_group.as_ref() == Some(&chat) {
        return Err(ApiError::Migrated(state.group.parse().unwrap()));
    }
    if state.accounts[account].is_in_no_group && chat.starts_with('-') {
        return Err(ApiError::Kicked);
    }
    // A bot cannot open a direct chat, and people write only to the first.
    let direct = account == 0
        && (PEOPLE.iter().any(|person| person.id.to_string() == chat)
            || state
                .said
                .iter()
                .any(|said| said.say.by.id.to_string() == chat));
    if direct || chat == state.group || chat == OTHER_GROUP {
        Ok(chat)
    } else {
        Err("chat not found".into())
    }
}

fn read_content(args: &Value) -> Result<Content, ApiError> {
    let raw = args["text"].as_str().unwrap_or_default();
    let mut content = match args["parse_mode"].as_str() {
        None => Content {
            text: raw.into(),
            raw: raw.into(),
            ..Content::default()
        },
        Some(mode) if mode.eq_ignore_ascii_case("html") => html::read(raw)
            .map_err(|fault| ApiError::Bad(format!("can't parse entities: {fault}")))?,
        Some(_) => return Err("unsupported parse_mode".into()),
    };
    if content.text.trim().is_empty() {
        return Err("message text is empty".into());
    }
    if content.text.chars().count() > MAX_TEXT_CHARS || raw.len() > MAX_RAW_TEXT_BYTES {
        return Err("message is too long".into());
    }
    let rows = args["reply_markup"]["inline_keyboard"]
        .as_array()
        .into_iter()
        .flatten();
    for button in rows.filter_map(Value::as_array).flatten() {
        match (button["text"].as_str(), button["callback_data"].as_str()) {
            (Some(label), Some(data)) if (1..=MAX_CALLBACK_DATA_BYTES).contains(&data.len()) => {
                content.buttons.push((label.into(), data.into()));
            }
            _ => return Err("BUTTON_DATA_INVALID".into()),
        }
    }
    Ok(content)
}
