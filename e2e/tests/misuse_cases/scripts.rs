harness::scripts!();
harness::scripts!("tests/**/*.md");
harness::scripts!("tests/cases", snapshot);
harness::scripts!("tests/cases");

fn main() {}
