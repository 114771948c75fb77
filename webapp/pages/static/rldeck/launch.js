// Keeps the launch form's preview equal to its fields, and the fields through Back and a reload.
// A field holds only what was typed. The server shows what it derives as placeholders, so no reply changes one.

import { clearErrors, post, send, showErrors, withTokens } from "./forms.js";
import { morph } from "./morph.js";

const DELAY_MS = 250;
const RETRY_MS = 1000;
// For each, the server waits some seconds for a worker to check own code.
const TRIES = 30;
const form = document.getElementById("launch");
const body = document.getElementById("launch-body");
// Each entry of the tab's history has a draft of its own.
if (!history.state?.draft) history.replaceState({ draft: `launch-${crypto.getRandomValues(new Uint32Array(2)).join("-")}` }, "");
const { draft } = history.state;

let edits = 0;
let previewed = 0;
let timer;
let upload = Promise.resolve();

const typed = () => new URLSearchParams([...new FormData(form)].filter(([name]) => name !== "csrfmiddlewaretoken"));
const isPending = () => Boolean(document.getElementById("pending"));
const focusedField = () => (form.contains(document.activeElement) && document.activeElement.matches("input:not([type=radio]), select, textarea") ? document.activeElement.name : "");

/** Whether it is now shown. A reply is dropped if anything was typed after its request. */
async function preview(values = typed(), isDraft = false) {
  clearTimeout(timer);
  const asked = ++edits;
  // The server keeps that field on the page, even if the algorithm that it was for has gone.
  values.set("focused", focusedField());
  const reply = await fetch(form.getAttribute("data-preview"), { method: "POST", body: withTokens(values) }).catch(() => null);
  const html = reply?.ok && !reply.redirected && (await reply.text().catch(() => null));
  if (asked !== edits) return false;
  if (reply?.redirected || reply?.status === 403) location.reload();
  document.getElementById("offline").hidden = Boolean(html);
  if (html) {
    const fresh = new DOMParser().parseFromString(html, "text/html");
    const [focused, wasOnAlgorithm] = [focusedField(), document.activeElement.name === "algorithm"];
    if (focused !== values.get("focused") && focused && !fresh.getElementsByName(focused).length) return preview();
    morph(body, fresh.body, isDraft);
    if (wasOnAlgorithm) form.querySelector("[name=algorithm]:checked")?.focus({ preventScroll: true });
    previewed = asked;
    form.inert = false;
    form.removeAttribute("data-stale");
  }
  if (!html || isPending()) timer = setTimeout(() => (html || !isDraft ? preview() : preview(values, true)), RETRY_MS);
  return Boolean(html);
}

function edited(delay) {
  edits += 1;
  form.setAttribute("data-stale", "");
  for (const notice of form.querySelectorAll("[data-kept]")) notice.remove();
  sessionStorage.setItem(draft, typed());
  clearTimeout(timer);
  timer = setTimeout(preview, delay);
}

function attach(sha256) {
  form.elements.code.value = sha256;
  edited(0);
}

async function uploadCode(input) {
  const sent = new FormData();
  sent.set("file", input.files[0]);
  input.value = "";
  const reply = await post(form.getAttribute("data-code"), sent);
  clearErrors(form);
  if (reply.sha256) attach(reply.sha256);
  else showErrors(form, { detail: `${reply.detail} The code stays as it was.` }, document.getElementById("code_file"));
}

function onEdit({ target }) {
  if (target.type === "file") return;
  // Choosing the one that was ticked for you makes it your choice too.
  if (target.matches("[type=radio][name=algorithm]")) form.elements.derived_algorithm.value = "";
  edited(target.matches("[type=radio], select") ? 0 : DELAY_MS);
}

form.addEventListener("input", onEdit);
form.addEventListener("change", ({ target }) => target.files?.length && (upload = uploadCode(target)));
form.addEventListener("click", (event) => {
  if (event.target.id === "remove-code") attach("");
  if (event.target.type === "radio") onEdit(event);
});
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const warning = () => document.getElementById("large-budget")?.textContent;
  const seen = warning();
  await upload;
  // A second click asks anew, and launches in this one's place.
  for (let tries = 0; tries < TRIES && (previewed !== edits || isPending()); tries += 1) if (!(await preview())) return;
  if (warning() && warning() !== seen) return document.getElementById("large-budget").focus();
  await send(form, document.getElementById("launch-button"));
  // It was refused, perhaps because the preview had become out of date.
  if (!form.ariaBusy) preview();
});

const saved = sessionStorage.getItem(draft);
if (saved) {
  const values = new URLSearchParams(saved);
  form.elements.key.value = values.get("key");
  form.inert = true;
  form.setAttribute("data-stale", "");
  preview(values, true);
} else if (isPending()) timer = setTimeout(preview, RETRY_MS);
