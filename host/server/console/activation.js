// Making another version of a policy the live one, by a promotion or a rollback.

import { path, query, send } from "./api.js";
import { changes } from "./changes.js";
import { note } from "./parts.js";

/**
 * What the dialog says, and the request. The digests make the server refuse if either policy is no
 * longer the one in the dialog.
 * @param {"promote" | "rollback"} route
 * @param {Pinned} target
 * @param {Policy} live
 * @param {Query} [fields] The route's own parameters.
 * @returns {Pick<import("./actions.js").Action, "details" | "perform">}
 */
export function activation(route, target, live, fields = {}) {
  return {
    details: () => [
      note(`It serves every request at once. Against version ${live.version}:`),
      changes(live, target),
    ],
    async perform() {
      const guards = query({ ...fields, if_digest: target.digest, if_live_digest: live.digest });
      /** @type {{ version: number | null }} */
      const { version } = await send("POST", path`policies/${live.name}/${route}` + guards);
      return `Version ${version ?? live.version} is live.`;
    },
  };
}
