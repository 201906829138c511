//! Which host is asked for which needs. Pure.
//!
//! Every client takes hosts in the same order, and asks each for its share all at once. A client
//! that waits for one host then holds only earlier ones, so clients never wait in a circle.

use crate::matching::{Units, match_wants};

/// For each need the boards that would do, best first. A need that is served has none.
pub(super) type Wants = [Option<Vec<String>>];

/// For each host that may come next, the needs to ask it for. Whichever answers first, the later
/// hosts can serve the rest. All are empty if no way is left.
pub(super) fn next_asks(wants: &Wants, hosts: &[Units]) -> Vec<Vec<usize>> {
    let share = |first: usize| {
        let mut wants = wants.to_vec();
        for options in wants.iter_mut().flatten() {
            options.sort_by_key(|board| !hosts[first].contains_key(board));
        }
        assign(&wants, &hosts[first..]).map(|mut shares| shares.swap_remove(0))
    };
    (0..hosts.len())
        .map(|it| share(it).unwrap_or_default())
        .collect()
}

/// For each host the needs that it serves, if these hosts can serve all of them at once.
pub(super) fn assign(wants: &Wants, hosts: &[Units]) -> Option<Vec<Vec<usize>>> {
    let open = wants.iter().enumerate();
    let (needs, options): (Vec<_>, Vec<_>) =
        open.filter_map(|(i, it)| Some((i, it.clone()?))).unzip();
    let units: Units = hosts.iter().flat_map(Units::clone).collect();
    let mut shares = vec![Vec::new(); hosts.len()];
    for (need, board) in needs.into_iter().zip(match_wants(&options, &units)) {
        let board = board?;
        shares[hosts.iter().position(|it| it.contains_key(&board))?].push(need);
    }
    Some(shares)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whichever_host_answers_the_rest_can_be_served() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut served = 0;
        for _ in 0..1000 {
            let mut hosts = vec![Units::new(); 3];
            let boards = ["a", "b", "c", "d", "e"].map(String::from);
            for board in &boards {
                hosts[random.usize(..3)].insert(board.clone(), random.u32(1..3));
            }
            let mut wants: Vec<_> = (0..random.usize(1..5))
                .map(|_| Some(boards.iter().filter(|_| random.bool()).cloned().collect()))
                .collect();
            let is_possible = assign(&wants, &hosts).is_some();
            while wants.iter().any(Option::is_some) {
                let mut asks: Vec<_> = next_asks(&wants, &hosts).into_iter().enumerate().collect();
                asks.retain(|(_, needs)| !needs.is_empty());
                let Some((host, needs)) = random.choice(asks) else {
                    break;
                };
                let only = |need| needs.contains(&need).then(|| wants[need].clone()).flatten();
                let share: Vec<_> = (0..wants.len()).map(only).collect();
                assert!(assign(&share, &hosts[host..=host]).is_some());
                needs.iter().for_each(|&need| wants[need] = None);
                hosts.drain(..=host);
            }
            assert_eq!(wants.iter().all(Option::is_none), is_possible);
            served += usize::from(is_possible);
        }
        assert!(served > 500);
    }
}
