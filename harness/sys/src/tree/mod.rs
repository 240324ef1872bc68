//! The seam between the harness and a platform: all that it asks of one to own a tree of processes.
//!
//! | To | Use |
//! |---|---|
//! | start a *helper*, which is this binary in another role | [`Helper::start`] or [`helper_command`]; from a warden, [`start_member`] |
//! | learn one's role, as a helper | [`constructor!`](crate::constructor), [`given_role`], and [`prepare_main`] for one that runs a test |
//! | own a tree, and start a program in it | [`Tree::own`], and [`spawn`](crate::spawn) |
//! | list a tree | [`Tree::members`] |
//! | end it | [`signal`](crate::signal), [`kill_child`] and [`kill_group`], until [`reap_one`] finds no child; [`Root::remains`] if its warden has died |
//! | talk to a helper | a [`Channel`], which carries [messages](crate::Message) and open files |
//!
//! A helper may count only on its role, which is a message, and on the open files that it was given.
//! So a platform can start each one afresh. Unix forks most of them instead, which saves loading
//! the binary. That shows in one place: a call of [`start_member`] may return in the new process too.

mod channel;
mod children;
mod constructor;
mod fork;
mod fork_server;
mod helper;
mod list;
mod receipt;

pub use channel::*;
pub use children::*;
pub use constructor::*;
pub use helper::*;
pub use list::*;
