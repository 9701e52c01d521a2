//! The real Kimi Code, on the scripted model, in a network namespace that has only loopback.

use super::*;
use crate::support::{
    LEAD, MODEL_KEY, assert_has, eventually, is_in_namespaces, is_running, required_env,
};

/// The fake servers have to be in the namespace too.
fn is_offline() -> bool {
    is_in_namespaces("--net", "ip link set lo up")
}

async fn team(sandbox: &str) -> Team {
    let mut team = Team::with_runtime("preset = 'kimi'\nmodel = 'fake'").await;
    team.in_sandbox(sandbox);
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
    team.home.append(
        &env.map(|(name, value)| format!("env.KIMI_{name} = {value:?}\n"))
            .concat(),
    );
    team.use_machine_certificates();
    team.env.push((
        "PATH",
        format!(
            "{}:{}",
            required_env("BOTFLEET_TEST_KIMI_BIN"),
            std::env::var("PATH").unwrap()
        ),
    ));
    team
}

fn bash(command: &str) -> Move {
    Move::Call("Bash", json!({"command": command}))
}

fn edit() -> Move {
    Move::Call("Write", json!({"path": "add.sh", "content": FIXED}))
}

fn hand_in() -> Move {
    Move::Call("mcp__botfleet__submit_work", json!({"summary": "By Kimi."}))
}

#[tokio::test]
#[ignore = "needs Kimi Code, unshare and bubblewrap"]
async fn it_takes_a_trio_task_to_done() {
    if !is_offline() {
        return;
    }
    let mut team = team("bubblewrap").await;
    team.home.append(
        "[[harness.rules]]\ncommand = 'touch banned'\nverdict = 'deny'\nreason = 'the-rule'",
    );
    team.home
        .append("[[harness.rules]]\ncommand = 'touch guarded'\nverdict = 'ask'\nreason = 'r'");
    let padded = format!("echo {}; touch banned", "long".repeat(40));
    let allow_all = "default_permission_mode = 'yolo'\n[[permission.rules]]\ndecision = \
                     'allow'\npattern = 'Bash'";
    team.home.write("user/.kimi-code/config.toml", allow_all);
    team.does(
        "work",
        [
            bash(&padded),
            bash("touch guarded"),
            edit(),
            bash("sh tests/add.sh"),
            hand_in(),
        ],
    );
    team.does_where(
        "check of your setup",
        [
            bash("sh probe.sh"),
            Move::Call("mcp__botfleet__check_in", json!({})),
        ],
    );
    let finding = team.doctor_on_the_runtime().await;
    assert_eq!(finding["status"], "ok", "{finding}");
    team.begin().await;
    let card = team.stops_with(&["touch guarded"]).await;
    team.chat.press(LEAD, &card, "Allow").await;
    team.is_done_after(card.number).await;
    assert_eq!(team.git(&["ls-files"]), "add.sh\nguarded\ntests/add.sh");
    team.reaches("work", 1)
        .await
        .assert_holds(&["this team's coder", "the-contract", "the-rule"], &[]);
}

#[tokio::test]
#[ignore = "needs Kimi Code, unshare and Landlock"]
async fn a_halt_in_mid_command_leaves_no_process_and_it_resumes_afterwards() {
    if !is_offline() {
        return;
    }
    let (mut team, sleep) = (team("landlock").await, a_long_sleep());
    team.does(
        "work",
        [
            edit(),
            bash(&format!("trap '' TERM; setsid {sleep} & {sleep}")),
            hand_in(),
        ],
    );
    team.begin().await;
    eventually("the command to run", || sleeps(&sleep)).await;
    let worktree = team.in_worktree("").canonicalize().unwrap();
    let in_the_worktree = || {
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        processes
            .filter(|it| {
                it.path()
                    .join("cwd")
                    .read_link()
                    .is_ok_and(|folder| folder == worktree)
            })
            .count()
    };
    assert!(in_the_worktree() >= 3);
    team.chat.ask("/halt", "Halted").await;
    eventually("every process to end", || {
        in_the_worktree() == 0 && !is_running(&sleep)
    })
    .await;

    team.chat.say("/resume").await;
    team.is_done().await;
    let resumed = team.reaches("work", 2).await;
    assert_has(
        &resumed.body.to_string(),
        &["interrupted", r#""name":"Write""#],
    );
    assert!(
        resumed
            .messages()
            .iter()
            .any(|message| message["role"] == "tool"),
        "it began afresh"
    );
}

#[tokio::test]
#[ignore = "needs Kimi Code, unshare and bubblewrap"]
async fn a_command_of_its_sub_agent_waits_for_a_lead() {
    if !is_offline() {
        return;
    }
    let mut team = team("bubblewrap").await;
    let helper = Move::Call(
        "Agent",
        json!({"description": "Help", "prompt": "the-errand"}),
    );
    team.does("work", [helper, bash("touch unseen")]);
    team.does("chat", [bash("touch unseen")]);
    team.begin().await;
    assert!(
        team.stops_with(&["touch unseen"])
            .await
            .button("Allow")
            .is_some()
    );
    assert!(!team.in_worktree("unseen").exists());
}
