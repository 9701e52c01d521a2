//! Turns a recording into text, with a server that has OpenAI's `/audio/transcriptions`.

use reqwest::multipart::{Form, Part};
use serde_json::Value;

use super::transport::network_error;
use super::{Error, ModelClient, ModelErrorKind};
use crate::base::http::read_at_most;
use crate::base::secret::redact;
use crate::base::time::MINUTE;
use crate::config::Model;

const MAX_ANSWER_BYTES: usize = 1 << 20;
/// The header of a WAV file that holds one second, at 16 kHz with one channel of 16 bits.
const WAV_HEADER: &[u8] = b"RIFF\x24\x7d\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\
    \x80\x3e\0\0\0\x7d\0\0\x02\0\x10\0data\0\x7d\0\0";
const WAV_SAMPLE_BYTES: usize = 32_000;

impl ModelClient {
    /// Both platforms record Ogg Opus, and servers go by the file's extension.
    pub async fn transcribe(&self, model: &Model, recording: Vec<u8>) -> Result<String, Error> {
        let file = Part::bytes(recording).file_name("voice.ogg");
        self.post_recording(model, file, "audio/ogg").await
    }

    /// Sends a second of silence.
    pub(super) async fn probe_speech(&self, model: &Model) -> Result<(), Error> {
        let silence = [WAV_HEADER, &vec![0; WAV_SAMPLE_BYTES]].concat();
        let file = Part::bytes(silence).file_name("silence.wav");
        self.post_recording(model, file, "audio/wav").await?;
        Ok(())
    }

    async fn post_recording(
        &self,
        model: &Model,
        file: Part,
        media_type: &str,
    ) -> Result<String, Error> {
        let file = file.mime_str(media_type).map_err(network_error)?;
        let mut form = Form::new().text("model", model.model.clone());
        for (field, value) in &model.extra {
            let text = value.as_str().map_or(value.to_string(), String::from);
            form = form.text(field.clone(), text);
        }

        let endpoint = &model.endpoint;
        let client = self.clients.get(&endpoint.proxy).map_err(network_error)?;
        let mut request = client
            .post(format!("{}/audio/transcriptions", endpoint.base_url))
            .multipart(form.part("file", file))
            .timeout(MINUTE);
        if let Some(key) = &model.api_key {
            request = request.bearer_auth(key.expose());
        }

        let response = request.send().await.map_err(network_error)?;
        let status = response.status();
        let headers = response.headers().clone();
        let body = read_at_most(response, MAX_ANSWER_BYTES).await;
        let body = String::from_utf8_lossy(&body.map_err(network_error)?).into_owned();
        if !status.is_success() {
            return Err(Error::from_response(status.as_u16(), &headers, &body));
        }
        let answer: Value = serde_json::from_str(&body).unwrap_or_default();
        match answer["text"].as_str() {
            Some(text) => Ok(redact(text.trim()).into_owned()),
            None => Err(Error::new(
                ModelErrorKind::Rejected,
                "the answer has no text",
            )),
        }
    }
}
