//! What a list of QEMU's arguments says.

/// The values given to any of these options, whose names have no dashes here.
pub(crate) fn values<'a>(args: &'a [String], options: &[&str]) -> Vec<&'a str> {
    args.windows(2)
        .filter(|pair| is_one_of(&pair[0], options))
        .map(|pair| pair[1].as_str())
        .collect()
}

pub(crate) fn has(args: &[String], options: &[&str]) -> bool {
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

/// The value of one of those fields.
fn field(value: &str, key: &str) -> Option<String> {
    let mut last_first = fields(value).into_iter().rev();
    last_first.find_map(|field| Some(field.strip_prefix(key)?.strip_prefix('=')?.to_owned()))
}

/// The name of the machine. `-machine accel=kvm` sets an option and names none.
pub(crate) fn machine(args: &[String]) -> Option<String> {
    let mut last_first = values(args, &["machine", "M"]).into_iter().rev();
    last_first.find_map(|value| {
        let first = fields(value).swap_remove(0);
        field(value, "type").or((!first.contains('=')).then_some(first))
    })
}

/// Whether a character device takes standard input and output, which only one can.
pub(crate) fn uses_stdio(args: &[String]) -> bool {
    const DEVICES: &[&str] = &[
        "chardev", "debugcon", "gdb", "monitor", "parallel", "qmp", "serial",
    ];
    let mut all = values(args, DEVICES).into_iter().flat_map(fields);
    all.any(|field| matches!(&*field, "stdio" | "mon:stdio" | "backend=stdio"))
}

/// Whether they say what a reset does.
pub(crate) fn decides_on_resets(args: &[String]) -> bool {
    let actions = values(args, &["action"]);
    has(args, &["no-reboot"]) || actions.iter().any(|it| it.contains("reboot="))
}

/// A `-blockdev` that can change its file, since `-snapshot` covers only `-drive`.
pub(crate) fn writable_blockdev(args: &[String]) -> Option<&str> {
    values(args, &["blockdev"]).into_iter().find(|block| {
        let is_read_only = match serde_json::from_str::<serde_json::Value>(block) {
            Ok(json) => json["read-only"] == true,
            Err(_) => matches!(
                field(block, "read-only").as_deref(),
                Some("on" | "true" | "y" | "yes")
            ),
        };
        block.contains("filename") && !is_read_only
    })
}

/// The files that QEMU will read.
pub(crate) fn files(args: &[String]) -> Vec<String> {
    const WHOLE: &[&str] = &[
        "kernel",
        "dtb",
        "bios",
        "pflash",
        "hda",
        "hdb",
        "hdc",
        "hdd",
        "cdrom",
        "fda",
        "fdb",
        "sd",
        "mtdblock",
        "readconfig",
    ];
    let whole = values(args, WHOLE).into_iter().map(str::to_owned);
    // A multiboot kernel takes a list of modules, each a file and its arguments.
    let initrds = values(args, &["initrd"]).into_iter().flat_map(|value| {
        let file = |module: String| module.split(' ').next().map(str::to_owned);
        match value.contains(',') {
            true => fields(value).into_iter().filter_map(file).collect(),
            false => vec![value.to_owned()],
        }
    });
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
        .chain(initrds)
        .chain(inner)
        .filter(|name| !matches!(name.as_str(), "" | "none" | "default"))
        .filter(|name| !has_protocol(name) && !nodes.contains(name))
        .collect()
}

/// The ports on the host that QEMU will listen on.
pub(crate) fn fixed_ports(args: &[String]) -> Vec<u16> {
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
    let listens = |value: &&str| {
        let mut fields = value.split(',');
        fields.any(|field| matches!(field, "server" | "server=on"))
    };
    let servers = values(args, &["monitor", "qmp", "serial"])
        .into_iter()
        .filter(listens)
        .chain(values(args, &["gdb"]))
        .filter_map(|value| {
            let address = value.split(',').next()?;
            let address = address.strip_prefix("mon:").unwrap_or(address);
            (address.starts_with("tcp:") || address.starts_with("telnet:"))
                .then(|| address.to_owned())
        });
    let chardevs = values(args, &["chardev"]).into_iter().filter(listens);
    let chardevs = chardevs.filter_map(|value| field(value, "port"));
    let displays = values(args, &["vnc"]).into_iter().filter_map(|value| {
        let number: u16 = value.split(',').next()?.rsplit_once(':')?.1.parse().ok()?;
        number.checked_add(5900)
    });
    (forwards.chain(servers).chain(chardevs))
        .filter_map(|address| address.rsplit(':').next()?.parse().ok())
        .chain(displays)
        .chain(has(args, &["s"]).then_some(1234))
        .filter(|&port| port != 0)
        .collect()
}

/// A path as the value of a field. `./` keeps a colon in it from naming a protocol.
pub(crate) fn path_field(path: &str) -> String {
    let prefix = if path.starts_with('/') { "" } else { "./" };
    format!("{prefix}{}", path.replace(',', ",,"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        shlex::split(line).unwrap()
    }

    #[test]
    fn files_and_ports_are_found_among_the_arguments() {
        let args = words(
            "-drive id=d,file=a,,b.img -drive file=fat:dir --dtb x.dtb -bios none -s \
            -device loader,file=/l.bin -object filter-dump,file=out.pcap -gdb tcp::9000 -vnc :1 \
            -netdev user,hostfwd=tcp::2222-:22,hostfwd=udp:127.0.0.1:53-:53,hostfwd=tcp::0-:80 \
            -initrd 'm1 quiet,m2' -serial tcp::7 -serial mon:telnet::8,server=on \
            -chardev socket,id=c,port=9,server=on -chardev socket,id=e,port=10",
        );
        assert_eq!(files(&args), ["x.dtb", "m1", "m2", "a,b.img", "/l.bin"]);
        assert_eq!(fixed_ports(&args), [2222, 53, 8, 9000, 9, 5901, 1234]);
    }

    #[test]
    fn a_word_counts_only_where_qemu_would_read_it() {
        assert!(uses_stdio(&words("-chardev stdio,id=c")));
        assert!(!uses_stdio(&words(
            "-append init=/test-stdio -serial file:stdio.log"
        )));
        assert_eq!(
            machine(&words("-M usb=on,type=pc -M accel=tcg")).unwrap(),
            "pc"
        );
        for (block, is_writable) in [
            ("file,filename=d,auto-read-only=on", true),
            ("file,filename=read-only=on", true),
            ("file,filename=d,auto-read-only=off,read-only=on", false),
            (r#"'{"filename": "d", "auto-read-only": true}'"#, true),
            (r#"'{"filename": "d", "read-only": true}'"#, false),
        ] {
            let args = words(&format!("-blockdev {block}"));
            assert_eq!(writable_blockdev(&args).is_some(), is_writable, "{block}");
        }
    }

    #[test]
    fn any_path_comes_back_from_its_field() {
        let pieces = [",", ",,", ":", "=", "file=", " ", "/", "a", "字"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let path: String = (0..random.usize(1..6))
                .filter_map(|_| random.choice(pieces))
                .collect();
            let args = ["-drive".into(), format!("file={},id=d", path_field(&path))];
            let [file] = &files(&args)[..] else {
                panic!("{args:?}")
            };
            assert_eq!(file.strip_prefix("./").unwrap_or(file), path);
        }
    }
}
