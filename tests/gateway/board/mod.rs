//! Tasks, on a real git repository. The project is a shell script that should add, and subtracts.

mod agents;
mod approvals;
mod cheats;
mod cluster;
mod five_roles;
mod git_programs;
mod git_settings;
mod hindered;
mod merging;
mod mirror;
mod policy;
mod real_projects;
mod recovery;
mod released;
mod site;
mod six_stage;
mod steering;
mod trio;
mod workflows;

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Fleet, Gate, Layout, Platform, Post, Reply, Request, debaters};

const BROKEN: &str = "echo $(($1 - $2))\n";
const FIXED: &str = "echo $(($1 + $2))\n";
const TEST: &str =
    "got=$(sh add.sh 2 3)\n[ \"$got\" = 5 ] || { echo \"wanted five, got $got\"; exit 1; }\n";
/// A path as people have them.
const PROJECT: &str = "我的 app";

/// What a bot does when it is asked.
#[derive(Clone)]
enum Move {
    Call(&'static str, Value),
    Say(&'static str),
    After(Gate, Box<Move>),
    Fail(u16, &'static str),
}

impl Move {
    fn after(self, gate: &Gate) -> Self {
        Self::After(gate.clone(), Box::new(self))
    }

    fn with(mut self, key: &str, value: Value) -> Self {
        if let Self::Call(_, arguments) = &mut self {
            arguments[key] = value;
        }
        self
    }

    fn onto(&self, reply: Reply) -> Reply {
        match self {
            Self::Call(tool, arguments) => reply.and_call(tool, &arguments.to_string()),
            Self::Say(text) => reply.then(text),
            Self::After(gate, next) => next.onto(reply.wait(gate)),
            Self::Fail(status, message) => Reply::error(*status, "error", message),
        }
    }
}

fn run(command: &str) -> Move {
    Move::Call("terminal", json!({"command": command}))
}

fn write(path: &str, content: &str) -> Move {
    Move::Call("write_file", json!({"path": path, "content": content}))
}

fn fix() -> Move {
    write("add.sh", FIXED)
}

fn hang() -> Move {
    Move::Say("").after(&Gate::default())
}

fn order() -> Move {
    Move::Call(
        "submit_order",
        json!({"title": "Make it add", "goal": "It prints the sum.", "acceptance": ["the-criterion"]}),
    )
}

fn design() -> Move {
    Move::Call(
        "submit_design",
        json!({"summary": "the-contract", "files": ["add.sh", "tests/**"]}),
    )
}

fn submit() -> Move {
    Move::Call("submit_work", json!({"summary": "All tests pass."}))
}

fn cases(commands: &[&str]) -> Value {
    commands
        .iter()
        .map(|command| json!({"case": format!("case {command}"), "command": command}))
        .collect()
}

fn review(verdict: &str, severities: &[&str]) -> Move {
    let findings: Vec<_> = severities
        .iter()
        .map(|it| json!({"severity": it, "title": format!("flaw-{it}"), "evidence": "line 1"}))
        .collect();
    let review = json!({"verdict": verdict, "findings": findings, "normal": "Right.", "abnormal": "Loud.", "extreme": "Stateless."});
    Move::Call("submit_review", review)
        .with("falsification", cases(&["test -f add.sh", "sh -n add.sh"]))
}

fn pass() -> Move {
    review("pass", &[])
}

fn ruling(decision: &str) -> Move {
    Move::Call(
        "submit_ruling",
        json!({"decision": decision, "reason": format!("the-reason-to-{decision}")}),
    )
}

fn complete(summary: &str) -> Move {
    Move::Call("task_complete", json!({"summary": summary}))
}

fn stage_of(request: &Request) -> &'static str {
    let offers = |stage: &&str| {
        request
            .tools()
            .iter()
            .any(|tool| tool.ends_with(&format!("_{stage}")))
    };
    ["order", "design", "work", "review", "ruling", "complete"]
        .into_iter()
        .find(offers)
        .unwrap_or("chat")
}

/// For each stage, the moves that are left. The last one repeats.
type Moves = Arc<Mutex<HashMap<String, Vec<Move>>>>;

/// A fleet with a project, and bots that are honest unless a test says otherwise.
struct Team {
    fleet: Fleet,
    moves: Moves,
}

impl Deref for Team {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

impl DerefMut for Team {
    fn deref_mut(&mut self) -> &mut Fleet {
        &mut self.fleet
    }
}

impl Team {
    async fn on(layout: impl Into<Layout>) -> Self {
        let moves = Moves::default();
        let left = moves.clone();
        let script = move |request: &Request| {
            let mut left = left.lock().unwrap();
            if request.tools().contains(&"submit_verdict") {
                return debaters::agreeable(request);
            }
            if request.tools().contains(&"submit_ballot") {
                let risk = json!({"title": "the-risk", "severity": 3, "likelihood": 2, "reversible": true, "mitigation": "m"});
                return debaters::submit(request, json!({"supports": [1], "risks": [risk]}));
            }
            let (stage, prompt) = (stage_of(request), request.prompt());
            if let Some(moves) = left.get(&format!("each {stage}")) {
                return moves[request.results().len().min(moves.len() - 1)].onto(Reply::default());
            }
            let is_cued = |key: &&String| {
                key.strip_prefix("where ")
                    .is_some_and(|cue| prompt.contains(cue))
            };
            let key = left.keys().find(is_cued).cloned().unwrap_or(stage.into());
            let moves = left.get_mut(&key).unwrap();
            if moves.len() > 1 {
                moves.remove(0)
            } else {
                moves[0].clone()
            }
            .onto(Reply::default())
        };
        let team = Self {
            fleet: Fleet::prepare(layout, script).await,
            moves,
        };
        team.home.append(&format!(
            "project = 'app'\n[projects.app]\npath = {PROJECT:?}\nverify = 'sh tests/add.sh'"
        ));
        team.home.write(&format!("{PROJECT}/tests/add.sh"), TEST);
        team.git(&["init", "-q", "-b", "main"]);
        team.commit("add.sh", BROKEN);
        team.does("order", [order()])
            .does("design", [design()])
            .does("work", [fix(), submit()])
            .does("review", [pass()]);
        team.does("ruling", [ruling("accept")])
            .does("complete", [complete("the-result")])
            .does("chat", [Move::Say("(pass)")]);
        team
    }

    async fn new() -> Self {
        Self::on(Platform::Feishu).await
    }

    async fn on_sqlite() -> Self {
        Self::on(Layout {
            sqlite: true,
            ..Platform::Feishu.into()
        })
        .await
    }

    fn does(&self, stage: &str, moves: impl Into<Vec<Move>>) -> &Self {
        self.moves
            .lock()
            .unwrap()
            .insert(stage.into(), moves.into());
        self
    }

    /// From their start in each context, for tasks that run side by side.
    fn does_in_each(&self, stage: &str, moves: impl Into<Vec<Move>>) -> &Self {
        self.does(&format!("each {stage}"), moves)
    }

    /// For the stage whose prompt holds `cue`.
    fn does_where(&self, cue: &str, moves: impl Into<Vec<Move>>) -> &Self {
        self.does(&format!("where {cue}"), moves)
    }

    fn set(&self, line: &str) {
        self.home.set("[projects.app]", line);
    }

    fn in_sandbox(&self, kind: &str) {
        let old = self
            .home
            .read("fleet.toml")
            .lines()
            .find(|line| line.starts_with("sandbox"))
            .unwrap()
            .to_owned();
        self.home.replace(&old, &format!("sandbox = '{kind}'"));
    }

    /// Starts the gateway and a task.
    async fn begin(&mut self) {
        self.connect().await;
        self.chat.say("/task make it add").await;
    }

    fn project(&self) -> PathBuf {
        self.home.path().join(PROJECT)
    }

    #[track_caller]
    fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.current_dir(self.project())
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        let output = git
            .args([
                "-c",
                "user.name=Lena",
                "-c",
                "user.email=lena@example.invalid",
            ])
            .args(arguments)
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "git {arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }

    /// Git fails to list them just while one is being added or removed.
    fn worktrees(&self) -> String {
        let list = || {
            Command::new("git")
                .current_dir(self.project())
                .args(["worktree", "list"])
                .output()
                .unwrap()
        };
        let listed = std::iter::repeat_with(list)
            .take(20)
            .find(|output| output.status.success());
        String::from_utf8(listed.unwrap().stdout).unwrap()
    }

    fn edit(&self, path: &str, text: &str) {
        self.home.write(&format!("{PROJECT}/{path}"), text);
    }

    fn commit(&self, path: &str, text: &str) {
        self.edit(path, text);
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", "By a person"]);
    }

    fn asked(&self, stage: &str) -> Vec<Request> {
        self.model
            .requests()
            .into_iter()
            .filter(|request| stage_of(request) == stage)
            .collect()
    }

    /// Waits for a stage's request, counted from 0.
    async fn reaches(&self, stage: &str, nth: usize) -> Request {
        self.model
            .request_where(stage, nth, |request| stage_of(request) == stage)
            .await
    }

    fn merges(&self) -> usize {
        self.git(&["log", "--format=%b", "main"])
            .matches("Botfleet-Task")
            .count()
    }

    /// The next new card that needs a person.
    async fn calls_after(&self, earlier: u64) -> Post {
        let calls = |post: &Post| {
            ["DONE", "BLOCKED", "UNVERIFIED"]
                .iter()
                .any(|word| post.shows(word))
                || post.button("Allow").is_some()
        };
        self.chat
            .post_where("a call for a person", |post| {
                post.number > earlier && calls(post)
            })
            .await
    }

    async fn is_done_after(&self, earlier: u64) -> Post {
        let card = self.calls_after(earlier).await;
        card.assert_shows(&["DONE", "Merged into main"]);
        assert!(self.git(&["show", "main:add.sh"]).contains(FIXED.trim()));
        card
    }

    async fn is_done(&self) -> Post {
        self.is_done_after(0).await
    }

    /// Expects that the task stops for a person, with nothing merged.
    async fn stops_with(&self, needles: &[&str]) -> Post {
        let card = self.calls_after(0).await;
        card.assert_shows(needles);
        assert_eq!(self.merges(), 0);
        card
    }

    async fn task(&self, id: u64) -> Value {
        serde_json::from_str(
            &self
                .cli(&["task", "show", &id.to_string(), "--json"])
                .await
                .unwrap(),
        )
        .unwrap()
    }

    /// The file in the worktree of the only task.
    fn in_worktree(&self, path: &str) -> PathBuf {
        self.home
            .path()
            .join("data/work/task")
            .read_dir()
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path()
            .join("tree")
            .join(path)
    }
}
