use super::puppet::{self, models};
use super::*;
use crate::support::{LEAD, assert_has, eventually};

const RULES: &str = "[[harness.rules]]\ncommand = 'guarded*'\nverdict = 'ask'\nreason = \
                     'r'\n[[harness.rules]]\ncommand = 'banned*'\nverdict = 'deny'\nreason = \
                     'the-rule'";

#[tokio::test]
async fn it_gets_the_soul_the_contract_and_the_tools_of_its_stage_for_that_stage_only() {
    let (mut team, stage) = puppet::team("", "model = 'Big'").await;
    team.begin().await;
    let mut agent = stage.opened_by("session/new").await;
    let chosen = agent.answers("session/set_config_option", json!({})).await;
    assert_eq!([&chosen["configId"], &chosen["value"]], ["m", "big-1"]);
    agent
        .updates(json!({"sessionUpdate": "config_option_update", "configOptions": models("big-1")}))
        .await;
    assert_has(
        &agent.prompted().await,
        &["this team's coder", "the-contract", "the-criterion"],
    );
    assert_eq!(
        agent.opened["cwd"].as_str().map(PathBuf::from),
        team.in_worktree("").canonicalize().ok()
    );

    agent
        .sends(json!({"id": 7, "method": "cursor/update_todos", "params": {}}))
        .await;
    assert_eq!(agent.hears().await.unwrap()["error"]["code"], -32601);
    let listed = agent.asks_the_gateway("tools/list", json!({})).await;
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
            &agent.calls(tool, json!({"subject": "ls"})).await,
            &["no such tool"],
        );
    }
    assert_has(
        &agent.submits().await,
        &["Nothing differs", r#""isError":true"#],
    );
    let ticket = agent.opened["mcpServers"][0]["env"][0]["value"].clone();
    agent.opened["mcpServers"][0]["env"][0]["value"] =
        json!(format!("x{}", &ticket.as_str().unwrap()[1..]));
    assert_eq!(agent.submits().await, "null");
    agent.opened["mcpServers"][0]["env"][0]["value"] = ticket;

    agent
        .updates(
            json!({"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": 0.25, "currency": "USD"}}),
        )
        .await;
    agent.asks_to_run("ls").await;
    agent.is_allowed().await;
    agent.finishes(&team).await;
    assert_eq!(
        (
            agent.hears().await,
            agent.submits().await,
            team.asked("work").len()
        ),
        (None, "null".into(), 0)
    );
    let usage: Value =
        serde_json::from_str(&team.cli(&["usage", "--json"]).await.unwrap()).unwrap();
    assert_eq!(usage[0]["models"]["engine"]["cost"], 0.25);
}

#[tokio::test]
async fn its_requests_pass_the_harness_and_people_can_steer_it() {
    let (mut team, stage) = puppet::team("", RULES).await;
    team.begin().await;
    let mut agent = stage.at_work().await;
    agent.asks_to_run("ls && banned now").await;
    assert_has(&agent.is_interrupted().await, &["banned now", "the-rule"]);
    team.chat.ask("/comment 1 the-amendment", "#1").await;
    agent.asks_to_run("ls").await;
    assert_has(&agent.is_interrupted().await, &["the-amendment"]);

    agent.asks_to_run("guarded one").await;
    let card = team.stops_with(&["guarded one"]).await;
    team.chat.press(LEAD, &card, "Allow").await;
    agent.is_allowed().await;
    team.chat.ask("/comment 1 one-more-thing", "#1").await;
    std::fs::write(team.in_worktree("add.sh"), FIXED).unwrap();
    assert_has(&agent.submits().await, &["Not taken", "one-more-thing"]);

    agent.asks_to_run("guarded two").await;
    team.chat
        .press(LEAD, &team.chat.shown("guarded two").await, "Deny")
        .await;
    team.chat.shown("A lead said no").await;
    assert_eq!(agent.hears().await, None);
    assert_has(
        &team.home.read("data/audit.log"),
        &["deny (the-rule)", "allowed by", "guarded one"],
    );

    team.chat.say("/unblock 1 do-without-it").await;
    stage
        .opened_by("session/resume")
        .await
        .refuses("session/prompt", -32000)
        .await;
    team.chat.shown("needs a login").await;
    team.chat.say("/unblock 1").await;
    let mut agent = stage.opened_by("session/resume").await;
    assert_has(&agent.prompted().await, &["do-without-it"]);
    let options =
        ["red", "blue"].map(|name| json!({"optionId": name, "name": name, "kind": "allow_once"}));
    let params = json!({"sessionId": "s1", "toolCall": {"toolCallId": "q", "rawInput": {}}, "options": options});
    agent
        .sends(json!({"id": 0, "method": "session/request_permission", "params": params}))
        .await;
    assert_has(
        &agent.is_interrupted().await,
        &["Nobody has seen your question"],
    );
    agent.finishes(&team).await;
}

#[tokio::test]
async fn a_long_wait_for_a_lead_ends_the_agent_and_the_answer_still_counts_once() {
    let (mut team, stage) = puppet::team("", RULES).await;
    team.home.set("[harness]", "approval_timeout = 1");
    team.begin().await;
    let mut agent = stage.at_work().await;
    agent.asks_to_run("guarded one").await;
    assert_eq!(agent.hears().await, None);
    let card = team.stops_with(&["guarded one"]).await;
    team.chat.press(LEAD, &card, "Allow").await;

    let mut agent = stage.opened_by("session/resume").await;
    assert_has(
        &agent.prompted().await,
        &["A lead has allowed", "guarded one"],
    );
    agent.asks_to_run("guarded one").await;
    agent.is_allowed().await;
    agent.asks_to_run("guarded one").await;
    team.calls_after(card.number)
        .await
        .assert_shows(&["guarded one"]);
}

#[tokio::test]
async fn after_a_restart_it_resumes_loads_or_starts_afresh_on_the_same_files() {
    let (mut team, stage) = puppet::team("", "").await;
    team.begin().await;
    let mut agent = stage.at_work().await;
    agent.asks_to_run("ls").await;
    agent.is_allowed().await;
    std::fs::write(team.in_worktree("half-done"), "").unwrap();

    team.crash_and_restart().await;
    let mut agent = stage.opened_by("session/resume").await;
    let prompt = agent.prompted().await;
    assert!(
        agent.opened["sessionId"] == "s1"
            && prompt.contains("interrupted")
            && !prompt.contains("the-contract")
    );

    team.terminate().await;
    team.connect().await;
    let mut agent = stage.greeted(json!({"loadSession": true})).await;
    agent.refuses("session/load", -32602).await;
    agent.opened = agent
        .answers("session/new", json!({"sessionId": "s2"}))
        .await;
    assert_has(
        &agent.prompted().await,
        &["this team's coder", "the-contract", "interrupted"],
    );
    agent.finishes(&team).await;
    assert!(team.project().join("half-done").exists());
}

#[tokio::test]
async fn each_way_to_fail_blocks_with_its_reason_and_keeps_the_files() {
    let (mut team, stage) = puppet::team("", "model = 'small-1'").await;
    team.begin().await;
    let mut last = 0;
    let mut blocks_with = async |team: &Team, needles: &[&str]| {
        let card = team.calls_after(last).await;
        card.assert_shows(needles);
        last = card.number;
        assert!(team.in_worktree("half-done").exists());
        team.chat.say("/unblock 1").await;
    };
    let mut agent = stage.at_work().await;
    std::fs::write(team.in_worktree("half-done"), "").unwrap();
    // Once this is answered, its session is stored.
    agent.asks_to_run("ls").await;
    agent.is_allowed().await;
    agent.writes("Segmentation fault").await;
    blocks_with(&team, &["runtimes.engine", "not ACP: Segmentation fault"]).await;

    let resumed = async || {
        let mut agent = stage.opened_by("session/resume").await;
        agent.prompted().await;
        agent
    };
    drop(resumed().await);
    blocks_with(&team, &["exit code 3", "last-words"]).await;

    let mut agent = resumed().await;
    agent
        .sends(json!({"id": 7, "method": "cursor/ask_question", "params": {}}))
        .await;
    blocks_with(&team, &["cursor/ask_question"]).await;

    let mut agent = stage.opened_by("session/resume").await;
    agent.refuses("session/prompt", -32000).await;
    blocks_with(&team, &["needs a login", "the-refusal"]).await;

    let mut agent = resumed().await;
    agent
        .updates(json!({"sessionUpdate": "config_option_update", "configOptions": models("big-1")}))
        .await;
    blocks_with(&team, &["switched from `small-1` to `big-1`"]).await;

    let mut agent = resumed().await;
    agent.ends_turn("end_turn").await;
    assert_has(&agent.prompted().await, &["Words alone"]);
    agent.says("All tests pass.").await;
    agent.ends_turn("end_turn").await;
    blocks_with(&team, &["BLOCKED", "All tests pass."]).await;

    drop(
        stage
            .greeted(json!({"sessionCapabilities": {"resume": {}}}))
            .await,
    );
    blocks_with(&team, &["exit code 3"]).await;
    stage.at_work().await.finishes(&team).await;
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
        let (mut team, stage) = puppet::team("", &format!("model = '{model}'")).await;
        team.begin().await;
        let mut agent = stage.greeted(json!({})).await;
        agent
            .answers(
                "session/new",
                json!({"sessionId": "s1", "configOptions": options}),
            )
            .await;
        if reason == "did not switch" {
            agent
                .answers(
                    "session/set_config_option",
                    json!({"configOptions": options}),
                )
                .await;
        }
        team.stops_with(&["BLOCKED", reason]).await;
        assert_eq!((agent.hears().await, team.asked("work").len()), (None, 0));
    }
}

#[tokio::test]
async fn a_halt_ends_an_agent_that_ignores_it_and_progress_showed_until_then() {
    let sleep = a_long_sleep();
    let (mut team, stage) =
        puppet::team(&format!("trap '' TERM INT HUP; setsid {sleep} &"), RULES).await;
    team.begin().await;
    let mut agent = stage.at_work().await;
    agent
        .updates(
            json!({"sessionUpdate": "tool_call", "toolCallId": "a", "title": "the-first-step"}),
        )
        .await;
    team.chat.shown("the-first-step").await;
    agent.asks_to_run("guarded one").await;
    let card = team.stops_with(&["guarded one"]).await;
    assert!(sleeps(&sleep));
    team.chat.say("/halt").await;
    eventually("the agent to end", || !sleeps(&sleep)).await;
    team.chat.ended_as(&card, "ancelled").await;

    team.chat.say("/resume").await;
    let mut agent = stage.opened_by("session/resume").await;
    agent.prompted().await;
    agent.finishes(&team).await;
}

#[tokio::test]
async fn an_agent_that_ignores_the_offered_tools_calls_through_a_file() {
    let (mut team, stage) = puppet::team("", "").await;
    team.begin().await;
    let mut agent = stage.opened_by("session/new").await;
    assert_has(
        &agent.prompted().await,
        &[".botfleet-output/call.json", ".botfleet-output/tools.md"],
    );
    assert_has(
        &std::fs::read_to_string(team.in_worktree(".botfleet-output/tools.md")).unwrap(),
        &["## submit_work"],
    );
    let call = team.in_worktree(".botfleet-output/call.json");
    for (text, answer) in [("{", "is not {"), (SUBMISSION, "Nothing differs")] {
        std::fs::write(&call, text).unwrap();
        agent.ends_turn("end_turn").await;
        assert_has(&agent.prompted().await, &[answer]);
        assert!(!call.exists());
    }
    std::fs::write(team.in_worktree("add.sh"), FIXED).unwrap();
    std::fs::write(&call, SUBMISSION).unwrap();
    agent.ends_turn("end_turn").await;
    team.is_done().await;
    assert_eq!(team.git(&["ls-files"]), "add.sh\ntests/add.sh");
}

#[tokio::test]
async fn a_silent_agent_brings_a_notice_and_then_blocks_the_task() {
    let (mut team, stage) = puppet::team("", "stall = 1").await;
    team.home.set("[harness]", "approval_timeout = 1");
    team.begin().await;
    let mut agent = stage.at_work().await;
    team.stops_with(&["BLOCKED", "it stalled"]).await;
    assert!(team.chat.ever_showed("has stalled") && !team.chat.ever_showed("tmux"));
    while let Some(message) = agent.hears().await {
        assert_eq!(message["method"], "$/cancel_request");
    }
}

fn modes(current: &str, offered: &[&str]) -> Value {
    let offered: Vec<_> = offered
        .iter()
        .map(|id| json!({"id": id, "name": id}))
        .collect();
    json!({"sessionId": "s1", "modes": {"currentModeId": current, "availableModes": offered}})
}

#[tokio::test]
async fn a_preset_is_put_into_the_mode_that_asks_and_has_to_stay_in_it() {
    let (mut team, stage) = puppet::team("", "preset = 'claude'").await;
    team.begin().await;
    let mut agent = stage.greeted(json!({})).await;
    agent
        .answers("session/new", modes("auto", &["auto", "default"]))
        .await;
    assert_eq!(
        agent.answers("session/set_mode", json!({})).await["modeId"],
        "default"
    );
    agent.prompted().await;
    agent
        .updates(json!({"sessionUpdate": "current_mode_update", "currentModeId": "auto"}))
        .await;
    let card = team
        .stops_with(&["BLOCKED", "from the mode `default` to `auto`"])
        .await;

    team.chat.say("/unblock 1").await;
    let mut agent = stage.greeted(json!({})).await;
    agent.answers("session/new", modes("auto", &["auto"])).await;
    team.calls_after(card.number)
        .await
        .assert_shows(&["no mode `default`"]);
    assert_eq!(agent.hears().await, None);
}

#[tokio::test]
async fn a_key_that_is_missing_counts_as_no_login() {
    let (mut team, stage) = puppet::team("", "preset = 'codex'").await;
    team.begin().await;
    let mut agent = stage.greeted(json!({})).await;
    agent.refuses("session/new", -32000).await;
    agent.refuses("authenticate", -32603).await;
    team.stops_with(&["needs a login", "the-refusal"]).await;
}

#[tokio::test]
async fn doctor_wants_a_real_command_a_request_before_it_and_a_call() {
    let cases = [
        (
            true,
            true,
            true,
            "ok",
            "ran a command and called the gateway",
        ),
        (false, true, true, "warning", "did not ask"),
        (true, false, true, "failed", "did not run the command"),
        (true, true, false, "failed", "did not call the gateway"),
    ];
    for (asks, runs, calls, status, detail) in cases {
        let (team, stage) = puppet::team("", "").await;
        let playing = async {
            let mut agent = stage.at_work().await;
            if asks {
                agent.asks_to_run("sh probe.sh").await;
                agent.is_allowed().await;
            }
            if runs {
                let folder = agent.opened["cwd"].as_str().unwrap();
                assert!(
                    Command::new("sh")
                        .arg("probe.sh")
                        .current_dir(folder)
                        .output()
                        .unwrap()
                        .status
                        .success()
                );
            }
            if calls {
                agent.calls("check_in", json!({})).await;
            } else {
                agent.ends_turn("end_turn").await;
                agent.prompted().await;
                agent.ends_turn("end_turn").await;
            }
            agent
        };
        let (finding, _agent) = tokio::join!(team.doctor_on_the_runtime(), playing);
        assert_has(
            &finding.to_string(),
            &[&format!(r#""status":"{status}""#), detail],
        );
    }
}
