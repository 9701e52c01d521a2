//! The gateway as the client of an agent that speaks ACP.

use super::fake_acp::{models, team_with_fake_agent};
use super::*;
use crate::support::{LEAD, assert_has, eventually};

const RULES: &str = "[[harness.rules]]\ncommand = 'guarded*'\nverdict = 'ask'\nreason = 'r'\n\
                     [[harness.rules]]\ncommand = 'banned*'\nverdict = 'deny'\n\
                     reason = 'the-rule'";

#[tokio::test]
async fn it_gets_the_soul_the_contract_and_its_stages_tools_for_that_stage_only() {
    let (mut team, listener) = team_with_fake_agent("", "model = 'Big'").await;
    team.start_task().await;

    // The model is chosen by its display name before the first prompt.
    let mut agent = listener.accept_session("session/new").await;
    let chosen = agent.answer("session/set_config_option", json!({})).await;
    assert_eq!(chosen["configId"], "m");
    assert_eq!(chosen["value"], "big-1");
    agent
        .send_update(
            json!({"sessionUpdate": "config_option_update", "configOptions": models("big-1")}),
        )
        .await;
    assert_has(
        &agent.expect_prompt().await,
        &["this team's coder", "the-contract", "the-criterion"],
    );
    assert_eq!(
        agent.session_params["cwd"].as_str().map(PathBuf::from),
        team.worktree_path("").canonicalize().ok()
    );

    // A method that the gateway does not know gets JSON-RPC's "method not found".
    agent
        .send(json!({"id": 7, "method": "cursor/update_todos", "params": {}}))
        .await;
    assert_eq!(agent.receive().await.unwrap()["error"]["code"], -32601);

    // Over MCP the agent has the tools of its stage, and no others.
    let listed = agent.request_over_mcp("tools/list", json!({})).await;
    let names: Vec<_> = listed["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap())
        .collect();
    assert_eq!(
        names,
        [
            "skill_view",
            "task_show",
            "task_comment",
            "task_create",
            "task_block",
            "task_object",
            "submit_work"
        ]
    );
    for tool in ["terminal", "submit_review"] {
        assert_has(
            &agent.call_tool(tool, json!({"subject": "ls"})).await,
            &["no such tool"],
        );
    }
    assert_has(
        &agent.submit().await,
        &["Nothing differs", r#""isError":true"#],
    );

    // With a wrong ticket it gets no answer.
    let ticket = agent.session_params["mcpServers"][0]["env"][0]["value"].clone();
    agent.session_params["mcpServers"][0]["env"][0]["value"] =
        json!(format!("x{}", &ticket.as_str().unwrap()[1..]));
    assert_eq!(agent.submit().await, "null");
    agent.session_params["mcpServers"][0]["env"][0]["value"] = ticket;

    let usage_update = json!({
        "sessionUpdate": "usage_update",
        "used": 1,
        "size": 9,
        "cost": {"amount": 0.25, "currency": "USD"},
    });
    agent.send_update(usage_update).await;
    agent.ask_to_run("ls").await;
    agent.expect_allowed().await;
    agent.finish_task(&team).await;

    // Once the stage is over, the agent is ended and its ticket is void.
    assert_eq!(agent.receive().await, None);
    assert_eq!(agent.submit().await, "null");
    assert_eq!(team.requests("work").len(), 0);
    let usage: Value =
        serde_json::from_str(&team.cli(&["usage", "--json"]).await.unwrap()).unwrap();
    assert_eq!(usage[0]["models"]["engine"]["cost"], 0.25);
}

#[tokio::test]
async fn its_requests_pass_the_harness_and_people_can_steer_it() {
    let (mut team, listener) = team_with_fake_agent("", RULES).await;
    team.start_task().await;
    let mut agent = listener.accept_prompted().await;

    // A denied command, and a person's comment, each interrupt its turn with a new prompt.
    agent.ask_to_run("ls && banned now").await;
    assert_has(
        &agent.expect_interruption().await,
        &["banned now", "the-rule"],
    );
    team.chat.ask("/comment 1 the-amendment", "#1").await;
    agent.ask_to_run("ls").await;
    assert_has(&agent.expect_interruption().await, &["the-amendment"]);

    // A lead allows a command. A comment that the agent has not seen holds up its submission.
    agent.ask_to_run("guarded one").await;
    let card = team.expect_stop(&["guarded one"]).await;
    team.chat.press(LEAD, &card, "Allow").await;
    agent.expect_allowed().await;
    team.chat.ask("/comment 1 one-more-thing", "#1").await;
    std::fs::write(team.worktree_path("add.sh"), FIXED).unwrap();
    assert_has(&agent.submit().await, &["Not taken", "one-more-thing"]);

    // A lead denies a command, which blocks the task and ends the agent.
    agent.ask_to_run("guarded two").await;
    let card = team.chat.shown("guarded two").await;
    team.chat.press(LEAD, &card, "Deny").await;
    team.chat.shown("A lead said no").await;
    assert_eq!(agent.receive().await, None);
    assert_has(
        &team.home.read("data/audit.log"),
        &["deny (the-rule)", "allowed by", "guarded one"],
    );

    // The answer to the block is not lost when the next prompt fails.
    team.chat.say("/unblock 1 do-without-it").await;
    listener
        .accept_session("session/resume")
        .await
        .refuse("session/prompt", -32000)
        .await;
    team.chat.shown("needs a login").await;
    team.chat.say("/unblock 1").await;
    let mut agent = listener.accept_session("session/resume").await;
    assert_has(&agent.expect_prompt().await, &["do-without-it"]);

    // A choice that is no permission is a question, which the gateway does not answer for people.
    let options =
        ["red", "blue"].map(|name| json!({"optionId": name, "name": name, "kind": "allow_once"}));
    let params = json!({
        "sessionId": "s1",
        "toolCall": {"toolCallId": "q", "rawInput": {}},
        "options": options,
    });
    agent
        .send(json!({"id": 0, "method": "session/request_permission", "params": params}))
        .await;
    assert_has(
        &agent.expect_interruption().await,
        &["Nobody has seen your question"],
    );
    agent.finish_task(&team).await;
}

#[tokio::test]
async fn a_long_wait_for_a_lead_ends_the_agent_and_the_answer_still_counts_once() {
    let (mut team, listener) = team_with_fake_agent("", RULES).await;
    team.home.set("[harness]", "approval_timeout = 1");
    team.start_task().await;
    let mut agent = listener.accept_prompted().await;

    agent.ask_to_run("guarded one").await;
    assert_eq!(agent.receive().await, None);
    let card = team.expect_stop(&["guarded one"]).await;
    team.chat.press(LEAD, &card, "Allow").await;

    let mut agent = listener.accept_session("session/resume").await;
    assert_has(
        &agent.expect_prompt().await,
        &["A lead has allowed", "guarded one"],
    );

    agent.ask_to_run("guarded one").await;
    agent.expect_allowed().await;

    // The approval is used up.
    agent.ask_to_run("guarded one").await;
    team.next_stop_after(card.number)
        .await
        .assert_shows(&["guarded one"]);
}

#[tokio::test]
async fn after_a_restart_it_resumes_loads_or_starts_afresh_on_the_same_files() {
    let (mut team, listener) = team_with_fake_agent("", "").await;
    team.start_task().await;
    let mut agent = listener.accept_prompted().await;
    agent.ask_to_run("ls").await;
    agent.expect_allowed().await;
    std::fs::write(team.worktree_path("half-done"), "").unwrap();

    team.crash_and_restart().await;
    let mut agent = listener.accept_session("session/resume").await;
    let prompt = agent.expect_prompt().await;
    assert_eq!(agent.session_params["sessionId"], "s1");
    assert!(prompt.contains("interrupted"));
    assert!(!prompt.contains("the-contract"));

    // This agent can only load sessions, and fails to. A new session gets the whole brief again.
    team.terminate().await;
    team.connect().await;
    let mut agent = listener.accept(json!({"loadSession": true})).await;
    agent.refuse("session/load", -32602).await;
    agent.session_params = agent
        .answer("session/new", json!({"sessionId": "s2"}))
        .await;
    assert_has(
        &agent.expect_prompt().await,
        &["this team's coder", "the-contract", "interrupted"],
    );
    agent.finish_task(&team).await;
    assert!(team.project().join("half-done").exists());
}

#[tokio::test]
async fn each_way_to_fail_blocks_with_its_reason_and_keeps_the_files() {
    let (mut team, listener) = team_with_fake_agent("", "model = 'small-1'").await;
    team.start_task().await;

    let mut last = 0;
    let mut expect_block_and_unblock = async |team: &Team, needles: &[&str]| {
        let card = team.next_stop_after(last).await;
        card.assert_shows(needles);
        last = card.number;
        assert!(team.worktree_path("half-done").exists());
        team.chat.say("/unblock 1").await;
    };

    let mut agent = listener.accept_prompted().await;
    std::fs::write(team.worktree_path("half-done"), "").unwrap();
    // Once this is answered, its session is stored.
    agent.ask_to_run("ls").await;
    agent.expect_allowed().await;
    agent.write_line("Segmentation fault").await;
    expect_block_and_unblock(&team, &["runtimes.engine", "not ACP: Segmentation fault"]).await;

    let resumed = async || {
        let mut agent = listener.accept_session("session/resume").await;
        agent.expect_prompt().await;
        agent
    };

    // The agent exits when its connection is dropped.
    drop(resumed().await);
    expect_block_and_unblock(&team, &["exit code 3", "last-words"]).await;

    let mut agent = resumed().await;
    agent
        .send(json!({"id": 7, "method": "cursor/ask_question", "params": {}}))
        .await;
    expect_block_and_unblock(&team, &["cursor/ask_question"]).await;

    let mut agent = listener.accept_session("session/resume").await;
    agent.refuse("session/prompt", -32000).await;
    expect_block_and_unblock(&team, &["needs a login", "the-refusal"]).await;

    let mut agent = resumed().await;
    agent
        .send_update(
            json!({"sessionUpdate": "config_option_update", "configOptions": models("big-1")}),
        )
        .await;
    expect_block_and_unblock(&team, &["switched from `small-1` to `big-1`"]).await;

    let mut agent = resumed().await;
    agent.end_turn("end_turn").await;
    assert_has(&agent.expect_prompt().await, &["Words alone"]);
    agent.say("All tests pass.").await;
    agent.end_turn("end_turn").await;
    expect_block_and_unblock(&team, &["BLOCKED", "All tests pass."]).await;

    let agent = listener
        .accept(json!({"sessionCapabilities": {"resume": {}}}))
        .await;
    drop(agent);
    expect_block_and_unblock(&team, &["exit code 3"]).await;
    listener.accept_prompted().await.finish_task(&team).await;
}

#[tokio::test]
async fn no_prompt_is_sent_unless_the_model_is_confirmed() {
    let cases = [
        (
            "huge",
            Some(models("small-1")),
            "It offers: small-1 (Small), big-1 (Big)",
        ),
        ("big-1", Some(models("small-1")), "did not switch"),
        ("big-1", None, "cannot be confirmed"),
    ];

    for (model, options, reason) in cases {
        let (mut team, listener) = team_with_fake_agent("", &format!("model = '{model}'")).await;
        team.start_task().await;
        let mut agent = listener.accept(json!({})).await;
        agent
            .answer(
                "session/new",
                json!({"sessionId": "s1", "configOptions": options}),
            )
            .await;
        if reason == "did not switch" {
            agent
                .answer(
                    "session/set_config_option",
                    json!({"configOptions": options}),
                )
                .await;
        }

        team.expect_stop(&["BLOCKED", reason]).await;
        assert_eq!(agent.receive().await, None);
        assert_eq!(team.requests("work").len(), 0);
    }
}

#[tokio::test]
async fn a_halt_ends_an_agent_that_ignores_it_and_progress_showed_until_then() {
    let sleep = unique_sleep_command();
    let (mut team, listener) =
        team_with_fake_agent(&format!("trap '' TERM INT HUP; setsid {sleep} &"), RULES).await;
    team.start_task().await;
    let mut agent = listener.accept_prompted().await;

    agent
        .send_update(
            json!({"sessionUpdate": "tool_call", "toolCallId": "a", "title": "the-first-step"}),
        )
        .await;
    team.chat.shown("the-first-step").await;
    agent.ask_to_run("guarded one").await;
    let card = team.expect_stop(&["guarded one"]).await;
    assert!(is_command_running(&sleep));

    team.chat.say("/halt").await;
    eventually("the agent to end", || !is_command_running(&sleep)).await;
    team.chat.ended_as(&card, "ancelled").await;

    team.chat.say("/resume").await;
    let mut agent = listener.accept_session("session/resume").await;
    agent.expect_prompt().await;
    agent.finish_task(&team).await;
}

#[tokio::test]
async fn an_agent_that_ignores_the_offered_tools_calls_through_a_file() {
    let (mut team, listener) = team_with_fake_agent("", "").await;
    team.start_task().await;
    let mut agent = listener.accept_session("session/new").await;
    assert_has(
        &agent.expect_prompt().await,
        &[".botfleet-output/call.json", ".botfleet-output/tools.md"],
    );
    assert_has(
        &std::fs::read_to_string(team.worktree_path(".botfleet-output/tools.md")).unwrap(),
        &["## submit_work"],
    );

    let call = team.worktree_path(".botfleet-output/call.json");
    for (text, answer) in [("{", "is not {"), (SUBMISSION, "Nothing differs")] {
        std::fs::write(&call, text).unwrap();
        agent.end_turn("end_turn").await;
        assert_has(&agent.expect_prompt().await, &[answer]);
        assert!(!call.exists());
    }

    std::fs::write(team.worktree_path("add.sh"), FIXED).unwrap();
    std::fs::write(&call, SUBMISSION).unwrap();
    agent.end_turn("end_turn").await;
    team.expect_merge().await;
    assert_eq!(team.git(&["ls-files"]), "add.sh\ntests/add.sh");
}

#[tokio::test]
async fn a_silent_agent_brings_a_notice_and_then_blocks_the_task() {
    let (mut team, listener) = team_with_fake_agent("", "stall = 1").await;
    team.home.set("[harness]", "approval_timeout = 1");
    team.start_task().await;

    let mut agent = listener.accept_prompted().await;
    team.expect_stop(&["BLOCKED", "it stalled"]).await;
    assert!(team.chat.ever_showed("has stalled"));
    assert!(!team.chat.ever_showed("tmux"));
    while let Some(message) = agent.receive().await {
        assert_eq!(message["method"], "$/cancel_request");
    }
}

/// The answer to `session/new` of an agent that has modes.
fn modes(current: &str, offered: &[&str]) -> Value {
    let offered: Vec<_> = offered
        .iter()
        .map(|id| json!({"id": id, "name": id}))
        .collect();
    json!({"sessionId": "s1", "modes": {"currentModeId": current, "availableModes": offered}})
}

#[tokio::test]
async fn a_preset_is_put_into_the_mode_that_asks_and_has_to_stay_in_it() {
    let (mut team, listener) = team_with_fake_agent("", "preset = 'claude'").await;
    team.start_task().await;
    let mut agent = listener.accept(json!({})).await;
    agent
        .answer("session/new", modes("auto", &["auto", "default"]))
        .await;
    let chosen = agent.answer("session/set_mode", json!({})).await;
    assert_eq!(chosen["modeId"], "default");
    agent.expect_prompt().await;
    agent
        .send_update(json!({"sessionUpdate": "current_mode_update", "currentModeId": "auto"}))
        .await;

    let card = team
        .expect_stop(&["BLOCKED", "from the mode `default` to `auto`"])
        .await;

    team.chat.say("/unblock 1").await;
    let mut agent = listener.accept(json!({})).await;
    agent.answer("session/new", modes("auto", &["auto"])).await;
    team.next_stop_after(card.number)
        .await
        .assert_shows(&["no mode `default`"]);
    assert_eq!(agent.receive().await, None);
}

#[tokio::test]
async fn a_key_that_is_missing_counts_as_no_login() {
    let (mut team, listener) = team_with_fake_agent("", "preset = 'codex'").await;
    team.start_task().await;
    let mut agent = listener.accept(json!({})).await;
    agent.refuse("session/new", -32000).await;
    agent.refuse("authenticate", -32603).await;
    team.expect_stop(&["needs a login", "the-refusal"]).await;
}

#[tokio::test]
async fn doctor_wants_a_real_command_a_request_before_it_and_a_call() {
    #[derive(Clone, Copy, PartialEq)]
    enum Omits {
        Nothing,
        Request,
        Command,
        Call,
    }
    let cases = [
        (Omits::Nothing, "ok", "ran a command and called the gateway"),
        (Omits::Request, "warning", "did not ask"),
        (Omits::Command, "failed", "did not run the command"),
        (Omits::Call, "failed", "did not call the gateway"),
    ];

    for (omits, status, detail) in cases {
        let (team, listener) = team_with_fake_agent("", "").await;
        let playing = async {
            let mut agent = listener.accept_prompted().await;
            if omits != Omits::Request {
                agent.ask_to_run("sh probe.sh").await;
                agent.expect_allowed().await;
            }
            if omits != Omits::Command {
                let folder = agent.session_params["cwd"].as_str().unwrap();
                let probe = Command::new("sh")
                    .arg("probe.sh")
                    .current_dir(folder)
                    .output();
                assert!(probe.unwrap().status.success());
            }
            if omits != Omits::Call {
                agent.call_tool("check_in", json!({})).await;
            } else {
                agent.end_turn("end_turn").await;
                agent.expect_prompt().await;
                agent.end_turn("end_turn").await;
            }

            // The connection stays open until `doctor` has finished.
            agent
        };

        let (finding, _agent) = tokio::join!(team.check_runtime(), playing);
        assert_has(
            &finding.to_string(),
            &[&format!(r#""status":"{status}""#), detail],
        );
    }
}
