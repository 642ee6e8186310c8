// Adding and editing a camera, and the settings.

export { mountAdd, mountEdit } from "./camera.js";
export { mountSettings } from "./settings.js";
