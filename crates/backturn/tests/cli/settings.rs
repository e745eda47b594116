//! Sizes and ages in the settings files.

use crate::{prune::age, sandbox::Sandbox};

#[test]
fn a_size_without_a_unit_is_refused_before_anything_is_pruned() {
    let sandbox = Sandbox::new("echo 0 > a");
    sandbox.turn("echo 1 > a");
    sandbox.turn("echo 2 > a");
    sandbox.run("config set retention.max_size 5").expect(1).says("5 bytes").says("GiB");
    sandbox.sh("echo 'retention.max_size = 5' > ../data/config.toml");
    sandbox.run("prune").expect(1).says("retention.max_size").says("5 bytes").says("GiB");

    sandbox.ok("config set retention.max_size 5 gigabytes");
    assert_eq!(sandbox.json("config get retention.max_size")["value"], 5_000_000_000_u64);
    assert_eq!(sandbox.ok("show 1 a"), "1\n");
}

#[test]
fn an_age_in_months_is_kept_to() {
    let sandbox = Sandbox::new("echo 0 > a; backturn config set retention.max_age 3 months");
    sandbox.turn_in("--session old", "echo 1 > a");
    sandbox.turn_in("--session old", "echo 2 > a");
    age(&sandbox, 89);
    sandbox.turn_in("--session new", "echo 3 > a");
    sandbox.ok("prune");
    assert_eq!(sandbox.ok("show old/1 a"), "1\n");
    age(&sandbox, 2);
    sandbox.ok("prune");
    sandbox.run("show old/1 a").expect(1).says("expired");
}

#[test]
fn a_hook_keeps_the_settings_that_follow_a_bad_value() {
    let sandbox = Sandbox::new(
        "mkdir ../data; printf 'retention.max_size = 5\nstore.path = \"/elsewhere\"\n' > ../data/config.toml",
    );
    let env = backturn_core::Environment::isolated(sandbox.beside("data"));
    let workspace =
        backturn_core::Workspace::open(&env.skipping_broken_settings(), &sandbox.project).unwrap();
    assert_eq!(workspace.settings().text("store.path"), Some("/elsewhere"));
}
