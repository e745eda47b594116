//! Databases, and other files that a running program holds open.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Stdio},
};

use crate::sandbox::{Sandbox, columns, outcome};

const PROJECT: &str = "echo 'app.db*' > .gitignore; echo 0 > code
    sqlite3 app.db 'pragma journal_mode=wal; create table t(x)'";

/// A process that keeps a database open, as a dev server does.
struct Server(Child);

impl Server {
    fn start(sandbox: &Sandbox, database: &str) -> Self {
        let mut command = sandbox.command("sqlite3");
        Self(command.arg(database).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    fn run(&mut self, statement: &str) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{statement}; select 'done';").unwrap();
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "done"));
    }

    /// Closes the database in order, which writes its log into the main file.
    fn stop(mut self) {
        drop(self.0.stdin.take());
        assert!(self.0.wait().unwrap().success());
    }
}

/// Leaves the log beside the main file, as a crash does.
impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        self.0.wait().unwrap();
    }
}

fn rows(sandbox: &Sandbox) -> String {
    assert_eq!(sandbox.sh("sqlite3 app.db 'pragma integrity_check'"), "ok\n");
    sandbox.sh("sqlite3 app.db 'select x from t'").replace('\n', " ")
}

fn turn_with_a_visit(sandbox: &Sandbox, server: &mut Server, name: &str) {
    sandbox.sh(&format!("backturn turn begin; backturn turn step shell; echo {name} > code"));
    server.run(&format!("insert into t values('{name}')"));
    sandbox.ok("turn end");
}

#[test]
fn a_database_in_use_stays_and_the_rest_goes_back() {
    for line in ["undo -y", "restore 0 -y", "rewind 1 --code -y"] {
        let sandbox = Sandbox::in_git(PROJECT);
        let mut server = Server::start(&sandbox, "app.db");
        server.run("insert into t values('early')");
        turn_with_a_visit(&sandbox, &mut server, "visit");
        let said = sandbox.ok(line);
        assert!(
            said.contains(&format!("app.db: in use by sqlite3 (process {})", server.0.id())),
            "{said}"
        );
        assert!(!said.contains("Done"), "{said}");
        assert_eq!(
            columns(&sandbox.json("log")["turns"], "taken_back partly_taken_back"),
            "false true"
        );
        server.run("insert into t values('later')");
        drop(server);
        assert_eq!(
            (sandbox.read("code"), rows(&sandbox)),
            ("0\n".into(), "early visit later ".into())
        );
    }
}

#[test]
fn once_its_server_has_stopped_the_next_undo_takes_the_database_back() {
    let sandbox = Sandbox::in_git(PROJECT);
    let mut server = Server::start(&sandbox, "app.db");
    server.run("insert into t values('early')");
    turn_with_a_visit(&sandbox, &mut server, "one");
    turn_with_a_visit(&sandbox, &mut server, "two");
    sandbox.sh("backturn undo -y; backturn undo -y");
    assert_eq!(sandbox.read("code"), "0\n", "the open database does not bar the way back");
    sandbox.run("undo -y").expect(3).says("in use by sqlite3");
    server.stop();
    for expected in ["early one ", "early "] {
        sandbox.run("undo -y").expect(0).says("Done");
        assert_eq!(rows(&sandbox), expected);
    }
    assert_eq!(columns(&sandbox.json("log")["turns"], "taken_back"), "true, true");
}

#[test]
fn rows_written_since_are_a_conflict_for_the_whole_database() {
    for (choice, expected) in [("keep", "agent mine "), ("revert", "")] {
        let sandbox = Sandbox::in_git(PROJECT);
        sandbox.turn("sqlite3 app.db \"insert into t values('agent')\"");
        // Only the log has this row, and the main file is just as the agent left it.
        Server::start(&sandbox, "app.db").run("insert into t values('mine')");
        sandbox.run("undo -y").expect(3).says("app.db: both changed it");
        sandbox.ok(&format!("undo -y --on-conflict {choice}"));
        assert_eq!(rows(&sandbox), expected);
    }
}

#[test]
fn naming_one_file_of_a_database_takes_back_all_of_it() {
    for line in ["restore 0 app.db -y", "restore 0 app.db-wal -y", "revert 1 app.db-wal -y"] {
        let sandbox = Sandbox::in_git(PROJECT);
        Server::start(&sandbox, "app.db").run("insert into t values('early')");
        sandbox.turn("sqlite3 app.db \"insert into t values('agent')\"");
        sandbox.ok(line);
        assert_eq!(rows(&sandbox), "early ", "{line}");
    }
}

#[test]
fn side_files_are_captured_with_their_database_or_not_at_all() {
    let sandbox = Sandbox::in_git(
        "echo '*-wal' > .gitignore; sqlite3 store 'pragma journal_mode=wal; create table t(x)'",
    );
    Server::start(&sandbox, "store").run("insert into t values('only in the log')");
    sandbox.sh("backturn save -m whole; rm store*; backturn restore whole -y");
    assert_eq!(sandbox.sh("sqlite3 store 'select x from t'"), "only in the log\n");

    sandbox.sh("sqlite3 store 'insert into t values(zeroblob(100000))'; backturn config set capture.max_file_size 50KiB");
    Server::start(&sandbox, "store").run("insert into t values(1)");
    sandbox.ok("save -m large");
    sandbox.run("show large store-wal").expect(1).says("was not captured");
    sandbox.sh("sqlite3 store 'insert into t values(2)'; backturn restore large -y");
    assert_eq!(sandbox.sh("ls; sqlite3 store 'select count(*) from t'"), "store\n4\n");
}

#[test]
fn a_database_that_changes_while_it_is_read_is_read_again() {
    let sandbox = Sandbox::in_git(PROJECT);
    let mut save = sandbox.backturn("save -m first");
    outcome(save.env("BACKTURN_FAULT", "read-database:1:io"), b"").expect(0);
    sandbox.sh("rm app.db; backturn restore first -y");
    assert_eq!(rows(&sandbox), "");
}

#[test]
fn every_checkpoint_of_a_busy_database_is_sound_or_leaves_it_out() {
    for mode in ["wal", "delete"] {
        let sandbox = Sandbox::new(&format!(
            "sqlite3 app.db 'pragma journal_mode={mode}; create table t(x); create index i on t(x)'"
        ));
        sandbox.sh(
            "(echo 'pragma synchronous=off; pragma wal_autocheckpoint=20;'
              for n in $(seq 5000); do
                  test ! -e ../stop || break
                  echo \"replace into t(rowid, x) values($n % 300, randomblob(900));\"; sleep 0.001
              done) | sqlite3 app.db &
             for n in $(seq 12); do backturn save -m busy$n; done; touch ../stop; wait; backturn save -m busy13",
        );
        let mut held = 0;
        for number in 1..=13 {
            let shown = sandbox.run(&format!("show busy{number} app.db"));
            if shown.status != 0 {
                shown.expect(1).says("was not captured");
            } else {
                sandbox.ok(&format!("restore busy{number} -y"));
                assert_eq!(
                    sandbox.sh("sqlite3 app.db 'pragma integrity_check'"),
                    "ok\n",
                    "{mode} {number}"
                );
                held += 1;
            }
        }
        assert!(held > 0);
    }
}

#[test]
fn a_servers_data_folder_goes_back_whole_or_not_at_all() {
    let sandbox = Sandbox::new("mkdir db; touch db/LOCK; echo 1 | tee db/CURRENT db/table code");
    sandbox.turn("echo 2 | tee db/CURRENT db/table code");
    sandbox.sh("exec 9>> db/LOCK; backturn undo -y 9>&- | grep 'db: in use'");
    assert_eq!(sandbox.sh("cat code db/*"), "1\n2\n2\n");
    sandbox.ok("undo -y");
    assert_eq!(sandbox.sh("cat code db/*"), "1\n1\n1\n");
}

#[test]
fn a_file_that_is_open_for_writing_stays_and_loses_no_line() {
    let sandbox = Sandbox::new("echo 0 | tee out code");
    sandbox.turn("echo agent | tee -a out code; mkdir new; echo agent > new/out");
    let said = sandbox.sh("exec 8>> out 9>> new/out; echo busy >&8; backturn undo -y 8>&- 9>&-; echo later >&8; echo later >&9");
    assert!(said.contains("out: in use by sh"), "{said}");
    assert_eq!(
        sandbox.sh("cat code out new/out").replace('\n', " "),
        "0 0 agent busy later agent later "
    );
}

#[test]
fn a_file_that_is_only_read_goes_back() {
    let sandbox = Sandbox::new("echo 0 > a");
    sandbox.turn("echo 1 > a");
    assert_eq!(sandbox.sh("exec 9< a; backturn undo -y > /dev/null; cat a"), "0\n");
}
