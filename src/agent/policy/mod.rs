//! What a bot may do: the rules for tool calls, the leads' approvals, and the audit log of both.
//! This module only decides. Its callers act on the decisions.

pub mod approval;
mod audit;
pub mod grants;
pub mod hosts;
pub mod memory;
pub mod rules;

pub use self::audit::{AuditLog, AuditRecord};
