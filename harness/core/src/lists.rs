//! Takes in a list that a test passes, with the least code in the test's own crate.

/// Each of `items`, as a value of our own.
pub fn owned<T: ToOwned + ?Sized>(items: impl IntoIterator<Item: AsRef<T>>) -> Vec<T::Owned> {
    let mut all = Vec::new();
    for item in items {
        all.push(item.as_ref().to_owned());
    }
    all
}
