//! When the filter stops a call.

/// Each `usize` is the number of an argument.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "clock"), allow(dead_code))]
pub(super) enum When {
    Always,
    /// It has this flag.
    Has(usize, u32),
    /// It is one of these.
    Is(usize, &'static [u32]),
    /// It is an `int` above 0.
    Positive(usize),
    /// It is not null.
    Points(usize),
    /// The same, if some bits of another argument are one of these values.
    PointsIf {
        pointer: usize,
        argument: usize,
        mask: u32,
        values: &'static [u32],
    },
}
