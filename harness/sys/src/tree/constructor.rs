//! The constructor that lets the test binary play another role before `main`.
//!
//! On Linux it has the first priority open to programs, so it runs before other crates'
//! constructors can start a thread. The linker of macOS has no priorities.

use std::ffi::{CString, c_char, c_int};

/// Has `$run(BeforeMain)` called before `main`. Use it once in the crate.
#[macro_export]
macro_rules! constructor {
    ($run:path) => {
        #[allow(unsafe_code)]
        const _: () = {
            use std::ffi::{c_char, c_int};

            #[used]
            #[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array.00101"))]
            #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
            static CONSTRUCTOR: extern "C" fn(c_int, *mut *const c_char) = before_main;

            extern "C" fn before_main(count: c_int, list: *mut *const c_char) {
                // SAFETY: this is the constructor, and these are its arguments.
                unsafe { $crate::enter(count, list, $run) }
            }
        };
    };
}

/// # Safety
///
/// Only a [`constructor`] may call it, with the arguments that it was given.
pub unsafe fn enter(count: c_int, list: *mut *const c_char, run: fn(BeforeMain)) {
    run(BeforeMain { count, list });
}

/// Proof that `main` has not begun, so that this is the only thread.
///
/// Only the constructor makes one, and no static or other thread can hold it.
#[derive(Clone, Copy)]
pub struct BeforeMain {
    /// The arguments that `main` will see.
    count: c_int,
    list: *mut *const c_char,
}

impl BeforeMain {
    /// Whether the C library hands the arguments to constructors. Elsewhere the fields mean nothing.
    pub(super) const HAS_ARGUMENTS: bool = cfg!(any(target_env = "gnu", target_os = "macos"));

    /// Replaces the argument after the program's name.
    pub(super) fn set_first_argument(self, argument: &str) {
        assert!(Self::HAS_ARGUMENTS && self.count > 1);
        let argument = CString::new(argument).unwrap_or_default().into_raw();
        // SAFETY: the list is writable and has this slot, no other thread exists to read it, and
        // the string is never freed.
        unsafe { *self.list.add(1) = argument };
    }
}

/// Has `handler` run when this process exits in the ordinary way.
pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: `handler` is a safe function, and lives as long as the program.
    unsafe { libc::atexit(handler) };
}

/// How far the static `to` lies from the static `from`. That is the same in every process that runs
/// this binary, though their addresses are not.
pub fn distance<T>(from: &'static T, to: &'static T) -> isize {
    let [from, to] = [from, to].map(|it| std::ptr::from_ref(it).expose_provenance());
    to.wrapping_sub(from) as isize
}

/// The static at that [`distance`] from `from`. Only our own processes, which all run this binary,
/// may have supplied the number.
pub fn at_distance<T>(from: &'static T, distance: isize) -> &'static T {
    let address = std::ptr::from_ref(from).addr().wrapping_add_signed(distance);
    // SAFETY: a process of this binary has found a `&'static T` at that distance from the same static.
    unsafe { &*std::ptr::with_exposed_provenance(address) }
}
