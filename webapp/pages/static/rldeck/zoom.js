// A zoom, as a URL holds it. All charts share its sides, and each has heights of its own.

export const HEIGHTS = "y:";
export const heightsKey = ({ name, env }) => HEIGHTS + name + (env ? `:${env}` : "");

export function zoomOf(query, description) {
  const [sides, heights] = [["left", "right"].map((name) => query.get(name)), query.get(heightsKey(description))?.split(",")];
  return { xRange: sides.every(Boolean) ? sides.map(Number) : null, yRange: heights?.length === 2 ? heights.map(Number) : null };
}
