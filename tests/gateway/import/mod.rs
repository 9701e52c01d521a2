//! `botfleet import hermes`, which turns a home of Hermes Agent into one of botfleet.

mod real;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::assert_has;
use crate::support::scratch::Scratch;

const IMPORT: &str = "import hermes --yes";
const TOKEN: &str = "TELEGRAM_BOT_TOKEN=7:telegram-secret\n";

/// A user whose Hermes has one of everything. Every secret ends in `-secret`.
fn user_with_hermes() -> Scratch {
    Scratch::with(&[
        (
            ".hermes/config.yaml",
            "model: {default: deepseek-chat, provider: deepseek}\n\
             mcp_servers: {time: {command: t}}",
        ),
        (
            ".hermes/.env",
            "DEEPSEEK_API_KEY=first-secret\nFEISHU_APP_ID=cli_1\nFEISHU_APP_SECRET=feishu-secret\n\
             FEISHU_DOMAIN=lark\nFEISHU_ALLOWED_USERS=ou_1, on_2\n\
             NOTE=\"a \\\"quote\\\"\"\nDISCORD_BOT_TOKEN=discord-secret",
        ),
        (
            ".hermes/SOUL.md",
            "你是总管。\n\n## Messaging other agents\nRun hermes -p.\n\n## Style\nBrief.",
        ),
        (
            ".hermes/memories/MEMORY.md",
            "Deploys are on Friday.\n§\nSee § 4.",
        ),
        (".hermes/memories/USER.md", "Likes Rust."),
        (
            ".hermes/skills/ops/cloud/deploy/SKILL.md",
            "---\nname: deploy\ndescription: Ships it\n---\n",
        ),
        (".hermes/skills/ops/cloud/deploy/scripts/run.sh", "true"),
        (".hermes/skills/ops/cloud/deploy/.env", "TOKEN=skill-secret"),
        (".hermes/skills/stock/SKILL.md", "---\nname: stock\n---\n"),
        (".hermes/skills/.bundled_manifest", "stock:0123"),
        (
            ".hermes/cron/jobs.json",
            r#"{"jobs": [{"name": "[bot:hermes] 周报"}]}"#,
        ),
        (
            ".hermes/profiles/tester/config.yaml",
            "model: {default: deepseek-chat, provider: deepseek}",
        ),
        (
            ".hermes/profiles/tester/.env",
            &format!("DEEPSEEK_API_KEY=second-secret\n{TOKEN}TELEGRAM_ALLOWED_USERS=1001"),
        ),
        (
            ".hermes/profiles/tester/profile.yaml",
            "description: Tests ${DEEPSEEK_API_KEY}\ndisplay_name: 测试",
        ),
        (
            ".hermes/profiles/tester/platforms/pairing/telegram-approved.json",
            r#"{"1002": {}}"#,
        ),
        (
            ".hermes/profiles/lead/.env",
            "FEISHU_APP_ID=cli_1\nFEISHU_APP_SECRET=feishu-secret",
        ),
    ])
}

/// The imported `fleet.toml`.
fn fleet_config(user: &Scratch) -> Value {
    toml::from_str(&user.read(".botfleet/fleet.toml")).unwrap()
}

#[test]
fn a_preview_writes_nothing_and_says_what_is_skipped() {
    let user = user_with_hermes();
    let before = user.tree("");

    let preview = user.succeeds("import hermes");

    assert_has(
        &preview,
        &[
            "profiles/tester/SOUL.md",
            "must not share one app",
            "Nothing was written",
            "--yes",
        ],
    );
    assert_has(
        &preview,
        &[
            "routine `[bot:hermes] 周报`",
            "mcp_servers",
            "discord",
            "(stock)",
            "hermes has the same one",
        ],
    );
    assert!(!preview.contains("-secret"), "{preview}");
    assert!(user.tree("") == before, "{preview}");
}

#[test]
fn routines_arrive_paused_and_a_bad_one_keeps_no_other_back() {
    let user = user_with_hermes();
    let job = |name, schedule: Value| {
        let prompt = "Read ${HOME}, or say [SILENT].";
        json!({"name": name, "prompt": prompt, "schedule": schedule})
    };
    let weekly = || json!({"kind": "cron", "expr": "0 9 * * 1"});
    let mut jobs = json!({"jobs": [
        job("[bot:A_Architect] 巡检", weekly()),
        job("scripted", weekly()),
        job("garbled", json!({"kind": "cron", "expr": "61 * * * *"})),
        job("gone by", json!({"kind": "once", "run_at": "2020-01-01T09:00:00+08:00"})),
        7,
        job("often", json!({"kind": "interval", "minutes": 30})),
        job("often", weekly()),
        job("later", json!({"kind": "once", "run_at": "2999-01-01T09:00:00.123456+08:00"})),
    ]});
    jobs["jobs"][0]["workdir"] = "/srv".into();
    jobs["jobs"][1]["script"] = "check.py".into();
    user.write(".hermes/profiles/tester/cron/jobs.json", jobs.to_string());

    let skipped = [
        "`workdir` of",
        "runs a script",
        "`garbled`: its schedule",
        "has passed",
        "with that title",
    ];
    assert_has(&user.succeeds(IMPORT), &skipped);

    let routine = |bot, title, schedule| {
        json!({
            "bot": bot,
            "title": title,
            "schedule": schedule,
            "prompt": "Read $ {HOME}, or say (pass).",
            "paused": true,
        })
    };
    let expected = [
        routine("a_architect", "巡检", "0 9 * * 1"),
        routine("tester", "often", "every 30m"),
        routine("tester", "later", "2999-01-01T09:00:00.123456+08:00"),
    ];
    assert_eq!(fleet_config(&user)["routines"], json!(expected));
    assert_has(&user.succeeds(IMPORT), &["nothing new"]);
}

#[test]
fn everything_arrives_and_a_second_import_changes_nothing() {
    let user = user_with_hermes();
    let skill = user.path(".hermes/skills/ops/cloud/deploy");
    fs::set_permissions(
        skill.join("scripts/run.sh"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    symlink(user.path(".hermes/.env"), skill.join("keys")).unwrap();
    let source = user.tree(".hermes");

    user.succeeds(IMPORT);

    // The profiles.
    let lead = user.profile("hermes");
    let tester = user.profile("tester");
    assert_eq!(lead["soul"], "你是总管。\n\n## Style\nBrief.");
    assert_eq!(lead["memory"], "- Deploys are on Friday.\n- See § 4.");
    assert_eq!(
        user.read(".botfleet/profiles/hermes/USER.md").trim(),
        "- Likes Rust."
    );
    assert_eq!(
        lead["skills"][0],
        json!({"name": "deploy", "description": "Ships it"})
    );
    assert_eq!(tester["title"], "测试");
    assert_eq!(tester["description"], "Tests $ {DEEPSEEK_API_KEY}");
    assert_eq!(lead["model"], "default");
    assert_eq!(tester["model"], "imported-tester");
    assert_eq!(user.profile("hermes_lead")["origin"], "own");

    // The settings.
    let fleet = fleet_config(&user);
    assert_eq!(
        fleet["models"]["imported-tester"]["api_key"],
        "${DEEPSEEK_API_KEY_2}"
    );
    let lark = "https://open.larksuite.com";
    assert_eq!(
        fleet["feishu"],
        json!([{"app_id": "cli_1", "app_secret": "${HERMES_FEISHU_APP_SECRET}", "base_url": lark}])
    );
    assert_eq!(
        fleet["telegram"],
        json!([{"token": "${TESTER_TELEGRAM_TOKEN}", "profile": "tester"}])
    );
    assert_eq!(
        fleet["access"],
        json!({"members": ["feishu:ou_1", "feishu:on_2", "telegram:1001", "telegram:1002"]})
    );

    // The secrets are in a private `.env`, and nowhere else.
    assert_has(
        &user.read(".botfleet/.env"),
        &[
            "DEEPSEEK_API_KEY=first-secret",
            "DEEPSEEK_API_KEY_2=second-secret",
        ],
    );
    let mode = |name: &str| user.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(".botfleet/.env"), 0o600);
    assert_eq!(
        mode(".botfleet/profiles/hermes/skills/deploy/scripts/run.sh"),
        0o700
    );

    let home = user.tree(".botfleet");
    let has_secret = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).contains("-secret");
    let files_with_secrets: Vec<_> = home
        .iter()
        .filter(|(_, bytes)| bytes.as_ref().is_some_and(has_secret))
        .map(|(file, _)| file)
        .collect();
    assert_eq!(files_with_secrets, [&user.path(".botfleet/.env")]);

    let again = user.succeeds(IMPORT);
    assert!(again.contains("nothing new"), "{again}");
    assert!(!again.contains("Yours differs"), "{again}");
    assert!(user.tree(".botfleet") == home);
    assert!(user.tree(".hermes") == source);
}

#[test]
fn what_the_home_has_is_kept_and_named() {
    let user = user_with_hermes();
    let own = "# ours\n\
               [models.default]\n\
               provider = 'deepseek'\n\
               [[feishu]]\n\
               app_id = 'cli_1'\n\
               app_secret = 'newer'\n";
    user.write(".botfleet/fleet.toml", own);
    user.write(".botfleet/.env", "DEEPSEEK_API_KEY=our-own-key\n");
    user.write(".botfleet/profiles/Hermes/SOUL.md", "Ours.");

    let said = user.succeeds(IMPORT);

    assert_has(
        said.split("Yours differs").nth(1).unwrap(),
        &["profiles/Hermes/SOUL.md", "[[feishu]] cli_1"],
    );
    let profile = user.profile("hermes");
    assert_eq!(profile["soul"], "Ours.");
    assert_eq!(profile["model"], "imported-hermes");
    assert_has(
        &user.read(".botfleet/fleet.toml"),
        &[
            "# ours\n[models.default]\nprovider = 'deepseek'\n",
            "'newer'",
        ],
    );
    assert!(
        user.read(".botfleet/.env")
            .starts_with("DEEPSEEK_API_KEY=our-own-key\n")
    );
}

#[test]
fn allowing_everyone_lets_nobody_in() {
    for setting in [
        "TELEGRAM_ALLOW_ALL_USERS=True",
        "GATEWAY_ALLOW_ALL_USERS=1",
        "TELEGRAM_ALLOWED_USERS=*",
    ] {
        let env =
            format!("{TOKEN}OPENROUTER_API_KEY=k\nTELEGRAM_GROUP_ALLOWED_CHATS=-100\n{setting}");
        let user = Scratch::with(&[
            (".hermes/config.yaml", "model: a/b"),
            (".hermes/.env", &env),
        ]);
        assert_has(&user.succeeds(IMPORT), &["allowing everyone"]);
        assert!(fleet_config(&user)["access"].is_null());
        assert!(fleet_config(&user)["rooms"].is_null());
    }
}

#[test]
fn each_way_to_name_a_model_keeps_its_address_format_and_key() {
    // Each case is a `config.yaml`, and the format, address, model and key that it becomes.
    let cases = [
        (
            "model: anthropic/claude",
            "openai https://openrouter.ai/api/v1 anthropic/claude ${OPENROUTER_API_KEY}",
        ),
        (
            "model: anthropic/c\nprovider: anthropic",
            "anthropic https://api.anthropic.com c ${ANTHROPIC_API_KEY}",
        ),
        (
            "model: {name: k, provider: kimi}",
            "anthropic https://api.kimi.com/coding k ${KIMI_API_KEY}",
        ),
        (
            "model: {default: q, provider: custom, base_url: 'http://h/v1/'}",
            "openai http://h/v1 q ",
        ),
        (
            "model: {default: m, provider: 'custom:my-relay'}\ncustom_providers:\n\
             - {name: My Relay, base_url: 'https://r', key_env: RELAY, api_mode: codex_responses}",
            "openai-responses https://r m ${HERMES_MODEL_KEY}",
        ),
        (
            "model: {default: s, provider: stepfun, base_url: 'https://s/v1'}",
            "openai https://s/v1 s ${HERMES_MODEL_KEY}",
        ),
    ];
    let env = format!(
        "{TOKEN}OPENROUTER_API_KEY=a\nOPENAI_API_KEY=b\nANTHROPIC_API_KEY=c\n\
         KIMI_API_KEY=sk-kimi-d\nRELAY=e\nSTEPFUN_API_KEY=f"
    );

    for (config, expected) in cases {
        let config = format!("{config}\nfallback_providers: [{{provider: openai, model: gpt}}]");
        // The home is as a first run leaves it.
        let starter = (
            ".botfleet/fleet.toml",
            include_str!("../../../deploy/fleet.toml"),
        );
        let user = Scratch::with(&[
            (".hermes/config.yaml", &config),
            (".hermes/.env", &env),
            starter,
        ]);

        user.succeeds(IMPORT);
        let models = &fleet_config(&user)["models"];
        let found = ["api", "base_url", "model", "api_key"]
            .map(|key| models["default"][key].as_str().unwrap_or(""));
        assert_eq!(found.join(" "), expected);
        let fallback = models["default"]["fallback"].as_str().unwrap();
        assert_eq!(models[fallback]["model"], "gpt");
    }
}

#[test]
fn an_exported_key_stays_with_its_exported_address() {
    let anthropic = "model: {default: c, provider: anthropic}";

    // Each case is a `config.yaml`, Hermes's own `.env`, and the address that the model gets.
    let cases = [
        (anthropic, "", "https://relay.example/api"),
        (
            "model: {default: c, provider: anthropic, api_key: '${ANTHROPIC_API_KEY}'}",
            "",
            "https://relay.example/api",
        ),
        ("model: c", "", "https://relay.example/api"),
        (
            "model: {default: g, provider: gemini}",
            "",
            "https://gemini-relay.example/v1",
        ),
        (
            anthropic,
            "ANTHROPIC_API_KEY=the-vendors-key",
            "https://api.anthropic.com",
        ),
        // The model is skipped, and the exported key then decides, with its own address.
        (anthropic, "ANTHROPIC_BASE_URL=https://other.example", ""),
    ];
    for (config, own, address) in cases {
        let user = Scratch::with(&[(".hermes/config.yaml", config), (".hermes/.env", own)]);

        let output = user
            .command(env!("CARGO_BIN_EXE_botfleet"))
            .env("ANTHROPIC_API_KEY", "the-relays-key")
            .env("ANTHROPIC_BASE_URL", "https://relay.example/api")
            .env("GOOGLE_API_KEY", "another-key")
            .env("GEMINI_BASE_URL", "https://gemini-relay.example/v1")
            .args(IMPORT.split(' '))
            .output()
            .unwrap();

        assert!(output.status.success(), "{config} {own}");
        let fleet = fleet_config(&user);
        let base_url = fleet["models"]["default"]["base_url"].as_str();
        assert_eq!(base_url.unwrap_or(""), address, "{config} {own}");
    }
}

#[test]
fn an_import_that_cannot_work_says_why_and_leaves_no_trace() {
    let user = user_with_hermes();
    assert_has(
        &user.fails("import hermes nowhere --yes"),
        &["nowhere", "~/.hermes"],
    );
    assert_has(
        &user.fails("import hermes . --yes"),
        &["not a home of Hermes"],
    );
    assert_has(
        &user.fails("--home .hermes/new import hermes --yes"),
        &["never changes"],
    );

    user.write(".botfleet/fleet.toml", "langauge = 'en'");
    assert_has(&user.fails(IMPORT), &["nothing was imported", "langauge"]);

    // A write through this link would change Hermes's home.
    symlink(user.path(".hermes/SOUL.md"), user.path(".botfleet/.env")).unwrap();
    user.write(".hermes/SOUL.md", "");
    assert_has(&user.fails(IMPORT), &["never changes"]);

    for (config, named) in [
        ("model: {default: m, provider: nous}", "`nous`"),
        ("a: 1\napi_key: [inline-secret", "line"),
    ] {
        let said = Scratch::with(&[(".hermes/config.yaml", config), (".hermes/.env", TOKEN)])
            .fails(IMPORT);
        assert_has(&said, &[named, "[models.default]"]);
        assert!(!said.contains("-secret"), "{said}");
    }
}
