//! Reads a target's consoles and its `fail-on`.

use super::steps;
use super::{Console, Device, FailOn, Match, Qemu, Serial, Session};
use crate::reader::Reader;
use crate::value::Value;
use crate::{Diagnostic, Kind, Span, Text};

pub(crate) fn lower(target: &mut Reader<'_>, kind: Kind) -> Option<Session> {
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
    let mut consoles: Vec<Console> = Vec::new();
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
        consoles.push(Console { name, device });
        spans.push(node.span());
    }
    check_links(target, &consoles, &spans);
    let fail_on = guards.into_iter().flat_map(|mut node| {
        let on = node.prop("on").and_then(|on| console_index(&on, &consoles));
        let texts = node
            .rest()
            .into_iter()
            .flat_map(|text| text.words())
            .map(Match::Text)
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
        secret_env: Vec::new(),
    })
}

pub(super) fn console_index(on: &Value<'_>, consoles: &[Console]) -> Option<usize> {
    let names: Vec<_> = consoles
        .iter()
        .map(|console| console.name.as_str())
        .zip(0..)
        .collect();
    on.choice(&names)
}

/// A program and its arguments, with lists taken apart so that the first is the program alone.
pub(super) fn command(node: &mut Reader<'_>) -> Vec<Text> {
    node.args("a program")
        .iter()
        .flat_map(Value::words)
        .collect()
}

/// An empty value counts as absent, so that a template can pass on a parameter that has none.
fn text(node: &mut Reader<'_>, name: &'static str) -> Option<Text> {
    node.prop(name)?
        .text()
        .filter(|text| text.plain().as_deref() != Some(""))
}

fn flag(node: &mut Reader<'_>, name: &'static str) -> bool {
    node.prop(name)
        .and_then(|value| value.flag())
        .unwrap_or_default()
}

fn qemu(node: &mut Reader<'_>) -> Qemu {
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

fn serial(node: &mut Reader<'_>) -> Serial {
    let serial = Serial {
        device: node.optional_arg().and_then(|device| device.text()),
        baud: text(node, "baud"),
        config: text(node, "config"),
        kernel: text(node, "kernel"),
        address: text(node, "address"),
        tftp: text(node, "tftp"),
        arch: node.prop("arch").and_then(|arch| arch.string()),
    };
    if serial.device.is_none() && serial.config.is_none() {
        let error = Diagnostic::new("`serial` needs a device", node.span());
        node.error(error.help("name one, as in `serial \"/dev/ttyUSB0\"`, or give `config=`"));
    }
    serial
}

/// A link is a cable, so it has two ends.
fn check_links(target: &Reader<'_>, consoles: &[Console], spans: &[&Span]) {
    let link = |console: &Console| match &console.device {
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
