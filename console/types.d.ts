// What the gateway's API gives.

export type Child = Node | string | number | false | null | undefined | Child[];
/** Fills `root`, and returns what brings it up to date. */
export type View = (root: HTMLElement, argument: string, commit?: string) => (overview: Overview) => Promise<void>;

export type Inline =
  | { kind: "text" | "code"; of: string }
  | { kind: "styled"; of: ["bold" | "italic" | "strike", Inline[]] }
  | { kind: "link"; of: { url: string; label: Inline[] } };
export type Block =
  | { kind: "paragraph"; of: Inline[] }
  | { kind: "heading"; of: [number, Inline[]] }
  | { kind: "code"; of: { language: string; code: string } }
  | { kind: "quote"; of: Block[] }
  | { kind: "list"; of: { first_number: number | null; items: Block[][] } }
  | { kind: "table"; of: { rows: Inline[][][] } }
  | { kind: "rule" };

export type Look = { title: string; emoji: string; color: string };
export type Bot = { id: string; look: Look; description: string; model: string | null };
export type Amount = { tokens: number; cost: number };
export type Button = { label: string; command: string };
export type Upload = { key: string; name: string };
export type Provider = { name: string; model: string | null; needs_key: boolean };
export type ModelSettings = Record<"name" | "model" | "address" | "provider" | "base_url", string>;
export type Services = { models: ModelSettings[]; forges: { name: string; address: string }[]; providers: Provider[] };
export type Page<Item> = { items: Item[]; page: number; size: number; total: number };
export type Posts = { items: Post[]; earlier: number | null };
export type Offer = { path: string; setup: string; verify: string };

export type Overview = {
  fleet: {
    version: string;
    halted: { by: string; since: string } | null;
    running_turns: string[];
    queued_turns: string[];
    tasks: Record<"waiting" | "ready" | "running" | "in_review" | "blocked", number>;
    approvals: number;
    today: Amount;
    budget: Amount;
    accounts: { account: string; state: string; detail: string | null }[];
    gateways: { name: string; version: string; is_up: boolean; jobs: number; capacity: number }[];
    undelivered: { chat: string; since: string; reason: string; is_retried: boolean }[];
    store_problems: string[];
  };
  language: string;
  /** Today, in the fleet's time zone. */
  date: string;
  is_demo: boolean;
  bots: Bot[];
  team: string[];
  projects: string[];
  store: string;
  sandbox: string;
  servers: { server: string; tools: number; problem: string | null }[];
  providers: Provider[] | null;
  offer: Offer | null;
  claim: string | null;
};

export type Post = {
  number: number;
  at: number;
  content: {
    layout: string;
    text?: string;
    files?: Upload[];
    body?: Block[];
    frame?: { author: Look | null; tone: string | null; note: string | null; buttons: Button[] };
  };
};

export type Task = Amount & {
  id: number;
  title: string;
  request: string;
  state: string;
  stage: string;
  workflow: string;
  project: string | null;
  worker: string | null;
  step: string | null;
  asking: boolean;
  paused: string | null;
  after: number[];
  block: { why: string; detail: string } | null;
  branch: string | null;
  base: string | null;
  commit: string | null;
  merged: string | null;
  is_reverted: boolean;
  pull_request: { number: number; url: string; state: string; head: string } | null;
  reviews: string | null;
  troubles: { kind: string; detail?: string }[];
  findings: { severity: string; open: boolean }[];
};
export type Check = { command: string; commit: string; exit: number | null; millis: number; output: string };
export type Moment = {
  at: number;
  kind: string;
  by: string | null;
  is_good: boolean | null;
  words: Block[];
  flags: { kind: string; place: string }[];
  lists: [string, string[]][];
  checks: Check[];
  labels: string[];
  debate: number | null;
  document: Block[] | null;
  commit: string | null;
};
export type Finding = {
  id: string;
  severity: string;
  title: string;
  evidence: string;
  path?: string;
  line?: number;
  rebuttal: string | null;
  closed: null | "resolved" | "deferred" | { dismissed: string };
};
export type Stage = {
  name: string;
  title: string | null;
  role: string | null;
  gate: string | null;
  to: string[];
  is_past: boolean;
};
export type Detail = {
  task: Task;
  stages: Stage[];
  findings: Finding[];
  timeline: Moment[];
  approvals: Approval[];
  /** Why it is blocked, in words. */
  block: string | null;
  merge_refusal: string | null;
  proof: string;
  has_change: boolean;
  files: string[];
  uploads: Upload[];
  related: { relation: string; id: number; title: string; state: string }[];
};
export type ChangedFile = Record<"path" | "old_path", string> &
  Record<"added" | "removed", number> &
  Record<"is_new" | "is_deleted" | "is_generated", boolean>;
export type FileLines = { hunks: string; is_binary: boolean; is_cut: boolean };

export type Debate = {
  number: number;
  title: string;
  mode: string;
  at: number;
  state: string;
  decision: string | null;
  task: number | null;
};
export type DebateSide = {
  title: string;
  bot: string | null;
  statements: { form: string; confidence: number | null; words: Block[]; absence: string | null }[];
};
export type Risk = Record<"by" | "title" | "mitigation", string> &
  Record<"severity" | "likelihood" | "score", number> &
  Record<"reversible" | "is_high", boolean>;
export type DebateDetail = {
  debate: Debate;
  question: string;
  ending: Block[];
  sides: DebateSide[];
  tally: { kind: "risks"; of: Risk[] } | { kind: "none" | "votes" | "left_out" | "audit" | "conflicts" };
  models: string[];
  /** Its cost is in millionths. */
  spent: Amount;
};

export type Approval = {
  id: string;
  bot: string;
  chat: string;
  question: string;
  shown: string;
  /** Null for the auditor's proposals, which wait until they are decided. */
  expires: number | null;
  buttons: Button[];
};
export type Routine = {
  id: number;
  /** Null if the routine cannot be read. */
  bot: string | null;
  title: string;
  schedule: string;
  prompt: string;
  origin: "shipped" | "file" | "chat";
  pause: "off" | "asked" | "failing" | null;
  next: string | null;
  room: string | null;
  astray: string | null;
  runs: { at: string; outcome: string; times: number }[];
};
export type Audited = Record<"time" | "chat" | "agent" | "tool" | "verdict" | "detail", string>;
/** Here a cost is in millionths. */
export type Totals = { spent: Amount } & Record<"input" | "cached" | "output" | "estimated", number>;
export type Breakdown = { total: Totals } & Record<"days" | "bots" | "models" | "tasks", Record<string, Totals>>;
export type Chat = { name: string; conversation: string; bot: string; at: number; messages: number };
export type History = {
  prompt: { model: string; system: string; tools: unknown[] } | null;
  messages: { role: string; text: string; calls?: string[]; images?: number }[];
};
