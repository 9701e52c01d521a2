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
    form::Body,
    say::PEOPLE,
    server::hang_up,
    watched::Watched,
    wire::{Call, Content, Effect, Wire},
};

enum Failure {
    /// A request that a correct client never makes.
    Bad(String),
    NotModified,
    Migrated(i64),
    Conflict,
    WebhookIsActive,
    Kicked,
}

impl From<&str> for Failure {
    fn from(description: &str) -> Self {
        Self::Bad(description.into())
    }
}

type Answer = Result<Value, Failure>;

pub async fn handle(
    State(wire): State<Watched<Wire>>,
    Path((given, method)): Path<(String, String)>,
    Body {
        text,
        fields: args,
        file,
    }: Body,
) -> Response {
    let accounts = wire.read(|wire| wire.accounts.len());
    let Some(account) = (0..accounts).find(|&account| given == format!("bot{}", token(account)))
    else {
        return failed(401, "Unauthorized", json!({}));
    };
    let method = method.to_lowercase();
    let call = match &*method {
        "getme" => Call::Login,
        "getupdates" => Call::Connect,
        "sendmessage" | "senddocument" => Call::Send,
        "editmessagetext" => Call::Edit,
        "answercallbackquery" => Call::AnswerPress,
        _ => Call::Other,
    };
    let effect = wire.update(|wire| wire.attempt(call, format!("/{given}/{method} {text}")));
    let answer = match &effect {
        Some(Effect::HangUp) => return hang_up(),
        Some(Effect::Answer(status, body)) => return respond(*status, body.clone()),
        _ if call == Call::Connect => poll(&wire, account, &args).await,
        _ if method == "senddocument" => {
            match file.filter(|(field, file)| field == "document" && !file.bytes.is_empty()) {
                Some((_, file)) => {
                    wire.update(|wire| send(wire, account, &args, Content::of_file(file)))
                }
                None => Err("there is no document in the request".into()),
            }
        }
        _ => wire.update(|wire| perform(wire, account, &method, &args)),
    };
    match answer {
        Ok(_) if effect.is_some() => hang_up(),
        Ok(result) => respond(200, json!({"ok": true, "result": result})),
        Err(Failure::Conflict) => failed(409, CONFLICT, json!({})),
        Err(Failure::WebhookIsActive) => {
            let description = "Conflict: can't use getUpdates method while webhook is active; use \
                               deleteWebhook to delete the webhook first";
            failed(409, description, json!({}))
        }
        Err(Failure::Kicked) => failed(
            403,
            "Forbidden: bot was kicked from the supergroup chat",
            json!({}),
        ),
        Err(Failure::Migrated(to)) => failed(
            400,
            "Bad Request: group chat was upgraded to a supergroup chat",
            json!({"migrate_to_chat_id": to}),
        ),
        Err(Failure::NotModified) => {
            let description = "Bad Request: message is not modified: specified new message \
                               content and reply markup are exactly the same as a current content \
                               and reply markup of the message";
            failed(400, description, json!({}))
        }
        Err(Failure::Bad(description)) => {
            wire.update(|wire| wire.refusals.push(format!("{method}: {description}")));
            failed(400, &format!("Bad Request: {description}"), json!({}))
        }
    }
}

pub async fn download(
    State(wire): State<Watched<Wire>>,
    Path((given, number)): Path<(String, u64)>,
) -> Response {
    let is_known = |wire: &Wire| {
        (0..wire.accounts.len()).any(|account| given == format!("bot{}", token(account)))
    };
    let file = wire.read(|wire| {
        wire.said(number)
            .filter(|_| is_known(wire))?
            .say
            .file
            .clone()
    });
    file.map_or_else(
        || failed(404, "Not Found", json!({})),
        |file| file.bytes.into_response(),
    )
}

fn respond(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(body)).into_response()
}

fn failed(status: u16, description: &str, parameters: Value) -> Response {
    let mut body = json!({"ok": false, "error_code": status, "description": description});
    if parameters != json!({}) {
        body["parameters"] = parameters;
    }
    respond(status, body)
}

/// An update's id is its place among the deliveries, from 1. A newer poll ends an older one.
async fn poll(wire: &Watched<Wire>, account: usize, args: &Value) -> Answer {
    if wire.read(|wire| !wire.accounts[account].webhook.is_null()) {
        return Err(Failure::WebhookIsActive);
    }
    let confirmed = args["offset"].as_u64().unwrap_or(0).saturating_sub(1) as usize;
    let this_poll = wire.update(|wire| {
        for delivery in wire
            .deliveries
            .iter_mut()
            .take(confirmed)
            .filter(|it| it.event.account == account)
        {
            delivery.ack = Some(Value::Null);
        }
        wire.accounts[account].connections += 1;
        wire.accounts[account].connections
    });
    let wanted = |payload: &Value| match args["allowed_updates"].as_array() {
        Some(kinds) if !kinds.is_empty() && payload.get("callback_query").is_some() => {
            kinds.contains(&json!("callback_query"))
        }
        _ => true,
    };
    let news = wire.when(|wire| {
        if wire.accounts[account].connections != this_poll {
            return Some(Err(Failure::Conflict));
        }
        let mut updates = Vec::new();
        for (index, delivery) in wire.deliveries.iter().enumerate() {
            if delivery.event.account == account
                && delivery.ack.is_none()
                && wanted(&delivery.event.payload)
            {
                updates.push_mut(delivery.event.payload.clone())["update_id"] = (index + 1).into();
            }
        }
        (!updates.is_empty()).then(|| Ok(updates.into()))
    });
    let timeout = Duration::from_secs(args["timeout"].as_u64().unwrap_or(0).min(50));
    tokio::time::timeout(timeout, news)
        .await
        .unwrap_or(Ok(json!([])))
}

fn perform(wire: &mut Wire, account: usize, method: &str, args: &Value) -> Answer {
    match method {
        "getme" => {
            let mut me = bot(wire, account);
            me["can_join_groups"] = true.into();
            me["can_read_all_group_messages"] = (!wire.accounts[account].is_private).into();
            me["supports_inline_queries"] = false.into();
            me["has_main_web_app"] = false.into();
            Ok(me)
        }
        "getchatmember" if args["user_id"] != bot_id(account) => {
            Err("PARTICIPANT_ID_INVALID".into())
        }
        "getchatmember" => {
            let status = if wire.accounts[account].is_admin {
                "administrator"
            } else {
                "member"
            };
            chat(wire, account, args).map(|_| json!({"status": status, "user": bot(wire, account)}))
        }
        "sendmessage" => send(wire, account, args, content(args)?),
        // A file's id is good only for the bot that was given it.
        "getfile" => match args["file_id"]
            .as_str()
            .and_then(|id| id.strip_prefix(&format!("file-{account}-")))
        {
            Some(number) => Ok(
                json!({"file_id": args["file_id"], "file_unique_id": number, "file_path": format!("files/{number}")}),
            ),
            None => Err("invalid file_id".into()),
        },
        "editmessagetext" => edit(wire, account, args),
        "setwebhook" => set_webhook(wire, account, args),
        "deletewebhook" => {
            wire.accounts[account].webhook = Value::Null;
            Ok(true.into())
        }
        "getwebhookinfo" => {
            let mut info = wire.accounts[account]
                .webhook
                .as_object()
                .cloned()
                .unwrap_or_default();
            info.remove("secret_token");
            info.entry("url").or_insert("".into());
            Ok(info.into())
        }
        "deletemessage" => delete(wire, account, args),
        "answercallbackquery"
            if args["text"]
                .as_str()
                .is_some_and(|text| text.chars().count() > 200) =>
        {
            Err("MESSAGE_TOO_LONG".into())
        }
        "answercallbackquery" | "setmycommands" | "sendchataction" => Ok(true.into()),
        _ => Err("method not found".into()),
    }
}

fn set_webhook(wire: &mut Wire, account: usize, args: &Value) -> Answer {
    let secret = args["secret_token"].as_str().unwrap_or_default();
    if secret.len() > 256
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
        wire.accounts[account].webhook[key] = value.clone();
    }
    Ok(true.into())
}

fn send(wire: &mut Wire, account: usize, args: &Value, content: Content) -> Answer {
    let chat = chat(wire, account, args)?;
    let mut topic = args["message_thread_id"].as_u64();
    if topic.is_some_and(|topic| wire.place_of(topic) != Some((chat.clone(), Some(topic)))) {
        return Err("message thread not found".into());
    }
    let mut reply_to = None;
    if let Some(id) = args["reply_parameters"]["message_id"].as_u64() {
        let number = id.saturating_sub(id_shift(account, &chat));
        match wire
            .place_of(number)
            .filter(|(its_chat, _)| *its_chat == chat)
        {
            Some((_, its_topic)) => (reply_to, topic) = (Some(number), topic.or(its_topic)),
            None if args["reply_parameters"]["allow_sending_without_reply"] == true => {}
            None => return Err("message to be replied not found".into()),
        }
    }
    let post = wire
        .publish(account, (chat, topic), reply_to, content)
        .clone();
    Ok(post_object(wire, account, &post))
}

fn edit(wire: &mut Wire, account: usize, args: &Value) -> Answer {
    let (chat, content) = (chat(wire, account, args)?, content(args)?);
    let number = args["message_id"]
        .as_u64()
        .unwrap_or(0)
        .saturating_sub(id_shift(account, &chat));
    let post = wire
        .own_post(account, number)
        .filter(|post| post.chat == chat)
        .ok_or("message to edit not found")?;
    if post.content == content {
        return Err(Failure::NotModified);
    }
    post.edit(content);
    let post = post.clone();
    Ok(post_object(wire, account, &post))
}

fn delete(wire: &mut Wire, account: usize, args: &Value) -> Answer {
    let chat = chat(wire, account, args)?;
    let number = args["message_id"]
        .as_u64()
        .unwrap_or(0)
        .saturating_sub(id_shift(account, &chat));
    wire.own_post(account, number)
        .ok_or("message to delete not found")?
        .edit(Content::default());
    Ok(true.into())
}

fn chat(wire: &Wire, account: usize, args: &Value) -> Result<String, Failure> {
    let chat = args["chat_id"].to_string().replace('"', "");
    if wire.former_group.as_ref() == Some(&chat) {
        return Err(Failure::Migrated(wire.group.parse().unwrap()));
    }
    if wire.accounts[account].is_outside && chat.starts_with('-') {
        return Err(Failure::Kicked);
    }
    // A bot cannot open a direct chat, and people write only to the first.
    let direct = account == 0
        && (PEOPLE.iter().any(|person| person.id.to_string() == chat)
            || wire
                .said
                .iter()
                .any(|said| said.say.by.id.to_string() == chat));
    if direct || chat == wire.group || chat == OTHER_GROUP {
        Ok(chat)
    } else {
        Err("chat not found".into())
    }
}

fn content(args: &Value) -> Result<Content, Failure> {
    let raw = args["text"].as_str().unwrap_or_default();
    let mut content = match args["parse_mode"].as_str() {
        None => Content {
            text: raw.into(),
            raw: raw.into(),
            ..Content::default()
        },
        Some(mode) if mode.eq_ignore_ascii_case("html") => html::read(raw)
            .map_err(|fault| Failure::Bad(format!("can't parse entities: {fault}")))?,
        Some(_) => return Err("unsupported parse_mode".into()),
    };
    if content.text.trim().is_empty() {
        return Err("message text is empty".into());
    }
    if content.text.chars().count() > 4096 || raw.len() > 32_768 {
        return Err("message is too long".into());
    }
    let rows = args["reply_markup"]["inline_keyboard"]
        .as_array()
        .into_iter()
        .flatten();
    for button in rows.filter_map(Value::as_array).flatten() {
        match (button["text"].as_str(), button["callback_data"].as_str()) {
            (Some(label), Some(data)) if (1..=64).contains(&data.len()) => {
                content.buttons.push((label.into(), data.into()));
            }
            _ => return Err("BUTTON_DATA_INVALID".into()),
        }
    }
    Ok(content)
}
