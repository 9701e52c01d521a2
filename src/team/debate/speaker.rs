//! Gets one statement from one speaker, which is a side or the judge. Each speaker is a fresh agent
//! that can only read files and submit. If it submits nothing, its absence is stored instead.

use std::sync::Arc;

use super::prompts;
use super::record::{Absence, Debate, Side, SpeakingSlot, StatementContent};
use super::setup::{DebateSetup, SpendBaseline};
use super::tools::{self, SubmitStatement};
use crate::agent::models::ModelChoices;
use crate::agent::tool::{AgentMode, Tool};
use crate::agent::{
    Agent, Engine, Failure, History, Instructions, Interruption, Reply, RequiredEnding, RunError,
    RunResult, prompt,
};
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::config::{BotId, Config};
use crate::model::Message;
use crate::store::{Result, retry_on_conflict};

const TEAM_MODEL: &str = "cheap";
const JUDGE_MODEL: &str = "strong";
const MAX_FAILURE_CHARS: usize = 200;

/// Asks one side, or the judge, and stores its statement or its absence.
pub(super) async fn ask(
    setup: &DebateSetup<'_>,
    debate: &Arc<Debate>,
    slot: SpeakingSlot,
    baseline: SpendBaseline,
) -> RunResult<()> {
    let submit_tool = Arc::new(SubmitStatement::new(debate.clone(), slot, baseline));
    let Some(agent) = build_agent(setup, debate, slot, &submit_tool).await? else {
        return finish_statement(setup, &submit_tool, Absence::Removed, Vec::new()).await;
    };

    let mut history = History::default();
    let opening = prompts::opening_message(debate, slot, agent.max_history_tokens());
    let opening = prompt::with_clock(Message::user(opening), &agent.context.config);
    history.begin_turn(&agent.identity.name, opening, 0);
    if let Some(amendments) = setup.chair.amendments
        && let Some((additions, _)) = amendments.since(0).await?
    {
        history.push(additions);
    }

    let config = &setup.context().config;
    let speaking = run_with_reminder(&agent, &mut history, &submit_tool.spec().name);
    let absence_if_silent = match tokio::time::timeout(config.debates.timeout, speaking).await {
        Ok(result) => absence_after(result)?,
        Err(_elapsed) => Absence::TimedOut,
    };
    let models = models_used(config, &history);
    finish_statement(setup, &submit_tool, absence_if_silent, models).await
}

/// Runs the agent, and once more if it answers in words without submitting.
async fn run_with_reminder(
    agent: &Agent<'_>,
    history: &mut History,
    tool_name: &str,
) -> RunResult<Reply> {
    if let Reply::Submitted = agent.run(history).await? {
        return Ok(Reply::Submitted);
    }
    let reminder = format!("Words alone are not counted. Call {tool_name} now.");
    history.push(Message::user(reminder));
    agent.run(history).await
}

/// The absence to store if a run with this result has submitted nothing. A stop, a pause or a store
/// error concerns the whole debate, and is passed on.
fn absence_after(result: RunResult<Reply>) -> RunResult<Absence> {
    match result {
        Err(RunError::Interrupted(Interruption::Failed(Failure::Model(error)))) => {
            let words: Vec<_> = error.detail.split_whitespace().collect();
            let detail = format!("models.{}: {}", error.model, words.join(" "));
            Ok(Absence::Failed(truncate_end(&detail, MAX_FAILURE_CHARS)))
        }
        Ok(_) | Err(RunError::Interrupted(Interruption::Failed(_) | Interruption::Parked(_))) => {
            Ok(Absence::Malformed)
        }
        Err(error) => Err(error),
    }
}

/// The models that answered, once each, as their providers name them.
fn models_used(config: &Config, history: &History) -> Vec<String> {
    let mut models = Vec::new();
    for message in history.messages() {
        if let Message::Assistant(answer) = message
            && let Some(model) = config.models.get(&answer.model)
            && !models.contains(&model.model)
        {
            models.push(model.model.clone());
        }
    }
    models
}

/// Stores `absence` if the speaker has submitted nothing. Otherwise corrects the statement's
/// models, in case a fallback model answered.
async fn finish_statement(
    setup: &DebateSetup<'_>,
    submit_tool: &SubmitStatement,
    absence: Absence,
    models: Vec<String>,
) -> RunResult<()> {
    let context = setup.context();
    let key = submit_tool.statement_key();
    let attempt = || async {
        let mut transaction = setup.store().begin();
        let content = match transaction.read(&key).await? {
            Some(statement) if statement.models == models => return Ok(Ok(())),
            Some(statement) => statement.content,
            None => StatementContent::Absent(absence.clone()),
        };
        if !context.may_act(&mut transaction).await? {
            return Ok(Err(RunError::STOPPED));
        }

        submit_tool.save(&mut transaction, context, content, models.clone());
        let charges = context
            .meter
            .write_charges(&mut transaction, &context.config);
        transaction.commit().await?;
        charges.mark_stored();
        Ok(Ok(()))
    };
    retry_on_conflict(attempt).await?
}

/// Returns `None` if a reload has removed the speaker or its model.
async fn build_agent<'a>(
    setup: &DebateSetup<'a>,
    debate: &Debate,
    slot: SpeakingSlot,
    submit_tool: &Arc<SubmitStatement>,
) -> Result<Option<Agent<'a>>> {
    let config = &setup.context().config;
    let is_judge = debate.ballot_kind(slot).is_none();
    let side = (!is_judge).then(|| debate.side(slot.seat));
    let speaker = match side {
        Some(side) => Speaker::for_side(setup, side).await?,
        None => Speaker::for_judge(setup, debate).await?,
    };
    let Some(speaker) = speaker else {
        return Ok(None);
    };

    let mut tools = tools::limit_reads(&setup.reading_tools);
    tools.push(submit_tool.clone());
    let persona = format!("{}\n\n{}", config.soul, speaker.persona);
    let system_prompt = prompts::system_prompt(is_judge, &readable_folders(setup), &persona);
    let instructions = Instructions {
        system_prompt: redact(&system_prompt).into(),
        tools,
        mode: AgentMode::Chat,
        required_ending: RequiredEnding::Anything,
    };

    let role = side.map_or("judge", |side| &side.name);
    let name = format!("debate-{}/{role}", debate.record.number);
    let mut builder = setup.chair.clone();
    builder.identity = builder.identity.child(&name);
    let bot = side.map_or(
        debate.record.judging_bot().map(|bot| bot.to_owned()),
        Side::bot,
    );
    builder.identity.spender = bot.unwrap_or_else(|| BotId::new(&format!("debate/{role}")));
    builder.amendments = None;
    let agent = builder.build(speaker.engine, instructions, setup.environment.clone());
    Ok(Some(agent))
}

fn readable_folders(setup: &DebateSetup<'_>) -> Vec<String> {
    let workspace = &setup.environment.workspace;
    [workspace.root()]
        .into_iter()
        .chain(workspace.readable_as_shown())
        .map(|folder| folder.display().to_string())
        .collect()
}

/// What sets one speaker's agent apart from the others. The constructors return `None` if the
/// configuration lacks the speaker or its model.
struct Speaker {
    engine: Engine,
    /// A team's viewpoint or a bot's SOUL.
    persona: String,
}

impl Speaker {
    async fn for_side(setup: &DebateSetup<'_>, side: &Side) -> Result<Option<Self>> {
        match side.bot() {
            Some(bot) => Self::for_bot(setup, &bot, None).await,
            None => Ok(Self::for_team(&setup.context().config, &side.name)),
        }
    }

    async fn for_judge(setup: &DebateSetup<'_>, debate: &Debate) -> Result<Option<Self>> {
        let models = &setup.context().config.models;
        let Some(bot) = debate.record.judging_bot() else {
            return Ok(models.get(JUDGE_MODEL).map(|model| Self {
                engine: Engine::Model(model.clone()),
                persona: String::new(),
            }));
        };
        // `models.get` would fall back on `default`, which may be weaker than the bot's own model.
        let judge_engine = models
            .iter()
            .find(|model| model.name.eq_ignore_ascii_case(JUDGE_MODEL))
            .map(|model| Engine::Model(model.clone()));
        Self::for_bot(setup, &bot, judge_engine).await
    }

    fn for_team(config: &Config, name: &str) -> Option<Self> {
        let team = config.debates.team(name)?;
        let model = config.models.get(TEAM_MODEL)?;
        Some(Self {
            engine: Engine::Model(model.clone()),
            persona: format!("# Your team: {}\n{}", team.name, team.viewpoint),
        })
    }

    /// A bot speaks on its own model, unless there is a `preferred_engine`.
    async fn for_bot(
        setup: &DebateSetup<'_>,
        bot: &BotId,
        preferred_engine: Option<Engine>,
    ) -> Result<Option<Self>> {
        let config = &setup.context().config;
        let Some(profile) = config.profiles.get(bot) else {
            return Ok(None);
        };
        let choices = ModelChoices::read(&mut setup.store().begin()).await?;
        let own_engine = choices.model_of(config, profile).ok().map(Engine::Model);
        let Some(engine) = preferred_engine.or(own_engine) else {
            return Ok(None);
        };
        Ok(Some(Self {
            engine,
            persona: profile.soul.clone(),
        }))
    }
}
