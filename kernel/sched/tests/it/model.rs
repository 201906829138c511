//! EEVDF against a naive model: a list, a linear scan, and integers too wide to wrap.

use std::collections::BTreeMap;

use sched::{Lag, Params, PolicyKind, TaskId};

use crate::common::{random_params, seeds};

struct Entry {
    weight: i128,
    slice: i128,
    placed_at: i128,
    ran: i128,
    deadline: i128,
}

impl Entry {
    fn vruntime(&self) -> i128 {
        self.placed_at + self.ran * 1024 / self.weight
    }

    fn renew(&mut self) {
        self.deadline = self.vruntime() + self.slice * 1024 / self.weight;
    }
}

#[derive(Default)]
struct Model(BTreeMap<TaskId, Entry>);

impl Model {
    /// The sums of the weights, and of the weighted virtual runtimes.
    fn sums(&self) -> (i128, i128) {
        let sum = |term: fn(&Entry) -> i128| self.0.values().map(term).sum();
        (sum(|it| it.weight), sum(|it| it.weight * it.vruntime()))
    }

    fn average(&self) -> i128 {
        let (weight, weighted) = self.sums();
        weighted.div_euclid(weight)
    }

    fn join(&mut self, task: TaskId, params: Params, lag: Lag) {
        let (weight, others) = (i128::from(params.nice.weight()), self.sums().0);
        let lag = i128::from(lag).clamp(-200_000_000, 200_000_000);
        let placed_at = match others {
            0 => 0,
            _ => self.average() - (lag * 1024 * (others + weight)).div_euclid(others * weight),
        };
        let mut entry = Entry {
            weight,
            slice: params.slice.nanos().into(),
            placed_at,
            ran: 0,
            deadline: 0,
        };
        entry.renew();
        self.0.insert(task, entry);
    }

    fn lag(&self, task: TaskId) -> Lag {
        let entry = &self.0[&task];
        ((self.average() - entry.vruntime()) * entry.weight).div_euclid(1024) as Lag
    }

    fn pick(&self) -> Option<TaskId> {
        let (weight, weighted) = self.sums();
        let eligible = (self.0.iter()).filter(|(_, it)| it.vruntime() * weight <= weighted);
        eligible.min_by_key(|(_, it)| it.deadline).map(|it| *it.0)
    }

    fn entry(&mut self, task: TaskId) -> &mut Entry {
        self.0.get_mut(&task).unwrap()
    }
}

#[test]
fn picks_preemptions_and_lags_agree_on_random_histories() {
    for mut rng in seeds(200) {
        let seed = rng.get_seed();
        let (mut real, mut model) = (PolicyKind::Eevdf.build(), Model::default());
        let mut asleep = vec![0; rng.usize(1..60)];
        for step in 0..1000 {
            let (task, params) = (rng.usize(..asleep.len()), random_params(&mut rng));
            match (model.0.contains_key(&task), rng.u8(..10)) {
                (false, _) => {
                    real.join(task, params, asleep[task]);
                    model.join(task, params, asleep[task]);
                }
                (true, 0 | 1) => {
                    asleep[task] = model.lag(task);
                    real.leave(task);
                    model.0.remove(&task);
                }
                (true, 2) => {
                    real.retune(task, params);
                    let lag = model.lag(task);
                    model.0.remove(&task);
                    model.join(task, params, lag);
                }
                (true, _) => {
                    let task = model.pick().unwrap();
                    let left = real.slice_left(task).unwrap();
                    let nanos = left.min(rng.u64(..2 * left));
                    real.charge(task, nanos);
                    model.entry(task).ran += i128::from(nanos);
                    if nanos == left {
                        real.requeue(task);
                        model.entry(task).renew();
                    }
                }
            }

            let (pick, at) = (real.pick(), format!("seed {seed}, step {step}"));
            assert_eq!(pick.map(|it| it.task), model.pick(), "{at}");
            assert!(pick.is_none_or(|it| !it.fallback), "{at}");
            if let Some(entry) = model.0.get(&task) {
                assert_eq!(real.lag(task), model.lag(task), "{at}");
                let earlier = model.0[&model.pick().unwrap()].deadline < entry.deadline;
                assert_eq!(real.preempts(task), earlier, "{at}");
            }
        }
    }
}
