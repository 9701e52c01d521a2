//! A small fuzzer that feeds a parser seeded mutations of valid inputs. It tries a few hundred, or
//! runs for `BOTFLEET_FUZZ_SECONDS` if that is set.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::fake::{self, env_number, one_of, percent_chance, random_below};

const QUICK_CASES: u64 = 300;
const MAX_INPUT_BYTES: usize = 32 << 10;
/// Pieces of text that tend to trip parsers, separated by `|`.
const FRAGMENTS: &str = "\n|\n\n|\r|\0|\t|    \
    |`|```|~~~|*|**|_|~|<|>|</|&|&#0;|\\|\"|'|[|]|](|![|(|)|{|}|#|- |1. |> \
    |@|＠|/|／|:|=|,|.|😀|长|İ|ß|\u{200b}|\u{202e}|\u{3000}|\u{feff}|e\u{301}\
    |0|-1|99999999999999999999|<at id=all>|<think>|</think>|@_user_1|${X}";

/// Calls `target` with mutations of `examples`. `target` reports a failure by panicking.
pub fn run(examples: &[impl AsRef<[u8]>], target: impl Fn(&[u8])) {
    let deadline = env_number("BOTFLEET_FUZZ_SECONDS")
        .map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let first_seed = env_number("BOTFLEET_SEED").unwrap_or(0);

    let mut cases = 0;
    while deadline.map_or(cases < QUICK_CASES, |deadline| Instant::now() < deadline) {
        let seed = first_seed + cases;
        fake::seed(seed);
        let mut input = one_of(examples).as_ref().to_vec();
        let mutations = 1 + random_below(*one_of(&[2, 6, 20]));
        for _ in 0..mutations {
            input = mutate(input, one_of(examples).as_ref());
        }

        if catch_unwind(AssertUnwindSafe(|| target(&input))).is_err() {
            let input = String::from_utf8_lossy(&input);
            panic!("BOTFLEET_SEED={seed} gives this input again: {input:?}");
        }
        cases += 1;
    }

    let thread = std::thread::current();
    println!("{}: {cases} inputs", thread.name().unwrap_or_default());
}

/// Makes one random change to `bytes`, which may copy a part of `donor`. JSON mostly stays valid
/// JSON, so that the mutation gets past the JSON parser and reaches ours.
pub fn mutate(bytes: Vec<u8>, donor: &[u8]) -> Vec<u8> {
    if let Ok(mut value @ (Value::Object(_) | Value::Array(_))) = serde_json::from_slice(&bytes)
        && percent_chance(97)
    {
        let donor = serde_json::from_slice(donor).unwrap_or_default();
        mutate_json(&mut value, &donor);
        let mutated = value.to_string().into_bytes();
        if mutated.len() >= MAX_INPUT_BYTES {
            return bytes;
        }
        return mutated;
    }
    mutate_bytes(bytes, donor)
}

fn mutate_bytes(mut bytes: Vec<u8>, donor: &[u8]) -> Vec<u8> {
    let start = random_below(bytes.len() + 1);
    let donor_start = random_below(donor.len() + 1);
    let end = (start + random_below(*one_of(&[2, 12, 200]))).min(bytes.len());

    let (range, replacement) = match random_below(8) {
        // Delete a range.
        0 => (start..end, Vec::new()),
        // Overwrite one byte.
        1 => (
            start..(start + 1).min(bytes.len()),
            vec![random_below(256) as u8],
        ),
        // Repeat a range.
        2 => (start..start, bytes[start..end].repeat(*one_of(&[1, 3, 60]))),
        // Replace a range with a part of the donor.
        3 => {
            let donated = donor[donor_start..].iter().take(random_below(200));
            (start..end, donated.copied().collect())
        }
        // Insert a fragment, many times or once.
        4 => (
            start..start,
            random_fragment().repeat(random_below(*one_of(&[10, 600]))),
        ),
        _ => (start..start, random_fragment()),
    };
    bytes.splice(range, replacement);
    bytes.truncate(MAX_INPUT_BYTES);
    bytes
}

fn random_fragment() -> Vec<u8> {
    let fragments: Vec<_> = FRAGMENTS.split('|').chain(["|"]).collect();
    one_of(&fragments).as_bytes().to_vec()
}

/// `value` itself, or a value at any depth inside it.
fn random_node(value: &Value) -> &Value {
    match value {
        Value::Array(items) if !items.is_empty() && percent_chance(70) => {
            random_node(one_of(items))
        }
        Value::Object(fields) if percent_chance(70) => {
            let child = fields.values().nth(random_below(fields.len()));
            child.map_or(value, random_node)
        }
        _ => value,
    }
}

fn mutate_json(value: &mut Value, donor: &Value) {
    match value {
        Value::Array(items) if !items.is_empty() && percent_chance(95) => {
            let action = random_below(10);
            let index = random_below(items.len());
            match action {
                0 => {
                    items.remove(index);
                }
                1 => items.insert(index, one_of(items).clone()),
                _ => mutate_json(&mut items[index], donor),
            }
        }
        Value::Object(fields) if !fields.is_empty() && percent_chance(95) => {
            let index = random_below(fields.len());
            let key = fields.keys().nth(index).cloned().unwrap_or_default();
            let action = random_below(12);
            let donated = random_node(donor);
            match (action, donated) {
                (0, _) => {
                    fields.remove(&key);
                }
                (1, Value::Object(more)) => fields.extend(more.clone()),
                _ => mutate_json(&mut fields[&key], donor),
            }
        }
        Value::String(text) if percent_chance(80) => {
            let donated = random_node(donor).as_str().unwrap_or_default();
            let mutated = mutate(std::mem::take(text).into_bytes(), donated.as_bytes());
            *text = String::from_utf8_lossy(&mutated).into();
        }
        Value::Number(_) if percent_chance(80) => {
            let numbers = [
                json!(random_below(40)),
                json!(u64::MAX),
                json!(i64::MIN),
                json!(i64::MAX),
                json!(0.5),
            ];
            *value = one_of(&numbers).clone();
        }
        _ => {
            let replacements = [
                json!(null),
                json!(true),
                json!(""),
                json!([]),
                json!({}),
                random_node(donor).clone(),
            ];
            *value = one_of(&replacements).clone();
        }
    }
}
