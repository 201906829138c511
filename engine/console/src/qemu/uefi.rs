//! UEFI firmware, and a system partition for it to boot from.

use super::Guest;
use super::args::path_field;
use crate::failure::{Context, Failure, Result};
use crate::image;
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

impl Guest {
    pub(super) fn uefi_firmware(&mut self, arch: &str) -> Result<()> {
        if let Some(flash) = flash_drives(arch) {
            flash.iter().for_each(|drive| self.add(&["-drive", drive]));
        } else if arch == "riscv64" && Path::new(RISCV_U_BOOT).exists() {
            self.add(&["-kernel", RISCV_U_BOOT]);
            // It loads files beyond the 128 MB that QEMU gives by default.
            self.add_unless(&["m"], &["-m", "256M"]);
        } else {
            let package = match arch {
                "x86_64" => "ovmf".to_owned(),
                "riscv64" => "qemu-efi-riscv64 or u-boot-qemu".to_owned(),
                _ => format!("qemu-efi-{arch}"),
            };
            return Err(Failure::new(format!(
                "no UEFI firmware for {arch} is installed; install {package}, or name one with `bios=`"
            )));
        }
        Ok(())
    }

    /// Puts the kernel where firmware looks on a removable disk.
    pub(super) fn uefi_application(
        &mut self,
        arch: &str,
        kernel: &str,
        scratch: &str,
    ) -> Result<()> {
        if !image::magic(kernel, "kernel")?.starts_with(b"MZ") {
            return Err(Failure::new(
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
        fs::create_dir_all(&folder)
            .and_then(|()| fs::copy(kernel, format!("{folder}/BOOT{name}.EFI")))
            .or_cannot("make the UEFI system partition")?;
        let drive = format!(
            "if=none,id=graph-esp,format=raw,readonly=on,file=fat:{}/esp",
            path_field(scratch)
        );
        // U-Boot tries only its first disk, and counts those without PCI first.
        let bus = if arch == "riscv64" { "device" } else { "pci" };
        self.add_last(&[
            "-drive",
            &drive,
            "-device",
            &format!("virtio-blk-{bus},drive=graph-esp,bootindex=0"),
        ]);
        Ok(())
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
