//! The list of commands, with their names and who may use each.

use crate::chat::access::Role;

/// A slash command, without its arguments.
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
    Diff,
    Comment,
    Unblock,
    Retry,
    Cancel,
    Revert,
    Review,
    Mend,
    Merge,
    Submit,
    Override,
    Routine,
    Debate,
    Audit,
    Proposal,
}

/// Each command with its name and its Chinese alias.
pub const NAMES: [(Command, &str, &str); 41] = [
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
    (Command::Diff, "diff", "改动"),
    (Command::Comment, "comment", "补充"),
    (Command::Unblock, "unblock", "解阻"),
    (Command::Retry, "retry", "重试"),
    (Command::Cancel, "cancel", "取消"),
    (Command::Revert, "revert", "回滚"),
    (Command::Review, "review", "评审"),
    (Command::Mend, "mend", "修复"),
    (Command::Merge, "merge", "合并"),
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

    pub fn is_stop(self) -> bool {
        matches!(self, Self::Stop | Self::Halt)
    }

    /// Whether it can set work going, and so must not take effect after a stop that came later.
    pub fn starts_work(self) -> bool {
        matches!(
            self,
            Self::Resume
                | Self::Continue
                | Self::Task
                | Self::Unblock
                | Self::Retry
                | Self::Revert
                | Self::Review
                | Self::Mend
                | Self::Merge
                | Self::Submit
                | Self::Debate
                | Self::Audit
                | Self::Compress
        )
    }

    /// Whether even a stranger may use it.
    pub fn is_public(self) -> bool {
        self.min_role().is_none()
    }

    /// The lowest role that may use it. `None` is a stranger's.
    pub fn min_role(self) -> Option<Role> {
        match self {
            Self::Whoami | Self::Claim => None,
            Self::Stop
            | Self::Continue
            | Self::Status
            | Self::Bots
            | Self::New
            | Self::Help
            | Self::Usage
            | Self::Compress
            | Self::Remember
            | Self::Forget
            | Self::Task
            | Self::Board
            | Self::Show
            | Self::Diff
            | Self::Comment
            | Self::Unblock
            | Self::Retry
            | Self::Cancel
            | Self::Review
            | Self::Mend
            | Self::Submit
            | Self::Debate
            | Self::Audit => Some(Role::Member),
            // A member may look. These commands check themselves that only a lead makes a change.
            Self::Listen | Self::Budget | Self::Model | Self::Routine | Self::Proposal => {
                Some(Role::Member)
            }
            Self::Halt
            | Self::Resume
            | Self::Room
            | Self::Allow
            | Self::Revoke
            | Self::Reload
            | Self::Approve
            | Self::Deny
            | Self::Revert
            | Self::Merge
            | Self::Override => Some(Role::Lead),
        }
    }
}
