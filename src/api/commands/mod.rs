//! The slash commands, by which people talk to the gateway itself. `command.rs` lists them,
//! `parse.rs` recognises them, and [`run`] passes each to the file that is named after it.
//!
//! A command takes effect in the commit that records its message. It never waits for a turn or
//! calls a model.

mod allow;
mod approve;
mod audit;
mod bots;
mod budget;
mod claim;
mod claim_code;
mod command;
mod compress;
mod context;
mod r#continue;
mod debate;
mod debate_arguments;
mod forget;
mod halt;
mod halt_file;
mod help;
mod listen;
mod model;
mod new;
mod r#override;
mod parse;
mod people;
mod proposal;
mod reload;
mod reloader;
mod remember;
mod replies;
mod resume;
mod review;
mod revoke;
mod room;
mod routine;
mod status;
mod stop;
mod task;
mod task_actions;
mod usage;
mod whoami;

pub use self::claim_code::ClaimCode;
pub use self::command::Command;
pub use self::context::{CommandServices, MessageContext};
pub use self::halt_file::HaltFile;
pub use self::parse::{Intent, Invocation, parse};
pub use self::reloader::Reloader;
pub use self::replies::{display_name, not_a_room, only_a_lead};
pub use self::resume::end_halt;
pub use self::task::start as start_task;
pub use self::task_actions::act_on_task;
use crate::chat::Card;
use crate::config::Room;
use crate::store::Result;

/// Runs a command, after the caller has checked [`Command::min_role`]. `room` is `None` in a chat
/// that is not a room.
///
/// Returns the reply. There is none if another card shows the outcome, or if a stranger asks too
/// often.
pub async fn run(
    context: &mut MessageContext<'_>,
    room: Option<&Room>,
    invocation: &Invocation,
) -> Result<Option<Card>> {
    let reply = match (invocation.command, room) {
        // These work in any chat.
        (Command::Stop, _) => stop::run(context, room, invocation).await?,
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

        // The others need a room.
        (_, None) => not_a_room(),
        (Command::Audit, Some(_)) => audit::run(context, invocation).await?,
        (Command::Task, Some(room)) => return task::run(context, room).await,
        (Command::Review, Some(room)) => return review::run(context, room).await,
        (Command::Debate, Some(room)) => return debate::run(context, room).await,
        (Command::Board, Some(_)) => {
            let task_scope = context.task_scope().await?;
            task_scope
                .board_card(&context.services.store, context.config)
                .await?
        }
        (
            Command::Show
            | Command::Diff
            | Command::Comment
            | Command::Unblock
            | Command::Retry
            | Command::Cancel
            | Command::Revert
            | Command::Mend
            | Command::Merge
            | Command::Submit,
            Some(_),
        ) => return task_actions::run(context, invocation.command).await,
        (Command::Override, Some(room)) => r#override::run(context, room).await?,
        (Command::Bots, Some(room)) => bots::run(context, room).await?,
        (Command::Model, Some(room)) => model::run(context, room, invocation).await?,
        (Command::Compress, Some(room)) => compress::run(context, room, invocation).await?,
        (Command::Remember, Some(room)) => remember::run(context, room, invocation).await?,
        (Command::Routine, Some(room)) => routine::run(context, room, invocation).await?,
        (Command::New, Some(room)) => new::run(context, room, invocation).await?,
        (Command::Listen, Some(room)) => listen::run(context, room, invocation),
        (Command::Continue, Some(room)) => r#continue::run(context, room, invocation).await?,
    };
    Ok(Some(reply))
}
