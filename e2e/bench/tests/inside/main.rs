//! What is measured from inside a test. Each test prints rows of the table.

mod commands;
mod fakes;
mod hosts;
mod proxies;
mod streams;
mod terminals;
mod trees;
