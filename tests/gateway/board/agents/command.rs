//! An agent that is a plain command, which takes a prompt and exits.

use super::*;
use crate::support::{assert_has, eventually};

#[tokio::test]
async fn it_submits_in_its_output_or_in_a_file_and_hears_of_a_refusal() {
    // It first submits in its output with nothing changed. Told so, it fixes and submits in a file.
    let script = format!(
        "prompt=$(cat); case $prompt in *the-contract*submit_work*) ;; *) exit 9;; esac
        case $prompt in *\"Nothing differs\"*) printf %s '{FIXED}' > add.sh; \
        echo '{SUBMISSION}' > .botfleet-output/call.json;;
        *) echo 'Done.'; echo '```json'; echo '{SUBMISSION}'; echo '```';; esac"
    );
    let mut team = Team::with_script("command", &script, "").await;

    team.start_task().await;
    team.expect_merge().await;
    assert_eq!(team.git(&["ls-files"]), "add.sh\ntests/add.sh");
}

#[tokio::test]
async fn a_missing_program_a_login_a_crash_and_mere_words_block_it_and_doctor_agrees() {
    let cases = [
        (
            "command = 'no-such-agent'",
            "`no-such-agent` was not found",
            Some("Install it"),
        ),
        (
            "command = ['sh', '-c', 'echo Not logged in >&2; exit 1']",
            "needs a login",
            Some("Sign in"),
        ),
        (
            "command = ['sh', '-c', 'echo the-panic; kill -ABRT $$']",
            "the-panic",
            Some("by hand"),
        ),
        (
            "command = ['echo', '{model}', '{prompt}']\nmodel = 'big'",
            "big Read .botfleet-output/brief.md",
            None,
        ),
    ];

    for (table, reason, fix) in cases {
        let mut team = Team::with_runtime(&format!("kind = 'command'\n{table}")).await;
        team.start_task().await;
        team.expect_stop(&["BLOCKED", reason]).await;

        let finding = team.check_runtime().await;
        let status = if fix.is_some() { "failed" } else { "warning" };
        assert_eq!(finding["status"], status, "{finding}");
        if let Some(fix) = fix {
            assert_has(finding["fix"].as_str().unwrap_or_default(), &[fix]);
        }
    }
}

/// Checks that the time-out, the budget and a halt each end an agent that ignores signals and would
/// never end by itself.
pub(super) async fn check_limits_end_agent(kind: &str) {
    let limits = [
        ("timeout = 2", "", "`timeout` of 2 seconds"),
        ("tokens_per_minute = 900_000_000", "", "is spent"),
        ("", "/halt", "Halted"),
    ];

    for (setting, command, notice) in limits {
        let sleep = unique_sleep_command();
        let script = format!("trap '' TERM INT HUP; setsid {sleep} & wait");
        let mut team = Team::with_script(kind, &script, setting).await;

        team.start_task().await;
        // On a loaded machine, a short limit can pass between two looks.
        tokio::select! {
            () = eventually("the agent to start", || is_command_running(&sleep)) => {}
            _ = team.chat.shown(notice) => {}
        }
        if !command.is_empty() {
            team.chat.say(command).await;
        }

        team.chat.shown(notice).await;
        eventually("the agent to end", || !is_command_running(&sleep)).await;
    }
}

#[tokio::test]
async fn the_time_out_the_budget_and_a_halt_reach_a_command_and_an_acp_agent() {
    tokio::join!(
        check_limits_end_agent("command"),
        check_limits_end_agent("acp")
    );
}

#[tokio::test]
async fn a_project_without_the_network_gets_no_agent() {
    let mut team = Team::with_script("command", "touch started", "").await;
    team.set_project("network = false");
    team.start_task().await;
    team.expect_stop(&["BLOCKED", "needs the network"]).await;
    assert!(!team.worktree_path("started").exists());
}

#[tokio::test]
#[ignore = "needs bubblewrap and curl"]
async fn a_model_host_that_is_refused_is_named_with_the_fix() {
    let mut team = Team::with_script("command", "curl -sf http://model.internal/v1", "").await;
    team.use_sandbox("bubblewrap");
    let expected = ["refused it model.internal", "in [runtimes.engine]"];
    assert_has(&team.check_runtime().await.to_string(), &expected);

    team.start_task().await;
    team.expect_stop(&expected).await;
}

/// Gives the user a home with the agent's login and other private files. Replaces `CHECKS` in the
/// agent's script with commands that exit unless the login can be read and renewed, and nothing
/// else can be read. The home lasts as long as the result.
pub(super) fn add_login(team: &mut Team) -> tempfile::TempDir {
    let user = tempfile::tempdir().unwrap();
    for file in [
        ".config/agent/token",
        ".config/other/token",
        ".ssh/id",
        "notes.txt",
    ] {
        let file = user.path().join(file);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, "old\n").unwrap();
    }

    let path = user.path().display().to_string();
    let home = team.home.path().display();
    let checks = format!(
        "grep -q old ~/.config/agent/token && echo renewed >> ~/.config/agent/token && ! env | \
         grep -q sk-test || exit 7; for it in {path}/.config/other/token {path}/.ssh/id \
         {path}/notes.txt {home}/.env; do cat $it 2>/dev/null && exit 8; done; touch \
         {path}/.config/planted 2>/dev/null"
    );

    team.home.replace("CHECKS", &checks);
    team.home
        .set("[runtimes.engine]", "state = '~/.config/agent'");
    team.env.push(("HOME", path));
    user
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn in_each_sandbox_it_has_its_login_and_nothing_else() {
    for sandbox in ["bubblewrap", "landlock"] {
        let script = format!("CHECKS; printf %s '{FIXED}' > add.sh; echo '{SUBMISSION}'");
        let mut team = Team::with_script("command", &script, "").await;
        team.use_sandbox(sandbox);
        let user = add_login(&mut team);

        team.start_task().await;
        team.expect_merge().await;

        let token = std::fs::read_to_string(user.path().join(".config/agent/token")).unwrap();
        assert_has(&token, &["renewed"]);
        assert!(!user.path().join(".config/planted").exists());
    }
}
