//! One fake's rules, and the choice among them.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use harness_base::{Caller, lock};
use harness_core::scenario::Scenario;

use super::any_engine::{self, AnyEngine, Pick};
use super::rule::{Matcher, Rule, Served};

pub struct Engine<M: Matcher> {
    any: AnyEngine,
    rules: Mutex<Arc<Vec<Arc<Rule<M>>>>>,
}

/// What the rules make of a call.
pub enum Choice<M: Matcher> {
    Served(Served<M>),
    /// No rule takes it, though this one would have if it were not used up.
    Unexpected(Option<Arc<Rule<M>>>),
    /// A closure of the test's panicked, which has been reported.
    Failed,
}

impl<M: Matcher> Deref for Engine<M> {
    type Target = AnyEngine;

    fn deref(&self) -> &AnyEngine {
        &self.any
    }
}

impl<M: Matcher> Engine<M> {
    pub fn new(scenario: &Scenario, kind: &'static str, name: &str, caller: Caller) -> Self {
        Self { any: AnyEngine::new(scenario, kind, name, caller), rules: Mutex::default() }
    }

    pub fn add(&self, matcher: M, scenario: &Scenario, caller: Caller) -> Arc<Rule<M>> {
        let mut rules = lock(&self.rules);
        let rule = Arc::new(Rule::new(self.add_rule(Arc::new(matcher), scenario, caller)));
        Arc::make_mut(&mut rules).push(rule.clone());
        rule
    }

    pub fn rules(&self) -> Arc<Vec<Arc<Rule<M>>>> {
        lock(&self.rules).clone()
    }

    /// Gives a call to the first rule that `fits` it and is not used up, unless a narrower one forbids it.
    /// A call that has got past a used-up rule is unexpected if it comes to one that passes calls through.
    ///
    /// `may_fit` is the same without the test's closures, which see only the calls that come to them.
    pub fn choose(
        &self,
        call: &dyn Fn() -> String,
        fits: &mut dyn FnMut(&Arc<Rule<M>>, &M) -> bool,
        may_fit: &dyn Fn(&M) -> bool,
    ) -> Choice<M> {
        let rules = self.rules();
        let mut fits = |index: usize| fits(&rules[index], &rules[index].matcher());
        match self.pick(rules.len(), call, &mut fits, &|index| may_fit(&rules[index].matcher())) {
            Pick::Served(index, turn) => Choice::Served(rules[index].served(turn)),
            Pick::Unexpected(Some(index)) => Choice::Unexpected(Some(rules[index].clone())),
            Pick::Unexpected(None) => Choice::Unexpected(None),
            Pick::Failed => Choice::Failed,
        }
    }

    /// Of the rules that have a `label`, the first of those with the fewest edits from `call`.
    pub fn nearest(
        &self,
        call: &str,
        label: &dyn Fn(&M) -> Option<String>,
    ) -> Option<Arc<Rule<M>>> {
        let (rules, mut labels) = (self.rules(), Vec::new());
        for rule in rules.iter() {
            labels.push(label(&rule.matcher()));
        }
        Some(rules[any_engine::nearest(call, &labels)?].clone())
    }
}
