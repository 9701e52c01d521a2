//! Opens an ACP session: resumes the stored one if the agent can, and otherwise starts a new one.

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, AuthenticateRequest, Implementation, InitializeRequest, LoadSessionRequest,
    McpServer, NewSessionRequest, ResumeSessionRequest, SessionConfigOption, SessionId,
    SessionModeState,
};
use agent_client_protocol::{Error, ErrorCode, JsonRpcRequest};

use super::conversation::Conversation;
use super::{ConversationError, ConversationResult, GATEWAY_NAME, is_disconnection};
use crate::agent::coding_agent::CodingAgentError;

/// An open session, as the agent described it.
pub struct AcpSession {
    pub id: SessionId,
    pub options: Vec<SessionConfigOption>,
    pub modes: Option<SessionModeState>,
    pub is_resumed: bool,
    pub accepts_images: bool,
}

impl Conversation<'_> {
    /// Returns a session that is ready for a prompt.
    pub(super) async fn start_session(
        &self,
        mcp_servers: Vec<McpServer>,
    ) -> ConversationResult<AcpSession> {
        let client_info = Implementation::new(GATEWAY_NAME, env!("CARGO_PKG_VERSION"));
        let request = InitializeRequest::new(ProtocolVersion::V1).client_info(client_info);
        let capabilities = self.send(request).await?.agent_capabilities;

        let session = match self.resume_session(&capabilities, &mcp_servers).await? {
            Some(session) => session,
            None => self.new_session(&capabilities, mcp_servers).await?,
        };
        self.select_mode(&session).await?;
        self.select_model(&session).await?;
        Ok(session)
    }

    /// Returns `None` if there is no session to resume, or if the agent cannot resume it.
    async fn resume_session(
        &self,
        capabilities: &AgentCapabilities,
        mcp_servers: &[McpServer],
    ) -> ConversationResult<Option<AcpSession>> {
        let Some(id) = self.launch.session.clone().map(SessionId::new) else {
            return Ok(None);
        };
        let folder = self.launch.workspace.root();

        let response = if capabilities.session_capabilities.resume.is_some() {
            let request = ResumeSessionRequest::new(id.clone(), folder)
                .mcp_servers(mcp_servers.to_vec())
                .meta(self.ask_mode.session_meta.clone());
            let response = self.send_authenticated(request).await?;
            response.map(|response| (response.config_options, response.modes))
        } else if capabilities.load_session {
            let request = LoadSessionRequest::new(id.clone(), folder)
                .mcp_servers(mcp_servers.to_vec())
                .meta(self.ask_mode.session_meta.clone());
            let response = self.send_authenticated(request).await?;
            response.map(|response| (response.config_options, response.modes))
        } else {
            return Ok(None);
        };
        let Ok((options, modes)) = response else {
            return Ok(None);
        };

        // A session without options does not say which model it uses.
        if options.is_none() && self.launch.runtime.model.is_some() {
            return Ok(None);
        }
        Ok(Some(AcpSession {
            id,
            options: options.unwrap_or_default(),
            modes,
            is_resumed: true,
            accepts_images: capabilities.prompt_capabilities.image,
        }))
    }

    async fn new_session(
        &self,
        capabilities: &AgentCapabilities,
        mcp_servers: Vec<McpServer>,
    ) -> ConversationResult<AcpSession> {
        let request = NewSessionRequest::new(self.launch.workspace.root())
            .mcp_servers(mcp_servers)
            .meta(self.ask_mode.session_meta.clone());
        let response = self.send_authenticated(request).await??;
        Ok(AcpSession {
            id: response.session_id,
            options: response.config_options.unwrap_or_default(),
            modes: response.modes,
            is_resumed: false,
            accepts_images: capabilities.prompt_capabilities.image,
        })
    }

    /// Sends `request`, and once more if the agent first has to be told to use its login or its
    /// key. The outer error is a failure to sign in, and the inner one is the request's.
    async fn send_authenticated<R: JsonRpcRequest + Clone>(
        &self,
        request: R,
    ) -> ConversationResult<Result<R::Response, Error>> {
        let response = self.send(request.clone()).await;
        let needs_login = response
            .as_ref()
            .is_err_and(|error| error.code == ErrorCode::AUTH_REQUIRED);
        if !needs_login {
            return Ok(response);
        }
        let preset = self.launch.runtime.preset;
        let Some(method) = preset.and_then(|preset| preset.authenticate) else {
            return Ok(response);
        };

        match self.send(AuthenticateRequest::new(method)).await {
            Ok(_) => Ok(self.send(request).await),
            Err(error) if is_disconnection(&error) => Err(ConversationError::Disconnected),
            Err(error) => Err(CodingAgentError::SignedOut(error.message).into()),
        }
    }
}
