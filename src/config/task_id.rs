//! The number of a task on the board.

use std::borrow::Cow;
use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

/// A task's number. Tasks count from 1, so the default stands for "no task yet".
///
/// It is stored, printed and described to models exactly like the bare number.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TaskId(pub u64);

impl TaskId {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// Honours width and padding, on which the order of the store's keys depends.
impl fmt::Display for TaskId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, formatter)
    }
}

/// Prints only the number, because lists of tasks are shown as `[1, 2]`.
impl fmt::Debug for TaskId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl FromStr for TaskId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

/// A derived schema would show the type's doc comment to models.
impl JsonSchema for TaskId {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        u64::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        u64::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use schemars::schema_for;

    use super::*;

    #[test]
    fn a_task_id_looks_like_its_number_everywhere() {
        let id = TaskId(42);
        assert_eq!(format!("{id} {id:06} {:?}", [id]), "42 000042 [42]");
        assert_eq!(serde_json::to_string(&id).unwrap(), "42");
        assert_eq!("42".parse(), Ok(id));
        assert_eq!(schema_for!(Vec<TaskId>), schema_for!(Vec<u64>));
    }
}
