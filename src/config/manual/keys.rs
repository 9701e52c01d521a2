//! The keys that a type accepts, learnt from its own `Deserialize`.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::iter::once;

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};

/// Stands in a path for a name that people choose, as in `[models.<name>]`.
pub const ANY_NAME: &str = "*";
const LIST_ITEM: &str = "[]";

/// A set of keys, as dotted paths. The items of a list have the path of the list.
#[derive(Default)]
pub struct Keys(pub BTreeSet<String>);

impl Keys {
    pub fn of<T: DeserializeOwned>(root: &str) -> Self {
        let mut keys = Self::default();
        let mut pending = vec![Vec::new()];
        while let Some(path) = pending.pop() {
            let steps = Cell::new(&[][..]);
            let probe = Probe {
                path: &path,
                steps: &steps,
            };
            assert!(T::deserialize(probe).is_err());
            for step in steps.get() {
                pending.push([&path[..], &[*step]].concat());
            }

            let mut names = vec![root];
            names.extend(path.into_iter().filter(|step| *step != LIST_ITEM));
            keys.0.insert(names.join("."));
        }
        keys
    }

    pub fn union(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    pub fn below(&self, path: &str) -> impl Iterator<Item = &String> {
        let prefix = format!("{path}.");
        self.0.iter().filter(move |key| key.starts_with(&prefix))
    }

    /// The path of the key `name` within `table`, if it is accepted.
    pub fn child(&self, table: &str, name: &str) -> Option<String> {
        [name, ANY_NAME]
            .into_iter()
            .map(|name| format!("{table}.{name}"))
            .find(|key| self.0.contains(key))
    }

    /// The same for a dotted name such as `lanes.<name>.bots`.
    pub fn find(&self, table: &str, dotted: &str) -> Option<String> {
        dotted
            .split('.')
            .try_fold(table.to_owned(), |table, name| self.child(&table, name))
    }
}

/// A deserializer that leads a type down `path`, records in `steps` where it could go from there,
/// and then fails. So it never needs a valid value.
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
        let (_, item) = self.descend(&[LIST_ITEM])?;
        visitor.visit_seq(SeqDeserializer::new(once(item)))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct("", &[ANY_NAME], visitor)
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
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        tuple tuple_struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
