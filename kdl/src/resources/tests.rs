use super::*;
use crate::reader::read;

#[test]
fn a_lab_is_read_whole() {
    let source = r#"
        resource "pi" {
            pools "arm" "shared"
            attrs firmware=2.10 added="2026-03-01"
            paths "/dev/ttyUSB0"
            allow "ci"
            host "ci@lab1"
            reset "power" "cycle" 3 timeout="9s"
        }
        resource "licence" slots=3
        pool "arm" { weights success=2 fatigue=0.5; }
    "#;
    let lab = read(source, lower_lab).unwrap();
    let pi = lab.resource("pi").unwrap();
    assert_eq!(pi.pools, ["arm", "shared"]);
    assert_eq!(pi.attribute("firmware"), Some("2.10"));
    assert_eq!(pi.attribute("host"), Some("ci@lab1"));
    assert!(pi.added().is_some());
    let reset = pi.reset.as_ref().unwrap();
    assert_eq!(reset.argv, ["power", "cycle", "3"]);
    assert_eq!(reset.timeout, Duration::from_secs(9));
    assert_eq!(lab.resource("licence").unwrap().slots, 3);
    let weights = lab.pools[0].weights.unwrap();
    assert_eq!(
        [weights.success, weights.fatigue, weights.age],
        [2000, 500, 0]
    );
}

#[test]
fn each_name_of_needs_is_a_request() {
    let source = r#"
        needs "pi" "licence" wait="1m"
        needs "arm" as="dut" count=2 {
            any { where "vendor" is="a"; where "firmware" min="2.9" max=3; }
            top 2 by="added"
            one-per "firmware"
        }
    "#;
    let needs = read(source, lower_needs).unwrap();
    let aliases: Vec<_> = needs.iter().map(Need::alias).collect();
    assert_eq!(aliases, ["pi", "licence", "dut"]);
    assert_eq!(needs[1].wait, Some(Duration::from_secs(60)));
    let filters: Vec<_> = needs[2]
        .filters
        .iter()
        .map(BoardFilter::to_string)
        .collect();
    let any = r#"any { where "vendor" is="a"; where "firmware" min="2.9" max="3" }"#;
    assert_eq!(filters, [any, r#"top 2 by="added""#]);
    assert_eq!(needs[2].count, Some(2));
    assert_eq!(needs[2].one_per.as_deref(), Some("firmware"));
}

#[test]
fn mistakes_are_named() {
    for (source, message) in [
        (r#"resource "../x""#, "cannot name a resource"),
        ("resource a slots=0", "0 is out of range"),
        ("resource a; pool a", "declared twice"),
        ("resource a; resource b { pools a; }", "cannot be a pool"),
        ("resource a { attrs added=March; }", "not a date"),
        ("resource a { attrs name=b; }", "own name"),
        ("resource a { reset; }", "needs a program"),
        (
            r#"resource a { host "-oProxyCommand=x"; }"#,
            "not a destination",
        ),
        (r#"resource a { host "a b"; }"#, "not a destination"),
        (r#"resource a { host "$(x)"; }"#, "not a destination"),
        (r#"resource a { host b timeout="1ms"; }"#, "out of range"),
        (
            r#"resource a { host b graph=""; }"#,
            "cannot name a program",
        ),
        ("pool a { weights age=-1; }", "out of range"),
        ("needs", "needs the name"),
        ("needs a b as=dut", "two resources are called `dut`"),
        ("needs a b count=2", "only one resource"),
        ("needs a { any; }", "can match no board"),
        ("needs a { top 1; }", "needs `by=`"),
        ("needs a { where x iz=1; }", "unknown property `iz`"),
    ] {
        let errors = read(source, |file| (lower_lab(file), lower_needs(file))).unwrap_err();
        assert!(errors[0].message.contains(message), "{source}: {errors:?}");
    }
}
