CREATE TABLE documents (
    key TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    value TEXT NOT NULL,
    expires INTEGER
) STRICT, WITHOUT ROWID;
CREATE INDEX documents_by_expiry ON documents (expires) WHERE expires IS NOT NULL;

CREATE TABLE entries (
    log TEXT NOT NULL,
    number INTEGER NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (log, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE counters (
    name TEXT PRIMARY KEY,
    value INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Leases are not stored: they end with the process.
CREATE TABLE jobs (
    queue TEXT NOT NULL,
    place INTEGER NOT NULL,
    placement TEXT NOT NULL,
    due INTEGER NOT NULL,
    payload TEXT NOT NULL,
    PRIMARY KEY (queue, place)
) STRICT, WITHOUT ROWID;

CREATE TABLE timers (
    name TEXT PRIMARY KEY,
    due INTEGER NOT NULL,
    queue TEXT NOT NULL,
    placement TEXT NOT NULL,
    payload TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX timers_by_due ON timers (due);
