//! Writes the verdicts on an agent's tool calls to the audit log. A call that cannot be recorded
//! does not run.

use super::Agent;
use super::policy::AuditRecord;

impl Agent<'_> {
    /// Records a verdict on a call of `tool`. The error is the result that the model gets instead.
    pub(super) fn audit(&self, tool: &str, verdict: &str, detail: &str) -> Result<(), String> {
        let record = AuditRecord {
            agent: &self.identity.name,
            chat: &self.context.place.chat,
            tool,
            verdict,
            detail,
        };
        let timezone = &self.context.config.timezone;
        if let Err(error) = self.services.audit_log.write(timezone, &record) {
            tracing::error!(%error, "cannot write the audit log");
            return Err(format!(
                "Not run, because the audit log cannot be written: {error}."
            ));
        }
        Ok(())
    }

    /// Records a call that will not run, and returns what the model is told: `refusal`, unless the
    /// log cannot be written.
    pub(super) fn audit_refusal(
        &self,
        tool: &str,
        verdict: &str,
        detail: &str,
        refusal: String,
    ) -> String {
        match self.audit(tool, verdict, detail) {
            Ok(()) => refusal,
            Err(log_error) => log_error,
        }
    }
}
