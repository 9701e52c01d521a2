//! The built-in tools, and the rules and limits that their calls go through.

use std::fs;

use serde_json::json;

use crate::support::scripts::{calling, running};
use crate::support::{
    ApiCall, Fleet, LEAD, MODEL_KEY, Platform, Reply, Request, assert_has, eventually, is_running,
};

#[tokio::test]
async fn a_bot_writes_patches_searches_runs_and_a_person_restores_what_it_deleted() {
    let script = calling([
        (
            "write_file",
            json!({"path": "src/问候.sh", "content": "echo hello world\n"}),
        ),
        (
            "patch",
            json!({"path": "src/问候.sh", "old": "echo helo world", "new": "x"}),
        ),
        (
            "patch",
            json!({"path": "src/问候.sh", "old": "world", "new": "fleet"}),
        ),
        ("search_files", json!({"pattern": "hello \\w+"})),
        (
            "terminal",
            json!({"command": "sh src/问候.sh && rm -r src && exit 3"}),
        ),
        ("read_file", json!({"path": "src/问候.sh"})),
    ]);
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@b_coder> go", "finished").await;
    let results = fleet.model.results();
    assert_has(&results[1], &["Error", "echo hello world"]);
    assert_has(&results[3], &["src/问候.sh", "hello fleet"]);
    assert_has(&results[4], &["Exit code 3", "hello fleet"]);
    assert_has(&results[5], &["Error"]);

    let output = fleet.cli(&["restore", "src/问候.sh"]).await.unwrap();
    assert_has(&output, &["Restored"]);
    let restored = fs::read_to_string(fleet.workspace("b_coder").join("src/问候.sh")).unwrap();
    assert_eq!(restored, "echo hello fleet\n");

    let audit = fleet.home.read("data/audit.log");
    assert_eq!(audit.lines().count(), 6, "{audit}");
    assert_has(
        &audit,
        &[
            "b_coder  terminal  allow",
            "rm -r src",
            "b_coder  patch  refused",
        ],
    );
}

#[tokio::test]
async fn a_project_can_be_read_and_not_changed_and_the_home_not_even_read() {
    let script = |request: &Request| {
        let prompt = request.prompt();
        let from_path = prompt.split("It is in ").nth(1).unwrap();
        let project = from_path.split(',').next().unwrap();
        let read_secrets = json!({"path": format!("{project}/../.env")});
        let overwrite = json!({"path": format!("{project}/lib.rs"), "content": "x"});

        // Only the first call may succeed.
        match request.nth {
            0 => Reply::call("read_file", json!({"path": "lib.rs"}))
                .and_call("read_file", &read_secrets.to_string())
                .and_call("read_file", r#"{"path": "leak"}"#)
                .and_call("write_file", &overwrite.to_string())
                .and_call("terminal", r#"{"command": "true && psql prod-db"}"#),
            _ => Reply::text("finished"),
        }
    };
    let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
    fleet.home.write("app/lib.rs", "fn reconnect() {}\n");
    std::os::unix::fs::symlink("../fleet.toml", fleet.home.path().join("app/leak")).unwrap();
    fleet
        .home
        .append("project = 'app'\n[projects.app]\npath = 'app'\nproduction = ['psql prod*']");
    fleet.connect().await;

    fleet.chat.ask("<@b_coder> go", "finished").await;

    let results = fleet.model.results();
    assert_has(&results[0], &["fn reconnect"]);
    for result in &results[1..] {
        assert!(result.starts_with("Error"), "{results:?}");
        assert!(!result.contains("KEY"), "{results:?}");
    }
    assert_has(&results[4], &["Denied", "production"]);
    assert_eq!(fleet.home.read("app/lib.rs"), "fn reconnect() {}\n");
}

#[tokio::test]
async fn a_bot_has_only_the_tools_of_its_profile() {
    let script = calling([("write_file", json!({"path": "a", "content": "b"}))]);
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@a_architect> go", "finished").await;

    let request = fleet.model.request("a_architect", 1).await;
    assert!(request.tools().contains(&"terminal"));
    assert!(!request.tools().contains(&"write_file"));
    assert_has(request.results()[0], &["You have no tool `write_file`"]);
    assert!(!fleet.workspace("a_architect").join("a").exists());
}

#[tokio::test]
async fn each_bad_call_gets_a_clear_result() {
    let make_files =
        "printf 'a\\0b' > binary; dd if=/dev/zero of=huge bs=1 count=0 seek=1073741824";
    let script = calling([
        ("terminal", json!({"command": make_files})),
        ("read_file", json!({"path": "binary"})),
        ("read_file", json!({"path": "huge"})),
        ("terminal", json!({"command": "yes"})),
        (
            "terminal",
            json!({"command": "echo begun; sleep 600", "timeout": 1}),
        ),
        ("terminal", json!({"command": "read answer"})),
        ("terminal", json!({"cmd": "ls"})),
        ("terminal", json!({"command": "seq 60 > long"})),
        (
            "write_file",
            json!({"path": "long", "content": "x\n".repeat(60)}),
        ),
        ("send_file", json!({"path": "huge"})),
    ]);
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@b_coder> go", "finished").await;

    // One for each call, in order.
    let expected = [
        "Exit code 0",
        "binary",
        "1.1 GB",
        "too much output",
        "Timed out",
        "Exit code 1",
        "missing field `command`",
        "Exit code 0",
        "split it",
        "1.1 GB",
    ];
    let results = fleet.model.results();
    assert_eq!(results.len(), expected.len());
    for (result, needle) in results.iter().zip(expected) {
        assert_has(result, &[needle]);
        assert!(result.len() < 32_000);
    }
}

#[tokio::test]
async fn a_call_that_was_cut_off_in_mid_stream_never_runs() {
    let script = |request: &Request| match request.nth {
        0 => Reply::run("touch ran").cut(),
        _ => Reply::text("finished"),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@b_coder> go", "finished").await;
    assert!(!fleet.workspace("b_coder").join("ran").exists());
}

#[tokio::test]
async fn web_fetch_does_not_reach_this_machine() {
    let script = |request: &Request| match request.nth {
        0 => {
            let new_input = request.new_input();
            let url = new_input
                .split_whitespace()
                .find(|word| word.starts_with("http"));
            Reply::call("web_fetch", json!({"url": url}))
        }
        _ => Reply::text("finished"),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    let question = format!("<@hermes> read {}/page now", fleet.chat.url());
    fleet.chat.ask(question, "finished").await;

    assert_has(&fleet.model.results()[0], &["Error", "public"]);
    assert!(fleet.chat.calls(ApiCall::Other, "/page").is_empty());
}

/// Starts a command whose child has left its process group and ignores SIGTERM. Also returns a word
/// that is in that child's command line and in no other.
async fn start_with_detached_child() -> (Fleet, String) {
    let thread = std::thread::current().id();
    let mark = format!("stubborn-{thread:?}-{}", std::process::id()).replace(['(', ')'], "");
    let child =
        format!("sh -c 'trap \"\" TERM; echo once >> started; sleep 600; touch late' {mark}");
    let script = running([&format!("set -m; {child} & wait")]);
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.say("<@b_coder> go").await;
    eventually("the child", || {
        fleet.workspace("b_coder").join("started").exists()
    })
    .await;
    assert!(is_running(&mark));
    (fleet, mark)
}

#[tokio::test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "only Linux can follow a child out of its group"
)]
async fn a_stop_kills_every_descendant_and_the_next_turn_is_told() {
    let (fleet, mark) = start_with_detached_child().await;

    fleet.chat.ask("停", "Stopped").await;
    eventually("the child's death", || !is_running(&mark)).await;

    fleet.chat.ask("<@b_coder> and?", "finished").await;
    assert_has(&fleet.model.results()[0], &["cancelled while it ran"]);
    assert!(!fleet.workspace("b_coder").join("late").exists());
}

#[tokio::test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "only Linux can follow a child out of its group"
)]
async fn a_command_dies_with_the_gateway_and_is_never_run_again() {
    let (mut fleet, mark) = start_with_detached_child().await;
    fleet.crash().await;
    eventually("the child's death", || !is_running(&mark)).await;

    fleet.connect().await;

    fleet.chat.shown("finished").await;
    assert_has(&fleet.model.results()[0], &["Outcome unknown"]);
    let starts = fs::read_to_string(fleet.workspace("b_coder").join("started")).unwrap();
    assert_eq!(starts, "once\n");
}

#[tokio::test]
async fn no_secret_reaches_a_command_a_model_the_chat_the_log_or_the_store() {
    let script = |request: &Request| match request.nth {
        0 => Reply::run("env; echo $DEPLOY_TOKEN >&2; echo ${#DEPLOY_TOKEN} characters"),
        _ => {
            let output = request.results()[0];
            let token_lines: String = output
                .lines()
                .filter(|line| line.contains("TOKEN"))
                .collect();
            Reply::text(format!("finished {token_lines}"))
        }
    };
    let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
    fleet.home.write(
        "profiles/b_coder/profile.toml",
        "model = 'b_coder'\nenv = { DEPLOY_TOKEN = '${ITS_OWN}' }",
    );
    fleet
        .home
        .write("SOUL.md", &format!("Our key is {MODEL_KEY}."));
    fleet.env.extend([
        ("ITS_OWN", "tok-93kd82ms71".into()),
        ("MODEL_KEY", MODEL_KEY.into()),
    ]);
    fleet.connect().await;

    fleet
        .chat
        .ask("<@b_coder> go", "DEPLOY_TOKEN=[REDACTED]")
        .await;
    let result = fleet.model.results().remove(0);
    assert!(result.contains("14 characters"), "{result}");
    assert!(!result.contains("MODEL_KEY"), "{result}");
    assert!(!result.contains("ITS_OWN"), "{result}");

    let mut texts = vec![
        fleet.model.request("b_coder", 1).await.prompt(),
        fleet.gateway().process.stderr.text(),
    ];
    for entry in fs::read_dir(fleet.home.path().join("data")).unwrap() {
        if let Ok(bytes) = fs::read(entry.unwrap().path()) {
            texts.push(String::from_utf8_lossy(&bytes).into_owned());
        }
    }
    for text in texts {
        assert!(!text.contains("tok-93kd82ms71"));
        assert!(!text.contains(MODEL_KEY));
    }
}

#[tokio::test]
async fn redaction_never_changes_what_is_written_even_after_a_restart() {
    let script = calling([
        (
            "write_file",
            json!({"path": "AGENTS.md", "content": "install our-local-server\n"}),
        ),
        (
            "write_file",
            json!({"path": "copied", "content": "[REDACTED]\n"}),
        ),
        (
            "terminal",
            json!({"command": "echo our-local-server >settings; echo lm-studio; cat settings"}),
        ),
        (
            "write_file",
            json!({"path": "settings", "content": "[REDACTED]\nmore\n"}),
        ),
    ]);
    let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
    // The first key is treated as a secret, and the second as a placeholder.
    for key in ["our-local-server", "lm-studio"] {
        fleet.home.append(&format!(
            "[models.{key}]\nbase_url = 'http://127.0.0.1:1'\nmodel = 'm'\napi_key = '{key}'"
        ));
    }
    fleet.connect().await;

    let card = fleet.chat.ask("<@b_coder> go", "install [REDACTED]").await;
    fleet.crash_and_restart().await;
    fleet.chat.press(LEAD, &card, "Allow").await;
    fleet.chat.shown("finished").await;

    let read = |file| fs::read_to_string(fleet.workspace("b_coder").join(file)).unwrap();
    assert_eq!(read("AGENTS.md"), "install our-local-server\n");
    assert_eq!(read("copied"), "[REDACTED]\n");
    assert_eq!(read("settings"), "our-local-server\n");

    let results = fleet.model.results();
    assert_has(&results[2], &["lm-studio\n[REDACTED]"]);
    assert_has(&results[3], &["would put the mask in its place"]);
    let last_prompt = fleet.model.requests().pop().unwrap().prompt();
    assert!(!last_prompt.contains("our-local-server"));
}
