//! Tests of `botfleet doctor`.

use std::fs;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::scripts::answer_by_cue;
use crate::support::{
    ApiCall, Fleet, LEAD, Layout, MODEL_KEY, Place, Platform, Process, Reply, Request, assert_has,
    eventually, feishu, is_running, on_both, repository, say, telegram,
};

fn spawn_doctor(fleet: &Fleet, flags: &[&str]) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_botfleet"));
    command
        .arg("--home")
        .arg(fleet.home.path())
        .arg("doctor")
        .args(flags);
    Process::spawn(command.env_clear().envs(fleet.env.iter().cloned()))
}

/// Runs the doctor, and returns one line for each finding. It also checks what is true of every
/// report: it shows no secret, each failure has a fix, and only a failure makes the command fail.
async fn run_doctor_for_findings(fleet: &Fleet) -> String {
    let mut process = spawn_doctor(fleet, &["--json"]);
    let status = process.exit().await;
    let text = process.stdout.text();
    let (_, account_secret) = fleet.chat.platform.secret(0);
    assert!(!text.contains(MODEL_KEY), "{text}");
    assert!(!text.contains(&account_secret), "{text}");

    let report: Value = serde_json::from_str(&text).unwrap();
    let checks = report["checks"].as_array().unwrap();
    let failures: Vec<_> = checks
        .iter()
        .filter(|check| check["status"] == "failed")
        .collect();
    assert!(
        failures.iter().all(|failure| failure["fix"].is_string()),
        "{text}"
    );
    assert_eq!(status.success(), failures.is_empty());
    assert_eq!(report["ok"], failures.is_empty());

    let line = |check: &Value| {
        ["status", "check", "subject", "detail", "fix"]
            .map(|key| check[key].as_str().unwrap_or_default())
            .join(" ")
    };
    checks.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Adds a project with the settings `keys`. Its repository lasts as long as the result is kept.
fn add_project(fleet: &Fleet, name: &str, keys: &str) -> TempDir {
    let project = repository(&[("test.sh", "test -f .git && touch litter\n")]);
    fleet.home.append(&format!(
        "[projects.{name}]\npath = {:?}\n{keys}",
        project.path()
    ));
    project
}

fn file_names(folder: &Path) -> Vec<String> {
    let mut entries: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().display().to_string())
        .collect();
    entries.sort();
    entries
}

on_both!(a_healthy_fleet_passes_beside_its_running_gateway);
async fn a_healthy_fleet_passes_beside_its_running_gateway(platform: Platform) {
    let mut fleet = Fleet::prepare(platform, answer_by_cue).await;
    let _project = add_project(&fleet, "app", "verify = 'sh test.sh'");
    fleet.connect().await;

    // The room `ops` is new and untested. `dev` passes its test by a message without a mention and
    // a press.
    fleet.chat.say(say("/room ops").to(Place::OtherGroup)).await;
    fleet.chat.say("stop").await;
    let status = fleet.status(Place::Group).await;
    fleet.chat.press(LEAD, &status, "Test").await;

    let connections = fleet.chat.calls(ApiCall::Connect, "").len();
    let data = file_names(&fleet.home.path().join("data"));
    let report = run_doctor_for_findings(&fleet).await;
    assert!(!report.contains("failed"), "{report}");
    assert_has(
        &report,
        &[
            "ok store",
            "ok model b_coder",
            "ok git",
            "ok verify app",
            "ok events dev",
            "unchecked events ops",
        ],
    );
    assert_eq!(
        report.matches("ok membership").count(),
        6,
        "three accounts in two rooms:\n{report}"
    );

    // The doctor has not disturbed the gateway.
    assert_eq!(fleet.chat.calls(ApiCall::Connect, "").len(), connections);
    assert_eq!(file_names(&fleet.home.path().join("data")), data);
    fleet.chat.ask("<@hermes> ping-1", "pong-1").await;
}

#[tokio::test]
async fn each_feishu_app_gets_its_own_cause() {
    let fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    fleet.home.append(&format!(
        "[[feishu]]\napp_id = 'cli_9'\napp_secret = 'wrong'\nbase_url = {:?}",
        fleet.chat.url()
    ));
    fleet.chat.state.update(|state| {
        state.accounts[0].missing_scopes = vec!["im:message.group_msg", "im:chat.members:read"];
        state.accounts[1].is_unpublished = true;
        state.accounts[1].missing_scopes = vec!["im:chat.members:read", "im:chat:read"];
        state.accounts[2].is_in_no_group = true;
    });

    let [first, second, third] = [0, 1, 2].map(feishu::app_id);
    let findings = run_doctor_for_findings(&fleet).await;
    assert_has(
        &findings,
        &[
            &format!("failed scopes feishu:{first} not granted: im:message.group_msg"),
            &format!("ok membership feishu:{first}"),
            &format!("failed publication feishu:{second}"),
            &format!("warning scopes feishu:{second}"),
            &format!("unchecked membership feishu:{second}"),
            &format!("failed membership feishu:{third} not in feishu:oc_dev Add the bot"),
            "failed credentials feishu:cli_9 Feishu 10014",
            "unchecked events dev",
            "im.message.receive_v1",
        ],
    );
}

#[tokio::test]
async fn each_telegram_bot_gets_its_own_cause() {
    let fleet = Fleet::prepare(Platform::Telegram, answer_by_cue).await;
    fleet.home.append(&format!(
        "[[telegram]]\ntoken = '9:wrong'\nbase_url = {:?}",
        fleet.chat.url()
    ));
    fleet.chat.state.update(|state| {
        state.accounts[0].hear_only_mentions();
        state.accounts[1].hear_only_mentions();
        state.accounts[1].is_admin = true;
        state.accounts[2].is_in_no_group = true;
    });

    let [first, second, third] = [0, 1, 2].map(telegram::bot_id);
    let findings = run_doctor_for_findings(&fleet).await;
    assert_has(
        &findings,
        &[
            &format!("failed privacy telegram:{first}"),
            "/setprivacy",
            &format!("ok privacy telegram:{second} privacy mode is on, but as an admin"),
            &format!("failed membership telegram:{third}"),
            "failed credentials telegram:9",
        ],
    );
    assert!(fleet.chat.calls(ApiCall::Connect, "").is_empty());
}

#[tokio::test]
async fn a_broken_model_store_and_config_are_each_named() {
    let script = |request: &Request| match &*request.bot {
        "b_coder" => Reply::error(
            401,
            "invalid_api_key",
            &format!("\x1b[2J{MODEL_KEY} is revoked"),
        ),
        _ => Reply::text("hello"),
    };
    let layout = Layout {
        sqlite: true,
        ..Platform::Telegram.into()
    };
    let fleet = Fleet::prepare(layout, script).await;
    fleet
        .home
        .write("data/fleet.db", &"no database ".repeat(100));

    let findings = run_doctor_for_findings(&fleet).await;
    assert_has(
        &findings,
        &[
            "failed model b_coder",
            "`api_key`",
            "ok model hermes",
            "failed store sqlite",
        ],
    );

    fleet.home.replace("language = \"en\"", "language = \"zh\"");
    let mut process = spawn_doctor(&fleet, &[]);
    assert_eq!(process.exit().await.code(), Some(1));
    assert_has(
        &process.stdout.text(),
        &["失败  model b_coder: HTTP 401 ?[2J[REDACTED]", "解决："],
    );

    fleet.home.append("[budgte]");
    let findings = run_doctor_for_findings(&fleet).await;
    assert_has(&findings, &["failed config", "Did you mean `budget`?"]);

    fs::remove_dir_all(fleet.home.path()).unwrap();
    assert_has(&run_doctor_for_findings(&fleet).await, &["botfleet setup"]);
    assert!(!fleet.home.path().exists());
}

#[tokio::test]
async fn verify_runs_on_what_is_committed_and_leaves_nothing() {
    let fleet = Fleet::prepare(Platform::Telegram, answer_by_cue).await;
    let green = add_project(
        &fleet,
        "green",
        "copy = 'local'\nsetup = 'cp local made'\nverify = ['sh test.sh', 'cat made']",
    );
    let red = add_project(&fleet, "red", "verify = 'cat local'");
    // The file is committed in neither project, and only the green one has it copied.
    for project in [&green, &red] {
        fs::write(project.path().join("local"), "").unwrap();
    }
    let _others = [
        add_project(&fleet, "tool", "verify = 'no-such-tool'"),
        add_project(&fleet, "bare", ""),
    ];
    let plain = TempDir::new().unwrap();
    fleet
        .home
        .append(&format!("[projects.plain]\npath = {:?}", plain.path()));

    let list_folders = || {
        [
            fleet.home.path(),
            green.path(),
            &green.path().join(".git"),
            &red.path().join(".git"),
        ]
        .map(file_names)
    };
    let before = list_folders();
    let findings = run_doctor_for_findings(&fleet).await;
    assert_has(
        &findings,
        &[
            "ok verify green",
            "failed verify red `cat local` exited with 1\ncat: local",
            "failed verify tool `no-such-tool` exited with 127",
            "warning verify bare",
            "failed repository plain",
        ],
    );
    assert_eq!(list_folders(), before);
}

#[tokio::test]
async fn an_interruption_ends_verify_and_removes_its_worktree() {
    let fleet = Fleet::prepare(Platform::Telegram, answer_by_cue).await;
    // The process id tells this command from any other on the machine.
    let mark = format!("sleep 600.{}", std::process::id());
    let project = add_project(&fleet, "app", &format!("verify = '{mark}'"));
    let mut process = spawn_doctor(&fleet, &[]);
    process
        .wait_while_running(eventually("verify to start", || is_running(&mark)))
        .await;

    process.signal("INT").await;
    assert_eq!(process.exit().await.code(), Some(1));
    eventually("verify to end", || !is_running(&mark)).await;
    assert!(!fleet.home.path().join("data").exists());
    assert!(!project.path().join(".git/worktrees").exists());
}
