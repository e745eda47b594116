#!/usr/bin/env node
// Runs the program from the package for this platform. Hooks call that program, and not this file.
import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { constants } from "node:os";

const PLATFORM_PACKAGE = `backturn-${process.platform}-${process.arch}`;

/** @param {string} message @returns {never} */
function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

/** @returns {string} */
function findProgram() {
  const name = process.platform === "win32" ? "backturn.exe" : "backturn";
  try {
    return createRequire(import.meta.url).resolve(`${PLATFORM_PACKAGE}/${name}`);
  } catch {
    return fail(
      `the package ${PLATFORM_PACKAGE}, which has backturn's program, is not installed.\n` +
        "Install backturn again without --omit=optional. If there is no such package, build it with cargo.",
    );
  }
}

const program = spawn(findProgram(), process.argv.slice(2), { stdio: "inherit" });
// A terminal sends Ctrl-C to the program too, and a second one would cut short its clean-up.
process.on("SIGINT", () => process.stdin.isTTY || process.platform === "win32" || program.kill("SIGINT"));
for (const signal of /** @type {const} */ (["SIGTERM", "SIGHUP"])) {
  process.on(signal, () => program.kill(signal));
}
program.on("error", (cause) => fail(`cannot run backturn's program: ${cause.message}`));
program.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
