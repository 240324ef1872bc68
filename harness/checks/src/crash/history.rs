//! What a recorded run had done by the time of a crash, and what it went on to do.

use harness_base::protocol::observe::recording::Step;
use harness_base::text;

use super::run::Run;

const SHOWN_BEFORE: usize = 200;
const SHOWN_AFTER: usize = 20;

/// The last steps before the call numbered `point`, from 1, and the first from that call on.
pub(super) fn around(run: &Run, point: usize) -> [Vec<String>; 2] {
    let (mut sides, mut points, mut printed) = ([Vec::new(), Vec::new()], 0, 0);
    let is_point = |step: &Step| matches!(step, Step::Point { .. });
    for (index, step) in run.steps.iter().enumerate() {
        let words = match step {
            Step::Point { call, .. } => {
                points += 1;
                let mut outcome = run.steps[index + 1..].iter().take_while(|it| !is_point(it));
                match outcome.find(|it| {
                    !matches!(it, Step::Printed(_) | Step::Exited | Step::Died { .. } | Step::End)
                }) {
                    Some(Step::Failed) => format!("{call} (made to fail)"),
                    Some(_) => call.clone(),
                    None => format!("{call} (no effect)"),
                }
            }
            Step::Printed(end) if *end as usize > printed => {
                let from = std::mem::replace(&mut printed, *end as usize);
                match &run.notes {
                    Some(notes) => format!("promise {:?}", text::excerpt(&notes[from], 200)),
                    None => {
                        let fresh = String::from_utf8_lossy(&run.stdout[from..printed]);
                        format!("print {:?}", text::excerpt(&fresh, 200))
                    }
                }
            }
            Step::Exited if run.notes.is_some() => "return Ok".into(),
            Step::Exited => "exit 0".into(),
            _ => continue,
        };
        sides[usize::from(points >= point)].push(words);
    }
    let [before, after] = &mut sides;
    before.drain(..before.len().saturating_sub(SHOWN_BEFORE));
    after.truncate(SHOWN_AFTER);
    sides
}
