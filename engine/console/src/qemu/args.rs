//! What a list of QEMU's arguments says.

/// The values given to any of these options, whose names have no dashes here.
pub(super) fn values<'a>(args: &'a [String], options: &[&str]) -> Vec<&'a str> {
    args.windows(2)
        .filter(|pair| is_one_of(&pair[0], options))
        .map(|pair| pair[1].as_str())
        .collect()
}

pub(super) fn has(args: &[String], options: &[&str]) -> bool {
    args.iter().any(|arg| is_one_of(arg, options))
}

fn is_one_of(arg: &str, options: &[&str]) -> bool {
    arg.starts_with('-') && options.contains(&arg.trim_start_matches('-'))
}

/// The fields of `a=1,b=2`, where a doubled comma is a comma.
fn fields(value: &str) -> Vec<String> {
    (value.replace(",,", "\0").split(','))
        .map(|field| field.replace('\0', ","))
        .collect()
}

/// The files that QEMU will read.
pub(crate) fn files(args: &[String]) -> Vec<String> {
    const WHOLE: &[&str] = &[
        "kernel", "initrd", "dtb", "bios", "pflash", "hda", "hdb", "hdc", "hdd", "cdrom", "fda",
        "sd",
    ];
    let whole = values(args, WHOLE).into_iter().map(str::to_owned);
    let inner = values(args, &["drive", "blockdev", "device", "fw_cfg"])
        .into_iter()
        .flat_map(fields)
        .filter_map(|field| {
            let (key, value) = field.split_once('=')?;
            matches!(key, "file" | "filename" | "file.filename").then(|| value.to_owned())
        });
    // In `-blockdev`, `file=` names another node.
    let nodes: Vec<String> = (values(args, &["blockdev"]).into_iter().flat_map(fields))
        .filter_map(|field| Some(field.strip_prefix("node-name=")?.to_owned()))
        .collect();
    let has_protocol = |name: &str| name.split('/').next().is_some_and(|top| top.contains(':'));
    whole
        .chain(inner)
        .filter(|name| !matches!(name.as_str(), "" | "none" | "default"))
        .filter(|name| !has_protocol(name) && !nodes.contains(name))
        .collect()
}

/// The ports on the host that QEMU will listen on.
pub(super) fn fixed_ports(args: &[String]) -> Vec<u16> {
    let forwards = (values(args, &["netdev", "nic", "net"])
        .into_iter()
        .flat_map(fields))
    .filter_map(|field| {
        Some(
            field
                .strip_prefix("hostfwd=")?
                .split_once('-')?
                .0
                .to_owned(),
        )
    });
    let servers = values(args, &["gdb", "monitor", "qmp", "serial"])
        .into_iter()
        .filter_map(|value| {
            let address = value.split(',').next()?;
            (address.starts_with("tcp:") || address.starts_with("telnet:"))
                .then(|| address.to_owned())
        });
    let displays = values(args, &["vnc"]).into_iter().filter_map(|value| {
        let number: u16 = value.split(',').next()?.rsplit_once(':')?.1.parse().ok()?;
        number.checked_add(5900)
    });
    (forwards.chain(servers))
        .filter_map(|address| address.rsplit(':').next()?.parse().ok())
        .chain(displays)
        .chain(has(args, &["s"]).then_some(1234))
        .filter(|&port| port != 0)
        .collect()
}

/// A path as the value of a field. `./` keeps a colon in it from naming a protocol.
pub(super) fn path_field(path: &str) -> String {
    let prefix = if path.starts_with('/') { "" } else { "./" };
    format!("{prefix}{}", path.replace(',', ",,"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_and_ports_are_found_among_the_arguments() {
        let args = "-drive id=d,file=a,,b.img -drive file=fat:dir --dtb x.dtb -bios none -s \
            -device loader,file=/l.bin -object filter-dump,file=out.pcap -gdb tcp::9000 -vnc :1 \
            -netdev user,hostfwd=tcp::2222-:22,hostfwd=udp:127.0.0.1:53-:53,hostfwd=tcp::0-:80";
        let args: Vec<String> = args.split(' ').map(str::to_owned).collect();
        assert_eq!(files(&args), ["x.dtb", "a,b.img", "/l.bin"]);
        assert_eq!(fixed_ports(&args), [2222, 53, 9000, 5901, 1234]);
    }
}
