//! What the scripted edges saw during one run of the simulation.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::base::time::Timestamp;
use crate::chat::fake::FakeMessage;
use crate::config::TaskId;

thread_local! {
    /// The trace of the run on this thread.
    pub static TRACE: RefCell<Trace> = RefCell::default();
}

/// Everything that the checks need to know about one run.
#[derive(Debug, Default)]
pub struct Trace {
    pub user_messages: Vec<UserMessage>,
    pub replies: Vec<ModelReply>,
    /// What the platform shows at the end.
    pub posts: Vec<FakeMessage>,
    /// The id of each message that a model has read, with the trigger of the turn that read it.
    pub reads: BTreeSet<(String, String)>,
    /// The commands that the `deploy` tool ran. Each is unique.
    pub commands: Vec<String>,
    /// When each model call, command and step of a task began.
    pub start_times: Vec<Timestamp>,
    /// The commits that passed the checks and the probes with no loss, each with its task.
    pub verified: BTreeSet<(TaskId, String)>,
    /// The commits that were merged, each with its task.
    pub merges: Vec<(TaskId, String)>,
    /// The request of each task that people created.
    pub task_requests: Vec<String>,
    /// The queues that never emptied, and the tasks that were left running.
    pub unfinished: Vec<String>,
    pub crashes: usize,
}

/// A message that a person wrote.
#[derive(Debug)]
pub struct UserMessage {
    pub id: String,
    pub chat: String,
    pub text: String,
    pub written_at: Timestamp,
    /// When the gateway first acknowledged it to the platform.
    pub acknowledged_at: Option<Timestamp>,
}

/// A text that a model wrote for the chat.
#[derive(Debug)]
pub struct ModelReply {
    /// A random word in the text, by which it can be found among the posts.
    pub marker: String,
    /// The trigger of the turn in which it was written.
    pub trigger: String,
    pub bot: String,
    pub is_hand_off: bool,
}
