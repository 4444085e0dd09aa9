// A browser opens six connections to a server, for all its tabs together, and a live view or a verification keeps
// one of them. So that some are left for the status and for orders, the tabs tell each other of those that they keep.

export const MAX_VIEWS = 3;

/**
 * Announces a connection that lasts until `signal` aborts, and calls `giveWay` once too many come before it. Newer
 * ones come first, but one that `isFirm` keeps its turn against all of them.
 * @param {AbortSignal} signal @param {() => void} giveWay @param {boolean} isFirm
 */
export function takeTurn(signal, giveWay, isFirm = false) {
  const [tabs, id, ahead] = [new BroadcastChannel("canal live views"), Math.random(), new Set()];
  const announce = (/** @type {boolean} */ isOpen) => tabs.postMessage({ id, isOpen });
  tabs.onmessage = ({ data }) => {
    if (!data.isOpen) ahead.delete(data.id);
    else if (data.to ? data.to === id : !isFirm) ahead.add(data.id);
    else if (!data.to) tabs.postMessage({ id, isOpen: true, to: data.id });
    if (ahead.size >= MAX_VIEWS) giveWay();
  };
  addEventListener("pagehide", () => announce(false), { signal });
  signal.addEventListener("abort", () => {
    announce(false);
    tabs.close();
  });
  announce(true);
}
