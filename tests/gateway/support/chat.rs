//! A test's handle on a fake platform, whichever it is.

use serde_json::Value;

use super::{
    feishu,
    say::{Person, Place, Say},
    server, telegram,
    watched::Watched,
    wire::{Account, Attempt, Call, Delivery, Event, Fault, Post, Said, Wire},
};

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

    fn delivers(self, account: &Account, say: &Say) -> bool {
        match self {
            _ if say.place == Place::Direct => true,
            _ if account.is_outside => false,
            Self::Feishu => {
                !account.lacks.contains(&"im:message.group_msg")
                    || say.text.contains(&format!("<@{}>", account.name))
            }
            Self::Telegram => !account.is_private || account.is_admin || say.text.starts_with('/'),
        }
    }

    /// Turns a send away for its rate. Only Telegram names a wait.
    pub fn throttle(self, seconds: u64) -> Fault {
        match self {
            Self::Feishu => feishu::error(
                Call::Send,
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

pub struct Chat {
    pub platform: Platform,
    pub wire: Watched<Wire>,
}

impl Chat {
    /// Every account is in every group, and is given all that people write there, until a test says
    /// otherwise.
    pub async fn start(platform: Platform, accounts: &[&'static str]) -> Self {
        let (listener, address) = server::listen().await;
        let (group, router): (_, fn(_) -> _) = match platform {
            Platform::Feishu => (feishu::GROUP, feishu::router),
            Platform::Telegram => (telegram::SUPERGROUP, telegram::router),
        };
        let wire = Watched::new(Wire::new(address, group, accounts));
        server::serve(listener, router(wire.clone()));
        Self { platform, wire }
    }

    pub fn url(&self) -> String {
        self.wire.read(|wire| format!("http://{}", wire.address))
    }

    pub fn group(&self) -> String {
        self.wire.read(|wire| wire.group.clone())
    }

    /// Puts a message on the platform without telling any account.
    pub fn compose(&self, say: impl Into<Say>) -> Message {
        let say = say.into();
        self.wire.update(|wire| {
            let (chat, payload): (_, fn(&Wire, usize, &Said) -> Value) = match self.platform {
                Platform::Feishu => (feishu::chat_id(wire, &say), feishu::message_event),
                Platform::Telegram => (telegram::chat_id(wire, &say), telegram::message_update),
            };
            if let Some(number) = say.topic().filter(|&topic| wire.said(topic).is_none()) {
                let opening = Say {
                    text: "a new topic".into(),
                    ..say.clone()
                };
                wire.said.push(Said {
                    number,
                    chat: chat.clone(),
                    say: opening,
                });
            }
            let receivers = if say.place == Place::Direct {
                1
            } else {
                wire.accounts.len()
            };
            let said = Said {
                number: wire.next_number(),
                chat,
                say,
            };
            let copy = |account| Event {
                account,
                payload: payload(wire, account, &said),
                frames: 1,
            };
            let hearing = (0..receivers)
                .filter(|&account| self.platform.delivers(&wire.accounts[account], &said.say));
            let message = Message {
                number: said.number,
                copies: hearing.map(copy).collect(),
            };
            wire.said.push(said);
            message
        })
    }

    /// Queues events under new event ids. Each is sent again on every new connection until it is
    /// acknowledged.
    pub fn offer(&self, events: &[Event]) -> std::ops::Range<usize> {
        self.wire.update(|wire| {
            let first = wire.deliveries.len();
            wire.deliveries
                .extend(events.iter().cloned().map(|event| Delivery {
                    event,
                    sent_on: None,
                    ack: None,
                }));
            first..wire.deliveries.len()
        })
    }

    /// Returns the acknowledgements. Once they are in, the gateway has decided what the events
    /// mean.
    pub async fn deliver(&self, events: &[Event]) -> Vec<Value> {
        let offered = self.offer(events);
        let acks = |wire: &Wire| {
            wire.deliveries[offered.clone()]
                .iter()
                .map(|sent| sent.ack.clone())
                .collect()
        };
        self.wire.until("every account to acknowledge", acks).await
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

    /// Presses a button, and returns the acknowledgement.
    pub async fn press(&self, by: Person, post: &Post, label: &str) -> Value {
        let value = post
            .button(label)
            .unwrap_or_else(|| panic!("no button {label:?} on {post:?}"));
        let event = self.wire.update(|wire| {
            let account = wire.account_named(post.account).unwrap();
            let payload = match self.platform {
                Platform::Feishu => feishu::press_event(account, by, post, value),
                Platform::Telegram => telegram::press_update(wire, account, by, post, value),
            };
            Event {
                account,
                payload,
                frames: 1,
            }
        });
        self.deliver(&[event]).await.remove(0)
    }

    /// The posts in sight, without the answers to `/status`, which tests use as barriers.
    pub fn posts(&self) -> Vec<Post> {
        let counts = |post: &&Post| !post.is_status() && !post.content.text.is_empty();
        self.wire
            .read(|wire| wire.posts.iter().filter(counts).cloned().collect())
    }

    pub fn showing(&self, needle: &str) -> Vec<Post> {
        self.posts()
            .into_iter()
            .filter(|post| post.shows(needle))
            .collect()
    }

    pub fn ever_showed(&self, needle: &str) -> bool {
        self.wire
            .read(|wire| wire.posts.iter().any(|post| post.ever_showed(needle)))
    }

    pub async fn post_where(&self, what: &str, wanted: impl Fn(&Post) -> bool) -> Post {
        let find = |wire: &Wire| wire.posts.iter().find(|post| wanted(post)).cloned();
        self.wire.until(&format!("a post: {what}"), find).await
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

    pub fn plant(&self, fault: Fault) {
        self.wire.update(|wire| wire.faults.push(fault));
    }

    pub fn clear_faults(&self) {
        self.wire.update(|wire| wire.faults.clear());
    }

    /// The calls of one kind whose path or body holds `needle`.
    pub fn calls(&self, call: Call, needle: &str) -> Vec<Attempt> {
        self.wire.read(|wire| matching(wire, call, needle))
    }

    pub async fn called(&self, call: Call, needle: &str, times: usize) {
        let enough = |wire: &Wire| (matching(wire, call, needle).len() >= times).then_some(());
        self.wire
            .until(&format!("{times} of {call:?} {needle}"), enough)
            .await;
    }

    pub fn connections(&self) -> Vec<usize> {
        self.wire.read(|wire| {
            wire.accounts
                .iter()
                .map(|account| account.connections)
                .collect()
        })
    }

    /// Waits for more pings from a Feishu account: a clock that also shows the gateway to be alive.
    pub async fn pinged(&self, account: usize, times: usize) {
        let wanted = self.wire.read(|wire| wire.accounts[account].pings) + times;
        self.wire
            .until("pings", |wire| {
                (wire.accounts[account].pings >= wanted).then_some(())
            })
            .await;
    }

    pub fn take_refusals(&self) -> Vec<String> {
        self.wire.update(|wire| std::mem::take(&mut wire.refusals))
    }
}

fn matching(wire: &Wire, call: Call, needle: &str) -> Vec<Attempt> {
    wire.calls
        .iter()
        .filter(|attempt| attempt.call == call && attempt.request.contains(needle))
        .cloned()
        .collect()
}
