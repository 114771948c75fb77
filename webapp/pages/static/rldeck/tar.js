// Files as one tar archive. Its parts only refer to the files, so nothing is read until it is sent.

const BLOCK = 512;
const encoder = new TextEncoder();
const padding = (size) => new Uint8Array((BLOCK - (size % BLOCK)) % BLOCK);

function header(size, type) {
  const block = new Uint8Array(BLOCK);
  const fields = { 0: "file", 100: "0000644", 124: size.toString(8).padStart(11, "0"), 148: " ".repeat(8), 156: type, 257: "ustar\u000000" };
  for (const [offset, text] of Object.entries(fields)) block.set(encoder.encode(text), Number(offset));
  block.set(encoder.encode(`${block.reduce((sum, byte) => sum + byte).toString(8).padStart(6, "0")}\0`), 148);
  return block;
}

// A PAX record begins with its own length, digits included.
function record(key, value) {
  const rest = encoder.encode(` ${key}=${value}\n`).length;
  return `${rest + String(rest + String(rest).length).length} ${key}=${value}\n`;
}

// `entries` are pairs of a path and a Blob.
export function tar(entries) {
  const parts = entries.flatMap(([path, blob]) => {
    const records = encoder.encode(record("path", path) + record("size", blob.size));
    return [header(records.length, "x"), records, padding(records.length), header(blob.size % 8 ** 11, "0"), blob, padding(blob.size)];
  });
  return new Blob([...parts, new Uint8Array(2 * BLOCK)]);
}
