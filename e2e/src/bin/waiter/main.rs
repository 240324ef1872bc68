//! Reads the clocks and waits, in each way that Linux has, and prints what the kernel answered.
//!
//! | Arguments | Effect |
//! |---|---|
//! | `read` | prints the seconds of each clock, and again for each line on stdin |
//! | `wait SECONDS NANOS [PREFIX...]` | makes each kind of wait at once, or those with these prefixes, and prints how each ends, and then `done` |
//! | `tick` | prints each expiry of three timers that repeat every hour |
//! | `write` | blocks in a write of 1 MiB while timers of two hours run, until a line comes on stdin |
//! | `exec` | sets timers of an hour, and executes a program that waits for them |
//! | `std`, `tokio` | waits for an hour in each way that library has |
//!
//! Each prints `ready` before it blocks. `wait` obeys these lines on stdin:
//!
//! | Line | Effect |
//! |---|---|
//! | `handled`, `ignored` | sends such a signal to each thread |
//! | `wake` | gives the polls their input, and wakes the futexes |

mod libraries;
#[cfg(target_os = "linux")]
mod linux;

fn main() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));
    let words = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["std"] => libraries::with_std(),
        ["tokio"] => libraries::with_tokio(),
        #[cfg(target_os = "linux")]
        ref words => linux::main(words),
        #[cfg(not(target_os = "linux"))]
        _ => panic!("that needs Linux"),
    }
}
