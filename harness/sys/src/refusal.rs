//! Why a test cannot be isolated.

pub struct Refusal {
    /// The step that failed, and how.
    pub failure: String,
    /// What in the machine forbids it. `None` if it is a mishap, such as a want of memory.
    pub cause: Option<String>,
    /// The one command that lifts that.
    pub cure: Option<String>,
}

impl Refusal {
    pub(crate) fn without_cure(failure: String, cause: &str) -> Self {
        Self { failure, cause: Some(cause.into()), cure: None }
    }
}
