// Updates an element in place to equal another. What has focus stays, and so does what was typed or unfolded.

const sameKind = (one, other) => one.nodeName === other.nodeName && one.id === other.id && one.type === other.type && one.name === other.name;
const isKept = (node) => node.dataset && "kept" in node.dataset;

/** With `setsValues`, the fields take the other's values too. */
export function morph(target, source, setsValues = false) {
  const focused = target.contains(document.activeElement) ? document.activeElement : null;
  const sourceFocused = focused?.id ? source.querySelector(`#${CSS.escape(focused.id)}`) : null;
  update(target, source);
  // It has moved to another parent, where it takes the place of its copy.
  const copy = sourceFocused && !focused.isConnected && document.getElementById(focused.id);
  if (copy) copy.replaceWith(patched(focused, copy));
  if (sourceFocused) focused.focus({ preventScroll: true });

  function update(old, fresh) {
    const unused = new Set([...old.childNodes].filter((node) => !isKept(node)));
    const holder = [...unused].find((node) => sourceFocused && node.contains(focused));
    const wanted = [...fresh.childNodes].filter((node) => !isKept(node)).map((child) => {
      const twin = twinOf(child, unused, holder);
      unused.delete(twin);
      return twin ? patched(twin, child) : child;
    });
    for (const node of unused) node.remove();
    // Moving a node takes its focus, so the others move around it.
    const fixed = wanted.indexOf(holder);
    let next = [...old.childNodes].find((node) => !isKept(node)) ?? null;
    wanted.forEach((node, index) => {
      if (node !== next && index !== fixed) return old.insertBefore(node, next);
      for (next = node.nextSibling; next && isKept(next); ) next = next.nextSibling;
    });
  }

  function twinOf(child, unused, holder) {
    if (holder && child.contains(sourceFocused)) return sameKind(holder, child) ? holder : null;
    for (const node of unused) if (node !== holder && sameKind(node, child)) return node;
    return null;
  }

  function patched(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
      return old;
    }
    // Its own script looks after it.
    if ("static" in old.dataset) return setsValues && "value" in old ? Object.assign(old, { value: fresh.value }) : old;
    const isField = old.matches("input, select, textarea");
    const [value, checked] = [fresh.value, fresh.checked];
    const typed = old.value;
    // The reader folds and unfolds. The server only unfolds, when it first has a reason.
    const unfolds = "unfold" in fresh.dataset && !("unfold" in old.dataset);
    for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
    for (const { name, value: text } of fresh.attributes) if (old.getAttribute(name) !== text && name !== "open") old.setAttribute(name, text);
    if (unfolds) old.open = true;
    update(old, fresh);
    if (isField && old.type !== "file") {
      if (old.type === "radio") old.checked = checked;
      else if (setsValues && old.value !== value) old.value = value;
      else if (!setsValues && old.matches("select") && [...old.options].some((option) => option.value === typed)) old.value = typed;
    }
    return old;
  }
}
