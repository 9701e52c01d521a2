//! Sets up the structured log, which goes to standard error with known secrets redacted.

use std::io::{self, Write};

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::base::secret::redact;

#[derive(Args)]
pub struct Options {
    /// How much to log: error, warn, info or debug
    #[arg(
        long,
        env = "BOTFLEET_LOG",
        global = true,
        default_value = "info",
        value_name = "LEVEL"
    )]
    log: LevelFilter,
    /// How to write each line of the log
    #[arg(
        long,
        env = "BOTFLEET_LOG_FORMAT",
        global = true,
        default_value = "text",
        value_name = "FORMAT"
    )]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// Writes to standard error. The formatter hands over each event in one write, so no secret can be
/// split across two.
struct RedactingWriter;

impl Write for RedactingWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        io::stderr().write_all(redact(&text).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Options {
    /// Lowers the default level to warnings, for a subcommand whose own output should not be mixed
    /// with log lines.
    pub fn quiet_by_default(&mut self) {
        if self.log == LevelFilter::INFO {
            self.log = LevelFilter::WARN;
        }
    }

    pub fn install(&self) {
        // Libraries stay quiet, since their detail includes URLs and headers.
        let filter = Targets::new()
            .with_target("botfleet", self.log)
            .with_default(self.log.min(LevelFilter::WARN));
        let layer = tracing_subscriber::fmt::layer()
            .with_writer(|| RedactingWriter)
            .with_target(false)
            .log_internal_errors(false);
        let layer = match self.log_format {
            LogFormat::Text => layer.boxed(),
            LogFormat::Json => layer
                .json()
                .flatten_event(true)
                .with_span_list(false)
                .boxed(),
        };
        tracing_subscriber::registry()
            .with(layer)
            .with(filter)
            .init();

        std::panic::set_hook(Box::new(
            |panic| tracing::error!(%panic, "this is a bug in botfleet"),
        ));
    }
}
