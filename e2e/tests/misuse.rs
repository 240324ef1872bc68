//! Misuse of the attribute gives a compile error at the right place.

#[test]
#[ignore = "builds the harness once more; `.ci/downstream` runs it"]
fn misuse_is_explained() {
    trybuild::TestCases::new().compile_fail("tests/misuse_cases/*.rs");
}
