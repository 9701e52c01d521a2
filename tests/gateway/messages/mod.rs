//! Messages as people really send them: in parts, forwarded, spoken, mistyped and taken back.

mod addressing;
mod documents;
mod parts;
mod refusals;
mod taking_back;
mod voice;
