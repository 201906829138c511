use super::*;
use crate::UseOutcome;
use graph_kdl::resources::{Pool, Weights};

const NOW: f64 = 1.8e9;

#[derive(Default)]
struct World {
    lab: Lab,
    user: User,
    history: BoardHistory,
}

impl World {
    fn new() -> Self {
        let mut world = Self::default();
        world.user.name = "ci".into();
        for (name, vendor, firmware) in [
            ("a", "phytium", "2.10"),
            ("b", "rockchip", "2.9"),
            ("c", "phytium", "2.8"),
            ("d", "other", "2.10.0"),
        ] {
            let mut board = Resource::new(name);
            board.pools.push("arm".into());
            board.attrs.insert("vendor".into(), vendor.into());
            board.attrs.insert("firmware".into(), firmware.into());
            world.lab.resources.push(board);
        }
        world
    }

    fn chooser(&self) -> Chooser<'_> {
        Chooser {
            lab: &self.lab,
            user: &self.user,
            history: &self.history,
            now: NOW,
        }
    }

    fn order(&self, need: &Need, seed: u64) -> String {
        let choice = (self.chooser()).choose(need, &mut fastrand::Rng::with_seed(seed));
        choice.ranked.iter().map(|it| it.0.name.as_str()).collect()
    }

    fn kept(&self, filters: Vec<BoardFilter>) -> String {
        let series = self.chooser().series(&[arm(filters)]).unwrap();
        series[0].boards[0].concat()
    }

    fn run(&mut self, board: &str, verdict: UseOutcome, times: u32) {
        let record = self.history.0.entry(board.into()).or_default();
        (0..times).for_each(|_| record.add_run(verdict, 1.0, NOW));
    }
}

fn arm(filters: Vec<BoardFilter>) -> Need {
    Need {
        filters,
        ..Need::new("arm")
    }
}

fn bound(attribute: &str, key: &str, value: &str) -> BoardFilter {
    let given = |wanted| (key == wanted).then(|| value.to_owned());
    BoardFilter::Where {
        attribute: attribute.into(),
        is: given("is"),
        min: given("min"),
        max: given("max"),
    }
}

#[test]
fn filters_narrow_in_order() {
    let world = World::new();
    let vendor = |name| bound("vendor", "is", name);
    let top = |count| BoardFilter::Top {
        count,
        by: "firmware".into(),
    };
    assert_eq!(world.kept(vec![bound("firmware", "min", "2.9")]), "abd");
    assert_eq!(world.kept(vec![bound("firmware", "max", "2.9")]), "bc");
    let either = BoardFilter::Any(vec![vendor("rockchip"), vendor("other")]);
    assert_eq!(world.kept(vec![either]), "bd");
    assert_eq!(world.kept(vec![top(2)]), "ad");
    assert_eq!(world.kept(vec![vendor("phytium"), top(2)]), "ac");
}

#[test]
fn allow_admits_users_and_groups() {
    let mut world = World::new();
    world.user.groups.push("lab".into());
    for (board, allowed) in world.lab.resources.iter_mut().zip(["ci", "lab", "admin"]) {
        board.allow.push(allowed.into());
    }
    assert_eq!(world.kept(Vec::new()), "abd");
}

#[test]
fn a_hopeless_request_says_what_removed_each_board() {
    let need = arm(vec![
        bound("firmware", "min", "2.10"),
        bound("vendor", "is", "rockchip"),
    ]);
    let expected = r#"no board can serve `arm`
  b: removed by `where "firmware" min="2.10"` (its firmware is "2.9")
  c: removed by `where "firmware" min="2.10"` (its firmware is "2.8")
  a: removed by `where "vendor" is="rockchip"` (its vendor is "phytium")
  d: removed by `where "vendor" is="rockchip"` (its vendor is "other")"#;
    let error = World::new().chooser().series(&[need]).unwrap_err();
    assert_eq!(error, BoardError::Infrastructure(expected.into()));
}

#[test]
fn a_disabled_board_is_no_candidate() {
    let mut world = World::new();
    world.history.0.entry("a".into()).or_default().disabled = Some("ci".into());
    let error = world.chooser().series(&[Need::new("a")]).unwrap_err();
    assert!(matches!(error, BoardError::Infrastructure(text) if text.contains("disabled by ci")));
}

#[test]
fn needs_that_can_never_be_met_together_are_refused() {
    let world = World::new();
    let too_many = Need {
        count: Some(5),
        ..Need::new("arm")
    };
    let only_b = arm(vec![bound("vendor", "is", "rockchip")]);
    for (needs, problem) in [
        (vec![too_many], "`count=5` asks for more boards"),
        (vec![Need::new("b"), only_b], "too few boards"),
    ] {
        let error = world.chooser().series(&needs).unwrap_err();
        assert!(error.to_string().contains(problem), "{error}");
    }
}

#[test]
fn one_per_makes_a_series_for_each_version() {
    let need = Need {
        one_per: Some("firmware".into()),
        ..Need::new("arm")
    };
    let series = World::new().chooser().series(&[need]).unwrap();
    let found: Vec<_> = (series.iter())
        .map(|it| format!("{}:{}", it.value.as_ref().unwrap(), it.boards[0].concat()))
        .collect();
    assert_eq!(found, ["2.8:c", "2.9:b", "2.10:ad"]);
}

#[test]
fn bands_come_first_then_fatigue_then_chance() {
    let mut world = World::new();
    world.run("a", UseOutcome::Failed, 4);
    world.run("b", UseOutcome::Passed, 6);
    let orders: std::collections::BTreeSet<_> = (0..32)
        .map(|seed| world.order(&Need::new("arm"), seed))
        .collect();
    assert_eq!(Vec::from_iter(orders), ["cdba", "dcba"]);
}

#[test]
fn the_weights_of_a_request_beat_those_of_its_pool() {
    let mut world = World::new();
    world.lab.resources.truncate(2);
    for (board, added) in (world.lab.resources.iter_mut()).zip(["2026-12-01", "2016-01-01"]) {
        board.attrs.insert("added".into(), added.into());
    }
    world.run("a", UseOutcome::Failed, 20);
    let only = |success, age| {
        Some(Weights {
            success,
            fatigue: 0,
            age,
        })
    };
    world.lab.pools.push(Pool {
        name: "arm".into(),
        weights: only(0, 1),
    });
    let mut need = Need::new("arm");
    assert_eq!(world.order(&need, 0), "ab");
    need.weights = only(1, 0);
    assert_eq!(world.order(&need, 0), "ba");
}
