//! The parts of one send, such as the photos of an album: how long to wait for the next, and the
//! one message that they make. Nothing here does any I/O.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::secret::redact;
use crate::chat::{FileKind, Incoming, Quote, Sequel, Span};
use crate::config::{AccountId, PersonId};

/// A client sends the parts of an album or of a long text within this time of each other.
const NEXT_PART_WAIT: Duration = Duration::from_secs(1);
/// How long a file or a forward waits for the words that go with it.
const REMARK_WAIT: Duration = Duration::from_secs(2);
/// How long the last part waits for the copies that the fleet's other accounts get.
const COPIES_WAIT: Duration = Duration::from_millis(150);

/// Every account's copy of each part, in the order of arrival.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Parts(Vec<Part>);

#[derive(Clone, Serialize, Deserialize)]
struct Part {
    incoming: Incoming,
    /// A `Person` is stored without these, and a home may list the sender by either.
    local_id: Option<PersonId>,
    handle: Option<String>,
}

/// Whether it has anything that the sender typed or said.
fn has_own_words(incoming: &Incoming) -> bool {
    incoming.spans.iter().any(|span| match span {
        Span::Text(text) | Span::Data(text) => !text.trim().is_empty(),
        other => other.is_voice(),
    })
}

/// Whether it is a file, an image or a forward, with no word about what is to be done with it.
pub fn lacks_remark(incoming: &Incoming) -> bool {
    let has_attachment = incoming.spans.iter().any(|span| match span {
        Span::File(file) => file.kind != FileKind::Document,
        other => matches!(other, Span::Forwarded(_) | Span::Attachment(_)),
    });
    has_attachment && !has_own_words(incoming)
}

/// Whether there is a sign of more to come.
pub fn may_go_on(incoming: &Incoming) -> bool {
    incoming.sequel.is_some() || lacks_remark(incoming)
}

impl Parts {
    /// Counts every copy.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Adds a copy without its secrets, in the place of an earlier delivery of it.
    pub fn add(&mut self, incoming: &Incoming) {
        let mut incoming = incoming.clone();
        for span in &mut incoming.spans {
            if let Span::Text(text) | Span::Data(text) | Span::Forwarded(text) = span {
                *text = redact(text).into_owned();
            }
        }
        incoming.quote = incoming.quote.map(Quote::sanitized);

        let earlier = self.0.iter_mut().find(|part| {
            part.incoming.key == incoming.key && part.incoming.place.via == incoming.place.via
        });
        match earlier {
            Some(part) => part.incoming = incoming,
            None => self.0.push(Part {
                local_id: incoming.sender.local_id.clone(),
                handle: incoming.sender.handle.clone(),
                incoming,
            }),
        }
    }

    pub fn remove(&mut self, key: &str) {
        self.0.retain(|part| part.incoming.key != key);
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|part| part.incoming.key == key)
    }

    /// The first copy of each part.
    pub fn distinct(&self) -> Vec<&Incoming> {
        let mut distinct: Vec<&Incoming> = Vec::new();
        for Part { incoming, .. } in &self.0 {
            if !distinct.iter().any(|known| known.key == incoming.key) {
                distinct.push(incoming);
            }
        }
        distinct
    }

    /// The part whose key, id and time the whole message has: the first with words.
    pub fn main(&self) -> Option<&Incoming> {
        let distinct = self.distinct();
        let with_words = distinct.iter().find(|part| has_own_words(part));
        with_words.or(distinct.first()).copied()
    }

    pub fn has_words(&self) -> bool {
        self.main().is_some_and(has_own_words)
    }

    /// Whether the last part is a text that may have been split.
    pub fn is_cut(&self) -> bool {
        let sequel = self.distinct().pop().and_then(|last| last.sequel);
        matches!(sequel, Some(Sequel::NextLine | Sequel::SameLine))
    }

    /// How long to wait for a further part.
    pub fn wait(&self) -> Duration {
        if !self.has_words() {
            REMARK_WAIT
        } else if self.distinct().pop().is_some_and(may_go_on) {
            NEXT_PART_WAIT
        } else {
            COPIES_WAIT
        }
    }

    /// The whole message as each account has it. The first has the most parts of its own, since
    /// only the account that received a file can fetch it.
    pub fn joined(&self) -> Vec<Incoming> {
        let mut accounts: Vec<&AccountId> = Vec::new();
        for part in &self.0 {
            if !accounts.contains(&&part.incoming.place.via) {
                accounts.push(&part.incoming.place.via);
            }
        }
        accounts.sort_by_key(|account| std::cmp::Reverse(self.copies_of(account).count()));
        accounts
            .iter()
            .filter_map(|account| self.joined_for(account))
            .collect()
    }

    fn copies_of<'a>(&'a self, account: &'a AccountId) -> impl Iterator<Item = &'a Part> {
        self.0
            .iter()
            .filter(move |part| part.incoming.place.via == *account)
    }

    fn joined_for(&self, account: &AccountId) -> Option<Incoming> {
        let mut parts = self.distinct();
        for part in &mut parts {
            let own = self
                .copies_of(account)
                .find(|own| own.incoming.key == part.key);
            *part = own.map_or(*part, |own| &own.incoming);
        }
        // The words come first, where a command is looked for.
        parts.sort_by_key(|part| !has_own_words(part));

        let mut spans: Vec<Span> = Vec::new();
        let mut continues_line = true;
        for part in &parts {
            if !continues_line {
                spans.push(Span::Text("\n".into()));
            }
            spans.extend(part.spans.iter().cloned());
            continues_line = part.sequel == Some(Sequel::SameLine);
        }
        // On Feishu, a remark points to its own forward.
        let mut quotes = parts.iter().filter_map(|part| part.quote.as_ref());
        let quote = quotes.find(|quote| {
            let is_quoted = |part: &&Incoming| part.message.as_ref() == Some(&quote.message);
            !parts.iter().any(is_quoted)
        });

        let own = self.copies_of(account).next()?;
        let mut sender = own.incoming.sender.clone();
        sender.local_id.clone_from(&own.local_id);
        sender.handle.clone_from(&own.handle);
        Some(Incoming {
            place: own.incoming.place.clone(),
            sender,
            spans,
            quote: quote.cloned(),
            sequel: None,
            ..(*parts.first()?).clone()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::{File, MessageId, Person, Place};

    /// `#` is an image and `>x` a forward. A last `+` marks an album, `|` a text that was split at
    /// a line's end, and `-` one that was split within a line.
    fn parts_of(script: &str) -> Parts {
        let mut parts = Parts::default();
        for (number, word) in script.split(' ').enumerate() {
            let sequel = match word.chars().last() {
                Some('+') => Some(Sequel::Album),
                Some('|') => Some(Sequel::NextLine),
                Some('-') => Some(Sequel::SameLine),
                _ => None,
            };
            let span = match word.trim_end_matches(['+', '|', '-']) {
                "#" => Span::File(File::default()),
                text if text.starts_with('>') => Span::Forwarded(text.into()),
                text => Span::Text(text.into()),
            };
            let key = number.to_string();
            let id = Some(MessageId::shared(&key));
            let sender = Person::operator("Li");
            let incoming = Incoming {
                sequel,
                ..Incoming::new(key, id, Place::console(), sender, vec![span])
            };
            parts.add(&incoming);
            parts.add(&incoming);
        }
        parts
    }

    #[test]
    fn parts_make_one_message_and_wait_only_while_more_may_come() {
        let cases = [
            ("#", "[image]", "0", REMARK_WAIT),
            ("# /task", "/task\n[image]", "1", COPIES_WAIT),
            (">a >b why?", "why?\n>a\n>b", "2", COPIES_WAIT),
            ("why? >a", "why?\n>a", "0", NEXT_PART_WAIT),
            ("#+ look+", "look\n[image]", "1", NEXT_PART_WAIT),
            ("FA- TAL| end", "FATAL\nend", "0", COPIES_WAIT),
        ];
        for (script, text, key, wait) in cases {
            let parts = parts_of(script);
            let [whole] = &parts.joined()[..] else {
                panic!("one account has one copy");
            };
            let joined: String = whole.spans.iter().map(Span::to_string).collect();
            assert_eq!((&*joined, &*whole.key, parts.wait()), (text, key, wait));
            assert_eq!(parts.main().unwrap().key, key);
        }
    }
}
