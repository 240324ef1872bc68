//! See [`fixtures::desktop`].

fn main() -> std::process::ExitCode {
    fixtures::desktop::main()
}
