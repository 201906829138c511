//! A board under real U-Boot. QEMU is the board, and its pseudo-terminal the cable.

use super::cable::TerminalServer;
use super::images::{U_BOOT, printing, printing_then};
use super::{Run, session_with};
use crate::project::{GRAPH, Project, Ran};
use crate::waiting::with_enough_time;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

/// Much quicker than the line.
const BY_TFTP: &str = "\n[net]\ntftp_dir = 'SERVED'";

struct Board {
    qemu: Child,
    cable: String,
    /// What the board's network serves by TFTP.
    served: tempfile::TempDir,
}

impl Board {
    fn new() -> Self {
        let served = tempfile::tempdir().unwrap();
        let mut qemu = Command::new("qemu-system-riscv64")
            .args([
                "-machine", "virt", "-m", "256M", "-display", "none", "-serial", "pty", "-kernel",
                U_BOOT,
            ])
            .args(["-device", "virtio-net-device,netdev=n", "-netdev"])
            // The server has the address of `lo`, the one interface that every host has.
            .arg(format!(
                "user,id=n,restrict=on,net=127.0.0.0/24,host=127.0.0.1,tftp={}",
                served.path().display()
            ))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(qemu.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        let cable = line
            .split(' ')
            .find(|word| word.starts_with("/dev/"))
            .unwrap()
            .to_owned();
        Self {
            qemu,
            cable,
            served,
        }
    }

    fn boot(&self, settings: &str) -> Run {
        self.boot_through(&self.cable, "", settings)
    }

    /// `properties` go on the `serial` line, and `settings` in the run file.
    fn boot_through(&self, line: &str, properties: &str, settings: &str) -> Run {
        let served = self.served.path().display();
        let toml = format!(
            r#"serial = "${{env:CABLE}}"
            baud_rate = "115200"
            board_reset_cmd = "echo reset >> {served}/power"
            board_power_off_cmd = "echo off >> {served}/power"
            success_regex = ["^fresh image$"]
            {}"#,
            settings.replace("SERVED", &served.to_string())
        );
        let body = format!(
            r#"serial config="board.toml" kernel="kernel" arch="riscv64" {properties}; env CABLE="{line}"; sandbox #false"#
        );
        // Several blocks long, and with every byte that a line might take for a control code.
        let kernel = [
            printing("riscv64", "fresh image\n"),
            (0..=255).cycle().take(5000).collect(),
        ]
        .concat();
        let run = session_with(
            &body,
            &[("board.toml", toml.as_bytes()), ("kernel", &kernel)],
        );
        let left: Vec<_> = self
            .served
            .path()
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        assert_eq!(
            left,
            [self.served.path().join("power")],
            "{}",
            run.ran.stderr
        );
        assert_eq!(std::fs::read_to_string(&left[0]).unwrap(), "reset\noff\n");
        run
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        self.qemu.kill().unwrap();
        self.qemu.wait().unwrap();
    }
}

#[test]
fn a_kernel_is_loaded_over_the_line_with_every_byte_intact() {
    let board = Board::new();
    let server = TerminalServer::new("rfc2217", board.cable.as_ref());
    let settings = r#"kernel_load_addr = "0x80200000"
        bootm_addr = "0x85000000"
        initramfs = "board.toml"
        cmdline = "quiet a=$b;c"
        uboot_cmd = ["setenv bootargs old"]"#;
    let run = board.boot_through(&server.address, "", settings).passes();
    for text in [
        "loady 0x85000000",
        "Load Address: 0x80200000",
        "Loading ramdisk",
        "bootargs 'quiet a=$b;c'",
    ] {
        assert!(run.log.contains(text), "{}", run.log);
    }
}

#[test]
fn a_run_files_patterns_and_timeout_start_at_bootm() {
    with_enough_time(|seconds| {
        let run = Board::new().boot(&format!(
            r#"uboot_cmd = ["echo Error: no ethernet", "sleep {seconds}"]
            timeout = {seconds}
            fail_regex = ["Error: "]{BY_TFTP}"#
        ));
        let has_timed_out = run.ran.stderr.contains("timed out");
        run.ends(has_timed_out.into(), &[]);
        !has_timed_out
    });
    Board::new()
        .boot(&format!("fail_regex = ['Starting kernel']{BY_TFTP}"))
        .fails_with(&["matched: Starting kernel"]);
}

#[test]
fn the_word_that_stops_autoboot_can_be_set() {
    let board = Board::new();
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("tcp://{}", relay.local_addr().unwrap());
    let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
    let cable = std::fs::File::from(
        rustix::fs::open(&board.cable, flags, rustix::fs::Mode::empty()).unwrap(),
    );
    // Debian's U-Boot stops at any key, so the relay holds back all keys before the word.
    std::thread::spawn(move || {
        let (mut client, _) = relay.accept().unwrap();
        client.set_nodelay(true).unwrap();
        let (mut to_client, mut from_board) =
            (client.try_clone().unwrap(), cable.try_clone().unwrap());
        std::thread::spawn(move || forward(&mut from_board, &mut to_client));
        let (mut typed, mut key) = (Vec::new(), [0]);
        while !typed.ends_with(b"letmein") && client.read_exact(&mut key).is_ok() {
            typed.push(key[0]);
        }
        forward(&mut client, &mut &cable);
    });
    board
        .boot_through(&address, r#"stop-autoboot="letmein""#, BY_TFTP)
        .passes();
}

fn forward(from: &mut impl Read, to: &mut impl Write) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = from.read(&mut buffer)
        && to.write_all(&buffer[..count]).is_ok()
    {}
}

#[test]
fn what_a_board_prints_after_it_has_reset_is_not_the_kernels() {
    // The kernel prints, and then writes 0x7777 to the reset device at 0x100000.
    let kernel = printing_then(
        "riscv64",
        "up\n",
        &[0x0010_02b7, 0x0000_7337, 0x7773_0313, 0x0062_a023],
    );
    let board = Board::new();
    let run = |steps: &str| {
        let (cable, served) = (&board.cable, board.served.path());
        let line = format!(
            r#"serial {cable:?} kernel="k" arch="riscv64" tftp={served:?}; sandbox #false"#
        );
        session_with(
            &format!(r#"{line}; script {{ expect "up"; {steps}; }}"#),
            &[("k", &kernel)],
        )
    };
    run(r#"expect "autoboot""#).fails_with(&["the board has reset"]);
    run(r#"sleep "1h""#).fails_with(&["the board has reset", "`expect-exit`"]);
    run(r#"expect-exit; expect "autoboot"; sleep "1ms""#).passes();
}

/// In a network of its own, where the test may take TFTP's port. The board's packets reach it
/// through QEMU's NAT.
#[test]
fn unconfined_in_a_namespace_graph_serves_the_image_itself() {
    let project = Project::new(&format!(
        r#"resource "b" {{
            reset "sh" "-ec" "qemu-system-riscv64 -daemonize -machine virt -m 256M -display none -serial pty -kernel {U_BOOT} -device virtio-net-device,netdev=n -netdev user,id=n > log; ln -sf $(grep -o '/dev/pts/[0-9]*' log) cable"
        }}
        test "own" {{ needs "b"; serial "cable" kernel="k" arch="riscv64" tftp-interface="lo"; script {{ expect "fresh"; }}; timeout "3m"; }}
        test "file" {{ needs "b"; serial "cable" kernel="small" arch="riscv64" config="b.toml"; timeout "3m"; }}"#
    ));
    let kernel = printing("riscv64", "fresh\n");
    (project
        .write("small", &kernel)
        .write("k", [kernel, vec![0x5a; 1 << 20]].concat()))
    .write(
        "b.toml",
        "success_regex = ['fresh']\n[net]\ninterface = 'lo'",
    );
    let test = |capability: &str, label: &str| {
        let mut command = project.program("bwrap");
        command.args([
            "--dev-bind",
            "/",
            "/",
            "--unshare-user",
            "--unshare-net",
            "--uid",
            "0",
            "--cap-drop",
            "ALL",
        ]);
        command
            .args(capability.split_terminator(' '))
            .args([GRAPH, "test", label]);
        Ran::from(command.output().unwrap())
    };
    test("--cap-add CAP_NET_BIND_SERVICE", "own").exits(0);
    assert!(
        project
            .read("graph-out/own/console.log")
            .contains("Bytes transferred = 104")
    );
    test("", "own")
        .exits(3)
        .says("ip_unprivileged_port_start=69");
    test("", "file").exits(0);
    assert!(project.read("graph-out/file/console.log").contains("loady"));
}

#[test]
fn a_kernel_is_loaded_by_tftp() {
    for address in ["", r#"board_ip = "127.0.0.9""#] {
        let run = Board::new()
            .boot(&format!(
                "[net]\ninterface = 'lo'\ntftp_dir = 'SERVED'\n{address}"
            ))
            .passes();
        assert!(
            run.log.contains("Bytes transferred") && !run.log.contains("loady"),
            "{}",
            run.log
        );
    }
}

#[test]
fn the_board_is_switched_off_after_a_failure() {
    Board::new()
        .boot(r#"uboot_cmd = ["setenv a 1", "mmmc rescan"]"#)
        .fails_with(&["U-Boot's `mmmc rescan` failed", "Unknown command"]);
}
