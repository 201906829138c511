//! What a list of QEMU's arguments says.

/// The values given to any of these options, whose names have no dashes here.
pub(crate) fn values<'a>(args: &'a [String], options: &[&str]) -> Vec<&'a str> {
    args.windows(2)
        .filter(|pair| is_one_of(&pair[0], options))
        .map(|pair| pair[1].as_str())
        .collect()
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
