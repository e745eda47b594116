// Long lists, of which only the part near the viewport is in the document.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { h } from "./ui.js";

/** @import { Children } from "./types.js" */

/** How far ahead of the reader's scrolling chunks are drawn. Until then only those in view are. */
const MARGIN = "400px";
const CHUNKS_PER_GROUP = 40;

/** Tells the chunks in one element that scrolls whether they are near its viewport. */
class Watcher {
  /** @type {Map<Element, (isNear: boolean) => void>} */
  #listeners = new Map();
  #observer;

  /** @param {Element} root */
  constructor(root) {
    const tell = (/** @type {IntersectionObserverEntry[]} */ entries) => {
      for (const { target, isIntersecting } of entries) this.#listeners.get(target)?.(isIntersecting);
    };
    this.#observer = new IntersectionObserver(tell, { root });
    const lookAhead = () => {
      this.#observer.disconnect();
      this.#observer = new IntersectionObserver(tell, { root, rootMargin: `${MARGIN} 0px` });
      for (const element of this.#listeners.keys()) this.#observer.observe(element);
    };
    root.addEventListener("scroll", lookAhead, { once: true, passive: true });
  }

  /** Returns the function that ends the watch. @param {Element} element @param {(isNear: boolean) => void} listener */
  watch(element, listener) {
    this.#listeners.set(element, listener);
    this.#observer.observe(element);
    return () => {
      this.#listeners.delete(element);
      this.#observer.unobserve(element);
    };
  }
}

/** @type {WeakMap<Element, Watcher>} */
const watchers = new WeakMap();

/** @param {Element} element @param {(isNear: boolean) => void} listener */
function observe(element, listener) {
  const root = element.closest(".scroller") ?? document.body;
  const watcher = watchers.get(root) ?? new Watcher(root);
  watchers.set(root, watcher);
  return watcher.watch(element, listener);
}

/** @param {{ height: () => number, draw: () => Children, isNeeded: boolean, stays: boolean }} properties */
function Chunk({ height, draw, isNeeded, stays }) {
  const element = useRef(/** @type {?HTMLDivElement} */ (null));
  const measured = useRef(0);
  // One that is drawn anyway need not be drawn again when it turns out to be near.
  const [isNear, setNear] = useState(isNeeded);
  useLayoutEffect(() => {
    const own = /** @type {HTMLDivElement} */ (element.current);
    return observe(own, (isNearNow) => {
      if (!isNearNow && (stays || own.contains(document.activeElement))) return;
      if (!isNearNow && own.firstChild) measured.current = own.offsetHeight;
      setNear(isNearNow);
    });
  }, []);
  if (isNear || isNeeded) return h("div", { ref: element, style: {} }, draw());
  return h("div", { ref: element, style: { height: `${measured.current || height()}px` } });
}

/**
 * @param {object} properties
 * @param {number} properties.count
 * @param {number} properties.size How many items are drawn together.
 * @param {(start: number, end: number) => number} properties.height A guess, in pixels.
 * @param {(start: number, end: number) => Children} properties.draw
 * @param {number} [properties.needed] An item that is drawn even if it is far away.
 * @param {number} [properties.leading] So many items from the start are too.
 * @param {boolean} [properties.stay] What was drawn once stays, with its state.
 * @param {boolean} [properties.isReversed] The last chunk comes first, so a list can grow at its top.
 */
export function Chunks({ count, size, height, draw, needed = -1, leading = 0, stay = false, isReversed = false }) {
  /** @param {number} first @param {number} last @param {number} step @param {typeof draw} drawChunk */
  const chunksOf = (first, last, step, drawChunk) => {
    const chunks = [];
    for (let start = first; start < last; start += step) {
      const end = Math.min(start + step, last);
      const isNeeded = start < leading || (start <= needed && needed < end);
      chunks.push(h(Chunk, { key: start, height: () => height(start, end), draw: () => drawChunk(start, end), isNeeded, stays: stay }));
    }
    return isReversed ? chunks.reverse() : chunks;
  };
  // Thousands of empty chunks would take time too, so they are drawn in groups.
  return chunksOf(0, count, size * CHUNKS_PER_GROUP, (start, end) => chunksOf(start, end, size, draw));
}
