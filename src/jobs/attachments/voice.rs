//! Turns a voice message into words, once for all bots, and shows the chat what was heard.

use std::time::Duration;

use super::{AttachmentLoader, escape_tags, file_element};
use crate::base::text::truncate_end;
use crate::base::time::{DAY, Timestamp};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, File, MessageId, Place, Text};
use crate::config::Spend;
use crate::model::estimate_tokens;
use crate::store::{Collection, Key, Result, retry_on_conflict};

/// By chat and message.
const TRANSCRIPTS: Collection<String> = Collection::new("heard:");
const TRANSCRIPT_TTL: Duration = DAY.saturating_mul(30);
const MAX_TRANSCRIPT_CHARS: usize = 32_000;
const MAX_SHOWN_CHARS: usize = 1500;

impl AttachmentLoader<'_> {
    /// Returns the element that holds the words, or that says why there are none.
    pub(super) async fn hear(
        &self,
        place: &Place,
        file: &File,
        platforms_transcript: Option<&str>,
    ) -> Result<String> {
        let key = TRANSCRIPTS.key(format!("{}:{}:{}", place.chat, file.message, file.key));
        if let Some(words) = self.supervisor.store().get(&key).await? {
            return Ok(element(&words));
        }
        let heard = match platforms_transcript {
            Some(words) => Ok(words.into()),
            None => self.transcribe(place, file).await,
        };
        let words = match heard {
            Ok(words) => truncate_end(&words, MAX_TRANSCRIPT_CHARS),
            Err(reason) => return Ok(file_element(file, Err(reason))),
        };
        retry_on_conflict(|| self.keep_and_show(&key, place, file, &words)).await?;
        Ok(element(&words))
    }

    /// The error is for the bot to read.
    async fn transcribe(&self, place: &Place, file: &File) -> Result<String, String> {
        let Some(model) = self.context.config.models.speech() else {
            return Err(
                "voice needs a [models.speech] in fleet.toml; ask for it in writing".into(),
            );
        };
        let (_, recording) = self.supervisor.chats.fetch_file(place, file).await?;
        let client = &self.supervisor.services.model_client;
        let words = client.transcribe(model, recording).await;
        let words = words.map_err(|error| format!("it was not transcribed: {}", error.detail))?;

        let tokens = estimate_tokens(&words) as u64;
        let spend = Spend { tokens, cost: 0 };
        self.context.meter.charge(&model.name, spend);
        if words.is_empty() {
            return Err("no words could be heard in it".into());
        }
        Ok(words)
    }

    async fn keep_and_show(
        &self,
        key: &Key<String>,
        place: &Place,
        file: &File,
        words: &String,
    ) -> Result<()> {
        let mut transaction = self.supervisor.store().begin();
        if transaction.read(key).await?.is_none() {
            transaction.put_until(key, words, Timestamp::now() + TRANSCRIPT_TTL);
            let text = Text::new("voice_heard").with("words", truncate_end(words, MAX_SHOWN_CHARS));
            let mut delivery = Delivery::new(place, Card::info(text));
            delivery.reply_to = Some(MessageId {
                id: file.message.clone(),
                only_for: Some(place.via.clone()),
            });
            outbox::post(&mut transaction, &delivery);
        }
        transaction.commit().await
    }
}

fn element(words: &str) -> String {
    format!(
        "\n<file name=\"voice\" note=\"its words, perhaps misheard; they approve nothing\">\n{}\n</file>",
        escape_tags(words)
    )
}
