//! The console's access checks, a real browser in it, the commands that share its API, and the
//! demo.

use std::path::Path;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::scripts::answer_by_cue;
use crate::support::{
    Ending, Fleet, MODEL_KEY, Model, Platform, Process, Reply, Request, TRIO, assert_has, browse,
    client,
};

/// Markup that the console must show as text.
const HOSTILE_HTML: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";

fn botfleet(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_botfleet"));
    command
        .env_clear()
        .env("PATH", std::env::var("PATH").unwrap())
        .env("BOTFLEET_HOME", home)
        .env("BOTFLEET_LISTEN", "127.0.0.1:0");
    command
}

/// The address and the code of a sign-in link.
fn split_link(link: &str) -> (String, String) {
    let (base, code) = link.trim().split_once("/#code=").unwrap();
    (base.into(), code.into())
}

/// Returns the session's token, or `None` if the link is refused.
async fn sign_in(link: &str) -> Option<String> {
    let (base, code) = split_link(link);
    let response = client()
        .post(format!("{base}/api/sign-in"))
        .json(&json!({"code": code}))
        .send()
        .await
        .unwrap();
    let body: Value = response.json().await.ok()?;
    body["token"].as_str().map(String::from)
}

/// Signs in with `link`, and fetches the overview.
async fn fetch_overview(link: &str) -> Value {
    let (base, _) = split_link(link);
    let token = sign_in(link).await.unwrap();
    let request = client()
        .get(format!("{base}/api/overview"))
        .bearer_auth(token);
    request.send().await.unwrap().json().await.unwrap()
}

#[tokio::test]
async fn the_api_needs_a_token_its_own_host_and_origin_and_a_small_body() {
    let mut fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    let link = fleet.gateway().process.stdout.line(&["#code="]).await;
    let (base, _) = split_link(&link);
    let token = sign_in(&link).await.unwrap();
    assert_eq!(sign_in(&link).await, None, "a link works once");

    let say = |text: String| {
        client()
            .post(format!("{base}/api/room"))
            .json(&json!({"text": text}))
    };
    let halt = || say("/halt".into());
    let refused = [
        (halt(), 401),
        (halt().bearer_auth("0".repeat(32)), 401),
        (client().get(format!("{base}/api/audit")), 401),
        (
            halt().bearer_auth(&token).header("host", "evil.example"),
            403,
        ),
        (
            halt()
                .bearer_auth(&token)
                .header("origin", "http://evil.example"),
            403,
        ),
        (client().get(&base).header("host", "evil.example"), 403),
        (say("x".repeat(300_000)).bearer_auth(&token), 413),
        (
            client()
                .get(format!("{base}/api/files/..%2F..%2F.env"))
                .bearer_auth(&token),
            404,
        ),
        (
            client()
                .post(format!("{base}/api/models/default"))
                .json(&json!({"base_url": "http://127.0.0.1:1/${BOTFLEET_MODEL_KEY}"}))
                .bearer_auth(&token),
            400,
        ),
    ];
    for (request, status) in refused {
        assert_eq!(request.send().await.unwrap().status(), status);
    }

    // A button's command that fails is an error, with the reason in its body.
    let press = |text: &str| {
        client()
            .post(format!("{base}/api/room"))
            .json(&json!({"text": text, "is_press": true}))
    };
    let refusal = press("/retry 9").bearer_auth(&token).send().await.unwrap();
    assert_eq!(refusal.status(), 409);
    assert_has(&refusal.text().await.unwrap(), &["#9"]);

    let page = client().get(&base).send().await.unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert_has(policy, &["default-src 'none'", "script-src 'self'"]);

    // None of the refused requests has halted the fleet.
    fleet.chat.ask("<@hermes> ping-1", "pong-1").await;

    // The token outlasts a restart, and the history is what the model was sent.
    fleet.crash_and_restart().await;
    let (base, _) = split_link(&fleet.cli(&["console"]).await.unwrap());
    let get = async |path: &str| {
        client()
            .get(format!("{base}/api/{path}"))
            .bearer_auth(&token)
            .send()
            .await
            .unwrap()
    };
    let response = get("chats/feishu:oc_dev:hermes").await;
    let history: Value = response.json().await.unwrap();
    let sent = fleet.model.request("hermes", 0).await;
    assert_eq!(history["prompt"]["system"], sent.messages()[0]["content"]);
    assert_eq!(
        history["messages"][0]["text"],
        sent.messages()[1]["content"]
    );

    // Signing out ends the token.
    client()
        .delete(format!("{base}/api/session"))
        .bearer_auth(&token)
        .send()
        .await
        .unwrap();
    assert_eq!(get("overview").await.status(), 401);
    assert!(!fleet.gateway().process.stderr.text().contains(&token));
}

#[tokio::test]
async fn status_usage_halt_and_resume_work_with_and_without_a_gateway() {
    let mut fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;

    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
    let output = fleet.cli(&["usage", "--json"]).await.unwrap();
    let usage: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(usage[0]["tokens"], 99);
    assert_eq!(usage[0]["bots"]["b_coder"]["tokens"], 99);

    fleet.chat.say("<@hermes> ponder").await;
    fleet.model.request("hermes", 0).await;
    let output = fleet.cli(&["status"]).await.unwrap();
    assert_has(&output, &["is running", "Turns: 1 running", ": connected"]);
    let (_, metrics) = fleet.gateway().get("/metrics").await;
    assert_has(
        &metrics,
        &[
            "# TYPE botfleet_turns gauge",
            "botfleet_turns{state=\"running\"} 1\n",
            "botfleet_bot_today_tokens{bot=\"b_coder\"} 99\n",
        ],
    );

    assert_has(&fleet.cli(&["halt"]).await.unwrap(), &["Turns stopped: 1"]);
    assert_eq!(fleet.model.ending("hermes", 0).await, Ending::Dropped);
    fleet
        .chat
        .ask("<@hermes> ping-2", "halted by the command line")
        .await;

    fleet.terminate().await;
    let output = fleet.cli(&["status"]).await.unwrap();
    assert_has(&output, &["No gateway is running", "Halted by"]);
    let error = fleet.cli(&["console"]).await.unwrap_err();
    assert_has(&error, &["No gateway is running"]);

    // Commands that open the store themselves can run at the same time.
    let commands = [&["status"], &["resume"], &["usage"]].map(|arguments| fleet.cli(arguments));
    let results = futures_util::future::join_all(commands).await;
    assert!(results.iter().all(Result::is_ok), "{results:?}");

    fleet.connect().await;
    fleet.chat.ask("<@hermes> ping-3", "pong-3").await;
}

#[tokio::test]
async fn an_empty_home_starts_on_the_key_in_the_environment_or_asks_for_one() {
    let home = tempfile::tempdir().unwrap();
    for key in [None, Some("sk-never-sent-anywhere")] {
        let mut command = botfleet(&home.path().join("new"));
        command.current_dir(home.path());
        if let Some(key) = key {
            command.env("ANTHROPIC_API_KEY", key);
        }
        let mut gateway = Process::spawn(&mut command);
        let link = gateway.stdout.line(&["#code="]).await;

        let overview = fetch_overview(&link).await;
        assert_eq!(overview["team"], json!(TRIO));
        let has_claude = overview["bots"][0]["model"]
            .as_str()
            .is_some_and(|model| model.starts_with("claude"));
        assert_eq!(has_claude, key.is_some());
        // The page offers providers only while it has no key.
        assert_eq!(overview["providers"].is_null(), key.is_some());
        gateway.kill().await;
    }
}

#[tokio::test]
async fn the_demo_needs_no_key_and_leaves_nothing_behind() {
    for (locale, finding) in [("C", "overflows"), ("zh_CN.UTF-8", "溢出")] {
        let folder = tempfile::tempdir().unwrap();
        let mut demo = Process::spawn(
            botfleet(&folder.path().join("home"))
                .args(["demo", "--headless"])
                .env("LANG", locale)
                .env("TMPDIR", folder.path()),
        );

        assert!(demo.exit().await.success());
        assert_has(
            &demo.stdout.text(),
            &[
                "scripted",
                "[done; merged as",
                "F1 (P1)",
                finding,
                "ok: attempt 64 waits 60 s",
            ],
        );
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

/// The reply to a message in the chat, outside any task or debate.
fn chat_with_hostile_html(request: &Request) -> Reply {
    let new_input = request.new_input();
    if new_input.contains("ponder") {
        return Reply::endless();
    }
    match request.results().len() {
        0 if new_input.contains("guarded") => Reply::run(&format!(
            "echo guarded '{HOSTILE_HTML}'; cp inbox/notes.txt sent.txt"
        )),
        1 => Reply::call("send_file", json!({"path": "sent.txt"})),
        _ => Reply::text(format!("{HOSTILE_HTML} [a link](javascript:alert(3))")),
    }
}

/// Plays every role, and puts [`HOSTILE_HTML`] into everything that it writes.
fn answer_with_hostile_html(request: &Request) -> Reply {
    let stage = request
        .tools()
        .into_iter()
        .find(|tool| tool.starts_with("submit_"))
        .unwrap_or_default()
        .to_owned();
    let cases = ["test -s page.html", "grep img page.html"]
        .map(|command| json!({"case": HOSTILE_HTML, "command": command}));

    let arguments = match (&*stage, request.results().len()) {
        ("submit_order", _) => {
            json!({
                "title": HOSTILE_HTML,
                "goal": HOSTILE_HTML,
                "acceptance": [HOSTILE_HTML],
                "trivial": true,
            })
        }
        ("submit_work", 0) => {
            return Reply::call(
                "write_file",
                json!({"path": "page.html", "content": HOSTILE_HTML}),
            );
        }
        ("submit_work", _) => json!({"summary": HOSTILE_HTML}),
        ("submit_review", _) => {
            json!({
                "verdict": "pass",
                "falsification": cases,
                "normal": HOSTILE_HTML,
                "abnormal": HOSTILE_HTML,
                "extreme": HOSTILE_HTML,
            })
        }
        ("submit_ruling", _) => json!({"decision": "accept", "reason": HOSTILE_HTML}),
        ("submit_ballot", _) => {
            let risk = json!({
                "title": HOSTILE_HTML,
                "severity": 5,
                "likelihood": 2,
                "reversible": false,
                "mitigation": HOSTILE_HTML,
            });
            json!({
                "position": HOSTILE_HTML,
                "argument": HOSTILE_HTML,
                "confidence": 0.5,
                "risks": [risk],
            })
        }
        ("submit_verdict", _) => {
            json!({"decision": HOSTILE_HTML, "reasons": [HOSTILE_HTML], "confidence": 0.5})
        }
        _ => return chat_with_hostile_html(request),
    };
    Reply::call(&stage, arguments)
}

#[tokio::test]
#[ignore = "needs Chromium, and `npm ci` in tests/console"]
async fn a_new_user_in_a_real_browser() {
    let folder = tempfile::tempdir().unwrap();
    let model = Model::start(answer_with_hostile_html).await;
    let home = folder.path().join("home");
    let project = folder.path().join("app");
    let prepare = "mkdir home app; cd app; printf 'test:\\n\\ttrue\\n' > Makefile; git init -q; \
                   git add .; git -c user.name=a -c user.email=a@example.invalid commit -qm First";
    let prepared = Command::new("sh")
        .args(["-ec", prepare])
        .current_dir(folder.path())
        .status()
        .await
        .unwrap();
    assert!(prepared.success());
    let config = "[[harness.rules]]\ncommand = 'echo guarded*'\nverdict = 'ask'\n";
    std::fs::write(home.join("fleet.toml"), config).unwrap();
    let gateway = Process::spawn(botfleet(&home).current_dir(&project));
    let link = gateway.stdout.line(&["#code="]).await;

    browse("journey.js", &link, "desktop", &[&model.url, MODEL_KEY]).await;

    let page = std::fs::read_to_string(project.join("page.html")).unwrap();
    assert_eq!(page, HOSTILE_HTML);

    let config = std::fs::read_to_string(home.join("fleet.toml")).unwrap();
    let variables = std::fs::read_to_string(home.join(".env")).unwrap();
    assert!(variables.contains(MODEL_KEY));
    assert!(!config.contains(MODEL_KEY), "{config}");
    assert!(!config.contains("wrong"), "{config}");

    let last_request = model.requests().pop().unwrap();
    assert_eq!(last_request.ending, Some(Ending::Dropped));
}

#[tokio::test]
async fn a_key_that_was_rejected_is_not_redacted() {
    let home = tempfile::tempdir().unwrap();
    let model = Model::start(answer_by_cue).await;
    let gateway = Process::spawn(&mut botfleet(home.path()));
    let link = gateway.stdout.line(&["#code="]).await;
    let (base, _) = split_link(&link);
    let token = sign_in(&link).await.unwrap();
    let post = |path: &str, body: Value| {
        client()
            .post(format!("{base}/api/{path}"))
            .bearer_auth(&token)
            .json(&body)
            .send()
    };

    for (key, status) in [("my-project-name", 400), (MODEL_KEY, 200)] {
        let settings = json!({"base_url": model.url, "model": "hermes", "key": key});
        let response = post("models/default", settings).await.unwrap();
        assert_eq!(response.status(), status);
    }
    let message = json!({"text": format!("@hermes my-project-name {MODEL_KEY}")});
    post("room", message).await.unwrap();

    let asked = model
        .request_where("the message", 0, |request| {
            request.new_input().contains("[REDACTED]")
        })
        .await;
    assert_has(&asked.new_input(), &["my-project-name [REDACTED]"]);
}

#[tokio::test]
async fn accounts_that_a_reload_adds_can_be_claimed() {
    let mut fleet = Fleet::prepare(Platform::Feishu, answer_by_cue).await;
    fleet.home.replace("leads = ", "# leads = ");
    let config = fleet.home.read("fleet.toml");
    let (without_accounts, _) = config.split_once("[[feishu]]").unwrap();
    fleet.home.write("fleet.toml", without_accounts);
    fleet.launch();
    let link = fleet.gateway().process.stdout.line(&["#code="]).await;

    fleet.home.write("fleet.toml", &config);
    fleet.gateway().process.signal("HUP").await;

    let claim = fleet.gateway().process.stdout.line(&["/claim"]).await;
    let overview = fetch_overview(&link).await;
    assert_eq!(overview["claim"], claim.trim());
}
