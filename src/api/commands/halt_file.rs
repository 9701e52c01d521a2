//! The file `data/halt` lets a halt that could not be stored survive a restart.
//!
//! Its space is taken beforehand and it is overwritten in place, so that it can be written on a
//! full disk.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;

use crate::chat::Halt;
use crate::store::{Error, Result};

const RESERVED_BYTES: usize = 4096;
/// A store that takes longer may hang until the gateway is ended.
const SLOW_STORE_TIMEOUT: Duration = Duration::from_secs(1);

/// The file holds a halt as JSON, or nothing, padded with spaces.
pub struct HaltFile(PathBuf);

impl HaltFile {
    pub fn in_home(home: &Path) -> Self {
        Self(home.join("data/halt"))
    }

    /// Creates the file at its full size, and keeps a halt that is already in it.
    pub fn reserve(&self) -> io::Result<()> {
        if let Ok(metadata) = self.0.metadata()
            && metadata.len() >= RESERVED_BYTES as u64
        {
            return Ok(());
        }
        File::options().append(true).create(true).open(&self.0)?;
        self.overwrite(self.read().as_ref())
    }

    pub fn read(&self) -> Option<Halt> {
        serde_json::from_slice(&fs::read(&self.0).ok()?).ok()
    }

    /// Runs `storing`, which is one attempt to store the halt. If that is slow or the store is
    /// unavailable, the file holds the halt until an attempt gets through.
    pub async fn keep_until_stored<T>(
        &self,
        halt: &Halt,
        storing: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mut storing = pin!(storing);
        let result = match timeout(SLOW_STORE_TIMEOUT, &mut storing).await {
            Ok(result) => result,
            Err(_elapsed) => {
                self.keep(halt);
                storing.await
            }
        };
        if matches!(result, Err(Error::Unavailable(_))) {
            self.keep(halt);
        } else {
            self.clear(halt);
        }
        result
    }

    /// One halt is as good as another, so the first stays.
    fn keep(&self, halt: &Halt) {
        if self.read().is_none()
            && let Err(error) = self.overwrite(Some(halt))
        {
            tracing::error!(
                %error,
                file = %self.0.display(),
                "cannot keep the halt for a restart"
            );
        }
    }

    fn clear(&self, halt: &Halt) {
        let is_kept = self
            .read()
            .is_some_and(|kept| kept.at == halt.at && kept.by.id == halt.by.id);
        if is_kept && let Err(error) = self.overwrite(None) {
            tracing::error!(
                %error,
                file = %self.0.display(),
                "cannot clear the halt, so a restart will repeat it"
            );
        }
    }

    fn overwrite(&self, halt: Option<&Halt>) -> io::Result<()> {
        let mut content = match halt {
            Some(halt) => serde_json::to_vec(halt)?,
            None => Vec::new(),
        };
        content.resize(RESERVED_BYTES.max(content.len()), b' ');
        let file = File::options().write(true).open(&self.0)?;
        file.write_all_at(&content, 0)?;
        file.sync_data()
    }
}
