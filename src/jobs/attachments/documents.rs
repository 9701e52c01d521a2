//! Reads the documents that people link, and says where to click if the app may not.

use super::{AttachmentLoader, SavedFile, escape_tags};
use crate::agent::with_workspace;
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::base::time::DAY;
use crate::chat::outbox::{self, Delivery};
use crate::chat::settings::room_of_work;
use crate::chat::{Card, DocumentError, File, Place, Text};
use crate::store::{Result, retry_on_conflict};

/// A bot reads the rest of a longer document in its file.
const MAX_INLINE_CHARS: usize = 16_000;

impl AttachmentLoader<'_> {
    /// The inner error is for the bot to read.
    pub(super) async fn save_document(
        &self,
        place: &Place,
        file: &File,
    ) -> Result<Result<SavedFile, String>> {
        let mut transaction = self.supervisor.store().begin();
        let room = room_of_work(
            &mut transaction,
            &self.context.config,
            place,
            &self.context.bot,
        )
        .await?;
        let text = match self
            .supervisor
            .chats
            .fetch_document(place, &room.bots, file)
            .await
        {
            Ok(text) => redact(&text).into_owned(),
            Err(error) => {
                retry_on_conflict(|| self.explain_access(place, file, &error)).await?;
                return Ok(Err(error.to_string()));
            }
        };

        let mut content = escape_tags(&truncate_end(&text, MAX_INLINE_CHARS));
        if text.chars().count() > MAX_INLINE_CHARS {
            content += "\n[The rest is in the file.]";
        }
        let size = text.len();
        let name = format!("{}.md", file.key);
        let saving = with_workspace(self.workspace, move |workspace| {
            workspace.save_attachment(&name, text.as_bytes())
        });
        Ok(saving.await.map(|path| SavedFile {
            path,
            size,
            content: format!("\n{content}\n"),
        }))
    }

    /// Once for each link in a message, however many bots and stages try it.
    async fn explain_access(
        &self,
        place: &Place,
        file: &File,
        error: &DocumentError,
    ) -> Result<()> {
        let scope = match error {
            DocumentError::NoAccess if self.explains_access => None,
            DocumentError::NoScope(scope) if self.explains_access => Some(scope),
            _ => return Ok(()),
        };
        let mut transaction = self.supervisor.store().begin();
        let name = format!("document:{}:{}:{}", place.chat, file.message, file.key);
        if transaction.once_per(DAY, &name).await? {
            let text = Text::new("document_closed")
                .with("link", &file.name)
                .with("scope", scope);
            outbox::post(&mut transaction, &Delivery::new(place, Card::warning(text)));
        }
        transaction.commit().await
    }
}
