// A scratch project with a home of its own, for the binary that BACKTURN_BIN names.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

/** @type {WeakMap<object, (() => unknown)[]>} */
const cleanUps = new WeakMap();

/**
 * Runs `cleanUp` when the test ends, before those that were added earlier. Node's own `after` goes in
 * the other order, and skips the rest once one fails, which leaves a server running and the run hanging.
 */
export function atEnd(test, cleanUp) {
  if (!cleanUps.has(test)) {
    cleanUps.set(test, []);
    test.after(async () => {
      const errors = [];
      for (const each of cleanUps.get(test).toReversed()) {
        try {
          await each();
        } catch (error) {
          errors.push(error);
        }
      }
      if (errors.length > 0) throw errors[0];
    });
  }
  cleanUps.get(test).push(cleanUp);
}

export function project(test, setup) {
  const top = realpathSync(mkdtempSync(join(tmpdir(), "backturn-js-")));
  // Upkeep that a command has started in the background may still be writing to the store.
  atEnd(test, () => rmSync(top, { recursive: true, force: true, maxRetries: 10 }));
  const cwd = join(top, "project");
  mkdirSync(cwd);
  const program = process.env.BACKTURN_BIN;
  const env = { PATH: `${dirname(program)}:${process.env.PATH}`, HOME: top, BACKTURN_HOME: join(top, "data"), BACKTURN_DAEMON: "off" };
  const sh = (script) => execFileSync("sh", ["-ec", script], { cwd, env, encoding: "utf8", stdio: "pipe" });
  sh(setup);
  return { program, cwd, env, sh, read: (path) => readFileSync(join(cwd, path), "utf8") };
}
