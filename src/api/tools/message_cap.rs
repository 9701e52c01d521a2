//! Counts what tools put into a chat against the room's cap on messages, so that a bot cannot get
//! around the cap by calling a tool instead of speaking.

use crate::agent::Agent;
use crate::agent::tool::{AgentMode, ToolResult};
use crate::chat::Epochs;
use crate::store::{self, Transaction};
use crate::team::board::{BoardTransaction, TaskRefusal};
use crate::team::room::RoomTransaction;

pub(super) const CAP_REACHED: &str =
    "Not sent: the team's messages are used up. Say so, and end your turn.";

/// Opens the conversation in which `agent` is at work.
pub(super) async fn open_room<'a, 's>(
    agent: &'a Agent<'_>,
    transaction: &'a mut Transaction<'s>,
    epochs: &'a Epochs,
) -> store::Result<RoomTransaction<'a, 's>> {
    let context = agent.context;
    RoomTransaction::open(
        transaction,
        &context.config,
        &agent.room,
        epochs,
        &context.place,
    )
    .await
}

/// Uses up one of the team's messages. Returns `false` if none is left.
pub(super) async fn spend_message(
    agent: &Agent<'_>,
    transaction: &mut Transaction<'_>,
) -> store::Result<bool> {
    let epochs = Epochs::read(transaction, &agent.context.place.chat).await?;
    let mut room = open_room(agent, transaction, &epochs).await?;
    room.spend_message(&agent.context.run_id).await
}

/// Writes a change to the board, unless `outcome` is a refusal. In a chat it costs a message.
pub(super) async fn finish_board_change(
    agent: &Agent<'_>,
    board: BoardTransaction<'_, '_>,
    outcome: Result<String, TaskRefusal>,
) -> store::Result<ToolResult> {
    let confirmation = match outcome {
        Ok(confirmation) => confirmation,
        Err(refusal) => return Ok(Err(refusal.to_string())),
    };
    if agent.instructions.mode == AgentMode::Chat {
        let is_within_cap = spend_message(agent, board.transaction).await?;
        if !is_within_cap {
            return Ok(Err(CAP_REACHED.into()));
        }
    }
    board.close().await?;
    Ok(Ok(confirmation))
}
