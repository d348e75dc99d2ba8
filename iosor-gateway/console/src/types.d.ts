// What the admin API answers, as far as the console reads it.

type Query = Record<string, string | number | null | undefined>;
type Children = import("preact").ComponentChildren;
type Tone = "good" | "warn" | "bad" | "quiet";
type Loaded<T> = { data?: T; error?: string; reload: () => void };
type Page<T> = { items: T[]; next: string | number | null };
type LimitValue = number | string | boolean | string[] | null;
type Limits = Record<string, LimitValue>;
type Sample = { at_ms: number; backlog: number | null; values: Record<string, number> };
type Live = { status: Status; samples: Sample[] };
type Twin = { seen_at: string; source: string };
type DeadLetter = { key: string; dead_at: string; attempts: number; reason: string };
type Allocation = { number: string; class: string; source: string | null; since: string };

interface Status {
  version: string;
  roles: string[];
  uptime_seconds: number;
  backlog: number | null;
  in_flight: number;
  commit_delay_ms: number;
  pressure: number;
  ready: boolean;
  draining: boolean;
  queue: {
    kind: string;
    up: boolean;
    rebuilding_locks: boolean;
    locks: number | null;
    window_seconds: number | null;
  };
  spool: { waiting: number; unconfirmed: number };
  broker: { up: boolean; backlog: number | null } | null;
  ledger: { up: boolean };
  xdp: { mode: string; reason: string | null; shedding: boolean; learned_peers: number };
}

interface Source {
  name: string;
  provider: string;
  last_accepted_at: string | null;
  rejected: number;
  recent_rejections: { at: string; detail: string }[];
}

interface Message {
  seq: number;
  key: string;
  source: string;
  id: string | null;
  from: string | null;
  to: string | null;
  text: string | null;
  data_hex?: string;
  media: string[] | null;
  tenant: string | null;
  state: string;
  class: string;
  keyword: string | null;
  opt_out: boolean;
  parts: number;
  parts_missing: number;
  sent_at: string | null;
  received_at: string;
  erased: boolean;
}

interface Attempt {
  endpoint: string;
  number: number;
  at: string;
  duration_ms: number;
  status: number | null;
  error: string | null;
}

interface Delivery {
  endpoint: string;
  state: string;
  due_at: string | null;
  dead_at: string | null;
  dead_reason: string | null;
}

interface Story {
  message: Message;
  debit: { seq: number; at: string; amount_micros: number; balance_micros: number } | null;
  deliveries: Delivery[];
  attempts: Attempt[];
}

interface Tenant {
  id: string;
  active: boolean;
  balance_micros: number;
  spent_this_month_micros: number;
  monthly_limit_micros: number;
  low_balance_micros: number;
  price_micros: number;
  limit_near: boolean;
  held: number;
  hold_reason: string | null;
}

interface Endpoint {
  name: string;
  url: string | null;
  state: string;
  failing_since: string | null;
  pending: number;
  dead_letters: number;
}
