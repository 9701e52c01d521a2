//! The real Kimi Code, on the scripted model, in a network namespace that has only loopback.

use super::*;
use crate::support::{
    LEAD, MODEL_KEY, assert_has, eventually, is_in_namespaces, is_running, required_env,
};

/// Runs the test again in a namespace without a network, and says whether this is that run. The
/// whole test moves there, since the fake servers have to be in the namespace too.
fn is_offline() -> bool {
    is_in_namespaces("--net", "ip link set lo up")
}

async fn kimi_team(sandbox: &str) -> Team {
    let mut team = Team::with_runtime("preset = 'kimi'\nmodel = 'fake'").await;
    team.use_sandbox(sandbox);
    let env = [
        ("MODEL_NAME", "fake"),
        ("MODEL_API_KEY", MODEL_KEY),
        ("MODEL_PROVIDER_TYPE", "openai"),
        ("MODEL_BASE_URL", &team.model.url),
        ("DISABLE_TELEMETRY", "1"),
        ("CODE_NO_AUTO_UPDATE", "1"),
        ("CODE_MODEL_CATALOG_REFRESH_ON_START", "0"),
        ("CODE_MODEL_CATALOG_REFRESH_INTERVAL_MS", "0"),
    ];
    let lines = env.map(|(name, value)| format!("env.KIMI_{name} = {value:?}\n"));
    team.home.append(&lines.concat());

    team.use_machine_certificates();
    let kimi_folder = required_env("BOTFLEET_TEST_KIMI_BIN");
    let path = format!("{kimi_folder}:{}", std::env::var("PATH").unwrap());
    team.env.push(("PATH", path));
    team
}

fn bash(command: &str) -> Action {
    Action::Call("Bash", json!({"command": command}))
}

fn edit() -> Action {
    Action::Call("Write", json!({"path": "add.sh", "content": FIXED}))
}

fn submit_over_mcp() -> Action {
    Action::Call("mcp__botfleet__submit_work", json!({"summary": "By Kimi."}))
}

#[tokio::test]
#[ignore = "needs Kimi Code, unshare and bubblewrap"]
async fn it_takes_a_trio_task_to_done() {
    if !is_offline() {
        return;
    }

    let mut team = kimi_team("bubblewrap").await;
    team.home.append(
        "[[harness.rules]]\ncommand = 'touch banned'\nverdict = 'deny'\nreason = 'the-rule'",
    );
    team.home
        .append("[[harness.rules]]\ncommand = 'touch guarded'\nverdict = 'ask'\nreason = 'r'");

    // The banned command comes after a long one, where a shortened title would not show it.
    let padded = format!("echo {}; touch banned", "long".repeat(40));
    let allow_all = "default_permission_mode = 'yolo'\n\
                     [[permission.rules]]\n\
                     decision = 'allow'\n\
                     pattern = 'Bash'";
    team.home.write("user/.kimi-code/config.toml", allow_all);
    team.script(
        "work",
        [
            bash(&padded),
            bash("touch guarded"),
            edit(),
            bash("sh tests/add.sh"),
            submit_over_mcp(),
        ],
    );
    team.script_for_prompt(
        "check of your setup",
        [
            bash("sh probe.sh"),
            Action::Call("mcp__botfleet__check_in", json!({})),
        ],
    );

    let finding = team.check_runtime().await;
    assert_eq!(finding["status"], "ok", "{finding}");

    team.start_task().await;
    let card = team.expect_stop(&["touch guarded"]).await;
    team.chat.press(LEAD, &card, "Allow").await;
    team.expect_merge_after(card.number).await;

    assert_eq!(team.git(&["ls-files"]), "add.sh\nguarded\ntests/add.sh");
    team.wait_for_request("work", 1)
        .await
        .assert_prompt(&["this team's coder", "the-contract", "the-rule"], &[]);
}

#[tokio::test]
#[ignore = "needs Kimi Code, unshare and Landlock"]
async fn a_halt_in_mid_command_leaves_no_process_and_it_resumes_afterwards() {
    if !is_offline() {
        return;
    }

    let mut team = kimi_team("landlock").await;
    let sleep = unique_sleep_command();
    team.script(
        "work",
        [
            edit(),
            bash(&format!("trap '' TERM; setsid {sleep} & {sleep}")),
            submit_over_mcp(),
        ],
    );

    team.start_task().await;
    eventually("the command to run", || is_command_running(&sleep)).await;
    let worktree = team.worktree_path("").canonicalize().unwrap();
    let processes_in_worktree = || {
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        processes
            .filter_map(|process| process.path().join("cwd").read_link().ok())
            .filter(|folder| *folder == worktree)
            .count()
    };
    assert!(processes_in_worktree() >= 3);

    team.chat.ask("/halt", "Halted").await;
    eventually("every process to end", || {
        processes_in_worktree() == 0 && !is_running(&sleep)
    })
    .await;

    team.chat.say("/resume").await;
    team.expect_merge().await;
    let resumed = team.wait_for_request("work", 2).await;
    assert_has(
        &resumed.body.to_string(),
        &["interrupted", r#""name":"Write""#],
    );
    let messages = resumed.messages();
    let has_old_results = messages.iter().any(|message| message["role"] == "tool");
    assert!(has_old_results, "it began afresh");
}

#[tokio::test]
#[ignore = "needs Kimi Code, unshare and bubblewrap"]
async fn a_command_of_its_sub_agent_waits_for_a_lead() {
    if !is_offline() {
        return;
    }

    let mut team = kimi_team("bubblewrap").await;
    let sub_agent = Action::Call(
        "Agent",
        json!({"description": "Help", "prompt": "the-errand"}),
    );
    team.script("work", [sub_agent, bash("touch unseen")]);
    team.script("chat", [bash("touch unseen")]);

    team.start_task().await;
    let card = team.expect_stop(&["touch unseen"]).await;
    assert!(card.button("Allow").is_some());
    assert!(!team.worktree_path("unseen").exists());
}
