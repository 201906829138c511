//! The history on disk: a small file for each board, shared by the host's users.

use super::folder::LockFolder;
use crate::history::{BoardHistory, BoardRecord};
use crate::user::printable;
use graph_kdl::resources::Lab;
use std::io;

impl LockFolder {
    /// The records of a lab's boards on this machine. A damaged one is blank.
    pub fn history(&self, lab: &Lab) -> BoardHistory {
        let local = lab.resources.iter().filter(|it| it.host.is_none());
        let names = local.map(|resource| &resource.name);
        BoardHistory(
            names
                .map(|name| (name.clone(), self.record(name)))
                .collect(),
        )
    }

    fn record(&self, name: &str) -> BoardRecord {
        let mut folders = [&self.state].into_iter().chain(&self.persistent);
        let mut record: BoardRecord = folders
            .find_map(|it| it.read(&file(name)).filter(BoardRecord::is_sound))
            .unwrap_or_default();
        record.disabled = record.disabled.as_deref().map(printable);
        record
    }

    /// Changes a record without losing another writer's change.
    pub(crate) fn update(
        &self,
        name: &str,
        change: impl FnOnce(&mut BoardRecord),
    ) -> io::Result<()> {
        let _state = self.lock_state()?;
        let mut record = self.record(name);
        change(&mut record);
        self.state.write(&file(name), &record)?;
        if let Some(persistent) = &self.persistent {
            // The change has been made, whether or not it will outlast a reboot.
            let _ = persistent.write(&file(name), &record);
        }
        Ok(())
    }

    /// Keeps new runs off a board, with a note of who did it and why. `None` brings back a board
    /// that was disabled or set aside.
    pub(crate) fn set_disabled(&self, name: &str, note: Option<String>) -> io::Result<()> {
        self.update(name, |record| match note {
            Some(note) => record.disabled = Some(note),
            None => record.enable(),
        })?;
        self.wake_everyone()
    }
}

fn file(name: &str) -> String {
    format!("{name}.history")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Score;
    use graph_kdl::resources::Resource;
    use std::fs;

    #[test]
    fn a_disabled_board_stays_so_when_the_lock_folder_is_emptied() {
        let dir = tempfile::tempdir().unwrap();
        let (locks, copies) = (dir.path().join("locks"), dir.path().join("copies"));
        let reboot = || {
            let _ = fs::remove_dir_all(&locks);
            LockFolder::open_with(&locks, Some(&copies)).unwrap()
        };
        reboot()
            .set_disabled("a", Some("it smokes".into()))
            .unwrap();
        assert_eq!(reboot().record("a").disabled.unwrap(), "it smokes");
        reboot().set_disabled("a", None).unwrap();
        assert_eq!(reboot().record("a").disabled, None);
    }

    #[test]
    fn any_record_gives_a_score_and_can_be_written_again() {
        let dir = tempfile::tempdir().unwrap();
        let folder = LockFolder::open(dir.path()).unwrap();
        let lab = Lab {
            resources: vec![Resource::new("a")],
            ..Lab::default()
        };
        let keys = [
            "runs",
            "updated",
            "passes",
            "failures",
            "recent_runs",
            "recent_seconds",
        ];
        let values = [
            "0",
            "3",
            "-8",
            "-60",
            "1e308",
            "-1e308",
            "18446744073709551615",
            "null",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let fields = keys.map(|key| format!("\"{key}\":{}", random.choice(values).unwrap()));
            let text = format!("{{{}}}", fields[random.usize(..4)..].join(","));
            fs::write(dir.path().join("graph-v1/a.history"), &text).unwrap();
            let score = Score::of(
                &lab.resources[0],
                &folder.history(&lab),
                Default::default(),
                1e9,
            );
            assert!((0.0..=1.0).contains(&score.total), "{text}: {score:?}");
            folder.set_disabled("a", Some("broken".into())).unwrap();
            assert!(folder.record("a").disabled.is_some(), "{text}");
        }
    }
}
