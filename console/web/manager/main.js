// The console of `canal manager`.

import { learn } from "../common/messages.js";
import { start } from "../common/shell.js";
import { chineseMessages } from "./chinese-messages.js";
import { creationPage } from "./editor.js";
import { entryPage } from "./entry.js";
import { fleet } from "./fleet.js";
import { t } from "./i18n.js";
import { listPage } from "./lists.js";

learn(chineseMessages);
start({
  role: t("Manager"),
  sections: [["instances", t("Instances")], ["nodes", t("Nodes")], ["clusters", t("Clusters")]],
  watch: (signal) => fleet.keepFresh(2000, signal),
  // No name begins with a dot.
  page: (main, path, signal) => (path[1] === ".new" ? creationPage : path[1] ? entryPage : listPage)(main, path, signal),
});
