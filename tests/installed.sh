#!/bin/sh
# Tries an installed binary in folders of its own: it boots a guest, and shares a Cargo build.
set -eu
graph=$1 work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export GRAPH_CACHE_DIR="$work/cache" GRAPH_REMOTE=off
for checkout in first second; do
    cp -r docs/examples/cargo-workspace "$work/$checkout"
done
"$graph" -C "$work/first" build
"$graph" -C "$work/second" build --json | grep '"executed":0,'

mkdir "$work/guest"
cat >"$work/guest/graph.kdl" <<'KDL'
test "boot" {
    qemu arch="riscv64" kernel="/usr/lib/u-boot/qemu-riscv64_smode/u-boot.bin"
    timeout "2m"
    script { expect "U-Boot 20"; }
}
KDL
"$graph" -C "$work/guest" test
