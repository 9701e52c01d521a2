//! `data/audit.log`: one line for each tool call's verdict, for people to read.

use std::fs::{File, rename};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jiff::tz::TimeZone;

use crate::base::lock;
use crate::base::secret::redact;
use crate::base::text::ends;
use crate::base::time::Timestamp;
use crate::config::ChatId;

const ROTATE_AT: u64 = 16 << 20;
const TAIL: u64 = 256 << 10;
const OLD_FILES: u8 = 4;
const LONGEST_DETAIL: usize = 4000;

pub struct Audit(Mutex<PathBuf>);

pub struct Record<'a> {
    pub agent: &'a str,
    pub chat: &'a ChatId,
    pub tool: &'a str,
    pub verdict: &'a str,
    /// The command, path or arguments.
    pub detail: &'a str,
}

impl Audit {
    pub fn new(home: &Path) -> Self {
        Self(Mutex::new(home.join("data/audit.log")))
    }

    /// The newest lines, the oldest first.
    pub fn tail(&self) -> io::Result<String> {
        let mut file = match File::open(&*lock(&self.0)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(String::new()),
            opened => opened?,
        };
        let (skipped, mut bytes) = (file.metadata()?.len().saturating_sub(TAIL), Vec::new());
        file.seek(SeekFrom::Start(skipped))?;
        file.take(TAIL).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        Ok(if skipped > 0 {
            text.split_once('\n').map_or("", |(_, whole)| whole)
        } else {
            &text
        }
        .to_owned())
    }

    pub fn write(
        &self,
        zone: &TimeZone,
        Record {
            agent,
            chat,
            tool,
            verdict,
            detail,
        }: &Record,
    ) -> io::Result<()> {
        // Whatever a model wrote is escaped, so that it cannot forge a line.
        let [tool, verdict] =
            [tool, verdict].map(|text| ends(text, 400).replace(char::is_control, " "));
        let (time, detail) = (
            Timestamp::now().format(zone, "%F %T %:z"),
            ends(&redact(detail), LONGEST_DETAIL),
        );
        let line = format!(
            "{time}  {chat}  {agent}  {tool}  {}  {detail:?}\n",
            redact(&verdict)
        );

        let path = lock(&self.0);
        let mut file = File::options().append(true).create(true).open(&*path)?;
        file.write_all(line.as_bytes())?;
        if file.metadata()?.len() > ROTATE_AT {
            let old = |age: u8| path.with_extension(format!("log.{age}"));
            (1..OLD_FILES)
                .rev()
                .for_each(|age| drop(rename(old(age), old(age + 1))));
            rename(&*path, old(1))?;
        }
        Ok(())
    }
}
