//! One prompt, tried in forks from the middle of a session.

use serde_json::Value;

use super::rig::Rig;
use crate::sandbox::{columns, outcome};

for_each_agent!(a_prompt_is_tried_in_a_fork_with_the_conversation);

fn a_prompt_is_tried_in_a_fork_with_the_conversation(agent: &'static str) {
    let mut rig = Rig::new(agent, "");
    rig.sandbox.variables.push(("GEMINI_CLI_TRUST_WORKSPACE", "true".to_owned()));
    let sandbox = &rig.sandbox;
    rig.prompt(&Value::Null, "T1 {write a.txt one}");
    rig.prompt(&rig.newest(), "T2");
    let words: &[&str] = match agent {
        "codex" => &["exec"],
        "opencode" | "kilo" => &["run"],
        _ => &[rig.options(), &["-p"]].concat(),
    };
    for (number, point, name, earlier) in [(1, "1", "T5", ""), (2, "now", "T6", " T2 DONE-T2")] {
        let mut command =
            sandbox.backturn(&format!("fork {point} --count 1 --conversation -- {agent}"));
        outcome(command.args(words).arg(format!("{name} {{sh touch tried.txt}}")), b"").expect(0);
        assert_eq!(rig.heard(name), format!("T1 call result DONE-T1{earlier} {name} call result"));
        assert!(sandbox.has(&format!("../project-fork-{number}/tried.txt")));
        let calls = rig.model.heard_with(name);
        assert!(
            calls.iter().any(|(_, text)| text.contains(&format!("project-fork-{number}/a.txt")))
        );
    }
    assert!(!sandbox.has("tried.txt"));
    assert_eq!(columns(&sandbox.json("log")["turns"], "turn"), "1, 2");
    sandbox.run("compare").expect(0).says("DONE-T5").says("DONE-T6");
    sandbox.ok("adopt 1 --yes");
    assert!(sandbox.has("tried.txt"));
}
