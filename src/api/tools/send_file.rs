//! `send_file`.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::tool::{Arguments, Change, Plan, Planned, ToolEffect, ToolResult};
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

impl Arguments for SendFile {
    const NAME: &str = "send_file";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let path = self.path.clone();
        agent.environment.workspace.refresh_project_files().await?;
        let (name, bytes) = agent
            .on_files(move |files| files.load_file(&path, MAX_FILE_BYTES as u64))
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
        let copy = agent
            .context
            .config
            .home
            .join("data/outbox")
            .join(random::id());
        Ok(Plan::in_store(
            self.path,
            Sending {
                upload: Upload { name, path: copy },
                bytes,
            },
        ))
    }
}

struct Sending {
    upload: Upload,
    bytes: Vec<u8>,
}

impl Sending {
    /// The outbox gets a copy, which the bot cannot change or delete before it has left.
    async fn copy(&self) -> std::io::Result<()> {
        tokio::fs::create_dir_all(self.upload.path.with_file_name("")).await?;
        tokio::fs::write(&self.upload.path, &self.bytes).await
    }
}

impl Change for Sending {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            if let Err(capped) = super::pay_for_message(agent, transaction).await? {
                return Ok(Err(capped));
            }
            if let Err(error) = self.copy().await {
                return Ok(Err(format!("The file could not be queued: {error}.")));
            }
            let (context, name) = (agent.context, &self.upload.name);
            let mut delivery = Delivery::new(
                &context.place,
                Card::from_bot(Layout::Reply, &context.bot, format!("[file {name}]")),
            );
            (delivery.file, delivery.stamp) =
                (Some(self.upload.clone()), Some(context.stamp.clone()));
            outbox::post(transaction, &delivery);
            Ok(Ok(format!("{name} is on its way to the chat.")))
        })
    }
}
