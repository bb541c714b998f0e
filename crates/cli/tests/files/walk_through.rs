use crate::program;

#[test]
fn the_orders_example_prints_what_its_page_says() {
    let program = program();
    let blocks: Vec<&str> = include_str!("../../../../docs/orders.md").split("```").skip(1).step_by(2).collect();
    assert_eq!(blocks.len(), 12);
    for step in blocks.chunks(2) {
        let (script, expected) = (step[0].strip_prefix("sh\n").unwrap(), step[1].strip_prefix("text\n").unwrap());
        let printed =
            program.shell(&format!("exec 2>&1\ndatumsync() {{ \"$DATUMSYNC\" \"$@\"; }}\n{script}")).succeeds();
        if script.lines().last().unwrap().starts_with("cat ") {
            assert!(printed.ends_with(expected), "{printed}");
        }
        assert!(expected.lines().all(|line| printed.lines().any(|own| own == line)), "{printed}");
    }
    assert!(!program.path("checked.json").exists());
}
