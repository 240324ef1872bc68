//! The constructor that lets the test binary play another role before `main`.
//!
//! On Linux it has the first priority open to programs, so it runs before other crates'
//! constructors can start a thread.

#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array.00101"))]
#[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
static CONSTRUCTOR: extern "C" fn() = before_main;

extern "C" fn before_main() {
    crate::role::assume();
}
