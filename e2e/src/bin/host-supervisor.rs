fn main() -> std::io::Result<()> {
    fixtures::hosts::supervisor::main()
}
