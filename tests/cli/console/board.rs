//! A board under real U-Boot. QEMU is the board, and its pseudo-terminal the cable.

use super::images::{U_BOOT, printing};
use super::session_with;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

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

    fn boot(&self, settings: &str) -> super::Run {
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
            r#"serial config="board.toml" kernel="kernel" arch="riscv64"; env CABLE="{}"; sandbox #false"#,
            self.cable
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
fn a_kernel_is_loaded_over_the_line() {
    let run = Board::new()
        .boot(r#"kernel_load_addr = "0x80200000""#)
        .passes();
    assert!(
        run.log.contains("loady") && run.log.contains("0x80200000"),
        "{}",
        run.log
    );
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
