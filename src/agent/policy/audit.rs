//! `data/audit.log`: one line for each tool call's verdict, for people to read.

use std::fs::{File, rename};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jiff::tz::TimeZone;

use crate::base::lock;
use crate::base::secret::redact;
use crate::base::text::truncate_middle;
use crate::base::time::Timestamp;
use crate::config::ChatId;

/// The log is rotated once it is larger.
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_ROTATED_FILES: u8 = 4;
/// For the tool's name and for the verdict.
const MAX_FIELD_CHARS: usize = 400;
const MAX_DETAIL_CHARS: usize = 4000;

/// Appends to the audit log, and rotates it.
pub struct AuditLog {
    /// The lock also keeps two writers from rotating at once.
    path: Mutex<PathBuf>,
}

/// One line of the audit log.
pub struct AuditRecord<'a> {
    pub agent: &'a str,
    pub chat: &'a ChatId,
    pub tool: &'a str,
    pub verdict: &'a str,
    /// The command, path or arguments.
    pub detail: &'a str,
}

impl AuditLog {
    pub fn new(home: &Path) -> Self {
        Self {
            path: Mutex::new(home.join("data/audit.log")),
        }
    }

    /// Every line that is kept, the oldest first.
    pub fn for_each_line(&self, mut visit: impl FnMut(&str)) -> io::Result<()> {
        let path = lock(&self.path).clone();
        let older = (1..=MAX_ROTATED_FILES)
            .rev()
            .map(|number| rotated(&path, number));
        for file in older.chain([path.clone()]) {
            let file = match File::open(file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            for line in BufReader::new(file).split(b'\n') {
                visit(&String::from_utf8_lossy(&line?));
            }
        }
        Ok(())
    }

    pub fn write(&self, zone: &TimeZone, record: &AuditRecord) -> io::Result<()> {
        let line = format_line(zone, record);

        let path = lock(&self.path);
        let mut file = File::options().append(true).create(true).open(&*path)?;
        file.write_all(line.as_bytes())?;
        if file.metadata()?.len() > MAX_FILE_BYTES {
            rotate(&path)?;
        }
        Ok(())
    }
}

/// Whatever a model wrote is escaped, so that it cannot forge a line.
fn format_line(zone: &TimeZone, record: &AuditRecord) -> String {
    let AuditRecord { agent, chat, .. } = record;
    let time = Timestamp::now().format(zone, "%F %T %:z");
    let tool = single_line(record.tool);
    let verdict = single_line(record.verdict);
    let verdict = redact(&verdict);
    // `{:?}` quotes this string and escapes its line breaks.
    let detail = truncate_middle(&redact(record.detail), MAX_DETAIL_CHARS);
    format!("{time}  {chat}  {agent}  {tool}  {verdict}  {detail:?}\n")
}

fn single_line(text: &str) -> String {
    truncate_middle(text, MAX_FIELD_CHARS).replace(char::is_control, " ")
}

/// Renames the log to `audit.log.1`, after moving each older file one number up.
fn rotate(path: &Path) -> io::Result<()> {
    for number in (1..MAX_ROTATED_FILES).rev() {
        // The older file may not exist yet.
        let _ = rename(rotated(path, number), rotated(path, number + 1));
    }
    rename(path, rotated(path, 1))
}

fn rotated(path: &Path, number: u8) -> PathBuf {
    path.with_extension(format!("log.{number}"))
}
