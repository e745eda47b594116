// Usage: node page.js BACKTURN ROUNDS
//
// Times the web page of the workspace in the current folder, in headless Chromium, and prints the
// milliseconds of each round as JSON.

import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chromium } from "playwright-core";

const [program, rounds] = process.argv.slice(2);
const executablePath = execSync("command -v chromium || command -v google-chrome", { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });

/** @type {{ first_view: number[], slowest_click: number[] }} */
const times = { first_view: [], slowest_click: [] };

for (let round = 0; round < Number(rounds); round++) {
  // A new server has nothing cached.
  const server = spawn(program, ["--json", "web"]);
  const { url } = JSON.parse((await once(server.stdout, "data"))[0]);
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  const tools = await page.context().newCDPSession(page);
  await tools.send("Performance.enable");
  const mainThread = async () => {
    const { metrics } = await tools.send("Performance.getMetrics");
    return 1000 * (metrics.find(({ name }) => name === "TaskDuration")?.value ?? NaN);
  };
  const shown = (/** @type {string} */ selector) => page.waitForFunction((selector) => globalThis.document.querySelector(selector), selector);

  const began = performance.now();
  await page.goto(url);
  await shown("td.added span");
  times.first_view.push(performance.now() - began);

  const clicks = [
    ["#entries .row >> nth=1", "td.added span"],
    ["#entries .row >> nth=0", "td.added span"],
    [".switch button >> nth=0", "td.removed span"],
    ["#tabs button >> nth=1", ".map button"],
  ];
  let slowest = 0;
  for (const [target, result] of clicks) {
    const box = await page.locator(target).boundingBox();
    if (!box) throw new Error(`${target} is not on the page`);
    await page.waitForTimeout(400);
    const before = await mainThread();
    await page.mouse.click(box.x + 10, box.y + 10);
    // This counts all that follows from the click, until its lines are drawn.
    await page.waitForTimeout(400);
    // Playwright's own ways to wait run a large script in the page, which would count too.
    const isDrawn = { expression: `document.querySelector(${JSON.stringify(result)}) !== null` };
    while (!(await tools.send("Runtime.evaluate", isDrawn)).result.value) await page.waitForTimeout(50);
    slowest = Math.max(slowest, (await mainThread()) - before);
  }
  times.slowest_click.push(slowest);
  await page.close();
  server.kill();
}
await browser.close();
console.log(JSON.stringify(times));
