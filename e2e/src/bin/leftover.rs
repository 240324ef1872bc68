//! See [`fixtures::leftovers`].

fn main() {
    fixtures::leftovers::main();
}
