//! Tests of the fake servers: they refuse what they claim to. A lenient fake would let every other
//! test pass.

use std::time::Duration;

use serde_json::{Value, json};
use teloxide::{Bot, requests::Requester, types::UpdateKind};

use crate::support::{
    ApiCall, Chat, Ending, Fault, LEAD, MODEL_KEY, Model, Place, Platform, Proxy, Reply, Request,
    TRIO, client, feishu, say, telegram,
};

async fn post(url: String, token: &str, body: &Value) -> reqwest::Result<Value> {
    client()
        .post(url)
        .bearer_auth(token)
        .json(body)
        .send()
        .await?
        .json()
        .await
}

/// Logs in as the first app, and sends `card` to the group under the idempotency key `uuid`.
async fn feishu_send(chat: &Chat, card: &Value, uuid: &str) -> reqwest::Result<Value> {
    let base = chat.url();
    let login = json!({"app_id": feishu::app_id(0), "app_secret": feishu::app_secret(0)});
    let url = format!("{base}/open-apis/auth/v3/tenant_access_token/internal");
    let token = post(url, "", &login).await?;

    let body = json!({
        "receive_id": feishu::GROUP,
        "msg_type": "interactive",
        "content": card.to_string(),
        "uuid": uuid,
    });
    let url = format!("{base}/open-apis/im/v1/messages?receive_id_type=chat_id");
    post(url, token["tenant_access_token"].as_str().unwrap(), &body).await
}

async fn telegram_call(chat: &Chat, account: usize, method: &str, args: Value) -> Value {
    let url = format!("{}/bot{}/{method}", chat.url(), telegram::token(account));
    post(url, "", &args).await.unwrap()
}

fn card(elements: Value) -> Value {
    json!({"schema": "2.0", "body": {"elements": elements}})
}

fn markdown(text: &str) -> Value {
    card(json!([{"tag": "markdown", "content": text}]))
}

#[tokio::test]
async fn feishu_refuses_bad_cards() {
    let chat = Chat::start(Platform::Feishu, &TRIO).await;

    let bad = [
        (
            markdown(&"| a |\n|---|\n| b |\n\n".repeat(4)),
            "table number over limit",
        ),
        (markdown("![x](https://example.com/x.png)"), "200570"),
        (
            markdown(&format!("<at id={}></at>", feishu::open_id(1, "Lena"))),
            "100290",
        ),
        (markdown(&"x".repeat(30_000)), "230025"),
        (
            card(vec![json!({"tag": "hr"}); 201].into()),
            "element exceeds the limit",
        ),
        (card(json!([{"tag": "note"}])), "200861"),
        (
            card(json!([{"tag": "hr", "colour": "red"}])),
            "unknown property colour",
        ),
        (
            card(json!([{"tag": "hr", "element_id": "1st"}])),
            "element_id",
        ),
        (
            json!({"schema": "2.0", "config": {"wide_screen_mode": true}}),
            "unknown property",
        ),
    ];

    for (card, cause) in bad {
        assert_ne!(feishu_send(&chat, &card, "key").await.unwrap()["code"], 0);
        assert!(chat.take_refusals()[0].contains(cause), "{cause}");
    }
    assert!(chat.posts().is_empty());
}

#[tokio::test]
async fn feishu_decodes_entities_drops_unknown_tags_and_notifies_mentions() {
    let chat = Chat::start(Platform::Feishu, &TRIO).await;

    let card = markdown("**a** &#60;b> <c> <at id=all></at> `<d>`");
    feishu_send(&chat, &card, "key").await.unwrap();

    let content = chat.posts().remove(0).content;
    assert_eq!(content.text, "a <b>   <d>\n");
    assert_eq!(content.code, "<d>");
    assert_eq!(content.pings, ["all"]);
}

#[tokio::test]
async fn feishu_sends_once_for_a_key_even_if_the_answer_was_lost() {
    let chat = Chat::start(Platform::Feishu, &TRIO).await;

    chat.inject(Fault::lose_answer(ApiCall::Send));
    feishu_send(&chat, &markdown("once"), "key")
        .await
        .unwrap_err();
    let [post] = &chat.posts()[..] else {
        panic!("the first send has its effect")
    };

    let repeat = feishu_send(&chat, &markdown("once"), "key").await.unwrap();
    assert_eq!(repeat["data"]["message_id"], format!("om_{}", post.number));
    assert_eq!(chat.posts().len(), 1);
}

#[tokio::test]
async fn feishu_throttles_the_sixth_send_in_a_second() {
    let chat = Chat::start(Platform::Feishu, &TRIO).await;

    chat.state.update(|state| {
        for _ in 0..5 {
            feishu::post_card(state, &markdown("busy"));
        }
        // Dated ahead, so that a slow machine cannot outlast the second.
        for post in &mut state.posts {
            post.sent += Duration::from_mins(1);
        }
    });

    let response = feishu_send(&chat, &markdown("sixth"), "key").await.unwrap();
    assert_eq!(response["code"], 230_020);
}

#[tokio::test]
async fn telegram_refuses_bad_messages() {
    let chat = Chat::start(Platform::Telegram, &TRIO).await;

    let bad = [
        ("text", json!("a<br>b"), "Unsupported start tag"),
        ("text", json!("<b>a"), "Can't find end tag"),
        ("text", json!("<b><i>a</b></i>"), "Unmatched end tag"),
        ("text", json!("<b> </b>"), "text is empty"),
        ("text", json!("字".repeat(4097)), "too long"),
        ("chat_id", json!(5), "chat not found"),
        ("message_thread_id", json!(9), "thread not found"),
        (
            "reply_parameters",
            json!({"message_id": 9}),
            "to be replied not found",
        ),
        (
            "reply_markup",
            json!({"inline_keyboard": [[{"text": "x", "callback_data": "x".repeat(65)}]]}),
            "BUTTON_DATA",
        ),
    ];
    let good = json!({
        "chat_id": telegram::SUPERGROUP,
        "parse_mode": "HTML",
        "text": "<b>a</b> &lt;&#98;&gt; &",
    });

    for (key, value, cause) in bad {
        let mut args = good.clone();
        args[key] = value;
        let response = telegram_call(&chat, 0, "SendMessage", args).await;
        assert_eq!(response["error_code"], 400);
        assert!(chat.take_refusals()[0].contains(cause), "{cause}");
    }

    let response = telegram_call(&chat, 0, "sendmessage", good).await;
    assert_eq!(response["result"]["text"], "a <b> &");
}

#[tokio::test]
async fn telegram_repeats_an_update_until_it_is_confirmed_and_ends_an_older_poll() {
    let chat = Chat::start(Platform::Telegram, &TRIO).await;

    chat.offer(&chat.compose("hello").copies);
    let first = telegram_call(&chat, 0, "getUpdates", json!({})).await;
    let second = telegram_call(&chat, 0, "getUpdates", json!({})).await;
    assert_eq!(second, first);

    // The offset confirms the update, so this poll waits until a newer one ends it.
    let offset = first["result"][0]["update_id"].as_u64().unwrap() + 1;
    let long_poll = json!({"offset": offset, "timeout": 30});
    let older = telegram_call(&chat, 0, "getUpdates", long_poll);
    let newer = async {
        chat.wait_for_calls(ApiCall::Connect, "timeout", 1).await;
        telegram_call(&chat, 0, "getUpdates", json!({})).await
    };
    let (older, newer) = tokio::join!(older, newer);
    assert_eq!(older["error_code"], 409);
    assert_eq!(newer["result"], json!([]));
}

/// A wrong field here would look like a fault of the gateway.
#[tokio::test]
async fn teloxide_reads_the_fake_telegrams_updates() {
    let chat = Chat::start(Platform::Telegram, &TRIO).await;

    let bot =
        Bot::with_client(telegram::token(0), client()).set_api_url(chat.url().parse().unwrap());
    assert_eq!(bot.get_me().await.unwrap().username(), "team_hermes_bot");
    bot.send_message(chat.group(), "hello").await.unwrap();
    let post = chat.posts().remove(0);

    for say in [
        say("/allow <@Sven> <@hermes>").to(Place::Topic(7)),
        say("a").quoting(post.number),
        say("b").to(Place::Direct),
    ] {
        chat.offer(&chat.compose(say).copies);
    }
    let mut press = chat.compose("").copies.remove(0);
    press.payload = chat
        .state
        .update(|state| telegram::press_update(state, 0, LEAD, &post, &json!("data")));
    chat.offer(&[press]);

    let text_of = |kind| match kind {
        UpdateKind::Message(message) => message.text().map(String::from),
        UpdateKind::CallbackQuery(query) => query.data,
        _ => None,
    };
    let texts: Vec<_> = bot
        .get_updates()
        .await
        .unwrap()
        .into_iter()
        .filter_map(|update| text_of(update.kind))
        .collect();
    assert_eq!(texts, ["/allow Sven @team_hermes_bot", "a", "b", "data"]);
}

async fn ask(client: &reqwest::Client, model: &Model, messages: Value) -> reqwest::Response {
    let body = json!({"model": "m", "stream": true, "messages": messages});
    client
        .post(format!("{}/chat/completions", model.url))
        .bearer_auth(MODEL_KEY)
        .json(&body)
        .send()
        .await
        .unwrap()
}

#[tokio::test]
async fn the_model_refuses_a_broken_history() {
    let model = Model::start(|_: &Request| Reply::text("fine")).await;
    let call = json!({
        "role": "assistant",
        "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": "{}"}}],
    });
    let user = json!({"role": "user", "content": "hi"});
    let result = json!({"role": "tool", "tool_call_id": "c"});

    for broken in [
        json!([call]),
        json!([call, user, result]),
        json!([user, result]),
    ] {
        assert_eq!(ask(&client(), &model, broken).await.status(), 400);
    }

    let response = ask(&client(), &model, json!([call, result])).await;
    assert_eq!(response.status(), 200);

    // A thinking model refuses the same history, whose call has no reasoning.
    model.demand_reasoning();
    let response = ask(&client(), &model, json!([call, result])).await;
    assert_eq!(response.status(), 400);
    assert_eq!(model.take_refusals().len(), 4);
}

#[tokio::test]
async fn the_model_tells_a_dropped_stream_from_a_finished_one_also_through_the_proxy() {
    for scheme in ["http", "socks5"] {
        let script = |request: &Request| match request.nth {
            0 => Reply::endless(),
            _ => Reply::text("fine"),
        };
        let model = Model::start(script).await;
        let proxy = Proxy::start().await;
        let client = reqwest::Client::builder()
            .proxy(reqwest::Proxy::all(proxy.url(scheme)).unwrap())
            .build()
            .unwrap();
        let messages = json!([{"role": "user", "content": "hi"}]);

        let unread = ask(&client, &model, messages.clone()).await;
        drop(unread);
        assert_eq!(model.ending("m", 0).await, Ending::Dropped);

        let response = ask(&client, &model, messages).await;
        let stream = response.text().await.unwrap();
        assert!(stream.ends_with("data: [DONE]\n\n"));
        assert_eq!(model.ending("m", 1).await, Ending::Finished);
        assert!(proxy.carried("/chat/completions"));
    }
}
