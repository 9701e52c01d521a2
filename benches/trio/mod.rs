//! Honest scripted bots that answer at once, and take `trio` tasks on a real project.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Fleet, LEAD, Platform, Post, Reply, Request, within};

/// Long enough for a cold build of a real project.
const MAX_WAIT: Duration = Duration::from_hours(2);

/// A task that asks its lead more often than this is cancelled.
const MAX_QUESTIONS: usize = 10;

/// A project's settings of the same names in `fleet.toml`.
pub struct Checks {
    pub setup: Vec<String>,
    pub verify: Vec<String>,
    pub keep: Vec<String>,
}

/// What the bots do in one task.
#[derive(Default)]
pub struct Assignment {
    pub title: String,
    /// The shell command with which the coder makes the change.
    pub edit: String,
    /// The reviewer's commands. The first fails without the change.
    pub cases: [String; 2],
}

/// What became of a task.
pub struct Outcome {
    /// The card with which it ended or blocked.
    pub last_card: String,
    pub is_done: bool,
    /// The cards that asked a lead.
    pub questions: Vec<String>,
    /// Each time that a stage was asked again after submitting: the stage, and what was new.
    pub returns: Vec<(&'static str, String)>,
    pub elapsed: Duration,
    /// What the gateway logged meanwhile.
    pub log: String,
}

/// The scripted model's state during one task.
#[derive(Default)]
struct Bots {
    assignment: Assignment,
    has_edited: bool,
    /// The stages that have submitted, each with the prompt that it had then.
    submitted: Vec<(&'static str, String)>,
    returns: Vec<(&'static str, String)>,
}

impl Bots {
    fn reply_to(&mut self, request: &Request) -> Reply {
        let Some(stage) = stage_of(request) else {
            return Reply::text("(pass)");
        };
        if stage == "work" && !self.has_edited {
            self.has_edited = true;
            return Reply::run(&self.assignment.edit);
        }

        match self.submitted.iter().find(|(name, _)| *name == stage) {
            Some((_, first_prompt)) => {
                let news = new_lines(first_prompt, &request.new_input());
                self.returns.push((stage, news));
            }
            None => self.submitted.push((stage, request.prompt())),
        }
        Reply::call(&format!("submit_{stage}"), self.submission(stage))
    }

    fn submission(&self, stage: &str) -> Value {
        let Assignment { title, cases, .. } = &self.assignment;
        match stage {
            "order" => json!({"title": title, "goal": title, "acceptance": ["It is made."]}),
            "design" => json!({"summary": title, "files": ["**"]}),
            "work" => json!({"summary": title}),
            "review" => json!({
                "verdict": "pass",
                "findings": [],
                "normal": "It does what was ordered.",
                "abnormal": "Bad input is handled as before.",
                "extreme": "Large input is handled as before.",
                "falsification": [
                    {"case": "The change is missing", "command": cases[0]},
                    {"case": "Something else is damaged", "command": cases[1]},
                ],
            }),
            _ => json!({"decision": "accept", "reason": "The review passed."}),
        }
    }
}

/// The stage that a request belongs to, judged by the tool that it offers for finishing.
fn stage_of(request: &Request) -> Option<&'static str> {
    let tools = request.tools();
    ["order", "design", "work", "review", "ruling"]
        .into_iter()
        .find(|stage| tools.contains(&format!("submit_{stage}").as_str()))
}

/// The lines of `new` that `old` does not have.
fn new_lines(old: &str, new: &str) -> String {
    let old_lines: Vec<_> = old.lines().collect();
    let mut lines: Vec<_> = new.lines().collect();
    lines.retain(|line| !old_lines.contains(line));
    lines.join("\n")
}

/// A fleet with one project, whose repository starts empty.
pub struct Trio {
    pub fleet: Fleet,
    bots: Arc<Mutex<Bots>>,
    task_count: usize,
}

impl Trio {
    /// Prepares everything but the gateway, which needs a commit in the project first.
    pub async fn prepare(checks: &Checks) -> Self {
        let bots = Arc::new(Mutex::new(Bots::default()));
        let shared = bots.clone();
        let script = move |request: &Request| shared.lock().unwrap().reply_to(request);
        let mut fleet = Fleet::prepare(Platform::Feishu, script).await;

        // The toolchains and the registries' mirrors are found as they are for a user.
        fleet.env = std::env::vars()
            .filter(|(name, _)| !name.starts_with("BOTFLEET"))
            .map(|(name, value)| (&*name.leak(), value))
            .collect();
        if std::env::var_os("BOTFLEET_TEST_SANDBOX").is_none() {
            fleet
                .home
                .replace("sandbox = \"off\"", "sandbox = \"auto\"");
        }

        let mut settings = String::from("project = 'app'\n[projects.app]\npath = 'app'\n");
        let Checks {
            setup,
            verify,
            keep,
        } = checks;
        for (key, values) in [("setup", setup), ("verify", verify), ("keep", keep)] {
            if !values.is_empty() {
                settings += &format!("{key} = {}\n", toml::Value::from(values.clone()));
            }
        }
        fleet.home.append(&settings);
        git(fleet.home.path(), &["init", "-q", "-b", "main", "app"]);

        Self {
            fleet,
            bots,
            task_count: 0,
        }
    }

    pub fn project(&self) -> PathBuf {
        self.fleet.home.path().join("app")
    }

    /// Takes a task to its end. The lead allows what is asked, and cancels a task that blocks.
    pub async fn run_task(&mut self, assignment: Assignment) -> Outcome {
        self.task_count += 1;
        let id = self.task_count;
        *self.bots.lock().unwrap() = Bots {
            assignment,
            ..Bots::default()
        };
        let log_start = self.log().len();
        let chat = &self.fleet.chat;

        let started = Instant::now();
        let asked = chat.say("/task make the next change").await.number;
        let mut card = self.next_stop(id, asked).await;
        let mut questions = Vec::new();
        while card.button("Allow").is_some() && questions.len() < MAX_QUESTIONS {
            questions.push(card.content.text.clone());
            chat.press(LEAD, &card, "Allow").await;
            card = self.next_stop(id, card.number).await;
        }
        let elapsed = started.elapsed();

        let is_done = card.shows(&format!("DONE #{id}"));
        if !is_done {
            chat.say(format!("/cancel {id}").as_str()).await;
        }
        self.fleet.wait_until_idle().await;

        Outcome {
            last_card: card.content.text,
            is_done,
            questions,
            returns: std::mem::take(&mut self.bots.lock().unwrap().returns),
            elapsed,
            log: self.log().split_off(log_start),
        }
    }

    /// Waits for a card, newer than post number `earlier`, with which the task ends, blocks or
    /// asks a lead.
    async fn next_stop(&self, id: usize, earlier: u64) -> Post {
        let endings = ["DONE", "BLOCKED", "UNVERIFIED"].map(|state| format!("{state} #{id}"));
        let is_stop = |post: &&Post| {
            let is_ending = endings.iter().any(|ending| post.shows(ending));
            post.number > earlier && (is_ending || post.button("Allow").is_some())
        };
        let state = &self.fleet.chat.state;
        let stop = state.when(|state| state.posts.iter().find(is_stop).cloned());
        within(MAX_WAIT, "the task to stop", stop).await
    }

    fn log(&self) -> String {
        self.fleet.gateway().process.stderr.text()
    }
}

/// Runs git without the user's settings, and returns what it printed.
#[track_caller]
pub fn git(folder: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new("git");
    command
        .current_dir(folder)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .args(["-c", "user.name=Lena"])
        .args(["-c", "user.email=lena@example.invalid"])
        .args(arguments);
    output_of(&mut command)
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}:\n{printed}{errors}");
    printed.trim_end().into()
}
