//! A console script on a board that is plugged into another host.

use super::Hosts;
use crate::console::cable::{Cable, TerminalServer};

#[test]
fn a_script_talks_to_the_board_and_fails_when_it_drops() {
    for scheme in ["", "rfc2217"] {
        let cable = Cable::new();
        cable.print("panic from the last run\r\n");
        let server = (!scheme.is_empty()).then(|| TerminalServer::new(scheme, &cable.device));
        let line = (server.as_ref()).map_or(cable.device.to_str().unwrap(), |it| &it.address);
        let hosts = Hosts::new(
            &["one"],
            &format!("resource a {{ host one; attrs serial={line:?}; }}"),
            r#"test t {
                needs a; serial "{{a.serial}}"; fail-on "panic"; timeout "3m"
                script { send key="1"; expect "up"; send key="2"; sleep "1h"; }
            }"#,
        );
        let graph = hosts.start("test t");
        cable.hear("1");
        cable.print("up");
        cable.hear("2");
        drop((cable, server));
        let said = graph.exits(1);
        assert!(said.contains("serial was disconnected"), "{said}");
    }
}
