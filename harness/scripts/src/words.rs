//! Reads the line of a step: a command, or one of our words, which begin with `@`.

use harness_base::{Error, Result, Signal};

use crate::script::{Action, Invocation, Program, Readiness, Status, Step};
use crate::source::Source;

const WORDS: &str = "@write, @stub, @tree, @start, @terminal, @ready, @expect, @send_text, @send_keys, \
    @close_stdin, @signal, @screen, @wait, @stop and @may_crash";

const SIGNALS: [Signal; 14] = {
    use Signal::*;
    [Hup, Int, Quit, Abort, Kill, Usr1, Usr2, Pipe, Alarm, Term, Stop, Tstp, Cont, Winch]
};

/// What the step does, and the started program that it names.
pub(crate) fn parse(
    line: &str,
    status: Option<Status>,
    has_text: bool,
) -> Result<(Action, Option<String>), String> {
    let split = |text| shlex::split(text).ok_or("a quote is never closed");
    let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let Some(word) = first.strip_prefix('@').filter(|word| *word != "may_crash") else {
        return Ok((Action::Run(invocation(split(line)?)?), None));
    };
    let (target, word) = match word.rsplit_once('.') {
        Some((target, word)) => (Some(target.to_owned()), word),
        None => (None, word),
    };
    // A text is taken as it stands, quotes and all.
    let text = (!rest.is_empty()).then(|| rest.to_owned());
    let words = if matches!(word, "expect" | "send_text") { Vec::new() } else { split(rest)? };
    let usage = |rest: &str| Err(format!("expected `@{word}{rest}`"));
    let action = match (word, &words[..]) {
        ("write", [path]) => Action::Write(path.clone()),
        ("write", _) => return usage(" PATH"),
        ("stub", []) => return usage(" PROGRAM ARGUMENTS"),
        ("stub", _) => Action::Stub(words),
        ("tree", []) => Action::Tree(".".into()),
        ("tree", [path]) => Action::Tree(path.clone()),
        ("tree", _) => return usage(" FOLDER"),
        ("start" | "terminal", _) => {
            let mut invocation = invocation(words)?;
            invocation.has_terminal = word == "terminal";
            Action::Start(invocation)
        }
        ("ready", [kind, port]) if kind == "port" => Action::Ready(Readiness::Port(port.clone())),
        ("ready", [kind, path]) if kind == "file" => Action::Ready(Readiness::File(path.clone())),
        ("ready", [kind, path]) if kind == "socket" => {
            Action::Ready(Readiness::Socket(path.clone()))
        }
        ("ready", _) => return usage(" port [PORT]`, `@ready socket PATH` or `@ready file PATH"),
        ("expect" | "send_text", _) if text.is_some() == has_text => {
            return Err(format!("`@{word}` needs a text, either on its own line or below it"));
        }
        ("expect", _) => Action::Expect(text),
        ("send_text", _) => Action::SendText(text),
        ("send_keys", []) => return usage(" KEYS"),
        ("send_keys", _) => Action::SendKeys(words),
        ("signal", [name]) => Action::Signal(signal(name)?),
        ("signal", _) => return usage(" NAME"),
        ("close_stdin", []) => Action::CloseStdin,
        ("screen", []) => Action::Screen,
        ("wait", []) => Action::Wait,
        ("stop", []) => Action::Stop,
        ("close_stdin" | "screen" | "wait" | "stop", _) => {
            return Err(format!("`@{word}` takes no argument; `@NAME.{word}` chooses a program"));
        }
        _ => return Err(format!("there is no word `@{word}`; the words are {WORDS}")),
    };

    let takes_status = match action {
        Action::Stub(_) => matches!(status, Some(Status::Code(0..=255))),
        Action::Wait | Action::Stop => status != Some(Status::Skipped),
        _ => false,
    };
    let takes_no_text = matches!(
        action,
        Action::Ready(_) | Action::SendKeys(_) | Action::Signal(_) | Action::CloseStdin
    );
    if status.is_some() && !takes_status {
        Err(format!("that status cannot follow `@{word}`"))
    } else if has_text && takes_no_text {
        Err(format!("`@{word}` takes no text below it; `@expect` waits for output"))
    } else if target.is_some() && !is_for_a_program(&action) {
        Err(format!("`@{word}` is not for a started program, so it takes no name"))
    } else {
        Ok((action, target))
    }
}

fn invocation(words: Vec<String>) -> Result<Box<Invocation>, String> {
    let mut invocation = Box::new(Invocation { merges_stderr: true, ..Invocation::default() });
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        if word == "@may_crash" {
            invocation.may_crash = true;
        } else if word.starts_with('@') {
            return Err(format!("`{word}` must be the first word of its line"));
        } else if let Some((name, value)) = word.split_once('=') {
            invocation.env.push((name.into(), Some(value.into())));
        } else {
            invocation.program = Program::Named(word);
            invocation.arguments = words.collect();
            return Ok(invocation);
        }
    }
    Err("this line names no program".into())
}

fn signal(name: &str) -> Result<Signal, String> {
    let wanted = name.to_ascii_uppercase();
    let mut known = Vec::new();
    for signal in SIGNALS {
        let full = signal.to_string();
        if full == wanted || full[3..] == wanted {
            return Ok(signal);
        }
        known.push(full[3..].to_owned());
    }
    Err(format!("there is no signal `{name}`; the signals are {}", known.join(", ")))
}

fn is_for_a_program(action: &Action) -> bool {
    use Action::*;
    !matches!(action, Run(_) | Start(_) | Ready(_) | Write(_) | Stub(_) | Tree(_))
}

/// Finds, before anything runs, a word that cannot be carried out where it stands.
pub(crate) fn check_order(source: &Source, steps: &[Step]) -> Result<(), Error> {
    let (mut has_started, mut is_starting) = (false, false);
    for Step { action, line, .. } in steps {
        let mistake = match action {
            Action::Stub(_) if !cfg!(feature = "stub") => "`@stub` needs harness's feature `stub`",
            Action::Start(it) if it.has_terminal && !cfg!(feature = "terminal") => {
                "`@terminal` needs harness's feature `terminal`"
            }
            Action::Ready(_) if !is_starting => {
                "`@ready` must come right after `@start` or `@terminal`"
            }
            _ if is_for_a_program(action) && !has_started => {
                "no program has been started by `@start` or `@terminal`"
            }
            _ => {
                is_starting = matches!(action, Action::Start(_) | Action::Ready(_));
                has_started |= is_starting;
                continue;
            }
        };
        return Err(source.mistake(*line, mistake));
    }
    Ok(())
}
