//! Questions and their answers, from a terminal or a pipe.

use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::{Result, bail};
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::sync::mpsc;

use crate::app::cli::screen::{self, tame, tr};
use crate::base::secret::Secret;
use crate::config::Language;

const MAX_TRIES: usize = 3;
const LONGEST_ANSWER: usize = 4096;

/// Asking again would not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unanswered(String);

pub struct Dialog {
    language: Language,
    /// `None` if nothing may be asked.
    lines: Option<mpsc::Receiver<Vec<u8>>>,
}

impl Dialog {
    pub fn new(language: Language, asks: bool) -> Self {
        Self {
            language,
            lines: asks.then(read_lines),
        }
    }

    pub fn asks(&self) -> bool {
        self.lines.is_some()
    }

    /// How often a step may fail. Flags would only give the same answer again.
    pub fn tries(&self) -> usize {
        if self.asks() { MAX_TRIES } else { 1 }
    }

    pub fn has_keyboard(&self) -> bool {
        self.asks() && io::stdin().is_terminal()
    }

    /// An empty answer means `usual`. Where there is none and nobody to ask, the error names
    /// `flag`.
    pub async fn text(
        &mut self,
        question: &str,
        usual: Option<&str>,
        flag: &str,
    ) -> Result<String> {
        for _ in 0..self.tries() {
            let prompt = usual
                .filter(|usual| !usual.is_empty())
                .map(|usual| format!("{question} [{usual}]"));
            let answer = self.line(prompt.as_deref().unwrap_or(question)).await?;
            if let Some(answer) = Some(answer.as_str())
                .filter(|answer| !answer.is_empty())
                .or(usual)
            {
                return Ok(answer.into());
            }
        }
        bail!(tr!(
            self.language,
            "an answer is needed; give one, or pass {flag}",
            "此项必填；请回答，或使用 {flag}"
        ))
    }

    pub async fn choice(
        &mut self,
        question: &str,
        choices: &[&'static str],
        usual: &str,
    ) -> Result<&'static str> {
        let all = choices.join(", ");
        for _ in 0..MAX_TRIES {
            let answer = self
                .text(&format!("{question} ({all})"), Some(usual), "")
                .await?;
            match choices
                .iter()
                .find(|choice| choice.eq_ignore_ascii_case(&answer))
            {
                Some(choice) => return Ok(choice),
                None => screen::show(&tr!(
                    self.language,
                    "Type one of: {all}",
                    "请输入其中之一：{all}"
                )),
            }
        }
        bail!(Unanswered(tr!(
            self.language,
            "no answer was one of: {all}",
            "回答不是其中之一：{all}"
        )))
    }

    /// `None` for an empty answer.
    pub async fn secret(&mut self, question: &str) -> Result<Option<Secret>> {
        let _silence = self.has_keyboard().then(Silence::begin).transpose()?;
        let answer = self
            .line(&tr!(
                self.language,
                "{question} (not shown)",
                "{question}（输入不显示）"
            ))
            .await?;
        Ok((!answer.is_empty()).then(|| Secret::new(answer)))
    }

    /// Completes when Enter is pressed. A pipe's lines are answers to later questions, and do not
    /// count.
    pub async fn enter(&mut self) {
        if self.has_keyboard()
            && let Some(lines) = &mut self.lines
            && lines.recv().await.is_some()
        {
            return;
        }
        std::future::pending().await
    }

    async fn line(&mut self, prompt: &str) -> Result<String> {
        let (language, echoes) = (self.language, self.has_keyboard());
        let Some(lines) = &mut self.lines else {
            return Ok(String::new());
        };
        screen::write(&format!("{}: ", tame(prompt)));
        let line = lines.recv().await;
        if !echoes || line.is_none() {
            screen::write("\n");
        }
        let line = line.ok_or_else(|| {
            Unanswered(tr!(
                language,
                "the input has ended. To set up without questions, pass --yes",
                "输入已结束。如需免问答设置，请使用 --yes"
            ))
        })?;
        let line = String::from_utf8(line)
            .ok()
            .filter(|line| line.len() <= LONGEST_ANSWER)
            .ok_or_else(|| {
                Unanswered(tr!(
                    language,
                    "an answer must be UTF-8 of at most {LONGEST_ANSWER} bytes",
                    "回答必须是 UTF-8，且不超过 {LONGEST_ANSWER} 字节"
                ))
            })?;
        Ok(line.trim_start_matches('\u{feff}').trim().into())
    }
}

/// On a thread, since a read of standard input cannot be cancelled.
fn read_lines() -> mpsc::Receiver<Vec<u8>> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        loop {
            let mut line = Vec::new();
            let read = io::stdin()
                .lock()
                .take(LONGEST_ANSWER as u64 + 1)
                .read_until(b'\n', &mut line);
            if !read.is_ok_and(|bytes| bytes > 0) || sender.blocking_send(line).is_err() {
                return;
            }
        }
    });
    lines
}

/// The terminal shows no typing until this is dropped, which an interruption does too.
struct Silence(Termios);

impl Silence {
    fn begin() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut silent = before.clone();
        silent.local_modes = (before.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
        tcsetattr(io::stdin(), OptionalActions::Now, &silent)?;
        Ok(Self(before))
    }
}

impl Drop for Silence {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.0);
    }
}
