//! What a person writes, in terms that fit both platforms.

use std::time::{Duration, SystemTime};

/// A human user of the fake platforms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Person {
    pub id: u64,
    pub name: &'static str,
}

pub const LEAD: Person = Person {
    id: 1001,
    name: "Lena",
};
pub const MEMBER: Person = Person {
    id: 1002,
    name: "Milo",
};
pub const STRANGER: Person = Person {
    id: 1003,
    name: "Sven",
};
pub const PEOPLE: [Person; 3] = [LEAD, MEMBER, STRANGER];

/// Where a person writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// The group that the home has as a room.
    Group,
    /// A topic of that group, by the number of its first message (below 100).
    Topic(u64),
    /// A group that the home does not know.
    OtherGroup,
    /// The direct chat with the first account.
    Direct,
}

/// A message that a person is about to send. [`say`] starts one.
#[derive(Clone, Debug)]
pub struct Say {
    pub by: Person,
    /// `<@name>` is a native mention of an account or a person.
    pub text: String,
    pub place: Place,
    pub quotes: Option<u64>,
    pub at: SystemTime,
    pub file: Option<Attachment>,
    pub form: Form,
}

/// What kind of message it is, besides its text and its file.
#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Typed,
    /// The file is a recording, and the text is Feishu's own transcript if it is not empty.
    Voice,
    /// The text was written by this person, elsewhere. Feishu gives it as a merged forward.
    ForwardOf(Person),
    /// One of the pictures of a Telegram album.
    InAlbum,
    /// By a Telegram admin who writes in the group's name.
    Anonymous,
}

/// A file or a picture in a message.
#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    /// `None` for a picture that is sent as a picture rather than as a file.
    pub name: Option<String>,
    pub bytes: Vec<u8>,
}

/// A part of a message's text.
pub enum Piece<'a> {
    Text(&'a str),
    Mention(&'a str),
}

/// The lead's message to the group, now.
pub fn say(text: impl Into<String>) -> Say {
    Say {
        by: LEAD,
        text: text.into(),
        place: Place::Group,
        quotes: None,
        at: SystemTime::now(),
        file: None,
        form: Form::Typed,
    }
}

impl Say {
    pub fn by(self, by: Person) -> Self {
        Self { by, ..self }
    }

    pub fn to(self, place: Place) -> Self {
        Self { place, ..self }
    }

    pub fn quoting(self, message: u64) -> Self {
        Self {
            quotes: Some(message),
            ..self
        }
    }

    /// On Feishu a file is a message of its own, with no text.
    pub fn attaching(self, name: Option<&str>, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            file: Some(Attachment {
                name: name.map(Into::into),
                bytes: bytes.into(),
            }),
            ..self
        }
    }

    pub fn in_form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    pub fn spoken(self, recording: &str) -> Self {
        self.attaching(Some("voice"), recording)
            .in_form(Form::Voice)
    }

    pub fn hours_ago(self, hours: u64) -> Self {
        self.seconds_ago(hours * 3600)
    }

    pub fn seconds_ago(self, seconds: u64) -> Self {
        Self {
            at: self.at - Duration::from_secs(seconds),
            ..self
        }
    }

    pub fn topic(&self) -> Option<u64> {
        if let Place::Topic(topic) = self.place {
            Some(topic)
        } else {
            None
        }
    }

    pub fn pieces(&self) -> Vec<Piece<'_>> {
        let mut parts = self.text.split("<@");
        let mut pieces = Vec::from_iter(parts.next().map(Piece::Text));
        for part in parts {
            let (name, rest) = part.split_once('>').expect("a mention ends with `>`");
            pieces.extend([Piece::Mention(name), Piece::Text(rest)]);
        }
        pieces
    }
}

impl From<&str> for Say {
    fn from(text: &str) -> Self {
        say(text)
    }
}

impl From<String> for Say {
    fn from(text: String) -> Self {
        say(text)
    }
}

pub fn person_named(name: &str) -> Person {
    PEOPLE
        .into_iter()
        .find(|person| person.name == name)
        .unwrap_or_else(|| panic!("nobody is called {name}"))
}

pub fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap()
}
