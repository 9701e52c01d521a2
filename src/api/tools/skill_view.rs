//! The `skill_view` tool. A system prompt lists only the names and descriptions of a bot's skills,
//! and this tool reads one in full.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Plan, PlanResult, ToolArguments, ToolEffect};
use crate::config::{SkillContent, suggest_names};

/// Read one of your skills.
#[derive(Deserialize, JsonSchema)]
pub struct SkillView {
    name: String,
    /// Another file in the skill's folder.
    file: Option<String>,
    /// The first line.
    offset: Option<usize>,
}

impl ToolArguments for SkillView {
    const NAME: &str = "skill_view";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let skills = &agent.identity.profile.skills;
        let name = self.name.trim();
        let Some(skill) = skills
            .iter()
            .find(|skill| skill.name.eq_ignore_ascii_case(name))
        else {
            let names = skills.iter().map(|skill| skill.name.as_str());
            let suggestion = suggest_names(&self.name, names);
            return Err(format!("You have no such skill. {suggestion}"));
        };
        let folder = match &skill.content {
            SkillContent::BuiltIn(text) => {
                let run = async { Ok((*text).to_owned()) };
                return Ok(Plan::outside(ToolAction::Read, self.name, run));
            }
            SkillContent::Folder(folder) => folder.clone(),
        };

        let file = self.file.as_deref().unwrap_or("SKILL.md");
        let path = folder.join(file).to_string_lossy().into_owned();
        let detail = path.clone();
        let max_chars = agent.max_result_chars();
        let run = agent.on_files(move |workspace| {
            let text = workspace.read(&path, self.offset, None, max_chars)?;
            Ok(format!("From the folder {}:\n{text}", folder.display()))
        });
        Ok(Plan::outside(ToolAction::Read, detail, run))
    }
}
