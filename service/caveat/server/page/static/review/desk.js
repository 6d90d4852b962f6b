// One reviewer's work on one model: the item in sight, those skipped, those labelled, and the steps to take back.

import { get, post, postOnce } from "../api.js";

// As many as a request may name. Past this the oldest comes round again.
const MOST_SKIPPED = 1000;

/** The item's truth came from someone else, or the item was erased. */
const isGone = (error) => error.status === 409 || error.status === 404;

export class Desk {
  /** On lease to its `holder`, or one that this reviewer has labelled and is `changing`. */
  item;
  /** By queue, where the last request for an item was answered. */
  waiting;
  queue = null;
  skipped = [];
  /** Each is an item, and unless it was skipped, its labelled `answer` and the `reviewer` that it is stored under. */
  steps = [];
  /** The step that was just taken, or just `undone`. */
  last;
  /** This reviewer's items with their truths, the latest first, and where the next page of them starts. */
  labelled = [];
  older;

  /** `reviewer` gives the present name. An item stays with the name that took it. */
  constructor(model, reviewer) {
    Object.assign(this, { model, reviewer });
  }

  async next() {
    if (this.item) return;
    this.waiting = undefined;
    const { model, queue, skipped } = this;
    const body = { model: model.name, queue, skipped, reviewer: this.reviewer() };
    this.#take(await post("review/next", body), body.reviewer);
  }

  /** `given` is a truth as /review/label takes it. False if it came too late. */
  async label(given) {
    const { item } = this;
    const reviewer = item.changing ?? this.reviewer();
    this.last = undefined;
    try {
      this.#saved(item, reviewer, await postOnce("review/label", { id: item.id, reviewer, ...given }));
    } catch (error) {
      if (!isGone(error)) throw error;
    }
    this.item = undefined;
    return Boolean(this.last);
  }

  async skip() {
    const { item } = this;
    await this.release();
    this.last = undefined;
    if (item.changing) return;
    this.skipped = [...this.skipped, item.id].slice(-MOST_SKIPPED);
    this.steps.push((this.last = { item }));
  }

  /** False if the step cannot be taken back. */
  async undo() {
    const step = this.steps.at(-1);
    const { item, answer, reviewer } = step;
    this.last = undefined;
    await this.release();
    try {
      if (answer) this.#take(await postOnce("review/undo", { id: item.id, reviewer }), reviewer);
      else if (await holds(item)) this.item = item;
      if (answer || this.item) this.last = { ...step, undone: true };
    } catch (error) {
      if (!isGone(error)) throw error;
    }
    this.steps.pop();
    this.skipped = this.skipped.filter((id) => id !== item.id);
    if (answer) this.#list(item, item.changing && this.last && item);
    return Boolean(this.last);
  }

  /** Puts one of `labelled` in sight again. An audited item stays as blind as it was the first time. */
  async change(item) {
    await this.release();
    this.last = undefined;
    this.item = { ...item, result: item.queue === "audit" ? null : item.result, changing: item.reviewer };
  }

  /** Reads the latest of `labelled` anew, or with `before` the page after those. */
  async lookBack(before) {
    const reviewer = this.reviewer();
    const query = new URLSearchParams({ model: this.model.name, reviewer, ...(before && { before }) });
    const { items, next } = await get(`review/labelled?${query}`);
    this.labelled = [...(before ? this.labelled : []), ...items.map((item) => ({ ...item, reviewer }))];
    this.older = next;
  }

  /** Keeps the lease alive. False if the item has its truth, or another reviewer has it now. */
  renew = async () => Boolean(this.item.changing) || holds(this.item);

  /** For an item that could not be renewed. True if its truth is this reviewer's, from a save that got no reply. */
  async letGo() {
    const { item } = this;
    this.item = undefined;
    await this.lookBack();
    const own = this.labelled.find(({ id }) => id === item.id);
    if (own) this.#saved(item, own.reviewer, own);
    return Boolean(own);
  }

  async release() {
    if (this.item?.holder && !this.item.changing) await holds(this.item, { release: true });
    this.item = this.waiting = undefined;
  }

  #saved(item, reviewer, answer) {
    this.steps.push((this.last = { item, reviewer, answer }));
    const { truth, foreign } = answer;
    this.#list(item, { ...item, truth, foreign, reviewer, doubtful: null, labelled_at: Date.now() });
  }

  #list({ id }, entry) {
    this.labelled = [entry, ...this.labelled.filter((each) => each.id !== id)].filter(Boolean);
  }

  #take({ items, waiting }, holder) {
    this.item = items[0] && { ...items[0], holder };
    this.waiting = waiting;
  }
}

// With keepalive, a lease is also given back by a page that is closing.
const holds = async ({ id, holder }, more) =>
  (await post("review/hold", { ids: [id], reviewer: holder, ...more }, { keepalive: true })).ids.length > 0;
