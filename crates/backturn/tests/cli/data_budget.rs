//! Which ignored files are data, and how much of that is captured.

use crate::sandbox::{Sandbox, columns};

const OVER: &str = "over the budget";

fn left_out(sandbox: &Sandbox) -> String {
    columns(&sandbox.json("status --all")["left_out"], "path reason")
}

/// A project that ignores all but its manifests. Each word of `files` is made, with its folders.
fn built(manifests: &str, files: &str) -> Sandbox {
    Sandbox::new(&format!(
        "git init -q; touch {manifests}; git add -A; echo '*' > .git/info/exclude
         for file in {files}; do mkdir -p $(dirname $file); echo x > $file; done"
    ))
}

/// The ignored files that a checkpoint holds.
fn captured(sandbox: &Sandbox) -> String {
    let id = sandbox.json("save")["id"].as_str().unwrap().to_owned();
    let files = sandbox.sh(&format!(
        "git ls-files > ../tracked
         git --git-dir ../data/stores/* ls-tree -r --name-only {id} | grep -vxFf ../tracked || true"
    ));
    files.trim().replace('\n', " ")
}

#[test]
fn what_real_toolchains_leave_behind_is_not_data() {
    let projects = [
        (
            "package.json",
            "node_modules/next/a.js .next/BUILD_ID next-env.d.ts tsconfig.tsbuildinfo out/index.html \
             out/404.html out/_next/static/chunks/main.js dist/a.js dist/a.d.ts dist/a.js.map \
             coverage/lcov.info coverage/lcov-report/index.html coverage/tmp/coverage-1.json",
        ),
        (
            "pyproject.toml",
            ".venv/pyvenv.cfg .venv/bin/pip .coverage coverage.xml htmlcov/index.html \
             .pytest_cache/README.md build/lib/demo/__init__.py dist/demo-1.tar.gz \
             dist/demo-1-py3-none-any.whl src/demo.egg-info/PKG-INFO tests/__pycache__/a.pyc",
        ),
        ("Cargo.toml", "target/.rustc_info.json target/debug/demo"),
        ("go.mod", "coverage.out vendor/modules.txt vendor/example.com/a/a.go"),
        (
            "build.gradle",
            ".gradle/file-system.probe build/classes/java/main/A.class build/libs/d.jar \
             build/distributions/d.tar build/distributions/d.zip build/scripts/d build/scripts/d.bat \
             build/resources/main/a.properties build/tmp/jar/MANIFEST.MF \
             build/tmp/compileJava/previous-compilation-data.bin",
        ),
        ("CMakeLists.txt", "any-name/CMakeCache.txt any-name/demo"),
        (
            "CMakeLists.txt",
            "CMakeCache.txt CMakeFiles/a.cmake Makefile cmake_install.cmake CTestTestfile.cmake \
             libl.a Testing/Temporary/LastTest.log Testing/Temporary/CTestCostData.txt",
        ),
        (
            "Makefile Kbuild",
            "lib/gcd.o lib/.gcd.o.cmd lib/built-in.a kernel/bounds.s kernel/.bounds.s.cmd \
             scripts/fixdep scripts/.fixdep.cmd include/config/auto.conf include/config/PRINTK \
             include/generated/autoconf.h arch/generated/asm/rwonce.h",
        ),
        ("README", "logs/app.log logs/app.log.1 run.pid"),
    ];
    for (manifests, files) in projects {
        assert_eq!(captured(&built(manifests, files)), "", "{manifests}");
    }
}

#[test]
fn a_folders_name_proves_nothing() {
    for (manifests, files) in [
        ("README", "build/a.js target/mine vendor/a.go"),
        ("package.json", "build/notes.txt dist/a.png dist/b.png dist/index.html"),
        ("package.json", "out/a.js out/b.js out/results.csv"),
        ("Makefile", "build/thesis.txt generated/portrait.png logs/diary.md"),
        ("go.mod", "bin/deploy.sh"),
        ("README", "store/000003.log store/CURRENT store/LOCK"),
    ] {
        assert_eq!(captured(&built(manifests, files)), files);
    }
    assert_eq!(captured(&built("README", "logs/a.log logs/diary.md")), "logs/diary.md");
}

#[test]
fn a_compiled_program_is_not_data_and_a_script_is() {
    let sandbox = built("go.mod", "script");
    sandbox.sh("chmod +x script; mkdir bin; cp /bin/sh demo; cp /bin/sh bin/demo.test");
    assert_eq!(captured(&sandbox), "script");
    sandbox.turn("cp /bin/ls demo; rm bin/demo.test");
    assert_eq!(columns(&sandbox.json("diff 1")["lost"], "path"), "");
}

#[test]
fn a_build_beside_someones_files_does_not_make_them_build_output() {
    let sandbox = built("package.json", "out/notes.txt");
    sandbox.turn("echo x | tee out/a.js out/b.js");
    assert!(captured(&sandbox).contains("out/notes.txt"));
    sandbox.turn("rm -r out; mkdir out; touch out/CMakeCache.txt");
    sandbox.ok("undo -y");
    assert!(sandbox.has("out/notes.txt"));
}

fn with_budget(setup: &str) -> Sandbox {
    Sandbox::in_git(&format!(
        "printf '/data*\n*.o\n*.dat\n' > .gitignore; echo 0 > code; backturn config set capture.data_max_files 100
         fill() {{ mkdir -p $1; for n in $(seq $2); do echo $n > $1/$n$3; done; }}
         {setup}"
    ))
}

#[test]
fn the_smallest_folders_are_captured_and_the_rest_is_named_once() {
    let sandbox = with_budget("fill data-a 70; fill data-b 50; fill data-c 5; fill src 200 .o");
    sandbox.run("save").expect(0).says(OVER).says("data-a;");
    let said = sandbox.turn("echo 1 > data-a/new; echo 1 > code");
    assert!(!said.err.contains(OVER), "{said:?}");
    assert!(left_out(&sandbox).ends_with("src/99.o ignored, data-a over-budget"));
    sandbox.run("status").says("ignored data is 55 files").says("capture.data_max_files");

    sandbox.sh("echo 'rm -r data-?' > ../tidy");
    sandbox.turn("sh ../tidy");
    assert_eq!(columns(&sandbox.json("diff 2")["lost"], "path reason"), "data-a over-budget");
    sandbox.ok("undo -y");
    assert!(sandbox.has("data-b/50") && sandbox.has("data-c/5"));
}

#[test]
fn a_large_part_is_left_out_of_its_folder() {
    let sandbox = with_budget("fill data/raw 150; fill data 2; fill loose 120 .dat; echo > a.dat");
    let expected = "data/raw over-budget, loose/1.dat over-budget";
    assert!(left_out(&sandbox).starts_with(expected), "{}", left_out(&sandbox));
    assert_eq!(captured(&sandbox), "a.dat data/1 data/2");

    let sandbox = with_budget("backturn config set capture.data_max_size 10KiB; fill data 2");
    sandbox.sh("head -c 20000 /dev/zero > data/big");
    assert_eq!(left_out(&sandbox), "data/big over-budget");
}

#[test]
fn leaving_or_entering_the_budget_is_no_change_and_does_not_flap() {
    let sandbox = with_budget("fill data 100");
    sandbox.turn("echo 1 > code");
    let turns = [
        ("echo > data/101", "data over-budget"),
        ("", "data over-budget"),
        ("backturn config set capture.data_max_files 200", ""),
    ];
    for (script, expected) in turns {
        sandbox.sh(&format!(
            "backturn turn begin; backturn turn step shell\n{script}\nbackturn turn end"
        ));
        assert_eq!(left_out(&sandbox), expected, "{script}");
        let diff = sandbox.json("diff");
        assert_eq!(columns(&diff["files"], "path") + &columns(&diff["lost"], "path"), "");
        assert_eq!(columns(&sandbox.json("undo -n")["files"], "path"), "code", "{script}");
    }
    sandbox.sh("backturn config set capture.data_max_files 100; backturn save");
    for (script, expected) in [("rm data/101 data/2?", "data over-budget"), ("rm data/[345]?", "")]
    {
        sandbox.sh(&format!("{script}; backturn save"));
        assert_eq!(left_out(&sandbox), expected, "{script}");
    }
    sandbox.ok("restore 0 -y");
    assert!(sandbox.has("data/55"));
}

#[test]
fn data_that_was_deleted_as_its_folder_left_the_budget_comes_back() {
    let sandbox = with_budget("fill data 10");
    sandbox.sh("backturn turn begin; backturn turn step shell; rm data/1
         for n in $(seq 200); do echo > data/new-$n; done; backturn turn end; backturn undo -y");
    assert_eq!(sandbox.sh("cat data/1; ls data | wc -l").replace(' ', ""), "1\n210\n");
}

#[test]
fn data_never_gets_a_workspace_refused() {
    let sandbox = with_budget("fill data 50; backturn config set workspace.max_files 10");
    assert_eq!(sandbox.json("save")["file_count"], 52);
}

#[test]
fn a_database_too_large_for_capture_include_is_data() {
    let sandbox = Sandbox::in_git("echo '*.db' > .gitignore; truncate -s 17M big.db");
    assert_eq!(captured(&sandbox), "big.db");
    sandbox.ok("config set capture.include_max_size 1MiB");
    assert_eq!(left_out(&sandbox), "big.db too-large");
}

#[test]
fn a_project_may_lower_the_budget_and_raise_it_only_so_far() {
    let sandbox = with_budget("fill data 401");
    sandbox.sh("printf '[capture]\ndata_max_files = 1000000\ndata_max_size = \"unlimited\"' > .backturn.toml");
    assert_eq!(sandbox.json("config get capture.data_max_size")["value"], 1 << 30);
    sandbox.run("status").expect(0).says("counts as 400").says(OVER);

    sandbox.sh("rm data/?; echo 'capture.data = false' > .backturn.toml");
    sandbox.run("status").says("narrows what is captured").says("set `capture.data` to true");
    sandbox
        .sh("echo 'capture.data = true' > .backturn.toml; backturn config set capture.data false");
    assert_eq!(left_out(&sandbox), "data ignored");
}
