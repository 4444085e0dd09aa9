// What is around every page: the top bar, the login, and the choice of a page by the address after `#`.

import { Refusal, get, messageOf, send } from "./api.js";
import { h, refresh, show } from "./dom.js";
import { isChinese, locale, switchLanguage, t } from "./i18n.js";
import { loginForm } from "./login.js";
import { actions, button, empty, notice, tabs } from "./widgets.js";

const RETRY_MILLIS = 2000;

/**
 * @typedef {object} Console
 * @property {string} role
 * @property {[segment: string, label: string][]} sections The first is the home page.
 * @property {(signal: AbortSignal) => import("./feed.js").Feed<unknown>} watch Fetches what all pages share, while the login lasts.
 * @property {Page} page
 */

/** @param {Console} app */
export async function start(app) {
  const root = document.documentElement;
  root.lang = locale;
  root.dataset.theme = localStorage.getItem("theme") ?? "";
  document.title = `canal · ${app.role}`;
  try {
    enter(app, await get("session"));
  } catch (error) {
    const needsLogin = error instanceof Refusal && error.status === 401;
    const content = needsLogin ? loginForm(app.role, () => start(app)) : notice("bad", messageOf(error));
    show(document.body, topBar(app), h("main", {}, content));
    if (!needsLogin) setTimeout(() => start(app), RETRY_MILLIS);
  }
}

/** @param {Console} app @param {{ user: string | null }} session */
function enter(app, { user }) {
  const [login, navigation] = [new AbortController(), h("div", { class: "sections" })];
  let [visit, main] = [new AbortController(), h("main")];
  const leave = () => {
    login.abort();
    visit.abort();
    start(app);
  };
  const navigate = async () => {
    visit.abort();
    visit = new AbortController();
    // A page that is still loading when it is left draws into an element that is gone.
    const next = h("main", { tabindex: -1 });
    main.replaceWith(next);
    main = next;
    main.focus({ preventScroll: true });
    document.querySelector("dialog")?.close();
    try {
      const path = location.hash.split("/").slice(1).filter(Boolean).map(decodeURIComponent);
      path[0] ??= app.sections[0][0];
      show(navigation, tabs(app.sections.map(([segment, label]) => [label, `#/${segment}`, segment === path[0]])));
      await app.page(next, path, visit.signal);
    } catch (error) {
      show(next, notice("bad", messageOf(error)));
    }
  };
  const logOut = user !== null && button(t("Log out"), () => {
    // Unsaved edits may hold passwords.
    sessionStorage.clear();
    return send("DELETE", "session").finally(leave);
  }, "quiet");
  const waiting = h("div", { class: "waiting" }, empty(t("Loading…")));
  show(document.body, topBar(app, navigation, logOut), waiting, main);
  addEventListener("hashchange", navigate, { signal: login.signal });
  addEventListener("loggedout", leave, { signal: login.signal });
  const feed = app.watch(login.signal);
  // The pages have nothing to draw until a fetch has succeeded.
  feed.addEventListener("update", () => refresh(waiting, !feed.value && notice("bad", feed.error)), { signal: login.signal });
  navigate();
}

/** @param {Console} app @param {Child} [navigation] @param {Child} [logOut] */
function topBar(app, navigation, logOut) {
  const theme = button("", switchTheme, "quiet");
  theme.classList.add("theme");
  theme.title = t("Light or dark");
  return h("header", { class: "top" },
    h("a", { class: "brand", href: "#/" }, h("img", { src: "web/logo.svg", alt: "" }), "canal", h("span", {}, app.role)),
    navigation,
    actions(button(isChinese ? "English" : "中文", switchLanguage, "quiet"), theme, logOut));
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", dataset.theme);
}
