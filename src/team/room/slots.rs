//! Limits how many turns a gateway runs at once. A slot that comes free goes to the waiting chat
//! that has the fewest, so that a busy chat cannot starve the others.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use tokio::sync::oneshot;

use crate::base::lock;
use crate::config::ChatId;

/// A semaphore that is fair among chats.
pub struct Slots(Mutex<State>);

struct State {
    free: usize,
    /// How many slots each chat holds. A chat with none is left out.
    held: HashMap<ChatId, usize>,
    /// Oldest first. The store's limit on running jobs bounds it.
    waiters: VecDeque<Waiter>,
    last_ticket: u64,
}

struct Waiter {
    ticket: u64,
    chat: ChatId,
    grant: oneshot::Sender<()>,
}

/// A slot, or a place in the queue for one. Dropping it gives up either.
pub struct Slot<'a> {
    slots: &'a Slots,
    chat: ChatId,
    ticket: u64,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        Self(Mutex::new(State {
            free: count,
            held: HashMap::new(),
            waiters: VecDeque::new(),
            last_ticket: 0,
        }))
    }

    pub async fn acquire(&self, chat: &ChatId) -> Slot<'_> {
        let (grant, granted) = oneshot::channel();
        let ticket = lock(&self.0).add_waiter(chat, grant);
        // Made before the wait, so that a cancelled turn leaves the queue.
        let slot = Slot {
            slots: self,
            chat: chat.clone(),
            ticket,
        };
        // This cannot fail: only dropping `slot` removes the waiter without a grant.
        let _ = granted.await;
        slot
    }
}

impl State {
    /// Returns the waiter's ticket.
    fn add_waiter(&mut self, chat: &ChatId, grant: oneshot::Sender<()>) -> u64 {
        self.last_ticket += 1;
        self.waiters.push_back(Waiter {
            ticket: self.last_ticket,
            chat: chat.clone(),
            grant,
        });
        self.grant_next();
        self.last_ticket
    }

    fn grant_next(&mut self) {
        if self.free == 0 {
            return;
        }
        let next = (0..self.waiters.len()).min_by_key(|&index| {
            let chat = &self.waiters[index].chat;
            self.held.get(chat).copied().unwrap_or(0)
        });
        if let Some(index) = next
            && let Some(waiter) = self.waiters.remove(index)
        {
            self.free -= 1;
            *self.held.entry(waiter.chat).or_default() += 1;
            // If the turn is being cancelled, its `Slot` gives the slot back.
            let _ = waiter.grant.send(());
        }
    }

    fn release(&mut self, chat: &ChatId) {
        if let Some(count) = self.held.get_mut(chat) {
            *count -= 1;
            if *count == 0 {
                self.held.remove(chat);
            }
        }
        self.free += 1;
        self.grant_next();
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.slots.0);
        let position = state
            .waiters
            .iter()
            .position(|waiter| waiter.ticket == self.ticket);
        if let Some(index) = position {
            state.waiters.remove(index);
        } else {
            state.release(&self.chat);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::config::Platform;

    #[test]
    fn a_quiet_chat_overtakes_a_busy_one_and_a_stopped_turn_gives_up_its_place() {
        let slots = Slots::new(2);
        let busy = ChatId::new(Platform::Telegram, 1);
        let quiet = ChatId::new(Platform::Telegram, 2);
        let first = slots.acquire(&busy).now_or_never().unwrap();
        let second = slots.acquire(&busy).now_or_never().unwrap();

        let mut waiting = [&busy, &quiet, &quiet].map(|chat| Box::pin(slots.acquire(chat)));
        for turn in &mut waiting {
            assert!(turn.now_or_never().is_none());
        }
        let [mut third, stopped, mut overtaking] = waiting;

        drop(stopped);
        drop(first);
        assert!((&mut third).now_or_never().is_none());
        let overtaking = (&mut overtaking).now_or_never().unwrap();

        drop(second);
        let third = third.now_or_never().unwrap();
        drop(third);
        drop(overtaking);

        let state = lock(&slots.0);
        assert_eq!(state.free, 2);
        assert!(state.held.is_empty());
        assert!(state.waiters.is_empty());
    }
}
