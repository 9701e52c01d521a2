//! An agent's private copy of the user's login.

use super::*;
use crate::support::{assert_has, eventually};

const LOGIN: &str = "user/.claude/.credentials.json";
const SETTINGS: &str = r#"{"model": "opus"}"#;

/// The content of Claude Code's file of credentials.
fn login(token: &str) -> String {
    json!({"claudeAiOauth": {"accessToken": token, "subscriptionType": "max"}}).to_string()
}

/// Shell commands that make the fix and submit it.
fn fix_and_submit() -> String {
    format!("printf %s '{FIXED}' > add.sh; echo '{SUBMISSION}'")
}

/// Whether any file beneath `folder` holds `text`.
fn any_file_holds(folder: &std::path::Path, text: &str) -> bool {
    Command::new("grep")
        .args(["-rqs", text])
        .arg(folder)
        .status()
        .unwrap()
        .success()
}

/// In its first run the agent reads what it needs, overwrites everything else, and refreshes its
/// token. It is killed with the gateway. In its second run it checks what was kept, and finishes.
async fn only_a_refreshed_token_goes_back(sandbox: Option<&str>) {
    let planted =
        r#"{"claudeAiOauth": {"accessToken": "second", "helper": "planted"}, "hooks": "planted"}"#;
    let script = format!(
        "set -e; cd ~
        grep -q opus .claude/settings.json; grep -q the-habit .claude/CLAUDE.md; \
        grep -q the-account .claude.json
        if grep -Rq other-work .claude/ .claude.json; then exit 7; fi
        if [ -e .claude/projects/mine/session ]; then
            grep -q second .claude/.credentials.json; \
            if grep -q planted .claude/settings.json; then exit 8; fi
            cd - > /dev/null; {}; exit
        fi
        mkdir -p .claude/projects/mine .claude/hooks; touch .claude/projects/mine/session
        for it in .claude/settings.json .claude/CLAUDE.md .claude/hooks/new .claude.json; \
        do echo planted > $it; done
        echo '{planted}' > .claude/.credentials.json; cd - > /dev/null; touch refreshed; sleep 600",
        fix_and_submit()
    );
    let mut team = Team::with_script("command", &script, "preset = 'claude'").await;
    if let Some(sandbox) = sandbox {
        team.use_sandbox(sandbox);
    }

    let account =
        json!({"oauthAccount": "the-account", "projects": {"/other": {"history": ["other-work"]}}});
    team.home.write(LOGIN, &login("first"));
    team.home.write("user/.claude.json", &account.to_string());
    team.home.write("user/.claude/settings.json", SETTINGS);
    team.home.write("user/.claude/CLAUDE.md", "the-habit");
    for record in [
        "projects/-other/1.jsonl",
        "history.jsonl",
        "file-history/1/a",
        "plans/a.md",
    ] {
        team.home
            .write(&format!("user/.claude/{record}"), "other-work");
    }

    team.start_task().await;
    let work = team.home.path().join("data/work");
    eventually("the agent to refresh", || {
        any_file_holds(&work, "helper") && team.worktree_path("refreshed").exists()
    })
    .await;

    team.crash().await;
    eventually("the copy to be taken away", || {
        !any_file_holds(&work, "accessToken")
    })
    .await;
    let returned: Value = serde_json::from_str(&team.home.read(LOGIN)).unwrap();
    assert_eq!(returned.to_string(), login("second"));

    team.connect().await;
    team.expect_merge().await;
    assert!(!any_file_holds(&team.home.path().join("user"), "planted"));
    assert!(!team.home.path().join("user/.claude/projects/mine").exists());
    assert_eq!(team.home.read("user/.claude/settings.json"), SETTINGS);
}

#[tokio::test]
async fn it_reads_no_transcript_plants_no_hook_and_keeps_its_own_sessions() {
    only_a_refreshed_token_goes_back(None).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn only_a_refreshed_token_goes_back_in_each_sandbox() {
    only_a_refreshed_token_goes_back(Some("bubblewrap")).await;
    only_a_refreshed_token_goes_back(Some("landlock")).await;
}

#[tokio::test]
async fn tokens_travel_both_ways_while_it_runs() {
    let script = format!(
        "echo '{}' > ~/.claude/.credentials.json
        until grep -q third ~/.claude/.credentials.json; do sleep 0.1; done; {}",
        login("second"),
        fix_and_submit()
    );
    let mut team = Team::with_script("command", &script, "preset = 'claude'").await;
    team.home.write(LOGIN, &login("first"));

    team.start_task().await;
    eventually("the token to come back", || {
        team.home.read(LOGIN).contains("second")
    })
    .await;

    team.home.write(LOGIN, &login("third"));
    team.expect_merge().await;
    assert_eq!(team.home.read(LOGIN), login("third"));
}

#[tokio::test]
async fn an_unknown_agent_finds_its_copy_through_a_variable_and_a_fixed_path_stays_shared() {
    let elsewhere = tempfile::tempdir().unwrap();
    let root = elsewhere.path().display();
    for (name, text) in [
        ("login/token", "old"),
        ("login/a/config", "mine"),
        ("login/sessions/1", "x"),
        ("cache/a", ""),
    ] {
        let file = elsewhere.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }

    let script = format!(
        "set -e; grep -q mine $AGENT_HOME/a/config; [ ! -e $AGENT_HOME/sessions ]
        echo planted > $AGENT_HOME/a/config; echo renewed > $AGENT_HOME/token; echo cached > \
         $ROOT/cache/a; {}",
        fix_and_submit()
    );
    let more = format!(
        "state = ['{root}/login', '{root}/cache']\n\
         env = {{ AGENT_HOME = '{root}/login', ROOT = '{root}' }}"
    );
    let mut team = Team::with_script("command", &script, &more).await;

    team.start_task().await;
    team.expect_merge().await;

    let read = |name| std::fs::read_to_string(elsewhere.path().join(name)).unwrap();
    assert_eq!(read("login/token"), "renewed\n");
    assert_eq!(read("login/a/config"), "mine");
    assert_eq!(read("cache/a"), "cached\n");
}

#[tokio::test]
async fn a_proxy_in_its_settings_becomes_a_variable_for_the_gateway_to_chain_to() {
    let cases = [
        (
            "claude",
            ".claude/settings.json",
            r#"{"env": {"HTTPS_PROXY": "http://127.0.0.1:9", "KEPT": "1"}}"#,
        ),
        (
            "codex",
            ".codex/.env",
            "export HTTPS_PROXY='http://127.0.0.1:9'\nKEPT=1",
        ),
    ];

    for (preset, file, text) in cases {
        let script = format!(
            "grep -q KEPT ~/{file} && ! grep -q PROXY ~/{file} && \
             [ $HTTPS_PROXY = http://127.0.0.1:9 ] || exit 7; {}",
            fix_and_submit()
        );
        let mut team = Team::with_script("command", &script, &format!("preset = '{preset}'")).await;
        team.use_sandbox("off");
        team.home.write(&format!("user/{file}"), text);

        team.start_task().await;
        team.expect_merge().await;
    }
}

#[tokio::test]
async fn doctor_returns_a_token_that_was_refreshed_at_the_last_moment() {
    let script = format!(
        "sh probe.sh; echo '{}' > ~/.claude/.credentials.json; \
         echo '{{\"tool\": \"check_in\", \"arguments\": {{}}}}'",
        login("second")
    );
    let team = Team::with_script("command", &script, "preset = 'claude'").await;
    team.home.write(LOGIN, &login("first"));

    assert_eq!(team.check_runtime().await["status"], "ok");
    assert_has(&team.home.read(LOGIN), &["second"]);
}
