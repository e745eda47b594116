// The web page, in headless Chromium.
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { test } from "node:test";
import { browse, serve } from "./browser.js";

const MARKUP = "<img src=x onerror=alert(1)>";

test("it only answers its own page, with the token", async (t) => {
  const { url } = await serve(t, "backturn save");
  const own = { "x-backturn-token": url.searchParams.get("token") };
  const status = async (path, headers, method = "POST") => {
    const sent = request(new URL(path, url), { method, headers }).end(method === "POST" ? "{}" : undefined);
    return (await once(sent, "response"))[0].resume().statusCode;
  };
  assert.equal(url.hostname, "127.0.0.1");
  assert.equal(await status("/api/timeline", { ...own, origin: url.origin }), 200);
  assert.equal(await status("/api/timeline", own, "GET"), 404);
  assert.equal(await status("/", {}, "GET"), 403);
  assert.equal(await status(`/api/timeline${url.search}`, {}), 403);
  const script = /\/assets\/\w+\/app.js/.exec(await (await fetch(url)).text())[0];
  assert.equal(await status(script, {}, "GET"), 200);
  assert.equal(await status(script, { host: `evil.example:${url.port}` }, "GET"), 403);
  assert.equal(await status(`/assets/${"0".repeat(32)}/app.js`, {}, "GET"), 403);
  for (const wrong of [{ "x-backturn-token": "0".repeat(32) }, { host: `evil.example:${url.port}` }, { origin: "http://evil.example" }, { origin: "null" }]) {
    assert.equal(await status("/api/timeline", { ...own, ...wrong }), 403, JSON.stringify(wrong));
  }
});

test("it shows turns as they arrive, and all text as text", async (t) => {
  const { url, sh } = await serve(t, "");
  const { page, sees } = await browse(t, url);
  await sees("#view", "Nothing is recorded yet");
  sh(`seq 3 > a; backturn run -m '${MARKUP}' -- sh -c "sed -i 's,2,${MARKUP},' a; echo > '${MARKUP}'"; backturn label 1 '${MARKUP}'`);
  await sees("td.added", MARKUP);
  assert.deepEqual(await page.locator("tr", { hasText: MARKUP }).locator("td:not(.action)").allTextContents(), ["2", "2", "2", MARKUP]);
  await sees(".file header", MARKUP);

  sh("echo mine >> a; backturn run -m second -- sh -c 'seq 500 > big'; backturn rewind 2 --conversation --yes");
  await sees("#sessions", "rewound after turn 1");
  await sees("#entries", "second");
  await page.keyboard.press("2");
  await sees(".map", "big");
  const dots = await page.locator(".map button").evaluateAll((all) => all.map((dot) => [dot.className, dot.offsetWidth]));
  assert.deepEqual(dots.map(([by]) => by), ["agent", "agent", "user", "agent"]);
  assert.ok(dots[3][1] > dots[1][1]);
  await page.keyboard.press("3");
  await sees("td.added", "mine");
  await page.keyboard.press("4");
  await page.getByRole("textbox", { name: "File" }).fill("a");
  await page.keyboard.press("Enter");
  await sees(".author.user", "you");
  assert.equal(await page.locator("img").count(), 0);

  const paper = () => page.locator("body").evaluate((body) => body.ownerDocument.defaultView.getComputedStyle(body).backgroundColor);
  const light = await paper();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await paper(), light);
});

test("by keyboard alone it labels, undoes, redoes and restores, each after a preview", async (t) => {
  const { url, sh, read } = await serve(t, "seq 9 > a; backturn run -m one -- sed -i s/1/one/ a; backturn run -m two -- sed -i s/5/five/ a; sed -i s/9/mine/ a");
  const { page, sees } = await browse(t, url);
  const words = () => read("a").match(/[a-z]+/g)?.join(" ");
  const goAhead = async (key, title) => {
    const before = words();
    await page.keyboard.press(key);
    await sees("dialog[open] h3", title);
    assert.equal(words(), before);
    await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    await sees("#status", title.toLowerCase());
  };
  await sees("#view h3", "two");
  await goAhead("u", "Undo of turn 2");
  assert.equal(words(), "one mine");
  await goAhead("R", "Redo");
  assert.equal(words(), "one five mine");

  sh("sed -i s/five/FIVE/ a");
  await page.keyboard.press("v");
  await sees("dialog[open]", "both changed the same lines");
  assert.ok(await page.getByRole("button", { name: "Go ahead" }).isDisabled());
  await page.keyboard.press("Escape");

  await page.keyboard.press("j");
  await sees("#view h3", "one");
  await page.keyboard.press("l");
  await page.keyboard.type("good\n");
  await sees(".label", "good");
  await goAhead("r", "Restore to the end of turn 1");
  assert.equal(words(), "one");
});

test("a plan stays with its session and its turn, and a double click applies it once", async (t) => {
  const { url, sh, read } = await serve(t, "echo 0 | tee a b; backturn --session one run -m first -- sh -c 'echo 1 > a'; echo mine > a");
  const { page, sees } = await browse(t, url);
  await sees("#view h3", "first");
  await page.keyboard.press("u");
  await sees("dialog[open]", "both changed the same lines");
  sh("backturn --session two run -m other -- sh -c 'echo 2 > b'");
  await page.waitForResponse((response) => response.url().endsWith("/revision"));
  await page.getByRole("button", { name: "Take it back anyway" }).click();
  await sees("dialog[open] [aria-current]", "Take it back anyway");
  await page.getByRole("button", { name: "Go ahead" }).dblclick();
  await sees("#status", "Done: the undo of turn 1");
  assert.equal(await page.locator("dialog[open]").count(), 0);
  assert.equal(read("a") + read("b"), "0\n2\n");
});

test("it refuses a plan whose turn has changed, and one under a running tool", async (t) => {
  const { url, sh, read } = await serve(t, "echo 0 > a; backturn run -- sh -c 'echo 1 > a'");
  const call = async (name, fields) => {
    const headers = { "x-backturn-token": url.searchParams.get("token") };
    return (await fetch(new URL(`/api/${name}`, url), { method: "POST", headers, body: JSON.stringify({ session: "s1", ...fields }) })).text();
  };
  const { token, turns } = JSON.parse(await call("plan", { action: "undo" }));
  sh("backturn turn begin; backturn turn step shell; echo 2 > b");
  assert.match(await call("plan", { action: "undo", turns }), /the history has moved on/);
  assert.match(await call("apply", { token }), /still running/);
  assert.equal(read("a"), "1\n");
});

test("it says what is lost, and what recovery did", async (t) => {
  const setup = `echo data > .backturnignore; echo 0 | tee a data; backturn run -- sh -c 'rm data; echo 1 > a'; backturn log
    BACKTURN_FAULT=move:1:kill backturn undo --yes || true`;
  const { sees } = await browse(t, (await serve(t, setup)).url);
  await sees("#notices", "has been rolled back");
  await sees("#entries", "deleted, and cannot be brought back");
  await sees("#view .bad", "data: deleted, and cannot be brought back");
});

test("a stale plan is replaced by the new one, and a turn can be rewound", async (t) => {
  const { url, sh, read } = await serve(t, "echo 0 > a; backturn run -m first -- sh -c 'seq 9 > a'; backturn run -m second -- sed -i s/1/one/ a");
  const { page, sees } = await browse(t, url);
  await sees("#view h3", "second");
  await page.getByRole("button", { name: "Rewind to before it" }).click();
  await page.getByRole("button", { name: "Restore code only" }).click();
  await sees("dialog[open]", "The conversation stays");
  sh("echo mine >> a");
  await page.getByRole("button", { name: "Go ahead" }).click();
  await sees("dialog[open]", "This is the new plan");
  assert.match(read("a"), /^one\n[^]*mine\n$/);
  await page.getByRole("button", { name: "Go ahead" }).click();
  await sees("#status", "Done");
  assert.match(read("a"), /^1\n[^]*mine\n$/);
});

test("it does not guess among several live sessions", async (t) => {
  const turn = (name) => `backturn --session ${name} turn begin -m from-${name}; echo 1 > ${name}`;
  const { url } = await serve(t, `${turn("one")}; ${turn("two")}`);
  const { page, sees } = await browse(t, url);
  await sees("#view h3", "from-two");
  await page.keyboard.press("u");
  await sees("dialog[open]", "several sessions are live");
  await page.keyboard.press("Escape");
  await page.getByRole("button", { name: /from-two/ }).first().click();
  await page.waitForResponse((response) => response.url().endsWith("/revision"));
  await page.keyboard.press("u");
  await sees("dialog[open]", "Undo of turn 1");
});

test("a plan brings the notices that arose since the timeline was read", async (t) => {
  const { url, sh } = await serve(t, "echo 0 > a; backturn run -- sh -c 'echo 1 > a'");
  sh("BACKTURN_FAULT=move:1:kill backturn undo --yes || true");
  const headers = { "x-backturn-token": url.searchParams.get("token") };
  const response = await fetch(new URL("/api/plan", url), { method: "POST", headers, body: JSON.stringify({ action: "undo" }) });
  assert.match((await response.json()).notices.join(), /has been rolled back/);
});

test("a plan lists the files outside the workspace apart", async (t) => {
  const { url, read } = await serve(t, "echo mine > ../b; backturn turn begin -m edit; backturn turn step edit ../b; echo agent > ../b; backturn turn end");
  const { page, sees } = await browse(t, url);
  await sees("#view table", "agent");
  await page.keyboard.press("u");
  await sees("dialog[open]", "These files outside the workspace change");
  await page.getByRole("button", { name: "Go ahead" }).click();
  await sees("#status", "Done");
  assert.equal(read("../b"), "mine\n");
});

test("git goes back after a yes to that question", async (t) => {
  const { url, sh } = await serve(t, `git init -q; git -c user.name=u -c user.email=u@localhost commit -qm one --allow-empty
    git branch spike; backturn run -m tidy -- git branch -qD spike`);
  const { page, sees } = await browse(t, url);
  await sees("#view", "deleted branch spike");
  await page.getByRole("button", { name: "Undo" }).click();
  await sees("dialog", "Git stays as it is");
  assert.ok(await page.getByRole("button", { name: "Go ahead" }).isDisabled());
  await page.getByRole("button", { name: "Take back git too" }).click();
  await sees("dialog", "these changes are taken back");
  await page.getByRole("button", { name: "Go ahead" }).click();
  await sees("body", "Done");
  assert.equal(sh("git branch --list spike"), "  spike\n");
});

test("it folds several ways back into a row, and shows a plan's lines", async (t) => {
  const { url } = await serve(t, `for n in 1 2 3; do backturn run -m turn-$n -- sh -c "echo line-$n >> a"; done
    backturn undo -y; backturn redo -y; backturn undo -y; backturn undo -y`);
  const { page, sees } = await browse(t, url);
  await sees("#entries", "2 undos");
  assert.doesNotMatch(await page.locator("#entries").innerText(), /(un|re)do of/);
  await page.getByText("2 undos").click();
  await sees("#entries", "redo of turn 3");
  await page.keyboard.press("u");
  await sees("dialog td.removed", "line-1");
});

test("the calls that programs use answer as ever", async (t) => {
  const { url } = await serve(t, "echo 0 > a; backturn run -m first -- sh -c 'echo 1 > a'");
  const call = async (name, fields) => {
    const headers = { "x-backturn-token": url.searchParams.get("token") };
    return (await fetch(new URL(`/api/${name}`, url), { method: "POST", headers, body: JSON.stringify(fields) })).json();
  };
  const turn = (await call("timeline", { limit: 1 })).entries[0];
  assert.deepEqual([turn.prompt, turn.size, turn.files[0].path], ["first", "1 file, +1 -1", "a"]);
  assert.deepEqual((await call("changes", { entry: turn.index })).files[0].lines, ["@@ -1 +1 @@", "-0", "+1"]);
  assert.deepEqual((await call("compare", { point: "1", to: "0" })).files[0].lines, ["@@ -1 +1 @@", "-1", "+0"]);
  assert.deepEqual((await call("blame", { path: "a" })).lines.map((line) => [line.text, line.turn]), [["1", 1]]);
  assert.equal((await call("label", { point: "1", text: "good" })).id, turn.id);
  const { token } = await call("plan", { action: "restore", point: "0", paths: ["a"] });
  assert.match((await call("apply", { token })).summary, /^restore/);
});
