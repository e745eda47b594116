// Going back on the web page: hunks, conflicts, rewinds, deleted files, forks and labels.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { open } from "./browser.js";
import { atEnd } from "./project.js";

const wordsIn = (text) => text.match(/[a-z]+/gi)?.join(" ") ?? "";

/** Says yes to the plan on the screen, and waits until it is carried out. */
async function goAhead({ click, sees }) {
  await click("Go ahead");
  await sees("#status", "Done");
}

test("it reverts a hunk, a file, a step and one's own edits", async (t) => {
  const browser = await open(t, `seq 30 | tee a b > c; backturn turn begin -m work; backturn turn step Edit a b
    sed -i 's/^2$/two/; s/^10$/10\\nsame/; s/^20$/20\\nsame/' a; echo more >> b; backturn turn step Edit c; echo step >> c; backturn turn end
    sed -i '1i mine' a`);
  const { page, sees, click, file, read } = browser;
  await file("a").getByRole("button", { name: "Revert this hunk" }).nth(2).click();
  await sees("dialog td.removed", "same");
  await goAhead(browser);
  assert.match(read("a"), /^mine\n1\ntwo\n[^]*10\nsame\n[^]*20\n21\n/);

  await click("Revert this file", file("b"));
  await goAhead(browser);
  await page.locator(".steps button", { hasText: "1.2" }).click();
  await click("Revert this step");
  await goAhead(browser);
  assert.equal(wordsIn(read("a") + read("b") + read("c")), "mine two same");

  await click("List all");
  await page.locator("#entries button", { hasText: "Your edits" }).click();
  await click("Revert these edits");
  await goAhead(browser);
  assert.equal(wordsIn(read("a")), "two same");
});

test("edits that no checkpoint has yet can be reverted, and stay open once one has them", async (t) => {
  const browser = await open(t, "seq 9 > a; backturn run -m first -- touch b; echo mine >> a");
  const { page, sees, click, read, sh } = browser;
  await page.locator("#entries button", { hasText: "Your edits" }).click();
  await sees("td.added", "mine");
  sh("backturn run -m second -- touch c");
  await sees("#entries .row:has-text('second')", "1 file");
  await sees("#entries [aria-current]", "Your edits");
  sh("echo again > d");
  await page.reload();
  await sees("td.added", "mine");
  await page.locator("#entries button", { hasText: "Your edits" }).first().click();
  await sees("td.added", "again");
  await click("Revert these edits");
  await goAhead(browser);
  assert.equal(sh("ls"), "a\nb\nc\n");
  assert.equal(wordsIn(read("a")), "mine");
});

test("a plan shows its lines, and only the ticked files and hunks change", async (t) => {
  const browser = await open(t, "seq 30 | tee a > b; backturn run -- sed -i 's/^2$/two/; s/^20$/twenty/' a b");
  const { page, sees, click, read } = browser;
  await click("Undo");
  await sees("dialog td.removed", "twenty");
  await page.getByRole("checkbox", { name: "Change b" }).uncheck();
  await page.getByRole("checkbox", { name: "Change these lines" }).first().uncheck();
  await sees("dialog", "1 of 2 files");
  await goAhead(browser);
  assert.deepEqual([wordsIn(read("a")), wordsIn(read("b"))], ["two", "two twenty"]);
});

test("a conflict shows both versions, and each is decided on its own", async (t) => {
  const browser = await open(t, `seq 30 | sed 's/^2$/early/' > a; backturn run -- sed -i 's/early/two/; s/^20$/twenty/' a
    sed -i 's/two/MINE/; s/twenty/OWN/' a`);
  const { page, sees, click, read } = browser;
  await click("Revert this turn");
  await sees("dialog td.removed", "MINE");
  await sees("dialog td.added", "early");
  await page.getByRole("button", { name: "Use the earlier lines" }).first().click();
  await sees("dialog", "1 conflict to decide");
  assert.ok(await page.getByRole("button", { name: "Go ahead" }).isDisabled());
  await page.getByRole("button", { name: "Keep the present lines" }).last().click();
  await goAhead(browser);
  assert.equal(wordsIn(read("a")), "early OWN");
});

test("a rewind that does not apply says why, and one that does gives the session and the prompt", async (t) => {
  const browser = await open(t, "backturn run -m first -- touch a; backturn run -m 'only talk' -- true");
  const { page, sees, click } = browser;
  await click("Rewind to before it");
  await sees(".choice:disabled", /Restore code only.*changed no files/);
  assert.equal(await page.locator(".choice").count(), 5);
  await click("Restore conversation only");
  await goAhead(browser);
  await sees("dialog pre", /backturn --session \S+ conversation/);
  await sees("dialog pre", "only talk");
  await click("Show the new session");
  await sees("#sessions [aria-current]", "rewound after turn 1");
  await sees("#view h3", "first");
});

test("a summary names its provider first, and gets the user's instructions", async (t) => {
  const requests = [];
  const model = createServer(async (request, response) => {
    requests.push(Buffer.concat(await request.toArray()).toString());
    response.setHeader("content-type", "application/json").end(JSON.stringify({ choices: [{ message: { content: "In short." }, finish_reason: "stop" }] }));
  }).listen(0, "127.0.0.1");
  atEnd(t, () => model.close());
  await once(model, "listening");
  const browser = await open(t, `for n in 1 2; do backturn run -m prompt-$n -- touch $n; done
    backturn config set summary.url http://127.0.0.1:${model.address().port}/v1; backturn config set summary.model scripted`);
  const { page, sees, click } = browser;
  await click("Rewind to before it");
  await click("Summarize from here");
  await page.getByRole("textbox").fill("the parser");
  await page.keyboard.press("Enter");
  await sees("dialog", /conversation is sent to .*127.0.0.1/);
  assert.equal(requests.length, 0);
  await goAhead(browser);
  await sees("dialog", "characters, and now has");
  assert.match(requests.join(), /the parser/);
});

test("a running tool is overruled only by a tick of its own", async (t) => {
  const browser = await open(t, "echo 0 > a; backturn run -m first -- sh -c 'echo 1 > a'; backturn turn begin -m second; backturn turn step shell");
  const { page, sees, click, read } = browser;
  await page.locator("#entries button", { hasText: "first" }).click();
  await sees("#view h3", "first");
  await click("Revert this turn");
  await sees("dialog", "still running");
  assert.ok(await page.getByRole("button", { name: "Go ahead" }).isDisabled());
  await page.getByRole("checkbox", { name: "I have read that" }).check();
  await goAhead(browser);
  assert.equal(read("a"), "0\n");
});

test("advice names the page's controls", async (t) => {
  const commit = "git -c user.name=u -c user.email=u@localhost commit -q";
  const { page, sees, click, sh } = await open(t, `git init -q; echo 0 > a; git add a; ${commit} -m one; git branch spike; backturn run -m tidy -- git branch -qD spike`);
  const namesNoCommand = async (selector) => assert.doesNotMatch(await page.locator(selector).innerText(), /--[a-z]|`backturn /);
  await click("Undo");
  await sees("dialog", "unless git goes back too");
  await namesNoCommand("dialog");
  await click("Cancel");

  sh("backturn run -m remove -- rm -rf .git");
  await sees("#entries", "remove");
  await click("Undo");
  await sees("dialog", "Take back git too");
  await namesNoCommand("body");
  await click("Cancel");
  await click("Compare");
  await page.getByRole("textbox", { name: "From" }).fill("nowhere");
  await page.keyboard.press("Enter");
  await sees("#view .trouble", "no point");
  await namesNoCommand("#view");
});

test("it lists deleted files, and brings one back", async (t) => {
  const browser = await open(t, "mkdir docs; echo text > docs/a; echo kept > b; backturn run -m clean -- rm -r docs");
  const { sees, click, read } = browser;
  await click("Deleted");
  await sees(".deletion", "docs/");
  await click("Recover");
  await sees("dialog td.added", "text");
  await goAhead(browser);
  assert.equal(read("docs/a"), "text\n");
  await sees("#view", "No checkpoint shows a deleted file");
});

test("it compares forks, and adopts one", async (t) => {
  const browser = await open(t, `echo start | tee a > b; backturn save; backturn fork now --count 2
    cd ../project-fork-1; backturn run -- sh -c 'echo slow | tee a > b'; cd ../project-fork-2; backturn run -- sh -c 'echo fast > a'`);
  const { page, sees, click, file, read } = browser;
  await click("Forks");
  await sees("td.added", "slow");
  const second = page.locator(".fork", { hasText: "Fork 2" });
  await click("Show its changes", second);
  await sees("td.added", "fast");
  await click("Fork 1");
  await file("a").locator("td.removed", { hasText: "slow" }).waitFor();
  await file("b").locator("td.added", { hasText: "start" }).waitFor();
  await click("Adopt", second);
  await sees("dialog td.added", "fast");
  await goAhead(browser);
  assert.equal(read("a") + read("b"), "fast\nstart\n");
});

test("a blank or duplicate label is refused, and a label can be removed", async (t) => {
  const { page, sees, click, sh } = await open(t, "backturn run -m first -- touch a; backturn label 1 good; backturn run -m second -- touch b");
  await click("Label");
  const save = async (text) => {
    await page.getByRole("textbox", { name: "Label" }).fill(text);
    await page.keyboard.press("Enter");
  };
  await save("  ");
  await sees("dialog", "cannot be empty");
  await save("good");
  await sees("dialog", /already names .*turn 1/);
  await save("better");
  await click("Remove the label better");
  await sees("#status", "Removed");
  assert.deepEqual(JSON.parse(sh("backturn --json log")).turns.flatMap((turn) => turn.labels), ["good"]);
});

test("a label on one's own edits stands when the next turn is undone", async (t) => {
  const browser = await open(t, "backturn run -m first -- touch a; echo mine > a; backturn run -m second -- touch b");
  const { page, sees, click, sh } = browser;
  await page.locator("#entries button", { hasText: "Your edits" }).click();
  await sees("#view h3", "Your edits");
  await click("Label");
  await page.keyboard.type("mine\n");
  await sees("#entries .label", "mine");
  await click("Undo");
  await goAhead(browser);
  await sees("#entries .gone", "second");
  assert.equal(await page.locator("#entries .gone").count(), 1);
  assert.doesNotMatch(sh("backturn log | grep mine"), /taken back/);
});
