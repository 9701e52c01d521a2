//! A test's handle on a fake platform, whichever it is.

use serde_json::Value;

use super::{
    feishu,
    platform_state::{
        Account, ApiCall, Delivery, Event, Fault, PlatformState, Post, RecordedCall, Said,
    },
    say::{Person, Place, Say},
    server, telegram,
    watched::Watched,
};

/// The chat platform that a test runs on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Platform {
    Feishu,
    Telegram,
}

impl Platform {
    pub fn name(self) -> &'static str {
        match self {
            Self::Feishu => "feishu",
            Self::Telegram => "telegram",
        }
    }

    /// A person, as `fleet.toml` names them.
    pub fn person(self, person: Person) -> String {
        match self {
            Self::Feishu => format!("feishu:on_{}", person.id),
            Self::Telegram => format!("telegram:{}", person.id),
        }
    }

    /// Whether the platform tells this account about the message.
    fn delivers(self, account: &Account, say: &Say) -> bool {
        if say.place == Place::Direct {
            return true;
        }
        if account.is_in_no_group {
            return false;
        }
        match self {
            Self::Feishu => {
                !account.missing_scopes.contains(&"im:message.group_msg")
                    || say.text.contains(&format!("<@{}>", account.name))
            }
            Self::Telegram => {
                !account.has_privacy_mode || account.is_admin || say.text.starts_with('/')
            }
        }
    }

    /// A fault that refuses a send for exceeding the rate limit. Only Telegram says how long to
    /// wait.
    pub fn throttle(self, seconds: u64) -> Fault {
        match self {
            Self::Feishu => feishu::error(
                ApiCall::Send,
                230_020,
                "This operation triggers the frequency limit",
            ),
            Self::Telegram => telegram::flood(seconds),
        }
    }

    /// The key in `fleet.toml` and the value of an account's secret.
    pub fn secret(self, account: usize) -> (&'static str, String) {
        match self {
            Self::Feishu => ("app_secret", feishu::app_secret(account)),
            Self::Telegram => ("token", telegram::token(account)),
        }
    }
}

/// A person's message, with the copy that each account gets.
pub struct Message {
    pub number: u64,
    pub copies: Vec<Event>,
}

/// A running fake platform. Through it a test writes as a person, and reads what the bots post.
pub struct Chat {
    pub platform: Platform,
    pub state: Watched<PlatformState>,
}

impl Chat {
    /// Every account is in every group, and is given all that people write there, until a test says
    /// otherwise.
    pub async fn start(platform: Platform, accounts: &[&'static str]) -> Self {
        let (listener, address) = server::listen().await;
        let group = match platform {
            Platform::Feishu => feishu::GROUP,
            Platform::Telegram => telegram::SUPERGROUP,
        };
        let state = Watched::new(PlatformState::new(address, group, accounts));
        let router = match platform {
            Platform::Feishu => feishu::router(state.clone()),
            Platform::Telegram => telegram::router(state.clone()),
        };
        server::serve(listener, router);
        Self { platform, state }
    }

    pub fn url(&self) -> String {
        self.state.read(|state| format!("http://{}", state.address))
    }

    pub fn group(&self) -> String {
        self.state.read(|state| state.group.clone())
    }

    /// Puts a message on the platform without telling any account.
    pub fn compose(&self, say: impl Into<Say>) -> Message {
        let say = say.into();
        self.state.update(|state| {
            let chat = match self.platform {
                Platform::Feishu => feishu::chat_id(state, &say),
                Platform::Telegram => telegram::chat_id(state, &say),
            };
            // A topic is known by its first message, so a new topic needs one.
            if let Some(number) = say.topic()
                && state.said(number).is_none()
            {
                let opening = Say {
                    text: "a new topic".into(),
                    ..say.clone()
                };
                state.said.push(Said {
                    number,
                    chat: chat.clone(),
                    say: opening,
                });
            }

            let said = Said {
                number: state.next_number(),
                chat,
                say,
            };
            let message = Message {
                number: said.number,
                copies: self.copies_of(state, &said),
            };
            state.said.push(said);
            message
        })
    }

    /// One event for each account that is told about the message.
    fn copies_of(&self, state: &PlatformState, said: &Said) -> Vec<Event> {
        let receivers = if said.say.place == Place::Direct {
            1
        } else {
            state.accounts.len()
        };
        let mut copies = Vec::new();
        for account in 0..receivers {
            if !self.platform.delivers(&state.accounts[account], &said.say) {
                continue;
            }
            let payload = match self.platform {
                Platform::Feishu => feishu::message_event(state, account, said),
                Platform::Telegram => telegram::message_update(state, account, said),
            };
            copies.push(Event {
                account,
                payload,
                frames: 1,
            });
        }
        copies
    }

    /// Queues events under new event ids. Each is sent again on every new connection until it is
    /// acknowledged.
    pub fn offer(&self, events: &[Event]) -> std::ops::Range<usize> {
        self.state.update(|state| {
            let first = state.deliveries.len();
            state
                .deliveries
                .extend(events.iter().cloned().map(|event| Delivery {
                    event,
                    sent_on: None,
                    ack: None,
                }));
            first..state.deliveries.len()
        })
    }

    /// Sends events, and returns their acknowledgements. Once those are in, the gateway has decided
    /// what the events mean.
    pub async fn deliver(&self, events: &[Event]) -> Vec<Value> {
        let offered = self.offer(events);
        let acks = |state: &PlatformState| {
            state.deliveries[offered.clone()]
                .iter()
                .map(|sent| sent.ack.clone())
                .collect()
        };
        self.state.until("every account to acknowledge", acks).await
    }

    pub async fn say(&self, say: impl Into<Say>) -> Message {
        let message = self.compose(say);
        self.deliver(&message.copies).await;
        message
    }

    /// Says something, and waits for a new, finished post that shows `needle`.
    pub async fn ask(&self, say: impl Into<Say>, needle: &str) -> Post {
        let asked = self.say(say).await.number;
        self.post_where(needle, |post| {
            post.number > asked && post.shows(needle) && !post.is_live()
        })
        .await
    }

    /// Recalls a person's message on Feishu.
    pub async fn recall(&self, message: &Message) {
        self.state
            .update(|state| state.recalled.push(message.number));
        self.tell_again(message, |_, account, said| {
            feishu::recall_event(account, said)
        })
        .await;
    }

    /// Gives a person's message on Telegram a new text.
    pub async fn edit(&self, message: &Message, text: &str) {
        self.state.update(|state| {
            let mut all = state.said.iter_mut();
            let said = all.find(|said| said.number == message.number).unwrap();
            said.say.text = text.into();
        });
        self.tell_again(message, telegram::edit_update).await;
    }

    /// Delivers an event about a message to each account that got the message.
    async fn tell_again(
        &self,
        message: &Message,
        event: fn(&PlatformState, usize, &Said) -> Value,
    ) {
        let mut events = message.copies.clone();
        self.state.read(|state| {
            let said = state.said(message.number).unwrap();
            for copy in &mut events {
                copy.payload = event(state, copy.account, said);
            }
        });
        self.deliver(&events).await;
    }

    /// Sends several messages as a client sends them in one go: each account gets them in order,
    /// with no time between them.
    pub async fn say_at_once(&self, parts: impl IntoIterator<Item = Say>) {
        let messages = parts.into_iter().map(|part| self.compose(part));
        let events: Vec<_> = messages.flat_map(|message| message.copies).collect();
        self.deliver(&events).await;
    }

    /// Presses a button, and returns the acknowledgement.
    pub async fn press(&self, by: Person, post: &Post, label: &str) -> Value {
        let value = post
            .button(label)
            .unwrap_or_else(|| panic!("no button {label:?} on {post:?}"));
        let event = self.state.update(|state| {
            let account = state.account_named(post.account).unwrap();
            let payload = match self.platform {
                Platform::Feishu => feishu::press_event(account, by, post, value),
                Platform::Telegram => telegram::press_update(state, account, by, post, value),
            };
            Event {
                account,
                payload,
                frames: 1,
            }
        });
        self.deliver(&[event]).await.remove(0)
    }

    /// The posts that are not deleted, without the answers to `/status`, which tests use as
    /// barriers.
    pub fn posts(&self) -> Vec<Post> {
        let is_listed = |post: &&Post| !post.is_status() && !post.content.text.is_empty();
        self.state
            .read(|state| state.posts.iter().filter(is_listed).cloned().collect())
    }

    pub fn showing(&self, needle: &str) -> Vec<Post> {
        self.posts()
            .into_iter()
            .filter(|post| post.shows(needle))
            .collect()
    }

    pub fn ever_showed(&self, needle: &str) -> bool {
        self.state
            .read(|state| state.posts.iter().any(|post| post.ever_showed(needle)))
    }

    pub async fn post_where(&self, what: &str, wanted: impl Fn(&Post) -> bool) -> Post {
        let find = |state: &PlatformState| state.posts.iter().find(|post| wanted(post)).cloned();
        self.state.until(&format!("a post: {what}"), find).await
    }

    /// Waits for a finished post that shows `needle`.
    pub async fn shown(&self, needle: &str) -> Post {
        self.post_where(needle, |post| {
            post.shows(needle) && !post.is_status() && !post.is_live()
        })
        .await
    }

    pub async fn live_card(&self) -> Post {
        self.post_where("a live card", Post::is_live).await
    }

    /// Waits for `post` to be edited into one that shows `needle` and has no Stop button.
    pub async fn ended_as(&self, post: &Post, needle: &str) -> Post {
        let ended = |now: &Post| now.number == post.number && now.shows(needle) && !now.is_live();
        self.post_where(&format!("the live card to end as {needle:?}"), ended)
            .await
    }

    pub fn inject(&self, fault: Fault) {
        self.state.update(|state| state.faults.push(fault));
    }

    pub fn clear_faults(&self) {
        self.state.update(|state| state.faults.clear());
    }

    /// The calls of one kind whose path or body holds `needle`.
    pub fn calls(&self, call: ApiCall, needle: &str) -> Vec<RecordedCall> {
        self.state.read(|state| matching_calls(state, call, needle))
    }

    /// Waits until `calls` finds at least `times` calls.
    pub async fn wait_for_calls(&self, call: ApiCall, needle: &str, times: usize) {
        let enough = |state: &PlatformState| {
            (matching_calls(state, call, needle).len() >= times).then_some(())
        };
        self.state
            .until(&format!("{times} of {call:?} {needle}"), enough)
            .await;
    }

    pub fn connections(&self) -> Vec<usize> {
        self.state.read(|state| {
            state
                .accounts
                .iter()
                .map(|account| account.connections)
                .collect()
        })
    }

    /// Waits for `times` more pings from a Feishu account. This lets time pass, and shows that the
    /// gateway is alive.
    pub async fn wait_for_pings(&self, account: usize, times: usize) {
        let wanted = self.state.read(|state| state.accounts[account].pings) + times;
        self.state
            .until("pings", |state| {
                (state.accounts[account].pings >= wanted).then_some(())
            })
            .await;
    }

    pub fn take_refusals(&self) -> Vec<String> {
        self.state
            .update(|state| std::mem::take(&mut state.refusals))
    }
}

fn matching_calls(state: &PlatformState, call: ApiCall, needle: &str) -> Vec<RecordedCall> {
    state
        .calls
        .iter()
        .filter(|attempt| attempt.call == call && attempt.request.contains(needle))
        .cloned()
        .collect()
}
