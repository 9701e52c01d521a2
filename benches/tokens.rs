//! What one `trio` task sends to its models, by stage, and how much of that a provider can read
//! from its cache.
//!
//! The bots are scripted to read, write and test as an efficient model would. A token counts as
//! four bytes.

#[path = "../tests/gateway/support/mod.rs"]
#[expect(
    dead_code,
    unused_imports,
    unused_macros,
    reason = "the tests use the rest"
)]
mod support;

use serde_json::{Value, json};
use support::{Fleet, Platform, Reply, Request};

const STAGES: [&str; 5] = ["order", "design", "work", "review", "ruling"];
const BYTES_PER_TOKEN: usize = 4;
/// OpenAI caches no shorter prefix.
const MIN_CACHED_BYTES: usize = 1024 * BYTES_PER_TOKEN;

#[tokio::main]
async fn main() {
    let script = |request: &Request| {
        let (tool, arguments) = steps(stage_of(request)).swap_remove(request.results().len());
        Reply::call(tool, arguments)
    };
    let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
    let project = fleet.home.path().join("app");
    let library: String = (1..=60)
        .map(|it| format!("times_{it}() {{\n    echo $(($1 * {it}))\n}}\n\n"))
        .collect();
    fleet.home.write(
        "app/sums.sh",
        &format!("{library}add() {{ echo $(($1 - $2)); }}\n"),
    );
    fleet.home.write(
        "app/tests/all.sh",
        "set -e\n. ./sums.sh\n[ $(times_2 4) = 8 ]\n",
    );
    let git = |arguments: &str| {
        let mut git = std::process::Command::new("git");
        git.args([
            "-c",
            "user.name=Lena",
            "-c",
            "user.email=lena@example.invalid",
        ])
        .args(arguments.split(' '));
        assert!(git.current_dir(&project).output().unwrap().status.success());
    };
    for arguments in ["init -b main", "add -A", "commit -m Begin"] {
        git(arguments);
    }
    fleet
        .home
        .append("project = 'app'\n[projects.app]\npath = 'app'\nverify = 'sh tests/all.sh'");
    fleet.connect().await;

    // The second task finds each bot's prompt and tools in the cache.
    let mut sent = Vec::new();
    let tasks = [
        "add subtracts; mend it, with a test",
        "now add subtracts again; mend it",
    ];
    for (task, request) in tasks.iter().enumerate() {
        fleet
            .chat
            .ask(format!("/task {request}"), "Merged into main")
            .await;
        println!(
            "\nTask {}\n| Stage | Requests | Tokens | Cacheable |",
            task + 1
        );
        let requests = fleet.model.requests().split_off(sent.len());
        let sizes: Vec<_> = requests
            .iter()
            .map(|request| measure(request, &mut sent))
            .collect();
        for stage in STAGES.into_iter().chain(["all"]) {
            print_row(stage, &sizes);
        }
        git("revert --no-edit HEAD");
    }
}

struct RequestSize {
    stage: &'static str,
    bytes: usize,
    /// The length of the longest prefix that a provider could have cached.
    cacheable_bytes: usize,
}

fn print_row(stage: &str, sizes: &[RequestSize]) {
    let sizes: Vec<_> = sizes
        .iter()
        .filter(|size| stage == "all" || size.stage == stage)
        .collect();
    let bytes: usize = sizes.iter().map(|size| size.bytes).sum();
    let cacheable_bytes: usize = sizes.iter().map(|size| size.cacheable_bytes).sum();
    println!(
        "| {stage} | {} | {} | {}% |",
        sizes.len(),
        bytes / BYTES_PER_TOKEN,
        100 * cacheable_bytes / bytes
    );
}

/// Compares a request with those `sent` before, and adds it to them. Each bot has a model of its
/// own, so the bot's name comes first and no prefix is shared between bots.
fn measure(request: &Request, sent: &mut Vec<String>) -> RequestSize {
    let text = format!(
        "{}{}{}",
        request.bot, request.body["tools"], request.body["messages"]
    );
    let shared = |earlier: &String| {
        earlier
            .bytes()
            .zip(text.bytes())
            .take_while(|(old, new)| old == new)
            .count()
    };
    let cacheable_bytes = sent
        .iter()
        .map(shared)
        .filter(|bytes| *bytes >= MIN_CACHED_BYTES)
        .max()
        .unwrap_or(0);
    let bytes = text.len();
    sent.push(text);
    RequestSize {
        stage: stage_of(request),
        bytes,
        cacheable_bytes,
    }
}

fn stage_of(request: &Request) -> &'static str {
    STAGES
        .into_iter()
        .find(|stage| {
            request
                .tools()
                .contains(&format!("submit_{stage}").as_str())
        })
        .unwrap()
}

fn steps(stage: &str) -> Vec<(&'static str, Value)> {
    let read = |path| ("read_file", json!({"path": path}));
    let search = ("search_files", json!({"pattern": "add"}));
    let run = |command| ("terminal", json!({"command": command}));
    let patch = |path, old, new| ("patch", json!({"path": path, "old": old, "new": new}));
    let cases = [
        ". ./sums.sh; [ $(add 0 0) = 0 ]",
        ". ./sums.sh; [ $(add -2 3) = 1 ]",
    ]
    .map(|command| json!({"case": command, "command": command}));
    match stage {
        "order" => vec![
            search,
            (
                "submit_order",
                json!({
                    "title": "Make add add",
                    "goal": "It prints the sum.",
                    "acceptance": ["add 2 3 is 5"],
                }),
            ),
        ],
        "design" => vec![
            search,
            read("sums.sh"),
            read("tests/all.sh"),
            (
                "submit_design",
                json!({"summary": "Turn the sign, and test it.", "files": ["sums.sh", "tests/**"]}),
            ),
        ],
        "work" => vec![
            read("sums.sh"),
            read("tests/all.sh"),
            patch("tests/all.sh", "= 8 ]", "= 8 ]\n[ $(add 2 3) = 5 ]"),
            run("sh tests/all.sh"),
            patch("sums.sh", "$1 - $2", "$1 + $2"),
            run("sh tests/all.sh"),
            run("git diff"),
            (
                "submit_work",
                json!({"summary": "It adds, and a test holds it to that."}),
            ),
        ],
        "review" => vec![
            read("sums.sh"),
            run("sh tests/all.sh"),
            run(". ./sums.sh; add -2 3"),
            (
                "submit_review",
                json!({
                    "verdict": "pass",
                    "findings": [],
                    "normal": "Right.",
                    "abnormal": "Loud.",
                    "extreme": "Stateless.",
                    "falsification": cases,
                }),
            ),
        ],
        _ => vec![(
            "submit_ruling",
            json!({"decision": "accept", "reason": "It is proven."}),
        )],
    }
}
