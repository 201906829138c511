//! Guests under the real QEMU.

use super::images::{U_BOOT, printing, uefi_application};
use super::{session, session_with};

const AT_PROMPT: &str = r#"expect "autoboot"; send key="space"; expect "=> ""#;

fn u_boot(settings: &str) -> String {
    format!(r#"qemu arch="riscv64" kernel="{U_BOOT}" {settings}"#)
}

#[test]
fn a_missing_file_or_emulator_is_named_before_the_boot() {
    for setting in ["kernel", "bios", "disk", "initrd", "config"] {
        session(&format!(r#"qemu arch="riscv64" {setting}="absent.img""#)).refuses("absent.img");
    }
    session(r#"qemu arch="riscv64" { args "-drive" "file=absent.img"; }"#)
        .fails_with(&["cannot read the file absent.img"]);
    session(r#"qemu arch="pdp11""#).ends(3, &["qemu-system-pdp11"]);
    session(r#"qemu arch="riscv64" { args "-wrong"; }; script { sleep "1h"; }"#)
        .fails_with(&["-wrong", "before it printed anything"]);
}

#[test]
fn what_a_guest_writes_to_its_disk_is_thrown_away() {
    let script = format!(
        r#"{}
        script {{
            {AT_PROMPT}
            send "virtio scan; mw.b 84000000 5a 200; virtio write 84000000 0 1; virtio read 85000000 0 1; md.b 85000000 4"
            expect "5a 5a 5a 5a"
        }}"#,
        u_boot(r#"disk="a,b:c.img""#)
    );
    // Unconfined, so that it is not the sandbox that protects the image.
    let run = session_with(
        &format!("sandbox #false\n{script}"),
        &[("a,b:c.img", &[0; 4096])],
    )
    .passes();
    assert_eq!(run.project.read("a,b:c.img"), "\0".repeat(4096));
}

#[test]
fn emulation_is_the_default_and_a_guest_can_end_itself() {
    let script = format!(
        r#"{}
        script {{
            {AT_PROMPT}
            host "sh" "-c" "for p in /proc/[0-9]*; do grep -qs \"^PPid:.$PPID$\" $p/status && tr '\\0' ' ' < $p/cmdline; done | grep -e '-accel tcg'"
            send "poweroff"; expect-exit 0
        }}"#,
        u_boot("deterministic=#true")
    );
    session(&script).passes();
}

#[test]
fn other_options_do_not_bring_back_resets_or_writes() {
    let guest = u_boot(r#"{ args "-action" "panic=pause"; }"#);
    session(&format!(
        "{guest}\nscript {{\n{AT_PROMPT}\nsend \"reset\"; expect \"autoboot\"\n}}"
    ))
    .fails_with(&["too early"]);
    let writes =
        r#"inputs "d"; qemu arch="riscv64" { args "-blockdev" "file,filename=d,read-only=off"; }"#;
    session_with(writes, &[("d", b"disk")]).fails_with(&["would write to the stored image"]);
}

#[test]
fn a_guest_that_crashes_has_not_exited_with_0() {
    // After multiboot's header, `ud2`: with no handler, that is a triple fault.
    let header = [
        0x1bad_b002,
        0x1_0000,
        0xe451_4ffe,
        0x10_0000,
        0x10_0000,
        0,
        0,
        0x10_0020,
        0x0b0f,
    ];
    let kernel = header.map(u32::to_le_bytes).concat();
    let run = |rest: &str| {
        let body = format!(r#"qemu arch="x86_64" kernel="k" append="test-stdio" {rest}"#);
        session_with(&body, &[("k", &[&kernel[..], &[0; 512]].concat())])
    };
    run("").fails_with(&["the guest reset", "qemu-system-x86_64 -machine q35"]);
    run(r#"{ args "-nographic"; }; script { expect-exit 0; }"#).fails_with(&["the guest reset"]);
    run(r#"{ args "-no-reboot"; }"#).passes();
}

#[test]
fn nographic_keeps_its_escape_key_while_an_exit_is_awaited() {
    let body = r#"qemu arch="riscv64" kernel="k" { args "-nographic"; }
        script { expect "up"; send key="ctrl-a"; send key="x"; expect-exit 0; }"#;
    session_with(body, &[("k", &printing("riscv64", "up\n"))]).passes();
}

#[test]
fn forwarded_ports_are_free_and_fixed_ones_are_taken_in_turn() {
    let free = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let guest = format!(
        r#"qemu arch="riscv64" kernel="k" {{
            forward web=80
            args "-netdev" "user,id=n,hostfwd=tcp:127.0.0.1:{free}-:22"
        }}"#
    );
    let run = |rest: &str| {
        session_with(
            &format!("{guest}\n{rest}"),
            &[("k", &printing("riscv64", "up\n"))],
        )
    };
    let connects = r#"expect "up"; host "bash" "-c" ": < /dev/tcp/127.0.0.1/{{web}}""#;
    // The first guest runs for as long as the test keeps this connection.
    let control = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = control.local_addr().unwrap().port();
    let holds =
        format!(r#"script {{ {connects}; host "bash" "-c" "cat < /dev/tcp/127.0.0.1/{port}"; }}"#);
    std::thread::scope(|scope| {
        scope.spawn(|| run(&holds).passes());
        let first_guest = control.accept().unwrap();
        scope.spawn(|| run(&format!("script {{ {connects}; }}")).passes());
        run(r#"timeout "200ms""#).fails_with(&[&format!("another guest had port {free}")]);
        drop(first_guest);
    });
}

#[test]
fn uefi_starts_an_application_on_three_architectures() {
    for arch in ["riscv64", "aarch64", "x86_64"] {
        let script = format!(
            r#"qemu arch="{arch}" kernel="app.efi" uefi=#true; script {{ expect "from UEFI"; }}"#
        );
        session_with(
            &script,
            &[("app.efi", &uefi_application(arch, "from UEFI\n"))],
        )
        .passes();
    }
    let flat = r#"qemu arch="riscv64" kernel="k" uefi=#true"#;
    session_with(flat, &[("k", &printing("riscv64", "x"))]).fails_with(&["not a PE file"]);
}
