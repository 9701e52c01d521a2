//! The console: its door, a real browser in it, the commands that share its API, and the demo.

use std::path::Path;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::scripts::obliging;
use crate::support::{
    Ending, Fleet, MODEL_KEY, Model, Platform, Process, Reply, Request, assert_has, client,
};

const SCRIPT: &str = "<img src=x onerror=alert(1)><script>alert(2)</script>";

fn botfleet(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_botfleet"));
    command
        .env_clear()
        .env("PATH", std::env::var("PATH").unwrap())
        .env("BOTFLEET_HOME", home)
        .env("BOTFLEET_LISTEN", "127.0.0.1:0");
    command
}

/// The address and the code of a link.
fn parts(link: &str) -> (String, String) {
    link.trim()
        .split_once("/#code=")
        .map(|(base, code)| (base.into(), code.into()))
        .unwrap()
}

async fn sign_in(link: &str) -> Option<String> {
    let (base, code) = parts(link);
    let answer = client()
        .post(format!("{base}/api/sign-in"))
        .json(&json!({"code": code}))
        .send()
        .await
        .unwrap();
    Some(
        answer.json::<Value>().await.ok()?["token"]
            .as_str()?
            .to_owned(),
    )
}

#[tokio::test]
async fn the_door_wants_a_token_its_own_host_and_origin_and_a_small_body() {
    let mut fleet = Fleet::start(Platform::Feishu, obliging).await;
    let link = fleet.gateway().process.stdout.line(&["#code="]).await;
    let (base, token) = (parts(&link).0, sign_in(&link).await.unwrap());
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
                .post(format!("{base}/api/model"))
                .json(&json!({"provider": "ollama"}))
                .bearer_auth(&token),
            400,
        ),
    ];
    for (request, status) in refused {
        assert_eq!(request.send().await.unwrap().status(), status);
    }
    let press = |text: &str| {
        client()
            .post(format!("{base}/api/room"))
            .json(&json!({"text": text, "is_press": true}))
    };
    let refusal = press("/retry 9").bearer_auth(&token).send().await.unwrap();
    assert_eq!(refusal.status(), 409);
    assert_has(&refusal.text().await.unwrap(), &["#9"]);
    let page = client().get(&base).send().await.unwrap();
    assert_has(
        page.headers()["content-security-policy"].to_str().unwrap(),
        &["default-src 'none'", "script-src 'self'"],
    );
    fleet.chat.ask("<@hermes> ping-1", "pong-1").await;

    fleet.crash_and_restart().await;
    let base = parts(&fleet.cli(&["console"]).await.unwrap()).0;
    let get = async |path: &str| {
        client()
            .get(format!("{base}/api/{path}"))
            .bearer_auth(&token)
            .send()
            .await
            .unwrap()
    };
    let history: Value = get("chats/feishu:oc_dev:hermes")
        .await
        .json()
        .await
        .unwrap();
    let sent = fleet.model.request("hermes", 0).await;
    assert_eq!(
        [
            &history["prompt"]["system"],
            &history["messages"][0]["text"]
        ],
        [0, 1].map(|nth| &sent.messages()[nth]["content"])
    );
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
    let mut fleet = Fleet::start(Platform::Feishu, obliging).await;
    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
    let usage: Value =
        serde_json::from_str(&fleet.cli(&["usage", "--json"]).await.unwrap()).unwrap();
    assert_eq!(
        [&usage[0]["tokens"], &usage[0]["bots"]["b_coder"]["tokens"]],
        [99, 99]
    );
    fleet.chat.say("<@hermes> ponder").await;
    fleet.model.request("hermes", 0).await;
    assert_has(
        &fleet.cli(&["status"]).await.unwrap(),
        &["is running", "Turns: 1 running", ": connected"],
    );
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
    assert_has(
        &fleet.cli(&["status"]).await.unwrap(),
        &["No gateway is running", "Halted by"],
    );
    assert_has(
        &fleet.cli(&["console"]).await.unwrap_err(),
        &["No gateway is running"],
    );
    let at_once = futures_util::future::join_all(
        [&["status"], &["resume"], &["usage"]].map(|it| fleet.cli(it)),
    )
    .await;
    assert!(at_once.iter().all(Result::is_ok), "{at_once:?}");
    fleet.connect().await;
    fleet.chat.ask("<@hermes> ping-3", "pong-3").await;
}

#[tokio::test]
async fn an_empty_home_starts_on_the_key_in_the_environment_or_asks_for_one() {
    let home = tempfile::tempdir().unwrap();
    for key in [None, Some("sk-never-sent-anywhere")] {
        let mut gateway = Process::spawn(
            botfleet(&home.path().join("new"))
                .current_dir(home.path())
                .envs(key.map(|key| ("ANTHROPIC_API_KEY", key))),
        );
        let link = gateway.stdout.line(&["#code="]).await;
        let request = client()
            .get(format!("{}/api/overview", parts(&link).0))
            .bearer_auth(sign_in(&link).await.unwrap());
        let overview: Value = request.send().await.unwrap().json().await.unwrap();
        assert_eq!(overview["team"], json!(crate::support::TRIO));
        let has_claude = overview["bots"][0]["model"]
            .as_str()
            .is_some_and(|model| model.starts_with("claude"));
        assert_eq!(
            (has_claude, overview["providers"].is_null()),
            (key.is_some(), key.is_some())
        );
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

/// It slips a script into everything.
fn mischievous(request: &Request) -> Reply {
    let stage = request
        .tools()
        .into_iter()
        .find(|tool| tool.starts_with("submit_"))
        .unwrap_or_default()
        .to_owned();
    let cases = ["test -s page.html", "grep img page.html"]
        .map(|command| json!({"case": SCRIPT, "command": command}));
    let arguments = match (&*stage, request.results().len()) {
        ("submit_order", _) => {
            json!({"title": SCRIPT, "goal": SCRIPT, "acceptance": [SCRIPT], "trivial": true})
        }
        ("submit_work", 0) => {
            return Reply::call(
                "write_file",
                json!({"path": "page.html", "content": SCRIPT}),
            );
        }
        ("submit_work", _) => json!({"summary": SCRIPT}),
        ("submit_review", _) => {
            json!({"verdict": "pass", "falsification": cases, "normal": SCRIPT, "abnormal": SCRIPT, "extreme": SCRIPT})
        }
        ("submit_ruling", _) => json!({"decision": "accept", "reason": SCRIPT}),
        ("submit_ballot", _) => {
            let risk = json!({"title": SCRIPT, "severity": 5, "likelihood": 2, "reversible": false, "mitigation": SCRIPT});
            json!({"position": SCRIPT, "argument": SCRIPT, "confidence": 0.5, "risks": [risk]})
        }
        ("submit_verdict", _) => {
            json!({"decision": SCRIPT, "reasons": [SCRIPT], "confidence": 0.5})
        }
        _ if request.news().contains("ponder") => return Reply::held(),
        (_, 0) if request.news().contains("guarded") => {
            return Reply::run(&format!(
                "echo guarded '{SCRIPT}'; cp inbox/notes.txt sent.txt"
            ));
        }
        (_, 1) => return Reply::call("send_file", json!({"path": "sent.txt"})),
        _ => return Reply::text(format!("{SCRIPT} [a link](javascript:alert(3))")),
    };
    Reply::call(&stage, arguments)
}

#[tokio::test]
#[ignore = "needs Chromium, and `npm ci` in tests/console"]
async fn a_new_user_in_a_real_browser() {
    let (folder, model) = (
        tempfile::tempdir().unwrap(),
        Model::start(mischievous).await,
    );
    let (home, project) = (folder.path().join("home"), folder.path().join("app"));
    let prepare = "mkdir home app; cd app; printf 'test:\\n\\ttrue\\n' > Makefile; git init -q; \
                   git add .; git -c user.name=a -c user.email=a@example.invalid commit -qm First";
    assert!(
        Command::new("sh")
            .args(["-ec", prepare])
            .current_dir(folder.path())
            .status()
            .await
            .unwrap()
            .success()
    );
    std::fs::write(
        home.join("fleet.toml"),
        "[[harness.rules]]\ncommand = 'echo guarded*'\nverdict = 'ask'\n",
    )
    .unwrap();
    let gateway = Process::spawn(botfleet(&home).current_dir(&project));
    let link = gateway.stdout.line(&["#code="]).await;

    let journey = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/console/journey.js");
    let browsed = Command::new("node")
        .arg(journey)
        .args([link.trim(), &model.url, MODEL_KEY])
        .output()
        .await
        .unwrap();
    assert!(
        browsed.status.success(),
        "{}",
        String::from_utf8_lossy(&browsed.stderr)
    );
    assert_eq!(
        std::fs::read_to_string(project.join("page.html")).unwrap(),
        SCRIPT
    );
    let [fleet, variables] =
        ["fleet.toml", ".env"].map(|name| std::fs::read_to_string(home.join(name)).unwrap());
    assert!(
        variables.contains(MODEL_KEY) && !fleet.contains(MODEL_KEY) && !fleet.contains("wrong"),
        "{fleet}"
    );
    assert_eq!(
        model.requests().last().map(|request| request.ending),
        Some(Some(Ending::Dropped))
    );
}

#[tokio::test]
async fn a_key_that_was_rejected_is_no_secret() {
    let home = tempfile::tempdir().unwrap();
    let model = Model::start(obliging).await;
    let gateway = Process::spawn(&mut botfleet(home.path()));
    let link = gateway.stdout.line(&["#code="]).await;
    let (base, token) = (parts(&link).0, sign_in(&link).await.unwrap());
    let post = |path: &str, body: Value| {
        client()
            .post(format!("{base}/api/{path}"))
            .bearer_auth(&token)
            .json(&body)
            .send()
    };
    for (key, status) in [("my-project-name", 400), (MODEL_KEY, 200)] {
        let answer = post(
            "model",
            json!({"base_url": model.url, "model": "hermes", "key": key}),
        )
        .await;
        assert_eq!(answer.unwrap().status(), status);
    }
    post(
        "room",
        json!({"text": format!("@hermes my-project-name {MODEL_KEY}")}),
    )
    .await
    .unwrap();
    let asked = model
        .request_where("the message", 0, |request| {
            request.news().contains("[REDACTED]")
        })
        .await;
    assert_has(&asked.news(), &["my-project-name [REDACTED]"]);
}

#[tokio::test]
async fn accounts_that_a_reload_adds_can_be_claimed() {
    let mut fleet = Fleet::prepare(Platform::Feishu, obliging).await;
    fleet.home.replace("leads = ", "# leads = ");
    let whole = fleet.home.read("fleet.toml");
    fleet
        .home
        .write("fleet.toml", &whole[..whole.find("[[feishu]]").unwrap()]);
    fleet.launch();
    let link = fleet.gateway().process.stdout.line(&["#code="]).await;
    fleet.home.write("fleet.toml", &whole);
    fleet.gateway().process.signal("HUP").await;
    let claim = fleet.gateway().process.stdout.line(&["/claim"]).await;
    let asking = client()
        .get(format!("{}/api/overview", parts(&link).0))
        .bearer_auth(sign_in(&link).await.unwrap());
    assert_eq!(
        asking.send().await.unwrap().json::<Value>().await.unwrap()["claim"],
        claim.trim()
    );
}
