// A browser opens six connections to a server, for all its tabs together, and a live view keeps one of them. So that
// some are left for the status and for orders, the tabs tell each other of their views, and the oldest gives way.

export const MAX_VIEWS = 3;

/**
 * Announces a view that lasts until `signal` aborts, and calls `giveWay` once there are too many newer ones.
 * @param {AbortSignal} signal @param {() => void} giveWay
 */
export function takeTurn(signal, giveWay) {
  const [tabs, id, newer] = [new BroadcastChannel("canal live views"), Math.random(), new Set()];
  const announce = (/** @type {boolean} */ isOpen) => tabs.postMessage({ id, isOpen });
  tabs.onmessage = ({ data }) => {
    if (data.isOpen) newer.add(data.id);
    else newer.delete(data.id);
    if (newer.size >= MAX_VIEWS) giveWay();
  };
  addEventListener("pagehide", () => announce(false), { signal });
  signal.addEventListener("abort", () => {
    announce(false);
    tabs.close();
  });
  announce(true);
}
