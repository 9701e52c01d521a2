//! One statement: a small context of its own that can read, and that ends in a ballot or an
//! absence.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::BoxFuture;

use super::ballot::{Ballot, Ruling};
use super::plan::Showing;
use super::record::{Absence, Call, Debate, Said, Statement};
use super::sitting::Tab;
use super::{briefs, cards};
use crate::agent::models::Choices;
use crate::agent::tool::{Answer, Change, Nature, Plan, Planned, Tool};
use crate::agent::{Agent, Duty, Failure, History, Outcome, Pause};
use crate::base::secret::redact;
use crate::base::text::head;
use crate::chat::outbox;
use crate::config::BotId;
use crate::model::{Message, ToolSpec};
use crate::store::{Result, Transaction, settle};

const READING: [&str; 2] = ["read_file", "search_files"];
const MAX_READS: usize = 12;

pub(super) enum Spoken {
    Stored,
    Paused(Pause),
    Stopped,
}

pub(super) async fn ask(
    agent: &Agent<'_>,
    debate: &Arc<Debate>,
    call: Call,
    tab: Tab,
) -> Result<Spoken> {
    let spec = debate
        .form(call)
        .map_or_else(Ruling::spec, |form| form.spec());
    let lectern = Arc::new(Lectern {
        spec,
        debate: debate.clone(),
        call,
        tab,
    });
    let Some(speaker) = speaker(agent, &lectern).await? else {
        return lectern.complete(agent, Absence::Removed, Vec::new()).await;
    };
    let (config, mut history) = (&agent.mandate.config, History::default());
    history.begin(
        &speaker.name,
        Message::user(briefs::opening(debate, call, speaker.room_for_history())),
        0,
    );
    if let Some(steering) = agent.steering
        && let Some((amendments, _)) = steering.since(agent, 0).await?
    {
        history.push(amendments);
    }
    let speaking = async {
        let outcome = speaker.run(&mut history).await?;
        if !matches!(outcome, Outcome::Spoke(_) | Outcome::Passed) {
            return Ok(outcome);
        }
        history.push(Message::user(format!(
            "Words alone are not counted. Call {} now.",
            lectern.spec.name
        )));
        speaker.run(&mut history).await
    };
    let otherwise = match tokio::time::timeout(config.debates.timeout, speaking)
        .await
        .ok()
        .transpose()?
    {
        None => Absence::TimedOut,
        Some(Outcome::Paused(pause)) => return Ok(Spoken::Paused(pause)),
        Some(Outcome::Stopped) => return Ok(Spoken::Stopped),
        Some(Outcome::Failed(Failure::Model(error))) => {
            let detail = error
                .detail
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ");
            Absence::Failed(head(&format!("models.{}: {detail}", error.model), 200))
        }
        Some(_) => Absence::Malformed,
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
    lectern.complete(agent, otherwise, models).await
}

/// `None` if a reload has removed it.
async fn speaker<'a>(agent: &Agent<'a>, lectern: &Arc<Lectern>) -> Result<Option<Agent<'a>>> {
    let (config, record) = (&agent.mandate.config, &lectern.debate.record);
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
            let own = Choices::read(&mut agent.services.store.begin())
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
                format!("# Your team: {}\n{}", team.name, team.view),
            )
        }
        (None, None) => (config.models.get("strong").cloned(), String::new()),
    };
    let Some(model) = model else { return Ok(None) };

    let reads = Arc::new(AtomicUsize::new(0));
    let reading = agent
        .tools
        .iter()
        .filter(|tool| READING.contains(&tool.spec().name.as_str()));
    let reading = reading.map(|tool| {
        Arc::new(Rationed {
            tool: tool.clone(),
            reads: reads.clone(),
        }) as Arc<dyn Tool>
    });
    let folders = [agent.workspace.root()]
        .into_iter()
        .chain(agent.workspace.named_folders());
    let folders: Vec<_> = folders.map(|folder| folder.display().to_string()).collect();
    Ok(Some(Agent {
        model,
        name: format!(
            "{}/debate-{}/{}",
            agent.name,
            record.number,
            side.map_or("judge", |side| &side.name)
        ),
        depth: agent.depth + 1,
        system: redact(&briefs::system(
            side.is_none(),
            &folders,
            &format!("{}\n\n{self_image}", config.soul),
        ))
        .into(),
        tools: reading.chain([lectern.clone() as Arc<dyn Tool>]).collect(),
        duty: Duty::None,
        steering: None,
        ..agent.clone()
    }))
}

/// The tool that takes one statement.
struct Lectern {
    spec: ToolSpec,
    debate: Arc<Debate>,
    call: Call,
    tab: Tab,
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
        agent: &Agent<'_>,
        otherwise: Absence,
        models: Vec<String>,
    ) -> Result<Spoken> {
        let (mandate, key) = (agent.mandate, self.call.key(self.debate.record.number));
        let attempt = || async {
            let mut transaction = agent.services.store.begin();
            let said = match transaction.read::<Statement>(&key).await? {
                Some(taken) if taken.models == models => return Ok(Spoken::Stored),
                Some(taken) => taken.said,
                None => Said::Absent(otherwise.clone()),
            };
            if !mandate.holds(&mut transaction).await? {
                return Ok(Spoken::Stopped);
            }
            let statement = Statement {
                call: self.call,
                said,
                models: models.clone(),
                spent: self.tab.spent(agent),
            };
            transaction.put(&key, &statement);
            let charges = mandate.meter.enter(&mut transaction, &mandate.config);
            transaction
                .commit()
                .await
                .map(|()| charges.stored())
                .map(|()| Spoken::Stored)
        };
        settle(attempt).await
    }
}

impl Tool for Lectern {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn nature(&self) -> Nature {
        Nature::Concludes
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
    ) -> BoxFuture<'t, Result<Answer>> {
        Box::pin(async move {
            let (
                Self(
                    Lectern {
                        debate, call, tab, ..
                    },
                    said,
                ),
                mandate,
            ) = (self, agent.mandate);
            let models = vec![agent.model.model.clone()];
            let statement = Statement {
                call: *call,
                said: said.clone(),
                models,
                spent: tab.spent(agent),
            };
            transaction.put(&call.key(debate.record.number), &statement);
            if let (Said::Ballot(ballot), Showing::Statements) = (said, debate.showing()) {
                let card = cards::statement(debate, *call, ballot, mandate.config.language);
                let stamp = card
                    .author
                    .as_ref()
                    .map_or_else(|| mandate.stamp.clone(), |bot| mandate.stamp.for_bot(bot));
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

    fn nature(&self) -> Nature {
        self.tool.nature()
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
