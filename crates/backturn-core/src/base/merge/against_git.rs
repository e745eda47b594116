//! Merges of generated programs, whose right result is known, beside `git merge-file`.
//!
//! Each side edits a model of the program, in which every function and statement keeps its
//! identity. Merging the models gives the right text, however alike the lines look.

use std::{fs, path::Path, process::Command};

use fastrand::Rng;

use super::{OnConflict, merge};

const COMMON_STATEMENTS: [&str; 5] = ["log()", "check(input)", "count += 1", "flush()", "lock()"];
const FUNCTIONS: usize = 6;
/// A statement of the base has an empty slot on each side, for a statement that is added later.
const SLOTS_PER_STATEMENT: usize = 3;

#[derive(Debug, Clone, Copy)]
enum Language {
    Braces,
    BracesOnOwnLine,
    Indented,
}

#[derive(Clone, PartialEq)]
struct Statement {
    text: String,
    is_conditional: bool,
}

#[derive(Clone, PartialEq)]
struct Function {
    /// Functions are written in this order.
    rank: u32,
    name: String,
    attribute: Option<&'static str>,
    indent: &'static str,
    slots: Vec<Option<Statement>>,
}

/// Its functions by identity. One that was deleted, or is yet to be added, is `None`.
type Program = Vec<Option<Function>>;

fn render(program: &Program, language: Language) -> String {
    let mut functions: Vec<&Function> = program.iter().flatten().collect();
    functions.sort_by_key(|function| function.rank);
    let block = |indent: &str, header: &str, body: &str| match language {
        Language::Braces => format!("{indent}{header} {{\n{body}{indent}}}\n"),
        Language::BracesOnOwnLine => format!("{indent}{header}\n{indent}{{\n{body}{indent}}}\n"),
        Language::Indented => format!("{indent}{header}:\n{body}"),
    };
    let mut texts = Vec::new();
    for Function { name, attribute, indent, slots, .. } in functions {
        let mut body = String::new();
        for Statement { text, is_conditional } in slots.iter().flatten() {
            if *is_conditional {
                body += &block(indent, "if ready", &format!("{indent}{indent}{text}\n"));
            } else {
                body += &format!("{indent}{text}\n");
            }
        }
        body += &format!("{indent}return ok\n");
        let definition = block("", &format!("fn {name}()"), &body);
        texts.push(format!("{}{definition}", attribute.unwrap_or_default()));
    }
    texts.join("\n")
}

struct Generator(Rng);

impl Generator {
    fn unique_statement(&mut self) -> Statement {
        Statement { text: format!("call_{}()", self.0.u32(..)), is_conditional: false }
    }

    fn statement(&mut self) -> Statement {
        let mut statement = self.unique_statement();
        if self.0.bool() {
            statement.text = COMMON_STATEMENTS[self.0.usize(..COMMON_STATEMENTS.len())].to_owned();
        }
        statement.is_conditional = self.0.u8(..6) == 0;
        statement
    }

    fn name(&mut self) -> String {
        format!("name_{}", self.0.u32(..))
    }

    fn function(&mut self) -> Function {
        let mut slots = Vec::new();
        for _ in 0..self.0.usize(1..6) {
            slots.extend([None, Some(self.statement()), None]);
        }
        let attribute = (self.0.u8(..4) == 0).then_some("@cached\n");
        Function { rank: self.0.u32(..), name: self.name(), attribute, indent: "    ", slots }
    }

    /// It has room for one new function from each side.
    fn program(&mut self) -> Program {
        (0..FUNCTIONS + 2).map(|index| (index < FUNCTIONS).then(|| self.function())).collect()
    }

    fn edit_lines(&mut self, program: &mut Program, base: &Program) {
        let index = self.0.usize(..FUNCTIONS);
        let (Some(mut function), Some(original)) = (program[index].clone(), &base[index]) else {
            return;
        };
        let slot = self.0.usize(..function.slots.len());
        match self.0.u8(..10) {
            0 => function.attribute = function.attribute.xor(Some("@cached\n")),
            1..4 => function.slots[slot - slot % SLOTS_PER_STATEMENT + 1] = None,
            _ => function.slots[slot] = Some(self.statement()),
        }
        // No text can tell a deletion with an insertion from a replacement.
        let slots = || original.slots.iter().zip(&function.slots);
        let deletes = slots().any(|(old, new)| old.is_some() && new.is_none());
        let inserts = slots().any(|(old, new)| old.is_none() && new.is_some());
        if !(deletes && inserts) {
            program[index] = Some(function);
        }
    }

    /// Moves, swaps, deletes, copies, adds, renames or reformats a function.
    fn restructure(&mut self, program: &mut Program, spare: usize) {
        let index = self.0.usize(..FUNCTIONS);
        let Some(mut function) = program[index].take() else { return };
        match self.0.u8(..8) {
            0 => function.rank = self.0.u32(..),
            1 => {
                if let Some(other) = &mut program[self.0.usize(..FUNCTIONS)] {
                    std::mem::swap(&mut function.rank, &mut other.rank);
                }
            }
            2 | 3 => {
                // No text can tell a copy whose original is deleted from a rename.
                program[spare].take_if(|copy| copy.rank.abs_diff(function.rank) == 1);
                return;
            }
            4 => {
                let rank = function.rank.wrapping_add(if self.0.bool() { 1 } else { u32::MAX });
                program[spare] = Some(Function { rank, name: self.name(), ..function.clone() });
            }
            5 => program[spare] = Some(self.function()),
            6 => function.name = self.name(),
            _ => function.indent = "\t",
        }
        program[index] = Some(function);
    }
}

/// `None` if both sides changed the value, each in its own way.
fn merge_values<T: Clone + PartialEq>(base: &T, ours: &T, theirs: &T) -> Option<T> {
    if ours == base {
        Some(theirs.clone())
    } else {
        (theirs == base || theirs == ours).then(|| ours.clone())
    }
}

/// `None` if only a conflict is right.
fn merge_programs(base: &Program, ours: &Program, theirs: &Program) -> Option<Program> {
    let merge_function = |index: usize| match (&base[index], &ours[index], &theirs[index]) {
        (Some(base), Some(ours), Some(theirs)) => {
            let slots = (0..base.slots.len()).map(|slot| {
                merge_values(&base.slots[slot], &ours.slots[slot], &theirs.slots[slot])
            });
            Some(Some(Function {
                rank: merge_values(&base.rank, &ours.rank, &theirs.rank)?,
                name: merge_values(&base.name, &ours.name, &theirs.name)?,
                attribute: merge_values(&base.attribute, &ours.attribute, &theirs.attribute)?,
                indent: merge_values(&base.indent, &ours.indent, &theirs.indent)?,
                slots: slots.collect::<Option<_>>()?,
            }))
        }
        // A change to a function that was deleted may go with the function, and nowhere else.
        (Some(_), _, _) => Some(None),
        (None, ours, theirs) => merge_values(&None, ours, theirs),
    };
    (0..base.len()).map(merge_function).collect()
}

/// Whether both sides remove a line from one run of equal lines. No text can tell whether they
/// meant the same line.
fn remove_twin_lines(base: &Program, ours: &Program, theirs: &Program) -> bool {
    (0..FUNCTIONS).any(|index| {
        let (Some(base), Some(ours), Some(theirs)) = (&base[index], &ours[index], &theirs[index])
        else {
            return false;
        };
        let filled: Vec<usize> =
            (0..base.slots.len()).filter(|&slot| base.slots[slot].is_some()).collect();
        filled.chunk_by(|&one, &next| base.slots[one] == base.slots[next]).any(|run| {
            let changes =
                |side: &Function| run.iter().any(|&slot| side.slots[slot] != base.slots[slot]);
            run.len() > 1 && changes(ours) && changes(theirs)
        })
    })
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Verdict {
    Right,
    Conflict,
    Wrong,
}

struct Case {
    base: String,
    ours: String,
    theirs: String,
    right: Option<String>,
}

impl Case {
    fn new(rng: &mut Rng, base: &Program, ours: &Program, theirs: &Program) -> Self {
        let languages = [Language::Braces, Language::BracesOnOwnLine, Language::Indented];
        let language = languages[rng.usize(..languages.len())];
        Self {
            base: render(base, language),
            ours: render(ours, language),
            theirs: render(theirs, language),
            right: merge_programs(base, ours, theirs).map(|merged| render(&merged, language)),
        }
    }

    fn judge(&self, is_clean: bool, content: &[u8]) -> Verdict {
        if !is_clean {
            Verdict::Conflict
        } else if self.right.as_ref().is_some_and(|right| right.as_bytes() == content) {
            Verdict::Right
        } else {
            Verdict::Wrong
        }
    }

    fn by_backturn(&self) -> Verdict {
        let [base, ours, theirs] = [&self.base, &self.ours, &self.theirs].map(String::as_bytes);
        let merged = merge(base, ours, theirs, OnConflict::Keep, ("", "")).unwrap();
        self.judge(merged.conflicts.is_empty(), &merged.content)
    }

    fn by_git(&self, dir: &Path) -> Verdict {
        for (name, text) in [("base", &self.base), ("ours", &self.ours), ("theirs", &self.theirs)] {
            fs::write(dir.join(name), text).unwrap();
        }
        let output = Command::new("git")
            .args(["merge-file", "-p", "ours", "base", "theirs"])
            .current_dir(dir)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .output()
            .unwrap();
        assert!(output.status.code().is_some_and(|conflicts| conflicts < 128), "{output:?}");
        self.judge(output.status.success(), &output.stdout)
    }
}

fn seeds() -> u64 {
    std::env::var("BACKTURN_TEST_SEEDS").map_or(400, |seeds| seeds.parse().unwrap())
}

fn count(verdicts: &[Verdict], wanted: Verdict) -> usize {
    verdicts.iter().filter(|verdict| **verdict == wanted).count()
}

#[test]
fn a_merge_is_never_wrong_where_git_is_right_or_refuses() {
    let dir = tempfile::tempdir().unwrap();
    let mut by_backturn = Vec::new();
    let mut by_git = Vec::new();
    let mut worse_than_git = Vec::new();
    for seed in 0..seeds() {
        let mut generator = Generator(Rng::with_seed(seed));
        let base = generator.program();
        let mut restructured = base.clone();
        let mut edited = base.clone();
        for _ in 0..generator.0.usize(1..4) {
            if generator.0.u8(..4) == 0 {
                generator.edit_lines(&mut restructured, &base);
            } else {
                generator.restructure(&mut restructured, FUNCTIONS);
            }
        }
        for _ in 0..generator.0.usize(1..3) {
            generator.edit_lines(&mut edited, &base);
        }
        if remove_twin_lines(&base, &restructured, &edited) {
            continue;
        }
        // Mostly it is the user who restructures, and sometimes the agent.
        let case = if seed % 4 == 0 {
            Case::new(&mut generator.0, &base, &edited, &restructured)
        } else {
            Case::new(&mut generator.0, &base, &restructured, &edited)
        };
        let verdict = case.by_backturn();
        let git_verdict = case.by_git(dir.path());
        if verdict == Verdict::Wrong && git_verdict != Verdict::Wrong {
            println!(
                "seed {seed}\n{}=== ours\n{}=== theirs\n{}",
                case.base, case.ours, case.theirs
            );
            worse_than_git.push(seed);
        }
        by_backturn.push(verdict);
        by_git.push(git_verdict);
    }
    for verdict in [Verdict::Right, Verdict::Conflict, Verdict::Wrong] {
        println!("{verdict:?}: {}, git {}", count(&by_backturn, verdict), count(&by_git, verdict));
    }
    assert!(worse_than_git.is_empty(), "wrong with the seeds {worse_than_git:?}");
    assert!(count(&by_backturn, Verdict::Right) * 100 >= count(&by_git, Verdict::Right) * 95);
}

#[test]
fn an_edit_on_the_very_next_line_merges_where_git_refuses() {
    let dir = tempfile::tempdir().unwrap();
    let mut by_backturn = Vec::new();
    let mut by_git = Vec::new();
    for seed in 0..seeds() / 2 {
        let mut generator = Generator(Rng::with_seed(seed));
        let mut base = generator.program();
        let body = [Some(generator.unique_statement()), None, Some(generator.unique_statement())];
        let slots = &mut base[0].as_mut().unwrap().slots;
        let start = generator.0.usize(..=slots.len());
        slots.splice(start..start, body);

        // Each side changes, deletes or inserts a line, in two different slots of those three.
        let mut chosen = [start, start + 1, start + 2];
        generator.0.shuffle(&mut chosen);
        let [ours, theirs] = [chosen[0], chosen[1]].map(|slot| {
            let mut program = base.clone();
            let slot = &mut program[0].as_mut().unwrap().slots[slot];
            *slot = (slot.is_none() || generator.0.bool()).then(|| generator.unique_statement());
            program
        });
        let case = Case::new(&mut generator.0, &base, &ours, &theirs);
        by_backturn.push(case.by_backturn());
        by_git.push(case.by_git(dir.path()));
    }
    for verdict in [Verdict::Right, Verdict::Conflict, Verdict::Wrong] {
        println!("{verdict:?}: {}, git {}", count(&by_backturn, verdict), count(&by_git, verdict));
    }
    assert_eq!(count(&by_backturn, Verdict::Right), by_backturn.len());
    assert_eq!(count(&by_git, Verdict::Conflict), by_git.len());
}
