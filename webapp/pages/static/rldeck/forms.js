// Sends every form that has fields without leaving its page, so that a refusal loses nothing that was typed.
// A field hides its form's property of the same name, such as `dataset`, so attributes are read instead.

const NO_ANSWER = "The server did not answer. Send it again: nothing will be done twice.";
const buttons = document.getElementById("act");

/** A `key` and a CSRF token, for a form that has none of its own. */
export function withTokens(body) {
  for (const { name, value } of buttons?.querySelectorAll("input") ?? []) if (!body.has(name)) body.set(name, value);
  return body;
}

/** The reply's JSON, or a problem of our own. */
export function post(url, body) {
  const reply = fetch(url, { method: "POST", body: withTokens(body), headers: { "X-Form": "1" } });
  return reply.then((response) => response.json()).catch(() => ({ detail: NO_ANSWER }));
}

/** The field of an error, or else the one that holds it, as `params` holds `params.gamma`. */
function controlOf(form, field) {
  const shown = [...form.elements].filter((control) => control.matches(":is(input, select, textarea):not([type=hidden])"));
  return shown.find(({ name }) => name === field) ?? shown.find(({ name }) => name && field.startsWith(`${name}.`));
}

function errorBeside(control) {
  const own = control.closest(".field")?.querySelector(":scope > .error");
  if (own) return own;
  const made = Object.assign(document.createElement("p"), { className: "error", role: "alert", id: `${control.id || `field-${document.querySelectorAll(".error").length}`}-error` });
  made.dataset.kept = "";
  control.setAttribute("aria-errormessage", made.id);
  (control.closest("label") ?? control).after(made);
  return made;
}

export function clearErrors(form) {
  for (const error of form.querySelectorAll(".error[data-kept]")) error.remove();
  for (const error of form.querySelectorAll(".field > .error")) error.textContent = "";
  for (const control of form.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
}

export function showErrors(form, { detail, errors }, button) {
  const others = errors?.length ? [] : [detail];
  for (const { field, message } of errors ?? []) {
    const control = controlOf(form, field);
    const text = !field || control?.name === field ? message : `${field}: ${message}`;
    if (!control) {
      others.push(text);
      continue;
    }
    const error = errorBeside(control);
    error.textContent = `${error.textContent} ${text}`.trim();
    control.ariaInvalid = "true";
    for (let fold = control; (fold = fold.parentElement.closest("details")); ) fold.open = true;
  }
  if (others.length) {
    const notice = Object.assign(document.createElement("p"), { className: "notice error", role: "alert", textContent: others.join(" ") });
    notice.dataset.kept = "";
    const row = button && form.contains(button) && (button.parentElement.matches(".inline") ? button.parentElement : button);
    if (row && row !== form) row.after(notice);
    else form.append(notice);
    notice.scrollIntoView({ block: "nearest" });
  }
}

export async function send(form, button) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const url = new URL(button?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href, location.href);
  if (form.hasAttribute("data-sends-view")) url.search += `&${location.search.slice(1)}`;
  dispatchEvent(new Event("leaving"));
  const focused = document.activeElement;
  const reply = await post(url, new FormData(form, button));
  clearErrors(form);
  if (!reply.location) {
    form.ariaBusy = null;
    dispatchEvent(new Event("staying"));
    showErrors(form, reply, button);
    // Unless they have gone on typing meanwhile.
    if (document.activeElement === focused) form.querySelector("[aria-invalid]")?.focus();
    return;
  }
  form.dispatchEvent(new Event("done", { bubbles: true }));
  // To the same address with a fragment, a browser would only scroll.
  const next = new URL(reply.location, location.href);
  location.assign(next.pathname + next.search);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
  if (form === buttons || form.hasAttribute("data-native")) return dispatchEvent(new Event("leaving"));
  event.preventDefault();
  send(form, event.submitter);
});

addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
  // After Back, the same button means a new action: the run may have been resumed since it was paused.
  if (buttons) buttons.elements.key.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
});
