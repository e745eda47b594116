//! The web page, on a long history and on a large diff. `page.js` drives the browser.

use std::fs;

use anyhow::Result;

use crate::{
    report::{Target, Times, amount, compare},
    tree::{Lab, Tree, run},
};

/// Records `turns` turns that each rewrite a file of `lines` lines.
fn record<'a>(lab: &'a Lab, turns: usize, lines: usize) -> Result<Tree<'a>> {
    let tree = lab.empty(&format!("page-{turns}"))?;
    for turn in 1..=turns {
        let line = |number| format!("const value{number} = compute({turn}, \"text\");\n");
        run(&mut tree.backturn(&format!("turn begin -m turn-{turn}")))?;
        fs::write(tree.root.join("main.js"), (0..lines).map(line).collect::<String>())?;
        run(&mut tree.backturn("turn end"))?;
    }
    run(&mut tree.backturn("tidy"))?;
    Ok(tree)
}

/// The times of the first view, and those of the slowest click.
fn browse(lab: &Lab, turns: usize, lines: usize) -> Result<[Times; 2]> {
    let tree = record(lab, turns, lines)?;
    let mut node = tree.command("node", "");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/page.js")).arg(&lab.backturn);
    let printed = run(node.arg(lab.rounds.div_ceil(15).to_string()))?;
    let mut times: serde_json::Value = serde_json::from_str(&printed)?;
    let mut take = |name: &str| serde_json::from_value(times[name].take()).map(Times::from_rounds);
    Ok([take("first_view")?, take("slowest_click")?])
}

pub fn measure(lab: &Lab) -> Result<()> {
    let small = browse(lab, 100, 100)?;
    let cases = [("10,000 turns", 10_000, 100), ("a diff of 100,000 lines", 3, 50_000)];
    for (case, turns, lines) in cases {
        let large = browse(lab, turns, lines)?;
        let rows =
            [("The page's first view", 1000.0), ("Its slowest click, on the main thread", 100.0)];
        for (((work, limit), large), small) in rows.into_iter().zip(&large).zip(&small) {
            compare(
                &format!("{work}, with {case}"),
                large,
                ("100 small turns", small),
                Target::None,
            );
            amount("The same", large.median(), "ms", (limit, ""));
        }
    }
    Ok(())
}
