//! See [`fixtures::crashers`].

fn main() {
    fixtures::crashers::main();
}
