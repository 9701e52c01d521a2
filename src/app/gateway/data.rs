//! A home's `data/` folder, which belongs to one gateway at a time.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::integrity;
use crate::api::console::control;
use crate::base::random;
use crate::config::Config;
use crate::store::{JobRunner, Store};

pub const DATABASE: &str = "fleet.db";

pub struct Data {
    pub(super) folder: PathBuf,
    /// The same after a restart, so that the gateway can take its own leases back at once.
    pub(super) gateway: String,
    /// Locked until the process ends, however it ends.
    _lock: File,
}

impl Data {
    pub fn lock(home: &Path) -> Result<Self> {
        let taken = || {
            format!(
                "another gateway is already running on {}. End it first, or choose another --home",
                home.display()
            )
        };
        Self::try_lock(home)?.with_context(taken)
    }

    /// `None` while a gateway runs.
    pub fn try_lock(home: &Path) -> Result<Option<Self>> {
        let folder = home.join("data");
        let unusable = || format!("{} is not usable; check its permissions", folder.display());
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .with_context(unusable)?;
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(folder.join("gateway"))
            .with_context(unusable)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error).with_context(unusable),
        }
        // Whoever wrote it has gone.
        let _ = std::fs::remove_file(home.join(control::FILE));
        let mut gateway = String::new();
        if file.read_to_string(&mut gateway).with_context(unusable)? == 0 {
            gateway = random::id();
            file.write_all(gateway.as_bytes()).with_context(unusable)?;
        }
        Ok(Some(Self {
            folder,
            gateway,
            _lock: file,
        }))
    }

    /// Refuses a store that has lost its content, and takes up a halt that is still to be stored.
    pub async fn open_store(&self, config: &Config) -> Result<(Store, JobRunner)> {
        let (store, worker) = self.connect(config).await?;
        integrity::check_content(config, &store).await?;
        control::take_up_halt(&store, config).await?;
        Ok((store, worker))
    }

    async fn connect(&self, config: &Config) -> Result<(Store, JobRunner)> {
        let Some(address) = &config.store.redis else {
            let file = self.folder.join(DATABASE);
            integrity::prepare_file(config, &file).await?;
            return Store::sqlite(&file, &self.gateway)
                .with_context(|| format!("cannot open {}", file.display()));
        };
        let fix = "Start Redis or correct [store], or remove the key to use SQLite";
        Ok(
            Store::redis(address, config.name.as_ref().unwrap_or(&self.gateway))
                .await
                .map_err(|error| config.error("store.url", format!("{error}. {fix}")))?,
        )
    }
}
