// Slow, lost and refused replies. Those that last give back a function that mends the network.

/** Handles the requests whose method and path, such as `GET /v1/nodes?limit=5`, match. */
async function intercept(page, pattern, handle) {
  function handler(route) {
    const { pathname, search } = new URL(route.request().url());
    const line = `${route.request().method()} ${pathname}${search}`;
    return pattern.test(line) ? handle(route) : route.fallback();
  }
  await page.route("**/v1/**", handler);
  return () => page.unroute("**/v1/**", handler);
}

/** The server turns the requests down. */
export function refuse(page, pattern, status, detail) {
  return intercept(page, pattern, (route) => route.fulfill({ status, json: { status, detail } }));
}

/** The requests never reach the server. */
export function cutOff(page, pattern) {
  return intercept(page, pattern, (route) => route.abort());
}

/** The server acts on the requests, and its replies are lost. */
export function loseReplies(page, pattern) {
  return intercept(page, pattern, async (route) => {
    await route.fetch();
    await route.abort();
  });
}

/**
 * The server acts on the requests at once, and its replies wait for `release`. `reached` settles
 * when the first reply is waiting.
 */
export async function delayReplies(page, pattern) {
  let isReleased = false;
  let resume;
  const released = new Promise((resolve) => {
    resume = resolve;
  });
  function release() {
    isReleased = true;
    resume();
  }
  let reach;
  const reached = new Promise((resolve) => {
    reach = resolve;
  });
  await intercept(page, pattern, async (route) => {
    if (isReleased) return route.fallback();
    const response = await route.fetch();
    reach();
    await released;
    return route.fulfill({ response });
  });
  return { reached, release };
}
