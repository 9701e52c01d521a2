//! `skill_view`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Arguments, Plan, Planned, ToolEffect};
use crate::config::{SkillContent, suggest_names};
use crate::host::workspace::Workspace;

/// Read one of your skills.
#[derive(Deserialize, JsonSchema)]
pub struct SkillView {
    name: String,
    /// Another file in the skill's folder.
    file: Option<String>,
    /// The first line.
    offset: Option<usize>,
}

impl Arguments for SkillView {
    const NAME: &str = "skill_view";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let skills = &agent.identity.profile.skills;
        let skill = skills
            .iter()
            .find(|skill| skill.name.eq_ignore_ascii_case(self.name.trim()));
        let skill = skill.ok_or_else(|| {
            format!(
                "You have no such skill. {}",
                suggest_names(&self.name, skills.iter().map(|skill| skill.name.as_str()))
            )
        })?;
        let (folder, most) = match &skill.content {
            SkillContent::BuiltIn(text) => {
                return Ok(Plan::outside(ToolAction::Read, self.name, async {
                    Ok((*text).to_owned())
                }));
            }
            SkillContent::Folder(folder) => (folder.clone(), agent.max_result_chars()),
        };
        let path = folder
            .join(self.file.as_deref().unwrap_or("SKILL.md"))
            .to_string_lossy()
            .into_owned();
        let (detail, offset) = (path.clone(), self.offset);
        let read = move |files: &Workspace| {
            Ok(format!(
                "From the folder {}:\n{}",
                folder.display(),
                files.read(&path, offset, None, most)?
            ))
        };
        Ok(Plan::outside(
            ToolAction::Read,
            detail,
            agent.on_files(read),
        ))
    }
}
