//! Reads a target's consoles and its `fail-on`.

use super::steps;
use super::values::{command, console_index};
use super::{ConsoleSpec, Device, FailOn, PatternSpec, Qemu, Serial, SerialAddress, Session};
use crate::reader::NodeReader;
use crate::{Diagnostic, Kind, Span, Text};

pub(crate) fn lower(target: &mut NodeReader<'_>, kind: Kind) -> Option<Session> {
    let nodes = target.children(&["qemu", "pty", "serial"]);
    let script = target.child("script");
    let guards = target.children(&["fail-on"]);
    if nodes.is_empty() {
        for stray in script.into_iter().chain(guards) {
            let error =
                Diagnostic::new(format!("`{}` needs a console", stray.name()), stray.span());
            stray.error(error.help("add `qemu`, `pty` or `serial` to this target"));
            stray.skip();
        }
        return None;
    }
    let mut consoles: Vec<ConsoleSpec> = Vec::new();
    let mut spans: Vec<&Span> = Vec::new();
    for mut node in nodes {
        let name = node.prop("name").and_then(|name| name.string());
        let name = name.unwrap_or_else(|| node.name().to_owned());
        let device = match node.name() {
            "qemu" => Device::Qemu(Box::new(qemu(&mut node))),
            "pty" => Device::Pty(command(&mut node)),
            _ => Device::Serial(Box::new(serial(&mut node))),
        };
        if let Some(first) = consoles.iter().position(|console| console.name == name) {
            let error = Diagnostic::new(format!("two consoles are named `{name}`"), node.span());
            node.error(
                error
                    .related(spans[first], "the first")
                    .help("give each its own `name=`"),
            );
        }
        let ends_itself = !matches!(device, Device::Serial(_)) || device.config().is_some();
        if script.is_none() && kind != Kind::Task && !ends_itself {
            let error =
                Diagnostic::new("nothing says when this serial line has passed", node.span());
            node.error(error.help("add a `script` with an `expect`"));
        }
        let ignored_keys = match device {
            Device::Pty(_) => Vec::new(),
            _ => ignored_keys(&mut node, device.config().is_some()),
        };
        consoles.push(ConsoleSpec {
            name,
            device,
            ignored_keys,
        });
        spans.push(node.span());
    }
    check_links(target, &consoles, &spans);
    let fail_on = guards.into_iter().flat_map(|mut node| {
        let on = node.prop("on").and_then(|on| console_index(&on, &consoles));
        let texts = node
            .rest()
            .into_iter()
            .flat_map(|text| text.words())
            .map(PatternSpec::Text)
            .collect();
        let patterns = steps::patterns(&mut node, texts).0;
        patterns
            .into_iter()
            .map(move |pattern| FailOn { pattern, on })
    });
    Some(Session {
        fail_on: fail_on.collect(),
        script: script.map(|mut node| steps::script(&mut node, &consoles)),
        consoles,
        ..Session::default()
    })
}

/// An empty value counts as absent, so that a template can pass on a parameter that has none.
fn text(node: &mut NodeReader<'_>, name: &'static str) -> Option<Text> {
    node.prop(name)?
        .text()
        .filter(|text| text.plain().as_deref() != Some(""))
}

fn flag(node: &mut NodeReader<'_>, name: &'static str) -> bool {
    node.prop(name)
        .and_then(|value| value.flag())
        .unwrap_or_default()
}

fn qemu(node: &mut NodeReader<'_>) -> Qemu {
    let arch = node.required_prop("arch").and_then(|arch| arch.spanned());
    let (arch, span) = arch.map(|arch| (arch.value, arch.span)).unwrap_or_default();
    let program = text(node, "program").unwrap_or_else(|| Text {
        span,
        ..Text::literal(format!("qemu-system-{arch}"))
    });
    let mut forwards = Vec::new();
    for mut forward in node.children(&["forward"]) {
        for (name, port) in forward.props() {
            forwards.extend(port.integer().map(|port| (name.value, port)));
        }
    }
    let qemu = Qemu {
        arch,
        program,
        kernel: text(node, "kernel"),
        bios: text(node, "bios"),
        initrd: text(node, "initrd"),
        disk: text(node, "disk"),
        config: text(node, "config"),
        append: text(node, "append"),
        memory: text(node, "memory"),
        cpus: text(node, "cpus"),
        accel: node
            .prop("accel")
            .and_then(|accel| accel.choice(&[("tcg", "tcg"), ("kvm", "kvm")]))
            .map(str::to_owned),
        deterministic: flag(node, "deterministic"),
        uefi: flag(node, "uefi"),
        flat: flag(node, "flat"),
        link: node.prop("link").and_then(|link| link.string()),
        forwards,
        args: (node.children(&["args"]).iter_mut())
            .flat_map(|args| args.texts("arguments for QEMU"))
            .collect(),
    };
    if qemu.deterministic && qemu.accel.as_deref() == Some("kvm") {
        let error = Diagnostic::new("a guest under KVM cannot be deterministic", node.span());
        node.error(error.help("remove `accel=` or `deterministic=`"));
    }
    qemu
}

fn serial(node: &mut NodeReader<'_>) -> Serial {
    let serial = Serial {
        device: node.optional_arg().and_then(|device| device.text()),
        baud: text(node, "baud"),
        config: text(node, "config"),
        kernel: text(node, "kernel"),
        address: text(node, "address"),
        tftp: text(node, "tftp"),
        tftp_interface: text(node, "tftp-interface"),
        stop_autoboot: text(node, "stop-autoboot"),
        arch: node.prop("arch").and_then(|arch| arch.string()),
    };
    if let Some(device) = &serial.device
        && let Some(Err(message)) = device.plain().map(|it| SerialAddress::parse(&it))
    {
        node.error(Diagnostic::new(message, &device.span));
    }
    let for_loading = serial
        .tftp_interface
        .as_ref()
        .or(serial.stop_autoboot.as_ref());
    if let Some(setting) = for_loading.filter(|_| serial.kernel.is_none()) {
        let error = Diagnostic::new("this is for loading a kernel", &setting.span);
        node.error(error.help("add `kernel=`"));
    }
    if serial.device.is_none() && serial.config.is_none() {
        let error = Diagnostic::new("`serial` needs a device", node.span());
        node.error(error.help("name one, as in `serial \"/dev/ttyUSB0\"`, or give `config=`"));
    }
    serial
}

fn ignored_keys(console: &mut NodeReader<'_>, has_run_file: bool) -> Vec<String> {
    let mut keys = Vec::new();
    for mut node in console.children(&["ignore"]) {
        let names = node.args("a key of the run file");
        keys.extend(names.iter().flat_map(|it| it.strings()).map(|it| it.value));
        if !has_run_file {
            let error = Diagnostic::new("`ignore` is for the keys of a run file", node.span());
            node.error(error.help("add `config=`"));
        }
    }
    keys
}

/// A link is a cable, so it has two ends.
fn check_links(target: &NodeReader<'_>, consoles: &[ConsoleSpec], spans: &[&Span]) {
    let link = |console: &ConsoleSpec| match &console.device {
        Device::Qemu(qemu) => qemu.link.clone(),
        _ => None,
    };
    let links: Vec<Option<String>> = consoles.iter().map(link).collect();
    for (name, span) in links.iter().zip(spans) {
        let ends = links.iter().filter(|other| *other == name).count();
        if let Some(name) = name.as_ref().filter(|_| ends != 2) {
            let error = Diagnostic::new(
                format!("the link `{name}` must join two guests, not {ends}"),
                span,
            );
            return target
                .error(error.help("give the same `link=` to exactly two `qemu` consoles"));
        }
    }
}
