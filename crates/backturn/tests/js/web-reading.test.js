// Reading on the web page: diffs of every kind, the reader's place, search, blame and the map.
import assert from "node:assert/strict";
import { test } from "node:test";
import { open } from "./browser.js";

const scrollTo = (page, selector, top) => page.locator(selector).evaluate((element, top) => (element.scrollTop = top), top);
const scrollTop = (page, selector) => page.locator(selector).evaluate((element) => element.scrollTop);

test("nothing moves while turns arrive, in this session or another", async (t) => {
  const { page, sees, click, file, sh } = await open(t, "backturn --session A run -m reading -- sh -c 'seq 5 > a; seq 300 > b'");
  await sees("td.added", "3");
  await click("a", file("a"));
  await scrollTo(page, "#view", 400);
  await file("b").locator("td.text", { hasText: /^30$/ }).evaluate((cell) => cell.ownerDocument.getSelection().selectAllChildren(cell));
  const place = () =>
    page.locator("#view").evaluate((view) => {
      const document = view.ownerDocument;
      return [view.querySelector("h3").textContent, view.scrollTop, String(document.getSelection()), document.activeElement.textContent, document.activeElement.ariaExpanded];
    });
  assert.deepEqual(await place(), ["reading", 400, "30", "a", "false"]);

  sh("backturn --session B run -m elsewhere -- touch c");
  await sees("#sessions", "elsewhere");
  sh("backturn --session A run -m later -- touch d");
  await sees("#entries .row:has-text('later')", "1 file");
  assert.deepEqual(await place(), ["reading", 400, "30", "a", "false"]);
});

test("turns arrive while the cursor is in a field, which keeps what is typed", async (t) => {
  const { page, sees, click, sh } = await open(t, "backturn run -m first -- touch a");
  for (const [view, label] of [["Compare", "From"], ["Blame", "File"]]) {
    await click(view, page.locator("#tabs"));
    const field = page.getByRole("textbox", { name: label });
    await field.fill("half");
    sh(`backturn run -m during-${view} -- touch ${view}`);
    await sees("#entries", `during-${view}`);
    await page.keyboard.type("way");
    assert.equal(await field.inputValue(), "halfway");
  }
});

test("a rewritten large file and 300 small ones can each be read", async (t) => {
  const write = (word) => `seq -f '${word} %g' 10000 > big; for n in $(seq 100 399); do echo ${word} $n > small$n; done`;
  const { page, sees, file } = await open(t, `${write("old")}; backturn run -- sh -c "${write("new").replaceAll("$", "\\$")}"`);
  await sees("td.added", /^new 1$/);
  assert.ok((await page.locator("tr").count()) < 500);
  await file("big").evaluate((section) => section.scrollIntoView({ block: "end" }));
  await sees("td.added", /^new 10000$/);
  await sees("td.removed", /^old 10000$/);
  await scrollTo(page, ".file-list", 100_000);
  await page.locator(".file-list").getByRole("button", { name: "small399" }).click();
  await sees("td.added", /^new 399$/);
  await page.reload();
  await sees("td.added", /^new 399$/);
});

test("whatever makes two lines differ is shown", async (t) => {
  const { page, sees, file } = await open(t, String.raw`long=$(seq -s ' ' 1000); huge=$(seq -s ' ' 100000)
    echo "$long old" > long; echo "$huge old $huge" > minified; printf 'a\n' > crlf; printf 'a\n' > final; printf 'caf\350\n' > latin; printf 'a\n' > bom
    backturn turn begin
    echo "$long new" > long; echo "$huge new $huge" > minified; printf 'a\r\n' > crlf; printf 'a' > final; printf 'caf\351\n' > latin; printf '\357\273\277a\n' > bom
    backturn turn end`);
  const expected = { bom: ["a", "\\u{feff}a"], crlf: ["LF", "CRLF"], final: ["LF", "no final newline"], latin: ["caf\\xE8", "caf\\xE9"], long: ["old", "new"], minified: ["old", "new"] };
  for (const [name, sides] of Object.entries(expected)) {
    await file(name).scrollIntoViewIfNeeded();
    await file(name).locator(".added .changed").first().waitFor();
    const marked = async (side) => (await file(name).locator(`.${side} .changed`).allTextContents()).join("");
    assert.deepEqual([await marked("removed"), await marked("added")], sides);
  }
  await sees("td.added .aside", "more bytes");
  assert.match(await file("long").locator("td.added.text").textContent(), /^1 2 3 .* 500 .* 1000 new$/);
  assert.ok(await page.locator("#view").evaluate((view) => view.scrollWidth <= view.clientWidth));
});

test("a binary file shows its sizes, and an image both versions without running a script", async (t) => {
  const svg = (size) => `echo '<svg xmlns="http://www.w3.org/2000/svg" width="${size}" height="9" onload="alert(1)"><script>alert(1)</script></svg>' > logo.svg`;
  const { sees, file } = await open(t, `head -c 10 /dev/zero > data; ${svg(40)}; backturn turn begin; head -c 2000 /dev/zero > data; ${svg(80)}; backturn turn end`);
  await sees(".file", "Binary file. Before: 10 bytes. After: 2,000 bytes.");
  await sees("td.added", "<script>");
  const images = await file("logo.svg").locator("img").evaluateAll((all) => Promise.all(all.map(async (image) => (await image.decode(), [image.naturalWidth, image.src.slice(0, 5)]))));
  assert.deepEqual(images, [[40, "data:"], [80, "data:"]]);
});

test("a diff has colours, two layouts and more context, and folds what is generated", async (t) => {
  const { page, sees, click, file } = await open(t, `seq -f 'let x = "%g";' 100 > a.rs; echo 1 | tee Cargo.lock > made.go
    backturn run -- sh -c 'sed -i s/50/fifty/ a.rs; echo locked > Cargo.lock; echo "// Code generated. DO NOT EDIT." > made.go'`);
  await sees("td.added .keyword", "let");
  await sees("td.added .string.changed", /^fifty$/);
  const changedRows = () => file("a.rs").locator("tr:has(.changed)").count();
  assert.equal(await changedRows(), 1);
  await click("Unified");
  await sees("[aria-current]", "Unified");
  assert.equal(await changedRows(), 2);
  await click("↑ 20 more");
  await sees("td.text", '"27"');
  assert.equal(await page.getByText('"26"').count(), 0);
  await click("Show 47 unchanged lines");
  await scrollTo(page, "#view", 100_000);
  await sees("td.text", '"100"');

  for (const name of ["Cargo.lock", "made.go"]) {
    await file(name).getByText("generated").waitFor();
    assert.equal(await file(name).locator("table").count(), 0);
  }
  await click("Cargo.lock", file("Cargo.lock"));
  await sees("td.added", "locked");
});

test("a turn shows its whole prompt and reply, its steps and how it ended", async (t) => {
  const { page, sees, sh } = await open(t, `backturn turn begin -m "$(seq 400; echo end-of-prompt)"; backturn turn step Write a; echo one > a
    backturn turn step Write b; echo two > b; backturn turn end --reply "$(seq 400; echo end-of-reply)"`);
  await sees(".message", "end-of-prompt");
  await sees(".message", "end-of-reply");
  await page.locator(".steps button", { hasText: "1.2" }).click();
  await page.locator("td.added", { hasText: "one" }).waitFor({ state: "detached" });
  await sees("td.added", "two");
  sh("backturn run -m broken -- sh -c 'exit 7' || true");
  await page.locator("#entries button", { hasText: "broken" }).click();
  await sees("#view .state", "failed with status 7");
});

test("blame names each line's session and turn, and leads there", async (t) => {
  const { page, sees, click } = await open(t, `backturn --session one run -m from-one -- sh -c 'echo first > a'
    backturn --session two run -m idle -- true; backturn --session two run -m from-two -- sh -c 'echo second >> a'`);
  await click("Blame", page.locator(".file"));
  await sees("td.text", "second");
  await sees(".author", "from-one");
  assert.deepEqual(await page.locator("td.author").allTextContents(), ["one/1 from-one", "two/2 from-two"]);
  await click("one/1 from-one");
  await sees("#view h3", "from-one");
  await sees("#sessions [aria-current]", "from-one");
  await page.goBack();
  await sees(".author", "two/2");
});

test("turn 100 has its number, and each view has an address", async (t) => {
  const { page, sees, click } = await open(t, "for n in $(seq 101); do backturn run -m turn-$n -- sh -c \"echo $n > a\"; done");
  const number = page.locator("#entries .name", { hasText: /^100$/ });
  assert.ok(await number.evaluate((name) => name.scrollWidth <= name.clientWidth));
  await number.click();
  await sees("#view h3", "turn-100");
  await click("Compare with now");
  await sees("#view h3", "Changes");
  await page.reload();
  await sees("td.added", "101");
  await page.goBack();
  await sees("#view h3", "turn-100");
  await page.goBack();
  await sees("#view h3", "turn-101");
  await scrollTo(page, "#entries", 100_000);
  await sees("#entries .title", /^turn-1$/);
});

test("the map counts every file, and keeps its headings in view", async (t) => {
  const { page, sees, click } = await open(t, "backturn run -m many -- sh -c 'touch $(seq -f f%g 100 349)'; backturn run -m one -- sh -c 'echo 1 > f349'");
  await click("Map");
  await sees("#view", "250 files");
  await scrollTo(page, ".map", 100_000);
  await sees(".map-row", "f349");
  const headings = page.locator(".headings");
  assert.deepEqual(await headings.locator("small").allTextContents(), ["files", "250", "1"]);
  assert.equal((await headings.boundingBox()).y, (await page.locator(".map").boundingBox()).y);
  await click("one: f349 +1 −0");
  await sees("#view h3", "one");
});

test("another turn opens at its top", async (t) => {
  const { page, sees } = await open(t, "backturn run -m first -- sh -c 'seq 500 > a'; backturn run -m second -- sh -c 'seq 500 > b'");
  await sees("td.added", "1");
  await scrollTo(page, "#view", 3000);
  await page.locator("#entries button", { hasText: "first" }).click();
  await sees("#view h3", "first");
  await sees("td.added", "1");
  assert.equal(await scrollTop(page, "#view"), 0);
});

test("a search finds prompts, labels, paths and changed text, in every session", async (t) => {
  const { page, sees } = await open(t, `backturn --session old run -m alpha -- sh -c 'echo retry_count > a'
    backturn --session new run -m beta -- touch deep.rs; backturn --session new run -m gamma -- touch c; backturn label new/2 golden`);
  await sees("#view h3", "gamma");
  await page.keyboard.press("/");
  for (const [text, title] of [["BETA", "beta"], ["golden", "goldengamma"], ["*.rs", "beta"], ["retry_count", "alpha"]]) {
    await page.getByRole("searchbox").fill(text);
    await sees("#entries:has-text('1 result') .title", title);
  }
  await page.keyboard.press("Enter");
  await page.keyboard.press("Enter");
  await sees("td.added", "retry_count");
});

test("it fits a half-width window", async (t) => {
  const { page, sees } = await open(t, "echo 0 > a; backturn run -m first -- sh -c 'seq -s - 90 | tee a > a-file-with-a-rather-long-name-that-must-wrap.txt'");
  await page.setViewportSize({ width: 640, height: 800 });
  await page.reload();
  await sees("td.added", "1-2");
  for (const selector of ["html", "#top", "#view"]) {
    assert.ok(await page.locator(selector).evaluate((element) => element.scrollWidth <= element.clientWidth), selector);
  }
});
