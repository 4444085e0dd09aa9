// The login form.

import { Refusal, messageOf, send } from "./api.js";
import { h, show } from "./dom.js";
import { t } from "./i18n.js";
import { detail, field, form, notice } from "./widgets.js";

/** @param {string} role @param {() => unknown} then */
export function loginForm(role, then) {
  const user = h("input", { name: "user", value: "admin", autocomplete: "username", autocapitalize: "off" });
  const password = h("input", { name: "password", type: "password", autocomplete: "current-password", required: true });
  const failure = h("div");
  const submit = async () => {
    try {
      await send("POST", "session", { body: { user: user.value, password: password.value } });
      then();
    } catch (error) {
      const isWrong = error instanceof Refusal && error.status === 401;
      show(failure, notice("bad", isWrong ? t("The user or the password is wrong.") : messageOf(error)));
      password.select();
    }
  };
  requestAnimationFrame(() => password.focus());
  return form("card stack login", submit,
    h("div", {}, h("h1", {}, t("Log in")), detail(`${role} · ${location.host}`)),
    field(t("User"), user),
    field(t("Password"), password),
    failure,
    h("button", { class: "primary" }, t("Log in")));
}
