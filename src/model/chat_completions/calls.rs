//! Puts tool calls together from the pieces of a stream.
//!
//! Servers disagree on what tells one call from the next: an `index` or an `id` may be missing,
//! change within a call, or repeat across calls. So both are only hints, and the content decides. A
//! call goes on until its arguments are whole.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::model::ToolCall;
use crate::model::answer::non_empty_str;

/// The calls of one answer, as far as they have come.
#[derive(Default)]
pub struct StreamedCalls(Vec<StreamedCall>);

#[derive(Default)]
struct StreamedCall {
    call: ToolCall,
    index: Option<u64>,
    last_piece: String,
    /// Some piece did not repeat the one before it, as each does where a server sends all the
    /// arguments so far.
    is_incremental: bool,
}

struct Piece<'a> {
    index: Option<u64>,
    id: Option<&'a str>,
    name: Option<&'a str>,
}

impl StreamedCalls {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Takes one entry of `tool_calls`, and returns the arguments that it holds.
    pub fn add(&mut self, entry: &Value) -> String {
        let function = entry.get("function").unwrap_or(entry);
        let piece = Piece {
            index: entry["index"].as_u64(),
            id: non_empty_str(&entry["id"]),
            name: non_empty_str(&function["name"]),
        };
        let arguments = match &function["arguments"] {
            Value::String(text) => text.clone(),
            whole @ Value::Object(_) => whole.to_string(),
            _ => String::new(),
        };

        let position = self.continued_by(&piece).unwrap_or(self.0.len());
        if position == self.0.len() {
            self.0.push(StreamedCall {
                index: piece.index,
                ..StreamedCall::default()
            });
        }
        let streamed = &mut self.0[position];
        streamed.add_head(&piece);
        streamed.add_arguments(&arguments);
        if !entry["extra_content"].is_null() {
            streamed.call.opaque = Some(entry["extra_content"].clone());
        }
        arguments
    }

    /// The position of the call that `piece` belongs to, unless it begins one.
    fn continued_by(&self, piece: &Piece) -> Option<usize> {
        let has_id = |known: &StreamedCall| piece.id == Some(&known.call.id);
        let has_index = |known: &StreamedCall| piece.index.is_none() || known.index == piece.index;
        let latest = |test: &dyn Fn(&StreamedCall) -> bool| self.0.iter().rposition(test);

        let at_index = latest(&|known| has_id(known) && has_index(known)).or(latest(&has_index));
        if let Some(position) = at_index {
            return (!self.0[position].is_followed_by(piece)).then_some(position);
        }
        // Under a new index, only arguments without a name can continue a call.
        if piece.name.is_some() {
            return None;
        }
        let position = latest(&has_id).or(self.0.len().checked_sub(1))?;
        (!is_whole(&self.0[position].call.arguments)).then_some(position)
    }

    /// A call that came twice, under one id or under none, is kept once.
    pub fn finish(self) -> Vec<ToolCall> {
        let streamed: Vec<_> = self.0.into_iter().map(StreamedCall::finish).collect();
        let is_twin =
            |one: &ToolCall, other: &ToolCall| one.id == other.id && one.name == other.name;
        let is_blank = |call: &ToolCall| matches!(call.arguments.trim(), "" | "{}");

        let mut calls: Vec<ToolCall> = Vec::new();
        for call in &streamed {
            // Servers that repeat the name in each piece may send one before or after the arguments.
            let is_stray_head = is_blank(call)
                && streamed
                    .iter()
                    .any(|other| is_twin(call, other) && !is_blank(other));
            let is_repeat = calls.iter().any(|earlier| {
                is_twin(call, earlier) && (earlier.arguments == call.arguments || is_blank(call))
            });
            if !is_stray_head && !is_repeat && *call != ToolCall::default() {
                calls.push(call.clone());
            }
        }
        calls
    }
}

impl StreamedCall {
    /// Whether `piece`, which has this call's index, begins the next call all the same.
    fn is_followed_by(&self, piece: &Piece) -> bool {
        let call = &self.call;
        let has_new_id = piece.id.is_some_and(|id| id != call.id);
        let Some(name) = piece.name.filter(|_| !call.name.is_empty()) else {
            return false;
        };
        if is_whole(&call.arguments) {
            return true;
        }
        // Before any arguments, another name may be the rest of this one.
        name != call.name && (has_new_id || !call.arguments.is_empty())
    }

    fn add_head(&mut self, piece: &Piece) {
        if self.call.id.is_empty() {
            self.call.id = piece.id.unwrap_or_default().into();
        }
        match piece.name {
            Some(name) if name.starts_with(&self.call.name) => self.call.name = name.into(),
            Some(rest) => self.call.name.push_str(rest),
            None => {}
        }
    }

    fn add_arguments(&mut self, piece: &str) {
        let arguments = &mut self.call.arguments;
        let is_afterthought = (piece == "{}" || piece == arguments) && is_whole(arguments);
        if piece.is_empty() || is_afterthought {
            return;
        }
        // Some servers begin with a placeholder.
        if arguments == "{}" {
            arguments.clear();
            self.last_piece.clear();
        }
        arguments.push_str(piece);
        self.is_incremental |= !piece.starts_with(&self.last_piece);
        self.last_piece = piece.into();
    }

    fn finish(mut self) -> ToolCall {
        if !self.is_incremental && !is_whole(&self.call.arguments) {
            self.call.arguments = self.last_piece;
        }
        self.call
    }
}

pub fn is_whole(arguments: &str) -> bool {
    arguments.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(arguments).is_ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A piece is `index id name arguments`, with `-` for what is missing. `|` separates pieces.
    fn assemble(stream: &str) -> String {
        let mut calls = StreamedCalls::default();
        for piece in stream.split('|') {
            let fields: Vec<_> = piece.split_whitespace().collect();
            let field = |position: usize| Some(fields[position]).filter(|field| *field != "-");
            calls.add(&json!({
                "index": field(0).map(|index| index.parse::<u8>().unwrap()),
                "id": field(1),
                "function": {"name": field(2), "arguments": field(3)},
            }));
        }
        let made = calls.finish().into_iter();
        let made: Vec<_> = made.map(|call| call.name + &call.arguments).collect();
        made.join(" ")
    }

    #[test]
    fn one_call_stays_one_however_it_is_streamed() {
        let streams = [
            r#"0 x run - | 0 - - {"k" | 0 - - :1}"#,
            r#"0 x run - | 0 y - {"k" | 0 z - :1}"#,
            r#"0 x run {"k" | 0 y run :1}"#,
            r#"0 x run {"k" | 1 - - :1}"#,
            r#"- - run {"k" | - - - :1}"#,
            r#"0 x - - | 0 - run {"k":1}"#,
            r#"0 x r - | 0 - un - | 0 - - {"k":1}"#,
            r#"0 x run {} | 0 - - {"k" | 0 - - :1}"#,
            r#"0 x run {"k":1} | 0 - - {}"#,
            r#"0 x run {"k" | 0 - - :1} | 0 - - {"k":1}"#,
            r#"0 x run {" | 0 x run {"k" | 0 x run {"k":1}"#,
            r#"0 x run {"k":1} | 0 x run {"k":1}"#,
            r#"0 x run {"k":1} | 1 x run {"k":1} | 2 x run {"k":1}"#,
            r#"0 x run {"k":1} | 1 - - -"#,
            r#"0 x run {"k" | 0 x run :1} | 0 x run -"#,
            r#"0 x run {} | 0 x run {"k":1}"#,
        ];
        for stream in streams {
            assert_eq!(assemble(stream), r#"run{"k":1}"#, "{stream}");
        }
        assert_eq!(assemble("0 x next {} | 0 x next -"), "next{}");
        let nested = r#"0 x run {"k": | 0 - - {"k":1} | 0 - - }"#;
        assert_eq!(assemble(nested), r#"run{"k":{"k":1}}"#);
    }

    #[test]
    fn two_calls_stay_two_however_they_are_streamed() {
        let streams = [
            r#"0 x a {"k" | 1 y a {"k" | 0 - - :1} | 1 - - :2}"#,
            r#"- x a {"k" | - - - :1} | - y a {"k":2}"#,
            r#"0 x a {"k" | 0 x - :1} | 0 y a {"k":2}"#,
            r#"0 - a {"k":1} | 0 - a {"k":2}"#,
            r#"- - a {"k":1} | - - a {"k":2}"#,
            r#"0 x a {"k":1} | 1 x a {"k" | 1 x - :2}"#,
            r#"0 x a {"k":1} | 0 x a {"k":2}"#,
            r#"0 - a {"k":1} | 0 - a - | 0 - - {"k":2}"#,
        ];
        for stream in streams {
            assert_eq!(assemble(stream), r#"a{"k":1} a{"k":2}"#, "{stream}");
        }
        assert_eq!(assemble("0 x a - | 0 y b -"), "a b");
        assert_eq!(assemble("0 x a {} | 1 y a {}"), "a{} a{}");
    }
}
