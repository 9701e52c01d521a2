//! The scripts at the edges: a model that talks too much, a command, and a task's stages.

use std::cell::RefCell;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::checks::{Record, Words};
use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{AgentMode, Arguments, Plan, Planned, Tool, ToolEffect, Toolbox};
use crate::base::fake::{one_of, percent_chance, random_below, sleep_up_to_ms};
use crate::base::random;
use crate::base::time::Timestamp;
use crate::config::workflow::SubmissionKind;
use crate::config::{Profile, Room, TRIO};
use crate::model::{
    AssistantMessage, Completion, Error, Message, ModelErrorKind, Request, ToolCall,
};
use crate::team::board::Task;
use crate::team::workflow::tests::event;
use crate::team::workflow::{Event, Step};

thread_local!(pub static RECORD: RefCell<Record> = RefCell::default());
tokio::task_local! {
    /// The cause and the bot of the turn that a job is.
    pub static TURN: (String, String);
}

fn note_a_start() {
    RECORD.with_borrow_mut(|record| record.starts.push(Timestamp::now()));
}

fn words(is_hand_off: bool) -> String {
    let (mark, (cause, bot)) = (random::id(), TURN.get());
    RECORD.with_borrow_mut(|record| {
        record.words.push(Words {
            mark: mark.clone(),
            cause,
            bot,
            is_hand_off,
        })
    });
    mark
}

pub fn model(request: &Request) -> BoxFuture<'static, Result<Completion, Error>> {
    note_a_start();
    RECORD.with_borrow_mut(|Record { said, heard, .. }| {
        let holds = |words: &str| {
            request
                .messages
                .iter()
                .any(|it| matches!(it, Message::User { text, .. } if text.contains(words)))
        };
        let read = said
            .iter()
            .filter(|said| said.text.rsplit(' ').next().is_some_and(holds));
        heard.extend(read.map(|said| (said.id.clone(), TURN.get().0)));
    });
    let call = |name: &str, arguments: Value| AssistantMessage {
        calls: vec![ToolCall::new(
            random::id(),
            name.into(),
            arguments.to_string(),
        )],
        ..AssistantMessage::default()
    };
    let say = |text: String| AssistantMessage {
        text,
        ..AssistantMessage::default()
    };
    let has_acted = matches!(request.messages.last(), Some(Message::ToolResult { .. }));
    let answer = match random_below(if has_acted { 14 } else { 20 }) {
        0 => Err(Error::new(ModelErrorKind::Unavailable, "it is down")),
        1 => Ok(say("(pass)".into())),
        2..8 => Ok(say(words(false))),
        8..13 => Ok(say(format!("{} @{}", words(false), one_of(&TRIO)))),
        13..17 => Ok(call("deploy", json!({"command": random::id()}))),
        _ => Ok(call(
            "message_agent",
            json!({"target": one_of(&TRIO), "message": words(true)}),
        )),
    };
    Box::pin(async {
        sleep_up_to_ms(if percent_chance(15) { 3000 } else { 400 }).await;
        answer.map(|message| Completion {
            message: AssistantMessage {
                model: "default".into(),
                ..message
            },
            cut_off: false,
        })
    })
}

/// Has an effect outside.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Deploy {
    command: String,
}

impl Arguments for Deploy {
    const NAME: &str = "deploy";
    const EFFECT: ToolEffect = ToolEffect::Acts;

    async fn plan<'a>(self, _: &'a Agent<'a>) -> Planned<'a> {
        Ok(Plan::outside(
            ToolAction::External { destructive: false },
            String::new(),
            async {
                note_a_start();
                RECORD.with_borrow_mut(|record| record.commands.push(self.command));
                sleep_up_to_ms(800).await;
                Ok("Done.".into())
            },
        ))
    }
}

pub struct Kit(pub Vec<Arc<dyn Tool>>);

impl Toolbox for Kit {
    fn tools_for<'a>(
        &'a self,
        _: &'a Profile,
        _: &'a Room,
        _: AgentMode,
    ) -> BoxFuture<'a, Vec<Arc<dyn Tool>>> {
        Box::pin(std::future::ready(self.0.clone()))
    }
}

pub fn step(task: Task) -> BoxFuture<'static, Event> {
    note_a_start();
    Box::pin(async move {
        sleep_up_to_ms(300).await;
        let change = || {
            (
                task.id,
                task.run
                    .work
                    .change
                    .as_ref()
                    .map(|change| change.commit.clone())
                    .unwrap_or_default(),
            )
        };
        let word = match task.run.step() {
            Step::Prepare => "prepared",
            Step::Turn(turn) => match turn.submission_kind {
                SubmissionKind::Order => "trivial",
                SubmissionKind::Design => "design",
                SubmissionKind::Work => "work",
                SubmissionKind::Review => one_of(&["pass", "pass", "pass", "fail"]),
                _ => "accept",
            },
            Step::Verify if percent_chance(75) => {
                RECORD.with_borrow_mut(|record| record.green.insert(change()));
                "green"
            }
            Step::Verify => "red",
            Step::Cases(_) => "hold",
            Step::Merge(None) => one_of(&["land", "land", "land", "conflict"]),
            Step::Merge(Some(_)) => {
                RECORD.with_borrow_mut(|record| record.merges.push(change()));
                "landed"
            }
            other => panic!("the trio has no step {other:?}"),
        };
        event(&task.run, word)
    })
}
