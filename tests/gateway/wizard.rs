//! `botfleet setup`.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::support::feishu::{self, registration};
use crate::support::scripts::obliging;
use crate::support::{
    Call, Fleet, LEAD, Layout, MODEL_KEY, Place, Platform, Process, STRANGER, assert_has, on_both,
    repository, say, telegram,
};

/// A world whose home is empty.
async fn newcomer(layout: impl Into<Layout>) -> Fleet {
    let mut fleet = Fleet::prepare(
        Layout {
            sqlite: true,
            ..layout.into()
        },
        obliging,
    )
    .await;
    fs::remove_dir_all(fleet.home.path()).unwrap();
    fleet.env.push(("KEY", MODEL_KEY.into()));
    fleet
}

/// Every run is given the fake's address, so that none can reach a real platform.
fn setup(fleet: &Fleet, flags: &[&str], answers: &[&str]) -> Process {
    let (reader, mut writer) = std::io::pipe().unwrap();
    answers
        .iter()
        .for_each(|answer| writeln!(writer, "{answer}").unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_botfleet"));
    command
        .arg("--home")
        .arg(fleet.home.path())
        .args(["setup", "--base-url", &fleet.chat.url()])
        .args(flags);
    Process::reading(
        command
            .current_dir("/")
            .env_clear()
            .envs(fleet.env.iter().cloned()),
        reader.into(),
    )
}

fn unattended(fleet: &Fleet, flags: &[&str]) -> Process {
    let model = [
        "--yes",
        "--model-url",
        &fleet.model.url,
        "--model",
        "m",
        "--key-env",
        "KEY",
    ];
    setup(fleet, &[&model, flags].concat(), &[])
}

/// The flags that name the first account, whose secret goes into a variable.
fn first_account(fleet: &mut Fleet) -> Vec<&'static str> {
    let platform = fleet.chat.platform;
    fleet.env.push(("SECRET", platform.secret(0).1));
    let id = (platform == Platform::Feishu).then(|| ["--app-id", feishu::app_id(0).leak()]);
    ["--platform", platform.name(), "--secret-env", "SECRET"]
        .into_iter()
        .chain(id.into_iter().flatten())
        .collect()
}

async fn code(wizard: &mut Process) -> String {
    let lines = wizard.stdout.clone();
    wizard
        .reach(lines.line(&["    botfleet "]))
        .await
        .trim()
        .into()
}

async fn link(wizard: &mut Process, nth: usize) -> String {
    let lines = wizard.stdout.clone();
    wizard
        .reach(lines.line(&[&format!("user_code={nth}")]))
        .await
}

async fn press_each(fleet: &Fleet, accounts: &[&str]) {
    for account in accounts {
        let card = fleet
            .chat
            .post_where("a test card", |post| post.account == *account)
            .await;
        fleet.chat.press(LEAD, &card, "").await;
    }
}

/// All that it printed.
async fn ended(mut wizard: Process, well: bool) -> String {
    let (status, said) = (
        wizard.exit().await,
        format!("{}\n{}", wizard.stdout.text(), wizard.stderr.text()),
    );
    assert_eq!(status.code(), Some(i32::from(!well)), "{said}");
    for secret in [MODEL_KEY.into(), feishu::app_secret(0), telegram::token(0)] {
        assert!(!said.contains(&secret), "{said}");
    }
    said
}

async fn start(fleet: &mut Fleet) {
    fleet.home.append("[server]\nlisten = \"127.0.0.1:0\"");
    fleet.env.retain(|(name, _)| *name == "PATH");
    fleet.connect().await;
}

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            files(&path)
                .into_iter()
                .chain([(path.clone(), fs::read(path).unwrap_or_default())])
        })
        .collect()
}

#[tokio::test]
async fn three_scans_and_a_few_answers_give_a_working_team() {
    let (mut fleet, project) = (
        newcomer(Platform::Feishu).await,
        repository(&[("Makefile", "test:\n\ttrue\n")]),
    );
    let (url, path) = (&fleet.model.url, project.path().to_str().unwrap());
    let model = [
        "other",
        url,
        "m",
        "sk-mistyped-key",
        "other",
        url,
        "m",
        MODEL_KEY,
    ];
    let mut wizard = setup(
        &fleet,
        &[],
        &[&model[..], &["/no/such", path, "", "fei", "", "3", "", ""]].concat(),
    );
    for nth in 0..3 {
        let link = link(&mut wizard, nth).await;
        fleet
            .chat
            .wire
            .update(|wire| registration::confirm(wire, &link, LEAD));
    }
    let code = code(&mut wizard).await;
    fleet
        .chat
        .say(say("botfleet 00000000").by(STRANGER).to(Place::OtherGroup))
        .await;
    fleet.chat.say(code).await;
    press_each(&fleet, &["hermes", "a_architect", "b_coder"]).await;
    let said = ended(wizard, true).await;
    assert_has(
        &said,
        &[
            "FAIL  model",
            "is not a folder",
            "Type one of",
            "█",
            "[make test]",
            "test has passed",
        ],
    );
    fleet.model.take_refusals();

    let written = fleet.home.read("fleet.toml");
    assert_has(
        &written,
        &[
            "verify = \"make test\"",
            "${FEISHU_APP_SECRET_B_CODER}",
            &feishu::open_id(0, LEAD.name),
        ],
    );
    assert!(
        written.contains(&Platform::Feishu.person(LEAD))
            && !written.contains(&Platform::Feishu.person(STRANGER))
    );
    assert!(!written.contains(MODEL_KEY) && !written.contains(&feishu::app_secret(0)));
    assert!(!fleet.home.read(".env").contains("mistyped"));
    assert_eq!(
        fleet
            .home
            .path()
            .join(".env")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    start(&mut fleet).await;
    assert_eq!(
        fleet.chat.ask("<@b_coder> ping-1", "pong-1").await.account,
        "b_coder"
    );
    assert!(!fleet.status(Place::Group).await.shows("@mention"));
}

on_both!(flags_do_it_without_questions_and_the_codes_sender_leads);
async fn flags_do_it_without_questions_and_the_codes_sender_leads(platform: Platform) {
    let mut fleet = newcomer(Layout::shared(platform)).await;
    let flags = first_account(&mut fleet);
    let mut wizard = unattended(&fleet, &flags);
    fleet.chat.say(code(&mut wizard).await).await;
    press_each(&fleet, &["fleet"]).await;
    assert_has(
        &ended(wizard, true).await,
        &[
            &format!("is a lead: {}", platform.person(LEAD)),
            "room \"team\"",
        ],
    );
    start(&mut fleet).await;
    fleet.chat.ask("@coder ping-1", "pong-1").await;
    assert!(!fleet.status(Place::Group).await.shows("@mention"));
    assert_eq!(
        fleet.model.requests().len(),
        2,
        "one probe and one answer: the code woke nobody"
    );
}

on_both!(a_bot_that_hears_only_mentions_fails_the_test_and_is_kept);
async fn a_bot_that_hears_only_mentions_fails_the_test_and_is_kept(platform: Platform) {
    let mut fleet = newcomer(Layout::shared(platform)).await;
    fleet
        .chat
        .wire
        .update(|wire| wire.accounts[0].hear_only_mentions());
    let (cause, call) = match platform {
        Platform::Feishu => ("im:message.group_msg", "<@fleet> /"),
        Platform::Telegram => ("/setprivacy", "/"),
    };
    let flags = [first_account(&mut fleet), vec!["--wait", "8"]].concat();
    let mut wizard = unattended(&fleet, &flags);
    let code = code(&mut wizard).await;
    fleet.chat.say(code.clone()).await;
    fleet.chat.say(format!("{call}start {code}")).await;
    press_each(&fleet, &["fleet"]).await;
    assert_has(
        &ended(wizard, false).await,
        &["Saved", "no unmentioned message arrived", cause],
    );
    start(&mut fleet).await;
    let status = fleet
        .chat
        .ask(format!("{call}status"), "stopping needs an @mention")
        .await;
    assert!(status.button("Test").is_none(), "the press was remembered");
}

#[tokio::test]
async fn a_declined_scan_falls_back_to_typing_in_the_locales_language() {
    let mut fleet = newcomer(Layout::shared(Platform::Feishu)).await;
    fleet.env.push(("LANG", "zh_CN.UTF-8".into()));
    let (id, secret) = (feishu::app_id(0), feishu::app_secret(0));
    let answers = [
        "other",
        &fleet.model.url,
        "m",
        MODEL_KEY,
        "",
        "",
        "",
        "",
        &id,
        "wrong-secret",
        &id,
        &secret,
        "no",
    ];
    let mut wizard = setup(&fleet, &[], &answers);
    link(&mut wizard, 0).await;
    fleet.chat.wire.update(registration::decline);
    assert_has(
        &ended(wizard, true).await,
        &[
            "扫码未能创建应用：access_denied",
            "失败  credentials",
            "已保存",
        ],
    );
    assert_has(&fleet.home.read("fleet.toml"), &["language = \"zh\"", &id]);
    assert_eq!(
        fleet.home.read(".env"),
        format!("MODEL_API_KEY={MODEL_KEY}\nFEISHU_APP_SECRET={secret}\n")
    );
}

#[tokio::test]
async fn an_interrupted_run_leaves_no_home_and_names_the_app_that_it_made() {
    let fleet = newcomer(Layout::shared(Platform::Feishu)).await;
    let mut wizard = unattended(&fleet, &["--platform", "feishu"]);
    let link = link(&mut wizard, 0).await;
    fleet
        .chat
        .wire
        .update(|wire| registration::confirm(wire, &link, LEAD));
    fleet.chat.say(code(&mut wizard).await).await;
    wizard.signal("INT").await;
    assert_has(
        &ended(wizard, false).await,
        &["interrupted", "Nothing was saved", &feishu::app_id(0)],
    );
    assert!(!fleet.home.path().exists());
}

#[tokio::test]
async fn bad_flags_and_answers_change_nothing_in_a_home() {
    let mut fleet = Fleet::prepare(Platform::Telegram, obliging).await;
    fleet.env.extend([
        ("KEY", MODEL_KEY.into()),
        ("BAD", "no token".into()),
        ("ONE", telegram::token(0)),
    ]);
    let (before, token) = (files(fleet.home.path()), telegram::token(0));
    let cases: [(&[&str], _); 7] = [
        (&["--provider", "depseek"], "Did you mean `deepseek`?"),
        (&["--repository", "/no/such"], "is not a folder"),
        (&["--platform", "telegram"], "pass --secret-env"),
        (
            &["--platform", "telegram", "--secret-env", &token],
            "names a variable that is not set",
        ),
        (
            &["--platform", "telegram", "--secret-env", "BAD"],
            "not a bot token",
        ),
        (
            &["--platform", "telegram", "--secret-env", "ONE,ONE"],
            "once for each",
        ),
        (
            &["--platform", "telegram", "--secret-env", "ONE,ONE,ONE"],
            "given twice",
        ),
    ];
    for (flags, expected) in cases {
        assert_has(
            &ended(unattended(&fleet, flags), false).await,
            &[expected, "Nothing was saved"],
        );
    }
    assert_has(
        &ended(setup(&fleet, &[], &["keep", "", "telegram", "1"]), false).await,
        &["the input has ended"],
    );
    assert_has(
        &ended(setup(&fleet, &[], &[&"长".repeat(2000)]), false).await,
        &["at most 4096 bytes"],
    );
    assert_eq!(files(fleet.home.path()), before);
}

on_both!(a_home_keeps_what_it_has_and_its_gateway_its_connection);
async fn a_home_keeps_what_it_has_and_its_gateway_its_connection(platform: Platform) {
    let (mut fleet, project) = (
        Fleet::start(Layout::shared(platform), obliging).await,
        repository(&[("go.mod", "")]),
    );
    fleet.home.append("# ours");
    fleet.home.write(
        ".env",
        &format!(
            "{}TELEGRAM_TOKEN=other\nFEISHU_APP_SECRET=other\n",
            fleet.home.read(".env")
        ),
    );
    let (toml, env) = (fleet.home.read("fleet.toml"), fleet.home.read(".env"));
    let connections = fleet.chat.calls(Call::Connect, "").len();
    let flags = [
        first_account(&mut fleet),
        vec!["--yes", "--repository", project.path().to_str().unwrap()],
    ]
    .concat();
    assert_has(
        &ended(setup(&fleet, &flags, &[]), true).await,
        &["A gateway is running"],
    );

    let (now, secret) = (fleet.home.read("fleet.toml"), platform.secret(0).1);
    assert_has(
        &now,
        &toml
            .lines()
            .filter(|line| !line.contains(&secret))
            .collect::<Vec<_>>(),
    );
    assert_has(&now, &["_2}", "verify = \"go test ./...\"", "project = "]);
    assert_eq!(now.matches(&format!("[[{}]]", platform.name())).count(), 1);
    assert!(fleet.home.read(".env").starts_with(&env));
    assert_eq!(fleet.chat.calls(Call::Connect, "").len(), connections);
    fleet.chat.ask("/reload", "eloaded").await;
    fleet.chat.ask("@coder ping-1", "pong-1").await;
}

on_both!(without_the_wizard_a_room_passes_its_test_by_being_used);
async fn without_the_wizard_a_room_passes_its_test_by_being_used(platform: Platform) {
    let mut fleet = Fleet::start(platform, obliging).await;
    let warning = "stopping needs an @mention";
    let call = if platform == Platform::Feishu {
        "<@hermes> "
    } else {
        ""
    };
    let welcome = fleet
        .chat
        .ask(say(format!("{call}/room")).to(Place::OtherGroup), warning)
        .await;
    welcome.assert_shows(&["mentions nobody", "press the button"]);
    fleet.chat.press(LEAD, &welcome, "Test").await;
    let status = fleet
        .chat
        .post_where("the status", |post| post.is_status())
        .await;
    assert!(status.shows("mentions nobody") && !status.shows("press the button"));

    fleet.chat.say(say("stop").to(Place::OtherGroup)).await;
    fleet.crash_and_restart().await;
    assert!(!fleet.status(Place::OtherGroup).await.shows(warning));
    assert!(!fleet.status(Place::Direct).await.shows(warning));
    assert!(
        fleet.status(Place::Group).await.shows(warning),
        "each room has a test of its own"
    );
}
