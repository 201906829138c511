//! `--rules`, with a rules file of axci's.

use super::{Repo, three_crates};
use serde_json::json;

const ALL: &str = "sim arm riscv";

fn with_rules() -> Repo {
    let rules = json!({
        "_comment": "any key that begins so",
        "version": 2,
        "non_code": {"dirs": ["manual/"], "exts": [".md"], "files": ["NOTES"]},
        "run_all_patterns": ["boot/*"],
        "run_all_exclude_patterns": ["boot/arch/*"],
        "run_all_crates": ["other"],
        "selection_rules": [{"id": "riscv", "patterns": ["*riscv*"], "targets": ["riscv"]}],
        "crate_rules": [
            {"id": "app", "crates": ["app", "not-here"], "targets": ["sim"]},
            {"id": "direct", "crates": ["app"], "targets": ["riscv"], "direct_only": true},
        ],
        "crate_path_rules": [{"id": "uart", "crates": ["core"], "path_patterns": ["*pl011*"], "targets": ["arm"]}],
        "target_order": ["sim", "arm", "riscv"],
    });
    let repo = three_crates();
    repo.write("rules.json", format!("{rules:#}"));
    repo.write(
        "crates/core/src/lib.rs",
        "#![doc = include_str!(\"../API.md\")]",
    );
    repo
}

#[test]
fn each_file_is_decided_alone() {
    let repo = with_rules();
    for (files, expected) in [
        ("manual/a.rs crates/app/a.md NOTES", ""),
        ("boot/deep/riscv.S", ALL),
        ("boot/arch/riscv.S", "riscv"),
        ("crates/other/riscv.rs", ALL),
        ("crates/core/a.rs", "sim"),
        ("crates/core/API.md", "sim"),
        ("crates/app/pl011.rs", "sim riscv"),
        ("crates/core/pl011.rs", "sim arm"),
        ("unmatched", ALL),
        ("unmatched-too riscv.cfg", ALL),
    ] {
        repo.start();
        for file in files.split(' ') {
            repo.write(file, "");
        }
        let targets = Vec::from_iter(expected.split_terminator(' '));
        let expected = json!({"skip_all": targets.is_empty(), "targets": targets});
        assert_eq!(
            repo.affected("--rules rules.json").exits(0).json(),
            expected,
            "{files}"
        );
    }
    repo.start().git("rm -q crates/core/pl011.rs");
    assert_eq!(
        repo.selected("--rules rules.json --format labels"),
        "sim arm"
    );
}

#[test]
fn a_wrong_rules_file_is_an_error_with_its_place() {
    let repo = with_rules();
    repo.start();
    for (rules, place, complaint) in [
        (
            "{\n\"target_order\": [\"a\",]}",
            "wrong.json:2:",
            "trailing comma",
        ),
        (
            "{\"target_order\": [\"a\"],\n\"run_all_pattern\": []}",
            "wrong.json:2:1",
            "no key",
        ),
        (
            "{\"target_order\": [\"a\"], \"selection_rules\": [{\"targets\": [],\n\"pattern\": []}]}",
            "wrong.json:2:1",
            "`patterns`",
        ),
        (
            "{\"target_order\": [\"a\"],\n\"crate_rules\": [{\"targets\": [\"b\"]}]}",
            "wrong.json:2:",
            "no target `b`",
        ),
    ] {
        repo.write("wrong.json", rules);
        repo.affected("--rules wrong.json")
            .exits(2)
            .says(place)
            .says(complaint);
    }
}

#[test]
fn a_rules_file_in_utf_16_gets_its_cure() {
    let repo = with_rules();
    repo.start();
    repo.write("wide.json", b"\xff\xfe{\0}\0");
    repo.affected("--rules wide.json")
        .exits(2)
        .says("save it as UTF-8");
}
