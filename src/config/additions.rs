//! Adds files to a home, and removes them again unless the caller finds that the home still loads.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::Error;

/// The files and folders that were created so far. Dropping it without `keep` removes them.
#[derive(Default)]
pub struct Additions(Vec<PathBuf>);

impl Additions {
    /// Creates a file and its folders. It never replaces a file.
    pub fn add(&mut self, file: &Path, content: impl Read, executable: bool) -> Result<(), Error> {
        self.create_file(file, content, executable)
            .map_err(|error| {
                let problem = format!("cannot be written: {error}. Check its folder");
                Error::of_file(file, problem)
            })
    }

    pub fn keep(mut self) {
        self.0.clear();
    }

    fn create_file(
        &mut self,
        file: &Path,
        mut content: impl Read,
        executable: bool,
    ) -> io::Result<()> {
        let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
        let missing_folders: Vec<_> = file.ancestors().skip(1).take_while(is_missing).collect();
        for folder in missing_folders.into_iter().rev() {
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
        io::copy(&mut content, &mut opened)?;
        Ok(())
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
