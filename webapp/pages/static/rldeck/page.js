// What every page has: confirming and copying buttons, and regions that keep themselves up to date.

import "./bar.js";
import "./forms.js";
import { morph } from "./morph.js";

const REFRESH_MS = 1000;
const LEAVING_MS = 10_000;

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.confirm && !confirm(button.dataset.confirm)) event.preventDefault();
  if (button?.dataset.copy) {
    const source = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(source);
    // Absent on plain HTTP, where the selection is left for the reader to copy.
    await navigator.clipboard?.writeText(source.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  }
});

document.addEventListener("change", ({ target }) => {
  if ("submits" in target.dataset) target.form.requestSubmit(document.getElementById(target.dataset.submits));
});

const shown = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region, region.innerHTML]));
// A button must not become another between press and release.
let pressed = false;
addEventListener("pointerdown", () => (pressed = true));
for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(type, () => (pressed = false));

function inUse(region) {
  const selection = getSelection();
  return pressed || (!selection.isCollapsed && region.contains(selection.anchorNode));
}

// A refresh that found this page's run deleted would reload it, and so cancel the way to the next page.
let refreshing = new AbortController();
const stay = () => refreshing.signal.aborted && (refreshing = new AbortController());
addEventListener("leaving", () => {
  refreshing.abort();
  setTimeout(stay, LEAVING_MS);
});
addEventListener("staying", stay);

let refreshes = 0;

async function refresh() {
  const number = ++refreshes;
  const reply = await fetch(location.href, { cache: "no-store", headers: { "X-Refresh": "1" }, signal: refreshing.signal });
  // Signed out, or the thing is deleted: the server's own page says which.
  if (reply.redirected || reply.status === 404) return location.reload();
  if (!reply.ok) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  // The reader has changed the view meanwhile, and a later refresh has it.
  if (number !== refreshes) return;
  for (const [region, before] of shown) {
    const fresh = page.getElementById(region.id);
    if (!fresh) return location.reload();
    if (fresh.innerHTML === before || inUse(region)) continue;
    shown.set(region, fresh.innerHTML);
    morph(region, fresh);
  }
  document.dispatchEvent(new Event("refreshed"));
}

async function keepFresh() {
  const started = performance.now();
  if (!document.hidden) {
    document.getElementById("offline").hidden = await refresh().then(() => true, (error) => error.name === "AbortError");
  }
  // A page that is slow to make, such as one of a thousand seeds, asks less often.
  setTimeout(keepFresh, Math.min(Math.max(REFRESH_MS, 4 * (performance.now() - started)), 30 * REFRESH_MS));
}

// A failure shows at the next regular refresh.
addEventListener("outdated", () => refresh().catch(() => {}));
if (shown.size) setTimeout(keepFresh, REFRESH_MS / 2);
