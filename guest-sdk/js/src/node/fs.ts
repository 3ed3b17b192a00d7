// `node:fs`.

import promises from "./fs-promises.ts";
import * as sync from "./fs-sync.ts";

export { Dirent, Stats } from "./entries.ts";
export * from "./fs-sync.ts";
export { promises };
export default { ...sync, promises };
