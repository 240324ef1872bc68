//! How started programs end, and which endings fail the test.
//!
//! | File | Holds |
//! |---|---|
//! | `exits` | which exit in a start's tree is its ending |
//! | `verdict` | the scenario's endings, and which are failures |
//! | `daemon` | whether what is left at an exit is a daemon or a leak |
//! | `panics` | crashes that show in the output alone |
//! | `recent_runs` | the runs that may have told a program to exit |
//! | `unread` | the statuses that the test has yet to read |

pub(super) mod daemon;
pub(super) mod exits;
pub(super) mod panics;
pub(super) mod recent_runs;
pub(super) mod unread;
pub(super) mod verdict;
