//! The agent in a tmux pane.

fn main() -> std::io::Result<()> {
    fixtures::panes::agent()
}
