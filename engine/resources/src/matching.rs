//! Gives each want of one request a unit of a resource, as far as that is possible.

use std::collections::{BTreeMap, BTreeSet};

/// Free units by resource.
pub(crate) type Units = BTreeMap<String, u32>;

/// A largest matching. Each want lists its options, best first.
pub(crate) fn match_wants(wants: &[Vec<String>], free: &Units) -> Vec<Option<String>> {
    let mut given = vec![None; wants.len()];
    for want in 0..wants.len() {
        place(want, wants, free, &mut given, &mut BTreeSet::new());
    }
    given.into_iter().map(Option::<&String>::cloned).collect()
}

/// Finds room for one want, moving the others to their next options if it must.
fn place<'a>(
    want: usize,
    wants: &'a [Vec<String>],
    free: &Units,
    given: &mut [Option<&'a String>],
    tried: &mut BTreeSet<&'a String>,
) -> bool {
    let users = |given: &[Option<&String>], option: &String| -> Vec<usize> {
        let all = 0..given.len();
        all.filter(|&other| given[other] == Some(option)).collect()
    };
    let has_room = |option: &&String| {
        users(given, option).len() < free.get(*option).map_or(0, |&units| units as usize)
    };
    let option = wants[want].iter().find(has_room).or_else(|| {
        wants[want].iter().find(|&option| {
            tried.insert(option)
                && (users(given, option).into_iter())
                    .any(|other| place(other, wants, free, given, tried))
        })
    });
    given[want] = option.or(given[want]);
    option.is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn most(wants: &[Vec<String>], free: &Units) -> usize {
        let Some((first, rest)) = wants.split_first() else {
            return 0;
        };
        let taking = first.iter().filter(|it| free[*it] > 0).map(|option| {
            let mut free = free.clone();
            *free.get_mut(option).unwrap() -= 1;
            1 + most(rest, &free)
        });
        taking.max().unwrap_or(0).max(most(rest, free))
    }

    #[test]
    fn agrees_with_trying_everything() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let free: Units = ["a", "b", "c", "d"]
                .map(|name| (name.to_owned(), rng.u32(0..3)))
                .into();
            let wants: Vec<Vec<String>> = (0..rng.usize(1..5))
                .map(|_| free.keys().filter(|_| rng.bool()).cloned().collect())
                .collect();
            let given = match_wants(&wants, &free);
            assert_eq!(given.iter().flatten().count(), most(&wants, &free));
            for (want, got) in wants.iter().zip(&given) {
                assert!(got.iter().all(|got| want.contains(got)));
            }
            for (name, units) in &free {
                let used = given.iter().flatten().filter(|got| *got == name).count();
                assert!(used <= *units as usize, "{wants:?} {free:?} {given:?}");
            }
        }
    }
}
