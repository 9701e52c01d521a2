//! What a fake platform knows: its accounts, the messages in both directions, and the faults that a
//! test has injected.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::say::{Attachment, Person, Say};

/// The state of a fake platform, shared by its server and the test.
pub struct PlatformState {
    pub address: String,
    /// The id of the group that the home has as a room.
    pub group: String,
    /// The id that the group had before it became a supergroup.
    pub former_group: Option<String>,
    pub accounts: Vec<Account>,
    pub said: Vec<Said>,
    /// The numbers of people's messages that they have recalled.
    pub recalled: Vec<u64>,
    pub deliveries: Vec<Delivery>,
    pub posts: Vec<Post>,
    pub calls: Vec<RecordedCall>,
    /// Feishu's uploads, each with its account.
    pub uploads: Vec<(usize, Attachment)>,
    pub faults: Vec<Fault>,
    /// Requests that the real service would refuse. Any of them fails the test.
    pub refusals: Vec<String>,
    /// Whether the platform turns away sends that exceed its published rates.
    pub enforces_rates: bool,
    /// Feishu's tokens, each with its account and the moment when it ends.
    pub tokens: Vec<(usize, Instant)>,
    pub token_lifetime: Duration,
    pub ping_seconds: u64,
    /// Feishu's QR codes.
    pub scans: Vec<QrScan>,
    last_number: u64,
}

/// A bot account: a Feishu app or a Telegram bot.
#[derive(Clone, Default)]
pub struct Account {
    /// The bot that it belongs to, or `fleet` if it speaks for all.
    pub name: &'static str,
    /// Sockets or polls so far. Only the latest is given events.
    pub connections: usize,
    /// The number of a connection that stays open but carries nothing.
    pub silent_connection: Option<usize>,
    pub pings: usize,
    /// What Telegram knows of its webhook, or null.
    pub webhook: Value,
    /// Feishu's scopes that are not granted.
    pub missing_scopes: Vec<&'static str>,
    pub is_unpublished: bool,
    /// Telegram's privacy mode.
    pub has_privacy_mode: bool,
    pub is_admin: bool,
    /// It is in no group.
    pub is_in_no_group: bool,
}

impl Account {
    pub fn hear_only_mentions(&mut self) {
        self.missing_scopes = vec!["im:message.group_msg"];
        self.has_privacy_mode = true;
    }
}

/// What became of a QR code for creating a Feishu app.
#[derive(Clone, Copy)]
pub enum QrScan {
    Pending,
    Declined,
    /// Holds the account that was created, and who scanned the code.
    Confirmed(usize, Person),
}

/// A person's message.
pub struct Said {
    pub number: u64,
    pub chat: String,
    pub say: Say,
}

/// One account's copy of an event.
#[derive(Clone)]
pub struct Event {
    pub account: usize,
    pub payload: Value,
    /// How many frames Feishu cuts it into.
    pub frames: usize,
}

/// An event that is queued for an account.
pub struct Delivery {
    pub event: Event,
    /// The number of the connection that it was last sent on.
    pub sent_on: Option<usize>,
    pub ack: Option<Value>,
}

/// An account's message.
#[derive(Clone, Debug)]
pub struct Post {
    pub number: u64,
    pub account: &'static str,
    pub chat: String,
    pub topic: Option<u64>,
    pub reply_to: Option<u64>,
    pub uuid: Option<String>,
    pub sent: Instant,
    /// Empty once the post is deleted.
    pub content: Content,
    /// What it showed before each edit.
    pub earlier: Vec<Content>,
}

/// What a post shows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub form: ContentForm,
    /// What a reader sees.
    pub text: String,
    /// The part of `text` that is shown as code.
    pub code: String,
    pub raw: String,
    pub color: Option<String>,
    pub buttons: Vec<(String, Value)>,
    /// The ids that it notifies.
    pub pings: Vec<String>,
    pub file: Option<Attachment>,
}

impl Content {
    pub fn of_file(file: Attachment) -> Self {
        Self {
            text: format!("<file {}>", file.name.as_deref().unwrap_or("picture")),
            file: Some(file),
            ..Self::default()
        }
    }
}

/// Whether a post is formatted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ContentForm {
    /// A card on Feishu, HTML on Telegram.
    Rich,
    #[default]
    Plain,
}

/// The kinds of call to a platform's API that tests tell apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ApiCall {
    /// Feishu's token, Telegram's `getMe`.
    Login,
    /// Feishu's bootstrap, Telegram's `getUpdates`.
    Connect,
    Send,
    Edit,
    Fetch,
    Members,
    Document,
    AnswerPress,
    /// Any call with a token that has ended.
    Expired,
    Other,
}

/// A call that the gateway made, whether or not it succeeded.
#[derive(Clone, Debug)]
pub struct RecordedCall {
    pub call: ApiCall,
    /// The path and the body.
    pub request: String,
    pub at: Instant,
}

/// What a fault does to the call that it matches.
#[derive(Clone, Debug)]
pub enum FaultEffect {
    Answer(u16, Value),
    /// The connection breaks before the call has any effect.
    HangUp,
    /// The call works, and the connection breaks before its answer.
    LoseAnswer,
    /// The call works at once, and its answer takes this long.
    SlowAnswer(Duration),
}

/// Makes the next matching call fail, once unless told otherwise.
pub struct Fault {
    call: ApiCall,
    effect: FaultEffect,
    needle: String,
    times: usize,
}

impl Fault {
    fn new(call: ApiCall, effect: FaultEffect) -> Self {
        Self {
            call,
            effect,
            needle: String::new(),
            times: 1,
        }
    }

    pub fn answer(call: ApiCall, status: u16, body: Value) -> Self {
        Self::new(call, FaultEffect::Answer(status, body))
    }

    pub fn hang_up(call: ApiCall) -> Self {
        Self::new(call, FaultEffect::HangUp)
    }

    pub fn lose_answer(call: ApiCall) -> Self {
        Self::new(call, FaultEffect::LoseAnswer)
    }

    pub fn slow_answer(call: ApiCall) -> Self {
        Self::new(call, FaultEffect::SlowAnswer(Duration::from_millis(300)))
    }

    /// Limits the fault to requests whose path or body contains `needle`.
    pub fn containing(self, needle: &str) -> Self {
        Self {
            needle: needle.into(),
            ..self
        }
    }

    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }
}

impl PlatformState {
    pub fn new(address: String, group: &str, accounts: &[&'static str]) -> Self {
        Self {
            address,
            group: group.into(),
            former_group: None,
            accounts: accounts
                .iter()
                .map(|&name| Account {
                    name,
                    ..Account::default()
                })
                .collect(),
            said: Vec::new(),
            recalled: Vec::new(),
            deliveries: Vec::new(),
            posts: Vec::new(),
            calls: Vec::new(),
            uploads: Vec::new(),
            faults: Vec::new(),
            refusals: Vec::new(),
            enforces_rates: true,
            tokens: Vec::new(),
            token_lifetime: Duration::from_hours(2),
            ping_seconds: 60,
            scans: Vec::new(),
            last_number: 100,
        }
    }

    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn account_named(&self, name: &str) -> Option<usize> {
        self.accounts
            .iter()
            .position(|account| account.name == name)
    }

    pub fn said(&self, number: u64) -> Option<&Said> {
        self.said.iter().find(|said| said.number == number)
    }

    pub fn post(&self, number: u64) -> Option<&Post> {
        self.posts.iter().find(|post| post.number == number)
    }

    /// The chat and topic of anyone's message.
    pub fn place_of(&self, number: u64) -> Option<(String, Option<u64>)> {
        if let Some(said) = self.said(number) {
            return Some((said.chat.clone(), said.say.topic()));
        }
        let post = self.post(number)?;
        Some((post.chat.clone(), post.topic))
    }

    /// Records a call, and returns the effect of the first fault that matches it.
    pub fn record_call(&mut self, call: ApiCall, request: String) -> Option<FaultEffect> {
        let matches = |fault: &&mut Fault| {
            fault.call == call && fault.times > 0 && request.contains(&fault.needle)
        };
        let mut effect = None;
        if let Some(fault) = self.faults.iter_mut().find(matches) {
            fault.times -= 1;
            effect = Some(fault.effect.clone());
        }
        self.calls.push(RecordedCall {
            call,
            request,
            at: Instant::now(),
        });
        effect
    }

    pub fn publish(
        &mut self,
        account: usize,
        (chat, topic): (String, Option<u64>),
        reply_to: Option<u64>,
        content: Content,
    ) -> &mut Post {
        let number = self.next_number();
        let account = self.accounts[account].name;
        let sent = Instant::now();
        self.posts.push_mut(Post {
            number,
            account,
            chat,
            topic,
            reply_to,
            uuid: None,
            sent,
            content,
            earlier: vec![],
        })
    }

    /// A post that this account may edit.
    pub fn own_post(&mut self, account: usize, number: u64) -> Option<&mut Post> {
        let name = self.accounts[account].name;
        self.posts
            .iter_mut()
            .find(|post| post.number == number && post.account == name)
    }
}

impl Post {
    pub fn shows(&self, needle: &str) -> bool {
        self.content.text.contains(needle)
    }

    pub fn ever_showed(&self, needle: &str) -> bool {
        self.shows(needle)
            || self
                .earlier
                .iter()
                .any(|content| content.text.contains(needle))
    }

    /// The value of the button whose label holds `label`.
    pub fn button(&self, label: &str) -> Option<&Value> {
        self.content
            .buttons
            .iter()
            .find(|(text, _)| text.contains(label))
            .map(|(_, value)| value)
    }

    pub fn is_live(&self) -> bool {
        self.button("Stop").is_some()
    }

    pub fn is_status(&self) -> bool {
        self.shows("Nothing is running") || self.shows("Running:")
    }

    pub fn edit(&mut self, content: Content) {
        self.earlier
            .push(std::mem::replace(&mut self.content, content));
    }

    #[track_caller]
    pub fn assert_shows(&self, needles: &[&str]) {
        for needle in needles {
            assert!(
                self.shows(needle),
                "{needle:?} is missing from {:?}",
                self.content.text
            );
        }
    }
}
