//! Asks the setup's questions, and reads the answers from a terminal or a pipe.

use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::{Result, bail};
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::sync::mpsc;

use crate::app::cli::terminal::{self, sanitize, tr};
use crate::base::secret::Secret;
use crate::config::Language;

const MAX_ATTEMPTS: usize = 3;
const MAX_ANSWER_BYTES: usize = 4096;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// The input has ended or is unusable, so asking again would not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InputError(pub String);

/// With `--yes` it asks nothing, and every question gets its default answer.
pub struct Dialog {
    language: Language,
    /// `None` if nothing may be asked.
    lines: Option<mpsc::Receiver<Vec<u8>>>,
}

impl Dialog {
    pub fn new(language: Language, is_interactive: bool) -> Self {
        Self {
            language,
            lines: is_interactive.then(read_lines),
        }
    }

    pub fn is_interactive(&self) -> bool {
        self.lines.is_some()
    }

    /// How often a step may be tried. Without questions, the flags would only give the same result
    /// again.
    pub fn max_attempts(&self) -> usize {
        if self.is_interactive() {
            MAX_ATTEMPTS
        } else {
            1
        }
    }

    pub fn has_keyboard(&self) -> bool {
        self.is_interactive() && io::stdin().is_terminal()
    }

    /// An empty answer means `default`. If there is neither, the error tells the person to pass
    /// `flag`.
    pub async fn ask_text(
        &mut self,
        question: &str,
        default: Option<&str>,
        flag: &str,
    ) -> Result<String> {
        let prompt = match default {
            None | Some("") => question.to_owned(),
            Some(default) => format!("{question} [{default}]"),
        };
        for _ in 0..self.max_attempts() {
            let answer = self.read_answer(&prompt).await?;
            if !answer.is_empty() {
                return Ok(answer);
            }
            if let Some(default) = default {
                return Ok(default.into());
            }
        }
        bail!(tr!(
            self.language,
            "an answer is needed; give one, or pass {flag}",
            "此项必填；请回答，或使用 {flag}"
        ))
    }

    pub async fn ask_choice(
        &mut self,
        question: &str,
        choices: &[&'static str],
        default: &str,
    ) -> Result<&'static str> {
        let language = self.language;
        let all = choices.join(", ");
        let question = format!("{question} ({all})");
        for _ in 0..MAX_ATTEMPTS {
            let answer = self.ask_text(&question, Some(default), "").await?;
            for choice in choices {
                if choice.eq_ignore_ascii_case(&answer) {
                    return Ok(choice);
                }
            }
            terminal::show(&tr!(
                language,
                "Type one of: {all}",
                "请输入其中之一：{all}"
            ));
        }
        let message = tr!(
            language,
            "no answer was one of: {all}",
            "回答不是其中之一：{all}"
        );
        bail!(InputError(message))
    }

    /// Returns `None` for an empty answer.
    pub async fn ask_secret(&mut self, question: &str) -> Result<Option<Secret>> {
        let _hidden_input = if self.has_keyboard() {
            Some(HiddenInput::begin()?)
        } else {
            None
        };
        let prompt = tr!(
            self.language,
            "{question} (not shown)",
            "{question}（输入不显示）"
        );
        let answer = self.read_answer(&prompt).await?;
        if answer.is_empty() {
            return Ok(None);
        }
        Ok(Some(Secret::new(answer)))
    }

    /// Completes when Enter is pressed. A pipe's lines are answers to later questions, and do not
    /// count.
    pub async fn wait_for_enter(&mut self) {
        if self.has_keyboard()
            && let Some(lines) = &mut self.lines
            && lines.recv().await.is_some()
        {
            return;
        }
        std::future::pending().await
    }

    /// Returns an empty answer if nothing may be asked.
    async fn read_answer(&mut self, prompt: &str) -> Result<String> {
        let language = self.language;
        let has_keyboard = self.has_keyboard();
        let Some(lines) = &mut self.lines else {
            return Ok(String::new());
        };

        terminal::write(&format!("{}: ", sanitize(prompt)));
        let line = lines.recv().await;
        // Only an Enter that the terminal echoes ends the prompt's line.
        if !has_keyboard || line.is_none() {
            terminal::write("\n");
        }

        let Some(line) = line else {
            bail!(InputError(tr!(
                language,
                "the input has ended. To set up without questions, pass --yes",
                "输入已结束。如需免问答设置，请使用 --yes"
            )));
        };
        match String::from_utf8(line) {
            Ok(line) if line.len() <= MAX_ANSWER_BYTES => {
                Ok(line.trim_start_matches(BYTE_ORDER_MARK).trim().into())
            }
            _ => bail!(InputError(tr!(
                language,
                "an answer must be UTF-8 of at most {MAX_ANSWER_BYTES} bytes",
                "回答必须是 UTF-8，且不超过 {MAX_ANSWER_BYTES} 字节"
            ))),
        }
    }
}

/// Reads standard input on its own thread, since such a read cannot be cancelled.
fn read_lines() -> mpsc::Receiver<Vec<u8>> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        loop {
            let mut line = Vec::new();
            let read = io::stdin()
                .lock()
                .take(MAX_ANSWER_BYTES as u64 + 1)
                .read_until(b'\n', &mut line);
            if matches!(read, Ok(0) | Err(_)) {
                return;
            }
            if sender.blocking_send(line).is_err() {
                return;
            }
        }
    });
    lines
}

/// Turns the terminal's echo off until it is dropped, which also happens on an interruption.
struct HiddenInput(Termios);

impl HiddenInput {
    fn begin() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut silent = before.clone();
        silent.local_modes = (before.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
        tcsetattr(io::stdin(), OptionalActions::Now, &silent)?;
        Ok(Self(before))
    }
}

impl Drop for HiddenInput {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
