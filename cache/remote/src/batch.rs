//! Joining the small requests of many actions into few calls.

use crate::{Result, Unavailable};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};

/// How long a request waits for company.
const LINGER: Duration = Duration::from_millis(1);

struct BatchedItem<Item, Answer> {
    item: Item,
    /// The share of one batch that the item takes.
    share: f64,
    answer: oneshot::Sender<Result<Answer>>,
}

pub(crate) struct Batcher<Item, Answer>(mpsc::UnboundedSender<BatchedItem<Item, Answer>>);

impl<Item: Send + 'static, Answer: Send + 'static> Batcher<Item, Answer> {
    /// `call` gives one answer for each item, in order.
    pub(crate) fn new<Context, F>(
        context: &Arc<Context>,
        call: fn(Arc<Context>, Vec<Item>) -> F,
    ) -> Self
    where
        Context: Send + Sync + 'static,
        F: Future<Output = Result<Vec<Result<Answer>>>> + Send + 'static,
    {
        let (sender, mut queue) = mpsc::unbounded_channel::<BatchedItem<Item, Answer>>();
        let context = context.clone();
        tokio::spawn(async move {
            while let Some(first) = queue.recv().await {
                tokio::time::sleep(LINGER).await;
                let rest = std::iter::from_fn(|| queue.try_recv().ok());
                let mut waiting = std::iter::once(first).chain(rest).peekable();
                while let Some(first) = waiting.next() {
                    let mut full = first.share;
                    let (mut items, mut senders) = (vec![first.item], vec![first.answer]);
                    while let Some(next) = waiting.next_if(|next| full + next.share <= 1.0) {
                        full += next.share;
                        items.push(next.item);
                        senders.push(next.answer);
                    }
                    let answers = call(context.clone(), items);
                    tokio::spawn(async move { deliver(answers.await, senders) });
                }
            }
        });
        Self(sender)
    }

    pub(crate) async fn ask(&self, item: Item, share: f64) -> Result<Answer> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send(BatchedItem {
            item,
            share,
            answer,
        });
        answered.await.unwrap_or(Err(Unavailable::Down))
    }
}

fn deliver<T>(answers: Result<Vec<Result<T>>>, senders: Vec<oneshot::Sender<Result<T>>>) {
    match answers {
        Ok(answers) => {
            for (sender, answer) in senders.into_iter().zip(answers) {
                let _ = sender.send(answer);
            }
        }
        Err(why) => {
            for sender in senders {
                let _ = sender.send(Err(why));
            }
        }
    }
}
