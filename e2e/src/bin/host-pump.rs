fn main() -> std::io::Result<()> {
    fixtures::hosts::pump::main()
}
