// `backturn web` in a scratch project, and headless Chromium on its page.
import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { atEnd, project } from "./project.js";

let launched;
after(async () => (await launched)?.close());

export async function serve(t, setup) {
  const scratch = project(t, setup);
  const server = spawn(scratch.program, ["--json", "web"], { cwd: scratch.cwd, env: scratch.env });
  const exit = once(server, "exit");
  atEnd(t, () => {
    server.kill("SIGKILL");
    return exit;
  });
  return { ...scratch, url: new URL(JSON.parse((await once(server.stdout, "data"))[0]).url) };
}

export async function browse(t, url) {
  const executablePath = execSync("command -v chromium || command -v chromium-browser || command -v google-chrome", { encoding: "utf8" }).trim();
  launched ??= chromium.launch({ executablePath, args: ["--disable-background-networking"] });
  const page = await (await launched).newPage();
  atEnd(t, () => page.close());
  const faults = [];
  page.on("pageerror", (error) => faults.push(error)).on("dialog", () => faults.push("a script ran"));
  page.on("request", (sent) => sent.url().startsWith(url.origin) || faults.push(sent.url()));
  atEnd(t, () => assert.deepEqual(faults, []));
  await page.goto(url.href);
  return {
    page,
    sees: (selector, text) => page.locator(selector, { hasText: text }).first().waitFor(),
    click: (name, within = page) => within.getByRole("button", { name, exact: true }).first().click(),
    /** A file of the diff on the page. */
    file: (name) => page.locator("#view .file", { has: page.getByRole("button", { name, exact: true }) }),
  };
}

/** Both of the above. */
export async function open(t, setup) {
  const served = await serve(t, setup);
  return { ...served, ...(await browse(t, served.url)) };
}
