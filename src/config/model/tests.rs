//! Tests of how one model's table is read.

use super::preset::PRESETS;
use super::*;
use crate::config::tests::load;
use crate::config::{Env, FLEET_FILE};

fn read(table: &str, variables: &[(&str, &str)]) -> Result<Model, String> {
    let source = Source {
        file: "fleet.toml".into(),
        env: &variables.iter().copied().collect(),
    };
    source
        .parse(&[table])
        .and_then(|table: Table| table.check(&source, DEFAULT_MODEL))
        .map_err(|error| error.to_string())
}

/// Reads a model's table while every provider's key is set.
pub fn test_model(table: &str) -> Model {
    let keys = PRESETS
        .iter()
        .flat_map(|preset| preset.key_variables)
        .map(|name| (*name, "preset-key-value"));
    read(table, &keys.collect::<Vec<_>>()).unwrap()
}

#[test]
fn a_preset_fills_in_what_is_not_written() {
    let cases = [
        (
            "provider = 'DeepSeek'",
            "https://api.deepseek.com/chat/completions",
            Vendor::DeepSeek,
        ),
        (
            "provider = 'deepseek'\napi = 'anthropic'",
            "https://api.deepseek.com/anthropic/v1/messages",
            Vendor::DeepSeek,
        ),
        (
            "provider = 'openai'",
            "https://api.openai.com/v1/responses",
            Vendor::OpenAi,
        ),
        (
            "provider = 'anthropic'\nbase_url = 'http://h/v1/'",
            "http://h/v1/messages",
            Vendor::Anthropic,
        ),
        (
            "base_url = 'https://api.z.ai/coding'\nmodel = 'm'",
            "https://api.z.ai/coding/chat/completions",
            Vendor::Glm,
        ),
        (
            "base_url = 'http://localhost:1'\nmodel = 'm'",
            "http://localhost:1/chat/completions",
            Vendor::Other,
        ),
    ];
    for (table, url, vendor) in cases {
        let model = test_model(table);
        assert_eq!(model.endpoint.base_url + model.api.path(), url);
        assert_eq!(model.vendor, vendor);
        assert_eq!(
            model.api_key.is_some(),
            table.contains("provider"),
            "only a named provider gets its key"
        );
    }
    assert_eq!(test_model("provider = 'glm'").images, Some(false));
    let other = test_model("provider = 'glm'\nmodel = 'm'\nprices = { input = 2, output = 8.5 }");
    assert_eq!(other.images, None);
    let prices = Prices {
        input: 2.0,
        cached: 0.2,
        cache_write: 2.5,
        output: 8.5,
    };
    assert_eq!(other.prices, Some(prices));
}

#[test]
fn each_mistake_names_its_fix() {
    let local = "provider = 'ollama'\nmodel = 'm'\n";
    let cases = [
        ("provider = 'deepsek'".into(), "Did you mean `deepseek`?"),
        (
            "provider = 'kimi'".into(),
            "api_key`: the variable MOONSHOT_API_KEY is not set",
        ),
        ("provider = 'ollama'".into(), "ollama has no default model"),
        ("model = 'm'".into(), "or name a `provider`"),
        (
            format!("{local}api = 'grpc'"),
            "Use one of: openai, openai-responses, anthropic",
        ),
        (format!("{local}api = 'anthropic'"), "no known address"),
        (format!("{local}max_output = 0"), "1 or more"),
        (
            format!("{local}prices = {{ input = nan, output = 1 }}"),
            "0 or more",
        ),
    ];
    for (table, fix) in cases {
        let error = read(&table, &[]).unwrap_err();
        assert!(error.contains(fix), "{error}");
    }
}

#[test]
fn a_key_in_the_environment_names_its_provider() {
    let cases = [
        ("KIMI_API_KEY", Some("kimi")),
        ("ZAI_API_KEY", Some("glm-intl")),
        ("ZHIPUAI_API_KEY", Some("glm")),
        ("OPENROUTER_API_KEY", None),
    ];
    for (variable, provider) in cases {
        assert_eq!(
            provider_from_env(&Env::from_iter([(variable, "key")])),
            provider
        );
    }
}

#[test]
fn an_exported_key_goes_to_the_address_that_was_exported_with_it() {
    let address = |table: &str, exported: &str| {
        let env = [
            ("ANTHROPIC_API_KEY", "the-relays-key"),
            ("ANTHROPIC_BASE_URL", exported),
        ];
        let text = format!("[models.default]\nprovider = 'anthropic'\n{table}");
        let config = load(&[(FLEET_FILE, &text)], &env).unwrap();
        let model = config.models.get("default").unwrap();
        model.endpoint.base_url.clone()
    };
    assert_eq!(
        address("", "https://relay.example/api"),
        "https://relay.example/api"
    );
    assert_eq!(
        address("", "https://api.anthropic.com/other"),
        "https://api.anthropic.com"
    );
    assert_eq!(
        address("api_key = 'the-vendors-key'", "https://relay.example"),
        "https://api.anthropic.com"
    );
    assert_eq!(
        address("base_url = 'https://own.example'", "https://relay.example"),
        "https://own.example"
    );
}
