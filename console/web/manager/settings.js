// The fields beside a text.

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
  const place = select("place", [...places, ["", t("None")]], "node" in entry ? present : undefined);
  const read = () => {
    const [what, name] = place.value.split("/");
    return { cluster: what === "cluster" ? name : null, node: what === "node" ? name : null };
  };
  return { fields: field(t("Runs on"), place), read };
}

/** Where a new cluster meets. It writes its line of the text. @param {ReturnType<typeof import("./textbox.js").textBox>} text */
export function meetingField(text) {
  const line = /^canal\.(?:zkServers|cluster\.url)[ \t]*=[ \t]*(.*)\n?/m;
  const input = h("input", { name: "meeting", value: line.exec(text.read())?.[1], required: true, size: 60, autocapitalize: "off" });
  input.placeholder = t("mysql://user:password@db:3306/canal_cluster, or zk1:2181,zk2:2181");
  input.oninput = () => {
    const key = input.value.includes("://") ? "canal.cluster.url" : "canal.zkServers";
    text.write(`${key} = ${input.value.trim()}\n${text.read().replace(line, "")}`);
  };
  return field(t("The MySQL database or the ZooKeeper in which its nodes meet"), input);
}
