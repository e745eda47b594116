// A scratch project with a home of its own, for the binary that BACKTURN_BIN names.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

export function project(test, setup) {
  const top = realpathSync(mkdtempSync(join(tmpdir(), "backturn-js-")));
  test.after(() => rmSync(top, { recursive: true, force: true }));
  const cwd = join(top, "project");
  mkdirSync(cwd);
  const program = process.env.BACKTURN_BIN;
  const env = { PATH: `${dirname(program)}:${process.env.PATH}`, HOME: top, BACKTURN_HOME: join(top, "data"), BACKTURN_DAEMON: "off" };
  const sh = (script) => execFileSync("sh", ["-ec", script], { cwd, env, encoding: "utf8", stdio: "pipe" });
  sh(setup);
  return { program, cwd, env, sh, read: (path) => readFileSync(join(cwd, path), "utf8") };
}
