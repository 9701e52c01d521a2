//! What people can tell the gateway itself. One file for each command.
//!
//! A command is decided in the commit that records its message. It never waits for a turn or calls
//! a model.

mod allow;
mod approve;
mod audit;
mod bots;
mod budget;
mod claim;
mod compress;
mod r#continue;
mod debate;
mod forget;
mod halt;
mod halt_file;
mod help;
mod listen;
mod model;
mod new;
mod r#override;
mod parse;
mod proposal;
mod reload;
mod reloader;
mod remember;
mod resume;
mod revoke;
mod room;
mod routine;
mod status;
mod steer;
mod stop;
mod task;
mod usage;
mod whoami;

use std::fmt::Display;
use std::sync::Arc;

pub use self::claim::ClaimCode;
pub use self::halt_file::HaltFile;
pub use self::parse::{Invocation, Parsed, parse};
pub use self::reloader::Reloader;
pub use self::resume::end_halt;
pub use self::steer::steer;
use crate::agent::mcp::McpServers;
use crate::chat::access::Role;
use crate::chat::settings::ChatSettings;
use crate::chat::{Card, Chats, Epochs, Incoming, Text};
use crate::config::{Config, Room};
use crate::host::sandbox::Sandbox;
use crate::jobs::control::ChatScope;
use crate::store::{Result, Store, Transaction};
use crate::team::board::view::TaskScope;
use crate::team::room::RoomTransaction;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Stop,
    Halt,
    Resume,
    Continue,
    Status,
    Bots,
    New,
    Listen,
    Room,
    Allow,
    Revoke,
    Reload,
    Whoami,
    Claim,
    Help,
    Approve,
    Deny,
    Usage,
    Budget,
    Model,
    Compress,
    Remember,
    Forget,
    Task,
    Board,
    Show,
    Comment,
    Unblock,
    Retry,
    Cancel,
    Revert,
    Submit,
    Override,
    Routine,
    Debate,
    Audit,
    Proposal,
}

/// Each command with its name and its Chinese alias.
const NAMES: [(Command, &str, &str); 37] = [
    (Command::Stop, "stop", "停止"),
    (Command::Halt, "halt", "叫停"),
    (Command::Resume, "resume", "恢复"),
    (Command::Continue, "continue", "继续"),
    (Command::Status, "status", "状态"),
    (Command::Bots, "bots", "机器人"),
    (Command::New, "new", "新对话"),
    (Command::Listen, "listen", "旁听"),
    (Command::Room, "room", "房间"),
    (Command::Allow, "allow", "授权"),
    (Command::Revoke, "revoke", "撤销授权"),
    (Command::Reload, "reload", "重载"),
    (Command::Whoami, "whoami", "我是谁"),
    (Command::Claim, "claim", "认领"),
    (Command::Help, "help", "帮助"),
    (Command::Approve, "approve", "批准"),
    (Command::Deny, "deny", "拒绝"),
    (Command::Usage, "usage", "用量"),
    (Command::Budget, "budget", "预算"),
    (Command::Model, "model", "模型"),
    (Command::Compress, "compress", "压缩"),
    (Command::Remember, "remember", "记住"),
    (Command::Forget, "forget", "忘记"),
    (Command::Task, "task", "任务"),
    (Command::Board, "board", "看板"),
    (Command::Show, "show", "查看"),
    (Command::Comment, "comment", "补充"),
    (Command::Unblock, "unblock", "解阻"),
    (Command::Retry, "retry", "重试"),
    (Command::Cancel, "cancel", "取消"),
    (Command::Revert, "revert", "回滚"),
    (Command::Submit, "submit", "提交"),
    (Command::Override, "override", "越权"),
    (Command::Routine, "routine", "定时"),
    (Command::Debate, "debate", "辩论"),
    (Command::Audit, "audit", "审计"),
    (Command::Proposal, "proposal", "提案"),
];

impl Command {
    pub fn name(self) -> &'static str {
        NAMES
            .iter()
            .find(|(command, ..)| *command == self)
            .map_or("", |(_, name, _)| name)
    }

    pub fn is_a_stop(self) -> bool {
        matches!(self, Self::Stop | Self::Halt)
    }

    /// `None` if even a stranger may use it.
    pub fn least_role(self) -> Option<Role> {
        match self {
            Self::Whoami | Self::Claim => None,
            Self::Stop | Self::Continue | Self::Status | Self::Bots | Self::New | Self::Help => {
                Some(Role::Member)
            }
            Self::Usage | Self::Compress | Self::Remember | Self::Forget => Some(Role::Member),
            Self::Task | Self::Board | Self::Show | Self::Comment => Some(Role::Member),
            Self::Unblock
            | Self::Retry
            | Self::Cancel
            | Self::Submit
            | Self::Debate
            | Self::Audit => Some(Role::Member),
            // A member may look, and only a lead may change.
            Self::Listen | Self::Budget | Self::Model | Self::Routine | Self::Proposal => {
                Some(Role::Member)
            }
            Self::Halt | Self::Resume | Self::Room | Self::Allow | Self::Revoke | Self::Reload => {
                Some(Role::Lead)
            }
            Self::Approve | Self::Deny | Self::Revert | Self::Override => Some(Role::Lead),
        }
    }
}

/// What commands need beyond the store.
pub struct CommandServices {
    pub store: Store,
    pub chats: Arc<Chats>,
    pub sandbox: Arc<Sandbox>,
    pub servers: Arc<McpServers>,
    pub reloader: Arc<Reloader>,
    pub claim_code: ClaimCode,
}

/// A message as it is being decided on.
pub struct Context<'a> {
    pub transaction: Transaction<'a>,
    pub services: &'a CommandServices,
    pub config: &'a Config,
    pub incoming: Incoming,
    /// The message as the bots would read it.
    pub text: &'a str,
    /// `None` for a stranger.
    pub role: Option<Role>,
    pub settings: ChatSettings,
    pub epochs: Epochs,
}

impl<'a> Context<'a> {
    pub async fn driver<'b>(&'b mut self, room: &'b Room) -> Result<RoomTransaction<'b, 'a>> {
        RoomTransaction::open(
            &mut self.transaction,
            self.config,
            room,
            &self.epochs,
            &self.incoming.place,
        )
        .await
    }

    fn chat_scope<'b>(&'b mut self, room: &'b Room) -> ChatScope<'b, 'a> {
        ChatScope {
            transaction: &mut self.transaction,
            config: self.config,
            room,
            epochs: &self.epochs,
            place: &self.incoming.place,
        }
    }

    /// The message after its command's name, as it was written, with its code and its mentions.
    fn rest(&self) -> &'a str {
        parse::split_name(
            self.text
                .split_once(['/', '／', '、'])
                .map_or("", |(_, after)| after),
        )
        .1
        .trim()
    }

    /// The one line that anything gets which would start work during a halt.
    pub fn halt_notice(&self) -> Option<Card> {
        let halt = self.epochs.halted()?;
        let since = halt.at.format(&self.config.timezone, "%m-%d %H:%M");
        Some(Card::warning(
            Text::new("is_halted")
                .with("since", since)
                .with_person(&halt.by),
        ))
    }
}

/// The caller has checked [`Command::least_role`].
/// Returns the reply, or `None` if a card shows the outcome or a stranger asks too often. `room` is
/// `None` in a group that is none.
pub async fn run(
    context: &mut Context<'_>,
    room: Option<&Room>,
    invocation: &Invocation,
) -> Result<Option<Card>> {
    Ok(Some(match (invocation.command, room) {
        (Command::Halt, _) => halt::run(context).await?,
        (Command::Resume, _) => resume::run(context, invocation),
        (Command::Status, _) => status::run(context, room).await?,
        (Command::Room, _) => room::run(context, invocation),
        (Command::Allow, _) => allow::run(context, invocation).await?,
        (Command::Revoke, _) => revoke::run(context, invocation).await?,
        (Command::Reload, _) => reload::run(context).await?,
        (Command::Help, _) => help::run(),
        (Command::Whoami, _) => return whoami::run(context).await,
        (Command::Claim, _) => return claim::run(context, invocation).await,
        (Command::Approve | Command::Deny, _) => return approve::run(context, invocation).await,
        (Command::Usage, _) => usage::run(context).await?,
        (Command::Budget, _) => budget::run(context, invocation).await?,
        (Command::Forget, _) => forget::run(context, invocation).await?,
        (Command::Proposal, _) => return proposal::run(context, invocation).await,
        // Work goes on after a reload has removed its room.
        (Command::Stop, None) => {
            stop::run(
                context,
                &Room::new(String::new(), context.config.active_bots()),
                invocation,
            )
            .await?
        }
        (_, None) => not_a_room(),
        (Command::Audit, _) => audit::run(context, invocation).await?,
        (Command::Task, Some(room)) => return task::run(context, room).await,
        (Command::Debate, Some(room)) => return debate::run(context, room).await,
        (Command::Board, _) => {
            let store = &context.services.store;
            TaskScope::from(store, context.config, &context.incoming.place)
                .await?
                .board(store)
                .await?
        }
        (
            Command::Show
            | Command::Comment
            | Command::Unblock
            | Command::Retry
            | Command::Cancel
            | Command::Revert
            | Command::Submit,
            _,
        ) => {
            return steer::run(context, invocation.command).await;
        }
        (Command::Stop, Some(room)) => stop::run(context, room, invocation).await?,
        (Command::Override, Some(room)) => r#override::run(context, room).await?,
        (Command::Bots, Some(room)) => bots::run(context, room).await?,
        (Command::Model, Some(room)) => model::run(context, room, invocation).await?,
        (Command::Compress, Some(room)) => compress::run(context, room, invocation).await?,
        (Command::Remember, Some(room)) => remember::run(context, room, invocation).await?,
        (Command::Routine, Some(room)) => routine::run(context, room, invocation).await?,
        (Command::New, Some(room)) => new::run(context, room, invocation).await?,
        (Command::Listen, Some(room)) => listen::run(context, room, invocation),
        (Command::Continue, Some(room)) => r#continue::run(context, room, invocation).await?,
    }))
}

pub fn not_a_room() -> Card {
    Card::info(Text::new("not_a_room"))
}

pub fn only_a_lead(command: Command) -> Card {
    Card::warning(Text::new("only_a_lead").with("command", command.name()))
}

/// Gives each name once, as `hermes` or `hermes ×3`.
fn tally<T: Display + PartialEq>(names: &[T]) -> Vec<String> {
    let mut counts: Vec<(&T, usize)> = Vec::new();
    for name in names {
        match counts.iter_mut().find(|(known, _)| *known == name) {
            Some((_, count)) => *count += 1,
            None => counts.push((name, 1)),
        }
    }
    let labels = counts.into_iter().map(|(name, count)| match count {
        1 => name.to_string(),
        _ => format!("{name} ×{count}"),
    });
    labels.collect()
}
