//! One statement: a small context of its own that can read, and that ends in a ballot or an
//! absence.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::BoxFuture;

use super::ballot::{Ballot, Ruling};
use super::plan::Showing;
use super::record::{Absence, Call, Debate, Said, Statement};
use super::venue::{SpendBaseline, Venue};
use super::{briefs, cards};
use crate::agent::models::Choices;
use crate::agent::tool::{AgentMode, Change, Plan, Planned, Tool, ToolEffect, ToolResult};
use crate::agent::{
    Agent, Engine, Failure, History, Instructions, Interruption, Reply, RequiredEnding, RunError,
    RunResult,
};
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::chat::outbox;
use crate::config::BotId;
use crate::model::{Message, ToolSpec};
use crate::store::{Result, Transaction, retry_on_conflict};

const MAX_READS: usize = 12;

/// Asks one side, or the judge, and stores its statement or its absence.
pub(super) async fn ask(
    venue: &Venue<'_>,
    debate: &Arc<Debate>,
    call: Call,
    baseline: SpendBaseline,
) -> RunResult<()> {
    let spec = debate
        .form(call)
        .map_or_else(Ruling::spec, |form| form.spec());
    let lectern = Arc::new(Lectern {
        spec,
        debate: debate.clone(),
        call,
        baseline,
    });
    let Some(speaker) = speaker(venue, &lectern).await? else {
        return lectern.complete(venue, Absence::Removed, Vec::new()).await;
    };
    let config = &venue.context().config;
    let mut history = History::default();
    history.begin(
        &speaker.identity.name,
        Message::user(briefs::opening(debate, call, speaker.max_history_tokens())),
        0,
    );
    if let Some(steering) = venue.chair.steering
        && let Some((amendments, _)) = steering.since(0).await?
    {
        history.push(amendments);
    }
    let speaking = async {
        if let Reply::Submitted = speaker.run(&mut history).await? {
            return Ok(Reply::Submitted);
        }
        history.push(Message::user(format!(
            "Words alone are not counted. Call {} now.",
            lectern.spec.name
        )));
        speaker.run(&mut history).await
    };
    let otherwise = match tokio::time::timeout(config.debates.timeout, speaking).await {
        Err(_elapsed) => Absence::TimedOut,
        Ok(Err(RunError::Interrupted(Interruption::Failed(Failure::Model(error))))) => {
            let words: Vec<_> = error.detail.split_whitespace().collect();
            Absence::Failed(truncate_end(
                &format!("models.{}: {}", error.model, words.join(" ")),
                200,
            ))
        }
        Ok(
            Ok(_) | Err(RunError::Interrupted(Interruption::Failed(_) | Interruption::Parked(_))),
        ) => Absence::Malformed,
        Ok(Err(error)) => return Err(error),
    };
    let mut models = Vec::new();
    for message in history.messages() {
        if let Message::Assistant(said) = message
            && let Some(model) = config
                .models
                .get(&said.model)
                .filter(|model| !models.contains(&model.model))
        {
            models.push(model.model.clone());
        }
    }
    lectern.complete(venue, otherwise, models).await
}

/// `None` if a reload has removed it.
async fn speaker<'a>(venue: &Venue<'a>, lectern: &Arc<Lectern>) -> Result<Option<Agent<'a>>> {
    let (config, record) = (&venue.context().config, &lectern.debate.record);
    let side = lectern
        .debate
        .form(lectern.call)
        .map(|_| lectern.debate.side(lectern.call.seat));
    let bot = match side {
        Some(side) => side.is_bot.then(|| BotId::new(&side.name)),
        None => record.is_among_bots().then(|| record.chair.clone()),
    };
    let (model, self_image) = match (bot, side) {
        (Some(bot), _) => {
            let Some(profile) = config.profiles.get(&bot) else {
                return Ok(None);
            };
            let own = Choices::read(&mut venue.store().begin())
                .await?
                .model_of(config, profile)
                .ok();
            // `strong` would otherwise fall back on `default`, which may be weaker than the lead
            // bot's own.
            let strong = config
                .models
                .iter()
                .find(|model| side.is_none() && model.name.eq_ignore_ascii_case("strong"));
            (strong.cloned().or(own), profile.soul.clone())
        }
        (None, Some(side)) => {
            let Some(team) = config.debates.team(&side.name) else {
                return Ok(None);
            };
            (
                config.models.get("cheap").cloned(),
                format!("# Your team: {}\n{}", team.name, team.viewpoint),
            )
        }
        (None, None) => (config.models.get("strong").cloned(), String::new()),
    };
    let Some(model) = model else { return Ok(None) };

    let reads = Arc::new(AtomicUsize::new(0));
    let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
    for tool in &venue.reading_tools {
        tools.push(Arc::new(Rationed {
            tool: tool.clone(),
            reads: reads.clone(),
        }));
    }
    tools.push(lectern.clone());

    let workspace = &venue.environment.workspace;
    let folders = [workspace.root()]
        .into_iter()
        .chain(workspace.readable_as_shown());
    let folders: Vec<_> = folders.map(|folder| folder.display().to_string()).collect();
    let persona = format!("{}\n\n{self_image}", config.soul);
    let instructions = Instructions {
        system_prompt: redact(&briefs::system(side.is_none(), &folders, &persona)).into(),
        tools,
        mode: AgentMode::Chat,
        required_ending: RequiredEnding::Anything,
    };

    let role = side.map_or("judge", |side| &side.name);
    let mut builder = venue.chair.clone();
    builder.identity = builder
        .identity
        .child(&format!("debate-{}/{role}", record.number));
    builder.steering = None;
    Ok(Some(builder.build(
        Engine::Model(model),
        instructions,
        venue.environment.clone(),
    )))
}

/// The tool that takes one statement.
struct Lectern {
    spec: ToolSpec,
    debate: Arc<Debate>,
    call: Call,
    baseline: SpendBaseline,
}

impl Lectern {
    fn admit(&self, arguments: &str) -> Result<Said, String> {
        let unfit = |error| format!("The arguments do not fit the tool's schema: {error}.");
        Ok(match self.debate.form(self.call) {
            Some(form) => {
                let ballot: Ballot = serde_json::from_str(arguments).map_err(unfit)?;
                Said::Ballot(ballot.admit(form, &self.debate.choices(self.call))?)
            }
            None => {
                let ruling: Ruling = serde_json::from_str(arguments).map_err(unfit)?;
                Said::Ruling(ruling.admit(self.debate.stance(0).is_some())?)
            }
        })
    }

    /// Stores the absence unless a statement was taken, and names any fallback that stood in.
    async fn complete(
        &self,
        venue: &Venue<'_>,
        otherwise: Absence,
        models: Vec<String>,
    ) -> RunResult<()> {
        let (context, key) = (venue.context(), self.call.key(self.debate.record.number));
        let attempt = || async {
            let mut transaction = venue.store().begin();
            let said = match transaction.read::<Statement>(&key).await? {
                Some(taken) if taken.models == models => return Ok(Ok(())),
                Some(taken) => taken.said,
                None => Said::Absent(otherwise.clone()),
            };
            if !context.may_act(&mut transaction).await? {
                return Ok(Err(RunError::STOPPED));
            }
            let statement = Statement {
                call: self.call,
                said,
                models: models.clone(),
                spent: self.baseline.spent(context),
            };
            transaction.put(&key, &statement);
            let charges = context
                .meter
                .write_charges(&mut transaction, &context.config);
            transaction.commit().await?;
            charges.mark_stored();
            Ok(Ok(()))
        };
        retry_on_conflict(attempt).await?
    }
}

impl Tool for Lectern {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn effect(&self) -> ToolEffect {
        ToolEffect::Concludes
    }

    fn plan<'a>(&'a self, arguments: &'a str, _: &'a Agent<'a>) -> BoxFuture<'a, Planned<'a>> {
        Box::pin(async move {
            Ok(Plan::in_store(
                arguments.into(),
                Taking(self, self.admit(arguments)?),
            ))
        })
    }
}

/// The statement, its card and its charges share one commit, so none is paid for or shown twice.
struct Taking<'a>(&'a Lectern, Said);

impl Change for Taking<'_> {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let (
                Self(
                    Lectern {
                        debate,
                        call,
                        baseline,
                        ..
                    },
                    said,
                ),
                context,
            ) = (self, agent.context);
            let models = match &agent.engine {
                Engine::Model(model) => vec![model.model.clone()],
                Engine::CodingAgent(runtime) => vec![runtime.name.clone()],
            };
            let statement = Statement {
                call: *call,
                said: said.clone(),
                models,
                spent: baseline.spent(context),
            };
            transaction.put(&call.key(debate.record.number), &statement);
            if let (Said::Ballot(ballot), Showing::Statements) = (said, debate.showing()) {
                let card = cards::statement(debate, *call, ballot, context.config.language);
                let stamp = card
                    .author
                    .as_ref()
                    .map_or_else(|| context.stamp.clone(), |bot| context.stamp.for_bot(bot));
                let mut delivery = debate.record.delivery(card);
                delivery.stamp = Some(stamp);
                outbox::post(transaction, &delivery);
            }
            Ok(Ok("Taken.".into()))
        })
    }
}

/// A reading tool with a limit that it shares with its like, which keeps a side's context small.
struct Rationed {
    tool: Arc<dyn Tool>,
    reads: Arc<AtomicUsize>,
}

impl Tool for Rationed {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    fn effect(&self) -> ToolEffect {
        self.tool.effect()
    }

    fn plan<'a>(&'a self, arguments: &'a str, agent: &'a Agent<'a>) -> BoxFuture<'a, Planned<'a>> {
        if self.reads.fetch_add(1, Ordering::Relaxed) < MAX_READS {
            return self.tool.plan(arguments, agent);
        }
        Box::pin(async {
            Err(format!(
                "You have used your {MAX_READS} reads. Submit what you have."
            ))
        })
    }
}
