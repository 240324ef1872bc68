//! A fault between two sets of hosts that has no verdict of its own. Whoever makes it judges it.

use std::time::Duration;

use harness_base::{Error, Result};
use harness_checks::outage::Fired;
use harness_core::host::Host;
use harness_core::rng;
use harness_core::scenario::Scenario;

use super::bypass;
use super::lane::{Chance, Change};
use super::network::Network;
use super::switch::{Switch, Way};

pub struct Disturbance {
    pub scenario: Scenario,
    /// For its random choices.
    pub name: String,
    /// They may have hosts in common.
    pub sides: [Vec<Host>; 2],
    pub harm: Harm,
    /// It also tells this fault from the others.
    pub fired: Fired,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Harm {
    Partition,
    /// A partition of only what the first side sends.
    OneWay,
    Cut,
    Delay(Duration),
    Loss(f64),
    Duplicate(f64),
}

impl Disturbance {
    /// All but a partition leave out the directions that have a link's faults, which they would replace.
    pub async fn begin(&self) -> Result<(), Error> {
        let (harm, fired, mut planned) = (self.harm, self.fired.clone(), Vec::new());
        for (from, to) in self.directions() {
            let stream = format!("{} {}->{}", self.name, from.name(), to.name());
            let chance = |share| Chance { share, rng: rng::stream(&self.scenario, &stream) };
            let change = match harm {
                Harm::Partition | Harm::OneWay => Change::Partition,
                Harm::Cut => Change::Cut,
                Harm::Delay(time) => Change::Delay(time),
                Harm::Loss(share) => Change::Loss(chance(share)),
                Harm::Duplicate(share) => Change::Duplicate(chance(share)),
            };
            planned.push((from, to, change));
        }
        let work = move |switch: &mut Switch| {
            let (mut changes, mut cut) = (Vec::new(), Vec::new());
            for (from, to, change) in planned {
                let way = Way::between(&from, &to);
                if matches!(change, Change::Partition) || !switch.has_faults(way) {
                    changes.push((way, change));
                    cut.extend((harm == Harm::Cut).then_some((from, to)));
                }
            }
            switch.change(changes, &fired)?;
            cut.iter().try_for_each(|(from, to)| switch.reset_connections(from, to, &fired))
        };
        Network::of(&self.scenario).control.order(work).await
    }

    /// It ends no other fault.
    pub async fn end(&self) -> Result<(), Error> {
        let end = |(from, to): &(Host, Host)| (Way::between(from, to), Change::End);
        let (changes, fired) = (self.directions().iter().map(end).collect(), self.fired.clone());
        Network::of(&self.scenario).control.order(move |it| it.change(changes, &fired)).await
    }

    /// The ways round a partition that there are now.
    pub fn bypasses(&self) -> Vec<Error> {
        match self.harm {
            Harm::Partition | Harm::OneWay => bypass::find(&self.sides).unwrap_or_default(),
            _ => Vec::new(),
        }
    }

    /// Each once.
    fn directions(&self) -> Vec<(Host, Host)> {
        let mut directions: Vec<(Host, Host)> = Vec::new();
        let mut add = |from: &Host, to: &Host| {
            let way = Way::between(from, to);
            if way.from != way.to && !directions.iter().any(|it| Way::between(&it.0, &it.1) == way)
            {
                directions.push((from.clone(), to.clone()));
            }
        };
        for one in &self.sides[0] {
            for other in &self.sides[1] {
                add(one, other);
                if self.harm != Harm::OneWay {
                    add(other, one);
                }
            }
        }
        directions
    }
}
