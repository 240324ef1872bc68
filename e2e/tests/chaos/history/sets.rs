//! Lost and invented elements.

use e2e::assert_says;
use harness::history::{History, Set};
use harness::{Result, Scenario, Verdict};

/// 1 was added, 2 failed, and 3 is unknown.
fn three_adds(s: &Scenario) -> History<Set> {
    let history = s.history(Set);
    history.begin(0, Set::add(1)).ok(());
    history.begin(0, Set::add(2)).fail();
    drop(history.begin(0, Set::add(3)));
    history
}

#[harness::e2e]
#[case::without_the_unknown(&[&[1][..]], &[], "Held")]
#[case::the_unknown_comes_late(&[&[1][..], &[3, 1]], &[], "Held")]
#[case::lost(&[&[3][..]], &["lost"], "lacks 1, though it began after its add had succeeded")]
#[case::seen_and_gone(&[&[1, 3][..], &[1]], &["lost"], "lacks 3, though it began after another read")]
#[case::back_again(&[&[][..], &[1]], &["stale-read"], "lacks 1 of its 1 element, though")]
#[case::failed(&[&[1, 2][..]], &["invented"], "has 2, whose add had failed")]
#[case::never_added(&[&[1, 4][..], &[1]], &["invented"], "has 4, which nothing had added")]
#[case::twice(&[&[1, 1][..]], &["invented"], "has 1 more often than it was added")]
#[case::both(&[&[4][..]], &["invented", "lost"], "lost 1 of its 1 element")]
#[case::no_read(&[], &["never-read"], "no read has succeeded after 1 add")]
async fn reads_are_judged(
    s: Scenario,
    #[case] reads: &[&[u8]],
    #[case] reasons: &[&str],
    #[case] words: &str,
) {
    let history = three_adds(&s);
    reads.iter().for_each(|read| history.begin(1, Set::read()).ok(*read));

    let report = history.finish().await;

    assert_eq!(report.reasons(), reasons, "{report}");
    assert_says(report, words);
}

#[harness::e2e]
async fn a_read_that_overlaps_an_add_does_not_cover_it(s: Scenario) {
    let history = three_adds(&s);
    let read = history.begin(1, Set::read());
    history.begin(0, Set::add(4)).ok(());
    read.ok([1, 4]);
    drop(history.begin(1, Set::read()));

    assert_eq!(history.finish().await.reasons(), ["never-read"]);
}

#[harness::e2e]
async fn a_set_to_which_nothing_was_added_proves_nothing(s: Scenario) {
    let history = s.history(Set);
    drop(history.begin(0, Set::add(1)));
    history.begin(0, Set::read()).ok([0; 0]);

    assert_eq!(history.finish().await.reasons(), ["nothing-observed"]);
}

#[harness::e2e]
async fn a_result_of_the_wrong_type_is_invalid(s: Scenario) {
    for (operation, result, words) in [
        (Set::read(), harness::json!(1), "a number, but the result of a read is a list"),
        (Set::read(), harness::json!(["1"]), "a string, but each added element is a number"),
        (Set::add(4), harness::json!(true), "a bool, but the result of an add is `()`"),
    ] {
        let history = three_adds(&s);
        history.begin(0, operation).ok(result);

        let report = history.finish().await;

        assert_eq!(report.reasons(), ["invalid"]);
        assert_says(report, words);
    }
}

/// An add has its element, and a read those that it returned, as bits.
struct Call {
    is_read: bool,
    elements: u64,
    /// `None` if that is unknown.
    has_succeeded: Option<bool>,
    began: usize,
    ended: usize,
}

/// The rule for a set, as its docs give it, tried on each pair of calls.
fn is_allowed(calls: &[Call]) -> bool {
    let succeeded = || calls.iter().filter(|call| call.has_succeeded == Some(true));
    succeeded().filter(|call| call.is_read).all(|read| {
        let earlier = succeeded().filter(|call| call.ended < read.began);
        let adds = calls.iter().filter(|it| !it.is_read && it.has_succeeded != Some(false));
        let possible =
            adds.filter(|add| add.began < read.ended).fold(0, |set, it| set | it.elements);
        earlier.into_iter().all(|call| call.elements & !read.elements == 0)
            && read.elements & !possible == 0
    })
}

#[harness::e2e(timeout = "5m")]
async fn it_agrees_with_the_rule_on_small_histories(s: Scenario) -> Result {
    let (mut rng, mut violations) = (s.rng(), 0);
    for _ in 0..1000 {
        let (history, mut calls, mut stored) = (s.history(Set), Vec::new(), 0);
        let mut clients = [None, None, None];
        for now in 0..16 {
            let (client, element) = (rng.below(3) as usize, rng.below(4));
            let Some((number, pending)) = clients[client].take() else {
                let is_read = rng.chance(0.5);
                let operation = if is_read { Set::read() } else { Set::add(element) };
                clients[client] = Some((calls.len(), history.begin(client, operation)));
                let (elements, has_succeeded) = (1 << element, None);
                calls.push(Call { is_read, elements, has_succeeded, began: now, ended: now });
                continue;
            };
            let call = &mut calls[number];
            call.has_succeeded =
                *rng.pick(&[Some(true), Some(true), Some(true), Some(false), None]);
            call.ended = now;
            if call.is_read {
                call.elements = stored ^ u64::from(rng.chance(0.25)) << element;
            } else if call.has_succeeded.unwrap_or(rng.chance(0.5)) != rng.chance(0.1) {
                stored |= call.elements;
            }
            let list = Vec::from_iter((0..4).filter(|bit| call.elements >> bit & 1 == 1));
            match call.has_succeeded {
                Some(true) if call.is_read => pending.ok(list),
                Some(true) => pending.ok(()),
                Some(false) => pending.fail(),
                None => {}
            }
        }

        let report = history.finish().await;

        assert_eq!(report.verdict() == Verdict::Violated, !is_allowed(&calls), "{report}");
        violations += usize::from(!is_allowed(&calls));
    }
    assert!((200..800).contains(&violations), "{violations}");
    Ok(())
}
