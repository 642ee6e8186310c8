// Adding and editing a camera, and the settings.

import { heading } from "../shared/dom.js";

/** @type {import("../shared/router.js").Screen} */
export function mountAdd(root) {
  root.append(heading("Add a camera"));
}

/** @type {import("../shared/router.js").Screen} */
export function mountEdit(root) {
  root.append(heading("Edit a camera"));
}

/** @type {import("../shared/router.js").Screen} */
export function mountSettings(root) {
  root.append(heading("Settings"));
}
