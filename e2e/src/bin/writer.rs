//! Does one named thing to a path.

fn main() -> std::io::Result<()> {
    fixtures::writers::main()
}
