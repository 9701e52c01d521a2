//! The scripts at the simulation's edges: a talkative model, a tool that runs a command, and the
//! steps of a task. Each records what it does in the trace.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::trace::{ModelReply, TRACE};
use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{AgentMode, Plan, PlanResult, Tool, ToolArguments, ToolEffect, Toolbox};
use crate::base::fake::{one_of, percent_chance, random_below, sleep_up_to_ms};
use crate::base::random;
use crate::base::time::Timestamp;
use crate::config::workflow::SubmissionKind;
use crate::config::{Config, Profile, Room, TRIO, TaskId};
use crate::model::{
    AssistantMessage, Completion, Error, Message, ModelErrorKind, Request, ToolCall,
};
use crate::team::board::Task;
use crate::team::workflow::tests::event;
use crate::team::workflow::{Event, Step};

/// The turn that a job performs. Both fields are empty if the job is not a turn.
#[derive(Clone)]
pub struct CurrentTurn {
    pub trigger: String,
    pub bot: String,
}

tokio::task_local! {
    pub static CURRENT_TURN: CurrentTurn;
}

fn record_start() {
    TRACE.with_borrow_mut(|trace| trace.start_times.push(Timestamp::now()));
}

/// Answers a model call at random, and after a random delay.
pub fn answer_model_call(request: &Request) -> BoxFuture<'static, Result<Completion, Error>> {
    record_start();
    record_reads(request);
    let answer = random_answer(request);
    Box::pin(async {
        let is_slow = percent_chance(15);
        sleep_up_to_ms(if is_slow { 3000 } else { 400 }).await;
        let message = AssistantMessage {
            model: "default".into(),
            ..answer?
        };
        Ok(Completion {
            message,
            cut_off: false,
        })
    })
}

/// Records which of people's messages are in the request. Each is known by its last word.
fn record_reads(request: &Request) {
    let is_in_request = |word: &str| {
        request
            .messages
            .iter()
            .any(|message| matches!(message, Message::User { text, .. } if text.contains(word)))
    };
    TRACE.with_borrow_mut(|trace| {
        for message in &trace.user_messages {
            let last_word = message.text.rsplit(' ').next();
            if last_word.is_some_and(is_in_request) {
                let trigger = CURRENT_TURN.get().trigger;
                trace.reads.insert((message.id.clone(), trigger));
            }
        }
    });
}

fn random_answer(request: &Request) -> Result<AssistantMessage, Error> {
    // After one tool call another is less likely, so that turns end.
    let has_called_tool = matches!(request.messages.last(), Some(Message::ToolResult { .. }));
    let choices = if has_called_tool { 14 } else { 20 };
    let answer = match random_below(choices) {
        0 => return Err(Error::new(ModelErrorKind::Unavailable, "it is down")),
        1 => text_answer("(pass)".into()),
        2..8 => text_answer(new_reply(false)),
        8..13 => {
            let reply = new_reply(false);
            let mentioned = one_of(&TRIO);
            text_answer(format!("{reply} @{mentioned}"))
        }
        13..17 => tool_call_answer("deploy", json!({"command": random::id()})),
        _ => {
            let target = one_of(&TRIO);
            let message = new_reply(true);
            tool_call_answer(
                "message_agent",
                json!({"target": target, "message": message}),
            )
        }
    };
    Ok(answer)
}

/// Records a reply of the current turn, and returns its text.
fn new_reply(is_hand_off: bool) -> String {
    let marker = random::id();
    let CurrentTurn { trigger, bot } = CURRENT_TURN.get();
    let reply = ModelReply {
        marker: marker.clone(),
        trigger,
        bot,
        is_hand_off,
    };
    TRACE.with_borrow_mut(|trace| trace.replies.push(reply));
    marker
}

fn text_answer(text: String) -> AssistantMessage {
    AssistantMessage {
        text,
        ..AssistantMessage::default()
    }
}

fn tool_call_answer(name: &str, arguments: Value) -> AssistantMessage {
    let call = ToolCall::new(random::id(), name.into(), arguments.to_string());
    AssistantMessage {
        calls: vec![call],
        ..AssistantMessage::default()
    }
}

/// Has an effect outside.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Deploy {
    command: String,
}

impl ToolArguments for Deploy {
    const NAME: &str = "deploy";
    const EFFECT: ToolEffect = ToolEffect::Acts;

    async fn plan<'a>(self, _: &'a Agent<'a>) -> PlanResult<'a> {
        let action = ToolAction::External { destructive: false };
        let run = async {
            record_start();
            TRACE.with_borrow_mut(|trace| trace.commands.push(self.command));
            sleep_up_to_ms(800).await;
            Ok("Done.".into())
        };
        Ok(Plan::outside(action, String::new(), run))
    }
}

/// Offers the same tools to every bot.
pub struct FixedToolbox(pub Vec<Arc<dyn Tool>>);

impl Toolbox for FixedToolbox {
    fn tools_for<'a>(
        &'a self,
        _: &'a Config,
        _: &'a Profile,
        _: &'a Room,
        _: AgentMode,
    ) -> BoxFuture<'a, Vec<Arc<dyn Tool>>> {
        Box::pin(std::future::ready(self.0.clone()))
    }
}

/// Performs a task's next step, with a random result and after a random delay.
pub fn perform_step(task: Task) -> BoxFuture<'static, Event> {
    record_start();
    Box::pin(async move {
        sleep_up_to_ms(300).await;
        event(&task.run, random_step_result(&task))
    })
}

/// The word for the step's result, as [`event`] understands it.
fn random_step_result(task: &Task) -> &'static str {
    match task.run.step() {
        Step::Prepare => "prepared",
        Step::BotStage(stage) => match stage.submission_kind {
            SubmissionKind::Order => "trivial",
            SubmissionKind::Design => "design",
            SubmissionKind::Work => "work",
            SubmissionKind::Review => one_of::<&str>(&["pass", "pass", "pass", "fail"]),
            _ => "accept",
        },
        Step::Verify => {
            let word: &str =
                one_of::<&str>(&["green", "green", "pending", "pending", "lose", "red"]);
            if word == "green" {
                record_proof(task);
            }
            word
        }
        Step::Cases(_) if task.run.are_probes_pending() => {
            let word: &str = one_of::<&str>(&["probed", "probed", "unpinned", "blind"]);
            if word != "blind" {
                record_proof(task);
            }
            word
        }
        Step::Cases(_) => one_of::<&str>(&["hold", "hold", "hold", "hold", "idle", "typo"]),
        Step::Merge(None) => one_of::<&str>(&["land", "land", "land", "conflict"]),
        Step::Merge(Some(_)) => {
            TRACE.with_borrow_mut(|trace| trace.merges.push(current_commit(task)));
            "landed"
        }
        other => panic!("the trio has no step {other:?}"),
    }
}

/// No lead answers a task's question here, so only a commit without any loss may be merged.
fn record_proof(task: &Task) {
    TRACE.with_borrow_mut(|trace| trace.verified.insert(current_commit(task)));
}

fn current_commit(task: &Task) -> (TaskId, String) {
    let change = task.run.work.change.as_ref();
    let commit = change.map(|change| change.commit.clone());
    (task.id, commit.unwrap_or_default())
}
