//! The live test: a message that mentions nobody, and a press on a card of each account.
//!
//! The message is a code from this terminal, so it also tells which group is meant and who is
//! setting up.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::Wizard;
use crate::app::cli::doctor::accounts::{likely_causes, voices};
use crate::app::cli::screen::{show, tr};
use crate::app::gateway::data::Data;
use crate::base::{random, remove_folder};
use crate::chat::{Card, Chats, Event, Health, Inbox, Incoming, Person, Place, Receipt, Text};
use crate::config::{AccountId, BotId, Config, Language, Platform, TRIO};
use crate::store::{self, Store};
use crate::team::room::Hearing;

const MAX_WAITING_EVENTS: usize = 256;
/// For the last acknowledgements to leave, or the gateway would be given the test's messages again.
const FAREWELL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Outcome {
    pub seen: Option<Seen>,
    pub failure: Option<String>,
}

/// The group in which the code was sent.
pub struct Seen {
    pub place: Place,
    pub sender: Person,
    pub hearing: Hearing,
}

struct Trial<'a> {
    config: &'a Config,
    chats: &'a Chats,
    code: String,
    seen: Option<Seen>,
    /// The accounts that have yet to post a card, and those whose card has yet to be pressed.
    unposted: BTreeSet<AccountId>,
    unpressed: BTreeSet<AccountId>,
}

struct Relay(mpsc::Sender<Event>);

impl Inbox for Relay {
    fn receive(&self, event: Event) -> BoxFuture<'_, store::Result<Receipt>> {
        Box::pin(async move {
            // Once the test is over, nobody needs it.
            let _ = self.0.send(event).await;
            Ok(Receipt::default())
        })
    }
}

/// Holds the store that `Chats` needs, since the home's is not to be touched yet.
struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_folder(&self.0);
    }
}

impl Wizard<'_> {
    /// With a `platform`, only its accounts connect.
    pub(super) async fn test_live(&mut self, platform: Option<Platform>) -> Result<Outcome> {
        let mut config = self.checked()?;
        config
            .accounts
            .retain(|account| platform.is_none_or(|platform| account.id.0 == platform));
        // Only a gateway listens for webhooks.
        config.accounts.retain(|account| account.webhook.is_none());
        if !self.may_connect(&config).await? {
            return Ok(Outcome::default());
        }
        let scratch = Scratch(std::env::temp_dir().join(format!("botfleet-{}", random::id())));
        std::fs::create_dir(&scratch.0)?;
        let ((store, _worker), config) = (
            Store::sqlite(&scratch.0.join("trial.db"), "setup")?,
            Arc::new(config),
        );
        let chats = Chats::new(store, self.clients.clone(), config.clone())?;
        let (sender, mut events) = mpsc::channel(MAX_WAITING_EVENTS);
        let mut listening = Box::pin(chats.listen(Arc::new(Relay(sender))));

        let code = format!("botfleet {:.8}", random::id());
        self.instruct(&config, &code);
        let (unposted, unpressed) = Default::default();
        let mut trial = Trial {
            config: &config,
            chats: &chats,
            code,
            seen: None,
            unposted,
            unpressed,
        };
        let failure = tokio::select! {
            () = trial.run(&mut events) => None,
            refused = &mut listening => Some(troubles(refused).join("\n")),
            () = sleep(Duration::from_secs(self.options.wait)) => Some(trial.diagnosis()),
            () = self.dialog.enter() => None,
        };
        drop(events);
        sleep(FAREWELL).await;
        Ok(Outcome {
            seen: trial.seen,
            failure,
        })
    }

    /// Each event goes to one connection only, so a second one would take a gateway's messages.
    async fn may_connect(&mut self, config: &Config) -> Result<bool> {
        let language = self.language;
        if self.options.no_test || config.accounts.is_empty() {
            return Ok(false);
        }
        let has_run = self.home.join("data/gateway").exists();
        self.data = if has_run {
            Data::try_lock(self.home)?
        } else {
            None
        };
        if has_run && self.data.is_none() || config.store.redis.is_some() {
            show(&tr!(
                language,
                "A gateway is running, or may be on another machine, and the test would take its \
                 messages.",
                "网关正在运行（或可能在其他机器上运行），实测会抢走它的消息。"
            ));
            return Ok(false);
        }
        Ok(self
            .dialog
            .choice(
                &tr!(language, "Test now", "现在测试吗"),
                &["yes", "no"],
                "yes",
            )
            .await?
            == "yes")
    }

    fn instruct(&self, config: &Config, code: &str) {
        let language = self.language;
        let is_by_hand = |id: &AccountId| {
            id.0 == Platform::Feishu && !self.made.iter().any(|made| **made == *id.1)
        };
        if config
            .accounts
            .iter()
            .any(|account| is_by_hand(&account.id))
        {
            show(&tr!(
                language,
                "If an app is new, do this in the developer console now, while it is connected:\n  \
                 Events (事件配置): choose the long connection, and add im.message.receive_v1\n  \
                 Callbacks (回调配置): choose the long connection, and add card.action.trigger\n  \
                 Versions (版本管理与发布): publish one",
                "如果是新应用，请趁现在已连接，到开发者后台完成：\n  \
                 事件配置：选择长连接，添加 im.message.receive_v1\n  \
                 回调配置：选择长连接，添加 card.action.trigger\n  \
                 版本管理与发布：发布一个版本"
            ));
        }
        show(&tr!(
            language,
            "Add every bot to your group. Then send this there yourself, mentioning \
                 nobody:\n\n    {code}\n\nIf nothing happens, send it again after an @mention of \
                 a bot (on Telegram, after /start@<bot>).",
            "请把每个机器人都加入群，然后由你本人在群里发送下面这行，不要 @ 任何人：\n\n    \
                 {code}\n\n如果没有反应，请先 @ 机器人再发一次（Telegram 上请在前面加 \
                 /start@<机器人>）。"
        ));
        if self.dialog.has_keyboard() {
            show(&tr!(
                language,
                "Enter skips the rest and saves. Ctrl-C saves nothing.",
                "按回车跳过测试并保存；按 Ctrl-C 则不保存。"
            ));
        }
    }
}

impl Trial<'_> {
    /// Ends when the test has passed.
    async fn run(&mut self, events: &mut mpsc::Receiver<Event>) {
        while let Some(event) = events.recv().await {
            match (event, &mut self.seen) {
                (Event::Message(incoming), _) => self.hear(&incoming).await,
                // Making a bot an admin can turn a group into a supergroup.
                (Event::ChatMoved { from, to }, Some(seen)) if seen.place.chat == from => {
                    seen.place.chat = to
                }
                (Event::ChatMoved { .. }, _) => {}
            }
            if self
                .seen
                .as_ref()
                .is_some_and(|seen| seen.hearing == Hearing::WHOLE)
            {
                return show(&tr!(
                    self.config.language,
                    "The live test has passed.",
                    "实测通过。"
                ));
            }
        }
    }

    async fn hear(&mut self, incoming: &Incoming) {
        let (language, proof) = (self.config.language, Hearing::of(incoming));
        let is_first = self.seen.is_none() && self.has_code(incoming);
        if is_first {
            self.begin(incoming);
        }
        let Some(seen) = self
            .seen
            .as_mut()
            .filter(|seen| seen.place.chat == incoming.place.chat)
        else {
            return;
        };
        let via = &incoming.place.via;
        if proof.unmentioned && !std::mem::replace(&mut seen.hearing.unmentioned, true) {
            show(&tr!(
                language,
                "An unmentioned message has arrived.",
                "已收到不带 @ 的消息。"
            ));
        } else if is_first {
            let causes = likely_causes(via.0, seen.hearing, language);
            show(&tr!(
                language,
                "The group is found. Now send a message that mentions nobody. If it does not \
                 arrive: {causes}",
                "已找到该群。请再发一条不带 @ 的消息。如果收不到：{causes}"
            ));
        }
        if proof.press && self.unpressed.remove(via) {
            seen.hearing.press = self.unpressed.is_empty();
            show(&tr!(
                language,
                "A button press has arrived through {via}.",
                "已通过 {via} 收到按钮点击。"
            ));
        }
        // An account that has just joined shows it by hearing something.
        let due: Vec<_> = self
            .unposted
            .iter()
            .filter(|account| is_first || *account == via)
            .cloned()
            .collect();
        for account in due {
            let place = Place {
                via: account.clone(),
                ..seen.place.clone()
            };
            let card =
                Hearing::offer_test(Some(Hearing::default()), Card::info(Text::new("test_card")));
            show(&match self.chats.try_to_send(&place, &card).await {
                Ok(()) => {
                    self.unposted.remove(&account);
                    tr!(
                        language,
                        "Press the button on the card from {account}.",
                        "请点击 {account} 发出的卡片上的按钮。"
                    )
                }
                Err(error) => tr!(
                    language,
                    "{account} cannot post ({error}). Add it to the group, then write to it there.",
                    "{account} 无法发言（{error}）。请把它加入群，再在群里给它发条消息。"
                ),
            });
        }
    }

    fn has_code(&self, incoming: &Incoming) -> bool {
        let text: String = incoming.spans.iter().map(ToString::to_string).collect();
        !incoming.place.direct
            && incoming.message.is_some()
            && text.to_lowercase().contains(&self.code)
    }

    fn begin(&mut self, Incoming { place, sender, .. }: &Incoming) {
        let bots = self
            .config
            .rooms
            .get(&place.chat)
            .map_or_else(|| TRIO.map(BotId::new).into(), |it| it.bots.clone());
        // Of several accounts that speak for all, the group needs only one.
        let is_spare = |id: &AccountId| {
            let is_shared = |id| {
                self.config
                    .account(id)
                    .is_some_and(|account| account.profile.is_none())
            };
            *id != place.via && is_shared(id) && is_shared(&place.via)
        };
        let accounts = voices(self.config, place.chat.0, &bots)
            .into_iter()
            .map(|account| account.id.clone());
        self.unposted = accounts.filter(|id| !is_spare(id)).collect();
        self.unpressed = self.unposted.clone();
        self.seen = Some(Seen {
            place: place.clone(),
            sender: sender.clone(),
            hearing: Hearing::default(),
        });
    }

    fn diagnosis(&self) -> String {
        let language = self.config.language;
        let hearing = self
            .seen
            .as_ref()
            .map(|seen| seen.hearing)
            .unwrap_or_default();
        let platforms: BTreeSet<_> = match &self.seen {
            Some(seen) => [seen.place.chat.0].into(),
            None => self
                .config
                .accounts
                .iter()
                .map(|account| account.id.0)
                .collect(),
        };
        let causes = platforms
            .into_iter()
            .map(|platform| likely_causes(platform, hearing, language));
        let lines = [self.what_is_missing(hearing, language)]
            .into_iter()
            .chain(troubles(self.chats.health()));
        lines.chain(causes).collect::<Vec<_>>().join("\n")
    }

    fn what_is_missing(&self, hearing: Hearing, language: Language) -> String {
        let accounts = self
            .unpressed
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        match (&self.seen, hearing.unmentioned) {
            (None, _) => tr!(
                language,
                "the code never arrived. Are the bots in the group?",
                "没有收到那行验证码。机器人在群里吗？"
            ),
            (_, false) => tr!(
                language,
                "no unmentioned message arrived.",
                "没有收到不带 @ 的消息。"
            ),
            (_, true) => {
                tr!(
                    language,
                    "no button press arrived through {accounts}.",
                    "没有通过 {accounts} 收到按钮点击。"
                )
            }
        }
    }
}

fn troubles(accounts: Vec<Health>) -> Vec<String> {
    accounts
        .into_iter()
        .filter_map(|health| Some(format!("{}: {}", health.account, health.detail?)))
        .collect()
}
