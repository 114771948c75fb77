// What every page has: confirming and copying buttons, and regions that keep themselves up to date.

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

document.addEventListener("submit", ({ target: form }) => {
  if ("borrowsToken" in form.dataset) form.append(document.querySelector("#act input").cloneNode());
  if ("sendsView" in form.dataset) form.action += `&${location.search.slice(1)}`;
});

const shown = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region, region.innerHTML]));
// A button that is replaced between press and release gets no click.
let pressed = false;
addEventListener("pointerdown", () => (pressed = true));
for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(type, () => (pressed = false));

function inUse(region) {
  const selection = getSelection();
  const typing = document.activeElement.closest("form") && region.contains(document.activeElement);
  return pressed || typing || (!selection.isCollapsed && region.contains(selection.anchorNode));
}

function replace(region, html) {
  const focused = region.contains(document.activeElement) && document.activeElement.id;
  const scrollers = () => [region, ...region.querySelectorAll(".scroll")];
  const offsets = scrollers().map((element) => [element.scrollLeft, element.scrollTop]);
  region.innerHTML = html;
  shown.set(region, html);
  scrollers().forEach((element, index) => offsets[index] && element.scrollTo(...offsets[index]));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

// A refresh that found this page's run deleted would reload it, and so cancel the way to the next page.
let refreshing = new AbortController();
addEventListener("submit", ({ target: form, defaultPrevented }) => {
  if (defaultPrevented || form.method !== "post") return;
  refreshing.abort();
  setTimeout(() => (refreshing = new AbortController()), LEAVING_MS);
});

async function refresh() {
  const reply = await fetch(location.href, { cache: "no-store", headers: { "X-Refresh": "1" }, signal: refreshing.signal });
  // Signed out, or the thing is deleted: the server's own page says which.
  if (reply.redirected || reply.status === 404) return location.reload();
  if (!reply.ok) throw new Error(reply.statusText);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  for (const [region, before] of shown) {
    const html = page.getElementById(region.id)?.innerHTML;
    if (html === undefined) return location.reload();
    if (html !== before && !inUse(region)) replace(region, html);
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

if (shown.size) setTimeout(keepFresh, REFRESH_MS / 2);
