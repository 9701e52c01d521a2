//! Starting up: configuration as people write it, and mistakes that must be named.

use serde_json::Value;

use crate::support::{
    Fleet, Layout, MODEL_KEY, Platform, feishu, on_both, scripts::answer_by_cue, telegram,
};

#[tokio::test]
async fn a_mistake_in_fleet_toml_stops_the_start_and_is_named() {
    // A text in `fleet.toml`, what replaces it, and what the error must name.
    let mistakes: [(&str, &str, &[&str]); 9] = [
        (
            "[rooms.dev]",
            "[rooms.dev]\nmax_ronds = 2",
            &["max_ronds", "max_rounds"],
        ),
        ("[server]", "[server]\nleads = []", &["leads", "server"]),
        (
            "[rooms.dev]",
            "[rooms.dev]\nmax_rounds = \"many\"",
            &["max_rounds"],
        ),
        ("${MODEL_KEY}", "${UNSET_KEY}", &["api_key", "UNSET_KEY"]),
        ("\"b_coder\"]", "\"c_coder\"]", &["bots", "c_coder"]),
        (&feishu::app_id(1), &feishu::app_id(0), &["app_id"]),
        (
            "[models.hermes]",
            "[models.hermes]\nproxy = \"not a url\"",
            &["proxy"],
        ),
        (
            "[models.hermes]",
            "[models.hermes]\nfallback = \"nowhere\"",
            &["fallback", "nowhere"],
        ),
        ("[access]", "[access", &[]),
    ];

    for (from, to, named) in mistakes {
        let fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
        fleet.home.replace(from, to);
        let message = fleet
            .spawn()
            .refuses_to_start(&[&["fleet.toml"], named].concat())
            .await;
        assert!(!message.contains(&feishu::app_secret(0)), "{message}");
    }
}

#[tokio::test]
async fn a_mistake_in_a_profile_stops_the_start_and_is_named() {
    for (profile, named) in [
        ("modle = \"default\"", "modle"),
        ("model = \"nowhere\"", "nowhere"),
    ] {
        let fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
        fleet.home.write("profiles/b_coder/profile.toml", profile);
        fleet
            .spawn()
            .refuses_to_start(&["profile.toml", "b_coder", named])
            .await;
    }
}

#[tokio::test]
async fn one_telegram_token_used_twice_stops_the_start() {
    let fleet = Fleet::prepare(Platform::Telegram, answer_by_cue).await;
    fleet.home.replace(&telegram::token(1), &telegram::token(0));

    let message = fleet
        .spawn()
        .refuses_to_start(&["fleet.toml", "token"])
        .await;
    assert!(!message.contains(&telegram::token(0)), "{message}");
}

on_both!(refused_credentials_on_every_account_stop_the_start);
async fn refused_credentials_on_every_account_stop_the_start(platform: Platform) {
    let fleet = Fleet::prepare(Layout::shared(platform), answer_by_cue).await;
    let (key, secret) = platform.secret(0);
    fleet.home.replace(&secret, &format!("{secret}x"));

    let message = fleet.spawn().refuses_to_start(&["fleet.toml", key]).await;
    assert!(!message.contains(&secret), "{message}");
}

on_both!(refused_credentials_on_one_account_leave_the_others_working);
async fn refused_credentials_on_one_account_leave_the_others_working(platform: Platform) {
    let mut fleet = Fleet::prepare(platform, answer_by_cue).await;
    let (key, secret) = platform.secret(2);
    fleet.home.replace(&secret, &format!("{secret}x"));

    fleet.launch();
    fleet.gateway().logged(&["fleet.toml", key]).await;
    let refused = |body: &Value| {
        let accounts = body["accounts"].as_array().unwrap();
        accounts.iter().any(|account| account["state"] == "refused")
    };
    let (http_status, _) = fleet
        .gateway()
        .readiness("a refused account", refused)
        .await;
    assert_eq!(http_status, 503);

    let message = fleet.chat.compose("<@hermes> ping-1");
    fleet.chat.deliver(&message.copies[..2]).await;
    fleet.chat.shown("pong-1").await;
}

#[tokio::test]
async fn a_second_gateway_on_one_home_is_refused_before_it_connects() {
    let layout = Layout {
        sqlite: true,
        ..Platform::Feishu.into()
    };
    let fleet = Fleet::start(layout, answer_by_cue).await;

    fleet.spawn().refuses_to_start(&["gateway"]).await;
    assert_eq!(fleet.chat.connections(), [1, 1, 1]);
    fleet.chat.ask("<@hermes> ping-1", "pong-1").await;
}

#[tokio::test]
async fn files_work_as_people_save_them() {
    let mut fleet = Fleet::prepare(Platform::Telegram, answer_by_cue).await;
    let home = &fleet.home;

    // Comments, `export` and quotes in `.env`.
    let token = telegram::token(2);
    let env = format!("# keys\n\nexport MODEL_KEY=\"{MODEL_KEY}\"\nCODER_TOKEN='{token}'\n");
    home.write(".env", &env);
    home.replace(&token, "${CODER_TOKEN}");

    // A chat as a bare number, URLs that end in a slash, and a bot's name in capitals.
    home.replace(
        &format!("\"telegram:{}\"", telegram::SUPERGROUP),
        telegram::SUPERGROUP,
    );
    home.replace("/v1\"", "/v1/\"");
    home.replace(
        &format!("{}\"", fleet.chat.url()),
        &format!("{}/\"", fleet.chat.url()),
    );
    home.replace("\"b_coder\"]", "\"B_Coder\"]");

    // A byte-order mark and Windows line endings.
    for file in ["fleet.toml", ".env", "profiles/b_coder/profile.toml"] {
        let text = home.read(file).replace('\n', "\r\n");
        home.write(file, &format!("\u{feff}{text}"));
    }

    fleet.connect().await;

    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
    assert_eq!(fleet.model.speakers(), ["b_coder"]);
}

#[tokio::test]
async fn a_key_can_come_from_the_environment_and_a_bot_needs_no_profile_folder() {
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    std::fs::remove_file(fleet.home.path().join(".env")).unwrap();
    std::fs::remove_dir_all(fleet.home.path().join("profiles")).unwrap();
    fleet.env.push(("MODEL_KEY", MODEL_KEY.into()));
    fleet.connect().await;

    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
    assert_eq!(fleet.model.speakers(), ["default"]);
}

#[tokio::test]
async fn logs_can_be_json() {
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    fleet.env.push(("BOTFLEET_LOG_FORMAT", "json".into()));
    fleet.connect().await;

    fleet.gateway().logged(&["listening"]).await;
    for line in fleet.gateway().process.stderr.text().lines() {
        assert!(
            serde_json::from_str::<Value>(line).is_ok_and(|entry| entry["level"].is_string()),
            "{line}"
        );
    }
}
