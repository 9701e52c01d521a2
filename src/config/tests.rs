//! Tests that load whole homes, valid and invalid, and the helpers with which other tests do so.

use std::cell::RefCell;

use tempfile::TempDir;

use super::*;

pub const TOOLS: [&str; 8] = [
    "read",
    "write",
    "terminal",
    "web",
    "delegation",
    "board",
    "routine",
    "mcp",
];
pub const BASE: &str = r#"
[models.default]
base_url = "https://models.example/v1/"
model = "chat-1"
api_key = "${KEY}"

[[feishu]]
app_id = "cli_1"
app_secret = "feishu-secret-value"

[rooms.dev]
chat = "feishu:oc_dev"
"#;

thread_local! {
    /// Homes are kept for the rest of the test, as a project's files are read when they are needed.
    static HOMES: RefCell<Vec<TempDir>> = RefCell::default();
}

/// Loads a temporary home that holds `files`. Its `fleet.toml` is [`BASE`] unless they include one.
pub fn load(files: &[(&str, &str)], variables: &[(&str, &str)]) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().to_owned();
    HOMES.with_borrow_mut(|homes| homes.push(folder));

    for (name, text) in [(FLEET_FILE, BASE)].iter().chain(files) {
        let file = home.join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    let user = home.to_str().unwrap();
    let env = [("KEY", "model-key-value"), ("HOME", user)]
        .iter()
        .chain(variables)
        .copied()
        .collect();
    Config::load(&home, &env, &TOOLS)
        .map_err(|error| error.to_string().replace(&format!("{user}/"), ""))
}

fn load_with(addition: &str, variables: &[(&str, &str)]) -> Result<Config, String> {
    load(&[(FLEET_FILE, &format!("{BASE}{addition}"))], variables)
}

#[test]
fn each_mistake_names_the_file_the_key_and_the_fix() {
    let model = "[models.x]\nbase_url = 'http://h'\nmodel = 'm'\n";
    let additions = [
        "max_round = 2".to_owned(),
        "language = 'zh'".into(),
        "max_messages = 0".into(),
        "max_messages = 'ten'".into(),
        "bots = ['hermes', 'b_codr']".into(),
        "bots = []".into(),
        "listen = 'everyone'".into(),
        "project = 'app'".into(),
        "[rooms.other]\nchat = 'oc_dev'".into(),
        "[rooms.other]\nchat = -100".into(),
        "[rooms.other]\nbots = ['hermes']".into(),
        "[access]\nleads = ['@alice']".into(),
        "[acess]".into(),
        "[store]\nurl = 'postgres://user:store-password@host'".into(),
        "[[feishu]]\napp_id = 'cli_1'\napp_secret = 'x'".into(),
        "[[feishu]]\napp_id = 'cli_2'".into(),
        "[[telegram]]\ntoken = '${TOKEN}'".into(),
        "[[telegram]]\ntoken = 'pasted-wrongly'".into(),
        "[[telegram]]\ntoken = 1:unquoted-secret".into(),
        "[telegram]\ntoken = '1:abc'".into(),
        "[projects.app]\npath = '~/nowhere'".into(),
        format!("{model}proxy = 'ftp://user:proxy-password@host'"),
        format!("{model}fallback = 'defualt'"),
        format!("{model}extra = {{ stream = false }}"),
    ];
    let mut errors: Vec<_> = additions
        .iter()
        .map(|addition| load_with(addition, &[]).unwrap_err())
        .collect();
    let files = [
        ("profiles/hermes/profile.toml", "model = 'opus'"),
        ("profiles/hermes/profile.toml", "color = 'purpel'"),
        ("profiles/hermes/profile.toml", "tools = ['teleport']"),
        ("profiles/hermes/profile.toml", "aliases = ['B Bot']"),
        ("profiles/tester/SOUL.md", "You test."),
        ("profiles/tester/profile.toml", "description = 'Tests'"),
        (".env", "\nKEY: secret"),
    ];
    errors.extend(files.map(|file| load(&[file], &[]).unwrap_err()));
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn files_work_as_people_save_them() {
    let fleet = format!(
        "\u{feff}{BASE}project = ['App']\n\
         [[telegram]]\ntoken = ' ${{TOKEN}} '\n\
         [rooms.tg]\nchat = -100\nbots = ['@B_Coder']\n\
         [access]\nleads = [1001]\n\
         [projects.app]\npath = '~/app'\n"
    );
    let files = [
        (FLEET_FILE, fleet.replace('\n', "\r\n")),
        (
            ".env",
            "\u{feff}export TOKEN=\"7:from-the-file\"\r\nKEY=overridden\r\n".into(),
        ),
        ("app/AGENTS.md", "\u{feff}Use tabs.\r\nAlways.\r\n".into()),
    ];
    let config = load(
        &files.each_ref().map(|(name, text)| (*name, text.as_str())),
        &[],
    )
    .unwrap();
    let model = &config.profiles.find("Hermes").unwrap().model;
    assert_eq!(model.endpoint.base_url, "https://models.example/v1");
    assert_eq!(model.api_key.as_ref().unwrap().expose(), "model-key-value");
    assert_eq!(config.accounts[1].secret.expose(), "7:from-the-file");
    assert_eq!(
        config.leads,
        [PersonId::new(Platform::Telegram, 1001)].into()
    );
    assert_eq!(
        config.rooms[&ChatId::new(Platform::Telegram, -100)].bots,
        [BotId::new("b_coder")]
    );
    assert_eq!(
        config.rooms[&ChatId::new(Platform::Feishu, "oc_dev")].projects[0].read_conventions()[0]
            .text,
        "Use tabs.\nAlways."
    );
}

#[test]
fn a_home_overrides_a_built_in_profile_key_by_key() {
    let fleet = format!(
        "{BASE}[models.\"Opus-4.1\"]\nbase_url = 'http://h'\nmodel = 'big'\nextra = {{ topK = 3 }}"
    );
    let files = [
        (FLEET_FILE, fleet.as_str()),
        ("profiles/A_Architect/profile.toml", "model = 'opus-4.1'"),
    ];
    let config = load(&files, &[("LANG", "zh_CN.UTF-8")]).unwrap();
    let architect = config.profiles.find("@架构").unwrap();
    assert_eq!(architect.model.model, "big");
    assert_eq!(architect.model.extra["topK"], 3);
    assert_eq!(architect.appearance.title, "A Bot 首席架构");
    assert_eq!(architect.appearance.color, "blue");
    assert!(architect.soul.contains("首席架构"));
}

#[test]
fn a_proxy_is_chosen_for_each_connection() {
    let cases = [
        ("https://h", "", Some("http://machine:1/")),
        ("http://h", "", None),
        ("https://localhost:8", "", None),
        ("https://h", "proxy = 'direct'", None),
        (
            "http://127.0.0.1",
            "proxy = 'socks5://own:2'",
            Some("socks5://own:2"),
        ),
    ];
    for (url, setting, expected) in cases {
        let fleet = format!("{BASE}[[telegram]]\ntoken = '1:a'\nbase_url = '{url}'\n{setting}");
        let config = load(
            &[(FLEET_FILE, &fleet)],
            &[("https_proxy", "machine:1"), ("NO_PROXY", "inner")],
        )
        .unwrap();
        let proxy = config.accounts[1]
            .endpoint
            .proxy
            .as_ref()
            .map(|proxy| (proxy.url.expose(), proxy.no_proxy.as_str()));
        assert_eq!(proxy, expected.map(|url| (url, "inner")), "{url} {setting}");
    }
}

#[test]
fn the_starter_uses_the_account_that_is_in_the_environment() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().join("new");
    let env = [("TELEGRAM_TOKEN", "7:abc"), ("DEEPSEEK_API_KEY", "key")]
        .into_iter()
        .collect();
    assert!(starter::write_if_missing(&home, &env).unwrap());
    assert!(!starter::write_if_missing(&home, &Env::default()).unwrap());
    let config = Config::load(&home, &env, &TOOLS).unwrap();
    assert_eq!(
        config
            .accounts
            .iter()
            .map(|account| account.id.to_string())
            .collect::<Vec<_>>(),
        ["telegram:7"]
    );
}

#[test]
fn conventions_follow_a_link_only_to_the_projects_own_prose() {
    let project = tempfile::tempdir().unwrap();
    let text = format!("{BASE}[projects.app]\npath = {:?}", project.path());
    let config = load(&[(FLEET_FILE, &text)], &[]).unwrap();
    let link = project.path().join("AGENTS.md");
    for (target, expected) in [("RULES.md", "the-text"), (".env", "")] {
        std::fs::write(project.path().join(target), "the-text").unwrap();
        std::os::unix::fs::symlink(target, &link).unwrap();
        let files = config.projects[0].read_conventions().into_iter();
        assert_eq!(files.map(|file| file.text).collect::<String>(), expected);
        std::fs::remove_file(&link).unwrap();
    }
}
