//! See [`fixtures::agents`].

fn main() -> std::process::ExitCode {
    fixtures::agents::main()
}
