// Data that is fetched again and again, for whichever page is open.

import { every, messageOf } from "./api.js";

/** @template T */
export class Feed extends EventTarget {
  /** The last that was fetched. @type {T | undefined} */
  value;
  /** Why there is nothing newer. @type {string | undefined} */
  error;

  /** @param {() => Promise<T>} fetch */
  constructor(fetch) {
    super();
    this.fetch = fetch;
  }

  /** @param {number} millis @param {AbortSignal} signal */
  keepFresh(millis, signal) {
    [this.value, this.error] = [undefined, undefined];
    every(millis, signal, () => this.update());
    return this;
  }

  async update() {
    try {
      this.value = await this.fetch();
      this.error = undefined;
    } catch (error) {
      this.error = messageOf(error);
    }
    this.announce();
  }

  announce() {
    this.dispatchEvent(new Event("update"));
  }

  /**
   * Calls `draw` as soon as there is a value, and after each update, until `signal` aborts.
   * @param {AbortSignal} signal @param {(value: T) => void} draw
   */
  follow(signal, draw) {
    const redraw = () => this.value && !signal.aborted && draw(this.value);
    this.addEventListener("update", redraw, { signal });
    redraw();
  }
}
