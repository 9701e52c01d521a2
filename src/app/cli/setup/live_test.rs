//! The live test shows that events arrive from a real group. It needs a message that mentions
//! nobody, and a button press on a card of each account.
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
use crate::app::cli::doctor::accounts::{accounts_for_bots, likely_causes};
use crate::app::cli::terminal::{show, tr};
use crate::app::gateway::data_folder::DataFolder;
use crate::base::{random, remove_folder};
use crate::chat::observed_delivery::ObservedDelivery;
use crate::chat::{
    AccountHealth, Card, Chats, Event, EventSink, Incoming, Person, Place, Receipt, Text,
};
use crate::config::{AccountId, BotId, Config, Language, Platform, TRIO};
use crate::store::{self, Store};

const MAX_WAITING_EVENTS: usize = 256;
/// Time for the last acknowledgements to be sent. Without them, the platform would deliver the
/// test's messages again, to the gateway.
const DISCONNECT_DELAY: Duration = Duration::from_secs(1);

/// Both fields are `None` if the test was skipped.
#[derive(Default)]
pub struct LiveTestResult {
    pub group: Option<TestedGroup>,
    pub failure: Option<String>,
}

/// The group in which the code was sent.
pub struct TestedGroup {
    pub place: Place,
    pub sender: Person,
    /// The kinds of event that have arrived from it.
    pub observed: ObservedDelivery,
}

struct LiveTest<'a> {
    config: &'a Config,
    chats: &'a Chats,
    code: String,
    group: Option<TestedGroup>,
    /// The accounts that have yet to post a card.
    awaiting_post: BTreeSet<AccountId>,
    /// The accounts whose card has yet to be pressed.
    awaiting_press: BTreeSet<AccountId>,
}

/// An inbox that passes every event on to the test.
struct EventForwarder(mpsc::Sender<Event>);

impl EventSink for EventForwarder {
    fn receive(&self, event: Event) -> BoxFuture<'_, store::Result<Receipt>> {
        Box::pin(async move {
            // This fails once the test is over, when nobody needs the event.
            let _ = self.0.send(event).await;
            Ok(Receipt::default())
        })
    }
}

/// Holds the store that `Chats` needs, since the home's must not be touched yet. Removed when it is
/// dropped.
struct TempFolder(PathBuf);

impl Drop for TempFolder {
    fn drop(&mut self) {
        let _ = remove_folder(&self.0);
    }
}

impl Wizard<'_> {
    /// With a `platform`, only its accounts connect.
    pub(super) async fn run_live_test(
        &mut self,
        platform: Option<Platform>,
    ) -> Result<LiveTestResult> {
        let mut config = self.draft_config()?;
        config
            .accounts
            .retain(|account| platform.is_none_or(|platform| account.id.platform() == platform));
        // Only a gateway listens for webhooks.
        config.accounts.retain(|account| account.webhook.is_none());
        if !self.should_run_test(&config).await? {
            return Ok(LiveTestResult::default());
        }

        let scratch = TempFolder(std::env::temp_dir().join(format!("botfleet-{}", random::id())));
        std::fs::create_dir(&scratch.0)?;
        let (store, _job_runner) = Store::sqlite(&scratch.0.join("trial.db"), "setup")?;
        let config = Arc::new(config);
        let chats = Chats::new(store, self.clients.clone(), config.clone())?;
        let (sender, mut events) = mpsc::channel(MAX_WAITING_EVENTS);
        let mut listening = Box::pin(chats.listen(Arc::new(EventForwarder(sender))));

        let code = format!("botfleet {:.8}", random::id());
        self.print_instructions(&config, &code);
        let mut live_test = LiveTest {
            config: &config,
            chats: &chats,
            code,
            group: None,
            awaiting_post: BTreeSet::new(),
            awaiting_press: BTreeSet::new(),
        };
        let timeout = Duration::from_secs(self.options.wait);
        let failure = tokio::select! {
            () = live_test.run(&mut events) => None,
            refused = &mut listening => Some(connection_problems(refused).join("\n")),
            () = sleep(timeout) => Some(live_test.explain_timeout()),
            () = self.dialog.wait_for_enter() => None,
        };
        // Closing the channel lets the connections acknowledge events without waiting for us.
        drop(events);
        sleep(DISCONNECT_DELAY).await;
        Ok(LiveTestResult {
            group: live_test.group,
            failure,
        })
    }

    /// Each event goes to one connection only, so a second one would take a gateway's messages.
    async fn should_run_test(&mut self, config: &Config) -> Result<bool> {
        let language = self.language;
        if self.options.no_test || config.accounts.is_empty() {
            return Ok(false);
        }
        let mut is_gateway_running = false;
        if self.home.join("data/gateway").exists() {
            self.data_folder = DataFolder::try_lock(self.home)?;
            is_gateway_running = self.data_folder.is_none();
        }
        if is_gateway_running || config.store.redis.is_some() {
            show(&tr!(
                language,
                "A gateway is running, or may be on another machine, and the test would take its \
                 messages.",
                "网关正在运行（或可能在其他机器上运行），实测会抢走它的消息。"
            ));
            return Ok(false);
        }

        let question = tr!(language, "Test now", "现在测试吗");
        let answer = self
            .dialog
            .ask_choice(&question, &["yes", "no"], "yes")
            .await?;
        Ok(answer == "yes")
    }

    fn print_instructions(&self, config: &Config, code: &str) {
        let language = self.language;
        let has_manual_feishu_app = config.accounts.iter().any(|account| {
            let id = &account.id;
            id.platform() == Platform::Feishu
                && !self.created_apps.iter().any(|app| app == id.raw())
        });
        if has_manual_feishu_app {
            show(&tr!(
                language,
                "If an app is new, do this in the developer console now, while it is connected:\n  \
                 Events (事件配置): choose the long connection, and add im.message.receive_v1 and \
                 im.message.recalled_v1\n  \
                 Callbacks (回调配置): choose the long connection, and add card.action.trigger\n  \
                 Versions (版本管理与发布): publish one",
                "如果是新应用，请趁现在已连接，到开发者后台完成：\n  \
                 事件配置：选择长连接，添加 im.message.receive_v1 和 im.message.recalled_v1\n  \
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

impl LiveTest<'_> {
    /// Ends when the test has passed.
    async fn run(&mut self, events: &mut mpsc::Receiver<Event>) {
        while let Some(event) = events.recv().await {
            match event {
                Event::Message(incoming) => self.handle_message(&incoming).await,
                Event::Anonymous(_) | Event::Recalled { .. } => {}
                // Making a bot an admin can turn a group into a supergroup.
                Event::ChatMoved { from, to } => {
                    if let Some(group) = &mut self.group
                        && group.place.chat == from
                    {
                        group.place.chat = to;
                    }
                }
            }
            if let Some(group) = &self.group
                && group.observed == ObservedDelivery::COMPLETE
            {
                show(&tr!(
                    self.config.language,
                    "The live test has passed.",
                    "实测通过。"
                ));
                return;
            }
        }
    }

    async fn handle_message(&mut self, incoming: &Incoming) {
        let language = self.config.language;
        let is_first_message = self.group.is_none() && self.has_code(incoming);
        if is_first_message {
            self.start_in_group(incoming);
        }
        let Some(group) = &mut self.group else {
            return;
        };
        if group.place.chat != incoming.place.chat {
            return;
        }

        let arrived = ObservedDelivery::proved_by(incoming);
        let via = &incoming.place.via;
        if arrived.unmentioned && !group.observed.unmentioned {
            group.observed.unmentioned = true;
            show(&tr!(
                language,
                "An unmentioned message has arrived.",
                "已收到不带 @ 的消息。"
            ));
        } else if is_first_message {
            let causes = likely_causes(via.platform(), group.observed, language);
            show(&tr!(
                language,
                "The group is found. Now send a message that mentions nobody. If it does not \
                 arrive: {causes}",
                "已找到该群。请再发一条不带 @ 的消息。如果收不到：{causes}"
            ));
        }
        if arrived.press && self.awaiting_press.contains(via) {
            self.awaiting_press.remove(via);
            group.observed.press = self.awaiting_press.is_empty();
            show(&tr!(
                language,
                "A button press has arrived through {via}.",
                "已通过 {via} 收到按钮点击。"
            ));
        }

        // At first every account tries to post. One that could not tries again when it receives a
        // message, which shows that it has joined the group.
        let place = group.place.clone();
        for account in self.awaiting_post.clone() {
            if is_first_message || account == *via {
                self.post_test_card(&place, &account).await;
            }
        }
    }

    async fn post_test_card(&mut self, group_place: &Place, account: &AccountId) {
        let language = self.config.language;
        let place = Place {
            via: account.clone(),
            ..group_place.clone()
        };
        let card = Card::info(Text::new("test_card"));
        let card = ObservedDelivery::add_test_button(Some(ObservedDelivery::default()), card);
        match self.chats.send_test_card(&place, &card).await {
            Ok(()) => {
                self.awaiting_post.remove(account);
                show(&tr!(
                    language,
                    "Press the button on the card from {account}.",
                    "请点击 {account} 发出的卡片上的按钮。"
                ));
            }
            Err(error) => show(&tr!(
                language,
                "{account} cannot post ({error}). Add it to the group, then write to it there.",
                "{account} 无法发言（{error}）。请把它加入群，再在群里给它发条消息。"
            )),
        }
    }

    fn has_code(&self, incoming: &Incoming) -> bool {
        let text: String = incoming.spans.iter().map(ToString::to_string).collect();
        !incoming.place.direct
            && !incoming.is_button_press()
            && text.to_lowercase().contains(&self.code)
    }

    fn start_in_group(&mut self, Incoming { place, sender, .. }: &Incoming) {
        let config = self.config;
        let bots = match config.rooms.get(&place.chat) {
            Some(room) => room.bots.clone(),
            None => TRIO.map(BotId::new).into(),
        };

        // A shared account speaks for all bots, so the group needs only one of them.
        let is_shared = |id: &AccountId| {
            config
                .account(id)
                .is_some_and(|account| account.profile.is_none())
        };
        let is_redundant =
            |id: &AccountId| *id != place.via && is_shared(id) && is_shared(&place.via);
        self.awaiting_post = accounts_for_bots(config, place.chat.platform(), &bots)
            .into_iter()
            .map(|account| account.id.clone())
            .filter(|id| !is_redundant(id))
            .collect();
        self.awaiting_press = self.awaiting_post.clone();
        self.group = Some(TestedGroup {
            place: place.clone(),
            sender: sender.clone(),
            observed: ObservedDelivery::default(),
        });
    }

    fn explain_timeout(&self) -> String {
        let language = self.config.language;
        let mut lines = vec![self.describe_missing_event(language)];
        lines.extend(connection_problems(self.chats.health()));

        if let Some(group) = &self.group {
            lines.push(likely_causes(
                group.place.chat.platform(),
                group.observed,
                language,
            ));
        } else {
            let accounts = self.config.accounts.iter();
            let platforms: BTreeSet<_> = accounts.map(|account| account.id.platform()).collect();
            for platform in platforms {
                lines.push(likely_causes(
                    platform,
                    ObservedDelivery::default(),
                    language,
                ));
            }
        }
        lines.join("\n")
    }

    fn describe_missing_event(&self, language: Language) -> String {
        let Some(group) = &self.group else {
            return tr!(
                language,
                "the code never arrived. Are the bots in the group?",
                "没有收到那行验证码。机器人在群里吗？"
            );
        };
        if !group.observed.unmentioned {
            return tr!(
                language,
                "no unmentioned message arrived.",
                "没有收到不带 @ 的消息。"
            );
        }
        let accounts: Vec<_> = self
            .awaiting_press
            .iter()
            .map(ToString::to_string)
            .collect();
        let accounts = accounts.join(", ");
        tr!(
            language,
            "no button press arrived through {accounts}.",
            "没有通过 {accounts} 收到按钮点击。"
        )
    }
}

fn connection_problems(accounts: Vec<AccountHealth>) -> Vec<String> {
    let mut problems = Vec::new();
    for health in accounts {
        if let Some(detail) = health.detail {
            problems.push(format!("{}: {detail}", health.account));
        }
    }
    problems
}
