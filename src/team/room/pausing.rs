//! Work that has run out of money: the notice, and the job that lets it go on.

use super::driver::{Driver, paused_places};
use super::floor::Until;
use super::settings::Settings;
use crate::agent::{Mandate, Pause};
use crate::base::time::{HOUR, Timestamp};
use crate::chat::{Card, Epochs, Place, Text};
use crate::config::{Config, PersonId};
use crate::store::{Commit, Job, Result, Store, settle};

pub const QUEUE: &str = "unpause";

pub fn until(pause: &Pause) -> Until {
    match pause {
        Pause::Budget(standing) if standing.is_daily() => Until::Tomorrow,
        Pause::Budget(_) | Pause::Quota(_) => Until::Told,
    }
}

pub fn notice(pause: &Pause, mandate: &Mandate) -> Card {
    let (now, zone) = (Timestamp::now(), &mandate.config.timezone);
    let command = match &mandate.assignment {
        Some(assignment) => format!("/continue {}", assignment.task),
        None => "/continue talk".into(),
    };
    match pause {
        Pause::Budget(standing) => {
            let reset = now.next_midnight(zone).format(zone, "%m-%d %H:%M %Z");
            let text = Text::new("budget_spent")
                .with("standing", standing)
                .with("reset", reset);
            Card::warning(text.with("bot", &mandate.bot).with("way_on", command))
        }
        Pause::Quota(error) => {
            let reset = error
                .retry_after
                .map(|wait| (now + wait).format(zone, "%m-%d %H:%M %Z"));
            let text = Text::new("quota_spent")
                .with("bot", &mandate.bot)
                .with("model", &error.model);
            Card::warning(text.with("detail", &error.detail).with("reset", reset))
                .button("continue", &command)
        }
    }
}

/// One notice for each cause and reason, however many bots it pauses.
pub(super) async fn announce(
    driver: &mut Driver<'_, '_>,
    mandate: &Mandate,
    leads: &[PersonId],
    cause: &str,
    pause: &Pause,
) -> Result<()> {
    let reason = match pause {
        Pause::Budget(standing) if standing.is_daily() => standing.budget.to_string(),
        Pause::Budget(_) | Pause::Quota(_) => mandate.turn.clone(),
    };
    if driver
        .transaction
        .once_per(
            HOUR,
            &format!("paused:{}:{cause}:{reason}", mandate.place.chat),
        )
        .await?
    {
        driver.notify(&mandate.place, notice(pause, mandate));
        if let Some(place) = mandate
            .place
            .for_a_lead(leads)
            .filter(|_| until(pause) == Until::Tomorrow)
        {
            driver.notify(&place, notice(pause, mandate));
        }
    }
    set_alarm(driver.transaction, &mandate.config, pause);
    Ok(())
}

pub fn set_alarm(commit: &mut Commit, config: &Config, pause: &Pause) {
    if until(pause) == Until::Tomorrow {
        commit.set_timer(
            QUEUE,
            Timestamp::now().next_midnight(&config.timezone),
            QUEUE,
            &(),
        );
    }
}

/// Has all work that waits for the day's budget try again.
pub fn lift(commit: &mut Commit) {
    commit.enqueue(QUEUE, &());
}

pub async fn perform(store: &Store, config: &Config, job: &Job) -> Result<()> {
    for place in paused_places(store).await? {
        settle(|| unpause(store, config, &place)).await?;
    }
    let mut commit = Commit::default();
    commit.finish(&job.lease);
    store.commit(commit).await
}

async fn unpause(store: &Store, config: &Config, place: &Place) -> Result<()> {
    let mut transaction = store.begin();
    let Some(room) = Settings::read(&mut transaction, &mut place.clone())
        .await?
        .room(config, place)
    else {
        return Ok(());
    };
    // A halt has voided the floor, so nothing starts by this way either.
    let epochs = Epochs::read(&mut transaction, &place.chat).await?;
    Driver::open(&mut transaction, config, &room, &epochs, place)
        .await?
        .unpause()
        .await?;
    transaction.commit().await
}
