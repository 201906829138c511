//! ostool's run files, in both forms.

use super::images::{U_BOOT, printing, uefi_application};
use super::{Run, session_with};
use crate::project::Project;

const OLDER_FORM: &str = r#"
args = ["-nographic", "-cpu", "rv64", "-device", "virtio-blk-pci,drive=d", "-drive", "id=d,if=none,format=raw,file=${workspace}/tmp/disk.img"]
uefi = false
to_bin = true
shell_prefix = "=> "
shell_init_cmd = "setenv n 7; virtio scan; virtio read 84000000 0 1; md.b 84000000 1; echo PASSED ${n}"
success_regex = ["never", '(?m)^PASSED 7\s*$']
fail_regex = ['^84000000: 00']
timeout = 120
"#;

/// U-Boot, whose countdown the script stops.
fn u_boot(toml: &str, disk: &[u8]) -> Run {
    let body = format!(
        r#"qemu arch="riscv64" kernel="{U_BOOT}" config="run.toml"
        inputs "disk" at="tmp/disk.img"
        script {{ expect "autoboot"; send key="space"; }}"#
    );
    session_with(&body, &[("run.toml", toml.as_bytes()), ("disk", disk)])
}

/// A guest that prints this and then spins.
fn guest(output: &str, settings: &str, toml: &str) -> Run {
    let body = format!(r#"qemu arch="riscv64" kernel="k" config="run.toml" {settings}"#);
    session_with(
        &body,
        &[
            ("run.toml", toml.as_bytes()),
            ("k", &printing("riscv64", output)),
        ],
    )
}

#[test]
fn the_older_form_runs_after_the_script() {
    u_boot(OLDER_FORM, &[1; 512]).passes();
    u_boot(
        &format!("\u{feff}{}", OLDER_FORM.replace('\n', "\r\n")),
        &[0; 512],
    )
    .fails_with(&["matched: 84000000: 00"]);
    u_boot(
        &OLDER_FORM.replace("120", "1").replace("n 7", "n 8"),
        &[1; 512],
    )
    .fails_with(&["timed out after 1s"]);
    u_boot(&OLDER_FORM.replace("never", "${env:NOT_SET}"), &[1; 512]).fails_with(&["is empty"]);
    u_boot(&format!("{OLDER_FORM}baud_rate = 9600"), &[]).fails_with(&["`baud_rate` in run.toml"]);
    u_boot(&OLDER_FORM.replace("disk.img", "other.img"), &[]).refuses("tmp/other.img");
    guest(
        "welcome\n$ ",
        "",
        "shell_prefix = '$'\nsuccess_regex = ['welcome']",
    )
    .passes();
}

#[test]
fn steps_run_in_order_each_with_its_own_patterns() {
    let steps = r#"
        [[shell_check_steps]]
        shell_prefix = "=> "
        shell_cmd = "setenv n 7"
        [[shell_check_steps]]
        shell_cmd = "echo first ${n}; echo AFTER"
        success_regex = ["never", " first 7 "]
        fail_regex = ["wrong"]
        [[shell_check_steps]]
        shell_cmd = "echo wrong; echo second ${n}"
        success_regex = ["second 7"]
        timeout = 100
    "#;
    u_boot(steps, &[]).passes();
    u_boot(&steps.replace("AFTER", "wrong"), &[]).fails_with(&["matched: wrong"]);
    u_boot(
        &steps.replace("second 7", "first 7").replace("100", "1"),
        &[],
    )
    .fails_with(&["timed out after 1s"]);
}

#[test]
fn a_step_without_a_command_only_watches() {
    let step = |success: &str, fail: &str| {
        format!("[[shell_check_steps]]\nsuccess_regex = ['{success}']\nfail_regex = ['{fail}']\n")
    };
    let run = |toml: &str| guest("one\ntwo\nthree\n", "", toml);
    run(&format!(
        "success_regex = ['one']\n{}{}",
        step("one", "two"),
        step("three", "one")
    ))
    .passes();
    run(&step("two", "one")).fails_with(&["matched: one"]);
    run(&step("two", "three")).fails_with(&["matched: three"]);
    run("timeout = 1\nsuccess_regex = ['four']\n[[shell_check_steps]]\nsuccess_regex = ['one']")
        .fails_with(&["timed out"]);
}

#[test]
fn a_kernel_gets_the_files_initramfs_and_command_line() {
    let toml =
        "initramfs = 'k'\ncmdline = 'quiet a=1'\nfail_regex = ['up']\nsuccess_regex = ['never']";
    guest("up\n", "", toml).fails_with(&["-initrd k -append 'quiet a=1'"]);
    guest("up\n", "append=\"own\"", toml).fails_with(&["-initrd k -append own"]);
    guest("up\n", "", "initramfs = 'absent.cpio'").refuses("absent.cpio");
}

#[test]
fn under_uefi_they_lie_beside_the_kernel() {
    let body = r#"qemu arch="riscv64" kernel="k" config="run.toml"
        script { host "sh" "-c" "cd $TMPDIR/.*/0/esp/EFI/BOOT; [ \"$(cat initramfs.cpio cmdline.txt)\" = rootquiet ]"; }"#;
    let toml = b"uefi = true\ninitramfs = 'root.cpio'\ncmdline = 'quiet'";
    let kernel = uefi_application("riscv64", "up");
    session_with(
        body,
        &[("run.toml", toml), ("k", &kernel), ("root.cpio", b"root")],
    )
    .passes();
}

#[test]
fn other_tools_keys_are_named_and_hide_no_test() {
    let toml =
        "success_regex = ['up']\nsnapshot = false\n[host_http_server]\nport = 1\nbody_regex = '('";
    let project = guest("up\n", "", toml).passes().project;
    project
        .graph("check")
        .exits(0)
        .says("`snapshot` is another tool's key")
        .says("`host_http_server`")
        .says("2 warnings");

    for key in ["test_commands", "host_symbolize_success_regex"] {
        let toml = format!("success_regex = ['up']\n{key} = ['selftest']");
        let project = guest("up\n", "", &toml)
            .fails_with(&[key, "may hold a test"])
            .project;
        project.graph("check").exits(0).says("may hold a test");
    }
    let toml = "success_regex = ['up']\ntest_commands = ['selftest']";
    let project = guest("up\n", r#"{ ignore "test_commands"; }"#, toml)
        .passes()
        .project;
    assert!(!project.graph("check").exits(0).stderr.contains("warning"));
}

#[test]
fn a_mistake_in_a_run_file_is_an_error_with_its_cure() {
    let project = Project::new(r#"test "t" { qemu arch="riscv64" config="run.toml"; }"#);
    for (toml, cure) in [
        ("sucess_regex = ['a']", "did you mean `success_regex`"),
        ("FAIL_REGEX = ['a']", "did you mean `fail_regex`"),
        ("[[shell_check_step]]", "did you mean `shell_check_steps`"),
        ("[net]\ntftpdir = 'a'", "did you mean `tftp_dir`"),
        ("shell_init_steps = []", "[[shell_check_steps]]"),
        (
            "shell_prefix = '$'\nSTEP success_regex = ['a']",
            "move it into a step",
        ),
        (
            "STEP success_regex = ['a']\nretries = 2",
            "unknown field `retries`",
        ),
        ("STEP shell_cmd = 'ls'", "add `shell_prefix`"),
        ("STEP shell_prefix = '$'\nshell_cmd = ' '", "empty"),
        ("STEP success_regex = []", "empty"),
        ("STEP fail_regex = ['a']", "add `success_regex`"),
        ("STEP success_regex = ['(']", "unclosed group"),
        (
            "STEP success_regex = ['a']\ntimeout = 5",
            "at the top of the file",
        ),
    ] {
        project.write("run.toml", toml.replace("STEP ", "[[shell_check_steps]]\n"));
        project.graph("check").exits(2).says(cure).says("run.toml:");
    }
}
