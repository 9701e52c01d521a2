//! Handles the events of a running coding agent, and keeps track of its time and its cost.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::{ExternalLoop, Flow, INTERRUPTED, failure};
use crate::agent::Notice;
use crate::agent::coding_agent::{AttentionReason, CodingAgentError, CodingAgentEvent};
use crate::agent::history::CodingAgentSession;
use crate::base::lock;
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::config::{Network, RuntimeKind, Spend};

const CHARGE_INTERVAL: Duration = Duration::from_secs(5);
const MAX_NOTICES: usize = 5;
const MAX_SESSION_ID_CHARS: usize = 256;
const HOSTS_ALLOWED: &str =
    "A lead has allowed hosts that the sandbox refused to one of your commands, so run that again.";

impl ExternalLoop<'_> {
    /// Handles the events of a program that was launched with `network`. The stage ends by an
    /// `Exit`. `Ok` means that a lead has allowed more hosts, and the program must be restarted.
    pub(super) async fn handle_events(
        &mut self,
        mut events: mpsc::Receiver<CodingAgentEvent>,
        network: Network,
    ) -> Flow<()> {
        loop {
            let Some(event) = self.next_event(&mut events).await? else {
                continue;
            };
            // An answer cannot be sent only if the agent is gone, and then its failure comes next.
            match event {
                CodingAgentEvent::Ready {
                    last_reply,
                    has_history,
                    prompt: sender,
                } => {
                    let prompt = self.next_prompt(&last_reply, has_history).await?;
                    let _ = sender.send(prompt);
                }
                CodingAgentEvent::PermissionRequested(requests, sender) => {
                    let decision = self.decide_permission(requests).await?;
                    let _ = sender.send(decision);
                }
                CodingAgentEvent::ToolCall(name, arguments, sender) => {
                    let result = self.call_gateway_tool(&name, &arguments).await?;
                    let _ = sender.send(result);
                }
                CodingAgentEvent::SessionStarted(id) => self.save_session(&id).await?,
                CodingAgentEvent::Step(step) => {
                    let step = redact(&step);
                    lock(&self.agent.context.progress).set_last_tool_call(step.lines().next());
                }
                CodingAgentEvent::HostsRefused(hosts) => {
                    let note = self.agent.note_refused_hosts(&hosts, true).await?;
                    Box::pin(self.agent.ask_about_hosts(self.history.position())).await?;
                    if self.agent.network().await? != network {
                        self.pending_notes
                            .push(format!("{INTERRUPTED} {HOSTS_ALLOWED}"));
                        return Ok(());
                    }
                    self.add_host_note(note);
                }
                CodingAgentEvent::Cost(total) => self.charge_cost(Spend::to_millionths(total)),
                CodingAgentEvent::NeedsAttention(attention, screen) => {
                    self.notify_people(attention, &screen).await?;
                }
                CodingAgentEvent::Failed(error) => {
                    // It may be the stored session that breaks the program, and would again.
                    if self.counts.prompts == 0 && matches!(error, CodingAgentError::Failed(_)) {
                        self.history.set_session(None);
                        self.agent.save(self.history).await?;
                    }
                    return Err(failure(self.runtime, error));
                }
            }
        }
    }

    /// Waits for an event, for at most one charge interval. The wait counts as the agent's work,
    /// and ends the run if the agent's time or a budget is used up.
    async fn next_event(
        &mut self,
        events: &mut mpsc::Receiver<CodingAgentEvent>,
    ) -> Flow<Option<CodingAgentEvent>> {
        let timeout = self.runtime.timeout;
        let time_left = timeout.saturating_sub(self.time.worked);
        let started = Instant::now();
        let deadline = started + time_left.min(CHARGE_INTERVAL);
        let event = timeout_at(deadline, events.recv()).await.ok().flatten();
        self.time.worked += started.elapsed();

        if self.time.worked >= timeout {
            self.charge_for_time();
            return Err(failure(self.runtime, CodingAgentError::TimedOut(timeout)));
        }

        let is_charge_due = self.time.worked >= self.time.charged + CHARGE_INTERVAL;
        let asks_to_go_on = matches!(
            event,
            Some(CodingAgentEvent::PermissionRequested(..) | CodingAgentEvent::Ready { .. })
        );
        if is_charge_due || asks_to_go_on {
            self.charge_for_time();
            self.agent.check_budget().await?;
            self.agent.save(self.history).await?;
        }
        Ok(event)
    }

    async fn save_session(&mut self, id: &str) -> Flow<()> {
        self.history.set_session(Some(CodingAgentSession {
            runtime: self.runtime.name.clone(),
            id: truncate_end(id, MAX_SESSION_ID_CHARS),
            cost: 0,
        }));
        Ok(self.agent.save(self.history).await?)
    }

    /// A pending note costs the agent its next call, so it is not given the same one twice.
    fn add_host_note(&mut self, note: String) {
        if !self.refused_hosts.notes_given.contains(&note) {
            self.refused_hosts.notes_given.push(note.clone());
            self.pending_notes.push(note);
        }
    }

    /// Charges what the session's `total` cost has grown by.
    fn charge_cost(&mut self, total: u64) {
        let Some(mut session) = self.history.session().cloned() else {
            return;
        };
        // Some agents count from zero again in a resumed session.
        let cost = total.checked_sub(session.cost).unwrap_or(total);
        let meter = &self.agent.context.meter;
        meter.charge(&self.runtime.name, Spend { tokens: 0, cost });

        session.cost = total;
        self.history.set_session(Some(session));
    }

    async fn notify_people(&mut self, attention: AttentionReason, screen: &str) -> Flow<()> {
        self.counts.notices += 1;
        if self.counts.notices > MAX_NOTICES {
            return Ok(());
        }
        let agent = self.agent;
        let runtime = self.runtime;

        let mut attach_command = None;
        if runtime.kind == RuntimeKind::Tmux {
            let socket = agent.tmux_socket().display().to_string();
            let socket = shlex::try_quote(&socket).unwrap_or_default();
            attach_command = Some(format!("tmux -S {socket} attach"));
        }
        let attach_command = attach_command.as_deref();

        let notifier = &agent.services.notifier;
        let notify = agent.transact(|mut transaction| async move {
            let notice = Notice::CodingAgentWaits {
                runtime: &runtime.name,
                attention,
                attach_command,
                screen,
            };
            notifier.notify(&mut transaction, agent, notice);
            transaction.commit().await
        });
        Ok(notify.await?)
    }
}
