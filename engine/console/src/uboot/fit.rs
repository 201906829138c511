//! A Flattened Image Tree: a kernel, its device tree and its initramfs in one file, for `bootm`.

use vm_fdt::{FdtWriter, FdtWriterResult};

pub(super) struct Fit<'a> {
    /// As QEMU names it.
    pub(super) arch: &'a str,
    pub(super) kernel: &'a [u8],
    pub(super) address: u64,
    pub(super) device_tree: Option<&'a [u8]>,
    pub(super) device_tree_address: Option<u64>,
    pub(super) initramfs: Option<&'a [u8]>,
}

impl Fit<'_> {
    pub(super) fn bytes(&self) -> FdtWriterResult<Vec<u8>> {
        let mut tree = FdtWriter::new()?;
        let root = tree.begin_node("")?;
        tree.property_string("description", "graph")?;
        tree.property_u32("timestamp", 0)?;
        tree.property_u32("#address-cells", 2)?;
        let images = tree.begin_node("images")?;
        self.image(&mut tree, "kernel", self.kernel, Some(self.address))?;
        if let Some(device_tree) = self.device_tree {
            self.image(&mut tree, "flat_dt", device_tree, self.device_tree_address)?;
        }
        if let Some(initramfs) = self.initramfs {
            // At address 0 it stays where it is. Some vendors' U-Boot wants an address all the same.
            self.image(&mut tree, "ramdisk", initramfs, Some(0))?;
        }
        tree.end_node(images)?;
        let configurations = tree.begin_node("configurations")?;
        tree.property_string("default", "boot")?;
        let boot = tree.begin_node("boot")?;
        tree.property_string("description", "graph")?;
        tree.property_string("kernel", "kernel")?;
        if self.device_tree.is_some() {
            tree.property_string("fdt", "flat_dt")?;
        }
        if self.initramfs.is_some() {
            tree.property_string("ramdisk", "ramdisk")?;
        }
        for node in [boot, configurations, root] {
            tree.end_node(node)?;
        }
        tree.finish()
    }

    fn image(
        &self,
        tree: &mut FdtWriter,
        kind: &str,
        data: &[u8],
        address: Option<u64>,
    ) -> FdtWriterResult<()> {
        let arch = match self.arch {
            "aarch64" => "arm64",
            "riscv32" | "riscv64" => "riscv",
            "loongarch64" => "loongarch",
            "i386" => "x86",
            other => other,
        };
        let node = tree.begin_node(kind)?;
        // As "linux", it is entered with the boot processor and the device tree in its registers.
        for (name, value) in [
            ("description", kind),
            ("type", kind),
            ("arch", arch),
            ("os", "linux"),
            ("compression", "none"),
        ] {
            tree.property_string(name, value)?;
        }
        tree.property("data", data)?;
        for (name, address) in ["load", "entry"].into_iter().zip(address.iter().cycle()) {
            // Old releases read one cell only.
            match u32::try_from(*address) {
                Ok(low) => tree.property_u32(name, low)?,
                Err(_) => tree.property_u64(name, *address)?,
            }
        }
        let hash = tree.begin_node("hash")?;
        tree.property_string("algo", "crc32")?;
        tree.property_u32(
            "value",
            crc::Crc::<u32>::new(&crc::CRC_32_ISO_HDLC).checksum(data),
        )?;
        tree.end_node(hash)?;
        tree.end_node(node)
    }
}
