//! Tests of `botfleet setup`, the wizard that writes a home.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::support::feishu::{self, registration};
use crate::support::forge::fake::{FakeForge, Kind};
use crate::support::forge::{Checkout, People};
use crate::support::scripts::answer_by_cue;
use crate::support::{
    ApiCall, Fleet, LEAD, Layout, MODEL_KEY, Place, Platform, Process, STRANGER, assert_has,
    on_both, repository, say, telegram,
};

/// The wizard's exit codes.
const SUCCESS: i32 = 0;
const FAILURE: i32 = 1;

/// The fake platform and model, for a user who has no home yet.
async fn prepare_without_home(layout: impl Into<Layout>) -> Fleet {
    let layout = Layout {
        sqlite: true,
        ..layout.into()
    };
    let mut fleet = Fleet::prepare(layout, answer_by_cue).await;
    fs::remove_dir_all(fleet.home.path()).unwrap();
    fleet.env.push(("KEY", MODEL_KEY.into()));
    fleet
}

/// Starts the wizard with `answers` as its input. Every run is given the fake's address, so that
/// none can reach a real platform.
fn spawn_wizard(fleet: &Fleet, flags: &[&str], answers: &[&str]) -> Process {
    let (reader, mut writer) = std::io::pipe().unwrap();
    for answer in answers {
        writeln!(writer, "{answer}").unwrap();
    }

    let mut command = Command::new(env!("CARGO_BIN_EXE_botfleet"));
    command
        .arg("--home")
        .arg(fleet.home.path())
        .args(["setup", "--base-url", &fleet.chat.url()])
        .args(flags);
    command
        .current_dir("/")
        .env_clear()
        .envs(fleet.env.iter().cloned());
    Process::spawn_with_stdin(&mut command, reader.into())
}

/// Starts the wizard with flags that name the model, and has it ask no questions.
fn spawn_unattended(fleet: &Fleet, flags: &[&str]) -> Process {
    let model = [
        "--yes",
        "--model-url",
        &fleet.model.url,
        "--model",
        "m",
        "--key-env",
        "KEY",
    ];
    spawn_wizard(fleet, &[&model, flags].concat(), &[])
}

/// The flags that name the first account, whose secret goes into a variable.
fn first_account_flags(fleet: &mut Fleet) -> Vec<&'static str> {
    let platform = fleet.chat.platform;
    fleet.env.push(("SECRET", platform.secret(0).1));

    let mut flags = vec!["--platform", platform.name(), "--secret-env", "SECRET"];
    if platform == Platform::Feishu {
        flags.extend(["--app-id", feishu::app_id(0).leak()]);
    }
    flags
}

/// Waits for the code that the wizard asks the user to send to the group.
async fn printed_code(wizard: &mut Process) -> String {
    let lines = wizard.stdout.clone();
    let line = wizard
        .wait_while_running(lines.line(&["    botfleet "]))
        .await;
    line.trim().into()
}

/// Waits for the link behind a QR code, counted from 0.
async fn printed_link(wizard: &mut Process, nth: usize) -> String {
    let lines = wizard.stdout.clone();
    wizard
        .wait_while_running(lines.line(&[&format!("user_code={nth}")]))
        .await
}

async fn press_test_cards(fleet: &Fleet, accounts: &[&str]) {
    for account in accounts {
        let card = fleet
            .chat
            .post_where("a test card", |post| post.account == *account)
            .await;
        fleet.chat.press(LEAD, &card, "").await;
    }
}

/// Waits for the wizard to exit with `expected_code`, checks that it printed no secret, and returns
/// all that it printed.
async fn output_of_wizard(mut wizard: Process, expected_code: i32) -> String {
    let status = wizard.exit().await;
    let output = format!("{}\n{}", wizard.stdout.text(), wizard.stderr.text());
    assert_eq!(status.code(), Some(expected_code), "{output}");
    for secret in [MODEL_KEY.into(), feishu::app_secret(0), telegram::token(0)] {
        assert!(!output.contains(&secret), "{output}");
    }
    output
}

/// Starts a gateway on the home that the wizard wrote, without the variables that the wizard read.
async fn start_gateway(fleet: &mut Fleet) {
    fleet.home.append("[server]\nlisten = \"127.0.0.1:0\"");
    fleet.env.retain(|(name, _)| *name == "PATH");
    fleet.connect().await;
}

/// Every path below `folder`, with its contents. A folder's contents are empty.
fn snapshot(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut contents = BTreeMap::new();
    let Ok(entries) = fs::read_dir(folder) else {
        return contents;
    };
    for entry in entries {
        let path = entry.unwrap().path();
        contents.extend(snapshot(&path));
        let bytes = fs::read(&path).unwrap_or_default();
        contents.insert(path, bytes);
    }
    contents
}

#[tokio::test]
async fn three_scans_and_a_few_answers_give_a_working_team() {
    let mut fleet = prepare_without_home(Platform::Feishu).await;
    let project = repository(&[("Makefile", "test:\n\ttrue\n")]);
    let url = &fleet.model.url;
    let path = project.path().to_str().unwrap();
    // The model's key, the project's folder and the platform are each wrong at the first try.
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
    let rest = ["/no/such", path, "", "fei", "", "3", "", ""];
    let mut wizard = spawn_wizard(&fleet, &[], &[&model[..], &rest].concat());

    for nth in 0..3 {
        let link = printed_link(&mut wizard, nth).await;
        fleet
            .chat
            .state
            .update(|state| registration::confirm(state, &link, LEAD));
    }

    // A stranger's wrong code comes before the lead's right one.
    let code = printed_code(&mut wizard).await;
    fleet
        .chat
        .say(say("botfleet 00000000").by(STRANGER).to(Place::OtherGroup))
        .await;
    fleet.chat.say(code).await;
    press_test_cards(&fleet, &["hermes", "a_architect", "b_coder"]).await;

    let output = output_of_wizard(wizard, SUCCESS).await;
    assert_has(
        &output,
        &[
            "FAIL  model",
            "is not a folder",
            "Type one of",
            "█",
            "[make test]",
            "test has passed",
        ],
    );
    // The mistyped key would otherwise fail the test.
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
    assert!(written.contains(&Platform::Feishu.person(LEAD)));
    assert!(!written.contains(&Platform::Feishu.person(STRANGER)));
    assert!(!written.contains(MODEL_KEY));
    assert!(!written.contains(&feishu::app_secret(0)));
    assert!(!fleet.home.read(".env").contains("mistyped"));
    let env_file = fleet.home.path().join(".env").metadata().unwrap();
    assert_eq!(env_file.permissions().mode() & 0o777, 0o600);

    start_gateway(&mut fleet).await;
    let answer = fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
    assert_eq!(answer.account, "b_coder");
    assert!(!fleet.status(Place::Group).await.shows("@mention"));
}

on_both!(flags_replace_the_questions_and_the_codes_sender_becomes_a_lead);
async fn flags_replace_the_questions_and_the_codes_sender_becomes_a_lead(platform: Platform) {
    let mut fleet = prepare_without_home(Layout::shared(platform)).await;
    let flags = first_account_flags(&mut fleet);

    let mut wizard = spawn_unattended(&fleet, &flags);
    fleet.chat.say(printed_code(&mut wizard).await).await;
    press_test_cards(&fleet, &["fleet"]).await;
    let output = output_of_wizard(wizard, SUCCESS).await;
    assert_has(
        &output,
        &[
            &format!("is a lead: {}", platform.person(LEAD)),
            "room \"team\"",
        ],
    );

    start_gateway(&mut fleet).await;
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
    let mut fleet = prepare_without_home(Layout::shared(platform)).await;
    fleet
        .chat
        .state
        .update(|state| state.accounts[0].hear_only_mentions());
    // The fix that the wizard must name, and how a command reaches such a bot.
    let (cause, command_prefix) = match platform {
        Platform::Feishu => ("im:message.group_msg", "<@fleet> /"),
        Platform::Telegram => ("/setprivacy", "/"),
    };

    let flags = [first_account_flags(&mut fleet), vec!["--wait", "8"]].concat();
    let mut wizard = spawn_unattended(&fleet, &flags);
    let code = printed_code(&mut wizard).await;
    fleet.chat.say(code.clone()).await;
    fleet
        .chat
        .say(format!("{command_prefix}start {code}"))
        .await;
    press_test_cards(&fleet, &["fleet"]).await;
    let output = output_of_wizard(wizard, FAILURE).await;
    assert_has(&output, &["Saved", "no unmentioned message arrived", cause]);

    start_gateway(&mut fleet).await;
    let status = fleet
        .chat
        .ask(
            format!("{command_prefix}status"),
            "stopping needs an @mention",
        )
        .await;
    assert!(status.button("Test").is_none(), "the press was remembered");
}

#[tokio::test]
async fn a_declined_scan_falls_back_to_typing_in_the_locales_language() {
    let mut fleet = prepare_without_home(Layout::shared(Platform::Feishu)).await;
    fleet.env.push(("LANG", "zh_CN.UTF-8".into()));
    let id = feishu::app_id(0);
    let secret = feishu::app_secret(0);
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

    let mut wizard = spawn_wizard(&fleet, &[], &answers);
    printed_link(&mut wizard, 0).await;
    fleet.chat.state.update(registration::decline);

    let output = output_of_wizard(wizard, SUCCESS).await;
    assert_has(
        &output,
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
    let fleet = prepare_without_home(Layout::shared(Platform::Feishu)).await;
    let mut wizard = spawn_unattended(&fleet, &["--platform", "feishu"]);
    let link = printed_link(&mut wizard, 0).await;
    fleet
        .chat
        .state
        .update(|state| registration::confirm(state, &link, LEAD));
    fleet.chat.say(printed_code(&mut wizard).await).await;

    wizard.signal("INT").await;
    let output = output_of_wizard(wizard, FAILURE).await;
    assert_has(
        &output,
        &["interrupted", "Nothing was saved", &feishu::app_id(0)],
    );
    assert!(!fleet.home.path().exists());
}

#[tokio::test]
async fn bad_flags_and_answers_change_nothing_in_a_home() {
    let mut fleet = Fleet::prepare(Platform::Telegram, answer_by_cue).await;
    fleet.env.extend([
        ("KEY", MODEL_KEY.into()),
        ("BAD", "no token".into()),
        ("ONE", telegram::token(0)),
    ]);
    let before = snapshot(fleet.home.path());
    let token = telegram::token(0);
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
        let output = output_of_wizard(spawn_unattended(&fleet, flags), FAILURE).await;
        assert_has(&output, &[expected, "Nothing was saved"]);
    }

    let too_few_answers = spawn_wizard(&fleet, &[], &["keep", "", "telegram", "1"]);
    let output = output_of_wizard(too_few_answers, FAILURE).await;
    assert_has(&output, &["the input has ended"]);

    let too_long_answer = spawn_wizard(&fleet, &[], &[&"长".repeat(2000)]);
    let output = output_of_wizard(too_long_answer, FAILURE).await;
    assert_has(&output, &["at most 4096 bytes"]);

    assert_eq!(snapshot(fleet.home.path()), before);
}

on_both!(an_existing_home_keeps_its_settings_and_its_gateway_stays_connected);
async fn an_existing_home_keeps_its_settings_and_its_gateway_stays_connected(platform: Platform) {
    let mut fleet = Fleet::start(Layout::shared(platform), answer_by_cue).await;

    let project = repository(&[("go.mod", "")]);
    fleet.home.append("# ours");
    // The usual names for the secrets are taken, so the wizard must add `_2` to one.
    let old_env = fleet.home.read(".env") + "TELEGRAM_TOKEN=other\nFEISHU_APP_SECRET=other\n";
    fleet.home.write(".env", &old_env);
    let old_config = fleet.home.read("fleet.toml");
    let connections = fleet.chat.calls(ApiCall::Connect, "").len();

    let flags = [
        first_account_flags(&mut fleet),
        vec!["--yes", "--repository", project.path().to_str().unwrap()],
    ]
    .concat();
    let output = output_of_wizard(spawn_wizard(&fleet, &flags, &[]), SUCCESS).await;
    assert_has(&output, &["A gateway is running"]);

    // Only the line with the secret may have gone.
    let config = fleet.home.read("fleet.toml");
    let (_, secret) = platform.secret(0);
    let kept_lines: Vec<_> = old_config
        .lines()
        .filter(|line| !line.contains(&secret))
        .collect();
    assert_has(&config, &kept_lines);
    assert_has(
        &config,
        &["_2}", "verify = \"go test ./...\"", "project = "],
    );
    assert_eq!(
        config.matches(&format!("[[{}]]", platform.name())).count(),
        1
    );
    assert!(fleet.home.read(".env").starts_with(&old_env));

    assert_eq!(fleet.chat.calls(ApiCall::Connect, "").len(), connections);
    fleet.chat.ask("/reload", "eloaded").await;
    fleet.chat.ask("@coder ping-1", "pong-1").await;
}

on_both!(without_the_wizard_a_room_passes_its_test_by_being_used);
async fn without_the_wizard_a_room_passes_its_test_by_being_used(platform: Platform) {
    let mut fleet = Fleet::start(platform, answer_by_cue).await;

    let warning = "stopping needs an @mention";
    let mention = if platform == Platform::Feishu {
        "<@hermes> "
    } else {
        ""
    };
    let welcome = fleet
        .chat
        .ask(
            say(format!("{mention}/room")).to(Place::OtherGroup),
            warning,
        )
        .await;
    welcome.assert_shows(&["mentions nobody", "press the button"]);

    // The test has two parts: a press, and a message that mentions nobody.
    fleet.chat.press(LEAD, &welcome, "Test").await;
    let status = fleet
        .chat
        .post_where("the status", |post| post.is_status())
        .await;
    assert!(status.shows("mentions nobody"));
    assert!(!status.shows("press the button"));

    fleet.chat.say(say("stop").to(Place::OtherGroup)).await;
    fleet.crash_and_restart().await;
    assert!(!fleet.status(Place::OtherGroup).await.shows(warning));
    assert!(!fleet.status(Place::Direct).await.shows(warning));
    assert!(
        fleet.status(Place::Group).await.shows(warning),
        "each room has a test of its own"
    );
}

#[tokio::test]
async fn pull_requests_are_set_up_only_with_a_token_that_works() {
    let forge = FakeForge::start(Kind::GitHub).await;
    let project = repository(&[("add.sh", "echo 5\n")]);
    Checkout::publishing(project.path(), &forge).await;
    let mut fleet = prepare_without_home(Platform::Telegram).await;
    let mut flags = first_account_flags(&mut fleet);
    flags.extend([
        "--no-test",
        "--repository",
        project.path().to_str().unwrap(),
    ]);
    flags.extend(["--forge", "github"]);

    fleet.env.push(("GITHUB_TOKEN", "an-expired-token".into()));
    let output = output_of_wizard(spawn_unattended(&fleet, &flags), FAILURE).await;
    assert_has(
        &output,
        &[
            "Commit statuses (write)",
            "wrong or has expired",
            "Nothing was saved",
        ],
    );

    let access = forge.access();
    flags.truncate(flags.len() - 2);
    flags.extend([
        "--model-url",
        &fleet.model.url,
        "--model",
        "m",
        "--key-env",
        "KEY",
    ]);
    flags.extend(["--provider", "other", "--verify", "none", "--apps", "1"]);
    let answers = [
        "github",
        "",
        "a-mistyped-token",
        "github",
        "",
        &access.token,
    ];
    let output = output_of_wizard(spawn_wizard(&fleet, &flags, &answers), SUCCESS).await;
    assert_has(&output, &["bots may write to owner/app"]);
    let expected = [
        "merge = \"pr\"",
        "[forges.github]",
        &access.url,
        "${GITHUB_TOKEN_2}",
    ];
    assert_has(&fleet.home.read("fleet.toml"), &expected);
}
