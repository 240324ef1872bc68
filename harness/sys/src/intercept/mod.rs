//! Holds a program's system calls for its tracer, with a seccomp filter, and says what each means.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
#[cfg(feature = "clock")]
mod clock;
#[cfg(feature = "observe")]
mod decode;
#[cfg(feature = "disk")]
mod disk;
mod filter;
mod mappings;
#[cfg(feature = "observe")]
mod peers;
#[cfg(feature = "observe")]
mod reads;
mod resolve;
#[cfg(feature = "observe")]
mod sleep;
mod tracee;
mod when;

#[cfg(feature = "clock")]
pub use clock::Timekeeper;
pub(super) use filter::Filter;
pub use mappings::{held_files, mapped_files, writable_files, writable_maps};
#[cfg(feature = "observe")]
pub(super) use reads::{is_stepped, step_like_its_process};
pub use resolve::{locate, relocate, reopen};
#[cfg(feature = "observe")]
pub use sleep::Postponed;
pub use tracee::{Tracee, process_of};

/// Why calls cannot be observed here.
pub fn cannot_observe() -> Option<&'static str> {
    (super::Backend::get() == super::Backend::Portable)
        .then_some("it needs ptrace, which the portable back end does not use")
}
