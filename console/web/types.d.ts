// What the HTTP APIs answer, as far as the pages use it.

type Child = Node | string | false | null | undefined | Child[];
type Tone = "good" | "busy" | "warn" | "bad" | "idle";

/** Draws a page into `main`, and keeps it up to date until `signal` aborts. */
type Page = (main: HTMLElement, path: string[], signal: AbortSignal) => Promise<void> | void;
type AsyncPage = (main: HTMLElement, path: string[], signal: AbortSignal) => Promise<void>;

interface Place {
  file: string | null;
  offset: number | null;
  time: number;
  gtid: string | null;
}

interface Subscription {
  client_id: number;
  filter: string;
  state: string;
  lag_seconds: number | null;
  lag_bytes: number | null;
  rows: number;
  rows_per_second: number;
  bytes_per_second: number;
  error: string | null;
  last_error: { message: string; time: number } | null;
  warnings: string[];
  sink: { name: string; broker: string; published: number; dead_letters: number } | null;
  sources: { node: string | null; cursor: Place | null; read: Place | null; dump: number | null }[];
}

interface Move {
  client_id: number | null;
  source: number;
  from: Place | null;
  to: Place;
  effect: "skips" | "repeats" | "nothing" | "unknown";
  bytes: number | null;
  seconds: number | null;
}

interface Snapshot {
  client_id: number;
  source: number;
  state: string;
  error: string | null;
  rows: number;
  tables_done: number;
  tables_left: number | null;
  table: string | null;
  table_rows: number;
  starts_over: boolean;
  estimated_rows: number | null;
  seconds_left: number | null;
  queue: { tables: string; where: string; only: "added" | "altered" | null }[];
}

/** A node of Java Canal gives only the first two. */
interface Instance {
  name: string;
  state: string;
  owner: string | null;
  errors: string[];
  warnings: string[];
  sources: string[];
  nodes: { source: number; name: string; address: string; state: string; streams: number; error: string | null }[];
  subscriptions: Subscription[];
  snapshots: Snapshot[];
}

interface SchemaTable {
  database: string;
  table: string;
  unknown: string | null;
  columns: { name: string; type: string; charset: string | null; nullable: boolean; key: boolean }[];
}

interface ChangedColumn {
  name: string;
  key: boolean;
  changed: boolean;
  binary?: true;
  before?: string | null;
  after?: string | null;
}

interface Change {
  type: "insert" | "update" | "delete" | "ddl";
  time: number;
  position: string;
  database: string;
  table: string;
  columns?: ChangedColumn[];
  sql?: string;
}

type LiveLine = Change | { type: "skipped"; count: number } | { type: "end"; error: string | null };

type Verdict = "equal" | "different" | "unknown";

interface Difference {
  kind: "missing" | "surplus" | "differing";
  key: string;
  columns: string[];
}

interface TableReport {
  type: "table";
  table: string;
  verdict: Verdict;
  rows: number;
  missing: number;
  surplus: number;
  differing: number;
  repaired: number;
  differences: Difference[];
  notes: string[];
}

interface VerifyProgress {
  type: "progress";
  activity: string;
  table: string;
  tables_done: number;
  tables: number;
  rows: number;
}

type VerifyLine = VerifyProgress | TableReport | { type: "end"; verdict: Verdict; error: string | null };

type Kind = "instances" | "nodes" | "clusters";

/** A cluster, a node or an instance of the manager. Lists leave `content` out. */
interface Entry {
  name: string;
  version: number;
  saved_at: string;
  content: string;
  cluster?: string | null;
  node?: string | null;
  enabled?: boolean;
  ip?: string;
  admin_port?: number;
}

interface Problem {
  origin: string;
  line: number | null;
  key: string | null;
  message: string;
}

interface NodeStatus {
  running: boolean;
  instances: Instance[];
  /** What is wrong with the server as a whole. Not every node can tell. */
  errors?: string[];
  /** Why the node does not answer. */
  error?: string;
}
