// The points of one metric that the stream has brought and the fetched curves do not have yet.

const MAX_POINTS = 4000;

export class Tail {
  #slices = [];

  add(slice) {
    this.#slices.push(slice);
    // The hole that this leaves makes the chart fetch its curves again, thinned.
    if (this.#slices.reduce((sum, { steps }) => sum + steps.length, 0) > MAX_POINTS) this.clear();
  }

  clear() {
    this.#slices = [];
  }

  // Each line with the points that follow it without a hole. Points are joined by their index in the series.
  extended(lines) {
    const counts = new Map(lines.map((line) => [line.run, line.count]));
    this.#slices = this.#slices.filter(({ run, start, steps }) => start + steps.length > counts.get(run));
    return lines.map((fetched) => {
      const line = structuredClone(fetched);
      for (const { run, start, steps, values } of this.#slices) {
        if (run !== line.run || start > line.count) continue;
        for (; line.count < start + steps.length; line.count++) {
          const [step, value] = [steps[line.count - start], values[line.count - start]];
          line.x.push(step);
          line.y.push(typeof value === "number" ? value : null);
          if (typeof value === "number") continue;
          line.odd.x.push(step);
          line.odd.text.push(value);
        }
      }
      return line;
    });
  }
}
