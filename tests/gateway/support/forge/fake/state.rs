//! What a fake forge holds, whichever API it speaks.

use std::path::Path;
use std::time::Instant;

use regex::Regex;

use super::git::Bare;
use super::{Exchange, Kind, Outage};

pub const USERS: [&str; 4] = ["owner", "bots", "reader", "stranger"];

pub struct State {
    pub kind: Kind,
    pub repository: Bare,
    pub fork: Bare,
    pub threads: Vec<Thread>,
    note_count: u64,
    /// The commit and the name of each status that is a success.
    pub statuses: Vec<(String, String)>,
    /// The commits whose job has failed.
    pub failed_commits: Vec<String>,
    pub exchanges: Vec<Exchange>,
    pub outage: Option<Outage>,
    pub limited_until: Option<Instant>,
    pub refuses_inline: bool,
    /// The index of a pull request.
    pub merges_before_push: Option<usize>,
    pub holds_answers: bool,
    /// The writes that got no answer.
    pub held: Vec<String>,
    /// What the gateway should not have done.
    pub violations: Vec<String>,
}

/// An issue or a pull request.
#[derive(Default)]
pub struct Thread {
    pub number: u64,
    pub author: String,
    pub title: String,
    pub body: String,
    pub is_closed: bool,
    pub is_confidential: bool,
    pub notes: Vec<Note>,
    pub branches: Option<Branches>,
    pub merge_commit: Option<String>,
}

#[derive(Default)]
pub struct Branches {
    pub head: String,
    pub base: String,
    pub is_from_fork: bool,
    /// These are brought up to date while it is open.
    pub head_commit: String,
    pub base_commit: String,
    pub has_conflict: bool,
}

pub struct Note {
    pub id: u64,
    pub author: String,
    pub body: String,
    pub kind: NoteKind,
}

#[derive(Clone, PartialEq)]
pub enum NoteKind {
    Comment,
    Internal,
    /// With its state, in GitHub's words.
    Review(&'static str),
    /// `first` is the id of its thread's first comment, unless it is that one.
    Inline {
        path: String,
        line: u64,
        first: Option<u64>,
    },
}

impl Thread {
    pub fn branches(&self) -> &Branches {
        self.branches.as_ref().unwrap()
    }

    pub fn is_approved(&self) -> bool {
        self.notes
            .iter()
            .any(|note| note.kind == NoteKind::Review("APPROVED"))
    }
}

impl State {
    pub fn new(kind: Kind, folder: &Path) -> Self {
        Self {
            kind,
            repository: Bare::create(folder.join("app.git")),
            fork: Bare::create(folder.join("fork.git")),
            threads: Vec::new(),
            note_count: 0,
            statuses: Vec::new(),
            failed_commits: Vec::new(),
            exchanges: Vec::new(),
            outage: None,
            limited_until: None,
            refuses_inline: false,
            merges_before_push: None,
            holds_answers: false,
            held: Vec::new(),
            violations: Vec::new(),
        }
    }

    /// The index of an issue or a pull request.
    pub fn find(&self, number: &str, is_pull_request: bool) -> Option<usize> {
        let is_it = |thread: &Thread| {
            thread.number.to_string() == number && thread.branches.is_some() == is_pull_request
        };
        self.threads.iter().position(is_it)
    }

    pub fn pull_requests(&self) -> impl Iterator<Item = &Thread> {
        self.threads
            .iter()
            .filter(|thread| thread.branches.is_some())
    }

    /// The open pull requests from `branch`.
    pub fn open_from(&self, branch: &str) -> Vec<&Thread> {
        let open = self.pull_requests().filter(|thread| !thread.is_closed);
        open.filter(|thread| thread.branches().head == branch)
            .collect()
    }

    /// Returns its index. GitLab numbers issues and merge requests apart.
    pub fn add_thread(&mut self, mut thread: Thread) -> usize {
        let shares_numbers = |other: &&Thread| {
            self.kind == Kind::GitHub || other.branches.is_some() == thread.branches.is_some()
        };
        thread.number = self.threads.iter().filter(shares_numbers).count() as u64 + 1;
        if thread.author == "bots" {
            self.check_text(&format!("{}\n{}", thread.title, thread.body));
        }
        self.threads.push(thread);
        self.follow_branches();
        self.threads.len() - 1
    }

    /// Returns its id.
    pub fn add_note(&mut self, index: usize, author: &str, body: &str, kind: NoteKind) -> u64 {
        if author == "bots" {
            self.check_text(body);
        }
        self.note_count += 1;
        let note = Note {
            id: self.note_count,
            author: author.into(),
            body: body.into(),
            kind,
        };
        self.threads[index].notes.push(note);
        self.note_count
    }

    /// Adds to the thread that the inline comment `first` has begun.
    pub fn add_reply(&mut self, index: usize, first: &str, body: &str) -> Option<u64> {
        let note = self.threads[index]
            .notes
            .iter()
            .find(|note| note.id.to_string() == first)?;
        let NoteKind::Inline {
            path,
            line,
            first: None,
        } = note.kind.clone()
        else {
            return None;
        };
        let kind = NoteKind::Inline {
            path,
            line,
            first: Some(note.id),
        };
        Some(self.add_note(index, "bots", body, kind))
    }

    pub fn check_text(&mut self, text: &str) {
        if Regex::new(r"(?m)^/|(^|\s)@\w")
            .unwrap()
            .is_match(&text.replace('\r', ""))
        {
            self.violations
                .push(format!("a quick action or a mention in: {text}"));
        }
    }

    /// `None` if a comment there is refused, and otherwise whether the line is unchanged.
    pub fn is_context_line(&self, index: usize, path: &str, line: u64) -> Option<bool> {
        let Branches {
            base_commit,
            head_commit,
            ..
        } = self.threads[index].branches();
        let found = self
            .repository
            .is_context_line(base_commit, head_commit, path, line);
        found.filter(|_| !self.refuses_inline)
    }

    /// Does what a forge does after a push. A pull request whose branch is gone is closed.
    pub fn follow_branches(&mut self) {
        for thread in self.threads.iter_mut().filter(|thread| !thread.is_closed) {
            let Some(branches) = &mut thread.branches else {
                continue;
            };
            let source = if branches.is_from_fork {
                &self.fork
            } else {
                &self.repository
            };
            let Some(head) = source.tip(&branches.head) else {
                thread.is_closed = true;
                continue;
            };
            let base = self.repository.tip(&branches.base).unwrap();
            if (&head, &base) == (&branches.head_commit, &branches.base_commit) {
                continue;
            }
            let section = if self.kind == Kind::GitHub {
                "pull"
            } else {
                "merge-requests"
            };
            let refspec = format!("+{head}:refs/{section}/{}/head", thread.number);
            let source = source.0.to_str().unwrap();
            self.repository
                .run(&["fetch", "-q", source, &refspec])
                .unwrap();
            branches.has_conflict = self.repository.merged_tree(&base, &head).is_none();
            (branches.head_commit, branches.base_commit) = (head, base);
        }
    }

    /// Squashes it, and closes the issues that its text or its commits close.
    pub fn merge(&mut self, index: usize) {
        self.follow_branches();
        let thread = &self.threads[index];
        let Branches {
            base,
            base_commit,
            head_commit,
            ..
        } = thread.branches();
        let git = |arguments: &[&str]| self.repository.run(arguments).unwrap();
        let tree = self
            .repository
            .merged_tree(base_commit, head_commit)
            .unwrap();
        let commit = git(&["commit-tree", "-p", base_commit, "-m", &thread.title, &tree]);
        let messages = git(&[
            "log",
            "--format=%B",
            &format!("{base_commit}..{head_commit}"),
        ]);
        git(&["update-ref", &format!("refs/heads/{base}"), &commit]);

        let text = format!("{}\n{}\n{messages}", thread.title, thread.body);
        let closing =
            Regex::new(r"(?i)(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? #(\d+)").unwrap();
        for found in closing.captures_iter(&text) {
            if let Some(issue) = self.find(&found[1], false) {
                self.threads[issue].is_closed = true;
            }
        }
        self.threads[index].is_closed = true;
        self.threads[index].merge_commit = Some(commit);
    }
}
