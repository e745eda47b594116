//! Prints the public API in a file of rustdoc's JSON, one item a line.

use std::{collections::BTreeSet, error::Error};

use regex_lite::Regex;

fn main() -> Result<(), Box<dyn Error>> {
    let json_file = std::env::args_os().nth(1).ok_or("name a file of rustdoc's JSON")?;
    let api = public_api::Builder::from_rustdoc_json(json_file).omit_blanket_impls(true).build()?;

    // rustdoc names a type of another crate by the private module that defines it. Both libraries
    // export everything from their roots, so the name alone is the public path.
    let private_modules = Regex::new(r"\b(backturn_[a-z]+::)(?:[a-z_0-9]+::)+([A-Z])")?;
    // These modules are declared to be no part of the stable API.
    let unstable = Regex::new(r"\bbackturn_[a-z]+::(internal|fuzz)\b")?;
    // These traits cannot be named on a stable toolchain.
    let unnameable = Regex::new(r"^impl.* core::marker::(Freeze|Structural\w+|UnsafeUnpin) for ")?;

    let mut lines = BTreeSet::new();
    for item in api.items() {
        // To a user, a tuple struct with one private field is like any struct with private fields.
        let line = item.to_string().trim_end_matches("(_)").to_owned();
        if !unstable.is_match(&line) && !unnameable.is_match(&line) {
            lines.insert(private_modules.replace_all(&line, "$1$2").into_owned());
        }
    }
    for line in lines {
        println!("{line}");
    }
    Ok(())
}
