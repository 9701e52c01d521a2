//! One line of a report.

use serde::Serialize;

use crate::app::cli::screen::{tame, tr};
use crate::config::Language;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Failed,
    /// It could not be found out.
    Unchecked,
}

#[derive(Serialize)]
pub struct Finding {
    /// The same in every language.
    pub check: &'static str,
    pub subject: String,
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

/// What a finding is about: the check, and its subject.
#[derive(Clone, Copy)]
pub struct About<'a>(pub &'static str, pub &'a str);

impl About<'_> {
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
            check: self.0,
            subject: tame(self.1),
            status,
            detail: tame(detail),
            fix: fix.as_deref().map(tame),
        }
    }
}

impl Finding {
    pub fn line(&self, language: Language) -> String {
        let mark = match self.status {
            Status::Ok => tr!(language, "ok  ", "正常"),
            Status::Warning => tr!(language, "warn", "注意"),
            Status::Failed => tr!(language, "FAIL", "失败"),
            Status::Unchecked => tr!(language, "?   ", "未知"),
        };
        let title = format!("{} {}", self.check, self.subject);
        let fix = self
            .fix
            .as_ref()
            .map(|fix| tr!(language, "\nFix: {fix}", "\n解决：{fix}"))
            .unwrap_or_default();
        format!("{mark}  {}: {}{fix}", title.trim_end(), self.detail).replace('\n', "\n      ")
    }
}
