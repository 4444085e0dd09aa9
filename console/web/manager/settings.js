// The fields of an instance or a node beside its text.

import { h } from "../common/dom.js";
import { field, select } from "../common/widgets.js";
import { t } from "./i18n.js";

/**
 * `read` gives them as the API takes them.
 * @param {Kind} kind @param {import("./fleet.js").Fleet} all @param {Partial<Entry>} entry
 * @returns {{ fields: Child, read: () => Partial<Entry> }}
 */
export function settingFields(kind, all, entry) {
  /** @param {Entry[]} entries @param {string} prefix @param {string} label @returns {[string, string][]} */
  const options = (entries, prefix, label) => entries.map(({ name }) => [prefix + name, label + name]);
  if (kind === "clusters") return { fields: null, read: () => ({}) };
  if (kind === "nodes") {
    const ip = h("input", { name: "ip", value: entry.ip, required: true });
    const port = h("input", { name: "admin_port", type: "number", min: 1, max: 65535, value: entry.admin_port ?? 11110, required: true });
    const cluster = select("cluster", [["", t("None")], ...options(all.clusters, "", "")], entry.cluster ?? "");
    return {
      fields: [field(t("Address"), ip), field(t("Admin port"), port), field(t("Cluster"), cluster)],
      read: () => ({ ip: ip.value.trim(), admin_port: port.valueAsNumber, cluster: cluster.value || null }),
    };
  }
  const present = entry.cluster ? `cluster/${entry.cluster}` : entry.node ? `node/${entry.node}` : "";
  const places = [...options(all.clusters, "cluster/", `${t("Cluster")} `), ...options(all.nodes, "node/", `${t("Node")} `)];
  const place = select("place", [...places, ["", t("None")]], entry.name ? present : undefined);
  const read = () => {
    const [what, name] = place.value.split("/");
    return { cluster: what === "cluster" ? name : null, node: what === "node" ? name : null };
  };
  return { fields: field(t("Runs on"), place), read };
}
