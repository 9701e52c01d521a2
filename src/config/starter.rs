//! Writes the first `fleet.toml` of an empty home.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use super::{ENV_FILE, Env, Error, FLEET_FILE, model};

const EXAMPLE: &str = include_str!("../../deploy/fleet.toml");
const COMMENTED_MODEL: &str = "# [models.default]";
const COMMENTED_PROVIDER: &str = "# provider = \"deepseek\"";
/// The first line of each account's paragraph in the example, and the variable that enables it.
const COMMENTED_ACCOUNTS: [(&str, &str); 2] = [
    ("# [[feishu]]", "FEISHU_APP_ID"),
    ("# [[telegram]]", "TELEGRAM_TOKEN"),
];

/// Writes the example, with the provider and the accounts whose variables are set. Returns false if
/// there was a file already.
pub fn write_if_missing(home: &Path, env: &Env) -> Result<bool, Error> {
    let file = home.join(FLEET_FILE);
    if file.symlink_metadata().is_ok() {
        return Ok(false);
    }
    let env = env.with_file(&home.join(ENV_FILE))?;
    create_home(home, &starter_text(&env)).map_err(|error| {
        let problem = format!("cannot be written: {error}. Choose another --home");
        Error::of_file(&file, problem)
    })?;
    Ok(true)
}

fn create_home(home: &Path, fleet_text: &str) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(home)?;
    fs::write(home.join(FLEET_FILE), fleet_text)
}

fn starter_text(env: &Env) -> String {
    let mut paragraphs = Vec::new();
    for paragraph in EXAMPLE.split("\n\n") {
        let is_enabled = COMMENTED_ACCOUNTS
            .iter()
            .any(|(header, variable)| paragraph.starts_with(header) && env.get(variable).is_some());
        if is_enabled {
            paragraphs.push(uncomment(paragraph));
        } else {
            paragraphs.push(paragraph.to_owned());
        }
    }

    let text = paragraphs.join("\n\n");
    let Some(provider) = model::provider_from_env(env) else {
        return text;
    };
    text.replace(COMMENTED_MODEL, "[models.default]")
        .replace(COMMENTED_PROVIDER, &format!("provider = {provider:?}"))
}

fn uncomment(paragraph: &str) -> String {
    let lines: Vec<_> = paragraph
        .split('\n')
        .map(|line| line.strip_prefix("# ").unwrap_or(line))
        .collect();
    lines.join("\n")
}
