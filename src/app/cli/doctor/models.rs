//! Checks that each model answers a small request.

use std::sync::Arc;

use futures_util::future::join_all;

use super::finding::{Check, Finding};
use crate::app::cli::terminal::tr;
use crate::base::http::HttpClients;
use crate::base::time::MINUTE;
use crate::config::{Config, Language, Model};
use crate::model::{ModelClient, ModelErrorKind};

pub(super) async fn check_all(clients: &Arc<HttpClients>, config: &Config) -> Vec<Finding> {
    let language = config.language;
    if config.models.is_unconfigured() {
        let fix = tr!(
            language,
            "Run `botfleet setup`, or start `botfleet` and choose one on its page.",
            "请运行 `botfleet setup`，或启动 `botfleet` 后在页面上选择。"
        );
        let detail = tr!(language, "none is set", "尚未设置");
        return vec![Check::new("model", "default").failed(detail, fix)];
    }
    let checks = config
        .models
        .iter()
        .map(|model| check_model(clients, model, language));
    join_all(checks).await
}

pub async fn check_model(clients: &Arc<HttpClients>, model: &Model, language: Language) -> Finding {
    let name = &model.name;
    let model_id = &model.model;
    let check = Check::new("model", name);

    let client = ModelClient::new(clients.clone());
    let (kind, detail) = match tokio::time::timeout(MINUTE, client.probe(model)).await {
        Ok(Ok(())) => return check.ok(tr!(language, "{model_id} answers", "{model_id} 可以应答")),
        Ok(Err(error)) => (error.kind, error.detail),
        Err(_) => (
            ModelErrorKind::Unavailable,
            tr!(language, "no answer in a minute", "一分钟内没有应答"),
        ),
    };

    let fix = match kind {
        ModelErrorKind::BadKey => tr!(
            language,
            "Copy the `api_key` of [models.{name}] again. A variable in the environment wins over \
             .env.",
            "请重新复制 [models.{name}] 的 `api_key`。环境变量优先于 .env。"
        ),
        ModelErrorKind::Quota => tr!(
            language,
            "Top up the account at the provider.",
            "请到服务商处充值或提高额度。"
        ),
        ModelErrorKind::Unavailable => tr!(
            language,
            "Check the network, and `base_url` and `proxy` in [models.{name}], or try later.",
            "请检查网络以及 [models.{name}] 的 `base_url` 和 `proxy`，或稍后再试。"
        ),
        ModelErrorKind::CutOff => {
            tr!(
                language,
                "Raise `max_output` in [models.{name}].",
                "请调大 [models.{name}] 的 `max_output`。"
            )
        }
        ModelErrorKind::Overflow | ModelErrorKind::Filtered | ModelErrorKind::Rejected => tr!(
            language,
            "Check `model`, `api`, `base_url` and `extra` in [models.{name}].",
            "请检查 [models.{name}] 的 `model`、`api`、`base_url` 和 `extra`。"
        ),
    };
    check.failed(detail, fix)
}
