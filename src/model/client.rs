//! Calls a model, with retries for the failures that may pass, and then its fallback.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::ModelErrorKind::{CutOff, Overflow};
use super::adapt::AdaptedRequest;
use super::images::EncodedImages;
use super::quirks::Quirks;
use super::transport::exchange;
use super::{
    Completion, Delta, DeltaHandler, Error, Message, ModelErrorKind, Request, answer, anthropic,
    chat_completions, responses,
};
use crate::base::http::HttpClients;
use crate::base::{backoff, lock};
use crate::config::{Api, Model, Models};

const MAX_TRIES: u32 = 3;
/// About a minute, for a limit on concurrent calls that another bot on the same key is using up.
const MAX_TRIES_WHEN_THROTTLED: u32 = 8;

/// The client for all models.
pub struct ModelClient {
    pub(super) clients: Arc<HttpClients>,
    /// By a model's origin, the quirks with which a refused request went through.
    learned_quirks: Mutex<HashMap<String, Quirks>>,
}

impl ModelClient {
    pub fn new(clients: Arc<HttpClients>) -> Self {
        Self {
            clients,
            learned_quirks: Mutex::default(),
        }
    }

    /// Asks `model`, and if that fails, its configured fallback. The answer names the model that
    /// gave it.
    pub async fn complete(
        &self,
        models: &Models,
        model: &Model,
        request: &Request<'_>,
        on_delta: DeltaHandler<'_>,
    ) -> Result<Completion, Error> {
        #[cfg(test)]
        if let Some(script) = super::fake::SCRIPT.get() {
            return script(request).await;
        }
        let error = match self.call_with_retries(model, request, on_delta).await {
            // The caller mends these two, by sending less or by asking for less.
            Err(error) if !matches!(error.kind, Overflow | CutOff) => error,
            outcome => return outcome,
        };
        let Some(fallback) = models.fallback_of(model) else {
            return Err(error);
        };
        let outcome = self.call_with_retries(fallback, request, on_delta).await;
        outcome.map_err(|second| Error {
            detail: format!("{}; {}: {}", error.detail, second.model, second.detail),
            ..error
        })
    }

    /// Checks that `model` answers at all, with one try and no fallback.
    pub async fn probe(&self, model: &Model) -> Result<(), Error> {
        if model.is_for_speech() {
            return self.probe_speech(model).await;
        }
        let request = Request {
            system: "Reply with one word.",
            messages: &[Message::user("Hello")],
            tools: &[],
        };
        let images = EncodedImages::read(model, request.messages).await;
        let request = AdaptedRequest::new(model, &request, &images);
        self.call_once(&request, &|_| {}).await?;
        Ok(())
    }

    async fn call_with_retries(
        &self,
        model: &Model,
        request: &Request<'_>,
        on_delta: DeltaHandler<'_>,
    ) -> Result<Completion, Error> {
        let images = EncodedImages::read(model, request.messages).await;
        let mut request = AdaptedRequest::new(model, request, &images);
        if let Some(learned) = lock(&self.learned_quirks).get(&answer::origin(model)) {
            request.quirks = *learned;
        }
        let first_quirks = request.quirks;
        let mut tries = 0;
        loop {
            tries += 1;
            on_delta(Delta::Begin(model));
            let error = match self.call_once(&request, on_delta).await {
                Ok(completion) => {
                    if request.quirks != first_quirks {
                        lock(&self.learned_quirks).insert(answer::origin(model), request.quirks);
                    }
                    return Ok(completion);
                }
                Err(error) => Error {
                    model: model.name.clone(),
                    ..error
                },
            };
            tracing::warn!(
                model = model.name,
                kind = ?error.kind,
                detail = error.detail,
                tries,
                "a model call failed"
            );

            // Signed reasoning can become invalid without notice, as with a change of account, and
            // would then fail every later turn.
            if error.is_reasoning_refused() && tries < MAX_TRIES {
                let has_changed = request.strip_opaque_fields();
                if has_changed {
                    continue;
                }
            }
            let quirks = request
                .quirks
                .after_refusal(&error, request.has_bare_calls());
            if quirks != request.quirks {
                request.quirks = quirks;
                continue;
            }
            if error.kind != ModelErrorKind::Unavailable || tries >= max_tries(model, &error) {
                return Err(error);
            }
            let delay = error.retry_after.unwrap_or_else(|| backoff::after(tries));
            tokio::time::sleep(delay).await;
        }
    }

    async fn call_once(
        &self,
        request: &AdaptedRequest<'_>,
        on_delta: DeltaHandler<'_>,
    ) -> Result<Completion, Error> {
        let clients = &self.clients;
        let model = request.model;
        match model.api {
            Api::ChatCompletions => {
                let body = chat_completions::body(request);
                let assembler = chat_completions::Assembler::new(model);
                exchange(clients, model, body, assembler, on_delta).await
            }
            Api::Responses => {
                let body = responses::body(request);
                let assembler = responses::Assembler::new(model);
                exchange(clients, model, body, assembler, on_delta).await
            }
            Api::Anthropic => {
                let (body, prefix) = anthropic::body(request);
                let assembler = anthropic::Assembler::new(model, prefix);
                exchange(clients, model, body, assembler, on_delta).await
            }
        }
    }
}

fn max_tries(model: &Model, error: &Error) -> u32 {
    if error.is_throttled() && error.retry_after.is_none() && model.fallback.is_none() {
        MAX_TRIES_WHEN_THROTTLED
    } else {
        MAX_TRIES
    }
}
