fn main() -> std::io::Result<()> {
    fixtures::hosts::editor::main()
}
