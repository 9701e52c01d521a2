//! The fixture of the board's tests: a fleet of scripted bots, and the git repository they work on.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::actions::{Action, complete, design, fix, order, pass, ruling, submit};
use super::{BROKEN, FIXED, PROJECT, TEST};
use crate::support::{Fleet, Gate, Layout, Platform, Post, Reply, Request, debaters};

/// The stage that a request belongs to, judged by the tool that it offers for finishing.
pub fn stage_of(request: &Request) -> &'static str {
    let tools = request.tools();
    for stage in ["order", "design", "work", "review", "ruling", "complete"] {
        let suffix = format!("_{stage}");
        if tools.iter().any(|tool| tool.ends_with(&suffix)) {
            return stage;
        }
    }
    "chat"
}

/// The path of the first entry of a folder that is expected to have only one.
pub fn first_entry(folder: &Path) -> PathBuf {
    let mut entries = folder.read_dir().unwrap();
    entries.next().unwrap().unwrap().path()
}

/// What the bots will do. The last action of each list repeats for ever.
#[derive(Default)]
struct Scripts {
    /// By stage. Each context goes through the list from its start. These come first.
    per_context: HashMap<String, Vec<Action>>,
    /// By a text that the prompt holds. Each request uses up one action.
    by_prompt: HashMap<String, Vec<Action>>,
    /// By stage. Each request uses up one action. These come last.
    by_stage: HashMap<String, Vec<Action>>,
}

impl Scripts {
    fn reply_to(&mut self, request: &Request) -> Reply {
        if request.tools().contains(&"submit_verdict") {
            return debaters::agreeable(request);
        }
        if request.tools().contains(&"submit_ballot") {
            let risk = json!({
                "title": "the-risk",
                "severity": 3,
                "likelihood": 2,
                "reversible": true,
                "mitigation": "m",
            });
            return debaters::submit(request, json!({"supports": [1], "risks": [risk]}));
        }
        self.next_action(request).add_to(Reply::default())
    }

    fn next_action(&mut self, request: &Request) -> Action {
        let stage = stage_of(request);
        if let Some(actions) = self.per_context.get(stage) {
            let index = request.results().len().min(actions.len() - 1);
            return actions[index].clone();
        }

        let prompt = request.prompt();
        let mut by_prompt = self.by_prompt.iter_mut();
        let actions = match by_prompt.find(|(text, _)| prompt.contains(text.as_str())) {
            Some((_, actions)) => actions,
            None => self.by_stage.get_mut(stage).unwrap(),
        };
        if actions.len() > 1 {
            actions.remove(0)
        } else {
            actions[0].clone()
        }
    }
}

/// A fleet with a project, and bots that are honest unless a test scripts them otherwise.
pub struct Team {
    fleet: Fleet,
    scripts: Arc<Mutex<Scripts>>,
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

/// Setting a test up.
impl Team {
    /// Prepares everything but the gateway, which the test starts.
    pub async fn on(layout: impl Into<Layout>) -> Self {
        let scripts = Arc::new(Mutex::new(Scripts::default()));
        let shared = scripts.clone();
        let script = move |request: &Request| shared.lock().unwrap().reply_to(request);
        let fleet = Fleet::prepare(layout, script).await;
        let team = Self { fleet, scripts };

        team.home.append(&format!(
            "project = 'app'\n[projects.app]\npath = {PROJECT:?}\nverify = 'sh tests/add.sh'"
        ));
        team.home.write(&format!("{PROJECT}/tests/add.sh"), TEST);
        team.git(&["init", "-q", "-b", "main"]);
        team.commit("add.sh", BROKEN);

        team.script("order", [order()]);
        team.script("design", [design()]);
        team.script("work", [fix(), submit()]);
        team.script("review", [pass()]);
        team.script("ruling", [ruling("accept")]);
        team.script("complete", [complete("the-result")]);
        team.script("chat", [Action::Say("(pass)")]);
        team
    }

    pub async fn new() -> Self {
        Self::on(Platform::Feishu).await
    }

    pub async fn on_sqlite() -> Self {
        let layout = Layout {
            sqlite: true,
            ..Platform::Feishu.into()
        };
        Self::on(layout).await
    }

    /// Sets the answers to a stage's requests, one action for each. The last one repeats.
    pub fn script(&self, stage: &str, actions: impl Into<Vec<Action>>) {
        let mut scripts = self.scripts.lock().unwrap();
        scripts.by_stage.insert(stage.into(), actions.into());
    }

    /// Like `script`, but each context starts at the first action. For tasks that run side by side.
    pub fn script_each_context(&self, stage: &str, actions: impl Into<Vec<Action>>) {
        let mut scripts = self.scripts.lock().unwrap();
        scripts.per_context.insert(stage.into(), actions.into());
    }

    /// Like `script`, for the stage whose prompt holds `text`.
    pub fn script_for_prompt(&self, text: &str, actions: impl Into<Vec<Action>>) {
        let mut scripts = self.scripts.lock().unwrap();
        scripts.by_prompt.insert(text.into(), actions.into());
    }

    /// Adds a line to the project's table in `fleet.toml`.
    pub fn set_project(&self, line: &str) {
        self.home.set("[projects.app]", line);
    }

    pub fn use_sandbox(&self, kind: &str) {
        let config = self.home.read("fleet.toml");
        let old = config.lines().find(|line| line.starts_with("sandbox"));
        self.home
            .replace(old.unwrap(), &format!("sandbox = '{kind}'"));
    }

    /// Lets commands find the toolchains and the registries' mirrors, as they do for a user.
    pub fn use_machine_environment(&mut self) {
        self.use_sandbox("auto");
        self.env = std::env::vars()
            .filter(|(name, _)| !name.starts_with("BOTFLEET"))
            .map(|(name, value)| (&*name.leak(), value))
            .collect();
    }

    /// Starts the gateway and a task.
    pub async fn start_task(&mut self) {
        self.connect().await;
        self.chat.say("/task make it add").await;
    }

    /// Starts the gateway and a task, and holds the task's ruling back while `meanwhile` runs.
    pub async fn start_task_and_before_ruling(&mut self, meanwhile: impl FnOnce(&Team)) {
        let gate = Gate::default();
        self.script("ruling", [ruling("accept").after(&gate)]);
        self.start_task().await;
        self.wait_for_request("ruling", 0).await;
        meanwhile(self);
        gate.open();
    }
}

/// The project's repository, as a person uses it.
impl Team {
    pub fn project(&self) -> PathBuf {
        self.home.path().join(PROJECT)
    }

    /// Runs git in the project, and returns what it printed.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let mut errors = String::new();
        for _ in 0..100 {
            let output = Command::new("git")
                .current_dir(self.project())
                .env("GIT_CONFIG_GLOBAL", "/dev/null")
                .args(["-c", "user.name=Lena"])
                .args(["-c", "user.email=lena@example.invalid"])
                .args(arguments)
                .output()
                .unwrap();
            if output.status.success() {
                return String::from_utf8(output.stdout).unwrap().trim_end().into();
            }
            errors = String::from_utf8_lossy(&output.stderr).into();
            // Git fails while the gateway adds or removes a worktree.
            if !errors.contains("worktrees/") {
                break;
            }
        }
        panic!("git {arguments:?}: {errors}");
    }

    pub fn set_git_config(&self, settings: &[(&str, &str)]) {
        for (key, value) in settings {
            self.git(&["config", key, value]);
        }
    }

    /// Writes a file in the project's checkout.
    pub fn edit(&self, path: &str, text: &str) {
        self.home.write(&format!("{PROJECT}/{path}"), text);
    }

    /// Writes a file, and commits it with all other changes.
    pub fn commit(&self, path: &str, text: &str) {
        self.edit(path, text);
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", "By a person"]);
    }

    /// What the last commit of `main` changed.
    pub fn last_change(&self) -> String {
        self.git(&["diff", "--name-status", "main~", "main"])
    }

    /// How many tasks have been merged into `main`.
    pub fn merge_count(&self) -> usize {
        let messages = self.git(&["log", "--format=%b", "main"]);
        messages.matches("Botfleet-Task").count()
    }

    pub fn worktrees(&self) -> String {
        self.git(&["worktree", "list"])
    }

    /// The path of a file in the worktree of the only task.
    pub fn worktree_path(&self, path: &str) -> PathBuf {
        let task_folder = first_entry(&self.home.path().join("data/work/task"));
        task_folder.join("tree").join(path)
    }
}

/// Watching a task.
impl Team {
    /// The model's requests so far in a stage.
    pub fn requests(&self, stage: &str) -> Vec<Request> {
        let mut requests = self.model.requests();
        requests.retain(|request| stage_of(request) == stage);
        requests
    }

    /// Waits for a stage's request, counted from 0.
    pub async fn wait_for_request(&self, stage: &str, nth: usize) -> Request {
        self.model
            .request_where(stage, nth, |request| stage_of(request) == stage)
            .await
    }

    /// The last tool result in a stage's request, counted from 0.
    pub fn last_result(&self, stage: &str, nth: usize) -> String {
        let request = &self.requests(stage)[nth];
        request.results().last().copied().unwrap_or_default().into()
    }

    /// Waits for a card, newer than post number `earlier`, with which a task ends, blocks or asks
    /// for approval.
    pub async fn next_stop_after(&self, earlier: u64) -> Post {
        let is_stop = |post: &Post| {
            let states = ["DONE", "BLOCKED", "UNVERIFIED"];
            states.iter().any(|state| post.shows(state)) || post.button("Allow").is_some()
        };
        self.chat
            .post_where("a call for a person", |post| {
                post.number > earlier && is_stop(post)
            })
            .await
    }

    /// Expects that the next stop after post number `earlier` is the merge of the fix.
    pub async fn expect_merge_after(&self, earlier: u64) -> Post {
        let card = self.next_stop_after(earlier).await;
        card.assert_shows(&["DONE", "Merged into main"]);
        assert!(self.git(&["show", "main:add.sh"]).contains(FIXED.trim()));
        card
    }

    /// Expects that the task merges the fix without stopping for a person.
    pub async fn expect_merge(&self) -> Post {
        self.expect_merge_after(0).await
    }

    /// Expects that the task stops for a person with nothing merged. The card shows `needles`.
    pub async fn expect_stop(&self, needles: &[&str]) -> Post {
        let card = self.next_stop_after(0).await;
        card.assert_shows(needles);
        assert_eq!(self.merge_count(), 0);
        card
    }

    /// The task as `task show --json` prints it.
    pub async fn task(&self, id: u64) -> Value {
        let shown = self.cli(&["task", "show", &id.to_string(), "--json"]).await;
        serde_json::from_str(&shown.unwrap()).unwrap()
    }
}
