//! The reader's own program in the manual's examples. It is what `cargo new hello` writes.

fn main() {
    println!("Hello, world!");
}
