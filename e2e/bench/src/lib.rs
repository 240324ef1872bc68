//! What the benchmark's parts share.

use std::time::Duration;

/// Repeats the items 300 times, each time in a module of its own.
#[macro_export]
macro_rules! three_hundred {
    (@ [] $item:tt) => { $crate::three_hundred!(= $item); };
    (= {$item:item}) => { $item };
    (@ [[$($name:ident)*] $($deeper:tt)*] $item:tt) => { $crate::three_hundred!(* [$($name)*] [$($deeper)*] $item); };
    (* [$($name:ident)*] $deeper:tt $item:tt) => { $(mod $name { $crate::three_hundred!(@ $deeper $item); })* };
    ($($item:tt)*) => { $crate::three_hundred!(@ [[a b c] [a b c d e f g h i j] [a b c d e f g h i j]] {$($item)*}); };
}

/// Adds 200 MB to the test binary.
#[macro_export]
macro_rules! ballast {
    () => {
        std::arch::global_asm!(
            ".pushsection .ballast,\"aR\"",
            ".fill 200000000,1,7",
            ".popsection"
        );
    };
}

/// The middle sample.
pub fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}

/// Prints one row of the table: ours beside another's, and the aim for their ratio.
pub fn row(work: &str, ours: Duration, other: &str, theirs: Duration, aim: &str) {
    println!(
        "| {work} | {ours:.2?} | {other}: {theirs:.2?} | {:.2} | {aim} |",
        ours.div_duration_f64(theirs)
    );
}

/// The CPU time that this process has used.
pub fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only fills the structure in.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
