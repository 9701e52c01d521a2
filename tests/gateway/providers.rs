//! The model APIs other than Chat Completions: Anthropic's Messages and OpenAI's Responses.

use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use serde_json::json;

use crate::support::provider::{Format, Provider, ProviderReply};
use crate::support::{
    Fleet, Llama, MODEL_KEY, Place, Platform, Reply, Request, scripts::answer_by_cue,
};

const FORMATS: [Format; 2] = [Format::Anthropic, Format::Responses];

/// The start of the table in `fleet.toml` that says where Hermes's model is.
fn hermes_model_table(api: &str, url: &str) -> String {
    format!("[models.hermes]\napi = {api:?}\nbase_url = {url:?}")
}

/// Hermes speaks `format`, and the other bots Chat Completions.
async fn start(format: Format, answers: &[ProviderReply]) -> (Fleet, Provider) {
    let provider = Provider::start(format, answers).await;
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    fleet.home.replace(
        &hermes_model_table("openai", &fleet.model.url),
        &hermes_model_table(format.api(), &provider.url),
    );
    fleet.connect().await;
    (fleet, provider)
}

/// For each request, how many blocks of the provider's encrypted reasoning it sent back.
fn reasoning_counts(provider: &Provider) -> Vec<usize> {
    provider
        .bodies()
        .iter()
        .map(|body| body.matches("sealed-").count())
        .collect()
}

#[tokio::test]
async fn a_hand_off_works_with_its_reasoning_replayed_and_never_shown() {
    for format in FORMATS {
        let answers = [
            ProviderReply::HandOff("b_coder", "ping-7"),
            ProviderReply::Text("dispatched"),
            ProviderReply::Text("wrapped-up"),
        ];
        let (fleet, provider) = start(format, &answers).await;

        fleet.chat.ask("<@hermes> go", "wrapped-up").await;
        fleet.wait_until_idle().await;
        assert!(fleet.chat.ever_showed("dispatched"));
        assert!(!fleet.chat.ever_showed("secret-plan"));

        let bodies = provider.bodies();
        assert_eq!(reasoning_counts(&provider), [0, 1, 2]);
        assert!(bodies[2].contains("pong-7"));

        let cache_field = if format == Format::Anthropic {
            "cache_control"
        } else {
            "prompt_cache_key"
        };
        assert!(bodies[0].contains(cache_field));
        for pair in bodies.windows(2) {
            assert!(
                pair[1].starts_with(pair[0].strip_suffix("]}").unwrap()),
                "a provider could not cache this"
            );
        }
    }
}

#[tokio::test]
async fn a_call_that_is_cut_in_two_is_not_run() {
    for format in FORMATS {
        let (fleet, provider) = start(
            format,
            &[ProviderReply::Cut, ProviderReply::Text("second-try")],
        )
        .await;

        fleet.chat.ask("<@hermes> go", "second-try").await;
        fleet.wait_until_idle().await;

        let bodies = provider.bodies();
        assert_eq!(bodies[0], bodies[1]);
        assert!(fleet.model.requests().is_empty());
    }
}

#[tokio::test]
async fn reasoning_that_a_provider_no_longer_takes_is_left_out() {
    for format in FORMATS {
        let answers = [
            ProviderReply::Text("first"),
            ProviderReply::RefuseReasoning,
            ProviderReply::Text("second"),
        ];
        let (fleet, provider) = start(format, &answers).await;

        fleet.chat.ask("<@hermes> go", "first").await;
        fleet.chat.ask("<@hermes> again", "second").await;

        assert_eq!(reasoning_counts(&provider), [0, 1, 0]);
    }
}

#[tokio::test]
async fn a_new_system_prompt_drops_the_thinking_that_was_bound_to_the_old() {
    let (fleet, provider) = start(Format::Anthropic, &[ProviderReply::Text("noted")]).await;

    fleet.chat.ask("<@hermes> one", "noted").await;
    fleet
        .home
        .write("profiles/hermes/SOUL.md", "You are brief.");
    fleet.chat.ask("/reload", "Reloaded").await;
    fleet.chat.ask("<@hermes> two", "noted").await;
    fleet.chat.ask("<@hermes> three", "noted").await;

    assert_eq!(reasoning_counts(&provider), [0, 0, 1]);
}

#[tokio::test]
async fn one_history_passes_through_all_three_formats() {
    let script = |request: &Request| match request.nth {
        0 => Reply::thought("chat-plan").and_hand_off("nobody", "hello"),
        _ => Reply::text("from-chat"),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@hermes> go", "from-chat").await;

    // Each provider gets the words of those before it, but not their reasoning.
    let chat_completions = hermes_model_table("openai", &fleet.model.url);
    let mut current = chat_completions.clone();
    for format in FORMATS {
        let answers = [
            ProviderReply::HandOff("nobody", "hello"),
            ProviderReply::Text(format.api()),
        ];
        let provider = Provider::start(format, &answers).await;
        let next = hermes_model_table(format.api(), &provider.url);
        fleet.home.replace(&current, &next);
        current = next;
        fleet.chat.ask("/reload", "Reloaded").await;
        fleet.chat.ask("<@hermes> again", format.api()).await;

        let first = provider.bodies().remove(0);
        assert!(first.contains("from-chat"));
        assert!(!first.contains("chat-plan"));
        assert!(!first.contains("sealed-"));
    }

    // The first model gets its own reasoning back.
    fleet.home.replace(&current, &chat_completions);
    fleet.chat.ask("/reload", "Reloaded").await;
    fleet.chat.ask("<@hermes> last", "from-chat").await;
    let last = fleet.model.request("hermes", 2).await.body.to_string();
    assert!(last.contains("openai-responses"));
    assert!(last.contains("chat-plan"));
    assert!(!last.contains("sealed-"));
}

#[test]
fn the_fakes_refuse_what_the_real_services_refuse() {
    let bearer = format!("Bearer {MODEL_KEY}");
    let headers = [
        ("x-api-key", MODEL_KEY),
        ("anthropic-version", "2023-06-01"),
        ("authorization", &bearer),
    ];
    let headers: HeaderMap = headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect();
    let user = json!({"role": "user", "content": [{"type": "text", "text": "hi"}]});

    let blocks = [
        (json!({"type": "text", "text": ""}), "non-empty"),
        (
            json!({"type": "thinking", "thinking": "", "signature": "stale"}),
            "signature",
        ),
        (
            json!({"type": "tool_use", "id": "t:0", "input": {}}),
            "pattern",
        ),
        (
            json!({"type": "tool_use", "id": "t", "input": {}}),
            "without",
        ),
    ];
    for (block, fault) in blocks {
        let body = json!({
            "stream": true,
            "max_tokens": 1,
            "messages": [user, {"role": "assistant", "content": [block]}, user],
        });
        let error = Format::Anthropic.check(&headers, &body).unwrap_err();
        assert!(error.contains(fault), "{fault}");
    }

    let items = [
        (user, "Invalid value"),
        (json!({"type": "reasoning", "id": "rs_1"}), "encrypted"),
        (
            json!({"type": "message", "id": "msg_1"}),
            "required 'reasoning'",
        ),
        (
            json!({"type": "function_call", "call_id": "c", "arguments": "{}"}),
            "No tool output",
        ),
    ];
    for (item, fault) in items {
        let body = json!({"stream": true, "store": false, "input": [item]});
        let error = Format::Responses.check(&headers, &body).unwrap_err();
        assert!(error.contains(fault), "{fault}");
    }
}

#[tokio::test]
#[ignore = "needs llama-server in BOTFLEET_TEST_LLAMA_SERVER and a model in BOTFLEET_TEST_GGUF"]
async fn a_real_server_holds_two_turns_in_each_format() {
    let llama = Llama::start().await;
    for api in ["openai", "openai-responses", "anthropic"] {
        let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
        // With its end token ignored, the model cannot answer with nothing.
        let settings = "max_output = 12\nextra = { temperature = 0, ignore_eos = true }";
        let real = hermes_model_table(api, &format!("{}/v1", llama.url));
        fleet.home.replace(
            &hermes_model_table("openai", &fleet.model.url),
            &format!("{real}\n{settings}"),
        );
        fleet.connect().await;

        for question in [
            "<@hermes> What is a unit test?",
            "<@hermes> And what is a bug?",
        ] {
            let asked = fleet.chat.say(question).await.number;
            let deadline = Instant::now() + Llama::WAIT_TIMEOUT;
            let mut ticks = tokio::time::interval(Duration::from_secs(2));
            while !fleet.status(Place::Group).await.shows("Nothing is running") {
                assert!(Instant::now() < deadline, "{api} does not answer");
                ticks.tick().await;
            }

            let answer = fleet
                .chat
                .posts()
                .into_iter()
                .find(|post| post.reply_to == Some(asked))
                .unwrap();
            assert!(!answer.shows("could not answer"), "{api}: {answer:?}");
            assert!(!answer.shows("had nothing to add"), "{api}: {answer:?}");
            assert_eq!(
                answer.content.color.as_deref(),
                Some("purple"),
                "{api}: {answer:?}"
            );
        }
    }
}
