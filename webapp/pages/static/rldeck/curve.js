// One series of one run: its history from the server, joined to live points by their index.

const POINTS = 2000;
const RETRY_MS = 1000;

export class Curve {
  steps = [];
  values = [];
  // The length of the whole series. The arrays hold fewer when the history came thinned.
  count = 0;
  #early = [];
  #loading = true;
  #request = 0;

  constructor(run, name, onChange) {
    Object.assign(this, { run, name, onChange });
  }

  async load() {
    const request = ++this.#request;
    this.#loading = true;
    const query = new URLSearchParams({ name: this.name, points: POINTS });
    const history = await fetch(`/api/v1/runs/${this.run.id}/metrics?${query}`)
      .then((reply) => (reply.ok ? reply.json() : null))
      .catch(() => null);
    if (request !== this.#request) return;
    if (!history) return this.#loadSoon();
    Object.assign(this, { steps: history.steps, values: history.values, count: history.count });
    this.#loading = false;
    for (const slice of this.#early.splice(0)) this.add(slice);
    this.onChange();
  }

  // What came before a cut or a broken connection may no longer be part of the run.
  restart() {
    this.#early = [];
    return this.load();
  }

  add(slice) {
    if (!this.#loading && (slice.start > this.count || this.steps.length > 3 * POINTS)) this.#loadSoon();
    if (this.#loading) return void this.#early.push(slice);
    const known = this.count - slice.start;
    this.steps = this.steps.concat(slice.steps.slice(known));
    this.values = this.values.concat(slice.values.slice(known));
    this.count = Math.max(this.count, slice.start + slice.steps.length);
    this.onChange();
  }

  #loadSoon() {
    const request = this.#request;
    this.#loading = true;
    setTimeout(() => request === this.#request && this.load(), RETRY_MS);
  }
}
