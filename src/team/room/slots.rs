//! Bounds the turns in flight. A slot that comes free goes to the waiting chat that has the fewest.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use tokio::sync::oneshot;

use crate::base::lock;
use crate::config::ChatId;

pub struct Slots(Mutex<State>);

struct State {
    free: usize,
    running: HashMap<ChatId, usize>,
    /// Oldest first. The store's limit on jobs bounds it.
    waiting: VecDeque<(u64, ChatId, oneshot::Sender<()>)>,
    tickets: u64,
}

/// A slot, or a place in the queue for one.
pub struct Slot<'a> {
    slots: &'a Slots,
    chat: ChatId,
    ticket: u64,
}

impl Slots {
    pub fn new(most: usize) -> Self {
        Self(Mutex::new(State {
            free: most,
            running: HashMap::new(),
            waiting: VecDeque::new(),
            tickets: 0,
        }))
    }

    pub async fn take(&self, chat: &ChatId) -> Slot<'_> {
        let (grant, granted) = oneshot::channel();
        let slot = {
            let mut state = lock(&self.0);
            state.tickets += 1;
            let ticket = state.tickets;
            state.waiting.push_back((ticket, chat.clone(), grant));
            state.admit();
            Slot {
                slots: self,
                chat: chat.clone(),
                ticket,
            }
        };
        let _ = granted.await;
        slot
    }
}

impl State {
    fn admit(&mut self) {
        if self.free == 0 {
            return;
        }
        let next =
            (0..self.waiting.len()).min_by_key(|index| self.running.get(&self.waiting[*index].1));
        if let Some((_, chat, grant)) = next.and_then(|index| self.waiting.remove(index)) {
            self.free -= 1;
            *self.running.entry(chat).or_default() += 1;
            let _ = grant.send(());
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.slots.0);
        if let Some(index) = state
            .waiting
            .iter()
            .position(|(ticket, ..)| *ticket == self.ticket)
        {
            state.waiting.remove(index);
            return;
        }
        if let Some(others @ 1..) = state.running.remove(&self.chat).map(|count| count - 1) {
            state.running.insert(self.chat.clone(), others);
        }
        state.free += 1;
        state.admit();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::config::Platform;

    #[test]
    fn a_quiet_chat_overtakes_a_busy_one_and_a_stopped_turn_gives_up_its_place() {
        let (slots, [busy, quiet]) = (
            Slots::new(2),
            [1, 2].map(|id| ChatId::new(Platform::Telegram, id)),
        );
        let [first, second] = [(); 2].map(|()| slots.take(&busy).now_or_never().unwrap());
        let mut waiting = [&busy, &quiet, &quiet].map(|chat| Box::pin(slots.take(chat)));
        assert!(waiting.iter_mut().all(|turn| turn.now_or_never().is_none()));
        let [mut third, stopped, mut overtaking] = waiting;
        drop((stopped, first));
        assert!((&mut third).now_or_never().is_none());
        let overtaking = (&mut overtaking).now_or_never().unwrap();
        drop(second);
        drop((third.now_or_never().unwrap(), overtaking));
        let state = lock(&slots.0);
        assert_eq!(
            (state.free, state.running.len(), state.waiting.len()),
            (2, 0, 0)
        );
    }
}
