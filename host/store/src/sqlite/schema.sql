-- One row. `head` is the last revision, and the entries up to `floor` have been dropped.
CREATE TABLE log (head INTEGER NOT NULL, floor INTEGER NOT NULL);
INSERT INTO log VALUES (0, 0);

-- SQLite does not notice a changed byte in a value, so each body has its CRC-32.
CREATE TABLE entries (revision INTEGER PRIMARY KEY, body TEXT NOT NULL, crc INTEGER NOT NULL);
-- At most one row each.
CREATE TABLE snapshot (revision INTEGER PRIMARY KEY, body TEXT NOT NULL, crc INTEGER NOT NULL);
CREATE TABLE telemetry (id INTEGER PRIMARY KEY, body TEXT NOT NULL);

-- The bytes are in a table of their own, so that marking a blob as in use does not rewrite them.
CREATE TABLE blobs (digest TEXT PRIMARY KEY, bytes BLOB NOT NULL);
CREATE TABLE blob_uses (digest TEXT PRIMARY KEY, revision INTEGER NOT NULL);

CREATE TABLE decisions (
  seq INTEGER PRIMARY KEY,
  revision INTEGER NOT NULL,
  place INTEGER NOT NULL,
  at_ms INTEGER NOT NULL,
  workload TEXT NOT NULL,
  node TEXT NOT NULL,
  policy TEXT NOT NULL,
  version INTEGER,
  body TEXT NOT NULL
);
CREATE UNIQUE INDEX decisions_by_id ON decisions (revision, place);
CREATE INDEX decisions_by_workload ON decisions (workload, revision, place);
CREATE INDEX decisions_by_node ON decisions (node, revision, place);
