// Starts the page: the header, the polled site, and the screen that the address names.

import { mount as camera } from "./camera/index.js";
import { mountHeader } from "./header.js";
import { mount as history } from "./history/index.js";
import { mount as overview } from "./overview/index.js";
import { mount as review } from "./review/index.js";
import { mountAdd, mountEdit, mountSettings } from "./setup/index.js";
import { ignoreDoubleClicks } from "./shared/actions.js";
import { byId } from "./shared/dom.js";
import { startRouter } from "./shared/router.js";
import { watchSite } from "./shared/site.js";
import { mount as tryPicture } from "./try/index.js";

ignoreDoubleClicks();
mountHeader();
await watchSite();
startRouter(byId("screen"), {
  "/": overview,
  "/camera": camera,
  "/history": history,
  "/review": review,
  "/try": tryPicture,
  "/settings": mountSettings,
  "/add": mountAdd,
  "/edit": mountEdit,
});
