// The table definitions at a place in the binlog.

import { get, messageOf, path } from "../common/api.js";
import { h, show } from "../common/dom.js";
import { t } from "../common/i18n.js";
import { badge, card, empty, field, form, notice, table } from "../common/widgets.js";
import { placeFields, sourceField } from "./place.js";
import { status } from "./status.js";

const MAX_SHOWN = 200;
const SYSTEM_DATABASES = ["information_schema", "mysql", "performance_schema", "sys"];
/** Finding a place can mean reading much of the binlog. */
const PATIENCE_MILLIS = 600_000;

/** @type {AsyncPage} */
export async function schemaTab(body, [name]) {
  if (!status.value) await status.update();
  const source = sourceField(status.value?.instances.find((it) => it.name === name)?.sources ?? [], false);
  const where = placeFields([["cursor", t("The oldest cursor")], ["end", t("The end of the binlog")]], "cursor");
  const [search, result] = [h("input", { name: "table", type: "search" }), h("div")];
  const load = async () => {
    search.oninput = null;
    show(result, empty(t("Loading…")));
    try {
      const query = Object.entries({ ...where.read(), ...source.read() }).map(([key, value]) => path`${key}=${value}`);
      /** @type {{ position: string, tables: SchemaTable[] }} */
      const { position, tables } = await get(path`instances/${name}/schema?` + query.join("&"), PATIENCE_MILLIS);
      const draw = () => show(result, card(t("Tables at {position}", { position }), list(tables, search.value)));
      search.oninput = draw;
      draw();
    } catch (error) {
      show(result, notice("bad", messageOf(error)));
    }
  };
  show(body,
    form("toolbar", load, field(t("Table name contains"), search), source.fields, where.fields, h("button", {}, t("Show"))),
    result);
  await load();
}

/** @param {SchemaTable[]} tables @param {string} wanted */
function list(tables, wanted) {
  const part = wanted.trim().toLowerCase();
  const isSystem = (/** @type {SchemaTable} */ it) => SYSTEM_DATABASES.includes(it.database);
  // The server's own tables show only to somebody who searches, and then last.
  const found = tables
    .filter((it) => (part ? `${it.database}.${it.table}`.toLowerCase().includes(part) : !isSystem(it)))
    .sort((a, b) => Number(isSystem(a)) - Number(isSystem(b)));
  if (!found.length) return empty(t("No table matches."));
  return [
    found.slice(0, MAX_SHOWN).map((it) => definition(it, found.length <= 3)),
    found.length > MAX_SHOWN && empty(t("{n} more. Type a part of the name to find them.", { n: found.length - MAX_SHOWN })),
  ];
}

/** @param {SchemaTable} definition @param {boolean} open */
function definition({ database, table: name, unknown, columns }, open) {
  const rows = columns.map((it) => [
    [h("code", { class: "name" }, it.name), " ", it.key && badge("busy", t("Key"))],
    h("code", {}, it.type),
    it.charset,
    it.nullable ? "NULL" : "NOT NULL",
  ]);
  return h("details", { open },
    h("summary", {}, h("code", {}, `${database}.${name}`), " ", unknown !== null && badge("warn", t("Unknown"))),
    unknown === null ? table([t("Column"), t("Type"), t("Character set"), ""], rows) : notice("warn", unknown));
}
