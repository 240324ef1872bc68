//! Lets plain code call the test's own closure or driver, without being generic over it.
//!
//! The work is one boxed future, compiled here. It stops at each question, and the generic public
//! method answers that. Boxing the test's futures instead would hide whether they are `Send`.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use harness_base::{BoxFuture, lock};

/// The answering side. Dropping it calls the work off.
pub(crate) struct Dialogue<'a, Q, A> {
    work: BoxFuture<'a>,
    turn: Arc<Mutex<Turn<Q, A>>>,
}

/// The work's side.
pub(crate) struct Asker<Q, A>(Arc<Mutex<Turn<Q, A>>>);

struct Turn<Q, A> {
    question: Option<Q>,
    answer: Option<A>,
}

impl<'a, Q, A> Dialogue<'a, Q, A> {
    pub(crate) fn new(work: impl FnOnce(Asker<Q, A>) -> BoxFuture<'a>) -> Self {
        let turn = Arc::new(Mutex::new(Turn { question: None, answer: None }));
        Self { work: work(Asker(turn.clone())), turn }
    }

    /// Does the work up to its next question, which needs an [answer](Self::answer). `None` at its end.
    pub(crate) fn question(&mut self) -> impl Future<Output = Option<Q>> {
        poll_fn(|context| match self.work.as_mut().poll(context) {
            Poll::Ready(()) => Poll::Ready(None),
            Poll::Pending => match lock(&self.turn).question.take() {
                Some(question) => Poll::Ready(Some(question)),
                None => Poll::Pending,
            },
        })
    }

    pub(crate) fn answer(&self, answer: A) {
        lock(&self.turn).answer = Some(answer);
    }
}

impl<Q, A> Asker<Q, A> {
    /// None of the work is polled until the answer is there, so the answering side must bound the wait.
    pub(crate) fn ask(&self, question: Q) -> impl Future<Output = A> {
        lock(&self.0).question = Some(question);
        poll_fn(|_| lock(&self.0).answer.take().map_or(Poll::Pending, Poll::Ready))
    }
}
