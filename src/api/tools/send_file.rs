//! The `send_file` tool, which posts a file that the agent can read to its chat.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use super::message_cap::{CAP_REACHED, spend_message};
use crate::agent::Agent;
use crate::agent::tool::{Plan, PlanResult, StoreChange, ToolArguments, ToolEffect, ToolResult};
use crate::base::random;
use crate::base::secret::redact;
use crate::chat::outbox::{self, Delivery, Upload};
use crate::chat::{Card, Layout, MAX_FILE_BYTES};
use crate::store::{Result, Transaction};

/// Send a file or an image to the chat.
#[derive(Deserialize, JsonSchema)]
pub struct SendFile {
    path: String,
}

impl ToolArguments for SendFile {
    const NAME: &str = "send_file";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let path = self.path.clone();
        agent.environment.workspace.refresh_project_files().await?;
        let (name, bytes) = agent
            .on_files(move |workspace| workspace.load_file(&path, MAX_FILE_BYTES as u64))
            .await?;
        if bytes.is_empty() {
            return Err("The file is empty, and no platform takes an empty file.".into());
        }
        let text = String::from_utf8_lossy(&bytes);
        if redact(&text) != text {
            return Err(
                "The file holds one of the gateway's secrets, so it cannot be sent.".into(),
            );
        }

        let outbox_folder = agent.context.config.home.join("data/outbox");
        let upload = Upload {
            name,
            path: outbox_folder.join(random::id()),
        };
        Ok(Plan::in_store(self.path, QueueUpload { upload, bytes }))
    }
}

struct QueueUpload {
    upload: Upload,
    bytes: Vec<u8>,
}

impl QueueUpload {
    /// The outbox gets a copy, which the bot cannot change or delete before it is sent.
    async fn write_copy(&self) -> std::io::Result<()> {
        tokio::fs::create_dir_all(self.upload.path.with_file_name("")).await?;
        tokio::fs::write(&self.upload.path, &self.bytes).await
    }
}

impl StoreChange for QueueUpload {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let is_within_cap = spend_message(agent, transaction).await?;
            if !is_within_cap {
                return Ok(Err(CAP_REACHED.into()));
            }
            if let Err(error) = self.write_copy().await {
                return Ok(Err(format!("The file could not be queued: {error}.")));
            }

            let context = agent.context;
            let name = &self.upload.name;
            let card = Card::from_bot(Layout::Reply, &context.bot, format!("[file {name}]"));
            let mut delivery = Delivery::new(&context.place, card);
            delivery.file = Some(self.upload.clone());
            delivery.epoch_snapshot = Some(context.epoch_snapshot.clone());
            outbox::post(transaction, &delivery);
            Ok(Ok(format!("{name} is on its way to the chat.")))
        })
    }
}
