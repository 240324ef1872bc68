//! One fault of a schedule, and its line. All times are in milliseconds.

use super::nodes::Nodes;

/// A schedule has no longer time than a year.
const LONGEST: f64 = 365.0 * 24.0 * 3600.0 * 1000.0;

/// The words with which our own faults begin.
pub(super) const VERBS: [&str; 11] = [
    "partition",
    "delay",
    "loss",
    "duplicate",
    "cut",
    "pause",
    "kill",
    "power-cut",
    "partial-power-cut",
    "clock-jump",
    "clock-skew",
];

/// What a test chooses. Schedules are drawn from this order, so a new kind goes at the end.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Partitions,
    PacketFaults,
    Pauses,
    Kills,
    PowerCuts,
    PartialPowerCuts,
    ClockJumps,
    ClockSkews,
    Own(String),
}

#[derive(Clone)]
pub(super) struct Fault {
    pub(super) at: u64,
    pub(super) lasts: u64,
    pub(super) action: Action,
    pub(super) nodes: Vec<usize>,
}

#[derive(Clone)]
pub(super) enum Action {
    /// What the fault's nodes send to the `others` is dropped.
    Partition {
        others: Vec<usize>,
        is_one_way: bool,
    },
    Delay(u64),
    /// In percent.
    Loss(u64),
    Duplicate(u64),
    Cut,
    Pause,
    Kill,
    PowerCut,
    PartialPowerCut,
    Jump(u64),
    Skew(i64),
    Own(String),
}

impl Kind {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Partitions => "partitions",
            Self::PacketFaults => "packet faults",
            Self::Pauses => "pauses",
            Self::Kills => "kills",
            Self::PowerCuts => "power cuts",
            Self::PartialPowerCuts => "partial power cuts",
            Self::ClockJumps => "clock jumps",
            Self::ClockSkews => "clock skews",
            Self::Own(name) => name,
        }
    }

    pub(super) fn is_of_network(&self) -> bool {
        matches!(self, Self::Partitions | Self::PacketFaults)
    }

    pub(super) fn is_of_disks(&self) -> bool {
        matches!(self, Self::PowerCuts | Self::PartialPowerCuts)
    }

    /// Whether it kills its nodes.
    pub(super) fn is_deadly(&self) -> bool {
        self.is_of_disks() || *self == Self::Kills
    }

    /// Whether its nodes may end, and are started again when it is over.
    pub(super) fn ends_nodes(&self) -> bool {
        self.is_deadly() || matches!(self, Self::Own(_))
    }

    pub(super) fn takes_nodes_down(&self) -> bool {
        self.ends_nodes() || *self == Self::Pauses
    }
}

impl Fault {
    pub(super) fn end(&self) -> u64 {
        self.at + self.lasts
    }

    pub(super) fn kind(&self) -> Kind {
        match &self.action {
            Action::Partition { .. } => Kind::Partitions,
            Action::Delay(_) | Action::Loss(_) | Action::Duplicate(_) | Action::Cut => {
                Kind::PacketFaults
            }
            Action::Pause => Kind::Pauses,
            Action::Kill => Kind::Kills,
            Action::PowerCut => Kind::PowerCuts,
            Action::PartialPowerCut => Kind::PartialPowerCuts,
            Action::Jump(_) => Kind::ClockJumps,
            Action::Skew(_) => Kind::ClockSkews,
            Action::Own(name) => Kind::Own(name.clone()),
        }
    }

    /// `at 4s for 1.2s: kill b`.
    pub(super) fn line(&self, nodes: &Nodes) -> String {
        let lasts = match self.lasts {
            0 => String::new(),
            lasts => format!(" for {}", show_time(lasts)),
        };
        format!("at {}{lasts}: {}", show_time(self.at), self.what(nodes))
    }

    /// `kill b`.
    pub(super) fn what(&self, nodes: &Nodes) -> String {
        let names = nodes.list(&self.nodes);
        match &self.action {
            Action::Partition { others, is_one_way } => {
                let sign = if *is_one_way { "->" } else { "|" };
                format!("partition {names} {sign} {}", nodes.list(others))
            }
            Action::Delay(time) => format!("delay {} {names}", show_time(*time)),
            Action::Loss(share) => format!("loss {share}% {names}"),
            Action::Duplicate(share) => format!("duplicate {share}% {names}"),
            Action::Cut => format!("cut {names}"),
            Action::Pause => format!("pause {names}"),
            Action::Kill => format!("kill {names}"),
            Action::PowerCut => format!("power-cut {names}"),
            Action::PartialPowerCut => format!("partial-power-cut {names}"),
            Action::Jump(time) => format!("clock-jump {}", show_time(*time)),
            Action::Skew(time) => {
                let sign = if *time < 0 { '-' } else { '+' };
                format!("clock-skew {sign}{} {names}", show_time(time.unsigned_abs()))
            }
            Action::Own(name) => format!("{name} {names}"),
        }
    }

    /// The error says what is wrong with the line. A word that is none of ours is taken for a user's fault.
    pub(super) fn parse(line: &str, nodes: &Nodes) -> Result<Self, String> {
        let shape = || "a line looks like `at 4s for 1.2s: kill b`".to_owned();
        let (when, what) = line.split_once(':').ok_or_else(shape)?;
        let (at, lasts) = match Vec::from_iter(when.split_whitespace())[..] {
            ["at", at] => (parse_time(at)?, 0),
            ["at", at, "for", lasts] => (parse_time(at)?, parse_time(lasts)?),
            _ => return Err(shape()),
        };
        let (verb, mut names) = first_word(what);
        let mut amount = || {
            let (amount, rest) = first_word(names);
            names = rest;
            amount
        };
        let action = match verb {
            "" => return Err(shape()),
            "partition" => {
                let is_one_way = names.contains("->");
                let sides = names.split_once(if is_one_way { "->" } else { "|" });
                let (one, other) =
                    sides.ok_or("a partition needs `|` or `->` between its sides")?;
                names = one;
                Action::Partition { others: parse_nodes(other, nodes)?, is_one_way }
            }
            "delay" => Action::Delay(parse_amount(amount())?),
            "loss" => Action::Loss(parse_share(amount())?),
            "duplicate" => Action::Duplicate(parse_share(amount())?),
            "cut" => Action::Cut,
            "pause" => Action::Pause,
            "kill" => Action::Kill,
            "power-cut" => Action::PowerCut,
            "partial-power-cut" => Action::PartialPowerCut,
            "clock-jump" => Action::Jump(parse_amount(amount())?),
            "clock-skew" => {
                let amount = amount();
                let size = parse_amount(amount.strip_prefix(['+', '-']).unwrap_or(amount))? as i64;
                Action::Skew(if amount.starts_with('-') { -size } else { size })
            }
            name => Action::Own(name.into()),
        };
        let nodes = match action {
            Action::Jump(_) if lasts == 0 && names.is_empty() => Vec::new(),
            Action::Jump(_) => return Err("a jump takes no time, and is for all nodes".into()),
            _ if lasts == 0 => return Err("it must last for some time, as in `for 2s`".into()),
            _ => parse_nodes(names, nodes)?,
        };
        Ok(Self { at, lasts, action, nodes })
    }
}

/// Exactly, so that it reads back the same.
pub(super) fn show_time(time: u64) -> String {
    match time {
        ..1000 => format!("{time}ms"),
        _ => format!("{}s", time as f64 / 1000.0),
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""))
}

fn parse_time(text: &str) -> Result<u64, String> {
    let units = [("ms", 1.0), ("s", 1e3), ("m", 60e3), ("h", 3600e3)];
    let read = |(unit, size)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * size);
    let time = units.into_iter().find_map(read).filter(|time| (0.0..=LONGEST).contains(time));
    Ok(time.ok_or(format!("`{text}` is no time such as `250ms` or `1.5s`"))?.round() as u64)
}

fn parse_amount(text: &str) -> Result<u64, String> {
    Some(parse_time(text)?).filter(|&time| time > 0).ok_or(format!("`{text}` changes nothing"))
}

fn parse_share(text: &str) -> Result<u64, String> {
    let share = text.strip_suffix('%').and_then(|number| number.parse().ok());
    share.filter(|it| (1..=100).contains(it)).ok_or(format!("`{text}` is no share from 1% to 100%"))
}

fn parse_nodes(names: &str, nodes: &Nodes) -> Result<Vec<usize>, String> {
    let mut found = Vec::new();
    for name in names.split(',').map(str::trim) {
        match nodes.0.iter().position(|node| node.name == name) {
            Some(node) if found.contains(&node) => return Err(format!("it has `{name}` twice")),
            Some(node) => found.push(node),
            None if name.is_empty() => return Err("the name of a node is missing".into()),
            None => {
                return Err(format!("`{name}` is none of the nodes {}", nodes.list(&nodes.all())));
            }
        }
    }
    Ok(found)
}
