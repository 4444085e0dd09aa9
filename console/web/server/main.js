// The console of `canal run`.

import { t } from "../common/i18n.js";
import { start } from "../common/shell.js";
import { instancePage } from "./instance.js";
import { overviewPage } from "./overview.js";
import { status } from "./status.js";

start({
  role: t("Server"),
  sections: [["instances", t("Overview")]],
  watch: (signal) => status.keepFresh(1000, signal),
  page: (main, path, signal) => (path[1] ? instancePage : overviewPage)(main, path, signal),
});
