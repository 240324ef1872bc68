//! Processes that are awkward to find, to name or to follow.

fn main() {
    fixtures::families::main();
}
