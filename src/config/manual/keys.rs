//! The keys that a type accepts, learnt from its own `Deserialize`.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::iter::once;

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};

/// A step to an entry that people name, as in `[models.<name>]`.
pub const ANY: &str = "*";
const ITEM: &str = "[]";

/// Dotted paths. A list adds no step.
#[derive(Default)]
pub struct Keys(pub BTreeSet<String>);

impl Keys {
    pub fn of<T: DeserializeOwned>(root: &str) -> Self {
        let (mut keys, mut paths) = (Self::default(), vec![Vec::new()]);
        while let Some(path) = paths.pop() {
            let steps = Cell::new(&[][..]);
            assert!(
                T::deserialize(Probe {
                    path: &path,
                    steps: &steps
                })
                .is_err()
            );
            paths.extend(
                steps
                    .get()
                    .iter()
                    .map(|step| [&path[..], &[*step]].concat()),
            );
            keys.0.insert(
                once(root)
                    .chain(path.into_iter().filter(|step| *step != ITEM))
                    .collect::<Vec<_>>()
                    .join("."),
            );
        }
        keys
    }

    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    pub fn below(&self, path: &str) -> impl Iterator<Item = &String> {
        let prefix = format!("{path}.");
        self.0.iter().filter(move |key| key.starts_with(&prefix))
    }

    /// The key that `name` is within `table`.
    pub fn step(&self, table: &str, name: &str) -> Option<String> {
        [name, ANY]
            .into_iter()
            .map(|name| format!("{table}.{name}"))
            .find(|key| self.0.contains(key))
    }

    /// The key that a name such as `lanes.<name>.bots` is within `table`.
    pub fn find(&self, table: &str, dotted: &str) -> Option<String> {
        dotted
            .split('.')
            .try_fold(table.to_owned(), |table, name| self.step(&table, name))
    }
}

/// Leads a type down `path`, notes which steps it could take from there, and gives up. So it never
/// needs a valid value.
struct Probe<'a> {
    path: &'a [&'static str],
    steps: &'a Cell<&'static [&'static str]>,
}

impl Probe<'_> {
    fn descend(self, steps: &'static [&'static str]) -> Result<(&'static str, Self), Error> {
        let Some((step, path)) = self.path.split_first() else {
            self.steps.set(steps);
            return Err(Error::custom("arrived"));
        };
        Ok((step, Self { path, ..self }))
    }
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("a value"))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(once(self.descend(&[ITEM])?.1)))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct("", &[ANY], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_map(MapDeserializer::new(once(self.descend(fields)?)))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct tuple tuple_struct
        enum identifier ignored_any
    }
}

impl IntoDeserializer<'_> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
