//! `Debug` for the handles that tests hold, which show what they stand for and not their insides.

/// Implements `Debug` as a format string, or as some of the type's fields.
#[macro_export]
macro_rules! debug {
    ($name:ident $(<$generic:tt>)?, |$it:ident| $format:literal $(, $value:expr)*) => {
        impl $(<$generic>)? std::fmt::Debug for $name $(<$generic>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $it = self;
                write!(f, $format $(, $value)*)
            }
        }
    };
    ($name:ident $(<$generic:tt>)?, |$it:ident| [$(($field:literal, $value:expr)),* $(,)?]) => {
        impl $(<$generic>)? std::fmt::Debug for $name $(<$generic>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $it = self;
                f.debug_struct(stringify!($name))$(.field($field, &$value))*.finish_non_exhaustive()
            }
        }
    };
}
