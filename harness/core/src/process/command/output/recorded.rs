//! The output that `record_output` puts into the evidence.

use harness_base::evidence::stable;
use harness_base::{Error, VecMap, secret, text};
use serde_json::Value;

use crate::process::command::{Commands, Launch, StartKind};

const MAX_STREAM: usize = 1 << 20;
const MAX_TOTAL: usize = 16 << 20;

/// The text of all the starts of one command, by the name of its field.
#[derive(Default)]
pub(crate) struct Recorded(VecMap<&'static str, String>);

impl Recorded {
    pub(crate) fn add(&mut self, stream: &'static str, text: &str) {
        *self.0.or_default(stream) += text;
    }

    pub(crate) fn write_to(&self, stable: &mut Value, full: &mut Value) {
        for (stream, text) in &self.0 {
            stable[stream] = stable::lines(text);
            full[stream] = secret::hide(text).split_terminator('\n').collect();
        }
    }
}

impl Launch {
    /// Adds what this start has written to its command's entry, if the test has asked for that.
    pub(crate) fn record_output(&self) {
        if !(self.command.records_output && self.command.is_listed()) {
            return;
        }
        let streams = {
            let state = self.state();
            let of_stream = |(name, stream): (&'static str, &crate::process::command::Capture)| {
                if let Some(remark) = self.command.stdout_remark().filter(|_| name == "stdout") {
                    return (name, format!("\\ {remark}\n"), false);
                }
                let bytes = stream.tail.bytes();
                let kept = &bytes[bytes.len().saturating_sub(MAX_STREAM)..];
                let is_cut = (kept.len() as u64) < stream.tail.total();
                (name, text::whole_lines(kept, is_cut), is_cut)
            };
            match &state.output.tty {
                Some(tty) => {
                    let text = tty.all_text();
                    let is_cut = text.starts_with(text::START_MISSING);
                    let mut streams = vec![("screen", text, is_cut)];
                    if self.command.has_stdout_beside_terminal() {
                        streams.push(of_stream(("stdout", &state.output.streams[0])));
                    }
                    streams
                }
                None => ["stdout", "stderr"]
                    .into_iter()
                    .zip(&state.output.streams)
                    .map(of_stream)
                    .collect(),
            }
        };
        for (name, text, is_cut) in streams {
            let total = {
                let total = &mut Commands::of(&self.command.scenario).recorded_bytes;
                *total += text.len();
                *total
            };
            let too_much = |why: String| {
                let failure =
                    Error::unproven(format!("cannot record the {name} of {}: {why}", self.label()));
                let help =
                    "give `record_output()` only to the commands whose output is to be reviewed";
                self.command.scenario.fail(failure.note("help", help).at(self.caller));
            };
            if total > MAX_TOTAL {
                return too_much("a test may record 16 MiB in all".into());
            } else if is_cut && name == "screen" {
                too_much("more rows have scrolled off it than the scrollback keeps".into());
            } else if is_cut {
                too_much(format!(
                    "it has more than {} bytes",
                    MAX_STREAM.min(self.command.output_limit)
                ));
            }
            if let StartKind::Restart(number) = self.kind {
                self.entry.add_output(name, &format!("{}{number}\n", text::NEXT_START));
            }
            self.entry.add_output(name, &text);
        }
    }
}
