//! Structured logs on standard error, with known secrets taken out.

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
    log_format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// The formatter hands over each event in one write, so no secret can straddle two.
struct Redacting;

impl Write for Redacting {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr()
            .write_all(redact(&String::from_utf8_lossy(line)).as_bytes())
            .map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Options {
    /// A subcommand that speaks for itself has no use for the usual level's lines between its own.
    pub fn beside_prose(self, is_so: bool) -> Self {
        if is_so && self.log == LevelFilter::INFO {
            Self {
                log: LevelFilter::WARN,
                ..self
            }
        } else {
            self
        }
    }

    pub fn install(&self) {
        // Libraries stay quiet, since their detail includes URLs and headers.
        let filter = Targets::new()
            .with_target("botfleet", self.log)
            .with_default(self.log.min(LevelFilter::WARN));
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(|| Redacting)
            .with_target(false)
            .log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.boxed(),
            Format::Json => lines
                .json()
                .flatten_event(true)
                .with_span_list(false)
                .boxed(),
        };
        tracing_subscriber::registry()
            .with(lines)
            .with(filter)
            .init();
        std::panic::set_hook(Box::new(
            |panic| tracing::error!(%panic, "this is a bug in botfleet"),
        ));
    }
}
