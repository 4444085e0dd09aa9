// Answers that stream, one JSON object to a line.

import { send } from "../common/api.js";
import { t } from "../common/i18n.js";

/**
 * Gives each line to `visit`, and returns when the answer ends.
 * @template Line
 * @param {string} method @param {string} route @param {AbortSignal} signal @param {(line: Line) => void} visit
 */
export async function readLines(method, route, signal, visit) {
  const reader = (await send(method, route, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  const next = () => reader?.read().catch(() => Promise.reject(new Error(t("The connection to canal has broken."))));
  let rest = "";
  for (let read = await next(); read && !read.done && !signal.aborted; read = await next()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop() ?? "";
    lines.forEach((line) => visit(JSON.parse(line)));
  }
}
