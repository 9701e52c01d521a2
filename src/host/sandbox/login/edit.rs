//! Edits an agent's copy of a settings file. The copy loses the user's proxies, standing
//! permissions and other projects.

use std::io;
use std::path::Path;

use serde_json::Value;

use super::CopiedFile;
use crate::config::{AgentPreset, RuntimeKind, agent_settings, parse_env_line};

/// The text of the copy, if it must differ. Variables that name a proxy move from it to `proxies`.
pub fn edited_text(
    preset: &AgentPreset,
    kind: RuntimeKind,
    file: &CopiedFile,
    workspace: &Path,
    proxies: &mut Vec<(String, String)>,
) -> io::Result<Option<String>> {
    let is_among = |names: &[&str]| names.iter().any(|name| file.name == Path::new(name));
    if is_among(preset.copied_paths) && file.name.ends_with(".env") {
        let text = std::fs::read_to_string(&file.source)?;
        return Ok(Some(take_proxy_lines(&text, proxies)));
    }

    let is_settings = is_among(preset.settings_files);
    let project_table = preset
        .project_table
        .filter(|(name, _)| file.name.ends_with(name));
    if !is_settings && project_table.is_none() {
        return Ok(None);
    }
    let text = std::fs::read_to_string(&file.source)?;
    if text.trim().is_empty() {
        return Ok(None);
    }

    let unreadable = || {
        io::Error::other(format!(
            "{} cannot be parsed; correct it",
            file.source.display()
        ))
    };
    let original = agent_settings::parse(&file.name, &text).ok_or_else(unreadable)?;
    let mut values = original.clone();
    take_proxies(&mut values, proxies);
    if is_settings && kind == RuntimeKind::Acp {
        for key in preset.auto_approval_keys {
            agent_settings::remove(&mut values, key);
        }
    }
    if let Some(projects) = project_table.and_then(|(_, key)| values.get_mut(key)) {
        keep_only_trust(projects, workspace);
    }

    if values == original {
        return Ok(None);
    }
    agent_settings::format(&file.name, &values)
        .map(Some)
        .ok_or_else(unreadable)
}

fn is_proxy_variable(variable: &str) -> bool {
    ["http_proxy", "https_proxy", "all_proxy", "no_proxy"]
        .contains(&variable.to_lowercase().as_str())
}

fn take_proxies(settings: &mut Value, proxies: &mut Vec<(String, String)>) {
    let Some(env) = settings.get_mut("env").and_then(Value::as_object_mut) else {
        return;
    };
    for (name, value) in env.iter() {
        if is_proxy_variable(name)
            && let Some(value) = value.as_str()
        {
            proxies.push((name.clone(), value.to_owned()));
        }
    }
    env.retain(|name, _| !is_proxy_variable(name));
}

/// Moves the proxy variables of a `.env` file to `proxies`, and returns the other lines.
fn take_proxy_lines(text: &str, proxies: &mut Vec<(String, String)>) -> String {
    let mut kept = String::new();
    for line in text.lines() {
        if let Some((name, value)) = parse_env_line(line)
            && is_proxy_variable(name)
        {
            proxies.push((name.into(), value.into()));
        } else {
            kept += line;
            kept += "\n";
        }
    }
    kept
}

/// Keeps only the projects that contain `workspace`, and only their flags. The agent needs no more
/// than to know whether it may work there.
fn keep_only_trust(projects: &mut Value, workspace: &Path) {
    let Some(projects) = projects.as_object_mut() else {
        return;
    };
    projects.retain(|folder, _| workspace.starts_with(folder));
    for project in projects.values_mut().filter_map(Value::as_object_mut) {
        project.retain(|_, value| value.is_boolean());
    }
}
