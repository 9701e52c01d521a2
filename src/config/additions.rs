//! New files in a home, which go again unless the home turns out to load with them.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::Error;

/// Dropping it removes every file and folder that it made.
#[derive(Default)]
pub struct Additions(Vec<PathBuf>);

impl Additions {
    /// Never replaces a file.
    pub fn add(
        &mut self,
        file: &Path,
        mut content: impl Read,
        executable: bool,
    ) -> Result<(), Error> {
        let mut write = || {
            let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
            for folder in file
                .ancestors()
                .skip(1)
                .take_while(is_missing)
                .collect::<Vec<_>>()
                .into_iter()
                .rev()
            {
                DirBuilder::new().mode(0o700).create(folder)?;
                self.0.push(folder.into());
            }
            let mode = if executable { 0o700 } else { 0o600 };
            let mut opened = File::options()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(file)?;
            self.0.push(file.into());
            io::copy(&mut content, &mut opened).map(drop)
        };
        write().map_err(|error| {
            Error::new(
                file,
                "",
                format!("cannot be written: {error}. Check its folder"),
            )
        })
    }

    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for Additions {
    fn drop(&mut self) {
        for path in self.0.iter().rev() {
            // A folder into which someone else has put a file stays.
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
}
