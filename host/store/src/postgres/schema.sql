-- One row, which every write locks. `head` is the last revision, the entries up to `floor` have been
-- dropped, and `decisions` counts all that were ever stored. Only the holder of `term` may write.
CREATE TABLE billet_log (
  format integer NOT NULL,
  head bigint NOT NULL,
  floor bigint NOT NULL,
  decisions bigint NOT NULL,
  term text NOT NULL
);

-- A term is one server's time as the writer. `ended_at` is the head when the next one began.
CREATE TABLE billet_terms (
  id text PRIMARY KEY,
  number bigserial,
  url text NOT NULL,
  expires_at timestamptz NOT NULL,
  ended_at bigint
);
CREATE TABLE billet_servers (url text PRIMARY KEY, report text NOT NULL, seen_at timestamptz NOT NULL);

CREATE TABLE billet_entries (revision bigint PRIMARY KEY, body text NOT NULL);
CREATE TABLE billet_snapshot (revision bigint PRIMARY KEY, body text NOT NULL);
CREATE TABLE billet_blobs (digest text PRIMARY KEY, bytes bytea NOT NULL, used_at bigint NOT NULL);

-- All telemetry as it was last saved, and the last minute's changes to it.
CREATE TABLE billet_telemetry (id integer PRIMARY KEY, body text NOT NULL);
CREATE TABLE billet_readings (seq bigserial PRIMARY KEY, body text NOT NULL, at timestamptz NOT NULL DEFAULT now());

CREATE TABLE billet_decisions (
  seq bigint PRIMARY KEY,
  revision bigint NOT NULL,
  place bigint NOT NULL,
  at_ms bigint NOT NULL,
  workload text COLLATE "C" NOT NULL,
  node text COLLATE "C" NOT NULL,
  policy text NOT NULL,
  version bigint,
  body text NOT NULL
);
CREATE UNIQUE INDEX billet_decisions_by_id ON billet_decisions (revision, place);
CREATE INDEX billet_decisions_by_workload ON billet_decisions (workload, revision, place);
CREATE INDEX billet_decisions_by_node ON billet_decisions (node, revision, place);
