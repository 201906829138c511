//! UEFI firmware, and a system partition for it to boot from.

use crate::failure::{ConsoleFailure, OrCannot, Result};
use crate::image;
use crate::qemu_args::{self, path_field};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

/// Where packages describe their firmware, in QEMU's `firmware.json` format.
const DESCRIPTORS: [&str; 3] = [
    "/etc/qemu/firmware",
    "/usr/local/share/qemu/firmware",
    "/usr/share/qemu/firmware",
];

/// U-Boot implements UEFI, and is packaged for RISC-V where EDK II is not.
const RISCV_U_BOOT: &str = "/usr/lib/u-boot/qemu-riscv64_smode/u-boot.bin";

/// The arguments that load the firmware. `own` are the user's.
pub(super) fn firmware(arch: &str, own: &[String]) -> Result<Vec<String>> {
    if let Some(flash) = flash_drives(arch) {
        return Ok((flash
            .into_iter()
            .flat_map(|drive| ["-drive".to_owned(), drive]))
        .collect());
    }
    if arch == "riscv64" && Path::new(RISCV_U_BOOT).exists() {
        let mut args = vec!["-kernel", RISCV_U_BOOT];
        if !qemu_args::has(own, &["m"]) {
            // It loads files beyond the 128 MB that QEMU gives by default.
            args.extend(["-m", "256M"]);
        }
        return Ok(args.into_iter().map(str::to_owned).collect());
    }
    let package = match arch {
        "x86_64" => "ovmf".to_owned(),
        "riscv64" => "qemu-efi-riscv64 or u-boot-qemu".to_owned(),
        _ => format!("qemu-efi-{arch}"),
    };
    Err(ConsoleFailure::new(format!(
        "no UEFI firmware for {arch} is installed; install {package}, or name one with `bios=`"
    )))
}

/// A disk with the kernel where firmware looks for one.
pub(super) struct SystemPartition {
    pub(super) kernel: String,
    /// A run file's. They go beside the kernel, under the names that ostool gives them.
    pub(super) initramfs: Option<String>,
    pub(super) cmdline: Option<String>,
}

impl SystemPartition {
    /// Gives the arguments that attach it.
    pub(super) fn write(&self, arch: &str, scratch: &str) -> Result<[String; 4]> {
        if !image::magic(&self.kernel, "kernel")?.starts_with(b"MZ") {
            return Err(ConsoleFailure::new(
                "UEFI cannot start this kernel, which is not a PE file; a kernel that makes itself one needs `flat=#true`",
            ));
        }
        let name = match arch {
            "x86_64" => "X64".to_owned(),
            "i386" => "IA32".to_owned(),
            "aarch64" => "AA64".to_owned(),
            _ => arch.to_uppercase(),
        };
        let folder = format!("{scratch}/esp/EFI/BOOT");
        let fill = || -> std::io::Result<()> {
            fs::create_dir_all(&folder)?;
            fs::copy(&self.kernel, format!("{folder}/BOOT{name}.EFI"))?;
            if let Some(initramfs) = &self.initramfs {
                fs::copy(initramfs, format!("{folder}/initramfs.cpio"))?;
            }
            (self.cmdline.iter()).try_for_each(|it| fs::write(format!("{folder}/cmdline.txt"), it))
        };
        fill().or_cannot("make the UEFI system partition")?;
        let drive = format!(
            "if=none,id=graph-esp,format=raw,readonly=on,file=fat:{}/esp",
            path_field(scratch)
        );
        // U-Boot tries only its first disk, and counts those without PCI first.
        let bus = if arch == "riscv64" { "device" } else { "pci" };
        let device = format!("virtio-blk-{bus},drive=graph-esp,bootindex=0");
        Ok(["-drive".to_owned(), drive, "-device".to_owned(), device])
    }
}

/// The code and the variables of the first firmware that needs no signed kernel.
fn flash_drives(arch: &str) -> Option<Vec<String>> {
    let entries = DESCRIPTORS
        .iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
    // One in /etc hides a package's of the same name.
    paths.dedup_by(|a, b| a.file_name() == b.file_name());
    paths.iter().find_map(|path| {
        let firmware: Value = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
        let lists = |key: &str, word: &str| {
            firmware[key]
                .as_array()
                .is_some_and(|list| list.iter().any(|item| item == word))
        };
        let fits = firmware["targets"]
            .as_array()?
            .iter()
            .any(|target| target["architecture"] == arch);
        if !fits || !lists("interface-types", "uefi") || lists("features", "secure-boot") {
            return None;
        }
        let drive = |part: &str, options: &str| {
            let file = &firmware["mapping"][part];
            let path = path_field(file["filename"].as_str()?);
            Some(format!(
                "if=pflash,format={},{options},file={path}",
                file["format"].as_str()?
            ))
        };
        Some(vec![
            drive("executable", "readonly=on,snapshot=off")?,
            drive("nvram-template", "snapshot=on")?,
        ])
    })
}
