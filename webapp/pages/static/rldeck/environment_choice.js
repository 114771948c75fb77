// The launch form's searchable list of environments.

import { combobox } from "./combobox.js";

combobox("#env[role=combobox]", {
  fill(list, text) {
    if (!list.children.length) list.append(document.getElementById("environment-options").content.cloneNode(true));
    for (const option of list.children) option.hidden = !option.dataset.value.toLowerCase().includes(text.trim().toLowerCase());
    const matches = [...list.children].filter((option) => !option.hidden);
    return text ? matches.find((option) => option.dataset.value === text) ?? matches[0] : null;
  },
  choose(option, input) {
    input.value = option.dataset.value;
    input.dispatchEvent(new Event("input", { bubbles: true }));
  },
});
