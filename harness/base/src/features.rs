//! Tells a user which feature a method needs, where the compiler would only say that there is none.

/// While `$feature` is off, gives `$type` hidden methods of these names. A call of one does not
/// compile, and the error is `$message`.
#[macro_export]
macro_rules! without_feature {
    ($feature:literal, $message:literal, $type:ty, [$($method:ident($($argument:ident),*)),* $(,)?]) => {
        #[cfg(not(feature = $feature))]
        const _: () = {
            #[diagnostic::on_unimplemented(
                message = $message,
                label = "that feature is off",
                note = "add it to the `features` of `harness` in your Cargo.toml; `full` turns on all of them"
            )]
            pub trait Feature {}

            #[doc(hidden)]
            impl $type {
                $(pub fn $method<T>(&self, $($argument: impl Sized),*) -> T
                where
                    // With a lifetime of its own, the bound is checked only at a call.
                    for<'a> &'a Self: Feature,
                {
                    $(let _ = $argument;)*
                    unreachable!()
                })*
            }
        };
    };
}
