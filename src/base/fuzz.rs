//! Feeds a parser seeded mutations of good inputs: a few hundred, or for `BOTFLEET_FUZZ_SECONDS`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::fake::{self, below, one_of, percent, setting};

const QUICK_CASES: u64 = 300;
const LONGEST: usize = 32 << 10;
const SCRAPS: &str = "\n|\n\n|\r|\0|\t|    \
                      |`|```|~~~|*|**|_|~|<|>|</|&|&#0;|\\|\"|'|[|]|](|![|(|)|{|}|#|- |1. |> \
                      |@|＠|/|／|:|=|,|.|😀|长|İ|ß|\u{200b}|\u{202e}|\u{3000}|\u{feff}|e\\
                      u{301}|0|-1|99999999999999999999|<at id=all>|<think>|</think>|@_user_1|${X}";

/// `target` panics if an input breaks what it promises.
pub fn run(examples: &[impl AsRef<[u8]>], target: impl Fn(&[u8])) {
    let (until, mut tried) = (
        setting("BOTFLEET_FUZZ_SECONDS").map(|it| Instant::now() + Duration::from_secs(it)),
        0,
    );
    let first = setting("BOTFLEET_SEED").unwrap_or(0);
    while until.map_or(tried < QUICK_CASES, |until| Instant::now() < until) {
        fake::seed(first + tried);
        let mut input = one_of(examples).as_ref().to_vec();
        for _ in 0..1 + below(*one_of(&[2, 6, 20])) {
            input = spoil(input, one_of(examples).as_ref());
        }
        if catch_unwind(AssertUnwindSafe(|| target(&input))).is_err() {
            panic!(
                "BOTFLEET_SEED={} gives this input again: {:?}",
                first + tried,
                String::from_utf8_lossy(&input)
            );
        }
        tried += 1;
    }
    println!(
        "{}: {tried} inputs",
        std::thread::current().name().unwrap_or_default()
    );
}

/// JSON mostly stays JSON, so that a mutation gets past the JSON parser to ours.
pub fn spoil(mut bytes: Vec<u8>, other: &[u8]) -> Vec<u8> {
    if let Ok(mut value @ (Value::Object(_) | Value::Array(_))) = serde_json::from_slice(&bytes)
        && percent(97)
    {
        spoil_value(
            &mut value,
            &serde_json::from_slice(other).unwrap_or_default(),
        );
        return Some(value.to_string().into_bytes())
            .filter(|spoilt| spoilt.len() < LONGEST)
            .unwrap_or(bytes);
    }
    let (at, from) = (below(bytes.len() + 1), below(other.len() + 1));
    let end = (at + below(*one_of(&[2, 12, 200]))).min(bytes.len());
    let scrap = || {
        one_of(&SCRAPS.split('|').chain(["|"]).collect::<Vec<_>>())
            .as_bytes()
            .to_vec()
    };
    let (range, new) = match below(8) {
        0 => (at..end, Vec::new()),
        1 => (at..(at + 1).min(bytes.len()), vec![below(256) as u8]),
        2 => (at..at, bytes[at..end].repeat(*one_of(&[1, 3, 60]))),
        3 => (
            at..end,
            other[from..].iter().take(below(200)).copied().collect(),
        ),
        4 => (at..at, scrap().repeat(below(*one_of(&[10, 600])))),
        _ => (at..at, scrap()),
    };
    bytes.splice(range, new);
    bytes.truncate(LONGEST);
    bytes
}

fn some_part(value: &Value) -> &Value {
    match value {
        Value::Array(items) if !items.is_empty() && percent(70) => some_part(one_of(items)),
        Value::Object(fields) if percent(70) => fields
            .values()
            .nth(below(fields.len()))
            .map_or(value, some_part),
        _ => value,
    }
}

fn spoil_value(value: &mut Value, other: &Value) {
    match value {
        Value::Array(items) if !items.is_empty() && percent(95) => {
            match (below(10), below(items.len())) {
                (0, at) => drop(items.remove(at)),
                (1, at) => items.insert(at, one_of(items).clone()),
                (_, at) => spoil_value(&mut items[at], other),
            }
        }
        Value::Object(fields) if !fields.is_empty() && percent(95) => {
            let key = fields
                .keys()
                .nth(below(fields.len()))
                .cloned()
                .unwrap_or_default();
            match (below(12), some_part(other)) {
                (0, _) => drop(fields.remove(&key)),
                (1, Value::Object(more)) => fields.extend(more.clone()),
                _ => spoil_value(&mut fields[&key], other),
            }
        }
        Value::String(text) if percent(80) => {
            let donor = some_part(other).as_str().unwrap_or_default();
            *text = String::from_utf8_lossy(&spoil(
                std::mem::take(text).into_bytes(),
                donor.as_bytes(),
            ))
            .into();
        }
        Value::Number(_) if percent(80) => {
            *value = one_of(&[
                json!(below(40)),
                json!(u64::MAX),
                json!(i64::MIN),
                json!(i64::MAX),
                json!(0.5),
            ])
            .clone()
        }
        _ => {
            *value = one_of(&[
                json!(null),
                json!(true),
                json!(""),
                json!([]),
                json!({}),
                some_part(other).clone(),
            ])
            .clone()
        }
    }
}
