//! `/claim <code>`: whoever can read the gateway's output becomes its first lead.

use std::time::Duration;

use super::{CommandServices, Context, Invocation};
use crate::base::random;
use crate::base::time::{DAY, Timestamp};
use crate::chat::access;
use crate::chat::{Card, Text};
use crate::config::Config;
use crate::store::{Commit, Result};

const PAUSE_BETWEEN_REFUSALS: Duration = Duration::from_secs(30);

/// New at each start, and stored only as a digest. It has 64 bits, so guessing is hopeless at any
/// rate that a chat allows.
pub struct ClaimCode(String);

impl ClaimCode {
    pub fn new() -> Self {
        Self(random::id())
    }
}

fn key_of(code: &str) -> String {
    format!("claim-code:{}", random::fingerprint(&code.to_lowercase()))
}

impl CommandServices {
    /// The command that makes a lead, while there are accounts and none.
    pub async fn claim(&self, config: &Config) -> Result<Option<String>> {
        let is_open = !config.accounts.is_empty()
            && !access::has_lead(&mut self.store.begin(), config).await?;
        Ok(is_open.then(|| format!("/claim {}", self.claim_code.0)))
    }

    pub async fn offer_the_lead(&self, config: &Config) -> Result<()> {
        if let Some(claim) = self.claim(config).await? {
            if self.store.is_shared() {
                // The message may arrive at another gateway.
                let mut commit = Commit::default();
                commit.put_until(&key_of(&self.claim_code.0), &(), Timestamp::now() + DAY);
                self.store.commit(commit).await?;
            }
            println!(
                "This fleet has no lead yet. To become one, send a bot this message:\n\n    \
                 {claim}\n"
            );
        }
        Ok(())
    }
}

pub async fn run(context: &mut Context<'_>, invocation: &Invocation) -> Result<Option<Card>> {
    let (transaction, person) = (&mut context.transaction, &context.incoming.sender.id);
    // Compared as digests, so that the time it takes says nothing about the code.
    let given = key_of(invocation.arguments.first().map_or("", AsRef::as_ref));
    let is_right = given == key_of(&context.services.claim_code.0)
        || transaction.read::<()>(&given).await?.is_some();
    let refusal = match access::has_lead(transaction, context.config).await? {
        true => "already_claimed",
        false if !is_right => "wrong_code",
        false => {
            access::claim(transaction, person);
            return Ok(Some(Card::info(Text::new("claimed"))));
        }
    };
    let may_answer = context.role.is_some()
        || transaction
            .once_per(PAUSE_BETWEEN_REFUSALS, &format!("claim:{person}"))
            .await?;
    Ok(may_answer.then(|| Card::warning(Text::new(refusal))))
}
