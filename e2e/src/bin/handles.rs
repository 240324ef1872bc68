//! An app with a helper process, and a driver that hands out handles to it.

fn main() -> std::io::Result<()> {
    fixtures::handles::main()
}
