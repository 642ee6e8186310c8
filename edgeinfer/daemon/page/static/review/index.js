// The review screen.

import { heading } from "../shared/dom.js";

/** @type {import("../shared/router.js").Screen} */
export function mount(root) {
  root.append(heading("Review"));
}
