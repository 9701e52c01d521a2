//! `/claim <code>` lets whoever can read the gateway's output become its first lead.

use std::time::Duration;

use super::{CommandServices, Invocation, MessageContext};
use crate::chat::{Card, Text, access};
use crate::config::Config;
use crate::store::Result;

/// The least time between two refusals to one stranger.
const REFUSAL_INTERVAL: Duration = Duration::from_secs(30);

impl CommandServices {
    /// The message to send to become a lead, while the fleet has accounts but no lead.
    pub async fn claim_command(&self, config: &Config) -> Result<Option<String>> {
        if config.accounts.is_empty() || access::has_lead(&mut self.store.begin(), config).await? {
            return Ok(None);
        }
        Ok(Some(format!("/claim {}", self.claim_code.as_str())))
    }

    /// Prints how to become the lead, if the fleet needs one.
    pub async fn print_claim_command(&self, config: &Config) -> Result<()> {
        let Some(claim) = self.claim_command(config).await? else {
            return Ok(());
        };
        if self.store.is_shared() {
            // The message may arrive at another gateway.
            self.claim_code.share(&self.store).await?;
        }
        println!(
            "This fleet has no lead yet. To become one, send a bot this message:\n\n    {claim}\n"
        );
        Ok(())
    }
}

pub async fn run(
    context: &mut MessageContext<'_>,
    invocation: &Invocation,
) -> Result<Option<Card>> {
    let transaction = &mut context.transaction;
    let person = &context.incoming.sender.id;
    let code = invocation.arguments.first().map_or("", String::as_str);
    let is_valid = context
        .services
        .claim_code
        .is_valid(transaction, code)
        .await?;
    let has_lead = access::has_lead(transaction, context.config).await?;
    if is_valid && !has_lead {
        access::claim(transaction, person);
        return Ok(Some(Card::info(Text::new("claimed"))));
    }

    if context.role.is_none() {
        let marker = format!("claim:{person}");
        if !transaction.once_per(REFUSAL_INTERVAL, &marker).await? {
            return Ok(None);
        }
    }
    let refusal = if has_lead {
        "already_claimed"
    } else {
        "wrong_code"
    };
    Ok(Some(Card::warning(Text::new(refusal))))
}
