//! What a bot may do: the rules, the leads' approvals, and the record of both. It gives verdicts;
//! its caller acts.

pub mod approval;
mod audit;
pub mod hosts;
pub mod memory;
pub mod rules;

pub use self::audit::{Audit, Record};
