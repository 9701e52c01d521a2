//! A finding is the result of one check, and one entry in the doctor's report.

use serde::Serialize;

use crate::app::cli::terminal::{sanitize, tr};
use crate::config::Language;

/// How a check ended. Only `Failed` makes the doctor exit with an error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Failed,
    /// The check could not be made.
    Unchecked,
}

/// The result of one check, with advice if something is wrong.
#[derive(Serialize)]
pub struct Finding {
    /// The check's name, which is the same in every language.
    pub check: &'static str,
    pub subject: String,
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

/// A check of one subject, such as `credentials` of an account. Its methods give the result.
#[derive(Clone, Copy)]
pub struct Check<'a> {
    name: &'static str,
    subject: &'a str,
}

impl<'a> Check<'a> {
    pub fn new(name: &'static str, subject: &'a str) -> Self {
        Self { name, subject }
    }

    pub fn ok(self, detail: String) -> Finding {
        self.finding(Status::Ok, &detail, None)
    }

    pub fn warning(self, detail: String, fix: String) -> Finding {
        self.finding(Status::Warning, &detail, Some(fix))
    }

    pub fn failed(self, detail: String, fix: String) -> Finding {
        self.finding(Status::Failed, &detail, Some(fix))
    }

    pub fn unchecked(self, detail: String, fix: Option<String>) -> Finding {
        self.finding(Status::Unchecked, &detail, fix)
    }

    fn finding(self, status: Status, detail: &str, fix: Option<String>) -> Finding {
        Finding {
            check: self.name,
            subject: sanitize(self.subject),
            status,
            detail: sanitize(detail),
            fix: fix.as_deref().map(sanitize),
        }
    }
}

impl Finding {
    pub fn render(&self, language: Language) -> String {
        let mark = match self.status {
            Status::Ok => tr!(language, "ok  ", "正常"),
            Status::Warning => tr!(language, "warn", "注意"),
            Status::Failed => tr!(language, "FAIL", "失败"),
            Status::Unchecked => tr!(language, "?   ", "未知"),
        };
        let title = format!("{} {}", self.check, self.subject);
        let fix = match &self.fix {
            Some(fix) => tr!(language, "\nFix: {fix}", "\n解决：{fix}"),
            None => String::new(),
        };
        format!("{mark}  {}: {}{fix}", title.trim_end(), self.detail).replace('\n', "\n      ")
    }
}
